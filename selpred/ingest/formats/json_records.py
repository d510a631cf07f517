"""Records in JSON Lines, or in a JSON document, as columns named by path."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.json

from selpred.errors import InputError, listing, quoted
from selpred.ingest import fields, limits
from selpred.ingest.formats import grid, json_columns
from selpred.ingest.formats.columnar import flattened
from selpred.ingest.formats.json_stream import JsonWalk, json_lines
from selpred.ingest.formats.lines import count_byte, line_blocks
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, Table, counting
from selpred.ingest.options import IngestOptions
from selpred.threads import bounded_map

_DOCUMENT_BATCH_BYTES = 4 * limits.MIB
_SAMPLE_BYTES = 1 << 17
# Arrow parses a block on one thread, which is slower than all that is done with it afterwards.
_BLOCKS_AT_ONCE = 2
_LINE = re.compile(r", line ([\d,]+)")


def json_lines_table(source: Source) -> Table:
    def read(table: Table) -> Iterator[Chunk]:
        def parsed(numbered: tuple[int, bytes]) -> Chunk | tuple[int, bytes]:
            return _regular(table, *numbered) or numbered

        for found in bounded_map(parsed, line_blocks(source), _BLOCKS_AT_ONCE):
            yield found if isinstance(found, Chunk) else _record_by_record(table, *found)

    return Table(source.name, source.stem, "jsonl", read)


def _record_by_record(table: Table, first: int, block: bytes) -> Chunk:
    try:
        elements = list(json_lines(BytesIO(block), ""))
    except InputError as error:
        # The walk counts lines from the start of the block.
        cause = _LINE.sub(
            lambda found: table.where(first - 1 + int(found[1].replace(",", ""))), error.cause, 1
        )
        raise InputError(cause, error.remedy) from None
    places = [first - 1 + element.line for element in elements]
    return json_columns.as_chunk(table, [element.value for element in elements], places)


def _regular(table: Table, first: int, block: bytes) -> Chunk | None:
    """The block by way of Arrow, unless that could lose or change anything."""
    lines = count_byte(block, "\n")
    if not block.startswith(b"{") or _may_be_deep(block, lines) or _may_be_wide(block):
        return None
    try:
        parsed = _parsed(block, None)
        # Arrow takes text that looks like a time for one, and would so rewrite an id.
        if "timestamp[" in str(parsed.schema.types):
            parsed = _parsed(block, pa.schema(map(_times_as_text, parsed.schema)))
        parsed.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    if parsed.num_rows != lines or not parsed.num_columns:
        return None
    frame = flattened(pl.DataFrame(parsed), table)
    absent = {}
    keys = Counter(_keys(parsed.schema))
    rows = None
    for column in frame:
        # Past 2**53 a float may be a long id with its last digits lost.
        if column.dtype.is_float() and (column.abs().fill_nan(0) >= 2.0**53).any():
            return None
        if column.has_nulls():
            key = column.name.rpartition(".")[2]
            if keys[key] != 1 or not re.fullmatch(r"[\w -]+", key, re.ASCII):
                return None
            if rows is None:
                rows = pl.Series([block[:-1]]).cast(pl.String).str.split("\n")[0]
            absent[column.name] = column.is_null() & ~rows.str.contains(f'"{key}"\\s*:\\s*null')
    return Chunk(frame, counting(first, lines), absent)


def _parsed(block: bytes, schema: pa.Schema | None) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema),
    )


def _times_as_text(field: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_times_as_text, field.type)))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_times_as_text(field.type.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _keys(members: Sequence[pa.Field]) -> Iterator[str]:
    for member in members:
        yield member.name
        kind = member.type
        while pa.types.is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from _keys(list(kind))


def _may_be_deep(block: bytes, lines: int) -> bool:
    """Whether some line's brackets nest past the limit, which would overflow Arrow's stack."""
    if b"[" not in block and count_byte(block, "{") - lines < limits.MAX_DEPTH:
        return False
    marks = np.frombuffer(block.translate(None, _NOT_MARKS), np.uint8)
    ends = marks == ord("\n")
    depth = np.cumsum(np.where(ends, 0, np.where(marks & 2, 1, -1)).astype(np.int8), dtype=np.int32)
    starts = np.concatenate([[0], np.flatnonzero(ends)[:-1]])
    spread = np.maximum.reduceat(depth, starts) - np.minimum.reduceat(depth, starts)
    return bool(spread.max() >= limits.MAX_DEPTH)


_NOT_MARKS = bytes(set(range(256)) - set(b"[]{}\n"))


def _may_be_wide(block: bytes) -> bool:
    """Whether keys are data, so that Arrow would make a column for nearly every row."""
    sample = pl.Series([block[: block.find(b"\n", _SAMPLE_BYTES)]]).cast(pl.String, strict=False)
    return sample.str.extract_all(r'"[^"]*":').list.n_unique().item() not in range(500)


def json_document_table(source: Source, options: IngestOptions) -> Table:
    def read(table: Table) -> Iterator[Chunk]:
        with source.open_utf8() as stream:
            yield from _document(table, _Metered(stream), options)

    return Table(source.name, source.stem, "json", read, place_unit="record")


class _Metered:
    """A stream that counts what is read from it, so that batches can be bounded in bytes."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.count = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.count += len(data)
        return data


