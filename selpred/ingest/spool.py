"""Valid outcomes waiting for the store: in memory while they are few, then in a scratch file."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import IO

import polars as pl
import pyarrow as pa

from selpred.ingest import limits
from selpred.ingest.formats.sources import no_room

MEMORY_BYTES = 24 * limits.MIB
# estimated_size leaves out the fixed part of each text cell.
_CELL_BYTES = 16


class Spool:
    """Named sequences of frames, each read back in the order written."""

    def __init__(self) -> None:
        self._held: dict[Hashable, list[pl.DataFrame]] = {}
        self._held_bytes = 0
        self._written: dict[Hashable, list[tuple[int, int]]] = {}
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
        if self._held_bytes > MEMORY_BYTES:
            self._flush()

    def frames(self, key: Hashable) -> Iterator[pl.DataFrame]:
        for offset, size in self._written.get(key, ()):
            assert self._file is not None
            with self._lock:
                self._file.seek(offset)
                data = self._file.read(size)
            yield pl.DataFrame(pa.ipc.open_stream(data).read_all())
        yield from self._held.get(key, ())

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
                table = _compact(pl.concat(frames, how="diagonal", rechunk=len(frames) > 8))
                offset = self._file.seek(0, os.SEEK_END)
                with pa.ipc.new_stream(self._file, table.schema) as writer:
                    writer.write_table(table)
                self._written.setdefault(key, []).append((offset, self._file.tell() - offset))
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
