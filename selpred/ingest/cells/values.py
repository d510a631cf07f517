"""The cells of a table's answer fields, as labels or as numbers."""

from __future__ import annotations

import polars as pl

from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.numbers import NumberColumn, finite
from selpred.ingest.cells.text import EXACT_INTEGERS, as_words, looked_up, number_text, where
from selpred.ingest.formats.table import ColumnCells

FIX_CELL = "Fix the cell, or leave it empty for no value."


class Values:
    """Keeps what each column has shown of its way to write numbers."""

    def __init__(self, reading: ReadContext) -> None:
        self.reading = reading
        self._columns: dict[tuple[str, bool], NumberColumn] = {}

    def settle(self) -> None:
        for column in self._columns.values():
            column.settle()

    def numbers(self, cells: ColumnCells, remedy: str = FIX_CELL) -> pl.Series:
        return self._column(cells, labels=False).read(cells, remedy)

    def labels(self, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
        """Labels as text and, where they are numbers, as those. 1.0 is written 1."""
        values, dtype = cells.values, cells.values.dtype
        if not self.reading.options.missing:
            whole = values.cast(pl.Int64, strict=False) if dtype == pl.String else values
            if whole.dtype.is_integer() and whole.null_count() == values.null_count():
                return values.cast(pl.String), whole.cast(pl.Float64)
        if dtype.is_float() or dtype == pl.Decimal:
            if dtype == pl.Decimal:
                cells = cells.having(values.cast(pl.Float64))
            finite(cells, cells.values)
            text = as_words(self.reading, cells)
            return text, text.cast(pl.Float64)
        text = as_words(self.reading, cells)
        numbers, _ = self._column(cells, labels=True).parse(cells.having(text))
        if numbers.is_not_null().any():
            numbers = where(numbers.is_finite(), numbers, None)
            rewritten = (numbers.abs() < EXACT_INTEGERS) & ~text.str.contains(r"^[-+]?[0-9]+$")
            text = where(rewritten, number_text(numbers), text)
        flags = looked_up(text, {"true": 1.0, "false": 0.0}, pl.Float64)
        if flags.is_not_null().any():
            text = where(flags.is_null(), text, (flags == 1).cast(pl.String))
        return text, numbers.fill_null(flags)

    def _column(self, cells: ColumnCells, *, labels: bool) -> NumberColumn:
        key = (cells.name, labels)
        if key not in self._columns:
            self._columns[key] = NumberColumn(self.reading, labels=labels)
        return self._columns[key]
