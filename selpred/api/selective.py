"""The verbs of selective prediction: evaluate, curve, compare and ablate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import FilePath, Names, Verdicts, as_tuple, as_verdicts
from selpred.errors import UsageError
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
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        interval: float = 0.9,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        scheduler: object = None,
        require: Names = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Metrics with intervals, for each run, signal and cohort.

        Raises `CheckError` if a bound in `require`, such as "augrc<=0.05", does not hold.
        """
        from selpred.analyses.evaluate.compute import evaluate
        from selpred.api.references import opened
        from selpred.inference.cluster import spread
        from selpred.inference.resampling import Resampling
        from selpred.metrics.registry import MetricChoice
        from selpred.samples.selection import Selection

        if check and not require:
            raise UsageError("--check has no bound to check.", 'Add --require "augrc<=0.05".')
        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, as_tuple(split), nulls)
        choice = MetricChoice(as_tuple(metric), bins, bin_closed, interval)
        settings = Resampling(level, resamples, seed, threads)
        with (
            spread(settings, scheduler) as resampling,
            opened(self.path, "evaluate", runs, selection, reading) as found,
        ):
            bounds = as_tuple(require)
            findings = evaluate(found.reader, found.arms, selection, choice, resampling, bounds)
        return self._finish(
            findings, output=output, plot=plot, save=save, check=bool(require), runs=found
        )

    def curve(
        self,
        *runs: object,
        signal: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        scheduler: object = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The risk-coverage curve: one point per distinct signal value, most confident first."""
        from selpred.analyses.curve import curve
        from selpred.api.references import opened
        from selpred.inference.cluster import spread
        from selpred.inference.resampling import Resampling
        from selpred.samples.selection import Selection

        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, as_tuple(split), nulls)
        settings = Resampling(level, resamples, seed, threads)
        with (
            spread(settings, scheduler) as resampling,
            opened(self.path, "curve", runs, selection, reading) as found,
        ):
            findings = curve(found.reader, found.arms, selection, resampling)
        return self._finish(findings, output=output, plot=plot, save=save, runs=found)

    def compare(
        self,
        *runs: object,
        signal: Names = None,
        metric: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        intersection: bool = False,
        target_effect: float | None = None,
        pass_: Verdicts = None,
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        interval: float = 0.9,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        scheduler: object = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Each later run minus the first, on paired rows, with a verdict.

        With `check`, raises `CheckError` if a candidate is significantly worse. For judged runs,
        `pass_` is the flag --pass.
        """
        from selpred.analyses.compare.compute import compare
        from selpred.api.references import opened
        from selpred.inference.cluster import spread
        from selpred.inference.resampling import Resampling
        from selpred.metrics.registry import MetricChoice
        from selpred.samples.selection import Selection

        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, as_tuple(split), nulls)
        choice = MetricChoice(as_tuple(metric), bins, bin_closed, interval)
        settings = Resampling(level, resamples, seed, threads)
        with (
            spread(settings, scheduler) as resampling,
            opened(self.path, "compare", runs, selection, reading) as found,
        ):
            # A glob leaves the baseline out of the candidates, but a run may be set against itself.
            arms = found.arms * 2 if len(found.arms) == 1 < len(runs) else found.arms
            findings = compare(
                found.reader,
                arms,
                selection,
                choice,
                resampling,
                intersection=intersection,
                target_effect=target_effect,
                pass_=as_verdicts(pass_),
            )
        return self._finish(findings, output=output, plot=plot, save=save, check=check, runs=found)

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
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        scheduler: object = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Each signal of a run against a baseline signal, with simultaneous intervals.

        The baseline is `llm` where the run has it, else "constant", which has no skill.
        """
        from selpred.analyses.ablate import ablate
        from selpred.api.references import opened
        from selpred.inference.cluster import spread
        from selpred.inference.resampling import Resampling
        from selpred.metrics.registry import MetricChoice
        from selpred.samples.selection import Selection

        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, as_tuple(split), nulls)
        choice = MetricChoice(as_tuple(metric), bins, bin_closed)
        settings = Resampling(level, resamples, seed, threads)
        with (
            spread(settings, scheduler) as resampling,
            opened(self.path, "ablate", [arm], selection, reading) as found,
        ):
            chosen = found.one(0, "the run of ablate")
            findings = ablate(found.reader, chosen, selection, choice, resampling, baseline)
        return self._finish(findings, output=output, plot=plot, save=save, runs=found)
