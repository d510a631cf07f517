"""A run's files as one table, ready for roles: joined, computed, and with its ids found."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from selpred.errors import UsageError
from selpred.ingest import fields, grouping
from selpred.ingest.cells import computed
from selpred.ingest.columns import index
from selpred.ingest.columns.forecasts.observations import Observations
from selpred.ingest.columns.truth import Truth
from selpred.ingest.formats import inputs, shards
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.options import IngestOptions
from selpred.store.expressions import Expression
from selpred.threads import prefetch

_OF_TRUTHS = fields.names_of((*fields.TAG_FIELDS, fields.TRUTH))


class Shaper:
    """Holds what the tables of one import share: its expressions and its file of truths."""

    def __init__(self, options: IngestOptions, stack: ExitStack) -> None:
        self._options = options
        self._expressions = computed.parsed(options.compute)
        self._truths = None if options.truth is None else _truth_table(options, stack)
        self._for_truths = self._compute_truths(self._truths) if self._truths else set()

    @cached_property
    def _truth(self) -> Truth | Observations:
        """The truths, to be joined by an id column or row by row."""
        assert self._truths is not None
        table = index.without_index(self._truths)
        return Observations.of(table, self._options) or Truth(table, self._options)

    def shaped(
        self, group: grouping.Group, options: IngestOptions
    ) -> tuple[SourceTable, IngestOptions]:
        """The group's table, and the options by which to read it."""
        table = _whole(group, options)
        read = table.read
        table.read = lambda table: prefetch(read(table))
        options = grouping.with_tags(group, options)
        later = self._compute(table)
        if self._truths is not None:
            options = _without_drops_of(self._truths, table, options)
        if key := grouping.restarting_ids(table, group, options):
            options = grouping.keyed_by(table, key, options)
        options = index.with_index_as_id(table, options)
        if self._truths is not None:
            by_index = index.truths_by_index(table, self._truths, self._options)
            truth = Truth(*by_index) if by_index else self._truth
            table = computed.add_columns(truth.joined(table), options, later)
        return table, options

    def _compute_truths(self, truths: SourceTable) -> set[str]:
        """Give the file of truths the expressions that make its ids or truths of its columns."""
        mapped = (cs for name, cs in self._options.map.items() if fields.folded(name) in _OF_TRUTHS)
        targets = {*_OF_TRUTHS, *(fields.folded(column) for cs in mapped for column in cs)}
        done = set()
        for name, expression in self._expressions.items():
            # A lone column's name is no sign of what it holds, and goes by "truth" once joined.
            is_own = truths.first().frame.width > 1 and _can_compute(truths, expression)
            if is_own and expression.columns and fields.folded(name) in targets:
                computed.add_columns(truths, self._options, {name: expression})
                done.add(name)
        return done

    def _compute(self, table: SourceTable) -> dict[str, Expression]:
        """Add the computed columns, but for those that must wait for the truths."""
        later: dict[str, Expression] = {}
        for name, expression in self._expressions.items():
            if self._truths is None or (not later and _can_compute(table, expression)):
                computed.add_columns(table, self._options, {name: expression})
            elif name not in self._for_truths:
                later[name] = expression
        return later


def _can_compute(table: SourceTable, expression: Expression) -> bool:
    columns = table.first().frame.columns
    return all(computed.column_for(name, columns) for name in expression.columns)


def _whole(group: grouping.Group, options: IngestOptions) -> SourceTable:
    tables = [inputs.as_table(member, options) for member in group.members]
    if group.keys == [{}]:
        return tables[0]
    return shards.concatenated(group.name, group.stem, tables, group.keys, options)


def _truth_table(options: IngestOptions, stack: ExitStack) -> SourceTable:
    plain = replace(options, sheet=None, records=None, separator=None, name_pattern=None)
    given = inputs.opened([options.truth], plain, stack)
    if len(given) > 1:
        raise UsageError(f"--truth takes one file, but {options.truth} is {len(given)}.")
    table = inputs.as_table(given[0], plain)
    if not inputs.is_path(options.truth):
        table.name = "the truth table"
    return table


def _without_drops_of(
    truths: SourceTable, table: SourceTable, options: IngestOptions
) -> IngestOptions:
    """--drop may name a column that only the file of truths has."""
    only = set(truths.first().frame.columns) - set(table.first().frame.columns)
    return replace(options, drop=tuple(name for name in options.drop if name not in only))
