import json
import math

import polars as pl
import pytest
from phq8_fixtures import artifact
from samples import answers, estimates

import selpred


def values(store, run, signal):
    query = (
        f"SELECT item, value FROM signals WHERE run = '{run}' AND signal = '{signal}' ORDER BY 1"
    )
    return dict(store.sql(query).frame.rows())


def small(**columns):
    return pl.DataFrame({"id": ["a", "b", "c"], "correct": [1, 0, 1], **columns})


def builtins_by_hand(keys):
    def clip(value):
        return min(max(value, 0.0), 1.0)

    count, stated = keys["llm_evidence_count"], keys["verbalized_confidence"]
    e, s = min(count, 3) / 3, clip(keys["retrieval_similarity_mean"] or 0.0)
    v = 0.5 if stated is None else clip((stated - 1) / 4)
    m = clip(keys["consistency_modal_confidence"])
    return {
        "llm": count,
        "total_evidence": count,
        "retrieval_similarity_mean": keys["retrieval_similarity_mean"] or 0.0,
        "retrieval_similarity_max": keys["retrieval_similarity_max"] or 0.0,
        "hybrid_evidence_similarity": 0.5 * e + 0.5 * s,
        "verbalized": v,
        "hybrid_verbalized": clip(0.4 * v + 0.3 * e + 0.3 * s),
        "token_msp": clip(keys["token_msp"]),
        "token_pe": 1 / (1 + keys["token_pe"]),
        "token_energy": clip(math.exp(keys["token_energy"])),
        "consistency": m,
        "consistency_inverse_std": 1 / (1 + keys["consistency_score_std"]),
        "hybrid_consistency": clip(0.4 * m + 0.3 * e + 0.3 * s),
        "raw:token_pe": keys["token_pe"],
    }


def test_every_builtin_signal_equals_its_formula_to_the_bit(store, tmp_path):
    document = artifact(participants=6)
    (tmp_path / "run.json").write_text(json.dumps(document))
    store.ingest("run.json")
    stored = {
        tuple(key): value
        for *key, value in store.sql("SELECT run, item, signal, value FROM signals").frame.rows()
    }
    checked = 0
    for experiment in document["experiments"]:
        run = f"run/{experiment['provenance']['mode']}"
        for person in experiment["results"]["results"]:
            for question, keys in person["item_signals"].items():
                if person["predicted_items"][question] is not None:
                    for name, value in builtins_by_hand(keys).items():
                        assert stored[run, f"{person['participant_id']}/{question}", name] == value
                        checked += 1
    assert checked > 500


def test_an_old_run_fails_on_a_signal_it_lacks_and_all_skips_it(store, tmp_path):
    document = artifact(participants=3, modes=["few_shot"])
    for person in document["experiments"][0]["results"]["results"]:
        for question, keys in person["item_signals"].items():
            person["item_signals"][question] = {"llm_evidence_count": keys["llm_evidence_count"]}
    (tmp_path / "old.json").write_text(json.dumps(document))
    store.ingest("old.json")
    with pytest.raises(selpred.SelpredError) as refusal:
        store.evaluate("old/few_shot", signal="hybrid_verbalized")
    for part in ("old/few_shot", "old.json", "verbalized_confidence", "retrieval_similarity_mean"):
        assert part in str(refusal.value)
    result = store.evaluate("old/few_shot", signal="all", resamples=0)
    assert set(result.frame["signal"]) == {"llm", "total_evidence"}
    assert any("Skipped" in note and "token_msp" in note for note in result.assumptions)


def test_outside_phq8_a_stored_signal_wins_over_the_builtin_one(store):
    store.ingest(small(token_pe=[3.0, 1.0, 2.0]), run="a")
    assert store.curve("a", signal="token_pe").frame["threshold"].to_list() == [3, 2, 1]
    assert store.curve("a", signal="raw:token_pe").frame["threshold"].to_list() == [3, 2, 1]


def test_a_null_signal_is_an_error_whose_two_remedies_work(store):
    store.ingest(small(confidence=[-0.9, None, 0.5]), run="a")
    with pytest.raises(
        selpred.SelpredError, match=r"(?s)null on 1 answered row.*--nulls last"
    ) as refusal:
        store.evaluate("a")
    where = refusal.value.remedy.split("'")[1]
    assert estimates(store.evaluate("a", where=where))["accuracy"] == 1
    last = store.curve("a", nulls="last").frame
    assert last.select("threshold", "n").rows() == [(0.5, 1), (-0.9, 2), (None, 3)]
    assert estimates(store.evaluate("a", nulls="last"))["auroc"] == 1


def test_a_key_absent_from_one_row_is_not_a_null(store, tmp_path):
    lines = [{"id": 1, "correct": 1, "verbalized_confidence": 4}, {"id": 2, "correct": 0}]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    with pytest.raises(
        selpred.SelpredError, match=r"absent on 1 answered row.*verbalized_confidence"
    ):
        store.evaluate("a.jsonl", signal="verbalized", nulls="last")


def test_with_several_signals_and_no_default_the_choices_are_listed(store):
    store.ingest(small(x=[1.0, 2, 3], y=[3.0, 2, 1]), run="a")
    result = store.evaluate("a")
    assert list(estimates(result)) == ["coverage", "accuracy", "risk"]
    assert any("--signal: x, y" in note for note in result.assumptions)
    with pytest.raises(selpred.SelpredError, match="--signal: x, y"):
        store.evaluate("a", metric="aurc")


