"""Synthetic tables in layouts that were once misread, most of them found in public repositories."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ingest.meanings.pasting import attempt, flags_in
from ingest.meanings.saved_shapes import N, figures, shape, subjects

rng, two, many, qa = subjects(2)
ids, noise = np.arange(N), rng.random(N)
tasks, failed, unsure = [f"repo-{i}" for i in ids], ids % 8 == 0, many.top < 0.4
solved = {"instance_id": tasks, "resolved": qa.correct}
pairs = {"label": many.y, "pred": many.pred}
flagged = two.p >= 0.3
tuned = figures(flagged == two.y, np.where(flagged, two.p, 1 - two.p))
said = [f"he tells us that number {i} is here" for i in ids]


def stacked(columns, **settings):
    """The same rows under each combination of settings."""
    table = pd.DataFrame(columns)
    for name, values in settings.items():
        table = pd.concat(table.assign(**{name: value}) for value in values)
    return table


# fmt: off
RIGHT = {
    "fold_of_0": shape({"label": many.y, "fold": 0, **many.columns("class_{}")}, many.right),
    "mean_and_spread": shape(
        {"y_true": two.y, "mean_prob": two.p, "std_prob": noise / 10}, two.right),
    "cutoff_of_half": shape({"label": two.y, "prob": two.p, "threshold": 0.5}, two.right),
    "p_per_method": shape({"accuracy": qa.correct * 1, "p_ik": noise, "p_false": two.p}, qa.bare),
    "attempts": shape({**solved, "attempts": 1 + ids % 3}, qa.bare),
    "tests_passed": shape({**solved, "tests_passed": ids % 9 + 6 * qa.correct}, qa.bare),
    "transcripts": shape(
        {"gold": said, "pred": np.where(ids % 4, np.char.replace(said, "us", "as"), said)},
        {"accuracy": 0.25}),
    "reruns": shape(stacked(solved, run=["r1", "r2"]), qa.bare | {"n_groups": N, "runs": 1}),
    "ids_restart": shape(
        {"subject": np.where(ids < N / 2, "law", "art"), "idx": ids % (N // 2), **pairs},
        {"n_groups": N}),
    "like_sets": shape({"set": np.where(ids % 2, "train", "test"), **pairs}, many.bare),
    "stated_zeros": shape(
        {"correct": qa.correct, "confidence": np.where(failed, 0, qa.confidence.round(1))},
        {"signal": "confidence"}),
    "sure_and_right": shape(
        {"label": many.y, "pred": many.y, "confidence": 1 - noise / 5}, {"accuracy": 1}),
}
IN_DOUBT = {
    "configs": shape(
        stacked(solved, config=["a", "b"], run=["r1", "r2"]), {"runs": 2, "n_groups": N}),
    "grid": shape(stacked({"idx": ids, **pairs}, mtry=[2, 4], depth=["a", "b"]), {"runs": 4}),
    "prompts_per_method": shape(
        stacked({"prompt": qa.question, **pairs}, method=["a", "b"]), {"runs": 2}),
    "checkpoints": shape(
        stacked({"idx": ids, **pairs}, epoch=[1, 2]).assign(pred=np.r_[ids % 4, many.pred]),
        {"runs": 2}),
    "corruptions": shape(stacked({"filename": tasks, **pairs}, noise=["fog", "blur"]), {"runs": 2}),
    "own_cutoff": shape({"label": two.y, "prob": two.p, "threshold": 0.3}, tuned),
    "own_decisions": shape({"label": two.y, "probability": two.p, "flagged": flagged * 1}, tuned),
    "training_rows": shape(
        {"set": np.where(ids % 2, "train", "test"), "label": many.y,
         "pred": np.where(ids % 2, many.y, many.pred)}, figures(many.correct[::2])),
    "fallback_of_0": shape(
        {"label": many.y, "pred": many.pred * ~failed, "confidence": many.top * ~failed},
        figures(many.correct[~failed], many.top[~failed])),
    "not_gradable": shape(
        {"true": many.truth,
         "result": np.where(unsure, np.where(ids % 2, "uncertain", "not gradable"), many.said)},
        figures(many.correct[~unsure])),
    "copied_truth": shape(
        {"label": many.y, "prediction": many.y, "model_output": many.pred}, many.bare),
    "p_per_model": shape(
        {"label": two.y, "p_forest": two.p, "p_knn": (two.p + noise) / 2}, two.right),
    "risk_score": shape({"died": two.y, "risk_score": two.p}, two.right),
    "category_is_no_truth": shape({"Category": "Law", "gpt2 MC1": qa.correct * 1.0}, qa.bare),
}
# fmt: on


@pytest.mark.parametrize("name", RIGHT)
def test_a_layout_is_right_with_no_flag_and_no_warning(name):
    found = attempt(RIGHT[name].write(name))
    assert not found.complaint
    assert found.gives(RIGHT[name].right), found.figures


@pytest.mark.parametrize("name", IN_DOUBT)
def test_the_first_flag_of_a_complaint_gives_the_right_figures(name):
    path = IN_DOUBT[name].write(name)
    found = attempt(path, *flags_in(attempt(path).complaint)[0])
    assert not found.complaint
    assert found.gives(IN_DOUBT[name].right), found.figures


def test_an_unsure_model_that_is_never_wrong_may_have_copied_the_truth():
    path = shape({"label": many.y, "pred": many.y, "confidence": many.top}, {}).write("copy")
    found = attempt(path)
    assert found.kinds == ["suspect_truth"]
    assert not attempt(path, *flags_in(found.complaint)[0]).complaint


def test_choices_probabilities_beside_a_grade_make_a_confidence_by_the_flag_in_a_note():
    table = {"gpt_correct": many.correct, **many.columns("gpt_choice{}_probs")}
    path = shape(table, {}).write("mmlu")
    (note,) = (note for note in attempt(path).notes if "the classes' scores" in note)
    assert attempt(path, *flags_in(note)[0]).gives(many.right)


@pytest.mark.parametrize("in_lists", [False, True])
def test_opencompass_details_are_the_records(in_lists):
    rows = {"predictions": many.said, "references": many.truth}
    rows = pd.DataFrame(rows | ({"correct": many.correct} if in_lists else {}))
    rows = rows.map(lambda cell: [cell]) if in_lists else rows
    details = {"type": "GEN", **json.loads(rows.to_json(orient="index"))}
    Path("results.json").write_text(json.dumps({"accuracy": 50.0, "details": details}))
    found = attempt("results.json")
    assert not found.complaint
    assert found.gives(many.bare | {"n_groups": N})
