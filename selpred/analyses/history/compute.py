"""`history`: one metric over runs in order, and the runs at which it changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import forecasts, one_metric
from selpred.analyses.history import series, summary
from selpred.analyses.history.detection import LOOKS, CohortKey, RunSeries, Series
from selpred.analyses.history.series import Facts
from selpred.analyses.history.view import VIEW
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.inference import doubts, intervals
from selpred.inference.builder import ESTIMATES, ResultBuilder, directions, joined, resampling_note
from selpred.inference.differences import BETTER, WORSE
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import ANALYTIC, Resampling
from selpred.metrics.metric import Metric
from selpred.notes import Note, kind_of
from selpred.progress import progress_bar
from selpred.result import Findings
from selpred.samples import pairing
from selpred.samples.reader import Sample
from selpred.samples.rows import Population, Ranker, Rows
from selpred.stats.changes import Change

Row = dict[str, Any]

HISTORY = ESTIMATES | pl.Schema(
    [
        ("series", pl.String()),
        ("position", pl.Int64()),
        ("created_at", pl.Datetime("us")),
        ("git_commit", pl.String()),
        ("change", pl.String()),
    ]
)
_OVERALL = (None, None)
_FAILURES = "many_failures"


@dataclass(frozen=True)
class Options:
    series: str | None
    order: str | None
    # None for influence functions where they hold, and the bootstrap elsewhere.
    ci: str | None


@dataclass
class _Found:
    builder: ResultBuilder = field(default_factory=ResultBuilder)
    rows: list[Row] = field(default_factory=list)
    changes: list[Row] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def history(request: Request[Options]) -> Findings:
    options, found = request.options, _Found()
    resampling = replace(request.resampling, ci=options.ci or request.resampling.ci)
    request = replace(request, resampling=resampling)
    read, metric = one_metric.read(request, "history")
    samples = {sample.run.name: sample for sample in read}
    if len(samples) < len(read) or any(len(sample.signals) > 1 for sample in read):
        raise UsageError("history follows one signal of each run.", "Name one with --signal.")
    if request.delivery.check and not one_metric.is_testable(metric):
        raise UsageError(
            f"{metric.name} has no test for --check to go by.", "Use another --metric."
        )
    facts = series.facts_of(request.reader, list(samples))
    request.reader.release()
    arranged = series.arranged(facts, options.series, options.order, found.builder.notes)
    with progress_bar("Evaluating", len(samples)) as advance:
        for name, runs in arranged.items():
            own, left_out = _settled([samples[run.run] for run in runs], metric, found.builder)
            own = [one_metric.on_basis(sample, metric) for sample in own]
            rows: list[Row] = []
            for position, (run, sample) in enumerate(zip(runs, own, strict=True), start=1):
                labels = {"series": name, "position": position, "created_at": run.created_at}
                labels |= {"git_commit": run.git_commit, "change": None}
                rows += (row | labels for row in _estimates(sample, metric, request, found.builder))
                advance(1)
            _Tests(request, metric, name, runs, len(arranged), found).run(own, left_out, rows)
            lines = list(dict.fromkeys((row["cohort_key"], row["cohort_value"]) for row in rows))
            found.rows += sorted(
                rows, key=lambda r: lines.index((r["cohort_key"], r["cohort_value"]))
            )
    builder = found.builder
    builder.notes += [*doubts.warnings(found.rows), *_method_notes(found.rows, metric, request)]
    parameters = request.parameters(request.selection, request.choice, resampling)
    findings = builder.findings(
        "history",
        pl.DataFrame(found.rows, HISTORY),
        parameters | vars(options) | {"metric": [metric.name]},
        seed=resampling.seed,
        counts={"changes": found.changes},
        conclusions=[*found.conclusions, *directions([metric])],
        failures=found.failures,
    )
    notes = _one_of_each_kind(findings.assumptions)
    return replace(findings, assumptions=notes, _gates_signal=one_metric.uses_signal(metric))


def _settled(
    samples: list[Sample], metric: Metric, builder: ResultBuilder
) -> tuple[list[Sample], set[int]]:
    """A series' samples, and those to test nothing on: an old outage must not fail every gate."""
    for sample in samples[1:]:
        if sample.run.dataset != samples[0].run.dataset:
            raise SelpredError(
                f"{quoted(samples[0].run.name)} and {quoted(sample.run.name)} are in different "
                "datasets, so they are not a series.",
                "Pass --series dataset.",
            )
        pairing.check_comparable(samples[0], sample)
    failed = {at for at, one in enumerate(samples) if _FAILURES in map(kind_of, one.notes)}
    if len(samples) - 1 in failed:
        failed = set()
    left_out = set() if one_metric.counts_failures(metric) else failed
    if failed:
        names = listing((quoted(samples[at].run.name) for at in sorted(failed)), 3)
        effect = "They are in no test for a change" if left_out else f"{metric.name} counts those"
        text = f"More than 5% of the rows failed in {counted(len(failed), 'earlier run')}: {names}."
        builder.notes.append(Note("earlier_failures", f"{text} {effect}."))
    for at, sample in enumerate(samples):
        notes = (note for note in sample.notes if at not in failed or kind_of(note) != _FAILURES)
        builder.read(replace(sample, notes=tuple(notes)) if at in failed else sample)
    return samples, left_out


