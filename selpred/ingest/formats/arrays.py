"""numpy's arrays as tables: one in a .npy file, or a column for each in a .npz file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import polars as pl

from selpred.errors import InputError, listing
from selpred.ingest import limits
from selpred.ingest.formats.columnar import CHUNK_BYTES, typed_table
from selpred.ingest.formats.json_columns import facts
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import SourceTable

Array = np.ndarray[Any, Any]


class _Saved:
    """An array in the .npy format, read some rows at a time."""

    def __init__(self, source: Source, stream: IO[bytes]) -> None:
        import tokenize

        first = np.lib.format.read_magic(stream) == (1, 0)
        formats: Any = np.lib.format
        read_header = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        try:
            self.shape, self._by_column, self.dtype = read_header(stream)
        except tokenize.TokenError:
            raise ValueError("its header is damaged") from None
        self.row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        self._stream, self._allowed = stream, limits.allowed_expansion(source.size)

    def parts(self, rows: int) -> Iterator[Array]:
        total = self.shape[0]
        whole = self.read(self.shape) if self._by_column else None
        for start in range(0, total, rows):
            shape = (min(rows, total - start), *self.shape[1:])
            yield self.read(shape) if whole is None else whole[start : start + rows]

    def read(self, shape: tuple[int, ...]) -> Array:
        size = self.dtype.itemsize * math.prod(shape)
        data = self._stream.read(min(size, self._allowed))
        if len(data) < size:
            raise EOFError("the file ends early")
        return np.frombuffer(data, self.dtype).reshape(shape, order="F" if self._by_column else "C")


def _rows_at_once(row_bytes: int) -> int:
    return max(1, CHUNK_BYTES // 2 // max(row_bytes, 1))


def npy_table(source: Source) -> SourceTable:
    def parts(table: SourceTable) -> Iterator[pl.DataFrame]:
        with source.open() as stream:
            saved = _Saved(source, stream)
            if saved.dtype.hasobject:
                raise pickled(source.name)
            check_shape(source.name, saved.shape)
            yield from map(array_frame, saved.parts(_rows_at_once(saved.row_bytes)))

    return typed_table(source.name, source.stem, "npy", parts)


def npz_table(source: Source) -> SourceTable:
    def parts(table: SourceTable) -> Iterator[pl.DataFrame]:
        import zipfile
        import zlib

        try:
            with ExitStack() as stack:
                file = stack.enter_context(source.open_seekable())
                archive = stack.enter_context(zipfile.ZipFile(file))
                members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
                table.check_width(len(members))
                source.check_expansion(sum(member.file_size for member in members))
                saved = {
                    m.filename[:-4]: _Saved(source, stack.enter_context(archive.open(m)))
                    for m in members
                }
                columns = _columns(table, saved)
                rows = _rows_at_once(sum(column.row_bytes for column in columns.values()))
                for arrays in zip(*(c.parts(rows) for c in columns.values()), strict=True):
                    yield pl.DataFrame(list(map(_column, columns, arrays)))
        except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
            raise ValueError(error) from None

    return typed_table(source.name, source.stem, "npz", parts)


def _columns(table: SourceTable, saved: dict[str, _Saved]) -> dict[str, _Saved]:
    """The arrays that have a row per outcome. Single values describe the run."""
    if objects := [name for name, array in saved.items() if array.dtype.hasobject]:
        if len(objects) == len(saved):
            raise pickled(table.name)
        table.notes["pickles"] = (
            f"{table.name}: left out {listing(objects)}, since loading pickled objects could run "
            "code. Save text with array.astype(str)."
        )
    plain = {name: array for name, array in saved.items() if name not in objects}
    table.manifest = facts({n: a.read(()).item() for n, a in plain.items() if not a.shape})
    shapes = {name: array.shape for name, array in plain.items() if array.shape}
    lengths = Counter(shape[0] for shape in shapes.values() if len(shape) <= 2)
    rows = max(lengths, key=lambda length: (lengths[length], length), default=0)
    others = {name: shape for name, shape in shapes.items() if shape[0] != rows or len(shape) > 2}
    # A list of class names is as long as a matrix is wide. Other lengths may be other splits.
    widths = {1, *(shape[1] for shape in shapes.values() if len(shape) == 2)}
    if not rows or any(len(s) <= 2 and s[0] not in widths for s in others.values()):
        found = listing(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(
            f"{table.name} is not one table. Its arrays: {found}.",
            "Give every array a row per outcome, and each split a file of its own.",
        )
    if others:
        table.notes["shapes"] = (
            f"{table.name}: left out {listing(others)}, not being vectors or matrices of "
            f"{rows:,} rows."
        )
    return {name: plain[name] for name in shapes if name not in others}


def pickled(name: str) -> InputError:
    return InputError(
        f"{name} holds pickled Python objects. Loading them could run code, so selpred never does.",
        "Save plain numbers or text instead, as with numpy.save(path, array.astype(float)).",
    )


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"{name} is an array of shape {shape}.",
            "Give a matrix with a row per item and a column per class, or a vector.",
        )


def array_frame(array: Array) -> pl.DataFrame:
    """A matrix is class probabilities; a vector is an event's probabilities, or labels."""
    if array.dtype.names:
        return pl.DataFrame([_column(name, array[name]) for name in array.dtype.names])
    if array.ndim == 2 and array.shape[1] != 1:
        numbers = array if array.dtype.kind == "f" else array.astype(np.float64)
        return _column("probabilities", numbers).to_frame()
    return _column("probability" if array.dtype.kind == "f" else "prediction", array).to_frame()


def _column(name: str, array: Array) -> pl.Series:
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array.reshape(-1)
    return pl.Series(name, array.tolist() if array.dtype == object else array)
