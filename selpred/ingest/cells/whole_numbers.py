"""Columns of plain whole numbers, as ids and grades often are. These need no reading as text."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import polars as pl

from selpred.ingest.formats.table import nulls
from selpred.store.keys import MAX_DIGITS

# By a text's length, the least number that takes it all. No number reaches the last.
_LEAST = np.array([0, 0, *(10**n for n in range(1, MAX_DIGITS)), 2**63 - 1])
_END = 10**MAX_DIGITS


def whole_numbers(values: pl.Series) -> pl.Series:
    """Each cell's number where the number prints as that very cell, with no sign; else null.

    >>> whole_numbers(pl.Series(["0", "70", "07", "+7", "-7", "7.0", "1e2", " 7", None])).to_list()
    [0, 70, None, None, None, None, None, None, None]
    """
    if not (values.dtype == pl.String or values.dtype.is_integer()):
        return nulls(len(values), pl.Int64)
    numbers = values.cast(pl.Int64, strict=False)
    if numbers.null_count() == len(numbers):
        return numbers
    found = (numbers.fill_null(-1) if numbers.has_nulls() else numbers).to_numpy()
    plain = found < _END
    if values.dtype == pl.String:
        plain &= found >= _LEAST.take(_lengths(values), mode="clip")
    else:
        plain &= found >= 0
    return numbers if plain.all() else numbers.set(pl.Series(~plain), None)


def _lengths(text: pl.Series) -> npt.NDArray[np.uint32]:
    """In bytes. Each cell of an Arrow string view is four 32-bit words, and this is the first."""
    cells = text.to_arrow(compat_level=pl.CompatLevel.newest())
    return np.frombuffer(cells.buffers()[1], np.uint32)[4 * cells.offset :: 4][: len(cells)]


def all_whole(values: pl.Series) -> pl.Series | None:
    """The column as numbers, if `whole_numbers` takes every cell of it."""
    if values.has_nulls() or not len(values) or not str(values.item(0)).isdecimal():
        return None
    numbers = whole_numbers(values)
    return None if numbers.has_nulls() else numbers
