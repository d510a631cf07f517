"""Write the fixture of each store version that has none. See README.md."""

import gzip
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

import selpred
from selpred.store import catalog, migrations, surface
from selpred.store.connection import Connection

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from samples import answers  # noqa: E402


def fill(store, version):
    """Something in every table that the version has."""
    table = answers(1, groups=30, per_group=2, abstain=0.2).with_columns(
        llm_evidence_count=pl.col("truth") % 2 + pl.int_range(60) % 3,
        time=pl.datetime(2026, 1, 1),
        prompt=pl.lit("A synthetic prompt."),
    )
    store.ingest(table, run="answers", keep_text=True)
    store.split("answers", shares=[2, 1, 1])
    store.tag("answers", "topic=hard", where="topic = 'law'")
    store.derive("blend", "0.5 * confidence + 0.5 * noise")
    store.calibrate("chance", "answers", feature=["confidence", "topic"], resamples=0)
    if version >= 2:
        draws = {"id": ["x", "y"], "draws": [[1.0, 2.0, 4.0], [0.0, 3.0]], "outcome": [2.5, 9.0]}
        store.ingest(pl.DataFrame(draws), run="ensembles", dataset="weather")
    if version >= 3:
        verdicts = {"id": ["p", "q", "r"], "judge": ["PASS", "FAIL", "UNKNOWN"]}
        store.ingest(pl.DataFrame(verdicts), run="judged", dataset="essays")
        labels = {"id": ["p", "q"], "annotator": ["synthetic"] * 2, "label": ["PASS"] * 2}
        store.ingest(pl.DataFrame(labels), kind="labels", run="judged")
    if version >= 5:
        quantiles = {"id": 7, "quantile_level": [0.25, 0.5, 0.75], "quantile": [1.0, 2.0, 4.0]}
        store.ingest(pl.DataFrame(quantiles | {"outcome": 3.0}), run="hub", dataset="cases")
        store.ingest(pl.DataFrame({"id": ["7"], "truth": [5.0]}), kind="truth", run="hub")
        store.set("answers", {"model": "small", "date": "2026-01-02"})
    store.evaluate("answers", resamples=20, save=True)


def write(version, folder):
    full, old = selpred.open(folder / f"full{version}.duckdb"), folder / f"v{version}.duckdb"
    fill(full, version)
    with closing(Connection(old)) as connection:
        migrations.create_ledger(connection)
        for migration in migrations.shipped()[:version]:
            migrations.apply(connection, migration)
        connection.attach(full.path, "filled", read_only=True)
        for table, columns in catalog.stored_columns(connection, "store").items():
            rows = f"SELECT {', '.join(columns)} FROM filled._selpred.{table}"
            connection.execute(f"INSERT INTO _selpred.{table} {rows}")
        if version == len(migrations.shipped()):
            surface.install(connection)
    views = {}
    for view in sorted(surface.public_views()):
        where = "WHERE verb <> 'sql'" if view == "reads" else ""
        views[view] = full.sql(f"FROM {view} {where} ORDER BY ALL").to_dict()["rows"]
    (HERE / f"v{version}.duckdb.gz").write_bytes(gzip.compress(old.read_bytes(), mtime=0))
    (HERE / f"v{version}.json.gz").write_bytes(gzip.compress(json.dumps(views).encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for shipped in migrations.shipped():
            if not (HERE / f"v{shipped.version}.duckdb.gz").exists():
                write(shipped.version, Path(scratch))
