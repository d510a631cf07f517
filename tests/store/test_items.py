import numpy as np
import polars as pl
import pytest
from samples import answers

import selpred
from selpred.stats.decisions.splitting import unit_hash


@pytest.fixture
def runs(store):
    store.ingest(answers(1, groups=300), run="a")
    store.ingest(answers(2, groups=300).drop("topic"), run="b")
    return store


def splits(store, run):
    return dict(store.sql(f"SELECT item, split FROM outcomes WHERE run = '{run}'").frame.rows())


def cohorts(store, run, key):
    return dict(
        store.sql(f"SELECT cohort_value, n FROM cohort_summary('{run}', '{key}')").frame.rows()
    )


def test_split_keeps_groups_whole_and_reaches_every_run(runs, cli):
    cli("split", "a")
    assert splits(runs, "a") == splits(runs, "b")
    per_group = (
        "SELECT max(n) FROM (SELECT count(DISTINCT split) AS n FROM outcomes GROUP BY group_id)"
    )
    assert runs.sql(per_group).frame.item() == 1
    sizes = cohorts(runs, "a", "split")
    assert [sizes[name] / 900 for name in ("train", "dev", "test")] == pytest.approx(
        [0.2, 0.4, 0.4], abs=0.07
    )


def test_a_split_once_set_never_changes(runs):
    runs.split("a", to="test", where="item = 'i00000'")
    assert [item for item, split in sorted(splits(runs, "b").items()) if split] == [
        "i00000",
        "i00001",
        "i00002",
    ]
    runs.split("a", shares=[1, 0, 0])
    before = splits(runs, "a")
    assert list(before.values()).count("test") == 3
    assert runs.split("b", seed=7).counts["changed"] == 0
    with pytest.raises(selpred.SelpredError, match="locked"):
        runs.split("a", to="dev")
    assert splits(runs, "a") == before


def test_new_rows_never_move_old_ones(store, tmp_path):
    small = selpred.open(tmp_path / "small.duckdb")
    for target, rows in ((store, 120), (small, 30)):
        target.ingest(answers().head(rows), run="a")
        target.split("a")
    assert splits(small, "a").items() <= splits(store, "a").items()


def test_the_hash_is_uniform_and_ignores_the_other_ids():
    from scipy.stats import kstest

    ids = np.array([f"participant-{number}".encode() for number in range(20_000)])
    assert kstest(unit_hash(ids, "42"), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(unit_hash(ids, "42"), unit_hash(ids, "43"))[0, 1]) < 0.03
    assert unit_hash(np.array([b"7", b"x" * 99]), "42")[0] == unit_hash(np.array([b"7"]), "42")[0]


def test_a_later_tag_reaches_every_run_hides_the_runs_own_and_can_change(runs, cli):
    cli("tag", "a", "topic=hard", "--where", "topic = 'law'")
    assert cohorts(runs, "a", "topic") == {"art": 300, "hard": 300, "math": 300}
    assert cohorts(runs, "b", "topic") == {"hard": 300, None: 600}
    runs.tag("b", {"topic": "easy"}, where="topic = 'hard'")
    assert "easy" in runs.evaluate("a", by="topic", resamples=0).frame["cohort_value"]
    runs.tag("a", remove="topic")
    assert cohorts(runs, "a", "topic") == {"art": 300, "law": 300, "math": 300}


@pytest.mark.parametrize("way", ["tag", "file"])
def test_a_formula_follows_the_tags_that_it_reads(runs, way):
    runs.derive("is_law", "topic = 'law'")
    if way == "tag":
        runs.tag("a", "topic=law")
    else:
        runs.ingest(answers(groups=300).select("id", topic=pl.lit("law")), kind="tags")
    totals = runs.sql("SELECT sum(value) FROM signals WHERE signal = 'is_law' GROUP BY run")
    assert totals.frame.to_series().to_list() == [900, 900]


def test_delete_removes_every_row_of_a_run_and_frees_only_its_own_items(runs):
    runs.ingest(
        answers().head(3).with_columns(pl.col("id", "group") + "x", split=pl.lit("dev")), run="c"
    )
    runs.split("a")
    before = splits(runs, "b")
    runs.delete("a", "c")
    assert splits(runs, "b") == before
    assert runs.sql("SELECT count(*) FROM _selpred.items").frame.item() == 900
    with pytest.raises(selpred.SelpredError, match='no run "a"'):
        runs.delete("b", "a")
    runs.delete("*")
    sizes = runs.sql("SELECT table_name FROM duckdb_tables() WHERE schema_name = '_selpred'").frame
    for table in set(sizes["table_name"]) - {"migrations", "settings", "reads"}:
        assert runs.sql(f"FROM _selpred.{table}").frame.is_empty(), table
