"""What the user gave to import (paths, folders, standard input, frames) as sources and tables."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from selpred.errors import InputError, UsageError
from selpred.ingest.formats.columnar import memory_table
from selpred.ingest.formats.sources import STDIN, Source
from selpred.ingest.formats.table import Chunk, Table
from selpred.ingest.formats.tables import table_of
from selpred.ingest.options import IngestOptions

Input = Source | Table

# The files of a folder that are imported.
_SUFFIXES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather"),
    *(".xlsx", ".eval"),
)


def opened(given: Sequence[object], options: IngestOptions, stack: ExitStack) -> list[Input]:
    """A source per file, closed with `stack`, and a table per frame. A file counts once."""
    if not given:
        raise UsageError("there is nothing to import.", "Name a file, or - for standard input.")
    inputs: list[Input] = []
    seen = set()
    for entry in given:
        if not isinstance(entry, str | os.PathLike):
            number = f" {len(inputs) + 1}" if len(given) > 1 else ""
            inputs.append(memory_table(entry, f"the table{number}", f"table{number.strip()}"))
            continue
        for name in _files(os.fspath(entry)):
            identity = name if name == STDIN else os.path.realpath(name)
            if identity not in seen:
                seen.add(identity)
                inputs.append(source := Source(name, encoding=options.encoding))
                stack.callback(source.close)
    return inputs


def as_table(given: Input, options: IngestOptions) -> Table:
    if isinstance(given, Table):
        return given
    table = table_of(given, options)
    read = table.read

    def noting_encoding(table: Table) -> Iterator[Chunk]:
        yield from read(table)
        if given.encoding == "cp1252" and not options.encoding:
            table.notes["encoding"] = (
                f"{given.name} is not UTF-8, and was read as Windows-1252. If its accents look "
                "wrong, pass --encoding."
            )

    table.read = noting_encoding
    return table


def _files(name: str) -> Iterator[str]:
    path = Path(name).expanduser()
    if name != STDIN and os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises on long names)
        found = sorted(str(file) for file in path.rglob("*") if _is_data(file, path))
        if not found:
            raise InputError(f"the folder {name} holds no table or log.", "Name a file.")
        yield from found
    elif not os.path.lexists(path) and "*" in name:
        # Python callers and some shells pass a pattern as it is.
        yield from sorted(glob.glob(str(path))) or [name]  # noqa: PTH207
    else:
        yield name


def _is_data(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
    name = file.name.lower().removesuffix(".gz")
    own = name.endswith(".reads.jsonl")
    return name.endswith(_SUFFIXES) and not hidden and not own and file.is_file()
