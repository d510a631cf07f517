"""Small tables that go with a calibrator or a threshold for the sake of its plot."""

from __future__ import annotations

import numpy as np
import polars as pl

from selpred.analyses.common import details
from selpred.analyses.common.parts import CERTIFY, TEST
from selpred.analyses.threshold.candidates import Candidate
from selpred.inference.builder import ResultBuilder
from selpred.model import DEFAULT_BINS
from selpred.samples.reader import IS_ANSWERED, signal_column
from selpred.samples.rows import Ranker, Rows
from selpred.stats.cells import Floats
from selpred.stats.curve import risk_coverage

_CURVE_POINTS = 400


def attach_reliability(
    builder: ResultBuilder, run: str, scored: dict[str, pl.Series], target: Floats
) -> None:
    """Of each signal within [0, 1]: those that the calibrator reads, and then its own values."""
    for name, column in reversed(scored.items()):
        if column.is_between(0, 1).all():
            frame = pl.DataFrame({signal_column(name): column, "correct": target})
            rows = Rows(frame.with_columns(status=pl.lit("answered")), Ranker(name, True))
            bins = details.reliability(rows, DEFAULT_BINS, "left")
            builder.attach("reliability", bins, run=run, signal=name)


def attach_curve(builder: ResultBuilder, candidate: Candidate) -> None:
    """Of the rows on which a threshold is measured."""
    frame = candidate.population.frame
    held_out = frame.filter(role=TEST if TEST in frame["role"] else CERTIFY)
    signal, loss = held_out.filter(IS_ANSWERED)["rank_by", "loss"]
    if signal.is_empty():
        return
    curve = risk_coverage(signal.to_numpy(), loss.to_numpy(), held_out.height)
    steps = curve.coverage[-1] * (np.arange(_CURVE_POINTS + 1) / _CURVE_POINTS)
    points = pl.DataFrame(curve._asdict())[np.unique(np.searchsorted(curve.coverage, steps))]
    builder.attach("curve", points.to_dicts(), run=candidate.run, signal=candidate.signal)
