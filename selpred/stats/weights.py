"""Bootstrap weights: a multinomial draw that depends on (seed, resample index) alone.

Independent Poisson counts, given their total, are multinomial. So each group gets a Poisson
count with a mean just under 1, which vectorizes, and uniform draws make up the shortfall.
Counts that overshoot the total are discarded, and uniform draws supply all of it.
native/draw.h does the same, bit for bit.
"""

from __future__ import annotations

import hashlib
import math
import operator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats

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
    keys = _mix64(np.uint64(key) + np.arange(start + 1, stop + 1, dtype=np.uint64) * _GOLDEN)
    bits = _mix32(np.arange(n_groups, dtype=np.uint32)) ^ keys.astype(np.uint32)[:, None]
    bits *= ((keys >> 32).astype(np.uint32) | 1)[:, None]
    bits = _mix32(bits)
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
