"""A table as its file has it, before any column is given a meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest import limits

# Each file's name and unit of places. Among several, a place counts SHARD_PLACES for each before.
Shards = tuple[tuple[str, str], ...]
SHARD_PLACES = 1 << 40


def located(shards: Shards, place: int) -> str:
    """A place among one file or several.

    >>> located((("a.csv", "line"), ("b.json", "record")), SHARD_PLACES + 3)
    'b.json, record 3'
    """
    name, unit = shards[place // SHARD_PLACES]
    return f"{name}, {unit} {place % SHARD_PLACES}"


@dataclass(frozen=True)
class Chunk:
    """Some rows. In JSON, the chunks of a table may differ in their columns and their types."""

    frame: pl.DataFrame
    # Where each row is in the file, in the table's place_unit.
    places: pl.Series
    # For a column that some rows lack altogether: true on those rows.
    absent: Mapping[str, pl.Series] = field(default_factory=dict)
    # Of a typed format: the same rows with their own types and nesting.
    original: pl.DataFrame | None = None

    def absence(self, name: str) -> pl.Series:
        if name in self.absent:
            return self.absent[name]
        return pl.Series(np.full(self.frame.height, name not in self.frame))

    def filter(self, keep: pl.Series) -> Chunk:
        absent = {name: mask.filter(keep) for name, mask in self.absent.items()}
        return Chunk(self.frame.filter(keep), self.places.filter(keep), absent)


@dataclass(eq=False)
class SourceTable:
    """A file, sheet or data frame that can be read, as often as needed, in bounded chunks."""

    name: str
    stem: str
    format: str
    read: Callable[[SourceTable], Iterator[Chunk]]
    place_unit: str = "line"
    # The format has no null of its own, so words such as NA stand for one.
    untyped: bool = False
    # False where rows come in any order, so that only their ids can match them to truths.
    in_order: bool = True
    manifest: dict[str, Any] = field(default_factory=dict)
    # By topic, so that reading again repeats none.
    notes: dict[str, str] = field(default_factory=dict)
    # How many it has, where the format says so.
    rows: int | None = None
    # Known with the first chunk: the columns that the file says are a data frame's index, and
    # whether it says that its index is 0, 1, 2 and so on.
    index: list[str] = field(default_factory=list)
    numbered: bool = False
    # A float32 counts as the decimal that it prints as. The first release took its exact value.
    rounds_floats: bool = True
    # The files of a table that is several.
    shards: Shards = ()

    def first(self) -> Chunk:
        """The first rows. They are not parsed again for the next reading."""
        read, chunks = self.read, self.chunks()
        head = tuple(islice(chunks, 2))
        if not head:
            raise self.empty()
        if len(head) == 1:
            only = head[0]
            self.read = lambda _: iter([only])
        else:
            started = [chain(iter(head), chunks)]
            self.read = lambda table: started.pop() if started else read(table)
        return head[0]

    def change(self, step: Callable[[Chunk], Chunk]) -> None:
        """From now on, pass each chunk through `step`."""
        read = self.read
        self.read = lambda table: (step(chunk) for chunk in read(table) if chunk.frame.height)

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for chunk in self.read(self) if chunk.frame.height)

    def whole(self) -> Chunk:
        """All rows at once, for the shapes that need them so."""
        chunks = list(self.chunks())
        if not chunks:
            raise self.empty()
        frame = pl.concat([chunk.frame for chunk in chunks], how="diagonal_relaxed")
        absent = {
            name: pl.concat([chunk.absence(name) for chunk in chunks])
            for name in frame.columns
            if any(name in chunk.absent or name not in chunk.frame for chunk in chunks)
        }
        originals = [chunk.original for chunk in chunks if chunk.original is not None]
        typed = len(originals) == len(chunks)
        original = pl.concat(originals, how="diagonal_relaxed") if typed else None
        return Chunk(frame, pl.concat([chunk.places for chunk in chunks]), absent, original)

    def where(self, place: int) -> str:
        return located(self.shards or ((self.name, self.place_unit),), place)

    def also(self, place: int) -> str:
        """A second place in a message, which need not name a lone file again."""
        return self.where(place) if self.shards else f"{self.place_unit} {place}"

    def empty(self) -> InputError:
        return InputError(f"{self.name} has no rows.", "Check that its export finished.")

    def check_width(self, columns: int) -> None:
        if columns > limits.MAX_COLUMNS:
            raise InputError(
                f"{self.name} has more than {limits.MAX_COLUMNS:,} columns, the limit.",
                "Give each outcome a row, and keep long vectors in one array cell or a .npy file.",
            )


@dataclass(frozen=True)
class ColumnCells:
    """One column of a chunk, which can say where a bad cell is."""

    table: SourceTable
    name: str
    values: pl.Series
    places: pl.Series

    @classmethod
    def of(cls, table: SourceTable, chunk: Chunk, name: str) -> ColumnCells:
        values = chunk.frame.get_column(name, default=None)
        return cls(
            table, name, nulls(chunk.frame.height) if values is None else values, chunk.places
        )

    def having(self, values: pl.Series) -> ColumnCells:
        return replace(self, values=values)

    def first(self, mask: pl.Series) -> str:
        """The place and the text of the first cell that `mask` marks."""
        row = int(mask.arg_max() or 0)
        value = self.values.slice(row, 1).to_list()[0]
        shown = "the empty cell" if value is None or value == "" else quoted(value)
        return f"{self.table.where(self.places[row])}, column {quoted(self.name)}: {shown}"

    def refuse(self, mask: pl.Series, fault: str, remedy: str) -> None:
        """Raise an error at the first cell that `mask` marks, if it marks any."""
        if mask.any():
            raise InputError(f"{self.first(mask)} {fault}.", remedy)


def nulls(height: int, dtype: Any = pl.String) -> pl.Series:
    return _null(dtype).new_from_index(0, height)


@cache
def _null(dtype: Any) -> pl.Series:
    return pl.Series([None], dtype=dtype)


def counting(start: int, height: int) -> pl.Series:
    return pl.Series(np.arange(start, start + height, dtype=np.int64))
