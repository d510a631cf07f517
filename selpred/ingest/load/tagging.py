"""`ingest --kind tags`: tags, groups and splits for the items of a dataset, from a table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from selpred.errors import InputError, UsageError, counted, listing, quoted, suggestion
from selpred.ingest import fields, limits
from selpred.ingest.cells.computed import add_columns
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_key, as_tag
from selpred.ingest.columns.identities import identities
from selpred.ingest.columns.mapping import plan_for
from selpred.ingest.fields import folded
from selpred.ingest.formats import inputs
from selpred.ingest.formats.table import ColumnCells, SourceTable
from selpred.ingest.load import summary
from selpred.ingest.load.streams import relation
from selpred.ingest.options import IngestOptions
from selpred.result import Findings, provenance
from selpred.store import catalog, items
from selpred.store.connection import Connection
from selpred.store.signals import derived

_TAGS = {"item": pl.String, "key": pl.String, "value": pl.String}
_ITEMS = {"item": pl.String, "group_key": pl.String, "split": pl.String}


@dataclass(frozen=True)
class TagFile:
    table: SourceTable
    # item and place, with group and split where the file has them.
    items: pl.DataFrame
    # item, key, value and place. A null value removes the tag.
    tags: pl.DataFrame
    columns: dict[str, str]
    notes: list[str]


def read_tags(sources: Sequence[object], options: IngestOptions) -> list[TagFile]:
    with ExitStack() as stack:
        given = inputs.opened(sources, options, stack)
        tables = (add_columns(inputs.as_table(entry, options), options) for entry in given)
        return [_read(table, options) for table in tables]


def _read(table: SourceTable, options: IngestOptions) -> TagFile:
    chunk, reading = table.whole(), ReadContext(table, options)
    names = chunk.frame.columns
    plan = plan_for(table.name, names, options, fields.TAG_FIELDS)
    if "item" not in plan.fields:
        raise InputError(
            f"{table.name} has no id column. Its columns: {listing(names, 30)}.",
            "Name it with --map item=COLUMN.",
        )
    given = {
        f: [ColumnCells.of(table, chunk, c) for c in columns] for f, columns in plan.fields.items()
    }
    known = pl.DataFrame({**identities(reading, given), "place": chunk.places})
    columns = {column: f for f, mapped in plan.fields.items() for column in mapped}
    columns |= dict.fromkeys(plan.dropped, "left out (--drop)")
    stated = {column: folded(column) for column in plan.tags}
    stated |= {column: key for key, column in plan.signals.items()}
    keys = {column: folded(column) for column in names if column not in columns} | stated
    parts = []
    by_key = {key: column for column, key in keys.items()}
    is_long = by_key.keys() in ({"key", "value"}, {"tag", "value"})
    for column, key in keys.items():
        cells = ColumnCells.of(table, chunk, column)
        if is_long and key != "value":
            columns[column] = "tag names"
            continue
        if cells.values.dtype.is_nested() or fields.ROW_NUMBER_NAME.fullmatch(key):
            columns[column] = "left out (nested)" if cells.values.dtype.is_nested() else "left out"
            continue
        values = as_tag(reading, cells)
        if column not in stated and (values.str.len_chars() > limits.MAX_TAG_LENGTH).any():
            columns[column] = "left out (long text; --tag keeps it)"
            continue
        columns[column] = "tag values" if is_long else "tag"
        name: Any = pl.lit(key)
        if is_long:
            named = ColumnCells.of(table, chunk, by_key.get("key") or by_key["tag"])
            name = as_key([named], "Name the tag, or remove the row.")
            name = name.replace_strict({text: folded(text) for text in name.unique()})
        part = known.select("item", key=name, value=values, place="place")
        parts.append(part.filter(~chunk.absent[column]) if column in chunk.absent else part)
    tags = distinct_tags(table, parts)
    if tags.is_empty() and known.width == 2:
        raise InputError(f"{table.name} has no tags.", "Add a column per tag beside the ids.")
    return TagFile(table, known, tags, columns, reading.notes())


def distinct_tags(table: SourceTable, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames of item, key, value and place as one, with one row per item and key."""
    none = pl.DataFrame(schema={**_TAGS, "place": pl.Int64})
    tags = pl.concat([none, *parts]).unique(
        ["item", "key", "value"], keep="first", maintain_order=True
    )
    again = tags.filter(~pl.struct("item", "key").is_first_distinct())
    for item, key, _, place in again.head(1).rows():
        raise InputError(
            f"{table.where(place)}: item {quoted(item)} gets a second value for {quoted(key)}.",
            "Give an item one value per tag, or leave the column out with --drop.",
        )
    return tags


