"""A calibrator's fitted function, on one record. `arrays` repeats each, operation by operation."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

from selpred.policy import portable
from selpred.policy.documents import Document, number, optional_number
from selpred.policy.portable import LARGEST_LOGIT, LEAST_PROBABILITY


@dataclass(frozen=True)
class SignalTerm:
    """weight * (value - mean) / scale. A null counts as `fill`, and adds `null_weight`."""

    weight: float
    mean: float
    scale: float
    fill: float
    null_weight: float

    def __call__(self, value: float | None) -> float:
        if value is None:
            return self(self.fill) + self.null_weight
        return self.weight * ((value - self.mean) / self.scale)


@dataclass(frozen=True)
class TagTerm:
    """A weight per value of a tag. A value never seen in training adds nothing."""

    weights: dict[str, float]
    null_weight: float

    def __call__(self, value: str | None) -> float:
        return self.null_weight if value is None else self.weights.get(value, 0.0)


@dataclass(frozen=True)
class Linear:
    # "sigmoid", or "identity", which is clipped to [0, 1].
    link: str
    intercept: float
    terms: tuple[SignalTerm | TagTerm, ...]

    def __call__(self, values: Sequence[Any]) -> float | None:
        total = self.intercept
        for term, value in zip(self.terms, values, strict=True):
            total += term(value)
        if total != total:
            return None
        if self.link == "identity":
            return min(max(total, 0.0), 1.0)
        return float(portable.sigmoid(min(max(total, -LARGEST_LOGIT), LARGEST_LOGIT)))


@dataclass(frozen=True)
class Isotonic:
    """Linear between the knots (x, y), and flat outside them."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    when_null: float | None

    def __call__(self, values: Sequence[Any]) -> float | None:
        (value,), x, y = values, self.x, self.y
        if value is None:
            return self.when_null
        if value >= x[-1]:
            return y[-1]
        if value <= x[0]:
            return y[0]
        left = bisect_right(x, value) - 1
        share: float = (value - x[left]) / (x[left + 1] - x[left])
        return y[left] + share * (y[left + 1] - y[left])


@dataclass(frozen=True)
class Temperature:
    temperature: float
    when_null: float | None

    def __call__(self, values: Sequence[Any]) -> float | None:
        (value,) = values
        if value is None:
            return self.when_null
        logit = portable.logit(min(max(value, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY))
        cooled = min(max(logit / self.temperature, -LARGEST_LOGIT), LARGEST_LOGIT)
        return float(portable.sigmoid(cooled))


Model = Linear | Isotonic | Temperature


def kinds(model: Model) -> list[str]:
    """For each feature that it takes, "signal" or "tag"."""
    if not isinstance(model, Linear):
        return ["signal"]
    return ["tag" if isinstance(term, TagTerm) else "signal" for term in model.terms]


def as_document(model: Model) -> Document:
    return {"type": type(model).__name__.lower(), **asdict(model)}


def parse(document: Mapping[str, Any]) -> Model:
    """Raises what `documents.understood` reports."""
    kind = document["type"]
    if kind == "linear" and document["link"] in ("sigmoid", "identity"):
        terms = tuple(map(_term, document["terms"]))
        return Linear(document["link"], number(document["intercept"]), terms)
    if kind == "isotonic":
        x, y = (tuple(map(number, document[axis])) for axis in "xy")
        if not x or len(x) != len(y) or any(a >= b for a, b in pairwise(x)):
            raise ValueError("its knots are not pairs in increasing order")
        return Isotonic(x, y, optional_number(document["when_null"]))
    if kind == "temperature":
        temperature = _positive(document["temperature"])
        return Temperature(temperature, optional_number(document["when_null"]))
    raise ValueError("its model is of no known type")


def _term(term: Mapping[str, Any]) -> SignalTerm | TagTerm:
    null_weight = number(term["null_weight"])
    if "weights" in term:
        return TagTerm({value: number(w) for value, w in term["weights"].items()}, null_weight)
    weight, mean, fill = (number(term[key]) for key in ("weight", "mean", "fill"))
    return SignalTerm(weight, mean, _positive(term["scale"]), fill, null_weight)


def _positive(value: object) -> float:
    if number(value) <= 0:
        raise ValueError(f"{value} stands where a positive number belongs")
    return number(value)
