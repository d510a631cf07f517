"""The store under real processes that are killed, starved of disk, interrupted and run at once."""

import os
import signal
import subprocess
import sys
import time

import pytest
from samples import answers

from selpred.store import sharing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

ROWS = 60_000

# Runs the command line, and sends itself a signal around its n-th statement that changes the store.
SIGNALLED = """
import os, sys
from selpred.store.connection import Connection
from selpred.cli.main import main

number, left = int(sys.argv.pop(1)), int(sys.argv.pop(1))
execute = Connection.execute

def counted(self, sql, parameters=None):
    global left
    execute(self, sql, parameters)
    if sql.startswith(("INSERT", "DELETE", "COMMIT", "CHECKPOINT")):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), number)

Connection.execute = counted
main()
"""
ANNOUNCED = """
import duckdb, polars, pyarrow
from selpred.cli.main import main
print(flush=True)
main()
"""
NOTEBOOK = """
import duckdb, sys
connection = duckdb.connect("selpred.duckdb", read_only={})
print(flush=True)
sys.stdin.read()
"""


def start(*arguments, script=None, **keywords):
    program = ["-c", script] if script else ["-m", "selpred"]
    command = [sys.executable, *program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **keywords)


def finish(process):
    try:
        _, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert "Traceback" not in errors
    return process.returncode, errors


def sizes(store):
    """Rows per run, which must be the same in every table."""
    counts = store.sql(
        "SELECT run, n, (SELECT count(*) / 2 FROM signals s WHERE s.run = r.run), "
        "(SELECT count(*) FROM tags t WHERE t.run = r.run) FROM runs r"
    ).frame.rows()
    assert all(rows == signals == tags for _, rows, signals, tags in counts)
    outcomes = store.sql("SELECT count(*) FROM _selpred.outcomes").frame.item()
    assert outcomes == sum(rows for _, rows, *_ in counts)
    return {run: rows for run, rows, *_ in counts}


@pytest.fixture
def filled(store):
    store.ingest(answers(), run="old", dataset="small")
    answers(groups=ROWS // 3).write_csv("new.csv")
    return store


def test_a_kill_after_any_statement_of_a_replacement_leaves_the_old_run_or_the_new(filled):
    answers(groups=100).write_csv("other.csv")
    command = ["ingest", "other.csv", "--run", "old", "--replace"]
    seen = []
    for step in range(1, 60, 3):
        code, _ = finish(start(signal.SIGKILL.value, step, *command, script=SIGNALLED))
        seen.append(sizes(filled)["old"])
        if code == 0:
            break
    assert seen.count(120) > 3
    assert (set(seen), seen[-1]) == ({120, 300}, 300)


def test_a_kill_while_the_store_is_created_leaves_none(store):
    answers().write_csv("a.csv")
    for step in (1, 9):
        assert finish(start(signal.SIGKILL.value, step, "ingest", "a.csv", script=SIGNALLED))[0] < 0
        assert not store.path.exists()
    store.ingest("a.csv")
    assert sizes(store) == {"a": 120}


def test_a_kill_during_the_commit_leaves_the_run_whole_or_absent(filled):
    journal = filled.path.with_name("selpred.duckdb.wal")
    for delay in (0, 0.002, 0.02):
        process = start("ingest", "new.csv")
        while process.poll() is None and not journal.exists():
            time.sleep(0.0005)
        time.sleep(delay)
        process.kill()
        finish(process)
        assert sizes(filled) in ({"old": 120}, {"old": 120, "new": ROWS})
        filled.ingest("new.csv")
        assert sizes(filled) == {"old": 120, "new": ROWS}
        filled.delete("new")


def test_ctrl_c_during_an_import_ends_cleanly_and_changes_nothing(filled):
    code, errors = finish(start(signal.SIGINT.value, 4, "ingest", "new.csv", script=SIGNALLED))
    assert (code, errors.strip()) == (130, "interrupted")
    assert sizes(filled) == {"old": 120}


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "new@noise", "new@confidence", "--resamples", 5_000_000, "--metric", "aurc"],
        ["sql", "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"],
    ],
)
def test_ctrl_c_stops_long_work(filled, command):
    filled.ingest("new.csv")
    process = start(*command, script=ANNOUNCED)
    process.stdout.readline()
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert finish(process) == (130, "interrupted\n")


@pytest.mark.parametrize(("groups", "full"), [(ROWS // 3, "disk is full"), (ROWS, "scratch space")])
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(filled, groups, full):
    import resource

    def limit_file_size():
        size = filled.path.stat().st_size + 1000
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    answers(groups=groups, decimals=12).write_csv("new.csv")
    code, errors = finish(start("ingest", "new.csv", preexec_fn=limit_file_size))
    assert (code, full in errors) == (1, True), errors
    assert sizes(filled) == {"old": 120}


def test_six_concurrent_imports_into_a_new_store_all_land(store):
    for number in range(6):
        answers(number, groups=2000).write_csv(f"run{number}.csv")
    processes = [start("ingest", f"run{number}.csv") for number in range(6)]
    assert [finish(process)[0] for process in processes] == [0] * 6
    assert sizes(store) == {f"run{number}": 6000 for number in range(6)}


@pytest.mark.parametrize("read_only", [True, False])
def test_a_held_store_gets_a_wait_and_then_the_holders_pid(filled, cli, monkeypatch, read_only):
    notebook = start(script=NOTEBOOK.format(read_only), stdin=subprocess.PIPE)
    notebook.stdout.readline()
    with monkeypatch.context() as patch:
        patch.setattr(sharing, "WAIT_SECONDS", 0.3)
        assert f"(PID {notebook.pid})" in cli("delete", "old", code=1).stderr
        cli("runs", code=0 if read_only else 1)
    waiting = start("delete", "old")
    time.sleep(1)
    finish(notebook)
    assert finish(waiting)[0] == 0
    assert sizes(filled) == {}
