"""The verbs that say where and when a model fails: gaps, slices and drift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import FilePath, Names, as_tuple
from selpred.errors import UsageError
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
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        no_absent: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A row per cohort, worst first, with its bucket, the reason and the remedy.

        With `check`, raises `CheckError` if a cohort needs detector work, or none can be tested.
        """
        from selpred.analyses.gaps import reading as read
        from selpred.analyses.gaps.compute import gaps
        from selpred.analyses.gaps.ontology import read_ontology
        from selpred.analyses.gaps.rules import Rules, Targets
        from selpred.api.references import opened
        from selpred.inference.resampling import Resampling
        from selpred.samples.selection import Selection

        selection = Selection(by=as_tuple(by), where=where, split=as_tuple(split))
        limits = (min_support, baseline_margin, stress_drop_max)
        rules = Rules(Targets.parse(target), *limits, absent=absent and not no_absent)
        resampling = Resampling(level, resamples, seed, threads)
        entries = None if ontology is None else read_ontology(ontology)
        runs = [given for given in (arm, baseline, stress) if given is not None]
        with opened(self.path, "gaps", runs, selection, reading) as found:
            reader, chosen = found.reader, found.one(0, "the run of gaps")
            selection = replace(selection, by=read.cohort_keys(reader, chosen, selection.by))
            main = read.run(reader, chosen, selection)
            before = stressed = None
            if baseline is not None:
                before = read.baseline(reader, found.one(1, "--baseline"), selection, main)
            if stress is not None:
                stressed = read.stress(reader, found.one(-1, "--stress"), selection, main)
        findings = gaps(main, before, stressed, entries, selection, rules, resampling)
        return self._finish(
            findings,
            output=output,
            plot=plot,
            save=save,
            check=check,
            inputs=[ontology],
            runs=found,
        )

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
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Tags and pairs of tags with high risk or overconfidence, confirmed on held-out groups.

        With `check`, raises `CheckError` if there is one, or if nothing could be searched.
        """
        from selpred.analyses.slices.compute import slices
        from selpred.api.references import opened
        from selpred.inference.resampling import Resampling
        from selpred.samples.selection import Selection

        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, as_tuple(split))
        resampling = Resampling(level, resamples, seed, threads)
        with opened(self.path, "slices", [arm], selection, reading) as found:
            chosen = found.one(0, "the run of slices")
            findings = slices(found.reader, chosen, selection, min_support, resampling)
        return self._finish(findings, output=output, plot=plot, save=save, check=check, runs=found)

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
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        seed: int = DEFAULT_SEED,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        no_require_live_tracking: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A verdict per claim class on whether stated confidence holds; or the windows behind it.

        With `check`, raises `CheckError` unless it holds for every class.
        """
        from selpred.analyses.drift.compute import drift
        from selpred.analyses.drift.settings import Settings, Window
        from selpred.api.references import opened
        from selpred.guard.state import Policy
        from selpred.guard.values import epoch_of, seconds_of
        from selpred.samples.selection import Selection

        policy = Policy(tolerance, require_live_tracking and not no_require_live_tracking)
        given = sum(choice is not None for choice in (reference, reference_until))
        if given == 2 or not (given or timeline or not policy.require_live_tracking):
            raise UsageError(
                "drift needs one reference: the claims on which confidence was calibrated.",
                "Pass either --reference RUN or --reference-until TIME.",
            )
        selection = Selection(as_tuple(signal), None, as_tuple(by), where, as_tuple(split))
        settings = Settings(
            policy,
            rule,
            delta,
            seconds_of(max_age, "--max-age"),
            Window.parse(window),
            as_tuple(regime),
            None if reference_until is None else epoch_of(reference_until, "--reference-until"),
            None if as_of is None else epoch_of(as_of, "--as-of"),
            timeline,
            level,
            seed,
        )
        runs = [arm] if reference is None else [arm, reference]
        with opened(self.path, "drift", runs, selection, reading) as found:
            past = None if reference is None else found.one(1, "--reference")
            live = found.one(0, "the run of drift")
            findings = drift(found.reader, live, past, selection, settings)
        return self._finish(findings, output=output, plot=plot, save=save, check=check, runs=found)
