"""pass@K, pass^K and majority."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from samples import estimates, row

import selpred


def attempts(seed=0, items=30, repeats=5):
    random = np.random.default_rng(seed)
    chance = np.repeat(random.random(items), repeats)
    return pl.DataFrame(
        {
            "id": np.repeat(np.arange(items), repeats),
            "repeat": np.tile(np.arange(repeats), items),
            "topic": np.repeat(np.array(["art", "law"])[np.arange(items) % 2], repeats),
            "correct": random.random(items * repeats) < chance,
        }
    )


def per_item(frame):
    return frame.group_by("id").agg("correct")["correct"].to_list()


@pytest.mark.parametrize("k", [1, 2, 5])
def test_they_are_the_mean_over_all_subsets_of_k_repeats(store, k):
    frame = attempts().filter((pl.col("id") > 3) | (pl.col("repeat") < 3))
    found = estimates(store.evaluate(frame, metric=[f"pass@{k}", f"pass^{k}"], resamples=0))
    items = [item for item in per_item(frame) if len(item) >= k]
    for name, test in ((f"pass@{k}", any), (f"pass^{k}", all)):
        by_item = [np.mean([test(drawn) for drawn in combinations(item, k)]) for item in items]
        assert found[name] == pytest.approx(np.mean(by_item))


def test_they_agree_with_inspects_reducers(store):
    from inspect_ai import scorer

    frame = attempts(1)
    found = estimates(store.evaluate(frame, metric=["pass@3", "pass^3"], resamples=0))
    for name, reducer in (("pass@3", scorer.pass_at(3)), ("pass^3", scorer.pass_k(3))):
        scores = [[scorer.Score(value=float(x)) for x in item] for item in per_item(frame)]
        assert found[name] == pytest.approx(np.mean([reducer(item).value for item in scores]))


def test_an_abstention_is_no_pass_and_a_failed_repeat_leaves_the_count(store):
    frame = pl.DataFrame(
        {
            "id": ["a", "a", "a", "b", "b", "b"],
            "repeat": [0, 1, 2] * 2,
            "status": ["answered", "abstained", "error", "answered", "error", "error"],
            "correct": [1, None, None, 1, None, None],
        }
    )
    result = store.evaluate(frame, metric=["pass@2", "pass^2", "pass@1"], resamples=0)
    assert estimates(result) == {"pass@2": 1.0, "pass^2": 0.0, "pass@1": 0.75}
    assert row(result, metric="pass@2")["n"] == 1
    assert "left out 1 item with fewer than 2" in row(result, metric="pass@2")["note"]
    assert result.counts["error"] == 3


def test_too_few_repeats_everywhere_is_an_error(store):
    with pytest.raises(selpred.SelpredError, match="every item has fewer than 6 scored repeats"):
        store.evaluate(attempts(), metric="pass@6")
    for name in ("pass@0", "pass^x", "pass@1.5", "pass@"):
        with pytest.raises(selpred.SelpredError, match="needs a number of repeats"):
            store.evaluate(attempts(), metric=name)


def test_majority_scores_the_commonest_answer_and_ties_share_the_credit(store):
    votes = {"won": "AAB", "lost": "BBA", "tied": "ABC", "silent": "---", "alone": "A--"}
    frame = pl.DataFrame(
        {"id": item, "repeat": n, "prediction": None if vote == "-" else vote, "truth": "A"}
        for item, text in votes.items()
        for n, vote in enumerate(text)
    )
    found = row(store.evaluate(frame, metric="majority", resamples=0))
    assert (found["estimate"], found["n"]) == (pytest.approx((1 + 0 + 1 / 3 + 0 + 1) / 5), 5)


def test_majority_without_the_answers_is_missing_and_says_why(store):
    found = row(store.evaluate(attempts(), metric="majority"))
    assert found["estimate"] is None
    assert "what each repeat answered" in found["note"]


def test_runs_with_different_numbers_of_repeats_pair_by_item(store):
    old, new = attempts(1, repeats=3), attempts(2, repeats=6)
    store.ingest(old, run="old")
    store.ingest(new, run="new")
    flags = {"metric": "pass@2", "by": "topic", "resamples": 200}
    found = store.compare("old", "new", **flags)
    for topic in (None, "art"):
        each = [row(store.evaluate(run, **flags), cohort_value=topic) for run in ("old", "new")]
        difference = row(found, cohort_value=topic)
        assert difference["estimate"] == pytest.approx(each[1]["estimate"] - each[0]["estimate"])
        assert difference["n"] == each[0]["n"] == (15 if topic else 30)


def test_a_cohort_that_splits_an_items_repeats_is_refused(store):
    with pytest.raises(selpred.SelpredError, match="different cohorts of --by repeat"):
        store.evaluate(attempts(), metric="pass@2", by="repeat")


def test_the_eleven_models_as_repeats_give_the_known_figures(store, qa_answers):
    frame = qa_answers.select("id", "correct", repeat=pl.col("llm").rank("dense"))
    found = estimates(store.evaluate(frame, metric=["pass@4", "pass^4"], resamples=0))
    assert found == pytest.approx({"pass@4": 0.9408442, "pass^4": 0.7354140}, abs=5e-8)
