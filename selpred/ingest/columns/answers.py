"""From a table's prediction, truth and grade columns to each outcome's status and scores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest import fields
from selpred.ingest.cells.context import Reading
from selpred.ingest.cells.text import (
    EXACT_INTEGERS,
    as_text,
    as_words,
    looked_up,
    lowered,
    number_text,
    where,
)
from selpred.ingest.cells.values import FIX_CELL, Values
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.columns.probabilities import EventCodes, from_classes, from_event
from selpred.ingest.formats.table import Cells, Chunk, nulls
from selpred.ingest.records import FIELDS

Given = Mapping[str, list[Cells]]

_STATUS = FIELDS["status"]
_NUMBER_FLAGS = {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0, "1,0": 1.0, "0,0": 0.0}


class Answers:
    """Scores the chunks of one table, and learns which loss suits it."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._values = Values(reading)
        self._event_codes = EventCodes()
        self.begin_pass()

    def begin_pass(self) -> None:
        self._fractions = False
        self._words: str | None = None
        # Of the answers that were compared with their truth: the first, and whether any was right.
        self._first_pair: str | None = None
        self._any_right = False
        # Whether every such prediction is from 0 to 1, and every truth 0 or 1.
        self._like_events = True

    def settle(self) -> None:
        self._values.settle()
        self._event_codes.settle()

    def default_loss(self, mapped: Mapping[str, object]) -> str:
        if "loss" in mapped:
            return "loss"
        if not self._fractions or mapped.keys() & {"correct", "probability", "probabilities"}:
            return "zero_one"
        if self._words:
            self._reading.table.notes["loss"] = (
                f"{self._words} is not a number, so answers are scored right or wrong, and not "
                "by their distance from the truth."
            )
        return "zero_one" if self._words else "abs"

    def notes(self) -> Iterator[str]:
        """What the user should know of the last pass."""
        if self._first_pair is None:
            return
        if not self._fractions or self._words:
            if not self._any_right:
                yield (
                    f"{self._first_pair}, and no other prediction equals its truth either. If the "
                    "two columns are coded differently, spell them alike or add a correct column."
                )
        elif self._like_events:
            yield (
                f"{self._reading.table.name}: the predictions are from 0 to 1 and the truths 0 or "
                "1. If they are an event's probabilities, pass --map probability=COLUMN."
            )

    def usable(self, chunk: Chunk, plan: Plan) -> Chunk:
        """The rows that are outcomes."""
        return chunk

    def empty(self) -> InputError:
        """The error for a table in which no row is an outcome."""
        return self._reading.table.empty()

    def read(self, given: Given, chunk: Chunk, signals: dict[str, pl.Series]) -> pl.DataFrame:
        """The answer fields of a chunk. Signals that they imply are added to `signals`."""
        columns: dict[str, pl.Series] = {}
        # In order of precedence: the first status that is not null holds.
        statuses = self._stated_statuses(given)
        if "truth" in given:
            columns["truth"], columns["truth_value"] = self._values.labels(given["truth"][0])
        prediction = self._prediction(given, columns, statuses, signals)
        if prediction is not None:
            columns["prediction"], columns["prediction_value"] = prediction
        if "correct" in given:
            columns["correct"], graded = self._grades(given["correct"][0])
            statuses.append(graded)
        elif prediction is not None and "truth" in given:
            columns["correct"] = self._compared(given, columns)
        if prediction is not None:
            statuses.append(_status_where(prediction[0].is_null(), "abstained"))
        if "loss" in given:
            columns["loss"] = self._values.numbers(given["loss"][0])
        score = columns.get("loss", columns.get("correct", nulls(chunk.frame.height)))
        statuses.append(_status_where(score.is_null(), "unscored"))
        status = pl.select(pl.coalesce(*map(pl.lit, statuses))).to_series().fill_null("answered")
        answered, unanswered = status == "answered", status.is_in(["abstained", "error"])
        if "correct" in given and prediction is not None:
            self._reading.tally(
                given["correct"][0],
                prediction[0].is_null() & (columns["correct"] > 0),
                "gives credit where there is no prediction; the row counts as abstained.",
            )
        if not answered.all():
            for name in columns.keys() & {"correct", "loss"}:
                columns[name] = where(answered, columns[name], None)
            for name in columns.keys() & {"prediction", "prediction_value"}:
                columns[name] = where(unanswered, None, columns[name])
        self._learn_loss(given, columns, answered)
        if given.keys() & {*fields.ANSWER_FIELDS, "truth"} == {"prediction", "truth"}:
            self._watch_pairs(given["prediction"][0], columns, answered)
        return pl.DataFrame({**columns, "status": status})

    def _stated_statuses(self, given: Given) -> list[pl.Series]:
        statuses = [self._status(cells) for cells in given.get("status", ())]
        return statuses + [self._abstained(cells) for cells in given.get("abstained", ())]

    def _prediction(
        self,
        given: Given,
        columns: dict[str, pl.Series],
        statuses: list[pl.Series],
        signals: dict[str, pl.Series],
    ) -> tuple[pl.Series, pl.Series] | None:
        implied: dict[str, pl.Series] = {}
        prediction = None
        if "probability" in given:
            prediction = from_event(self._values, given, columns, implied)
            if "truth" in given:
                self._event_codes.see(given["truth"][0], columns["truth_value"])
        elif "probabilities" in given:
            prediction = from_classes(self._values, given, columns, implied)
        if "prediction" in given:
            cells = given["prediction"][0]
            prediction = self._values.labels(cells)
            words = {w: m for w, m in self._reading.options.grade.items() if isinstance(m, str)}
            if words:
                statuses.append(looked_up(as_text(cells).fill_null(""), words, _STATUS))
        for name, values in implied.items():
            # A stated confidence is kept; the one from the probabilities then goes by another name.
            signals["max_probability" if name in signals and name == "confidence" else name] = (
                values
            )
        return prediction

    def _compared(self, given: Given, columns: dict[str, pl.Series]) -> pl.Series:
        prediction, truth, value = columns["prediction"], columns["truth"], columns["truth_value"]
        same_number = (columns["prediction_value"] == value) & (value.abs() < EXACT_INTEGERS)
        same = (prediction == truth) | same_number.fill_null(False)
        if "probability" in given:
            same = where(value.is_in([0.0, 1.0]), same, None)
        elif "prediction" in given and value.null_count() > truth.null_count():
            pairs = pl.DataFrame({"a": prediction, "b": truth}).filter(~same).unique()
            near = pairs.filter(_loosely(pairs["a"]) == _loosely(pairs["b"]))
            if near.height:
                self._reading.tally(
                    given["prediction"][0],
                    ~same & (_loosely(prediction) == _loosely(truth)),
                    "differs from its truth only in letter case, width or a final period, and "
                    "counts as wrong. To count it right, spell them alike or add a correct column.",
                )
        return same.cast(pl.Float64)

    def _grades(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        """The credit of each grade, and the status of those that give none."""
        meanings = {**fields.GRADE_WORDS, **_NUMBER_FLAGS, **self._reading.options.grade}
        text = as_text(cells).fill_null("")
        words = text.unique()
        keys = lowered(words)
        numbers = keys.str.replace(",", ".").str.replace("%$", "e-2").cast(pl.Float64, strict=False)
        known = keys.is_in(list(meanings))
        keys = where(known, keys, number_text(numbers).fill_null(keys.str.strip_suffix(".")))
        blank = keys.is_in(list(fields.BLANK_WORDS)) | words.is_in(
            list(self._reading.options.missing)
        )
        unknown = words.filter(~keys.is_in(list(meanings)) & ~blank)
        if len(unknown):
            bad = text.is_in(unknown.implode())
            raise InputError(
                f"{cells.first(bad)} is neither right nor wrong.",
                f"Say what it means, as with --grade '{text.filter(bad)[0][:40]}=1' (a credit from "
                f"0 to 1, abstained, unscored or error). For a loss, pass --map loss={cells.name}.",
            )
        credits = {word: m for word, m in meanings.items() if not isinstance(m, str)}
        others = {word: m for word, m in meanings.items() if isinstance(m, str)}
        credit, status = looked_up(keys, credits, pl.Float64), looked_up(keys, others, _STATUS)
        return text.replace_strict(words, credit), text.replace_strict(words, status)

    def _status(self, cells: Cells) -> pl.Series:
        stated = self._reading.options.grade.items()
        meanings = fields.STATUS_WORDS | {
            w: m if isinstance(m, str) else "answered" for w, m in stated
        }
        text = as_words(self._reading, cells)
        status = looked_up(text, meanings, _STATUS)
        cells.refuse(
            status.is_null() & text.is_not_null(),
            "is not a status",
            "Say what it means, as with --grade WORD=abstained (or unscored, error, or 1 for "
            f"answered), or pass --tag {cells.name}.",
        )
        # "answered" leaves it to the other columns, which may yet show no answer or no truth.
        return where(status == "answered", None, status)

    def _abstained(self, cells: Cells) -> pl.Series:
        text = as_words(self._reading, cells)
        flags = looked_up(text, fields.FLAG_WORDS | _NUMBER_FLAGS, pl.Float64)
        cells.refuse(flags.is_null() & text.is_not_null(), "is neither true nor false", FIX_CELL)
        return _status_where(flags == 1, "abstained")

    def _learn_loss(self, given: Given, columns: dict[str, pl.Series], answered: pl.Series) -> None:
        for name in ("prediction", "truth") if {"prediction", "truth"} <= given.keys() else ():
            numbers = columns[f"{name}_value"]
            self._fractions = self._fractions or bool(
                ((numbers != numbers.floor()) & answered).any()
            )
            if self._words is None and (words := numbers.is_null() & answered).any():
                self._words = given[name][0].first(words)

    def _watch_pairs(self, cells: Cells, columns: dict[str, pl.Series], scored: pl.Series) -> None:
        if not scored.any():
            return
        if self._first_pair is None:
            truth = columns["truth"][int(scored.arg_max() or 0)]
            self._first_pair = f"{cells.first(scored)} has the truth {quoted(truth)}"
        self._any_right = self._any_right or columns["correct"].sum() > 0
        self._like_events = self._like_events and (
            columns["prediction_value"].is_between(0, 1).all()
            and columns["truth_value"].is_in([0.0, 1.0]).all()
        )


def _status_where(mask: pl.Series, status: str) -> pl.Series:
    return pl.select(pl.when(mask).then(pl.lit(status, _STATUS))).to_series()


def _loosely(text: pl.Series) -> pl.Series:
    return lowered(text).str.strip_suffix(".")
