"""corrected_rate and ratings, in `judge`, `compare` and `rank`."""

import json

import numpy as np
import polars as pl
import pytest
from samples import estimates, row, rows
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

from selpred.errors import CheckError, SelpredError, UsageError
from selpred.metrics import judges
from selpred.metrics.registry import MetricChoice

WORDS = np.array(["FAIL", "PASS"])


def system(seed, rate=0.6, lenience=0.1, n=600, labelled=slice(0, 150)):
    """The judge passes `lenience` of the answers that people fail."""
    random = np.random.default_rng(seed)
    human = random.random(n) < rate
    judge = random.random(n) < np.where(human, 0.95, lenience)
    labels = np.full(n, None)
    labels[labelled] = WORDS[human[labelled] * 1]
    return pl.DataFrame(
        {
            "id": [f"i{index:04}" for index in range(n)],
            "topic": np.array(["art", "law", "law"])[np.arange(n) % 3],
            "lang": np.array(["de", "en"])[np.arange(n) % 2],
            "judge": WORDS[judge * 1],
            "label": pl.Series(labels.tolist(), dtype=pl.String),
        }
    )


def rated(seed, n=200, noise=1.0):
    """Every judge rates the same answers."""
    people = np.random.default_rng(n).integers(1, 6, n)
    judge = np.clip(np.rint(people + np.random.default_rng(seed).normal(0, noise, n)), 1, 5)
    return pl.DataFrame({"id": range(n), "judge": judge.astype(int), "label": people})


def kinds(result):
    return [warning["kind"] for warning in result.warnings]


def test_every_metric_of_judge_is_in_the_registry(store):
    table = rated(0).with_columns(annotator1="label", annotator2="judge").drop("label")
    table = table.with_columns(table["judge"].cast(pl.String).scatter(0, "UNKNOWN"))
    reported = set(store.judge(table, ratings=True, pass_=[4, 5]).frame["metric"])
    assert {MetricChoice().get(name).name for name in reported} == set(judges.METRICS)


def test_votes_become_passes_before_they_are_resolved(store, cases):
    store.ingest(cases / "ratings.csv")
    result = store.judge("ratings", pass_=[4, 5])
    found = estimates(result)
    assert found["corrected_rate"] == 0.75
    assert found["ppi_tuned"] == pytest.approx(0.75, abs=0.01)
    assert found["sensitivity"] == pytest.approx(2 / 3)
    assert result.conclusions[0].startswith("People would pass about 75.0% [")
    assert (row(result, metric="agreement")["n"], result.counts["labels_tied"]) == (200, 200)
    assert store.sql("SELECT count(label) FROM resolved_labels").frame.item() == 200


def test_votes_that_split_evenly_are_half_a_pass(store):
    votes = {"annotator1": ["PASS"] * 30 + ["FAIL"] * 10, "annotator2": ["PASS", "FAIL"] * 20}
    result = store.judge(pl.DataFrame({"id": range(40), "judge": "PASS", **votes}))
    assert estimates(result)["corrected_rate"] == 50 / 80
    assert any("half a pass" in note for note in result.assumptions)


def test_it_uses_every_label_but_trains_and_needs_no_halves(store):
    table = system(0)
    whole = row(store.judge(table), metric="corrected_rate")
    train = system(1, rate=0.05, n=90).with_columns(pl.col("id") + "t", split=pl.lit("train"))
    splits = pl.Series("split", ["dev", "test", None] * 200)
    assert (
        row(store.judge(pl.concat([table.with_columns(splits), train])), metric=whole["metric"])
        == whole
    )
    assert row(store.judge(table, seed=1), metric=whole["metric"]) == whole
    labelled = table.drop_nulls().group_by("judge").agg(people=(pl.col("label") == "PASS").mean())
    assert whole["estimate"] == pytest.approx(table.join(labelled, "judge")["people"].mean())


