import csv
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_fixtures import (
    PRIVATE,
    damaged,
    everything_in,
    garbled,
    is_refused,
    read_runs,
    reordered,
    written,
)

from selpred.errors import InputError, UsageError

MEANINGS = {
    "pass": ("answered", 1),
    "fail": ("answered", 0),
    "error": ("error", None),
    "no assertion": ("unscored", None),
}


def result(test, kind="pass", prompt=0, confidence=0.5, **more):
    success = kind in ("pass", "no assertion")
    return {
        "promptIdx": prompt,
        "repeatGroupId": f"test-{test}",
        "repeatIndex": 0,
        "provider": {"id": f"mock:{prompt}"},
        "prompt": {"raw": PRIVATE, "label": PRIVATE},
        "testCase": {
            "vars": {"q": f"{PRIVATE} {test}"},
            "assert": [] if kind == "no assertion" else [{"type": "equals", "value": PRIVATE}],
            "metadata": {"subject": "law"},
        },
        "response": {
            "output": PRIVATE,
            "logProbs": [math.log(0.5), 0],
            "metadata": {"confidence": confidence},
        },
        "success": success,
        "score": 0.75 if success else 0,
        "namedScores": {"soft": 0.25},
        "failureReason": {"fail": 1, "error": 2}.get(kind, 0),
        "error": None if success else PRIVATE,
        **more,
    }


def export(rows, **metrics):
    prompts = [{"raw": PRIVATE, "metrics": metrics}]
    results = {"prompts": prompts, "results": rows}
    return {"evalId": "e1", "results": results, "config": {"prompts": [PRIVATE]}}


@given(
    st.lists(st.tuples(st.sampled_from(list(MEANINGS)), st.floats(0, 1)), min_size=1, max_size=6),
    st.sampled_from(["json", "reordered", "jsonl", "array"]),
)
def test_the_reader_returns_what_was_written(tmp_path, tests, form):
    rows = [result(n, kind, p, value) for n, (kind, value) in enumerate(tests) for p in (1, 0)]
    document = {"json": export(rows), "reordered": reordered(export(rows))}.get(form, rows)
    runs = read_runs(written(tmp_path / ("r.jsonl" if form == "jsonl" else "r.json"), document))
    assert [run.info.part for run in runs] == ["mock:0", "mock:1"]
    for run in runs:
        assert run.fields["item"].to_list() == [f"test-{n}" for n in range(len(tests))]
        assert run.fields["status", "correct"].rows() == [MEANINGS[kind] for kind, _ in tests]
        assert run.signals["confidence", "token_msp"].rows() == [(v, 0.75) for _, v in tests]
        assert (run.signals.width, run.tags.columns) == (2, ["subject"])
        assert PRIVATE not in everything_in(run)


def test_errors_and_tests_with_no_assertion_explain_a_difference(tmp_path):
    rows = [result(n, kind) for n, kind in enumerate([*MEANINGS, "pass"])]
    document = export(rows, testPassCount=3, testFailCount=1, testErrorCount=1)
    (run,) = read_runs(written(tmp_path / "r.json", document))
    assert "0.6667 here" in run.notes and "pass rate is 0.6000" in run.notes
    assert "1 provider error as 0 and passes 1 test with no assertion, which explains" in run.notes


def test_without_repeat_ids_the_inputs_identify_a_test(tmp_path):
    rows = [result(test, repeatGroupId=None, testIdx=n) for n, test in enumerate("aab")]
    for row in rows:
        del row["repeatIndex"]
    (run,) = read_runs(written(tmp_path / "r.jsonl", rows))
    assert (run.fields["item"].n_unique(), run.fields["repeat"].to_list()) == (2, [0, 1, 0])


def test_only_files_with_the_same_tests_share_a_dataset(tmp_path):
    def dataset(*rows):
        return read_runs(written(tmp_path / "r.jsonl", rows))[0].info.dataset

    assert dataset(result(0), result(1)) == dataset(result(1, "fail", 3), result(0, "fail", 3))
    assert dataset(result(0)) != dataset(result(1, repeatGroupId="test-0"))


