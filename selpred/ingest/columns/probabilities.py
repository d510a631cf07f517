"""Predictions and signals from an event's probability, or from a probability or logit per class.

Both functions return the prediction as text and as a number, and add to `signals`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import InputError, listing
from selpred.ingest import fields, raw_signals
from selpred.ingest.cells.printed import as_lists
from selpred.ingest.cells.text import looked_up, number_text, where
from selpred.ingest.cells.values import FIX_CELL, Values
from selpred.ingest.columns import recoding
from selpred.ingest.columns.mapping import class_namings
from selpred.ingest.formats.table import ColumnCells
from selpred.stats.cells import Floats

Given = Mapping[str, list[ColumnCells]]
Named = dict[str, pl.Series]

# Probabilities rounded to two places can miss 1 by this much.
SUM_TOLERANCE = 0.03


def implied(
    values: Values, given: Given, columns: Named, signals: Named
) -> tuple[pl.Series, pl.Series] | None:
    """The prediction that the table's probabilities or logits imply, if it has any."""
    if is_of_event(given):
        return from_event(values, given, columns, signals)
    if given.keys() & {"probabilities", "logits"}:
        return from_classes(values, given, columns, signals)
    return None


def is_of_event(given: Given) -> bool:
    logits = given.get("logits", ())
    return "probability" in given or (len(logits) == 1 and not holds_lists(logits[0].values))


