"""`threshold`, from the store and the command line."""

import json
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from phq8_fixtures import artifact
from samples import answers, printed, row
from statsmodels.stats.proportion import proportion_confint

import selpred
from selpred.analyses.analysis import Request
from selpred.analyses.common import parts
from selpred.analyses.threshold.certification import Goal, certify
from selpred.analyses.threshold.compute import Options, threshold
from selpred.inference.resampling import Resampling
from selpred.samples.reader import SampleReader
from selpred.samples.selection import Arm, Selection
from selpred.store import access


def with_splits(frame, *names):
    return frame.with_columns(split=pl.Series(np.resize(names, frame.height)))


def certified(confidence, loss, ids, seed, max_risk):
    """What `threshold` does with independent rows, without a store."""
    role = parts.by_hash(ids, parts.ROLES, seed)
    rows = pl.DataFrame({"role": role, "rank_by": confidence, "loss": loss}).with_row_index("group")
    goal = Goal(max_risk, 0.1, "selective", False, False, None)
    return certify(rows, goal, 1.0, 0.1, binary=True).threshold


@pytest.mark.simulation
def test_six_thousand_rows_reach_a_mean_coverage_of_042_and_keep_the_guarantee():
    random, ids, coverage = np.random.default_rng(0), pl.Series(range(6000)).cast(pl.String), []
    for seed in range(300):
        confidence = random.random(6000)
        loss = (random.random(6000) < 0.6 - 0.55 * confidence) * 1.0
        coverage.append(1 - (certified(confidence, loss, ids, seed, 0.2) or 1))
    assert np.mean(coverage) >= 0.42
    assert np.mean(np.array(coverage) > 6 / 11) <= 0.1


@pytest.mark.simulation
def test_llama_is_certified_on_sciq_for_95_percent_of_seeds_and_never_on_lsat(shared, store):
    path = shared / "data/llm-confidence/llm-confidence-correct.csv.gz"
    llama = pl.read_csv(path, infer_schema=False).filter(llm="Meta-Llama-3.1-70B-Instruct")
    found = {}
    for name in ("sciq_test", "lsat_ar_test"):
        rows = llama.filter(qset=name)
        confidence = rows["chosen_token_confidence"].cast(float)
        columns = confidence, (rows["correct"] == "FALSE").cast(float), rows["question_id"]
        found[name] = [certified(*columns, seed, 0.05) for seed in range(200)]
        flags = {"map": "item=question_id", "signal": "chosen_token_confidence", "seed": 7}
        assert row(store.threshold(rows, max_risk=0.05, **flags))["threshold"] == found[name][7]
    assert sum(one is not None for one in found["sciq_test"]) >= 190
    assert set(found["lsat_ar_test"]) == {None}


@pytest.mark.simulation
@pytest.mark.parametrize("search", ["arms", "cohorts"])
def test_a_search_among_useless_candidates_certifies_one_in_at_most_delta(store, search):
    """Every candidate's risk is just above the limit, so any certificate is false."""
    random, trials, size, wrong, uncorrected = np.random.default_rng(1), 40, 2400, 0, 0
    frame = pl.DataFrame(
        {
            "id": range(size),
            "topic": [f"t{n % 8}" for n in range(size)],
            "correct": 1,
            **{f"s{n}": random.random(size) for n in range(8)},
        }
    )
    store.ingest(frame, run="run")
    by_cohort = search == "cohorts"
    selection = Selection(("s0",), by=("topic",)) if by_cohort else Selection(("all",))
    goal = Options(0.3, 0.1, "selective", False, by_cohort, None, policy=None)
    with access.reading(store.path) as connection:
        reader = SampleReader(lambda: nullcontext(connection))
        sample = reader.read(Arm("run"), selection)
        for seed in range(trials):
            loss = pl.Series("loss", (random.random(size) < 0.301) * 1.0)
            drawn = type(sample)(**vars(sample) | {"frame": sample.frame.with_columns(loss)})
            reader.read = lambda *_, drawn=drawn: drawn
            resampling = Resampling(resamples=0, seed=seed)
            found = threshold(
                Request(reader, [[Arm("run")]], goal, selection, resampling=resampling)
            )
            wrong += found.frame["threshold"].is_not_null().any()
            uncorrected += (found.frame["p_value"] <= 0.1).any()
    assert found.provenance["parameters"]["delta_per_test"] == 0.1 / 8
    assert wrong <= 0.1 * trials < uncorrected / 2