def test_scorer_picks_the_overall_or_a_named_score(tmp_path):
    path = written(tmp_path / "r.jsonl", [result(0), result(1, namedScores={})])
    assert read_runs(path, scorer="score")[0].fields["correct"].to_list() == [0.75, 0.75]
    assert read_runs(path, scorer="soft")[0].fields["correct"].to_list() == [0.25, None]
    with pytest.raises(UsageError, match="success, score, soft"):
        read_runs(path, scorer="hard")


@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_damage_gives_our_error_and_no_other(tmp_path, name):
    rows = [result(0), result(0, "fail", repeatIndex=1)]
    document = rows if name == "r.jsonl" else export(rows, testPassCount=1, testFailCount=1)
    path, options = tmp_path / name, [{}, {"scorer": "score", "keep_text": True}]
    refused = sum(
        is_refused(written(path, damaged(document, n)), **options[n % 2]) for n in range(100)
    )
    whole = written(path, document).read_bytes()
    for seed in range(30):
        path.write_bytes(garbled(whole, seed))
        refused += is_refused(path)
    assert refused > 30


@pytest.mark.parametrize("scorer", ["success", "score", "exact", "soft"])
def test_promptfoos_own_files_agree_and_reconcile(shared, scorer):
    whole, lines = (
        read_runs(shared / f"logs/promptfoo/results.{form}", scorer=scorer)
        for form in ("json", "jsonl")
    )
    assert [run.info.part for run in whole] == [f"{p}/prompt_{n}" for p in "AB" for n in (1, 2)]
    for first, second in zip(whole, lines, strict=True):
        assert first.info.manifest["reconciliation"]["verdict"] in ("equal", "explained")
        fields = [run.fields.drop("place").sort("item", "repeat") for run in (first, second)]
        assert fields[0].equals(fields[1])


def test_map_reaches_a_log_through_the_store(store, tmp_path):
    path = written(tmp_path / "r.json", export([result(0), result(1, "fail")]))
    store.ingest(path, map="group=subject")
    assert store.sql("SELECT DISTINCT group_id FROM outcomes").frame.item() == "law"
    with pytest.raises(UsageError, match="--map truth does not apply"):
        store.ingest(path, map="truth=subject")


def test_a_graders_failure_voids_only_the_scores_that_rest_on_it(tmp_path):
    failed = {"pass": False, "assertion": {"metric": "tone"}, "metadata": {"graderError": True}}
    grading = {"componentResults": [{"componentResults": [failed]}]}
    row = result(0, "fail", gradingResult=grading, namedScores={"tone": 0, "soft": 0.25})
    path = written(tmp_path / "r.jsonl", [row])
    credits = [
        read_runs(path, scorer=s)[0].fields["correct"][0] for s in ("success", "tone", "soft")
    ]
    assert credits == [None, None, 0.25]


@pytest.mark.parametrize(
    ("kind", "response", "status", "tags"),
    [
        ("fail", {"output": "No.", "isRefusal": True}, "abstained", {"reason": "refusal"}),
        ("pass", {"output": "No.", "isRefusal": True}, "answered", {"reason": "refusal"}),
        ("fail", {"output": ""}, "abstained", {"reason": "no_response"}),
        ("fail", {"output": "So", "finishReason": "length"}, "answered", {"cut_off": "max_tokens"}),
        ("fail", {"output": "[output stripped]"}, "answered", {}),
    ],
)
def test_refusals_and_cut_off_replies_are_tagged(tmp_path, kind, response, status, tags):
    (run,) = read_runs(written(tmp_path / "r.jsonl", [result(0, kind, response=response)]))
    assert run.fields["status"].item() == status
    assert run.tags.row(0, named=True) == {"subject": "law", **tags}


def test_a_cost_that_the_provider_did_not_give_is_not_zero(tmp_path):
    response = {"output": "A", "tokenUsage": {"prompt": 7}}
    rows = [result(0, response=response, cost=0, latencyMs=250)]
    (run,) = read_runs(written(tmp_path / "r.jsonl", rows))
    assert run.signals.row(0, named=True) == {"input_tokens": 7, "latency_s": 0.25}


