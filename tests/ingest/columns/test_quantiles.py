import shlex

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from selpred.errors import InputError, SelpredError
from selpred.ingest.columns.forecasts import draw_rows

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def table(levels=LEVELS, n=40, sd=1.0):
    observed = np.random.default_rng(0).normal(size=n)
    rows = [(f"i{i}", t, sd * norm.ppf(t), y) for i, y in enumerate(observed) for t in levels]
    return pl.DataFrame(rows, ["id", "quantile_level", "predicted", "observed"], orient="row")


def figures(store, run, **options):
    return dict(store.evaluate(run, resamples=0, **options).frame["metric", "estimate"].rows())


def stored(store, run):
    query = f"SELECT * EXCLUDE (run) FROM forecasts WHERE run = '{run}' ORDER BY item"
    return store.sql(query).frame


def test_order_names_and_float32_levels_make_no_difference(store, monkeypatch):
    store.ingest(table(), run="plain")
    monkeypatch.setattr(draw_rows, "_ROWS_AT_ONCE", 50)
    other = table().sample(fraction=1, shuffle=True, seed=1).cast({"quantile_level": pl.Float32})
    other.columns = ["id", "tau", "q", "y"]
    store.ingest(other, run="other", map=["quantile_level=tau", "quantile=q", "truth=y"])
    assert stored(store, "plain").equals(stored(store, "other"))
    assert store.compare("plain", "other", resamples=0).frame["estimate"].abs().max() == 0


def test_coverage_is_only_of_intervals_whose_ends_were_given(store):
    store.ingest(table((0.05, 0.1, 0.5, 0.9)), run="a")
    result = store.evaluate("a", resamples=0)
    assert "interval_coverage" not in result.frame["metric"]
    assert "--interval 0.8." in " ".join(result.assumptions)
    found, y = figures(store, "a", interval=0.8), stored(store, "a")["outcome"]
    assert found["interval_coverage"] == pytest.approx((y.abs() <= norm.ppf(0.9)).mean())
    assert found["sharpness"] == pytest.approx(2 * norm.ppf(0.9))
    assert figures(store, "a", metric="crps") == {"crps": None}
    assert figures(store, "a", metric="risk")["risk"] == pytest.approx(found["wis"])


def test_forecasts_that_lack_the_interval_are_not_counted_as_misses(store):
    rows = table(sd=9).filter((pl.col("id") < "i2") | (pl.col("quantile_level") > 0.1))
    store.ingest(rows, run="a")
    result = store.evaluate("a", metric="interval_coverage")
    assert result.frame["estimate", "n"].row(0) == (1, 12)
    assert result.counts["under_covered"] == []


def test_runs_pair_only_on_the_same_levels_and_never_with_crps(store):
    store.ingest(table(), run="five")
    store.ingest(table(LEVELS[1:4]), run="three")
    gaussians = table((0.5,)).select("id", mean="predicted", sd=1.0, outcome="observed")
    store.ingest(gaussians, run="normal")
    for other, words in (("three", "levels"), ("normal", "not comparable")):
        with pytest.raises(SelpredError, match=words):
            store.compare("five", other)
        with pytest.raises(SelpredError, match=words):
            store.sql(f"FROM paired('five', '{other}')")
    medians = store.compare("five", "normal", loss="abs", metric="risk", resamples=0)
    assert medians.frame["estimate"].item() == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.with_columns(-pl.col("predicted")), '"i0" has quantiles that cross'),
        (lambda t: pl.concat([t, t.tail(1)]), '"i39" has the level 0.95 more than once'),
        (lambda t: t.with_columns(pl.col("quantile_level") * 100), "is not a quantile level"),
        (lambda t: t.with_columns(id=pl.int_range(pl.len())), "more than one quantile"),
        (lambda t: t.with_columns(observed=pl.int_range(pl.len())), "the outcome differs"),
        (lambda t: t.with_columns(pl.col("predicted") * 1e308), "too large"),
    ],
)
def test_what_is_no_quantile_forecast_is_refused(store, change, cause):
    with pytest.raises(InputError, match=cause):
        store.ingest(change(table()), run="a")


def test_the_flags_that_refusals_print_work(cli, store):
    table().with_columns(pl.col("quantile_level") * 100).write_csv("percent.csv")
    flag = cli("ingest", "percent.csv", code=1).output.partition("pass ")[2].split("'.")[0] + "'"
    cli("ingest", "percent.csv", *shlex.split(flag))
    table().write_csv("draws.csv")
    output = cli("ingest", "draws.csv", "--map", "draw=predicted", code=1).output
    cli("ingest", "draws.csv", *output.partition("pass ")[2].partition(" in place")[0].split())
    assert stored(store, "percent").equals(stored(store, "draws"))


