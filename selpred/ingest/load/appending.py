"""`ingest --append`: which rows of a staged run a stored run has already, and which are new."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from selpred.errors import InputError, counted, quoted
from selpred.ingest import limits
from selpred.ingest.load import continuity, diff
from selpred.ingest.load.staging import LongTable, StagedRun
from selpred.ingest.load.streams import relation
from selpred.ingest.records import FIELDS
from selpred.model import FORECAST_LOSSES, Run
from selpred.notes import Note
from selpred.store import resources
from selpred.store.connection import Connection
from selpred.store.records import labels, truths


class Continuation(StagedRun):
    """A staged run as the rest of a stored one: its new rows, numbered after those stored."""

    def __init__(self, run: StagedRun, stored: Run, pairs: pl.DataFrame, held: int) -> None:
        vars(self).update(vars(run))
        self.stored, self.added = stored, run.rows - pairs.height
        self._whole, self._held = run, held
        # The stored rows that it gives a truth or a grade, as `truths.change` takes them.
        self.fills = pl.DataFrame()
        self.warnings: list[Note] = []
        # Where in the stored run each staged row is, or will be.
        positions = np.full(run.rows, -1, np.int32)
        positions[pairs["new_row"].to_numpy()] = pairs["old_row"].to_numpy()
        positions[positions < 0] = np.arange(held, held + self.added)
        self._positions = pl.Series(positions)

    def whole(self) -> StagedRun:
        return self._whole

    def packed_outcomes(self) -> Iterator[pl.DataFrame]:
        frames = self._new(self._whole.packed_outcomes())
        if not self.info.items_are_rows:
            return frames
        return (frame.with_columns(item_number=pl.col("row_index")) for frame in frames)

    def details(self) -> Iterator[pl.DataFrame]:
        return self._new(self._whole.details())

    def values(self, table: LongTable, name: str) -> Iterator[pl.DataFrame]:
        return self._new(self._whole.values(table, name))

    def packed_keys(self) -> Iterator[pl.DataFrame]:
        """Of all rows, so that the groups and splits of those already stored are checked too."""
        return (self._renamed(frame, "item_number") for frame in self._whole.packed_keys())

    def embedded_labels(self) -> list[pl.DataFrame]:
        return [self._renamed(frame, "item") for frame in self.labels]

    def _renamed(self, frame: pl.DataFrame, item: str) -> pl.DataFrame:
        if not self.info.items_are_rows:
            return frame
        rows = self._positions.gather(frame[item].cast(pl.Int32))
        return frame.with_columns(rows.cast(frame[item].dtype).alias(item))

    def _new(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in frames:
            moved = frame.with_columns(row_index=self._positions.gather(frame["row_index"]))
            yield moved.filter(pl.col("row_index") >= self._held)


def continuation(
    connection: Connection, stored: Run, run: StagedRun, given: Iterable[str]
) -> Continuation:
    """Match the rows, and refuse any that contradicts the store. `given` names the options set."""
    _adopt(connection, stored, run, set(given))
    matching = resources.query("pairs_by_time" if stored.items_are_rows else "pairs_by_id")
    schema = {"row_index": pl.Int32} | {name: FIELDS[name] for name in ("item", "repeat", "time")}
    with relation(connection, "_staged", schema, run.outcomes()):
        pairs = connection.frame(matching, {"run_id": stored.run_id})
    rescored = None
    conflict = diff.first_conflict(connection, stored, run, pairs) if pairs.height else None
    if conflict and not run.info.judged:
        rescored = diff.rescored_pairs(connection, stored, run, pairs)
        conflict = diff.first_conflict(connection, stored, run, pairs, rescored)
    mixed = continuity.is_first_log(connection, stored)
    # Today's reader of a log may differ from the first in anything but a row's id.
    if conflict and not mixed:
        raise _conflict(run, *conflict)
    held = connection.value(
        f"SELECT count(*) FROM _selpred.outcomes WHERE run_id = {stored.run_id}"
    )
    if held + run.rows - pairs.height > limits.MAX_ROWS_PER_RUN:
        raise _misfit(run, f"would pass {counted(limits.MAX_ROWS_PER_RUN, 'row')}, the limit")
    rest = Continuation(run, stored, pairs, held)
    if mixed and (conflict or rest.added):
        rest.warnings.append(_mixed_note(run, conflict[1] if conflict else None))
    if rescored is not None:
        rest.fills = _fills(stored, run, rescored.filter(~pl.col("outdated")))
    return rest


def _mixed_note(run: StagedRun, difference: str | None) -> Note:
    found = f" Some of them have other {difference} in {run.info.source}." if difference else ""
    return Note(
        "reading_changed",
        f"The stored rows of {quoted(run.name)} stay as an earlier release read them, and new ones "
        f"are read by today's rules.{found} To read all alike, import the log with --replace.",
    )


def _fills(stored: Run, run: StagedRun, rows: pl.DataFrame) -> pl.DataFrame:
    if run.info.details == "forecasts":
        scores = pl.selectors.by_name("row_index", *truths.FORECAST_SCORES, require_all=False)
        details = pl.concat([frame.select(scores) for frame in run.details()], how="diagonal")
        rows = rows.join(details, left_on="new_row", right_on="row_index")
    return rows.rename({"old_row": "row_index"}).with_columns(
        run_id=stored.run_id, source=pl.lit(run.info.source)
    )


def settle(connection: Connection, rest: Continuation) -> None:
    """Fill in the truths. Call it before the new rows are written."""
    stored = rest.stored
    if rest.statuses["answered"] and truths.is_unscored(connection, stored):
        truths.set_loss(connection, stored, rest.info.default_loss)
    truths.change(connection, [stored], rest.fills)


def _adopt(connection: Connection, stored: Run, run: StagedRun, given: set[str]) -> None:
    """Have the new rows go by what the run is, or refuse them if they are of another kind."""
    info, answers = run.info, labels.answers_of(connection, stored)
    if info.items_are_rows != stored.items_are_rows:
        raise _misfit(run, f"has {'no ids' if stored.items_are_rows else 'ids'}, unlike these rows")
    known_dataset = "dataset" in given or (info.dataset and not info.items_are_rows)
    if known_dataset and run.dataset != stored.dataset:
        raise _misfit(run, f"is of the dataset {quoted(stored.dataset)}, not {quoted(run.dataset)}")
    if info.judged != bool(answers):
        raise _misfit(run, f"holds {'' if answers else 'no '}verdicts, unlike these rows")
    if answers and "answers" in given and run.answers != answers.name:
        raise _misfit(run, f"judges the answers {quoted(answers.name)}")
    run.dataset, run.answers = stored.dataset, answers.name if answers else None
    is_open = info.default_loss in ("abs", "loss") and truths.is_unscored(connection, stored)
    if not (is_open or _scored_alike(stored, run)):
        raise _misfit(
            run, f"has the loss {stored.default_loss}, but these rows have {info.default_loss}"
        )
    if info.details == "forecasts":
        sql = "SELECT count(n_draws) > 0 FROM _selpred.forecasts WHERE run_id = ?"
        ensembles = connection.value(sql, [stored.run_id])
        if ensembles != ("n_draws" in next(run.details())):
            raise _misfit(run, f"holds {'ensembles' if ensembles else 'Gaussians'}, unlike these")


def _scored_alike(stored: Run, run: StagedRun) -> bool:
    if (stored.default_loss, run.info.default_loss) != ("abs", "zero_one"):
        unscored = not run.statuses["answered"] and set(FORECAST_LOSSES).isdisjoint(
            (stored.default_loss, run.info.default_loss)
        )
        same = (stored.default_loss, stored.score_range) == (
            run.info.default_loss,
            run.info.score_range,
        )
        return same or unscored
    # A few rows of a run with fractions may well all be whole numbers.
    for frame in run.outcomes():
        answered = frame.filter(status="answered")
        for name in ("prediction_value", "truth_value") if answered.height else ():
            if name not in answered or answered[name].has_nulls():
                return False
    return True


def _misfit(run: StagedRun, fault: str) -> InputError:
    return InputError(
        f"{run.info.source} can't be appended: the run {quoted(run.name)} {fault}.",
        "Import it as a run of its own, with another --run.",
    )


def _conflict(run: StagedRun, row: int, what: str) -> InputError:
    for frame in run.keys():  # noqa: SIM118
        if row < frame.height:
            break
        row -= frame.height
    which, remedy = f"item {quoted(frame['item'][row])}", "Give a new outcome a new id or repeat."
    if run.info.items_are_rows:
        which = "the row in this place"
        remedy = (
            "With no id column, rows are matched by their time, and then by their order. Add ids, "
            "or append the whole file as it has grown."
        )
    return InputError(
        f"{run.where(frame['place'][row])}: the run {quoted(run.name)} already has {which}, "
        f"with other {what}.",
        f"{remedy} To correct truths or grades, pass --kind truth in place of --append. To change "
        "anything else, import the whole run with --replace.",
    )
