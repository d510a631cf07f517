import json

import numpy as np
import polars as pl
import pytest
from ingest.tables_support import refusal, stored, write

from selpred.errors import InputError, UsageError
from selpred.ingest.columns.forecasts import draw_rows


def ensembles(n=40):
    random = np.random.default_rng(3)
    draws = [random.normal(size=size).round(4).tolist() for size in random.integers(2, 12, n)]
    return pl.DataFrame({"id": [f"r{i}" for i in range(n)], "draws": draws, "outcome": 0.25})


def notes(result):
    return " ".join(result.assumptions)


@pytest.mark.parametrize("rows_at_once", [10, 10_000])
def test_every_shape_of_an_ensemble_is_the_same_run(store, monkeypatch, rows_at_once):
    monkeypatch.setattr(draw_rows, "_ROWS_AT_ONCE", rows_at_once)
    lists = ensembles()
    lists.write_parquet("lists.parquet")
    lists.write_ndjson("lists.jsonl")
    texts = pl.Series([json.dumps(draws) for draws in lists["draws"].to_list()])
    lists.with_columns(draws=texts).write_csv("arrays.csv")
    lists.with_columns(draws=texts.str.replace_all(",", "")).write_csv("numpy.csv")
    rows = (
        lists.explode("draws").with_row_index("sample_id").sample(fraction=1, shuffle=True, seed=1)
    )
    rows.write_csv("plural.csv")
    rows.rename({"draws": "draw"}).write_csv("rows.csv")
    store.ingest("lists.parquet", run="a")
    for name in ("lists.jsonl", "arrays.csv", "numpy.csv", "plural.csv", "rows.csv"):
        assert store.ingest(name, run="a").frame["action"].to_list() == ["unchanged"]
    found = dict(stored(store, "SELECT item, draws FROM forecasts"))
    assert found == {item: sorted(draws) for item, draws, _ in lists.rows()}


def test_a_column_per_draw_is_an_ensemble(store):
    store.ingest(write("id,m1,m2,m3,outcome\na,6,2,,7\n"), map="draws=m*")
    assert stored(store, "SELECT draws, crps FROM forecasts") == [([2, 6], 2)]


def test_other_draws_with_the_same_scores_are_another_run(store):
    store.ingest(write('id,draws\na,"[-3,-1,0,0,4]"\n'))
    with pytest.raises(InputError, match="--replace"):
        store.ingest(write('id,draws\na,"[-3,-1,0,0,4,null]"\n'))


def test_a_missing_draw_is_dropped_and_counted(store, cases):
    assert "dropped 1 missing draw" in notes(store.ingest(cases / "missing_draw.csv"))
    sql = "SELECT crps, crps_fair, n_draws, dropped_draws, pit, covered FROM forecasts"
    assert stored(store, sql) == [(2, 1, 2, 1, 1, False)]


def test_zero_sd_gives_the_absolute_error_and_a_null_nll(store, cases):
    assert "1 forecast with zero uncertainty" in notes(store.ingest(cases / "zero_sd.csv"))
    assert stored(store, "SELECT crps, nll, width FROM forecasts") == [(2, None, 0)]
    assert stored(store, "SELECT loss, prediction, truth FROM outcomes") == [(2, "1", "3")]
    assert stored(store, "SELECT signal, value FROM signals") == [("neg_width", 0)]


@pytest.mark.parametrize(
    "content",
    [
        "id,mean,sd,outcome\na,1,1,\nb,,1,2\nc,1,NA,2\n",
        'id,draws,outcome\na,"[1,2]",\nb,[],2\nc,"[null, NaN]",2\n',
        "id,draw,outcome\na,1.5,\nb,,2\nc,NA,2\n",
    ],
)
def test_a_record_with_no_outcome_or_no_forecast_is_unscored(store, content):
    said = notes(store.ingest(write(content)))
    assert "2 forecasts left unscored for lack of a mean" in said
    assert "1 forecast left unscored for lack of an outcome" in said
    sql = "SELECT status, loss, crps, pit, covered FROM outcomes JOIN forecasts USING (item)"
    assert stored(store, sql) == [("unscored", None, None, None, None)] * 3


def test_a_stated_status_leaves_a_forecast_without_scores(store):
    store.ingest(write("id,mean,sd,outcome,status\na,1,1,1,error\nb,1,0,3,ok\n"))
    sql = "SELECT status, crps FROM outcomes JOIN forecasts USING (item) ORDER BY item"
    assert stored(store, sql) == [("error", None), ("answered", 2)]


