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

        Args:
            runs: Stored names, globs, NAME@SIGNAL, files or tables.
            require: Bounds such as "augrc<=0.05" or "accuracy.ci_low>=0.9". `CheckError` is raised
                if a row is outside one, or a warning about the input is open.
            check: Act as a gate, which `require` implies.

        Example:
            store.evaluate("baseline", "candidate", metric="augrc", by="topic").frame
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
        """The risk-coverage curve: one point per distinct signal value, most confident first.

        Args:
            runs: Stored names, globs, NAME@SIGNAL, files or tables.

        Example:
            store.curve("baseline", "candidate").plot("curves.png")
        """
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
        ratings: bool = False,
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

        Args:
            runs: The baseline, then the candidates: stored names, globs, NAME@SIGNAL, files or
                tables.
            intersection: Leave out the rows that one run lacks or failed on.
            margin: Test whether a candidate is less than this much worse, in each metric's own
                units. It adds `margin_verdict` and the one-sided bounds behind it.
            target_effect: Add `groups_needed`, to show a difference of this size.
            check: Raise `CheckError` if a candidate is worse, or may be beyond the `margin`.

        Example:
            store.compare("baseline", "candidate", metric="accuracy", margin=0.05).frame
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

        Args:
            arm: A stored name, NAME@SIGNAL, a file or a table.
            baseline: The signal to beat. Default: `llm` where the run has it, else "constant",
                which has no skill.

        Example:
            store.ablate("candidate").conclusions
        """
        return self._analyse("ablate", [arm], locals())
