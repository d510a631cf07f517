"""`compare`: each candidate minus the baseline, on paired rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import forecasts, kinds
from selpred.analyses.compare import gate, margins, verdicts
from selpred.analyses.judge import comparing
from selpred.arguments import check_positive
from selpred.errors import SelpredError, UsageError, quoted
from selpred.inference import differences, doubts, planning
from selpred.inference.builder import ResultBuilder, directions, in_order, resampling_note
from selpred.inference.differences import Difference
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import Metric, check_rows, needs_signal, on_bases
from selpred.metrics.outcomes import OVERALL_ACCURACY
from selpred.metrics.registry import AREAS, MetricChoice, common_area
from selpred.render.estimates import DIFFERENCES_VIEW
from selpred.result import Findings
from selpred.samples import filters, pairing
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.reader import IS_SCORED, Sample, SampleReader
from selpred.samples.rows import Cohort, Population, Ranker, Rows
from selpred.samples.selection import Arm, Selection

Row = dict[str, Any]
# The signals of the baseline and the candidate, and the metrics to compare under them.
_Plan = tuple[tuple[Ranker | None, Ranker | None], list[Metric]]

# For a row that is shown beside the one that decides: no verdict, no warning and no plan.
_ADVISORY: Row = {"is_advisory": True, doubts.KEY: {}, "groups_needed": None}


@dataclass(frozen=True)
class Options:
    intersection: bool
    target_effect: float | None
    pass_: tuple[str, ...]
    ratings: bool
    margin: float | None

    def __post_init__(self) -> None:
        for flag, value in (("--target-effect", self.target_effect), ("--margin", self.margin)):
            if value is not None:
                check_positive(flag, value, example=0.02)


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
    if options.margin is not None and not (resampling.has_intervals and resampling.level > 0.5):
        raise UsageError(
            "--margin needs intervals, at a --level above 0.5.", "Leave out --resamples 0."
        )
    reader.look_up(arms)
    selective = kinds.is_selective(arms, selection)
    judges = comparing.plan(
        reader, arms, choice, options.pass_, options.ratings, selective=selective
    )
    comparison = _Comparison(selection, choice, resampling, options, selective, judges)
    baseline = comparison.read(reader, arms[0], arms[1:])
    read = partial(comparison.read, reader, others=arms[:1])
    for candidate in reader.each(arms[1:], read, releasing=True):
        comparison.add(baseline, candidate)
    rows, builder, metrics = comparison.rows, comparison.builder, comparison.metrics
    exact = any(row["is_exact"] for row in rows)
    mcnemar = "p-values of independent right/wrong pairs are exact (McNemar)" if exact else ""
    how = resampling_note(resampling, exact=mcnemar, metrics=metrics.values())
    builder.notes += [*doubts.warnings(rows), how]
    ignored = [n for n in gate.OF_ANSWERING if selection.answered_only and n not in choice.metric]
    is_checked = request.delivery.check
    failures = gate.Gate(metrics, resampling, options.margin, ignored).decide(
        rows, builder.notes, is_checked=is_checked
    )
    rows = [row for row in rows if is_checked or not row[gate.IS_GUARD]]
    shown = [metrics[name] for name in dict.fromkeys(row["metric"] for row in rows)]
    decided = {row["metric"] for row in rows if not row.get("is_advisory")}
    conclusions = verdicts.of_comparison(rows, options.margin, options.target_effect)
    columns = [planning.DETECTABLE, *([] if options.margin is None else [margins.COLUMNS])]
    if options.target_effect is not None:
        columns.append(planning.NEEDED)
        for counts in comparison.counts:
            planning.count_pairs_needed(counts, options.target_effect, resampling.level)
    if judges is not None:
        builder.notes += planning.withheld(comparison.counts)
    parameters = {
        **request.parameters(selection, choice, resampling),
        "runs": list(map(str, arms)),
        **vars(options),
        "pass_": judges.passes if judges else [],
    }
    findings = builder.findings(
        "compare",
        differences.as_frame(rows, *columns),
        parameters,
        seed=resampling.seed,
        counts={"comparisons": comparison.counts},
        conclusions=conclusions + directions(m for m in shown if m.name in decided),
        failures=failures,
    )
    return replace(findings, _gates_signal=any(needs_signal in m.requires for m in shown))


class _Comparison:
    """The rows of one call, which are corrected for multiplicity together."""

    def __init__(
        self,
        selection: Selection,
        choice: MetricChoice,
        resampling: Resampling,
        options: Options,
        selective: bool,
        judges: comparing.JudgeComparison | None,
    ) -> None:
        self._selection, self._choice, self._resampling = selection, choice, resampling
        self._options, self._selective, self._judges = options, selective, judges
        self._intersection = options.intersection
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
        if self._judges is not None:
            sample = self._judges.completed(reader, sample)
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

    def _add_judges(
        self, baseline: Sample, candidate: Sample, plan: comparing.JudgeComparison
    ) -> None:
        for step in plan.steps(baseline, candidate, self.builder.notes):
            start, n_notes = len(self.rows), len(self.builder.notes)
            n_pairs = self._add_pairs(baseline, candidate, step.choice, step.is_labelled)
            for row in self.rows[start:]:
                row["note"] += filter(None, [step.note])
                row |= _ADVISORY if step.is_advisory else {}
            if step.is_advisory and step.is_labelled:
                # They would be read as notes on the rows that have a verdict.
                del self.builder.notes[n_notes:]
            if step.is_labelled:
                self.counts[-1]["labelled_pairs"] = n_pairs
                if not n_pairs:
                    self.builder.notes.append(plan.without_labels(baseline, candidate))

    def _add_pairs(
        self, baseline: Sample, candidate: Sample, choice: MetricChoice, allow_empty: bool = False
    ) -> int:
        """Add the rows of these metrics, and say how many pairs the first of them rest on."""
        plans = self._plans(baseline, candidate, choice)
        chosen = [metric for _, metrics in plans for metric in metrics]
        guard = self._guard(baseline, candidate, chosen)
        plans[0][1].extend(guard)
        rows, sizes = list[Row](), list[int]()
        for views, metrics in on_bases([*chosen, *guard], baseline, candidate):
            pairs = pairing.pair(*views, intersection=self._intersection, allow_empty=allow_empty)
            population = pairs.population
            sizes.append(population.frame.height)
            if not population.n_groups:
                continue
            self.builder.used(population)
            self.builder.notes += pairs.notes
            self.counts[-1] |= {k: n for k, n in pairs.counts.items() if k not in self.counts[-1]}
            if baseline.is_forecast or candidate.is_forecast:
                by_row = baseline.run.items_are_rows and candidate.run.items_are_rows
                population = forecasts.with_jitter(population, by_row, self._resampling.seed)
            check_rows(
                metrics, Rows(population.frame, None, CANDIDATE, BASELINE), candidate.run.name
            )
            own = [(rankers, [m for m in all_ if m in metrics]) for rankers, all_ in plans]
            rows += self._rows(baseline, candidate, population, own)
        for row in rows:
            row[gate.IS_GUARD] = any(row["metric"] == metric.name for metric in guard)
        self.rows += in_order(rows, [metric.name for metric in chosen])
        return sizes[0]

    def _plans(self, baseline: Sample, candidate: Sample, choice: MetricChoice) -> list[_Plan]:
        both = (baseline, candidate)
        statuses = {status for one in both for status, count in one.statuses.items() if count}
        scored = [one.frame.filter(IS_SCORED) for one in both]
        choices = (candidate if baseline.signals else baseline).signal_choices
        plans = []
        for rankers in _matched_signals(baseline, candidate):
            arms = list(map(Rows, scored, rankers))
            metrics = choice.for_arms(arms, choices, selective=self._selective, statuses=statuses)
            plans.append((rankers, metrics))
        return plans

    def _guard(self, baseline: Sample, candidate: Sample, chosen: list[Metric]) -> list[Metric]:
        """A metric that shows what a candidate loses by answering less, unless one is there."""
        if self._selection.answered_only or self._judges is not None:
            return []
        if _answered_share(candidate) >= _answered_share(baseline):
            return []
        is_graded = all(Rows(one.frame).knows_correct for one in (baseline, candidate))
        is_scored = is_graded and baseline.loss == "zero_one"
        guard = OVERALL_ACCURACY if is_scored else MetricChoice().get("coverage")
        has_own = any(metric.name == guard.name for metric in chosen)
        counts_all = all(metric.basis is not None for metric in chosen)
        return [] if has_own or counts_all else [guard]

    def _rows(
        self, baseline: Sample, candidate: Sample, pairs: Population, plans: Sequence[_Plan]
    ) -> Iterator[Row]:
        cohorts = list(pairs.cohorts(self._selection.by))
        cells: list[tuple[Cohort, Job, Job]] = []
        for rankers, chosen in plans:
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
                    **self._figures(difference),
                }
                _note_coverage(row, first.rows, second.rows)
                if cohort.key is None:
                    planning.count_discordant(self.counts[-1], difference)
                yield row

    def _figures(self, difference: Difference) -> Row:
        resampling, options = self._resampling, self._options
        row = difference.columns(resampling)
        row |= planning.columns(difference, resampling.level, options.target_effect)
        if options.margin is not None:
            row |= margins.columns(difference, resampling, options.margin)
        return row | {"is_constant": difference.is_constant}


def _answered_share(sample: Sample) -> float:
    return sample.statuses["answered"] / max(sample.frame.height - sample.statuses["unscored"], 1)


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
