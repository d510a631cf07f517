"""From a table's prediction, truth and grade columns to each outcome's status and scores."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl

from selpred.errors import InputError, listing
from selpred.ingest import fields, raw_signals
from selpred.ingest.extras import json_cells
from selpred.ingest.mapping import class_names
from selpred.ingest.numbers import NumberColumn, finite
from selpred.ingest.reading import Reading
from selpred.ingest.records import FIELDS
from selpred.ingest.table import Cells, nulls
from selpred.ingest.text import (
    EXACT_INTEGERS,
    as_text,
    as_words,
    looked_up,
    lowered,
    number_text,
    where,
)

Given = Mapping[str, list[Cells]]

_STATUS = FIELDS["status"]
_FLAGS = {**dict.fromkeys(fields.TRUE_WORDS, 1.0), **dict.fromkeys(fields.FALSE_WORDS, 0.0)}
_NUMBER_FLAGS = {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0, "1,0": 1.0, "0,0": 0.0}
# Probabilities rounded to two places can miss 1 by this much.
_SUM_TOLERANCE = 0.03
_FIX_CELL = "Fix the cell, or leave it empty for no value."


class Answers:
    """Scores the chunks of one table, and learns which loss suits it."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._numbers: dict[str, NumberColumn] = {}
        self.begin_pass()

    def begin_pass(self) -> None:
        self._fractions = False
        self._words: str | None = None

    def settle(self) -> None:
        for column in self._numbers.values():
            column.settle()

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

    def read(self, given: Given, height: int, signals: dict[str, pl.Series]) -> pl.DataFrame:
        """The answer fields of a chunk. Signals that they imply are added to `signals`."""
        columns: dict[str, pl.Series] = {}
        # In order of precedence: the first status that is not null holds.
        statuses = [self._status(cells) for cells in given.get("status", ())]
        statuses += [self._abstained(cells) for cells in given.get("abstained", ())]
        if "truth" in given:
            columns["truth"], columns["truth_value"] = self._labels(given["truth"][0])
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
            columns["loss"] = self._number(given["loss"][0]).read(given["loss"][0], _FIX_CELL)
        score = columns.get("loss", columns.get("correct", nulls(height)))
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
        return pl.DataFrame({**columns, "status": status})

    def _number(self, cells: Cells, *, labels: bool = False) -> NumberColumn:
        if cells.name not in self._numbers:
            self._numbers[cells.name] = NumberColumn(self._reading, labels=labels)
        return self._numbers[cells.name]

    def _labels(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        """Labels as text and, where they are numbers, as those. 1.0 is written 1."""
        values = cells.values
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            numbers = finite(cells, values.cast(pl.Float64).fill_nan(None))
            text = (
                number_text(numbers)
                if values.dtype == pl.Decimal
                else as_words(self._reading, cells)
            )
            return text, where(
                text.is_null(), None, numbers
            ) if self._reading.options.missing else numbers
        if values.dtype == pl.String and not self._reading.options.missing:
            whole = values.cast(pl.Int64, strict=False)
            if whole.null_count() == values.null_count():
                return values, whole.cast(pl.Float64)
        text = as_words(self._reading, cells)
        numbers, _ = self._number(cells, labels=True).parse(cells.having(text))
        numbers = where(numbers.is_finite(), numbers, None)
        if numbers.is_not_null().any():
            rewritten = (numbers.abs() < EXACT_INTEGERS) & ~text.str.contains(r"^[-+]?[0-9]+$")
            text = where(rewritten, number_text(numbers), text)
        flags = looked_up(text, {"true": 1.0, "false": 0.0}, pl.Float64)
        if flags.is_not_null().any():
            text = where(flags.is_null(), text, (flags == 1).cast(pl.String))
        return text, numbers.fill_null(flags)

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
            prediction = self._event(given, columns, implied)
        elif "probabilities" in given:
            prediction = self._classes(given, columns, implied)
        if "prediction" in given:
            cells = given["prediction"][0]
            prediction = self._labels(cells)
            words = {w: m for w, m in self._reading.options.grade.items() if isinstance(m, str)}
            if words:
                statuses.append(looked_up(as_text(cells).fill_null(""), words, _STATUS))
        for name, values in implied.items():
            # A stated confidence is kept; the one from the probabilities then goes by another name.
            signals["max_probability" if name in signals and name == "confidence" else name] = (
                values
            )
        return prediction

    def _event(
        self, given: Given, columns: dict[str, pl.Series], signals: dict[str, pl.Series]
    ) -> tuple[pl.Series, pl.Series]:
        chance = self._probability(given["probability"][0])
        signals["confidence"] = where(chance >= 0.5, chance, (1 - chance).round(15))
        if "truth" in given:
            happened = columns["truth_value"].fill_null(
                looked_up(columns["truth"], _FLAGS, pl.Float64)
            )
            decided = happened.is_in([0.0, 1.0]).fill_null(False)
            self._reading.tally(
                given["truth"][0],
                ~decided & columns["truth"].is_not_null(),
                "is neither 0 nor 1, so its forecast is unscored.",
            )
            columns["truth_value"] = where(decided, happened, columns["truth_value"])
            columns["truth"] = where(decided, number_text(happened), columns["truth"])
        likely = (chance >= 0.5).cast(pl.Float64)
        return number_text(likely), likely

    def _probability(self, cells: Cells) -> pl.Series:
        numbers = self._number(cells).read(cells, _FIX_CELL)
        cells.refuse(
            (numbers < 0) | (numbers > 1 + 1e-6),
            "is not a probability",
            "Write it from 0 to 1, or with a % sign. Logits need a softmax first.",
        )
        return numbers.clip(0, 1)

    def _classes(
        self, given: Given, columns: dict[str, pl.Series], signals: dict[str, pl.Series]
    ) -> tuple[pl.Series, pl.Series]:
        parts = given["probabilities"]
        first = parts[0]
        if len(parts) > 1:
            matrix = pl.DataFrame({c.name: self._probability(c) for c in parts}).to_numpy()
            names = class_names([cells.name for cells in parts])
        else:
            matrix = _matrix(first)
            names = [str(index) for index in range(matrix.shape[1])]
        skipped = np.isnan(matrix).all(axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            sums_to_one = np.abs(matrix.sum(axis=1) - 1) <= _SUM_TOLERANCE
        first.refuse(
            pl.Series(~skipped & ~(sums_to_one & (matrix >= 0).all(axis=1))),
            "starts class probabilities that are incomplete, negative or don't add up to 1",
            "Give every class its probability. Logits need a softmax first.",
        )
        found = raw_signals.from_class_probabilities(np.where(skipped[:, None], 0.5, matrix))
        found = found.select(pl.when(~pl.Series(skipped)).then(pl.all()).name.keep())
        signals.update(found.drop("prediction").to_dict())
        text, numbers = self._labels(Cells(first.table, "", pl.Series(names), first.places))
        if "truth" in given and "prediction" not in given:
            is_class = columns["truth"].is_in(text.implode())
            is_class |= (
                columns["truth_value"].is_in(numbers.drop_nulls().implode()).fill_null(False)
            )
            given["truth"][0].refuse(
                ~is_class,
                f"is none of the classes ({listing(names)})",
                "Name each probability column after its class. A matrix's classes count from 0.",
            )
        return text.gather(found["prediction"]), numbers.gather(found["prediction"])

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
        flags = looked_up(text, _FLAGS | _NUMBER_FLAGS, pl.Float64)
        cells.refuse(flags.is_null() & text.is_not_null(), "is neither true nor false", _FIX_CELL)
        return _status_where(flags == 1, "abstained")

    def _learn_loss(self, given: Given, columns: dict[str, pl.Series], answered: pl.Series) -> None:
        for name in ("prediction", "truth") if {"prediction", "truth"} <= given.keys() else ():
            numbers = columns[f"{name}_value"]
            self._fractions = self._fractions or bool(
                ((numbers != numbers.floor()) & answered).any()
            )
            if self._words is None and (words := numbers.is_null() & answered).any():
                self._words = given[name][0].first(words)


def _status_where(mask: pl.Series, status: str) -> pl.Series:
    return pl.select(pl.when(mask).then(pl.lit(status, _STATUS))).to_series()


def _loosely(text: pl.Series) -> pl.Series:
    return lowered(text).str.strip_suffix(".")


def _matrix(cells: Cells) -> np.ndarray[tuple[int, int], np.dtype[np.float64]]:
    """Cells that each hold a list of class probabilities; a null cell is a row of NaN."""
    lists = json_cells(cells) if cells.values.dtype == pl.String else cells.values
    if lists.null_count() == len(lists):
        return np.full((len(lists), 2), np.nan)
    inner = lists.dtype.inner if isinstance(lists.dtype, pl.List | pl.Array) else pl.String
    if not inner.is_numeric():
        cells.refuse(
            lists.is_not_null(),
            "or a later cell is not a list of numbers",
            "Give a list with a probability per class, or several columns: --map probabilities='p_*'.",
        )
    if isinstance(lists.dtype, pl.List):
        lengths = lists.list.len()
        width = int(lengths.drop_nulls()[0])
        cells.refuse(
            (lengths != width) | (lengths < 2),
            "has another number of classes, or under two",
            _FIX_CELL,
        )
        lists = lists.list.to_array(width)
    width = lists.dtype.size  # type: ignore[attr-defined]
    matrix = lists.cast(pl.Array(pl.Float64, width)).to_numpy()
    return np.where(lists.is_null().to_numpy()[:, None], np.nan, matrix)
