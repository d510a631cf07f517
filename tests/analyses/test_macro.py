"""--macro, and crossed cohorts."""

import shlex

import numpy as np
import polars as pl
import pytest
from samples import answers, estimates, printed, row, rows

import selpred

METRICS = ["accuracy", "augrc", "auroc", "ece", "prr", "overall_accuracy"]


def suite(seed=0, **settings):
    """Three benchmarks of very different sizes."""
    frame = answers(seed, groups=300, per_group=1, **settings)
    return frame.with_columns(bench=np.repeat(["big", "mid", "small"], [210, 60, 30]))


@pytest.mark.parametrize("ci", ["bootstrap", "percentile", "analytic"])
def test_the_overall_row_is_the_plain_mean_of_the_cohorts(store, ci):
    flags = {"metric": METRICS, "by": "bench", "resamples": 200, "ci": ci}
    pooled = store.evaluate(suite(abstain=0.1), **flags)
    result = store.evaluate(suite(abstain=0.1), macro="bench", **flags)
    cohorts = pooled.frame.drop_nulls("cohort_key")
    for found in rows(result):
        own = cohorts.filter(metric=found["metric"])
        assert found["estimate"] == pytest.approx(own["estimate"].mean())
        assert found["n"] == own["n"].sum()
        assert found["ci_low"] < found["ci_high"]
    assert result.frame.drop_nulls("cohort_key").equals(cohorts)


@pytest.mark.parametrize("ci", ["bootstrap", "analytic"])
def test_the_interval_has_the_stratified_standard_error(store, ci):
    frame = suite().with_columns(correct=pl.col("prediction") == pl.col("truth"))
    parts = frame.group_by("bench").agg(variance=pl.col("correct").cast(float).var() / pl.len())
    found = row(store.evaluate(suite(), metric="accuracy", macro="bench", ci=ci))
    error = (found["ci_high"] - found["ci_low"]) / (2 * 1.96)
    assert error == pytest.approx(parts["variance"].sum() ** 0.5 / 3, rel=0.06)


def test_compare_and_ablate_take_differences_of_macro_averages(store):
    store.ingest(suite(0), run="old")
    store.ingest(suite(1), run="new")
    flags = {"metric": ["accuracy", "augrc"], "macro": "bench", "resamples": 200}
    old, new = (estimates(store.evaluate(run, **flags)) for run in ("old", "new"))
    found = estimates(store.compare("old", "new", **flags))
    assert found == pytest.approx({name: new[name] - old[name] for name in old})
    ablated = row(store.ablate("old", **flags), signal="confidence", metric="augrc")
    assert ablated["candidate_estimate"] == pytest.approx(old["augrc"])


def test_a_run_that_lacks_a_cohort_has_no_macro_average(store):
    store.ingest(suite(), run="whole")
    store.ingest(suite(1).filter(pl.col("bench") != "small"), run="partial")
    flags = {"metric": "accuracy", "macro": "bench", "resamples": 0}
    result = store.evaluate("whole", "partial", **flags)
    assert row(result, run="whole")["estimate"] is not None
    assert row(result, run="partial")["estimate"] is None
    assert "lack of small" in row(result, run="partial")["note"]
    assert row(store.compare("whole", "partial", intersection=True, **flags))["estimate"] is None


def test_a_cohort_of_one_group_leaves_no_interval(store):
    found = row(store.evaluate(suite().head(271), metric="accuracy", macro="bench"))
    assert (found["ci_low"], found["note"]) == (None, "no interval: only 1 group in small")


def test_untagged_rows_are_refused_with_a_flag_that_works(cli):
    suite().with_columns(pl.col("bench").replace("mid", None)).write_csv("suite.csv")
    command = ["evaluate", "suite.csv", "--macro", "bench", "--resamples", 0, "--format", "json"]
    message = " ".join(cli(*command, code=1).stderr.split())
    assert "60 rows without it" in message
    remedy = shlex.split(message[message.index("--where") :].removesuffix("."))
    assert printed(cli(*command, *remedy))["counts"]["rows"] == 240


def test_the_models_of_the_llm_study_have_their_known_macro_accuracy(qa):
    known = {"o3-2025-04-16": 0.94597, "gemini-2.5-pro": 0.94471, "gpt-4o": 0.77720}
    result = qa.evaluate(*known, metric="accuracy", macro="qset", resamples=0)
    assert dict(result.frame.select("run", "estimate").rows()) == pytest.approx(known, abs=5e-6)


def test_crossed_cohorts_are_the_rows_that_share_both_values(store):
    frame = suite().with_columns(level=pl.Series(np.arange(300) % 2 * 8 + 2).cast(str))
    store.ingest(frame, run="run", tag="level")
    result = store.evaluate("run", metric="accuracy", by="level,topic", resamples=0).frame[1:]
    assert set(result["cohort_key"]) == {"level,topic"}
    names = [f"{level},{topic}" for level in (2, 10) for topic in ("art", "law", "math")]
    assert result["cohort_value"].to_list() == names
    own = frame.filter(level="10", topic="law")
    assert result["estimate"][4] == (own["prediction"] == own["truth"]).mean()
    with pytest.raises(selpred.SelpredError, match='no tag "nope"'):
        store.evaluate("run", by="topic,nope")


@pytest.mark.parametrize("verb", ["curve", "ablate", "slices", "gaps"])
def test_other_verbs_take_crossed_cohorts(store, verb):
    result = getattr(store, verb)(suite(), by="bench,topic", resamples=100)
    assert result.counts["answered"] == 300
    if verb != "slices":
        assert "small,law" in result.frame["cohort_value"]


@pytest.mark.parametrize("ci", ["bootstrap", "analytic"])
def test_every_metric_has_a_macro_average_with_an_interval(store, ci):
    metrics = ["all", "risk@0.5", "augrc@0.5", "coverage@0.3", "pass@1", "mean:noise"]
    flags = {"metric": metrics, "macro": "bench", "resamples": 100, "ci": ci}
    runs = suite(0, abstain=0.1), suite(1, abstain=0.2)
    for result in (store.evaluate(runs[0], **flags), store.compare(*runs, **flags)):
        varying = result.frame.filter(pl.col("metric") != "failure_rate")
        assert varying.filter(pl.col("ci_low").is_null())["metric"].to_list() == []
