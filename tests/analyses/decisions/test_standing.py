"""What may be recommended, and what the order of a file may not change."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import selpred
import selpred.policy

QUICK = {"resamples": 0}


def answers(size=2500, seed=0):
    """Synthetic, with no ids, and many rows alike."""
    random = np.random.default_rng(seed)
    confidence = random.random(size).round(2)
    return pl.DataFrame(
        {
            "topic": random.choice(["art", "law, civil"], size),
            "level": random.integers(1, 3, size),
            "confidence": confidence,
            "correct": random.random(size) >= 0.6 - 0.58 * confidence,
        }
    )


def decide(cli, verb, frame, *flags, code=0):
    frame = frame.with_row_index("id")
    frame.write_csv("small.csv")
    frame.select("id", correct=pl.col("id") % 10 > 0).write_csv("large.csv")
    own = {
        "threshold": ["--max-risk", 0.45],
        "cascade": ["large.csv", "--cost", "small=1", "--cost", "large=99", "--margin", 0.15],
    }[verb]
    return cli(verb, "small.csv", *own, "--policy", "p.json", "--resamples", 0, *flags, code=code)


def with_placeholders(frame):
    is_lost = pl.int_range(pl.len()) % 50 == 0
    return frame.with_columns(confidence=pl.when(is_lost).then(-1).otherwise("confidence"))


@pytest.mark.parametrize("verb", ["threshold", "cascade"])
def test_an_open_warning_gives_figures_but_no_policy_until_a_flag_settles_it(cli, verb):
    frame = with_placeholders(answers())
    done = decide(cli, verb, frame, code=3)
    assert "certified" in done.stdout and "Ship" not in done.stdout
    assert "placeholder" in done.stdout and not Path("p.json").exists()
    assert "Ship" in decide(cli, verb, frame, "--signal", "raw:confidence", "--check").stdout
    assert selpred.policy.load("p.json").accepts({"confidence": 1})


@pytest.mark.parametrize("verb", ["threshold", "cascade"])
@pytest.mark.parametrize(
    ("signal", "why"),
    [("noise", "near random"), ("raw:backward", "reversed"), ("neg:latency", "a measure")],
)
def test_a_certified_but_unfit_signal_is_not_recommended(cli, verb, signal, why):
    random = np.random.default_rng(1)
    frame = answers().with_columns(
        noise=random.random(2500),
        backward=pl.lit(pl.Series(random.normal(size=2500))) - pl.col("confidence") * 2,
        latency=2 - pl.col("confidence"),
    )
    frame = frame.with_columns(correct=pl.col("correct") | (random.random(2500) < 0.4))
    done = decide(cli, verb, frame, "--signal", signal, "--check", code=3)
    assert why in " ".join(done.stdout.split()) and "Ship" not in done.stdout
    done = decide(cli, verb, frame, "--signal", signal, "--signal", "confidence", "--check")
    assert selpred.policy.load("p.json").signal == "confidence"


def test_a_reversed_signal_blocks_the_choice_only_if_its_run_has_no_other(store):
    frame = answers().with_row_index("id")
    backward = 1 - pl.col("confidence")
    store.ingest(frame.with_columns(certainty=backward), run="a")
    store.ingest(frame.with_columns(confidence=backward), run="b")
    result = store.threshold("a", signal="all", max_risk=0.2, check=True, **QUICK)
    assert [w["kind"] for w in result.warnings] == ["signal_reversed"]
    assert result.frame.filter("recommended")["signal"].to_list() == ["confidence"]
    assert not store.threshold("a", "b", max_risk=0.2, **QUICK).frame["recommended"].any()


def test_a_calibrator_is_not_kept_while_a_warning_is_open(cli, store):
    with_placeholders(answers()).write_csv("a.csv")
    done = cli("calibrate", "chance", "a.csv", "-o", "c.json", "--resamples", 0, code=3)
    assert "brier" in done.stdout and not Path("c.json").exists()
    assert "--feature raw:confidence" in " ".join(done.stderr.split())
    with pytest.raises(selpred.SelpredError):
        store.calibrate("chance")
    cli("calibrate", "chance", "a.csv", "-o", "c.json", "--feature", "raw:confidence")
    assert Path("c.json").exists()


def test_only_a_fit_that_cannot_turn_a_signal_round_minds_that_it_is_reversed(store):
    store.ingest(answers().with_columns(confidence=1 - pl.col("confidence")), run="a")
    assert not store.calibrate("line", "a", method="platt", **QUICK).warnings
    with pytest.raises(selpred.CheckError, match="signal_reversed"):
        store.calibrate("steps", "a", method="isotonic", **QUICK)
    store.calibrate("steps", "a", method="isotonic", feature="neg:confidence", **QUICK)
    assert store.threshold("a@steps", max_risk=0.25, policy="p.json").frame["recommended"].any()


def test_drift_passes_no_check_while_many_rows_failed(store):
    failed = pl.int_range(pl.len()) % 5 == 0
    frame = answers().with_columns(
        confidence=0.4 + 0.58 * pl.col("confidence"),
        correct=pl.when(~failed).then("correct"),
        status=pl.when(failed).then(pl.lit("error")),
    )
    call = {"require_live_tracking": False, "check": True}
    with pytest.raises(selpred.CheckError, match="many_failures") as failure:
        store.drift(frame, **call)
    assert "No sign of drift" not in " ".join(failure.value.result.conclusions)
    assert "No sign of drift" in store.drift(frame, answered_only=True, **call).conclusions[0]


@pytest.mark.parametrize("groups", [False, True])
def test_without_ids_the_order_of_rows_changes_nothing(groups):
    frame = answers().with_columns(**{"group": pl.int_range(2500) // 2} if groups else {})
    large = frame.drop("confidence").with_columns(correct=pl.int_range(2500) % 10 > 0)
    found = []
    for name, order in (("a", np.arange(2500)), ("b", frame["correct"].arg_sort())):
        store = selpred.open(f"{name}.duckdb")
        store.ingest(frame[order], run="small", dataset="d")
        store.ingest(large[order], run="large", dataset="d")
        quick = {"resamples": 50}
        results = [
            store.threshold("small@confidence", max_risk=0.25, by="topic", **quick),
            store.calibrate("chance", "small", feature=["confidence", "topic"], **quick),
            store.threshold("small@chance", max_risk=0.25, where="level = 1", **quick),
            store.cascade(
                "small@chance", "large", cost=["small=1", "large=9"], margin=0.1, **quick
            ),
        ]
        found.append([(r.frame.rows(), r.provenance["fingerprint"]) for r in results])
        assert results[0].frame["threshold"][0] > 0
        # The calibrator took the groups that choose the threshold, and so wastes none.
        assert "trained the calibrator" not in " ".join(results[2].assumptions)
    assert found[0] == found[1]


def test_a_policy_may_go_by_crossed_cohorts(store):
    frame = answers(8000).with_columns(topic=pl.when(pl.int_range(8000) % 4 > 0).then("topic"))
    call = {"max_risk": 0.25, "per_cohort": True, "signal": "confidence", **QUICK}
    rows = store.threshold(frame, by="topic,level", policy="p.json", **call).frame[1:]
    limits = dict(rows["cohort_value", "threshold"].rows())
    policy = selpred.policy.load("p.json")
    cohorts = {("art", 1): "art,1", ("law, civil", 2): '"law, civil",2', (None, 2): "(none),2"}
    for (topic, level), name in cohorts.items():
        decision = policy.decide({"topic": topic, "level": level, "confidence": 1})
        assert decision.accepted and decision.threshold == limits[name]
    assert not policy.accepts({"topic": "art", "level": 3, "confidence": 1})
    kept = store.apply(policy, frame).frame["na_reason"].is_null()
    assert kept.to_list() == list(map(policy.accepts, frame.to_dicts()))
    with pytest.raises(selpred.UsageError, match="can't go by truth"):
        store.threshold(frame, by="topic,truth", **call)
    classes = store.drift(frame, by="topic,level", require_live_tracking=False).frame
    assert classes["cohort_value"].to_list() == list(limits)


def test_a_limit_out_of_reach_asks_for_no_labels_and_names_one_in_reach(store):
    # The surest answers are a hair within 10%.
    row = pl.int_range(6000)
    frame = pl.select(
        id=row,
        split=pl.when(row < 2000).then(pl.lit("train")).otherwise(pl.lit("dev")),
        confidence=0.5 + 0.4 * (row % 2),
        correct=pl.when(row % 2 == 1).then(row % 2000 >= 198).otherwise(row % 4 == 0),
    )
    store.ingest(frame, run="a")
    result = store.threshold("a", max_risk=0.1, **QUICK)
    assert result.frame["labels_needed"][0] is None and "out of reach" in result.conclusions[0]
    assert result.conclusions[1].endswith("pass --max-risk 0.15.")
    assert store.threshold("a", max_risk=0.15, check=True, **QUICK).frame["threshold"][0] == 0.9
    page = " ".join(store.report("a", max_risk=0.1, output="r.html", **QUICK).conclusions)
    page += Path("r.html").read_text()
    assert "out of reach" in page and "--max-risk 0.15" in page and "more labelled" not in page
