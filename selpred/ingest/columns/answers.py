"""From a table's prediction, truth and grade columns to each outcome's status and scores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from selpred import roles
from selpred.errors import InputError, counted
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import EXACT_INTEGERS, where
from selpred.ingest.cells.values import Values
from selpred.ingest.columns import grades, listed_truths, probabilities
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.columns.misses import Misses, Names
from selpred.ingest.formats.table import Chunk, ColumnCells, nulls
from selpred.stats import exact_match

Given = Mapping[str, list[ColumnCells]]

# Among what is given: the columns that hold the message of a row that failed.
FAILURE = "failure"
_SIDES = ("prediction", "prediction_value", "truth", "truth_value")


class Answers:
    """Scores the chunks of one table, and learns which loss suits it."""

    def __init__(self, reading: ReadContext) -> None:
        self._reading = reading
        self._values = Values(reading)
        self._event_codes = probabilities.EventCodes()
        # What is kept with the run: see `RunInfo.extra`.
        self.learnt: dict[str, Any] = {}
        self.begin_pass()

    def begin_pass(self) -> None:
        # The first answer, with its truth, of which one is a fraction; the first that is a word.
        self._fraction: tuple[float, float] | None = None
        self._words: str | None = None
        self._misses = Misses()
        self._names: Names | None = None
        self._is_compared = self._numbered = False
        self._skipped = self._failed = 0

    def settle(self) -> None:
        self._values.settle()
        self._event_codes.settle()

    def default_loss(self, mapped: Mapping[str, object]) -> str:
        if "loss" in mapped:
            return "loss"
        if mapped.keys() & {*fields.ANSWER_FIELDS} != {"prediction"}:
            return "zero_one"
        loss = self._loss_of_answers()
        # Without a scored answer, the truths that come later decide.
        if self._misses.rows:
            self.learnt["loss"] = loss
        return loss

    def _loss_of_answers(self) -> str:
        table, like = self._reading.table, self._reading.options.like
        if self._words:
            if self._fraction:
                table.notes["loss"] = (
                    f"{self._words} is not a number, so answers are scored right or wrong, and "
                    "not by their distance from the truth."
                )
            return "zero_one"
        if like and "loss" in like.extra:
            return str(like.extra["loss"])
        if not self._reading.guesses:
            return "abs" if self._fraction else "zero_one"
        kind = self._misses.kind(self._fraction)
        if kind == exact_match.WHOLE_ESTIMATES:
            self.learnt["loss_doubt"] = (
                "the answers are whole numbers that follow their truths but seldom equal them, and "
                "are scored right or wrong. To score their distance, pass --loss abs; to keep it "
                "so, --loss zero_one."
            )
        elif kind == exact_match.EXACT and self._fraction:
            table.notes["loss"] = (
                f"{table.name}: many answers match exactly, so all are scored right or wrong, "
                "fractions too. For their distance from the truth, pass --loss abs."
            )
        return "abs" if kind == exact_match.ESTIMATES else "zero_one"

    def notes(self) -> Iterator[str]:
        """What the user should know of the last pass."""
        name = self._reading.table.name
        if self._skipped:
            yield f"{name}: skipped {counted(self._skipped, 'record')} with no id, answer or truth."
        if self._failed:
            yield f"{name}: {counted(self._failed, 'row')} with an error and no answer, so failed."
        if self._numbered:
            yield f"{name}: a prediction such as LABEL_1 is read as the class of that number."
        if self._names is None:
            return
        yield from self._misses.placeholders(self._names)
        is_exact = self.learnt.get("loss") != "abs" and "loss_doubt" not in self.learnt
        if self._is_compared and is_exact:
            yield from self._misses.doubts(self._names, self._fraction)
        if self._misses.has_many_classes():
            self.learnt["two_classes"] = False

    def usable(self, chunk: Chunk, plan: Plan) -> Chunk:
        """Without the records that have none of an outcome's keys, such as a header."""
        columns = [c for f, named in plan.fields.items() for c in named if f != "time"]
        present = [c for c in (*columns, *plan.failures) if c in chunk.frame]
        if not (self._reading.guesses and columns) or any(c not in chunk.absent for c in present):
            return chunk
        idle = pl.repeat(True, chunk.frame.height, eager=True)
        for column in present:
            idle &= chunk.absent[column]
        self._skipped += int(idle.sum())
        return chunk.filter(~idle)

    def empty(self) -> InputError:
        """The error for a table in which no row is an outcome."""
        return self._reading.table.empty()

    def read(self, given: Given, chunk: Chunk, signals: dict[str, pl.Series]) -> pl.DataFrame:
        """The answer fields of a chunk. Signals that they imply are added to `signals`."""
        columns: dict[str, pl.Series] = {}
        # In order of precedence: the first status that is not null holds.
        statuses = self._stated_statuses(given)
        stated = _unwrapped(given["prediction"][0]) if "prediction" in given else None
        accepted = None
        if stated and isinstance(stated.values.dtype, pl.List | pl.Array):
            _refuse_lists(stated, given.get("truth", []))
        if "truth" in given:
            accepted = listed_truths.read(self._values, given["truth"][0], stated, columns)
        if stated:
            columns["prediction"], columns["prediction_value"] = self._values.labels(stated)
            if self._reading.options.grade:
                statuses.append(grades.of_predictions(self._reading, stated, columns["prediction"]))
        self._add_implied(given, columns, signals)
        columns.pop("truth_position", None)
        prediction = columns.get("prediction")
        if "correct" in given:
            grade = _unwrapped(given["correct"][0])
            columns["correct"], graded = grades.credits(self._reading, grade)
            statuses.append(graded)
        elif prediction is not None and "truth" in given:
            same = listed_truths.is_accepted(accepted, columns) if accepted else None
            columns["correct"] = self._compared(given, columns, same)
        if "loss" in given:
            columns["loss"] = self._values.numbers(given["loss"][0])
        score = columns.get("loss", columns.get("correct", nulls(chunk.frame.height)))
        for cells in given.get(FAILURE, ()):
            failed = (
                grades.has_failed(cells) & (score if prediction is None else prediction).is_null()
            )
            self._failed += int(failed.sum())
            statuses.append(grades.status_where(failed, "error"))
        if prediction is not None and prediction.has_nulls():
            statuses.append(grades.status_where(prediction.is_null(), "abstained"))
        if score.has_nulls():
            statuses.append(grades.status_where(score.is_null(), "unscored"))
        status, answered = grades.first_of(statuses, chunk.frame.height)
        if "correct" in given and prediction is not None:
            self._reading.tally(
                given["correct"][0],
                prediction.is_null() & (columns["correct"] > 0),
                "gives credit where there is no prediction; the row counts as abstained.",
            )
        if not answered.all():
            unanswered = status.is_in(["abstained", "error"])
            for name in columns.keys() & {"correct", "loss"}:
                columns[name] = where(answered, columns[name], None)
            for name in columns.keys() & {"prediction", "prediction_value"}:
                columns[name] = where(unanswered, None, columns[name])
        if prediction is not None and "truth" in given:
            self._watch(given, columns, answered, accepted)
        return pl.DataFrame({**columns, "status": status})

    def _stated_statuses(self, given: Given) -> list[pl.Series]:
        reading = self._reading
        statuses = [grades.of_statuses(reading, cells) for cells in given.get("status", ())]
        return statuses + [grades.of_abstentions(reading, c) for c in given.get("abstained", ())]

    def _add_implied(
        self, given: Given, columns: dict[str, pl.Series], signals: dict[str, pl.Series]
    ) -> None:
        implied: dict[str, pl.Series] = {}
        prediction = probabilities.implied(self._values, given, columns, implied)
        if prediction is None:
            return
        if probabilities.is_of_event(given) and "truth" in given:
            self._event_codes.see(given["truth"][0], columns, prediction[1])
        if "prediction" not in given:
            columns["prediction"], columns["prediction_value"] = prediction
        # A stated confidence is kept; the one from the probabilities then goes by another name.
        if "confidence" in signals:
            implied["max_probability"] = implied.pop("confidence")
        signals |= implied
        self.learnt["implied"] = sorted(implied)

    def _compared(
        self, given: Given, columns: dict[str, pl.Series], same: pl.Series | None
    ) -> pl.Series:
        if same is not None:
            return same.cast(pl.Float64)
        said, value = columns["prediction_value"], columns["truth_value"]
        same_number = ((said == value) & (value.abs() < EXACT_INTEGERS)).fill_null(False)
        near = ((said - value).abs() < 1e-3) & ~same_number
        if self._reading.guesses and len(rows := near.arg_true()):
            pair = (side.gather(rows).to_numpy() for side in (said, value))
            is_noise = pl.Series(exact_match.are_equal(*pair)) & (value[rows].abs() < 1e15)
            same_number.scatter(rows.filter(is_noise), True)
        same = (columns["prediction"] == columns["truth"]) | same_number
        if self._reading.guesses and len(rows := (said.is_null() & value.is_not_null()).arg_true()):
            # Transformers' name for class 3, in a model that was given no names.
            number = columns["prediction"].gather(rows).str.extract(r"^LABEL_(\d+)$")
            self._numbered |= bool(number.count())
            is_same = (number.cast(pl.Float64) == value.gather(rows)).fill_null(False)
            same.scatter(rows.filter(is_same), True)
        if probabilities.is_of_event(given):
            same = where(value.is_in([0.0, 1.0]), same, None)
        return same.cast(pl.Float64)

    def _watch(
        self,
        given: Given,
        columns: dict[str, pl.Series],
        answered: pl.Series,
        accepted: Mapping[str, pl.Series] | None,
    ) -> None:
        rows = pl.DataFrame({name: columns[name] for name in (*_SIDES, "correct")})
        if accepted:
            rows = listed_truths.with_nearest(rows, accepted)
        rows = rows if answered.all() else rows.filter(answered)
        self._misses.see(rows)
        self._is_compared = not given.keys() & {"correct", "loss"}
        named = {field: cells[0].name for field, cells in given.items()}
        self._names = Names(
            self._reading.table.name,
            named.get("prediction"),
            named["truth"],
            self._reading.raw,
            named.get("probability"),
            has_lists=bool(accepted),
        )
        if "prediction" not in given:
            return
        for name in ("prediction", "truth"):
            numbers = columns[f"{name}_value"]
            if self._words is None and (words := numbers.is_null() & answered).any():
                self._words = given[name][0].first(words)
            if self._fraction is None and (parts := (numbers != numbers.floor()) & answered).any():
                at = int(parts.fill_null(False).arg_max() or 0)
                pair = columns["prediction_value"][at], columns["truth_value"][at]
                self._fraction = pair[0] or 0.0, pair[1] or 0.0


def _unwrapped(cells: ColumnCells) -> ColumnCells:
    """Lists of one member each, as a batch of one leaves them, are those members."""
    if cells.values.dtype == pl.List and (cells.values.list.len() == 1).all():
        return cells.having(cells.values.list.first())
    return cells


def _refuse_lists(prediction: ColumnCells, truths: list[ColumnCells]) -> None:
    name = prediction.name
    remedy = f"If the first is the answer, pass {roles.compute_flag(name, '{0}[1]', name)}."
    for truth in (truth for truth in truths if truth.values.dtype.is_nested()):
        whole = roles.compute_flag("correct", "{0} = {1}", name, truth.name)
        lists = roles.flag("--drop", f"{name},{truth.name}")
        remedy = f"Give each member a row, or compare whole lists with {whole} {lists}."
    prediction.refuse(prediction.values.is_not_null(), "is not a single value", remedy)
