"""`history`: the order of runs, the changes that it finds, and its gate."""

from datetime import date, timedelta
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from samples import printed

import selpred
from selpred.stats.changes import RunScores


def nights(accuracies, size=400, seed=0, **columns):
    """A run for each accuracy. Items keep their difficulty, and the confidence knows part of it."""
    random = np.random.default_rng(seed)
    hardness = random.normal(size=size)
    tables = []
    for night, accuracy in enumerate(accuracies, start=1):
        latent = 0.8 * hardness + 0.6 * random.normal(size=size)
        table = {
            "name": f"n{night}",
            "id": np.arange(size),
            "topic": np.array(["art", "law"])[np.arange(size) % 2],
            "confidence": 1 / (1 + np.exp(latent + random.normal(size=size) - 1.5)),
            "correct": 1 / (1 + np.exp(-1.702 * latent)) < accuracy,
        }
        tables.append(pl.DataFrame(table).with_columns(night=night))
    return pl.concat(tables).with_columns(**columns)


def ingest(store, table):
    store.ingest(table.drop("night"), run_by="name")


def changes(result, **match):
    frame = result.frame.drop_nulls("change")
    frame = frame.filter(**match) if match else frame.filter(pl.col("cohort_key").is_null())
    return dict(frame.select("position", "change").rows())


NIGHT, ID = pl.col("night"), pl.col("id")
DATED = {
    "date": (pl.lit(date(2026, 1, 1)) + NIGHT * timedelta(days=1)).cast(pl.Date).cast(pl.String),
    "git_commit": "c" + NIGHT.cast(pl.String),
}


def test_several_changes_are_found_with_their_commits(store, cli):
    ingest(store, nights([0.85] * 10 + [0.75] * 10 + [0.9] * 10, **DATED).reverse())
    result = store.history("*")
    assert changes(result) == {11: "worse", 21: "better"}
    assert result.frame["run"].to_list() == [f"n{night}" for night in range(1, 31)]
    assert result.frame.row(10, named=True)["git_commit"] == "c11"
    assert result.counts["changes"][0]["size"] == pytest.approx(-0.1, abs=0.03)
    assert "c10..c11" in result.conclusions[0]
    assert "worse" in cli("history", "*", "--plot", "history.svg", "-o", "history.md").stdout
    assert changes(store.history("*", metric="risk", resamples=0)) == changes(result)


