"""What the verbs that put many runs on one metric do differently for judged runs."""

from __future__ import annotations

from collections.abc import Sequence

from selpred.analyses.judge import pool
from selpred.analyses.judge.pool import Scale
from selpred.metrics import judges
from selpred.metrics.judges.columns import LABEL_PASSED, LABEL_RATING
from selpred.metrics.metric import Metric
from selpred.notes import Note
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm

_CORRECTIONS = {
    judges.JUDGE_RATE.name: judges.CORRECTED_RATE.name,
    judges.JUDGE_MEAN.name: judges.CORRECTED_MEAN.name,
}


def scale_for(
    reader: SampleReader,
    arms: Sequence[Arm],
    metric: str | None,
    pass_: Sequence[str],
    ratings: bool,
) -> Scale | None:
    """None unless the metric, or the default one, needs `pool.with_labels`."""
    answers = {reader.answers(run) for run in reader.look_up(arms)}
    are_systems = None not in answers and len(answers) > 1
    if not (pass_ or ratings or metric in pool.POOLED or (metric is None and are_systems)):
        return None
    named = [metric] if metric else []
    scale = Scale.of(reader, arms, named, pass_, ratings)
    scale.check(named)
    return scale if metric is None or metric in pool.POOLED else None


def default(samples: Sequence[Sample], scale: Scale) -> str:
    """Systems go by what people would say, and judges of the same answers by their agreement."""
    if len({sample.answers for sample in samples}) == 1 or not (scale.passes or scale.ratings):
        return judges.COEFFICIENTS[0].name if scale.ratings else judges.AGREEMENT.name
    raw = judges.JUDGE_MEAN.name if scale.ratings else judges.JUDGE_RATE.name
    labels = LABEL_RATING if scale.ratings else LABEL_PASSED
    return _CORRECTIONS[raw] if all(sample.frame[labels].count() for sample in samples) else raw


def notes(samples: Sequence[Sample], metric: Metric) -> list[str]:
    if len({sample.answers for sample in samples}) == 1:
        return []
    if metric.name in _CORRECTIONS:
        text = (
            f"{metric.name} is the judge's opinion alone, and a judge may favour one system. "
            f"--metric {_CORRECTIONS[metric.name]} corrects it with human labels, for which "
            "`selpred sample` picks the answers."
        )
        return [Note("judge_opinion", text)]
    if metric.name in _CORRECTIONS.values():
        labels = LABEL_PASSED if metric is judges.CORRECTED_RATE else LABEL_RATING
        if not all(sample.frame[labels].count() for sample in samples):
            return [f"{metric.name} needs human labels. `selpred sample` picks answers to label."]
        return [
            "Two runs are ordered by their labels on the same items, so near ties may not follow "
            "the order of the estimates."
        ]
    return []
