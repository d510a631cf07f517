"""Columns that are no field: numbers become signals, short text tags, and the rest stays out."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest import fields, limits, raw_signals
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.numbers import NumberColumn, finite, plain_floats
from selpred.ingest.cells.text import are_plain_tags, as_tag, as_text, looked_up, where
from selpred.ingest.columns import recoding
from selpred.ingest.formats.json_columns import typed
from selpred.ingest.formats.table import ColumnCells
from selpred.ingest.records import ABSENT
from selpred.stats.cells import Floats

SIGNAL, TAG, RAW = "signal", "tag", "signals"
TEXT, EMPTY, NESTED = "free text", "empty", "nested"
ROW_NUMBERS, SCORE = "row numbers", "known only with the truth"

_FLAGS = {**dict.fromkeys(fields.TRUE_WORDS, "1"), **dict.fromkeys(fields.FALSE_WORDS, "0")}
_MAY_BE_NUMBER = r"^[-+\u2212\s.,]*\d[-+\d\s.,'\u2019eE%]*$"
_SENTENCE = r"(?:\S+\s+){4}\S"
_CODE = r"^(?:0\d{6,39}|\d+e(?:\d{4,}|[4-9]\d\d))$"
_HEX = r"^[0-9a-fA-F]{7,64}$"
_PROBE_ROWS = 200
_MOST_WORDS = 30
_TELLING_NAMES = (roles.COMMIT_NAME, roles.KEY_NAME, roles.TEXT_NAME, roles.SCORE_NAME)


@dataclass
class Columns:
    """What the extra columns of one chunk gave, by name."""

    signals: dict[str, pl.Series] = field(default_factory=dict)
    # From nested columns. A signal that the file states wins over these.
    computed: dict[str, pl.Series] = field(default_factory=dict)
    tags: dict[str, pl.Series] = field(default_factory=dict)
    texts: dict[str, pl.Series] = field(default_factory=dict)


class Extra:
    """One such column. Its kind is `stated` by a flag, or else follows from all its cells."""

    def __init__(self, reading: ReadContext, name: str, stated: str | None = None) -> None:
        self.name = self._column = name
        self.kind = stated or EMPTY
        self._reading = reading
        self._stated = stated is not None
        self._numbers = NumberColumn(reading)
        self._like_signal = bool(roles.SIGNAL_NAME.search(name.lower()))
        self._counts_numbers = not roles.KEY_NAME.search(name)
        self._raw_type: pl.DataType | None = None
        self._computed: dict[str, None] = {}
        self.begin_pass()

    def begin_pass(self) -> None:
        self._started = False
        self._counts = [0, 0]
        self._first_word: str | None = None
        self._words: set[str] = set()
        # The scores that every value so far has equalled, and the values seen.
        self._twins: set[str] | None = None
        self._seen: set[float] = set()

    def describe(self, column: str) -> str:
        if self.kind == RAW:
            return f"signals {listing(self._computed)}"
        if self.kind in (SIGNAL, TAG):
            return self.kind if self.name == column else f"{self.kind} {self.name}"
        if self.kind == TEXT and self._reading.options.keep_text:
            return "text"
        return SIGNAL if self._keeps_nulls() else f"left out ({self.kind})"

    def read(self, cells: ColumnCells, absent: pl.Series | None, into: Columns) -> None:
        self._column = cells.name
        if self.kind == EMPTY and (kind := self._kind_of(cells)) != EMPTY:
            self._become(kind)
        elif self.kind == NESTED and self._expanded(cells, probe=True) is not None:
            self._become(RAW)
        if self.kind == TAG:
            self._read_tag(cells, into)
        if self.kind == SIGNAL or self._keeps_nulls():
            self._put(into.signals, self.name, _with_absent(self._read_signal(cells), absent))
        elif self.kind == RAW:
            for signal in self._expanded(cells) or ():
                name = signal.name
                name = f"{self.name}.{name}" if name in into.computed else name
                into.computed[name] = _with_absent(signal, absent)
                self._computed[name] = None
        elif self.kind == TEXT and self._reading.options.keep_text:
            self._put(into.texts, self.name, cells.values.cast(pl.String))
        self._started = True

    def watch(self, values: pl.Series, scores: Mapping[str, Floats]) -> None:
        """Follow whether this signal merely repeats one of the scores. NaN is no score."""
        if self._twins is None:
            self._twins = set(scores)
        if not self._twins:
            return
        numbers = values.to_numpy()
        for name in list(self._twins):
            for rows in (_PROBE_ROWS, len(values)):
                with np.errstate(over="ignore"):
                    gaps = np.abs(numbers[:rows] - scores[name][:rows])
                if (gaps > 1e-9).any():
                    self._twins.discard(name)
                    break
            else:
                if len(compared := numbers[~np.isnan(gaps)]):
                    self._seen.update((compared.min(), compared.max()))

    def settle(self) -> None:
        """After a pass: check the kind against the whole column."""
        numbers, words = self._counts
        if self.kind == SIGNAL:
            self._numbers.settle()
        if self.kind == TAG and numbers and words:
            if numbers >= words or self._like_signal:
                raise InputError(f"{self._first_word} is not a number.", self._remedy())
            self._note(f"holds {counted(numbers, 'number')} among more words, so it is a tag.")
        elif self.kind == TAG and words and self._like_signal:
            self._note(f"holds no numbers, so it is a tag and not a signal.{self._ranking()}")
        if self.kind == SIGNAL and self._twins and len(self._seen) > 1:
            if self._stated or self._like_signal:
                self._note(
                    f"equals {min(self._twins)} on every row. Was it known before the truth?"
                )
            else:
                self._become(SCORE)

    def _ranking(self) -> str:
        if (sql := recoding.ranked_words(sorted(self._words))) is None:
            return ""
        return f" To rank by it, pass {roles.compute_flag(self._column, sql, self._column)}."

    def _note(self, remark: str) -> None:
        table = self._reading.table
        table.notes[f"column {self.name}"] = f"{table.name}: {quoted(self.name)} {remark}"

    def _become(self, kind: str) -> None:
        # Earlier rows need reading again unless they gave nothing then and would give nothing now.
        unchanged = kind == SIGNAL if self._keeps_nulls() else self.kind == EMPTY and kind == TAG
        self._reading.stale |= self._started and not unchanged
        self.kind = kind

    def _keeps_nulls(self) -> bool:
        return self.kind == EMPTY and self._like_signal

    def _remedy(self) -> str:
        if self._stated:
            names = listing((known.name for known in fields.OUTCOME_FIELDS), 30)
            return f"--map {self.name} makes a signal, which takes numbers. Fields: {names}."
        return (
            f"Fix the cell, leave it empty for no value, or pass {roles.flag('--tag', self.name)}."
        )

    def _put(self, columns: dict[str, pl.Series], name: str, values: pl.Series) -> None:
        if columns.setdefault(name, values) is not values:
            raise InputError(
                f"{self._reading.table.name}: two columns would both be named {quoted(name)}.",
                "Leave one out with --drop, or rename it with --map NAME=COLUMN.",
            )

    def _kind_of(self, cells: ColumnCells) -> str:
        values = cells.values
        if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
            return NESTED if self._expanded(cells, probe=True) is None else RAW
        if values.null_count() == len(values):
            return EMPTY
        if self._is_plain_signal(values):
            return SIGNAL
        text = as_text(cells).drop_nulls()
        text = text.filter(~text.str.to_lowercase().is_in(list(fields.BLANK_WORDS)))
        if text.is_empty():
            return EMPTY
        probe = text.head(_PROBE_ROWS)
        if probe.str.contains(r"(?s)^(\[.*\]|\{.*\})$").all() and all(map(_is_json, probe)):
            return NESTED if self._expanded(cells, probe=True) is None else RAW
        if self._reading.guesses and self._is_code(probe):
            self._counts_numbers = False
            return TAG
        numeric = probe.str.contains(_MAY_BE_NUMBER) & ~probe.str.contains(r"^\d+[-.]\d+[-.]\d+")
        if roles.ROW_NUMBER_NAME.fullmatch(self.name) and numeric.all():
            return ROW_NUMBERS
        if roles.KEY_NAME.search(self.name):
            return TAG
        mostly_numbers = values.dtype.is_numeric() or 2 * numeric.sum() >= len(probe)
        if roles.TEXT_NAME.search(self.name) and not (self._like_signal and mostly_numbers):
            return TEXT
        if mostly_numbers and not values.dtype.is_temporal():
            return SCORE if roles.SCORE_NAME.search(self.name) else SIGNAL
        prose = 2 * probe.unique().str.contains(_SENTENCE).sum() > len(probe)
        return TEXT if prose else TAG

    def _is_plain_signal(self, values: pl.Series) -> bool:
        """Whether it is the usual case: numbers, under a name that suggests nothing else."""
        if any(pattern.search(self.name) for pattern in _TELLING_NAMES):
            return False
        numbers = None if roles.ROW_NUMBER_NAME.fullmatch(self.name) else plain_floats(values)
        if numbers is None:
            return False
        first = values.item(int(np.isnan(numbers.to_numpy()).argmin()))
        return not re.match(_HEX, str(first).removesuffix(".0"))

    def _is_code(self, cells: pl.Series) -> bool:
        """Whether it holds commit ids or the like, which may look like numbers."""
        if self._like_signal or roles.ROW_NUMBER_NAME.fullmatch(self.name):
            return False
        is_named = roles.COMMIT_NAME.search(self.name) and not self.name.endswith("version")
        return bool(is_named) or (
            cells.str.contains(_CODE).any() and cells.str.contains(_HEX).all()
        )

    def _read_signal(self, cells: ColumnCells) -> pl.Series:
        if self._stated and cells.values.dtype == pl.String:
            if (plain := self._numbers.read_plain(cells)) is not None:
                return plain
            numbers, other = self._numbers.parse(cells)
            if not other.any():
                return finite(cells, numbers)
            cells = cells.having(
                looked_up(as_text(cells), _FLAGS, pl.String).fill_null(cells.values)
            )
        return self._numbers.read(cells, self._remedy())

    def _read_tag(self, cells: ColumnCells, into: Columns) -> None:
        text, distinct = cells.values, None
        if text.dtype == pl.String and not self._stated:
            distinct = text.unique().drop_nulls()
        if distinct is None or not are_plain_tags(self._reading, distinct):
            text, distinct = as_tag(self._reading, cells), None
        if not self._stated:
            distinct = text.drop_nulls().unique() if distinct is None else distinct
            if (distinct.str.len_chars() > limits.MAX_TAG_LENGTH).any():
                self._become(TEXT)
                return
            if self._counts_numbers:
                self._count_numbers(cells, text, distinct)
        self._put(into.tags, self.name, text)

    def _count_numbers(self, cells: ColumnCells, text: pl.Series, distinct: pl.Series) -> None:
        numeric = (
            distinct.str.replace(",", ".").str.strip_suffix("%").cast(pl.Float64, strict=False)
        )
        numbers = distinct.filter(numeric.is_finite())
        # With none, this is false but for the nulls, at a fraction of the cost.
        is_number = text.is_in(numbers.implode()) if len(numbers) else text == ""
        self._counts[0] += int(is_number.sum())
        self._counts[1] += int((~is_number).sum())
        if self._like_signal and len(self._words) < _MOST_WORDS:
            self._words.update(distinct.head(_MOST_WORDS))
        if self._first_word is None and (~is_number).any():
            self._first_word = cells.first(~is_number)

    def _expanded(self, cells: ColumnCells, *, probe: bool = False) -> list[pl.Series] | None:
        """The signals of raw material. A `probe` only asks whether the column is any."""
        values = cells.values
        if values.dtype == pl.String:
            text = as_text(cells)
            if probe:
                text = text.filter(text.str.len_bytes() > 2).head(_PROBE_ROWS)
                values = typed([json.loads(cell) for cell in text if _is_json(cell)])
            else:
                values = json_cells(cells)
        if self._raw_type is not None and values.dtype in (pl.Null, pl.List(pl.Null)):
            values = values.cast(self._raw_type, strict=False)
        try:
            frame = raw_signals.expand(self.name, values)
        except InputError as error:
            raise InputError(f"{cells.table.name}, {error.cause}", error.remedy) from None
        if frame is not None:
            self._raw_type = values.dtype
            return frame.get_columns()
        if not probe:
            raise InputError(
                f"{cells.table.where(cells.places[0])} or later, column {quoted(cells.name)}: "
                "the cells differ in form from earlier ones, or among themselves.",
                f"Write them all alike, or pass --drop {cells.name}.",
            )
        return None


def json_cells(cells: ColumnCells) -> pl.Series:
    """Text cells that each hold a JSON array or object, parsed."""
    text = as_text(cells)
    text = where(text.str.to_lowercase().is_in(list(fields.BLANK_WORDS)), None, text)
    try:
        return typed([None if cell is None else _parsed(cell) for cell in text])
    except (ValueError, RecursionError):
        bad = pl.Series([cell is not None and not _is_json(cell) for cell in text])
        raise InputError(
            f"{cells.first(bad)} is not a JSON array.",
            f"Fix the cell, or pass --drop {cells.name}.",
        ) from None


def _parsed(cell: str) -> object:
    if not cell.startswith(("[", "{")):
        raise ValueError(cell)
    if cell.count("[") + cell.count("{") > limits.MAX_DEPTH:
        from io import BytesIO

        from selpred.ingest.formats.json_stream import read_json

        try:
            return read_json(BytesIO(cell.encode()), "")
        except InputError:
            raise ValueError(cell) from None
    return json.loads(cell)


def _is_json(cell: str) -> bool:
    try:
        _parsed(cell)
    except (ValueError, RecursionError):
        return False
    return True


def _with_absent(values: pl.Series, absent: pl.Series | None) -> pl.Series:
    if absent is None:
        return values
    if values.null_count() == absent.sum() and values.dtype == pl.Float64:
        # numpy has NaN, the mark of absence, for each null.
        return pl.Series(values.name, values.to_numpy())
    return where(absent, ABSENT, values)
