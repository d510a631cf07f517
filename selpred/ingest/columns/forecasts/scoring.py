"""From a table's means and sds, or its draws, to each forecast's status and scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
import pyarrow as pa

from selpred.errors import InputError, counted, listing
from selpred.ingest import fields
from selpred.ingest.cells.text import as_text, number_text, where
from selpred.ingest.cells.values import FIX_CELL
from selpred.ingest.columns.answers import Answers, Given
from selpred.ingest.columns.forecasts import hubs
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.formats.table import Chunk, ColumnCells, nulls
from selpred.ingest.records import FIELDS
from selpred.model import FORECAST_LOSS, WIDTH_SIGNAL
from selpred.stats.forecasts.forecast_scores import (
    STORED_LEVEL,
    ForecastScores,
    ensemble_scores,
    gaussian_central_interval,
    gaussian_scores,
)

_BLANKS = list(fields.BLANK_WORDS)
# How each degenerate case is told, after "FILE: N forecasts".
_REMARKS = {
    "points": "with zero uncertainty (sd 0, or identical draws): CRPS is the absolute error "
    "there, and NLL is null.",
    "single": "with one draw: CRPS is the absolute error there, and fair CRPS and NLL are null.",
    "empty": "left unscored for lack of a mean, an sd, or any draw or quantile.",
    "open": "left unscored for lack of an outcome.",
}


class Forecasts(Answers):
    """Scores the chunks of a table of forecasts, and counts the degenerate ones."""

    def begin_pass(self) -> None:
        self._counts: Counter[str] = Counter()
        self._other_types: Counter[str] = Counter()

    def default_loss(self, mapped: Mapping[str, object]) -> str:
        return FORECAST_LOSS

    def notes(self) -> Iterator[str]:
        name = self._reading.table.name
        if dropped := self._counts["dropped"]:
            yield f"{name}: dropped {counted(dropped, 'missing draw')}."
        if skipped := self._counts["skipped"]:
            yield f"{name}: skipped {counted(skipped, 'row')} with no forecast and no id or run."
        if self._other_types:
            types = listing(f"{n:,} {kind}" for kind, n in sorted(self._other_types.items()))
            yield f"{name}: skipped the rows of other types: {types}."
        for case, remark in _REMARKS.items():
            if self._counts[case]:
                yield f"{name}: {counted(self._counts[case], 'forecast')} {remark}"

    def usable(self, chunk: Chunk, plan: Plan) -> Chunk:
        """Without a hub's rows of other types, and those that hold only an outcome."""
        chunk = self._with_forecasts(self._of_its_type(chunk, plan), plan)
        key = plan.fields.get("item", ())
        if len(key) < 2 or not ("quantile" in plan.fields or hubs.type_column(chunk.frame.columns)):
            return chunk
        # A hub leaves empty the columns that don't apply to a target, such as a peak's horizon.
        gaps = [name for name in key if name in chunk.frame and chunk.frame[name].has_nulls()]
        filled = (
            as_text(ColumnCells.of(self._reading.table, chunk, n)).fill_null("NA") for n in gaps
        )
        return Chunk(chunk.frame.with_columns(filled), chunk.places, chunk.absent)

    def _with_forecasts(self, chunk: Chunk, plan: Plan) -> Chunk:
        idle = pl.repeat(True, chunk.frame.height, eager=True)
        for column in (c for f in fields.FORECAST_FIELDS for c in plan.fields.get(f, ())):
            idle &= blank(ColumnCells.of(self._reading.table, chunk, column))
        if not idle.any():
            return chunk
        keyless = pl.repeat(False, len(idle), eager=True)
        for column in (*plan.fields.get("item", ()), *plan.run_by):
            text = as_text(ColumnCells.of(self._reading.table, chunk, column))
            keyless |= text.is_null() | text.is_in(fields.MISSING_WORDS)
        self._counts["skipped"] += int((idle & keyless).sum())
        return chunk.filter(~(idle & keyless))

    def _of_its_type(self, chunk: Chunk, plan: Plan) -> Chunk:
        wanted = "sample" if "draw" in plan.fields else "quantile"
        table, by_row = self._reading.table, plan.fields.keys() & {"draw", "quantile"}
        if not by_row or (others := hubs.other_types(table, chunk, wanted)) is None:
            return chunk
        self._other_types.update(dict(others.drop_nulls().value_counts().rows()))
        return chunk.filter(others.is_null())

    def empty(self) -> InputError:
        if "quantile" not in self._other_types:
            return super().empty()
        return InputError(
            f"{self._reading.table.name} holds quantiles, which are not equally likely draws.",
            "Leave out --map draw, and they are scored by wis.",
        )

    def read(self, given: Given, chunk: Chunk, signals: dict[str, pl.Series]) -> pl.DataFrame:
        """A table with a row per draw comes back unscored: gather it, and then call `scored`."""
        height = chunk.frame.height
        columns = {"truth_value": nulls(height, pl.Float64), "place": chunk.places}
        if "truth" in given:
            columns["truth_value"] = self._values.numbers(given["truth"][0])
        if stated := self._stated_statuses(given):
            columns["status"] = pl.select(pl.coalesce(*map(pl.lit, stated))).to_series()
        if "draw" in given:
            several = " Write several draws in a cell like [1.5, 2, 2.5]."
            remedy = FIX_CELL if "quantile" in given else FIX_CELL + several
            return pl.DataFrame({**columns, "draw": self._values.numbers(given["draw"][0], remedy)})
        if "draws" in given:
            columns["draws"] = self._draws(given["draws"])
        else:
            columns |= {name: self._values.numbers(given[name][0]) for name in ("mean", "sd")}
            given["sd"][0].refuse(
                columns["sd"] < 0, "is negative", "Give a standard deviation of 0 or more."
            )
        return self.scored(pl.DataFrame(columns), signals)

    def scored(self, frame: pl.DataFrame, signals: dict[str, pl.Series]) -> pl.DataFrame:
        """`frame` with the scores of its mean and sd, or its draws. Adds to `signals`."""
        outcome = self._outcome(frame)
        if "draws" in frame:
            scores, details = _ensembles(frame["draws"], outcome)
            low, high = scores.low, scores.high
            self._counts["dropped"] += int(details["dropped_draws"].sum())
            self._counts["single"] += int((details["n_draws"] == 1).sum())
        else:
            mean, sd = frame["mean"].to_numpy(), frame["sd"].to_numpy()
            scores, details = gaussian_scores(mean, sd, outcome), {}
            # About 0, so that equal sds tie: about the mean, rounding would rank them.
            low, high = gaussian_central_interval(
                np.where(np.isnan(mean), mean, 0), sd, STORED_LEVEL
            )
        with np.errstate(all="ignore"):
            beyond = np.isinf([*scores, scores.high - scores.low]).any(axis=0)
        beyond |= np.isnan(scores.crps) != np.isnan(scores.pit)
        self._refuse_overflow(beyond, frame["place"])
        details |= {n: pl.Series(v + 0.0, nan_to_null=True) for n, v in scores._asdict().items()}
        self._counts["points"] += int((details["sd"] == 0).sum())
        signals[WIDTH_SIGNAL] = pl.Series(low - high + 0.0, nan_to_null=True)
        frame = frame.with_columns(**details)
        return self._finished(frame, frame["crps"], frame["mean"], frame["low"].is_null())

    def _outcome(self, frame: pl.DataFrame) -> np.ndarray:
        """NaN where there is none, or the row states that it is not to be scored."""
        stated, truth = frame.get_column("status", default=None), frame["truth_value"] + 0.0
        return (truth if stated is None else where(stated.is_null(), truth, None)).to_numpy()

    def _finished(
        self, frame: pl.DataFrame, loss: pl.Series, centre: pl.Series, empty: pl.Series
    ) -> pl.DataFrame:
        stated, truth = frame.get_column("status", default=None), frame["truth_value"] + 0.0
        self._counts["empty"] += int((empty if stated is None else empty & stated.is_null()).sum())
        self._counts["open"] += int((truth.is_null() & ~empty).sum())
        status = where(loss.is_null(), "unscored", "answered").cast(FIELDS["status"])
        status = status if stated is None else stated.fill_null(status)
        prediction = where(status.is_in(["abstained", "error"]), None, centre)
        return frame.with_columns(
            status=status,
            loss=loss,
            prediction=number_text(prediction),
            prediction_value=prediction,
            truth=number_text(truth),
        )

    def _refuse_overflow(self, beyond: np.ndarray, places: pl.Series) -> None:
        if beyond.any():
            raise InputError(
                f"{self._reading.table.where(places[int(beyond.argmax())])}: the forecast's scores "
                "are too large for a number.",
                "Check its values and their unit. A forecast with no uncertainty has sd 0.",
            )

    def _draws(self, columns: list[ColumnCells]) -> pl.Series:
        """Each row's draws as a list, from a column per draw or one of lists or JSON arrays."""
        if len(columns) > 1:
            numbers = [pl.lit(self._values.numbers(cells)) for cells in columns]
            return pl.select(pl.concat_list(numbers)).to_series()
        (cells,) = columns
        lists = cells.values
        if isinstance(lists.dtype, pl.Array):
            lists = lists.arr.to_list()
        if not isinstance(lists.dtype, pl.List):
            lists = _split(cells)
        sizes = lists.list.len().fill_null(0).to_numpy()
        flat = lists.explode(empty_as_null=False, keep_nulls=False)
        numbers_, bad = _numbers(flat)
        if bad.any():
            row = int(np.searchsorted(np.cumsum(sizes), bad.arg_true()[0], side="right"))
            first = ColumnCells(
                cells.table, cells.name, flat.filter(bad), cells.places.slice(row, 1)
            )
            raise InputError(
                f"{first.first(pl.Series([True]))}, among the draws, is not a finite number.",
                "Fix it, or write null for a missing draw.",
            )
        return _listed(numbers_.to_numpy(), sizes)


