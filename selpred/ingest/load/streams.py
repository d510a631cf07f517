"""Staged rows as relations that DuckDB reads once, batch by batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from selpred.ingest.formats.table import nulls
from selpred.progress import progress_bar
from selpred.store.connection import Connection

# DuckDB's row group. From batches of another size its threads leave row groups part full, and
# the next checkpoint writes the whole table again to merge them.
_BATCH_ROWS = 122_880
# Rows that hold lists go at most a vector at a time, and fewer if long: DuckDB copies a batch
# several times, within its memory limit.
_LIST_BATCH_ROWS, _LIST_BATCH_BYTES = 2048, 2 << 20
_JOINED_ROWS = 50_000

T = TypeVar("T")


@contextmanager
def relation(
    connection: Connection, name: str, schema: Mapping[str, Any], frames: Iterable[pl.DataFrame]
) -> Iterator[None]:
    """Make `frames` readable as `name`. A column that a frame lacks is null."""
    arrow_schema = _as_arrow(pl.DataFrame(schema=dict(schema))).schema
    failures: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for frame in _gathered(frames, schema):
                yield from _as_arrow(frame).to_batches()
        except Exception as error:
            failures.append(error)
            raise

    reader = pa.RecordBatchReader.from_batches(arrow_schema, batches())
    try:
        with connection.registered(name, _Stream(reader)):
            yield
    except Exception:
        # DuckDB passes on only the text of an error in the stream.
        if failures:
            raise failures[0] from None
        raise


@contextmanager
def shown(
    description: str, rows: int | None, frames: Iterable[pl.DataFrame]
) -> Iterator[Iterator[pl.DataFrame]]:
    """The frames, which advance a progress bar as they are read."""
    with progress_bar(description, rows) as advance:

        def counted() -> Iterator[pl.DataFrame]:
            for frame in frames:
                advance(frame.height)
                yield frame

        yield counted()


class _Stream:
    """Hides that it is pyarrow's, whose scanner would read the whole stream ahead into memory."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def __arrow_c_schema__(self) -> object:
        return self._reader.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader.__arrow_c_stream__(requested_schema)


def _as_arrow(frame: pl.DataFrame) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.newest())


def labelled(frames: Iterable[tuple[Mapping[str, Any], pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    """Each frame with constant columns added, and small ones joined, which is far quicker."""
    for group in _in_groups(frames, lambda pair: pair[1].height, _JOINED_ROWS):
        labels, parts = zip(*group, strict=True)
        whole, constants = pl.concat(parts, how="diagonal_relaxed"), pl.DataFrame(labels)
        if len(parts) == 1:
            yield whole.hstack([c.new_from_index(0, whole.height) for c in constants])
        else:
            owners = np.repeat(np.arange(len(parts)), [part.height for part in parts])
            yield whole.hstack(constants[owners])


def joined(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows, with small frames joined."""
    groups = _in_groups(frames, len, _JOINED_ROWS)
    return (pl.concat(group, how="diagonal_relaxed") for group in groups)


def _in_groups(given: Iterable[T], size: Callable[[T], int], least: int) -> Iterator[list[T]]:
    group, total = [], 0
    for one in given:
        group.append(one)
        total += size(one)
        if total >= least:
            yield group
            group, total = [], 0
    if group:
        yield group


def _gathered(frames: Iterable[pl.DataFrame], schema: Mapping[str, Any]) -> Iterator[pl.DataFrame]:
    has_lists, size = any(dtype == pl.List for dtype in schema.values()), _BATCH_ROWS
    waiting, rows = [], 0
    for frame in frames:
        given = frame.to_dict()
        columns = {
            name: given[name].cast(dtype) if name in given else nulls(frame.height, dtype)
            for name, dtype in schema.items()
        }
        waiting.append(pl.DataFrame(columns))
        rows += frame.height
        if has_lists and frame.height:
            fitting = _LIST_BATCH_BYTES * frame.height // (waiting[-1].estimated_size() + 1)
            size = max(min(int(fitting), _LIST_BATCH_ROWS), 1)
        if rows >= size:
            whole, rows = pl.concat(waiting), rows % size
            end = whole.height - rows
            yield from (part.rechunk() for part in whole.head(end).iter_slices(size))
            waiting = [whole.slice(end)]
    if rows:
        yield pl.concat(waiting, rechunk=True)
