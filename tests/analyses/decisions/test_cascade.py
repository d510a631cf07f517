import numpy as np
import polars as pl
import pytest

import selpred
import selpred.policy

COST = {"small": 1, "large": 20}
QUICK = {"resamples": 0}


def models(size=4000, seed=0, group=1):
    """Synthetic. The small model errs with chance 0.6 - 0.55c, and the large one with 0.1."""
    random = np.random.default_rng(seed)
    confidence = random.random(size)
    rows = pl.DataFrame({"id": np.arange(size), "group": np.arange(size) // group})
    small = rows.with_columns(
        confidence=confidence,
        correct=random.random(size) >= 0.6 - 0.55 * confidence,
        usd=random.uniform(0.5, 1.5, size),
    )
    large = rows.with_columns(correct=random.random(size) >= 0.1, usd=random.uniform(10, 30, size))
    return small, large


def stored(store, small, large):
    store.ingest(small, run="small", dataset="d", replace=True)
    store.ingest(large, run="large", dataset="d", replace=True)
    return store


def options(result):
    return {row["option"]: row for row in result.frame.to_dicts()}


def files(small, large):
    small.write_csv("small.csv")
    large.write_csv("large.csv")
    return "small.csv", "large.csv"


def test_each_options_figures_are_those_of_routing_the_test_rows_by_hand(store):
    split = pl.Series("split", ["train", "dev", "test", "dev"] * 1000)
    small, large = (one.with_columns(split) for one in models())
    result = stored(store, small, large).cascade("small", "large", cost="usd", margin=0.05)
    rows = options(result)
    cheap, big = (one.filter(split="dev") for one in (small, large))
    gained = big["correct"].cast(float) - cheap["correct"].cast(float)
    z = ((cheap["confidence"] >= rows["cascade"]["threshold"]) * gained - 0.05).to_numpy()
    wealth = [np.prod(1 - bet * z / 0.95) for bet in (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)]
    assert 0.1 >= rows["cascade"]["p_value"] == pytest.approx(1 / np.mean(wealth))
    small, large = (one.filter(split="test") for one in (small, large))
    kept = (small["confidence"] >= rows["cascade"]["threshold"]).to_numpy()
    wrong, missed = (1.0 - one["correct"].to_numpy() for one in (small, large))
    low, high = small["usd"].to_numpy(), large["usd"].to_numpy()
    share = rows["random"]["kept"]
    for option, asked, keeps in (
        ("cheap", 1, 1),
        ("big", 0, 0),
        ("random", share, share),
        ("cascade", 1, kept),
    ):
        cost = np.mean(asked * low + (1 - keeps) * high)
        risk = np.mean(keeps * wrong + (1 - keeps) * missed)
        expected = [np.mean(keeps), cost, 1 - cost / high.mean(), risk, risk - missed.mean()]
        found = [rows[option][name] for name in ("kept", "cost", "saving", "risk", "excess_risk")]
        assert found == pytest.approx(expected, abs=1e-12), option
    best = rows["cascade"]
    for name in ("kept", "cost", "saving", "risk", "excess_risk"):
        assert best[f"{name}_low"] < best[name] < best[f"{name}_high"]
    assert (best["verdict"], best["recommended"]) == ("certified", True)
    assert rows["cheap"]["verdict"] == "fails"
    assert best["saving"] > rows["random"]["saving"] + 0.1


def test_the_policy_routes_as_the_result_says(cli, store):
    flags = ["--cost", "small=1", "--cost", "large.csv=20", "--margin", 0.05]
    done = cli("cascade", *files(*models()), *flags, "--policy", "p.json", "--plot", "p.png")
    assert "Ship the cascade" in done.stdout
    policy = selpred.policy.load("p.json")
    limit = policy.decide({"confidence": 1}).threshold
    assert repr(limit) in done.stdout
    assert policy.guarantee["margin"] == 0.05
    records = [
        {"prediction": "a", "confidence": limit},
        {"prediction": "a", "confidence": float(np.nextafter(limit, 0))},
        {"prediction": "a", "confidence": None},
        {"prediction": None, "confidence": 1.0},
    ]
    expected = ["small", "large", "large", "large"]
    assert list(map(policy.route, records)) == expected
    assert store.apply(policy, pl.DataFrame(records)).frame["route"].to_list() == expected


def test_without_a_certificate_everything_goes_to_the_big_model(store):
    stored(store, *models(200))
    call = {"cost": COST, "margin": 0.01, "policy": "p.json"}
    result = store.cascade("small", "large", **call)
    rows = options(result)
    assert result.conclusions[1] == "Send everything to large."
    assert rows["big"]["recommended"] and rows["cascade"]["verdict"] == "not certifiable"
    assert [rows["cascade"][name] for name in ("threshold", "kept", "cost")] == [None, 0, 20]
    assert selpred.policy.load("p.json").route({"confidence": 1.0}) == "large"
    with pytest.raises(selpred.CheckError, match="Not certifiable"):
        store.cascade("small", "large", check=True, **call)


def test_a_cascade_that_costs_more_is_not_recommended(store):
    stored(store, *models())
    rows = options(store.cascade("small", "large", cost=COST | {"small": 19}, margin=0.05))
    assert rows["cascade"]["verdict"] == "no saving" and rows["big"]["recommended"]


@pytest.mark.parametrize("status", ["abstained", "error"])
def test_what_the_cheap_model_leaves_unanswered_goes_to_the_big_one(store, status):
    small, large = models()
    lost = pl.col("id") % 2 == 0
    small = small.with_columns(
        status=pl.when(lost).then(pl.lit(status)).otherwise(pl.lit("answered")),
        correct=pl.when(~lost).then("correct"),
        confidence=pl.when(lost).then(1.0).otherwise("confidence"),
    )
    result = stored(store, small, large).cascade("small", "large", cost=COST, margin=0.05, **QUICK)
    best = options(result)["cascade"]
    assert result.counts["pairs"] == 4000 and best["recommended"]
    assert best["kept"] == pytest.approx((1 - best["threshold"]) / 2, abs=0.04)


def test_test_rows_have_no_say(store):
    split = pl.Series("split", ["train", "dev", "test", "dev"] * 1000)
    small, large = (one.with_columns(split) for one in models())
    spoiled = small.with_columns(correct=pl.col("correct") & (pl.col("split") != "test"))
    found = [
        options(stored(store, one, large).cascade("small", "large", cost=COST, margin=0.05))
        for one in (small, spoiled)
    ]
    assert found[0]["cascade"]["threshold"] == found[1]["cascade"]["threshold"]
    assert [one["cascade"]["verdict"] for one in found] == ["certified", "fails"]


def test_copying_rows_within_their_groups_certifies_no_more(store):
    def threshold(copies):
        pair = (
            pl.concat(one.with_columns(pl.col("id") * 4 + copy) for copy in range(copies))
            for one in models(2000)
        )
        result = stored(store, *pair).cascade("small", "large", cost=COST, margin=0.05, **QUICK)
        return options(result)["cascade"]["threshold"]

    assert threshold(4) == threshold(1) > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"cost": {"small": 1}}, 'no --cost for "large"'),
        ({"cost": COST | {"huge": 3}}, "neither run"),
        ({"cost": "3"}, "whose cost"),
        ({"cost": COST | {"small": -1}}, "not a number from 0 up"),
        ({"cost": "usdd"}, "or a measure"),
        ({"cost": "usd"}, "missing or negative on 1 row"),
        ({"cost": {"small": 20, "large": 1}}, "Name the cheap run first"),
        ({"margin": 2}, "write 0.02"),
        ({"margin": 0}, "not a positive number"),
    ],
)
def test_bad_input_is_refused(store, flags, message):
    small, large = models(100)
    stored(store, small, large.with_columns(usd=pl.when(pl.col("id") != 7).then("usd")))
    with pytest.raises(selpred.SelpredError, match=message):
        store.cascade("small", "large", **{"cost": COST, "margin": 0.05} | flags)