def test_too_few_rows_are_not_certifiable_and_it_says_how_many_more(cli, cases, tmp_path):
    words = ["threshold", cases / "too_few_to_certify.csv", "--max-risk", 0.05]
    (found,) = printed(cli(*words, "--format", "json"))["rows"]
    assert (found["threshold"], found["verdict"]) == (None, "not certifiable")
    assert found["labels_needed"] > 45 and "more labelled rows" in found["note"]
    assert "Not certifiable" in cli(*words, "--check", code=3).stderr
    assert "No policy was written" in cli(*words, "--policy", "p.json", code=3).stderr
    assert not (tmp_path / "p.json").exists()


def test_test_rows_are_measured_and_logged_but_never_choose(store, graded):
    frame = with_splits(graded(), "train", "dev", "test")
    store.ingest(frame, run="run")
    found = row(store.threshold("run", max_risk=0.2))
    accepted = frame.filter(pl.col("confidence") >= found["threshold"], split="test")
    errors = (accepted["prediction"] == "no").sum()
    assert (found["n"], found["n_accepted"]) == (1000, accepted.height)
    assert found["risk"] == pytest.approx(errors / accepted.height)
    wilson = proportion_confint(errors, accepted.height, method="wilson")
    assert (found["risk_low"], found["risk_high"]) == pytest.approx(wilson)
    assert store.sql("SELECT verb FROM reads").frame["verb"][0] == "threshold"
    spoilt = pl.when(split="test").then(pl.lit("no")).otherwise("prediction")
    with pytest.raises(selpred.CheckError, match="test groups show risk 100%") as failure:
        store.threshold(frame.with_columns(prediction=spoilt), max_risk=0.2, check=True)
    assert row(failure.value.result)["threshold"] == found["threshold"]


def test_runs_can_stand_for_the_splits(store, graded):
    frame = with_splits(graded(), "train", "dev", "test")
    expected = row(store.threshold(frame, max_risk=0.2))
    for split in ("train", "dev", "test"):
        store.ingest(frame.filter(split=split).drop("split"), run=split)
    for arms, named in (
        ([], {"fit_on": "train", "certify_on": "dev", "test_on": "test"}),
        (["dev@confidence"], {"fit_on": "train", "test_on": "test"}),
        (["test"], {"fit_on": "train", "certify_on": "dev"}),
    ):
        found = row(store.threshold(*arms, max_risk=0.2, **named))
        assert found | {"run": ""} == expected | {"run": ""}
    with pytest.raises(selpred.SelpredError, match="disjoint groups"):
        store.threshold(fit_on="dev", certify_on="dev", max_risk=0.2)


def test_missing_splits_are_made_up_for_and_named(store, graded):
    result = store.threshold(with_splits(graded(), "dev", "dev", "test"), max_risk=0.2)
    assert "no train rows" in str(result) and row(result)["n"] == 1000
    result = store.threshold(with_splits(graded(), "train", "dev"), max_risk=0.2)
    assert row(result)["measured_on"] == "certify"
    with pytest.raises(selpred.SelpredError, match="only test rows"):
        store.threshold(with_splits(graded(), "test"), max_risk=0.2)


def test_shuffling_rows_changes_nothing_and_groups_get_the_group_test(store):
    frame = answers(groups=900, abstain=0.1, skill=2)
    first, second = (
        store.threshold(one, max_risk=0.25, by="topic", resamples=200)
        for one in (frame, frame.sample(fraction=1, shuffle=True, seed=1))
    )
    assert first.to_dict() == second.to_dict()
    assert (row(first)["method"], row(first)["verdict"]) == ("group betting", "certified")
    assert "hash of their id" in " ".join(first.assumptions)
    assert sum(first.counts["groups"]["table@confidence"].values()) == 900


