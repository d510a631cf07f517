"""The store under real processes that are killed, starved of disk, interrupted and run at once."""

import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from samples import answers

import selpred
from selpred.store import sharing
from selpred.store.transfer import exporting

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
# Runs the command line in a folder, and meets a fault after its n-th step: a signal or a full disk.
FAULTY = """
import os, pathlib, resource, shutil, signal, sys
from selpred.cli.main import main
from selpred.store.connection import Connection

folder, fault, left = sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1))

def count(owner, name, is_step):
    function = getattr(owner, name)
    def counted(*arguments, **keywords):
        global left
        found = function(*arguments, **keywords)
        left -= is_step(*arguments)
        if left == 0:
            left -= 1
            os.mkdir("met")
            if fault == "full":
                # Room for the message alone.
                resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))
            else:
                os.kill(os.getpid(), getattr(signal, fault))
        return found
    setattr(owner, name, counted)

count(Connection, "execute", lambda _, sql, *rest: "UPDATE _" in sql or sql == "COMMIT")
count(os, "rename", lambda *_: True)
count(shutil, "rmtree", lambda path: "selpred-" in str(path))
count(pathlib.Path, "write_text", lambda *_: True)
os.chdir(folder)
main()
"""
# Holds the store until the pipe "go" is opened and closed.
QUERYING = """
from selpred.cli.main import main
from selpred.manage import sql

def slow(*arguments):
    open("go").read()
    return run_query(*arguments)

run_query, sql.run_query = sql.run_query, slow
main()
"""
PLAIN = "import runpy; runpy.run_module('selpred', run_name='__main__')"
LIMITED = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))\n" + PLAIN
ANNOUNCED = "open('started', 'w').close()\n" + PLAIN
PRELUDE = """
import os, sys
sys.argv = argv
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT), 2)
"""
# Importing takes longer than these commands do, so they are forked from a process that has.
PRELOADED = ["duckdb", "polars", "pyarrow", "selpred.cli.main", "selpred.ingest.pipeline"]
NOTEBOOK = """
import duckdb, sys
connection = duckdb.connect("selpred.duckdb", read_only={})
print(flush=True)
sys.stdin.read()
"""


def start(*arguments, script=PLAIN):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    errors = f"{uuid.uuid4()}.stderr"
    names = {"argv": ["selpred", *map(str, arguments)], "errors": errors}
    process = context.Process(target=exec, args=(PRELUDE + script, names), name=errors)
    process.start()
    return process


