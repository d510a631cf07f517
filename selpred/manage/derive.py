"""`derive`: a signal of the user's own, for the stored runs and for later ones."""

from __future__ import annotations

import re
from collections.abc import Sequence

import polars as pl

from selpred.errors import SelpredError, UsageError, counted, listing, quoted, suggestion
from selpred.result import Findings, provenance
from selpred.roles import match_key
from selpred.samples.filters import FIELDS
from selpred.store import catalog, expressions
from selpred.store.connection import Connection
from selpred.store.signals import derived
from selpred.store.signals.builtin_signals import BUILTIN_SIGNALS
from selpred.store.signals.columns import RunColumns

_RESERVED = {"all", "constant", *FIELDS, *BUILTIN_SIGNALS}

_VALUES_PER_RUN = """
SELECT r.name AS run, n.name AS signal, count(v.value) AS n, count(*) - count(v.value) AS nulls,
    min(v.value) AS min, max(v.value) AS max
FROM _selpred.signal_names AS n
JOIN _selpred.runs AS r USING (run_id)
JOIN _selpred.signal_values AS v USING (run_id, name_id)
WHERE n.name = ? AND n.origin <> 'stored'
GROUP BY ALL ORDER BY run
"""


def derive(connection: Connection, name: str, expression: str, *, replace: bool) -> Findings:
    check_name(name)
    _check_formula(connection, name, expression)
    frame, notes = install(
        connection, derived.Definition(name, derived.FORMULA, expression), replace
    )
    conclusion = (
        f"{name} is now a signal of {counted(frame.height, 'run')}, and of any later run that has "
        f"its inputs. Use it with --signal {name}."
    )
    about = provenance("derive", {"name": name, "expression": expression})
    return Findings(frame, {"runs": frame.height}, notes, about, [conclusion])


def check_name(name: str) -> None:
    if not re.fullmatch(r"[^\W\d][\w.-]*", name):
        raise UsageError(
            f"{quoted(name)} can't name a signal.", "Use letters, digits and underscores."
        )
    if name.lower() in _RESERVED:
        raise UsageError(f"the name {quoted(name)} is built in.", "Choose another.")


def install(
    connection: Connection, definition: derived.Definition, replace: bool, *, needed: bool = True
) -> tuple[pl.DataFrame, list[str]]:
    """Store a definition and compute it. Returns a row per run that now has it, and notes.

    If it is `needed`, some stored run must be able to have it.
    """
    name = definition.name
    earlier = next((d for d in derived.definitions(connection) if d.name == name), definition)
    if earlier != definition and not replace:
        raise SelpredError(
            f"the signal {quoted(name)} is already defined, as another {earlier.kind}.",
            "Pass --replace to change it in every run, or choose another name.",
        )
    runs = catalog.all_runs(connection)
    if not _is_defined(connection, name):
        _check_free(RunColumns.of_all(connection, runs), name)
    derived.define(connection, definition)
    notes = derived.refresh(connection, runs, builtins=False)
    if earlier != definition and (stale := _calibrators_reading(connection, name)):
        notes.append(f"Fitted on the earlier {name}, so calibrate again: {listing(stale)}.")
    frame = connection.frame(_VALUES_PER_RUN, [name])
    if needed and frame.is_empty():
        raise SelpredError(
            f"no stored run can have {quoted(name)}: each either records a signal of that name, "
            "or lacks an input. A signal may read only those defined before it.",
            "Choose another name, or see `selpred runs RUN` for a run's signals.",
        )
    if without := sorted({run.name for run in runs} - set(frame["run"])):
        notes.append(f"These runs lack an input, or record their own {name}: {listing(without)}.")
    return frame, notes


def _is_defined(connection: Connection, name: str) -> bool:
    return any(definition.name == name for definition in derived.definitions(connection))


def _check_free(runs: Sequence[RunColumns], name: str) -> None:
    """Refuse a name that a formula or --where could not tell from a tag or another signal."""
    for columns in runs:
        for other in (*columns.tags, *(signal for signal in columns.signals if signal != name)):
            if match_key(other) == match_key(name):
                kind = "tag" if other in columns.tags else "signal"
                raise SelpredError(
                    f"{quoted(name)} would be taken for the {kind} {quoted(other)} of run "
                    f"{quoted(columns.run.name)}.",
                    "Choose another name.",
                )


def _calibrators_reading(connection: Connection, name: str) -> list[str]:
    """Those that read the signal, however indirectly."""
    changed, stale = {match_key(name)}, []
    for definition in derived.definitions(connection):
        if changed & {
            match_key(key) for key in derived.inputs_of(connection, definition.name) or ()
        }:
            changed.add(match_key(definition.name))
            stale += [definition.name] if definition.kind == derived.CALIBRATOR else []
    return stale


def _check_formula(connection: Connection, name: str, expression: str) -> None:
    """Refuse a formula that fits no stored run, naming what the nearest one lacks."""
    formula = expressions.parse(connection, expression, "the formula")
    if fields := [column for column in formula.columns if column.lower() in FIELDS]:
        raise SelpredError(
            f"the formula reads {listing(map(quoted, fields))}. A signal is known before the "
            "truth, so it may read only signals and tags.",
            "`selpred runs RUN` lists them.",
        )
    if name in formula.columns:
        raise SelpredError(f"the formula of {quoted(name)} reads itself.", "Choose another name.")
    nearest: tuple[list[str], RunColumns] | None = None
    for run in catalog.all_runs(connection):
        columns = RunColumns.of(connection, run)
        lacking = [column for column in formula.columns if not columns.referred_to(column)]
        if not lacking:
            derived.check_types(columns, formula)
            return
        if nearest is None or len(lacking) < len(nearest[0]):
            nearest = lacking, columns
    if nearest is None:
        raise SelpredError("the store has no run to derive a signal for.", "Ingest one first.")
    lacking, columns = nearest
    raise SelpredError(
        f"no run has all that the formula reads: run {quoted(columns.run.name)} "
        f"(from {columns.run.source}) lacks {listing(map(quoted, lacking))}.",
        suggestion(lacking[0], [*columns.signals, *columns.tags], "Its signals and tags"),
    )


def forget(connection: Connection, names: Sequence[str]) -> None:
    """Remove definitions and their values, unless one that stays reads them."""
    defined = [definition.name for definition in derived.definitions(connection)]
    inputs = {o: derived.inputs_of(connection, o) or () for o in defined if o not in names}
    for name in names:
        if name not in defined:
            raise SelpredError(
                f"no signal {quoted(name)} has been defined.", suggestion(name, defined, "Defined")
            )
        if readers := [o for o in inputs if match_key(name) in map(match_key, inputs[o])]:
            raise SelpredError(
                f"the signal {quoted(name)} is read by {listing(readers)}.", "Delete those too."
            )
        derived.undefine(connection, name)
    if names:
        derived.refresh(connection, catalog.all_runs(connection), builtins=False)
