"""`rank`: what it orders, what it leaves open, and what it says."""

import numpy as np
import polars as pl
import pytest
from samples import answers, printed, row, rows

import selpred
from selpred.stats import ranks


def graded(accuracy, seed, size=400, **columns):
    random = np.random.default_rng(seed)
    correct = random.random(size) < accuracy
    return pl.DataFrame({"id": np.arange(size), "correct": correct}).with_columns(**columns)


def ingest(store, **runs):
    tables = [table.with_columns(name=pl.lit(name)) for name, table in runs.items()]
    if all(table.columns == tables[0].columns for table in tables):
        store.ingest(pl.concat(tables), run_by="name")
    else:
        for name, table in runs.items():
            store.ingest(table, run=name)


def places(result, **match):
    keys = ("rank", "rank_low", "rank_high", "standing")
    return {one["run"]: tuple(one[key] for key in keys) for one in rows(result, **match)}


def test_clear_gaps_are_ordered_and_near_ties_are_not(store):
    ingest(store, a=graded(0.95, 1), b=graded(0.7, 2), c=graded(0.7, 3), d=graded(0.3, 4))
    result = store.rank("*")
    found = places(result)
    assert (found["a"], found["d"]) == ((1, 1, 1, "best"), (4, 4, 4, "behind"))
    assert found["b"][1:] == found["c"][1:] == (2, 3, "behind")
    assert result.frame["rank"].to_list() == [1, 2, 3, 4]
    wins = {win["winner"] + win["loser"] for win in result.counts["wins"]}
    assert wins == {"ab", "ac", "ad", "bd", "cd"}
    assert result.conclusions[0].startswith("a is best on accuracy")


@pytest.mark.parametrize("metric", ["accuracy", "augrc", "auroc", "ece", "brier", "risk@0.5"])
@pytest.mark.parametrize("ci", ["bootstrap", "percentile", "analytic"])
def test_the_estimates_and_their_intervals_are_those_of_evaluate(store, metric, ci):
    ingest(store, **{f"r{seed}": answers(seed, skill=seed) for seed in range(3)})
    flags = {"metric": metric, "signal": "confidence", "by": "topic", "resamples": 200, "ci": ci}
    keys = ["run", "cohort_value"]
    expected = store.evaluate("*", **flags).frame.drop("signal").sort(keys)
    assert store.rank("*", **flags).frame[expected.columns].sort(keys).equals(expected)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(("changed", "is_ordered"), [(4, False), (5, False), (8, True)])