@pytest.mark.parametrize("metric", ["accuracy", "augrc", "ece"])
def test_each_run_has_the_figures_that_evaluate_gives_it(store, metric):
    ingest(store, nights([0.8] * 3, group=ID // 10))
    flags, keys = {"metric": metric, "by": "topic", "resamples": 200}, ["run", "cohort_value"]
    expected = store.evaluate("*", **flags).frame.drop("signal").sort(keys)
    assert store.history("*", **flags).frame[expected.columns].sort(keys).equals(expected)


def test_large_runs_get_analytic_intervals_unless_a_method_is_named(store):
    ingest(store, nights([0.7] * 2, size=1000))
    flags = {"metric": "augrc", "resamples": 200}
    assert set(store.history("*", **flags).frame["method"]) == {"influence function"}
    assert set(store.history("*", ci="bootstrap", **flags).frame["method"]) == {"group bootstrap"}


@pytest.mark.parametrize("metric", ["accuracy", "augrc", "risk@0.8"])
@pytest.mark.parametrize("drop", [0.0, 0.15])
def test_harder_items_that_join_are_no_change_and_hide_none(store, metric, drop):
    table = nights([0.85] * 18 + [0.85 - drop] * 6, size=600)
    joined = table.filter((ID < 300) | (NIGHT > 8))
    ingest(store, joined.with_columns(correct=pl.col("correct") & ((ID < 300) | (ID % 2 == 0))))
    result = store.history("*", metric=metric, resamples=0)
    before, after = result.frame["estimate"][7:9]
    assert abs(after - before) > 0.05
    assert changes(result) == ({19: "worse"} if drop else {})


def test_a_change_in_items_that_joined_later_shows(store):
    table = nights([0.85] * 24, size=600).filter((ID < 200) | (NIGHT > 4))
    broken = (NIGHT > 16) & (ID >= 200) & (ID % 3 == 0)
    ingest(store, table.with_columns(correct=pl.col("correct") & ~broken))
    for metric in ("accuracy", "augrc"):
        assert changes(store.history("*", metric=metric, resamples=0)) == {17: "worse"}


def test_a_change_in_one_cohort_is_placed_there(store):
    broken = (NIGHT > 8) & (ID % 8 == 1)
    ingest(store, nights([0.85] * 16).with_columns(correct=pl.col("correct") & ~broken))
    result = store.history("*", by="topic")
    assert changes(result, cohort_value="law") == {9: "worse"}
    assert changes(result, cohort_value="art") == {}


def test_series_are_followed_apart_in_the_order_of_a_key(store, cli):
    table = nights([0.9, 0.6] * 10, model=pl.when(NIGHT % 2 == 1).then(pl.lit("big")))
    ingest(store, table.with_columns(pl.col("model").fill_null("small")))
    assert any("--series model" in note for note in store.history("*").assumptions)
    result = store.history("*", series="model")
    assert result.frame["series"].to_list() == ["big"] * 10 + ["small"] * 10
    assert changes(result) == {}
    for run, version in (("n1", "1.10.0"), ("n3", "1.9.2")):
        store.set(run, f"version={version}")
    assert store.history("n1", "n3", order="version").frame["run"].to_list() == ["n3", "n1"]
    assert "18 runs without it" in cli("history", "*", "--order", "version", code=1).stderr
    assert "none of these runs has" in cli("history", "*", "--series", "colour", code=1).stderr
    kept = store.history("*", runs_where="model = 'big'", order="run").frame["run"]
    assert kept.to_list() == [f"n{night}" for night in range(1, 20, 2)]


@pytest.mark.parametrize(
    ("accuracies", "fails"),
    [
        ([0.85] * 12, False),
        ([0.85] * 11 + [0.7], True),
        ([0.85] * 9 + [0.7] * 3, True),
        ([0.85] * 9 + [0.6, 0.85, 0.85], False),
        ([0.85] * 9 + [0.4, 0.7, 0.7], True),
        ([0.85] * 10 + [0.7] * 10, False),
        ([0.7] * 11 + [0.85], False),
        ([0.85, 0.5], True),
        ([0.85, 0.85], False),
    ],
)
def test_the_gate_fails_while_a_recent_fall_lasts(store, cli, accuracies, fails):
    ingest(store, nights(accuracies))
    outcome = cli("history", "*", "--check", code=3 if fails else 0)
    assert (f"is worse in n{len(accuracies)}" in outcome.stderr) == fails
    assert "worse" in outcome.stdout or not fails


def test_a_gate_that_can_test_nothing_does_not_pass(store, cli):
    ingest(store, nights([0.8] * 3).with_columns(id=ID + 1000 * (NIGHT // 3)))
    for runs in ("*", "n1"):
        assert "could not be tested" in cli("history", runs, "--check", code=3).stderr


def test_a_run_that_stopped_early_does_not_pass_the_gate(store, cli):
    ingest(store, nights([0.8] * 5).filter((NIGHT < 5) | (ID < 20)))
    assert "scored only 20 rows" in cli("history", "*", "--check", code=3).stderr
    cli("history", "*", "--check", "--answered-only")


def answering(table, **columns):
    labels = {"truth": pl.lit("a"), "prediction": pl.when("correct").then(pl.lit("a"))}
    table = table.with_columns(**labels).with_columns(pl.col("prediction").fill_null("b"))
    return table.with_columns(**columns).drop("correct")


def test_answering_less_does_not_pass_the_gate(store, cli):
    shy = (NIGHT == 10) & (pl.col("confidence") < 0.7)
    ingest(store, answering(nights([0.8] * 10), prediction=pl.when(~shy).then("prediction")))
    assert "overall_accuracy is worse" in cli("history", "*", "--check", code=3).stderr
    for metric in ("accuracy", "augrc"):
        words = ("history", "*", "--check", "--metric", metric, "--resamples", 0)
        assert "coverage is worse" in cli(*words, code=3).stderr
        cli(*words, "--answered-only")


@pytest.mark.parametrize(("outage", "fails"), [(4, False), (10, True)])
def test_only_an_outage_in_the_newest_run_fails_the_gate(store, cli, outage, fails):
    failed = (outage == NIGHT) & (ID < 200)
    table = nights([0.8] * 10, error=pl.when(failed).then(pl.lit("timeout")))
    ingest(store, table.with_columns(correct=pl.when(~failed).then("correct")))
    for flags in ((), ("--metric", "accuracy")):
        outcome = cli("history", "*", "--check", "--format", "json", *flags, code=3 * fails)
        kinds = [warning["kind"] for warning in printed(outcome)["warnings"]]
        assert kinds == ["many_failures" if fails else "earlier_failures"]


def test_a_corrected_answer_key_is_no_regression(store):
    corrected = pl.when((NIGHT > 6) & (ID < 80)).then(pl.lit("c")).otherwise("truth")
    ingest(store, answering(nights([0.85] * 12), truth=corrected))
    result = store.history("*")
    assert result.frame["estimate"][6] < result.frame["estimate"][5] - 0.1
    assert changes(result) == {}
    assert [warning["kind"] for warning in result.warnings] == ["truths_differ"]


def test_runs_that_repeat_exactly_change_only_where_enough_items_do(store):
    flipped = pl.when(NIGHT > 14).then(30).when(NIGHT > 7).then(3).otherwise(0)
    ingest(store, nights([0.8] * 21).with_columns(correct=50 + flipped <= ID))
    assert changes(store.history("*")) == {15: "worse"}


def test_runs_of_other_datasets_or_several_signals_are_refused(store):
    ingest(store, nights([0.8] * 2, other=pl.col("confidence") ** 2))
    with pytest.raises(selpred.SelpredError, match="one signal"):
        store.history("*", signal=["confidence", "other"])
    store.ingest(nights([0.8]).drop("name"), run="apart", dataset="apart")
    with pytest.raises(selpred.SelpredError, match="--series dataset"):
        store.history("*")
    assert store.history("*", series="dataset").frame["position"].to_list() == [1, 1, 2]


def test_a_contrast_is_the_regression_on_items_and_a_step():
    random = np.random.default_rng(0)
    values = np.where(random.random((6, 40)) < 0.7, random.normal(size=(6, 40)), np.nan)
    runs, items = np.nonzero(~np.isnan(values))
    design = np.column_stack([runs >= 2, np.eye(40)[items]])
    expected = np.linalg.lstsq(design, values[runs, items])[0][0]
    scores = RunScores(values.astype(np.float32), np.arange(0, 40, 4))
    assert scores.contrast(range(2), range(2, 6)).size == pytest.approx(expected, rel=1e-5)


def test_two_runs_of_rights_and_wrongs_get_mcnemars_statistic():
    for fixed, broke in permutations((3, 20)):
        before, after = [0] * fixed + [1] * (broke + 50), [1] * fixed + [0] * broke + [1] * 50
        scores = RunScores(np.array([before, after], np.float32), np.arange(73))
        contrast = scores.contrast(range(1), range(1, 2))
        assert contrast.size / contrast.error == pytest.approx((fixed - broke) / 23**0.5)
