"""`sample`, and its file's way back through `--kind labels`."""

import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import row

from selpred.errors import InputError, SelpredError, UsageError
from selpred.stats.decisions.splitting import even_order

WORDS = np.array(["FAIL", "PASS"])


def system(seed, n=400, per_group=4):
    random = np.random.default_rng(seed)
    people = random.random(n) < 0.6
    return pl.DataFrame(
        {
            "id": [f"i{index:04}" for index in range(n)],
            "group": [f"g{index // per_group}" for index in range(n)],
            "split": "test",
            "input": [f'Question {index}, "quoted"\nover two lines' for index in range(n)],
            "output": [f"- réponse {index} of system {seed}" for index in range(n)],
            "judge": WORDS[(people ^ (random.random(n) < 0.15)) * 1],
            "explanation": "The judge found this answer to be of some quality.",
            "people": WORDS[people * 1],
        }
    )


@pytest.fixture
def truths(store):
    """What people would say of the stored runs old and new."""
    tables = {"old": system(1), "new": system(2)}
    for name, table in tables.items():
        store.ingest(table.drop("people"), run=name, keep_text=True)
    return pl.concat(
        t.select(run=pl.lit(name), item="id", label="people") for name, t in tables.items()
    )


def filled(result, truths):
    return result.frame.drop("label").join(truths, ["run", "item"], maintain_order="left")


def chances(store):
    return (
        store.sql("SELECT DISTINCT inclusion_prob FROM labels ORDER BY 1")
        .frame.to_series()
        .to_list()
    )


