"""The verbs of selective prediction: evaluate, curve, compare and ablate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, Verdicts
from selpred.model import DEFAULT_BINS, DEFAULT_LEVEL, DEFAULT_RESAMPLES, DEFAULT_SEED

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions


class SelectivePrediction(StoreBase):
    """A run is a stored name, a glob, NAME@SIGNAL, a file or a table; `reading` applies to the
    last two, as in `ingest`. `scheduler` is a Dask scheduler's address, or a Dask client.
    """

    def evaluate(
        self,
        *runs: object,
        signal: Names = None,
        metric: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        macro: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        interval: float = 0.9,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        scheduler: object = None,
        require: Names = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Metrics with intervals, for each run, signal and cohort.

        Raises `CheckError` if a bound in `require`, such as "augrc<=0.05", does not hold.
        """
        return self._analyse("evaluate", runs, locals())

    def curve(
        self,
        *runs: object,
        signal: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        scheduler: object = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The risk-coverage curve: one point per distinct signal value, most confident first."""
        return self._analyse("curve", runs, locals())

    def compare(
        self,
        *runs: object,
        signal: Names = None,
        metric: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        macro: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        intersection: bool = False,
        margin: float | None = None,
        target_effect: float | None = None,
        pass_: Verdicts = None,
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        interval: float = 0.9,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        scheduler: object = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Each later run minus the first, on paired rows, with a verdict.

        With `check`, raises `CheckError` if a candidate is significantly worse. For judged runs,
        `pass_` is the flag --pass.
        """
        return self._analyse("compare", runs, locals())

    def ablate(
        self,
        arm: object,
        /,
        *,
        baseline: str | None = None,
        signal: Names = None,
        metric: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        macro: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        scheduler: object = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Each signal of a run against a baseline signal, with simultaneous intervals.

        The baseline is `llm` where the run has it, else "constant", which has no skill.
        """
        return self._analyse("ablate", [arm], locals())
