"""Truths and grades that come after a run: `--kind truth`, `--append`, and stale results."""

import polars as pl
import pytest
from ingest.tables_support import write
from polars.testing import assert_frame_equal
from samples import answers, estimates

from selpred.errors import InputError, UsageError

HEAD = "id,time,prediction,confidence,truth\n"
DAY1 = HEAD + "1,2026-01-01,A,0.9,A\n2,2026-01-01,B,0.8,\n3,2026-01-02,C,0.7,\n"
LABELLED = HEAD + "2,2026-01-01,B,0.8,B\n"
KEYED = "id,prediction,truth,confidence\nq1,C,{},0.9\nq2,A,A,0.8\n"


def rows(store, query):
    return store.sql(query).frame.rows()


def scores(store, run="live"):
    return rows(
        store,
        f"SELECT status, truth, correct FROM outcomes WHERE run = '{run}' ORDER BY item, repeat",
    )


def give(store, text, **keywords):
    return store.ingest(write(text, "late.csv"), kind="truth", **keywords)


@pytest.fixture
def live(store):
    store.ingest(write(DAY1, "live.csv"))
    return store


def test_late_truths_score_the_rows_and_the_first_file_still_imports(live, cli):
    assert give(live, "id,truth\n2,B\n", dry_run=True).counts["filled"] == 1
    write("id,truth\n2,B\n3,A\n9,A\n4,\n", "late.csv")
    printed = cli("ingest", "late.csv", "--kind", "truth", "--run", "live").output
    assert "skipped 1 row with no outcome" in printed
    assert "skipped 1 row with no truth" in printed
    wanted = [("answered", "A", 1), ("answered", "B", 1), ("answered", "A", 0)]
    assert scores(live) == wanted
    history = "SELECT item, old_status, old_truth, new_truth, source FROM truth_changes ORDER BY 1"
    assert rows(live, history) == [
        ("2", "unscored", None, "B", "late.csv"),
        ("3", "unscored", None, "A", "late.csv"),
    ]
    assert live.ingest("late.csv", kind="truth").counts["filled"] == 0
    for again in ({}, {"append": True}):
        assert live.ingest("live.csv", **again).frame["action"][0] == "unchanged"
    assert (scores(live), len(rows(live, history))) == (wanted, 2)


@pytest.mark.parametrize("how", [{"append": True}, {"kind": "truth"}])
def test_a_row_that_comes_again_with_its_truth_gets_it(live, how):
    assert live.ingest(write(LABELLED), run="live", **how).counts["filled"] == 1
    assert scores(live) == [("answered", "A", 1), ("answered", "B", 1), ("unscored", None, None)]


@pytest.mark.parametrize(
    "row", ["1,2026-01-01,A,0.9,B", "2,2026-01-01,C,0.8,C", "2,2026-01-01,B,0.1,B"]
)
def test_append_changes_nothing_that_is_known(live, row):
    with pytest.raises(InputError, match="--kind truth"):
        live.ingest(write(HEAD + row), run="live", append=True)


def test_replace_warns_of_the_rows_and_late_truths_that_it_drops(live):
    give(live, "id,truth\n3,A\n")
    first, second = live.ingest(write(LABELLED), run="live", replace=True).warnings
    assert first["kind"] == second["kind"] == "rows_dropped"
    assert "2 of the 3 rows" in first["text"]
    assert not live.ingest(write(DAY1), run="live", replace=True).warnings


