"""The prepared form of the work, which the native and numpy kernels both read."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]

# The groups that carry the pseudo-row: each has its weight in every other resample, else 0.
IN_ODD, IN_EVEN = -2, -1


class Kind(IntEnum):
    """What can be read off a scan. `enum kind` in native/kernel.h has the same order."""

    AURC = 0
    AUGRC = 1
    RISK_AT = 2
    COVERAGE_AT = 3
    AURC_BY_ITEM = 4
    AURC_ACHIEVABLE = 5
    AURC_ATTAINABLE = 6
    AUROC = 7


class Cells(NamedTuple):
    """Rows summed by (segment, group). A segment is a bin, or a plateau of tied signals."""

    groups: NDArray[np.int32]
    values: Floats  # (cells, columns)
    ends: NDArray[np.int32]  # One past the last cell of each segment.


class Probe(NamedTuple):
    """One reading of a scan, and the column of the task's output that it fills."""

    kind: Kind
    at: float  # Infinite for a whole area.
    common: bool
    column: int


class Scan(NamedTuple):
    """One pass over answered rows in rank order."""

    ranked: Cells  # Columns: rows, loss.
    abstained: Cells  # Column: rows.
    answered: Cells  # Columns: own rows, the rival's. Empty unless a probe stops early.
    pseudo: Cells  # Columns: rows, loss. Empty unless a pseudo-row joins a random plateau.
    row_ends: NDArray[np.int32]  # The rows up to each plateau's end. Empty if `pseudo` is.
    harmonic: Floats  # H(0), H(1), ... Empty unless a probe is AURC_BY_ITEM.
    probes: tuple[Probe, ...]


# A piece of work, and the first output column of the task that it belongs to.
Job = tuple[Cells | Scan, int]


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def group_starts(groups: Integers) -> Integers:
    """Where each group starts, in rows that are in order of group."""
    is_first = np.ones(len(groups), dtype=bool)
    np.not_equal(groups[1:], groups[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def effective_groups(groups: Integers) -> float:
    """How many groups of equal size the rows' groups are worth (Kish).

    >>> effective_groups(np.array([0, 0, 0, 1]))
    1.6
    """
    sizes = np.diff(group_starts(groups), append=len(groups))
    return len(groups) ** 2 / float(np.square(sizes).sum())


def collapse(groups: Integers, columns: Sequence[Floats], ends: Integers | None = None) -> Cells:
    """Merge the neighbouring rows that share a segment and a group. Default: one segment."""
    n_rows = len(groups)
    if ends is None:
        ends = np.array([n_rows])
    is_first = np.ones(n_rows + 1, dtype=bool)
    np.not_equal(groups[1:], groups[:-1], out=is_first[1:-1])
    is_first[ends] = True
    if not is_first.all():
        cell = np.cumsum(is_first)
        cell -= 1
        # bincount adds in row order on every CPU.
        columns = [np.asarray(np.bincount(cell[:-1], column), np.float64) for column in columns]
        groups, ends = groups.take(np.flatnonzero(is_first[:-1])), cell.take(ends)
    values = np.empty((len(groups), len(columns)))
    for index, column in enumerate(columns):
        values[:, index] = column
    return Cells(np.ascontiguousarray(groups, dtype=np.int32), values, ends.astype(np.int32))


def rank(keys: Floats) -> tuple[Integers, Integers]:
    """The stable ascending order of `keys`, and where each run of equal keys ends in it."""
    order = _rough_order(keys)
    ranked = keys.take(order)
    if (ranked[1:] < ranked[:-1]).any():
        # Numpy's stable sort takes about one pass over keys that are nearly in order.
        mended = np.argsort(ranked, kind="stable")
        order, ranked = order.take(mended), ranked.take(mended)
    is_last = np.ones(len(keys) + 1, dtype=bool)
    np.not_equal(ranked[1:], ranked[:-1], out=is_last[1:-1])
    return order, np.flatnonzero(is_last)[1:]


def _rough_order(keys: Floats) -> Integers:
    """The stable order by all but the keys' last bits, whose place each row's number takes.

    Numpy sorts plain integers several times as fast as it finds the order of anything.
    """
    row_bits = (1 << len(keys).bit_length()) - 1
    # Adding 0 turns -0.0 into 0.0. The bits of negative floats count the wrong way.
    packed = np.add(keys, 0.0, dtype=np.float64).view(np.int64)
    packed ^= (packed >> 63) & np.iinfo(np.int64).max
    packed &= ~row_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= row_bits
    return packed