def holds_lists(cells: ColumnCells, *, if_blank: bool = True) -> bool:
    """Whether a column of draws has several in a cell, for all that these cells show."""
    if cells.values.dtype.is_nested():
        return True
    text = as_text(cells).filter(~blank(cells))
    return if_blank if text.is_empty() else text.str.starts_with("[").any()


def blank(cells: ColumnCells) -> pl.Series:
    values = cells.values
    if values.dtype.is_float():
        return values.is_nan().fill_null(True)
    if values.dtype != pl.String:
        return values.is_null()
    short = values.str.len_bytes() < 16
    if not short.any():
        return values.is_null()
    words = where(short, values, "0").str.strip_chars().str.to_lowercase()
    return values.is_null() | words.is_in(_BLANKS)


def _split(cells: ColumnCells) -> pl.Series:
    """Arrays written as text, as lists of text. numpy prints them without commas."""
    plain = cells.values.dtype == pl.String
    text = where(blank(cells), None, cells.values.str.strip_chars() if plain else as_text(cells))
    cells.refuse(
        ~(text.str.starts_with("[") & text.str.ends_with("]")),
        "is not an array of draws",
        "Write it like [1.5, 2, 2.5]. For a row per draw, pass --map draw=COLUMN.",
    )
    inner = text.str.strip_prefix("[").str.strip_suffix("]").str.strip_chars()
    if not (commas := inner.str.contains(",", literal=True)).all():
        inner = where(commas, inner, inner.str.replace_all(r"\s+", ","))
    return where(inner == "", None, inner).str.split(",")


