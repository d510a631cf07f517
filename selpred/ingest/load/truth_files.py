"""The files of `ingest --kind truth`: truths, grades or losses by item."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest import fields
from selpred.ingest.cells import computed
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_key, as_words
from selpred.ingest.cells.values import Values
from selpred.ingest.columns import index
from selpred.ingest.columns.identities import identities
from selpred.ingest.columns.mapping import Plan, plan_for
from selpred.ingest.columns.outcomes import OutcomeTable
from selpred.ingest.formats import inputs
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable, counting
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import RunInfo

_SCORES = ("truth", "correct", "loss")
_FIELDS = (
    *(f for f in fields.OUTCOME_FIELDS if f.name in ("item", "repeat", *_SCORES)),
    fields.Field("run"),
)


@dataclass(frozen=True)
class TruthFile:
    table: SourceTable
    # place and item; repeat and run where the file has them; and any of truth, loss, and correct
    # with the status that it implies. Each row gives something, and no two are of one outcome.
    rows: pl.DataFrame
    # Without ids, its items are its row numbers, and this is its length.
    length: int | None
    columns: dict[str, str]
    notes: list[str]


def read_truths(sources: Sequence[object], options: IngestOptions) -> list[TruthFile]:
    with ExitStack() as stack:
        given = inputs.opened(sources, options, stack)
        tables = (computed.add_columns(inputs.as_table(one, options), options) for one in given)
        return [_read(table, options) for table in tables]


def as_outcomes(
    origin: SourceTable, frame: pl.DataFrame, options: IngestOptions
) -> tuple[pl.DataFrame, RunInfo]:
    """Read a frame whose columns are named for fields, as any table of outcomes is read.

    So a late truth is scored just as one that came with its answer. The rows keep their order,
    and errors name each one's `place` in `origin`.
    """
    columns = frame.drop("place")
    if "item" not in columns:
        columns = columns.with_columns(item=counting(0, frame.height))
    chunk = Chunk(columns, frame["place"])
    table = SourceTable(
        origin.name, origin.stem, "table", lambda _: iter([chunk]), origin.place_unit
    )
    reader = OutcomeTable(table, replace(options, map={name: (name,) for name in columns.columns}))
    batches = reader.read(list)
    read = pl.concat([batch.fields for batch in batches], how="diagonal_relaxed")
    return read.sort(pl.col("item").cast(pl.Int64)), batches[0].run


def _read(table: SourceTable, options: IngestOptions) -> TruthFile:
    chunk, reading = table.whole(), ReadContext(table, options)
    plan = _plan(table, chunk.frame.columns, index.with_index_as_id(table, options))
    given = {
        f: [ColumnCells.of(table, chunk, c) for c in columns] for f, columns in plan.fields.items()
    }
    scores = reading.settled(lambda: _scores(reading, given))
    keys = {"item": counting(0, chunk.frame.height).cast(pl.String)} | identities(reading, given)
    if "run" in given:
        keys["run"] = as_key(given["run"], "Name the row's run, or remove the row.")
    rows = pl.DataFrame({**keys, **scores, "place": chunk.places})
    rows = rows.filter(pl.any_horizontal(pl.col(scores).is_not_null()))
    if rows.is_empty():
        raise InputError(
            f"{table.name} has no truth or grade: every cell is empty.", "Fill some in."
        )
    notes = reading.notes()
    if empty := chunk.frame.height - rows.height:
        notes.append(f"{table.name}: skipped {counted(empty, 'row')} with no truth or grade.")
    rows = rows.filter(pl.struct(*keys, *scores).is_first_distinct())
    for row in rows.filter(~pl.struct(*keys).is_first_distinct()).head(1).to_dicts():
        raise InputError(
            f"{table.where(row['place'])}: item {quoted(row['item'])} gets a second value.",
            "Keep one row per item, or tell them apart with a repeat or a run column.",
        )
    roles = dict.fromkeys(chunk.frame.columns, "left out")
    roles |= {column: f for f, columns in plan.fields.items() for column in columns}
    return TruthFile(table, rows, None if "item" in given else chunk.frame.height, roles, notes)


def _plan(table: SourceTable, names: list[str], options: IngestOptions) -> Plan:
    plan = plan_for(table.name, names, options, _FIELDS)
    plan.fields |= {"run": plan.run_by} if plan.run_by else {}
    others = [name for name in names if name not in plan.taken()]
    if plan.fields.keys().isdisjoint(_SCORES):
        raise InputError(
            f"{table.name} has no column of truths or grades. Its columns: {listing(names, 30)}.",
            f"Name it with --map truth={shlex.quote(others[0]) if others else 'COLUMN'}, or for "
            "grades with --map correct=COLUMN.",
        )
    if "item" not in plan.fields and others:
        raise InputError(
            f"{table.name} has no id column. Its columns: {listing(names, 30)}.",
            f"Name it with --map item={shlex.quote(others[0])}. To match row by row, pass its "
            "other columns to --drop.",
        )
    return plan


def _scores(reading: ReadContext, given: Mapping[str, list[ColumnCells]]) -> dict[str, pl.Series]:
    values, scores = Values(reading), {}
    for cells in given.get("truth", ()):
        nested = cells.values.dtype.is_nested()
        scores["truth"] = cells.values if nested else values.labels(cells)[0]
    for cells in given.get("loss", ()):
        scores["loss"] = values.numbers(cells)
    for cells in given.get("correct", ()):
        words = as_words(reading, cells)
        frame = pl.DataFrame({"correct": words, "place": cells.places})
        graded, _ = as_outcomes(reading.table, frame, IngestOptions(grade=reading.options.grade))
        # An empty cell reads as unscored too, but takes no grade away.
        said = ~words.str.to_lowercase().is_in(list(fields.BLANK_WORDS))
        scores["correct"] = graded["correct"]
        scores["status"] = graded.select(pl.when(said).then("status")).to_series().cast(pl.String)
    values.settle()
    return scores
