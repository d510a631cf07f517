"""The curve that a threshold is drawn on."""

from __future__ import annotations

import numpy as np
import polars as pl

from selpred.analyses.common.parts import CERTIFY, TEST
from selpred.analyses.threshold.candidates import Candidate
from selpred.inference.builder import ResultBuilder
from selpred.samples.reader import IS_ANSWERED
from selpred.stats.curve import risk_coverage

_CURVE_POINTS = 400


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
