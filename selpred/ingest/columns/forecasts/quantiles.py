"""From a table's rows of levels and quantiles to each forecast's status and scores."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.cells.text import where
from selpred.ingest.columns.answers import Given
from selpred.ingest.columns.forecasts.scoring import Forecasts, blank, unpacked
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.formats.table import Chunk, ColumnCells
from selpred.model import QUANTILE_LOSS, WIDTH_SIGNAL
from selpred.stats.forecasts import quantile_scores
from selpred.stats.forecasts.forecast_scores import STORED_LEVEL


class Quantiles(Forecasts):
    """Its rows come back from `read` unscored: gather them, and then call `scored`."""

    def begin_pass(self) -> None:
        super().begin_pass()
        self._level_sets: set[tuple[float, ...]] = set()
        self._widths: set[float] = set()

    def default_loss(self, mapped: Mapping[str, object]) -> str:
        return QUANTILE_LOSS

    def notes(self) -> Iterator[str]:
        name = self._reading.table.name
        if count := self._counts["no level"]:
            yield f"{name}: skipped {counted(count, 'row')} with a value and no quantile level."
        yield from super().notes()
        if len(self._level_sets) > 1:
            yield (
                f"{name}: its forecasts have {len(self._level_sets):,} different sets of levels, "
                "and wis depends on the set."
            )
        if others := sorted(self._widths - {STORED_LEVEL}):
            yield (
                f"{name}: where a forecast has no 90% interval, {WIDTH_SIGNAL} is of the nearest "
                f"that it has: {listing(f'{level * 100:g}%' for level in others)}."
            )

    def usable(self, chunk: Chunk, plan: Plan) -> Chunk:
        chunk, table = super().usable(chunk, plan), self._reading.table
        level, value = (
            blank(ColumnCells.of(table, chunk, plan.fields[name][0]))
            for name in ("quantile_level", "quantile")
        )
        self._counts["no level"] += int((level & ~value).sum())
        return chunk.filter(~level | value)

    def read(self, given: Given, chunk: Chunk, signals: dict[str, pl.Series]) -> pl.DataFrame:
        (cells,) = given["quantile_level"]
        levels = self._values.numbers(cells)
        cells.refuse(
            ~levels.is_between(0, 1),
            "is not a quantile level, from 0 to 1",
            f"""For percentages, pass --compute '{cells.name}="{cells.name}"::DOUBLE/100'.""",
        )
        rows = super().read({**given, "draw": given["quantile"]}, chunk, signals)
        return rows.with_columns(level=levels.round(quantile_scores.LEVEL_DECIMALS))

    def scored(self, frame: pl.DataFrame, signals: dict[str, pl.Series]) -> pl.DataFrame:
        frame = frame.rename({"draws": "quantiles", "levels": "quantile_levels"})
        levels, sizes = unpacked(frame["quantile_levels"])
        values, _ = unpacked(frame["quantiles"])
        self._check(frame, levels, values, sizes)
        scores = quantile_scores.weighted_interval_score(
            levels, values, sizes, self._outcome(frame)
        )
        low, high = quantile_scores.central_interval(STORED_LEVEL, levels, values, sizes)
        with np.errstate(all="ignore"):
            self._refuse_overflow(np.isinf(scores.wis) | np.isinf(high - low), frame["place"])
        found = {**scores._asdict(), "low": low, "high": high}
        details = {name: pl.Series(v + 0.0, nan_to_null=True) for name, v in found.items()}
        empty = pl.Series(sizes == 0)
        details |= {n: where(empty, None, frame[n]) for n in ("quantile_levels", "quantiles")}
        # Runs pair only where their questions agree, and wis at other levels is another question.
        texts = frame["quantile_levels"].list.eval(pl.element().cast(pl.String)).list.join(",")
        digests = {
            text: hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts.unique() if text
        }
        details["question"] = texts.replace_strict(digests, default=None, return_dtype=pl.String)
        widths = self._nearest_widths(frame["quantile_levels"], levels, values, sizes)
        if widths.is_not_null().any():
            signals[WIDTH_SIGNAL] = widths
        median = quantile_scores.quantile_at(0.5, levels, values, sizes)
        prediction = pl.Series(median + 0.0, nan_to_null=True)
        return self._finished(frame.with_columns(**details), details["wis"], prediction, empty)

    def _nearest_widths(
        self, lists: pl.Series, levels: np.ndarray, values: np.ndarray, sizes: np.ndarray
    ) -> pl.Series:
        """The negated width of each forecast's central interval that is nearest to 90%."""
        sets = {tuple(own) for own in lists.unique().to_list() if own}
        self._level_sets |= sets
        central = {level for own in sets for level in quantile_scores.central_levels(np.array(own))}
        widths = np.full(len(sizes), np.nan)
        for level in sorted(central, key=lambda level: (abs(level - STORED_LEVEL), level)):
            if np.isnan(widths[sizes > 0]).any():
                low, high = quantile_scores.central_interval(level, levels, values, sizes)
                if (new := np.isnan(widths) & ~np.isnan(low)).any():
                    widths[new] = (low - high + 0.0)[new]
                    self._widths.add(level)
        return pl.Series(widths, nan_to_null=True)

    def _check(
        self, frame: pl.DataFrame, levels: np.ndarray, values: np.ndarray, sizes: np.ndarray
    ) -> None:
        owner = np.repeat(np.arange(len(sizes)), sizes)
        same = owner[1:] == owner[:-1]
        repeated, crossing = same & (levels[1:] == levels[:-1]), same & (values[1:] < values[:-1])
        if not (repeated | crossing).any():
            return
        at = int((repeated if repeated.any() else crossing).argmax())
        row = int(owner[at])
        which = (
            f"{self._reading.table.where(frame['place'][row])}: item {quoted(frame['item'][row])}"
        )
        if repeated.any():
            raise InputError(
                f"{which} has the level {levels[at]:g} more than once.",
                "Tell its forecasts apart with --run-by COLUMN or --map item=A,B.",
            )
        raise InputError(
            f"{which} has quantiles that cross: {values[at]:.15g} at level {levels[at]:g}, but "
            f"{values[at + 1]:.15g} at {levels[at + 1]:g}.",
            "A quantile can't fall as its level rises. Sort each forecast's values.",
        )
