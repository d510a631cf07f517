"""Cells as numbers, however people write them: 0.85, 0,85, 85%, 1 234,5."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from selpred.errors import InputError
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_text, lowered, where
from selpred.ingest.formats.table import ColumnCells, nulls

_EXPONENT = r"(?:e[-+]?\d+)?"
_PLAIN = rf"^[-+]?(?:\d+{_EXPONENT}|inf|infinity)$"
# The ways to write a number whose decimal mark is the key.
_WRITTEN = {
    ".": rf"^[-+]?(?:\d*\.\d+|\d+\.|[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d*)?){_EXPONENT}$",
    ",": rf"^[-+]?(?:\d*,\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+(?:,\d*)?){_EXPONENT}$",
}
_SPACED = r"^[-+]?[1-9]\d{0,2}(?:[ '\u2019]\d{3})+(?:[.,]\d*)?$"
_EITHER_WITH_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_GLANCE_ROWS, _PROBE_ROWS = 8, 200


class NumberColumn:
    """Reads one column's numbers. "1,234" takes its meaning from the column, or else the table.

    Among `labels`, a cell that is not surely a number is simply text.
    """

    def __init__(self, reading: ReadContext, *, labels: bool = False) -> None:
        self._reading = reading
        self._labels = labels
        self._marks: set[str] = set()
        # The marks by which cells that could be read either way were read in this pass.
        self._assumed: set[str | None] = set()
        self._commas_allowed: set[bool] = set()
        self._doubt: str | None = None
        self._percent = False
        self._beyond_one: str | None = None

    def read(self, cells: ColumnCells, remedy: str) -> pl.Series:
        """Finite floats, or null for no value. Anything else is refused."""
        if (numbers := self.read_plain(cells)) is not None:
            return numbers
        numbers, other = self.parse(cells)
        cells.refuse(other, "is not a number", remedy)
        return finite(cells, numbers)

    def read_plain(self, cells: ColumnCells) -> pl.Series | None:
        """`read`, if every cell is a finite number as programs write them, and else None.

        It runs no polars expression, each of which costs as much as reading 10,000 cells.
        """
        values = cells.values
        numbers = None if self._reading.options.missing else plain_floats(values)
        if numbers is None or values.dtype != pl.String:
            return numbers
        if not self._points_are_decimal(values):
            return None
        if not self._labels and self._beyond_one is None:
            large = np.abs(numbers.to_numpy()) > 1
            if large.any():
                self._beyond_one = cells.first(pl.Series(large))
        return numbers

    def parse(self, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
        """The numbers, and a mask of the cells that hold something else."""
        values = cells.values
        none = pl.repeat(False, len(values), eager=True)
        if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
            numbers = values.cast(pl.Float64).fill_nan(None)
            if self._reading.options.missing and self._reading.guesses:
                numbers = where(self._reading.found_missing(as_text(cells)), None, numbers)
            return numbers, none
        if values.dtype.is_nested():
            return nulls(len(values), pl.Float64), values.is_not_null()
        text = values if values.dtype == pl.String else as_text(cells)
        numbers = text.cast(pl.Float64, strict=False)
        plain = numbers.null_count() == text.null_count()
        if plain and self._points_are_decimal(text) and not self._reading.options.missing:
            other = none
        else:
            numbers, other = self._parse_written(cells)
        if not self._labels and self._beyond_one is None:
            large = numbers.abs() > 1
            if large.any() and (large := large & ~text.str.contains("[%\uff05]")).any():
                self._beyond_one = cells.first(large)
        return numbers.fill_nan(None), other

    def settle(self) -> None:
        """After a pass: ask for another if a guess was wrong, and refuse what stays in doubt."""
        mark, assumed, allowed = self._mark(), self._assumed, self._commas_allowed
        self._assumed, self._commas_allowed = set(), set()
        if mark is None and self._doubt and not self._labels:
            raise InputError(
                f"{self._doubt} could have a decimal mark or a thousands separator.",
                "Say which is the decimal mark, with --decimal , or --decimal .",
            )
        if self._percent and self._beyond_one:
            raise InputError(
                f"{self._beyond_one} has no % sign, though other cells of its column have.",
                "Write them all as percentages, or none.",
            )
        wrong = {used or "." for used in assumed} - {mark or "."}
        if wrong or (self._doubt and assumed - {mark}) or allowed - {self._allows_commas()}:
            self._reading.stale = True

    def _mark(self) -> str | None:
        if self._reading.options.decimal:
            return self._reading.options.decimal
        marks = self._marks or self._reading.decimal_marks
        return next(iter(marks)) if len(marks) == 1 else None

    def _allows_commas(self) -> bool:
        """Beside decimal points, the label "1,2" is two choices and not a number."""
        stated = self._reading.options.decimal
        return stated == "," if stated else "." not in self._reading.decimal_marks

    def _learn(self, mark: str) -> None:
        self._marks.add(mark)
        if not self._labels:
            self._reading.decimal_marks.add(mark)

    def _points_are_decimal(self, text: pl.Series) -> bool:
        """Whether plain numbers can be taken as they are, with no "1.234" in doubt."""
        if self._marks == {"."} and self._mark() == ".":
            return True
        pointed = [cell for cell in text.slice(0, _GLANCE_ROWS).to_list() if cell and "." in cell]
        if all(map(_EITHER_WITH_POINT.fullmatch, pointed)):
            pointed = text.filter(text.str.contains(".", literal=True)).head(_PROBE_ROWS).to_list()
        if not pointed:
            return True
        if not all(map(_EITHER_WITH_POINT.fullmatch, pointed)):
            self._learn(".")
        return self._marks == {"."} and self._mark() == "."

    def _parse_written(self, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
        text = as_text(cells)
        distinct = text.drop_nulls().unique()
        if distinct.is_empty():
            return nulls(len(text), pl.Float64), text.is_not_null()
        word = lowered(distinct).str.replace_all("[\u2212\u2013]", "-")
        blank = word.is_in(list(fields.BLANK_WORDS))
        blank |= self._reading.found_missing(distinct)
        percent = word.str.ends_with("%")
        word = word.str.replace(r"\s*%$", "")
        word = where(word.str.contains(_SPACED), word.str.replace_all(r"[ '\u2019]", ""), word)
        point, comma = (word.str.contains(_WRITTEN[mark]) for mark in ".,")
        either = point & comma
        if self._labels and (comma & ~point).any():
            self._commas_allowed.add(self._allows_commas())
            if not self._allows_commas():
                comma = either
        for mark, shown in ((".", point & ~comma), (",", comma & ~point)):
            if shown.any():
                self._learn(mark)
        if either.any():
            chosen = self._mark()
            self._assumed.add(chosen)
            # With nothing to the contrary, a point is a decimal point.
            doubtful = either if "," in self._marks else either & word.str.contains(",")
            if self._doubt is None and doubtful.any():
                self._doubt = cells.first(text.is_in(distinct.filter(doubtful).implode()))
            comma &= ~either | (chosen == ",")
            if chosen is None and self._labels:
                point &= ~doubtful
        digits = where(
            comma,
            word.str.replace_all(".", "", literal=True).str.replace(",", "."),
            word.str.replace_all(",", ""),
        )
        is_number = (point | comma | word.str.contains(_PLAIN)) & ~blank
        # Shifting the exponent keeps 7% the very float that 0.07 is.
        numbers = where(percent, digits + "e-2", digits).cast(pl.Float64, strict=False)
        numbers = where(is_number, numbers, None)
        self._percent |= not self._labels and bool((percent & is_number).any())
        other = distinct.filter(numbers.is_null() & ~blank)
        parsed = text.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)
        return parsed, text.is_in(other.implode()).fill_null(False)


def plain_floats(values: pl.Series) -> pl.Series | None:
    """The cells as floats, if each is null or a finite number."""
    if not (values.dtype == pl.String or values.dtype.is_numeric()):
        return None
    numbers = values.cast(pl.Float64, strict=False)
    known = np.count_nonzero(np.isfinite(numbers.to_numpy()))
    return numbers if known == len(values) - values.null_count() else None


def finite(cells: ColumnCells, numbers: pl.Series) -> pl.Series:
    cells.refuse(
        numbers.is_infinite(),
        "is infinite",
        "Write a finite number, or leave the cell empty for no value.",
    )
    return numbers
