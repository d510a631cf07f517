"""A policy's features, read from a table without truth exactly as ingest would read them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import polars as pl

from selpred.errors import InputError, UsageError, listing, quoted, suggestion
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_text
from selpred.ingest.cells.values import Values
from selpred.ingest.columns import extras, probabilities
from selpred.ingest.columns.extras import Columns, Extra
from selpred.ingest.columns.forecasts.scoring import Forecasts
from selpred.ingest.columns.judges import judgements
from selpred.ingest.columns.mapping import find_columns, plan_for
from selpred.ingest.formats import inputs
from selpred.ingest.formats.json_columns import as_chunk
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable, nulls
from selpred.ingest.logs import phq8
from selpred.ingest.logs.detection import reader_for
from selpred.ingest.options import IngestOptions
from selpred.model import PHQ8_FORMAT
from selpred.policy import Policy

PREDICTION = "prediction"
# The fields that hold an answer, by the kind of run that the policy was certified on.
_ANSWER_FIELDS = {
    "answers": (PREDICTION, "probability", "probabilities"),
    "verdicts": ("judge",),
    "forecasts": ("mean", "sd", "draws"),
}
# By field, the words that mark a row as no answer, whatever else it holds.
_UNANSWERED = {
    "status": [
        word for word, means in fields.STATUS_WORDS.items() if means in ("abstained", "error")
    ],
    "abstained": [*fields.TRUE_WORDS, "1", "1.0"],
}


@dataclass(frozen=True)
class NewAnswers:
    # A column per feature. NaN marks a signal that a record lacks.
    features: pl.DataFrame
    prediction_column: str | None
    # False where the model has already abstained.
    answered: pl.Series


def table_of(
    given: object, options: IngestOptions, stack: ExitStack
) -> tuple[inputs.Input, SourceTable]:
    opened, *more = inputs.opened([given], options, stack)
    if more:
        raise UsageError(f"apply takes one file, and {given} is several.", "Name one.")
    if not isinstance(opened, Source) or options.records or not (reader := reader_for(opened)):
        return opened, inputs.as_table(opened, options)
    if reader is not phq8.read:
        raise InputError(
            f"{opened.name} is an evaluation harness's log, and apply rewrites only tables.",
            "Give a table with a row per answer, or decide each answer with selpred.policy.load.",
        )

    def chunks(table: SourceTable) -> Iterator[Chunk]:
        records = list(phq8.records_without_truth(opened))
        yield as_chunk(table, records, range(1, len(records) + 1))

    return opened, SourceTable(opened.name, opened.stem, PHQ8_FORMAT, chunks, place_unit="answer")


def uniform_chunks(table: SourceTable) -> Callable[[], Iterator[Chunk]]:
    """A reader of the table's chunks, all with the same columns and types. JSON's may differ."""
    first = table.first()
    if table.format not in ("json", "jsonl") and not table.shards:
        return table.chunks
    heads = (chunk.frame.clear() for chunk in table.chunks())
    empty = pl.concat([first.frame.clear(), *heads], how="diagonal_relaxed")

    def conformed(chunk: Chunk) -> Chunk:
        lacking = set(empty.columns) - set(chunk.frame.columns)
        absent = {**chunk.absent, **{name: chunk.absence(name) for name in lacking}}
        frame = pl.concat([empty, chunk.frame], how="diagonal_relaxed", rechunk=True)
        return replace(chunk, frame=frame, absent=absent)

    return lambda: map(conformed, table.chunks())


class FeatureReader:
    """Reads chunks in the passes that `reading` asks for. End each pass with `settle`."""

    def __init__(
        self, table: SourceTable, rows: Chunk, policy: Policy, options: IngestOptions
    ) -> None:
        wanted = policy.features
        self.reading = ReadContext(table, options)
        self._table, self._rows, self._wanted = table, rows, wanted
        self._values = Values(self.reading)
        self._found: set[str] = set()
        self._extras: dict[tuple[str, str], Extra] = {}
        names = (*_ANSWER_FIELDS[policy.guarantee.get("outcomes", "answers")], *_UNANSWERED)
        usable = tuple(field for field in fields.OUTCOME_FIELDS if field.name in names)
        known = fields.names_of(usable)
        for name in options.map.keys() - wanted.keys() - known.keys():
            raise UsageError(
                f"--map {name}: the policy reads no such feature.",
                suggestion(name, [*names, *wanted], "Names"),
            )
        mapped = {name: columns for name, columns in options.map.items() if name in known}
        columns = rows.frame.columns
        self._fields = plan_for(table.name, columns, replace(options, map=mapped), usable).fields

    def read(self, rows: Chunk) -> NewAnswers:
        self._rows = rows
        given = {name: list(map(self._cells, columns)) for name, columns in self._fields.items()}
        computed: dict[str, pl.Series] = {}
        prediction = None
        if not self._wanted.keys() <= {PREDICTION, *filter(self._column_of, self._wanted)}:
            if "probability" in given:
                prediction, _ = probabilities.from_event(self._values, given, {}, computed)
            elif "probabilities" in given:
                prediction, _ = probabilities.from_classes(self._values, given, {}, computed)
        if PREDICTION in given:
            prediction, _ = self._values.labels(given[PREDICTION][0])
        elif "judge" in given:
            verdict = judgements.categories(self._values, given["judge"][0])
            prediction = verdict.replace(judgements.UNKNOWN, None)
        elif "draws" in given or given.keys() >= {"mean", "sd"}:
            shape = {name: cells for name, cells in given.items() if name not in _UNANSWERED}
            prediction = Forecasts(self.reading).read(shape, self._rows, computed)[PREDICTION]
        if prediction is not None:
            computed[PREDICTION] = prediction
        features = {name: self._feature(name, computed) for name in self._wanted}
        answered = pl.repeat(True, self._rows.frame.height, eager=True)
        if prediction is not None:
            answered = prediction.is_not_null()
        for name in given.keys() & _UNANSWERED:
            words = as_text(given[name][0]).str.to_lowercase()
            answered &= ~words.is_in(_UNANSWERED[name]).fill_null(False)
        holders = (self._fields.get(name, []) for name in (PREDICTION, "judge", "draws", "mean"))
        column = next((columns[0] for columns in holders if len(columns) == 1), None)
        return NewAnswers(pl.DataFrame(features), column, answered)

    def settle(self) -> None:
        for name in (name for name in self._wanted if name not in self._found):
            raise self._lacking(name)
        self._values.settle()
        for extra in self._extras.values():
            extra.settle()
            extra.begin_pass()

    def _cells(self, column: str) -> ColumnCells:
        return ColumnCells.of(self._table, self._rows, column)

    def _column_of(self, name: str) -> str | None:
        columns, mapped = self._rows.frame.columns, self.reading.options.map.get(name)
        if mapped is None:
            alike = [column for column in columns if fields.folded(column) == name]
            found = [name] if name in columns else alike
        else:
            found = find_columns(mapped, columns)[0]
        if len(found) > 1 or (mapped and not found):
            raise InputError(
                f"{self._table.name} has {len(found)} columns for the feature {quoted(name)}.",
                f"Name one with --map {name}=COLUMN. Its columns: {listing(columns, 30)}.",
            )
        return found[0] if found else None

    def _read(self, column: str, name: str, kind: str | None) -> Columns:
        extra = self._extras.setdefault((column, name), Extra(self.reading, name, kind))
        found = Columns()
        extra.read(self._cells(column), self._rows.absent.get(column), found)
        return found

    def _feature(self, name: str, computed: dict[str, pl.Series]) -> pl.Series:
        is_tag = self._wanted[name] == "tag"
        if name != PREDICTION and (column := self._column_of(name)):
            self._found.add(name)
            found = self._read(column, name, extras.TAG if is_tag else extras.SIGNAL)
            return (found.tags if is_tag else found.signals)[name]
        # Log-probabilities, references and samples give signals here as they do at ingest.
        for cells in self._rows.frame if name not in computed and not is_tag else ():
            if cells.dtype.is_nested() or _holds_json(cells):
                signals = self._read(cells.name, fields.folded(cells.name), None).computed
                computed |= signals | computed
        if name in computed:
            self._found.add(name)
            return computed[name]
        # Later rows may yet have the material for it.
        return nulls(self._rows.frame.height, pl.String if is_tag else pl.Float64)

    def _lacking(self, name: str) -> InputError:
        return InputError(
            f"{self._table.name} has no column {quoted(name)}, which the policy needs.",
            f"Add it, or name it with --map {name}=COLUMN. "
            + suggestion(name, self._rows.frame.columns, "Its columns"),
        )


def _holds_json(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.str.contains(r"^\s*[\[{]").any()
