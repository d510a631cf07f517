import gzip
import json
import math
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_fixtures import (
    PRIVATE,
    damaged,
    everything_in,
    garbled,
    inspect_archive,
    inspect_log,
    inspect_sample,
    is_refused,
    read_runs,
    reordered,
    written,
)

from selpred.errors import InputError, UsageError
from selpred.ingest import limits

MEANINGS = [("C", 1), ("I", 0), ("P", 0.5), (True, 1), ("no", 0), (0.25, 0.25), ("1", 1)]
MEANINGS += [("N", "abstained"), (math.nan, "unscored")]


@pytest.fixture
def read(tmp_path):
    def run_of(samples, accuracy=None, figure=None, **options):
        log = inspect_log(samples, accuracy, **figure or {})
        return read_runs(written(tmp_path / "log.json", log), **options)[0]

    return run_of


@given(
    st.dictionaries(
        st.tuples(st.sampled_from([7, "007", "q/4", "é 6"]), st.integers(1, 3)),
        st.tuples(st.sampled_from(MEANINGS), st.floats(0, 1)),
        min_size=1,
    ),
    st.sampled_from(["json", "reordered", "eval", "eval.gz"]),
)
def test_the_reader_returns_what_was_written(tmp_path, outcomes, form):
    log = inspect_log(
        [
            inspect_sample(id_, value, epoch, score_metadata={"confidence": confidence})
            for (id_, epoch), ((value, _), confidence) in outcomes.items()
        ]
    )
    if form.startswith("eval"):
        path = inspect_archive(tmp_path / f"log.{form}", log)
        if form.endswith("gz"):
            path.write_bytes(gzip.compress(path.read_bytes()))
    else:
        path = written(tmp_path / "log.json", reordered(log) if form == "reordered" else log)
    (run,) = read_runs(path)
    assert run.fields["item", "repeat"].rows() == [(str(id_), n - 1) for id_, n in outcomes]
    assert run.fields["status", "correct"].rows() == [
        (meaning, None) if isinstance(meaning, str) else ("answered", meaning)
        for (_, meaning), _ in outcomes.values()
    ]
    assert run.signals["confidence"].to_list() == [value for _, value in outcomes.values()]
    assert (run.info.dataset, run.info.manifest["created_at"]) == ("quiz", "2026-01-02T08:04:05")


def test_abstentions_errors_and_epochs_explain_a_difference(read):
    failed = inspect_sample(1, epoch=2, error={"message": PRIVATE}, scores={})
    samples = [inspect_sample(1), failed, inspect_sample(2, "N"), inspect_sample(2, "I", 2)]
    samples += [inspect_sample(3), inspect_sample(3, "C", 2)]
    run = read(samples, accuracy=2 / 3)
    assert run.fields["status"].to_list()[:3] == ["answered", "error", "abstained"]
    assert "0.7500 here" in run.notes and "0.6667" in run.notes
    assert "scores 1 abstention as wrong and averages each item's epochs first" in run.notes
    assert run.info.manifest["reconciliation"]["verdict"] == "explained"
    assert "unexplained" in read(samples, accuracy=0.6).notes


@pytest.mark.parametrize(
    ("outputs", "pattern", "expected"),
    [
        (["Confidence: 85%", "**Confidence:** 0.5", "no idea"], None, [0.85, 0.5, None]),
        (['{"confidence": 0.7}', "confidence is 9/10."], None, [0.7, 0.9]),
        (["Confidence: 10%. No, confidence: 14.1 %"], None, [0.141]),
        (["Confidence: 80", "Confidence: 0,5", "Confidence: 1"], None, [0.8, 0.5, None]),
        (["Confidence: 4", "Confidence: 1"], None, [4, 1]),
        (["Confidence: 4", "Confidence: 50%", "Confidence: 150%"], None, [None, 0.5, None]),
        (["I am 5% sure", "I am 100% sure"], r"(\d+)% sure", [0.05, 1]),
        (["p=0.25", "p=high"], r"p=\S+", [0.25, None]),
        (["Confidence: 50%"], r"p=\S+", [None]),
    ],
)
def test_a_stated_confidence_is_read_on_one_scale(read, outputs, pattern, expected):
    samples = [inspect_sample(n, output=output) for n, output in enumerate(outputs)]
    assert read(samples, confidence_pattern=pattern).signals["confidence"].to_list() == expected


