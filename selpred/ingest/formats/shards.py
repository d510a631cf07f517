"""Several files as one table: by --concat or --name-pattern, or as a partitioned folder."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest import fields
from selpred.ingest.formats.table import SHARD_PLACES, Chunk, SourceTable
from selpred.ingest.options import IngestOptions, name_regex

# What a file's name or folder says of all its rows.
Keys = Mapping[str, str | None]

_PARTITION = re.compile(r"([^=]+)=(.*)")
# As Dask, Spark and pyarrow name the files of one table.
_PART = re.compile(r"part[-.]\d.*|[0-9a-f]{32}-\d+\.parquet")
_TABLE_SUFFIX = re.compile(r".*\.(parquet|arrow|feather|csv|tsv)(\.gz)?|data_\d+\.json", re.I)
_NEEDED = ("item", "truth", *fields.ANSWER_FIELDS)
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def partition_keys(files: Sequence[Path]) -> list[Keys] | None:
    """For the files under a folder, if they are one table: the keys in each one's path."""
    found: list[Keys] = []
    for file in files:
        pairs = [_PARTITION.fullmatch(folder) for folder in file.parts[:-1]]
        is_part = _PART.fullmatch(file.name) or (pairs and _TABLE_SUFFIX.fullmatch(file.name))
        if not (is_part and all(pairs)):
            return None
        found.append({unquote(p[1]): _partition_value(p[2]) for p in pairs if p})
    # Beside preds.csv, a labels.csv is another table and not more rows.
    kinds = {re.sub(r"[0-9a-f-]{32,}|\d+", "", file.name) for file in files}
    return found if len(kinds) == 1 and len({tuple(keys) for keys in found}) == 1 else None


def _partition_value(text: str) -> str | None:
    return None if text in _NO_VALUE else unquote(text)


def name_keys(path: Path | None, pattern: str) -> dict[str, str] | None:
    """The fields of --name-pattern in a path, or None if it does not match."""
    whole = Path(os.path.abspath(path)).as_posix() if path else ""  # noqa: PTH100  (keeps links)
    regex = name_regex(pattern)
    found = regex.search(whole) or regex.search(whole.removesuffix(".gz"))
    return found.groupdict() if found else None


def unmatched(name: str, pattern: str) -> UsageError:
    return UsageError(
        f"--name-pattern {quoted(pattern)} does not match {name}.",
        "It must match the whole name, with its extension; * stands for any text.",
    )


def concatenated(
    name: str,
    stem: str,
    tables: Sequence[SourceTable],
    keys: Sequence[Keys],
    options: IngestOptions,
) -> SourceTable:
    """The rows of `tables` in order, each with a column for each of its `keys`."""
    # A shard without one of these would pass for rows with no answer, or with no truth.
    needed = fields.names_of(tuple(f for f in fields.OUTCOME_FIELDS if f.name in _NEEDED)).keys()
    mapped = {fields.folded(c) for cs in options.map.values() for c in ",".join(cs).split(",")}

    def read(whole: SourceTable) -> Iterator[Chunk]:
        spelt: dict[str, str] = {}
        held: dict[str, set[str]] = {}
        for number, (table, own) in enumerate(zip(tables, keys, strict=True)):
            for chunk in table.chunks():
                if not held:
                    whole.format, whole.index = table.format, table.index
                chunk = _with_keys(whole, _respelt(chunk, spelt), own)
                held.setdefault(table.name, set()).update(chunk.frame.columns)
                yield replace(chunk, places=chunk.places + number * SHARD_PLACES)
            whole.notes |= {f"{number} {topic}": note for topic, note in table.notes.items()}
        _check_columns(whole, held, {*needed, *mapped})
        first, *others = (table.manifest for table in tables)
        whole.manifest = {k: v for k, v in first.items() if all(o.get(k) == v for o in others)}

    shards = tuple((table.name, table.place_unit) for table in tables)
    whole = SourceTable(name, stem, tables[0].format, read, tables[0].place_unit, shards=shards)
    whole.untyped = any(table.untyped for table in tables)
    whole.in_order = all(table.in_order for table in tables)
    return whole


def _respelt(chunk: Chunk, spelt: dict[str, str]) -> Chunk:
    """The chunk with its columns named as in earlier files, where they differ only in form."""
    names = chunk.frame.columns
    usual = {name: spelt.setdefault(fields.folded(name), name) for name in names}
    renamed = {name: to for name, to in usual.items() if to not in usual}
    if len(set(renamed.values())) < len(renamed) or not renamed:
        return chunk
    absent = {renamed.get(name, name): mask for name, mask in chunk.absent.items()}
    return Chunk(chunk.frame.rename(renamed), chunk.places, absent)


def _with_keys(whole: SourceTable, chunk: Chunk, keys: Keys) -> Chunk:
    own = {fields.folded(name): name for name in chunk.frame.columns}
    added = []
    for key, value in keys.items():
        if (column := own.get(fields.folded(key))) is None:
            values = pl.repeat(value, chunk.frame.height, dtype=pl.String, eager=True)
            added.append(values.alias(fields.literal_name(key)))
        elif chunk.frame[column].dtype == pl.String and chunk.frame[column].ne_missing(value).any():
            whole.notes[f"key {key}"] = (
                f"{whole.name}: the column {quoted(column)} differs from what the file's path "
                "says. The column was used."
            )
    original = None if chunk.original is None else chunk.original.with_columns(added)
    return replace(chunk, frame=chunk.frame.with_columns(added), original=original)


def _check_columns(
    whole: SourceTable, held: Mapping[str, set[str]], needed: Collection[str]
) -> None:
    every = set().union(*held.values())
    for name, columns in held.items():
        lacking = sorted(every - columns)
        for column in (column for column in lacking if fields.folded(column) in needed):
            other = next(other for other, theirs in held.items() if column in theirs)
            raise InputError(
                f"{name} has no column {quoted(column)}, though {other} has.",
                "Give the files the same columns, or import them as separate runs.",
            )
        if lacking:
            whole.notes.setdefault(
                "columns", f"{name} lacks {listing(lacking, 5)}, which other files of its run have."
            )
