"""Dividing groups by a seeded hash of their ids, so that new rows never move old ones."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers

_WORD = 8


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finalizer of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def unit_hash(ids: NDArray[Any], salt: str) -> Floats:
    """A number in [0, 1) for each id (as bytes), which depends on that id and the salt alone.

    Stored splits were drawn with it, so it must never change.
    """
    texts = np.asarray(ids).astype("S")
    lengths = np.char.str_len(texts)
    n_words = -(-texts.dtype.itemsize // _WORD)
    words = texts.astype(f"S{n_words * _WORD}").view("<u8").reshape(len(texts), n_words)
    start = np.frombuffer(hashlib.sha256(salt.encode()).digest()[:_WORD], "<u8")
    state = _mixed(start ^ lengths.astype(np.uint64))
    for position in range(n_words):
        state = np.where(lengths > position * _WORD, _mixed(state ^ words[:, position]), state)
    return (state >> np.uint64(11)) / 2.0**53


def assign(ids: NDArray[Any], shares: Sequence[float], salt: str) -> Integers:
    """For each id (as bytes), the index of its part; parts have about the sizes of `shares`.

    >>> assign(np.array([b"a", b"b", b"a"]), [0.2, 0.4, 0.4], "42").tolist()
    [2, 1, 2]
    """
    edges = np.cumsum(shares, dtype=np.float64)
    return np.searchsorted(edges[:-1] / edges[-1], unit_hash(ids, salt), side="right")


def even_order(items: NDArray[Any], groups: NDArray[Any], salt: str) -> Integers:
    """An order of items (as bytes) in which every start is a fair sample, spread over groups.

    A group's m items, shuffled, stand at (0 + u)/m, (1 + u)/m and so on, with one uniform u. So
    each item's place is uniform, and each group has its share of every start.

    >>> items, groups = np.array([b"1", b"2", b"3", b"4"]), np.array([b"a", b"a", b"b", b"b"])
    >>> sorted(groups[even_order(items, groups, "42")[:2]].tolist())
    [b'a', b'b']
    """
    names, codes, sizes = np.unique(
        np.asarray(groups).astype("S"), return_inverse=True, return_counts=True
    )
    shuffled = np.lexsort((unit_hash(items, f"item {salt}"), codes))
    ranks = np.empty(len(codes))
    ranks[shuffled] = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes[shuffled]]
    places = (ranks + unit_hash(names, f"group {salt}")[codes]) / sizes[codes]
    return np.argsort(places, kind="stable")
