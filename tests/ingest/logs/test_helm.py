import json
import math

import pytest
from log_fixtures import PRIVATE, damaged, everything_in, is_refused, read_runs, written

from selpred.errors import InputError, SelpredError, UsageError

TYPOS = {"name": "typos", "robustness": True, "computed_on": "perturbed", "prob": 0.05}


def instance(n, score, p=0.8, split="test", text=" A", trial=0, perturbation=None, **result):
    """Its entries in per_instance_stats.json, its request's state, and its published prediction."""
    key = {"instance_id": f"id{n}", "train_trial_index": trial, "perturbation": perturbation}
    stats = [{"exact_match": score, "f1_score": 0.5, "max_prob": p}, {"num_prompt_tokens": 30}]
    entries = [
        key | {"stats": [{"name": {"name": k, "split": split}, "mean": v} for k, v in s.items()]}
        for s in stats
    ]
    references = [{"output": {"text": t}, "tags": ["correct"] * (t == "x")} for t in "xy"]
    asked = {"input": {"text": f"{PRIVATE} {n}"}, "references": references, "split": split}
    completion = {"text": text, "logprob": 0, "tokens": [{"text": text, "logprob": math.log(p)}]}
    state = {
        "instance": asked | {"id": f"id{n}", "perturbation": perturbation},
        "train_trial_index": trial,
        "output_mapping": {"A": "x", "B": "y"},
        "result": {"success": True, "completions": [completion], **result},
    }
    return entries, state, key | {"predicted_text": text, "stats": stats[0]}


def files(instances, figure, subject="law", model="org/m", published=False):
    entries, states, shown = zip(*instances, strict=True)
    spec = {
        "name": f"quiz:subject={subject},model={model.replace('/', '_')}",
        "scenario_spec": {"args": {"subject": subject}},
        "adapter_spec": {"model": model, "instructions": PRIVATE, "temperature": 0.0},
    }
    name = {"name": "exact_match", "split": "test"}
    totals = [{"name": name, "mean": figure}, {"name": name | {"perturbation": TYPOS}, "mean": 0}]
    if published:
        own = {"display_predictions": shown, "instances": [state["instance"] for state in states]}
    else:
        # HELM lists all instances for one metric, and then for the next.
        own = {"per_instance_stats": [entry[n] for n in (0, 1) for entry in entries]}
        own["scenario_state"] = {"request_states": states}
    return {"run_spec": spec, "stats": totals, **own}


def folder(path, documents):
    path.mkdir(parents=True, exist_ok=True)
    for name, document in documents.items():
        written(path / f"{name}.json", document)
    return path / "run_spec.json"


MIXED = [
    instance(1, 1, 0.9),
    instance(2, 0, 0.6, text=" B"),
    instance(2, 1, trial=1),
    instance(1, 0, perturbation=TYPOS, text=" B"),
    instance(3, 1, split="valid"),
    instance(4, 0, text=""),
]


@pytest.mark.parametrize("published", [False, True])
def test_trials_perturbations_and_splits_reconcile_with_the_stats(tmp_path, published):
    # The mean of the two trials' means.
    (run,) = read_runs(folder(tmp_path / "r", files(MIXED, (1 / 3 + 1) / 2, published=published)))
    assert run.fields["item", "repeat", "group", "split", "correct"].rows() == [
        ("id1", 0, "id1", "test", 1),
        ("id2", 0, "id2", "test", 0),
        ("id2", 1, "id2", "test", 1),
        ("id1/typos:prob=0.05", 0, "id1", "test", 0),
        ("id3", 0, "id3", "dev", 1),
        ("id4", 0, "id4", "test", None),
    ]
    assert run.signals["confidence"].to_list()[:2] == [0.9, 0.6]
    assert run.tags["reason"][-1] == "no_response"
    assert run.info.manifest["reconciliation"]["verdict"] == "explained"
    assert (run.info.manifest["model"], run.info.dataset) == ("org/m", "quiz:subject=law")
    assert PRIVATE not in everything_in(run)


