"""Bootstrap weights, which depend on the seed and the resample's index alone.

Exponential weights (the Bayesian bootstrap of Rubin, 1981) leave no group out. They are counted
in 32nds, so that they fit a byte and their sums are exact.

Multinomial weights are those of the classical bootstrap. Independent Poisson counts, given their
total, are multinomial. So each group gets a Poisson count with a mean just under 1, which
vectorizes, and uniform draws make up the shortfall. Counts that overshoot the total are discarded,
and uniform draws supply all of it.

native/draw.h does the same, bit for bit.
"""

from __future__ import annotations

import hashlib
import math
import operator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers

# The exponential weight that stands for 1.
UNIT = 32

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW_HALF = np.uint64(0xFFFFFFFF)


def seed_key(seed: int) -> int:
    """Hash a seed of any size to 64 bits, so that nearby seeds share no resample."""
    seed = operator.index(seed)
    if seed < 0:
        raise ValueError("a seed is a non-negative integer")
    digest = hashlib.blake2b(seed.to_bytes(seed.bit_length() // 8 + 1, "little"), digest_size=8)
    return int.from_bytes(digest.digest(), "little")


@lru_cache(maxsize=64)
def poisson_steps(n_groups: int) -> tuple[int, ...]:
    """A group's count is the number of these steps that its 32 random bits exceed."""
    # Three standard deviations short, so about one total in 700 overshoots.
    mean = max(0.0, 1.0 - 3.0 / math.sqrt(max(n_groups, 1)))
    # The series stands in for exp(), whose last bit differs between platforms.
    term, sums = 1.0, [1.0]
    for count in range(1, 24):
        term = term * mean / count
        sums.append(sums[-1] + term)
    steps = (round(partial / sums[-1] * 2**32) for partial in sums)
    return tuple(step - 1 for step in steps if step < 2**32)


def draw(key: int, n_groups: int, start: int, stop: int) -> Floats:
    """How often each group is drawn in each resample: shape (stop - start, n_groups)."""
    keys = _keys(key, start, stop)
    bits = _hash_groups(keys, n_groups)
    counts = np.zeros(bits.shape, dtype=np.uint8)
    for step in poisson_steps(n_groups):
        counts += (bits > step).view(np.uint8)

    missing = n_groups - counts.sum(axis=1, dtype=np.int64)
    counts[missing < 0] = 0
    missing[missing < 0] = n_groups
    owner = np.repeat(np.arange(len(keys)), missing)
    turn = np.arange(1, len(owner) + 1) - (np.cumsum(missing) - missing)[owner]
    words = _mix64(keys[owner] + turn.astype(np.uint64) * _GOLDEN)
    size = np.uint64(n_groups)
    picks = ((words >> 32) * size + ((words & _LOW_HALF) * size >> 32)) >> 32
    weights = counts.astype(np.float64)
    np.add.at(weights.reshape(-1), owner * n_groups + picks.astype(np.int64), 1.0)
    return weights


def draw_exponential(key: int, n_groups: int, start: int, stop: int) -> Floats:
    """Each group's weight in each resample, in 32nds: shape (stop - start, n_groups)."""
    return _exponential(_hash_groups(_keys(key, start, stop), n_groups))


def draw_pseudo_row(key: int, start: int, stop: int) -> tuple[Floats, NDArray[np.uint64]]:
    """The pseudo-row's weight in each resample, in 32nds, and the bits that give its rank."""
    words = _mix64(_keys(key, start, stop) + _GOLDEN)
    return _exponential(words.astype(np.uint32)), words >> np.uint64(32)


def pseudo_rank(bits: NDArray[np.uint64], n_rows: int) -> Integers:
    """The row that the pseudo-row ties with, counted from the most confident."""
    return (bits * np.uint64(n_rows) >> 32).astype(np.int64)


def _keys(key: int, start: int, stop: int) -> NDArray[np.uint64]:
    return _mix64(np.uint64(key) + np.arange(start + 1, stop + 1, dtype=np.uint64) * _GOLDEN)


def _hash_groups(keys: NDArray[np.uint64], n_groups: int) -> NDArray[np.uint32]:
    bits = _mix32(np.arange(n_groups, dtype=np.uint32)) ^ keys.astype(np.uint32)[:, None]
    bits *= ((keys >> 32).astype(np.uint32) | 1)[:, None]
    return _mix32(bits)


def _exponential(bits: NDArray[np.uint32]) -> Floats:
    """-32 ln(u), rounded and kept within [1, 255], in integers so that every platform agrees."""
    # A float's bits are its base-2 logarithm, if that were linear between powers of 2. A parabola
    # corrects this to within 0.008. The logarithm has 15 binary places, and u is a multiple of
    # 2**-23, which with the exponent's bias makes 150.
    log2 = (bits >> 9 | 1).astype(np.float32).view(np.uint32) >> 8
    fraction = log2 & 0x7FFF
    log2 += (fraction * (0x8000 - fraction) >> 15) * 11357 >> 15
    # 5678 / 2**8 is 32 ln(2).
    weights = (((150 << 15) - log2) * 5678 + (1 << 22)) >> 23
    return np.asarray(np.clip(weights, 1, 255), dtype=np.float64)


def _mix64(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    words ^= words >> 31
    return words


def _mix32(words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The finalizer of MurmurHash3, in place."""
    words ^= words >> 16
    words *= np.uint32(0x85EBCA6B)
    words ^= words >> 13
    words *= np.uint32(0xC2B2AE35)
    words ^= words >> 16
    return words
