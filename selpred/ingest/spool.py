"""Valid outcomes waiting for the store: in memory while they are few, then in a scratch file."""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple, cast

import numpy as np
import polars as pl
import pyarrow as pa

from selpred.ingest import limits
from selpred.ingest.formats.sources import no_room

MEMORY_BYTES = 24 * limits.MIB
# estimated_size leaves out the fixed part of each text cell.
_CELL_BYTES = 16
# With fewer, a column is cheaper to write than to examine.
_MANY_ROWS = 10_000


class _Steps(NamedTuple):
    """A column of integers that rise evenly or not at all, as row numbers and many ids do."""

    start: int
    step: int
    dtype: pl.DataType

    @classmethod
    def of(cls, column: pl.Series) -> _Steps | None:
        if not column.dtype.is_integer() or len(column) < _MANY_ROWS or column.has_nulls():
            return None
        start, step = column[0], column[1] - column[0]
        if step < 0 or column[-1] != start + step * (len(column) - 1):
            return None
        even = (np.diff(column.to_numpy()) == step).all()
        return cls(start, step, column.dtype) if even else None

    def series(self, height: int) -> pl.Series:
        kind = pl.Series(dtype=self.dtype).to_numpy().dtype
        if not self.step:
            return pl.Series(np.full(height, self.start, kind))
        values = np.arange(height, dtype=kind)
        values *= self.step
        values += self.start
        return pl.Series(values)


class _Written(NamedTuple):
    offset: int
    size: int
    height: int
    # The columns that are not in the file.
    steps: dict[str, _Steps]
    names: list[str]

    def frame(self, data: bytes | pa.Buffer) -> pl.DataFrame:
        read = pl.from_arrow(pa.ipc.open_stream(data).read_all(), rechunk=False)
        columns = {name: steps.series(self.height) for name, steps in self.steps.items()}
        columns |= cast(pl.DataFrame, read).to_dict()
        return pl.DataFrame([columns[name].alias(name) for name in self.names])


class Spool:
    """Named sequences of frames, each read back in the order written."""

    def __init__(self, *, in_memory: bool = False) -> None:
        self._in_memory = in_memory
        self._held: dict[Hashable, list[pl.DataFrame]] = {}
        self._held_bytes = 0
        self._written: dict[Hashable, list[_Written]] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def add(self, key: Hashable, frame: pl.DataFrame) -> None:
        if not frame.height:
            return
        self._held.setdefault(key, []).append(frame)
        self._held_bytes += _size(frame)
        if self._held_bytes > MEMORY_BYTES and not self._in_memory:
            self._flush()

    def frames(self, key: Hashable) -> Iterator[pl.DataFrame]:
        for written in self._written.get(key, ()):
            assert self._file is not None
            with self._lock:
                self._file.seek(written.offset)
                data = self._file.read(written.size)
            yield written.frame(data)
        yield from self._held.get(key, ())

    def whole(self, key: Hashable) -> pl.DataFrame:
        """The frames as one, which outlives the spool and takes memory only where it is read."""
        parts = []
        if self._file is not None:
            mapped = pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
            parts = [w.frame(mapped.slice(w.offset, w.size)) for w in self._written.get(key, ())]
        return pl.concat([*parts, *self._held.get(key, ())], how="diagonal_relaxed")

    def finish(self) -> None:
        """Once all is added: if the import is large, leave the memory to the load."""
        if self.on_disk:
            self._flush()
            pa.default_memory_pool().release_unused()

    def close(self) -> None:
        self._held.clear()
        if self._file is not None:
            # On a full disk, closing fails again on what the buffer still holds.
            with suppress(OSError):
                self._file.close()

    def _flush(self) -> None:
        try:
            # It has no name, so it is gone with the process, however that ends.
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for key, frames in self._held.items():
                frame = pl.concat(frames, how="diagonal", rechunk=len(frames) > 8)
                steps = {c.name: found for c in frame if (found := _Steps.of(c))}
                table = _compact(frame.drop(list(steps)))
                offset = self._file.seek(0, os.SEEK_END)
                with pa.ipc.new_stream(self._file, table.schema) as writer:
                    writer.write_table(table)
                size = self._file.tell() - offset
                written = _Written(offset, size, frame.height, steps, frame.columns)
                self._written.setdefault(key, []).append(written)
            self._file.flush()
        except OSError as error:
            raise no_room(error) from None
        self._held, self._held_bytes = {}, 0


def _size(frame: pl.DataFrame) -> int:
    texts = sum(dtype == pl.String for dtype in frame.dtypes)
    return int(frame.estimated_size()) + _CELL_BYTES * texts * frame.height


def _compact(frame: pl.DataFrame) -> pa.Table:
    """The frame without a copy, unless its text still points into that of many other rows."""
    table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    if table.get_total_buffer_size() > 2 * _size(frame):
        return frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    return table
