"""`set`, `rename` and `--runs-where`."""

from datetime import datetime

import polars as pl
import pytest
from ingest.tables_support import write
from samples import answers, printed

import selpred
from selpred.errors import InputError, SelpredError, UsageError
from selpred.store.records import metadata

NIGHTS = {
    "n1": ["model=small", "temperature=0", "version=1.10", "date=2026-01-01", "tuned=true"],
    "n2": ["model=small", "temperature=0.2", "version=1.1", "date=2026-01-02", "tuned=false"],
    "n3": ["model=large", "created_at=2026-01-03T00:30+01:00"],
}


def rows(store, query):
    return store.sql(query).frame.rows()


@pytest.fixture
def nights(store):
    store.ingest(pl.concat(answers(groups=5).with_columns(n=pl.lit(n)) for n in NIGHTS), run_by="n")
    for name, meta in NIGHTS.items():
        store.set(name, meta)
    return store


def test_set_fills_the_columns_of_runs_and_refuses_what_they_cannot_hold(nights, cli):
    cli("set", "n*", "git_commit=0012345", "--remove", "model", "--runs-where", "temperature > 0")
    assert rows(nights, "SELECT model, git_commit, created_at FROM runs ORDER BY run") == [
        ("small", None, datetime(2026, 1, 1)),
        (None, "0012345", datetime(2026, 1, 2)),
        ("large", None, datetime(2026, 1, 2, 23, 30)),
    ]
    for bad in (
        "created_at=soon",
        "git_dirty=perhaps",
        "dataset=x",
        "run=x",
        "model",
        "model=",
        (),
    ):
        with pytest.raises(UsageError):
            nights.set("n1", bad)


def test_meta_is_checked_as_set_is(store):
    for bad in ("created_at=soon", "dataset=x", "git_dirty=perhaps"):
        with pytest.raises(UsageError):
            store.ingest(answers(), run="a", meta=bad)
    store.ingest(answers(), run="a", meta=["Model=small", "date=2026-01-03T00:30+01:00"])
    runs = store.sql("FROM runs").frame
    assert runs.select("model", "created_at").row(0) == ("small", datetime(2026, 1, 2, 23, 30))
    assert set(runs.columns) == {*metadata.FIXED, *metadata.SHOWN}


def test_runs_where_reads_each_key_as_the_type_that_it_has(nights):
    for test, wanted in {
        "model = 'small' AND n = 15": "n1 n2",
        "temperature = 0": "n1",
        "Temperature IS NULL": "n3",
        "version = '1.10'": "n1",
        "version LIKE '1.%' AND NOT tuned": "n2",
        "created_at >= '2026-01-02'": "n2 n3",
    }.items():
        assert nights.runs(runs_where=test).frame["run"].to_list() == wanted.split(), test
    for test, message in {
        "modell = 'x'": 'Did you mean "model"',
        "model = 'tiny'": "keeps none of 3 runs",
        "n": "not true or false",
        "true; DROP TABLE x": "single expression",
        "run IN (FROM 'x.csv')": "no subquery",
    }.items():
        with pytest.raises(SelpredError, match=message):
            nights.delete("*", runs_where=test)


def test_runs_where_picks_runs_in_every_verb_that_takes_a_glob(nights, cli):
    small = ("--runs-where", "model = 'small'", "--format", "json")
    for verb in ("evaluate", "compare", "curve"):
        result = printed(cli(verb, "n*", "--resamples", 0, *small))
        assert list(result["counts"]["runs"]) == ["n1", "n2"]
    assert printed(cli("export", "out", *small))["counts"]["runs"] == 2
    cli("tag", "*", "seen=yes", *small)
    cli("split", "*", *small)
    cli("delete", "*", *small)
    assert rows(nights, "SELECT run FROM runs") == [("n3",)]


def test_what_was_set_outlasts_another_import_of_the_file_and_reaches_another_store(store):
    file = write("id,correct\n1,1\n2,0\n")
    store.ingest(file, meta="git_commit=wrong")
    other = selpred.open("other.duckdb")
    other.ingest(file, meta="git_commit=wrong")
    with pytest.raises(InputError, match=r"other metadata \(git_commit\)"):
        store.ingest(file, meta="git_commit=right")
    store.set("run", {"git_commit": "right"})
    assert (
        store.ingest(file, meta=["git_commit=wrong", "task=qa"]).frame["action"][0] == "unchanged"
    )
    store.export("out")
    other.ingest("out")
    for one in (store, other):
        assert rows(one, "SELECT git_commit, task FROM runs") == [("right", "qa")]
    other.set("run", "git_commit=third")
    with pytest.raises(InputError, match="--replace"):
        other.ingest("out")


def test_a_renamed_run_keeps_its_calibrators_results_and_reads(store, cli):
    store.ingest(answers(1), run="old")
    store.ingest(answers(2), run="rival")
    store.split("old")
    store.calibrate("chance", "old", feature="confidence", resamples=0)
    before = store.compare("old", "rival", signal="chance", resamples=0, save=True).frame
    assert "already" in cli("rename", "old", "rival", code=1).stderr
    cli("rename", "old", "it's new")
    assert rows(store, "SELECT DISTINCT baseline, run FROM results") == [("it's new", "rival")]
    assert rows(store, "SELECT runs FROM reads WHERE verb = 'compare'") == [
        (["it's new", "rival"],)
    ]
    after = store.compare("it's new", "rival", signal="chance", resamples=0).frame
    assert after["baseline_estimate"].equals(before["baseline_estimate"])
    store.ingest(write("id,truth\ni00000,9\n"), kind="truth", run="it's new")
    assert rows(store, "SELECT DISTINCT stale FROM results") == [(True,)]


@pytest.mark.parametrize("shared", [False, True])
def test_a_renamed_judge_keeps_its_labels(store, shared):
    verdicts = pl.DataFrame({"id": ["p", "q"], "judge": ["PASS", "FAIL"]})
    store.ingest(verdicts, run="old")
    if shared:
        store.ingest(verdicts, run="second", answers="old")
    store.ingest(write("id,label\np,PASS\n"), kind="labels", run="old")
    store.rename("old", "new")
    if not shared:
        assert store.ingest(verdicts, run="new").frame["action"][0] == "unchanged"
        store.ingest(verdicts, run="old")
    labelled = rows(store, "SELECT run FROM labels ORDER BY run")
    assert labelled == [("new",), ("second",)][: 1 + shared]
