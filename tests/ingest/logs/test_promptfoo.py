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

from selpred.errors import UsageError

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
