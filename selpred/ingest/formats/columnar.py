"""Tables whose columns come typed: Parquet, Arrow, numpy arrays, and data frames in memory."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from selpred.errors import InputError, SelpredError, UsageError, quoted
from selpred.ingest import limits
from selpred.ingest.fields import literal_name
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, Table, counting

_ROWS = 1 << 17
_CHUNK_BYTES = 16 * limits.MIB


def flattened(frame: pl.DataFrame, table: Table) -> pl.DataFrame:
    """The frame with each struct spread into columns named by path, such as "scores.conf"."""
    columns = [leaf for column in frame for leaf in _leaves(column)]
    table.check_width(len(columns))
    _check_distinct(table, [column.name for column in columns])
    return pl.DataFrame(columns)


def _leaves(column: pl.Series) -> Iterator[pl.Series]:
    column = column.alias(literal_name(column.name))
    if isinstance(column.dtype, pl.Struct):
        for child in column.struct.unnest() if column.dtype.fields else ():
            yield from _leaves(child.alias(f"{column.name}.{child.name}"))
    else:
        yield column


def _check_distinct(table: Table, names: list[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(
                f"{table.name}: {count} columns are named {quoted(name)}.",
                "Rename or remove all but one.",
            )


def _table(name: str, stem: str, format: str, parts: Callable[[], Iterable[Any]]) -> Table:
    """A table over `parts`, which are polars frames or Arrow batches."""

    def read(table: Table) -> Iterator[Chunk]:
        row = 1
        try:
            for part in parts():
                if not isinstance(part, pl.DataFrame):
                    table.check_width(part.num_columns)
                    _check_distinct(table, part.schema.names)
                    part.validate(full=True)
                    part = pl.DataFrame(part)
                for frame in part.iter_slices(_ROWS):
                    yield Chunk(flattened(frame, table), counting(row, frame.height))
                    row += frame.height
        except SelpredError:
            raise
        except _FAULTS as error:
            raise InputError(
                f"{name} can't be read as {format} from row {row} on ({quoted(error, 200)}).",
                "If it was cut off or damaged, copy or write it again.",
            ) from None

    return Table(name, stem, format, read, place_unit="row")


_FAULTS = (
    *(pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException),
    *(OSError, ValueError, EOFError, SyntaxError, TypeError, OverflowError),
)


def _seekable(source: Source) -> Any:
    if not source.gzipped:
        return source.open()
    with source.open() as stream:
        return io.BytesIO(stream.read())


def parquet_table(source: Source) -> Table:
    def parts() -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        with _seekable(source) as stream:
            file = pq.ParquetFile(
                stream, buffer_size=limits.MIB, pre_buffer=False, page_checksum_verification=True
            )
            about = file.metadata
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            rows = min(_ROWS, max(1, _CHUNK_BYTES * about.num_rows // max(size, 1)))
            for batch in file.iter_batches(rows, use_threads=False):
                source.on_read(source.size * batch.num_rows // max(about.num_rows, 1))
                yield batch

    return _table(source.name, source.stem, "parquet", parts)


def arrow_table(source: Source) -> Table:
    def parts() -> Iterator[pa.RecordBatch]:
        with _seekable(source) as stream:
            is_file = stream.read(6) == b"ARROW1"
            stream.seek(0)
            if is_file:
                file = pa.ipc.open_file(stream)
                yield from map(file.get_batch, range(file.num_record_batches))
            else:
                yield from pa.ipc.open_stream(stream)

    return _table(source.name, source.stem, "arrow", parts)


def npy_table(source: Source) -> Table:
    def parts() -> Iterator[pl.DataFrame]:
        import tokenize

        with source.open() as stream:
            first = np.lib.format.read_magic(stream) == (1, 0)
            formats: Any = np.lib.format
            read_header = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
            try:
                shape, by_column, dtype = read_header(stream)
            except tokenize.TokenError:
                raise ValueError("its header is damaged") from None
            if dtype.hasobject:
                raise pickled(source.name)
            _check_shape(source.name, shape)
            row_bytes = dtype.itemsize * int(np.prod(shape[1:]))
            step = shape[0] if by_column else _CHUNK_BYTES // max(row_bytes, 1)
            for start in range(0, shape[0], max(step, 1)):
                rows = min(max(step, 1), shape[0] - start)
                data = stream.read(min(rows * row_bytes, limits.allowed_expansion(source.size)))
                if len(data) < rows * row_bytes:
                    raise EOFError("the file ends early")
                order: Any = "F" if by_column else "C"
                yield _array_frame(
                    np.frombuffer(data, dtype).reshape(rows, *shape[1:], order=order)
                )

    return _table(source.name, source.stem, "npy", parts)


def pickled(name: str) -> InputError:
    return InputError(
        f"{name} holds pickled Python objects. Loading them could run code, so selpred never does.",
        "Save plain numbers or text instead, as with numpy.save(path, array.astype(float)).",
    )


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"{name} is an array of shape {shape}.",
            "Give a matrix with a row per item and a column per class, or a vector.",
        )


def _array_frame(array: np.ndarray[Any, Any]) -> pl.DataFrame:
    """A matrix is class probabilities; a vector is an event's probabilities, or labels."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return pl.DataFrame(array)
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    if array.ndim == 2 and array.shape[1] != 1:
        return pl.Series("probabilities", np.ascontiguousarray(array, np.float64)).to_frame()
    name, vector = "probability" if array.dtype.kind == "f" else "prediction", array.reshape(-1)
    return pl.Series(name, vector.tolist() if array.dtype == object else vector).to_frame()


def memory_table(data: Any, name: str, stem: str) -> Table:
    """A polars, pandas or Arrow table, a numpy array, or one column of any of them."""
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, np.ndarray):
        _check_shape(name, data.shape)
        return _table(name, stem, "array", lambda: [_array_frame(data)])
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    elif library in ("polars", "pandas") and hasattr(data, "to_frame"):
        data = data.to_frame()
    elif isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({"value": data})
    if library == "pandas":
        return _table(name, stem, "frame", lambda: [_from_pandas(data)])
    if not isinstance(data, pl.DataFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise UsageError(
                f"a {type(data).__name__} can't be imported.",
                "Give a path, a polars, pandas or Arrow table, or a numpy array.",
            )
        # A stream can be read only once.
        data = pa.table(data)
    return _table(name, stem, "frame", lambda: [data])


def _from_pandas(frame: Any) -> pa.Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            # Objects of mixed types, which are then read as a text file's cells are.
            cells = zip(column, column.isna(), strict=True)
            columns.append(
                pa.array([None if gap else str(cell) for cell, gap in cells], pa.string())
            )
    return pa.table(columns, names=[str(name) for name in frame.columns])
