"""Delimited text. A block that is provably regular goes to polars, any other to `csv`."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import polars as pl

from selpred.errors import InputError, counted
from selpred.ingest import limits
from selpred.ingest.formats import grid
from selpred.ingest.formats.lines import count_byte, line_blocks, too_long
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable, counting
from selpred.ingest.options import IngestOptions

_SEPARATORS = ",\t;| "
_HEAD_BYTES = 1 << 18
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
# Past this many columns, the pattern that proves a quoted block regular costs too much.
_MAX_PATTERN_COLUMNS = 200

Blocks = Iterator[tuple[int, bytes]]
_Layout = tuple[str, list[grid.Row], list[int], grid.Header]


def delimited_table(source: Source, options: IngestOptions) -> SourceTable:
    def read(table: SourceTable) -> Iterator[Chunk]:
        return grid.tidied(table, _chunks(table, source, options))

    return SourceTable(source.name, source.stem, "csv", read, untyped=True)


def _chunks(table: SourceTable, source: Source, options: IngestOptions) -> Iterator[Chunk]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    blocks = line_blocks(source)
    _, start = next(blocks, (1, b""))
    head = start[: start.find(b"\n", _HEAD_BYTES) + 1 or None].decode()
    if "\0" in head[:200].partition("\n")[0]:
        raise InputError(
            f"{table.name} is not a table or a log in any format that selpred reads.",
            "Save it as CSV, JSON, JSONL, Parquet, Arrow or xlsx.",
        )
    separator, rows, ends, header = _layout(head, options)
    if not rows:
        return
    if _has_row_names(head, separator, rows, header):
        rows[0] = (rows[0][0], ["", *rows[0][1]])
    names = grid.column_names(table, rows, header)
    table.format = "tsv" if separator == "\t" else "csv"
    skipped = ends[header.index] if header.index >= 0 else 0
    blocks = chain([(skipped + 1, b"".join(start.split(b"\n", skipped)[skipped:]))], blocks)
    del start
    for line, block in blocks:
        frame = _regular(block, separator, names)
        if frame is not None:
            yield Chunk(frame, counting(line, frame.height))
            continue
        records = _records(table, line, block, blocks, separator)
        fitting = _fitting(table, records, names)
        while batch := list(islice(fitting, limits.BATCH_ROWS)):
            yield grid.as_chunk(batch, names)


def _layout(head: str, options: IngestOptions) -> _Layout:
    """The separator, the first rows with the line that each ends on, and the header."""
    hint = _EXCEL_HINT.match(head.partition("\n")[0])
    stated = hint[1] if hint and hint[1].isascii() and hint[1] != '"' else None
    known = grid.known_names(options)
    readings: list[_Layout] = []
    for separator in options.separator or stated or _SEPARATORS:
        if readings and separator not in head:
            continue
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        rows, ends, line = list[grid.Row](), [], 1
        with suppress(csv.Error):
            for cells in reader:
                if "".join(cells).strip() and not _is_remark(cells, line == 1 and bool(hint)):
                    rows.append((line, cells))
                    ends.append(reader.line_num)
                line = reader.line_num + 1
                if len(rows) == grid.HEAD_ROWS:
                    break
        if separator == " ":
            rows = _aligned(rows)
        header = grid.find_header(rows, known)
        # Spaces are in so much text that they must prove themselves.
        if separator != " " or not readings or _divides(rows, header, readings):
            readings.append((separator, rows, ends, header))
    return max(readings, key=lambda reading: (reading[3].known_names, reading[3].width))


def _aligned(rows: list[grid.Row]) -> list[grid.Row]:
    """Rows without the padding at their ends, or the # that numpy.savetxt puts before a header."""
    rows = [(line, cells[: len(cells) - (not cells[-1])]) for line, cells in rows]
    return [(line, cells[cells[:1] == ["#"] and len(cells) > 1 :]) for line, cells in rows]


def _divides(rows: list[grid.Row], header: grid.Header, others: list[_Layout]) -> bool:
    """Whether spaces divide the rows into columns, where no other separator does."""
    for _, theirs, _, other in others:
        # A decimal comma divides the rows too, but not their header.
        if other.width > 1 and (len(theirs[0][1]) > 1 or other.known_names):
            return False
    body = [cells for _, cells in rows[header.index + 1 :]]
    if header.known_names > 1:
        return True
    if header.width < 2 or any(other.known_names for *_, other in others):
        return False
    even = {len(cells) for cells in body} in ({header.width}, {header.width + 1})
    numeric = even and any(all(map(grid.is_number, cells)) for cells in zip(*body, strict=True))
    return numeric and (header.index < 0 or not any(map(grid.is_number, rows[header.index][1])))


