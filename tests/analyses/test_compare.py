import numpy as np
import polars as pl
import pytest
from samples import answers, areas_by_definition, estimates, row, rows
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

import selpred


@pytest.fixture
def runs(store):
    store.ingest(answers(1, groups=200, skill=0.0), run="blind")
    store.ingest(answers(1, groups=200, skill=3.0), run="sharp")
    return store


def test_the_difference_is_candidate_minus_baseline(runs):
    blind, sharp = (estimates(runs.evaluate(name, resamples=0)) for name in ("blind", "sharp"))
    for found in rows(runs.compare("blind", "sharp", resamples=200)):
        metric = found["metric"]
        assert (found["baseline_estimate"], found["candidate_estimate"]) == (
            blind[metric],
            sharp[metric],
        )
        assert found["estimate"] == pytest.approx(sharp[metric] - blind[metric])


def test_the_verdict_follows_the_metrics_direction(runs):
    forward, backward = runs.compare("blind", "sharp"), runs.compare("sharp", "blind")
    for metric in ("augrc", "auroc"):
        assert row(forward, metric=metric)["verdict"] == "better"
        assert row(backward, metric=metric)["verdict"] == "worse"
    assert row(forward, metric="augrc")["p_value"] == 2 / 10_001
    assert "sharp is better than blind on aurc, augrc, auroc" in forward.conclusions[0]


def test_a_run_against_itself_has_no_difference_and_no_point_interval(runs):
    for found in rows(runs.compare("sharp", "sharp", resamples=200)):
        assert (found["estimate"], found["ci_low"], found["p_value"]) == (0, None, 1)
        assert found["verdict"] == "inconclusive"


def test_two_signals_of_one_run_can_be_compared(runs):
    found = row(runs.compare("sharp@noise", "sharp@confidence", metric="augrc"))
    assert (found["baseline_signal"], found["signal"], found["verdict"]) == (
        "noise",
        "confidence",
        "better",
    )


def test_several_signals_are_compared_like_with_like(runs):
    result = runs.compare("blind", "sharp", signal="all", metric="augrc", resamples=0)
    assert result.frame.select("baseline_signal", "signal").rows() == [
        ("confidence",) * 2,
        ("noise",) * 2,
    ]
    assert result.frame["verdict"].null_count() == 2


def test_a_glob_of_candidates_leaves_out_the_baseline(runs):
    assert runs.compare("blind", "*", metric="augrc", resamples=0).frame["run"].to_list() == [
        "sharp"
    ]


def test_holm_runs_per_metric_over_candidates_and_cohorts(runs):
    runs.ingest(answers(2, groups=200, skill=0.3), run="fair")
    frame = runs.compare("blind", "sharp", "fair", by="topic", metric=["augrc", "risk"]).frame
    for family in frame.partition_by("metric"):
        assert family.height == 8
        expected = multipletests(family["p_value"].to_numpy(), method="holm")[1]
        assert family["p_adjusted"].to_numpy() == pytest.approx(expected)


def test_independent_binary_pairs_get_exact_mcnemar_and_a_plan(store):
    tables = [answers(seed, groups=300, per_group=1) for seed in (1, 2)]
    before, after = ((t["prediction"] == t["truth"]).to_numpy() for t in tables)
    lost, gained = (before & ~after).sum(), (~before & after).sum()
    result = store.compare(*tables, metric="accuracy", target_effect=0.05)
    assert row(result)["p_value"] == pytest.approx(mcnemar([[0, lost], [gained, 0]]).pvalue)
    assert "mcnemar" in row(result)["method"]
    needed = np.ceil((1.959964 + 0.841621) ** 2 * ((lost + gained) / 300 - 0.05**2) / 0.05**2)
    assert result.counts["comparisons"][0]["pairs_needed"] == needed


def test_grouped_pairs_get_the_bootstrap_and_a_plan_in_groups(runs):
    result = runs.compare("blind", "sharp", metric="accuracy", target_effect=0.05, resamples=200)
    assert row(result)["method"] == "group bootstrap"
    (counts,) = result.counts["comparisons"]
    assert "groups" in counts["withheld"]
    assert row(result)["groups_needed"] > 0


def test_a_few_groups_that_agree_are_not_certainty(store):
    table = answers(groups=3, per_group=10)
    wrong = table.with_columns(prediction=pl.col("truth") + 1)
    found = row(store.compare(wrong, table, metric="accuracy"))
    assert found["p_value"] > 0.05
    assert found["verdict"] == "inconclusive"


def test_unequal_coverage_adds_areas_cut_at_the_smaller_one(store):
    full, shy = answers(1, groups=200), answers(1, groups=200, abstain=0.5)
    result = store.compare(full, shy, metric="augrc")
    stop = shy["prediction"].count() / 600
    cut = areas_by_definition(full["confidence"], full["prediction"] != full["truth"], 600, stop)
    assert row(result, metric="augrc@common")["baseline_estimate"] == pytest.approx(cut[1])
    # Abstaining at random looks good on the whole area, and is exposed by the cut one.
    assert row(result, metric="augrc")["verdict"] == "better"
    assert row(result, metric="augrc@common")["verdict"] == "worse"
    assert "is worse than" in result.conclusions[0]


