"""The words that grade an answer or give its status, the user's --grade among them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import InputError
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_text, as_words, looked_up, lowered, number_text, where
from selpred.ingest.cells.values import FIX_CELL
from selpred.ingest.cells.whole_numbers import all_whole
from selpred.ingest.formats.table import ColumnCells, nulls
from selpred.ingest.options import Grade
from selpred.ingest.records import FIELDS

STATUS = FIELDS["status"]
_ANSWERED = pl.Series(["answered"], dtype=STATUS)
_NUMBER_FLAGS = {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0, "1,0": 1.0, "0,0": 0.0}


def stated(reading: ReadContext, keys: pl.Series) -> dict[str, Grade]:
    """What --grade says of these words, which are in lower case. A * in it stands for any text."""
    grades = reading.options.grade
    found: dict[str, Grade] = {}
    for word, meaning in sorted(grades.items(), key=lambda pair: "*" not in pair[0]):
        if "*" in word and reading.guesses:
            pattern = ".*".join(map(pl.escape_regex, word.split("*")))
            matches = keys.filter(keys.str.contains(f"(?s)^{pattern}$"))
        else:
            matches = keys.filter(keys == word)
        if len(matches):
            reading.matched.add(("--grade", word))
            found |= dict.fromkeys(matches, meaning)
    return found


def _keys(words: pl.Series, known: Mapping[str, object]) -> pl.Series:
    """Words as they are looked up: 1.0 is 1, and a final period is nothing."""
    keys = lowered(words)
    numbers = keys.str.replace(",", ".").str.replace("%$", "e-2").cast(pl.Float64, strict=False)
    plain = number_text(numbers).fill_null(keys.str.strip_suffix("."))
    return where(keys.is_in(list(known)), keys, plain)


def credits(reading: ReadContext, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
    """The credit of each grade, and the status of those that give none."""
    if not (reading.options.grade or reading.options.missing):
        flags = cells.values if cells.values.dtype == pl.Boolean else all_whole(cells.values)
        if flags is not None and not flags.has_nulls() and flags.max() in (0, 1):
            return flags.cast(pl.Float64), nulls(len(flags), STATUS)
    text = as_text(cells).fill_null("")
    words = text.unique()
    usual = {**fields.GRADE_WORDS, **_NUMBER_FLAGS}
    keys = _keys(words, {**usual, **reading.options.grade})
    meanings = usual | stated(reading, keys)
    blank = keys.is_in(list(fields.BLANK_WORDS)) | reading.found_missing(words)
    unknown = words.filter(~keys.is_in(list(meanings)) & ~blank)
    if len(unknown):
        bad = text.is_in(unknown.implode())
        word = text.filter(bad)[0]
        likely = 1 if not word.startswith("-") else "unscored" if "0" in keys else 0
        remedy = (
            f"Say what it means, as with {roles.flag('--grade', f'{_shortened(word)}={likely}')} "
            "(a credit from 0 to 1, abstained, unscored or error)."
        )
        if unknown.cast(pl.Float64, strict=False).is_between(0, 1).fill_null(False).all():
            remedy += f" For partial credit, pass {_as_loss(cells.name)}."
        elif len(unknown) > 2:
            truth = roles.flag("--map", f"truth={cells.name}")
            remedy = (
                f"If the column holds the right answers, pass {truth}. If not, give each word its "
                "meaning, a credit from 0 to 1, abstained, unscored or error: --grade WORD=MEANING."
            )
        raise InputError(f"{cells.first(bad)} is neither right nor wrong.", remedy)
    numbers = {word: m for word, m in meanings.items() if not isinstance(m, str)}
    others = {word: m for word, m in meanings.items() if isinstance(m, str)}
    credit, status = looked_up(keys, numbers, pl.Float64), looked_up(keys, others, STATUS)
    return text.replace_strict(words, credit), text.replace_strict(words, status)


def _as_loss(column: str) -> str:
    full = roles.compute_flag(column, "{0} >= 1", column)
    return f"{roles.compute_flag('loss', '1 - {0}', column)} {full}"


def _shortened(word: str) -> str:
    return word if len(word) <= 40 else f"{word[:30]}*"


def of_predictions(reading: ReadContext, cells: ColumnCells, labels: pl.Series) -> pl.Series:
    """The status that --grade gives each prediction, by its text or by the number that it is."""
    found = []
    for text in (labels,) if cells.values.dtype.is_nested() else (as_text(cells), labels):
        text = text.fill_null("") if text is not labels else text
        meanings = stated(reading, lowered(text.drop_nulls().unique()))
        words = {word: m for word, m in meanings.items() if isinstance(m, str)}
        found.append(looked_up(text, words, STATUS))
    return found[0].fill_null(found[-1])


def of_statuses(reading: ReadContext, cells: ColumnCells) -> pl.Series:
    text = as_words(reading, cells)
    own = stated(reading, lowered(text.drop_nulls().unique())).items()
    meanings = fields.STATUS_WORDS | {w: m if isinstance(m, str) else "answered" for w, m in own}
    status = looked_up(text, meanings, STATUS)
    if (unknown := status.is_null() & text.is_not_null()).any():
        word = _shortened(text.filter(unknown)[0])
        cells.refuse(
            unknown,
            "is not a status",
            f"Say what it means, as with {roles.flag('--grade', f'{word}=error')} (or abstained, "
            f"unscored, or 1 for answered), or pass {roles.flag('--tag', cells.name)}.",
        )
    # "answered" leaves it to the other columns, which may yet show no answer or no truth.
    return where(status == "answered", None, status)


def of_abstentions(reading: ReadContext, cells: ColumnCells) -> pl.Series:
    text = as_words(reading, cells)
    flags = looked_up(text, fields.FLAG_WORDS | _NUMBER_FLAGS, pl.Float64)
    cells.refuse(flags.is_null() & text.is_not_null(), "is neither true nor false", FIX_CELL)
    return status_where(flags == 1, "abstained")


def has_failed(cells: ColumnCells) -> pl.Series:
    """Where a column such as `error` holds a message."""
    if cells.values.dtype.is_nested():
        return cells.values.is_not_null()
    text = as_text(cells).str.to_lowercase()
    is_word = text.cast(pl.Float64, strict=False).is_null()
    return (is_word & ~text.is_in([*fields.BLANK_WORDS, *fields.FALSE_WORDS])).fill_null(False)


def status_where(mask: pl.Series, status: str) -> pl.Series:
    return pl.select(pl.when(mask).then(pl.lit(status, STATUS))).to_series()


def first_of(statuses: list[pl.Series], height: int) -> tuple[pl.Series, pl.Series]:
    """Each row's first status that is not null, or else "answered"; and where it is that."""
    stated = [status for status in statuses if status.null_count() < height]
    if not stated:
        return _ANSWERED.new_from_index(0, height), pl.Series(np.ones(height, bool))
    status = pl.select(pl.coalesce(*map(pl.lit, stated))).to_series().fill_null("answered")
    return status, status == "answered"
