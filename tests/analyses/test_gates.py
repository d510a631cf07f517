"""Gates: failures, refusals, open warnings, margins, and what a comparison could detect."""

import inspect
import math

import numpy as np
import polars as pl
import pytest
from samples import answers, estimates, printed, row, rows
from statsmodels.stats.multitest import multipletests

import selpred
from selpred.analyses import catalog

BOUNDS = ["--require", "accuracy>=0.75", "--require", "coverage>=0.99", "--resamples", 0]


def graded(correct, **columns):
    return pl.DataFrame({"id": range(len(correct)), "correct": correct, **columns})


def failing(count, of=100):
    return graded([1] * of, status=["error"] * count + ["answered"] * (of - count))


def kinds(result):
    return [warning["kind"] for warning in result.warnings]


def test_a_gate_fails_when_most_requests_timed_out(cli, shared):
    command = ["evaluate", shared / "field/verdicts/timeouts.csv", "--check", *BOUNDS]
    assert "450 of 500 rows failed" in cli(*command, code=3).stderr
    assert "warning" not in cli(*command, "--answered-only").stderr
    assert "warning" not in cli(*command, "--require", "failure_rate<=0.95").stderr
    cli(*command, "--require", "failure_rate<=0.5", code=3)
    cli(*command, "--require", "failure_rate>=0", code=3)


def test_the_limit_is_more_than_five_percent(store):
    assert not store.evaluate(failing(5), require="accuracy>0.5").warnings
    with pytest.raises(selpred.CheckError, match="many_failures"):
        store.evaluate(failing(6), require="accuracy>0.5")


def test_every_verb_that_can_warn_of_failures_takes_the_flag_that_it_names():
    # These two list failed rows, and so leave none out.
    for verb in catalog.CATALOG.keys() - {"diff", "items"}:
        keywords = inspect.signature(getattr(selpred.Store, verb.replace("-", "_"))).parameters
        assert "answered_only" in keywords or "where" not in keywords, verb


def test_a_candidate_that_keeps_its_accuracy_by_answering_less_fails(cli, shared):
    files = [shared / f"field/verdicts/{name}.csv" for name in ("base", "empty")]
    command = ["compare", *files, "--metric", "accuracy", "--resamples", 200, "--format", "json"]
    accuracy, overall = printed(cli(*command, "--check", code=3))["rows"]
    assert (accuracy["estimate"], overall["metric"]) == (0, "overall_accuracy")
    assert (overall["baseline_estimate"], overall["candidate_estimate"]) == (0.8, 0.48)
    cli(*command, "--check", "--answered-only")
    unchecked = selpred.open().compare(*files, metric="accuracy", resamples=200)
    assert unchecked.frame.height == 1
    assert "answers less" in unchecked.failures[0]


def test_a_candidate_that_refuses_only_what_it_would_get_wrong_passes(store):
    correct = np.arange(200) % 4 > 0
    store.ingest(graded(correct), run="old")
    store.ingest(graded(correct, abstained=~correct), run="new")
    assert not store.compare("old", "new", metric="accuracy", check=True).failures


def test_a_regression_model_that_answers_less_fails_on_coverage(store):
    truth = np.random.default_rng(0).normal(size=100)
    frame = pl.DataFrame({"id": range(100), "truth": truth, "prediction": truth + 0.123})
    store.ingest(frame, run="old")
    store.ingest(frame.with_columns(abstained=pl.col("id") < 40), run="new")
    with pytest.raises(selpred.CheckError, match="worse than old on coverage"):
        store.compare("old", "new", metric="risk", check=True)
    assert not store.compare("old", "new", answered_only=True, check=True).failures


def test_a_doubt_about_the_signal_fails_only_the_gates_that_use_it(store):
    backwards = answers(groups=200, skill=-2)
    result = store.evaluate(backwards, require="accuracy>0.1", resamples=0)
    assert kinds(result) == ["signal_reversed"]
    with pytest.raises(selpred.CheckError, match="signal_reversed"):
        store.evaluate(backwards, require="augrc<1", resamples=0)
    store.evaluate(backwards, require="augrc<1", signal="neg:confidence", resamples=0)
    store.ingest(backwards, run="old")
    store.compare("old", "old", metric="accuracy", check=True, resamples=200)
    with pytest.raises(selpred.CheckError, match="signal_reversed"):
        store.compare("old", "old", check=True, resamples=200)


def test_ablate_recommends_no_measure(store):
    frame = answers(groups=300, skill=3).rename({"confidence": "latency"})
    result = store.ablate(frame, signal=["latency", "noise"], resamples=300)
    assert row(result, signal="latency", metric="augrc")["verdict"] == "better"
    assert result.conclusions[0].endswith("not recommended: latency (a measure).")


