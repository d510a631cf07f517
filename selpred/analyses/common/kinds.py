"""The columns that a run has for its kind: forecasts, a judge's verdicts, or plain answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from selpred.analyses.common import forecasts
from selpred.errors import quoted
from selpred.metrics.outcomes import MEAN_PREFIX, MEASURE_PREFIX
from selpred.metrics.registry import MetricChoice
from selpred.metrics.repeats import MAJORITY
from selpred.notes import Note
from selpred.samples import bases
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader
from selpred.samples.selection import Arm, Selection
from selpred.samples.signal_roles import is_measure
from selpred.samples.skill import skill

# In standard errors.
_BEYOND_LUCK = 3.0


def with_own_columns(reader: SampleReader, sample: Sample, choice: MetricChoice) -> Sample:
    """A sample, just read, with the columns by which the registry knows what applies to it."""
    if sample.is_forecast:
        sample = forecasts.with_scores(reader, sample, choice.interval)
    elif flattered := _flattered_by_training(sample):
        sample = replace(sample, notes=(*sample.notes, flattered))
    extra = [
        column for name in choice.metric if (column := _needed(reader, sample, name)) is not None
    ]
    if sample.answers is not None:
        extra.append(pl.repeat(True, sample.frame.height, eager=True).alias("judged"))
    return replace(sample, frame=sample.frame.with_columns(extra)) if extra else sample


def _flattered_by_training(sample: Sample) -> Note | None:
    """A split named train need not be what a model learnt from, so its lower loss must show it."""
    if not sample.frame["split"].count():
        return None
    answered = sample.frame.filter(IS_ANSWERED & pl.col("split").is_in(["train", "test"]))
    is_train, loss = (answered["split"] == "train").to_numpy(), answered["loss"].to_numpy()
    if skill(is_train.astype(float), loss, answered["group_id"]).z < _BEYOND_LUCK:
        return None
    return Note(
        "not_held_out",
        f"In {quoted(sample.run.name)}, the mean loss is {loss[is_train].mean():.3g} on train and "
        f"{loss[~is_train].mean():.3g} on test, and both are counted. Rows that a model has seen "
        "flatter it; pass --split test.",
    )


def _needed(reader: SampleReader, sample: Sample, metric: str) -> pl.Series | None:
    """The column that only this metric reads."""
    run, n_rows = sample.run.name, sample.n_stored
    assert sample.stored_at is not None
    if metric == MAJORITY.name:
        answers = reader.cohorts(run, "prediction", n_rows).gather(sample.stored_at)
        # 4 and 4.0 are one answer.
        return answers.str.replace(r"^(-?\d+)\.0+$", "$1").alias(bases.ANSWER)
    if not metric.startswith(MEAN_PREFIX):
        return None
    columns = reader.columns(run)
    name = columns.spelling(metric.removeprefix(MEAN_PREFIX))
    return reader.values(sample, name).alias(MEASURE_PREFIX * is_measure(columns, name) + metric)


def is_selective(arms: Sequence[Arm], selection: Selection) -> bool:
    """Whether the user chose a signal or a loss, and so asks about ranking too."""
    return bool(selection.signal or selection.loss or any(arm.signal for arm in arms))
