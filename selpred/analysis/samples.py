"""The one reader of outcomes. Every analysis gets its rows here, so every test read is seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.analysis import filters, signals, unevenness
from selpred.analysis.identities import ID_FIELDS, Identities, Ids
from selpred.analysis.read_ahead import ReadAhead
from selpred.analysis.selection import LOSSES, Arm, Selection
from selpred.errors import SelpredError, counted, listing, quoted, suggestion
from selpred.model import FORECAST_LOSS, SPLITS, STATUSES, Run
from selpred.stats.cells import Integers
from selpred.store import catalog
from selpred.store.columns import RunColumns
from selpred.store.connection import Connection

IS_ANSWERED = pl.col("status") == "answered"
# The rows that a metric may rest on.
IS_SCORED = pl.col("status").is_in(["answered", "abstained"])
# In the order of the store's codes for them.
_STATUSES = pl.DataFrame({"status": STATUSES}, {"status": pl.Enum(STATUSES)})


def signal_column(name: str) -> str:
    return f"signal:{name}"


def tag_column(key: str) -> str:
    return f"tag:{key}"


@dataclass(frozen=True)
class Sample:
    """The chosen outcomes of one run, of every status, in order of group, item and repeat.

    The frame has item, repeat, group_id, split, status, correct and loss; the fields that were
    asked for; and a column per signal and cohort key. Each signal has a value on every answered
    row, which under `--nulls last` may be minus infinity.
    """

    run: Run
    frame: pl.DataFrame
    loss: str
    # What the loss was divided by, if anything.
    loss_scale: float | None
    signals: tuple[str, ...]
    # The one signal is the arm's own, or the run's default, and not a choice for all arms.
    signal_is_fixed: bool
    # Rows that --where or --split left out.
    filtered_out: int
    notes: tuple[str, ...]
    # What to tell the user if a signal is needed and there is none.
    signal_choices: str
    # Each row's row_index in the store, for the frame as it was read.
    stored_at: Integers | None = None
    # For a judge's run, the name of the answers that it judges.
    answers: str | None = None
    # For forecasts whose scores were added: how many are degenerate, and how many not held out.
    forecast_counts: dict[str, int] | None = None
    # Where some rows were likelier to be scored than others, for the frame as it was read.
    uneven: unevenness.Unevenness | None = None
    # The frame as it was read, and numbers that tell its groups apart.
    as_read: tuple[pl.DataFrame, pl.Series] | None = None

    @property
    def is_forecast(self) -> bool:
        return self.run.default_loss == FORECAST_LOSS

    @property
    def label_notes(self) -> tuple[str, ...]:
        """The notes that an analysis of accuracy alone must still pass on."""
        return (self.uneven.warning,) if self.uneven and self.answers is not None else ()

    @cached_property
    def statuses(self) -> dict[str, int]:
        return {status: int((self.frame["status"] == status).sum()) for status in STATUSES}

    def counts(self) -> dict[str, int]:
        return {**self.statuses, "rows": self.frame.height, "filtered_out": self.filtered_out}

    def splits(self) -> list[str]:
        splits = self.frame["split"]
        present = set(splits.unique()) if splits.count() else {None}
        return [split or "no split" for split in (*SPLITS, None) if split in present]


class _Chosen(NamedTuple):
    """The rows that passed the filters, out of the run's `n_rows`."""

    frame: pl.DataFrame
    stored_at: Integers
    answered: NDArray[np.bool_]
    n_rows: int