def test_the_clearest_source_is_named_confidence(read):
    tokens = {"logprobs": [{"logprob": math.log(0.25)}]}
    stated = {**tokens, "output": "Confidence: 50%"}
    logged = {**stated, "score_metadata": {"confidence": "75%"}}

    def signals(sample, **options):
        found = read([inspect_sample(1, **sample)], **options).signals.row(0, named=True)
        assert found.pop("answer_prob") == 0.25
        return found

    assert signals(tokens) == {"token_msp": 0.25, "confidence": 0.25}
    assert signals(stated) == {"token_msp": 0.25, "confidence": 0.5}
    assert signals(logged) == {"token_msp": 0.25, "stated_confidence": 0.5, "confidence": 0.75}
    asked = signals(logged, confidence_pattern=r"\d+%")
    assert asked == {"token_msp": 0.25, "confidence": 0.5, "logged_confidence": 0.75}
    assert signals(logged, map="confidence=token_msp")["confidence"] == 0.25


def test_no_score_becomes_a_signal_unless_it_is_asked_for(read):
    samples = [
        inspect_sample(
            n,
            "IC"[n],
            score_metadata={"f1": 0.3, "overlap": 0.4, "gold_prob": 0.2, "answer_prob": 0.6},
            metadata={"label": 2, "outcome": n, "judge_score": 0.5, "steps": 3},
        )
        for n in (0, 1)
    ]
    assert set(read(samples).signals.columns) == {"answer_prob", "steps"}
    assert read(samples, map="mine=score.metadata.overlap").signals["mine"].to_list() == [0.4] * 2


def test_agreement_is_the_share_of_other_epochs_with_the_same_answer(read):
    samples = [inspect_sample(1, epoch=n, answer=answer) for n, answer in enumerate("AAB", 1)]
    samples += [inspect_sample(2), inspect_sample(2, epoch=2, error={"message": "x"})]
    assert read(samples).signals["consistency_agreement"].to_list() == [0.5, 0.5, 0, None, None]