def test_rows_on_one_side_are_an_error_that_counts_them(store):
    store.ingest(answers(1), run="whole")
    store.ingest(answers(2).head(100), run="part")
    with pytest.raises(selpred.SelpredError, match=r'(?s)20 only in "whole".*--intersection'):
        store.compare("whole", "part")
    result = store.compare("whole", "part", intersection=True, resamples=0)
    assert result.counts["comparisons"][0]["baseline_only"] == 20
    expected = estimates(store.evaluate(answers(1).head(100), resamples=0))
    assert row(result, metric="aurc")["baseline_estimate"] == expected["aurc"]


def test_disagreeing_truths_are_an_error(store):
    table = answers()
    changed = table.with_columns(table["truth"].clone().scatter(7, 9))
    with pytest.raises(selpred.SelpredError, match='truth of 1 row: item "i00007"'):
        store.compare(table, changed, intersection=True)


def test_runs_of_different_datasets_do_not_pair(store):
    store.ingest(answers(1), run="a", dataset="one")
    store.ingest(answers(2), run="b", dataset="two")
    with pytest.raises(selpred.SelpredError, match="different datasets"):
        store.compare("a", "b")


def test_different_default_losses_are_an_error(store):
    table = answers()
    with pytest.raises(selpred.SelpredError, match="different losses"):
        store.compare(table, table.with_columns(loss=pl.lit(0.5)))


def test_a_tag_that_only_one_run_has_serves_both(store):
    both = store.compare(answers(1), answers(2), by="topic", resamples=100).frame
    assert store.compare(
        answers(1).drop("topic"), answers(2), by="topic", resamples=100
    ).frame.equals(both)


def test_row_order_and_threads_leave_a_comparison_unchanged(store):
    tables = [answers(seed, abstain=0.2) for seed in (1, 2)]
    shuffled = [t.sample(fraction=1, shuffle=True, seed=seed) for seed, t in enumerate(tables)]
    flags = {"by": "topic", "loss": "abs_norm", "metric": "all", "resamples": 200}
    first, second = (
        store.compare(*tables, threads=1, **flags),
        store.compare(*shuffled, threads=4, **flags),
    )
    assert first.to_dict() == second.to_dict()


def test_too_few_resamples_for_any_verdict_are_pointed_out(runs):
    assert any(
        "--resamples" in note
        for note in runs.compare("blind", "sharp", by="topic", resamples=100).assumptions
    )


def test_check_fails_only_on_a_significant_loss_or_no_test_at_all(runs):
    runs.compare("blind", "sharp", metric="augrc", check=True)
    with pytest.raises(selpred.CheckError, match="blind is worse than sharp on augrc"):
        runs.compare("sharp", "blind", metric="augrc", check=True)
    with pytest.raises(selpred.CheckError, match="could be tested"):
        runs.compare("sharp", "blind", metric="augrc", check=True, resamples=0)


def test_ablate_finds_the_real_signal_and_judges_by_augrc_alone(runs):
    result = runs.ablate("sharp")
    verdicts = {(r["signal"], r["metric"]): r["verdict"] for r in rows(result)}
    assert verdicts == {
        ("confidence", "augrc"): "better",
        ("confidence", "aurc"): None,
        ("noise", "augrc"): "inconclusive",
        ("noise", "aurc"): None,
    }
    risk = estimates(runs.evaluate("sharp", resamples=0))["risk"]
    assert row(result, signal="noise", metric="augrc")["baseline_estimate"] == pytest.approx(
        risk / 2
    )
    assert result.conclusions[0].startswith("confidence ranks errors best")


def test_ablates_intervals_are_wider_than_a_single_comparisons(store):
    random = np.random.default_rng(3)
    store.ingest(
        answers(groups=100).with_columns(**{f"n{i}": random.random(300) for i in range(8)}), run="a"
    )
    joint = row(store.ablate("a", baseline="confidence"), signal="noise", metric="augrc")
    single = row(store.compare("a@confidence", "a@noise", metric="augrc"))
    assert joint["estimate"] == single["estimate"]
    assert joint["ci_high"] - joint["ci_low"] > 1.2 * (single["ci_high"] - single["ci_low"])


def test_check_does_not_pass_a_regression_for_lack_of_resamples(runs):
    flags = {"metric": "augrc", "by": "topic", "check": True}
    with pytest.raises(selpred.CheckError, match=r"may be worse.*--resamples 800"):
        runs.compare("sharp", "blind", resamples=100, **flags)
    with pytest.raises(selpred.CheckError, match="is worse"):
        runs.compare("sharp", "blind", resamples=800, **flags)
    runs.compare("blind", "sharp", resamples=100, **flags)


def test_exact_tests_alone_do_not_pass_a_check_of_other_metrics(store):
    sharp = answers(groups=300, per_group=1)
    blind = sharp.with_columns(confidence="noise")
    with pytest.raises(selpred.CheckError, match="may be worse than table_1 on augrc"):
        store.compare(sharp, blind, resamples=0, check=True)
