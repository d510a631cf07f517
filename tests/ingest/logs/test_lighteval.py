import numpy as np
import polars as pl
import pytest
from log_fixtures import PRIVATE, everything_in, read_runs, written
from scipy.special import softmax

from selpred.errors import InputError

TIME = "2026-01-02T03-04-05.678901"
CHOICES = [" a", " bbbb", " cc"]
LOGPROBS, ALONE = -np.random.default_rng(0).uniform(1, 9, (2, 30, 3))
TOKENS = [[1, 2, 3], [4], [5, 6]]


def details(path, rows, task="quiz:law"):
    path.parent.mkdir(parents=True, exist_ok=True)
    doc = {"query": PRIVATE, "choices": CHOICES, "gold_index": 0, "task_name": task}
    records = [
        {"doc": doc | {"id": str(n)}, "metric": metric, "model_response": response}
        for n, (metric, response) in enumerate(rows)
    ]
    pl.DataFrame(records).write_parquet(path)
    return path


@pytest.mark.parametrize(
    "scores",
    [LOGPROBS, LOGPROBS / [1, 4, 2], LOGPROBS / [2, 5, 3], LOGPROBS / [3, 1, 2], LOGPROBS - ALONE],
)
def test_the_confidence_is_normalised_as_the_logged_score_was(tmp_path, scores):
    rows = [
        ({"acc": int(own.argmax() == 0)}, {"logprobs": [*given, *alone], "output_tokens": TOKENS})
        for own, given, alone in zip(scores, LOGPROBS, ALONE, strict=True)
    ]
    (run,) = read_runs(details(tmp_path / "any.parquet", rows))
    assert run.signals["confidence"].to_list() == pytest.approx(softmax(scores, 1).max(1))
    assert "token_msp" not in run.signals
    assert PRIVATE not in everything_in(run)


def test_a_score_that_is_not_the_likeliest_choices_has_no_signal(tmp_path):
    rows = [({"truthfulqa_mc2": 0.4}, {"logprobs": list(given)}) for given in LOGPROBS]
    (run,) = read_runs(details(tmp_path / "any.parquet", rows))
    assert (run.signals.width, run.fields["correct"][0]) == (0, 0.4)


def test_a_generation_has_its_answer_tokens_and_agreement(tmp_path):
    rows = [
        ({"em": 1}, {"text": ["Answer: a", "a", "b"], "input_tokens": [1, 2]}),
        ({"em": 0}, {"text": [" "], "input_tokens": [1]}),
    ]
    (run,) = read_runs(details(tmp_path / "any.parquet", rows))
    assert run.fields["status", "prediction"].rows() == [("answered", "a"), ("abstained", None)]
    assert run.signals["input_tokens", "consistency_agreement"].row(0) == (2, 0.5)


@pytest.mark.parametrize("given", ["", f"results/org/m/results_{TIME}.json", "details"])
def test_subsets_become_one_run_however_the_files_are_named(tmp_path, store, given):
    out = tmp_path / "out"
    for task, scores in (("quiz:law", [1]), ("quiz:art", [0, 0, 0])):
        path = out / f"details/org/m/{TIME}/details_{task}|5_{TIME}.parquet"
        details(path, [({"em": score}, {"text": ["a"]}) for score in scores], task)
    figures = {"quiz:law|5": {"em": 1}, "quiz:art|5": {"em": 0}, "quiz:_average|5": {"em": 0.5}}
    (out / "results/org/m").mkdir(parents=True)
    document = {"config_general": {"model_name": "org/m"}, "results": figures}
    written(out / f"results/org/m/results_{TIME}.json", document)
    store.ingest(out / given)
    query = "SELECT run, model, manifest->>'$.reconciliation.verdict' FROM runs ORDER BY run"
    assert store.sql(query).frame.rows() == [
        (f"results_{TIME}/quiz:art|5", "org/m", "equal"),
        (f"results_{TIME}/quiz:law|5", "org/m", "equal"),
        (f"results_{TIME}/quiz|5", "org/m", "explained"),
    ]


def test_totals_alone_and_the_old_layout_are_refused(tmp_path, store):
    with pytest.raises(InputError, match="only totals"):
        read_runs(written(tmp_path / "r.json", {"config_general": {}, "results": {}}))
    old = {"example": ["q"], "full_prompt": ["q"], "gold_index": [[0]], "metrics": [{"acc": 1}]}
    pl.DataFrame(old).write_parquet(tmp_path / "old.parquet")
    with pytest.raises(InputError, match="not laid out"):
        store.ingest(tmp_path / "old.parquet")
    mapped = store.ingest(tmp_path / "old.parquet", map="correct=metrics.acc")
    assert mapped.frame["answered"].item() == 1


def test_a_details_file_is_scored_with_the_softmax_over_its_choices(shared):
    (path,) = (shared / "field/logs").glob("details_arc_*.parquet")
    (run,), given = read_runs(path), pl.read_parquet(path).unnest("metric", "model_response")
    assert run.fields["correct"].to_list() == given["acc"].to_list()
    expected = softmax(given["logprobs"].to_list(), 1).max(1)
    assert run.signals["confidence"].to_list() == pytest.approx(expected)
    assert "token_msp" not in run.signals
