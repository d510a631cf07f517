"""Finding the table in a grid of text, such as a CSV file or a sheet, among titles and totals."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from selpred.errors import InputError, counted, quoted
from selpred.ingest import fields
from selpred.ingest.formats.table import Chunk, SourceTable
from selpred.ingest.options import IngestOptions

# How many rows that hold anything are searched for the header.
HEAD_ROWS = 60
# Each column of a chunk has a fixed cost, which a few rows of a wide table would not repay.
_WIDE, _LEAST_CELLS = 200, 3_000_000

Row = tuple[int, list[str]]

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?%?", re.IGNORECASE)
_FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?|[-+]?\de-\d+", re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|overall):?")


@dataclass(frozen=True, order=True)
class Header:
    """The row that names the columns. Of two readings of a file, the greater is the likelier."""

    known_names: int
    width: int
    # Its position among the rows; -1 for bare values.
    index: int


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def known_names(options: IngestOptions) -> set[str]:
    """The names that show a row to be the header."""
    given = [*options.run_by, *options.tag, *(c for cs in options.map.values() for c in cs)]
    parts = {fields.folded(part) for name in given for part in (name, *name.split(","))}
    return {"confidence", *fields.names_of(fields.OUTCOME_FIELDS), *parts}


def find_header(rows: Sequence[Row], known: set[str]) -> Header:
    """The first row with the most known names; failing that, the first as wide as the table."""
    filled = [list(filter(None, map(str.strip, cells))) for _, cells in rows]
    if not filled:
        return Header(0, 0, -1)
    usual = Counter(map(len, filled)).most_common(1)[0][0]
    # As numpy.savetxt writes a matrix. Whole numbers may be the names that pandas gives columns.
    if len(filled[0]) == usual > 1 and all(map(_FRACTION.fullmatch, filled[0])):
        return Header(0, usual, -1)
    candidates = []
    for index, cells in enumerate(filled):
        hits = len(known.intersection(map(fields.folded, cells)))
        has_number = any(map(_NUMBER.fullmatch, cells))
        if hits > has_number or (len(cells) >= usual and not has_number):
            candidates.append((hits, min(len(cells), usual), -index))
        # Below a header, a row of data could win only by chance.
        best = max(candidates, default=(0, 0, 0))
        if has_number and len(cells) >= usual and best[0] and best[1] == usual:
            break
    if not candidates:
        return Header(0, usual, -1 if usual == 1 else 0)
    hits, _, position = max(candidates)
    if not hits:
        position = -next(i for i, cells in enumerate(filled) if len(cells) >= usual)
        if usual == 1 and _NUMBER.fullmatch(filled[0][0]):
            return Header(0, 1, -1)
    return Header(hits, len(filled[-position]), -position)


def column_names(table: SourceTable, rows: Sequence[Row], header: Header) -> list[str]:
    """The header's names. A nameless column is called as pandas calls it."""
    if header.index < 0:
        table.check_width(header.width)
        return [f"column_{n}" for n in range(header.width)] if header.width > 1 else ["value"]
    place, cells = rows[header.index]
    table.check_width(len(cells))
    if header.index:
        table.notes["title"] = (
            f"{table.name}: the header is on {table.place_unit} {place}; skipped "
            f"{counted(header.index, 'title row')} above it."
        )
    names = [
        fields.literal_name(cell.strip()) or f"Unnamed: {index}" for index, cell in enumerate(cells)
    ]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(
                f"{table.where(place)}: {count} columns are named {quoted(name)}.",
                "Rename or remove all but one.",
            )
    return names


def is_total(cells: Sequence[str | None]) -> bool:
    """Whether a row is a word such as "Total" and then nothing but numbers."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    labelled = bool(filled) and bool(_TOTAL.fullmatch(filled[0].lower()))
    return labelled and all(_NUMBER.fullmatch(re.sub(r"\s", "", cell)) for cell in filled[1:])


def as_chunk(rows: Sequence[Row], names: list[str]) -> Chunk:
    """Rows that all have a cell for each name."""
    columns = zip(*(cells for _, cells in rows), strict=True) if rows else [()] * len(names)
    frame = pl.DataFrame([pl.Series(n, c, pl.String) for n, c in zip(names, columns, strict=True)])
    return Chunk(frame, pl.Series([place for place, _ in rows], dtype=pl.Int64))


def tidied(table: SourceTable, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The chunks without blank rows, repeats of the header, and totals at the end."""
    held, alone = None, True
    for chunk in map(_data_rows, chunks):
        if not chunk.frame.height:
            continue
        if held is not None and _is_too_short(held.frame):
            held = Chunk(held.frame.vstack(chunk.frame), pl.concat([held.places, chunk.places]))
            continue
        if held is not None:
            alone = False
            yield held
        held = chunk
    if held is not None:
        yield _without_totals(table, held, alone)


def _is_too_short(frame: pl.DataFrame) -> bool:
    is_small = frame.height * frame.width < _LEAST_CELLS
    return frame.width > _WIDE and is_small and frame.estimated_size() < 10 * _LEAST_CELLS


def _data_rows(chunk: Chunk) -> Chunk:
    frame = chunk.frame
    numbered = not frame.to_series().cast(pl.Int64, strict=False).has_nulls()
    if numbered and not is_number(frame.columns[0]):
        return chunk
    first = pl.nth(0).fill_null("").str.strip_chars()
    if not frame.select(first.is_in(["", frame.columns[0]]).any()).item():
        return chunk
    cells = [pl.nth(i).fill_null("").str.strip_chars() for i in range(frame.width)]
    skipped = pl.all_horizontal(cell == "" for cell in cells)
    if frame.width > 1:
        skipped |= pl.all_horizontal(c == n for c, n in zip(cells, frame.columns, strict=True))
    return chunk.filter(~frame.select(skipped).to_series())


def _without_totals(table: SourceTable, chunk: Chunk, alone: bool) -> Chunk:
    frame, end = chunk.frame, chunk.frame.height
    while end > max(int(alone), frame.height - 3) and is_total(frame.row(end - 1)):
        end -= 1
    # "mean" can be an item's id, and "total" a label, so the word alone is not enough.
    while end < frame.height and not _sums_up(frame.row(end), frame.head(end), alone):
        end += 1
    if end == frame.height:
        return chunk
    table.notes["total"] = f"{table.where(chunk.places[end])}: skipped the totals from here on."
    return Chunk(frame.head(end), chunk.places.head(end))


def _sums_up(row: Sequence[str | None], above: pl.DataFrame, alone: bool) -> bool:
    for cell, column in zip(row, above, strict=True):
        text = (cell or "").strip()
        values = column.fill_null("").str.strip_chars()
        if not text and (values != "").all():
            return True
        if _TOTAL.fullmatch(text.lower()):
            if (values == text).any():
                return False
            continue
        both = pl.concat([values, pl.Series([text])]).str.replace(",", ".")
        *numbers, total = both.cast(pl.Float64, strict=False).to_list()
        numbers = [n for n in numbers if n is not None and math.isfinite(n)]
        if total is not None and numbers and total not in numbers:
            added = math.fsum(numbers)
            if total > max(numbers) and (not alone or math.isclose(total, added, rel_tol=1e-3)):
                return True
            whole = all(number.is_integer() for number in numbers)
            if whole and math.isclose(total, added / len(numbers), rel_tol=1e-2):
                return True
    return False
