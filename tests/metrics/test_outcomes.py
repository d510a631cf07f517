"""overall_accuracy, failure_rate and mean:NAME."""

import numpy as np
import polars as pl
import pytest
from samples import answers, estimates, row, rows

import selpred

STATUSES = ["answered"] * 12 + ["abstained"] * 3 + ["error"] * 4 + ["unscored"]
MIXED = pl.DataFrame(
    {
        "id": range(20),
        "status": STATUSES,
        "correct": [1] * 9 + [0] * 3 + [None] * 8,
        "topic": ["art"] * 15 + ["law"] * 5,
        "cost": [1.0] * 14 + [None] + [3.0] * 5,
    }
)


def test_abstentions_and_failures_count_as_no_credit_and_unscored_rows_do_not_count(store):
    result = store.evaluate(MIXED, by="topic")
    found = estimates(result)
    assert (found["accuracy"], found["overall_accuracy"]) == (9 / 12, 9 / 19)
    assert found["failure_rate"] == 4 / 20
    law = estimates(result, cohort_value="law")
    assert (law["accuracy"], law["overall_accuracy"], law["failure_rate"]) == (None, 0, 0.8)


def test_they_are_shown_only_where_they_differ_and_then_for_every_run(store):
    store.ingest(answers(), run="whole")
    store.ingest(answers(abstain=0.2), run="shy")
    extra = {"overall_accuracy", "failure_rate"}
    assert not extra & set(estimates(store.evaluate("whole", resamples=0)))
    both = store.evaluate("whole", "shy", resamples=0)
    for run in ("whole", "shy"):
        assert extra & set(estimates(both, run=run)) == {"overall_accuracy"}


def test_the_mean_of_a_measure_counts_failed_rows_and_says_what_it_left_out(store):
    result = store.evaluate(MIXED, metric="mean:cost")
    found = row(result)
    assert (found["estimate"], found["n"]) == (pytest.approx(29 / 19), 19)
    assert found["ci_low"] < found["estimate"] < found["ci_high"]
    assert "left out 1 row with no value" in found["note"]
    assert result.conclusions == ["Lower is better for mean:cost."]


def test_a_measure_gets_a_paired_verdict_and_a_signal_gets_none(store):
    cost = np.random.default_rng(0).lognormal(size=120)
    store.ingest(answers().with_columns(cost=cost), run="old")
    cheaper = pl.Series(cost - 0.1).scatter([int(cost.argmax())], None)
    store.ingest(answers(1).with_columns(cost=cheaper), run="new")
    result = store.compare("old", "new", metric=["mean:cost", "mean:confidence"], resamples=500)
    found = row(result, metric="mean:cost")
    assert (found["estimate"], found["n"], found["verdict"]) == (pytest.approx(-0.1), 119, "better")
    assert row(result, metric="mean:confidence")["verdict"] is None


def test_a_measure_that_a_run_lacks_is_an_error(store):
    with pytest.raises(selpred.SelpredError, match='has no signal "latency"'):
        store.evaluate(MIXED, metric="mean:latency")


def test_runs_that_fail_on_different_rows_pair_on_overall_accuracy(store):
    store.ingest(MIXED.filter(pl.col("status") != "unscored"), run="flaky")
    store.ingest(pl.DataFrame({"id": range(19), "correct": [1] * 19}), run="steady")
    result = store.compare("steady", "flaky", metric=["overall_accuracy", "failure_rate"])
    assert estimates(result) == pytest.approx(
        {"overall_accuracy": -10 / 19, "failure_rate": 4 / 19}
    )


def test_metrics_keep_the_order_in_which_they_were_named(store):
    names = ["failure_rate", "accuracy", "mean:cost", "overall_accuracy"]
    result = store.evaluate(MIXED, metric=names, by="topic", resamples=0)
    assert result.frame["metric"].to_list() == names * 3
    assert len(rows(result, cohort_value="art")) == 4


def test_bounds_take_every_kind_of_name(store):
    bounds = ["mean:cost <= 2", "pass^1.ci_low>0.1", "failure_rate<0.5"]
    assert not store.evaluate(MIXED, require=bounds).failures
