"""Whether staged rows are those that the store holds, whatever their order."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from selpred.ingest.load.staging import LONG_TABLES, OUTCOME_FIELDS, StagedRun
from selpred.ingest.load.streams import relation
from selpred.ingest.records import DETAILS, FIELDS
from selpred.model import Run
from selpred.store import content, labels, readings, resources
from selpred.store.connection import Connection
from selpred.store.content import Part


def difference(connection: Connection, stored: Run, run: StagedRun) -> str | None:
    """What differs first, as a plural noun, or None."""
    outcomes, *others = _parts(connection, stored, run)
    old_outcomes = outcomes.rows([stored.run_id])
    columns = ["item", "repeat", "row_index"], ["item", "repeat", *outcomes.compared]
    with _staged(connection, stored, run, outcomes) as new_outcomes:
        old, new = (
            content.digests(connection, rows, *columns).get(stored.run_id, [0, 0, 0])
            for rows in (old_outcomes, new_outcomes)
        )
    if (old[0], old[2]) != (new[0], new[2]):
        return outcomes.noun
    for part in others:
        # Where both sides have their ids in one order, row_index stands for them and spares a join.
        if _values_differ(connection, stored, run, part, in_order=old[1] == new[1]):
            return part.noun
    info = run.info
    sql = "SELECT manifest::VARCHAR FROM _selpred.runs WHERE run_id = ?"
    manifest = json.loads(connection.value(sql, [stored.run_id]))
    answers = labels.answers_of(connection, stored)
    if (answers and answers.name) != run.answers:
        return "--answers"
    had = (stored.dataset, stored.default_loss, stored.score_range, stored.items_are_rows, manifest)
    has = (run.dataset, info.default_loss, info.score_range, info.items_are_rows)
    same = had == (*has, json.loads(json.dumps(info.manifest)))
    return None if same else "details (its dataset, loss or manifest)"


def first_conflict(
    connection: Connection, stored: Run, run: StagedRun, pairs: pl.DataFrame
) -> tuple[int, str] | None:
    """Among `pairs` (new_row, old_row), a staged row unlike its stored one, and in what."""
    with connection.registered("_pairs", pairs.to_arrow()):
        for part in _parts(connection, stored, run):
            with _staged(connection, stored, run, part) as new:
                sql = resources.query("first_conflict").format(
                    compared=", ".join(part.compared), new=new, old=part.rows([stored.run_id])
                )
                if (row := connection.value(sql)) is not None:
                    return row, "values" if part.noun == "outcomes" else part.noun
    return None


def _parts(connection: Connection, stored: Run, run: StagedRun) -> list[Part]:
    outcomes = content.JUDGED_OUTCOMES if run.info.judged else content.OUTCOMES
    if readings.of_runs(connection, [stored.run_id])[stored.run_id].rules > readings.FIRST_RULES:
        outcomes = outcomes._replace(compared=(*outcomes.compared, "question"))
    others = (p for p in content.OTHER_PARTS if p.noun not in DETAILS or p.noun == run.info.details)
    return [outcomes, *others]


@contextmanager
def _staged(connection: Connection, stored: Run, run: StagedRun, part: Part) -> Iterator[str]:
    """The staged side of a part, as SQL that can be read once."""
    schema: dict[str, Any]
    if part.noun == "outcomes":
        schema, frames = {name: FIELDS[name] for name in OUTCOME_FIELDS}, run.outcomes()
    elif part.noun in DETAILS:
        schema, frames = {name: DETAILS[part.noun][name] for name in part.compared}, run.details()
    else:
        table = next(table for table in LONG_TABLES if table.frame == part.noun)
        schema = {"name": pl.String, "value": table.dtype}
        frames = (
            frame.with_columns(name=pl.lit(name))
            for name in run.names[table]
            for frame in run.values(table, name)
        )
    with relation(connection, f"_staged_{part.noun}", {"row_index": pl.Int32, **schema}, frames):
        yield f"(SELECT {stored.run_id} AS run_id, * FROM _staged_{part.noun})"


def _values_differ(
    connection: Connection, stored: Run, run: StagedRun, part: Part, *, in_order: bool
) -> bool:
    old, columns = part.rows([stored.run_id]), ["row_index", *part.compared]
    with _staged(connection, stored, run, part) as new:
        if in_order:
            before, after = (content.digests(connection, rows, columns) for rows in (old, new))
            return before != after
        before = content.digests_by_id(
            connection, part, old, content.OUTCOMES.rows([stored.run_id])
        )
        with _staged(connection, stored, run, content.OUTCOMES) as outcomes:
            return before != content.digests_by_id(connection, part, new, outcomes)
