"""Policies decide as the store did, to the bit, from a file and from `apply`."""

import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from phq8_fixtures import artifact
from samples import row

import selpred
from selpred.policy import Policy, load

RELEASED = Path(__file__).parent / "version_1"

FORMULAS = [
    "0.7 * confidence + 0.1 * 3 * votes / 7 - -0.2",
    "ln(confidence) + exp(votes / 9) + sqrt(votes - 1) + pow(confidence, 1.5) + log(confidence)",
    "least(votes, 3) / 3 + greatest(confidence, 0.2) + confidence / nullif(votes, 2) + 1 / votes",
    "CASE WHEN topic IN ('art', 'law') AND votes BETWEEN 1 AND 4 THEN confidence "
    "WHEN topic IS NULL OR NOT votes > 2 THEN 0.25 ELSE clip(2 * confidence, 0.1, 0.9) END",
    "coalesce(votes, 0.5) + (topic <> 'art')::INT + if(confidence >= 0.5, 1, 0) + floor(votes / 2)",
    "confidence + coalesce(1 / votes, 2) + coalesce(ln(votes), 3) + abs(tanh(confidence)) ** 2",
]


def holed(frame):
    place = pl.int_range(pl.len())
    return frame.with_columns(
        pl.col("confidence").round(2),
        pl.when(place % 17 > 0).then("votes").alias("votes"),
        pl.when(place % 19 > 0).then("topic").alias("topic"),
    )


def assert_decides_as_the_store(store, later, stored, signal):
    """On a run that neither the threshold nor any calibrator has seen."""
    flags = {"signal": signal, "nulls": "last", "resamples": 0}
    threshold = row(store.threshold("run", max_risk=0.31, policy="p.json", **flags))["threshold"]
    if signal.startswith("secondary:"):
        stored = ((later["confidence"] + later["votes"]) / 2).to_list()
    else:
        stored = stored.filter(signal=signal)["value"].to_list()
    policy = load("p.json")
    decisions = [policy.decide(record) for record in later.to_dicts()]
    assert [d.signal for d in decisions] == stored
    assert list(map(bool, decisions)) == [v is not None and v >= threshold for v in stored]
    applied = store.apply("p.json", later.drop("truth")).frame
    assert applied["na_reason"].to_list() == [d.na_reason for d in decisions]


def test_every_kind_of_signal_is_carried_to_the_bit(store, graded):
    def run(seed, prefix):
        frame = holed(graded(4000 if prefix == "q" else 500, seed, prefix))
        return frame.with_columns(
            llm_evidence_count="votes", retrieval_similarity_mean="confidence"
        )

    store.ingest(run(0, "q"), run="run")
    signals = ["confidence", "hybrid_evidence_similarity", "secondary:confidence+llm:average"]
    for position, formula in enumerate(FORMULAS):
        store.derive(f"f{position}", formula)
        signals.append(f"f{position}")
    for name, flags in {
        "logistic": {"feature": ["f0", "votes", "topic"]},
        "ridge": {"feature": ["confidence", "topic"], "target": "loss"},
        "isotonic": {"feature": "votes", "method": "isotonic"},
        "temperature": {"feature": "confidence", "method": "temperature"},
    }.items():
        store.calibrate(name, "run", resamples=0, **flags)
        signals.append(name)
    store.derive("on_top", "logistic * isotonic")
    store.ingest(later := run(1, "later"), run="later")
    stored = store.sql("FROM signals WHERE run = 'later' ORDER BY item").frame
    for signal in [*signals, "on_top"]:
        assert_decides_as_the_store(store, later, stored, signal)


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("confidence + length(topic) / 1000", 'uses "length"'),
        ("confidence + (CASE WHEN topic = 'art' THEN 0.1 ELSE 0.2 END) * 3", "store has"),
    ],
)
def test_a_formula_that_a_policy_can_not_carry_is_refused(store, graded, formula, reason):
    store.ingest(graded(), run="run")
    store.derive("odd", formula)
    with pytest.raises(selpred.SelpredError, match=reason):
        store.threshold("run@odd", max_risk=0.3, policy="p.json")
    assert not Path("p.json").exists()


@pytest.fixture
def threshold(store, graded):
    return row(store.threshold(graded(), max_risk=0.2, policy="p.json"))["threshold"]


