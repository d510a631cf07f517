"""What the user gave to import (paths, folders, standard input, frames) as sources and tables."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeGuard

from selpred.errors import InputError, UsageError
from selpred.ingest.formats import shards
from selpred.ingest.formats.frames import memory_table
from selpred.ingest.formats.sources import STDIN, Source
from selpred.ingest.formats.table import Chunk, SourceTable
from selpred.ingest.formats.tables import table_of
from selpred.ingest.options import IngestOptions
from selpred.store.readings import FIRST_RULES

Input = Source | SourceTable

# The files of a folder that are imported.
_SUFFIXES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather"),
    *(".xlsx", ".npz", ".eval"),
)


def opened(given: Sequence[object], options: IngestOptions, stack: ExitStack) -> list[Input]:
    """A source per file, closed with `stack`, and a table per frame. A file counts once."""
    if not given:
        raise UsageError("there is nothing to import.", "Name a file, or - for standard input.")
    inputs: list[Input] = []
    seen = set()
    for entry in given:
        if not is_path(entry):
            number = f" {len(inputs) + 1}" if len(given) > 1 else ""
            inputs.append(memory_table(entry, f"the table{number}", f"table{number.strip()}"))
            continue
        typed, sources = os.fspath(entry), []
        for name in _files(typed, options.name_pattern):
            identity = name if name == STDIN else os.path.realpath(name)
            if identity not in seen:
                seen.add(identity)
                sources.append(source := Source(name, encoding=options.encoding))
                source.found_in = None if name == typed else typed
                stack.callback(source.close)
        whole = _partitioned(typed, sources, options)
        inputs += [whole] if whole else sources
    return inputs


def is_path(entry: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(entry, str | os.PathLike)


def _partitioned(name: str, sources: list[Source], options: IngestOptions) -> SourceTable | None:
    """The one table that a folder is, if pandas, Dask, Spark or DuckDB wrote it in parts."""
    folder = Path(name).expanduser()
    if options.name_pattern or not sources or not os.path.isdir(folder):  # noqa: PTH112
        return None
    keys = shards.partition_keys([s.path.relative_to(folder) for s in sources if s.path])
    if keys is None:
        return None
    stem = re.sub(r"\.(parquet|csv|arrow|feather)$", "", folder.resolve().name)
    tables = [as_table(source, options) for source in sources]
    return shards.concatenated(name, stem, tables, keys, options)


def as_table(given: Input, options: IngestOptions) -> SourceTable:
    table = given if isinstance(given, SourceTable) else table_of(given, options)
    table.rounds_floats = options.like is None or options.like.rules > FIRST_RULES
    if isinstance(given, SourceTable):
        return table
    read = table.read

    def noting_encoding(table: SourceTable) -> Iterator[Chunk]:
        yield from read(table)
        if given.encoding == "cp1252" and not options.encoding:
            table.notes["encoding"] = (
                f"{given.name} is not UTF-8, and was read as Windows-1252. If its accents look "
                "wrong, pass --encoding."
            )

    table.read = noting_encoding
    return table


def _files(name: str, pattern: str | None) -> Iterator[str]:
    path = Path(name).expanduser()
    if name != STDIN and os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises on long names)
        found = [str(file) for file in path.rglob("*") if _is_data(file, path, pattern)]
        if not found and pattern:
            raise shards.unmatched(f"any file in {name}", pattern)
        if not found:
            raise InputError(f"the folder {name} holds no table or log.", "Name a file.")
        yield from sorted(found, key=_in_order)
    elif not os.path.lexists(path) and "*" in name:
        # Python callers, and the shells of Windows, pass a pattern as it is.
        yield from sorted(glob.glob(str(path)), key=_in_order) or [name]  # noqa: PTH207
    else:
        yield name


def _in_order(name: str) -> str:
    """A key that puts part.2 before part.10."""
    return re.sub(r"(?<=part[-._])\d+", lambda number: number[0].zfill(12), name)


def _is_data(file: Path, folder: Path, pattern: str | None) -> bool:
    hidden = any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
    name = file.name.lower().removesuffix(".gz")
    wanted = shards.name_keys(file, pattern) if pattern else name.endswith(_SUFFIXES)
    return bool(wanted) and not hidden and not name.endswith(".reads.jsonl") and file.is_file()