def test_uneven_labels_are_weighted(store):
    table = system(2, n=4000, labelled=slice(None))
    chance = pl.when(topic="art").then(0.8).otherwise(0.1)
    table = table.with_columns(
        label=pl.when(topic="art").then(pl.lit("FAIL")).otherwise("label"), inclusion_prob=chance
    )
    drawn = pl.Series(np.random.default_rng(0).random(4000)) < pl.col("inclusion_prob")
    found = row(
        store.judge(table.with_columns(pl.when(drawn).then("label"))), metric="corrected_rate"
    )
    assert found["ci_low"] < (table["label"] == "PASS").mean() < found["ci_high"]
    assert found["ci_high"] - found["ci_low"] < 0.1


def test_it_says_what_the_judge_saved_even_when_that_is_nothing(store):
    good = store.judge(system(3, n=3000))
    saved = good.counts["labels_saved"]["table"]["corrected_rate"]
    assert f"saved about {saved} labels" in good.conclusions[1]
    # As many labels alone give as narrow an interval.
    alone = system(3, n=3000, labelled=slice(0, 150 + saved)).with_columns(judge=pl.lit("PASS"))
    useless = store.judge(alone)
    assert "saved no labels" in useless.conclusions[1]
    first, second = (row(one, metric="corrected_rate") for one in (good, useless))
    widths = [one["ci_high"] - one["ci_low"] for one in (first, second)]
    assert saved > 150
    assert widths[0] == pytest.approx(widths[1], rel=0.25)


def test_few_errors_on_dev_are_a_warning(store):
    table = system(4, labelled=slice(None)).with_columns(judge="label")
    table = table.with_columns(table["judge"].clone().scatter([0, 1, 2], "PASS"))
    assert kinds(store.judge(table)) == ["few_errors"]
    assert kinds(store.judge(table, metric="corrected_rate")) == []


def test_ratings_match_their_peers(store):
    table = rated(0)
    assert estimates(store.judge(table, ratings=True)) == pytest.approx(
        {
            "corrected_mean": table["label"].mean(),
            "judge_mean": table["judge"].mean(),
            "spearman": spearmanr(table["judge"], table["label"]).statistic,
            "weighted_kappa": cohen_kappa_score(
                table["judge"], table["label"], weights="quadratic"
            ),
        }
    )
    halves = table.with_columns(pl.col("label") - 0.5)
    (named,) = rows(store.judge(halves, metric="corrected_mean"))
    assert named["estimate"] == pytest.approx(table["label"].mean() - 0.5)


@pytest.mark.parametrize("word", ["garbage", "4/5", "inf", "UNKNOWN"])
def test_a_rating_that_is_no_number_is_unknown_and_never_0(store, word):
    table = rated(0).cast(pl.String)
    spoiled = table.with_columns(
        table["judge"].clone().scatter(range(20), word), table["label"].clone().scatter(50, word)
    )
    result = store.judge(spoiled, ratings=True)
    assert estimates(result)["judge_mean"] == pytest.approx(rated(0)["judge"][20:].mean())
    assert row(result, metric="corrected_mean")["n"] == 199
    assert set(kinds(result)) == ({"not_a_rating"} if word != "UNKNOWN" else set())


def test_words_are_no_ratings_and_fractions_do_not_pass_unnoticed(store):
    with pytest.raises(UsageError, match="must be numbers"):
        store.judge(system(0), ratings=True)
    table = rated(0).with_columns(pl.col("judge").cast(pl.Float64).replace(3, 4.5))
    assert "partial_pass" in kinds(store.judge(table, pass_=[4, 5]))
    assert "--ratings" in store.judge(table).conclusions[-1]


def test_cohorts_cross_and_average(store):
    store.ingest(system(5, labelled=slice(0, 300)), run="judge")
    crossed = store.judge("judge", by="topic,lang")
    part = store.judge("judge", where="topic = 'art' AND lang = 'en'")
    assert estimates(crossed, cohort_value="art,en") == estimates(part)
    result = store.judge("judge", by="topic", macro="topic")
    for name in ("corrected_rate", "judge_rate", "kappa", "ppi_tuned"):
        whole, art, law = result.frame.filter(metric=name).to_dicts()
        assert whole["estimate"] == pytest.approx((art["estimate"] + law["estimate"]) / 2)
        above = [one["ci_high"] - one["estimate"] for one in (whole, art, law)]
        assert above[0] == pytest.approx(np.hypot(*above[1:]) / 2)
    unlabelled = system(5).with_columns(pl.when(topic="law").then("label"))
    note = row(store.judge(unlabelled, macro="topic"), metric="corrected_rate")["note"]
    assert "for lack of art" in note