def _has_row_names(head: str, separator: str, rows: list[grid.Row], header: grid.Header) -> bool:
    """Whether this is from R's write.table, whose header has no cell above the row numbers."""
    lines, width = head.split("\n", len(rows))[1 : len(rows)], len(rows[0][1])
    if separator == " " and header.index == 0:
        # So too from pandas' to_string, and from R without quotation marks.
        labels = {cells[0] for _, cells in rows[1:] if len(cells) == width + 1}
        return len(labels) == len(rows) - 1 > 0 and all(map(str.isdecimal, labels))
    # R quotes row numbers but no other number, so a file that quotes every cell is not its own.
    numbered = re.compile(rf'"\d+"{re.escape(separator)}')
    return (
        header.index == 0
        and {len(cells) for _, cells in rows[1:]} == {width + 1}
        and any(cells[-1] for _, cells in rows[1:])
        and all(map(numbered.match, lines))
        and any(line.count(f'"{separator}"') < width for line in lines)
        # There, a decimal comma could make the extra cell.
        and separator != ","
    )


def _is_remark(cells: list[str], is_hint: bool = False) -> bool:
    return is_hint or (len(cells) == 1 and cells[0].startswith("```"))


def _regular(block: bytes, separator: str, names: list[str]) -> pl.DataFrame | None:
    """The block's cells, if each of its lines is exactly one whole record."""
    lines, gaps = count_byte(block, "\n"), len(names) - 1
    if not lines or not gaps or block.startswith(b"\xef\xbb\xbf"):
        return None
    if separator == " " and (block[:1] == b" " or any(s in block for s in (b"  ", b" \n", b"\n "))):
        return None
    if b'"' in block:
        gap = f"\\x{ord(separator):02x}"
        cell = f'(?:"(?:[^"\\n]|"")*"|[^"{gap}\\n]*)'
        pattern = f"\\A(?:{cell}(?:{gap}{cell}){{{gaps}}}\\n)*\\z"
        text = pl.Series([block]).cast(pl.String)
        if gaps > _MAX_PATTERN_COLUMNS or not text.str.contains(pattern).item():
            return None
    # polars refuses a line with too many cells, so with this total none has too few.
    elif count_byte(block, separator) != lines * gaps:
        return None
    # The header keeps polars from taking a block's first bytes for the mark of a compression.
    header = separator.join(f"c{index}" for index in range(len(names))).encode() + b"\n"
    try:
        frame = pl.read_csv(header + block, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if frame.shape != (lines, len(names)):
        return None
    frame.columns = names
    return frame


def _records(
    table: SourceTable, first: int, block: bytes, following: Blocks, separator: str
) -> Iterator[grid.Row]:
    """The block's records. One that runs past its end draws in the next block."""
    line, given = first, 0

    def lines(block: bytes | None) -> Iterator[str]:
        nonlocal given
        while block is not None:
            for text in io.StringIO(block.decode()):
                # A space after a record's last quotation mark is not worth refusing a file for.
                padded = text.endswith('" \n') and first + given == line and not text.count('"') % 2
                given += 1
                yield text[:-2] + "\n" if padded else text
            block = None if first + given == line else next(following, (0, None))[1]

    reader = csv.reader(lines(block), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place, line = line, first + given
            yield place, cells
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(table.name, line) from None
        if "end of data" in str(error):
            raise InputError(
                f"{table.where(line)}: a quotation mark opens here and never closes.",
                "Close it, or copy the file again if it was cut off.",
            ) from None
        raise InputError(
            f"{table.where(line)}: text follows the quotation mark that closes a cell.",
            'Quote the whole cell, and double any " inside it.',
        ) from None


def _fitting(
    table: SourceTable, records: Iterator[grid.Row], names: list[str]
) -> Iterator[grid.Row]:
    """The records that hold anything, each with one cell per column."""
    width = len(names)
    named = max((i + 1 for i, n in enumerate(names) if n != f"Unnamed: {i}"), default=width)
    for place, cells in records:
        if len(cells) == width and not _is_remark(cells):
            yield place, cells
        elif not "".join(cells).strip() or _is_remark(cells):
            continue
        elif (len(cells) >= named or grid.is_total(cells)) and not "".join(cells[width:]).strip():
            yield place, (cells + [""] * width)[:width]
        else:
            raise InputError(
                f"{table.where(place)}: this row has {counted(len(cells), 'cell')}, "
                f"but the header has {width}.",
                "Quote any cell that holds the separator or a decimal comma, or name the "
                "separator with --separator. From R, write it with row.names = FALSE."
                if len(cells) > width
                else "Complete or remove the row, or copy the file again if it was cut off.",
            )
