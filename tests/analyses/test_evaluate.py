import numpy as np
import polars as pl
import pytest
from samples import answers, areas_by_definition, curve_by_definition, estimates, row, rows
from scipy import stats
from sklearn import metrics as sklearn
from statsmodels.stats.proportion import proportion_confint

import selpred
from selpred.notes import kind_of


def scored(table):
    answered = table.drop_nulls("prediction")
    correct = (answered["prediction"] == answered["truth"]).to_numpy()
    return answered["confidence"].to_numpy(), correct


@pytest.mark.parametrize("seed", range(4))
def test_metrics_match_their_definitions_and_scikit_learn(store, seed):
    table = answers(seed, abstain=0.1 * seed, decimals=seed + 1)
    signal, correct = scored(table)
    wanted = ["all", "aurc@0.4", "augrc@0.4", "risk@0.3", "coverage@0.25"]
    found = estimates(store.evaluate(table, metric=wanted, resamples=0))
    loss, total = 1.0 - correct, table.height
    aurc, augrc = areas_by_definition(signal, loss, total)
    best = areas_by_definition(-np.argsort(np.argsort(loss)), loss, total)
    points = curve_by_definition(signal, loss, total)
    bins = np.array([min(sum(value >= edge / 10 for edge in range(1, 10)), 9) for value in signal])
    expected = {
        "coverage": len(signal) / total,
        "accuracy": correct.mean(),
        "risk": loss.mean(),
        "aurc": aurc,
        "augrc": augrc,
        "aurc_optimal": best[0],
        "augrc_optimal": best[1],
        "eaurc": aurc - best[0],
        "eaugrc": augrc - best[1],
        "aurc@0.4": areas_by_definition(signal, loss, total, 0.4)[0],
        "augrc@0.4": areas_by_definition(signal, loss, total, 0.4)[1],
        "risk@0.3": next(risk for _, coverage, risk, _ in points if coverage >= 0.3),
        "coverage@0.25": max((c for _, c, risk, _ in points if risk <= 0.25), default=0),
        "auroc": sklearn.roc_auc_score(correct, signal),
        "brier": sklearn.brier_score_loss(correct, signal),
        "log_loss": sklearn.log_loss(correct, signal),
        "ece": sum(abs((correct - signal)[bins == b].sum()) for b in range(10)) / len(signal),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert found["aurc_achievable"] <= found["aurc"]


@pytest.mark.parametrize(
    ("loss", "power", "divisor"), [("abs", 1, 1), ("squared", 2, 1), ("abs_norm", 1, 3)]
)
def test_each_loss_follows_its_formula(store, loss, power, divisor):
    table = answers()
    errors = (table["prediction"] - table["truth"]).abs() ** power / divisor
    assert estimates(store.evaluate(table, loss=loss, resamples=0))["risk"] == pytest.approx(
        errors.mean()
    )


def test_a_loss_that_the_run_cannot_have_is_refused(store):
    table = pl.DataFrame({"id": ["a", "b"], "correct": [1, 0], "confidence": [0.9, 0.2]})
    with pytest.raises(selpred.SelpredError, match="predictions and truths that are numbers"):
        store.evaluate(table, loss="abs")


def test_a_typed_edge_falls_in_the_bin_that_is_closed_there(store):
    table = pl.DataFrame({"id": ["a", "b"], "correct": [1, 0], "confidence": [0.7, 0.75]})
    assert estimates(store.evaluate(table))["ece"] == pytest.approx(0.225)
    assert estimates(store.evaluate(table, bin_closed="right"))["ece"] == pytest.approx(0.525)


def test_a_cohort_equals_the_same_rows_on_their_own(store):
    store.ingest(answers(abstain=0.2), run="a")
    by_topic = store.evaluate("a", by="topic", resamples=0)
    assert by_topic.frame["cohort_value"].unique(maintain_order=True).to_list() == [
        None,
        "art",
        "law",
        "math",
    ]
    alone = store.evaluate("a", where="topic = 'law'", resamples=0)
    assert estimates(by_topic, cohort_value="law") == pytest.approx(estimates(alone))
    assert alone.counts["rows"] + alone.counts["filtered_out"] == 120


def test_untagged_rows_form_a_cohort_and_numbers_sort_as_numbers(store):
    table = answers(groups=6, per_group=2).with_columns(level=pl.Series([10, 9, None] * 4))
    result = store.evaluate(table, signal="confidence", by="level", metric="coverage", resamples=0)
    cohorts = result.frame.select("cohort_key", "cohort_value", "n").rows()
    assert cohorts == [(None, None, 12), ("level", "9", 4), ("level", "10", 4), ("level", None, 4)]


def test_split_reads_only_that_split_and_says_so(store):
    table = answers().with_columns(
        split=pl.col("topic").replace({"art": "train", "law": "dev", "math": "test"})
    )
    store.ingest(table, run="a")
    result = store.evaluate("a", split="dev", resamples=0)
    assert result.counts["rows"] == table.filter(split="dev").height
    assert "Splits: dev." in result.assumptions[0]
    assert "Splits: train, dev, test." in store.evaluate("a", resamples=0).assumptions[0]


def test_a_run_with_no_answers_has_null_areas(store):
    table = answers(groups=3).with_columns(prediction=pl.lit(None, pl.Int64))
    result = store.evaluate(table)
    assert estimates(result)["coverage"] == 0
    for metric in ("aurc", "augrc", "accuracy", "ece"):
        assert row(result, metric=metric)["estimate"] is None
        assert row(result, metric=metric)["note"] == "no answered rows"


def test_risk_beyond_the_coverage_is_null_with_a_note(store):
    found = row(store.evaluate(answers(abstain=0.5), metric="risk@0.9"))
    assert (found["estimate"], found["note"]) == (None, "coverage does not reach 0.9")


def test_calibration_metrics_need_a_signal_within_zero_and_one(store):
    table = answers().with_columns(pl.col("confidence") * 100)
    assert "ece" not in estimates(store.evaluate(table, resamples=0))
    assert row(store.evaluate(table, metric="ece"))["note"] == "the signal is not within [0, 1]"


def test_independent_proportions_get_wilsons_interval(store):
    table = answers(groups=90, per_group=1)
    found = row(store.evaluate(table, level=0.9), metric="accuracy")
    expected = proportion_confint(scored(table)[1].sum(), 90, alpha=0.1, method="wilson")
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(expected)


def test_intervals_agree_with_scipys_bootstrap_of_groups(store):
    table = answers(groups=60, per_group=4)
    signal, correct = (values.reshape(60, 4) for values in scored(table))

    def auroc(groups):
        drawn, right = signal[groups].ravel(), correct[groups].ravel()
        gaps = drawn[right][:, None] - drawn[~right]
        return (np.sign(gaps).mean() + 1) / 2

    flags = {"n_resamples": 4000, "method": "percentile", "random_state": 1}
    peer = stats.bootstrap((np.arange(60),), auroc, **flags)
    found = row(store.evaluate(table, metric="auroc"))
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(peer.confidence_interval, abs=0.006)


def test_copying_rows_within_a_group_does_not_narrow_the_interval(store):
    table = answers()
    copied = pl.concat(table.with_columns(pl.col("id") + f"-{copy}") for copy in range(4))
    once, four_times = (row(store.evaluate(t, metric="augrc")) for t in (table, copied))
    assert four_times["n"] == 4 * once["n"]
    assert (four_times["ci_low"], four_times["ci_high"]) == pytest.approx(
        (once["ci_low"], once["ci_high"])
    )


def test_few_groups_are_pointed_out(store):
    for groups, is_few in ((19, True), (20, False)):
        notes = store.evaluate(answers(groups=groups), metric="augrc").assumptions
        assert ("few_groups" in map(kind_of, notes)) == is_few


@pytest.mark.parametrize("dropped", [[], ["id"], ["id", "group"]])
@pytest.mark.parametrize("verb", ["evaluate", "curve", "ablate"])
def test_the_same_seed_gives_the_same_bytes_whatever_the_order_and_threads(
    cli, tmp_path, verb, dropped
):
    table = answers(abstain=0.2, decimals=1).drop(dropped)
    outputs = []
    for threads, frame in ((1, table), (3, table.sample(fraction=1, shuffle=True, seed=5))):
        frame.write_csv("run.csv")
        cli("ingest", "run.csv", "--db", f"{threads}.duckdb")
        flags = ["--by", "topic", "--loss", "abs_norm", "--resamples", 300, "--format", "json"]
        cli(
            verb,
            "run",
            *flags,
            "--db",
            f"{threads}.duckdb",
            "--threads",
            threads,
            "-o",
            "r.parquet",
        )
        outputs.append((tmp_path / "r.parquet").read_bytes())
        outputs.append(cli(verb, "run", *flags, "--db", f"{threads}.duckdb").stdout_bytes)
    assert outputs[:2] == outputs[2:]


def test_another_seed_moves_the_interval_but_not_the_estimate(store):
    first, second = (row(store.evaluate(answers(), metric="aurc", seed=seed)) for seed in (1, 2))
    assert first["estimate"] == second["estimate"]
    assert first["ci_low"] != second["ci_low"]


def test_the_fingerprint_follows_the_inputs_tags_included(store):
    table = answers()
    changes = [
        table,
        table.with_columns(pl.col("confidence") / 2),
        table.with_columns(topic=pl.lit("x")),
    ]
    prints = {store.evaluate(t, by="topic", resamples=0).provenance["fingerprint"] for t in changes}
    assert len(prints) == 3


def test_the_curve_matches_its_definition_and_its_intervals_hold_the_risk(store):
    table = answers(abstain=0.2, decimals=1)
    signal, correct = scored(table)
    frame = store.curve(table, resamples=2000).frame
    points = frame.select("threshold", "coverage", "selective_risk", "generalized_risk").to_numpy()
    assert points == pytest.approx(np.array(curve_by_definition(signal, 1.0 - correct, 120)))
    whole = row(store.evaluate(table, resamples=2000), metric="risk")
    assert frame.select("ci_low", "ci_high").row(-1) == pytest.approx(
        (whole["ci_low"], whole["ci_high"])
    )


def test_a_long_curve_keeps_every_point_and_thins_only_its_intervals(store):
    frame = store.curve(answers(groups=500, per_group=1, decimals=9)).frame
    assert (frame.height, frame["ci_low"].count()) == (500, 100)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metric": "augrk"}, 'Did you mean "augrc"'),
        ({"metric": "risk@2"}, "above 0 and at most 1"),
        ({"metric": "coverage@x"}, "needs a risk"),
        ({"signal": "confidense"}, 'Did you mean "confidence"'),
        ({"by": "topik"}, 'Did you mean "topic"'),
        ({"level": 95}, "between 0 and 1"),
        ({"resamples": -1}, "out of range"),
        ({"loss": "hinge"}, "zero_one"),
        ({"split": "test"}, "no row"),
        ({"where": "topic = law"}, "single quotes"),
        ({"where": "confidence"}, "not true or false"),
        ({"where": "topic > 3"}, "are text"),
        ({"where": "1 = 1; DROP TABLE x"}, "single expression"),
        ({"where": "true) OR (true"}, "can't be used"),
        ({"where": "item IN (SELECT 'a')"}, "no subquery"),
        ({"where": "random() < 0.5"}, "another result"),
        ({"map": "item=id"}, "already stored"),
    ],
)
def test_a_bad_option_names_its_remedy(store, keywords, message):
    store.ingest(answers(groups=4), run="a")
    with pytest.raises(selpred.SelpredError, match=message):
        store.evaluate("a", **keywords)


def test_bounds_gate_every_row_and_an_unknown_value_fails(store):
    store.ingest(answers(abstain=0.3), run="a")
    passed = store.evaluate("a", metric="aurc", require=["augrc<=0.5", "accuracy.ci_low>0.1"])
    assert [r["metric"] for r in rows(passed)] == ["aurc", "augrc", "accuracy"]
    exact = estimates(passed)["augrc"]
    store.evaluate("a", require=f"augrc<={exact!r}")
    for bound, reason in ((f"augrc<{exact!r}", "must be <"), ("risk@0.99<=1", "unknown")):
        with pytest.raises(selpred.CheckError, match=reason) as failure:
            store.evaluate("a", require=bound)
        assert failure.value.result.frame.height > 0
