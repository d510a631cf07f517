"""Reports of forecasts against figures that other programs computed."""

import json

import pytest
from samples import estimates, row

import selpred

FILES = ["gaussian_good", "gaussian_bad", "gaussian_tiny", "ensemble_good", "ensemble_tiny"]


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "oracle/expected_forecasts.json").read_text())


@pytest.fixture(scope="module")
def runs(shared, tmp_path_factory):
    store = selpred.open(tmp_path_factory.mktemp("forecasts") / "store.duckdb")
    for name in FILES:
        store.ingest(shared / f"oracle/{name}.csv", dataset=name if "tiny" in name else "large")
    store.ingest(shared / "oracle/cohorts.json", kind="tags", dataset="large")
    return store


def assert_near(found, low, high):
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(
        (low, high), abs=0.05 * (high - low)
    )


@pytest.mark.parametrize("name", FILES)
def test_the_report_matches_the_oracle(runs, expected, name):
    wanted = expected["files"][f"{name}.csv"]
    keys = sorted({cohort["key"] for cohort in wanted["per_cohort"]})
    # The oracle's intervals are plain percentiles.
    result = runs.evaluate(name, by=keys, ci="percentile")
    overall, aggregate = estimates(result, cohort_key=None), dict(wanted["aggregate"])
    assert row(result, metric="crps", cohort_key=None)["n"] == aggregate.pop("n")
    aggregate["interval_coverage"] = aggregate.pop("coverage")
    # The oracle's pit_ks of an ensemble is on the unseeded PIT.
    extra = "pit_ks" if "gaussian" in name else "crps_fair"
    aggregate[extra] = wanted["not_from_jammi"][extra]
    assert {key: overall[key] for key in aggregate} == pytest.approx(aggregate, abs=1e-9)
    for cohort in wanted["per_cohort"]:
        crps = row(result, metric="crps", cohort_value=cohort["value"])
        assert (crps["n"], crps["estimate"]) == pytest.approx((cohort["n"], cohort["crps"]), 1e-9)
        covered = estimates(result, cohort_value=cohort["value"])["interval_coverage"]
        assert covered == pytest.approx(cohort["coverage"], abs=1e-9)
        if cohort["crps_ci_lower"] is None:
            assert crps["ci_low"] is None
        else:
            assert_near(crps, cohort["crps_ci_lower"], cohort["crps_ci_upper"])


def test_comparisons_are_paired_and_match_the_oracle(runs, expected):
    for wanted in expected["comparisons"]:
        names = (wanted[side].removesuffix(".csv") for side in ("baseline", "treatment"))
        found = row(runs.compare(*names, ci="percentile"), metric="crps")
        assert found["estimate"] == pytest.approx(wanted["delta"], abs=1e-9)
        assert_near(found, *wanted["ci_monte_carlo"])
        assert found["p_value"] == pytest.approx(wanted["p_sign_flip_monte_carlo"], abs=0.004)


def test_the_covid_ensemble_has_the_crps_that_scoringrules_gives(shared, store):
    key = "location,target_type,forecast_date,horizon"
    store.ingest(
        shared / "data/scoringutils/example_sample_continuous.csv.gz",
        run_by="model",
        map={"item": key, "draw": "predicted", "truth": "observed"},
    )
    result = store.evaluate("EuroCOVIDhub-ensemble", by="target_type", resamples=0)
    for cohort, wanted in (("Cases", (19703.06, 19436.12)), ("Deaths", (50.86, 48.66))):
        found = estimates(result, cohort_value=cohort)
        assert (found["crps"], found["crps_fair"]) == pytest.approx(wanted, abs=0.005)


def test_sampl6_has_its_crps_and_its_125_point_forecasts(shared, store):
    columns = ("Molecule ID,receipt_id", "logP (calc)", "logP model uncertainty", "logP (exp)")
    result = store.evaluate(
        shared / "data/sampl6-logp/logP_submission_collection.csv",
        map=dict(zip(("item", "mean", "sd", "truth"), columns, strict=True)),
        drop="*error*,*SEM*",
        by="receipt_id",
        resamples=0,
    )
    assert estimates(result, cohort_value="hmz0n")["crps"] == pytest.approx(0.219718, abs=5e-7)
    assert estimates(result)["interval_coverage"] == pytest.approx(0.629, abs=5e-4)
    assert any("125 forecasts with no spread" in note for note in result.assumptions)
