"""Predictions and signals from an event's probability, or from one probability per class.

Both functions return the prediction as text and as a number, and add to `signals`.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl

from selpred.errors import InputError, listing
from selpred.ingest import fields, raw_signals
from selpred.ingest.cells.text import looked_up, number_text, where
from selpred.ingest.cells.values import FIX_CELL, Values
from selpred.ingest.columns.extras import json_cells
from selpred.ingest.columns.mapping import class_names
from selpred.ingest.formats.table import Cells

Given = Mapping[str, list[Cells]]
Named = dict[str, pl.Series]

# Probabilities rounded to two places can miss 1 by this much.
_SUM_TOLERANCE = 0.03


def from_event(
    values: Values, given: Given, columns: Named, signals: Named
) -> tuple[pl.Series, pl.Series]:
    chance = _probability(values, given["probability"][0])
    # Rounding keeps 1 - 0.33 tied with 0.67, and on the right side of a bin's edge.
    signals["confidence"] = where(chance >= 0.5, chance, 1 - chance).round(15)
    if "truth" in given:
        words = looked_up(columns["truth"], fields.FLAG_WORDS, pl.Float64)
        happened = columns["truth_value"].fill_null(words)
        decided = happened.is_in([0.0, 1.0]).fill_null(False)
        values.reading.tally(
            given["truth"][0],
            ~decided & columns["truth"].is_not_null(),
            "is neither 0 nor 1, so its forecast is unscored.",
        )
        columns["truth_value"] = where(decided, happened, columns["truth_value"])
        columns["truth"] = where(decided, number_text(happened), columns["truth"])
    likely = (chance >= 0.5).cast(pl.Float64)
    return number_text(likely), likely


class EventCodes:
    """Notices truths of -1 and 1, or 1 and 2, of which only the 1s would be scored."""

    def __init__(self) -> None:
        self._has_zero = False
        self._other: str | None = None

    def see(self, cells: Cells, truths: pl.Series) -> None:
        self._has_zero = self._has_zero or (truths == 0).any()
        if self._other is None and (other := truths.is_in([-1.0, 2.0])).any():
            self._other = cells.first(other)

    def settle(self) -> None:
        if self._other and not self._has_zero:
            raise InputError(
                f"{self._other} is neither 0 nor 1, and no truth is 0.",
                "Write 1 where the event happened, and 0 where it did not.",
            )


def from_classes(
    values: Values, given: Given, columns: Named, signals: Named
) -> tuple[pl.Series, pl.Series]:
    parts = given["probabilities"]
    first = parts[0]
    if len(parts) > 1:
        matrix = pl.DataFrame({c.name: _probability(values, c) for c in parts}).to_numpy()
        names = class_names([cells.name for cells in parts])
    else:
        matrix = _matrix(first)
        names = [str(index) for index in range(matrix.shape[1])]
    skipped = np.isnan(matrix).all(axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        sums_to_one = np.abs(matrix.sum(axis=1) - 1) <= _SUM_TOLERANCE
    first.refuse(
        pl.Series(~skipped & ~(sums_to_one & (matrix >= 0).all(axis=1))),
        "is of class probabilities that are incomplete, negative or don't add up to 1",
        "Give every class its probability. Logits need a softmax first.",
    )
    found = raw_signals.from_class_probabilities(np.where(skipped[:, None], 0.5, matrix))
    found = found.select(pl.when(~pl.Series(skipped)).then(pl.all()).name.keep())
    signals.update(found.drop("prediction").to_dict())
    text, numbers = values.labels(Cells(first.table, "", pl.Series(names), first.places))
    if "truth" in given and "prediction" not in given and not skipped.all():
        same_number = columns["truth_value"].is_in(numbers.drop_nulls().implode())
        given["truth"][0].refuse(
            ~(columns["truth"].is_in(text.implode()) | same_number.fill_null(False)),
            f"is none of the classes ({listing(names)})",
            "Name each probability column after its class. A matrix's classes count from 0.",
        )
    return text.gather(found["prediction"]), numbers.gather(found["prediction"])


def _probability(values: Values, cells: Cells) -> pl.Series:
    numbers = values.numbers(cells)
    cells.refuse(
        (numbers < 0) | (numbers > 1 + 1e-6),
        "is not a probability",
        "Write it from 0 to 1, or with a % sign. Logits need a softmax first.",
    )
    return numbers.clip(0, 1)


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
            "Give a list of probabilities, or several columns: --map probabilities='p_*'.",
        )
    if isinstance(lists.dtype, pl.List):
        lengths = lists.list.len()
        width = int(lengths.drop_nulls()[0])
        cells.refuse(
            (lengths != width) | (lengths < 2),
            "has another number of classes, or under two",
            FIX_CELL,
        )
        lists = lists.list.to_array(width)
    width = lists.dtype.size  # type: ignore[attr-defined]
    matrix = lists.cast(pl.Array(pl.Float64, width)).to_numpy()
    return np.where(lists.is_null().to_numpy()[:, None], np.nan, matrix)
