"""`compare`: each candidate minus the baseline, on paired rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import forecasts, kinds
from selpred.analyses.compare import verdicts
from selpred.analyses.judge import comparing, passing
from selpred.arguments import check_share
from selpred.errors import SelpredError, UsageError, quoted
from selpred.inference import differences, doubts, multiplicity, planning
from selpred.inference.builder import ResultBuilder, directions, resampling_note
from selpred.inference.differences import Difference
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import Metric
from selpred.metrics.registry import AREAS, JUDGE_RATE, MetricChoice, common_area
from selpred.notes import Note
from selpred.render.estimates import DIFFERENCES_VIEW
from selpred.result import Findings
from selpred.samples import filters, pairing
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.rows import Cohort, Population, Ranker, Rows
from selpred.samples.selection import Arm, Selection

Row = dict[str, Any]


@dataclass(frozen=True)
class Options:
    intersection: bool
    target_effect: float | None
    pass_: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.target_effect is not None:
            check_share("--target-effect", self.target_effect, example=0.02)


def compare(request: Request[Options]) -> Findings:
    reader, arms, selection = request.reader, request.arms, request.selection
    choice, resampling, options = request.choice, request.resampling, request.options
    # A glob leaves the baseline out of the candidates, but a run may be set against itself.
    if len(arms) == 1 < len(request.matches):
        arms *= 2
    if len(arms) < 2:
        raise UsageError(
            "compare needs a baseline and at least one other run or signal.",
            "For example: selpred compare OLD NEW, or selpred compare RUN@llm RUN@verbalized.",
        )
    reader.look_up(arms)
    selective = kinds.is_selective(arms, selection)
    judges = comparing.plan(reader, arms, choice, options.pass_, selective=selective)
    comparison = _Comparison(selection, choice, resampling, options.intersection, selective, judges)
    baseline = comparison.read(reader, arms[0], arms[1:])
    read = partial(comparison.read, reader, others=arms[:1])
    for candidate in reader.each(arms[1:], read, releasing=True):
        comparison.add(baseline, candidate)
    comparison.correct_for_multiplicity()
    rows, builder = comparison.rows, comparison.builder
    counts: dict[str, Any] = {"comparisons": comparison.counts}
    conclusions = verdicts.of_comparison(rows) + directions(comparison.metrics.values())
    if options.target_effect is not None:
        conclusions += planning.plan(comparison.counts, options.target_effect, resampling.level)
    elif judges is not None:
        builder.notes += planning.withheld(comparison.counts)
    parameters = {
        **request.parameters(selection, choice, resampling),
        "runs": list(map(str, arms)),
        **vars(options),
        "pass_": judges.passes if judges else [],
    }
    return builder.findings(
        "compare",
        differences.as_frame(rows),
        parameters,
        seed=resampling.seed,
        counts=counts,
        conclusions=conclusions,
        failures=verdicts.regressions(rows),
    )


class _Comparison:
    """The rows of one call, which are corrected for multiplicity together."""

    def __init__(
        self,
        selection: Selection,
        choice: MetricChoice,
        resampling: Resampling,
        intersection: bool,
        selective: bool,
        judges: comparing.Plan | None,
    ) -> None:
        self._selection, self._choice, self._resampling = selection, choice, resampling
        self._intersection, self._selective, self._judges = intersection, selective, judges
        self._needs_signals = judges is None or judges.needs_signals
        self.builder = ResultBuilder()
        self.rows: list[Row] = []
        self.metrics: dict[str, Metric] = {}
        self.counts: list[dict[str, Any]] = []

    def read(self, reader: SampleReader, arm: Arm, others: Sequence[Arm]) -> Sample:
        """Read an arm. It may lack a cohort's tag if the arms that it is paired with have it."""
        own = reader.columns(arm.run)
        by = [
            key
            for key in self._selection.by
            if filters.has_cohorts(own, key)
            or not all(filters.has_cohorts(reader.columns(other.run), key) for other in others)
        ]
        selection = replace(self._selection, by=tuple(by))
        fields = [*pairing.FIELDS, *(["prediction"] if self._judges else [])]
        sample = reader.read(arm, selection, fields, with_signals=self._needs_signals)
        return kinds.with_own_columns(reader, sample, self._choice)

    def add(self, baseline: Sample, candidate: Sample) -> None:
        for sample in (baseline, candidate):
            self.builder.read(sample)
            if self._needs_signals and not sample.signals:
                self.builder.notes.append(sample.signal_choices)
        self.counts.append({"baseline": baseline.run.name, "run": candidate.run.name})
        if self._judges is None:
            self._add_pairs(baseline, candidate, self._choice)
        else:
            self._add_judges(baseline, candidate, self._judges)

    def _add_judges(self, baseline: Sample, candidate: Sample, plan: comparing.Plan) -> None:
        notes = self.builder.notes
        notes += plan.notes
        if plan.passes:
            old, new = (passing.by_verdict(sample, plan.passes) for sample in (baseline, candidate))
            self._add_pairs(old, new, MetricChoice((JUDGE_RATE.name,)))
            notes.append(comparing.CAVEAT)
            if baseline.answers == candidate.answers:
                notes.append(comparing.SAME_ANSWERS)
        if plan.labelled is not None:
            n_pairs = self._add_pairs(baseline, candidate, plan.labelled, allow_empty=True)
            self.counts[-1]["labelled_pairs"] = n_pairs
            if not n_pairs:
                notes.append(comparing.without_labels(baseline, candidate, plan))

    def _add_pairs(
        self, baseline: Sample, candidate: Sample, choice: MetricChoice, allow_empty: bool = False
    ) -> int:
        """Add the rows of these metrics, and say how many pairs they rest on."""
        pairs = pairing.pair(
            baseline, candidate, intersection=self._intersection, allow_empty=allow_empty
        )
        population = pairs.population
        if population.n_groups:
            self.builder.used(population)
            self.builder.notes += pairs.notes
            self.counts[-1] |= {k: n for k, n in pairs.counts.items() if k not in self.counts[-1]}
            if baseline.is_forecast or candidate.is_forecast:
                by_row = baseline.run.items_are_rows and candidate.run.items_are_rows
                population = forecasts.with_jitter(population, by_row, self._resampling.seed)
            self.rows += self._rows(baseline, candidate, population, choice)
        return population.frame.height

    def _rows(
        self, baseline: Sample, candidate: Sample, pairs: Population, choice: MetricChoice
    ) -> Iterator[Row]:
        cohorts = list(pairs.cohorts(self._selection.by))
        choices = (candidate if baseline.signals else baseline).signal_choices
        cells: list[tuple[Cohort, Job, Job]] = []
        for rankers in _matched_signals(baseline, candidate):
            chosen = choice.for_arms(
                _sides(cohorts[0], *rankers), choices, selective=self._selective
            )
            for cohort in cohorts:
                before, after = _sides(cohort, *rankers)
                metrics = list(chosen)
                if before.answered.sum() != after.answered.sum():
                    metrics += [common_area(m.name) for m in chosen if m.name in AREAS]
                self.metrics |= {metric.name: metric for metric in metrics}
                cells.append((cohort, Job(before, metrics), Job(after, metrics)))
        jobs = [job for _, *both in cells for job in both]
        results = estimate(jobs, pairs.n_groups, self._resampling, description=candidate.run.name)
        # Passing the one iterator twice takes its items two at a time.
        for (cohort, first, second), olds, news in zip(cells, results, results, strict=True):
            for old, new in zip(olds, news, strict=True):
                difference = Difference(old, new, baseline.run.name == candidate.run.name)
                row = {
                    "run": candidate.run.name,
                    "signal": second.rows.ranker and second.rows.ranker.name,
                    "baseline": baseline.run.name,
                    "baseline_signal": first.rows.ranker and first.rows.ranker.name,
                    **cohort.labels,
                    **difference.columns(self._resampling),
                }
                _note_coverage(row, first.rows, second.rows)
                if cohort.key is None:
                    planning.count_discordant(self.counts[-1], difference)
                yield row

    def correct_for_multiplicity(self) -> None:
        most_tests = 0
        for name, metric in self.metrics.items():
            family = [row for row in self.rows if row["metric"] == name]
            n_tests = multiplicity.adjust(family)
            most_tests = max(most_tests, n_tests)
            for row in family:
                row["verdict"] = differences.verdict(metric, row, self._resampling)
                if _lacks_resamples(metric, row, n_tests, self._resampling):
                    row["resamples_needed"] = 5 * _least_resamples(len(family), self._resampling)
        notes, resamples = self.builder.notes, self._resampling.resamples
        exact = any(row["is_exact"] for row in self.rows)
        mcnemar = "p-values of independent right/wrong pairs are exact (McNemar)" if exact else ""
        notes += [*doubts.warnings(self.rows), resampling_note(self._resampling, exact=mcnemar)]
        if most_tests > 1:
            notes.append(
                f"Verdicts follow p-values adjusted by Holm's method over up to {most_tests:,} "
                "tests per metric. Intervals are not adjusted."
            )
        needed = _least_resamples(most_tests, self._resampling)
        if 0 < resamples < needed:
            text = (
                f"With {resamples:,} resamples no bootstrap p-value can be small enough for a "
                f"verdict. Pass --resamples {5 * needed} or more."
            )
            notes.append(Note("few_resamples", text))