def finish(process):
    process.join(timeout=120)
    ended = not process.is_alive()
    process.kill()
    assert ended
    errors = Path(process.name).read_text()
    assert "Traceback" not in errors
    return process.exitcode, errors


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


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    selpred.open(folder / "selpred.duckdb").ingest(answers(), run="old", dataset="small")
    answers(groups=ROWS // 3).write_csv(folder / "new.csv")
    return folder


@pytest.fixture
def filled(original, store, tmp_path):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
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
        while process.is_alive() and not journal.exists():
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
    while process.is_alive() and not Path("started").exists():
        time.sleep(0.01)
    time.sleep(1.5)
    os.kill(process.pid, signal.SIGINT)
    assert finish(process) == (130, "interrupted\n")


@pytest.mark.parametrize(("groups", "full"), [(ROWS // 3, "disk is full"), (ROWS, "scratch space")])
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(filled, groups, full):
    limited = LIMITED.format(filled.path.stat().st_size + 1000)
    answers(groups=groups, decimals=12).write_csv("new.csv")
    code, errors = finish(start("ingest", "new.csv", script=limited))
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
    command = [sys.executable, "-c", NOTEBOOK.format(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as notebook:
        notebook.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setattr(sharing, "WAIT_SECONDS", 0.3)
            assert f"(PID {notebook.pid})" in cli("delete", "old", code=1).stderr
            cli("runs", code=0 if read_only else 1)
        waiting = start("delete", "old")
        time.sleep(1)
    assert notebook.returncode == 0
    assert finish(waiting)[0] == 0
    assert sizes(filled) == {}


def test_a_writer_queues_behind_a_long_query_and_says_so(filled, cli):
    os.mkfifo("go")
    query = start("sql", "SELECT 1", script=QUERYING)
    holder = f"selpred sql (PID {query.pid})"
    with Path("go").open("w"):
        refusal = cli("rename", "old", "new", "--wait", "0.1s", code=1).stderr
        assert holder in refusal
        assert "--wait" in refusal
        # A notebook would be given up on at once.
        impatient = f"from selpred.store import sharing\nsharing.WAIT_SECONDS = 0\n{PLAIN}"
        writer = start("rename", "old", "new", script=impatient)
        said = Path(writer.name)
        while writer.is_alive() and not (said.exists() and holder in said.read_text()):
            time.sleep(0.02)
    assert (finish(query)[0], finish(writer)[0]) == (0, 0)
    assert holder in said.read_text()
    assert sizes(filled) == {"new": 120}


def after_each_fault(fault, *command):
    """The stores left by a command that meets the fault ever later, and at last not at all."""
    stores = []
    for step in itertools.count(1):
        folder = Path(shutil.copytree("work", f"step{step}"))
        code, errors = finish(start(folder, fault, step, *command, script=FAULTY))
        assert fault != "full" or not code or "disk is full" in errors, errors
        stores.append(selpred.open(folder / "selpred.duckdb"))
        if not (folder / "met").exists():
            break
    assert code == 0, errors
    return stores


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    store = selpred.open(folder / "selpred.duckdb")
    store.ingest(answers(1), run="a")
    store.ingest(answers(2), run="c")
    store.split("a")
    store.evaluate("*", metric="accuracy", resamples=0, save=True)
    answers().select("id", truth=0).write_csv(folder / "key.csv")
    return folder


@pytest.fixture
def working(nights):
    return selpred.open(Path(shutil.copytree(nights, "work"), "selpred.duckdb"))


def state(store):
    return store.sql(
        "SELECT (SELECT sum(hash(o)) FROM outcomes AS o), (SELECT count(*) FROM truth_changes), "
        "(SELECT list((run, model) ORDER BY run) FROM runs)::VARCHAR, "
        "(SELECT list((run, stale) ORDER BY run) FROM results)::VARCHAR, "
        "(SELECT list(runs) FROM reads WHERE verb = 'evaluate')::VARCHAR"
    ).frame.row(0)


@pytest.mark.parametrize("fault", ["SIGKILL", "full"])
@pytest.mark.parametrize(
    "command", ["ingest key.csv --kind truth --dataset default", "set * model=m", "rename a b"]
)
def test_a_kill_or_a_full_disk_leaves_a_change_whole_or_undone(working, fault, command):
    before = state(working)
    *stopped, done = after_each_fault(fault, *command.split())
    after = state(done)
    # The last fault comes after the commit.
    assert [state(store) for store in stopped] == [before] * (len(stopped) - 1) + [after]
    assert len(stopped) > 2
    assert before != after
    assert not list(Path().glob("*/*.held-*"))


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGINT"])
def test_after_a_stopped_export_the_next_command_finds_a_whole_one_and_no_litter(working, fault):
    working.export("work/out", "a")
    runs = []
    for step, store in enumerate(after_each_fault(fault, "export", "out", "--replace")):
        folder = store.path.parent
        if step == 1:
            # Between the two renames, and by a command that has never seen the store.
            selpred.open("elsewhere.duckdb").ingest(folder / "out")
        store.runs()
        manifest = exporting.manifest_of(folder / "out")
        assert all((folder / "out" / name).is_file() for name in manifest["files"])
        assert not [*folder.glob(".*"), *folder.glob("*.held-*")]
        runs.append(len(manifest["runs"]))
    assert runs == [1, 1, 2, 2, 2]
