"""Tables whose columns come typed: Parquet and Arrow files, and what other such readers share."""

from __future__ import annotations

import io
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa

from selpred.errors import InputError, SelpredError, quoted
from selpred.ingest import limits
from selpred.ingest.formats import arrow_types
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable, counting

CHUNK_BYTES = 16 * limits.MIB
_ROWS = 1 << 17

# Gives a table's polars frames, or its Arrow batches.
Parts = Callable[[SourceTable], Iterable[Any]]

_FAULTS = (
    *(pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException),
    *(OSError, ValueError, EOFError, SyntaxError, TypeError, OverflowError, KeyError),
)


def flattened(frame: pl.DataFrame, table: SourceTable) -> pl.DataFrame:
    """The frame in plain types, with each struct spread into columns named by path."""
    columns = [leaf for column in frame for leaf in arrow_types.leaves(column)]
    columns = list(map(arrow_types.widened, columns)) if table.rounds_floats else columns
    table.check_width(len(columns))
    _check_distinct(table, [column.name for column in columns])
    return pl.DataFrame(columns)


def _check_distinct(table: SourceTable, names: list[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(
                f"{table.name}: {count} columns are named {quoted(name)}.",
                "Rename or remove all but one.",
            )


def typed_table(name: str, stem: str, format: str, parts: Parts) -> SourceTable:
    def read(table: SourceTable) -> Iterator[Chunk]:
        row = 1
        try:
            for part in parts(table):
                whole = part if isinstance(part, pl.DataFrame) else _frame(table, part, row - 1)
                for frame in whole.iter_slices(_ROWS):
                    places = counting(row, frame.height)
                    yield Chunk(flattened(frame, table), places, original=frame)
                    row += frame.height
        except SelpredError:
            raise
        except _FAULTS as error:
            raise InputError(
                f"{name} can't be read as {format} from row {row} on ({quoted(error, 200)}).",
                "If it was cut off or damaged, copy or write it again.",
            ) from None

    return SourceTable(name, stem, format, read, place_unit="row")


def _frame(table: SourceTable, batch: pa.RecordBatch, before: int) -> pl.DataFrame:
    table.check_width(batch.num_columns)
    _check_distinct(table, batch.schema.names)
    batch.validate(full=True)
    columns = []
    for field, array in zip(batch.schema, batch.columns, strict=True):
        if (column := arrow_types.from_arrow(field, array)) is not None:
            columns.append(column)
        else:
            table.notes[f"type of {field.name}"] = (
                f"{table.name}: left out {quoted(field.name)}, whose type selpred does not read. "
                "To use it, save it as text or numbers."
            )
    return pl.DataFrame([*_range_index(table, batch, before), *columns])


def _range_index(table: SourceTable, batch: pa.RecordBatch, before: int) -> Iterator[pl.Series]:
    """Note which columns are pandas' index, and give one that it kept only as a range."""
    table.index = []
    for level in (batch.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, str):
            table.index += [level] if level in batch.schema.names else []
            continue
        numbers = range(level["start"], level["stop"], level["step"])
        name = "__index_level_0__" if level["name"] is None else str(level["name"])
        # Tools that filter a file, or join several, carry over a range that no longer fits.
        if table.rows != len(numbers) or name in batch.schema.names:
            continue
        if level["name"] is None and numbers == range(len(numbers)):
            table.numbered = True
        else:
            table.index = [name]
            part = numbers[before : before + batch.num_rows]
            yield pl.int_range(part.start, part.stop, part.step, eager=True).alias(name)


def parquet_table(source: Source) -> SourceTable:
    def parts(table: SourceTable) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        with source.open_seekable() as stream:
            file = pq.ParquetFile(
                stream,
                buffer_size=limits.MIB,
                pre_buffer=False,
                page_checksum_verification=True,
                arrow_extensions_enabled=True,
            )
            about = file.metadata
            table.rows = about.num_rows
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            rows = min(_ROWS, max(1, CHUNK_BYTES * about.num_rows // max(size, 1)))
            for batch in file.iter_batches(rows, use_threads=False):
                source.on_read(source.size * batch.num_rows // max(about.num_rows, 1))
                yield batch

    return typed_table(source.name, source.stem, "parquet", parts)


def arrow_table(source: Source) -> SourceTable:
    def parts(table: SourceTable) -> Iterator[pa.RecordBatch]:
        batches = _batches(source)
        if (first := next(batches, None)) is None:
            return
        index = (first.schema.pandas_metadata or {}).get("index_columns", ())
        if table.rows is None and any(isinstance(level, dict) for level in index):
            table.rows = sum(batch.num_rows for batch in _batches(source))
        yield first
        for batch in batches:
            if batch.schema.names != first.schema.names:
                raise InputError(
                    f"{source.name} holds several Arrow streams, with different columns.",
                    "Save each to a file of its own.",
                )
            yield batch

    return typed_table(source.name, source.stem, "arrow", parts)


@contextmanager
def _without_pandas_intervals() -> Iterator[None]:
    """Once pandas has registered this type, Arrow can't open a file with a `pd.cut` column."""
    types = sys.modules.get("pandas.core.arrays.arrow.extension_types")
    if types:
        pa.unregister_extension_type("pandas.interval")
    try:
        yield
    finally:
        if types:
            pa.register_extension_type(types.ArrowIntervalType(pa.int64(), "left"))


def _batches(source: Source) -> Iterator[pa.RecordBatch]:
    with source.open_seekable() as stream:
        is_file = stream.read(6) == b"ARROW1"
        end = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if is_file:
            with _without_pandas_intervals():
                file = pa.ipc.open_file(stream)
            yield from map(file.get_batch, range(file.num_record_batches))
            return
        # A program that appends to a file starts another stream each time.
        while stream.tell() < end:
            yield from pa.ipc.open_stream(stream)
