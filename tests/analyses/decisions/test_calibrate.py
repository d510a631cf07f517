"""Calibrators, against scikit-learn and the PHQ-8 tool."""

import json

import numpy as np
import polars as pl
import pytest
from phq8_fixtures import artifact
from samples import row
from scipy import optimize, special
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import selpred
from selpred.policy import portable


def values(store, run, signal):
    query = f"SELECT value FROM signals WHERE run = '{run}' AND signal = '{signal}' ORDER BY item"
    return store.sql(query).frame["value"].to_numpy()


def is_right(frame):
    return (frame["prediction"] == "yes").to_numpy()


def holed(frame):
    """With nulls in a signal and in a tag."""
    place = pl.int_range(pl.len())
    return frame.with_columns(
        pl.when(place % 7 > 0).then("votes").alias("votes"),
        pl.when(place % 11 > 0).then("topic").alias("topic"),
    )


def design(frame, train):
    columns = []
    for name in ("confidence", "votes"):
        mean = train[name].mean()
        columns.append(
            (frame[name].fill_null(mean) - mean) / train[name].fill_null(mean).std(ddof=0)
        )
    columns += [frame["topic"].eq_missing(value) for value in ("art", "law", "math", None)]
    return np.column_stack([c.cast(float) for c in (*columns, frame["votes"].is_null())])


def by_peers(method, train, later):
    x, new, y = train["confidence"].to_numpy(), later["confidence"].to_numpy(), is_right(train)
    logistic = LogisticRegression(tol=1e-12, solver="newton-cholesky")
    if method == "logistic":
        return logistic.fit(design(train, train), y).predict_proba(design(later, train))[:, 1]
    if method == "loss":
        return Ridge().fit(design(train, train), y).predict(design(later, train)).clip(0, 1)
    if method == "platt":
        x, new = (((v - x.mean()) / x.std())[:, None] for v in (x, new))
        return logistic.fit(x, y).predict_proba(new)[:, 1]
    if method == "isotonic":
        return IsotonicRegression(out_of_bounds="clip").fit(x, y).predict(new)
    best = optimize.minimize_scalar(
        lambda t: log_loss(y, special.expit(special.logit(x) / t)),
        bounds=(0.05, 10),
        options={"xatol": 1e-9},
    )
    return special.expit(special.logit(new) / best.x)


@pytest.mark.parametrize("method", ["logistic", "loss", "platt", "isotonic", "temperature"])
def test_fits_agree_with_scikit_learn_on_a_run_that_comes_later(store, graded, method):
    train, later = holed(graded(600)), holed(graded(300, seed=1, prefix="later"))
    later[1, "topic"] = "unseen"
    store.ingest(train.with_columns(split=pl.lit("train")), run="train")
    flags = {"method": method, "feature": "confidence"}
    if method in ("logistic", "loss"):
        target = "loss" if method == "loss" else "correct"
        flags = {"feature": ["confidence", "votes", "topic"], "target": target}
    store.calibrate("chance", "train", resamples=0, **flags)
    store.ingest(later, run="later")
    assert values(store, "later", "chance") == pytest.approx(
        by_peers(method, train, later), abs=1e-6
    )


def test_the_portable_functions_are_accurate_and_the_same_on_floats_and_arrays():
    logits = np.random.default_rng(0).normal(0, 8, 2000)
    chances = np.array([portable.sigmoid(x) for x in logits.tolist()])
    assert chances == pytest.approx(special.expit(logits), rel=1e-15, abs=0)
    assert (portable.sigmoid(logits, lambda m, e: np.ldexp(m, e.astype(int))) == chances).all()
    chances = chances.clip(1e-6, 1 - 1e-6)
    assert portable.logit(chances, np.frexp) == pytest.approx(special.logit(chances), abs=1e-14)


def test_training_groups_take_out_of_fold_values_and_quality_rests_on_them(store):
    """A tag that names the group predicts perfectly in sample, and not at all out of it."""
    group = np.repeat(np.arange(100), 8)
    right = np.random.default_rng(0).random(100)[group] < 0.5
    frame = pl.DataFrame({"group": group, "who": [f"p{n}" for n in group], "correct": right})
    frame = frame.with_columns(id=pl.Series([f"{n:03}" for n in range(800)]))
    store.ingest(frame, run="own")
    store.ingest(frame, run="other", dataset="other")
    result = store.calibrate("leaky", "own", feature="who", share=1, resamples=0)
    held_out = values(store, "own", "leaky")
    assert roc_auc_score(right, held_out) < 0.6
    assert roc_auc_score(right, values(store, "other", "leaky")) == 1
    brier = row(result, metric="brier")["estimate"]
    assert brier == pytest.approx(brier_score_loss(right, held_out))


def test_test_rows_are_refused_and_never_read(store, graded, cli):
    frame = graded(300).with_columns(split=pl.Series(["train", "dev", "test"] * 100))
    store.ingest(frame, run="run")
    store.ingest(frame.filter(split="test"), run="held")
    assert store.calibrate("chance", "run", resamples=0).counts["training_rows"] == 100
    assert "never fitted on test" in cli("calibrate", "x", "run", "--split", "test", code=2).stderr
    assert "only test rows" in cli("calibrate", "x", "held", code=1).stderr
    assert "before the truth" in cli("calibrate", "x", "run", "--feature", "correct", code=2).stderr
    assert store.sql("FROM reads WHERE verb = 'calibrate'").frame.is_empty()


def test_an_absent_feature_is_an_error_that_names_it(store, graded):
    store.ingest(graded(300), run="full")
    store.calibrate("chance", "full", feature=["confidence", "votes", "topic"], resamples=0)
    for lacking in ("votes", "topic"):
        with pytest.raises(selpred.SelpredError, match=f'needs "{lacking}"'):
            store.evaluate(graded(50).drop(lacking), signal="chance")
    with pytest.raises(selpred.SelpredError, match="already defined"):
        store.calibrate("chance", "full", resamples=0)


