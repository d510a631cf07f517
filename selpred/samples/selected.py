"""The rows of a run that passed the filters: each answered one needs its loss and its signals."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import SelpredError, counted, listing, quoted
from selpred.model import AGREEMENT, WIDTH_SIGNAL
from selpred.notes import Note
from selpred.samples import doubts, signals
from selpred.samples.selection import Selection
from selpred.samples.signal_roles import Fetch, Role, SignalRoles
from selpred.stats.cells import Integers
from selpred.store.connection import Connection
from selpred.store.signals.columns import STORED, RunColumns

_MOST_FAILURES = 0.05


class Chosen:
    def __init__(
        self, columns: RunColumns, frame: pl.DataFrame, stored_at: Integers, notes: list[str]
    ) -> None:
        """`stored_at` has each row's row_index. What the user should know is added to `notes`."""
        self._columns, self._frame, self._stored_at, self._notes = columns, frame, stored_at, notes
        self._answered = (frame["status"] == "answered").to_numpy()

    def check_failures(self) -> None:
        failed, total = int((self._frame["status"] == "error").sum()), self._frame.height
        if failed > _MOST_FAILURES * total:
            text = (
                f"In {quoted(self._columns.run.name)}, {failed:,} of {counted(total, 'row')} "
                f"failed ({failed / total:.1%}). Only overall_accuracy and failure_rate count "
                "them, and the other rows may be the easy ones. Rerun them, or accept that with "
                "--answered-only."
            )
            self._notes.append(Note("many_failures", text))

    def check_loss(self, loss: str) -> None:
        run = self._columns.run
        lacking = self._answered & ~np.isfinite(self._frame["loss"].to_numpy())
        if lacking.any():
            unknown = self._frame.filter(lacking)
            needs = {
                "zero_one": "to know which answers are correct",
                "loss": "a loss column",
                "abs_norm": "predictions and truths that are numbers, and truths that differ",
            }.get(loss, "predictions and truths that are numbers")
            raise SelpredError(
                f"{signals.described(run)}: the loss {quoted(loss)} can't be computed on "
                f"{counted(unknown.height, 'answered row')}, such as item "
                f"{quoted(unknown['item'][0])}.",
                f"It needs {needs}. This run's own loss is {quoted(run.default_loss)}.",
            )

    def signal_values(
        self, connection: Connection, selection: Selection, known: SignalRoles
    ) -> dict[str, pl.Series]:
        """The values of the chosen signals. `all` skips those that can't be used, and says so."""
        columns = self._columns
        named = [name for name in selection.signal if name != signals.ALL]
        optional, skipped = list[Role](), list[str]()
        if not selection.signal:
            default = known.default(has_answers=bool(self._answered.any()))
            optional = [default] if default else []
            # A gap in a number that nothing calls a confidence must not stop the other metrics.
            if default and (default.reason or not is_incidental(columns, default.signal)):
                named = [default.signal]
        if signals.ALL in selection.signal:
            optional = known.usable()
            skipped = [f"{n} ({what})" for n, what in known.excluded().items() if n not in named]
            if too_old := signals.skipped_builtins(columns):
                skipped.append(f"{listing(too_old, 20)} (their keys were not recorded)")
        values = {}
        for name in dict.fromkeys([*named, *(role.signal for role in optional)]):
            try:
                values[name] = self._signal(connection, name, selection.nulls, known.fetch)
            except signals.UnusableSignalError as error:
                if name in named:
                    raise
                skipped.append(f"{name} ({error.reason})")
        if skipped:
            self._notes.append(f"Skipped for {quoted(columns.run.name)}: {'; '.join(skipped)}.")
        self._notes += known.reasons(values)
        for name, column in values.items():
            chosen = name in named or not selection.signal
            own = self._of_answered(column).to_numpy()
            self._notes += doubts.of_signal(
                known, name, own, self._scored, chosen=chosen, is_named=bool(selection.signal)
            )
        return values

    def _of_answered(self, column: pl.Series) -> pl.Series:
        return column if self._answered.all() else column.filter(self._answered)

    @cached_property
    def _scored(self) -> doubts.Answered:
        loss, groups = (self._of_answered(self._frame[name]) for name in ("loss", "group"))
        return doubts.Answered(loss.to_numpy(), groups)

    def _signal(self, connection: Connection, name: str, nulls: str, fetch: Fetch) -> pl.Series:
        columns, frame, rows, answered = self._columns, self._frame, self._stored_at, self._answered
        if not columns.signals and not answered.any():
            # A run that failed throughout had no chance to record any signal.
            return pl.Series(dtype=pl.Float64).extend_constant(None, frame.height)
        stored = fetch(name)
        values = stored.values.take(rows)
        null = answered & np.isnan(values)
        if null.any():
            absent = answered & ~stored.recorded[rows]
            if absent.any() or nulls != "last":
                faulty = absent if absent.any() else null
                raise signals.unusable(
                    connection,
                    columns.run,
                    name,
                    absent=bool(absent.any()),
                    rows=int(faulty.sum()),
                    item=frame["item"][int(faulty.argmax())],
                )
            values[null] = -np.inf
            count = counted(int(null.sum()), "answered row")
            text = f"In {quoted(columns.run.name)}, {name} is null on {count}, ranked last."
            self._notes.append(Note("nulls_last", text))
        return pl.Series(values, nan_to_null=True)


def is_incidental(columns: RunColumns, name: str) -> bool:
    is_stated = name in columns.reading.options.get("map", ())
    signal = columns.signals.get(name)
    is_plain = signal is not None and signal.origin == STORED and not is_stated
    is_vague = name == AGREEMENT or roles.proposed(name) == roles.OTHER
    return is_plain and name != WIDTH_SIGNAL and is_vague
