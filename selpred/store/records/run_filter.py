"""`--runs-where`: a SQL test on the columns of `runs` and the keys of the runs' manifests."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from selpred.errors import SelpredError, counted, quoted, suggestion
from selpred.model import Run
from selpred.roles import match_key
from selpred.store import catalog, expressions
from selpred.store.connection import Connection, QueryError, identifier
from selpred.store.records import metadata

_FLAG = "--runs-where"
_TYPES = {
    "BOOLEAN": re.compile("true|false", re.I),
    "DOUBLE": re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I),
}


def chosen(connection: Connection, patterns: Sequence[str], where: str | None) -> list[Run]:
    """The stored runs that names or globs match, and that pass the filter if there is one."""
    runs = catalog.named(catalog.all_runs(connection), patterns)
    if where is None:
        return runs
    names = kept(connection, [run.name for run in runs], where)
    return [run for run in runs if run.name in names]


def kept(connection: Connection, names: Sequence[str], where: str) -> set[str]:
    """Those of the named runs that pass the filter. It is an error if none does."""
    import pyarrow as pa

    test = expressions.parse(connection, where, _FLAG)
    columns = [name for name, *_ in connection.rows("DESCRIBE main.runs")]
    ids = dict(connection.rows("SELECT name, run_id FROM _selpred.runs"))
    manifests = metadata.of_runs(connection)
    flat = {name: flattened(manifests[run_id].values) for name, run_id in ids.items()}
    keys = dict.fromkeys(key for values in flat.values() for key in values)
    given: dict[str, Sequence[str | None]] = {"#run": names}
    selected = ['"#run"']
    for name in {name.lower(): name for name in test.columns}.values():
        if name.lower() in columns:
            selected.append(identifier(name))
        elif spellings := [key for key in keys if match_key(key) == match_key(name)]:
            texts = [
                next((flat[run][k] for k in spellings if k in flat[run]), None) for run in names
            ]
            given[column := f"#{len(given)}"] = texts
            kind = "VARCHAR" if name in test.textual else _type_of(texts)
            selected.append(f"{identifier(column)}::{kind} AS {identifier(name)}")
        else:
            known = dict.fromkeys([*columns, *keys])
            raise SelpredError(
                f"{_FLAG} names {quoted(name)}, which no run has.",
                f"Text needs 'single quotes'. {suggestion(name, known, 'Names')}",
            )
    table = pa.table({name: pa.array(texts, pa.string()) for name, texts in given.items()})
    try:
        with connection.registered("_metadata", table):
            rows = connection.rows(
                f'SELECT "#run", {test.sql} FROM (SELECT {", ".join(selected)} FROM _metadata '
                f'JOIN main.runs ON run = "#run") WHERE {test.sql}'
            )
    except QueryError as error:
        raise SelpredError(
            f"{_FLAG} {quoted(where, 200)} can't be used: {error.cause.splitlines()[0]}",
            "Write a test, such as \"model = 'gpt-4o' AND created_at >= '2026-01-01'\".",
        ) from error
    if any(value is not True for _, value in rows):
        raise SelpredError(
            f"{_FLAG} {quoted(where, 200)} gives values, not true or false.",
            "Write a test, such as \"model = 'gpt-4o'\".",
        )
    if not rows:
        raise SelpredError(
            f"{_FLAG} {quoted(where, 200)} keeps none of {counted(len(names), 'run')}.",
            '`selpred sql "FROM runs"` shows their columns and manifests.',
        )
    return {name for name, _ in rows}


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Each value as text. Those of an inner object go by "outer.inner".

    >>> flattened({"a": {"b": 0.5}, "c": "x", "d": None})
    {'a.b': '0.5', 'c': 'x'}
    """
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return flat


def _type_of(texts: Sequence[str | None]) -> str:
    """The command line gives every value as text, so the values themselves show the type."""
    known = [text for text in texts if text is not None]
    fitting = (kind for kind, form in _TYPES.items() if all(map(form.fullmatch, known)))
    return next(fitting, "VARCHAR")
