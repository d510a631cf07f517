"""--truth for a forecast hub: its target data, joined on the columns that the two tables share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.cells.text import as_text, joined_key
from selpred.ingest.columns.forecasts.hubs import (
    FIELD_OF,
    LEVEL,
    OBSERVED,
    ROW_COLUMNS,
    other_types,
    type_column,
)
from selpred.ingest.columns.mapping import find_columns
from selpred.ingest.columns.truth import Truth
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable
from selpred.ingest.options import IngestOptions
from selpred.roles import folded

_TARGETS = ("target", "target_variable", "target_type")


class Observations:
    def __init__(self, table: SourceTable, value: str, options: IngestOptions) -> None:
        self._table, self._value, self._options = table, value, options

    @classmethod
    def of(cls, table: SourceTable, options: IngestOptions) -> Observations | None:
        """None unless the table has observed values, and no ids."""
        columns = next((chunk.frame.columns for chunk in table.chunks()), [])
        names = {folded(column): column for column in columns}
        if len(names) < 2 or any(FIELD_OF.get(name) == "item" for name in names):
            return None
        stated, _ = find_columns(options.map.get("truth", ()), columns)
        found = [*stated, *(names[name] for name in (*OBSERVED, "value") if name in names)]
        return cls(table, found[0], options) if found else None

    def joined(self, table: SourceTable) -> SourceTable:
        """`table` with the observations beside its own columns."""
        columns = next((chunk.frame.columns for chunk in table.chunks()), [])
        stated = {folded(name) for name in self._options.map}
        if not (type_column(columns) or LEVEL in {*map(folded, columns), *stated}):
            return Truth(self._table, self._options).joined(table)
        whole = self._table.whole()
        theirs = {folded(column): column for column in whole.frame.columns}
        theirs.setdefault("target_end_date", theirs.get("date", ""))
        shared = {
            c: theirs[n] for c in columns if theirs.get(n := folded(c)) and n not in ROW_COLUMNS
        }
        if not shared:
            raise InputError(
                f"{self._table.name} shares no column with {table.name}, so nothing joins them.",
                "Give columns such as location and target_end_date the same names in both.",
            )
        keys, values = self._by_key(whole, list(shared.values()))
        name = self._value if "truth" in stated and self._value not in columns else "observed"
        targets = [c for c in columns if folded(c) in _TARGETS and c not in shared]

        def read(result: SourceTable) -> Iterator[Chunk]:
            rows = matched = 0
            kinds, unmatched = set[str](), None
            for chunk in table.chunks():
                key = _key(table, chunk, list(shared))
                found = key.replace_strict(keys, values, default=None)
                unmatched = unmatched or key.filter(~key.is_in(keys.implode())).first()
                rows, matched = rows + len(found), matched + int(found.is_not_null().sum())
                scored = found.is_not_null()
                if (others := other_types(table, chunk, "quantile")) is not None:
                    scored &= others.is_null() | (others == "sample")
                for target in targets[:1]:
                    # "2 wk ahead inc death" has its horizon in it.
                    texts = (
                        as_text(ColumnCells.of(table, chunk, target))
                        .filter(scored)
                        .drop_nulls()
                        .unique()
                    )
                    kinds.update(texts.str.replace(r"^-?\d+ \w+ ahead ", ""))
                yield replace(chunk, frame=chunk.frame.with_columns(found.alias(name)))
            # A spreadsheet drops the 0 of "01", and spells dates its own way.
            example = (
                f"They are compared as text: {quoted(unmatched)} is not among keys such as "
                f"{quoted(keys.first())}."
            )
            self._check(table, list(shared), sorted(kinds), None if matched else example)
            result.format, result.manifest = table.format, table.manifest
            result.notes |= table.notes
            result.notes["truth"] = (
                f"{table.name} takes its truth from {self._table.name}, by {listing(shared)}: "
                f"{matched:,} of {counted(rows, 'row')} have one."
                + (f" {example}" if unmatched else "")
            )

        return replace(table, read=read, notes={})

    def _by_key(self, chunk: Chunk, columns: list[str]) -> tuple[pl.Series, pl.Series]:
        table = self._table
        # Oracle output also has a 0 or 1 for each category of a pmf.
        if (types := other_types(table, chunk, "quantile")) is not None:
            chunk = chunk.filter(~types.is_in(["pmf", "cdf"]).fill_null(False))
        cells = ColumnCells.of(table, chunk, self._value)
        rows = pl.DataFrame({"key": _key(table, chunk, columns), "value": as_text(cells)})
        # Counts are revised, and the last version is the truth.
        if "as_of" in chunk.frame:
            rows = rows.with_columns(
                as_of=as_text(ColumnCells.of(table, chunk, "as_of")).fill_null("")
            )
            latest = rows.select(pl.col("as_of") == pl.max("as_of").over("key")).to_series()
            rows, cells = (
                rows.filter(latest),
                ColumnCells.of(table, chunk.filter(latest), self._value),
            )
        cells.refuse(
            rows.select(pl.col("value") != pl.first("value").over("key")).to_series(),
            f"is a second observation for one {listing(columns)}",
            "Keep one, or give the forecasts the column that tells them apart.",
        )
        rows = rows.unique("key", maintain_order=True)
        return rows["key"], rows["value"]

    def _check(
        self, table: SourceTable, shared: list[str], targets: list[str], mismatch: str | None
    ) -> None:
        if mismatch:
            raise InputError(
                f"no row of {table.name} has its {listing(shared)} in {self._table.name}.",
                f"{mismatch} Write them in the same way.",
            )
        if len(targets) > 1:
            raise InputError(
                f"{table.name} forecasts {listing(map(quoted, targets), 4)}, but "
                f"{self._table.name} does not say which of them it observes.",
                "Give it the same column of targets, or import one target at a time.",
            )


def _key(table: SourceTable, chunk: Chunk, columns: list[str]) -> pl.Series:
    return joined_key([as_text(ColumnCells.of(table, chunk, c)).fill_null("NA") for c in columns])
