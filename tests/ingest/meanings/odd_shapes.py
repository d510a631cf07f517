"""Synthetic tables whose columns are named like one thing and hold another."""

import numpy as np
import pandas as pd
from ingest.meanings.saved_shapes import Answers, Classifier, N, Shape, figures, shape


def shapes(seed=1):
    rng = np.random.default_rng(seed)
    two, many = Classifier(rng, ["neg", "pos"]), Classifier(rng, ["cat", "dog", "fox", "owl"])
    qa, ids, eighths = Answers(rng), np.arange(N), rng.integers(1, 9, N)
    key, said = (np.array(list("ABCD"))[places] for places in (many.y, many.pred))
    words, failed = np.array(["no", "yes"]), ids % 10 == 0
    pairs, lost = {"label": many.y, "pred": many.pred}, {"id": ids, "correct": qa.correct & ~failed}
    rest, rest_of_classes = figures(qa.correct[~failed]), figures(many.correct[~failed])
    sure = {"id": ids, "confidence": qa.confidence}
    y = rng.normal(3, 1, N)

    def some(usual, other):
        return np.where(ids % 3, usual, other)

    def ranked(k):
        order = np.argsort(-many.probs)
        tops = {f"index_{rank}": order[:, rank] for rank in range(k)}
        chances = {f"prob_{rank}": many.probs[ids, order[:, rank]] for rank in range(k)}
        return shape({**tops, **chances, "label": many.y}, many.right)

    ninths = [[f"\\{form}{{{k}}}{{9}}" for k in eighths] for form in ("frac", "dfrac")]
    # fmt: off
    return {
        "never_predicted": shape(
            {"y_true": two.y, "y_pred": 0, "confidence": two.p / 2.2},
            figures(two.y == 0, -two.p)),
        "sorted_beside_answer": shape(
            {**pairs, "probs": (-np.sort(-many.probs)).tolist()}, many.right, "jsonl"),
        "format_correct": shape(
            {**sure, "format_correct": ~failed, "reward": qa.correct * 1}, qa.right),
        "p_true_of_the_answer": shape(
            {"gold": two.y, "pred": two.pred, "p_true": two.top, "p_false": 1 - two.top},
            two.right),
        "ludwig": shape(
            {"class": many.truth, "class_predictions": many.said, "class_probability": many.top},
            many.right),
        "knime": shape(
            {"class": two.truth, **two.columns("P (class={})", by_name=True),
             "Prediction (class)": two.said}, two.right),
        "bigquery": shape(
            {"label": two.truth, "predicted_label": two.said, "fare": y, "predicted_label_probs": [
                [{"label": "pos", "prob": p}, {"label": "neg", "prob": 1 - p}] for p in two.p]},
            two.right, "jsonl"),
        "cleanlab": shape({"given_label": many.y, "predicted_label": many.pred}, many.bare),
        "ranks_for_classes": ranked(4),
        "some_ranks_for_classes": ranked(2),
        "each_file_twice": Shape(
            pd.concat([pd.DataFrame({"filename": [f"{i}.png" for i in ids], **pairs})] * 2),
            many.bare | {"n_groups": N}),
        "log_placeholder": shape(
            {**pairs, "logprob": np.where(failed, -9999, np.log(many.top))},
            figures(many.correct, np.where(failed, 0, many.top))),
        "label_beside_prob_correct": shape(
            {"label": qa.correct * 1, "prob_correct": qa.confidence}, qa.right),
        "event_of_class_0": shape({"label": two.y, "prob_0": 1 - two.p}, two.right),
        "probability_is_top": shape(
            {"label": two.y, "probability": two.top, "class": two.pred}, two.right),
        "outliers_are_minus_1": shape({"label": two.y, "pred": 1 - 2 * two.pred}, two.bare),
        "named_against_numbered": shape(
            {"label": two.y, "pred": two.said, "score": two.top}, two.right),
        "classes_reversed": shape(
            {"label": many.y, "probs": many.probs[:, ::-1].tolist()}, many.right, "jsonl"),
        "several_outcomes": shape(
            {"toxic": two.y, "toxic_pred": two.p, "rude": 1 - two.y, "rude_pred": 1 - two.p},
            two.right),
        "both_teams": shape(
            {"prob1": two.p, "prob1_outcome": two.y, "prob2": 1 - two.p,
             "prob2_outcome": 1 - two.y}, two.right),
        "grade_of_minus_1": shape({"id": ids, "correct": np.where(failed, -1, qa.correct)}, rest),
        "none_as_text": shape(
            {"gold": key, "pred": np.where(failed, "None", said)}, rest_of_classes, "jsonl"),
        "fractions": shape(
            {"gold": some((eighths / 8).astype(str), [f"{k}/8" for k in eighths]),
             "pred": np.where(qa.correct, eighths / 8, 9)}, qa.bare),
        "latex": shape(
            {"gold": ninths[0], "pred": np.where(qa.correct, some(*ninths), "2")}, qa.bare),
        "more_decimals": shape(
            {"gold": (qa.gold / 7).round(2),
             "pred": some((qa.said / 7).round(2), (qa.said / 7).round(4))}, qa.bare),
        "joined_aliases": shape(
            {"gold": some([f"w{g}" for g in qa.gold], [f"v{g}; w{g}" for g in qa.gold]),
             "pred": [f"w{s}" for s in qa.said]}, qa.bare),
        "within_a_sentence": shape(
            {"gold": many.truth, "pred": some(many.said, [f"it has {s} fur" for s in many.said])},
            many.bare),
        "several_letters": shape(
            {"gold": [f"{k},E" for k in key],
             "pred": some([f"{s},E" for s in said], [f"E,{s}" for s in said])}, many.bare),
        "few_verbose": shape(
            {"gold": key, "pred": np.where(failed, [f"The answer is {s}" for s in said], said)},
            many.bare),
        "is_hallucination": shape({**sure, "is_hallucination": ~qa.correct}, qa.right),
        "not_correct": shape({**sure, "not_correct": ~qa.correct * 1}, qa.right),
        "correct_is_a_letter": shape({"id": ids, "correct": key, "prediction": said}, many.bare),
        "correct_is_a_class": shape(
            {"correct": words[two.y], "answer": words[two.pred], "confidence": two.top}, two.right),
        "correct_contradicts": shape({**pairs, "correct": ~many.correct}, many.bare),
        "status_code": shape({**lost, "status_code": np.where(failed, 429, 200)}, rest),
        "reply_is_an_error": shape(
            {**lost, "response": np.where(failed, "Error: try later", qa.question)}, rest),
        "refused_column": shape({**lost, "refused": failed}, rest),
        # For these three no flag can know the remedy, so the one that is printed keeps the reading.
        "written_twice": Shape(
            pd.concat([pd.DataFrame({**pairs, "confidence": many.top})] * 2), many.right),
        "confusion_matrix": shape(
            {"label": [0, 0, 1, 1], "pred": [0, 1, 0, 1], "count": [90, 5, 10, 45]},
            {"accuracy": 0.5}),
        "log_of_the_target": shape(
            {"y_true": np.exp(y), "y_pred": y}, {"risk": np.abs(np.exp(y) - y).mean()}),
    }
    # fmt: on
