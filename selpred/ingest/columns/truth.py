"""--truth: the true labels from a second file, joined by id or else row by row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_key, as_words
from selpred.ingest.columns.mapping import Plan, plan_for
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable, counting
from selpred.ingest.options import IngestOptions

_FIX_ID = "Give the row an id, or remove it."


class Truth:
    """The second file, held in memory: its truth, group and split, and the columns flags name."""

    def __init__(self, table: SourceTable, options: IngestOptions) -> None:
        self._name, self._options = table.name, options
        chunk = _with_first_label(table, table.whole())
        columns = chunk.frame.columns
        plan = _plan(table, columns, options)
        self._ids = plan.fields.get("item", [])
        others = [column for column in columns if column not in self._ids]
        found = plan.fields.get("truth") or (others if len(others) == 1 else [])
        if not found:
            raise InputError(
                f"{table.name} has no column of truths. Its columns: {listing(columns, 30)}.",
                "Name it with --map truth=COLUMN.",
            )
        self._bare = len(columns) == 1
        self._truth = found[0] if "truth" in plan.fields else "truth"
        reading = ReadContext(table, options)
        wanted = [*plan.fields.get("group", ()), *plan.fields.get("split", ()), *plan.tags]
        self._frame = chunk.frame.select(
            pl.nth(columns.index(c)) for c in dict.fromkeys([*self._ids, *wanted]) if c != found[0]
        )
        truth = ColumnCells.of(table, chunk, found[0])
        values = as_words(reading, truth) if table.untyped else truth.values
        self._frame = pl.DataFrame([*self._frame, values.alias(self._truth)])
        self._notes = reading.notes()
        self._keys = None
        if self._ids:
            ids = [ColumnCells.of(table, chunk, column) for column in self._ids]
            self._keys = as_key(ids, _FIX_ID)
            ids[-1].refuse(
                ~self._keys.is_first_distinct(), "repeats an id", "Keep one row per item."
            )

    def joined(self, table: SourceTable) -> SourceTable:
        """`table` with the truth's columns beside its own."""

        def read(result: SourceTable) -> Iterator[Chunk]:
            yield from self._chunks(table)
            result.format, result.manifest = table.format, table.manifest
            result.notes |= table.notes | {note: note for note in self._notes}

        return replace(table, read=read, notes={})

    def _chunks(self, table: SourceTable) -> Iterator[Chunk]:
        count, unmatched, total = 0, 0, self._frame.height
        used = pl.repeat(False, total, eager=True)
        ids: list[str] | None = None
        for chunk in table.chunks():
            if ids is None:
                ids = self._id_columns(table, chunk.frame.columns)
            if ids and self._keys is not None:
                keys = as_key([ColumnCells.of(table, chunk, column) for column in ids], _FIX_ID)
                rows = keys.replace_strict(self._keys, counting(0, total), default=None)
                unmatched += rows.null_count()
                used.scatter(rows.drop_nulls(), True)
            else:
                rows = counting(count, chunk.frame.height).clip(upper_bound=total - 1)
            count += chunk.frame.height
            own = set(map(fields.folded, chunk.frame.columns))
            added = [
                column.gather(rows)
                for column in self._frame
                if column.name == self._truth
                or not (fields.folded(column.name) in own or (ids and column.name in self._ids))
            ]
            yield replace(chunk, frame=chunk.frame.with_columns(added))
        if count:
            by_id = bool(ids) and self._keys is not None
            table.notes["truth"] = self._checked(table, by_id, count, unmatched, int((~used).sum()))

    def _id_columns(self, table: SourceTable, columns: list[str]) -> list[str]:
        plan = _plan(table, columns, self._options)
        own = plan.fields.get("truth") or [c for c in columns if c == self._truth]
        if own and (self._truth in columns or "truth" in plan.guessed - _stated(self._options)):
            raise InputError(
                f"{table.name} has its own truth, {quoted(own[0])}, beside that of {self._name}.",
                "Leave out --truth, or rename the column and pass it to --drop.",
            )
        ids = plan.fields.get("item", [])
        if ids and not self._ids and not self._bare:
            raise InputError(
                f"{self._name} has no id column to match {listing(ids)} of {table.name}.",
                "Give the column the same name in both files.",
            )
        if not (table.in_order or self._ids):
            raise InputError(
                f"{table.name} has its rows in any order, and {self._name} has no ids.",
                f"Give it the column {listing(ids)}.",
            )
        return ids

    def _checked(
        self, table: SourceTable, by_id: bool, rows: int, unmatched: int, unused: int
    ) -> str:
        total = self._frame.height
        if not by_id:
            if rows != total:
                raise InputError(
                    f"{table.name} has {counted(rows, 'row')}, but {self._name} has {total:,}.",
                    "Without ids in both, they are matched row by row and must be as long.",
                )
            return f"{table.name} takes its truth from {self._name}, row by row."
        if unmatched == rows:
            raise InputError(
                f"no id of {table.name} is in {self._name}.",
                "Ids are compared as text, so 007 is not 7. Name them with --map item=COLUMN.",
            )
        return (
            f"{table.name} takes its truth from {self._name}, by id: {rows - unmatched:,} matched, "
            f"{counted(unmatched, 'row')} with no truth, {counted(unused, 'truth')} with no row."
        )


def _stated(options: IngestOptions) -> set[str]:
    return set(map(fields.folded, options.map))


def _plan(table: SourceTable, columns: list[str], options: IngestOptions) -> Plan:
    """The fields that bear on the join. Each file has only some of the columns that flags name."""
    names = fields.names_of(known := (*fields.TAG_FIELDS, fields.TRUTH))
    mapping = {name: cs for name, cs in options.map.items() if fields.folded(name) in names}
    return plan_for(table.name, columns, replace(options, map=mapping), known, lenient=True)


def _with_first_label(table: SourceTable, chunk: Chunk) -> Chunk:
    """A bare column of words has no header, if its first word is one of the labels."""
    labels = chunk.frame.to_series()
    if not (table.untyped and chunk.frame.width == 1 and (labels == labels.name).any()):
        return chunk
    frame = pl.concat([pl.Series([labels.name]), labels]).to_frame("value")
    return Chunk(frame, pl.concat([chunk.places.head(1) - 1, chunk.places]))
