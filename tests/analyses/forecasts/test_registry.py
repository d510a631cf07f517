"""Every metric of the registry works in every verb that takes one."""

import numpy as np
import polars as pl
import pytest
from samples import answers

import selpred
from selpred.metrics import registry


def forecasts(seed):
    table = answers().select("id", "group", "topic", "truth")
    draws = np.random.default_rng(seed).normal(table["truth"].to_numpy()[:, None], 1, (120, 8))
    return table.with_columns(draws=pl.Series(draws.tolist()))


def quantiles(seed):
    levels = pl.DataFrame({"quantile_level": [0.05, 0.5, 0.95]})
    table = forecasts(seed).with_columns(confidence=answers(seed)["confidence"])
    centre, spread = pl.col("draws").list.mean(), 3 * (pl.col("quantile_level") - 0.5)
    return table.join(levels, how="cross").with_columns(quantile=centre + spread).drop("draws")


def verdicts(seed):
    return answers(seed).select("id", "group", "topic", judge="prediction", label="truth")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The rows of every metric on every kind of run, as read back from Parquet."""
    folder = tmp_path_factory.mktemp("registry")
    store, frames = selpred.open(folder / "store.duckdb"), []
    flags = {"metric": registry.names(), "by": "topic", "resamples": 50}
    kinds = {"plain": answers, "forecast": forecasts, "quantile": quantiles, "judge": verdicts}
    for kind, make in kinds.items():
        for seed in (1, 2):
            table = make(seed)
            if "confidence" not in table.columns:
                table = table.with_columns(confidence=answers(seed)["confidence"])
            store.ingest(table, run=f"{kind}{seed}", dataset=kind)
        store.evaluate(f"{kind}1", output=folder / "evaluate.parquet", **flags)
        store.compare(f"{kind}1", f"{kind}2", output=folder / "compare.parquet", **flags)
        for verb in ("evaluate", "compare"):
            rows = pl.read_parquet(folder / f"{verb}.parquet")
            frames.append(rows.with_columns(kind=pl.lit(kind), verb=pl.lit(verb)))
    return pl.concat(frames, how="diagonal")


@pytest.mark.parametrize("metric", registry.names())
def test_a_metric_passes_through_evaluate_compare_cohorts_and_parquet(exported, metric):
    rows = exported.filter(metric=metric)
    # Four kinds of run, two verbs, and three cohorts beside the overall row.
    assert rows.height == 4 * 2 * 4
    is_number = pl.col("estimate").is_finite().fill_null(False)
    assert rows.group_by("kind").agg(is_number.all())["estimate"].any()
    assert rows.filter(~is_number)["note"].null_count() == 0
