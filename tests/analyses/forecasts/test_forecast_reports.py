"""Forecasts through evaluate, compare and curve, on synthetic data."""

import numpy as np
import polars as pl
import pytest
import scoringrules
from samples import areas_by_definition, estimates, printed, row, rows
from scipy import stats

from selpred.errors import CheckError, SelpredError, UsageError

REPORT = ["crps", "crps_fair", "nll", "adaptive_ece", "pit_ks", "sharpness", "interval_coverage"]


def gaussians(n=300, shrink=1.0, seed=0):
    """Calibrated forecasts, except that the sd of the region "south" is times `shrink`."""
    random = np.random.default_rng(seed)
    mean, sd = random.normal(0, 3, n), random.uniform(0.5, 1.5, n)
    region = np.array(["east", "north", "south"])[np.arange(n) % 3]
    return pl.DataFrame(
        {
            "id": [f"r{index:04}" for index in range(n)],
            "region": region,
            "mean": mean,
            "sd": sd * np.where(region == "south", shrink, 1),
            "outcome": random.normal(mean, sd),
        }
    )


def ensembles(table, size=20):
    mean, sd = (table[name].to_numpy()[:, None] for name in ("mean", "sd"))
    draws = np.random.default_rng(size).normal(mean, sd, (table.height, size))
    return table.drop("mean", "sd").with_columns(draws=pl.Series(draws.tolist()))


@pytest.mark.parametrize("interval", [0.9, 0.5])
def test_the_gaussian_report_matches_scoringrules_and_scipy(store, interval):
    table = gaussians(shrink=0.5)
    mean, sd, outcome = (table[name].to_numpy() for name in ("mean", "sd", "outcome"))
    found = estimates(store.evaluate(table, interval=interval, resamples=0))
    low, high = stats.norm.interval(interval, mean, sd)
    assert list(found) == REPORT
    del found["adaptive_ece"]
    assert found == pytest.approx(
        {
            "crps": scoringrules.crps_normal(outcome, mean, sd).mean(),
            "crps_fair": scoringrules.crps_normal(outcome, mean, sd).mean(),
            "nll": -stats.norm.logpdf(outcome, mean, sd).mean(),
            "pit_ks": stats.kstest((outcome - mean) / sd, "norm").statistic,
            "sharpness": (high - low).mean(),
            "interval_coverage": ((low <= outcome) & (outcome <= high)).mean(),
        },
        abs=1e-9,
    )


def test_any_interval_of_ragged_ensembles_matches_numpy(store, monkeypatch):
    monkeypatch.setattr("selpred.analyses.common.forecasts._DRAWS_AT_ONCE", 150)
    table = ensembles(gaussians(50))
    draws = [own[: index % 20] for index, own in enumerate(table["draws"].to_list())]
    table = table.with_columns(draws=pl.Series(draws, dtype=pl.List(pl.Float64)))
    result = store.evaluate(table, interval=0.6, where="region <> 'east'", resamples=0)
    kept = table.filter(pl.col("region") != "east", pl.col("draws").list.len() > 0)
    low, high = np.array([np.quantile(own, [0.2, 0.8]) for own in kept["draws"].to_list()]).T
    covered = (low <= kept["outcome"].to_numpy()) & (kept["outcome"].to_numpy() <= high)
    assert estimates(result)["sharpness"] == pytest.approx((high - low).mean())
    assert estimates(result)["interval_coverage"] == pytest.approx(covered.mean())
    assert row(result, metric="crps_fair")["note"] == "leaves out forecasts with a single draw"


def test_the_marginal_predictor_passes_the_pit_diagnostic_and_loses_on_crps(store):
    informed = gaussians(600)
    outcome = informed["outcome"]
    store.ingest(informed, run="informed")
    store.ingest(informed.with_columns(mean=outcome.mean(), sd=outcome.std()), run="marginal")
    report = store.evaluate("marginal", resamples=500)
    assert row(report, metric="pit_ks")["ci_low"] == 0
    assert estimates(report)["adaptive_ece"] < 0.01
    assert report.counts["under_covered"] == []
    difference = row(store.compare("informed", "marginal", resamples=2000), metric="crps")
    assert difference["verdict"] == "worse"
    assert difference["ci_low"] > 1


def test_only_the_overconfident_cohort_is_pointed_out(store, cli):
    store.ingest(gaussians(shrink=0.4), run="model")
    result = store.evaluate("model", by="region", resamples=300)
    flagged = [found["cohort_value"] for found in result.counts["under_covered"]]
    assert flagged == ["south", None]
    south = row(result, metric="interval_coverage", cohort_value="south")
    assert (south["note"], south["n"]) == ("under-covered", 100)
    assert row(result, metric="crps", cohort_value="south")["method"] == "group bootstrap"
    assert "Under-covered" in cli("evaluate", "model", "--by", "region").stdout