def test_rows_with_only_an_outcome_are_skipped_and_counted(store):
    file = write("model,id,draw,outcome\n,x,,5\nm,a,2.5,7\nNA,NA,NA,6\nm,a,6,7\n")
    result = store.ingest(file, run_by="model")
    assert result.frame.select("run", "rows").rows() == [("m", 1)]
    assert "skipped 2 rows" in notes(result)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,mean,sd,outcome\na,1,1,1\nb,1,-2,1\n", 'line 3, column "sd": "-2" is negative'),
        ("id,mean,sd,outcome\na,inf,1,1\n", 'line 2, column "mean": "inf" is infinite'),
        ("id,mean,sd,outcome\na,1,1,high\n", 'column "outcome": "high" is not a number'),
        ("id,mean,sd,outcome\na,0,1e-300,1\n", "line 2: the forecast's scores are too large"),
        ('id,draws,outcome\na,[1],1\nb,[],1\nc,"[1,x]",1\n', 'line 4, column "draws": "x", among'),
        ('id,draws,outcome\na,"[1,Infinity]",1\n', "not a finite number"),
        ('id,draws,outcome\na,"[[1,2],[3,4]]",1\n', "not a finite number"),
        ('id,draws,outcome\na,"[1,2",1\n', "is not an array of draws"),
        ("id,draw,outcome\na,1,1\nb,1,1\na,2,3\n", "line 4: the outcome differs from line 2"),
        ("id,model,draw,outcome\na,m,1,1\na,m,2,1\na,n,5,1\n", '"model" differs from line 2'),
        ("id,draw,x,outcome\na,1,.5,1\na,2,.7,1\na,3,.2,1\n", "seems to number the draws"),
    ],
)
def test_a_bad_forecast_is_refused_with_its_place(content, message):
    assert message in refusal(content)


def test_half_a_gaussian_or_two_shapes_are_refused(store):
    file = write("id,a,b,outcome\nx,1,1,1\n")
    with pytest.raises(UsageError, match="--map sd=COLUMN"):
        store.ingest(file, map="mean=a")
    with pytest.raises(UsageError, match="can't go together"):
        store.ingest(file, map=["draw=a", "prediction=b"])


def test_mean_and_sd_beside_a_grade_are_signals(store):
    store.ingest(write("id,mean,sd,correct\na,5,2,1\n"))
    assert stored(store, "SELECT signal FROM signals ORDER BY 1") == [("mean",), ("sd",)]


def test_each_record_has_the_scores_of_the_oracle(store, shared):
    folder = shared / "oracle"
    expected = json.loads((folder / "expected_forecasts.json").read_text())["files"]
    store.ingest([folder / name for name in expected])
    store.ingest(folder / "cohorts.json", kind="tags")
    rows = stored(store, "SELECT run, item, crps, nll, pit, covered::INT, width FROM forecasts")
    found = {(f"{run}.csv", item): scores for run, item, *scores in rows}
    records = [(name, r) for name, file in expected.items() for r in file["per_record"]]
    assert len(records) > 10
    for name, record in records:
        wanted = [float(record[key]) for key in ("crps", "nll", "pit", "covered", "interval_width")]
        assert found[name, record["record_id"]] == pytest.approx(wanted, abs=1e-9)


def test_published_forecasts_go_in_by_flags_alone(store, shared):
    item = "item=location,target_type,forecast_date,horizon"
    store.ingest(
        shared / "data/scoringutils/example_sample_continuous.csv.gz",
        run_by="model",
        map=[item, "draw=predicted", "truth=observed"],
    )
    assert stored(
        store,
        "SELECT round(avg(crps), 2), round(avg(crps_fair), 2) FROM forecasts JOIN tags USING "
        "(run, item) WHERE run = 'EuroCOVIDhub-ensemble' AND key = 'target_type' "
        "GROUP BY value ORDER BY value",
    ) == [(19703.06, 19436.12), (50.86, 48.66)]
    columns = {"mean": "logP (calc)", "sd": "logP model uncertainty", "truth": "logP (exp)"}
    result = store.ingest(
        shared / "data/sampl6-logp/logP_submission_collection.csv",
        run_by="receipt_id",
        map={"item": "Molecule ID", **columns},
    )
    assert "125 forecasts with zero uncertainty" in notes(result)
    sql = "SELECT round(avg(crps), 6) FROM forecasts WHERE run = 'hmz0n'"
    assert stored(store, sql) == [(0.219718,)]


def test_a_column_that_repeats_the_error_is_no_signal(store):
    store.ingest(write("id,mean,sd,outcome,miss,crps\na,1,1,3,-2,.3\nb,5,1,4,1,.4\n"))
    assert stored(store, "SELECT DISTINCT signal FROM signals") == [("neg_width",)]