HUB = """reference_date,target,horizon,location,target_end_date,output_type,output_type_id,value
2026-01-03,inc hosp,1,01,2026-01-10,quantile,0.25,0
2026-01-03,inc hosp,1,01,2026-01-10,quantile,0.5,3
2026-01-03,inc hosp,1,01,2026-01-10,quantile,0.75,6
2026-01-03,inc hosp,1,01,2026-01-10,mean,NA,3.2
2026-01-03,inc hosp,1,01,2026-01-10,sample,s1,4
2026-01-03,inc hosp,1,01,2026-01-10,sample,s2,8
2026-01-03,inc hosp,2,01,2026-01-17,quantile,0.25,1
2026-01-03,inc hosp,2,01,2026-01-17,quantile,0.5,2
2026-01-03,inc hosp,2,01,2026-01-17,quantile,0.75,3
2026-01-03,rate change,1,01,2026-01-10,pmf,large_increase,1
"""
TARGET_DATA = {
    "time series": """date,location,location_name,value,weekly_rate
2026-01-10,01,Alabama,9,0.2
2026-01-10,US,US,900,0.3
""",
    "versions": """as_of,target_end_date,location,observation
2026-01-21,2026-01-10,01,9
2026-01-14,2026-01-10,01,7
""",
    "oracle output": """target,location,target_end_date,output_type,output_type_id,oracle_value
inc hosp,01,2026-01-10,quantile,NA,9
inc hosp,01,2026-01-10,mean,NA,9
inc hosp,01,2026-01-10,pmf,low,0
""",
}


@pytest.mark.parametrize("layout", TARGET_DATA)
def test_a_hubs_files_need_no_flag_but_its_target_data(store, tmp_path, layout):
    (tmp_path / "team.csv").write_text(HUB)
    (tmp_path / "target.csv").write_text(TARGET_DATA[layout])
    result = store.ingest("team.csv", truth="target.csv")
    assert stored(store, "team")["outcome", "wis"].rows() == [(9, 5), (None, None)]
    assert "1 mean, 1 pmf, 2 sample" in " ".join(result.assumptions)
    assert figures(store, "team", where="horizon = '1'", interval=0.5)["interval_coverage"] == 0
    store.ingest("team.csv", truth="target.csv", map="draw=value", run="samples")
    assert stored(store, "samples")["crps"].to_list() == [2]


@pytest.mark.parametrize(
    ("old_layout", "group", "groups"),
    [(False, None, 1), (True, None, 1), (False, "horizon,location", 2), (False, "horizon", 2)],
)
def test_a_forecasts_horizons_are_one_group_unless_another_is_named(
    store, old_layout, group, groups
):
    hub = pl.read_csv(HUB.encode(), infer_schema=False).with_columns(observed=9)
    if old_layout:
        hub = hub.with_columns(target=pl.format("{} wk ahead", "horizon")).drop("horizon")
    store.ingest(hub, run="team", map=[f"group={group}"] if group else [])
    found = store.sql("SELECT count(DISTINCT item), count(DISTINCT group_id) FROM outcomes")
    assert found.frame.row(0) == (2, groups)


@pytest.mark.parametrize("flags", [[], ["draw=value"]])
@pytest.mark.parametrize("gap", ["", "NA"])
def test_a_column_that_does_not_apply_to_a_target_may_be_empty(store, tmp_path, gap, flags):
    header, *rows = HUB.splitlines()
    lines = [f"age,observed,{header}", *(f"{age},9,{row}" for age in (gap, "65+") for row in rows)]
    (tmp_path / "team.csv").write_text("\n".join(lines))
    store.ingest("team.csv", map=flags)
    found = store.sql("SELECT count(*), count(DISTINCT group_id) FROM outcomes").frame
    assert found.row(0) == (2 if flags else 4, 2)


def test_a_hubs_folders_give_a_run_for_each_model_that_takes_new_rounds(store, tmp_path):
    def submit(date):
        for model in ("team-a", "team-b"):
            (folder := tmp_path / "model-output" / model).mkdir(parents=True, exist_ok=True)
            (folder / f"{date}-{model}.csv").write_text(HUB.replace("2026-01-03", date))

    submit("2026-01-03")
    (tmp_path / "target.csv").write_text(TARGET_DATA["time series"])
    store.ingest("model-output", truth="target.csv")
    submit("2026-01-04")
    (tmp_path / "target.csv").write_text(TARGET_DATA["time series"] + "2026-01-17,01,Alabama,2,0")
    store.ingest("model-output", truth="target.csv", append=True)
    assert stored(store, "team-a")["wis"].to_list() == pytest.approx([5, 5, 1 / 3, 1 / 3])
    assert store.sql("FROM paired('team-a', 'team-b')").frame.height == 4


