"""Calibrators, thresholds and policies on every kind of run, and under every spelling of a name."""

import numpy as np
import polars as pl
import pytest
from samples import row

import selpred


def test_a_calibrators_groups_never_certify_it_however_its_name_is_spelled(store, graded):
    store.ingest(graded(), run="run")
    store.calibrate("my_cal", "run", feature="confidence", share=1, resamples=0)
    for name in ("my_cal", "My-Cal", "secondary:my-cal+votes:average"):
        with pytest.raises(selpred.SelpredError, match="never certify it"):
            store.threshold("run", signal=name, max_risk=0.3, resamples=0)


def test_features_and_cohorts_go_by_the_files_own_headers(store, graded):
    frame = graded().rename({"confidence": "Stated Confidence", "topic": "Sub Topic"})
    store.ingest(frame, run="run")
    store.calibrate("cal", "run", feature=["Stated Confidence", "Sub Topic"], resamples=0)
    flags = {"by": "Sub Topic", "per_cohort": True, "resamples": 0, "policy": "p.json"}
    result = store.threshold("run", signal="cal", max_risk=0.3, **flags)
    assert row(result)["verdict"] == "certified"
    assert 0 < store.apply("p.json", frame).counts["accepted"] < frame.height


def test_replacing_a_feature_names_the_calibrators_fitted_on_it(store, graded):
    store.ingest(graded(), run="run")
    store.derive("mix", "confidence + votes")
    store.derive("half", "mix / 2")
    store.calibrate("cal", "run", feature="half", resamples=0)
    notes = store.derive("mix", "-confidence", replace=True).assumptions
    assert "Fitted on the earlier mix, so calibrate again: cal." in notes


@pytest.mark.parametrize(
    "marks",
    [
        {"abstained": [False, True, None]},
        {"abstained": [0, 1, 0]},
        {"Status": ["ok", "Error", None]},
    ],
)
def test_apply_never_accepts_a_row_marked_as_no_answer(store, graded, marks):
    store.threshold(graded(), max_risk=0.3, resamples=0, policy="p.json")
    new = pl.DataFrame({"prediction": ["a", "unsure", "b"], "confidence": [1.0, 1.0, 0.0], **marks})
    result = store.apply("p.json", new)
    assert [result.counts[key] for key in ("accepted", "abstained", "refused")] == [1, 1, 1]
    assert result.frame["prediction"].to_list() == ["a", "unsure", None]


def test_a_judges_policy_refuses_verdicts_and_never_accepts_unknown(store, graded):
    words = {"yes": "PASS", "no": "FAIL"}
    judged = graded().select("id", "confidence", judge=pl.col("prediction").replace(words))
    store.ingest(judged.with_columns(label=pl.lit("PASS")), run="judged")
    store.threshold("judged", max_risk=0.3, resamples=0, policy="p.json")
    new = pl.DataFrame(
        {"prediction": "text", "judge": ["PASS", "unknown", "FAIL"], "confidence": [1.0, 1.0, 0.0]}
    )
    result = store.apply("p.json", new)
    assert result.counts["accepted"] == 1
    assert result.frame["judge"].to_list() == ["PASS", "unknown", None]
    assert result.frame["prediction"].to_list() == ["text"] * 3


@pytest.mark.parametrize("column", ["mean", "draws"])
def test_a_forecasts_policy_needs_a_largest_crps_and_computes_the_width(store, column):
    random = np.random.default_rng(0)
    sd = random.uniform(0.01, 0.2, 2000)
    draws = random.normal(0, sd[:, None], (2000, 20))
    new = pl.DataFrame({"mean": 0.0, "sd": sd} if column == "mean" else {"draws": draws.tolist()})
    store.ingest(new.with_columns(outcome=random.normal(0, sd)), run="run")
    with pytest.raises(selpred.SelpredError, match='"crps" is unbounded'):
        store.threshold("run", max_risk=0.055)
    found = row(store.threshold("run", max_risk=0.055, max_loss=0.7, resamples=0, policy="p.json"))
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    width = 2 * 1.6448536269514722 * sd if column == "mean" else high - low
    refused = width > -found["threshold"] + 1e-12
    assert 0 < refused.sum() < 2000
    assert store.apply("p.json", new).frame[column].is_null().to_list() == refused.tolist()


def test_labels_sampled_by_the_verdict_do_not_flatter_a_threshold(store):
    """FAIL is always right and always labelled. PASS is wrong on 30%, and labelled on 10%."""
    random = np.random.default_rng(0)
    passes = random.random(12_000) < 0.5
    chance = np.where(passes, 0.1, 1.0)
    truly = passes & (random.random(12_000) >= 0.3)
    verdicts = pl.DataFrame(
        {"judge": np.where(passes, "PASS", "FAIL"), "confidence": random.random(12_000)}
    ).with_row_index("id")
    labels = verdicts.select(
        "id", label=pl.Series(np.where(truly, "PASS", "FAIL")), inclusion_prob=chance
    )
    store.ingest(verdicts, run="run")
    store.ingest(labels.filter(random.random(12_000) < chance), kind="labels", run="run")
    # The risk is 15% at any threshold, and 3% among the labelled rows.
    assert row(store.threshold("run", max_risk=0.07, resamples=0))["threshold"] is None
    assert row(store.threshold("run", max_risk=0.25, resamples=0))["risk"] == pytest.approx(
        0.15, abs=0.05
    )


def test_abstentions_without_truth_do_not_dilute_the_expected_guarantee(store, graded):
    place = pl.int_range(pl.len())
    frame = graded().with_columns(
        prediction=pl.when(place % 2 == 0).then("prediction"),
        truth=pl.when(place % 5 == 0).then("truth"),
    )
    store.ingest(frame, run="run")
    flags = {"max_risk": 0.08, "guarantee": "expected", "resamples": 0}
    labelled = store.threshold("run", where="truth IS NOT NULL", **flags)
    assert store.threshold("run", **flags).frame.equals(labelled.frame)
    notes = store.evaluate("run", resamples=0).assumptions
    assert any("coverage counts 1,200 abstentions with no truth" in note for note in notes)


def test_more_labels_are_not_promised_to_a_run_that_never_answers(store, graded):
    silent = graded(200).with_columns(abstained=True)
    found = row(store.threshold(silent, max_risk=0.01, resamples=0))
    assert (found["labels_needed"], found["verdict"]) == (None, "not certifiable")
