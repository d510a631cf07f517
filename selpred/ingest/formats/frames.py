"""Tables in memory: polars, pandas and Arrow tables, and numpy arrays."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from selpred.errors import UsageError
from selpred.ingest.formats import arrays
from selpred.ingest.formats.columnar import typed_table
from selpred.ingest.formats.table import SourceTable


def memory_table(data: Any, name: str, stem: str) -> SourceTable:
    """A polars, pandas or Arrow table, a numpy array, or one column of any of them."""
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, np.ndarray):
        arrays.check_shape(name, data.shape)
        return typed_table(name, stem, "array", lambda _: [arrays.array_frame(data)])
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    elif library in ("polars", "pandas") and hasattr(data, "to_frame"):
        data = data.to_frame()
    elif isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({"value": data})
    if library == "pandas":
        return typed_table(name, stem, "frame", lambda table: _from_pandas(table, data))
    if isinstance(data, pl.DataFrame) and not any(map(_is_extension, data.dtypes)):
        return typed_table(name, stem, "frame", lambda _: [data])
    if not hasattr(data, "__arrow_c_stream__"):
        raise UsageError(
            f"a {type(data).__name__} can't be imported.",
            "Give a path, a polars, pandas or Arrow table, or a numpy array.",
        )
    # A stream can be read only once.
    whole = pa.table(data)
    table = typed_table(name, stem, "frame", lambda _: whole.combine_chunks().to_batches())
    table.rows = whole.num_rows
    return table


def _is_extension(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.BaseExtension)


def _from_pandas(table: SourceTable, frame: Any) -> Iterator[pa.RecordBatch]:
    """The frame as pandas would save it, with its index as columns that the metadata names."""
    index, levels = frame.index, {}
    counts = index.names == [None] and index.dtype.kind == "i"
    table.numbered = counts and np.array_equal(index, np.arange(len(index)))
    for number, name in enumerate(() if table.numbered else index.names):
        if name is None or name not in frame.columns:
            label = f"__index_level_{number}__" if name is None else str(name)
            levels[label] = index.get_level_values(number).to_series()
    named = [*levels.items(), *((str(name), column) for name, column in frame.items())]
    yield from (
        pa.table(
            [_from_column(column) for _, column in named],
            names=[name for name, _ in named],
            metadata={"pandas": json.dumps({"index_columns": list(levels)})},
        )
        .combine_chunks()
        .to_batches()
    )


def _from_column(column: Any) -> Any:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _as_text(column)
    # Arrow goes by the first object, and would cut the times off those after a date.
    if column.dtype == object and pa.types.is_date(array.type):
        return _as_text(column) if any(isinstance(c, datetime) for c in column) else array
    return array


def _as_text(column: Any) -> pa.Array:
    """Objects of mixed types, which are then read as a text file's cells are."""
    cells = zip(column, column.isna(), strict=True)
    return pa.array([None if gap else str(cell) for cell, gap in cells], pa.string())
