"""A sample of a table's rows, read loosely: good for testing a guess, and for nothing else."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from selpred.ingest import fields
from selpred.ingest.cells.numbers import plain_floats
from selpred.ingest.cells.printed import as_lists
from selpred.ingest.cells.text import number_text, where
from selpred.stats.cells import Floats

_ROWS, _CELLS = 2000, 200_000
_FLAGS = {"true": "1", "false": "0"}


class Preview:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.whole, self._columns = frame, set(frame.columns)
        rows = min(_ROWS, max(_CELLS // frame.width, 50))
        self.frame = frame
        if frame.height > rows:
            # Spread out, since files are often sorted by class, and by a step that no cycle shares.
            places = (np.arange(rows) * 0.6180339887 % 1 * frame.height).astype(np.int64)
            self.frame = frame[np.unique(places)]
        self._labels: dict[str, pl.Series] = {}

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def text(self, column: str) -> pl.Series:
        """Null for no value, and throughout a nested column."""
        values = self.frame.get_column(column, default=None)
        if values is None or values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
            return pl.Series(dtype=pl.String).clear(self.frame.height)
        text = values.cast(pl.String, strict=False).str.strip_chars()
        return where(text.is_in(["", *fields.MISSING_WORDS]), None, text)

    def labels(self, column: str) -> pl.Series:
        """In lower case, with each number spelt one way."""
        if column not in self._labels:
            self._labels[column] = as_labels(self.text(column))
        return self._labels[column]

    def classes(self, column: str) -> set[str]:
        return set(self.labels(column).drop_nulls())

    def numbers(self, column: str) -> Floats | None:
        """NaN for no value; None unless it is a column of numbers."""
        text = self.labels(column).str.replace(",", ".", literal=True).str.replace("%$", "e-2")
        numbers = text.cast(pl.Float64, strict=False)
        return numbers.to_numpy() if 0 < numbers.count() == text.count() else None

    def side_by_side(self, columns: Sequence[str]) -> Floats:
        """These columns as a matrix, with NaN for whatever is no number."""
        chosen = self.frame[:, list(columns)]
        return (
            chosen.with_columns(pl.col(pl.String).str.strip_chars().str.replace(",", "."))
            .select(pl.col(pl.Boolean).cast(pl.String), pl.exclude(pl.Boolean))[:, list(columns)]
            .cast(pl.Float64, strict=False)
            .to_numpy()
        )

    def lists(self, column: str) -> pl.Series | None:
        if column not in self.frame:
            return None
        values = self.frame[column]
        if plain_floats(values) is not None:
            return None
        lists = as_lists(values)
        return lists if lists.count() > 0.9 * self.text(column).count() else None

    def matrix(self, column: str) -> Floats | None:
        """Cells that are each as many numbers, two or more, with a row of NaN for no value."""
        lists = self.lists(column)
        if lists is None or getattr(lists.dtype, "inner", pl.String).is_nested():
            return None
        widths = lists.list.len().drop_nulls().unique()
        if len(widths) != 1 or widths[0] < 2:
            return None
        numbers = lists.cast(pl.List(pl.Float64), strict=False).list.to_array(widths[0]).to_numpy()
        known = lists.is_not_null().to_numpy()
        return None if np.isnan(numbers[known]).any() else np.where(known[:, None], numbers, np.nan)


def as_labels(text: pl.Series) -> pl.Series:
    text = text.str.to_lowercase().replace(_FLAGS)
    return number_text(text.cast(pl.Float64, strict=False)).fill_null(text)


def share(mask: pl.Series) -> float:
    """The share of true among those that are known; 0 of none."""
    return float(mask.sum()) / max(mask.count(), 1)


def is_chance(numbers: Floats | None) -> bool:
    """Whether they are from 0 to 1, and mostly in between or else of many values."""
    if numbers is None or ((numbers < 0) | (numbers > 1)).any():
        return False
    between = numbers[(numbers > 0) & (numbers < 1)]
    return len(np.unique(between)) > 1
