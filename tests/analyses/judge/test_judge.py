"""`judge`, and judged runs in the other verbs."""

import json

import numpy as np
import polars as pl
import pytest
from samples import estimates, printed, row, rows
from statsmodels.stats.contingency_tables import mcnemar

from selpred.errors import SelpredError, UsageError

PASS, FAIL = "PASS", "FAIL"


def counted_table(tp=62, fn=8, fp=6, tn=24, passes=290, fails=110):
    kinds = [
        (tp, "dev", PASS, PASS),
        (fn, "dev", FAIL, PASS),
        (fp, "dev", PASS, FAIL),
        (tn, "dev", FAIL, FAIL),
        (passes, "test", PASS, None),
        (fails, "test", FAIL, None),
    ]
    cells = [kind for n, *kind in kinds for _ in range(n)]
    table = pl.DataFrame(cells, ["split", "judge", "label"], orient="row")
    return table.with_columns(id=pl.format("i{}", pl.int_range(pl.len())))


def graded(seed=0, n=240, per_group=1, skill=0.85):
    """Every judge of one size grades the same answers. Its confidence is informative."""
    human = np.random.default_rng(n).random(n) < 0.6
    random = np.random.default_rng(seed)
    right = random.random(n) < skill
    return pl.DataFrame(
        {
            "id": [f"i{index:04}" for index in range(n)],
            "group": [f"g{index // per_group}" for index in range(n)],
            "topic": np.array(["art", "law"])[np.arange(n) % 2],
            "judge": np.where(human == right, PASS, FAIL),
            "label": np.where(human, PASS, FAIL),
            "confidence": (right + random.random(n) * 1.2) / 2.2,
        }
    )


def test_the_report_matches_the_oracle(store, shared):
    wanted = json.loads((shared / "oracle/expected_stats.json").read_text())["judge"]
    result = store.judge(counted_table(*wanted["dev"].values(), *wanted["test"].values()))
    assert estimates(result)["kappa"] == pytest.approx(wanted["kappa"], abs=1e-9)
    assert estimates(result)["rogan_gladen"] == pytest.approx(wanted["rogan_gladen_formula_only"])
    found = [row(result, metric="ppi")[name] for name in ("estimate", "ci_low", "ci_high")]
    assert found == pytest.approx([wanted["ppi"]["point"], *wanted["ppi"]["ci95"]], abs=1e-9)
    # Its interval has pseudo-counts, which tests/stats/test_regression.py holds to their formula.
    tuned = estimates(result)["ppi_tuned"]
    assert tuned == pytest.approx(wanted["ppi_plus_plus"]["point"], abs=1e-9)


def test_dev_calibrates_and_test_supplies_the_verdicts(store):
    table = counted_table()
    result = store.judge(table)
    found = estimates(result)
    rates = [found[name] for name in ("judge_rate", "sensitivity", "specificity", "agreement")]
    assert rates == pytest.approx([290 / 400, 62 / 70, 24 / 30, 0.86])
    assert found["ppi"] == pytest.approx(0.725 + 0.02)
    assert all(r["ci_low"] < r["estimate"] < r["ci_high"] for r in rows(result))

    train = table.head(30).with_columns(pl.col("id") + "t", split=pl.lit("train"))
    more = store.judge(pl.concat([table.with_columns(pl.col("label").fill_null(FAIL)), train]))
    of_halves = pl.col("metric") != "corrected_rate"
    assert more.frame.filter(of_halves).equals(result.frame.filter(of_halves))
    assert estimates(more)["corrected_rate"] == 70 / 500
    assert "people passed 0.0% [0.0%, 1.0%] of 400 test answers" in more.conclusions[1]
    assert any("30 train rows" in note for note in more.assumptions)


def test_every_denominator_is_counted_apart(store, cli):
    verdicts = [PASS, PASS, FAIL, PASS, "UNKNOWN", None, PASS, FAIL, "UNKNOWN", "UNKNOWN"]
    table = pl.DataFrame({"id": list("abcdefghij"), "judge": verdicts})
    table = table.with_columns(
        split=pl.Series(["dev"] * 6 + ["test"] * 4), topic=pl.Series(["x", "y"] * 5)
    )
    store.ingest(table, run="judge")
    labels = [("a", "p", PASS), ("b", "p", PASS), ("b", "q", FAIL), ("c", "p", "UNKNOWN")]
    labels = pl.DataFrame([*labels, ("e", "p", FAIL)], ["id", "annotator", "label"], orient="row")
    store.ingest(labels, kind="labels", run="judge")
    result = printed(cli("judge", "judge", "--by", "topic", "--format", "json"))
    dev, test, *cohorts = result["counts"]["denominators"]
    assert {key: n for key, n in dev.items() if isinstance(n, int)} == {
        "rows": 6,
        "groups": 6,
        "verdicts": 4,
        "judge_unknown": 1,
        "judge_missing": 1,
        "labels_resolved": 2,
        "labels_tied": 1,
        "labels_unresolved": 1,
        "labels_missing": 2,
        "pairs": 1,
    }
    assert (test["judge_unknown"], result["counts"]["judge_unknown"]) == (2, 3)
    assert [(c["cohort_value"], c["labels_tied"]) for c in cohorts if c["split"] == "dev"] == [
        ("x", 0),
        ("y", 1),
    ]
    assert [r["estimate"] for r in result["rows"][:3]] == [0.5, 0.25, 0.75]
    shown = " ".join(cli("judge", "judge", "--by", "topic").stdout.split())
    assert "verdict UNKNOWN 1 2 verdict missing 1 0" in shown


