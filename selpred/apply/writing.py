"""The decided rows of `apply`, written a few at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest.formats.lines import line_blocks
from selpred.ingest.formats.sources import Source
from selpred.policy import LOW_CONFIDENCE
from selpred.progress import progress_bar
from selpred.render import documents, files
from selpred.result import Findings

REASON, ROUTE = "na_reason", "route"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_rows(
    findings: Findings,
    parts: Iterator[pl.DataFrame],
    path: Path,
    protected: Sequence[Path],
    *,
    was_delimited: bool,
) -> None:
    """`parts` are the rows of `findings`, whose own frame need then never be in memory."""
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".jsonl", ".parquet"):
        files.write(findings, path, protected)
        return
    with files.replacing(path, protected) as partial, partial.open("wb") as file:
        parts = _shown(parts, findings.frame.height)
        if suffix == ".parquet":
            _write_parquet(findings, parts, file)
        elif suffix == ".jsonl":
            for part in parts:
                file.writelines(
                    map(_line, documents.as_dict(replace(findings, frame=part))["rows"])
                )
        else:
            for number, part in enumerate(parts):
                # Cells that were already in a spreadsheet's format pass through unescaped.
                safe = part if was_delimited else documents.spreadsheet_safe(part)
                safe.write_csv(file, separator=_SEPARATORS[suffix], include_header=not number)


def _shown(parts: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    with progress_bar("Writing", rows) as advance:
        for part in parts:
            yield part
            advance(part.height)


def _write_parquet(findings: Findings, parts: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as parquet

    empty = findings.frame.clear()
    metadata = {files.METADATA_KEY: json.dumps(documents.about(findings))}
    schema = empty.to_arrow().schema.with_metadata(metadata)
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for part in parts:
            writer.write_table(pl.concat([empty, part], how="diagonal_relaxed").to_arrow())


def write_records(
    source: Source,
    marks: Iterator[pl.DataFrame],
    prediction: str | None,
    path: Path,
    protected: Sequence[Path],
) -> None:
    """The source's own records, which keep the nesting and the types that a table would lose.

    `marks` has each record's line, whether it is refused, and its route or null.
    """
    with (
        files.replacing(path, protected) as partial,
        partial.open("wb") as file,
        progress_bar("Writing", source.size) as source.on_read,
    ):
        file.writelines(_patched(source, marks, prediction))


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _patched(
    source: Source, marks: Iterator[pl.DataFrame], prediction: str | None
) -> Iterator[bytes]:
    lines = (
        numbered
        for first, block in line_blocks(source)
        for numbered in enumerate(block.split(b"\n")[:-1], start=first)
    )
    for part in marks:
        for number, refused, route in part.iter_rows():
            # Past blank lines. A line that was taken already held two records.
            line = next((text for at, text in lines if at == number), b"")
            try:
                record = json.loads(line)
                record.setdefault(REASON, None)
            except (ValueError, AttributeError):
                raise InputError(
                    f"{source.name}, line {number}: this is not exactly one JSON object.",
                    "Fix the line, or write another format.",
                ) from None
            if route is not None:
                record[ROUTE] = route
            if refused:
                record[REASON] = LOW_CONFIDENCE
                if prediction is not None and not _cleared(record, prediction):
                    raise InputError(
                        f"{source.name}, line {number}: {quoted(prediction)} can't be made null.",
                        "Give the prediction a plain key, or write another format.",
                    )
            yield _line(record)


def _cleared(record: dict[str, Any], path: str) -> bool:
    """Set the value at a dotted path to null, and say whether there was one."""
    if path in record:
        record[path] = None
        return True
    return any(
        isinstance(inner, dict)
        and path.startswith(f"{key}.")
        and _cleared(inner, path[len(key) + 1 :])
        for key, inner in record.items()
    )
