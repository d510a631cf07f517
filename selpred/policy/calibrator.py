"""A calibrator as data, and its files: selpred's own, and the PHQ-8 tool's."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from selpred.errors import InputError, UsageError, quoted
from selpred.model import RAW_PREFIX
from selpred.policy import documents, models
from selpred.policy.documents import Document
from selpred.policy.models import Linear, Model

KIND = "calibrator"
PHQ8_TOOL = "phq8"

_PHQ8_METHODS = {
    **{method: method for method in ("logistic", "platt", "isotonic", "temperature")},
    "temperature_scaling": "temperature",
}


@dataclass(frozen=True)
class Folds:
    """The groups that a calibrator was fitted on, and the models that each did not help fit."""

    dataset: str
    # "group_id"; or "item" where items had no groups, which they may be given later.
    key: str
    # A hash of each group's id, as little-endian doubles. Group i is in fold i mod k.
    groups: bytes
    models: tuple[Model, ...]


@dataclass(frozen=True)
class Calibrator:
    method: str
    target: str
    features: tuple[str, ...]
    model: Model
    training: dict[str, Any]
    # None where its file does not say which groups trained it.
    folds: Folds | None = None

    @property
    def kinds(self) -> list[str]:
        return models.kinds(self.model)

    def content(self) -> Document:
        """All but the folds, which only a store needs."""
        features = zip(self.features, self.kinds, strict=True)
        return {
            "method": self.method,
            "target": self.target,
            "features": [{"name": name, "kind": kind} for name, kind in features],
            "model": models.as_document(self.model),
            "training": self.training,
        }

    def as_json(self) -> str:
        folds = self.folds and {
            "dataset": self.folds.dataset,
            "key": self.folds.key,
            "models": list(map(models.as_document, self.folds.models)),
            "groups": base64.b64encode(self.folds.groups).decode(),
        }
        return documents.as_json(documents.sealed(KIND, self.content() | {"folds": folds}))

    @classmethod
    def from_json(cls, text: str, source: str) -> Calibrator:
        with documents.understood(source):
            return _ours(json.loads(text), source)

    def reading(self, signal: str) -> Calibrator:
        """The same curve over another signal, whose nulls stay null."""
        if self.features == (signal,):
            return self
        if isinstance(self.model, Linear) or self.folds:
            raise UsageError(
                f"this {self.method} calibrator reads its own features, and can't take {signal}.",
                "Only the PHQ-8 tool's temperature and isotonic files apply to any signal.",
            )
        return replace(self, features=(signal,), model=replace(self.model, when_null=None))


def load(path: str | os.PathLike[str]) -> Calibrator:
    document, source = documents.read(path, KIND), os.fspath(path)
    is_theirs = "format" not in document and not {"method", "temperature"}.isdisjoint(document)
    with documents.understood(source):
        return _of_phq8_tool(document, source) if is_theirs else _ours(document, source)


def _ours(document: Mapping[str, Any], source: str) -> Calibrator:
    documents.verify(document, KIND, source)
    model, folds = models.parse(document["model"]), None
    if given := document["folds"]:
        groups = base64.b64decode(given["groups"], validate=True)
        fits = tuple(map(models.parse, given["models"]))
        folds = Folds(str(given["dataset"]), given["key"], groups, fits)
        if not groups or len(groups) % 8 or len(fits) < 2 or folds.key not in ("group_id", "item"):
            raise ValueError("its folds are incomplete")
    features = tuple(str(feature["name"]) for feature in document["features"])
    kinds = [feature["kind"] for feature in document["features"]]
    if any(models.kinds(one) != kinds for one in (model, *(folds.models if folds else ()))):
        raise ValueError("its features do not match its model")
    training = dict(document["training"])
    return Calibrator(document["method"], document["target"], features, model, training, folds)


def _of_phq8_tool(document: Mapping[str, Any], source: str) -> Calibrator:
    if str(document.get("schema_version", "1")) != "1":
        raise InputError(
            f"{source} has schema_version {quoted(document['schema_version'])}, which is newer "
            "than the PHQ-8 calibrator files that selpred reads.",
            "Upgrade selpred, or fit the calibrator with `selpred calibrate`.",
        )
    method = _PHQ8_METHODS.get(document.get("method", "temperature"))
    if method is None:
        raise ValueError(f"its method is none of {', '.join(_PHQ8_METHODS)}")
    keys = document.get("features") or []
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise ValueError("its features are not a list of names")
    model = models.parse(_phq8_model(method, document.get("model") or document, document, keys))
    about = document.get("training_metadata") or document.get("fitted_on") or {}
    training = {"tool": PHQ8_TOOL}
    training |= {key: about[key] for key in ("run_id", "mode", "n_samples") if key in about}
    target = str(document.get("target", "correct")).replace("correctness", "correct")
    features = tuple(RAW_PREFIX + key for key in keys)
    found = Calibrator(method, target, features, model, training)
    # A temperature needs a probability, and the stated confidence runs from 1 to 5.
    if method == "temperature" and keys in ([], ["verbalized_confidence"]):
        return found.reading("verbalized")
    if len(keys) != len(found.kinds):
        raise ValueError("its features do not match its model")
    if isinstance(model, Linear):
        return found
    return replace(found, model=replace(model, when_null=model([_phq8_fill(keys[0])])))


def _phq8_model(
    method: str, model: Mapping[str, Any], document: Mapping[str, Any], keys: list[str]
) -> Document:
    if method == "temperature":
        temperature = (document if "temperature" in document else model)["temperature"]
        return {"type": method, "temperature": temperature, "when_null": None}
    if method == "isotonic":
        knots = {"x": model["x_thresholds"], "y": model["y_thresholds"]}
        return {"type": method, **knots, "when_null": None}
    columns = (keys, model["coefficients"], model["scaler"]["mean"], model["scaler"]["std"])
    if len(set(map(len, columns))) > 1:
        raise ValueError("its features do not match its model")
    terms = [
        {"weight": w, "mean": mean, "scale": std or 1, "fill": _phq8_fill(key), "null_weight": 0}
        for key, w, mean, std in zip(*columns, strict=True)
    ]
    link = model.get("link", "sigmoid")
    return {"type": "linear", "link": link, "intercept": model["intercept"], "terms": terms}


def _phq8_fill(key: str) -> float:
    return 3.0 if "confidence" in key and "similarity" not in key else 0.0
