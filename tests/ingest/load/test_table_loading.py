import errno
import json
import tempfile
from pathlib import Path

import polars as pl
import pytest
from ingest.tables_support import stored, write

from selpred.errors import InputError, UsageError
from selpred.ingest import spool
from selpred.ingest.load import staging, streams

HEADER = "id,group,split,correct,confidence,topic\n"
ROWS = ["a,g,val,1,0.9,x\n", "b,g,,0,0.8,y\n", "c,h,test,1,,y\n"]
RUN = HEADER + "".join(ROWS)
ITEMS = "SELECT item, group_key, split FROM _selpred.items ORDER BY item"


def actions(result):
    return result.frame["action"].to_list()


def test_the_summary_says_what_was_read(store):
    result = store.ingest(write(RUN), drop="topic")
    assert result.frame.rows() == [("run", "default", "added", 3, 3, 0, 0, 0)]
    roles = result.counts["columns"]["run.csv"]
    assert (roles["id"], roles["confidence"], roles["topic"]) == (
        "item",
        "signal",
        "left out (--drop)",
    )


def test_the_same_content_in_any_order_or_format_changes_nothing(store):
    store.ingest(write(RUN))
    before = stored(store, "FROM _selpred.runs")
    assert actions(store.ingest(write(HEADER + "".join(reversed(ROWS))))) == ["unchanged"]
    assert actions(store.ingest(pl.read_csv("run.csv"), run="run", replace=True)) == ["unchanged"]
    assert stored(store, "FROM _selpred.runs") == before


@pytest.mark.parametrize(
    "other",
    [
        RUN.replace("val,1", "val,0"),
        RUN.replace("0.9,x", "0.8,x").replace("0.8,y", "0.9,y"),
        RUN.replace(",x", ",z"),
        # The columns of values stay as they were, and the ids move.
        HEADER + "b,g,val,0,0.9,x\na,g,,1,0.8,y\n" + ROWS[2],
        RUN.replace("1,,y", "1,0,y"),
        RUN.replace("confidence", "margin"),
    ],
)
def test_other_content_needs_replace(store, other):
    store.ingest(write(RUN))
    for dry_run in (True, False):
        with pytest.raises(InputError, match="--replace"):
            store.ingest(write(other), dry_run=dry_run)
    assert actions(store.ingest("run.csv", replace=True)) == ["replaced"]
    assert actions(store.ingest("run.csv")) == ["unchanged"]
    assert stored(store, "SELECT count(*) FROM _selpred.outcomes") == [(3,)]


def test_new_groups_are_other_content(store):
    store.ingest(write("id,correct\na,1\n"))
    with pytest.raises(InputError, match="other groups"):
        store.ingest(write("id,correct,group\na,1,g\n"))


def test_a_dry_run_neither_creates_nor_changes_the_store(store):
    assert actions(store.ingest(write(RUN), dry_run=True)) == ["added"]
    assert [path.name for path in Path().iterdir()] == ["run.csv"]
    store.ingest("run.csv")
    before = store.path.read_bytes()
    store.ingest(write(RUN.replace("a,", "d,"), "second.csv"), dry_run=True)
    with pytest.raises(InputError, match="locked"):
        store.ingest(write("id,split,correct\nb,test,1\n", "third.csv"), dry_run=True)
    assert store.path.read_bytes() == before


def test_one_bad_file_keeps_all_out(store):
    with pytest.raises(InputError, match="two splits"):
        store.ingest(write(RUN), write("id,group,split,correct\nz,g,train,1\n", "bad.csv"))
    assert not store.path.exists()


def test_a_split_spreads_to_its_group_and_later_runs_are_told(store):
    store.ingest(write(RUN))
    store.ingest(write("id,group,correct\nd,h,1\n", "more.csv"))
    assert stored(store, ITEMS) == [
        ("a", "g", "dev"),
        ("b", "g", "dev"),
        ("c", "h", "test"),
        ("d", "h", "test"),
    ]
    notes = store.ingest(write("id,correct\na,1\nq,1\n", "bare.csv")).assumptions
    assert "takes the groups of 1 item and the splits of 1 item" in notes[0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("x,,,0\na,other,,0\n", 'line 3: item "a" already has the group "g", not "other"'),
        ("x,,,0\nc,,train,0\n", 'line 3: item "c" already has the split "test", not "train"'),
        ("x,g,test,0\n", 'line 2: group "g", of item "x", already has the split "dev"'),
        ("x,k,dev,0\ny,k,test,0\n", 'line 3: group "k", of item "y", is in two splits'),
        ("x,k,,0\nx,l,,1\n", 'line 3: item "x" is in two groups'),
    ],
)
def test_groups_and_splits_are_locked(store, rows, cause):
    store.ingest(write(RUN))
    before = stored(store, ITEMS)
    with pytest.raises(InputError, match=cause):
        store.ingest(write("id,group,split,repeat,correct\n" + rows.replace("\n", ",1\n"), "b.csv"))
    assert stored(store, ITEMS) == before
    assert stored(store, "SELECT name FROM _selpred.runs") == [("run",)]


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("group", ["g", "h", "g"], "already has the group"),
        ("split", ["test", "test", "dev"], "split"),
    ],
)
def test_the_same_items_cannot_trade_their_groups_or_splits(store, column, values, cause):
    table = pl.read_csv(write(RUN)).with_columns(split=pl.Series(["dev", "dev", "test"]))
    store.ingest(table, run="first")
    assert actions(store.ingest(table.reverse(), run="second")) == ["added"]
    with pytest.raises(InputError, match=cause):
        store.ingest(table.with_columns(pl.Series(column, values)), run="third")


