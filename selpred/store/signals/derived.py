"""Built-in and user-defined signals, computed once and stored beside the recorded ones.

Storing them lets any DuckDB client see the very values that selpred ranks by.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from selpred.errors import SelpredError, counted, quoted
from selpred.model import PHQ8_FORMAT, RAW_PREFIX, Run
from selpred.policy.calibrator import Calibrator
from selpred.store import expressions
from selpred.store.connection import Connection, QueryError, identifier
from selpred.store.expressions import Expression
from selpred.store.signals.builtin_signals import BUILTIN_SIGNALS
from selpred.store.signals.columns import STORED, RunColumns

BUILTIN = "builtin"
FORMULA = "formula"
CALIBRATOR = "calibrator"

# Unlike least() and greatest(), it keeps a null.
_CLIP = """
CREATE OR REPLACE TEMP MACRO clip
    (x) AS CASE WHEN x < 0 THEN 0 WHEN x > 1 THEN 1 ELSE x END,
    (x, low, high) AS CASE WHEN x < low THEN low WHEN x > high THEN high ELSE x END
"""


@dataclass(frozen=True)
class Definition:
    """A signal of the user's own."""

    name: str
    kind: str
    body: str


def definitions(connection: Connection) -> list[Definition]:
    rows = connection.rows("SELECT name, kind, body FROM _selpred.definitions ORDER BY position")
    return [Definition(*row) for row in rows]


def define(connection: Connection, definition: Definition) -> None:
    """Add a definition, or change the one of that name. Call `refresh` afterwards."""
    position = connection.value(
        "SELECT coalesce(max(position) FILTER (name = ?), max(position) + 1, 0) "
        "FROM _selpred.definitions",
        [definition.name],
    )
    undefine(connection, definition.name)
    connection.execute(
        "INSERT INTO _selpred.definitions VALUES (?, ?, ?, ?)",
        [position, definition.name, definition.kind, definition.body],
    )


def undefine(connection: Connection, name: str) -> None:
    connection.execute("DELETE FROM _selpred.definitions WHERE name = ?", [name])


def inputs_of(connection: Connection, name: str) -> tuple[str, ...] | None:
    """The signals and tags that a built-in or defined signal reads; None if `name` is neither."""
    found = recipe(connection, name)
    if found is None:
        return None
    return found.features if isinstance(found, Calibrator) else found.columns


def recipe(connection: Connection, name: str) -> Expression | Calibrator | None:
    """How a built-in or defined signal is computed; None if `name` is neither."""
    if name in BUILTIN_SIGNALS:
        return _formula(connection, BUILTIN_SIGNALS[name])
    rows = connection.rows(
        "SELECT name, kind, body FROM _selpred.definitions WHERE name = ?", [name]
    )
    return _recipe(connection, Definition(*rows[0])) if rows else None


def refresh(connection: Connection, runs: Sequence[Run], *, builtins: bool = True) -> list[str]:
    """Compute afresh every signal whose inputs the runs have, and return notes for the user.

    The built-in ones read only stored signals, so only a new run needs them computed.
    """
    defined = [(d, _recipe(connection, d)) for d in definitions(connection)]
    notes = []
    _forget(connection, runs, keep=[STORED] if builtins else [STORED, BUILTIN])
    for columns in RunColumns.of_all(connection, _with_raw(connection, runs)) if builtins else ():
        _add_builtins(connection, columns)
    for run in runs:
        for definition, formula in defined:
            columns = RunColumns.of(connection, run)
            if definition.name in columns.signals:
                continue
            if isinstance(formula, Calibrator):
                notes += _add_calibrated(connection, columns, definition.name, formula)
                continue
            if not _has_inputs(columns, formula):
                continue
            try:
                check_types(columns, formula)
            except SelpredError as error:
                notes.append(f"Run {quoted(run.name)} gets no {definition.name}: {error.cause}")
                continue
            _add(connection, columns, definition.kind, {definition.name: formula})
            notes += _null_note(connection, run, definition.name)
    return notes


def check_types(columns: RunColumns, formula: Expression) -> None:
    """Refuse a formula that gives no number for this run's inputs."""
    inputs = ["0 AS _"]
    for name in formula.columns:
        found = columns.referred_to(name)
        inputs.append(f"NULL::{'DOUBLE' if found and found[1] else 'VARCHAR'} {identifier(name)}")
    # On a connection of its own, because a refusal would abort the caller's transaction.
    with closing(Connection(None, sealed=True)) as probe:
        probe.execute(_CLIP)
        try:
            # Repeating it in WHERE refuses aggregates.
            described = probe.rows(
                f"DESCRIBE SELECT TRY({formula.sql}) FROM (SELECT {', '.join(inputs)}) "
                f"WHERE {formula.sql} IS NULL"
            )
        except QueryError as error:
            reason = error.cause.splitlines()[0].rstrip(".")
            raise SelpredError(
                f"the formula {quoted(formula.text, 200)} can't be computed: {reason}.",
                "Signals are numbers and tags are text; a formula reads one outcome at a time.",
            ) from error
    kind = str(described[0][1])
    if not any(number in kind for number in ("DOUBLE", "FLOAT", "DECIMAL", "INT", "BOOLEAN")):
        raise SelpredError(
            f"the formula {quoted(formula.text, 200)} gives {kind}, not a number.",
            "Turn text into numbers with CASE WHEN, or with CAST(tag AS DOUBLE).",
        )


def _formula(connection: Connection, body: str) -> Expression:
    # Parsed on every use: a store may come from someone else.
    return expressions.parse(connection, body, "the formula")