def test_a_few_differing_items_order_no_pair_that_the_sign_test_would_not(
    store, changed, is_ordered, copies
):
    base = pl.DataFrame({"id": range(500 * copies)}).with_columns(group=pl.col("id") // copies)
    right = [base.with_columns(correct=pl.col("group") >= 50 + n) for n in (0, changed)]
    ingest(store, a=right[0], b=right[1])
    assert places(store.rank("*"))["a"][1:3] == (1, 1 if is_ordered else 2)


def test_equal_runs_share_a_rank_and_opposite_ones_are_ordered(store):
    ingest(store, a=graded(1, 0, 30), b=graded(1, 0, 30), c=graded(0, 0, 30))
    found = places(store.rank("*"))
    assert found["a"] == found["b"] == (1, 1, 2, "may be best")
    assert found["c"] == (3, 3, 3, "behind")


def test_runs_that_lack_items_are_ranked_on_the_shared_rows_and_it_says_so(store):
    a, b, c = graded(0.9, 1), graded(0.6, 2), graded(0.5, 3)
    ingest(store, a=a, b=b[100:].reverse(), c=c[:380])
    result = store.rank("*")
    assert result.frame["n"].to_list() == [280] * 3
    means = [table[100:380]["correct"].mean() for table in (a, b, c)]
    assert result.frame["estimate"].to_list() == pytest.approx(means)
    assert any('"b" lacks 100' in note and '"c" lacks 20' in note for note in result.assumptions)


def test_abstaining_wins_no_area_and_a_third_run_reverses_no_pair(store):
    size = 2000
    place = np.arange(size)
    table = pl.DataFrame({"id": place, "truth": 1, "confidence": 1 - place / size})

    def run(wrong, answered):
        prediction = pl.Series(np.where(wrong, 0, 1))
        return table.with_columns(prediction=pl.when(pl.col("id") < answered).then(prediction))

    # `early` errs a little from the start; `late` is flawless at first, and then poor.
    early, late = run(place % 20 == 0, size), run((place > 400) & (place % 2 == 0), size)
    ingest(store, early=early, late=late, shy=run(place % 3 == 0, 200))
    result = store.rank("*", metric="augrc", resamples=500)
    assert result.frame["run"].to_list() == ["early", "late", "shy"]
    assert result.frame["rank_high"].to_list() == [1, 2, 3]
    assert result.frame["estimate"].arg_min() == 2
    assert any("depends on the cut" in text and "late has" in text for text in result.conclusions)


def test_each_signal_of_one_run_is_an_arm(store):
    store.ingest(answers(groups=200, skill=3), run="one")
    frame = store.rank("one", signal=["noise", "confidence"], resamples=500).frame
    assert frame.select("signal", "metric", "standing").rows() == [
        ("confidence", "augrc", "best"),
        ("noise", "augrc", "behind"),
    ]


def test_no_winner_is_named_on_an_open_warning_that_bears_on_the_metric(store):
    def run(accuracy, seed):
        table = graded(accuracy, seed, 600)
        noise = np.random.default_rng(seed).random(600)[::-1] * 0.6
        return table.with_columns(confidence=0.4 * (1 - pl.col("correct").cast(float)) + noise)

    ingest(store, a=run(0.9, 1), b=run(0.5, 2))
    result = store.rank("*", metric="augrc", resamples=300)
    assert "signal_reversed" in {warning["kind"] for warning in result.warnings}
    assert result.frame["standing"].to_list() == [None, None]
    assert result.frame["rank_high"].to_list() == [1, 2]
    assert result.conclusions[0].startswith("No winner is named")
    assert places(store.rank("*", metric="accuracy"))["a"][3] == "best"


def test_failing_on_the_hard_items_wins_nothing(store):
    hard = (pl.col("id") < 200) & ~pl.col("correct")
    flaky = graded(0.6, 2, error=pl.when(hard).then(pl.lit("timeout")))
    ingest(store, steady=graded(0.75, 1), flaky=flaky.with_columns(pl.when(~hard).then("correct")))
    result = store.rank("*")
    assert result.frame.select("run", "metric", "n", "standing").row(0) == (
        *("steady", "overall_accuracy"),
        *(400, "best"),
    )
    assert store.rank("*", metric="accuracy").frame["standing"].to_list() == [None, None]


def test_the_frontier_holds_the_runs_that_no_other_is_ahead_of_on_both(store, cli):
    def priced(accuracy, seed, cost, latency):
        return graded(accuracy, seed, total_cost=cost, input_cost=0.1, latency_ms=latency)

    gaps = pl.when(pl.col("id") >= 10).then(2.0)
    runs = {"big": priced(0.9, 1, 9.0, 50.0), "poor": priced(0.6, 2, 5.0, 10.0)}
    ingest(store, **runs, small=priced(0.75, 3, gaps, 90.0), free=graded(0.4, 4))
    result = store.rank("*")
    assert result.frame.select("run", "cost", "cost_frontier", "latency_frontier").rows() == [
        ("big", 9.0, True, True),
        ("small", 2.0, True, False),
        ("poor", 5.0, False, True),
        ("free", None, None, None),
    ]
    assert "missing on 10 rows" in row(result, run="small")["note"]
    assert row(store.rank("*", cost="input_cost"), run="big")["cost"] == pytest.approx(0.1)
    assert "9.000 *" in cli("rank", "*", "--plot", "ranks.svg", "-o", "ranks.md").stdout
    assert 'no signal "price"' in cli("rank", "*", "--cost", "price", code=1).stderr


def test_each_cohort_has_its_own_leaderboard(store):
    topic = pl.when(pl.col("id") < 300).then(pl.lit("art")).otherwise(pl.lit("law"))
    a = pl.concat([graded(0.95, 1)[:300], graded(0.2, 2)[300:]]).with_columns(topic=topic)
    ingest(store, a=a, b=graded(0.6, 3, topic=topic))
    result = store.rank("*", by="topic")
    assert places(result)["a"] == places(result, cohort_value="law")["b"] == (1, 1, 1, "best")
    assert "a leads overall, but is beaten in topic=law (b leads)." in result.conclusions


def test_files_without_ids_rank_the_same_in_any_order_of_rows(store):
    tables = [answers(seed, 30, 1).drop("id", "group", "noise") for seed in range(3)]
    flags = {"metric": "augrc", "resamples": 200}
    reversed_ = store.rank(*(table.reverse() for table in tables), **flags)
    assert store.rank(*tables, **flags).frame.equals(reversed_.frame)


def test_what_cannot_be_ranked_is_refused_with_the_reason(store, cli):
    ingest(store, a=answers(1), b=answers(2), c=answers(3).with_columns(pl.col("truth") + 1))
    store.ingest(graded(0.5, 1), run="other", dataset="other")
    store.ingest(answers(4).with_columns(pl.col("id") + "x"), run="apart")
    for words, code, reason in (
        ("a", 2, "at least two runs"),
        ("a b --metric accuracy --metric risk", 2, "one --metric"),
        ("a b --metric crps", 1, "no run has the metric crps"),
        ("a c", 1, "disagree on the truth"),
        ("a other", 1, "different datasets"),
        ("a apart", 1, "no row is scored in every run"),
    ):
        assert reason in cli("rank", *words.split(), code=code).stderr
    found = printed(cli("rank", "a", "b", "--resamples", 0, "--format", "json"))["rows"]
    assert [(one["rank"], one["rank_low"]) for one in found] == [(1, None), (2, None)]
    assert "few_resamples" in [one["kind"] for one in store.rank("a", "b", resamples=10).warnings]


def test_the_first_step_is_tukeys_range_test_for_independent_arms():
    from scipy.stats import studentized_range

    errors = ranks.normal_draws(np.eye(5), 100_000, seed=0)
    pairs = [(j, k) for j in range(5) for k in range(5) if j != k]
    bar = studentized_range.ppf(0.95, 5, np.inf) / np.sqrt(2)
    for statistic, is_rejected in ((bar - 0.02, False), (bar + 0.02, True)):
        rejected = ranks.step_down(
            np.array([statistic] + [0.0] * 19),
            lambda test: (errors[pairs[test][0]] - errors[pairs[test][1]]) / np.sqrt(2),
            0.95,
            np.full(20, 1e6),
        )
        assert rejected.tolist() == [is_rejected] + [False] * 19


@pytest.fixture(scope="module")
def qa(shared, tmp_path_factory):
    """The questions of the LLM study that are a model's own answers."""
    table = pl.read_csv(
        shared / "data/llm-confidence/llm-confidence-correct.csv.gz", infer_schema=False
    )
    store = selpred.open(tmp_path_factory.mktemp("qa") / "qa.duckdb")
    path = store.path.with_suffix(".csv")
    table.filter(pl.col("qset") != "halu_eval_qa").write_csv(path)
    store.ingest(path, run_by="llm", map="item=qset,question_id")
    return store


def test_the_llm_study_has_45_of_55_pairs_ordered_on_augrc(qa):
    result = qa.rank("*", metric="augrc", signal="stated_confidence")
    first = result.frame.row(0, named=True)
    assert (first["run"], first["n"], first["rank_high"]) == ("o3-2025-04-16", 3759, 1)
    assert first["estimate"] == pytest.approx(0.02992, abs=5e-6)
    assert places(result)["Meta-Llama-3.1-70B-Instruct"][:3] == (9, 9, 9)
    assert len(result.counts["wins"]) == 45