def test_keys_that_a_spreadsheet_changed_are_shown(store, tmp_path):
    (tmp_path / "team.csv").write_text(HUB.replace(",01,", ",1,"))
    (tmp_path / "target.csv").write_text(TARGET_DATA["time series"])
    with pytest.raises(InputError, match=r'"1/2026-01-10" is not among keys such as "01/2026-01'):
        store.ingest("team.csv", truth="target.csv")


def test_the_samples_of_scoringutils_need_no_flag(store):
    rows = [("m", "2026-01-03", h, n, 4.0 * n, 9) for h in (1, 2) for n in (1, 2)]
    columns = ["model", "forecast_date", "horizon", "sample_id", "predicted", "observed"]
    store.ingest(pl.DataFrame(rows, columns, orient="row"), run="hub")
    assert store.sql("SELECT crps FROM forecasts").frame["crps"].to_list() == [2, 2]


def test_observations_that_do_not_say_which_target_they_are_of_are_refused(store, tmp_path):
    rows = [f"1 wk ahead inc {what},US,2026-01-10,quantile,0.5,7" for what in ("case", "death")]
    rows.append("1 wk ahead inc case,US,2026-01-10,point,NA,7")
    header = "target,location,target_end_date,type,quantile,value\n"
    (tmp_path / "target.csv").write_text(TARGET_DATA["time series"])
    (tmp_path / "both.csv").write_text(header + "\n".join(rows))
    with pytest.raises(InputError, match="does not say which"):
        store.ingest("both.csv", truth="target.csv")
    (tmp_path / "cases.csv").write_text(header + "\n".join(rows[::2]))
    store.ingest("cases.csv", truth="target.csv")
    assert stored(store, "cases")["wis"].to_list() == [893]


def test_quantiles_survive_an_export_and_take_more_rows(store, tmp_path, cli):
    store.ingest(table().head(100), run="a")
    store.ingest(table().tail(100), run="a", append=True)
    assert store.ingest(table(), run="a").frame["action"].item() == "unchanged"
    cli("export", "out")
    cli("ingest", "out", "--db", "copy.duckdb")
    import selpred

    copy = selpred.open(tmp_path / "copy.duckdb")
    assert stored(copy, "a").equals(stored(store, "a"))
    assert figures(copy, "a") == figures(store, "a")


def test_small_files_of_quantiles_give_their_figures(store, shared):
    hub, plain = (shared / "field/tables" / f"{n}.csv" for n in ("hub_quantiles", "quantile_level"))
    with pytest.raises(InputError, match="not equally likely draws"):
        store.ingest(hub, map=["draw=value", "truth=observed"])
    store.ingest([hub, plain])
    found = figures(store, "hub_quantiles")
    assert (round(found["sharpness"], 2), found["interval_coverage"]) == (32.9, 0.5)
    rows = pl.read_csv(plain).select(t="quantile_level", u=pl.col("observed") - pl.col("predicted"))
    pinball = np.maximum(rows["t"] * rows["u"], (rows["t"] - 1) * rows["u"])
    assert figures(store, "quantile_level")["wis"] == pytest.approx(2 * pinball.mean())


def test_the_european_hubs_forecasts_give_the_measured_wis(store, shared):
    import scoringrules

    path = shared / "data/scoringutils/example_quantile.csv.gz"
    assert store.ingest(path).frame["answered"].sum() == 887
    expected = {"ensemble": [17943.82383, 41.42249], "baseline": [28483.57465, 159.40387]}
    for model, wis in expected.items():
        found = store.evaluate(f"EuroCOVIDhub-{model}", by="target_type", metric="wis", resamples=0)
        assert found.frame["estimate"].to_list()[1:] == pytest.approx(wis, abs=1e-5)
    rows = pl.read_csv(path).drop_nulls("model")
    given = (rows[name].to_numpy() for name in ("observed", "predicted", "quantile_level"))
    theirs = 2 * scoringrules.quantile_score(*given, backend="numpy").mean()
    assert store.sql("SELECT avg(wis) FROM forecasts").frame.item() == pytest.approx(theirs)