def test_cohorts_hold_fail_or_can_not_be_judged(store, cli):
    random = np.random.default_rng(0)
    kinds = {"good": (6000, 0.9, 0.01), "bad": (200, 0.9, 0.45), "shy": (600, 0.1, 0.9)}
    kinds["rare"] = (8, 0.9, 0)
    store.ingest(
        pl.concat(
            pl.DataFrame({"topic": name, "confidence": value, "correct": random.random(n) >= risk})
            for name, (n, value, risk) in kinds.items()
        ).with_row_index("id"),
        run="run",
    )

    def verdicts(**flags):
        frame = store.threshold("run", max_risk=0.05, by="topic", **flags).frame
        return dict(frame.select("cohort_value", "verdict").iter_rows())

    assert verdicts() == {
        None: "certified",
        "good": "holds",
        "bad": "fails",
        "shy": "never accepted",
        "rare": "too few rows",
    }
    assert {key for key, v in verdicts(per_cohort=True).items() if v == "certified"} == {
        None,
        "good",
    }
    words = ["threshold", "run", "--max-risk", 0.05, "--check"]
    assert "check passed" in cli(*words).stderr
    assert "topic=bad (risk " in cli(*words, "--by", "topic", code=3).stderr


@pytest.mark.parametrize("guarantee", ["selective", "expected"])
def test_the_arm_that_answers_most_is_recommended(store, graded, guarantee):
    frame = graded(6000).with_columns(doubt=-pl.col("confidence"))
    risk = {"selective": 0.2, "expected": 0.05}[guarantee]
    result = store.threshold(
        frame, signal=["doubt", "confidence"], max_risk=risk, guarantee=guarantee
    )
    assert row(result, recommended=True)["signal"] == "confidence"
    said = {"selective": "delta 0.1/2", "expected": "does not bound the error among accepted"}
    assert said[guarantee] in " ".join(result.assumptions)


def test_an_unbounded_loss_is_refused_and_a_bounded_one_is_scaled(store, graded):
    frame = graded().select(
        "id", "confidence", truth=0.5, prediction=8 - 7.5 * pl.col("confidence")
    )
    with pytest.raises(selpred.SelpredError, match="unbounded loss has no guarantee"):
        store.threshold(frame, max_risk=2)
    with pytest.raises(selpred.SelpredError, match="outside 0 to 4"):
        store.threshold(frame, max_risk=2, max_loss=4)
    found = row(store.threshold(frame, max_risk=2, max_loss=8))
    unit = frame.select("id", "confidence", loss=(pl.col("prediction") - 0.5) / 8)
    scaled = row(store.threshold(unit, max_risk=0.25))
    assert (found["threshold"], found["method"]) == (scaled["threshold"], "Hoeffding-Bentkus")
    assert found["risk"] == pytest.approx(8 * scaled["risk"])


def test_phq8_splits_that_are_runs_calibrate_certify_and_test(store, tmp_path):
    for position, split in enumerate(("paper-train", "paper-val", "paper-test")):
        document = artifact(participants=60)
        for experiment in document["experiments"]:
            experiment["provenance"]["split"] = split
            for person in experiment["results"]["results"]:
                person["participant_id"] += 1000 * position
        (tmp_path / f"{split}.json").write_text(json.dumps(document))
        store.ingest(f"{split}.json")
    features = ["llm_evidence_count", "evidence_source"]
    store.calibrate("on_val", "paper-val/few_shot", feature=features, resamples=0)
    assert row(store.evaluate("paper-test/few_shot@on_val", metric="aurc"))["estimate"] > 0
    named = {"fit_on": "paper-train", "test_on": "paper-test", "resamples": 100}
    with pytest.raises(selpred.SelpredError, match="never certify"):
        store.threshold("paper-val/few_shot@on_val", max_risk=0.5, **named)
    normed = store.threshold("paper-val", max_risk=0.5, **named)
    raw = store.threshold("paper-val", max_risk=1.5, loss="abs", **named)
    assert normed.frame["threshold"].to_list() == raw.frame["threshold"].to_list()
    assert normed.frame["verdict"].to_list() == ["certified"] * 2
    assert normed.counts["groups"]["paper-val/few_shot@llm"] == dict.fromkeys(parts.ROLES, 60)


@pytest.mark.parametrize(
    "flags",
    [
        ["--max-risk", 5],
        ["--max-risk", 0],
        ["--max-risk", "nan"],
        ["--max-risk", 0.1, "--delta", 1],
        ["--max-risk", 0.1, "--per-cohort"],
        ["--max-risk", 0.1, "--per-cohort", "--by", "truth"],
        ["--max-risk", 0.1, "--policy", "p.csv"],
    ],
)
def test_senseless_flags_are_usage_errors(cli, cases, flags):
    assert "error:" in cli("threshold", cases / "too_few_to_certify.csv", *flags, code=2).stderr
