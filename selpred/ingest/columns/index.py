"""A data frame's saved index as the items' ids, and as the key to a second file's truths."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from selpred import roles
from selpred.errors import quoted
from selpred.ingest import fields
from selpred.ingest.cells.text import as_text, joined_key
from selpred.ingest.columns.mapping import Plan, plan_for
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable, counting
from selpred.ingest.options import IngestOptions
from selpred.notes import Note

# An index that counts this far without a gap only numbers the rows.
_PROBE_ROWS = 1000
_DATE = r"^\d{4}-\d\d-\d\d"
# What pandas calls a nameless index in JSON.
_GENERIC = ("index", "level_0")


@dataclass
class Index:
    """The columns that could identify a table's rows."""

    table: SourceTable
    columns: list[str]
    # They are an id column, and no mere index.
    is_id: bool
    # With them, these make each row's key.
    beside: list[str]
    # It counts the rows from 0, or from 1 as in R, and so says nothing of its own.
    counts: bool = False

    def keys(self) -> pl.Series:
        """Every row's key as text."""
        if not self.columns:
            rows = sum(chunk.frame.height for chunk in self.table.chunks())
            return counting(0, rows).cast(pl.String)
        return _keys(self.table, self.columns)

    def identifies(self) -> bool:
        if self.is_id or self.counts:
            return True
        keys = _keys(self.table, [*self.columns, *self.beside])
        return not keys.has_nulls() and keys.n_unique() == len(keys)


def _keys(table: SourceTable, columns: Sequence[str], rows: int | None = None) -> pl.Series:
    parts = []
    for chunk in table.chunks() if rows is None else [table.first()]:
        cells = [ColumnCells.of(table, chunk, column) for column in columns]
        parts.append(joined_key([as_text(c.having(c.values[:rows])) for c in cells]))
    return pl.concat(parts)


def key_plan(table: SourceTable, options: IngestOptions) -> Plan:
    """The columns that say which outcome a row is, by their names and the flags."""
    known = (fields.ITEM, fields.REPEAT)
    mapping = {n: c for n, c in options.map.items() if roles.folded(n) in fields.names_of(known)}
    columns = table.first().frame.columns
    return plan_for(table.name, columns, replace(options, map=mapping), known, lenient=True)


def index_of(table: SourceTable, options: IngestOptions) -> Index | None:
    """The table's id column, else its index if no flag gives that another part."""
    frame, plan = table.first().frame, key_plan(table, options)
    beside = [*plan.run_by, *plan.fields.get("repeat", ())]
    if "item" in plan.fields:
        return Index(table, plan.fields["item"], True, beside)
    first = [c for c in frame.columns[:1] if roles.ROW_NUMBER_NAME.fullmatch(roles.folded(c))]
    columns = [c for c in table.index or first if c in frame and c not in beside]
    if not columns:
        return Index(table, [], False, beside, counts=True) if table.numbered else None
    mapped = ",".join(column for named in options.map.values() for column in named).split(",")
    used = {*map(roles.folded, [*plan.taken(), *mapped]), *fields.names_of(fields.OUTCOME_FIELDS)}
    kinds = [frame[column].dtype for column in columns]
    if used & {*map(roles.folded, columns)} or any(k.is_nested() or k.is_float() for k in kinds):
        return None
    start = _keys(table, columns, _PROBE_ROWS)
    if not _is_nameless(columns):
        return Index(table, columns, False, beside)
    if start.str.contains(_DATE).all():
        return None
    counts = any(start.equals(counting(n, len(start)).cast(pl.String)) for n in (0, 1))
    return Index(table, columns, False, beside, counts)


def _is_nameless(columns: Sequence[str]) -> bool:
    return all(c in _GENERIC or roles.ROW_NUMBER_NAME.fullmatch(roles.folded(c)) for c in columns)


def with_index_as_id(table: SourceTable, options: IngestOptions) -> IngestOptions:
    """The options, with the index as the item if it tells the rows apart and no column does."""
    frame = table.first().frame
    first = roles.folded(frame.columns[0])
    if not (table.index or roles.ROW_NUMBER_NAME.fullmatch(first)):
        return options
    index = index_of(table, options)
    if index is None or index.is_id or not index.columns:
        return options
    if options.like is not None:
        # Rows that continue a run are known as its others are.
        was_id = options.like.columns.get(index.columns[0], "").startswith("item")
        return with_item(options, index.columns) if was_id else options
    if index.counts or _has_better_id(index, options) or not index.identifies():
        return options
    table.notes["index"] = (
        f"{table.name}: its index, {quoted(', '.join(index.columns))}, gives the items' ids. To "
        f"number the rows instead, pass {roles.flag('--drop', ','.join(index.columns))}."
    )
    return with_item(options, index.columns)


