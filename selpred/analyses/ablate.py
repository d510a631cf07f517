"""`ablate`: which of a run's signals ranks its errors best, allowing for the search."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from selpred.analyses.analysis import Analysis, Request
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.inference import differences, doubts, multiplicity, planning
from selpred.inference.builder import ResultBuilder, cohort_name, directions, resampling_note
from selpred.inference.differences import BETTER, Difference
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.notes import open_doubts
from selpred.render.estimates import DIFFERENCES_VIEW
from selpred.result import Findings
from selpred.samples import signals
from selpred.samples.assessment import NEAR_RANDOM, assess
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.rows import Population, Ranker, Rows
from selpred.samples.selection import Arm, Selection
from selpred.samples.signal_roles import is_measure
from selpred.samples.signals import CONSTANT

# On noise its intervals hold their level; those of aurc name a false winner too often.
DECIDING_METRIC = "augrc"

Row = dict[str, Any]


@dataclass(frozen=True)
class Options:
    baseline: str | None


def ablate(request: Request[Options]) -> Findings:
    reader, arm, selection = request.reader, request.only_arm("ablate"), request.selection
    choice, resampling, baseline = request.choice, request.resampling, request.options.baseline
    columns = reader.columns(arm.run)
    baseline = baseline or arm.signal or ("llm" if "llm" in columns.signals else CONSTANT)
    # In the run's own spelling, so that no signal is set against itself.
    baseline = columns.spelling(baseline)
    selection = replace(selection, signal=tuple(map(columns.spelling, selection.signal)))
    sample = _read(reader, arm.run, selection, baseline)
    refused = assess(reader, sample, [n for n in sample.signals if n != CONSTANT]).refused
    refused |= {n: "a measure" for n in sample.signals if is_measure(columns, n)}
    reader.release()
    population = Population.of(sample)
    builder = ResultBuilder()
    builder.read(sample)
    builder.used(population)
    found = _differences(sample, population, baseline, selection.by, choice, resampling)
    metrics = {difference.metric.name: difference.metric for _, difference in found}
    for name in metrics:
        _decide([pair for pair in found if pair[1].metric.name == name], resampling)
    rows = [row | planning.columns(difference, resampling.level) for row, difference in found]
    builder.notes += doubts.warnings(rows)
    builder.notes.append(
        resampling_note(resampling, exact="they hold for all signals and cohorts at once")
    )
    if list(metrics) != [DECIDING_METRIC]:
        builder.notes.append(
            f"Only {DECIDING_METRIC} gets a verdict: the others give too many false positives."
        )
    parameters = {
        "runs": [arm.run],
        "baseline": baseline,
        **selection.parameters(),
        **choice.parameters(),
        **resampling.parameters(),
    }
    return builder.findings(
        "ablate",
        differences.as_frame(rows, planning.DETECTABLE),
        parameters,
        seed=resampling.seed,
        conclusions=_conclusions(rows, baseline, refused, sample.notes)
        + directions(metrics.values()),
    )


def _read(reader: SampleReader, run: str, selection: Selection, baseline: str) -> Sample:
    """The run with the baseline as its first signal."""
    wanted = selection.signal or (signals.ALL,)
    sample = reader.read(Arm(run), replace(selection, signal=(baseline, *wanted)))
    if len(sample.signals) < 2:
        raise SelpredError(
            " ".join(
                [f"run {quoted(run)} has no signal to set against {baseline}.", *sample.notes]
            ),
            f"Pass --baseline {CONSTANT} to test against no skill, or `selpred derive` a signal.",
        )
    return sample


def _differences(
    sample: Sample,
    population: Population,
    baseline: str,
    by: Sequence[str],
    choice: MetricChoice,
    resampling: Resampling,
) -> list[tuple[Row, Difference]]:
    """Every signal against the baseline in every cohort, the best signal first."""
    rankers = Ranker.all_of(sample)
    if not choice.metric:
        choice = replace(choice, metric=(DECIDING_METRIC, "aurc"))
    metrics = choice.for_arms([Rows(population.frame, r) for r in rankers], sample.signal_choices)
    if unranked := [m.name for m in metrics if m.basis is not None and m.name in choice.metric]:
        raise UsageError(
            f"{listing(unranked)} is the same under every signal.", "`selpred evaluate` gives it."
        )
    metrics = [metric for metric in metrics if metric.basis is None]
    cohorts = list(population.cohorts(by))
    jobs = [
        Job(Rows(cohort.frame, ranker), metrics, BASELINE if ranker is rankers[0] else CANDIDATE)
        for ranker in rankers
        for cohort in cohorts
    ]
    results = list(estimate(jobs, population.n_groups, resampling, description=sample.run.name))
    per_signal = []
    for position, name in enumerate(sample.signals[1:], start=1):
        labels = {"run": sample.run.name, "signal": name}
        labels |= {"baseline": sample.run.name, "baseline_signal": baseline}
        own = results[position * len(cohorts) :]
        per_signal.append(
            [
                ({**labels, **cohort.labels, **difference.columns(resampling)}, difference)
                for cohort, olds, news in zip(cohorts, results, own, strict=False)
                for difference in map(partial(Difference, same_answers=True), olds, news)
            ]
        )
    per_signal.sort(key=lambda found: -(found[0][0]["estimate"] or 0) * metrics[0].better)
    return [pair for found in per_signal for pair in found]


def _decide(family: Sequence[tuple[Row, Difference]], resampling: Resampling) -> None:
    """Give one metric's rows simultaneous intervals, the matching p-values, and verdicts."""
    multiplicity.simultaneous(family, resampling)
    for row, difference in family:
        decides = row["metric"] == DECIDING_METRIC
        row["verdict"] = (
            differences.verdict(difference.metric, row, resampling) if decides else None
        )


