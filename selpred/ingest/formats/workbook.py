"""One sheet of an xlsx workbook, as a grid of text."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time
from itertools import chain, islice
from typing import Any

from selpred.errors import InputError, SelpredError, listing, quoted, suggestion
from selpred.ingest import limits
from selpred.ingest.formats import grid
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable
from selpred.ingest.options import IngestOptions

_ROWS = 10_000
_LAST_ROW = 1 << 20


def workbook_table(source: Source, options: IngestOptions) -> SourceTable:
    def read(table: SourceTable) -> Iterator[Chunk]:
        return grid.tidied(table, _chunks(table, source, options))

    return SourceTable(source.name, source.stem, "xlsx", read, place_unit="row", untyped=True)


def _chunks(table: SourceTable, source: Source, options: IngestOptions) -> Iterator[Chunk]:
    import openpyxl

    with source.open() as stream:
        file = io.BytesIO(stream.read(limits.MAX_WORKBOOK_BYTES)) if source.gzipped else stream
        with _reading(source):
            _check_archive(source, file)
            values, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=cached, keep_links=False)
                for cached in (True, False)
            )
            known = grid.known_names(options)
            sheet = _chosen_sheet(table, values, known, options.sheet)
            rows = _rows(table, sheet, formulas[sheet.title])
            head = list(islice(rows, grid.HEAD_ROWS))
        if not head:
            return
        header = grid.find_header(head, known)
        names = grid.column_names(table, head, header)
        body = chain(head[header.index + 1 :], rows)
        while True:
            with _reading(source):
                batch = list(islice(body, _ROWS))
            if not batch:
                return
            width = max(len(cells) for _, cells in batch)
            table.check_width(width)
            names += [f"Unnamed: {index}" for index in range(len(names), width)]
            padded = [(place, cells + [""] * (len(names) - len(cells))) for place, cells in batch]
            yield grid.as_chunk(padded, names)


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # They are about styles and extensions, which hold no data.
            warnings.simplefilter("ignore")
            yield
    except SelpredError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(
            f"{source.name} is damaged or cut off ({quoted(error)}).",
            "Copy it again, or open it and save it as xlsx or CSV.",
        ) from None


def _check_archive(source: Source, file: Any) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise InputError(
            f"{source.name} is a zip archive, but neither an xlsx workbook nor a known log.",
            "Unpack it, or save its table as xlsx, CSV or .npy.",
        )
    allowed = min(limits.MAX_WORKBOOK_BYTES, limits.allowed_expansion(source.size))
    if sum(member.file_size for member in members) > allowed:
        raise InputError(
            f"{source.name} unpacks to more than {allowed // limits.MIB:,} MiB, the limit for it.",
            "Save the sheet as CSV.",
        )


def _chosen_sheet(table: SourceTable, book: Any, known: set[str], wanted: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        for title, sheet in sheets.items():
            if title.strip().casefold() == wanted.strip().casefold():
                return sheet
        raise InputError(
            f"{table.name} has no sheet {quoted(wanted)}.", suggestion(wanted, sheets, "Sheets")
        )
    headers = {
        title: grid.find_header(list(islice(_rows(table, sheet), grid.HEAD_ROWS)), known)
        for title, sheet in sheets.items()
    }
    best = max(headers, key=lambda title: (headers[title].known_names, headers[title].width))
    tables = [title for title, header in headers.items() if header.known_names >= 2]
    if len(tables) > 1:
        raise InputError(
            f"{table.name} has a table on several sheets: {listing(tables)}.",
            "Choose one with --sheet.",
        )
    if len(sheets) > 1:
        table.notes["sheet"] = f"{table.name}: read the sheet {quoted(best)} only."
    return sheets[best]


def _rows(table: SourceTable, sheet: Any, formulas: Any = None) -> Iterator[grid.Row]:
    """The rows that hold anything, with their numbers."""
    # Some programs state a wrong size, which would hide the rows beyond it.
    sheet.reset_dimensions()
    written: Iterator[tuple[int, Any]] = iter(())
    if formulas is not None:
        formulas.reset_dimensions()
        written = enumerate(formulas.iter_rows(), 1)
    for place, cells in enumerate(islice(sheet.iter_rows(), _LAST_ROW), 1):
        # A formula that no spreadsheet has computed reads as an empty cell, which it is not.
        gaps = [c for c in cells if c.value is None and c.data_type == "n" and hasattr(c, "row")]
        if gaps:
            twins = next((row for number, row in written if number == place), ())
            for gap in gaps if twins else ():
                if twins[gap.column - 1].data_type == "f":
                    raise InputError(
                        f"{table.where(place)}: the formula in {gap.coordinate} has no value.",
                        "Open the workbook in a spreadsheet program and save it again.",
                    )
        texts = [_text(cell.value) for cell in cells]
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            yield place, texts


def _text(value: object) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A number cell is never ambiguous, but 1.234 as text would be beside decimal commas.
        return text + "0" if text[-4:-3] == "." and text[0] != "0" and "e" not in text else text
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)
