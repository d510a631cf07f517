"""The figures that take a judge's errors from dev and its verdicts from test.

Where the halves were drawn for one call, only the corrected rates keep to them.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from selpred.errors import counted
from selpred.metrics.formula import Solution
from selpred.metrics.judges import columns
from selpred.metrics.judges.columns import (
    DELTA,
    FEW_GROUPS,
    IS_HALVED,
    IS_UNKNOWN,
    LABEL,
    LABEL_PASSED,
    NO_PASS,
    PART,
    PASSED,
    VERDICT,
    design_of,
    is_in,
    is_known,
)
from selpred.samples.rows import Mask, Rows
from selpred.stats import clustered, correction
from selpred.stats.cells import Floats
from selpred.stats.clustered import Design

DEV, TEST = "dev", "test"
CORRECTIONS = {
    "rogan_gladen": correction.rogan_gladen,
    "ppi": correction.ppi,
    "ppi_tuned": correction.ppi_tuned,
}

_FEW_ERRORS = 5
_NO_ERRORS = "no interval: too few dev labels to show any of the judge's errors"
_NO_PAIRS = "no {}row has both a verdict and a resolved label"


def _side(rows: Rows, part: str) -> tuple[Mask, str]:
    """The rows that stand for a split, and its name as a message has it."""
    if rows.frame[IS_HALVED].any():
        return is_in(rows, PART, DEV, TEST), ""
    return is_in(rows, PART, part), f"{part} "


def _has_passes(rows: Rows) -> Mask:
    """The rows with a verdict, and with votes that are a pass or a fail by a majority."""
    return is_known(rows, PASSED) & np.isin(rows.column(LABEL_PASSED), (0, 1))


def proportion(values: Floats, design: Design) -> Solution:
    influence = design.shares * (values - design.mean(values))
    rate_at = partial(clustered.proportion, values, design)
    return columns.solution(rate_at, [design], columns.WILSON, influence=influence)


def judge_rate(rows: Rows, unknown: float | None = None) -> Solution:
    """`unknown` is what an UNKNOWN counts as; by default it is left out."""
    if not rows.has(PASSED):
        return Solution.lacking(NO_PASS)
    (side, name), given = _side(rows, TEST), is_known(rows, PASSED)
    kept = side & (given if unknown is None else given | rows.frame[IS_UNKNOWN].to_numpy())
    if not kept.any():
        return Solution.lacking(f"no {name}verdicts")
    passed = np.nan_to_num(rows.column(PASSED)[kept], nan=unknown or 0.0)
    return proportion(passed, design_of(rows, kept))


def recall(truth: int, rows: Rows) -> Solution:
    """The share of people's passes (1), or of their failures (0), that the judge matches."""
    if not rows.has(PASSED):
        return Solution.lacking(NO_PASS)
    side, name = _side(rows, DEV)
    if not (pairs := side & _has_passes(rows)).any():
        return Solution.lacking(_NO_PAIRS.format(name))
    if not (kept := pairs & (rows.column(LABEL_PASSED) == truth)).any():
        return Solution.lacking(f"no labelled answer is a {'pass' if truth else 'failure'}")
    right = (rows.column(PASSED)[kept] == truth).astype(float)
    return proportion(right, design_of(rows, kept, weighted=True))


def _categories(rows: Rows, kept: Mask) -> list[np.ndarray]:
    return [
        rows.frame[name].filter(kept).to_physical().to_numpy().astype(np.int64)
        for name in (VERDICT, LABEL)
    ]


def agreement(rows: Rows) -> Solution:
    side, name = _side(rows, DEV)
    if not (kept := side & is_known(rows, VERDICT) & is_known(rows, LABEL)).any():
        return Solution.lacking(_NO_PAIRS.format(name))
    agrees = np.equal(*_categories(rows, kept)).astype(float)
    return proportion(agrees, design_of(rows, kept, weighted=True))


def kappa(rows: Rows) -> Solution:
    side, name = _side(rows, DEV)
    if not (kept := side & is_known(rows, VERDICT) & is_known(rows, LABEL)).any():
        return Solution.lacking(_NO_PAIRS.format(name))
    return _kappa(rows, kept)


def kappa_of_all(rows: Rows) -> Solution:
    return _kappa(rows, np.ones(rows.frame.height, dtype=bool))


def _kappa(rows: Rows, kept: Mask) -> Solution:
    design = design_of(rows, kept, weighted=True)
    first, second = _categories(rows, kept)
    rate_at = partial(clustered.kappa, first, second, design)
    found = columns.solution(rate_at, [design], DELTA, runs_narrow=True)
    if math.isnan(found.value):
        return replace(found, notes=("undefined where both give one answer throughout",))
    return found


def corrected(name: str, rows: Rows) -> Solution:
    """One of `CORRECTIONS`."""
    if not rows.has(PASSED):
        return Solution.lacking(NO_PASS)
    if not (dev := is_in(rows, PART, DEV) & _has_passes(rows)).any():
        return Solution.lacking(_NO_PAIRS.format("dev "))
    if not (test := is_in(rows, PART, TEST) & is_known(rows, PASSED)).any():
        return Solution.lacking("no test verdicts")
    passed, human = rows.column(PASSED), rows.column(LABEL_PASSED)[dev]
    designs = design_of(rows, dev, weighted=True), design_of(rows, test)
    evidence = correction.Evidence(human, passed[dev], designs[0], passed[test], designs[1])
    is_adjusted = name == "ppi_tuned"
    method = DELTA if name == "rogan_gladen" else "adjusted wald" if is_adjusted else "normal"
    rate_at = partial(CORRECTIONS[name], evidence)
    found = columns.solution(rate_at, designs, method, runs_narrow=not is_adjusted)
    if math.isnan(found.value):
        why = "the judge is too near chance: sensitivity + specificity is at most 1.1"
        if human.min() == human.max():
            why = "needs dev labels that pass and dev labels that fail"
        return replace(found, notes=(why,))
    if not is_adjusted and found.interval(0.95):
        found = _with_few_errors(found, int((human != passed[dev]).sum()), designs[0])
    if name == "rogan_gladen" and found.value in (0, 1):
        return replace(found, notes=(*found.notes, "clipped to [0, 1]"))
    if not 0 <= found.value <= 1:
        return replace(found, notes=(*found.notes, "outside [0, 1], because it is not clipped"))
    return found


def _with_few_errors(found: Solution, errors: int, dev: Design) -> Solution:
    """A textbook interval knows only the errors that dev shows."""
    if not errors and dev.n_groups < FEW_GROUPS:
        return replace(found, interval=lambda level: None, notes=(_NO_ERRORS,))
    if errors >= _FEW_ERRORS:
        return found
    note = f"fewer than {_FEW_ERRORS} errors on dev: the interval runs narrow"
    seen = f"{counted(errors, 'error')} in {counted(dev.n, 'dev label')}"
    return replace(found, notes=(note, *found.notes), doubts=(("few_errors", seen),))
