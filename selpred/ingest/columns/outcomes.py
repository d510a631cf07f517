"""A table's rows as outcomes: fields, signals and tags, chunk by chunk."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import InputError
from selpred.ingest import fields
from selpred.ingest.cells import printed
from selpred.ingest.cells.context import ReadContext, T
from selpred.ingest.cells.numbers import NumberColumn
from selpred.ingest.cells.text import as_key, as_text, looked_up
from selpred.ingest.cells.times import SMALLEST_EPOCH, TimeColumn
from selpred.ingest.columns import extras, formex, shapes
from selpred.ingest.columns.advice import advice, unmatched
from selpred.ingest.columns.answers import FAILURE, Answers, Given
from selpred.ingest.columns.extras import Columns, Extra
from selpred.ingest.columns.forecasts import hubs
from selpred.ingest.columns.forecasts.draw_rows import DrawRows
from selpred.ingest.columns.forecasts.scoring import Forecasts
from selpred.ingest.columns.guesses import ids, scores
from selpred.ingest.columns.guesses import plan as guesses
from selpred.ingest.columns.guesses.probe import Preview
from selpred.ingest.columns.identities import identities
from selpred.ingest.columns.judges.verdicts import listed_tags
from selpred.ingest.columns.long_form import widened
from selpred.ingest.columns.mapping import Plan, plan_for, refuse_rivals
from selpred.ingest.columns.runs import OutcomeBatch, Runs
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch
from selpred.roles import folded
from selpred.stats.cells import Floats


class OutcomeTable:
    """Reads a table in passes. Only the batches of the last pass count."""

    def __init__(
        self, table: SourceTable, options: IngestOptions, refuted: tuple[str, ...] = ()
    ) -> None:
        self._table, self._options, self._refuted = table, options, refuted
        self._probe: Preview | None = None
        self._reading = ReadContext(table, options)
        self._columns: dict[str, None] = {}
        self._plan = Plan()
        self._unfit: set[str] = set()
        self._text_roles: dict[str, list[str]] = {}
        self._per_draw: set[str] = set()
        self._extras: dict[tuple[str, str, str | None], Extra] = {}
        self._active: list[tuple[str, Extra]] = []
        self._answers = Answers(self._reading)
        self._times = TimeColumn(self._reading)
        self._values = NumberColumn(self._reading)
        self._runs = Runs(table, options)
        self._uniqueness, self._repeats = ids.Uniqueness(), ids.RepeatCounter()

    def read(self, consume: Callable[[Iterator[Batch]], T]) -> T:
        """What `consume` makes of the batches of the last pass."""
        try:
            result = self._reading.settled(lambda: consume(self._batches()))
        except guesses.RefutedError as error:
            refuted = (*self._refuted, error.cause)
            return OutcomeTable(self._table, self._options, refuted).read(consume)
        loss = self._answers.default_loss(self._plan.fields)
        notes = [*self._reading.notes(), *self._answers.notes(), *self._advice()]
        hashed_splits = "answer" in self._text_roles and "split" not in self._plan.fields
        self._runs.finish(
            self._plan,
            loss,
            self._described(),
            notes,
            hashed_splits=hashed_splits,
            measures={
                extra.name for column, extra in self._active if self._measures(column, extra)
            },
            extra=self._learnt(),
        )
        return result

    def _measures(self, column: str, extra: Extra) -> bool:
        is_named = roles.proposed(column) == roles.MEASURE and extra.name == folded(column)
        return extra.kind == extras.SIGNAL and (is_named or column in self._plan.measures)

    def _learnt(self) -> dict[str, Any]:
        """What later readers of the run need to know of its columns."""
        plan = self._plan
        found = self._answers.learnt | guesses.recorded(plan)
        signals = {e.name: column for column, e in self._active if e.kind == extras.SIGNAL}
        if headers := {name: column for name, column in signals.items() if name != column}:
            found["headers"] = headers
        classes = {*plan.fields.get("probabilities", ()), *plan.fields.get("logits", ())}
        if self._probe and (unread := scores.unread(plan, self._probe, list(self._columns))):
            classes, found["top_score"] = {*unread.columns}, unread.flag
        if kept := [name for name, column in signals.items() if column in classes]:
            found["class_probabilities"] = kept
        if not plan.fields.keys() & {"prediction", "truth"}:
            found["two_classes"] = False
        return found

    def _batches(self) -> Iterator[Batch]:
        self._runs = Runs(self._table, self._options)
        self._uniqueness, self._repeats = ids.Uniqueness(), ids.RepeatCounter()
        self._answers.begin_pass()
        for extra in self._extras.values():
            extra.begin_pass()
        long_rows = []
        with closing(DrawRows(self._table)) as draw_rows:
            for rows in self._all_rows():
                if "signal" in self._plan.fields:
                    long_rows.append(rows)
                elif self._reading.stale:
                    continue
                elif self._plan.fields.keys() & {"draw", "quantile"}:
                    draw_rows.add(rows)
                else:
                    yield from self._runs.batches(rows)
            if self._plan.fields.keys() & {"draw", "quantile"} and not self._reading.stale:
                yield from self._gathered(draw_rows)
        if long_rows and not self._reading.stale:
            yield from self._runs.batches(widened(self._table, long_rows))
        if not self._uniqueness.holds():
            raise guesses.RefutedError(guesses.ITEM)
        for _, extra in self._active:
            extra.settle()
        self._values.settle()
        self._answers.settle()
        self._times.settle()

    def _all_rows(self) -> Iterator[OutcomeBatch]:
        started = False
        for chunk in self._chunks():
            if not self._columns.keys() >= set(chunk.frame.columns):
                self._replan(chunk, started)
            self._runs.row_id = self._plan.row_id and folded(self._plan.row_id)
            usable = self._answers.usable(chunk, self._plan)
            if usable.frame.height:
                started = True
                yield self._rows(usable)
        if not started:
            raise self._answers.empty()

    def _chunks(self) -> Iterator[Chunk]:
        named = [c for f in ("probabilities", "logits") for c in self._options.map.get(f, ())]
        for chunk in self._table.chunks():
            yield printed.plain(chunk, named) if self._reading.guesses else chunk

    def _gathered(self, draw_rows: DrawRows) -> Iterator[Batch]:
        assert isinstance(self._answers, Forecasts)
        for rows in draw_rows.gathered(self._plan):
            signals = rows.signals.to_dict()
            scored = self._answers.scored(rows.fields, signals)
            yield from self._runs.batches(OutcomeBatch(scored, pl.DataFrame(signals), *rows[2:]))
        self._per_draw = draw_rows.per_draw

    def _replan(self, chunk: Chunk, started: bool) -> None:
        """Map the columns, again whenever JSON records bring new ones."""
        self._learn_columns(chunk)
        try:
            plan = self._planned(chunk)
        except InputError:
            if self._table.format not in ("json", "jsonl"):
                raise
            for later in self._chunks():
                self._learn_columns(later)
            plan = self._planned(chunk)
        texts = shapes.text_roles(plan, list(self._columns))
        texts |= {FAILURE: plan.failures} if plan.failures else {}
        same = plan.fields == self._plan.fields and texts.keys() == self._text_roles.keys()
        self._reading.stale |= started and not same
        self._plan, self._text_roles = plan, texts
        self._reading.raw = set(plan.raw)
        if type(self._answers) is not (reader := shapes.reader_of(plan)):
            self._answers = reader(self._reading)
        wanted: list[tuple[str, str, str | None]] = []
        wanted += [(column, name, extras.SIGNAL) for name, column in plan.signals.items()]
        wanted += [(column, folded(column), extras.TAG) for column in self._tag_columns()]
        wanted += [(column, folded(column), extras.SIGNAL) for column in plan.measures]
        taken = plan.taken() - set(plan.kept)
        wanted += [
            (column, folded(column), None) for column in self._columns if column not in taken
        ]
        for key in wanted:
            if key not in self._extras:
                self._extras[key] = Extra(self._reading, *key[1:])
        self._active = [(key[0], self._extras[key]) for key in wanted]

    def _learn_columns(self, chunk: Chunk) -> None:
        self._columns |= dict.fromkeys(chunk.frame.columns)
        self._table.check_width(len(self._columns))

    def _planned(self, chunk: Chunk) -> Plan:
        name, columns = self._table.name, list(self._columns)
        options = formex.completed(self._table, columns, self._options)
        options = self._reading.options = hubs.completed(self._table, columns, options)
        plan = plan_for(name, columns, options, unfit=self._unfit, deferred=guesses.DEFERRED)
        present = {f for f in plan.guessed - self._plan.guessed if plan.fields[f][0] in chunk.frame}
        unfit = {f for f in present if not self._fits(f, self._cells(chunk, plan.fields[f][0]))}
        if "status" in present and self._is_grade(plan, chunk):
            unfit.add("status")
        if unfit:
            self._unfit |= unfit | ({"value"} if "signal" in unfit else set())
            plan = plan_for(name, columns, options, unfit=self._unfit, deferred=guesses.DEFERRED)
        shapes.adjust(plan, self._table, chunk, columns)
        self._probe = self._probe or Preview(chunk.frame)
        guesses.complete(plan, self._table, self._probe, columns, options, self._refuted)
        refuse_rivals(name, plan)
        shapes.check_plan(name, plan, columns, self._probe)
        return plan

    def _is_grade(self, plan: Plan, chunk: Chunk) -> bool:
        """Whether a status of success or failure is all that a table says of its answers."""
        if plan.fields.keys() & {*fields.ANSWER_FIELDS} or self._options.grade:
            return False
        words = Preview(chunk.frame).classes(plan.fields["status"][0])
        return len(words) == 2 and words <= {"success", "failure", "failed", "fail"}

    def _fits(self, field: str, cells: ColumnCells) -> bool:
        """Whether a column holds what its name suggests. A "time" of 0.8 seconds does not."""
        if field == "item":
            return not ids.are_folds(cells)
        if field not in ("time", "status", "signal") or cells.values.dtype.is_temporal():
            return True
        if cells.values.dtype.is_nested():
            return False
        text = as_text(cells).drop_nulls().unique()
        if text.is_empty():
            return True
        if field == "status":
            known = dict.fromkeys([*fields.STATUS_WORDS, *self._options.grade], True)
            return looked_up(text, known, pl.Boolean).any()
        numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        if field == "signal":
            return numbers.is_null().all()
        durations = (numbers < SMALLEST_EPOCH).any() or text.str.contains(r"^\d+:[\d:.]+$").all()
        return not (folded(cells.name) == "time" and durations)

    def _tag_columns(self) -> list[str]:
        item = self._plan.fields.get("item", [])
        # A column that is called "group" says nothing that the field does not.
        group = [] if "group" in self._plan.guessed else self._plan.fields.get("group", [])
        keys = [*(item if len(item) > 1 else ()), *group]
        return list(dict.fromkeys([*self._plan.tags, *keys, *self._plan.run_by]))

    def _cells(self, chunk: Chunk, column: str) -> ColumnCells:
        return ColumnCells.of(self._table, chunk, column)

    def _rows(self, chunk: Chunk) -> OutcomeBatch:
        given = {
            field: [self._cells(chunk, column) for column in columns]
            for field, columns in (self._plan.fields | self._text_roles).items()
        }
        found = Columns()
        present = set(chunk.frame.columns)
        for column, extra in self._active:
            if column in present:
                extra.read(self._cells(chunk, column), chunk.absent.get(column), found)
        signals = found.computed | found.signals
        with guesses.refutable(guesses.ITEM, "item" in self._plan.inferred, self._options):
            keys = {field: given[field] for field in given.keys() & self._plan.inferred.keys()}
            columns = identities(self._reading, keys)
        stated = {field: cells for field, cells in given.items() if field not in keys}
        is_long = bool(given.keys() & {"signal", "draw", "quantile"})
        columns |= identities(self._reading, stated, numbers=not is_long)
        if "time" in given:
            columns["time"] = self._times.read(given["time"][0])
        if "tags" in given:
            found.tags = listed_tags(given["tags"][0]) | found.tags
        answers = self._answers_of(given, chunk, signals)
        known_late = _scores(answers)
        for _, extra in self._active:
            if extra.kind == extras.SIGNAL and extra.name in found.signals:
                extra.watch(found.signals[extra.name], known_late)
        if "signal" in given:
            columns["signal"] = as_key(given["signal"], "Name the signal, or remove the row.")
            columns["value"] = self._values.read(given["value"][0], "Fix the cell, or empty it.")
        if self._plan.run_by:
            run_by = [self._cells(chunk, column) for column in self._plan.run_by]
            columns["run"] = as_key(run_by, "Name the row's run, or remove the row.")
        if self._plan.counts_repeats:
            item = {name: columns[name] for name in ("run", "item") if name in columns}
            columns["repeat"] = self._repeats.numbers(pl.DataFrame(item))
        elif "item" in self._plan.inferred and self._options.like is None:
            key = {name: columns[name] for name in ("run", "item", "repeat") if name in columns}
            self._uniqueness.see(pl.DataFrame(key))
        return OutcomeBatch(
            pl.DataFrame(answers.to_dict() | columns | {"place": chunk.places}),
            *(pl.DataFrame(named) for named in (signals, found.tags, found.texts)),
        )

    def _answers_of(
        self, given: Given, chunk: Chunk, signals: dict[str, pl.Series]
    ) -> pl.DataFrame:
        with guesses.refutable(guesses.SCORES, self._plan.is_optional, self._options):
            answers = self._answers.read(given, chunk, signals)
            if self._plan.is_optional and "probability" in given:
                other = ~answers["truth_value"].is_in([0.0, 1.0]).fill_null(False)
                given["truth"][0].refuse(other & answers["truth"].is_not_null(), "is no event", "")
        return answers

    def _described(self) -> dict[str, str]:
        parts: dict[str, list[str]] = {column: [] for column in self._columns}
        names = {"signal": "signal names", "value": "signal values"}
        names |= {"truth": "labels"} if "judge" in self._plan.fields else {}
        for field, columns in self._plan.fields.items():
            for column in columns:
                parts[column].append(names.get(field, field))
        for column in self._plan.run_by:
            parts[column].append("run")
        for column, extra in self._active:
            if extra.name in self._per_draw:
                parts[column].append("left out (differs by draw)")
            elif self._measures(column, extra):
                parts[column].append(extra.describe(column).replace(extras.SIGNAL, "measure", 1))
            elif not (parts[column] and (extra.kind == extras.TAG or column in self._plan.kept)):
                parts[column].append(extra.describe(column))
        dropped = "left out (--drop)" if self._options.drop else "left out"
        return {column: " and ".join(part) or dropped for column, part in parts.items()}

    def _advice(self) -> Iterator[str]:
        kinds = {column: extra.kind for column, extra in self._active}
        hashed = "input" in self._text_roles
        name, plan = self._table.name, self._plan
        if self._probe and self._options.like is None:
            yield from guesses.notes(name, plan, self._probe, list(self._columns))
        yield from advice(name, plan, kinds, self._options, hashed_items=hashed)
        yield from unmatched(self._reading, self._options)


@np.errstate(over="ignore")
def _scores(answers: pl.DataFrame) -> dict[str, Floats]:
    """What is known only with the truth, for noticing a column that repeats it."""

    def numbers(name: str) -> Floats:
        return answers[name].cast(pl.Float64).to_numpy()

    found: dict[str, Floats] = {}
    if "correct" in answers:
        correct = numbers("correct")
        found |= {"correct": correct, "1 - correct": 1 - correct}
    if "loss" in answers:
        found["the loss"] = numbers("loss")
    if "truth_value" in answers and answers["truth_value"].null_count() < answers.height:
        truth = numbers("truth_value")
        found |= {"the truth": truth, "1 - the truth": 1 - truth}
        if "prediction" in answers:
            found["the absolute error"] = np.abs(numbers("prediction_value") - truth)
        if "crps" in answers:
            error = numbers("prediction_value") - truth
            found |= {"the error": error, "the negated error": -error}
    return found