def test_a_cohort_short_of_labels_borrows_nothing(store):
    table = counted_table()
    topics = ["few"] * 3 + ["main"] * 97 + ["few", "none", "main", "main"] * 100
    result = store.judge(table.with_columns(topic=pl.Series(topics)), by="topic")
    none, few = (row(result, metric="ppi", cohort_value=value) for value in ("none", "few"))
    assert none["estimate"] is None
    assert "no dev row" in none["note"]
    assert few["ci_low"] is None
    assert "too few dev labels" in few["note"]
    assert estimates(result, cohort_value="none")["judge_rate"] == 0.73


def test_inclusion_probabilities_weigh_labels_like_copies(store):
    thinned = counted_table(tp=31, fp=3)
    store.ingest(thinned.drop("label"), run="thinned")
    chance = pl.when(pl.col("judge") == PASS).then(0.5).otherwise(1.0)
    labels = thinned.drop_nulls().select(
        "id", "label", annotator=pl.lit("p"), inclusion_prob=chance
    )
    store.ingest(labels, kind="labels", run="thinned")
    weighted, whole = (estimates(store.judge(run)) for run in ("thinned", counted_table()))
    # These two also depend on how many answers there are.
    for name in ("ppi_tuned", "corrected_rate"):
        del weighted[name], whole[name]
    assert weighted == pytest.approx(whole)
    assert any("sampled unevenly" in note for note in store.evaluate("thinned").assumptions)
    for verb in (store.gaps, store.slices):
        assert any("sampled unevenly" in note for note in verb("thinned", by="truth").assumptions)


def test_copies_narrow_no_interval_and_representatives_undo_them(store):
    table = counted_table()
    copies = pl.concat(
        table.with_columns(pl.col("id") + suffix, group="id") for suffix in ("c", "", "b")
    )
    single = store.judge(table)
    for once, thrice in zip(rows(single), rows(store.judge(copies)), strict=True):
        # A regression allows for each label's leverage, here 2%, which its copies share.
        least = 0.985 if once["metric"] == "corrected_rate" else 1
        assert thrice["ci_high"] - thrice["ci_low"] >= least * (once["ci_high"] - once["ci_low"])
        assert (thrice["n"], thrice["n_groups"]) == (3 * once["n"], once["n_groups"])
    # A representative is chosen by its id, even if it is of no use.
    spoiled = pl.when(pl.col("id") == "i499").then(pl.lit("UNKNOWN")).otherwise("judge")
    chosen = store.judge(copies.with_columns(judge=spoiled), representatives=True)
    assert row(chosen, metric="ppi") == row(store.judge(table.head(499)), metric="ppi")
    assert chosen.counts["set_aside"] == 1000


def test_a_run_without_splits_is_halved_as_split_would_do_it(store):
    table = graded(per_group=3)
    store.ingest(table, run="judge")
    before = store.judge("judge", seed=5)
    assert any("halved" in note for note in before.assumptions)
    assert estimates(before)["agreement"] == (table["judge"] == table["label"]).mean()
    assert store.judge(table.reverse(), seed=5).frame.drop("run").equals(before.frame.drop("run"))
    store.split("judge", shares=(0, 50, 50), seed=5)
    after = store.judge("judge")
    assert row(after, metric="ppi_tuned") == row(before, metric="ppi_tuned")
    assert not any("halved" in note for note in after.assumptions)


def test_own_categories_need_pass_only_for_the_rates(store):
    table = graded().with_columns(pl.col("judge", "label").replace({PASS: "5", FAIL: "2"}))
    store.ingest(table, run="scores")
    unnamed, usual = store.judge("scores"), estimates(store.judge(graded()))
    assert estimates(unnamed)["kappa"] == pytest.approx(usual["kappa"])
    assert row(unnamed, metric="ppi")["note"] == "needs --pass"
    assert estimates(store.judge("scores", pass_=5)) == pytest.approx(usual)
    assert list(estimates(store.judge("scores", pass_=5, metric="ppi"))) == ["ppi"]
    alone = store.judge("scores", pass_=5, metric="annotator_kappa")
    assert "no two annotators" in alone.conclusions[-1]
    with pytest.raises(UsageError, match='--pass "4"'):
        store.judge("scores", pass_=4)
    with pytest.raises(SelpredError, match="no judge's verdicts"):
        store.judge(pl.DataFrame({"id": ["a"], "correct": [1]}))


