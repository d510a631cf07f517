"""Which runs, signals and tags a store holds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from selpred.errors import SelpredError, quoted, suggestion
from selpred.model import Run
from selpred.store import keys
from selpred.store.connection import Connection
from selpred.store.records import labels

_LEDGER = ("migrations", "settings")
_RUNS = """
SELECT run_id, r.name, dataset_id, d.name, source, format, default_loss, score_range, items_are_rows
FROM _selpred.runs AS r JOIN _selpred.datasets AS d USING (dataset_id)
"""


def run_names(connection: Connection) -> list[str]:
    return [name for (name,) in connection.rows("SELECT name FROM _selpred.runs ORDER BY name")]


def all_runs(connection: Connection) -> list[Run]:
    return [Run(*row) for row in connection.rows(f"{_RUNS} ORDER BY r.name")]


def find_run(connection: Connection, name: str) -> Run | None:
    rows = connection.rows(f"{_RUNS} WHERE r.name = ?", [name])
    return Run(*rows[0]) if rows else None


def statuses(connection: Connection, run: Run) -> dict[str, int]:
    sql = "SELECT status::VARCHAR, count(*) FROM _selpred.outcomes WHERE run_id = ? GROUP BY 1"
    return dict(connection.rows(sql, [run.run_id]))


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The run of that name, else those that the glob matches."""
    return [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]


def named(runs: Sequence[Run], patterns: Sequence[str]) -> list[Run]:
    """Those of `runs` that names or globs match. Each must match at least one."""
    names = dict.fromkeys(run.name for run in runs)
    chosen: set[str] = set()
    for pattern in patterns:
        if not (matched := matching(pattern, names)):
            hint = suggestion(pattern, names, "Runs")
            raise SelpredError(f"there is no run {quoted(pattern)}.", hint)
        chosen.update(matched)
    return [run for run in runs if run.name in chosen]


def among(run_ids: Sequence[int]) -> str:
    """SQL that picks these runs' rows. The range lets DuckDB skip most others unread."""
    span = f"run_id BETWEEN {min(run_ids)} AND {max(run_ids)}"
    if max(run_ids) - min(run_ids) < len(run_ids):
        return span
    return f"{span} AND run_id IN ({', '.join(map(str, run_ids))})"


def tables_with(connection: Connection, column: str) -> list[str]:
    """The private tables that have `column`, so that code over whole runs misses none."""
    rows = connection.rows(
        "SELECT table_name FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid) "
        "WHERE database_name = 'store' AND schema_name = '_selpred' AND column_name = ? ORDER BY 1",
        [column],
    )
    return [f"_selpred.{name}" for (name,) in rows]


def stored_columns(connection: Connection, database: str) -> dict[str, list[str]]:
    """The columns that are not generated, of each private table that holds data."""
    rows = connection.rows(
        "SELECT table_name, list(column_name ORDER BY column_index) FROM duckdb_columns() "
        "SEMI JOIN duckdb_tables() USING (table_oid) WHERE database_name = ? "
        "AND schema_name = '_selpred' AND NOT is_generated GROUP BY 1 ORDER BY 1",
        [database],
    )
    return {table: columns for table, columns in rows if table not in _LEDGER}


def delete_run(connection: Connection, run: Run) -> None:
    """Remove a run's own rows. Its items keep their groups, splits, later tags and labels."""
    for table in tables_with(connection, "run_id"):
        connection.execute(f"DELETE FROM {table} WHERE run_id = ?", [run.run_id])


def release_items(connection: Connection, dataset_id: int) -> None:
    """Forget the items that no run holds any more, and the dataset once it has no run."""
    if not connection.value("SELECT 1 FROM _selpred.runs WHERE dataset_id = ?", [dataset_id]):
        for table in tables_with(connection, "dataset_id"):
            connection.execute(f"DELETE FROM {table} WHERE dataset_id = ?", [dataset_id])
        return
    labels.release(connection, dataset_id)
    for table, item in (("stored_items", keys.ITEM), ("item_tags", "item")):
        connection.execute(
            f"DELETE FROM _selpred.{table} WHERE dataset_id = $dataset AND {item} NOT IN ("
            "SELECT item FROM _selpred.outcomes JOIN _selpred.runs USING (run_id) "
            "WHERE dataset_id = $dataset)",
            {"dataset": dataset_id},
        )
