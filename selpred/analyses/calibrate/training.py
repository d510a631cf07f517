"""Fitting a calibrator's model to columns of features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from selpred.policy import portable
from selpred.policy.models import Isotonic, Linear, Model, SignalTerm, TagTerm, Temperature
from selpred.policy.portable import LEAST_PROBABILITY
from selpred.stats.cells import Floats
from selpred.stats.decisions import fitting


def fit(method: str, features: Sequence[pl.Series], target: Floats, *, squared: bool) -> Model:
    """Signals are float columns and tags text ones. With `squared`, a linear fit is a ridge."""
    if method in ("isotonic", "temperature"):
        return _curve(method, features[0], target)
    blocks = [_tag(one) if one.dtype == pl.String else _signal(one) for one in features]
    design = np.column_stack([column for _, columns in blocks for column in columns])
    weights = iter((fitting.ridge if squared else fitting.logistic)(design, target).tolist())
    intercept, terms = next(weights), list[SignalTerm | TagTerm]()
    for (term, _), feature in zip(blocks, features, strict=True):
        if isinstance(term, TagTerm):
            term = replace(term, weights={value: next(weights) for value in term.weights})
        else:
            term = replace(term, weight=next(weights))
        terms.append(replace(term, null_weight=next(weights)) if feature.has_nulls() else term)
    return Linear("identity" if squared else "sigmoid", intercept, tuple(terms))


def _indicator(feature: pl.Series) -> list[Floats]:
    return [feature.is_null().cast(pl.Float64).to_numpy()] if feature.has_nulls() else []


def _signal(feature: pl.Series) -> tuple[SignalTerm | TagTerm, list[Floats]]:
    known = feature.drop_nulls().to_numpy()
    if not len(known) or known.min() == known.max():
        # Rounding gives a constant a tiny spread, which standardizing would blow up.
        mean, scale = float(known[0]) if len(known) else 0.0, 1.0
    else:
        mean = float(known.mean())
        scale = float(feature.fill_null(mean).to_numpy().std()) or 1.0
    standardized = (feature.fill_null(mean).to_numpy() - mean) / scale
    return SignalTerm(0.0, mean, scale, mean, 0.0), [standardized, *_indicator(feature)]


def _tag(feature: pl.Series) -> tuple[SignalTerm | TagTerm, list[Floats]]:
    values = feature.drop_nulls().unique().sort().to_list()
    columns = [feature.eq_missing(value).cast(pl.Float64).to_numpy() for value in values]
    return TagTerm(dict.fromkeys(values, 0.0), 0.0), [*columns, *_indicator(feature)]


def _curve(method: str, feature: pl.Series, target: Floats) -> Model:
    null = feature.is_null().to_numpy()
    if null.all():
        rate = float(target.mean())
        return Isotonic((0.0,), (rate,), rate) if method == "isotonic" else Temperature(1.0, rate)
    values = feature.drop_nulls().to_numpy()
    model: Isotonic | Temperature
    if method == "isotonic":
        x, y = fitting.isotonic(values, target[~null])
        model = Isotonic(tuple(x.tolist()), tuple(y.tolist()), None)
    else:
        logits = portable.logit(values.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY), np.frexp)
        model = Temperature(fitting.temperature(logits, target[~null]), None)
    # A curve has no room for an indicator. Its nulls get their own rate, drawn towards the value
    # at the mean by one row's weight.
    at_mean = model([float(values.mean())]) or 0.0
    return replace(model, when_null=float((target[null].sum() + at_mean) / (null.sum() + 1)))