def test_a_corrected_truth_is_no_regression_and_one_file_mends_both_runs(store):
    store.ingest(write(KEYED.format("D"), "old.csv"), write(KEYED.format("C"), "new.csv"))
    store.ingest(write(KEYED.format("D"), "apart.csv"), dataset="other")
    pairs = "SELECT item, truths_differ, loss_difference FROM paired('new', 'old')"
    assert rows(store, pairs) == [("q1", True, None), ("q2", False, 0)]
    store.evaluate("old", "new", "apart", metric="accuracy", resamples=0, save=True)
    with pytest.raises(UsageError, match="--dataset"):
        give(store, "id,truth\nq1,C\n")
    result = give(store, "id,truth\nq1,C\n", dataset="default")
    assert result.frame.select("run", "corrected", "now_right").rows() == [
        ("new", 0, 0),
        ("old", 1, 1),
    ]
    assert rows(store, pairs) == [("q1", False, 0), ("q2", False, 0)]
    assert scores(store, "apart")[0] == ("answered", "D", 0)
    stale = "SELECT run FROM results WHERE stale"
    assert rows(store, stale) == [("old",)]
    store.evaluate("old", metric="accuracy", resamples=0, save=True)
    store.ingest(write(KEYED.format("B"), "apart.csv"), dataset="other", replace=True)
    assert sorted(rows(store, stale)) == [("apart",), ("old",)]


def test_a_result_that_is_computed_again_and_the_same_is_no_longer_stale(live):
    asked = {"metric": "accuracy", "resamples": 0, "save": True, "where": "item = '1'"}
    live.evaluate("live", **asked)
    assert give(live, "id,truth\n2,B\n").counts["stale"] == 1
    live.evaluate("live", **asked)
    assert rows(live, "SELECT stale FROM results") == [(False,)]


def _ensembles():
    return pl.DataFrame(
        {
            "id": ["a", "b", "c"],
            "draws": [[1.0, 2.0, 4.0], [0.0, 3.0], None],
            "truth": [2.0, 9.0, 1.0],
        }
    )


WHOLE = {
    "labels": lambda: answers(abstain=0.2),
    "numbers": lambda: pl.DataFrame(
        {"id": [1, 2, 3], "prediction": [1.5, 2.25, 0.1], "truth": [1.0, 2.5, 0.7]}
    ),
    "repeats": lambda: pl.DataFrame(
        {
            "id": [1, 1, 2],
            "repeat": [0, 1, 0],
            "prediction": ["a", "b", "NA"],
            "truth": ["a", "a", "NA"],
        }
    ),
    "events": lambda: pl.DataFrame(
        {"id": [1, 2, 3], "probability": [0.9, 0.2, 0.6], "truth": ["yes", "no", "no"]}
    ),
    "gaussians": lambda: pl.DataFrame(
        {"id": [1, 2], "mean": [1.0, 2.0], "sd": [1.0, 0.0], "truth": [0.5, 3.0]}
    ),
    "ensembles": _ensembles,
}


@pytest.mark.parametrize("kind", WHOLE)
def test_late_truths_give_the_run_that_a_whole_file_gives(store, kind):
    whole = WHOLE[kind]()
    bare = whole.with_columns(truth=pl.lit(None, whole["truth"].dtype))
    for name, frame in {"whole": whole, "given": bare, "appended": bare}.items():
        store.ingest(frame, run=name)
    store.ingest(whole.select("id", "truth").unique().reverse(), kind="truth", run="given")
    store.ingest(whole, run="appended", append=True)
    assert store.ingest(whole, run="given").frame["action"][0] == "unchanged"
    for view in ("outcomes", "forecasts"):
        found = store.sql(f"FROM {view} ORDER BY item, repeat").frame
        # An ensemble's mean is summed about its outcome, so its last bits may differ.
        found = found.drop("prediction", strict=False) if kind == "ensembles" else found
        for name in ("given", "appended"):
            late, wanted = (found.filter(run=run).drop("run") for run in (name, "whole"))
            assert_frame_equal(late, wanted, rel_tol=1e-12, abs_tol=1e-12)
    assert store.sql("SELECT DISTINCT default_loss FROM runs").frame.height == 1


def test_grades_come_as_words_and_are_each_of_one_answer(store):
    table = "id,correct,confidence\n1,1,0.9\n2,,0.8\n3,1,0.7\n4,0,0.6\n"
    store.ingest(write(table, "a.csv"), write(table, "b.csv"))
    grades = "ID;is_correct\n1;wrong\n2;half\n3;unscored\n4;\n"
    with pytest.raises(InputError, match=r"line 2: a grade is of one answer"):
        give(store, grades, dataset="default", grade="half=0.5")
    with pytest.raises(InputError, match=r'line 3.*"half" is neither right nor wrong'):
        give(store, grades, run="a")
    give(store, grades, run="a", grade="half=0.5")
    assert [row[2] for row in scores(store, "a")] == [0, 0.5, None, 0]
    give(store, "run,id,correct\na,4,1\nb,1,0\n", dataset="default")
    assert [[row[2] for row in scores(store, run)] for run in "ab"] == [
        [0, 0.5, None, 1],
        [0, None, 1, 0],
    ]


