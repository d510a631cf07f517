"""A store that a team shares: queues, folders that can't be written, and snapshots."""

import errno
import inspect
import os
import tarfile
from pathlib import Path

import duckdb
import pytest
from samples import answers, printed

import selpred
from selpred.analyses.catalog import CATALOG
from selpred.store import access


@pytest.fixture
def lock_folder(monkeypatch, store):
    """Refuse new files beside the store. Permissions would not, where tests run as root."""

    def lock():
        folder, opening, allowed = store.path.parent, Path.open, os.access

        def refusing(path, mode="r", *arguments, **keywords):
            if path.resolve().parent == folder and not mode.startswith("r"):
                raise PermissionError(errno.EACCES, "Permission denied")
            return opening(path, mode, *arguments, **keywords)

        monkeypatch.setattr(Path, "open", refusing)
        monkeypatch.setattr(os, "access", lambda p, m: Path(p) != folder and allowed(p, m))
        return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}

    return lock


def test_no_read_log_reads_where_the_log_cannot_be_written_and_says_so(store, cli, lock_folder):
    store.ingest(answers(), run="a")
    store.split("a")
    files = lock_folder()
    for command in (["sql", "FROM runs"], ["evaluate", "a", "--resamples", 0]):
        assert "--no-read-log" in cli(*command, code=1).stderr
        result = printed(cli(*command, "--no-read-log", "--format", "json"))
        assert "log of reads" in result["assumptions"][-1]
    assert lock_folder() == files


def test_an_earlier_format_there_is_read_through_a_copy(store, lock_folder):
    with tarfile.open(Path(__file__).with_name("versions") / "ff98996.tar.xz") as archive:
        archive.extractall(filter="data")
    files = lock_folder()
    result = store.sql("SELECT count(*) FROM results WHERE NOT stale", no_read_log=True)
    assert result.frame.item() == 2
    assert "temporary copy" in result.assumptions[-1]
    assert store.evaluate("answers", resamples=0, no_read_log=True).counts["rows"] == 60
    assert lock_folder() == files


def test_a_dashboard_that_reads_a_snapshot_keeps_no_writer_out(store, cli):
    store.ingest(answers(), run="a")
    for command in ("export snapshot --replace", "ingest snapshot --db copy.duckdb --replace"):
        cli(*command.split())
    with duckdb.connect() as files, duckdb.connect("copy.duckdb", read_only=True) as copy:
        files.execute("CREATE VIEW outcomes AS FROM 'snapshot/outcomes/*/*.parquet'")
        count = "SELECT count(DISTINCT run) FROM outcomes"
        store.ingest(answers(1), run="b", wait=0)
        assert files.sql(count).fetchall() == copy.sql(count).fetchall() == [(1,)]
        assert copy.sql("FROM selective_summary('a', 'confidence')").fetchall()
        store.export("snapshot", replace=True)
        assert files.sql(count).fetchall() == [(2,)]


def test_a_result_is_saved_stale_if_its_truths_changed_while_it_was_computed(store, monkeypatch):
    store.ingest(answers(), run="a")
    writing = access.writing

    def after_a_correction(path):
        monkeypatch.setattr(access, "writing", writing)
        store.ingest(answers().select("id", truth=9), kind="truth")
        return writing(path)

    monkeypatch.setattr(access, "writing", after_a_correction)
    store.evaluate("a", resamples=0, save=True)
    assert store.sql("SELECT stale FROM results").frame["stale"].all()


def test_wait_must_be_a_duration(store, cli):
    assert "30s" in cli("runs", "--wait", "soon", code=2).stderr


@pytest.mark.parametrize("verb", CATALOG)
def test_every_analysis_takes_the_flags_of_a_shared_store(verb):
    keywords = inspect.signature(getattr(selpred.Store, verb)).parameters
    assert {"runs_where", "wait", "no_read_log"} <= keywords.keys()