def _numbers(flat: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The draws as floats, null or NaN where missing, and a mask of those that are neither."""
    if flat.dtype.is_numeric() or flat.dtype in (pl.Null, pl.Boolean):
        numbers = flat.cast(pl.Float64)
        return numbers, numbers.is_infinite().fill_null(False)
    if flat.dtype != pl.String:
        return nulls(len(flat), pl.Float64), flat.is_not_null()
    text = flat.str.strip_chars(' \t\r\n"')
    numbers = text.cast(pl.Float64, strict=False)
    bad = numbers.is_infinite().fill_null(False)
    if numbers.null_count() > text.null_count():
        bad |= numbers.is_null() & ~text.str.to_lowercase().is_in(_BLANKS).fill_null(True)
    return numbers, bad


def _listed(flat: np.ndarray, sizes: np.ndarray) -> pl.Series:
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, pa.array(flat, pa.float64())))


def unpacked(lists: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The values of all the lists, and the size of each."""
    values = lists.explode(empty_as_null=False, keep_nulls=False).to_numpy()
    return values, lists.list.len().fill_null(0).cast(pl.Int64).to_numpy()


def _ensembles(
    lists: pl.Series, outcome: np.ndarray
) -> tuple[ForecastScores, dict[str, pl.Series]]:
    values, given = unpacked(lists)
    missing = np.flatnonzero(np.isnan(values))
    owners = np.searchsorted(np.cumsum(given), missing, side="right")
    dropped = np.bincount(owners, minlength=len(given))
    sizes = given - dropped
    # Adding 0 makes -0.0 the same draw as 0.0, whichever of them the sort puts first.
    found = ensemble_scores(np.delete(values, missing) + 0.0, sizes, outcome)
    scored = pl.Series(~np.isnan(found.scores.crps))
    draws = _listed(found.draws, sizes)
    return found.scores, {
        "n_draws": pl.Series(sizes),
        "dropped_draws": pl.Series(dropped),
        "n_below": where(scored, pl.Series(found.n_below), None),
        "n_equal": where(scored, pl.Series(found.n_equal), None),
        "draws": draws if sizes.all() else where(pl.Series(sizes > 0), draws, None),
    }
