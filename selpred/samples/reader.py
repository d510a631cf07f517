"""The one reader of outcomes. Every analysis gets its rows here, so every test read is seen."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
import polars as pl

from selpred.errors import SelpredError, quoted, suggestion
from selpred.model import FORECAST_LOSSES, SPLITS, STATUSES, Run
from selpred.notes import Note, kind_of, open_doubts
from selpred.policy.calibrator import Calibrator
from selpred.samples import batched, doubts, filters, imbalance, signals
from selpred.samples.ordering import ID_FIELDS, Identities, Ids
from selpred.samples.selected import Chosen
from selpred.samples.selection import LOSSES, Arm, Selection
from selpred.samples.signal_roles import SignalRoles
from selpred.stats.cells import Integers
from selpred.store import catalog, resources
from selpred.store.connection import Connection
from selpred.store.expressions import Expression
from selpred.store.records import run_filter
from selpred.store.remembering import Remembering
from selpred.store.signals import derived
from selpred.store.signals.columns import RunColumns
from selpred.store.transfer import copying

IS_ANSWERED = pl.col("status") == "answered"
# The rows that a metric may rest on.
IS_SCORED = pl.col("status").is_in(["answered", "abstained"])
# With --macro, the column of each row's cohort. Its type lists all the cohorts to average over.
MACRO = "macro"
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
    uneven: imbalance.Unevenness | None = None
    # The frame as it was read, and numbers that tell its groups apart.
    as_read: tuple[pl.DataFrame, pl.Series] | None = None

    @property
    def is_forecast(self) -> bool:
        return self.run.default_loss in FORECAST_LOSSES

    @property
    def n_stored(self) -> int:
        """How many rows its run has, for the frame as it was read."""
        return self.frame.height + self.filtered_out

    @property
    def label_notes(self) -> tuple[str, ...]:
        """The notes that an analysis of accuracy alone must still pass on."""
        is_judged = self.answers is not None
        uneven = (note for note in self.notes if is_judged and kind_of(note) == "uneven_scoring")
        return (*open_doubts(self.notes, signal=False), *uneven)

    @cached_property
    def statuses(self) -> dict[str, int]:
        codes = self.frame["status"].cast(_STATUSES["status"].dtype).to_physical().to_numpy()
        return {name: int(np.count_nonzero(codes == code)) for code, name in enumerate(STATUSES)}

    def counts(self) -> dict[str, int]:
        return {**self.statuses, "rows": self.frame.height, "filtered_out": self.filtered_out}

    def splits(self) -> list[str]:
        splits = self.frame["split"]
        present = set(splits.unique()) if splits.count() else {None}
        return [split or "no split" for split in (*SPLITS, None) if split in present]


class SampleReader:
    """Reads samples for one call of a verb, and remembers which runs' test rows it gave out."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._connect = connect
        self._open = ExitStack()
        self._columns: dict[str, RunColumns] = {}
        self._identities = Identities()
        self._ahead = batched.ReadAhead()
        self._judged: dict[int, str] | None = None
        self.test_runs: dict[str, None] = {}
        self._macro_cohorts: set[str] = set()
        self._is_held = False

    @cached_property
    def _connection(self) -> Connection:
        return self._open.enter_context(self._connect())

    @cached_property
    def _runs(self) -> dict[str, Run]:
        return {run.name: run for run in catalog.all_runs(self._connection)}

    def release(self) -> None:
        """Let writers in. Call it before long work; the next read connects again."""
        if self._is_held:
            return
        for name in ("_connection", "_runs"):
            vars(self).pop(name, None)
        self._columns, self._identities, self._judged = {}, Identities(), None
        self._ahead = batched.ReadAhead()
        self._open.close()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Stay connected, and fetch nothing twice. For many quick analyses of the same runs."""
        if not isinstance(self._connection, Remembering):
            self._connection = Remembering(self._connection)
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    def each(
        self, arms: Sequence[Arm], read: Callable[[Arm], Sample], *, releasing: bool
    ) -> Iterator[Sample]:
        """`read` of each arm. For long work, `releasing` reads several, then lets go."""
        if not releasing:
            self._expect(arms)
            yield from map(read, arms)
            return
        while arms:
            self._expect(arms[: batched.MOST_RUNS])
            batch, rows = deque[Sample](), 0
            for arm in arms[: batched.MOST_RUNS]:
                batch.append(read(arm))
                weight = 1 + len(batch[-1].signals) // batched.MOST_SIGNALS
                rows += batch[-1].n_stored * weight
                if rows + rows // len(batch) > batched.MOST_ROWS:
                    break
            self.release()
            arms = arms[len(batch) :]
            while batch:
                yield batch.popleft()

    def _expect(self, arms: Sequence[Arm]) -> None:
        self._ahead = batched.ReadAhead(
            self.look_up(arms) if len(arms) > 1 and not self._is_held else ()
        )

    def average_alike(self, arms: Sequence[Arm], selection: Selection) -> None:
        """Make each macro-average span the cohorts of all these arms, so that they compare."""
        for run in dict.fromkeys(arm.run for arm in arms):
            sample = self.read(Arm(run), replace(selection, by=()), with_signals=False)
            self._macro_cohorts |= set(sample.frame[MACRO].unique())

    def statuses(self, arms: Sequence[Arm]) -> set[str]:
        """The statuses besides `answered` that any row of these runs has."""
        runs = [run.run_id for run in self.look_up(arms)]
        return set(self.query("other_statuses", runs=runs)["status"])

    def look_up(self, arms: Sequence[Arm]) -> list[Run]:
        """The arms' runs. Finding many together is quicker than one at a time."""
        names = dict.fromkeys(arm.run for arm in arms)
        if lacking := names.keys() - self._columns.keys():
            runs = [run for name, run in self._runs.items() if name in lacking]
            self._columns |= {c.run.name: c for c in RunColumns.of_all(self._connection, runs)}
        return [self._columns[name].run for name in names if name in self._columns]

    def columns(self, name: str) -> RunColumns:
        if name not in self._columns and not self.look_up([Arm(name)]):
            hint = suggestion(name, self._runs, "Runs")
            raise SelpredError(f"there is no run {quoted(name)}.", hint)
        return self._columns[name]

    def answers(self, run: Run) -> str | None:
        """The name of the answers that a run judges, or None if it is no judge's."""
        if self._judged is None:
            self._judged = dict(
                self._connection.rows("SELECT run_id, answers FROM _selpred.judged_runs")
            )
        return self._judged.get(run.run_id)

    def runs(self) -> list[Run]:
        return list(self._runs.values())

    def meeting(self, runs: Sequence[str], where: str) -> set[str]:
        """Those of the runs that meet --runs-where."""
        return run_filter.kept(self._connection, runs, where)

    def copy_runs(self, runs: Sequence[Run], target: Connection) -> None:
        copying.copy_runs(self._connection, target, runs)

    def query(self, name: str, /, **parameters: object) -> pl.DataFrame:
        """The rows of `sql/queries/NAME.sql`. Outcomes come from `read`, which logs test reads."""
        return self._connection.frame(resources.query(name), parameters)

    def signal(self, run: str, name: str, n_rows: int) -> signals.SignalValues:
        """A signal on all of a run's rows, in stored order."""
        return signals.read(self._connection, self.columns(run), name, n_rows)

    def values(self, sample: Sample, name: str) -> pl.Series:
        """A signal or a measure on the rows of a sample as read; null where it has no value."""
        assert sample.stored_at is not None
        stored = self.signal(sample.run.name, name, sample.n_stored)
        return pl.Series(stored.values[sample.stored_at], nan_to_null=True)

    def cohorts(self, run: str, key: str, n_rows: int) -> pl.Series:
        """A tag on all of a run's rows, in stored order."""
        return filters.cohort_values(self._connection, self.columns(run), key, n_rows)

    def recipe(self, name: str) -> Calibrator | Expression | None:
        """How a derived signal is computed."""
        return derived.recipe(self._connection, name)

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
        run, notes = columns.run, list[str](columns.reading.warnings)
        loss = selection.loss or doubts.default_loss(self._connection, columns, notes)
        if loss in FORECAST_LOSSES and loss != run.default_loss:
            raise SelpredError(
                f"{signals.described(run)} holds no forecasts that {loss} scores.",
                "crps is for a mean and an sd, or draws, and wis for quantiles. Its own loss is "
                f"{quoted(run.default_loss)}.",
            )
        scale = self._score_range(run, notes) if loss == "abs_norm" else None
        divisor = f"CAST('{scale!r}' AS DOUBLE)" if scale else "NULL"
        loss_sql = f"CASE WHEN status = 'answered' THEN {LOSSES[loss].format(range=divisor)} END"
        n_rows = self._identities.size(self._connection, run)
        self._ahead.turn_to(run, n_rows, lambda other: self._are_alike(run, other, scale))
        ids = self._identities.of(self._connection, run, self._ahead)
        stored_at = ids.stored_at
        frame = self._outcomes(ids, loss_sql, fields)
        notes = doubts.still_open(notes, frame)
        for key in selection.by:
            cohorts = filters.cohort_values(self._connection, columns, key, n_rows)
            frame = frame.with_columns(cohorts.gather(stored_at).alias(tag_column(key)))
        if selection.where is not None:
            kept = filters.matching_rows(
                self._connection, columns, selection.where, loss_sql, n_rows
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
        if selection.macro is not None:
            cohorts = self.cohorts(run.name, selection.macro, n_rows).gather(stored_at)
            averaged = filters.to_average(run, selection.macro, cohorts, self._macro_cohorts, notes)
            frame = frame.with_columns(averaged.alias(MACRO))
        chosen = Chosen(columns, frame, stored_at, notes)
        if not selection.answered_only:
            chosen.check_failures()
        chosen.check_loss(loss)
        known = self._signal_roles(columns, n_rows, self._ahead)
        values = chosen.signal_values(self._connection, selection, known) if with_signals else {}
        if (answers := self.answers(run)) is not None:
            text = (
                "A judge's verdict is correct where it equals the resolved human label, and "
                "unscored where either is unknown."
            )
            notes.append(Note("judge_scoring", text))
        if uneven := imbalance.find(self._connection, run, answers, frame):
            notes.append(Note("uneven_scoring", uneven.warning))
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
            signal_choices=known.choices() if with_signals and len(values) != 1 else "",
            stored_at=stored_at,
            answers=answers,
            uneven=uneven,
            as_read=(frame, groups),
        )

    def signal_roles(self, name: str) -> SignalRoles:
        """What each number of a run is. It is of use until the reader is released."""
        columns = self.columns(name)
        n_rows = self._identities.size(self._connection, columns.run)
        return self._signal_roles(columns, n_rows, None)

    def _signal_roles(
        self, columns: RunColumns, n_rows: int, ahead: batched.ReadAhead | None
    ) -> SignalRoles:
        fetch = partial(signals.read, self._connection, columns, n_rows=n_rows, ahead=ahead)
        return SignalRoles(self._connection, columns, lru_cache(maxsize=2)(fetch))

    def _are_alike(self, run: Run, other: Run, scale: float | None) -> bool:
        same_loss = other.default_loss == run.default_loss and scale in (None, other.score_range)
        return same_loss and self._identities.are_as_large(self._connection, run, other)

    def _outcomes(self, ids: Ids, loss_sql: str, fields: Sequence[str]) -> pl.DataFrame:
        """All of the current run's rows, in the order of `ids` and with its columns first."""
        known = (*ID_FIELDS, "status")
        scores = dict.fromkeys(name for name in ("correct", *fields) if name not in known)
        # From the table: the view's joins would double the time of this query.
        fetched = self._ahead.rows(
            self._connection,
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
        span: float | None = self._connection.value(
            "SELECT nullif(max(truth_value) - min(truth_value), 0) FROM _selpred.outcomes "
            f"WHERE run_id = {run.run_id}"
        )
        if span:
            notes.append(f"abs_norm divides by {span:g}, the range of the run's true values.")
        return span


def _filters_in_words(selection: Selection) -> str:
    where = [f"--where {quoted(selection.where, 200)}"] if selection.where is not None else []
    flags = [*where, *(f"--split {split}" for split in selection.split)]
    return f"none meets {' with '.join(flags)}" if flags else "it has no outcomes"
