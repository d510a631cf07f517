"""What the report recommends, and when it recommends nothing."""

import shlex

import numpy as np
import polars as pl
import pytest
from samples import answers, printed, row

QUICK = {"resamples": 500}


def run(errors, size=200, seed=0, skill=1.0, **columns):
    """Exactly this many errors, on which the confidence is `skill` deviations lower."""
    random = np.random.default_rng(seed)
    wrong = random.permutation(size) < errors
    confidence = 1 / (1 + np.exp(skill * wrong - random.normal(size=size)))
    frame = pl.DataFrame({"id": range(size), "correct": ~wrong, "confidence": confidence})
    return frame.with_columns(**columns)


def stored(store, **runs):
    for name, frame in runs.items():
        store.ingest(frame, run=name)
    return list(runs)


def verdicts(shared, *names):
    return [shared / f"field/verdicts/{name}.csv" for name in names]


def test_a_cost_stands_beside_the_choice_and_is_no_signal(store, shared):
    result = store.report(*verdicts(shared, "agent_good", "agent_bad"), **QUICK)
    headline, why, cost = result.conclusions[:3]
    assert headline == "Prefer agent_good."
    assert "70% of its answers, against 60%" in why
    assert cost.startswith("Cost: The mean cost is 0.815 for agent_good and 0.492 for agent_bad.")
    assert row(result, run="agent_bad", metric="mean:cost")["ci_low"] is not None


def test_a_run_that_answers_little_does_not_reverse_the_others(store, shared):
    both, all_three = (
        store.report(*verdicts(shared, *names), **QUICK).conclusions
        for names in (["strong", "weak"], ["strong", "weak", "shy"])
    )
    assert both[0] == all_three[0] == "Prefer strong, with confidence as its signal."
    assert "depends on the coverage" in all_three[1]


@pytest.mark.parametrize(
    "third",
    [
        run(300, 600, 5).drop("confidence"),
        run(300, 600, 5, abstained=pl.col("id") % 10 > 0),
        run(0, 600, 5, abstained=pl.col("id") > 3),
        run(300, 600, 5).head(400),
    ],
    ids=["no signal", "shy and bad", "shy and flawless", "lacks items"],
)
def test_an_irrelevant_run_leaves_the_choice_as_it_was(store, third):
    names = stored(store, sure=run(120, 600, 1, skill=3), plain=run(90, 600, 2, skill=0.3), x=third)
    assert store.report(*names, **QUICK).conclusions[0].startswith("Prefer sure")
    assert store.report(*names[:2], **QUICK).conclusions[0].startswith("Prefer sure")


def test_runs_that_both_answer_little_still_beat_a_bad_one_that_answers_all(store):
    shy = {"abstained": pl.col("id") % 3 > 0}
    names = stored(
        store, bad=run(450, 900), good=run(45, 900, 1, **shy), fair=run(200, 900, 2, **shy)
    )
    headline = store.report(*names, **QUICK).conclusions[0]
    assert headline.startswith("Prefer good")
    assert headline.endswith("if answering 33% of the questions is enough.")


def test_with_few_errors_the_more_accurate_run_wins(store):
    names = stored(store, sloppy=run(14, skill=5), careful=run(1, seed=1, skill=0))
    assert row(store.compare(*names, metric="augrc", **QUICK))["verdict"] == "inconclusive"
    headline, why, *_ = store.report(*names, **QUICK).conclusions
    assert headline == "Prefer careful."
    assert "accuracy counts too" in why


def test_a_signal_that_is_near_random_is_not_recommended(store):
    names = stored(store, good=run(30, 400, skill=0), bad=run(160, 400, 1, skill=0))
    assert store.report(*names, **QUICK).conclusions[0] == "Prefer good."


