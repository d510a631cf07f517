"""--compute: columns that SQL makes from a file's own, before any column gets its role."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product

import polars as pl

from selpred.errors import InputError, quoted, suggestion
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.numbers import NumberColumn
from selpred.ingest.cells.text import as_words, looked_up
from selpred.ingest.formats.columnar import flattened
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable, nulls
from selpred.ingest.options import IngestOptions
from selpred.store import expressions
from selpred.store.connection import Connection, QueryError, identifier
from selpred.store.expressions import Expression

_BOOLEANS = {"true": True, "false": False}
# Cells that parse as numbers but are codes: 007, or more digits than a float holds.
_CODE = r"^[-+]?(?:0\d+|\d{16,})$"
_TRIAL_ROWS = 100
# The ways to type an expression's columns that are tried. There are 2 to the number of columns.
_MAX_TRIALS = 64


def parsed(compute: Mapping[str, str]) -> dict[str, Expression]:
    if not compute:
        return {}
    with closing(Connection(None, sealed=True)) as connection:
        return {n: expressions.parse(connection, sql, "--compute") for n, sql in compute.items()}


def column_for(name: str, columns: Sequence[str]) -> str | None:
    """The column that an expression means by `name`."""
    alike = [column for column in columns if fields.folded(column) == fields.folded(name)]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def add_columns(
    table: SourceTable, options: IngestOptions, wanted: Mapping[str, Expression] | None = None
) -> SourceTable:
    """Have the table give the computed columns too. Each may read those before it."""
    for name, expression in (parsed(options.compute) if wanted is None else wanted).items():
        _Computed(table, options, name, expression).attach()
    return table


class _Operand:
    """A column that an expression reads, and the types that all its cells could have."""

    def __init__(self, reading: ReadContext, column: str) -> None:
        self.column, self._reading = column, reading
        self._numbers = NumberColumn(reading)
        # Of a typed format, while its chunks agree on it.
        self._dtypes: set[pl.DataType] = set()
        self._boolean = self._whole = True
        self._codes = False
        self.first_word: str | None = None

    def see(self, cells: ColumnCells) -> None:
        values = cells.values
        if values.null_count() == len(values):
            return
        self._dtypes.add(values.dtype)
        if values.dtype.is_nested() or values.dtype == pl.Object:
            return
        text = as_words(self._reading, cells)
        flags = looked_up(text, _BOOLEANS, pl.Boolean) if self._boolean else text
        self._boolean &= flags.null_count() == text.null_count()
        if self.first_word is None:
            numbers, other = self._numbers.parse(cells.having(text))
            self.first_word = cells.first(other) if other.any() else None
            self._whole &= text.cast(pl.Int64, strict=False).null_count() == numbers.null_count()
            self._codes |= text.str.contains(_CODE).any() or numbers.is_infinite().any()

    def types(self) -> list[pl.DataType | None]:
        """The likeliest first. None leaves the cells as they are."""
        if not all(map(_is_scalar, self._dtypes)):
            return [None]
        if self._boolean and self._dtypes:
            return [pl.Boolean(), pl.Int64(), pl.String()]
        if self.first_word is not None:
            return [pl.String()]
        number = pl.Int64() if self._whole else pl.Float64()
        is_code = self._codes and not all(dtype.is_numeric() for dtype in self._dtypes)
        return [pl.String(), number] if is_code else [number, pl.String()]

    def read(self, cells: ColumnCells, dtype: pl.DataType | None) -> pl.Series:
        if dtype is None:
            return cells.values
        text = as_words(self._reading, cells)
        if dtype == pl.String:
            return text
        if self._boolean:
            return looked_up(text, _BOOLEANS, pl.Boolean).cast(dtype)
        if dtype == pl.Int64:
            return text.cast(pl.Int64, strict=False)
        return self._numbers.parse(cells.having(text))[0]

    def settle(self, dtype: pl.DataType | None) -> None:
        """Refuse numbers that stay in doubt, such as 1,234."""
        if dtype == pl.Float64:
            self._numbers.settle()


def _is_scalar(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum)


class _Computed:
    """One computed column. A first pass types its operands, so no row's place matters."""

    def __init__(
        self, table: SourceTable, options: IngestOptions, name: str, expression: Expression
    ) -> None:
        self._table, self._name, self._expression = table, name, expression
        self._flag = f"--compute {quoted(f'{name}={expression.text}', 200)}"
        self._reading = ReadContext(table, options)
        self._columns: dict[str, None] = {}
        # By the name that the expression gives them.
        self._operands: dict[str, _Operand] = {}
        self._types: dict[str, pl.DataType | None] = {}

    def attach(self) -> None:
        first = self._table.first()
        trial = Chunk(first.frame.head(_TRIAL_ROWS), first.places.head(_TRIAL_ROWS))
        for chunk in self._table.chunks():
            self._survey(chunk)
        self._name = column_for(self._name, list(self._columns)) or fields.literal_name(self._name)
        with closing(Connection(None, sealed=True)) as connection:
            self._choose_types(connection, trial)
        read = self._table.read

        def computing(table: SourceTable) -> Iterator[Chunk]:
            with closing(Connection(None, sealed=True)) as connection:
                for chunk in read(table):
                    yield self._with_column(connection, chunk)

        self._table.read = computing

    def _survey(self, chunk: Chunk) -> None:
        self._columns |= dict.fromkeys(chunk.frame.columns)
        for name in self._expression.columns:
            if name not in self._operands and (column := column_for(name, chunk.frame.columns)):
                self._operands[name] = _Operand(self._reading, column)
        for operand in self._operands.values():
            operand.see(ColumnCells.of(self._table, chunk, operand.column))

    def _choose_types(self, connection: Connection, trial: Chunk) -> None:
        """Numbers are numbers, unless the expression needs text, as upper(answer) does."""
        choices = product(*(operand.types() for operand in self._operands.values()))
        errors = []
        for _, types in zip(range(_MAX_TRIALS), choices, strict=False):
            self._types = dict(zip(self._operands, types, strict=True))
            try:
                self._evaluated(connection, self._inputs(trial))
            except QueryError as error:
                errors.append((error, self._types))
                continue
            for name, operand in self._operands.items():
                operand.settle(self._types[name])
            return
        first_error, self._types = errors[0]
        raise self._refusal(connection, trial, first_error)

    def _inputs(self, chunk: Chunk) -> pl.DataFrame:
        # DuckDB would take names that differ only in case for one.
        named = {
            name.lower(): operand.read(ColumnCells.of(self._table, chunk, operand.column), dtype)
            for (name, operand), dtype in zip(
                self._operands.items(), self._types.values(), strict=True
            )
        }
        return pl.DataFrame({**named, "_selpred_place": chunk.places})

    def _evaluated(self, connection: Connection, inputs: pl.DataFrame) -> pl.Series:
        # Beside another column, an aggregate is an error and not a figure for each chunk.
        sql = f"SELECT {self._expression.sql} AS value, {identifier(inputs.columns[-1])} FROM _rows"
        with connection.registered("_rows", inputs.to_arrow()):
            found = connection.frame(sql)
        if not found[:, 1].equals(inputs[:, -1]):
            raise QueryError("it must give one value for each row")
        values = found["value"]
        return values if values.null_count() < len(values) else nulls(len(values), pl.Null)

    def _with_column(self, connection: Connection, chunk: Chunk) -> Chunk:
        try:
            values = self._evaluated(connection, self._inputs(chunk))
        except QueryError as error:
            raise self._refusal(connection, chunk, error) from None
        columns = flattened(values.alias(self._name).to_frame(), self._table)
        absent = {name: mask for name, mask in chunk.absent.items() if name not in columns}
        lacking = [chunk.absence(operand.column) for operand in self._operands.values()]
        if lacking and (some := pl.select(pl.any_horizontal(lacking)).to_series()).any():
            absent |= {column.name: some & column.is_null() for column in columns}
        return replace(chunk, frame=chunk.frame.with_columns(columns), absent=absent)

    def _refusal(self, connection: Connection, chunk: Chunk, error: QueryError) -> InputError:
        said = error.cause.splitlines()[0].removesuffix(".")
        inputs, table = self._inputs(chunk), self._table
        if not self._fails(connection, inputs.head(0)):
            while inputs.height > 1:
                half = inputs.head(inputs.height // 2)
                inputs = half if self._fails(connection, half) else inputs.slice(half.height)
            return InputError(
                f"{table.where(inputs[0, -1])}: {self._flag} fails here ({said}).",
                "Fix the cell, or write TRY(...) around the expression for a null where it fails.",
            )
        for name in self._expression.columns:
            if name not in self._operands and f'"{name}" not found' in said:
                return InputError(
                    f"{table.name} has no column {quoted(name)}, which {self._flag} reads.",
                    f"{suggestion(name, self._columns, 'Its columns')} Text takes 'single quotes'.",
                )
        if "GROUP BY" in said:
            said = "it may read only its own row, so it can't hold an aggregate"
        words = [(name, o.first_word) for name, o in self._operands.items() if o.first_word]
        remedy = "Write it in DuckDB's SQL."
        if words and "VARCHAR" in said:
            remedy = (
                f"{words[0][1]} is not a number, so that column is text. If it means missing, name "
                f"it with --missing, or write TRY_CAST({identifier(words[0][0])} AS DOUBLE)."
            )
        return InputError(f"{table.name}: {self._flag} can't be used: {said}.", remedy)

    def _fails(self, connection: Connection, inputs: pl.DataFrame) -> bool:
        try:
            self._evaluated(connection, inputs)
        except QueryError:
            return True
        return False
