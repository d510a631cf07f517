"""Whether staged rows are those that the store holds, whatever their order."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from selpred.errors import listing
from selpred.ingest import limits
from selpred.ingest.load.staging import LONG_TABLES, OUTCOME_FIELDS, StagedRun
from selpred.ingest.load.streams import relation, shown
from selpred.ingest.records import DETAILS, FIELDS
from selpred.model import Run
from selpred.store import readings, resources
from selpred.store.connection import Connection
from selpred.store.records import content, labels, metadata, truths
from selpred.store.records.content import ContentPart


def difference(
    connection: Connection, stored: Run, run: StagedRun, *, exact: bool = False
) -> str | None:
    """What differs first, as a plural noun, or None.

    Unless it is `exact`, truths that came later don't count, nor metadata that only one side has.
    """
    outcomes, *others = _parts(connection, stored, run)
    columns = ["item", "repeat", "row_index"], ["item", "repeat", *outcomes.compared]

    def digest(rows: str) -> list[int]:
        return content.digests(connection, rows, *columns).get(stored.run_id, [0, 0, 0])

    with _staged(connection, stored, run, outcomes) as rows:
        old, new = digest(outcomes.rows([stored.run_id])), digest(rows)
    loss = stored.default_loss
    if (old[0], old[2]) != (new[0], new[2]) and not exact and truths.count(connection, stored):
        # The first truths may have decided the loss.
        old, loss = digest(content.FIRST_OUTCOMES.rows([stored.run_id])), run.info.default_loss
    if (old[0], old[2]) != (new[0], new[2]):
        return outcomes.noun
    for part in others:
        # Where both sides have their ids in one order, row_index stands for them and spares a join.
        if _values_differ(connection, stored, run, part, in_order=old[1] == new[1]):
            return part.noun
    info = run.info
    answers = labels.answers_of(connection, stored)
    if (answers and answers.name) != run.answers:
        return "--answers"
    had = (stored.dataset, loss, stored.score_range, stored.items_are_rows)
    if had != (run.dataset, info.default_loss, info.score_range, info.items_are_rows):
        return "details (its dataset or loss)"
    held, manifest = metadata.of_run(connection, stored.run_id), manifest_of(run)
    keys = held.clashes(manifest)
    if exact:
        keys += sorted(held.values.keys() - manifest.keys() - held.edited)
    return f"metadata ({listing(keys, 4)})" if keys else None


def manifest_of(run: StagedRun) -> dict[str, Any]:
    """As the store would give it back."""
    return dict(json.loads(json.dumps(run.info.manifest)))


def first_conflict(
    connection: Connection,
    stored: Run,
    run: StagedRun,
    pairs: pl.DataFrame,
    rescored: pl.DataFrame | None = None,
) -> tuple[int, str] | None:
    """Among `pairs` (new_row, old_row), a staged row unlike its stored one, and in what.

    The `rescored` pairs are known to differ in their truths and grades, and may.
    """
    for part in _parts(connection, stored, run):
        compared = pairs
        if rescored is not None and part.noun == "outcomes":
            compared = pairs.join(rescored, on="new_row", how="anti")
        unlike = _unlike(connection, stored, run, part, compared)["new_row"]
        if len(unlike):
            return unlike.sort()[0], "values" if part.noun == "outcomes" else part.noun
    return None


def _unlike(
    connection: Connection, stored: Run, run: StagedRun, part: ContentPart, pairs: pl.DataFrame
) -> pl.DataFrame:
    """The pairs whose rows differ in this part. A join of the two sides takes far more memory."""

    def digests(rows: str, wanted: pl.Series) -> npt.NDArray[np.uint64]:
        at = wanted.to_numpy()
        first, last = int(at.min()), int(at.max())
        sql = (
            f"SELECT row_index, hash(hash({', '.join(part.compared)})) AS digest FROM {rows} "
            f"WHERE row_index BETWEEN {first} AND {last}"
        )
        by_row = np.zeros(last - first + 1, np.uint64)
        for found in connection.frames(sql, limits.BATCH_ROWS):
            np.add.at(by_row, found["row_index"].to_numpy() - first, found["digest"].to_numpy())
        return np.asarray(by_row[at - first])

    if not pairs.height:
        return pairs
    old = digests(part.rows([stored.run_id]), pairs["old_row"])
    with _staged(connection, stored, run, part) as rows:
        return pairs.filter(pl.Series(digests(rows, pairs["new_row"]) != old))


def rescored_pairs(
    connection: Connection, stored: Run, run: StagedRun, pairs: pl.DataFrame
) -> pl.DataFrame:
    """The pairs that differ only in a truth or grade that is new to the store, or `outdated`."""
    pairs = _unlike(connection, stored, run, content.OUTCOMES, pairs)
    schema = {"row_index": pl.Int32} | {name: FIELDS[name] for name in OUTCOME_FIELDS}
    with (
        connection.registered("_pairs", pairs.to_arrow()),
        relation(connection, "_staged", schema, run.outcomes()),
    ):
        given = {"run_id": stored.run_id, "are_forecasts": run.info.details == "forecasts"}
        return connection.frame(resources.query("rescored_pairs"), given)


def dropped_rows(connection: Connection, stored: Run, run: StagedRun) -> tuple[int, int]:
    """How many rows the stored run has, and how many of them the staged one lacks."""
    held = f"(FROM _selpred.outcomes WHERE run_id = {stored.run_id})"
    schema = {name: FIELDS[name] for name in ("item", "repeat")}
    with relation(connection, "_staged", schema, run.keys()):
        lacking = connection.value(
            f"SELECT count(*) FROM {held} ANTI JOIN _staged USING (item, repeat)"
        )
    return connection.value(f"SELECT count(*) FROM {held}"), lacking


def _parts(connection: Connection, stored: Run, run: StagedRun) -> list[ContentPart]:
    outcomes = content.JUDGED_OUTCOMES if run.info.judged else content.OUTCOMES
    if readings.of_runs(connection, [stored.run_id])[stored.run_id].rules > readings.FIRST_RULES:
        outcomes = outcomes._replace(compared=(*outcomes.compared, "question"))
    others = (p for p in content.OTHER_PARTS if p.noun not in DETAILS or p.noun == run.info.details)
    # The draws decide these, but for their last bits, which also depend on the truth.
    is_ensemble = run.info.details == "forecasts" and "n_draws" in next(run.details(), ())
    implied = ("prediction", "prediction_value", "mean", "sd") if is_ensemble else ()
    return [
        part._replace(compared=tuple(name for name in part.compared if name not in implied))
        for part in (outcomes, *others)
    ]


@contextmanager
def _staged(
    connection: Connection, stored: Run, run: StagedRun, part: ContentPart
) -> Iterator[str]:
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
    with (
        shown(f"Comparing {part.noun}", None, frames) as read,
        relation(connection, f"_staged_{part.noun}", {"row_index": pl.Int32, **schema}, read),
    ):
        yield f"(SELECT {stored.run_id} AS run_id, * FROM _staged_{part.noun})"


def _values_differ(
    connection: Connection, stored: Run, run: StagedRun, part: ContentPart, *, in_order: bool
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