class SampleReader:
    """Reads samples for one call of a verb, and remembers which runs' test rows it gave out."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._connect = connect
        self._open = ExitStack()
        self._connection: Connection | None = None
        self._columns: dict[str, RunColumns] = {}
        self._identities = Identities()
        self._ahead = ReadAhead()
        self._judged: dict[int, str] | None = None
        self.test_runs: dict[str, None] = {}

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            self._connection = self._open.enter_context(self._connect())
        return self._connection

    def release(self) -> None:
        """Let writers in. Call it before long work; the next read connects again."""
        self._connection = None
        self._columns, self._identities, self._judged = {}, Identities(), None
        self._ahead = ReadAhead()
        self._open.close()

    def expect(self, names: Sequence[str]) -> None:
        """Say which runs will be read, in order, so that they can be fetched together."""
        stored = {run.name: run for run in catalog.all_runs(self.connection)}
        runs = [stored[name] for name in dict.fromkeys(names) if name in stored]
        self._ahead = ReadAhead(runs)
        self._columns |= {c.run.name: c for c in RunColumns.of_all(self.connection, runs)}

    def columns(self, name: str) -> RunColumns:
        if name in self._columns:
            return self._columns[name]
        run = catalog.find_run(self.connection, name)
        if run is None:
            known = catalog.run_names(self.connection)
            raise SelpredError(f"there is no run {quoted(name)}.", suggestion(name, known, "Runs"))
        return self._columns.setdefault(name, RunColumns.of(self.connection, run))

    def answers(self, run: Run) -> str | None:
        """The name of the answers that a run judges, or None if it is no judge's."""
        if self._judged is None:
            self._judged = dict(
                self.connection.rows("SELECT run_id, answers FROM _selpred.judged_runs")
            )
        return self._judged.get(run.run_id)

    def read(
        self,
        arm: Arm,
        selection: Selection,
        fields: Sequence[str] = (),
        *,
        with_signals: bool = True,
    ) -> Sample:
        """Read an arm. `fields` names further columns of `_selpred.outcome_rows`."""
        if arm.signal is not None:
            selection = replace(selection, signal=(arm.signal,))
        columns = self.columns(arm.run)
        run, notes = columns.run, list[str]()
        loss = selection.loss or run.default_loss
        if loss == FORECAST_LOSS != run.default_loss:
            raise SelpredError(
                f"{signals.described(run)} holds no forecasts, so it has no {loss}.",
                "Forecasts come as mean and sd, or as draws. This run's own loss is "
                f"{quoted(run.default_loss)}.",
            )
        scale = self._score_range(run, notes) if loss == "abs_norm" else None
        divisor = f"CAST('{scale!r}' AS DOUBLE)" if scale else "NULL"
        loss_sql = f"CASE WHEN status = 'answered' THEN {LOSSES[loss].format(range=divisor)} END"
        ids = self._identities.of(self.connection, run)
        n_rows, stored_at = ids.frame.height, ids.stored_at
        self._ahead.turn_to(run, n_rows, lambda other: self._are_alike(run, other, scale))
        frame = self._outcomes(ids, loss_sql, fields)
        for key in selection.by:
            cohorts = filters.cohort_values(self.connection, columns, key, n_rows)
            frame = frame.with_columns(cohorts.gather(stored_at).alias(tag_column(key)))
        if selection.where is not None:
            kept = filters.matching_rows(
                self.connection, columns, selection.where, loss_sql, n_rows
            )
            frame = frame.filter(kept[stored_at])
        if selection.split:
            frame = frame.filter(pl.col("split").is_in(selection.split))
        if frame.is_empty():
            raise SelpredError(
                f"no row of {signals.described(run)} is left: {_filters_in_words(selection)}.",
                f"`selpred runs {run.name}` shows its splits and tags.",
            )
        if frame.height < n_rows:
            stored_at = frame["row_index"].to_numpy()
        chosen = _Chosen(frame, stored_at, (frame["status"] == "answered").to_numpy(), n_rows)
        _check_loss(run, chosen, loss)
        values = self._signals(columns, chosen, selection, notes) if with_signals else {}
        if (answers := self.answers(run)) is not None:
            notes.append(
                "A judge's verdict is correct where it equals the resolved human label, and "
                "unscored where either is unknown."
            )
        if uneven := unevenness.find(self.connection, run, answers, frame):
            notes.append(uneven.warning)
        if frame["split"].count() and (frame["split"] == "test").any():
            self.test_runs[run.name] = None
        _, groups, *own = frame.get_columns()
        frame = pl.DataFrame([*own, *(v.alias(signal_column(name)) for name, v in values.items())])
        return Sample(
            run,
            frame,
            loss,
            loss_scale=scale,
            signals=tuple(values),
            signal_is_fixed=arm.signal not in (None, signals.ALL) or not selection.signal,
            filtered_out=n_rows - frame.height,
            notes=tuple(notes),
            signal_choices=signals.choices(columns),
            stored_at=stored_at,
            answers=answers,
            uneven=uneven,
            as_read=(frame, groups),
        )

    def _are_alike(self, run: Run, other: Run, scale: float | None) -> bool:
        same_loss = other.default_loss == run.default_loss and scale in (None, other.score_range)
        return same_loss and self._identities.are_alike(self.connection, run, other)

    def _outcomes(self, ids: Ids, loss_sql: str, fields: Sequence[str]) -> pl.DataFrame:
        """All of the current run's rows, in the order of `ids` and with its columns first."""
        known = (*ID_FIELDS, "status")
        scores = dict.fromkeys(name for name in ("correct", *fields) if name not in known)
        # From the table: the view's joins would double the time of this query.
        fetched = self._ahead.rows(
            self.connection,
            f"SELECT run_id, row_index, enum_code(status) AS code, {', '.join(scores)}, "
            f"{loss_sql} AS loss FROM (SELECT * RENAME (loss AS stated_loss) "
            "FROM _selpred.outcomes)",
        ).rechunk()
        # Indexing a frame takes a third of the time of gathering its columns.
        codes, *others = fetched[:, 1:][ids.order(fetched["row_index"])].get_columns()
        return ids.frame.hstack([*_STATUSES[codes], *others])

    def _score_range(self, run: Run, notes: list[str]) -> float | None:
        if run.score_range is not None:
            return run.score_range
        span: float | None = self.connection.value(
            "SELECT nullif(max(truth_value) - min(truth_value), 0) FROM _selpred.outcomes "
            f"WHERE run_id = {run.run_id}"
        )
        if span:
            notes.append(f"abs_norm divides by {span:g}, the range of the run's true values.")
        return span

    def _signals(
        self, columns: RunColumns, chosen: _Chosen, selection: Selection, notes: list[str]
    ) -> dict[str, pl.Series]:
        """The values of the chosen signals. `all` skips those that can't be used, and says so."""
        named = [name for name in selection.signal if name != signals.ALL]
        if not selection.signal:
            default = signals.default(columns, has_answers=bool(chosen.answered.any()))
            named = [default] if default else []
        optional, skipped = [], []
        if signals.ALL in selection.signal:
            optional = signals.offered(columns)
            if too_old := signals.skipped_builtins(columns):
                skipped.append(f"{listing(too_old, 20)} (their keys were not recorded)")
        values = {}
        for name in dict.fromkeys([*named, *optional]):
            try:
                values[name] = self._signal(columns, chosen, name, selection.nulls, notes)
            except signals.UnusableSignalError as error:
                if name in named:
                    raise
                skipped.append(f"{name} ({error.reason})")
        if skipped:
            notes.append(f"Skipped for {quoted(columns.run.name)}: {'; '.join(skipped)}.")
        return values

    def _signal(
        self, columns: RunColumns, chosen: _Chosen, name: str, nulls: str, notes: list[str]
    ) -> pl.Series:
        frame, rows, answered, n_rows = chosen
        if not columns.signals and not answered.any():
            # A run that failed throughout had no chance to record any signal.
            return pl.Series(dtype=pl.Float64).extend_constant(None, frame.height)
        stored = signals.read(self.connection, columns, name, n_rows, self._ahead)
        values = stored.values.take(rows)
        null = answered & np.isnan(values)
        if null.any():
            absent = answered & ~stored.recorded[rows]
            if absent.any() or nulls != "last":
                faulty = absent if absent.any() else null
                raise signals.unusable(
                    self.connection,
                    columns.run,
                    name,
                    absent=bool(absent.any()),
                    rows=int(faulty.sum()),
                    item=frame["item"][int(faulty.argmax())],
                )
            values[null] = -np.inf
            notes.append(
                f"In {quoted(columns.run.name)}, {name} is null on "
                f"{counted(int(null.sum()), 'answered row')}, ranked last."
            )
        return pl.Series(values, nan_to_null=True)


def _filters_in_words(selection: Selection) -> str:
    where = [f"--where {quoted(selection.where, 200)}"] if selection.where is not None else []
    flags = [*where, *(f"--split {split}" for split in selection.split)]
    return f"none meets {' with '.join(flags)}" if flags else "it has no outcomes"


def _check_loss(run: Run, chosen: _Chosen, loss: str) -> None:
    lacking = chosen.answered & ~np.isfinite(chosen.frame["loss"].to_numpy())
    if lacking.any():
        unknown = chosen.frame.filter(lacking)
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
