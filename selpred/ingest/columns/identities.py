"""The fields that say which outcome a row is: item, repeat, group and split."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_key, as_text, as_words, joined_key, looked_up, where
from selpred.ingest.cells.whole_numbers import all_whole
from selpred.ingest.formats.table import ColumnCells


def identities(
    reading: ReadContext, given: Mapping[str, list[ColumnCells]], *, numbers: bool = False
) -> dict[str, pl.Series]:
    """Those of the four fields that the table has. With `numbers`, a key need not be text."""
    columns = {}
    for name in ("item", "group") if numbers and not reading.options.missing else ():
        cells = given.get(name, [])
        if len(cells) == 1 and (whole := all_whole(cells[0].values)) is not None:
            columns[name] = whole
    if "item" in given and "item" not in columns:
        columns["item"] = as_key(
            given["item"], "Give the row an id, or remove it if it is one of units or notes."
        )
    if "repeat" in given:
        columns["repeat"] = _repeats(given["repeat"][0])
    if "group" in given and "group" not in columns:
        columns["group"] = _groups(reading, given["group"], given.get("item", []))
    if "split" in given:
        columns["split"] = _splits(reading, given["split"][0])
    return columns


def _repeats(cells: ColumnCells) -> pl.Series:
    plain = cells.values.dtype.is_integer()
    numbers = (cells.values if plain else as_text(cells)).cast(pl.Float64, strict=False)
    whole = (numbers == numbers.floor()) & numbers.is_between(0, 2**31 - 1)
    cells.refuse(
        ~whole.fill_null(False),
        "is not a repeat's number",
        "Number the repeats 0, 1, 2, or make the column part of the key with --map item=A,B.",
    )
    return numbers.cast(pl.Int32)


def _groups(reading: ReadContext, columns: list[ColumnCells], key: list[ColumnCells]) -> pl.Series:
    parts = [as_words(reading, cells) for cells in columns]
    if len(parts) > 1:
        some = pl.select(
            pl.any_horizontal(pl.lit(part.is_not_null()) for part in parts)
        ).to_series()
        # In the item's key, NA is a value like any other.
        keyed = {cells.name for cells in key}
        parts = [
            where(some, as_text(cells), None) if cells.name in keyed else part
            for cells, part in zip(columns, parts, strict=True)
        ]
        for cells, part in zip(columns, parts, strict=True):
            remedy = "Fill in every part of the group, or none."
            cells.refuse(some & part.is_null(), "leaves the group incomplete", remedy)
    return joined_key(parts)


def _splits(reading: ReadContext, cells: ColumnCells) -> pl.Series:
    text = as_words(reading, cells)
    splits = looked_up(text, fields.SPLIT_WORDS, pl.String)
    cells.refuse(
        splits.is_null() & text.is_not_null(),
        "is not train, dev or test",
        f"Fix the cell, leave it empty for no split, or pass --tag {cells.name}.",
    )
    return splits
