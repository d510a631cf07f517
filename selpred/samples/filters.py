"""The SQL that picks a run's rows (`--where`) and names their cohorts (`--by`)."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.errors import SelpredError, counted, quoted, suggestion
from selpred.model import Run
from selpred.notes import Note
from selpred.samples.signals import described
from selpred.store import expressions
from selpred.store.connection import Connection, QueryError, identifier
from selpred.store.signals.columns import RunColumns

# As in the `outcomes` view.
FIELDS = (
    *("item", "repeat", "group_id", "split", "status", "prediction", "truth"),
    *("correct", "loss", "abs_error", "abstained", "time"),
)
COHORT_FIELDS = ("truth", "prediction", "split", "group_id", "repeat")
# A numeric column, such as a season or a level, is stored as a signal but may name cohorts.
_MOST_SIGNAL_COHORTS = 200
_MOST_MACRO_COHORTS = 2000
# What a field or tag that is itself a test, such as `correct`, holds on the rows it keeps.
_TRUE = ["1", "1.0", "true", "True", "TRUE"]


def matching_rows(
    connection: Connection, columns: RunColumns, where: str, loss_sql: str, n_rows: int
) -> NDArray[np.bool_]:
    """Which of the run's rows, in stored order, pass the filter."""
    test = expressions.parse(connection, where, "--where")
    fields = {name: identifier(name) for name in FIELDS}
    fields |= {"status": "status::VARCHAR", "loss": loss_sql}
    selected, joins = ['row_index AS "#row"'], []
    for position, name in enumerate(test.columns):
        if name.lower() in fields:
            selected.append(f"{fields[name.lower()]} AS {identifier(name)}")
        elif found := columns.referred_to(name):
            selected.append(f"c{position}.value AS {identifier(name)}")
            joins.append(f"LEFT JOIN ({found[0]}) AS c{position} USING (row_index)")
        else:
            known = [*columns.tags, *columns.signals, *FIELDS]
            raise SelpredError(
                f"--where names {quoted(name)}, which {described(columns.run)} does not have.",
                f"Text needs 'single quotes'. {suggestion(name, known, 'Names')}",
            )
    try:
        # The test is also selected, because WHERE takes any number but 0 as true.
        rows = connection.frame(
            f'SELECT "#row", {test.sql} AS test FROM ('
            f"SELECT {', '.join(selected)} FROM _selpred.outcome_rows {' '.join(joins)} "
            f"WHERE run_id = {columns.run.run_id}) WHERE {test.sql}"
        )
    except QueryError as error:
        raise SelpredError(
            f"--where {quoted(where, 200)} can't be used: {error.cause.splitlines()[0]}",
            "Signals are numbers. Tags, items and answers are text: compare them with 'text', "
            "or CAST them.",
        ) from error
    if rows["test"].dtype != pl.Boolean and not rows["test"].cast(pl.String).is_in(_TRUE).all():
        raise SelpredError(
            f"--where {quoted(where, 200)} gives values, not true or false.",
            "Write a test, such as \"confidence > 0.5 AND topic = 'math'\".",
        )
    kept = np.zeros(n_rows, dtype=bool)
    kept[rows["#row"].to_numpy()] = True
    return kept


def has_cohorts(columns: RunColumns, key: str) -> bool:
    return all(_is_known(columns, part) for part in crossed(columns, key))


def crossed(columns: RunColumns, key: str) -> list[str]:
    """The keys that A,B crosses. A tag of that very name wins."""
    return [key] if _is_known(columns, key) else [part.strip() for part in key.split(",")]


def _is_known(columns: RunColumns, key: str) -> bool:
    return key in COHORT_FIELDS or columns.referred_to(key) is not None


def cohort_values(connection: Connection, columns: RunColumns, key: str, n_rows: int) -> pl.Series:
    """Each row's value of the tag, in stored order; null where it has none."""
    if len(parts := crossed(columns, key)) > 1:
        return joined_values([cohort_values(connection, columns, part, n_rows) for part in parts])
    if key in COHORT_FIELDS:
        source = (
            f"SELECT row_index, {key} AS value FROM _selpred.outcome_rows "
            f"WHERE run_id = {columns.run.run_id}"
        )
    elif columns.spelling(key) in columns.tags:
        source = columns.tag_values(columns.spelling(key))
    elif signal := columns.signal(columns.spelling(key)):
        numbers = columns.signal_values(signal)
        distinct = connection.value(f"SELECT count(DISTINCT value) FROM ({numbers})")
        if distinct > _MOST_SIGNAL_COHORTS:
            raise SelpredError(
                f"--by {quoted(key)}: that is a signal, with {distinct:,} different values.",
                f"If those are cohorts, ingest the run with --tag {key}.",
            )
        source = f"SELECT row_index, regexp_replace(value::VARCHAR, '\\.0$', '') FROM ({numbers})"
    else:
        raise SelpredError(
            f"{described(columns.run)} has no tag {quoted(key)}.",
            suggestion(key, [*columns.tags, *COHORT_FIELDS], "--by takes"),
        )
    rows, values = connection.frame(source)
    positions = np.full(n_rows, len(values))
    positions[rows.to_numpy()] = np.arange(len(values))
    return values.cast(pl.String).extend_constant(None, 1).gather(positions)


def joined_values(parts: Sequence[pl.Series]) -> pl.Series:
    """The names of crossed cohorts, quoted as in CSV so that no two are alike.

    >>> joined_values([pl.Series(["law", "a,b", None]), pl.Series([None, "en", None])]).to_list()
    ['law,(none)', '"a,b",en', None]
    """
    frame = pl.DataFrame({str(position): part for position, part in enumerate(parts)})
    text = pl.all()
    escaped = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    cells = pl.when(text.str.contains(r'[,"]|^\(none\)$')).then(escaped).otherwise(text)
    names = frame.select(cells.fill_null("(none)").name.keep()).select(
        pl.concat_str(text, separator=",")
    )
    is_tagged = frame.select(pl.any_horizontal(text.is_not_null())).to_series()
    return pl.select(pl.when(is_tagged).then(names.to_series())).to_series()


def to_average(
    run: Run, key: str, cohorts: pl.Series, expected: set[str], notes: list[str]
) -> pl.Series:
    """Each row's cohort for `--macro`, as an enum that also lists the `expected` ones."""
    if untagged := cohorts.null_count():
        test = " AND ".join(f"{identifier(part.strip())} IS NOT NULL" for part in key.split(","))
        raise SelpredError(
            f"--macro {quoted(key)}: {described(run)} has {counted(untagged, 'row')} without it.",
            f"Tag them with `selpred tag`, or leave them out with --where {shlex.quote(test)}.",
        )
    names = sorted(expected.union(cohorts.unique()))
    if len(names) > _MOST_MACRO_COHORTS:
        raise SelpredError(
            f"--macro {quoted(key)} has {len(names):,} cohorts, and takes {_MOST_MACRO_COHORTS:,}.",
            "Name the tag of benchmarks or tasks. For a mean over items, use --metric pass@1.",
        )
    text = f"Overall figures are the unweighted mean over {counted(len(names), 'cohort')} of {key}."
    notes.append(Note("macro", text))
    return cohorts.cast(pl.Enum(names))