def _estimates(
    sample: Sample, metric: Metric, request: Request[Options], builder: ResultBuilder
) -> Iterator[Row]:
    """The run's own figures, on all of its rows."""
    population, resampling = Population.of(sample), request.resampling
    builder.used(population)
    if sample.is_forecast:
        population = forecasts.with_jitter(population, sample.run.items_are_rows, resampling.seed)
    cohorts = list(population.cohorts(request.selection.by, sample.frame))
    ranker = Ranker.all_of(sample)[0]
    jobs = [Job(Rows(cohort.frame, ranker), [metric]) for cohort in cohorts]

    def estimated(places: Sequence[int], how: Resampling) -> dict[int, Any]:
        chosen, count = [jobs[at] for at in places], population.n_groups
        results = estimate(chosen, count, how, description="", resample_proportions=False)
        return {at: one for at, (one,) in zip(places, results, strict=True)}

    quick = {}
    if request.options.ci is None and resampling.resamples:
        for at, one in estimated(range(len(jobs)), replace(resampling, ci=ANALYTIC)).items():
            if one.trials is not None:
                quick[at] = replace(one, influence=None)
            elif not (one.is_analytic and doubts.of_estimate(one)) and (
                one.influence is None or one.influence.any()
            ):
                quick[at] = one
    rest = [at for at in range(len(jobs)) if at not in quick]
    results = quick | (estimated(rest, resampling) if rest else {})
    for at, cohort in enumerate(cohorts):
        yield intervals.row_of(results[at], resampling, run=sample.run.name, **cohort.labels)