def test_the_threshold_itself_is_accepted_and_the_float_below_is_not(threshold):
    policy = pickle.loads(pickle.dumps(load("p.json")))
    assert policy.accepts({"confidence": threshold})
    assert policy.decide({"confidence": math.nextafter(threshold, 0)}).na_reason == "low_confidence"
    for record, message in (
        ({"other": 1}, 'lacks "confidence"'),
        ({"confidence": None}, "is null"),
        ({"confidence": math.nan}, "is null"),
        ({"confidence": math.inf}, "not a finite number"),
        ({"confidence": "high"}, "not a finite number"),
    ):
        with pytest.raises(selpred.InputError, match=message):
            policy.decide(record)
    assert not load("p.json", nulls="last").decide({"confidence": None})


@pytest.mark.parametrize("key", ["topic", "level"])
def test_a_per_cohort_policy_refuses_unknown_cohorts(store, graded, key):
    frame = graded(6000).with_columns(level=pl.int_range(pl.len()) % 2)
    result = store.threshold(frame, max_risk=0.25, by=key, per_cohort=True, policy="p.json")
    cases = [({"topic": "new", "level": 9}[key], 1.0, False), (None, 1.0, False)]
    for cohort, limit in result.frame[1:].select("cohort_value", "threshold").iter_rows():
        value = int(cohort) if key == "level" else cohort
        cases += [(value, limit, True), (value, math.nextafter(limit, 0), False)]
    later = pl.DataFrame(cases, [key, "confidence", "expected"], orient="row")
    assert list(map(load("p.json").accepts, later.to_dicts())) == later["expected"].to_list()
    applied = store.apply("p.json", later)
    assert applied.frame["na_reason"].is_null().to_list() == later["expected"].to_list()
    assert applied.counts["uncertified_cohort"] == 2


def test_a_policy_can_have_a_threshold_per_predicted_class(store, graded):
    frame = graded(6000).select(
        "id", "confidence", correct=pl.col("prediction") == "yes", prediction="topic"
    )
    result = store.threshold(
        frame, max_risk=0.25, by="prediction", per_cohort=True, policy="p.json"
    )
    limits = dict(result.frame[1:].select("cohort_value", "threshold").iter_rows())
    expected = frame["confidence"] >= frame["prediction"].replace_strict(limits)
    assert (store.apply("p.json", frame).frame["prediction"].is_not_null() == expected).all()


def test_damaged_newer_and_foreign_files_are_refused(threshold, cli):
    text = Path("p.json").read_text()
    document = json.loads(text)
    Path("new.csv").write_text("confidence\n0.5\n")
    for content, message in (
        (text[:100], "not valid JSON"),
        (json.dumps(document | {"threshold": 0.1}), "damaged or was edited"),
        (json.dumps(document | {"version": 2}), "newer selpred"),
        ("[1]", "not a policy"),
        ((RELEASED / "calibrator.json").read_text(), "not a policy"),
    ):
        Path("bad.json").write_text(content)
        assert message in cli("apply", "bad.json", "new.csv", code=1).stderr
    reformatted = json.loads(json.dumps(document, sort_keys=True), parse_int=float)
    assert Policy(reformatted).accepts({"confidence": threshold})


def test_apply_changes_only_the_refused_predictions(threshold, cli):
    header = "id,Pred,Confidence,remark"
    Path("new.csv").write_text(f'{header}\n007,1.50,99%,=1+1\n1e5,b,0.010,"x, y"\n3,,,NA\n')
    cli("apply", "p.json", "new.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == (
        f'{header},na_reason\n007,1.50,99%,=1+1,\n1e5,,0.010,"x, y",low_confidence\n3,,,NA,\n'
    )
    cli("apply", "p.json", "out.csv", "-o", "again.csv")
    assert Path("again.csv").read_text() == Path("out.csv").read_text()
    assert "not be overwritten" in cli("apply", "p.json", "new.csv", "-o", "new.csv", code=1).stderr
    assert not Path("selpred.duckdb").exists()