def test_a_lenient_judge_decides_nothing_once_there_are_labels(store):
    old, new = system(6, lenience=0.8), system(7)
    for name, table in (("old", old), ("new", new)):
        store.ingest(table.drop("label"), run=name)
    opinion = store.compare("old", "new", resamples=200)
    assert (rows(opinion)[0]["verdict"], kinds(opinion)) == ("worse", ["judge_opinion"])
    with pytest.raises(SelpredError, match="selpred sample old new"):
        store.compare("old", "new", metric="corrected_rate")
    assert set(store.rank("old", "new").frame["metric"]) == {"judge_rate"}
    assert "judge_opinion" in kinds(store.rank("old", "new"))

    for name, table in (("old", old), ("new", new)):
        store.ingest(table.select("id", "label"), kind="labels", run=name)
    result = store.compare("old", "new", resamples=200, check=True)
    verdicts = dict(result.frame.select("metric", "verdict").rows())
    assert verdicts == {"judge_rate": None, "corrected_rate": "inconclusive", "agreement": None}
    assert not result.warnings
    corrected = row(result, metric="corrected_rate")
    own = rows(store.judge("old", "new", metric="corrected_rate"))
    assert [corrected[f"{side}_estimate"] for side in ("baseline", "candidate")] == [
        one["estimate"] for one in own
    ]
    y, x = ((new[c] == "PASS").cast(int) - (old[c] == "PASS").cast(int) for c in ("label", "judge"))
    line = np.polyfit(x[:150], y[:150], 1)
    assert corrected["estimate"] == pytest.approx(np.polyval(line, x.mean()))
    board = store.rank("old", "new").frame
    assert board.select("metric", "standing").unique().rows() == [("corrected_rate", "may be best")]


@pytest.mark.parametrize("labelled", [slice(0, 150), slice(300, 450)], ids=["same", "others"])
def test_a_worse_system_fails_the_gate_though_the_judge_prefers_it(store, labelled):
    store.ingest(system(8, rate=0.7), run="old")
    store.ingest(system(9, rate=0.4, lenience=0.9, labelled=labelled), run="new")
    with pytest.raises(CheckError, match="worse than old on corrected_rate") as failure:
        store.compare("old", "new", resamples=200, check=True)
    assert estimates(failure.value.result)["judge_rate"] > 0.1
    found = row(failure.value.result, metric="corrected_rate")
    everyone = (system(*of, labelled=slice(None))["label"] for of in ((9, 0.4), (8, 0.7)))
    truth = np.subtract(*((labels == "PASS").mean() for labels in everyone))
    assert found["ci_low"] < truth < found["ci_high"]
    flags = {"metric": "corrected_rate", "by": "topic", "macro": "topic", "margin": 0.05}
    whole, art, law = store.compare("old", "new", **flags).frame.to_dicts()
    assert whole["estimate"] == pytest.approx((art["estimate"] + law["estimate"]) / 2)
    assert whole["margin_verdict"] == "inferior"
    assert store.rank("new", "old", metric="corrected_rate").frame["standing"][0] == "best"


def test_two_judges_of_the_same_answers_are_compared_by_their_agreement(store):
    store.ingest(rated(1, noise=0.5), run="sharp", answers="same")
    store.ingest(rated(2, noise=3), run="blunt", answers="same")
    result = store.compare("sharp", "blunt", ratings=True)
    assert [r["verdict"] for r in rows(result)] == ["inconclusive", "worse", "worse"]
    assert list(estimates(result)) == ["judge_mean", "spearman", "weighted_kappa"]
    assert "by formula" in result.assumptions[-1]
    passing = store.compare("sharp", "blunt", pass_=5, resamples=100)
    assert list(estimates(passing)) == ["judge_rate", "agreement"]
    assert store.rank("blunt", "sharp", ratings=True).frame["run", "metric"].row(0) == (
        "sharp",
        "spearman",
    )
    with pytest.raises(UsageError, match="same answers"):
        store.compare("sharp", "blunt", metric="corrected_mean")
    with pytest.raises(UsageError, match="no paired test"):
        store.compare("sharp", "blunt", metric="ppi")