def _document(table: Table, stream: Any, options: IngestOptions) -> Iterator[Chunk]:
    walk = JsonWalk(stream, table.name)
    chosen, done, records = options.records, 0, list[Any]()
    arrays: dict[str, list[Any]] = {}
    for element in walk:
        path = ".".join(map(str, element.path))
        # pandas describes its columns there, under orient="table".
        if path == "schema.fields" and options.records is None:
            continue
        if chosen is None and (isinstance(element.value, dict) or not element.path):
            chosen = path
        if path == chosen:
            records.append(element.value)
            if len(records) == limits.BATCH_ROWS or stream.count > _DOCUMENT_BATCH_BYTES:
                yield json_columns.as_chunk(
                    table, records, range(done + 1, done + 1 + len(records))
                )
                done, records, stream.count = done + len(records), [], 0
        elif chosen is None:
            arrays.setdefault(path, []).append(element.value)
        elif isinstance(element.value, dict):
            if options.records is None:
                raise several_arrays(table, [chosen, path])
            arrays.setdefault(path, [])
    if done or records:
        table.manifest = _facts(walk.rest)
    else:
        records = _keyed_records(table, walk.rest, arrays, options)
    yield json_columns.as_chunk(table, records, range(done + 1, done + 1 + len(records)))


def several_arrays(table: Table, paths: list[str]) -> InputError:
    return InputError(
        f"{table.name} has records in several arrays, among them {listing(map(quoted, paths))}.",
        "Name the one that holds the outcomes with --records PATH.",
    )


def _facts(rest: Any) -> dict[str, Any]:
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


def _keyed_records(
    table: Table, rest: Any, arrays: dict[str, list[Any]], options: IngestOptions
) -> list[Any]:
    """The records of a document with no array of them: one of columns, or of records by id."""
    for key in options.records.split(".") if options.records else ():
        if not isinstance(rest, dict) or key not in rest:
            raise InputError(
                f"{table.name} has nothing at {quoted(options.records)}.",
                f"Its arrays of records: {listing(arrays)}.",
            )
        rest = rest[key]
    if not isinstance(rest, dict) or not rest:
        return []
    if {"columns", "data"} <= arrays.keys():
        names, rows = list(map(str, arrays["columns"])), arrays["data"]
        if all(isinstance(row, list) and len(row) == len(names) for row in rows):
            records = [dict(zip(names, row, strict=True)) for row in rows]
            return _indexed(arrays.get("index", []), records, options)
    if not grid.known_names(options).intersection(map(fields.folded, rest)):
        if any(isinstance(value, list) for value in rest.values()):
            return []
        records = [
            value if isinstance(value, dict) else {"value": value} for value in rest.values()
        ]
        if _are_positions(rest) and _has_ids(records, options):
            return records
        return [{"item": key, **record} for key, record in zip(rest, records, strict=True)]
    if all(isinstance(value, dict) for value in rest.values()):
        index = dict.fromkeys(chain.from_iterable(rest.values()))
        records = [{name: cells[i] for name, cells in rest.items() if i in cells} for i in index]
        return _indexed(list(index), records, options)
    if len({len(values) for values in arrays.values()}) > 1:
        lengths = listing(f"{json.dumps(name)} {len(values)}" for name, values in arrays.items())
        raise InputError(
            f"{table.name}: its arrays differ in length ({lengths}).",
            "Give each column one value per outcome.",
        )
    across = zip(*arrays.values(), strict=True)
    return [dict(zip(arrays, row, strict=True)) for row in across] or [rest]


def _indexed(index: list[Any], records: list[Any], options: IngestOptions) -> list[Any]:
    """The records of a pandas frame, whose index is their id unless it numbers them."""
    if len(index) != len(records) or _are_positions(index) or _has_ids(records, options):
        return records
    return [{"item": key, **record} for key, record in zip(index, records, strict=True)]


def _are_positions(keys: Iterable[Any]) -> bool:
    return all(str(key).isdecimal() for key in keys)


def _has_ids(records: list[Any], options: IngestOptions) -> bool:
    names = fields.names_of((fields.ITEM,))
    # A --map that names the column "item" means the one made from the index.
    stated = [name for name, cs in options.map.items() if "item" not in ",".join(cs).split(",")]
    return any(fields.folded(name) in names for name in (*stated, *records[0]))
