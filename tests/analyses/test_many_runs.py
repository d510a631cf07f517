"""Runs that are read together share their ids and their queries, and must not share more."""

import duckdb
import polars as pl
import pytest
from samples import answers

import selpred
from selpred.samples import batched, ordering
from selpred.stats.resampling import bootstrap


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Runs that look alike in their size, in an order of names that is not that of storage."""
    store = selpred.open(tmp_path_factory.mktemp("crowded") / "store.duckdb")
    runs = {
        "c": answers(1),
        "a": answers(2, abstain=0.3),
        "z": answers(3),
        "b": answers(4).with_columns(aaa=pl.col("noise")),
        "d": answers(5).with_columns(truth=pl.when(pl.col("noise") > 0.2).then("truth")),
        "e": answers(6).with_columns(prediction=pl.col("prediction") + 0.5),
        "f": answers(7).reverse(),
        "g": answers(8).reverse(),
        "ga": answers(12).sample(fraction=1, shuffle=True, seed=1),
        "gb": answers(13).reverse().with_columns(pl.col("id").replace("i00007", "other")),
        "h": answers(9).with_columns(id=pl.col("id") + "x", group=pl.col("topic")),
    }
    for name, table in runs.items():
        store.ingest(table, run=name)
    regrouped = answers(10).with_columns(group=pl.col("topic"))
    store.ingest(regrouped, run="ba", dataset="other")
    # Alike until each gains rows of its own.
    for name, rest in (("i", slice(60, 90)), ("j", slice(90, 120))):
        store.ingest(answers(11)[:60], run=name)
        store.ingest(answers(11)[rest], run=name, append=True)
    return store


# Named, since the defaults depend on which runs are evaluated together.
POINTS = {"resamples": 0, "metric": ["coverage", "accuracy", "risk", "aurc", "auroc", "ece"]}


def one_by_one(store, **options):
    names = store.runs().frame["run"].sort()
    return pl.concat([store.evaluate(name, **POINTS, **options).frame for name in names])


@pytest.mark.parametrize(
    "options",
    [{}, {"signal": ["noise", "confidence"], "by": "topic"}, {"where": "noise < 0.6"}],
    ids=["plain", "cohorts", "filtered"],
)
def test_each_run_gets_the_rows_that_it_gets_alone(crowded, monkeypatch, options):
    alone = one_by_one(crowded, **options).rows()
    assert crowded.evaluate("*", **POINTS, **options).frame.rows() == alone
    monkeypatch.setattr(batched, "_MOST_STRETCHES", 0)
    monkeypatch.setattr(batched, "MOST_SIGNALS", 1)
    assert crowded.evaluate("*", **POINTS, **options).frame.rows() == alone


@pytest.mark.parametrize("verb", ["evaluate", "curve", "compare"])
def test_runs_are_resampled_in_lots_with_the_store_released(crowded, monkeypatch, verb):
    def rows():
        return getattr(crowded, verb)(*"abczfg", resamples=20).frame

    expected = rows()
    resample = bootstrap.resample

    def with_a_writer(*arguments, **keywords):
        duckdb.connect(crowded.path).close()
        return resample(*arguments, **keywords)

    monkeypatch.setattr(bootstrap, "resample", with_a_writer)
    for limit in (("MOST_RUNS", 4), ("MOST_ROWS", 400), ("MOST_ROWS", 1)):
        with monkeypatch.context() as patch:
            patch.setattr(batched, *limit)
            assert rows().equals(expected), limit


def test_the_listing_counts_each_runs_own_groups(crowded):
    counted = crowded.sql(
        "SELECT run, count(DISTINCT group_id) FROM outcomes GROUP BY 1 ORDER BY 1"
    )
    assert crowded.runs().frame.select("run", "n_groups").rows() == counted.frame.rows()


def test_runs_from_an_export_keep_their_own_ids(crowded, store, tmp_path):
    crowded.export(tmp_path / "export")
    store.ingest(answers(12).reverse(), run="aa")
    store.ingest(tmp_path / "export")
    assert store.evaluate("*", **POINTS).frame.rows() == one_by_one(store).rows()


def test_a_replaced_run_is_not_read_by_its_old_ids(store):
    for name in "ab":
        store.ingest(answers(1), run=name)
    store.ingest(answers(2).reverse(), run="b", replace=True)
    assert store.evaluate("*", **POINTS).frame.rows() == one_by_one(store).rows()


def test_the_ids_of_like_runs_are_fetched_once_whatever_their_order(crowded, monkeypatch):
    fetched, fetch = [], ordering.Ids.of
    monkeypatch.setattr(
        ordering.Ids, "of", lambda store, run: fetched.append(run.name) or fetch(store, run)
    )
    crowded.evaluate(*"abcfg", "ga", "gb", "j", resamples=0)
    assert fetched == ["a", "gb", "j"]
