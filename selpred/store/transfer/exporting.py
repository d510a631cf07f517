"""A store as a folder of Parquet files, and back.

The folder has the public views, for any reader, and the private tables, for selpred. The two
largest tables are written once, with the columns of both.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from selpred._version import __version__
from selpred.errors import InputError
from selpred.model import Run
from selpred.store import keys, migrations, reads, resources, surface
from selpred.store.catalog import among, stored_columns
from selpred.store.connection import Connection, QueryError, identifier, literal

MANIFEST = "manifest.json"
FORMAT, FORMAT_VERSION = "selpred export", 1

# Spark and similar readers skip a name that starts with an underscore.
_PRIVATE = "_store"
# For each table that is written once: its folder, and its columns that go by another name there.
_SHARED = {
    "stored_outcomes": (
        "outcomes",
        {"loss": "stated_loss", "item_text": "item", "item_number": "item"},
    ),
    # Its name until version 5.
    "outcomes": ("outcomes", {"loss": "stated_loss"}),
    "signal_values": ("signals", {}),
}
_BATCH_ROWS = 122_880
_LOT_ROWS = 4 * _BATCH_ROWS
_ONLY_FILE = "data_0.parquet"


def write(
    connection: Connection, runs: Sequence[Run], folder: Path, *, whole: bool
) -> dict[str, int]:
    """Write `runs` and all that belongs to them, and return the rows in each public folder."""
    reads.include_unfolded(connection)
    conditions = _conditions(runs, whole)
    sizes = dict(connection.rows("SELECT run_id, count(*) FROM _selpred.outcomes GROUP BY 1"))
    (folder / _PRIVATE).mkdir()
    rows = {}
    for name, query, partitioned in _sources(connection):
        (folder / name).mkdir()
        if partitioned:
            rows[name] = _copy_by_run(connection, query, runs, sizes, folder / name)
        else:
            columns = [column for column, *_ in connection.rows(f"DESCRIBE {query}")]
            condition = next((conditions[key] for key in conditions if key in columns), "true")
            rows[name] = _copy(connection, query, condition, folder / name / _ONLY_FILE)
    public = {name: count for name, count in rows.items() if not name.startswith(_PRIVATE)}
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "selpred_version": __version__,
        "store_version": len(migrations.shipped()),
        "runs": [{"run": run.name, "run_id": run.run_id, "dataset": run.dataset} for run in runs],
        "rows": public,
        "files": _checksums(folder),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    return public


def _lots(runs: Sequence[Run], sizes: Mapping[int, int]) -> Iterator[list[Run]]:
    """The runs, a few at a time, so that no join grows with the store."""
    lot, room = list[Run](), _LOT_ROWS
    for run in sorted(runs, key=lambda run: run.run_id):
        if lot and sizes.get(run.run_id, 0) > room:
            yield lot
            lot, room = [], _LOT_ROWS
        lot.append(run)
        room -= sizes.get(run.run_id, 0)
    yield from [lot] if lot else []


def _copy_by_run(
    connection: Connection, query: str, runs: Sequence[Run], sizes: Mapping[int, int], folder: Path
) -> int:
    count = 0
    for lot in _lots(runs, sizes):
        options = "PARTITION_BY run_id, OVERWRITE_OR_IGNORE"
        if sizes.get(lot[0].run_id, 0) <= _LOT_ROWS:
            count += _copy(connection, query, _in_lot(lot), folder, options)
            continue
        # A large run goes a slice at a time, for the same reason.
        for number, start in enumerate(range(0, sizes[lot[0].run_id], _LOT_ROWS)):
            span = f"row_index BETWEEN {start} AND {start + _LOT_ROWS - 1}"
            sliced = _within(connection, query, f"run_id = {lot[0].run_id} AND {span}")
            named = f"FILENAME_PATTERN 'data_{number:03}_{{i}}'"
            count += _copy(connection, sliced, "true", folder, options, named)
    # With no rows there is no partition, and a reader still needs the columns.
    return count or _copy(connection, query, "false", folder / _ONLY_FILE)


def _within(connection: Connection, query: str, rows: str) -> str:
    """The query, with only these `rows` of each relation that is keyed by outcome."""
    keyed = connection.value(
        "SELECT string_agg(table_name, '|') FROM duckdb_columns() WHERE database_name = 'store' "
        "AND schema_name = '_selpred' AND column_name = 'row_index'"
    )
    return re.sub(rf"_selpred\.({keyed})\b", rf"(FROM \g<0> WHERE {rows})", query)


def _in_lot(runs: Sequence[Run]) -> str:
    """By name too, since only that filter reaches into the public views."""
    names = ", ".join(literal(run.name) for run in runs)
    return f"{among([run.run_id for run in runs])} AND run IN ({names})"


def _copy(connection: Connection, query: str, condition: str, to: Path, *options: str) -> int:
    settings = ", ".join(("FORMAT parquet", "COMPRESSION zstd", *options))
    rows = f"FROM ({query}) WHERE {condition}"
    count = int(connection.value(f"COPY ({rows}) TO {literal(str(to))} ({settings})"))
    if count > _BATCH_ROWS:
        # DuckDB keeps each block that it has read, until a limit makes it let go.
        connection.execute("SET memory_limit = '64MB'; RESET memory_limit")
    return count


def _conditions(runs: Sequence[Run], whole: bool) -> dict[str, str]:
    """For each column that ties a row to runs, the test on it. The first that applies is used."""
    if whole:
        return {}

    def one_of(values: Sequence[object]) -> str:
        return f"[{', '.join(literal(v) if isinstance(v, str) else str(v) for v in values)}]"

    names = one_of([run.name for run in runs])
    return {
        "run_id": f"run_id IN {one_of([run.run_id for run in runs])}",
        "result_id": "result_id IN (SELECT result_id FROM main.results GROUP BY result_id "
        f"HAVING bool_and(coalesce(run IN {names}, false)))",
        "run": f"run IN {names}",
        "annotator": "(dataset_id, answers, item, repeat) IN (SELECT dataset_id, answers, item, "
        f"repeat FROM _selpred.judged_answers WHERE run IN {names})",
        "dataset_id": f"dataset_id IN {one_of([run.dataset_id for run in runs])}",
        "dataset": f"dataset IN {one_of([run.dataset for run in runs])}",
        "runs": f"list_has_any(runs, {names})",
    }


def _sources(connection: Connection) -> Iterator[tuple[str, str, bool]]:
    """Each folder, its query, and whether it is partitioned by run."""
    shared = {folder for folder, _ in _SHARED.values()}
    for view in surface.public_views():
        columns = {column for column, *_ in connection.rows(f"DESCRIBE store.main.{view}")}
        if view in shared:
            yield view, resources.query(f"export_{view}"), True
        elif {"run", "item"} <= columns:
            ids = "(SELECT run_id, name AS run FROM _selpred.runs)"
            yield view, f"FROM ({surface.query_of(view)}) JOIN {ids} USING (run)", True
        else:
            # Unqualified, `reads` includes the entries that are still in the log.
            yield view, f"FROM {view}", False
    for table, columns_kept in stored_columns(connection, "store").items():
        if table not in _SHARED:
            source = "reads" if table == "reads" else f"_selpred.{table}"
            selected = ", ".join(map(identifier, columns_kept))
            yield f"{_PRIVATE}/{table}", f"SELECT {selected} FROM {source}", False


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(folder.rglob("*.parquet")):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        checksums[path.relative_to(folder).as_posix()] = digest
    return checksums


def manifest_of(folder: Path) -> dict[str, Any] | None:
    """The manifest, if the folder is an export."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        manifest = None
    if isinstance(manifest, dict) and manifest.get("format") == FORMAT:
        return manifest
    if (folder / _PRIVATE / "runs").is_dir():
        raise InputError(f"{folder / MANIFEST} is missing or damaged.", "Export the store again.")
    return None