def test_another_graders_answer_is_not_scored_by_equality(store):
    table = "id,prediction,truth,correct\n1,It is Paris.,Paris,1\n2,Rome,Oslo,0\n3,Oslo,Oslo,1\n"
    store.ingest(write(table, "live.csv"))
    with pytest.raises(InputError, match="Add a correct column"):
        give(store, "id,truth\n2,Rome\n1,paris\n")
    assert scores(store)[1] == ("answered", "Oslo", 0)
    give(store, "id,truth,correct\n1,paris,1\n2,Rome,\n3,Bern,\n")
    assert scores(store) == [
        ("answered", "paris", 1),
        ("answered", "Rome", 1),
        ("answered", "Bern", 0),
    ]


def test_a_stated_loss_comes_late_as_a_loss(store):
    store.ingest(write("id,loss\n1,0.5\n2,\n", "live.csv"), map="loss=loss")
    with pytest.raises(InputError, match="Add a loss column"):
        give(store, "id,correct\n2,1\n")
    give(store, "id,loss\n2,1.5\n")
    assert estimates(store.evaluate("live", metric="risk", resamples=0)) == {"risk": 1}


def test_a_run_without_ids_takes_truths_row_by_row(store):
    store.ingest(write("prediction,truth\nA,\nB,\n", "live.csv"))
    with pytest.raises(InputError, match="1 row and no ids"):
        give(store, "truth\nA\n")
    give(store, "truth\nA\nC\n")
    assert scores(store) == [("answered", "A", 1), ("answered", "C", 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,truth\n2,B\n2,C\n", 'line 3: item "2" gets a second value'),
        ("id,answer key\n2,B\n", "--map truth='answer key'"),
        ("qid,truth\n2,B\n", "--map item=qid"),
        ("id,truth\n002,B\n", "007 is not 7"),
        ("id,truth\n2,\n", "every cell is empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_remedy_and_undoes_a_good_one(live, text, message):
    before = scores(live)
    with pytest.raises(InputError, match=message):
        live.ingest(write("id,truth\n3,C\n", "good.csv"), write(text), kind="truth")
    assert scores(live) == before


def test_a_row_with_no_prediction_and_no_truth_counts_alike_in_sql_and_in_evaluate(store):
    store.ingest(write("id,prediction,confidence\n1,A,0.9\n2,B,0.8\n3,,0.1\n", "live.csv"))
    steps = ("", 0, True), ("1,A", 1 / 2, True), ("2,A\n3,A", 2 / 3, False)
    for late, coverage, is_warned in steps:
        if late:
            give(store, f"id,truth\n{late}\n")
        result = store.evaluate("live", metric="coverage", resamples=0)
        by_sql = rows(store, "SELECT coverage FROM selective_summary('live', 'confidence')")
        assert estimates(result)["coverage"] == by_sql[0][0] == pytest.approx(coverage)
        assert any(w["kind"] == "uneven_scoring" for w in result.warnings) == is_warned


def test_a_judges_truths_are_labels_which_make_its_results_stale(store):
    store.ingest(pl.DataFrame({"id": ["p", "q"], "judge": ["PASS", "FAIL"]}), run="judge")
    with pytest.raises(UsageError, match="--kind labels"):
        give(store, "id,truth\np,PASS\n")
    store.ingest(write("id,label\np,PASS\n"), kind="labels", run="judge")
    store.evaluate("judge", metric="accuracy", resamples=0, save=True)
    store.ingest(write("id,label\nq,PASS\n"), kind="labels", run="judge")
    assert rows(store, "SELECT stale FROM results") == [(True,)]
