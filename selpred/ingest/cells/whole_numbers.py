"""Columns of plain whole numbers, as ids and grades often are. These need no reading as text."""

from __future__ import annotations

import numpy as np
import polars as pl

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
        return pl.Series(values.name, dtype=pl.Int64).clear(len(values))
    numbers = values.cast(pl.Int64, strict=False)
    if numbers.null_count() == len(numbers):
        return numbers
    found = numbers.fill_null(-1).to_numpy()
    plain = found < _END
    if values.dtype == pl.String:
        plain &= found >= _LEAST.take(values.str.len_bytes().fill_null(0).to_numpy(), mode="clip")
    else:
        plain &= found >= 0
    return numbers if plain.all() else numbers.set(pl.Series(~plain), None)


def all_whole(values: pl.Series) -> pl.Series | None:
    """The column as numbers, if `whole_numbers` takes every cell of it."""
    if values.has_nulls() or whole_numbers(values.head(1)).has_nulls():
        return None
    numbers = whole_numbers(values)
    return None if numbers.has_nulls() else numbers
