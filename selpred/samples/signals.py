"""Reading the values of a run's signals. An absent signal is never a number."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from selpred.errors import SelpredError, UsageError, counted, listing, quoted, suggestion
from selpred.model import PHQ8_FORMAT, RAW_PREFIX, Run
from selpred.samples.batched import ReadAhead
from selpred.stats.cells import Floats
from selpred.store.connection import Connection, identifier
from selpred.store.signals import derived
from selpred.store.signals.builtin_signals import BUILTIN_SIGNALS
from selpred.store.signals.columns import STORED, RunColumns
from selpred.store.signals.transforms import Transform

ALL = "all"
# The signal with no skill, which every run has: all its answers tie.
CONSTANT = "constant"
_VALUES = "SELECT run_id, row_index, value FROM _selpred.signal_values"
_SECONDARY = re.compile(r"secondary:([^+]+)\+(.+):(average|product)")


class UnusableSignalError(SelpredError):
    """A run has the signal, but not on every answered row."""

    # The short form, for `--signal all`, which skips it.
    reason = ""
    # The remedy for a verb that has no --nulls.
    leaving_out = ""


@dataclass(frozen=True)
class SignalValues:
    """A signal on every row of a run, in stored order."""

    # NaN where it is null or absent.
    values: Floats
    recorded: NDArray[np.bool_]


def offered(columns: RunColumns) -> list[str]:
    """The numbers that a run has. A PHQ-8 run's keys are only the built-in signals' inputs."""
    raw_material = columns.run.format == PHQ8_FORMAT
    return [n for n, s in columns.signals.items() if not (raw_material and s.origin == STORED)]


def skipped_builtins(columns: RunColumns) -> list[str]:
    """The built-in signals that a PHQ-8 run is too old to have."""
    if columns.run.format != PHQ8_FORMAT:
        return []
    return [name for name in BUILTIN_SIGNALS if name not in columns.signals]


def read(
    connection: Connection,
    columns: RunColumns,
    name: str,
    n_rows: int,
    ahead: ReadAhead | None = None,
) -> SignalValues:
    """`ahead`, if given, has been turned to this run."""
    signal = columns.signal(columns.spelling(name))
    if signal is None and name.startswith("secondary:"):
        return _secondary(connection, columns, name, n_rows)
    if signal is None and name == CONSTANT:
        return SignalValues(np.full(n_rows, -np.inf), np.ones(n_rows, dtype=bool))
    if signal is None:
        raise _absent(connection, columns, name)
    if ahead is None or not signal.is_kept:
        stored = connection.frame(columns.signal_values(replace(signal, transform=None)))
    else:
        stored = ahead.rows(connection, f"{_VALUES} WHERE name_id = {signal.name_id}")
    found = stored["value"].to_numpy()
    found = signal.transform.of(found) if signal.transform else found
    if stored.height == n_rows and stored["row_index"].is_sorted():
        return SignalValues(found, np.ones(n_rows, dtype=bool))
    rows = stored["row_index"].to_numpy().astype(np.intp)
    values, recorded = np.full(n_rows, np.nan), np.zeros(n_rows, dtype=bool)
    values[rows], recorded[rows] = found, True
    return SignalValues(values, recorded)


def _secondary(connection: Connection, columns: RunColumns, name: str, n_rows: int) -> SignalValues:
    parts = _SECONDARY.fullmatch(name)
    if parts is None:
        raise UsageError(
            f"the signal {quoted(name)} is malformed.",
            "Write secondary:A+B:average or secondary:A+B:product.",
        )
    first, second = (read(connection, columns, part, n_rows) for part in parts.groups()[:2])
    with np.errstate(over="ignore"):
        if parts[3] == "average":
            values = (first.values + second.values) / 2
        else:
            values = first.values * second.values
    return SignalValues(
        np.where(np.isinf(values), np.nan, values), first.recorded & second.recorded
    )


def _absent(connection: Connection, columns: RunColumns, name: str) -> SelpredError:
    start = f"{described(columns.run)} has no signal {quoted(name)}"
    if lacking := _lacking_keys(connection, columns, name):
        return SelpredError(
            f"{start}: that needs {listing(map(quoted, lacking))}, which the run did not record.",
            f"Rerun the model with those keys, or use another signal: {listing(offered(columns))}.",
        )
    hint = suggestion(name, offered(columns), "Its signals")
    if name in columns.tags:
        hint = f"{quoted(name)} is a tag; `selpred derive` can make a signal from it. {hint}"
    return SelpredError(f"{start}.", hint)


def _lacking_keys(connection: Connection, columns: RunColumns, name: str) -> list[str]:
    """The recorded keys without which a built-in or derived signal can't be computed."""
    lacking, queue, seen = [], list(derived.inputs_of(connection, name) or ()), {name}
    while queue:
        key = queue.pop(0)
        if key in seen or columns.referred_to(key):
            continue
        seen.add(key)
        inputs = derived.inputs_of(connection, key)
        queue += inputs or ()
        if inputs is None:
            lacking.append(key.removeprefix(RAW_PREFIX))
    return list(dict.fromkeys(lacking))


def unusable(
    connection: Connection, run: Run, name: str, *, absent: bool, rows: int, item: str
) -> UnusableSignalError:
    """The error for a signal that is absent, or null, on `rows` answered rows such as `item`."""
    reason = f"{'absent' if absent else 'null'} on {counted(rows, 'answered row')}"
    keys = [key.removeprefix(RAW_PREFIX) for key in derived.inputs_of(connection, name) or ()]
    needs = f" It needs {listing(map(quoted, keys))}." if keys else ""
    given = match.groups()[:2] if (match := _SECONDARY.fullmatch(name)) else (name,)
    parts = [found.base if (found := Transform.named(part)) else part for part in given]
    names = [part if re.fullmatch(r"[A-Za-z_]\w*", part) else identifier(part) for part in parts]
    test = " AND ".join(f"{part} IS NOT NULL" for part in names)
    remedy = f"Leave those rows out with --where '{test} OR abstained'"
    error = UnusableSignalError(
        f"{described(run)}: signal {quoted(name)} is {reason}, such as item {quoted(item)}.{needs}",
        f"{remedy}." if absent else f"{remedy}, or rank them lowest with --nulls last.",
    )
    error.reason, error.leaving_out = reason, f"{remedy}."
    return error


def described(run: Run) -> str:
    return f"run {quoted(run.name, 200)} (from {run.source})"