def load_tags(
    connection: Connection, files: list[TagFile], options: IngestOptions, *, dry_run: bool
) -> Findings:
    """Set the files' tags, inside the caller's transaction. A dry run only reads the store."""
    dataset, dataset_id = _dataset(connection, options)
    rows, notes, unmatched = list[tuple[str, str, int, int]](), list[str](), 0
    for file in files:
        with relation(connection, "_staged", {"item": pl.String}, [file.items]):
            strangers = connection.frame(
                "SELECT DISTINCT item FROM _staged ANTI JOIN (SELECT item FROM _selpred.outcomes "
                "JOIN _selpred.runs USING (run_id) WHERE dataset_id = ?) USING (item) ORDER BY 1",
                [dataset_id],
            )["item"]
        held = ~pl.col("item").is_in(strangers.implode())
        known, tags = file.items.filter(held), file.tags.filter(held)
        if known.is_empty():
            raise InputError(
                f"{file.table.name}: none of its ids, such as {quoted(strangers[0])}, is an item "
                f"of the dataset {quoted(dataset)}.",
                "Choose another with --dataset or --run, or name the ids with --map item=COLUMN.",
            )
        notes += file.notes
        unmatched += len(strangers)
        if len(strangers):
            notes.append(
                f"{file.table.name}: skipped {counted(len(strangers), 'id')} that no run of the "
                f"dataset has: {listing(map(quoted, strangers.head(4)), 4)}."
            )
        matched = replace(file, items=known, tags=tags)
        rows += [(dataset, *row) for row in apply(connection, dataset_id, matched, dry_run)]
    if not dry_run:
        notes += refresh_formulas(connection, dataset_id)
    columns = {file.table.name: file.columns for file in files}
    parameters = {"sources": list(columns), "kind": "tags", **options.given(), "dry_run": dry_run}
    return Findings(
        pl.DataFrame(rows, schema=["dataset", "key", "items", "changed"], orient="row"),
        {"rows": sum(f.items.height for f in files), "unmatched": unmatched, "columns": columns},
        notes,
        provenance("ingest", parameters),
        [*summary.column_lines(columns), *([summary.DRY_RUN] if dry_run else [])],
    )


def refresh_formulas(connection: Connection, dataset_id: int) -> list[str]:
    """Compute the dataset's derived signals again, since a formula may read a tag."""
    runs = [run for run in catalog.all_runs(connection) if run.dataset_id == dataset_id]
    return derived.refresh(connection, runs, builtins=False)


def apply(
    connection: Connection, dataset_id: int, file: TagFile, dry_run: bool
) -> list[tuple[str, int, int]]:
    """Set the file's groups, splits and tags; for each, the items it has and those changed."""
    known, rows = file.items, []
    changes = _set_items(connection, dataset_id, file.table, known, dry_run)
    for name, changed in (("group", changes.groups), ("split", changes.splits)):
        if name in known:
            rows.append((name, known.drop_nulls(name)["item"].n_unique(), changed))
    for (key,), part in file.tags.partition_by("key", as_dict=True).items():
        with relation(connection, "_staged", _TAGS, [part]):
            changed = items.set_tags(connection, dataset_id, "_staged", dry_run=dry_run)
        rows.append((key, part["value"].count(), changed))
    return rows


def _set_items(
    connection: Connection, dataset_id: int, table: SourceTable, known: pl.DataFrame, dry_run: bool
) -> items.ItemChanges:
    if known.width == 2:
        return items.ItemChanges()
    try:
        with relation(
            connection, "_staged", _ITEMS, [known.rename({"group": "group_key"}, strict=False)]
        ):
            return items.set_items(connection, dataset_id, "_staged", dry_run=dry_run)
    except items.ItemConflictError as conflict:
        place = known.filter(item=conflict.item)["place"][-1]
        raise InputError(f"{table.where(place)}: {conflict.cause}", conflict.remedy) from None


def _dataset(connection: Connection, options: IngestOptions) -> tuple[str, int]:
    """The dataset that --dataset or --run names, or else the only one."""
    runs = catalog.all_runs(connection)
    datasets = {run.dataset: run.dataset_id for run in runs}
    name = options.dataset
    if name is None and options.run is not None:
        name = next((run.dataset for run in runs if run.name == options.run), None)
        if name is None:
            choices = suggestion(options.run, (run.name for run in runs), "Runs")
            raise UsageError(f"there is no run {quoted(options.run)}.", choices)
    if name is None and len(datasets) != 1:
        raise UsageError(
            f"tags belong to one dataset, and the store has {len(datasets)}: {listing(datasets)}.",
            "Choose with --dataset NAME or --run NAME." if datasets else "Ingest the runs first.",
        )
    name = name or next(iter(datasets))
    if name not in datasets:
        raise UsageError(
            f"there is no dataset {quoted(name)}.", suggestion(name, datasets, "Datasets")
        )
    return name, datasets[name]