def test_a_small_perfect_ensemble_is_not_called_under_covered(store):
    result = store.evaluate(ensembles(gaussians(900), size=4), by="region", resamples=100)
    assert estimates(result)["interval_coverage"] < 0.62
    assert result.counts["under_covered"] == []
    assert row(result, metric="pit_ks")["ci_low"] == 0
    assert any("only about 54%" in note for note in result.assumptions)
    histogram = [found["n"] for found in result._details["pit"]]
    assert sum(histogram) == 900
    assert stats.chisquare(histogram).pvalue > 0.01


@pytest.mark.parametrize("dropped", [[], ["id"]])
def test_shuffling_rows_leaves_the_seeded_pit_unchanged(store, dropped):
    table = ensembles(gaussians(60), size=3).drop(dropped)
    flags = {"by": "region", "resamples": 50}
    first, shuffled = (store.evaluate(t, **flags) for t in (table, table.reverse()))
    assert first.frame.equals(shuffled.frame)
    reseeded = store.evaluate(table, seed=1, **flags)
    assert estimates(reseeded)["pit_ks"] != estimates(first)["pit_ks"]


def test_train_and_dev_groups_are_warned_of_with_counts(store):
    splits = ["train"] * 10 + ["dev"] * 6 + ["test"] * 14
    table = gaussians(30).with_columns(split=pl.Series(splits), group=pl.int_range(30) // 2)
    store.ingest(table, run="model")
    store.ingest(ensembles(table), run="sampled")
    warning = "10 train rows in 5 groups and 6 dev rows in 3 groups"
    for result in (store.evaluate("model"), store.compare("model", "sampled")):
        assert any(warning in note for note in result.assumptions)
        assert result.counts["forecasts"]["model"]["dev_groups"] == 3
    held_out = store.evaluate("model", split="test")
    assert not any("held out" in note for note in held_out.assumptions)


def test_degenerate_forecasts_are_scored_and_counted(cli, cases):
    missing = printed(cli("evaluate", cases / "missing_draw.csv", "--format", "json"))
    found = {r["metric"]: r["estimate"] for r in missing["rows"]}
    assert (found["crps"], found["crps_fair"]) == (2, 1)
    assert missing["counts"]["forecasts"]["missing_draw"]["dropped_draws"] == 1
    point = printed(cli("evaluate", cases / "zero_sd.csv", "--format", "json"))
    found = {r["metric"]: r for r in point["rows"]}
    assert (found["crps"]["estimate"], found["nll"]["estimate"]) == (2, None)
    assert "no spread" in found["nll"]["note"]
    assert point["counts"]["forecasts"]["zero_sd"]["no_spread"] == 1


def test_forecasts_without_outcomes_give_nulls(store):
    result = store.evaluate(gaussians(5).with_columns(outcome=pl.lit(None, pl.Float64)))
    assert result.counts["unscored"] == 5
    assert set(estimates(result).values()) == {None}


def test_nll_is_compared_only_where_both_runs_have_it(store):
    table = gaussians(40)
    store.ingest(table, run="whole")
    store.ingest(table.with_columns(table["sd"].clone().scatter([0, 1], 0.0)), run="points")
    nll = row(store.compare("whole", "points", resamples=50), metric="nll")
    assert (nll["estimate"], nll["n"]) == (0, 38)


def test_width_ranks_crps_on_a_risk_coverage_curve(store):
    table = gaussians(80).with_columns(other_signal=pl.col("mean"))
    store.ingest(table, run="model")
    mean, sd, outcome = (table[name].to_numpy() for name in ("mean", "sd", "outcome"))
    crps = scoringrules.crps_normal(outcome, mean, sd)
    found = estimates(store.evaluate("model", loss="crps", resamples=0))
    assert (found["aurc"], found["augrc"]) == pytest.approx(areas_by_definition(-sd, crps, 80))
    assert store.curve("model", resamples=0).frame["selective_risk"][0] == pytest.approx(
        crps[sd.argmin()]
    )


def test_what_does_not_apply_is_null_or_refused(store):
    store.ingest(gaussians(30), run="model")
    store.ingest(pl.DataFrame({"id": ["a", "b"], "correct": [1, 0]}), run="plain")
    (crps,) = rows(store.evaluate("plain", metric="crps"))
    assert (crps["estimate"], crps["note"]) == (None, "needs forecasts")
    assert not set(REPORT) & set(estimates(store.evaluate("plain", metric="all", resamples=0)))
    assert "accuracy" not in estimates(store.evaluate("model", metric="all", resamples=0))
    with pytest.raises(SelpredError, match="holds no forecasts"):
        store.evaluate("plain", loss="crps")
    with pytest.raises(UsageError, match="--interval 90"):
        store.evaluate("model", interval=90)
    with pytest.raises(CheckError, match="interval_coverage"):
        store.evaluate("model", interval=0.2, require="interval_coverage>=0.6", resamples=0)


def test_an_astronomical_nll_is_explained_and_stays_readable(store, cli):
    table = gaussians(30)
    store.ingest(table.with_columns(table["sd"].clone().scatter(0, 1e-20)), run="model")
    shown = cli("evaluate", "model", "--metric", "nll", "--resamples", 200).stdout
    assert "e+3" in shown
    assert "one forecast makes up most of it" in shown
