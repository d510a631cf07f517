"""Parsed JSON values as columns. Nothing is lost: values of mixed types become their text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa

from selpred.errors import InputError, quoted
from selpred.ingest import fields, limits
from selpred.ingest.formats.table import Chunk, Table


class _Absent:
    """Stands where a record lacks a key."""


_ABSENT = _Absent()


def as_chunk(table: Table, records: Sequence[Any], places: Sequence[int]) -> Chunk:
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
    for name, values in _paths(table, records, ""):
        if name in columns:
            raise InputError(f"{table.name}: two keys have the path {quoted(name)}.", "Rename one.")
        table.check_width(len(columns) + 1)
        if any(value is _ABSENT for value in values):
            absent[name] = pl.Series([value is _ABSENT for value in values])
            values = [None if value is _ABSENT else value for value in values]
        columns[name] = typed(values)
    if records and not columns:
        raise InputError(f"{table.where(places[0])}: the records are empty.", "Check the export.")
    return Chunk(pl.DataFrame(columns), pl.Series(places, dtype=pl.Int64), absent)


def _paths(table: Table, records: Sequence[Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    table.check_width(len(keys))
    for key in keys:
        name = fields.literal_name(prefix + _encodable(key))
        values = [record.get(key, _ABSENT) for record in records]
        kinds = set(map(type, values))
        if dict in kinds:
            yield from _paths(table, [v if type(v) is dict else {} for v in values], f"{name}.")
            if kinds <= {dict, type(None), _Absent}:
                continue
            values = [_ABSENT if type(value) is dict else value for value in values]
        yield name, values


def typed(values: list[Any]) -> pl.Series:
    """JSON values as one series: of their type if they share one, and else of their text."""
    kinds = set(map(type, values)) - {type(None)}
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