@pytest.mark.simulation
def test_the_figures_on_questions_that_eleven_models_answered(store, shared):
    rows = pl.read_csv(
        shared / "data/llm-confidence/llm-confidence-correct.csv.gz",
        schema_overrides={"question_id": pl.String},
        infer_schema_length=None,
        null_values="NA",
    )
    rows = rows.filter(~pl.col("qset").str.contains("halu"))
    rows = rows.filter(pl.len().over("qset", "question_id") == 11)
    for run, model in (("small", "8B"), ("large", "o3")):
        own = rows.filter(pl.col("llm").str.contains(model))
        assert own.height == 3759
        store.ingest(own, run=run, dataset="qa", map="item=qset,question_id")

    def means(signal):
        call = {"cost": COST, "margin": 0.02, **QUICK}
        frames = [
            store.cascade(f"small@{signal}", "large", seed=n, **call).frame for n in range(12)
        ]
        return pl.concat(frames).group_by("option").agg(pl.mean("kept", "saving"))

    token = {option: rest for option, *rest in means("chosen_token_confidence").rows()}
    assert token["cascade"] == pytest.approx([0.295, 0.25], abs=0.04)
    assert token["random"][0] == pytest.approx(0.065, abs=0.02)
    assert means("stated_confidence").filter(option="cascade")["saving"].item() < 0.01