def test_without_vars_the_filled_in_prompt_tells_repeats_in_any_order(tmp_path):
    rows = [
        {"promptIdx": p, "testIdx": n, "success": True, "prompt": {"raw": f"{p} {n // 2}"}}
        for p, order in enumerate([(0, 1, 2, 3), (3, 1, 2, 0)])
        for n in order
    ]
    for run in read_runs(written(tmp_path / "r.jsonl", rows)):
        assert sorted(run.fields["item", "repeat"].rows()) == [
            (item, repeat) for item in ("test-0", "test-2") for repeat in (0, 1)
        ]


def test_a_newer_layout_is_refused(tmp_path):
    with pytest.raises(InputError, match="versions up to 3"):
        read_runs(written(tmp_path / "r.json", {"version": 9, "results": [result(0)]}))


OWN_COLUMNS = ["Status", "Score", "Named Scores", "Metric: soft", "Grader Reason", "Comment"]
TABLES = {
    "columns": [
        ["Description", "q", "[a:1] Say {{q}}", *OWN_COLUMNS],
        ["one", "'=1,\n2", "A", "PASS", "0.75", '{"soft":0.25}', "0.25", "All passed", ""],
        ["two", "b", "B", "FAIL", "0.00", '{"soft":0}', "0.00", "Expected A", ""],
        ["three", "c", "", "ERROR", "0.00", "", "", "", ""],
        ["four", "d", "A", "PASS", "1.00", "", "", "No assertions", ""],
        ["five", "e", "A", "FAIL", "0.00", '{"soft":0}', "0.00", "API error: 429", ""],
    ],
    "cells": [
        ["q", "[a:1] Say {{q}}"],
        ["=1,\n2", "[PASS] (0.75, soft: 0.25)\n\nA\n\nPass Reason: All passed"],
        ["b", "[FAIL] (0.00, soft: 0.00)\n\nExpected A\n---\nB\n\nFail Reason: Expected A"],
        ["c", "[ERROR] (0.00)\n\nTimed out"],
        ["d", "[PASS] (1.00)\n\nA\n\nPass Reason: No assertions"],
        ["e", "[FAIL] (0.00, soft: 0.00)\n\nA\n\nFail Reason: API error: 429"],
    ],
}


def csv_of(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.mark.parametrize("layout", TABLES)
@pytest.mark.parametrize("saved", [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_either_csv_gives_the_outcomes_and_items_of_the_json(tmp_path, layout, saved):
    above = [["Nightly run"], []] if saved[0] == ";" else []
    path = csv_of(tmp_path / "r.csv", above + TABLES[layout], *saved)
    (run,) = read_runs(path)
    assert run.info.part == "a:1"
    assert run.fields["status", "prediction", "correct"].rows() == [
        *(("answered", "A", 1), ("answered", "B", 0), ("error", None, None)),
        *[("unscored", "A", None)] * 2,
    ]
    firsts = [read_runs(path, scorer=name)[0].fields["correct"][0] for name in ("score", "soft")]
    assert firsts == [0.75, 0.25]
    row = {"promptIdx": 0, "success": True, "vars": {"q": "=1,\n2"}}
    (same,) = read_runs(written(tmp_path / "r.jsonl", [row]))
    assert same.fields["item", "question"].row(0) == run.fields["item", "question"].row(0)


@pytest.mark.parametrize("layout", TABLES)
def test_a_damaged_csv_gives_our_error_and_no_other(tmp_path, layout):
    path = csv_of(tmp_path / "r.csv", TABLES[layout])
    whole = path.read_bytes()
    path.write_bytes(whole[:-10])
    with pytest.raises(InputError, match=r"r\.csv, line"):
        read_runs(path)
    for seed in range(60):
        path.write_bytes(garbled(whole, seed))
        is_refused(path)


def test_a_table_with_log_lines_in_a_column_is_no_export(store, tmp_path):
    rows = [["id", "correct", "note"], [1, 1, "[INFO] fine"], [2, 0, "[ERROR] timeout"]]
    assert store.ingest(csv_of(tmp_path / "r.csv", rows)).frame["run", "rows"].row(0) == ("r", 2)