def _least_resamples(n_tests: int, resampling: Resampling) -> int:
    """With fewer, no bootstrap p-value can survive Holm's correction."""
    return math.ceil(2 * n_tests / (1 - resampling.level))


def _lacks_resamples(metric: Metric, row: Row, n_tests: int, resampling: Resampling) -> bool:
    """Whether the row looks worse, and only the number of resamples keeps it from that verdict."""
    if metric.direct or row["n_groups"] < 2 or (row["estimate"] or 0) * metric.better >= 0:
        return False
    if row["p_value"] is None:
        return not resampling.resamples
    is_least = row["p_value"] <= 2 / (resampling.resamples + 1)
    is_few = resampling.resamples < _least_resamples(n_tests, resampling)
    return is_least and is_few and not row["is_exact"]


def _matched_signals(
    baseline: Sample, candidate: Sample
) -> list[tuple[Ranker | None, Ranker | None]]:
    """One side's only signal against each of the other's; otherwise like with like."""
    olds, news = Ranker.all_of(baseline), Ranker.all_of(candidate)
    if not (baseline.signals and candidate.signals):
        return [(None, None)]
    fixed = baseline.signal_is_fixed or candidate.signal_is_fixed
    matched = [(a, b) for a in olds for b in news if a and b and (fixed or a.name == b.name)]
    if not matched:
        raise SelpredError(
            f"{quoted(baseline.run.name)} and {quoted(candidate.run.name)} share no signal.",
            "Name one for each, as RUN@SIGNAL.",
        )
    return list(matched)


def _sides(cohort: Cohort, old: Ranker | None, new: Ranker | None) -> tuple[Rows, Rows]:
    frame = cohort.frame
    return Rows(frame, old, BASELINE, CANDIDATE), Rows(frame, new, CANDIDATE, BASELINE)


def _note_coverage(row: Row, before: Rows, after: Rows) -> None:
    coverages = [float(rows.answered.mean()) for rows in (before, after)]
    if row["metric"].endswith("@common"):
        row["note"].append("both areas stop at the smaller coverage")
    elif row["metric"] in AREAS and coverages[0] != coverages[1]:
        row["note"].append("coverages differ, and abstaining lowers an area: go by @common")


ANALYSIS = Analysis(Options, compare, DIFFERENCES_VIEW)