def test_a_checked_gate_corrects_over_its_metrics_candidates_and_cohorts(store):
    for seed, run in enumerate("abc"):
        store.ingest(answers(seed), run=run)
    flags = {"metric": ["accuracy", "risk", "auroc", "coverage"], "by": "topic", "resamples": 2000}
    plain, checked = (store.compare(*"abc", check=check, **flags).frame for check in (False, True))
    for frame, metrics in ((plain, ["auroc"]), (checked, ["accuracy", "auroc"])):
        family = frame.filter(pl.col("metric").is_in(metrics))
        expected = multipletests(family["p_value"].to_numpy(), method="holm")[1]
        assert family["p_adjusted"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("size", "lost", "gained", "verdict"),
    [
        (4000, 40, 40, "equivalent"),
        (4000, 40, 200, "non_inferior"),
        (4000, 200, 40, "inferior"),
        (4000, 50, 20, "equivalent"),
        (40, 0, 0, "inconclusive"),
        (200, 6, 4, "inconclusive"),
    ],
)
def test_a_margin_gives_one_of_four_verdicts_and_gates_on_it(store, size, lost, gained, verdict):
    position = np.arange(size)
    store.ingest(graded(position >= gained), run="old")
    store.ingest(graded(position < size - lost), run="new")
    for metric in ("accuracy", "risk"):
        result = store.compare("old", "new", metric=metric, margin=0.02, resamples=1000)
        assert row(result)["margin_verdict"] == verdict
        assert bool(result.failures) == (verdict in ("inferior", "inconclusive"))


@pytest.mark.parametrize(
    "flags", [{"margin": 0}, {"margin": math.nan}, {"margin": 1, "resamples": 0}]
)
def test_a_margin_that_cannot_be_tested_is_refused(store, flags):
    with pytest.raises(selpred.SelpredError, match="--margin"):
        store.compare(answers(), answers(1), **flags)


def test_gemini_flash_has_its_known_bound_against_o3(qa):
    found = row(qa.compare("o3-2025-04-16", "gemini-2.5-flash", metric="accuracy", margin=0.025))
    assert found["estimate"] == pytest.approx(-0.0133, abs=5e-5)
    assert found["margin_low"] == pytest.approx(-0.0192, abs=5e-4)
    assert (found["verdict"], found["margin_verdict"]) == ("worse", "equivalent")


def test_the_detectable_effect_and_the_groups_needed_follow_from_the_groups_spread(store):
    old, new = answers(0, groups=400), answers(1, groups=400)
    gains = [(f["prediction"] == f["truth"]).to_numpy().reshape(400, 3).mean(1) for f in (old, new)]
    expected = 2.8016 * np.std(gains[1] - gains[0], ddof=1) / 20
    result = store.compare(old, new, metric=["accuracy", "ece"], target_effect=0.01, ci="analytic")
    found = row(result, metric="accuracy")
    assert found["detectable_effect"] == pytest.approx(expected, rel=1e-4)
    assert found["groups_needed"] == pytest.approx(400 * (expected / 0.01) ** 2, rel=1e-3)
    assert row(result, metric="ece")["detectable_effect"] is None


def test_planning_is_withheld_under_20_groups(store):
    result = store.compare(answers(0, 19), answers(1, 19), target_effect=0.1, resamples=200)
    assert {found["groups_needed"] for found in rows(result)} == {None}
    assert any("at least 20 groups" in sentence for sentence in result.conclusions)
    assert estimates(result)["accuracy"] is not None


def test_the_pandalm_judges_need_their_known_number_of_prompts(store, shared):
    folder = shared / "data/pandalm"
    for name, column in (("gpt-3.5-turbo", "gpt_result"), ("pandalm-7b", "pandalm_result")):
        flags = {"map": {"item": "idx", "judge": column}, "verdict": {"Tie": 0, "garbage": 0}}
        store.ingest(folder / f"{name}-testset-v1.json", run=name, answers="pairs", **flags)
    store.ingest(folder / "testset-v1.json", kind="labels", map=["item=idx", "group=instruction"])
    found = row(store.compare("*", metric="agreement", target_effect=0.043))
    assert found["detectable_effect"] == pytest.approx(0.072, abs=0.003)
    assert found["groups_needed"] == pytest.approx(474, rel=0.08)


def test_training_rows_that_flatter_a_model_get_a_warning(store):
    position = np.arange(400)
    split = np.where(position < 300, "train", "test")
    fitted = graded((position % 4 > 0) | (position < 300), split=split)
    assert kinds(store.evaluate(fitted, resamples=0)) == ["not_held_out"]
    assert not store.evaluate(fitted, split="test", resamples=0).warnings
    assert not store.evaluate(graded(position % 4 > 0, split=split), resamples=0).warnings