def test_a_second_run_over_the_same_groups_can_bring_their_splits(store):
    table = pl.read_csv(write(RUN))
    store.ingest(table.drop("split"), run="first")
    store.ingest(table, run="second")
    assert [split for *_, split in stored(store, ITEMS)] == ["dev", "dev", "test"]


def test_run_by_names_runs_and_numbers_rows_within_each(store):
    result = store.ingest(write("model,pred,truth\nm,1,1\nn,0,1\nm,1,0\nn,0,0\n"), run_by="model")
    assert result.frame["dataset"].n_unique() == 1
    assert stored(store, "SELECT name, model FROM _selpred.runs ORDER BY 1") == [
        ("m", "m"),
        ("n", "n"),
    ]
    assert stored(store, "SELECT DISTINCT item FROM _selpred.outcomes ORDER BY 1") == [
        ("0",),
        ("1",),
    ]


def test_unrelated_files_never_pair_by_row_number(store):
    files = ["pred,truth\n1,1\n", "pred,truth\n1,2\n", "correct\n1\n", "correct\n1\n"]
    result = store.ingest([write(text, f"{i}.csv") for i, text in enumerate(files)])
    assert result.frame["dataset"].n_unique() == 4


def test_two_files_cannot_share_a_run(store):
    with pytest.raises(InputError, match="both give a run"):
        store.ingest(write(RUN), write(RUN, "run.tsv"))


def test_the_output_cannot_be_an_input(store, cli):
    cli("ingest", write(RUN), "-o", "run.csv", code=1)
    assert Path("run.csv").read_text() == RUN
    assert not store.path.exists()


@pytest.fixture
def tiny_buffers(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(staging, "_KEYS_AT_ONCE", 100)
    monkeypatch.setattr(streams, "_BATCH_ROWS", 64)


def test_a_spool_on_disk_loads_every_value_in_its_place(store, tiny_buffers):
    frame = pl.select(n=pl.int_range(1000)).select(
        id="an id that is long " + (pl.col("n") // 2).cast(pl.String),
        model=pl.col("n") % 2,
        correct=pl.col("n") % 3 == 0,
        x="n",
    )
    store.ingest(frame, run_by="model")
    sql = "SELECT item, run::INT, value::INT FROM signals ORDER BY value"
    assert stored(store, sql) == frame.drop("correct").rows()
    assert actions(store.ingest(frame.reverse(), run_by="model")) == ["unchanged"] * 2
    with pytest.raises(InputError, match="row 1001"):
        store.ingest(pl.concat([frame, frame[77]]), run_by="model")


def test_a_full_scratch_disk_is_a_clear_error(store, tiny_buffers, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(InputError, match="No space left"):
        store.ingest(pl.DataFrame({"correct": [1] * 1000}))
    assert not store.path.exists()


def test_tags_can_be_set_changed_and_removed(store):
    sql = "SELECT item, key, value FROM _selpred.item_tags ORDER BY 1, 2"
    store.ingest(write(RUN))
    cohorts = {"a": {"region": "emea", "tier": 1}, "b": {"region": "apac"}, "zz": {"region": "x"}}
    result = store.ingest(write(json.dumps(cohorts), "tags.json"), kind="tags")
    assert result.counts["unmatched"] == 1
    assert stored(store, sql) == [
        ("a", "region", "emea"),
        ("a", "tier", "1"),
        ("b", "region", "apac"),
    ]
    assert store.ingest("tags.json", kind="tags").frame["changed"].sum() == 0
    store.ingest(
        write("id,key,value\na,region,amer\nb,region,\n", "t.csv"), kind="tags", dry_run=True
    )
    assert len(stored(store, sql)) == 3
    store.ingest("t.csv", kind="tags")
    assert stored(store, sql) == [("a", "region", "amer"), ("a", "tier", "1")]


def test_tag_files_respect_locks_and_need_one_dataset(store):
    store.ingest(write(RUN))
    with pytest.raises(InputError, match=r"line 2: .* already has the split"):
        store.ingest(write("id,split\nc,dev\n", "t.csv"), kind="tags")
    with pytest.raises(InputError, match="none of its ids"):
        store.ingest(write("id,x\nq,1\n", "t.csv"), kind="tags")
    store.ingest("run.csv", run="other", dataset="second")
    with pytest.raises(UsageError, match="--dataset"):
        store.ingest(write("id,x\na,1\n", "t.csv"), kind="tags")
    assert store.ingest("t.csv", kind="tags", run="other").frame.rows() == [("second", "x", 1, 1)]


def test_label_errors_pairs_with_the_reliability_diagrams(store, shared):
    folder = shared / "data" / "label-errors"
    labels = folder / "cifar10_test_set_original_labels.npy"
    store.ingest(folder / "cifar10_test_set_pyx.npy", truth=labels, run="pyx")
    store.ingest(shared / "data" / "reliability-diagrams")
    sql = "SELECT avg(correct) FROM outcomes WHERE run = 'pyx'"
    assert stored(store, sql) == [(pytest.approx(0.9294),)]
    assert stored(store, "SELECT count(*) FROM _selpred.runs GROUP BY dataset_id") == [(3,)]


def test_the_real_llm_answers_divide_into_eleven_runs(store, shared):
    file = shared / "data" / "llm-confidence" / "llm-confidence-correct.csv.gz"
    counts = store.ingest(file, run_by="llm", map="item=qset,question_id").counts
    assert (counts["runs"], counts["answered"]) == (11, 72_185)
