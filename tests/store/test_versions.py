"""A store of any earlier version opens, whole."""

import gzip
import json
from pathlib import Path

import pytest
from samples import answers

from selpred.store import migrations

FIXTURES = Path(__file__).with_name("versions")


@pytest.mark.parametrize("version", [migration.version for migration in migrations.shipped()])
def test_a_store_of_each_version_opens_whole_and_takes_new_runs(store, version):
    store.path.write_bytes(gzip.decompress((FIXTURES / f"v{version}.duckdb.gz").read_bytes()))
    views = json.loads(gzip.decompress((FIXTURES / f"v{version}.json.gz").read_bytes()))
    assert len(views["outcomes"]) >= 60
    for view, rows in views.items():
        if rows:
            columns = ", ".join(f'"{name}"' for name in rows[0])
            where = "WHERE verb <> 'sql'" if view == "reads" else ""
            query = f"SELECT {columns} FROM {view} {where} ORDER BY ALL"
            assert store.sql(query).to_dict()["rows"] == rows, view
    saved = {row["metric"]: row["estimate"] for row in views["results"]}
    again = store.evaluate("answers", metric=list(saved), resamples=0).frame
    assert dict(again.select("metric", "estimate").rows()) == pytest.approx(saved)
    store.ingest(answers(2, groups=30, per_group=2), run="new")
    assert {"blend", "chance"} <= set(store.runs("new").frame["signals"][0])
    backups = list(store.path.parent.glob("*.bak"))
    assert len(backups) == (version < len(migrations.shipped()))
