"""A DuckDB instance that is used again is as good as a new one."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import selpred
from selpred.store import access, instances, sharing
from selpred.store.connection import BusyError, Connection, QueryError

ROWS = pl.DataFrame({"id": [1, 2, 3], "correct": [1, 0, 1], "confidence": [0.9, 0.2, 0.7]})


@pytest.fixture
def started(store, monkeypatch):
    """The instances that have started since the store was filled and read."""
    store.ingest(ROWS, run="a")
    store.runs()
    found, start = [], instances.Instance
    monkeypatch.setattr(instances, "Instance", lambda: found.append(start()) or found[-1])
    return found


def test_further_calls_on_a_store_start_no_instance(store, started):
    store.ingest(ROWS, run="b")
    store.compare("a", "b", resamples=0)
    assert started == []


def test_a_waiting_instance_keeps_no_writer_out_and_sees_what_it_wrote(store, started):
    script = (
        "import duckdb; duckdb.connect('selpred.duckdb')"
        ".execute(\"UPDATE _selpred.runs SET name = 'b'\").close()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert store.runs().frame["run"].to_list() == ["b"]
    assert started == []


def test_a_store_that_takes_anothers_place_is_read_afresh(store, started):
    selpred.open("other.duckdb").ingest(ROWS.head(2), run="b")
    Path("other.duckdb").replace(store.path)
    assert store.runs().frame["run"].to_list() == ["b"]


def test_it_stays_sealed_and_keeps_nothing_temporary(store, started):
    ROWS.write_csv("secret.csv")
    store.sql("FROM 'secret.csv'")
    with access.reading(store.path) as connection:
        connection.execute("CREATE TEMP TABLE left_over AS SELECT 1")
    with access.reading(store.path) as connection:
        for query, refusal in (("FROM 'secret.csv'", "Permission"), ("FROM left_over", "Catalog")):
            with pytest.raises(QueryError, match=refusal):
                connection.rows(query)


def test_a_users_query_can_change_no_setting_and_leaves_the_store_writable(store, started):
    assert store.sql("SELECT current_setting('lock_configuration')").frame.item() is True
    store.ingest(ROWS.with_columns(id=pl.format("q{}", "id")), run="text ids")
    assert store.runs().frame.height == 2


def test_a_writer_tries_again_when_the_reader_that_refused_it_has_just_left(store, monkeypatch):
    store.ingest(ROWS, run="a")
    seen, refusals = iter([["selpred sql"], []]), [BusyError("held"), BusyError("held")]

    def connect(*arguments, **keywords):
        if refusals:
            raise refusals.pop()
        return Connection(*arguments, **keywords)

    monkeypatch.setattr(sharing, "WAIT_SECONDS", 0)
    monkeypatch.setattr(access, "tidy", lambda _: next(seen))
    monkeypatch.setattr(access, "Connection", connect)
    with closing(access._connect(store.path, read_only=False, sealed=True)) as connection:
        assert connection.value("SELECT name FROM _selpred.runs") == "a"


def test_a_changed_setting_does_not_reach_the_next_connection():
    def limit(connection):
        return connection.value("SELECT current_setting('memory_limit')")

    with closing(Connection(None, sealed=True)) as connection:
        usual = limit(connection)
        with connection.configured(memory_limit="100MB"):
            assert limit(connection) != usual
        assert limit(connection) == usual
        connection.configure(memory_limit="100MB")
    with closing(Connection(None, sealed=True)) as connection:
        assert limit(connection) == usual


def test_an_instance_that_has_held_much_memory_is_closed():
    for rows, is_kept in ((10, True), (4_000_000, False)):
        with closing(Connection(None, sealed=True)) as connection:
            connection.execute(f"CREATE TABLE numbers AS FROM range({rows})")
        assert (instances.take(None) is not None) == is_kept


def test_stores_made_from_the_same_empty_one_are_apart():
    first, second = selpred.open("first.duckdb"), selpred.open("second.duckdb")
    first.ingest(ROWS, run="a")
    second.ingest(ROWS, run="b")
    assert [s.runs().frame["run"].to_list() for s in (first, second)] == [["a"], ["b"]]