def holds_lists(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return values.dtype.is_nested()
    return values.head(200).str.strip_chars_start().str.starts_with("[").any()


def from_event(
    values: Values, given: Given, columns: Named, signals: Named
) -> tuple[pl.Series, pl.Series]:
    if "probability" in given:
        chance = _probability(values, given["probability"][0])
    else:
        chance = 1 / (1 + (-values.numbers(given["logits"][0])).exp())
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
    """Notices truths of -1 and 1, 1 and 2, or two words, of which at most the 1s would score."""

    def __init__(self) -> None:
        self._has_zero = False
        self._other: tuple[str, str] | None = None

    def see(self, cells: ColumnCells, columns: Named, likely: pl.Series) -> None:
        truths, text = columns["truth_value"], columns["truth"]
        self._has_zero = self._has_zero or (truths == 0).any()
        if self._other or self._has_zero:
            return
        is_two_words = not truths.count() and text.drop_nulls().n_unique() == 2
        if (other := text.is_not_null() if is_two_words else truths.is_in([-1.0, 2.0])).any():
            rows = pl.DataFrame({"truth": text, "likely": likely}).drop_nulls()
            event = rows.group_by("truth").mean().sort("likely", "truth")["truth"].last()
            test = f"CAST({{0}} AS VARCHAR) = {recoding.literal(str(event))}"
            test = test if is_two_words else f"{{0}} = {truths.max():g}"  # type: ignore[str-bytes-safe]
            self._other = cells.first(other), roles.compute_flag(cells.name, test, cells.name)

    def settle(self) -> None:
        if self._other and not self._has_zero:
            raise InputError(
                f"{self._other[0]} is neither 0 nor 1, and no truth is 0.",
                f"Say where the event happened, as with {self._other[1]}.",
            )


def from_classes(
    values: Values, given: Given, columns: Named, signals: Named
) -> tuple[pl.Series, pl.Series]:
    are_logits = "probabilities" not in given
    parts = given["logits" if are_logits else "probabilities"]
    first = parts[0]
    if len(parts) > 1:
        read = values.numbers if are_logits else lambda cells: _probability(values, cells)
        matrix = pl.DataFrame({cells.name: read(cells) for cells in parts}).to_numpy()
        namings = class_namings([cells.name for cells in parts])
    else:
        matrix = as_matrix(first)
        namings = [[str(index) for index in range(matrix.shape[1])]]
    skipped = np.isnan(matrix).all(axis=1)
    matrix = _softmax(first, matrix, skipped) if are_logits else matrix
    _check_sums(parts, matrix, skipped)
    found = raw_signals.from_class_probabilities(np.where(skipped[:, None], 0.5, matrix))
    text, numbers = _classes(values, first, namings, columns)
    # A list that falls on every row is sorted, and its places are no classes.
    is_sorted = len(parts) == 1 and matrix.shape[1] > 2 and is_ranked(matrix)
    if "prediction" in columns and values.reading.guesses and not is_sorted:
        found = _of_stated_class(found, matrix, _positions(columns, "prediction", text, numbers))
    found = found.select(pl.when(~pl.Series(skipped)).then(pl.all()).name.keep())
    signals.update(found.drop("prediction").to_dict())
    if "truth_position" in columns:
        at = columns["truth_position"]
        given["truth"][0].refuse(at >= len(text), "marks a class that has no probability", FIX_CELL)
        columns["truth"], columns["truth_value"] = text.gather(at), numbers.gather(at)
    elif "truth" in given and "prediction" not in given and not skipped.all():
        unknown = _positions(columns, "truth", text, numbers).is_null()
        if (unknown := unknown & columns["truth"].is_not_null()).any():
            said = text.gather(found["prediction"])
            raise InputError(
                f"{given['truth'][0].first(unknown)} is none of the classes ({listing(text)}).",
                _recoding(given["truth"][0].name, columns["truth"], unknown, said, text),
            )
    return text.gather(found["prediction"]), numbers.gather(found["prediction"])


def is_ranked(matrix: Floats) -> bool:
    """Whether each row is in falling order, as the scores of the top classes are."""
    return len(matrix) >= 8 and not any((np.diff(m) > 0).any() for m in (matrix[:8], matrix))


def _softmax(cells: ColumnCells, logits: Floats, skipped: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    totals = weights.sum(axis=1, keepdims=True)
    broken = pl.Series(np.isnan(totals[:, 0]) & np.logical_not(skipped))
    cells.refuse(broken, "is of logits that are incomplete or infinite", FIX_CELL)
    return weights / totals  # type: ignore[no-any-return]


def _check_sums(parts: Sequence[ColumnCells], matrix: Floats, skipped: Floats) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        sums_to_one = np.abs(matrix.sum(axis=1) - 1) <= SUM_TOLERANCE
    improper = ~(sums_to_one & (matrix >= 0).all(axis=1)) & np.logical_not(skipped)
    if improper.any():
        names = ",".join(cells.name for cells in parts[:12]) if len(parts) <= 12 else "COLUMNS"
        parts[0].refuse(
            pl.Series(improper),
            "is of class probabilities that are incomplete, negative or don't add up to 1",
            "Give every class its probability. If these are logits, pass "
            f"{roles.flag('--map', f'logits={names}')}.",
        )


def _classes(
    values: Values, cells: ColumnCells, namings: Sequence[list[str]], columns: Named
) -> tuple[pl.Series, pl.Series]:
    """The classes as labels, by whichever naming the table's own labels follow."""
    sides = [columns[side] for side in ("prediction", "truth") if side in columns]
    seen = pl.concat(sides).drop_nulls().unique().sort().to_list() if sides else []
    spelt = {roles.folded(label): label for label in seen[: 10 * len(namings[0])]}
    best, most = None, -1
    for names in namings if values.reading.guesses else namings[:1]:
        if values.reading.guesses:
            names = [
                name if name in seen else spelt.get(roles.folded(name), name) for name in names
            ]
        text, numbers = values.labels(ColumnCells(cells.table, "", pl.Series(names), cells.places))
        if (found := int(text.is_in(seen).sum()) if seen else 0) > most:
            best, most = (text, numbers), found
    assert best is not None
    return best


def _positions(columns: Named, side: str, text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Which class each of a side's labels is; null for none."""
    found = []
    for labels, classes in ((columns[side], text), (columns[f"{side}_value"], numbers)):
        known = classes.to_frame("c").with_row_index().drop_nulls().unique("c", keep="first")
        found.append(
            labels.replace_strict(known["c"], known["index"], default=None, return_dtype=pl.UInt32)
        )
    return found[0].fill_null(found[1])


def _of_stated_class(found: pl.DataFrame, matrix: Floats, at: pl.Series) -> pl.DataFrame:
    """A tuned cutoff may pick a class that is not the likeliest, whose probability then counts."""
    at = at.fill_null(found["prediction"].cast(pl.UInt32))
    own = matrix[np.arange(len(matrix)), at.to_numpy()]
    is_top = at == found["prediction"]
    return found.with_columns(confidence=where(is_top, found["confidence"], pl.Series(own)))


def _recoding(
    column: str, truth: pl.Series, unknown: pl.Series, said: pl.Series, classes: pl.Series
) -> str:
    """The remedy for truths that are not among the classes."""
    strays = truth.filter(unknown).unique().to_list()
    if len(strays) == 1 and strays[0] in ("-1", "-100", "-99", "-999") and "0" in truth:
        return f"If it stands for no truth, pass {roles.flag('--missing', strays[0])}."
    pairs = pl.DataFrame({"prediction": truth, "truth": said}).drop_nulls()
    pairs = pairs.group_by(pl.all()).agg(n=pl.len().cast(pl.Int64))
    known, labels = classes.to_list(), truth.drop_nulls().unique().sort().to_list()
    codings = [fix.codes] if (fix := recoding.best_codes(pairs)) else []
    if all(label.isascii() and label.isdigit() for label in labels):
        start = int("0" not in labels and len(known) in map(int, labels))
        by_position = {str(place): name for place, name in enumerate(known, start)}
        codings.insert(0, by_position if not fix or fix.gain < 20 else {})
    for codes in codings:
        if codes and all(codes.get(label, label) in known for label in labels):
            fixing = roles.compute_flag(column, recoding.recoded("{0}", codes), column)
            return f"If the truths stand for those classes, pass {fixing}."
    return "Name each probability column after its class. A matrix's classes count from 0."


def _probability(values: Values, cells: ColumnCells) -> pl.Series:
    numbers = values.numbers(cells)
    if (outside := (numbers < 0) | (numbers > 1 + 1e-6)).any():
        remedy = "Write it from 0 to 1, or with a % sign. For logits, use --map logits."
        if numbers.is_between(0, 100).all():
            percent = roles.compute_flag(cells.name, "{0}/100", cells.name)
            remedy = f"If the column holds percentages, pass {percent}."
        cells.refuse(outside, "is not a probability", remedy)
    return numbers.clip(0, 1)


def as_matrix(cells: ColumnCells) -> Floats:
    """Cells that each hold a list of numbers; a null cell is a row of NaN."""
    values = cells.values
    if values.dtype == pl.String:
        blank = values.str.strip_chars().str.to_lowercase().is_in(list(fields.BLANK_WORDS))
        values = where(blank, None, values)
    if values.null_count() == len(values):
        return np.full((len(values), 2), np.nan)
    lists = values if isinstance(values.dtype, pl.Array) else as_lists(values)
    inner = getattr(lists.dtype, "inner", pl.Null())
    is_text = values.str.contains_any(["'", '"']) if values.dtype == pl.String else None
    cells.refuse(
        values.is_not_null()
        & (lists.is_null() | (not inner.is_numeric() if is_text is None else is_text)),
        "is not a list of numbers",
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
        lists = lists.cast(pl.List(pl.Float64), strict=False).list.to_array(width)
    width = lists.dtype.size  # type: ignore[attr-defined]
    matrix = lists.cast(pl.Array(pl.Float64, width)).to_numpy()
    absent = lists.is_null().to_numpy()
    return np.where(absent[:, None], np.nan, matrix) if absent.any() else matrix
