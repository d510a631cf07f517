"""The logistic function and its inverse, to the same bits for a float, an array and any machine.

numpy's exp and log differ from the C library's in the last bit, and C libraries from each other.
A threshold sits exactly on a signal's value, so that bit would decide a whole plateau of answers.
These use only operations that IEEE 754 rounds exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

# Callers keep the arguments within these.
LARGEST_LOGIT = 700.0
LEAST_PROBABILITY = 1e-6

_LN2 = 0.6931471805599453
# The high part has few enough bits for its multiples to be exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROOT_HALF = 0.7071067811865476
# Adding it and taking it away rounds to a whole number.
_ROUNDER = 1.5 * 2**52
_EXP_SERIES = [1 / math.factorial(power) for power in range(13, -1, -1)]
_ATANH_SERIES = [1 / power for power in range(21, 0, -2)]


def _scaled(value: float, exponent: float) -> float:
    return math.ldexp(value, int(exponent))


def sigmoid(logit: Any, ldexp: Callable[[Any, Any], Any] = _scaled) -> Any:
    """1 / (1 + exp(-logit)).

    >>> sigmoid(0.0), round(sigmoid(2.0), 12)
    (0.5, 0.880797077978)
    """
    halvings = (logit / _LN2 + _ROUNDER) - _ROUNDER
    rest = (halvings * _LN2_HIGH - logit) + halvings * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return 1 / (1 + ldexp(series, -halvings))


def logit(probability: Any, frexp: Callable[[Any], Any] = math.frexp) -> Any:
    """ln(p / (1 - p)).

    >>> round(logit(0.9), 12)
    2.197224577336
    """
    mantissa, exponent = frexp(probability / (1 - probability))
    ratio = (mantissa - _ROOT_HALF) / (mantissa + _ROOT_HALF)
    square, series = ratio * ratio, 0.0
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return 2 * ratio * series + (exponent - 0.5) * _LN2
