"""Human labels out of a chunk: from a column of labels, a column per annotator, or lists."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest import fields
from selpred.ingest.cells.text import as_text
from selpred.ingest.cells.times import TimeColumn
from selpred.ingest.cells.values import FIX_CELL, Values
from selpred.ingest.columns.answers import Given
from selpred.ingest.columns.judges.judgements import LABELS, categories
from selpred.ingest.formats.json_columns import typed
from selpred.ingest.formats.table import ColumnCells
from selpred.roles import folded

# The annotator of a label that names none.
ANONYMOUS = "human"
# The role of the columns that each hold one annotator's labels.
BY_ANNOTATOR = "labels by annotator"
ANNOTATOR_COLUMN = re.compile(r"(annotator|rater|labell?er|human)(_?\d+|_[a-z])|human(_label)?")

_KEYS = fields.names_of(fields.LABEL_FIELDS)
_PARTS = ("annotator", "label", "time", "inclusion_prob")


class LabelCells:
    """Reads the labels of one table."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._times = TimeColumn(values.reading)

    def settle(self) -> None:
        self._times.settle()

    def read(self, given: Given) -> pl.DataFrame | None:
        """A row per label: its "row" in the chunk, and its parts. None if no column has labels."""
        shared = {name: given[name][0] for name in _PARTS if name in given}
        parts = [self._frame(shared)] if "label" in shared else []
        for cells in given.get(BY_ANNOTATOR, ()):
            name = ANONYMOUS if folded(cells.name) == "human_label" else cells.name
            parts.append(
                self._frame(shared | {"label": cells}).with_columns(annotator=pl.lit(name))
            )
        parts += [self._embedded(cells) for cells in given.get("labels", ())]
        return pl.concat(parts).drop_nulls("label") if parts else None

    def _frame(self, cells: dict[str, ColumnCells]) -> pl.DataFrame:
        columns = {"label": categories(self._values, cells["label"])}
        if "annotator" in cells:
            columns["annotator"] = as_text(cells["annotator"])
        if "time" in cells:
            columns["time"] = self._times.read(cells["time"])
        if "inclusion_prob" in cells:
            columns["inclusion_prob"] = chance = self._values.numbers(cells["inclusion_prob"])
            cells["inclusion_prob"].refuse(
                (chance <= 0) | (chance > 1), "is not above 0 and at most 1", FIX_CELL
            )
        frame = pl.DataFrame(columns).match_to_schema(
            {name: LABELS[name] for name in _PARTS}, missing_columns="insert"
        )
        return frame.with_columns(pl.col("annotator").fill_null(ANONYMOUS)).with_row_index("row")

    def _embedded(self, cells: ColumnCells) -> pl.DataFrame:
        rows, found = list[int](), {name: list[Any]() for name in _PARTS}
        for row, entries in enumerate(lists_of(cells)):
            for entry in entries:
                named = _label_parts(entry)
                if "label" not in named:
                    raise InputError(
                        f"{_place(cells, row)}: {quoted(entry)} has no outcome.",
                        'Write labels like [{"annotator": "a", "outcome": "PASS"}], or pass '
                        f"--drop {cells.name}.",
                    )
                rows.append(row)
                for name, values in found.items():
                    values.append(named.get(name))
        index = pl.Series(rows, dtype=pl.UInt32)
        parts = {
            name: ColumnCells(
                cells.table, f"{cells.name}.{name}", typed(values), cells.places[index]
            )
            for name, values in found.items()
        }
        return self._frame(parts).with_columns(row=index)


def lists_of(cells: ColumnCells) -> Iterator[list[Any]]:
    """Each cell's entries, be it a list or JSON text."""
    for row, cell in enumerate(cells.values.to_list()):
        value = cell
        if isinstance(cell, str):
            try:
                value = None if cell.strip().lower() in fields.BLANK_WORDS else json.loads(cell)
            except (ValueError, RecursionError):
                value = cell
        if not isinstance(value, list | None):
            raise InputError(
                f"{_place(cells, row)}: {quoted(cell)} is not a JSON array.",
                f"Fix the cell, or pass --drop {cells.name}.",
            )
        yield value or []


def _place(cells: ColumnCells, row: int) -> str:
    return f"{cells.table.where(cells.places[row])}, column {quoted(cells.name)}"


def _label_parts(entry: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for key, value in entry.items() if isinstance(entry, dict) else ():
        if (known := _KEYS.get(folded(key))) and named.get(known.name) is None:
            named[known.name] = value
    return named
