"""The verbs of the ship decision: calibrate, threshold and apply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace as replaced
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, paths_among
from selpred.model import DEFAULT_LEVEL, DEFAULT_RESAMPLES, DEFAULT_SEED

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions
    from selpred.policy import Policy

DEFAULT_DELTA = 0.1
DEFAULT_FOLDS = 5


class Decisions(StoreBase):
    def calibrate(
        self,
        name: str,
        source: object = None,
        /,
        *,
        feature: Names = None,
        method: Literal["logistic", "platt", "isotonic", "temperature"] = "logistic",
        target: Literal["correct", "near_correct", "loss"] = "correct",
        split: Names = None,
        share: float | None = None,
        folds: int = DEFAULT_FOLDS,
        loss: str | None = None,
        max_loss: float | None = None,
        where: str | None = None,
        answered_only: bool = False,
        from_file: FilePath | None = None,
        replace: bool = False,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Fit a calibrator on the run `source`, or import one `from_file`, as the signal `name`.

        With neither, describe the stored one. `output` is the calibrator's JSON file; the result
        is its cross-validated quality.
        """
        return self._analyse("calibrate", [source], locals())

    def threshold(
        self,
        *arms: object,
        max_risk: float,
        delta: float = DEFAULT_DELTA,
        guarantee: Literal["selective", "expected"] = "selective",
        approximate: bool = False,
        per_cohort: bool = False,
        fit_on: object = None,
        certify_on: object = None,
        test_on: object = None,
        signal: Names = None,
        loss: str | None = None,
        max_loss: float | None = None,
        by: Names = None,
        where: str | None = None,
        answered_only: bool = False,
        nulls: Literal["error", "last"] = "error",
        policy: FilePath | None = None,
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
        """The loosest threshold of each arm whose risk is certified, and the arm to ship.

        `policy` names a file for the recommended arm's policy. Raises `CheckError` if there is
        none to write; and, with `check`, if nothing is certified or a cohort fails.
        """
        return self._analyse("threshold", arms, locals())

    def cascade(
        self,
        cheap: object,
        big: object,
        /,
        *,
        cost: Mapping[str, float | str] | Sequence[str] | str,
        margin: float,
        delta: float = DEFAULT_DELTA,
        signal: Names = None,
        loss: str | None = None,
        max_loss: float | None = None,
        where: str | None = None,
        nulls: Literal["error", "last"] = "error",
        answered_only: bool = False,
        intersection: bool = False,
        policy: FilePath | None = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The threshold below which a cheap model's answers go to a big one, and the cost saved."""
        return self._analyse("cascade", [cheap, big], locals())

    def apply(
        self,
        policy: FilePath | Policy,
        source: object,
        /,
        *,
        map: Mapping[str, str | Sequence[str]] | str | Sequence[str] | None = None,
        nulls: Literal["error", "last"] | None = None,
        missing: Names = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        records: str | None = None,
        output: FilePath | None = None,
    ) -> Result:
        """The rows of a file or table, with refused predictions null and an `na_reason`.

        It needs no store and no truth.
        """
        from selpred.apply import table, view
        from selpred.ingest.options import IngestOptions

        options = IngestOptions.from_keywords(
            map=map or None,
            missing=missing or None,
            separator=separator,
            decimal=decimal,
            encoding=encoding,
            sheet=sheet,
            records=records,
        )
        protected = [self.path, *paths_among([policy, source])]
        findings = table.apply(policy, source, options, nulls, output, protected)
        return self._finish(replaced(findings, _view=view.VIEW), inputs=protected)