def test_metadata_gives_tags_and_the_logs_own_clusters(read):
    samples = [
        inspect_sample(n, metadata={"subject": "law", "passage": n // 2, "level": n % 2})
        for n in range(4)
    ]
    figure = {"metrics": {"stderr": {"value": 0, "params": {"cluster": "passage"}}}}
    run = read(samples, figure=figure, tag="level")
    assert run.fields["group"].to_list() == ["0", "0", "1", "1"]
    assert run.tags["subject", "level"].rows()[:2] == [("law", "0"), ("law", "1")]
    assert read(samples, map="group=level").fields["group"].to_list() == ["0", "1", "0", "1"]


def test_prompts_and_outputs_are_stored_only_on_request(read):
    samples = [
        inspect_sample(n, answer=PRIVATE, target=PRIVATE, metadata={"q": f"{PRIVATE} {n}"})
        for n in range(3)
    ]
    assert PRIVATE not in everything_in(read(samples))
    texts = read(samples, keep_text=True).texts
    assert set(texts.columns) == {"input", "output", "answer", "target", "explanation", "q"}


def test_scorer_picks_among_scorers_and_their_keys(read):
    sample = inspect_sample(1)
    sample["scores"] = {"rubric": {"value": {"ok": False, "length": 17}}, **sample["scores"]}
    assert read([sample]).fields["correct"][0] == 1
    assert "rubric.ok, rubric.length" in read([sample]).notes
    for name in ("rubric", "rubric.ok", "ok"):
        assert read([sample], scorer=name).fields["correct"][0] == 0
    with pytest.raises(InputError, match=r'sample 1.*"17" is not a credit'):
        read([sample], scorer="length")
    with pytest.raises(UsageError, match='Did you mean "match"'):
        read([sample], scorer="mach")


def test_grade_gives_a_meaning_to_other_values(read):
    samples = [inspect_sample(1, "Good"), inspect_sample(2, "N"), inspect_sample(3, 5.0)]
    run = read(samples, grade=["good=1", "N=0", "5=0.5"])
    assert run.fields["correct"].to_list() == [1, 0, 0.5]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_retry_in_an_unfinished_log_replaces_the_first_try(tmp_path):
    log = inspect_log([inspect_sample(1, error={"message": "x"}), inspect_sample(1, "I")])
    del log["status"], log["results"]
    (run,) = read_runs(inspect_archive(tmp_path / "log.zip", log, "_journal/start.json"))
    assert run.fields["status", "correct"].rows() == [("answered", 0)]
    assert 'status is "started"' in run.notes


@pytest.mark.parametrize("ids", [[1, 2, 3], [3, 1, 2]])
def test_ids_that_were_given_after_a_shuffle_get_a_warning(tmp_path, ids):
    log = inspect_log([inspect_sample(id_) for id_ in ids])
    log["eval"]["dataset"] = {"shuffled": True, "sample_ids": ids}
    (run,) = read_runs(written(tmp_path / "log.json", log))
    assert ("shuffled" in run.notes) == (ids == [1, 2, 3])


def test_a_sample_in_chunks_is_one_outcome(tmp_path):
    path = inspect_archive(tmp_path / "log.eval", inspect_log([]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("samples/q/1_epoch_1/sample.json", json.dumps(inspect_sample("q/1")))
        archive.writestr("samples/q/1_epoch_1/metadata.json", '{"subject": "law"}')
        archive.writestr("samples/q/1_epoch_1/events/0.json", "[]")
    assert read_runs(path)[0].tags.rows() == [("law",)]


def test_an_archive_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    path = inspect_archive(
        tmp_path / "log.eval", inspect_log([inspect_sample(1, input="x" * 10**7)])
    )
    assert read_runs(path)[0].fields.height == 1
    monkeypatch.setattr(limits, "EXPANSION_FLOOR_BYTES", limits.MIB)
    with pytest.raises(InputError, match="expands to more than"):
        read_runs(path)


@pytest.mark.parametrize("options", [{}, {"keep_text": True, "confidence_pattern": r"\d+"}])
def test_damage_gives_our_error_and_no_other(tmp_path, options):
    tokens = [{"logprob": -1.0, "top_logprobs": [{"logprob": -1.0}]}]
    more = {"output": "Confidence: 5", "metadata": {"group": "g"}, "logprobs": tokens}
    samples = [inspect_sample(1, epoch=n, score_metadata={"confidence": 1}, **more) for n in (1, 2)]
    log = inspect_log(samples, 1.0, reducer="mean")
    paths = (written(tmp_path / "log.json", damaged(log, seed)) for seed in range(120))
    refused = sum(is_refused(path, **options) for path in paths)
    path = inspect_archive(tmp_path / "log.eval", log)
    whole = path.read_bytes()
    for seed in range(60):
        path.write_bytes(garbled(whole, seed))
        refused += is_refused(path, **options)
    assert refused > 50


def test_a_damaged_zstd_archive_gives_our_error_or_the_same_rows(shared, tmp_path):
    whole = shared / "logs/inspect/model_a.eval"
    expected, path = read_runs(whole)[0].fields, tmp_path / "log.eval"
    for seed in range(30):
        path.write_bytes(garbled(whole.read_bytes(), seed))
        assert is_refused(path) or read_runs(path)[0].fields.equals(expected)


def test_older_public_logs_give_their_own_accuracy(shared):
    runs = [read_runs(path)[0] for path in sorted((shared / "data/inspect-ai").glob("*.eval"))]
    assert [run.fields["correct"].mean() for run in runs] == [0.8, 0.75]
    assert {run.info.manifest["reconciliation"]["verdict"] for run in runs} == {"equal"}


@pytest.mark.parametrize("scorer", ["letter", "multi.ok"])
def test_both_forms_of_a_log_agree_and_reconcile(shared, scorer):
    runs = [read_runs(p, scorer=scorer)[0] for p in (shared / "logs/inspect").glob("model_a.*")]
    first, second = (r.fields.hstack(r.signals).drop("place").sort("item", "repeat") for r in runs)
    # The task was run once for each form, so only the times differ.
    assert first.drop("latency_s").equals(second.drop("latency_s"))
    assert runs[0].notes == runs[1].notes
    assert runs[0].info.manifest["reconciliation"]["verdict"] == "explained"


def test_a_log_whose_samples_all_failed_has_only_errors(shared):
    (run,) = read_runs(shared / "logs/inspect/all_errored.eval")
    assert run.fields["status"].to_list() == ["error"] * 16


@pytest.mark.parametrize("folder", ["logs", "data/inspect-ai"])
def test_every_outside_log_imports_and_reconciles(shared, store, folder):
    paths = [p for p in sorted((shared / folder).rglob("*")) if p.suffix]
    assert paths
    for number, path in enumerate(paths):
        result = store.ingest(path, run=f"log{number}")
        notes = " ".join(result.assumptions)
        assert notes.count(" here") == result.frame.height
        assert "unexplained" not in notes
