"""JSON Lines as columns named by path."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.json

from selpred.errors import InputError
from selpred.ingest import limits
from selpred.ingest.formats import json_columns
from selpred.ingest.formats.columnar import flattened
from selpred.ingest.formats.json_stream import json_lines
from selpred.ingest.formats.lines import count_byte, line_blocks
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable, counting
from selpred.threads import bounded_map

_SAMPLE_BYTES = 1 << 17
# Arrow parses a block on one thread, which is slower than all that is done with it afterwards.
_BLOCKS_AT_ONCE = 2
# In a chunk, a row takes room under every key, also those that it lacks.
_MOST_CELLS = 32_000_000
_LINE = re.compile(r", line ([\d,]+)")


def json_lines_table(source: Source) -> SourceTable:
    def read(table: SourceTable) -> Iterator[Chunk]:
        def parsed(numbered: tuple[int, bytes]) -> Chunk | tuple[int, bytes]:
            return _regular(table, *numbered) or numbered

        for found in bounded_map(parsed, line_blocks(source), _BLOCKS_AT_ONCE):
            yield from [found] if isinstance(found, Chunk) else _record_by_record(table, *found)

    return SourceTable(source.name, source.stem, "jsonl", read)


def _record_by_record(table: SourceTable, first: int, block: bytes) -> Iterator[Chunk]:
    try:
        elements = list(json_lines(BytesIO(block), ""))
    except InputError as error:
        # The walk counts lines from the start of the block.
        cause = _LINE.sub(
            lambda found: table.where(first - 1 + int(found[1].replace(",", ""))), error.cause, 1
        )
        raise InputError(cause, error.remedy) from None
    places = [first - 1 + element.line for element in elements]
    records = [element.value for element in elements]
    keys = {key for record in records if isinstance(record, dict) for key in record}
    table.check_width(len(keys))
    step = _MOST_CELLS // max(len(keys), 1)
    for start in range(0, len(records), step):
        rows = slice(start, start + step)
        yield json_columns.as_chunk(table, records[rows], places[rows])


def _regular(table: SourceTable, first: int, block: bytes) -> Chunk | None:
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
