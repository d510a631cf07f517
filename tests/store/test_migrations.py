import duckdb
import pytest
from samples import answers

import selpred
from selpred.store import migrations
from selpred.store.migrations import Migration


@pytest.fixture
def filled(store):
    store.ingest(answers(), run="a")
    return store


def release_with(monkeypatch, *statements):
    """Pretend to be a later release, which has these migrations too."""
    known = migrations.shipped()
    later = [
        Migration(version, f"{version:04}_later", sql)
        for version, sql in enumerate(statements, len(known) + 1)
    ]
    monkeypatch.setattr(migrations, "shipped", lambda: (*known, *later))
    return len(known)


def directly(store, sql):
    with duckdb.connect(store.path) as client:
        return client.execute(sql).fetchall()


def test_an_older_store_is_backed_up_and_migrated_on_first_use(filled, monkeypatch):
    expected = filled.evaluate("a", resamples=0).frame
    with monkeypatch.context() as patch:
        version = release_with(patch, "CREATE TABLE _selpred.later AS SELECT 1 AS x")
        assert filled.evaluate("a", resamples=0).frame.equals(expected)
        assert filled.migrate().counts == {"version": version + 1, "applied": 0}
    backup = selpred.open(f"{filled.path}.v{version}.bak")
    assert backup.evaluate("a", resamples=0).frame.equals(expected)


def test_a_failed_migration_rolls_back(filled, monkeypatch):
    with monkeypatch.context() as patch:
        release_with(patch, "DELETE FROM _selpred.stored_outcomes; SELECT error('it broke')")
        with pytest.raises(selpred.StoreError, match=r"(?s)it broke.*rolled back"):
            filled.migrate()
    assert filled.evaluate("a", resamples=0).counts["rows"] == 120


def test_changed_views_are_reinstalled_and_the_users_own_are_kept(filled):
    directly(
        filled,
        "CREATE VIEW mine AS SELECT 7; DROP VIEW tags; UPDATE _selpred.settings SET value = 'old'",
    )
    assert filled.sql("SELECT count(*) FROM tags, mine").frame.item() == 120


def make_newer(path):
    directly(selpred.open(path), "INSERT INTO _selpred.migrations VALUES (999, 'future', 'x')")


def make_altered(path):
    directly(selpred.open(path), "UPDATE _selpred.migrations SET checksum = 'x'")


def make_foreign(path):
    path.unlink()
    directly(selpred.open(path), "CREATE TABLE theirs AS SELECT 1")


def overwrite(path, start, size):
    content = bytearray(path.read_bytes())
    content[start : start + size] = b"\xa5" * len(content[start : start + size])
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (make_newer, "newer release"),
        (make_altered, "checksums differ"),
        (make_foreign, "not a selpred store"),
        (lambda path: path.write_text("id,correct\n1,1\n"), "not a selpred store"),
        (lambda path: path.write_bytes(b""), "not a selpred store"),
        (lambda path: path.write_bytes(b"SQLite format 3\0" + bytes(8192)), "not a selpred store"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-300_000]), "damaged"),
        (lambda path: overwrite(path, 4096, 8192), "damaged"),
        (lambda path: overwrite(path, 12_288, 10**7), "damaged"),
    ],
)
def test_a_newer_foreign_or_damaged_store_is_refused_untouched(filled, cli, spoil, message):
    answers(2).write_csv("b.csv")
    spoil(filled.path)
    before = filled.path.read_bytes()
    for command in (["evaluate", "a"], ["ingest", "b.csv"], ["migrate"]):
        assert message in cli(*command, code=1).stderr
        assert filled.path.read_bytes() == before


def test_a_store_opens_in_older_duckdb_releases(filled):
    ((tags,),) = directly(filled, "SELECT tags FROM duckdb_databases() WHERE path IS NOT NULL")
    assert tags["storage_version"].startswith("v1.4")


@pytest.mark.parametrize("name", ["runs.duckdb", "main.db", "_selpred.duckdb", "it's [1].csv"])
def test_a_store_may_have_any_name(tmp_path, name):
    store = selpred.open(tmp_path / name)
    store.ingest(answers(), run="a")
    assert store.sql("FROM selective_summary('a', 'noise')").frame["coverage"].item() == 1


def test_reading_creates_no_store_and_migrate_does(store, cli):
    assert "no store" in cli("sql", "FROM runs", code=1).stderr
    assert "no store" in cli("runs").stderr
    assert not store.path.exists()
    cli("migrate")
    assert store.sql("FROM runs").frame.is_empty()
