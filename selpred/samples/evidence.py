"""Patterns in a number's values that show what it is, whatever its name."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from selpred.samples.skill import skill
from selpred.stats.cells import Floats

# Fewer rows than this fit any pattern by luck.
FEW = 10
# With fewer errors or fewer right answers, a perfect ranking may be luck.
_ROWS_FOR_A_LEAK = 15


def are_whole(values: Floats) -> bool:
    return not any((part > np.floor(part)).any() for part in (values[:64], values))


def are_ids(values: Floats) -> bool:
    """Whole numbers that all differ, and either leave no gap or are very large."""
    if not are_whole(values) or len(known := values[~np.isnan(values)]) < FEW:
        return False
    is_plausible = np.ptp(known) < len(known) or known.min() > 1e6
    return bool(is_plausible and len(np.unique(known)) == len(known))


def gives_away(values: Floats, loss: Floats) -> bool:
    """Whether the values are the loss on another scale, or part right from wrong without fail."""
    if len(loss) < 4 or not np.ptp(loss):
        return False
    with np.errstate(all="ignore"):
        if abs(np.corrcoef(values, loss)[0, 1]) > 1 - 1e-9:
            return True
    right, wrong = values[loss == 0], values[loss > 0]
    if min(len(right), len(wrong)) < FEW:
        return False
    # An overlap score or a top-5 hit is full on every right answer, and a distance is nil.
    differ = float((wrong != right[0]).mean())
    return not np.ptp(right) and (differ > 0.95 or (differ * len(right) > 3 * FEW and differ > 0.2))


def kappa(first: Floats, second: Floats) -> float:
    """Cohen's kappa."""
    _, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    shares = [np.bincount(half, minlength=codes.max() + 1) for half in np.split(codes, 2)]
    chance = float(np.sum(shares[0] / len(first) * shares[1] / len(first)))
    return float(((first == second).mean() - chance) / (1 - chance)) if chance < 1 else 0.0


def cutoff_of(values: Floats, side: NDArray[np.bool_]) -> float | None:
    """The shortest number that parts the two sides, if luck would do that under 1 time in 1,000."""
    count = int(side.sum())
    if not 0 < count < len(side):
        return None
    orders = math.lgamma(len(side) + 1) - math.lgamma(count + 1)
    if orders - math.lgamma(len(side) - count + 1) < math.log(2000):
        return None
    lower, upper = sorted((values[side], values[~side]), key=np.mean)
    below, above = float(lower.max()), float(upper.min())
    # Rounded probabilities can put the cutoff itself on both sides.
    if below == above and len(np.unique(values)) > FEW and values.min() < above < values.max():
        return above
    if below >= above:
        return None
    shortest = (round(math.floor(above * 10**n + 1e-9) / 10**n, n) for n in range(-2, 15))
    return next((c for c in shortest if below < c <= above and not c == 1 == values.max()), None)


def are_proportional(first: Floats, second: Floats) -> bool:
    """Whether one is the other on another scale, but for rounding."""
    if len(first) < FEW or not (np.ptp(first) and np.ptp(second)):
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(first, second)[0, 1]) > 0.9999)


def is_too_good(values: Floats, loss: Floats) -> bool:
    """Whether it parts right from wrong as hardly any signal does, and as a grader's score does."""
    right, wrong = values[loss == 0], values[loss > 0]
    if min(len(right), len(wrong)) < _ROWS_FOR_A_LEAK:
        return False
    if right.min() > wrong.max() or wrong.min() > right.max():
        return True
    # Real signals come this close only where errors are rare.
    is_hard = min(len(right), len(wrong)) >= max(2 * _ROWS_FOR_A_LEAK, len(values) / 8)
    step = -(-len(values) // 20_000)
    return is_hard and abs(skill(values[::step], loss[::step]).auroc - 0.5) > 0.48


def is_of_true_class(values: Floats, loss: Floats) -> bool:
    """Whether it could be the true class's probability, which passes a half on no wrong answer."""
    if ((values > 0.5) & (loss > 0)).any() or values.min() < 0 or values.max() > 1:
        return False
    wrong, above = values[loss > 0], values[values > 0.5]
    fills = len(np.unique(wrong)) >= _ROWS_FOR_A_LEAK and wrong.max() > 0.4 and wrong.min() < 0.2
    # As a confidence, it would itself expect this many errors above a half.
    return bool(fills and np.sum(1 - above) > FEW and above.min() < 0.55)