def test_nothing_is_recommended_on_a_reversed_signal_until_a_flag_settles_it(store):
    names = stored(store, good=run(40, 800, skill=-3), bad=run(300, 800, 1, skill=-3))
    result = store.report(*names, **QUICK)
    assert {warning["kind"] for warning in result.warnings} == {"signal_reversed"}
    assert not any(word in " ".join(result.conclusions) for word in ("Prefer", "Ship"))
    assert "best" not in result.frame["standing"]
    settled = store.report(*names, signal="neg:confidence", **QUICK)
    assert settled.conclusions[0] == "Prefer good, with neg:confidence as its signal."
    assert not settled.warnings


def test_many_failures_hold_back_a_recommendation_until_they_are_accepted(store):
    failing = {"status": pl.when(pl.col("id") < 100).then(pl.lit("error"))}
    names = stored(store, flaky=run(20, 400, **failing), steady=run(150, 400, 1))
    assert store.report(*names, **QUICK).conclusions[0].startswith("No recommendation")
    assert store.report(*names, answered_only=True, **QUICK).conclusions[0].startswith("Prefer")


def test_the_leaders_interval_allows_for_its_having_been_picked(store):
    names = stored(store, **{f"m{seed}": run(40 + 10 * seed, seed=seed) for seed in range(4)})
    result = store.report(*names, **QUICK)
    for name, level in (("m0", 0.9875), ("m3", 0.95)):
        own = row(store.evaluate(name, metric="augrc", level=level, **QUICK))
        found = row(result, run=name, metric="augrc")
        assert (found["ci_low"], found["ci_high"]) == (own["ci_low"], own["ci_high"])


def test_a_macro_average_can_prefer_another_run(store):
    bench = {"bench": pl.when(pl.col("id") < 900).then(pl.lit("big")).otherwise(pl.lit("small"))}
    base, position = pl.DataFrame({"id": range(1000)}).with_columns(**bench), pl.col("id")
    names = stored(
        store,
        broad=base.with_columns(correct=position >= 250),
        narrow=base.with_columns(correct=position < 920),
    )
    assert store.report(*names, **QUICK).conclusions[0] == "Prefer narrow."
    assert store.report(*names, macro="bench", **QUICK).conclusions[0] == "Prefer broad."


def test_a_cohort_that_is_the_same_for_every_model_is_blamed_on_none(store, cli):
    def model(seed):
        frame = answers(seed, groups=300).with_columns(
            correct=pl.when(topic="law")
            .then(pl.int_range(900) % 5 == 0)
            .otherwise(pl.col("prediction") == pl.col("truth"))
        )
        return frame.select("id", "topic", "correct", "confidence")

    names = stored(store, a=model(0), b=model(1), c=model(2))
    said = dict(line.partition(": ")[::2] for line in store.report(*names, **QUICK).conclusions)
    assert "On topic=law, 3 runs are right and wrong on exactly" in said["Identical outcomes"]
    assert "law" not in said["Where it fails"]
    remedy = shlex.split(said["Identical outcomes"].rpartition("pass ")[2])
    kept = printed(cli("evaluate", "a", *remedy, "--resamples", 0, "--format", "json"))
    assert kept["counts"]["rows"] == 600
    assert "on topic=law" in " ".join(store.report("a", "b", **QUICK).conclusions)


def test_a_large_sample_gets_analytic_intervals_and_commands_that_say_so(store):
    names = stored(store, good=run(300, 2000), bad=run(600, 2000, 1))
    result = store.report(*names)
    assert row(result, run="bad", metric="augrc")["method"] == "influence function"
    commands = dict(result._page.parts[0].commands)
    assert "--ci analytic" in commands["Paired tests"]


def test_remembered_queries_give_the_figures_of_fresh_ones(store, monkeypatch):
    names = stored(store, a=answers(0, abstain=0.1), b=answers(1), c=answers(2).head(100))
    remembered = store.report(*names, **QUICK)
    monkeypatch.setattr("selpred.report.compute._FEW_ROWS", 0)
    assert store.report(*names, **QUICK).to_dict() == remembered.to_dict()