def test_groups_that_trained_a_calibrator_never_certify_it(store, graded):
    store.ingest(graded(), run="run")

    def groups(signal, **flags):
        result = store.threshold("run", signal=signal, max_risk=0.25, resamples=0, **flags)
        return result.counts["groups"][f"run@{signal}"]

    trained = store.calibrate("chance", "run", resamples=0).counts["training_groups"]
    assert groups("chance") == groups("confidence") and groups("chance")["fit"] == trained
    elsewhere = store.threshold(graded(), dataset="other", signal="chance", max_risk=0.25)
    assert "If they are the same groups" in " ".join(elsewhere.assumptions)
    store.derive("shifted", "CHANCE + 1")
    plain, indirect = (
        groups("confidence", seed=1),
        groups("secondary:shifted+votes:product", seed=1),
    )
    assert indirect["certify"] == pytest.approx(0.7 * plain["certify"], rel=0.1)
    store.calibrate("chance", "run", share=1, replace=True, resamples=0)
    grouped = graded().with_columns(group=pl.int_range(pl.len()) // 2)
    store.ingest(grouped, run="gives_groups_later")
    with pytest.raises(selpred.SelpredError, match="never certify"):
        groups("shifted")


def test_changing_a_tag_changes_the_calibrated_signal(store, graded):
    frame = graded(300)
    store.ingest(frame, run="run")
    store.calibrate("chance", "run", feature=["confidence", "topic"], resamples=0)
    store.ingest(frame.with_columns(topic=pl.lit("law")), run="all_law")
    expected = values(store, "all_law", "chance")
    assert (values(store, "run", "chance") != expected).any()
    frame.select("id", topic=pl.lit("law")).write_csv("tags.csv")
    store.ingest("tags.csv", kind="tags")
    assert (values(store, "run", "chance") == expected).all()


def test_a_file_carries_a_calibrator_to_another_store_without_ids(store, graded, tmp_path):
    frame = graded(300)
    store.ingest(frame, run="run")
    store.calibrate("chance", "run", feature=["votes", "topic"], output="a.json", resamples=0)
    store.calibrate("chance", output="b.json")
    text = (tmp_path / "a.json").read_text()
    assert text == (tmp_path / "b.json").read_text() and "q000" not in text
    other = selpred.open("other.duckdb")
    other.calibrate("copy", from_file="a.json")
    other.ingest(frame.reverse(), run="run")
    assert (values(other, "run", "copy") == values(store, "run", "chance")).all()
    other.calibrate("again", "run", feature=["votes", "topic"], output="c.json", resamples=0)
    assert text == (tmp_path / "c.json").read_text()


@pytest.mark.parametrize("name", ["a", "b_old", "c1"])
def test_imported_calibrators_give_the_phq8_evaluators_numbers(store, shared, name):
    expected = json.loads((shared / f"oracle/expected_{name}.json").read_text())
    cases = [c for c in expected["rows"] + expected["must_fail"] if c["calibrator"]]
    assert cases
    for case in (case for case in cases if case["loss"] == "abs_norm"):

        def evaluated(case=case):
            return store.evaluate_artifact(
                shared / "oracle" / expected["run"],
                mode=case["mode"],
                confidence=case["variant"],
                calibration=shared / "oracle" / case["calibrator"],
                bootstrap_resamples=0,
            )["confidence_variants"][case["variant"]]

        if "missing_key" in case or "do_not_reproduce" in case:
            with pytest.raises(selpred.SelpredError, match=case.get("missing_key", "not record")):
                evaluated()
            continue
        found = evaluated()
        found |= {"aurc": found["aurc_full"], "augrc": found["augrc_full"]}
        for key in ("cmax", "aurc", "augrc", "eaurc", "aurc_achievable", "aurc_at_c", "augrc_at_c"):
            assert found[key] == pytest.approx(case[key], abs=1e-9), (case["calibrator"], key)
        for key, point in case["mae_at_coverage"].items():
            assert found["mae_at_coverage"][key] == pytest.approx(point, abs=1e-9)


def test_the_phq8_tools_files_keep_their_rule_for_nulls(store, tmp_path, cli):
    document = artifact(participants=1, modes=["few_shot"])
    for signals in document["experiments"][0]["results"]["results"][0]["item_signals"].values():
        signals |= {"verbalized_confidence": None, "retrieval_similarity_mean": None}
    (tmp_path / "run.json").write_text(json.dumps(document))
    model = {"coefficients": [0.5, 2], "intercept": -1, "scaler": {"mean": [1, 1], "std": [2, 4]}}
    features = ["verbalized_confidence", "retrieval_similarity_mean"]
    theirs = {"schema_version": "1", "method": "logistic", "features": features, "model": model}
    (tmp_path / "theirs.json").write_text(json.dumps(theirs))
    (run,) = store.ingest("run.json").frame["run"]
    cli("calibrate", "chance", "--from", "theirs.json")
    assert values(store, run, "chance") == pytest.approx(special.expit(-1 + 0.5 - 0.5))
    words = ["evaluate-artifact", "--input", "run.json", "--confidence", "calibrated", "-o", "-"]
    assert "--calibration" in cli(*words, code=2).stderr
    assert '"calibrated"' in cli(*words, "--calibration", "theirs.json").stdout
    for change in ({"features": features[:1]}, {"model": {}}, {"schema_version": "2"}):
        (tmp_path / "bad.json").write_text(json.dumps(theirs | change))
        assert "bad.json" in cli("calibrate", "bad", "--from", "bad.json", code=1).stderr