def _conclusions(
    rows: Sequence[Row], baseline: str, refused: Mapping[str, str], notes: Sequence[str]
) -> list[str]:
    if open_doubts(notes, signal=False):
        return ["No signal is recommended while a warning about the reading is open."]
    decided = [row for row in rows if row["verdict"]]
    overall = [row for row in decided if row["cohort_key"] is None and row["estimate"] is not None]
    if not overall:
        return []
    against = "no skill" if baseline == CONSTANT else baseline
    overall.sort(key=lambda row: row["estimate"])
    winners = [row for row in overall if row["verdict"] == BETTER]
    unfit = [f"{n} ({refused[n]})" for row in winners if (n := row["signal"]) in refused]
    winners = [row for row in winners if row["signal"] not in refused]
    decided = [row for row in decided if refused.get(row["signal"], NEAR_RANDOM) == NEAR_RANDOM]
    if unfit and not winners:
        return [f"Better than {against}, but not recommended: {listing(unfit)}."]
    if not winners:
        sentences = [
            f"No signal clearly ranks errors better than {against}, "
            f"allowing for the {counted(len(overall), 'signal')} tried."
        ]
    else:
        best = winners[0]
        sentences = [
            f"{best['signal']} ranks errors best: {DECIDING_METRIC} "
            f"{best['candidate_estimate']:.4g}, against {best['baseline_estimate']:.4g} for "
            f"{against}."
        ]
    if len(winners) > 1:
        first, second = (Arm(row["run"], row["signal"]) for row in winners[:2])
        sentences.append(
            f"Also better than {against}: {listing(row['signal'] for row in winners[1:])}. Their "
            f"order is not tested here; for that: selpred compare {second} {first}"
        )
    local = [
        f"{row['signal']} in {cohort_name(row)}"
        for row in decided
        if row["verdict"] == BETTER and row["signal"] not in {w["signal"] for w in winners}
    ]
    return sentences + ([f"Better in a cohort only: {listing(local, 8)}."] if local else [])


ANALYSIS = Analysis(Options, ablate, DIFFERENCES_VIEW)
