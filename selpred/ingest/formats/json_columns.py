"""Parsed JSON values as columns. Nothing is lost: values of mixed types become their text."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from selpred.errors import InputError, quoted
from selpred.ingest import fields, limits
from selpred.ingest.formats.table import Chunk, SourceTable, nulls

_SCALARS: dict[type, Any] = {float: pl.Float64, int: pl.Int64, bool: pl.Boolean, str: pl.String}


def as_chunk(table: SourceTable, records: Sequence[Any], places: Sequence[int]) -> Chunk:
    """Objects give a column per path; other values, such as bare labels, the column "value"."""
    is_object = [isinstance(record, dict) for record in records]
    if not any(is_object):
        records = [{"value": record} for record in records]
    elif not all(is_object):
        odd = is_object.index(False)
        raise InputError(
            f"{table.where(places[odd])}: {quoted(json.dumps(records[odd]))} is not an object, "
            "as the other records are.",
            "Remove it, or write it as one.",
        )
    columns: dict[str, pl.Series] = {}
    absent = {}
    for name, rows, values in _paths(table, range(len(records)), records, ""):
        if name in columns:
            raise InputError(f"{table.name}: two keys have the path {quoted(name)}.", "Rename one.")
        table.check_width(len(columns) + 1)
        columns[name] = typed(values)
        if len(rows) < len(records):
            columns[name], absent[name] = _spread(columns[name], rows, len(records))
    if records and not columns:
        raise InputError(f"{table.where(places[0])}: the records are empty.", "Check the export.")
    return Chunk(pl.DataFrame(columns), pl.Series(places, dtype=pl.Int64), absent)


def _spread(values: pl.Series, rows: Sequence[int], height: int) -> tuple[pl.Series, pl.Series]:
    """A column with these values on these rows, and a mask of the other rows."""
    at, absent = np.array(rows, np.uint32), np.ones(height, bool)
    absent[at] = False
    if values.dtype.is_numeric():
        return nulls(height, values.dtype).scatter(at, values), pl.Series(absent)
    positions = nulls(height, pl.UInt32).scatter(at, np.arange(len(at), dtype=np.uint32))
    return values.gather(positions), pl.Series(absent)


def _paths(
    table: SourceTable, rows: Sequence[int], records: Sequence[Any], prefix: str
) -> Iterator[tuple[str, Sequence[int], list[Any]]]:
    """Each path, with the rows that have it and their values."""
    by_key: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, record in zip(rows, records, strict=True):
        for key, value in record.items():
            by_key[key][row] = value
    table.check_width(len(by_key))
    for key, cells in by_key.items():
        name = fields.literal_name(prefix + _encodable(key))
        kinds = set(map(type, cells.values()))
        if dict in kinds:
            inner = {row: value for row, value in cells.items() if type(value) is dict}
            yield from _paths(table, list(inner), list(inner.values()), f"{name}.")
            if kinds <= {dict, type(None)}:
                continue
            cells = {row: value for row, value in cells.items() if row not in inner}
        yield name, list(cells), list(cells.values())


def typed(values: list[Any]) -> pl.Series:
    """JSON values as one series: of their type if they share one, and else of their text."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 and (dtype := _SCALARS.get(next(iter(kinds)))):
        # Arrow's way is slower, and imports pandas where that is installed.
        with suppress(TypeError, OverflowError, UnicodeError):
            return pl.Series(values, dtype=dtype)
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            return pl.Series(pa.array(values))
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def facts(rest: Any) -> dict[str, Any]:
    """The short values beside the records, such as the model's name."""
    members = rest.items() if isinstance(rest, dict) else ()
    return {
        key: value
        for key, value in members
        if isinstance(value, str | int | float)
        and value == value
        and value not in (float("inf"), float("-inf"))
        and len(str(value)) <= limits.MAX_TAG_LENGTH
        and (key + str(value)).isprintable()
        and not fields.TEXT_NAME.search(fields.folded(key))
    }


def _text(value: Any) -> str | None:
    if isinstance(value, float):
        return None if value != value else repr(value).removesuffix(".0")
    return _encodable(value) if isinstance(value, str) else json.dumps(value)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 can't."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
