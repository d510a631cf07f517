"""`--ci`, through the verbs: what each method promises, and when a sample gets a warning."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from samples import answers, row, rows
from scipy import special, stats

METHODS = ["bootstrap", "percentile", "analytic"]


def graded(correct, groups=None, seed=0):
    correct = np.asarray(correct, float)
    frame = pl.DataFrame(
        {
            "id": range(len(correct)),
            "confidence": np.random.default_rng(seed).random(len(correct)),
            "correct": correct,
        }
    )
    return frame if groups is None else frame.with_columns(group=pl.Series(groups))


def kinds(result):
    return [warning["kind"] for warning in result.warnings]


@pytest.fixture
def pair(store):
    store.ingest(answers(1, groups=30, abstain=0.1), run="a")
    store.ingest(answers(2, groups=30, skill=-0.2, abstain=0.1), run="b")
    return store


def test_point_estimates_do_not_depend_on_the_method(pair):
    first, *others = (
        pair.evaluate("a", metric="all", by="topic", ci=ci, resamples=50).frame["estimate"]
        for ci in METHODS
    )
    assert all(first.equals(other) for other in others)


@pytest.mark.parametrize("ci", METHODS)
def test_row_order_threads_and_the_kernel_change_no_bit(store, monkeypatch, ci):
    def compared(order, threads):
        for seed, name in enumerate("ab"):
            frame = answers(seed, groups=30, abstain=0.1, decimals=1)
            store.ingest(frame.sample(fraction=1, shuffle=True, seed=order), run=name, replace=True)
        return store.compare("a", "b", by="topic", ci=ci, resamples=99, threads=threads).frame

    expected = compared(0, 1)
    assert_frame_equal(compared(1, 3), expected, check_exact=True)
    monkeypatch.setenv("SELPRED_KERNEL", "numpy")
    assert_frame_equal(compared(2, 2), expected, check_exact=True)


@pytest.mark.parametrize("ci", ["bootstrap", "analytic"])
@pytest.mark.parametrize("per_group", [1, 3])
def test_a_p_value_and_its_interval_agree_at_every_level(store, ci, per_group):
    for seed, name in enumerate("ab"):
        store.ingest(answers(seed, 45, per_group, skill=1.0 - seed), run=name)
    seen = set()
    for level in (0.3, 0.6, 0.8, 0.95):
        result = store.compare("a", "b", by="topic", level=level, ci=ci, resamples=999)
        for found in result.frame.drop_nulls("ci_low").to_dicts():
            excludes_zero = found["ci_low"] > 0 or found["ci_high"] < 0
            assert excludes_zero == (found["p_value"] <= round(1 - level, 9)), found
            assert found["ci_low"] <= found["estimate"] <= found["ci_high"]
            seen.add(excludes_zero)
    assert seen == {False, True}


def test_an_analytic_mean_has_the_cluster_robust_standard_error(pair):
    frame = answers(1, groups=30, abstain=0.1).drop_nulls("prediction")
    wrong = (frame["prediction"] != frame["truth"]).cast(float).to_numpy()

    def expected(kept):
        clusters = {"groups": frame["group"].rank("dense").to_numpy()[kept]}
        fit = sm.OLS(wrong[kept], np.ones(kept.sum())).fit(cov_type="cluster", cov_kwds=clusters)
        risk, error = fit.params[0], fit.bse[0]
        margin = stats.norm.ppf(0.975) * error / (risk * (1 - risk))
        return pytest.approx(special.expit(special.logit(risk) + np.array([-margin, margin])))

    how = {"signal": "confidence", "ci": "analytic", "resamples": 0}
    found = row(pair.evaluate("a", metric="risk", **how))
    assert [found["ci_low"], found["ci_high"]] == expected(wrong >= 0)
    point = pair.curve("a", **how).frame.row(30, named=True)
    kept = frame["confidence"].to_numpy() >= point["threshold"]
    assert [point["ci_low"], point["ci_high"]] == expected(kept)


def test_a_metric_without_an_influence_function_falls_back_on_the_bootstrap(pair):
    how = {"signal": "confidence", "metric": ["augrc", "risk@0.5"], "resamples": 200}
    analytic, resampled = (rows(pair.evaluate("a", ci=ci, **how)) for ci in METHODS[::-2])
    assert [found["method"] for found in analytic] == ["influence function", "group bootstrap"]
    assert analytic[1] == resampled[1]


def test_a_sample_without_errors_does_not_rule_them_out(store):
    frame = graded(np.ones(120), np.arange(120) // 4)
    for found in rows(store.evaluate(frame, metric=["risk", "aurc", "augrc"])):
        assert found["estimate"] == found["ci_low"] == 0
        assert found["ci_high"] > 0.02


@pytest.mark.parametrize("ci", ["bootstrap", "analytic"])
def test_ece_of_a_calibrated_signal_can_be_zero_and_loses_to_no_constant(store, ci):
    random = np.random.default_rng(0)
    confidence = random.uniform(0.3, 1, 300)
    sharp = graded(random.random(300) < confidence).with_columns(confidence=confidence)
    store.ingest(sharp, run="sharp")
    store.ingest(sharp.with_columns(confidence=0.65), run="flat")
    found = row(store.evaluate("sharp", metric="ece", ci=ci))
    assert found["ci_low"] == 0 < found["estimate"]
    assert row(store.compare("sharp", "flat", metric="ece", ci=ci))["verdict"] == "inconclusive"


def test_ece_whose_gaps_all_have_one_sign_is_a_mean_to_the_influence_function(store):
    groups = np.arange(3000) // 3
    frame = graded(np.arange(3000) % 7 == 0, groups).with_columns(pl.col("confidence") / 2 + 0.5)
    gaps = (frame["confidence"] - frame["correct"]).to_numpy()
    fit = sm.OLS(gaps, np.ones(3000)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    found = row(store.evaluate(frame, metric="ece", ci="analytic", resamples=0))
    assert [found["ci_low"], found["ci_high"]] == pytest.approx(fit.conf_int()[0])


@pytest.mark.parametrize("size", [1, 3, 20])
@pytest.mark.parametrize(("changed", "verdict"), [(5, "inconclusive"), (12, "better")])
def test_a_few_groups_that_change_as_a_whole_count_as_a_few(store, size, changed, verdict):
    groups = np.arange(200).repeat(size)
    # The last rows are odd ones out, so that groups are not mere copies of a row.
    before = (groups % 2) ^ (np.arange(len(groups)) == len(groups) - 1)
    store.ingest(graded(before, groups), run="a")
    store.ingest(graded(before | (groups < 2 * changed), groups), run="b")
    assert row(store.compare("a", "b", metric="accuracy"))["verdict"] == verdict


@pytest.mark.parametrize(
    ("frame", "ci", "expected"),
    [
        (graded(np.arange(300) % 4 > 0), "bootstrap", []),
        (graded(np.arange(400) % 4 > 0), "analytic", []),
        (graded(np.arange(300) > 2), "bootstrap", ["few_errors"]),
        (graded(np.arange(300) > 2), "percentile", ["few_errors"]),
        (graded(np.arange(300) % 10 > 0), "bootstrap", []),
        (graded(np.arange(300) % 10 > 0), "analytic", ["few_errors"]),
        (graded(np.arange(300) % 4 > 0, np.arange(300) // 30), "bootstrap", ["few_groups"]),
        (graded(np.arange(300) % 4 > 0, np.arange(300).clip(0, 99)), "bootstrap", ["few_groups"]),
        (graded(np.arange(400) % 4 > 0, np.arange(400) // 5), "analytic", ["few_groups"]),
    ],
)
def test_a_sample_that_cannot_tell_gets_a_warning(store, frame, ci, expected):
    assert kinds(store.evaluate(frame, metric="auroc", ci=ci, resamples=200)) == expected


@pytest.mark.parametrize(("power", "expected"), [(1, []), (-1, ["skewed_loss"])])
def test_a_loss_that_a_few_rows_carry_gets_a_warning(store, power, expected):
    frame = graded(np.ones(200)).drop("correct").with_columns(loss=np.arange(1.0, 201) ** power)
    assert kinds(store.evaluate(frame, metric="risk", resamples=200)) == expected


RELEASED = json.loads(Path(__file__).with_name("percentile_ff98996.json").read_text())


@pytest.mark.parametrize("call", RELEASED, ids=lambda call: call["verb"])
def test_percentile_gives_the_numbers_of_the_first_release_to_the_last_digit(pair, call):
    result = getattr(pair, call["verb"])(*call["runs"], **call["keywords"], ci="percentile")
    assert result.frame.select(list(call["columns"])).to_dict(as_series=False) == call["columns"]
