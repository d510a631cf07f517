"""`sql`: a user's query, on a connection that can change nothing."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from selpred.arguments import FilePath, Names, assignments
from selpred.errors import InputError, SelpredError, UsageError, quoted, suggestion
from selpred.result import Findings, provenance
from selpred.store import reads, surface
from selpred.store.connection import Connection, QueryError

# What DuckDB calls a PIVOT whose columns it must first look up.
_SEVERAL_STEPS = "MULTI"
_WRITES = re.compile(r"\b(COPY|EXPORT|ATTACH|INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP)\b", re.I)
_QUOTED = re.compile(r"'((?:[^']|'')*)'|\"((?:[^\"]|\"\")*)\"")
_FRACTION = re.compile(r"[-+]?(\d*\.\d+(e[-+]?\d+)?|\d+e-\d+)", re.I)
_DATA_FILE = re.compile(r"[^:\0]*(?::[\\/][^:\0]*)?\.(parquet|csv|tsv|jsonl?|ndjson)(\.gz)?", re.I)


def query_text(query: str | None, file: FilePath | None) -> str:
    if (query is None) == (file is None):
        raise UsageError("sql takes a query or -f FILE, and not both.", 'Try "SHOW TABLES".')
    if file is None:
        return str(query)
    try:
        data = Path(file).expanduser().read_bytes()
        # PowerShell's > writes UTF-16.
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}.", "Check its name.") from None
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None


def named_files(query: str, parameters: Mapping[str, object], store: Path) -> list[str]:
    """The local data files that a query names in quotes or parameters, and may therefore read."""
    names = [value for value in parameters.values() if isinstance(value, str)]
    for match in _QUOTED.finditer(query):
        names.append((match[1] or "").replace("''", "'") or (match[2] or "").replace('""', '"'))
    files = []
    for name in names:
        if "://" not in name and _DATA_FILE.fullmatch(name):
            files += [name, *glob.glob(name, recursive=True)]  # noqa: PTH207
    return [name for name in files if not str(Path(name).absolute()).startswith(str(store))]


def run_query(
    connection: Connection,
    query: str,
    parameters: Mapping[str, object],
    tables: Mapping[str, object],
) -> Findings:
    # A query can call table functions that change settings.
    connection.configure(lock_configuration=True)
    try:
        with ExitStack() as stack:
            statement = _only_query(connection, query)
            if "reads" in statement.lower():
                reads.include_unfolded(connection)
            for name, frame in tables.items():
                stack.enter_context(connection.registered(name, _as_table(name, frame)))
            table = _rows(connection, statement, parameters)
    except QueryError as error:
        raise SelpredError(error.cause, _remedy(error.cause)) from error
    asked: dict[str, object] = {"query": query}
    asked |= {"param": json.loads(json.dumps(parameters, default=str))} if parameters else {}
    asked |= {"tables": list(tables)} if tables else {}
    # After the query, which therefore sees every read but its own.
    reads.record(connection, "sql", [], asked)
    frame = _as_frame(table)
    return Findings(frame, {"rows": frame.height}, [], provenance("sql", asked))


def _rows(connection: Connection, statement: str, given: Mapping[str, object]) -> pa.Table:
    values = {name.removeprefix("$").lower(): value for name, value in given.items()}
    wanted = {name.lower() for name in connection.parameters(statement)}
    for name in sorted(wanted - values.keys()):
        raise UsageError(f"the query's ${name} has no value.", f"Pass --param {name}=VALUE.")
    for name in sorted(values.keys() - wanted):
        raise UsageError(f"the query has no ${name}.", suggestion(name, wanted, "Its parameters"))
    return connection.table_of_long_query(statement, values or None)


def parameters_of(param: Mapping[str, object] | Names, query: str) -> dict[str, object]:
    """The values of a mapping are bound as they are. NAME=VALUE is text, or a decimal fraction.

    DuckDB reads text as the type of its place, and so would round 0.5 in `$share * 100`.

    >>> parameters_of(["a=0.5", "b=007", "c=1.10"], "SELECT $a, $b, $c::VARCHAR")
    {'a': 0.5, 'b': '007', 'c': '1.10'}
    """
    if isinstance(param, Mapping):
        return dict(param)
    values: dict[str, object] = {}
    for name, text in assignments(param, "--param", "NAME=VALUE").items():
        as_text = re.search(rf"\${re.escape(name)}\s*::\s*(VARCHAR|TEXT)", query, re.I)
        values[name] = float(text) if _FRACTION.fullmatch(text) and not as_text else text
    return values


def _as_table(name: str, frame: Any) -> pa.Table:
    if name.lower() in surface.public_views():
        raise UsageError(f"tables: {quoted(name)} is one of the store's views.", "Rename it.")
    try:
        return pa.table(frame.collect() if isinstance(frame, pl.LazyFrame) else frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise UsageError(
            f"tables: {quoted(name)} can't be read as a table ({error}).",
            "Give a polars, pandas or Arrow table, or a dict of columns.",
        ) from None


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
    if "STRING_LITERAL" in message or message.startswith("Conversion Error"):
        return "A --param or a tag may need a cast, as in $n::INTEGER or $name::VARCHAR."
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