def test_secondary_signals_average_and_multiply(store):
    store.ingest(small(x=[1.0, 2, 3], y=[4.0, 4, 8]), run="a")
    for way, expected in (("average", [5.5, 3, 2.5]), ("product", [24, 8, 4])):
        assert (
            store.curve("a", signal=f"secondary:x+y:{way}").frame["threshold"].to_list() == expected
        )


def test_a_derived_signal_reaches_earlier_runs_later_runs_and_files(store):
    store.ingest(small(x=[1.0, 2, 3], kind=["p", "q", "p"]), run="early")
    store.derive("double", "2 * x")
    store.derive("tagged", "CASE WHEN kind = 'p' THEN double ELSE -1 END")
    store.ingest(small(x=[5.0, 6, 7], kind=["q", "p", "p"]), run="late")
    assert values(store, "early", "tagged") == {"a": 2, "b": -1, "c": 6}
    assert values(store, "late", "tagged") == {"a": -1, "b": 12, "c": 14}
    assert store.curve(small(x=[1.0, 1, 4]), signal="double").frame["threshold"].to_list() == [8, 2]
    assert store.evaluate("early", resamples=0).frame["signal"][0] == "x"


def test_a_later_run_without_the_inputs_imports_and_names_them_when_asked(store):
    store.ingest(small(x=[1.0, 2, 3]), run="early")
    store.derive("double", "2 * x")
    store.derive("triple", "1.5 * double")
    store.ingest(small(y=[1.0, 2, 3]), run="other")
    store.ingest(small(x=["p", "q", "p"]), run="textual")
    for run in ("other", "textual"):
        with pytest.raises(selpred.SelpredError, match='has no signal "triple"'):
            store.evaluate(run, signal="triple")
    with pytest.raises(selpred.SelpredError, match='needs "x"'):
        store.evaluate("other", signal="triple")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("least(x, 3)", [0, None, 3]),
        ("CASE WHEN x > 1 THEN 1 ELSE 0 END", [0, None, 1]),
        ("if(x > 1, 1, 0)", [0, None, 1]),
        ("clip(x)", [0, None, 1]),
        ("clip(x, 1, 2)", [1, None, 2]),
        ("least(coalesce(x, 2), 3)", [0, 2, 3]),
        ("CASE WHEN x IS NULL THEN 9 WHEN x > 1 THEN 1 ELSE 0 END", [0, 9, 1]),
        ("1 / x", [None, None, 0.25]),
        ("sqrt(x - 1) > 0", [None, None, 1]),
        ("-x -- a comment", [0, None, -4]),
    ],
)
def test_a_formula_never_turns_a_null_or_a_fault_into_a_number(store, formula, expected):
    store.ingest(small(x=[0.0, None, 4.0]), run="a")
    store.derive("new", formula)
    assert list(values(store, "a", "new").values()) == expected


@pytest.mark.parametrize(
    ("name", "formula", "message"),
    [
        ("leak", "correct + confidence", "known before the truth"),
        ("leak", "(SELECT max(truth) FROM outcomes)", "no subquery"),
        ("new", "confidense * 2", 'Did you mean "confidence"'),
        ("new", "avg(confidence)", "can't be computed"),
        ("new", "topic", "not a number"),
        ("new", "confidence +", "can't be used"),
        ("new", "confidence FROM runs", "single expression"),
        ("new", "new + 1", "reads itself"),
        ("llm", "confidence", "built in"),
        ("a@b", "confidence", "can't name a signal"),
        ("noise", "confidence", "records a signal of that name"),
    ],
)
def test_a_bad_formula_is_refused_and_nothing_is_kept(store, name, formula, message):
    store.ingest(answers(groups=3), run="a")
    with pytest.raises(selpred.SelpredError, match=message):
        store.derive(name, formula)
    assert store.runs().frame["signals"].to_list() == [["confidence", "noise"]]
    assert store.sql("FROM _selpred.definitions").frame.is_empty()


def test_replacing_a_definition_recomputes_its_readers_and_deleting_spares_them(store):
    store.ingest(small(x=[1.0, 2, 3]), run="a")
    store.derive("y", "x + 1")
    store.derive("z", "y * 10")
    store.derive("y", "x + 1")
    with pytest.raises(selpred.SelpredError, match="--replace"):
        store.derive("y", "x + 2")
    store.derive("y", "x + 2", replace=True)
    assert values(store, "a", "z") == {"a": 30, "b": 40, "c": 50}
    with pytest.raises(selpred.SelpredError, match="read by z"):
        store.delete(signal="y")
    store.delete(signal=["y", "z"])
    assert store.runs().frame["signals"].to_list() == [["x"]]


@pytest.mark.parametrize("name", ["Confidence", "topic"])
def test_a_new_signal_cannot_pass_for_a_tag_or_another_signal(store, name):
    store.ingest(answers(), run="run")
    with pytest.raises(selpred.SelpredError, match="would be taken for"):
        store.derive(name, "noise")


def test_a_signal_is_one_under_all_its_spellings(store):
    store.ingest(answers(), run="run")
    store.derive("my_mix", "confidence + noise")
    store.derive("twice", '2 * "My-Mix"')
    with pytest.raises(selpred.SelpredError, match="is read by twice"):
        store.delete(signal="my_mix")
    assert "my_mix" not in store.ablate("run", baseline="My-Mix", resamples=0).frame["signal"]