def test_apply_keeps_the_shape_of_json_lines_and_the_types_of_parquet(threshold, store):
    records = [
        {"id": 1, "out": {"answer": "a", "p": 0.99}, "extra": [1, "b"]},
        {"id": "x", "out": {"answer": "b", "p": 0.01}},
    ]
    Path("new.jsonl").write_text("".join(f"{json.dumps(record)}\n\n" for record in records))
    mapping = {"prediction": "out.answer", "confidence": "out.p"}
    store.apply("p.json", "new.jsonl", map=mapping, output="out.jsonl")
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == [
        records[0] | {"na_reason": None},
        {"id": "x", "out": {"answer": None, "p": 0.01}, "na_reason": "low_confidence"},
    ]
    table = pl.DataFrame(
        {
            "prediction": pl.Series([1, 2], dtype=pl.Int8),
            "confidence": [0.99, 0.01],
            "meta": [{"a": 1}, {"a": 2}],
            "list": [[1], []],
        }
    )
    table.write_parquet("new.parquet")
    store.apply("p.json", "new.parquet", output="out.parquet")
    written = pl.read_parquet("out.parquet")
    assert written.drop("na_reason").equals(table.with_columns(prediction=pl.Series([1, None])))
    assert written["prediction"].dtype == pl.Int8


def test_apply_derives_confidence_from_probabilities_as_ingest_does(threshold, store):
    classes = pl.DataFrame({"p_cat": [0.97, 0.34], "p_dog": [0.02, 0.33], "p_eel": [0.01, 0.33]})
    assert store.apply("p.json", classes).frame["na_reason"].to_list() == [None, "low_confidence"]


def test_apply_stops_at_a_missing_or_null_feature_and_writes_nothing(threshold, cli):
    for name, content, message in (
        ("a.csv", "prediction,other\na,1\n", 'no column "confidence"'),
        ("b.csv", "prediction,confidence\na,1\nb,\n", "line 3: the signal"),
        ("c.csv", "prediction,confidence\na,1\nb,high\n", "line 3"),
        (
            "d.jsonl",
            '{"prediction": 1, "confidence": 1}\n{"prediction": 1}\n',
            "line 2: the record",
        ),
    ):
        Path(name).write_text(content)
        assert message in cli("apply", "p.json", name, "-o", "out.csv", code=1).stderr
    assert not Path("out.csv").exists()
    refused = cli("apply", "p.json", "b.csv", "--nulls", "last", "--format", "csv")
    assert refused.stdout.endswith("a,1,\n,,low_confidence\n")


def test_apply_decides_a_phq8_artifact_that_has_no_truth(store):
    document = artifact(participants=80, modes=["few_shot"])
    document["experiments"][0]["provenance"]["split"] = "dev"
    Path("run.json").write_text(json.dumps(document))
    (run,) = store.ingest("run.json").frame["run"]
    flags = {"signal": "hybrid_verbalized", "max_risk": 0.1, "guarantee": "expected"}
    limit = row(store.threshold(run, policy="p.json", **flags))["threshold"]
    for person in document["experiments"][0]["results"]["results"]:
        del person["ground_truth_items"]
    Path("new.json").write_text(json.dumps(document))
    kept = store.apply("p.json", "new.json").frame.drop_nulls("prediction")
    expected = store.sql(
        "SELECT item FROM signals JOIN outcomes USING (run, item, repeat) WHERE NOT abstained "
        f"AND signal = 'hybrid_verbalized' AND value >= '{limit!r}'::DOUBLE"
    ).frame["item"]
    assert {f"{p}/{q}" for p, q in kept["participant_id", "question"].rows()} == set(expected)
    assert 0 < kept.height < 600


def test_deciding_imports_no_heavy_library():
    script = (
        "import sys, selpred.policy; "
        f"policy = selpred.policy.load({str(RELEASED / 'policy.json')!r}); "
        "policy.decide({'confidence': 0.9, 'votes': 3, 'topic': 'art'}); "
        "print({'duckdb', 'numpy', 'polars', 'pyarrow', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_files_of_version_1_keep_their_meaning(store):
    """The files in version_1 are never regenerated: users hold files like them."""
    expected = pl.read_csv(RELEASED / "decisions.csv")
    policy = load(RELEASED / "policy.json")
    decisions = [policy.decide(record) for record in expected.to_dicts()]
    assert [(d.signal, d.accepted) for d in decisions] == expected["blend", "accepted"].rows()
    store.calibrate("chance", from_file=RELEASED / "calibrator.json")
    store.ingest(expected.select("id", "topic", "confidence", "votes", correct=1), run="run")
    stored = store.sql("SELECT value FROM signals WHERE signal = 'chance' ORDER BY item").frame
    assert np.array_equal(stored["value"], expected["chance"])