@dataclass(frozen=True)
class _Tests:
    """The tests of one series, and what is said of them."""

    request: Request[Options]
    metric: Metric
    name: str | None
    runs: Sequence[Facts]
    n_series: int
    found: _Found

    def run(self, samples: Sequence[Sample], left_out: set[int], rows: Sequence[Row]) -> None:
        metric, selection, found = self.metric, self.request.selection, self.found
        if not one_metric.is_testable(metric):
            found.conclusions = [f"{metric.name} has no test, so no change is looked for."]
            return
        data = Series(samples, selection.by, left_out)
        tests = [(cohort, metric) for cohort in data.cohorts]
        abstains = any(sample.statuses["abstained"] for sample in samples)
        if abstains and metric.basis is None and metric.name != "coverage":
            # Answering less improves most metrics.
            tests += [(_OVERALL, self.request.choice.get("coverage"))] * (
                not selection.answered_only
            )
        alpha = 1 - self.request.resampling.level
        by_place = {(r["cohort_key"], r["cohort_value"], r["position"] - 1): r for r in rows}
        changes: list[Row] = []
        lines: list[RunSeries] = []
        for cohort, tested in tests:
            share = 1 if cohort == _OVERALL else len(data.cohorts) - 1
            alphas = alpha / share, alpha / len(tests) / self.n_series
            lines.append(line := data.line(cohort, tested, alphas, self.request.resampling))
            for change in line.changes:
                changes.append(described := self._described(change, cohort, tested))
                row = by_place[(*cohort, change.at)]
                if tested is metric:
                    row["change"] = described["change"]
                else:
                    row["note"] = joined(filter(None, [row["note"], "coverage changed here"]))
            if falls := [one for one in line.recent if one.size * tested.better < 0]:
                marked = [one for one in falls if one.at in {own.at for own in line.changes}]
                fall = self._described((marked or falls)[0], cohort, tested)
                found.failures.append(
                    summary.failure(fall, self.runs[-1].run, tested is not metric)
                )
        if len(self.runs) - 1 not in lines[0].tested:
            found.failures.append(
                f"the newest run, {quoted(self.runs[-1].run)}, could not be tested: that needs an "
                f"earlier run in its series, with a value of {metric.name} on the same items."
            )
        elif not selection.answered_only:
            sizes = [s.statuses["answered"] + s.statuses["abstained"] for s in samples]
            found.failures += summary.cut_short(self.runs[-1].run, sizes)
        found.changes += changes
        found.conclusions += summary.of_series(self.name, changes, len(lines[0].tested), metric)
        found.builder.notes += [
            *data.notes,
            *summary.scope(self.runs, data.grows, lines[0], metric),
        ]

    def _described(self, change: Change, cohort: CohortKey, metric: Metric) -> Row:
        runs = self.runs
        return {
            "series": self.name,
            "metric": metric.name,
            "cohort_key": cohort[0],
            "cohort_value": cohort[1],
            "run": runs[change.at].run,
            "change": BETTER if change.size * metric.better > 0 else WORSE,
            "size": change.size,
            "earliest": runs[change.earliest].run,
            "latest": runs[change.latest].run,
            "git_commit": runs[change.at].git_commit,
            "commit_before": runs[change.earliest - 1].git_commit,
            "commit_after": runs[change.latest].git_commit,
        }


def _method_notes(rows: Sequence[Row], metric: Metric, request: Request[Options]) -> list[str]:
    resampling, methods = request.resampling, {row["method"] for row in rows}
    if request.options.ci is None and resampling.resamples:
        used = listing(sorted(methods - {None})) or "none"
        notes: list[str] = [
            f"{resampling.level * 100:g}% intervals of each run alone, over whole groups, which "
            f"are assumed independent. Methods: {used}."
        ]
    else:
        exact = "Wilson's for proportions of independent rows" * (intervals.WILSON in methods)
        notes = [resampling_note(resampling, exact=exact)]
    if one_metric.is_testable(metric):
        alpha = f"{(1 - resampling.level) * 100:.3g}%"
        cohorts = ", and as many in any cohort" if request.selection.by else ""
        notes.append(
            "A change must show across items, and exceed what whole runs vary by. Of series with "
            f"no change, at most about {alpha} show one{cohorts}."
        )
        if request.delivery.check:
            notes.append(f"--check allows for being asked often: {alpha} over {LOOKS} runs.")
    return notes


def _one_of_each_kind(notes: Sequence[str]) -> list[str]:
    """A year of runs would give the same warning hundreds of times. The newest stands for all."""
    by_kind: dict[object, list[str]] = {}
    for note in notes:
        by_kind.setdefault((type(note), kind_of(note)) if kind_of(note) else note, []).append(note)
    shown: list[str] = []
    for *others, last in by_kind.values():
        if len(others) > 2 and isinstance(last, Note):
            shown.append(type(last)(last.kind, f"{last} There are {len(others):,} more like this."))
        else:
            shown += [*others, last]
    return shown


ANALYSIS = Analysis(Options, history, VIEW)
