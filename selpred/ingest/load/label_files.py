"""Reading a file of human labels, long or with a column per annotator. It is held in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import polars as pl

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest import fields
from selpred.ingest.cells.computed import add_columns
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_tag, as_text
from selpred.ingest.cells.values import Values
from selpred.ingest.columns.identities import identities
from selpred.ingest.columns.judges import judgements
from selpred.ingest.columns.judges.label_cells import ANNOTATOR_COLUMN, BY_ANNOTATOR, LabelCells
from selpred.ingest.columns.mapping import Plan, plan_for
from selpred.ingest.fields import folded
from selpred.ingest.formats import inputs
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable, counting
from selpred.ingest.load import tagging
from selpred.ingest.options import IngestOptions
from selpred.render.documents import as_before_defusing

# Columns that hold PASS and FAIL, but not a person's.
_VERDICT_NAMES = ("judge", "verdict", "prediction")


@dataclass(frozen=True)
class LabelFile:
    # Its items, with the groups, splits and tags that it gives them.
    about: tagging.TagFile
    # The columns of LABELS, and place.
    labels: pl.DataFrame
    items_are_rows: bool
    has_repeats: bool
    # item, repeat, answer_digest and place, for the rows that have the answer's text.
    digests: pl.DataFrame | None
    # item, repeat and place of every row, with a label or without; and run, if a column says it.
    rows: pl.DataFrame
    # The name of that column.
    run_column: str | None
    names_annotators: bool

    def only(self, places: pl.Series) -> LabelFile:
        """The rows at these places."""

        def kept(frame: pl.DataFrame) -> pl.DataFrame:
            return frame.filter(pl.col("place").is_in(places.implode()))

        return replace(
            self,
            about=replace(self.about, items=kept(self.about.items), tags=kept(self.about.tags)),
            labels=kept(self.labels),
            digests=None if self.digests is None else kept(self.digests),
            rows=kept(self.rows),
        )


def read_labels(sources: Sequence[object], options: IngestOptions) -> list[LabelFile]:
    with ExitStack() as stack:
        given = inputs.opened(sources, options, stack)
        tables = (add_columns(inputs.as_table(entry, options), options) for entry in given)
        return [_read(table, options) for table in tables]


def _read(table: SourceTable, options: IngestOptions) -> LabelFile:
    chunk, reading = table.whole(), ReadContext(table, options)
    plan = _planned(table, chunk, options)
    free = (column for column in chunk.frame.columns if column not in plan.taken())
    run_column = next((column for column in free if folded(column) == "run"), None)
    if run_column and "inclusion_prob" in plan.fields:
        # `sample` wrote it, and kept spreadsheets from taking its text for formulas.
        texts = chunk.frame.select(pl.col(pl.String))
        chunk = replace(chunk, frame=chunk.frame.with_columns(map(as_before_defusing, texts)))
    given = {
        f: [ColumnCells.of(table, chunk, c) for c in columns] for f, columns in plan.fields.items()
    }
    reader = LabelCells(values := Values(reading))

    def one_pass() -> pl.DataFrame | None:
        labels = reader.read(given)
        values.settle()
        reader.settle()
        return labels

    labels = reading.settled(one_pass)
    if labels is None or labels.is_empty():
        remedy = "Fill in their column, or name another with --map label=COLUMN."
        raise InputError(f"{table.name} has no labels.", remedy)
    known = pl.DataFrame({**identities(reading, given), "place": chunk.places})
    kept = [column for column in chunk.frame.columns if column not in plan.dropped]
    is_record = bool(judgements.column_named(kept, "input"))
    numbered = "item" not in known and not is_record
    if numbered:
        known = known.with_columns(item=counting(0, known.height).cast(pl.String))
    elif "item" not in known:
        known = known.with_columns(item=judgements.hashed_items(table, chunk))
    repeat = "repeat" if "repeat" in known else pl.lit(0, pl.Int32)
    keys = known.select("item", "place", repeat=repeat)
    digests = None
    if is_record and judgements.column_named(kept, "output"):
        digests = keys.with_columns(answer_digest=judgements.answer_digests(table, chunk))
    tags = [
        known.select(
            "item",
            key=pl.lit(folded(column)),
            value=as_tag(reading, ColumnCells.of(table, chunk, column)),
            place="place",
        ).drop_nulls()
        for column in plan.tags
    ]
    roles = {column: role for role, columns in plan.fields.items() for column in columns}
    roles = dict.fromkeys(chunk.frame.columns, "left out") | dict.fromkeys(plan.tags, "tag") | roles
    about = tagging.TagFile(
        table,
        known.drop("repeat", strict=False),
        tagging.distinct_tags(table, tags),
        roles,
        reading.notes(),
    )
    labels = labels.drop("row").with_columns(keys[labels["row"]])
    if run_column:
        keys = keys.with_columns(run=as_text(ColumnCells.of(table, chunk, run_column)))
    names_annotators = "label" not in plan.fields or "annotator" in plan.fields
    has_repeats = "repeat" in known
    return LabelFile(
        about, labels, numbered, has_repeats, digests, keys, run_column, names_annotators
    )


def of_one_person(table: SourceTable, labels: pl.DataFrame) -> Iterator[str]:
    """With no annotator column, the labels of several people would cancel or replace each other."""
    remedy = "If several people labelled it, name their column with --map annotator=COLUMN."
    vote = ["item", "repeat", "annotator"]
    again = labels.filter(labels[vote].hash_rows().is_duplicated())
    differing = again.filter(pl.col("label").n_unique().over(vote) > 1).sort("place")
    clashing = differing.filter(pl.col("label") != pl.col("label").first().over(*vote, "time"))
    for row in clashing.head(1).rows(named=True):
        raise InputError(
            f"{table.where(row['place'])}: item {quoted(row['item'])} has another label in an "
            "earlier row, and the file names no annotators.",
            f"{remedy} Otherwise keep one row, or give each its time.",
        )
    if differing.height:
        item = quoted(differing["item"][0])
        yield f"{table.name} names no annotators, so the latest label of item {item} wins. {remedy}"


def _planned(table: SourceTable, chunk: Chunk, options: IngestOptions) -> Plan:
    columns = chunk.frame.columns
    plan = plan_for(table.name, columns, options, fields.LABEL_FIELDS)
    for name in plan.signals:
        raise UsageError(
            f"--map {name}: labels have no such field.",
            f"Fields: {listing(known.name for known in fields.LABEL_FIELDS)}.",
        )
    free = [column for column in columns if column not in plan.taken()]
    named = [column for column in free if ANNOTATOR_COLUMN.fullmatch(folded(column))]
    several = [name for name in ("label", "annotator") if len(plan.fields.get(name, ())) > 1]
    stated = "annotator" in plan.fields.keys() - plan.guessed and "label" not in plan.fields
    if several or (
        stated and _is_one_annotator(table, chunk, plan.fields["annotator"][0], options)
    ):
        plan.fields[BY_ANNOTATOR] = plan.fields.pop((several or ["annotator"])[0])
        plan.fields.pop("label", None)
    elif named and "label" in plan.guessed and "annotator" not in plan.fields:
        raise InputError(
            f"{table.name}: the labels could be in {quoted(plan.fields['label'][0])} or in "
            f"{listing(named)}.",
            "Choose with --map label=COLUMN, or --map label=A,B for a column per annotator.",
        )
    elif not plan.fields.keys() & {"label", "labels"}:
        found = named or [
            c for c in free if _is_pass_or_fail(ColumnCells.of(table, chunk, c), options)
        ]
        if not found or (len(found) > 1 and "annotator" in plan.fields):
            raise InputError(
                f"{table.name} has no column of labels. Its columns: {listing(columns, 30)}.",
                "Name it with --map label=COLUMN, or --map label=A,B for a column per annotator.",
            )
        plan.fields["label" if "annotator" in plan.fields else BY_ANNOTATOR] = found
    return plan


def _is_one_annotator(
    table: SourceTable, chunk: Chunk, column: str, options: IngestOptions
) -> bool:
    """Whether a column holds one annotator's labels, and not the annotators' names."""
    numbered = folded(column) != "human" and ANNOTATOR_COLUMN.fullmatch(folded(column))
    return bool(numbered) or _is_pass_or_fail(ColumnCells.of(table, chunk, column), options)


def _is_pass_or_fail(cells: ColumnCells, options: IngestOptions) -> bool:
    if cells.values.dtype.is_nested() or any(n in folded(cells.name) for n in _VERDICT_NAMES):
        return False
    words = set(as_text(cells).drop_nulls().str.to_lowercase()) - fields.BLANK_WORDS
    known = {*(word.lower() for word in judgements.USUAL), *options.verdict}
    # One mistyped cell must not leave a whole annotator out.
    return bool(words & known) and max(map(len, words)) <= 20