def _has_better_id(index: Index, options: IngestOptions) -> bool:
    """Whether a column such as question_id identifies the rows, or their text does."""
    columns = index.table.first().frame.columns
    if "judge" in map(roles.folded, [*columns, *options.map]):
        return True
    named = [c for c in columns if c not in index.columns and roles.words(c).endswith("_id")]
    others = (replace(index, columns=[column]) for column in named)
    return _is_nameless(index.columns) and any(other.identifies() for other in others)


def with_item(options: IngestOptions, columns: Sequence[str]) -> IngestOptions:
    ids = fields.names_of((fields.ITEM,))
    others = {name: named for name, named in options.map.items() if roles.folded(name) not in ids}
    return replace(options, map={**others, "item": tuple(columns)})


def truths_by_index(
    table: SourceTable, truths: SourceTable, options: IngestOptions
) -> tuple[SourceTable, IngestOptions] | None:
    """The truths keyed like the table's rows and the options to join them, if an index is a key."""
    own, theirs = index_of(table, options), index_of(truths, options)
    if own is None or (own.is_id and (theirs is None or theirs.is_id)):
        return None
    if theirs is None or not _match(own, theirs):
        if note := _doubt(own, theirs, truths):
            table.notes["order"] = note
        return None
    renaming = dict(zip(theirs.columns, own.columns, strict=False))

    def keyed(_: SourceTable) -> Iterator[Chunk]:
        rows = 0
        for chunk in truths.chunks():
            numbers = counting(rows, chunk.frame.height).alias(own.columns[0])
            rows += chunk.frame.height
            frame = chunk.frame.rename(renaming) if renaming else chunk.frame.with_columns(numbers)
            yield Chunk(frame, chunk.places)

    return replace(truths, read=keyed), with_item(options, own.columns)


def without_index(truths: SourceTable) -> SourceTable:
    """The table without a nameless index, which leaves a saved series as its bare values."""
    first, *others = truths.first().frame.columns
    spare = [c for c in ([first, *truths.index] if others else ()) if _is_nameless([c])]
    bare = replace(truths)
    bare.change(lambda chunk: Chunk(chunk.frame.drop(spare, strict=False), chunk.places))
    return bare


def _match(own: Index, theirs: Index) -> bool:
    if own.counts or len(own.columns) != max(len(theirs.columns), 1):
        return False
    # Real ids have nothing to do with how another file numbers its rows.
    if own.is_id and theirs.counts and not _is_nameless(own.columns):
        return False
    if not (own.identifies() and theirs.identifies()):
        return False
    keys, known = own.keys(), theirs.keys()
    is_text = [k.cast(pl.Int64, strict=False).has_nulls() for k in (keys, known)]
    return all(is_text) or keys.is_in(known.implode()).all()


def _doubt(own: Index, theirs: Index | None, truths: SourceTable) -> Note | None:
    """A warning where one file's index shows that its rows were put in another order."""
    shuffled = own if not own.counts else theirs
    if shuffled is None or shuffled.counts or shuffled.is_id or not shuffled.columns:
        return None
    if (shuffled is own and theirs is not None) or not _is_nameless(shuffled.columns):
        return None
    numbers = shuffled.keys().cast(pl.Int64, strict=False).sort()
    if not numbers.equals(counting(0, len(numbers))):
        return None
    column = shuffled.columns[0]
    by_index = (
        f"To match them by index, pass {roles.flag('--map', f'item={own.columns[0]}')}. "
        if shuffled is theirs and own.columns
        else "If they are not, sort it by its index before you save it. "
    )
    return Note(
        "suspect_truth",
        f"{shuffled.table.name}: its index shows that its rows were reordered, but the truths of "
        f"{truths.name} were matched row by row. If both files are in the same order, pass "
        f"{roles.flag('--drop', column)}. {by_index}".strip(),
    )