def _recipe(connection: Connection, definition: Definition) -> Expression | Calibrator:
    if definition.kind == CALIBRATOR:
        return Calibrator.from_json(definition.body, f"the calibrator {quoted(definition.name)}")
    return _formula(connection, definition.body)


def _has_inputs(columns: RunColumns, formula: Expression) -> bool:
    return all(columns.referred_to(name) for name in formula.columns)


def _forget(connection: Connection, runs: Sequence[Run], keep: list[str]) -> None:
    computed = connection.rows(
        "SELECT run_id, list(name_id) FROM _selpred.signal_names WHERE origin NOT IN ? GROUP BY 1",
        [keep],
    )
    chosen = {run.run_id for run in runs}
    for run_id, name_ids in computed:
        for table in ("signal_values", "signal_names") if run_id in chosen else ():
            connection.execute(
                f"DELETE FROM _selpred.{table} WHERE run_id = ? AND name_id IN ?",
                [run_id, name_ids],
            )


def _with_raw(connection: Connection, runs: Sequence[Run]) -> list[Run]:
    """Those that have a signal which a built-in one reads."""
    names = set(re.findall(f'"{RAW_PREFIX}(\\w+)"', " ".join(BUILTIN_SIGNALS.values())))
    rows = connection.rows("SELECT run_id FROM _selpred.signal_names WHERE name IN ?", [[*names]])
    having = {run_id for (run_id,) in rows}
    return [run for run in runs if run.run_id in having]


def _add_builtins(connection: Connection, columns: RunColumns) -> None:
    keys = [identifier(RAW_PREFIX + name) for name in columns.signals]
    formulas = {
        name: _formula(connection, body)
        for name, body in BUILTIN_SIGNALS.items()
        if any(key in body for key in keys)
        and (name not in columns.signals or columns.run.format == PHQ8_FORMAT)
    }
    usable = {name: formula for name, formula in formulas.items() if _has_inputs(columns, formula)}
    if usable:
        _add(connection, columns, BUILTIN, usable)


def _add_calibrated(
    connection: Connection, columns: RunColumns, name: str, calibrator: Calibrator
) -> list[str]:
    from selpred.store.signals import calibrated

    if misfits := calibrated.misfits(columns, calibrator):
        return [
            f"Run {quoted(columns.run.name)} gets no {name}: {quoted(feature)} is a number in one "
            "of this run and the training run, and a tag in the other."
            for feature in misfits
            if feature in columns.tags or columns.signal(feature)
        ]
    name_id = _add_names(connection, columns, CALIBRATOR, [name])
    calibrated.store_values(connection, columns, calibrator, name_id)
    return _null_note(connection, columns.run, name)


def _add_names(connection: Connection, columns: RunColumns, origin: str, names: list[str]) -> int:
    """Number new signals of a run, and return the first number."""
    first_id = max((signal.name_id for signal in columns.signals.values()), default=-1) + 1
    connection.execute(
        f"INSERT INTO _selpred.signal_names SELECT {columns.run.run_id}, "
        f"unnest(range({first_id}, {first_id + len(names)})), unnest(?), ?",
        [names, origin],
    )
    return first_id


def _add(
    connection: Connection, columns: RunColumns, origin: str, formulas: Mapping[str, Expression]
) -> None:
    """Store each formula's value on the rows that recorded all the signals it reads."""
    run_id = columns.run.run_id
    first_id = _add_names(connection, columns, origin, list(formulas))
    names = list(dict.fromkeys(name for f in formulas.values() for name in f.columns))
    selected, joins, recorded = ['o.row_index AS "#row"'], [], {}
    for position, name in enumerate(names):
        values, is_signal = columns.referred_to(name) or ("", False)
        recorded[name] = f'"#{position}"'
        selected.append(f"c{position}.value AS {identifier(name)}")
        present = f"c{position}.row_index IS NOT NULL" if is_signal else "true"
        selected.append(f"{present} AS {recorded[name]}")
        joins.append(f"LEFT JOIN ({values}) AS c{position} ON c{position}.row_index = o.row_index")
    branches = []
    for name_id, formula in enumerate(formulas.values(), start=first_id):
        known = " AND ".join(f"{identifier(n)} IS NOT NULL" for n in formula.hides_nulls_of)
        branches.append(
            f'SELECT {name_id} AS name_id, "#row" AS row_index, '
            f"CASE WHEN {known or 'true'} THEN TRY(CAST({formula.sql} AS DOUBLE)) END AS value "
            f"FROM inputs WHERE {' AND '.join(recorded[n] for n in formula.columns) or 'true'}"
        )
    connection.execute(_CLIP)
    # Otherwise sqrt(-1) is a NaN, which passes any test for being large.
    with connection.configured(ieee_floating_point_ops=False):
        connection.execute(
            "INSERT INTO _selpred.signal_values WITH inputs AS MATERIALIZED ("
            f"SELECT {', '.join(selected)} FROM _selpred.outcomes AS o {' '.join(joins)} "
            f"WHERE o.run_id = {run_id}) "
            f"SELECT {run_id}, name_id, row_index, CASE WHEN isfinite(value) THEN value END "
            f"FROM ({' UNION ALL '.join(branches)})"
        )


def _null_note(connection: Connection, run: Run, name: str) -> list[str]:
    nulls = connection.value(
        "SELECT count(*) FROM _selpred.signal_values JOIN _selpred.signal_names "
        "USING (run_id, name_id) JOIN _selpred.outcomes USING (run_id, row_index) "
        "WHERE run_id = ? AND name = ? AND value IS NULL AND status = 'answered'",
        [run.run_id, name],
    )
    if not nulls:
        return []
    return [
        f"In run {quoted(run.name)}, {name} is null on {counted(nulls, 'answered row')}: "
        "an input is null there, or the result is not a finite number."
    ]