def test_it_draws_the_same_items_for_each_run_evenly_and_hides_the_verdict(store, truths):
    frame = store.sample("old", "new", n=100).frame
    assert frame.columns == ["run", "item", "repeat", "inclusion_prob", "input", "output", "label"]
    old, new = frame.partition_by("run")
    assert old["item"].equals(new["item"])
    assert (old["item"].str.slice(1).cast(int) // 4).n_unique() == 100
    assert frame["inclusion_prob", "label"].unique().rows() == [(0.25, None)]
    assert store.sample("old", "new", n=30).frame["item"].equals(frame["item"].head(60))
    assert set(store.sample("old", n=100, seed=1).frame["item"]) != set(old["item"])
    store.ingest(system(1).reverse().drop("people"), run="reversed")
    assert store.sample("reversed", n=100).frame["item"].equals(old["item"])


def test_every_item_is_as_likely_whatever_the_size_of_its_group():
    groups = np.repeat(np.arange(12), [1] * 8 + [2, 5, 15, 30]).astype("S")
    items, drawn = np.arange(60).astype("S"), np.zeros(60)
    for seed in range(2000):
        drawn[even_order(items, groups, str(seed))[:15]] += 1 / 2000
    assert drawn == pytest.approx(np.full(60, 0.25), abs=0.04)


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp1252")])
def test_the_file_comes_back_from_a_spreadsheet(store, truths, cli, delimiter, encoding):
    cli("sample", "old", "new", "-n", 50, "-o", "labels.csv")
    assert "has no labels" in cli("ingest", "labels.csv", "--kind", "labels", code=1).stderr
    with Path("labels.csv").open(newline="", encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    assert lines[0][5].startswith("'- ")
    said = {(run, item): label for run, item, label in truths.rows()}
    for line in lines[:-7]:
        line[-1] = said[line[0], line[1]].lower()
    for line in lines if delimiter == ";" else ():
        line[3] = line[3].replace(".", ",")
    with Path("labels.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *lines])
    result = store.ingest("labels.csv", kind="labels")
    assert (result.counts["added"], result.counts["blank"]) == (93, 7)
    assert "Left blank: 7 rows." in result.conclusions
    stored = store.sql("SELECT run, item, label FROM resolved_labels").frame
    assert stored.join(truths, stored.columns).height == 93
    assert chances(store) == [0.125]
    assert row(store.compare("old", "new", metric="corrected_rate"))["n"] == 46


def test_a_second_call_adds_to_the_first_and_all_labels_weigh_the_same(store, truths):
    first = filled(store.sample("old", "new", n=30), truths)
    store.ingest(first, kind="labels")
    second = filled(store.sample("old", "new", n=90), truths)
    assert set(first["item"]).isdisjoint(second["item"])
    half = second.with_columns(pl.when(pl.int_range(180) < 100).then("label"))
    for labels in (half, second, first):
        store.ingest(labels, kind="labels")
        assert chances(store) == [0.3]
    assert row(store.judge("old"), metric="corrected_rate")["n"] == 120
    assert not store.evaluate("old", resamples=0).warnings
    rest = store.sample("old", "new", n=1000)
    store.ingest(filled(rest, truths), kind="labels")
    assert (rest.counts["items"], chances(store)) == (280, [1])
    with pytest.raises(SelpredError, match="no answer outside train is left"):
        store.sample("old", n=1)


def test_strata_that_come_in_two_files_keep_their_own_chances(store, truths):
    old = truths.filter(run="old")
    store.ingest(old.head(40).with_columns(inclusion_prob=0.2), kind="labels")
    store.ingest(old.tail(100).with_columns(inclusion_prob=0.5), kind="labels")
    assert chances(store) == [0.2, 0.5]
    assert any("only approximate" in note for note in store.sample("old", n=5).assumptions)


def test_a_later_run_is_drawn_on_the_items_that_have_labels(store, truths):
    first = filled(store.sample("old", n=40), truths)
    store.ingest(first, kind="labels")
    frame = store.sample("old", "new", n=50).frame
    assert frame.filter(run="new")["item"].head(40).equals(first["item"])
    assert frame.group_by("run", "inclusion_prob").len().sort("run").rows() == [
        ("new", 0.125, 50),
        ("old", 0.125, 10),
    ]


def test_labels_that_were_not_drawn_stand_for_themselves(store, truths):
    store.ingest(truths.filter(run="old", label="FAIL").head(100), kind="labels")
    result = store.sample("old", n=150)
    assert result.frame["inclusion_prob"][0] == 0.5
    store.ingest(filled(result, truths), kind="labels")
    found = row(store.judge("old"), metric="corrected_rate")
    assert found["ci_low"] < (truths.filter(run="old")["label"] == "PASS").mean() < found["ci_high"]


def test_the_run_column_is_honoured_or_refused(store, truths):
    labels = filled(store.sample("old", "new", n=10), truths)
    only = store.ingest(labels, kind="labels", run="new")
    assert only.frame["answers", "added"].rows() == [("new", 10)]
    assert any('10 rows of "old"' in note for note in only.assumptions)
    with pytest.raises(InputError, match="--drop run"):
        store.ingest(labels.filter(run="old"), kind="labels", run="new")
    with pytest.raises(InputError, match='Did you mean "new"'):
        store.ingest(labels.with_columns(pl.col("run").replace("new", "nwe")), kind="labels")
    with pytest.raises(InputError, match="another output"):
        store.ingest(labels.with_columns(pl.col("run").reverse()), kind="labels")
    rounds = labels.filter(run="old").with_columns(run=pl.lit("round 1"))
    assert store.ingest(rounds, kind="labels", run="old").counts["added"] == 10


def test_repeats_train_rows_and_shared_answers(store):
    table = system(3, n=40, per_group=1).select("id", "judge")
    table = table.with_columns(split=pl.Series(["train", "dev", "test", "dev"] * 10))
    twice = pl.concat(table.with_columns(repeat=pl.lit(k)) for k in (0, 1))
    for name in ("a", "b"):
        store.ingest(twice, run=name, answers="same")
    result = store.sample("a", "b", n=15)
    assert result.frame["run", "inclusion_prob"].unique().rows() == [("a", 0.5)]
    assert result.frame["repeat"].to_list() == [0, 1] * 15
    assert not result.frame.join(table.filter(split="train"), left_on="item", right_on="id").height
    assert any("--keep-text" in note for note in result.assumptions)
    with pytest.raises(UsageError, match="-n 0"):
        store.sample("a", n=0)
    with pytest.raises(SelpredError, match="no judge's verdicts"):
        store.sample(pl.DataFrame({"id": ["a"], "correct": [1]}), n=1)


@pytest.mark.parametrize("runs", [["old"], ["old", "new"]])
def test_the_planned_labels_give_about_the_wanted_width(store, runs):
    tables = {name: system(seed, n=4000, per_group=1) for seed, name in enumerate(runs)}
    for name, table in tables.items():
        store.ingest(table["id", "judge"], run=name)
    truths = pl.concat(
        t.select(run=pl.lit(n), item="id", label="people") for n, t in tables.items()
    )
    pilot = store.sample(*runs, n=150, width=0.1)
    # 1.96 squared, times a variance of a quarter for each run, over 0.05 squared.
    assert pilot.counts["labels_needed"] == [{"width": 0.1, "items": [390, 770][len(runs) - 1]}]
    store.ingest(filled(pilot, truths), kind="labels")
    (plan,) = store.sample(*runs, n=1, width=0.08).counts["labels_needed"]
    store.ingest(filled(store.sample(*runs, n=plan["items"] - 150), truths), kind="labels")
    found = row((store.compare if runs[1:] else store.judge)(*runs, metric="corrected_rate"))
    assert found["ci_high"] - found["ci_low"] == pytest.approx(0.08, rel=0.15)
    assert "stays wider than 0.01" in store.sample(*runs, n=1, width=0.01).conclusions[-1]
