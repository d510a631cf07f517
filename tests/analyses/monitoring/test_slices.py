import numpy as np
import polars as pl
import pytest
from samples import estimates

import selpred


def tagged(extra_risk=0.0, admitted=True, size=4000, seed=0):
    """Synthetic answers. Law in French has the extra risk, which confidence may admit."""
    random = np.random.default_rng(seed)
    topic, language = random.choice(["art", "law", "math"], size), random.choice(["en", "fr"], size)
    planted = extra_risk * ((topic == "law") & (language == "fr"))
    chance = random.uniform(0.7, 1, size)
    return pl.DataFrame(
        {
            "id": np.arange(size),
            "topic": topic,
            "language": language,
            "source": random.choice(list("abcdefgh"), size),
            "confidence": chance - planted * admitted,
            "correct": random.random(size) < chance - planted,
        }
    )


def finds(result):
    return result.frame.select("metric", "cohort_key", "cohort_value").rows()


def test_a_planted_cohort_is_reported_once_and_not_for_each_of_its_parts(store):
    store.ingest(tagged(0.3), run="planted")
    result = store.slices("planted")
    assert finds(result) == [("risk", "language & topic", "fr & law")]
    row = result.frame.row(0, named=True)
    whole = store.evaluate("planted", where=row["where"], metric="risk")
    assert row["ci_low"] < estimates(whole)["risk"] < row["ci_high"]
    assert row["n"] == pytest.approx(whole.frame["n"].item() / 2, rel=0.15)


def test_risk_that_confidence_does_not_admit_is_also_overconfidence(store):
    assert finds(store.slices(tagged(0.3, admitted=False))) == [
        (metric, "language & topic", "fr & law") for metric in ("risk", "overconfidence")
    ]


def test_being_less_underconfident_than_the_rest_is_no_find(store):
    frame = tagged().with_columns(
        pl.col("confidence") - pl.when(topic="law").then(0.1).otherwise(0.5)
    )
    assert finds(store.slices(frame)) == []


def test_noise_passes_the_check_and_a_find_fails_it(cli):
    tagged().write_csv("noise.csv")
    tagged(0.3).write_csv("planted.csv")
    assert "No failing slice" in cli("slices", "noise.csv", "--check").stdout
    failed = cli("slices", "planted.csv", "--check", "-o", "out.md", code=3)
    assert "language=fr, topic=law" in failed.stdout
    assert "check failed: Where \"language\" = 'fr'" in failed.stderr


@pytest.mark.parametrize("without", [[], ["id"]])
def test_row_order_never_matters(store, without):
    frame = tagged(0.3).drop(without)
    assert store.slices(frame).to_dict() == store.slices(frame.reverse()).to_dict()


def test_the_untagged_rows_can_be_a_slice(store):
    frame = tagged(0.3).select(
        "correct",
        kind=pl.when((pl.col("topic") != "law") | (pl.col("language") != "fr")).then("topic"),
    )
    assert store.slices(frame).frame.select("cohort_value", "where").rows() == [
        (None, '"kind" IS NULL')
    ]


def test_one_bad_group_is_no_slice(store):
    frame = tagged().with_columns(group=pl.col("id") // 100)
    frame = frame.with_columns(
        person=pl.format("p{}", "group"), correct=pl.col("correct") & (pl.col("group") > 3)
    )
    assert finds(store.slices(frame)) == []


def test_a_tag_that_restates_the_grade_is_not_searched(store):
    result = store.slices(tagged().with_columns(type_ok_correct="correct"))
    assert finds(result) == []
    assert "look like grades" in " ".join(result.assumptions)


def test_a_signal_that_is_no_probability_is_refused_only_if_named(store):
    frame = tagged(0.3).with_columns(pl.col("confidence") * 5)
    assert [find[0] for find in finds(store.slices(frame))] == ["risk"]
    with pytest.raises(selpred.SelpredError, match="overconfidence needs"):
        store.slices(frame, signal="confidence")


@pytest.mark.parametrize("size", [1, 8])
def test_too_few_rows_to_search_fail_the_check(store, size):
    with pytest.raises(selpred.CheckError, match="no slice could be searched"):
        store.slices(tagged(size=size), check=True)


def test_a_run_without_errors_or_without_tags_is_handled(store):
    assert finds(store.slices(tagged().with_columns(correct=True))) == []
    with pytest.raises(selpred.SelpredError, match="no tag to search"):
        store.slices(tagged().select("correct", "confidence"))
