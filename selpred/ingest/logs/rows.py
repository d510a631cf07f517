"""Collect the outcomes of a structured file, and give them out as batches once all are seen.

What a key is (a signal, a tag, free text) depends on all of its values, and a run's name or split
may come after its records. So rows wait in a spool.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self

import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest import limits
from selpred.ingest.logs.keys import Key, Keys
from selpred.ingest.logs.values import as_number, as_text, text_series
from selpred.ingest.records import ABSENT, FIELDS, Batch, RunInfo
from selpred.ingest.spool import Spool

# Parsed JSON takes about 100 bytes a value, so this bounds the memory of all waiting rows.
_WAITING_VALUES = 400_000
_WAITING_TEXT = 32 * limits.MIB
_NUMBER_TYPES = frozenset((int, float))
_NULL_TYPE = type(None)


class Outcome(NamedTuple):
    item: str
    status: str
    place: int
    repeat: int = 0
    group: str | None = None
    prediction: str | None = None
    truth: str | None = None
    correct: float | None = None
    # Everything else, by key. A value is any JSON value.
    extras: Mapping[str, Any] = {}
    # Its digest.
    question: str | None = None
    split: str | None = None


@dataclass(eq=False)
class RunRows:
    """One run's waiting outcomes, and what has been seen of each key."""

    info: RunInfo
    keys: dict[str, Key] = field(default_factory=dict)
    waiting: list[Outcome] = field(default_factory=list)
    frames: int = 0


class Collector:
    """The runs of one file. Use it as a context manager."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self.runs: list[RunRows] = []
        self._values = self._text = 0
        self._spool = Spool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def start(self, info: RunInfo) -> RunRows:
        if len(self.runs) >= limits.MAX_RUNS:
            raise InputError(f"{info.source} has over {limits.MAX_RUNS:,} runs.", "Split the file.")
        self.runs.append(RunRows(info))
        return self.runs[-1]

    def add(self, run: RunRows, outcome: Outcome, text_size: int = 0) -> None:
        """`text_size` is about how much text the outcome holds, where that can be much."""
        run.waiting.append(outcome)
        self._values += len(outcome) + len(outcome.extras)
        self._text += text_size
        if self._values > _WAITING_VALUES or self._text > _WAITING_TEXT:
            self.flush()

    def finish(self) -> None:
        """Call after the last outcome, before `frames` and `batches`."""
        self.flush()
        self.keys.check_named([key for run in self.runs for key in run.keys.values()])

    def frames(self, run: RunRows) -> Iterator[pl.DataFrame]:
        """The fields, with each key's `number_column` and `text_column` where it has them."""
        for number in range(run.frames):
            yield from self._spool.frames((run, number))

    def flush(self) -> None:
        """Move the waiting outcomes to the spool, which makes their keys known."""
        self._values = self._text = 0
        for run in self.runs:
            if run.waiting:
                # One key per frame: stacked frames would turn an absent column into nulls.
                self._spool.add((run, run.frames), self._frame(run))
                run.frames += 1

    def _frame(self, run: RunRows) -> pl.DataFrame:
        rows, run.waiting = run.waiting, []
        fields = dict(zip(Outcome._fields, zip(*rows, strict=True), strict=True))
        extras = fields.pop("extras")
        for name in ("question", "split"):
            if not any(fields[name]):
                del fields[name]
        columns = {
            name: text_series(values)
            if FIELDS[name] == pl.String
            else pl.Series(values, dtype=FIELDS[name])
            for name, values in fields.items()
        }
        counts = Counter(chain.from_iterable(extras))
        if len(counts.keys() | run.keys.keys()) > limits.MAX_COLUMNS:
            raise InputError(
                f"{run.info.source}: the records have over {limits.MAX_COLUMNS:,} different keys.",
                "Keys should name fields, not items: put such data in a list.",
            )
        for path, count in counts.items():
            if path not in run.keys:
                run.keys[path] = self.keys.new(path, len(run.keys))
            key = run.keys[path]
            if key.dropped:
                continue
            values = [row.get(path) for row in extras]
            numbers, texts = _sorted_out(key, values, rows, run.info)
            if texts is not None and key.see_texts(texts, fields["repeat"]):
                columns[key.text_column] = text_series(texts)
            series = _number_series(key, numbers, rows, run.info)
            if count < len(rows):
                series = series.scatter(
                    [n for n, row in enumerate(extras) if path not in row], ABSENT
                )
            if not key.as_text:
                columns[key.number_column] = series
                key.see_numbers(series, columns["correct"])
        return pl.DataFrame(columns)


def batch(info: RunInfo, frame: pl.DataFrame, keys: list[Key], *fields: pl.Expr) -> Batch:
    """One of a run's frames as a batch, once its keys have their roles."""

    def columns(role: str) -> pl.DataFrame:
        chosen = {key.name: key for key in keys if key.role == role}
        pick = Key.numbers if role == "signal" else Key.texts
        return pl.DataFrame({name: pick(key, frame) for name, key in chosen.items()})

    core = frame.select(name for name in frame.columns if name in FIELDS).with_columns(fields)
    return Batch(info, core, columns("signal"), columns("tag"), columns("text"))


def _sorted_out(
    key: Key, values: list[Any], rows: list[Outcome], info: RunInfo
) -> tuple[list[Any], list[str | None] | None]:
    """A key's values as its numbers and its texts."""
    types = set(map(type, values)) - {_NULL_TYPE}
    if not key.as_text and types <= _NUMBER_TYPES:
        return values, None
    nothing: list[Any] = [None] * len(values)
    if types == {str} and not key.parses_text:
        return nothing, values
    if types == {bool} and not key.parses_text:
        return nothing, [None if value is None else ("false", "true")[value] for value in values]
    if types & {list, dict} and not (key.as_text or key.parses_text):
        key.nested = True
        if not key.keep_text:
            return nothing, None
    numbers, texts = nothing, list(nothing)
    for n, value in enumerate(values):
        numeric = not key.as_text and (key.parses_text or type(value) in _NUMBER_TYPES)
        if numeric and (number := as_number(value)) is not None:
            numbers[n] = number
            continue
        texts[n] = as_text(value)
        if numeric and key.first_fault is None:
            key.first_fault = f"{_place(info, rows[n], key)}: {quoted(texts[n])} is not a number."
    return numbers, texts


def _number_series(key: Key, numbers: list[Any], rows: list[Outcome], info: RunInfo) -> pl.Series:
    try:
        series = pl.Series(numbers, dtype=pl.Float64)
    except (OverflowError, TypeError):
        series = pl.Series([as_number(number) for number in numbers], dtype=pl.Float64)
    infinite = series.is_infinite()
    if key.first_infinite is None and infinite.any():
        row = infinite.arg_true()[0]
        sign = "-" if series[row] == -math.inf else ""
        key.first_infinite = f"{_place(info, rows[row], key)}: {sign}Infinity can't be a signal."
    return series.fill_nan(None)


def _place(info: RunInfo, row: Outcome, key: Key) -> str:
    return f"{info.source}, {info.place_unit} {row.place:,} (item {quoted(row.item)}), {key.shown}"
