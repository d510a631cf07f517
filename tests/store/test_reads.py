import duckdb
import polars as pl
import pytest
from samples import answers


@pytest.fixture
def runs(store):
    splits = pl.col("topic").replace({"art": "train", "law": "dev", "math": "test"})
    store.ingest(answers(1).with_columns(split=splits), run="a")
    store.ingest(answers(2), run="b")
    return store


def logged(store):
    return store.sql("SELECT verb, runs FROM reads WHERE verb <> 'sql' ORDER BY time").frame.rows()


def test_each_analysis_that_touches_a_test_row_is_logged_once(runs):
    runs.evaluate("a", split="dev", resamples=0)
    runs.evaluate("a", where="topic <> 'math'", resamples=0)
    assert logged(runs) == []
    runs.evaluate("a", by="topic", resamples=0)
    runs.compare("a", "b", resamples=10)
    runs.curve("b", split="test", resamples=0)
    runs.ablate("b", resamples=10)
    assert logged(runs) == [
        ("evaluate", ["a"]),
        ("compare", ["a", "b"]),
        ("curve", ["b"]),
        ("ablate", ["b"]),
    ]
    assert runs.runs().frame["test_reads"].to_list() == [2, 3]
    assert (
        runs.sql("SELECT filters ->> '$.by[0]' FROM reads WHERE verb = 'evaluate'").frame.item()
        == "topic"
    )


def test_a_stored_run_compared_with_a_file_is_logged_too(runs):
    answers(3).write_csv("new.csv")
    runs.compare("a", "new.csv", resamples=0)
    assert logged(runs) == [("compare", ["a"])]
    assert runs.runs().frame["run"].to_list() == ["a", "b"]


def test_every_query_is_logged_with_its_text(runs):
    runs.sql("SELECT 1")
    assert runs.sql("SELECT filters ->> 'query' FROM reads").frame.item() == "SELECT 1"


def test_a_writer_folds_the_log_in_once_even_after_a_crash_and_a_torn_line(runs):
    log = runs.path.with_name("selpred.duckdb.reads.jsonl")
    runs.evaluate("a", resamples=0)
    with log.open("a") as file:
        file.write('{"read_id": "torn')
    runs.evaluate("b", resamples=0)
    entries = log.read_bytes()
    runs.derive("x", "noise + 1")
    assert not log.exists()
    # As if the writer had died between its commit and removing the log.
    log.write_bytes(entries)
    runs.delete("a")
    with duckdb.connect(runs.path, read_only=True) as client:
        assert client.execute("SELECT runs FROM reads ORDER BY time").fetchall() == [
            (["a"],),
            (["b"],),
        ]


def test_gaps_on_dev_rows_logs_no_read_of_a_stored_baseline(runs):
    runs.gaps(answers(3), baseline="a", by="topic", split="dev", resamples=50)
    assert logged(runs) == []
