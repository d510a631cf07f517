"""The verbs that say where and when a model fails: gaps, slices and drift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names
from selpred.model import DEFAULT_LEVEL, DEFAULT_RESAMPLES, DEFAULT_SEED

if TYPE_CHECKING:
    from datetime import timedelta

    from selpred.guard.values import Duration, Time
    from selpred.ingest.options import ReadOptions


class Monitoring(StoreBase):
    """A run is a stored name, a file or a table; `reading` applies to the last two."""

    def gaps(
        self,
        arm: object,
        /,
        *,
        by: Names = None,
        target: float | str | Sequence[str] | Mapping[str, float | None] | None = None,
        ontology: object = None,
        absent: bool = True,
        min_support: int = 5,
        baseline: object = None,
        baseline_margin: float = 0.0,
        stress: object = None,
        stress_drop_max: float = 0.25,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        no_absent: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A row per cohort, worst first, with its bucket, the reason and the remedy.

        With `check`, raises `CheckError` if a cohort needs detector work, or none can be tested.
        """
        return self._analyse("gaps", [arm], locals())

    def slices(
        self,
        arm: object,
        /,
        *,
        by: Names = None,
        signal: Names = None,
        min_support: int = 10,
        loss: str | None = None,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Tags and pairs of tags with high risk or overconfidence, confirmed on held-out groups.

        With `check`, raises `CheckError` if there is one, or if nothing could be searched.
        """
        return self._analyse("slices", [arm], locals())

    def drift(
        self,
        arm: object,
        /,
        *,
        reference: object = None,
        reference_until: Time | None = None,
        by: Names = None,
        signal: Names = None,
        rule: Literal["sequential", "threshold"] = "sequential",
        tolerance: float = 0.05,
        delta: float = 0.05,
        max_age: Duration = "30d",
        require_live_tracking: bool = True,
        regime: Names = None,
        window: int | str | timedelta = 200,
        as_of: Time | None = None,
        timeline: bool = False,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        seed: int = DEFAULT_SEED,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        no_require_live_tracking: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A verdict per claim class on whether stated confidence holds; or the windows behind it.

        With `check`, raises `CheckError` unless it holds for every class.
        """
        return self._analyse("drift", [arm], locals())