def restore(folder: Path, path: Path) -> None:
    """Build a new store at `path` from an export: at its own version first, then migrated."""
    manifest = manifest_of(folder) or {}
    version, shipped = manifest.get("store_version"), migrations.shipped()
    files = manifest.get("files")
    if not (isinstance(version, int) and isinstance(files, dict) and version > 0):
        raise InputError(f"{folder / MANIFEST} is damaged.", "Export the store again.")
    if version > len(shipped) or manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{folder} was exported by a newer release.", "Upgrade selpred.")
    found = _checksums(folder)
    for name, checksum in files.items():
        if found.get(name) != checksum:
            fault = "has changed since the export" if name in found else "is missing"
            raise InputError(f"{folder / name} {fault}.", "Copy the folder, or export it, again.")
    with closing(Connection(path)) as connection:
        connection.seal()
        migrations.create_ledger(connection)
        for migration in shipped[:version]:
            migrations.apply(connection, migration)
        for table, columns in stored_columns(connection, "store").items():
            name, renamed = _SHARED.get(table, (f"{_PRIVATE}/{table}", {}))
            parts = [folder / file for file in files if file.startswith(f"{name}/")]
            try:
                _load(connection, table, {c: renamed.get(c, c) for c in columns}, parts)
            except (QueryError, IndexError, ValueError) as error:
                raise InputError(f"{folder / name} is damaged.", "Export it again.") from error
        for migration in shipped[version:]:
            migrations.apply(connection, migration)
        surface.install(connection)


def _load(connection: Connection, table: str, columns: dict[str, str], parts: list[Path]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as parquet

    def batches(part: Path) -> Iterator[pa.RecordBatch]:
        with part.open("rb") as file:
            source = parquet.ParquetFile(file)
            wanted = [name for name in source.schema_arrow.names if name in columns.values()]
            for batch in source.iter_batches(_BATCH_ROWS, columns=wanted):
                if part.parent.name.startswith("run_id="):
                    run_id = int(part.parent.name.removeprefix("run_id="))
                    batch = batch.append_column("run_id", pa.repeat(run_id, len(batch)))
                yield batch

    first = next(batches(parts[0]), None)
    if first is None:
        return
    stream = (batch for part in parts for batch in batches(part))
    values = {new: identifier(old) for new, old in columns.items()}
    if columns.get("item_text") == "item":
        values |= keys.parts("item", "item")
    selected = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
    with connection.registered("exported", pa.RecordBatchReader.from_batches(first.schema, stream)):
        connection.execute(f"INSERT INTO _selpred.{table} BY NAME SELECT {selected} FROM exported")
