"""The columns that a judge's metrics read, and what their solutions share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from selpred.metrics.formula import Solution
from selpred.samples.reader import Sample
from selpred.samples.rows import Mask, Rows
from selpred.stats.cells import Floats
from selpred.stats.clustered import Design, Rate

# The judge's word and people's, as a pass (1, 0, or a half for tied votes) and as a number.
PASSED, LABEL_PASSED = "passed", "label_passed"
RATING, LABEL_RATING = "rating", "label_rating"
# 1/inclusion_prob.
WEIGHT = "weight"
# The categories as they are, in one Enum; and whether the judge said UNKNOWN.
VERDICT, LABEL, IS_UNKNOWN = "verdict", "label", "is_unknown"
# The row's split, or the half that it was given for this call; and whether halves were given.
PART, IS_HALVED = "part", "is_halved"

NO_PASS = "needs --pass"
WILSON, DELTA = "wilson", "delta method"
FEW_GROUPS = 20

_ONE_GROUP = "no interval from fewer than 2 groups"
_RUNS_NARROW = f"fewer than {FEW_GROUPS} groups: the interval runs narrow"


def every_answer(sample: Sample) -> Sample:
    """The basis on which every row counts: labelled or not, with a verdict or not."""
    return _scored(sample, pl.lit("answered"))


def with_verdicts(sample: Sample) -> Sample:
    """The basis on which every known verdict counts, labelled or not."""
    if PASSED not in sample.frame.columns:
        return sample
    status = pl.col("status").cast(pl.String).replace("answered", "unscored")
    return _scored(
        sample, pl.when(pl.col(PASSED).is_null()).then(status).otherwise(pl.lit("answered"))
    )


def _scored(sample: Sample, status: pl.Expr) -> Sample:
    """Nothing of the resolved labels is left, so they can't change these figures' row order."""
    frame = sample.frame
    of_labels = {"correct", "loss", "truth", "truth_value"}.intersection(frame.columns)
    blanks = (pl.lit(None, frame.schema[name]).alias(name) for name in sorted(of_labels))
    frame = frame.with_columns(*blanks, status=status.cast(frame.schema["status"]))
    return replace(sample, frame=frame)


def is_in(rows: Rows, column: str, *values: str) -> Mask:
    return rows.frame[rows.side + column].is_in(values).fill_null(False).to_numpy()


def is_known(rows: Rows, column: str) -> Mask:
    return rows.frame[rows.side + column].is_not_null().to_numpy()


def design_of(rows: Rows, kept: Mask, *, weighted: bool = False) -> Design:
    """Only labels are sampled, so only the figures that rest on them are weighted."""
    groups = rows.groups[kept]
    return Design(groups, rows.column(WEIGHT)[kept] if weighted else np.ones(len(groups)))


def solution(
    rate_at: Callable[[float], Rate],
    designs: Sequence[Design],
    method: str,
    *,
    influence: Floats | None = None,
    runs_narrow: bool = False,
) -> Solution:
    """`runs_narrow` says that the method needs many groups."""
    rate, fewest, notes = rate_at(0.95), min(design.n_groups for design in designs), []
    if rate.interval is None and not math.isnan(rate.value):
        notes.append(_ONE_GROUP if fewest < 2 else "no interval: the rows do not vary")
    elif rate.interval is not None and runs_narrow and fewest < FEW_GROUPS:
        notes.append(_RUNS_NARROW)
    if not all(design.is_plain for design in designs):
        method = f"{'t' if method == 'normal' else method}, groups and weights"
    return Solution(
        rate.value,
        lambda level: rate_at(level).interval,
        method,
        sum(design.n for design in designs),
        np.concatenate([design.groups for design in designs]),
        influence,
        sum(design.n_groups for design in designs),
        tuple(notes),
    )
