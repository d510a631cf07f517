"""Whether staged rows are those that the store holds, whatever their order.

Both sides are digested now, by the same DuckDB, so nothing rests on a hash staying the same.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from selpred.ingest.load.staging import LONG_TABLES, OUTCOME_FIELDS, LongTable, StagedRun
from selpred.ingest.load.streams import relation
from selpred.ingest.records import DETAILS, FIELDS
from selpred.model import Run
from selpred.store import id_digests, labels
from selpred.store.connection import Connection, identifier

_ROW: dict[str, Any] = {"row_index": pl.Int32}
_KEYS = {**_ROW, "item": pl.String, "repeat": pl.Int32}


class _Part(NamedTuple):
    """One table's share of a run, on both sides. Each side has row_index."""

    noun: str
    # SQL over the columns of either side.
    compared: list[str]
    stored: str
    schema: dict[str, Any]
    frames: Iterable[pl.DataFrame]
    # The staged side is known to have no row.
    empty: bool = False


def difference(connection: Connection, stored: Run, run: StagedRun) -> str | None:
    """What differs first, as a plural noun, or None."""
    outcomes, *others = _parts(stored, run)
    if _outcomes_differ(connection, run, outcomes):
        return outcomes.noun
    in_order = id_digests.of_run(connection, stored.run_id) == run.id_digest.hexdigest()
    for part in others:
        if _values_differ(connection, stored, run, part, in_order=in_order):
            return part.noun
    info = run.info
    sql = "SELECT manifest::VARCHAR FROM _selpred.runs WHERE run_id = ?"
    manifest = json.loads(connection.value(sql, [stored.run_id]))
    answers = labels.answers_of(connection, stored)
    if (answers and answers.name) != run.answers:
        return "--answers"
    old = (stored.dataset, stored.default_loss, stored.score_range, stored.items_are_rows, manifest)
    new = (run.dataset, info.default_loss, info.score_range, info.items_are_rows)
    same = old == (*new, json.loads(json.dumps(info.manifest)))
    return None if same else "details (its dataset, loss or manifest)"


def first_conflict(
    connection: Connection, stored: Run, run: StagedRun, pairs: pl.DataFrame
) -> tuple[int, str] | None:
    """Among `pairs` (new_row, old_row), a staged row unlike its stored one, and in what."""
    with connection.registered("_pairs", pairs.to_arrow()):
        for part in _parts(stored, run):
            digest = f"hash({', '.join(part.compared)}) AS digest"
            with relation(connection, "_staged", part.schema, part.frames):
                row = connection.value(
                    f"""SELECT min(new_row) FROM (
                        SELECT new_row, {digest} FROM _staged JOIN _pairs ON row_index = new_row
                        UNION ALL
                        SELECT new_row, {digest} FROM {part.stored}
                        JOIN _pairs ON row_index = old_row
                    ) GROUP BY new_row, digest HAVING count(*) = 1 ORDER BY 1 LIMIT 1"""
                )
            if row is not None:
                return row, "values" if part.noun == "outcomes" else part.noun
    return None


def _parts(stored: Run, run: StagedRun) -> Iterator[_Part]:
    def rows(table: str, condition: str = "true") -> str:
        return f"(FROM _selpred.{table} WHERE run_id = {stored.run_id} AND {condition})"

    compared = {name: identifier(name) for name in OUTCOME_FIELDS if name != "item"}
    compared["status"] = "status::VARCHAR"
    if run.info.judged:
        # The rest follows from the labels, which the file need not hold.
        del compared["truth"], compared["correct"]
        compared["status"] += " = 'error'"
    schema = _ROW | {name: FIELDS[name] for name in OUTCOME_FIELDS}
    yield _Part("outcomes", [*compared.values()], rows("outcomes"), schema, run.outcomes())
    if name := run.info.details:
        # The draws decide all else of an ensemble, and the mean and sd all else of a Gaussian.
        kept = {"forecasts": ("draws", "dropped_draws", "mean", "sd")}.get(name, [*DETAILS[name]])
        schema = _ROW | {column: DETAILS[name][column] for column in kept}
        yield _Part(name, [*kept], rows(name), schema, run.details())
    for table in LONG_TABLES:
        values = table.values
        if table.names:
            values += f" JOIN _selpred.{table.names} USING (run_id, name_id)"
        old = rows(values, f"origin = '{table.origin}'") if table.origin else rows(values)
        schema = {**_ROW, "name": pl.String, "value": table.dtype}
        frames = _named_values(run, table)
        yield _Part(table.frame, ["name", "value"], old, schema, frames, not run.names[table])


def _named_values(run: StagedRun, table: LongTable) -> Iterator[pl.DataFrame]:
    for name in run.names[table]:
        for frame in run.values(table, name):
            yield frame.with_columns(name=pl.lit(name))


def _digest(connection: Connection, columns: list[str], rows: str) -> tuple[Any, ...]:
    # The outer hash mixes the columns, so that values swapped between rows change the sum.
    return connection.rows(f"SELECT count(*), sum(hash(hash({', '.join(columns)}))) FROM {rows}")[0]


def _outcomes_differ(connection: Connection, run: StagedRun, part: _Part) -> bool:
    columns = ["item", *part.compared]
    old = _digest(connection, columns, part.stored)
    if old[0] != run.rows:
        return True
    with relation(connection, "_staged", part.schema, part.frames):
        return old != _digest(connection, columns, "_staged")


def _values_differ(
    connection: Connection, stored: Run, run: StagedRun, part: _Part, *, in_order: bool
) -> bool:
    """Where both sides have their ids `in_order`, row_index stands for them and spares a join."""

    def digest(rows: str, outcomes: str) -> tuple[Any, ...]:
        if in_order:
            return _digest(connection, ["row_index", *part.compared], rows)
        # Hashing before the join keeps long lists of draws out of its table.
        values = f"SELECT row_index, hash({', '.join(part.compared)}) AS digest FROM {rows}"
        keys = f"SELECT row_index, hash(item, repeat) AS key FROM {outcomes}"
        return _digest(connection, ["key", "digest"], f"({values}) JOIN ({keys}) USING (row_index)")

    old = digest(part.stored, f"_selpred.outcomes WHERE run_id = {stored.run_id}")
    if not old[0] or part.empty:
        return bool(old[0] or not part.empty)
    with (
        relation(connection, "_staged", part.schema, part.frames),
        relation(connection, "_staged_keys", _KEYS, run.outcomes()),
    ):
        return old != digest("_staged", "_staged_keys")
