"""Synthetic predictions, laid out as common libraries and scripts save them.

`shapes()` gives each layout's table, and the figures that its own script would compute from it.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

N = 240


@dataclass
class Shape:
    table: pd.DataFrame
    # Estimates by metric. An auroc of None means that the file has no signal.
    right: dict
    suffix: str = "csv"
    keywords: dict = field(default_factory=dict)

    def write(self, name):
        path = Path(f"{name}.{self.suffix}")
        if self.suffix == "csv":
            self.table.to_csv(path, **{"index": False} | self.keywords)
        elif self.suffix == "parquet":
            self.table.to_parquet(path)
        else:
            records = json.loads(self.table.to_json(orient="records", double_precision=15))
            lines = "".join(json.dumps(record) + "\n" for record in records)
            path.write_text(lines if self.suffix == "jsonl" else json.dumps(records, indent=1))
        return path


def figures(correct, confidence=None):
    auroc = None if confidence is None else roc_auc_score(correct, confidence)
    return {"accuracy": float(np.mean(correct)), "auroc": auroc}


class Classifier:
    def __init__(self, rng, classes):
        self.names = np.array(classes)
        k = len(classes)
        self.y = rng.integers(k, size=N)
        self.logits = (rng.normal(size=(N, k)) + 1.3 * np.eye(k)[self.y]).round(5)
        self.probs = softmax(self.logits, axis=1)
        self.pred, self.top = self.probs.argmax(axis=1), self.probs.max(axis=1)
        self.p = self.probs[:, 1]
        self.truth, self.said = self.names[self.y], self.names[self.pred]
        self.correct = self.pred == self.y
        self.right = figures(self.correct, self.top)
        self.bare = figures(self.correct)

    def columns(self, form, *, by_name=False, values=None):
        keys = self.names if by_name else range(len(self.names))
        matrix = self.probs if values is None else values
        return {form.format(key): matrix[:, i] for i, key in enumerate(keys)}


class Answers:
    """A language model's answers to sums, and an agent's episodes."""

    def __init__(self, rng):
        self.confidence = rng.uniform(0.3, 1, N).round(2)
        self.correct = rng.random(N) < self.confidence
        self.gold = rng.integers(2, 5000, N)
        self.said = np.where(self.correct, self.gold, self.gold + rng.integers(1, 900, N))
        self.cost = (rng.gamma(2, 0.1, N) + 0.2 * ~self.correct).round(4)
        self.steps = rng.integers(3, 20, N) + 9 * ~self.correct
        self.question = [f"What is the total of the {i} things on the list?" for i in range(N)]
        self.right = figures(self.correct, self.confidence)
        self.bare = figures(self.correct)


def shape(columns, right, suffix="csv", **keywords):
    return Shape(pd.DataFrame(columns), right, suffix, keywords)


def indexed(columns, right, index, **keywords):
    return Shape(pd.DataFrame(columns, index=index), right, "csv", {"index": True} | keywords)


def subjects(seed):
    rng = np.random.default_rng(seed)
    two, many = Classifier(rng, ["no", "yes"]), Classifier(rng, ["cat", "dog", "fox", "owl"])
    return rng, two, many, Answers(rng)


def shapes(seed=0):
    parts = subjects(seed)
    return _first_ten(*parts) | _classifiers(*parts) | _regressors(parts[0])


def _first_ten(rng, two, many, qa):
    ids, shuffled = np.arange(N), rng.permutation(5 * N)[:N]
    files = [f"{name}/{i:04d}.jpg" for i, name in enumerate(many.truth)]
    folds = [f"Fold{i % 5 + 1}" for i in ids]
    r = {"quoting": 2, "na_rep": "NA"}
    # fmt: off
    return {
        "sklearn_proba": indexed(
            {"Actual": two.y, "Prediction": two.pred, **two.columns("Probability_{}")},
            two.right, shuffled),
        "sklearn_features": shape(
            {"age": rng.integers(20, 80, N), "bmi": rng.normal(26, 4, N).round(1), "target": two.y,
             "prediction": two.pred, "proba": two.p}, two.right),
        "keras_sigmoid": shape(
            {"file": files, "y_true": two.y, "y_pred": [str(np.array([p])) for p in two.p]},
            two.right),
        "keras_folders": shape(
            {"Filename": files, "True Label": many.truth, "Predictions": many.said,
             "Confidence": [f"{100 * p:.6f}%" for p in many.top]}, many.right),
        "hf_pipeline": shape(
            {"text": qa.question, "label": many.y, "score": many.top,
             "predicted_label": [f"LABEL_{k}" for k in many.pred]}, many.right),
        "hf_trainer": shape(
            {"idx": ids, "label_ids": many.y, "predictions": many.logits.tolist()},
            many.right, "jsonl"),
        "r_caret": indexed(
            {"pred": two.said, "obs": two.truth, **two.columns("{}", by_name=True),
             "rowIndex": rng.permutation(N) + 1, "mtry": 2, "Resample": folds},
            two.right, ids + 1, **r),
        "r_tidymodels": shape(
            {".pred_class": many.said, **many.columns(".pred_{}", by_name=True), "id": folds,
             ".row": rng.permutation(N) + 1, "species": many.truth,
             ".config": "Preprocessor1_Model1"}, many.right),
        "tau_bench": shape(
            {"task_id": ids // 4, "reward": qa.correct * 1.0,
             "info": [{"user_cost": c, "reward_info": {"reward": float(k)}}
                      for c, k in zip(qa.cost, qa.correct, strict=True)],
             "traj": [[{"role": "user", "content": "Hi"}]] * N, "trial": ids % 4},
            qa.bare | {"n_groups": N // 4}, "json"),
        "gaia_agent": shape(
            {"agent_name": "m", "question": qa.question, "prediction": qa.said.astype(str),
             "parsing_error": False, "iteration_limit_exceeded": qa.steps > 25, "agent_error": None,
             "start_time": "2025-03-01 10:00:00", "task": rng.integers(1, 4, N),
             "task_id": [f"t{i}" for i in ids], "true_answer": qa.gold.astype(str),
             "token_counts": [{"input": int(s) * 900, "output": int(s) * 70} for s in qa.steps]},
            qa.bare, "jsonl"),
    }
    # fmt: on


def _classifiers(rng, two, many, qa):
    ids, other = np.arange(N), np.where(rng.random(N) < 0.7, many.y, rng.integers(4, size=N))
    margin, own = two.logits[:, 1] - two.logits[:, 0], many.probs[ids, many.y]
    entropy = -(many.probs * np.log(many.probs)).sum(axis=1)
    tuned, sign = (two.p >= 0.3).astype(int), np.array([-1, 1])
    at_tuned = figures(tuned == two.y, np.where(tuned, two.p, 1 - two.p))
    pair, pairs = {"y_true": two.y, "y_pred": two.pred}, {"label": many.y, "pred": many.pred}
    order = np.argsort(-many.probs, axis=1)
    # fmt: off
    return {
        "decision_function": shape({**pair, "decision_function": margin}, two.right),
        "svm_signs": shape(
            {"y_true": sign[two.y], "y_pred": sign[two.pred], "y_score": margin}, two.right),
        "score_alone": shape({"y_true": two.y, "y_score": two.p}, two.right),
        "margin_alone": shape({"y_true": two.y, "y_pred": margin}, two.right),
        "tuned_cutoff": shape({"y_test": two.y, "y_pred": tuned, "y_proba": two.p}, at_tuned),
        "percent_event": shape({**pair, "probability": 100 * two.p}, two.right),
        "log_event": shape({**pair, "log_proba": np.log(two.p)}, two.right),
        "named_event": shape(
            {"Churn": two.truth, "Predicted": two.said, "Churn_Probability": two.p}, two.right),
        "event_no_answer": shape(
            {"correct": two.correct, "label": two.y, "prob": two.p}, two.right),
        "event_graded": shape({**pair, "prob": two.p, "correct": two.correct}, two.right),
        "risk_score": shape({**pair, "risk": two.p}, two.right),
        "anomaly": shape({**pair, "anomaly_score": 3 + margin}, figures(two.correct, two.top)),
        "booleans": shape(
            {"actual": two.y == 1, "predicted": two.pred * 1.0, "p": two.p}, two.right),
        "bare_proba_frame": indexed({**many.columns("{}"), "label": many.y}, many.right, ids),
        "pycaret": shape(
            {"x": rng.normal(size=N), "Purchase": two.truth, "prediction_label": two.said,
             "prediction_score": two.top}, two.right),
        "pycaret_2": shape(
            {"x": rng.normal(size=N), "target": two.y, "Label": two.pred, "Score": two.top},
            two.right),
        "h2o": shape({"predict": two.pred, **two.columns("p{}"), "response": two.y}, two.right),
        "spark": shape(
            {"label": many.y * 1.0, "rawPrediction": many.logits.tolist(),
             "probability": many.probs.tolist(), "prediction": many.pred * 1.0},
            many.right, "parquet"),
        "oof": shape({"id": ids, "fold": ids % 5, "target": two.y, "oof": two.p}, two.right),
        "oof_pred": shape({"id": ids, "target": two.y, "pred": two.p, "kfold": ids % 5}, two.right),
        "pred_and_label": shape(
            {"label": two.y, "pred": two.p, "pred_label": two.pred}, two.right),
        "pred_and_class": shape(
            {"label": two.y, "prediction": two.p, "predicted_class": two.pred}, two.right),
        "soft_pred_named": shape({"label": two.truth, "pred": two.p}, two.right),
        "soft_pred_signs": shape({"label": sign[two.y], "pred": two.p}, two.right),
        "soft_pred_one_two": shape({"label": two.y + 1, "pred": two.p}, two.right),
        "percent_pred": shape({"label": two.y, "pred": 100 * two.p}, two.right),
        "label_and_class": shape(
            {"class": many.y, "label": many.pred, "confidence": many.top}, many.right),
        "pipeline_merged": shape(
            {"sentiment": many.truth, "label": many.said, "score": many.top}, many.right),
        "pipeline_cell": shape(
            {"label": many.truth, "prediction": [str([{"label": str(s), "score": float(p)}])
             for s, p in zip(many.said, many.top, strict=True)]}, many.right),
        "zero_shot": shape(
            {"sequence": qa.question, "labels": many.names[order].tolist(),
             "scores": np.take_along_axis(many.probs, order, 1).tolist(), "gold": many.truth},
            many.right, "jsonl"),
        "top_k": shape(
            {"label": many.y, "prediction": order[:, :3].tolist(),
             "scores": np.take_along_axis(many.probs, order, 1)[:, :3].tolist()},
            many.right, "jsonl"),
        "timm_top_k": shape(
            {"filename": [f"{i}.jpg" for i in ids], "label": many.y, "top1": order[:, 0],
             "top2": order[:, 1], "top1_prob": many.top,
             "top2_prob": many.probs[ids, order[:, 1]]}, many.right),
        "true_class_prob": shape({**pairs, "label_prob": own}, many.bare),
        "true_class_conf": shape({**pairs, "confidence": own}, many.bare),
        "cross_entropy": shape({**pairs, "cross_entropy": -np.log(own)}, many.bare),
        "ce": shape({**pairs, "ce": -np.log(own)}, many.bare),
        "label_rank": shape(
            {**pairs, "rank": (order == many.y[:, None]).argmax(axis=1) + 1}, many.bare),
        "top5_hit": shape(
            {**pairs, "top2": (order[:, :2] == many.y[:, None]).any(axis=1) * 1}, many.bare),
        "residual": shape({**pairs, "diff": many.y - many.pred}, many.bare),
        "entropy_too": shape({**pairs, "max_prob": many.top, "entropy": entropy}, many.right),
        "mc_dropout": shape(
            {**pairs, "predictive_entropy": entropy}, figures(many.correct, -entropy)),
        "other_model": shape({**pairs, "resnet": other}, many.bare),
        "two_models_stacked": shape(
            {"model": ["a", "b"] * N, "label": many.y.repeat(2), "confidence": many.top.repeat(2),
             "pred": np.c_[many.pred, other].ravel()}, {"runs": 2}),
        "epochs_stacked": shape(
            {"epoch": np.repeat([1, 2], N), "index": np.r_[ids, ids],
             "label": np.r_[many.y, many.y], "pred": np.r_[other, many.pred]}, {"n_groups": N}),
        "logit_lists": shape(
            {**pairs, "logits": [f"tensor({row})" for row in many.logits.tolist()]}, many.right),
        "log_softmax": shape(
            {"label": many.y, "log_probs": np.log(many.probs).tolist()}, many.right, "jsonl"),
        "one_hot_both": shape(
            {"y_true": [str(r) for r in np.eye(4)[many.y]], "y_pred": [str(r) for r in many.probs]},
            many.right),
        "one_hot_columns": shape(
            {**many.columns("true_{}", values=np.eye(4, dtype=int)[many.y]),
             **many.columns("pred_{}")}, many.right),
        "percent_classes": shape(
            {**pairs, **many.columns("prob_{}", values=100 * many.probs)}, many.right),
        "sigmoid_classes": shape(
            {**pairs, **many.columns("score_{}", values=expit(many.logits))},
            figures(many.correct, many.logits.max(axis=1))),
        "byte_labels": shape(
            {"label": [f"b'{t}'" for t in many.truth], "pred": many.said, "conf": many.top},
            many.right),
        "one_item_lists": shape(
            {"label": many.truth, "pred": [f"['{s}']" for s in many.said], "conf": many.top},
            many.right),
        "fasttext": shape(
            {"label": many.truth, "pred": [f"('__label__{s}',)" for s in many.said],
             "prob": [f"[{p}]" for p in many.top]}, many.right),
        "token_tags": shape(
            {"sentence_id": ids // 8, "token": "w", "label": many.truth, "pred": many.said,
             "score": many.top}, many.right | {"n_groups": N // 8}),
        "tag_sequences": shape(
            {"labels": many.truth.reshape(-1, 8).tolist(),
             "predictions": many.said.reshape(-1, 8).tolist()},
            figures(many.correct.reshape(-1, 8).all(axis=1)), "jsonl"),
        "mlr3": shape(
            {"row_ids": ids + 1, "truth": many.truth, "response": many.said,
             **many.columns("prob.{}", by_name=True)}, many.right),
        "r_glm": indexed({"y": two.y, "fitted": two.p}, two.right, ids + 1, quoting=2),
        "yardstick": shape(
            {"truth": two.truth, ".pred_no": 1 - two.p, ".pred_yes": two.p,
             ".pred_class": two.said}, two.right),
        "weka": shape(
            {"inst#": ids + 1, "actual": [f"{k + 1}:{many.names[k]}" for k in many.y],
             "predicted": [f"{k + 1}:{many.names[k]}" for k in many.pred],
             "error": np.where(many.correct, "", "+"), "prediction": many.top}, many.right),
        "unlabelled_test": shape(
            {"label": -1, "pred": many.pred, "confidence": many.top}, {"accuracy": None}),
        "mistakes_column": shape({**pairs, "misclassified": ~many.correct * 1}, many.bare),
        "train_and_test": shape(
            {**pairs, "confidence": many.top, "set": np.where(ids % 4, "train", "test")},
            many.right),
        # The only number serves as the signal, with a warning that blocks nothing.
        "feature_only": shape(
            {**pairs, "petal_width": rng.normal(size=N)}, {"accuracy": many.bare["accuracy"]}),
    }
    # fmt: on


def _regressors(rng):
    y, sd = rng.normal(50, 10, N).round(1), rng.uniform(1, 6, N)
    guess = y + sd * rng.normal(size=N)
    stars = rng.integers(1, 6, N)
    rated = np.clip(stars + rng.normal(0, 0.7, N), 1, 5)
    counts = rng.poisson(3, N)
    rate = np.abs(counts + rng.normal(0, 1, N))
    share = rng.random(N)
    near = np.clip(share + rng.normal(0, 0.1, N), 0, 1)

    def error(said, truth, **more):
        return {"risk": float(np.abs(said - truth).mean()), **more}

    plain, pair = error(guess, y), {"y_true": y, "y_pred": guess}
    # fmt: off
    return {
        "actual_predicted": shape({"Actual": y, "Predicted": guess}, plain),
        "with_difference": shape({**pair, "Difference": y - guess}, plain | {"signal": None}),
        "with_percent_error": shape(
            {**pair, "ape": 100 * abs(y - guess) / y}, plain | {"signal": None}),
        "with_std": shape({**pair, "y_std": sd}, plain | {"signal": "neg:y_std"}),
        "with_bounds": shape(
            {"y": y, "yhat": guess, "yhat_lower": guess - 2 * sd, "yhat_upper": guess + 2 * sd},
            plain | {"signal": None}),
        "broom": shape(
            {"y": y, ".fitted": guess, ".resid": y - guess, ".hat": rng.random(N) / 50,
             ".std.resid": (y - guess) / 4}, plain | {"signal": ".hat"}),
        "surprise": shape(
            {"uid": rng.integers(30, size=N), "iid": np.arange(N), "r_ui": stars, "est": rated},
            error(rated, stars)),
        "ratings": shape({"label": stars, "prediction": rated}, error(rated, stars)),
        "counts": shape({"observed": counts, "predicted": rate}, error(rate, counts)),
        "shares": shape({"target": share, "pred": near}, error(near, share)),
        "whole_prices": shape(
            {"actual": (y * 1000).astype(int), "predicted": (guess * 1000).astype(int)},
            error((guess * 1000).astype(int), (y * 1000).astype(int))),
        "whole_ages": shape(
            {"true_age": y.round(), "predicted_age": guess.round()},
            error(guess.round(), y.round())),
        "whole_years": shape(
            {"label": y.round(), "pred": guess.round()}, error(guess.round(), y.round())),
        "keras_columns": shape(
            {"y_test": [f"[{v}]" for v in y], "y_pred": [f"[{v}]" for v in guess]}, plain),
    }
    # fmt: on
