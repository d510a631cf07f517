"""`sql`: a user's query, on a connection that can change nothing."""

from __future__ import annotations

import glob
import re
from pathlib import Path

import polars as pl
import pyarrow as pa

from selpred.errors import SelpredError, UsageError
from selpred.result import Findings, provenance
from selpred.store import reads
from selpred.store.connection import Connection, QueryError

# What DuckDB calls a PIVOT whose columns it must first look up.
_SEVERAL_STEPS = "MULTI"
_WRITES = re.compile(r"\b(COPY|EXPORT|ATTACH|INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP)\b", re.I)
_QUOTED = re.compile(r"'((?:[^']|'')*)'|\"((?:[^\"]|\"\")*)\"")
_DATA_FILE = re.compile(r"[^:\0]*(?::[\\/][^:\0]*)?\.(parquet|csv|tsv|jsonl?|ndjson)(\.gz)?", re.I)


def named_files(query: str, store: Path) -> list[str]:
    """The local data files that a query names in quotes, which it may therefore read."""
    files = []
    for match in _QUOTED.finditer(query):
        name = (match[1] or "").replace("''", "'") or (match[2] or "").replace('""', '"')
        if "://" not in name and _DATA_FILE.fullmatch(name):
            files += [name, *glob.glob(name, recursive=True)]  # noqa: PTH207
    return [name for name in files if not str(Path(name).absolute()).startswith(str(store))]


def run_query(connection: Connection, query: str) -> Findings:
    try:
        statement = _only_query(connection, query)
        if "reads" in statement.lower():
            reads.include_unfolded(connection)
        table = connection.table_of_long_query(statement)
    except QueryError as error:
        raise SelpredError(error.cause, _remedy(error.cause)) from error
    # After the query, which therefore sees every read but its own.
    reads.record(connection, "sql", [], {"query": query})
    frame = _as_frame(table)
    return Findings(frame, {"rows": frame.height}, [], provenance("sql", {"query": query}))


def _only_query(connection: Connection, query: str) -> str:
    statements = connection.statements(query)
    if len(statements) != 1:
        raise UsageError(
            f"sql takes one statement, and was given {len(statements)}.",
            "Name the steps of a longer query with WITH.",
        )
    kind, text = statements[0]
    # A read-only connection would still let COPY write over the store's own file.
    wraps_a_query = kind in ("EXPLAIN", _SEVERAL_STEPS) and not _WRITES.search(text)
    if kind != "SELECT" and not wraps_a_query:
        raise SelpredError(
            f"sql is read-only, and runs no {kind} statement. The store is unchanged.",
            "Write a result to a file with -o; change the store with ingest, tag or delete.",
        )
    return text


def _remedy(message: str) -> str:
    if message.startswith("Permission Error"):
        return (
            "A query may read only the local Parquet, CSV and JSON files that it names in quotes."
        )
    if message.startswith(("Catalog Error", "Binder Error")):
        return '`selpred sql "SHOW TABLES"` lists the views, and "DESCRIBE outcomes" their columns.'
    return ""


def _as_frame(table: pa.Table) -> pl.DataFrame:
    columns: dict[str, pl.Series] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        unique, copies = name, 0
        while unique in columns:
            copies += 1
            unique = f"{name}_{copies}"
        columns[unique] = _as_series(column)
    return pl.DataFrame(columns)


def _as_series(column: pa.ChunkedArray) -> pl.Series:
    if pa.types.is_interval(column.type):
        days, nanoseconds = 86_400_000_000, 1000
        # DuckDB's own rule when it compares intervals: a month is 30 days.
        lengths = [
            part and (part.months * 30 + part.days) * days + part.nanoseconds // nanoseconds
            for part in column.to_pylist()
        ]
        return pl.Series(lengths, dtype=pl.Int64).cast(pl.Duration("us"))
    if "union<" in str(column.type) or "interval" in str(column.type):
        texts = [None if value is None else str(value) for value in column.to_pylist()]
        return pl.Series(texts, dtype=pl.String)
    series = pl.Series(column)
    if isinstance(series.dtype, pl.Decimal) and series.dtype.scale == 0:
        # The sum of integers is a 128-bit one, which few readers of Parquet know.
        narrow = series.cast(pl.Int64, strict=False)
        return narrow if narrow.null_count() == series.null_count() else series
    return series