def test_compare_takes_every_pair_of_known_verdicts_labelled_or_not(store):
    old, new = graded(1).drop("label"), graded(2, skill=0.6).drop("label")
    new = new.with_columns(new["judge"].clone().scatter(range(10), "UNKNOWN"))
    store.ingest(old, run="old", answers="same")
    store.ingest(new, run="new", answers="same")
    before, after = (table["judge"][10:].eq(PASS).to_numpy() for table in (old, new))
    result = store.compare("old", "new", target_effect=0.1, resamples=200)
    (rate,) = rows(result)
    assert (rate["metric"], rate["n"]) == ("judge_rate", 230)
    assert rate["estimate"] == pytest.approx(after.mean() - before.mean())
    crossed = np.bincount(2 * before + after).reshape(2, 2)
    assert rate["p_value"] == pytest.approx(mcnemar(crossed).pvalue)
    assert result.counts["comparisons"][0]["pairs_needed"] > 100
    assert any("not in corrected human quality" in note for note in result.assumptions)
    with pytest.raises(SelpredError, match="resolved label"):
        store.compare("old", "new", metric="agreement")

    store.ingest(graded().select("id", "label").head(200), kind="labels", run="old")
    labelled = store.compare("old", "new", target_effect=0.1, resamples=200)
    assert row(labelled, metric="judge_rate") == rate
    agreement = row(labelled, metric="agreement")
    assert (agreement["n"], agreement["verdict"]) == (190, "worse")


def test_mcnemar_is_withheld_from_grouped_pairs_with_the_reason(store):
    # These are different answers to the same items, so their labels may differ.
    store.ingest(graded(1, per_group=4), run="old")
    store.ingest(graded(2, per_group=4).with_columns(pl.col("label").reverse()), run="new")
    result = store.compare("old", "new", by="topic", resamples=200)
    assert set(result.frame["method"]) == {"group bootstrap", "regression"}
    assert any("240 pairs fall into 60 groups" in note for note in result.assumptions)
    planned = store.compare("old", "new", target_effect=0.1, resamples=0)
    assert planned.counts["comparisons"][0]["pairs_needed"] is None
    assert any("McNemar's test is withheld" in note for note in planned.assumptions)
    with pytest.raises(SelpredError, match="--intersection"):
        store.compare("old", graded(per_group=4).head(100))


def test_reads_of_test_rows_are_logged_and_listed(store):
    for seed in (1, 2):
        store.ingest(graded(seed), run=f"judge{seed}")
    store.split("judge1")
    store.judge("judge1", where="split = 'dev'")
    store.judge("judge1", by="topic")
    store.compare("judge1", "judge2", resamples=0)
    (listed,) = store.runs("judge1").frame.to_dicts()
    assert listed["test_reads"] == 2
    assert {"judge", "threshold", "calibrate", "gaps", "slices", "drift"} < set(listed["analyses"])
    reads = store.sql("SELECT verb, filters FROM reads WHERE verb <> 'sql' ORDER BY time").frame
    assert reads["verb"].to_list() == ["judge", "compare"]
    assert "topic" in reads["filters"][0]


def test_runs_lists_only_the_analyses_that_apply(store):
    store.ingest(graded().select("id", "judge"), run="unlabelled")
    store.ingest(pl.DataFrame({"id": ["a", "b"], "correct": [1, 0], "margin": [9, 2]}), run="plain")
    listed = dict(store.runs().frame.select("run", "analyses").iter_rows())
    assert listed["unlabelled"] == ["compare", "judge", "sample"]
    assert not {"judge", "drift", "gaps", "slices"} & set(listed["plain"])
    assert "--kind labels" in store.judge("unlabelled").conclusions[-1]


def test_a_judges_confidence_says_which_verdicts_to_trust(store):
    store.ingest(graded(n=1500), run="judge")
    assert estimates(store.evaluate("judge", resamples=0))["auroc"] > 0.95
    store.threshold("judge", max_risk=0.05, check=True)


def test_pandalm_has_its_published_kappas_and_majorities(store, shared):
    folder = shared / "data/pandalm"
    store.ingest(
        folder / "gpt-3.5-turbo-testset-v1.json",
        run="gpt",
        map={"item": "idx", "judge": "gpt_result"},
        verdict=["Tie=0", "garbage=UNKNOWN"],
    )
    fields = {"item": "idx", "group": "instruction"}
    store.ingest(folder / "testset-v1.json", kind="labels", run="gpt", map=fields)
    result = store.judge("gpt")
    kappas = result.frame.filter(metric="annotator_kappa")["estimate"]
    assert kappas.to_list() == pytest.approx([0.8520, 0.8789, 0.8617], abs=5e-5)
    assert result.counts["labels"]["gpt"] == {"0": 105, "1": 422, "2": 472}
    assert result.counts["judge_unknown"] == 25
