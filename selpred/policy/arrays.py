"""Calibrators and policies on whole columns, to the same bits as on one record."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.policy import portable
from selpred.policy.calibrator import Calibrator, Folds
from selpred.policy.deciding import Policy
from selpred.policy.formulas import Tree, crossed
from selpred.policy.models import Isotonic, Linear, Model, SignalTerm, TagTerm
from selpred.policy.portable import LARGEST_LOGIT, LEAST_PROBABILITY
from selpred.stats.cells import Floats
from selpred.stats.decisions.splitting import unit_hash

# Calibrator files hold hashes made with it, so it must never change.
_GROUP_SALT = "calibrator"


def hashed(groups: pl.Series, salt: str = _GROUP_SALT) -> Floats:
    """A number in [0, 1) for each group id."""
    if groups.is_empty():
        return np.empty(0)
    return unit_hash(groups.cast(pl.Binary).to_numpy(), salt)


def same_groups(dataset: str, other: str) -> bool:
    """Whether a group id means the same in both. PHQ-8's two schemes divide the same people."""
    return dataset == other or {dataset, other} == {"phq8", "phq8-paper"}


def fold_of(folds: Folds, dataset: str, ids: pl.DataFrame) -> NDArray[np.intp]:
    """By its `item` and `group_id`, each row's fold; -1 if it did not train the calibrator."""
    if not same_groups(dataset, folds.dataset):
        return np.full(ids.height, -1)
    trained, hashes = np.frombuffer(folds.groups, "<f8"), hashed(ids[folds.key])
    order = np.argsort(trained, kind="stable")
    place = order[np.searchsorted(trained[order], hashes).clip(max=len(trained) - 1)]
    return np.where(trained[place] == hashes, place % len(folds.models), -1)


def held_out(
    calibrator: Calibrator, features: Sequence[pl.Series], dataset: str, ids: pl.DataFrame
) -> Floats:
    """The calibrated signal, which on a training group comes from the fit that left it out."""
    values = predicted(calibrator.model, features)
    if calibrator.folds:
        folds = fold_of(calibrator.folds, dataset, ids)
        for fold, model in enumerate(calibrator.folds.models):
            if len(rows := np.flatnonzero(folds == fold)):
                values[rows] = predicted(model, [feature.gather(rows) for feature in features])
    return values


@np.errstate(over="ignore", invalid="ignore")
def predicted(model: Model, features: Sequence[pl.Series]) -> Floats:
    """NaN stands for null."""
    if isinstance(model, Linear):
        total = np.full(len(features[0]), model.intercept)
        for term, feature in zip(model.terms, features, strict=True):
            total += _contribution(term, feature)
        return total.clip(0, 1) if model.link == "identity" else _sigmoid(total)
    values = features[0].fill_null(0.5).to_numpy()
    if isinstance(model, Isotonic):
        curve = _interpolated(np.array(model.x), np.array(model.y), values)
    else:
        clipped = values.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        curve = _sigmoid(portable.logit(clipped, np.frexp) / model.temperature)
    when_null = np.nan if model.when_null is None else model.when_null
    return np.where(features[0].is_null().to_numpy(), when_null, curve)


def _contribution(term: SignalTerm | TagTerm, feature: pl.Series) -> Floats:
    if isinstance(term, TagTerm):
        known = _looked_up(feature, term.weights).fill_null(0.0).to_numpy()
    else:
        known = term.weight * ((feature.to_numpy() - term.mean) / term.scale)
    return np.where(feature.is_null().to_numpy(), term(None), known)


def _looked_up(keys: pl.Series, numbers: dict[Any, Any]) -> pl.Series:
    old, new = pl.Series(list(numbers), dtype=keys.dtype), list(numbers.values())
    if not new:
        return pl.Series(dtype=pl.Float64).clear(len(keys))
    return keys.replace_strict(old, pl.Series(new, dtype=pl.Float64), default=None)


def _sigmoid(logits: Floats) -> Floats:
    def ldexp(values: Floats, exponents: Floats) -> Floats:
        return np.ldexp(values, exponents.astype(np.int32))

    return np.asarray(portable.sigmoid(logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT), ldexp))


def _interpolated(x: Floats, y: Floats, values: Floats) -> Floats:
    # np.interp rounds in another order, and may fuse a multiplication with an addition.
    if len(x) == 1:
        return np.full(len(values), float(y[0]))
    left: NDArray[np.intp] = (np.searchsorted(x, values, side="right") - 1).clip(0, len(x) - 2)
    between: Floats = y[left] + (values - x[left]) / (x[left + 1] - x[left]) * (
        y[left + 1] - y[left]
    )
    return np.where(values >= x[-1], y[-1], np.where(values <= x[0], y[0], between))


def decided(policy: Policy, features: pl.DataFrame) -> pl.DataFrame:
    """Each row's `signal` and `threshold`, from the policy's features as its columns."""
    signal = _column(policy, policy._document["formula"], features)
    if cohorts := policy._document["cohorts"]:
        threshold = _looked_up(_column(policy, cohorts["formula"], features), policy._thresholds)
    else:
        threshold = pl.repeat(policy._threshold, features.height, dtype=pl.Float64, eager=True)
    return pl.DataFrame({"signal": signal, "threshold": threshold})


def refuses_nulls(policy: Policy) -> bool:
    return bool(policy._nulls == "last")


def _column(policy: Policy, tree: Tree, features: pl.DataFrame) -> pl.Series:
    if tree[0] == "input":
        return features[str(tree[1])]
    if tree[0] == "calibrator":
        inputs = [_column(policy, operand, features) for operand in tree[2:]]
        return pl.Series(predicted(policy._models[tree[1]], inputs), nan_to_null=True)
    if tree[0] == "cross":
        parts = pl.DataFrame({str(n): _column(policy, t, features) for n, t in enumerate(tree[1:])})
        cohorts = parts.unique()
        named = cohorts.with_columns(
            name=pl.Series(starmap(crossed, cohorts.rows()), dtype=pl.String)
        )
        return parts.join(named, parts.columns, nulls_equal=True, maintain_order="left")["name"]
    # Row by row, because numpy's exp and log are not those of the single-record path.
    rows = pl.DataFrame([features[name] for name in policy.features])
    return pl.Series(list(map(policy._compiled(tree), rows.iter_rows())), dtype=pl.Float64)
