"""The columns that a run has for its kind: forecasts, a judge's verdicts, or plain answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from selpred.analyses.common import forecasts
from selpred.metrics.registry import MetricChoice
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm, Selection


def with_own_columns(reader: SampleReader, sample: Sample, choice: MetricChoice) -> Sample:
    """A sample, just read, with the columns by which the registry knows what applies to it."""
    if sample.is_forecast:
        return forecasts.with_scores(reader, sample, choice.interval)
    if sample.answers is not None:
        return replace(sample, frame=sample.frame.with_columns(judged=True))
    return sample


def is_selective(arms: Sequence[Arm], selection: Selection) -> bool:
    """Whether the user chose a signal or a loss, and so asks about ranking too."""
    return bool(selection.signal or selection.loss or any(arm.signal for arm in arms))
