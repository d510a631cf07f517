"""Questions, reasons, measures and eval sets in Inspect's logs."""

import random

import pytest
from log_fixtures import (
    PRIVATE,
    everything_in,
    inspect_archive,
    inspect_log,
    inspect_sample,
    read_runs,
    written,
)

from selpred.errors import InputError, SelpredError


@pytest.fixture
def read(tmp_path):
    def run_of(*samples, **options):
        return read_runs(written(tmp_path / "log.json", inspect_log(samples)), **options)[0]

    return run_of


def test_a_question_is_its_text_and_choices_however_they_are_logged(read):
    user = {"id": "random", "role": "user", "content": [{"type": "text", "text": "attachment://k"}]}
    same = [
        {"input": "Why?", "choices": ["a", "b"]},
        {"input": " Why?\r\n", "choices": ["b", "a"], "target": "B"},
        {
            "input": [{"role": "system", "content": "Be brief."}, user],
            "attachments": {"k": "Why?"},
            "choices": ["a", "b"],
        },
    ]
    others = [{"input": "Why?", "choices": ["a", "c"]}, {"input": "How?", "choices": ["a", "b"]}]
    run = read(*(inspect_sample(n, **sample) for n, sample in enumerate(same + others)))
    assert run.fields["question"].rle_id().to_list() == [0, 0, 0, 1, 2]


def test_one_changed_question_is_refused_until_it_is_left_out(store, tmp_path):
    for name, last in (("old", "Why?"), ("new", "How?")):
        samples = [inspect_sample(n, "CI"[n % 2], input=f"{n}?") for n in range(5)]
        log = inspect_log([*samples, inspect_sample("last", input=last)])
        store.ingest(written(tmp_path / f"{name}.json", log))
    with pytest.raises(SelpredError, match=r'1 of the 6 items they share, such as "last"'):
        store.compare("old", "new", intersection=True)
    assert store.compare("old", "new", where="item <> 'last'", metric="accuracy").frame.height


def scored(scorer, output="Hm.", **score):
    return inspect_sample(1, output=output, scores={scorer: score})


UNMATCHED = "Scoring pattern not matched in output: Hm."


@pytest.mark.parametrize(
    ("sample", "status", "reason"),
    [
        (
            scored("pattern", value="N", explanation=UNMATCHED),
            "abstained",
            "invalid_response_format",
        ),
        (
            scored("pattern", value="I", explanation=UNMATCHED),
            "abstained",
            "invalid_response_format",
        ),
        (scored("choice", value="I", answer=""), "abstained", "invalid_response_format"),
        (scored("match", " ", value="I"), "abstained", "no_response"),
        (scored("own", value="N"), "abstained", "no_answer"),
        (scored("sandbox_tests", "", value="I"), "answered", None),
        (scored("own", value="C", reason="refusal"), "answered", "refusal"),
        (scored("own", value="I", reason="zeroed"), "answered", "zeroed"),
        (scored("own", value="I", reason="grader_failed"), "unscored", "grader_failed"),
        (
            scored("model_graded_qa", value="I", explanation="Grade not found in model output: x"),
            "unscored",
            "grader_failed",
        ),
    ],
)
def test_the_same_output_has_the_same_status_in_every_version(read, sample, status, reason):
    run = read(sample)
    assert (run.fields["status"].item(), run.tags.to_dict(as_series=False).get("reason")) == (
        status,
        reason and [reason],
    )


def test_a_grade_for_its_value_does_not_revive_an_invalidated_sample(read):
    run = read(inspect_sample(1, "P", invalidation={"author": "a"}), grade="P=1")
    assert run.fields["status"].item() == "unscored"


def test_a_confidence_is_never_the_default_score(read):
    inside = scored("judge", value={"confidence": 0.3, "verdict": "C"})
    beside = inspect_sample(1, scores={"confidence": {"value": 30}, "judge": {"value": "C"}})
    for run in map(read, (inside, beside)):
        assert (run.fields["correct"].item(), run.signals["confidence"].item()) == (1, 0.3)


def test_measures_are_those_of_the_model_and_not_of_its_grader(read):
    own = {"input_tokens": 5, "input_tokens_cache_read": 20, "output_tokens": 2, "total_cost": 0.5}
    grader = {"input_tokens": 100, "output_tokens": 10, "total_cost": 1}
    both = {name: own[name] + grader.get(name, 0) for name in own}
    run = read(
        inspect_sample(1, model_usage={"mock/a": own, "mock/judge": grader}, working_time=1.5),
        inspect_sample(
            2, model_usage={"mock/a": both}, role_usage={"grader": grader}, total_time=1.5
        ),
    )
    expected = {"input_tokens": 25, "output_tokens": 2, "cost": 0.5, "latency_s": 1.5}
    assert run.signals.rows(named=True) == [expected] * 2
    assert run.info.measures == expected.keys()


def test_a_number_in_metadata_is_a_measure_unless_it_is_named_like_a_confidence(read):
    sample = inspect_sample(1, metadata={"turns": 3, "top_prob": 0.5, "question": "why"})
    assert read(sample).info.measures == {"turns"}
    assert read(sample, measure="top_prob").info.measures == {"turns", "top_prob"}
    assert read(sample, map="effort=turns").info.measures == set()
    assert read(sample, tag="question").tags.columns == ["question"]