def test_pandalm_with_a_fifth_of_its_labels(store, shared):
    folder = shared / "data/pandalm"
    store.ingest(
        folder / "gpt-3.5-turbo-testset-v1.json",
        run="gpt",
        map={"item": "idx", "judge": "gpt_result"},
        verdict=["Tie=0", "garbage=0"],
    )
    people = pl.DataFrame(
        [
            {"id": r["idx"], "group": r["instruction"]}
            | {f"annotator{k}": r[f"annotator{k}"] for k in "123"}
            for r in json.loads((folder / "testset-v1.json").read_text())
        ]
    )
    store.ingest(people["id", "group"], kind="tags", run="gpt")
    fifth = people.filter(pl.col("id") % 5 == 0).with_columns(inclusion_prob=0.2)
    store.ingest(fifth, kind="labels", run="gpt")
    found = row(store.judge("gpt", pass_=1), metric="corrected_rate")
    assert found["estimate"] == pytest.approx(0.39729, abs=5e-6)
    margins = found["estimate"] - found["ci_low"], found["ci_high"] - found["estimate"]
    assert margins == pytest.approx((0.06772, 0.06772), abs=5e-6)
    store.ingest(people, kind="labels", run="gpt")
    assert estimates(store.judge("gpt", pass_=1))["corrected_rate"] == pytest.approx(422 / 999)


def test_hanna_has_its_measured_figures(store, shared, tmp_path):
    path = shared / "data/hanna/hanna_coherence.csv"
    store.ingest(path, run="all", dataset="stories", map={"item": ["system", "id"], "group": "id"})
    result = store.judge("all", ratings=True, pass_=[3, 4, 5], plot=tmp_path / "ratings.svg")
    found = estimates(result)
    figures = [found[name] for name in ("corrected_mean", "judge_mean", "spearman")]
    assert figures == pytest.approx([3.149621, 1.470486, 0.447499], abs=5e-7)
    assert found["corrected_rate"] == pytest.approx(704 / 1056)
    assert "judge against people" in (tmp_path / "ratings.svg").read_text()

    store.ingest(path, run_by="system")
    judge, people = rows(store.compare("XLNet", "HINT", ratings=True))
    assert (judge["estimate"], judge["verdict"]) == (pytest.approx(0.062, abs=6e-4), None)
    assert (people["estimate"], people["verdict"]) == (pytest.approx(-0.497, abs=5e-4), "worse")
    board = store.rank("XLNet", "HINT", "Human", metric="corrected_mean").frame
    assert board["run", "rank_low", "rank_high"].rows() == [
        ("Human", 1, 1),
        ("XLNet", 2, 2),
        ("HINT", 3, 3),
    ]


@pytest.mark.parametrize(
    ("table", "flags"), [(system(0), {}), (rated(0), {"ratings": True})], ids=["passes", "ratings"]
)
def test_the_corrected_figure_heads_the_report(store, table, flags):
    store.ingest(table, run="judge")
    page = store.report("judge", output="report.html", resamples=50, **flags)._page
    assert page.parts[0].headline == store.judge("judge", **flags).conclusions[0]
    assert page.parts[0].headline.startswith("People would")


@pytest.mark.simulation
def test_labels_beyond_one_lot_are_each_resolved_once(store):
    n = 90_000
    votes = np.random.default_rng(0).random((3, n)) < 0.6
    columns = {f"annotator{k}": WORDS[vote * 1] for k, vote in enumerate(votes)}
    store.ingest(pl.DataFrame({"id": range(n), "judge": WORDS[votes[0] * 1], **columns}), run="big")
    result = store.judge("big", metric="corrected_rate")
    assert result.counts["pairs"] == n
    assert row(result)["estimate"] == pytest.approx((votes.sum(axis=0) >= 2).mean())