def test_a_published_run_has_the_questions_of_its_own_folder(tmp_path):
    (own,), (published,) = (
        read_runs(folder(tmp_path / str(way), files(MIXED, 0, published=way))) for way in (0, 1)
    )
    assert own.fields["question"].equals(published.fields["question"])
    assert own.fields["question"].n_unique() == 4


def test_a_failed_request_is_no_wrong_answer(tmp_path):
    failed = instance(2, 0, text="", success=False, error="timeout")
    blocked = instance(3, 0, text="", success=False, error="Blocked by the content filter")
    (run,) = read_runs(folder(tmp_path / "r", files([instance(1, 1), failed, blocked], 1 / 3)))
    assert run.fields["status"].to_list() == ["answered", "error", "abstained"]
    assert run.info.manifest["reconciliation"]["verdict"] == "explained"
    assert run.info.measures == {"input_tokens"}


def test_scorer_picks_the_stat(tmp_path):
    path = folder(tmp_path / "r", files(MIXED[:2], 0.5))
    assert read_runs(path, scorer="f1_score")[0].fields["correct"].to_list() == [0.5, 0.5]
    with pytest.raises(UsageError, match="no per-item metric"):
        read_runs(path, scorer="f1")


def test_a_suites_subjects_become_one_run_for_each_model(tmp_path, store):
    for model in ("a", "b"):
        folder(tmp_path / f"v1/law-{model}", files([instance(1, 1)], 1, "law", model))
        rows = [instance(n, 0) for n in (1, 2, 3)]
        folder(tmp_path / f"v1/art-{model}", files(rows, 0, "art", model))
    folder(tmp_path / "v1/groups", {"quiz": [{"title": "Accuracy"}]})
    written(tmp_path / "v1/runs.json", [])
    result = store.ingest(tmp_path / "v1")
    assert result.frame.height == 6
    query = "SELECT item, correct FROM outcomes WHERE run = 'quiz:model=a' ORDER BY item DESC"
    assert store.sql(query).frame.row(0) == ("quiz:subject=law/id1", 1)
    (note,) = (n for n in result.assumptions if n.startswith("quiz:model=a: Accuracy"))
    assert all(words in note for words in ("0.2500", "0.5000", "tasks equally", "explains all"))


def test_other_questions_under_the_same_ids_are_not_paired(tmp_path, store):
    documents = files([instance(n, n % 2) for n in range(4)], 0.5)
    store.ingest(folder(tmp_path / "a", documents), run="a")
    other = json.loads(json.dumps(documents).replace(PRIVATE, "Something else"))
    store.ingest(folder(tmp_path / "b", other), run="b")
    with pytest.raises(SelpredError, match="question"):
        store.compare("a", "b")


def test_a_folder_with_no_scores_or_of_another_layout_is_refused(tmp_path):
    documents = files(MIXED, 0)
    with pytest.raises(InputError, match="neither per_instance_stats"):
        read_runs(folder(tmp_path / "a", {"run_spec": documents["run_spec"]}))
    with pytest.raises(InputError, match="not laid out"):
        read_runs(folder(tmp_path / "b", documents | {"per_instance_stats": {"id1": []}}))


def test_damage_gives_an_error_of_ours_or_none(tmp_path):
    documents = [files(MIXED[2:4], 0, published=way) for way in (False, True)]
    refused = sum(
        is_refused(
            folder(tmp_path / f"r{seed}", {"run_spec": {}} | damaged(documents[seed % 2], seed))
        )
        for seed in range(150)
    )
    assert 0 < refused < 150


def test_a_real_run_gives_the_figures_of_its_stats(store, shared):
    (name,) = store.ingest(shared / "data/helm").frame["run"]
    figures = store.sql("SELECT split, count(*), avg(correct) FROM outcomes GROUP BY 1 ORDER BY 1")
    assert figures.frame.rows() == [("dev", 1, 0), ("test", 9, pytest.approx(1 / 9))]
    accuracy = store.evaluate(name, split="test", metric="accuracy", resamples=0).frame
    assert accuracy["estimate"].item() == pytest.approx(1 / 9)
    signals = set(store.sql("SELECT signal FROM signals").frame["signal"])
    assert signals == {"input_tokens", "output_tokens", "latency_s"}