def test_a_newer_layout_is_refused(tmp_path):
    log = {"version": 3} | inspect_log([inspect_sample(1)])
    with pytest.raises(InputError, match="versions up to 2"):
        read_runs(written(tmp_path / "log.json", log))


@pytest.fixture
def eval_set(tmp_path):
    folder = tmp_path / "nightly"
    folder.mkdir()
    written(folder / "eval-set.json", {"eval_set_id": "s1", "tasks": []})
    written(folder / "logs.json", {"a.eval": {"eval": {"task_id": "t"}}})

    def add(name, task, values, model="m", status="success", **spec):
        samples = [inspect_sample(n, v, input=f"{task} {n}") for n, v in enumerate(values, 1)]
        log = inspect_log(samples) | {"status": status}
        log["eval"] |= {"task": task, "model": model, "task_id": name, "eval_set_id": "s1", **spec}
        inspect_archive(folder / f"{name}.eval", log)
        return folder

    return add


@pytest.mark.parametrize("index", ["eval-set.json", "logs.json"])
def test_an_eval_set_is_a_run_for_each_log_and_one_for_each_model(store, eval_set, index):
    eval_set("a1", "law", "CCI")
    eval_set("a2", "math", "I")
    eval_set("b1", "law", "CCC", model="n")
    eval_set("b2", "math", "C", model="n")
    eval_set("empty", "art", "")
    folder = eval_set("failed", "law", "I", status="error", task_id="a1")
    if index == "logs.json":
        (folder / "eval-set.json").unlink()
    result = store.ingest(folder)
    assert result.frame["run"].to_list() == ["a1", "a2", "b1", "b2", "nightly/m", "nightly/n"]
    notes = " ".join(result.assumptions)
    assert "empty.eval" in notes and "failed.eval" in notes
    pairs = store.sql("FROM paired('nightly/m', 'nightly/n') ORDER BY item").frame
    assert pairs["item", "baseline_correct", "candidate_correct"].rows() == [
        *(("law/1", 1, 1), ("law/2", 1, 1), ("law/3", 0, 1), ("math/1", 0, 1))
    ]
    assert store.ingest(folder / "a1.eval").frame["action"].item() == "unchanged"


def test_variants_of_a_task_are_named_by_their_arguments_and_share_groups(eval_set):
    eval_set("a", "law", "CI", task_args={"cot": True, "template": PRIVATE})
    folder = eval_set("b", "law", "CC", task_args={"cot": False, "template": PRIVATE})
    (suite,) = [run for run in read_runs(folder / "eval-set.json") if run.info.is_suite]
    assert suite.tags["task"].unique().sort().to_list() == ["law(cot=False)", "law(cot=True)"]
    assert (suite.fields["item"].n_unique(), suite.fields["group"].n_unique()) == (4, 2)
    assert PRIVATE not in everything_in(suite)


def test_a_log_of_another_set_in_the_folder_stays_out_of_the_suite(store, eval_set):
    eval_set("a", "law", "C")
    eval_set("b", "math", "C")
    frame = store.ingest(eval_set("c", "art", "C", eval_set_id="s2")).frame
    assert dict(frame["run", "rows"].rows()) == {"a": 1, "b": 1, "c": 1, "nightly/m": 2}


def test_a_reply_that_used_all_its_tokens_was_cut_off_unless_the_provider_says_otherwise(tmp_path):
    samples = [inspect_sample(n) for n in range(3)]
    for sample, used, ending in zip(
        samples, (14, 9, 14), ("unknown", "unknown", "stop"), strict=True
    ):
        sample["output"]["usage"] = {"output_tokens": used}
        sample["output"]["choices"][0]["stop_reason"] = ending
    log = inspect_log(samples) | {"plan": {"config": {"max_tokens": 14}}}
    (run,) = read_runs(written(tmp_path / "log.json", log))
    assert run.tags["cut_off"].to_list() == ["max_tokens", None, None]


def test_the_confidence_of_a_datasets_label_is_not_the_models(read):
    run = read(inspect_sample(1, metadata={"label_confidence": 0.9, "self_confidence": 0.6}))
    assert set(run.signals.columns) - run.info.measures == {"self_confidence"}


def test_repeats_agree_in_a_log_as_they_do_in_a_table(store, tmp_path):
    rng = random.Random(0)
    samples = [
        inspect_sample(n, "C" if answer == "A" else answer.replace("B", "I"), epoch, answer)
        for n in range(40)
        for epoch, answer in enumerate(rng.choices("AABN", k=rng.randint(1, 5)), 1)
    ]
    for sample in samples[::7]:
        sample["error"] = {"message": "timeout"}
    store.ingest(written(tmp_path / "log.json", inspect_log(samples)))
    table = store.sql("SELECT item, repeat, status, prediction, truth FROM outcomes").frame
    store.ingest(table, run="table")
    options = {"signal": "consistency_agreement", "nulls": "last", "resamples": 0}
    log, plain = (store.curve(run, **options).frame.drop("run") for run in ("log", "table"))
    assert log.height > 4 and log.equals(plain)
