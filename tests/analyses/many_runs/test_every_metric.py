"""Every metric of the registry works in `rank` and `history`, or is refused with the reason."""

import numpy as np
import polars as pl
import pytest
from samples import answers

import selpred
from selpred.metrics import forecasts, registry

WITH_PARAMETER = ["aurc@0.5", "risk@0.5", "coverage@0.3", "pass@2", "pass^2", "majority"]
OF_FORECASTS = [metric.name for metric in forecasts.METRICS]
NAMES = [*registry.names(), *WITH_PARAMETER, "mean:cost", "mean:noise", "corrected_rate"]


def graded(seed):
    """Three repeats of each item, with abstentions, a few failures, and costs with gaps."""
    row = pl.int_range(pl.len())
    return answers(seed, groups=30, abstain=0.1 * (seed % 2)).with_columns(
        id="group",
        repeat=row % 3,
        truth=pl.col("truth").first().over("group"),
        cost=pl.when(row != seed).then(pl.col("noise") + seed),
        error=pl.when(row == 50).then(pl.lit("timeout")),
    )


def forecast(seed):
    truth, noise = np.random.default_rng(9).normal(size=60), np.random.default_rng(seed).random(60)
    columns = {"id": range(60), "truth": truth, "mean": truth * noise, "sd": noise + 0.5 + seed}
    return pl.DataFrame(columns).with_columns(topic=pl.format("t{}", pl.col("id") % 2))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    store = selpred.open(tmp_path_factory.mktemp("metrics") / "store.duckdb")
    for name, make in (("graded", graded), ("forecast", forecast)):
        tables = [make(seed).with_columns(name=pl.lit(f"{name}{seed}")) for seed in range(3)]
        store.ingest(pl.concat(tables), run_by="name", dataset=name)
    return store


@pytest.mark.parametrize("name", dict.fromkeys(NAMES))
def test_a_metric_has_the_values_of_evaluate_or_is_refused(runs, name):
    pattern = "forecast*" if name in OF_FORECASTS else "graded*"
    flags = {"metric": name, "resamples": 50}
    try:
        expected = runs.evaluate(pattern, **flags).frame["estimate"]
    except selpred.SelpredError:
        expected = pl.Series([None])
    if not expected.count():
        for verb in (runs.rank, runs.history):
            with pytest.raises(selpred.SelpredError, match=r"no run has the metric|judge"):
                verb(pattern, **flags)
        return
    assert runs.history(pattern, **flags).frame["estimate"].equals(expected)
    metric = registry.MetricChoice().get(name)
    if not metric.better or metric.direct or name == "mean:noise":
        with pytest.raises(selpred.UsageError, match="ranks nothing"):
            runs.rank(pattern, **flags)
        return
    found = runs.rank(pattern, **flags).frame.sort("run")
    # Only the costs are on fewer rows: those that have one in every run.
    tolerance = 0.02 if name == "mean:cost" else 1e-12
    assert found["estimate"].to_list() == pytest.approx(expected.to_list(), abs=tolerance)
    assert found["rank"].is_between(found["rank_low"], found["rank_high"]).all()


@pytest.mark.parametrize("ci", ["bootstrap", "analytic"])
@pytest.mark.parametrize("name", ["accuracy", "augrc", "ece", "pass@2"])
def test_macro_averages_and_crossed_cohorts_are_those_of_evaluate(runs, name, ci):
    flags = {"metric": name, "macro": "topic", "by": "topic,truth", "resamples": 50, "ci": ci}
    keys = ["run", "cohort_value"]
    scored = pl.col("n") > 0
    expected = runs.evaluate("graded[02]", **flags).frame.filter(scored).sort(keys)
    expected = expected.drop("signal", "note")
    for verb in (runs.rank, runs.history):
        found = verb("graded[02]", **flags).frame.filter(scored)
        assert found[expected.columns].sort(keys).equals(expected)
