"""`items` and `diff`, against rows written out here and against SQL."""

import polars as pl
import pytest
from ingest.tables_support import write
from samples import answers, printed

from selpred.errors import SelpredError, UsageError

# item: the baseline's prediction, truth and status, then the candidate's, and the change.
PAIRS = {
    "1": ("A,A,answered", "B,A,answered", "broke"),
    "2": ("B,A,answered", "A,A,answered", "fixed"),
    "3": ("A,A,answered", ",A,abstained", "refused"),
    "4": (",A,abstained", "B,A,answered", "answered"),
    "5": (",A,error", "A,A,answered", "answered"),
    "6": ("A,A,answered", ",A,error", "failed"),
    "7": (",A,abstained", ",A,error", "failed"),
    "8": ("B,A,answered", "C,A,answered", "other"),
    "9": (",A,error", ",A,abstained", "other"),
    "10": ("A,A,answered", "A,B,answered", "other"),
    "11": ("A,,unscored", "B,,unscored", "other"),
    "12": ("A,A,answered", "A,A,answered", None),
    "13": (",A,error", ",A,error", None),
    "14": ("1,1,answered", "1.0,1.0,answered", None),
}


def test_diff_names_every_kind_of_change_and_no_corrected_truth_as_one(store, cli):
    for side, name in enumerate(("old", "new")):
        lines = [f"{item},{pair[side]}" for item, pair in PAIRS.items()]
        lines.append(f"only_{name},A,A,answered")
        store.ingest(write("\n".join(["id,prediction,truth,status", *lines]), f"{name}.csv"))
    result = store.diff("old", "new")
    wanted = {item: change for item, (*_, change) in PAIRS.items() if change}
    assert dict(result.frame.select("item", "change").rows()) == wanted
    assert result.frame.filter("truths_differ")["item", "truth", "candidate_truth"].rows() == [
        ("10", "A", "B")
    ]
    assert [warning["kind"] for warning in result.warnings].count("truths_differ") == 1
    counts = [result.counts[key] for key in ("pairs", "failed", "baseline_only", "candidate_only")]
    assert counts == [14, 2, 1, 1]
    shown = cli("diff", "old", "new").stdout
    assert all(f"{change} (" in shown for change in wanted.values())


def test_diff_agrees_with_sql_and_keeps_each_rows_own_columns(store):
    tables = {
        run: answers(seed, abstain=0.1).with_columns(
            prompt=pl.format("{}: " + "A long prompt. " * 30, "id"),
            response=pl.format("{} " + f"says {run}. " * 60, "id"),
            change=pl.lit("a tag"),
        )
        for seed, run in enumerate("ab")
    }
    for run, table in tables.items():
        store.ingest(table.sample(fraction=1, shuffle=True, seed=ord(run)), run=run, keep_text=True)
    frame = store.diff("a", "b").frame
    for change, test in {"broke": "> 0", "fixed": "< 0"}.items():
        by_sql = store.sql(f"SELECT item FROM paired('a', 'b') WHERE loss_difference {test}").frame
        assert sorted(frame.filter(change=change)["item"]) == sorted(by_sql["item"]) != []
    assert frame.filter(change="broke")["candidate_confidence"].is_sorted(descending=True)
    assert set(frame["tag_change"]) == {"a tag"}
    for side, run in (("baseline", "a"), ("candidate", "b")):
        own = frame.select(id="item").join(tables[run], on="id", maintain_order="left")
        for name in ("confidence", "noise", "response"):
            assert frame[f"{side}_{name}"].to_list() == own[name].to_list()
        assert frame.select("topic", "prompt").equals(own.select("topic", "prompt"))
    nothing = store.diff("a", "a").frame
    assert nothing.is_empty()
    assert {"prompt", "topic", "candidate_noise"} <= set(nothing.columns)


def test_diff_pairs_repeats_and_puts_the_largest_change_of_a_loss_first(store):
    rows = {"id": ["x", "x", "y", "z"], "repeat": [0, 1, 0, 0]}
    old, new = (
        pl.DataFrame({**rows, "loss": losses})
        for losses in ([1.0, 1.0, 0.1 + 0.2, 5.0], [1.5, 4.0, 0.3, 2.0])
    )
    frame = store.diff(old, new).frame
    assert frame.select("item", "repeat", "change").rows() == [
        ("x", 1, "broke"),
        ("x", 0, "broke"),
        ("z", 0, "fixed"),
    ]


def test_diff_refuses_runs_that_do_not_pair(store):
    for run, dataset in (("a", "one"), ("b", "one"), ("c", "two")):
        store.ingest(answers().with_columns(pl.col("id") + run), run=run, dataset=dataset)
    for runs, message in {
        "ab": "share no row",
        "ac": "different datasets",
        "*": "two runs",
    }.items():
        with pytest.raises(SelpredError, match=message):
            store.diff(*runs)


def test_wrong_lists_the_most_confident_errors_whatever_the_order_of_the_file(store, cli):
    table = answers(abstain=0.2, decimals=1)
    store.ingest(table, run="a")
    store.ingest(table.reverse(), run="b")
    errors = table.filter(pl.col("prediction") != pl.col("truth"))
    wanted = errors.sort("confidence", "id", descending=[True, False])
    assert store.items("a", wrong=True).frame["item"].to_list() == wanted["id"].to_list()
    rows = printed(cli("items", "a", "b", "--wrong", "--top", 5, "--format", "json"))["rows"]
    assert [(r["item"], r["topic"], r["noise"]) for r in rows] == 2 * (
        wanted.head(5).select("id", "topic", "noise").rows()
    )
    by_noise = store.items("a@noise", wrong=True, where="topic = 'law'").frame
    assert by_noise["noise"].to_list() == sorted(errors.filter(topic="law")["noise"], reverse=True)


def test_items_lists_rows_of_any_status_and_signals_with_gaps(store, cli):
    text = "id,correct,entropy,error\n10,0,0.1,\n2,0,,\n3,1,0.05,\n4,,,timeout\n5,0,0.9,\n"
    store.ingest(write(text, "gaps.csv"))
    store.ingest(answers(groups=2), run="other", dataset="other")
    assert store.items("gaps").frame["item"].to_list() == ["2", "3", "4", "5", "10"]
    assert store.items("gaps", wrong=True).frame["item"].to_list() == ["10", "5", "2"]
    both = store.items("*").frame
    assert (both.height, both["entropy"].count(), both["confidence"].count()) == (11, 3, 6)
    assert "error" in cli("items", "*").stdout
    assert "0 of 1 scored" in cli("items", "gaps", "--wrong", "--where", "item = '3'").stdout


def test_the_worst_forecasts_come_first(store):
    table = pl.DataFrame({"id": list("abc"), "mean": 0.0, "sd": [0.1, 1, 2], "outcome": [0, 9, 1]})
    assert store.items(table, wrong=True).frame["item"].to_list() == ["b", "c", "a"]


def test_a_list_of_test_rows_is_a_logged_read(store):
    store.ingest(answers(), run="a")
    store.split("a")
    store.items("a", split="train")
    store.diff("a", "a")
    assert store.sql("SELECT verb FROM reads WHERE verb <> 'sql'").frame.rows() == [("diff",)]


@pytest.mark.parametrize("flags", [{"top": 0}, {"top": 1.5}, {"signal": "all"}])
def test_items_refuses_flags_that_make_no_sense(store, flags):
    with pytest.raises(UsageError):
        store.items(answers(), **flags)
