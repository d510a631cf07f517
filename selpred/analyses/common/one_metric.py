"""What the verbs that put many runs on one metric share: their samples, and that metric."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from selpred.analyses.analysis import Request
from selpred.analyses.common import kinds
from selpred.analyses.judge import pool, ranking
from selpred.errors import SelpredError, UsageError, quoted
from selpred.metrics.metric import NEITHER, Metric, check_rows, needs_probability, needs_signal
from selpred.metrics.outcomes import FAILURE_RATE, OVERALL_ACCURACY
from selpred.metrics.registry import ALL
from selpred.notes import Note, open_doubts
from selpred.samples import pairing
from selpred.samples.reader import IS_SCORED, Sample
from selpred.samples.rows import Ranker, Rows
from selpred.samples.selection import Arm


def read(
    request: Request[Any], verb: str, pass_: Sequence[str] | None = None, ratings: bool = False
) -> tuple[list[Sample], Metric]:
    """Every arm with `pairing.FIELDS`, and the metric that was named or that suits them.

    Signals are read only for a metric that uses them. A verb that gives `pass_` takes the
    metrics of judged answers too.
    """
    reader, arms, choice = request.reader, request.arms, request.choice
    if len(choice.metric) > 1 or ALL in choice.metric:
        raise UsageError(f"{verb} takes one --metric.", "`selpred evaluate` gives several at once.")
    name = next(iter(choice.metric), None)
    if name is None and (request.selection.signal or any(arm.signal for arm in arms)):
        name = "augrc"
    ranks = name is not None and uses_signal(choice.get(name))
    scale = None if pass_ is None else ranking.scale_for(reader, arms, name, pass_, ratings)
    fields = [*pairing.FIELDS, *(pool.FIELDS if scale else ())]

    def one(arm: Arm) -> Sample:
        sample = reader.read(arm, request.selection, fields, with_signals=ranks)
        if scale:
            sample = pool.with_labels(sample, pool.Labels.of(reader, arm.run), scale)
        if ranks and not sample.signals and sample.statuses["answered"]:
            raise SelpredError(
                f"the metric {name} needs a signal, and none is chosen for {quoted(arm.run)}.",
                sample.signal_choices,
            )
        return kinds.with_own_columns(reader, sample, choice)

    distinct = arms if ranks else list(dict.fromkeys(Arm(arm.run) for arm in arms))
    samples = list(reader.each(distinct, one, releasing=False))
    name = name or (ranking.default(samples, scale) if scale else None)
    name = name or _default(samples, request.selection.answered_only)
    arms_rows = [Rows(sample.frame, Ranker("", False)) for sample in samples]
    (metric,) = replace(choice, metric=(name,)).for_arms(arms_rows, "")
    _check_applies(metric, samples)
    return samples, metric


def on_basis(sample: Sample, metric: Metric) -> Sample:
    """The sample whose scored rows are those that the metric rests on."""
    return metric.basis(sample) if metric.basis else sample


def is_testable(metric: Metric) -> bool:
    return metric.better != NEITHER and metric.direct is None


def counts_failures(metric: Metric) -> bool:
    return metric.name in (OVERALL_ACCURACY.name, FAILURE_RATE.name)


def uses_signal(metric: Metric) -> bool:
    return needs_signal in metric.requires or needs_probability in metric.requires


def by_signal(sample: Sample) -> list[Sample]:
    """The sample once for each of its signals."""
    return [replace(sample, signals=(name,)) for name in sample.signals] or [sample]


def doubts(samples: Iterable[Sample], metric: Metric) -> list[Note]:
    """The open warnings about the reading that could change this metric."""
    notes = (note for sample in samples for note in sample.notes)
    found = open_doubts(notes, signal=uses_signal(metric))
    return [note for note in found if note.kind != "many_failures" or not counts_failures(metric)]


def _default(samples: Sequence[Sample], answered_only: bool) -> str:
    if all(sample.is_forecast and sample.loss == sample.run.default_loss for sample in samples):
        return samples[0].loss
    if all(sample.answers is not None for sample in samples):
        return "agreement"
    if any(sample.loss != "zero_one" for sample in samples):
        return "risk"
    # Or a run would gain by answering less.
    lacks = any(sample.statuses["abstained"] or sample.statuses["error"] for sample in samples)
    return OVERALL_ACCURACY.name if lacks and not answered_only else "accuracy"


def _check_applies(metric: Metric, samples: Sequence[Sample]) -> None:
    """Refuse a metric that no run has."""
    reasons = []
    for sample in samples:
        for ranker in Ranker.all_of(sample):
            rows = Rows(on_basis(sample, metric).frame.filter(IS_SCORED), ranker)
            reasons.append(next(filter(None, (unmet(rows) for unmet in metric.requires)), None))
            if reasons[-1] is None:
                check_rows([metric], rows, sample.run.name)
                return
    raise SelpredError(
        f"no run has the metric {metric.name}: {reasons[0]}.",
        "Choose another with --metric. `selpred evaluate RUN --metric all` lists those of a run.",
    )
