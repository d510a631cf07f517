"""What the columns of one table share while it is read."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from selpred.errors import InputError, counted
from selpred.ingest.formats.table import ColumnCells, SourceTable
from selpred.ingest.options import IngestOptions

T = TypeVar("T")
# Each pass settles at least one doubt, and few files have any.
_MAX_PASSES = 6


@dataclass(eq=False)
class ReadContext:
    """One table being read, in as many passes as it takes.

    A column decides how to read its cells from those it has seen. If later ones overturn that, it
    sets `stale`, and the table is read again with what was learnt. So no result depends on where
    in the file a cell is, and a clean file is read once.
    """

    table: SourceTable
    options: IngestOptions
    stale: bool = False
    # The decimal marks that its number columns have shown beyond doubt.
    decimal_marks: set[str] = field(default_factory=set)
    # The flags that have matched a cell, such as ("--missing", "-1").
    matched: set[tuple[str, str]] = field(default_factory=set)
    # The columns that --map raw= says to take as they are.
    raw: set[str] = field(default_factory=set)
    _tallies: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)

    @property
    def guesses(self) -> bool:
        """False for rows that are read as the first release read them, to join one of its runs."""
        return self.options.like is None or self.options.like.rules > 0

    def found_missing(self, words: pl.Series) -> pl.Series:
        """Which of the words --missing names. -1 is also -1.0."""
        found = pl.repeat(False, len(words), eager=True)
        for word in self.options.missing:
            same = words == word
            if self.guesses and re.fullmatch(r"-?\d+", word):
                same |= words.cast(pl.Float64, strict=False) == float(word)
            if same.any():
                self.matched.add(("--missing", word))
                found |= same.fill_null(False)
        return found

    def settled(self, one_pass: Callable[[], T]) -> T:
        """The result of the first pass that leaves nothing stale."""
        for _ in range(_MAX_PASSES):
            self.stale = False
            self._tallies.clear()
            result = one_pass()
            if not self.stale:
                return result
        raise InputError(
            f"{self.table.name}: its cells contradict each other on how they are to be read.",
            "Settle it with --decimal, --date-format, --tag or --drop.",
        )

    def tally(self, cells: ColumnCells, mask: pl.Series, remark: str) -> None:
        """Count the marked cells towards one note, which shows the first of them."""
        if count := int(mask.sum()):
            first, earlier = self._tallies.get((cells.name, remark)) or (cells.first(mask), 0)
            self._tallies[cells.name, remark] = (first, earlier + count)

    def notes(self) -> list[str]:
        notes = list(self.table.notes.values())
        for (_, remark), (first, count) in self._tallies.items():
            others = f" (and {counted(count - 1, 'more row')} like it)" if count > 1 else ""
            notes.append(f"{first}{others} {remark}")
        return notes
