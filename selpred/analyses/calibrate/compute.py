"""`calibrate`: fit a signal that predicts success, and measure it on groups that it did not see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.calibrate import training
from selpred.analyses.calibrate.quality import attach_reliability, quality_rows
from selpred.analyses.common import parts, split_ids
from selpred.analyses.common.losses import loss_bound
from selpred.arguments import check_choice, check_count
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.inference.builder import ESTIMATES, ResultBuilder, resampling_note
from selpred.inference.resampling import Resampling
from selpred.notes import SignalNote, kind_of
from selpred.policy import arrays
from selpred.policy.calibrator import Calibrator, Folds
from selpred.policy.models import Isotonic, Temperature
from selpred.result import Findings
from selpred.samples import signals
from selpred.samples.filters import FIELDS
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader, signal_column, tag_column
from selpred.samples.rows import Population
from selpred.samples.selection import Arm, Selection
from selpred.stats.cells import Floats
from selpred.store.signals.columns import RunColumns

METHODS = ("logistic", "platt", "isotonic", "temperature")
TARGETS = ("correct", "near_correct", "loss")

_MOST_TAG_VALUES = 200


@dataclass(frozen=True)
class Recipe:
    features: tuple[str, ...]
    method: str
    target: str
    folds: int
    share: float | None
    max_loss: float | None

    def __post_init__(self) -> None:
        check_choice("--method", self.method, list(METHODS))
        check_choice("--target", self.target, list(TARGETS))
        check_count("--folds", self.folds, least=2, most=100)
        if self.share is not None and not 0 < self.share <= 1:
            raise UsageError(f"--share {self.share} is not above 0 and at most 1.")
        if self.method != "logistic" and len(self.features) > 1:
            raise UsageError(
                f"--method {self.method} takes one signal.", "To combine several, use logistic."
            )
        if known := [name for name in self.features if name.lower() in FIELDS]:
            raise UsageError(
                f"{quoted(known[0])} can't be a feature. A calibrator is used before the truth is "
                "known, so it may read only signals and tags.",
                "`selpred runs RUN` lists them.",
            )


def calibrate(
    reader: SampleReader,
    name: str,
    arm: Arm,
    recipe: Recipe,
    selection: Selection,
    resampling: Resampling,
) -> tuple[Calibrator, Findings]:
    columns = reader.columns(arm.run)
    spelled = map(columns.spelling, recipe.features or _default_feature(reader, arm))
    recipe = replace(recipe, features=tuple(dict.fromkeys(spelled)))
    tags = _tags(columns, name, recipe)
    splits = selection.split or _default_split(reader, columns)
    where = selection.where
    if not splits:
        where = "split IS NULL" if where is None else f"({where}\n) AND split IS NULL"
    numbers = tuple(feature for feature in recipe.features if feature not in tags)
    wanted = replace(selection, signal=numbers, by=tags, where=where, split=splits, nulls="last")
    sample = split_ids.added(reader, reader.read(Arm(arm.run), wanted, ["abs_error"]))
    reader.release()
    builder = ResultBuilder()
    builder.read(replace(sample, notes=tuple(_about_features(sample.notes, recipe))))
    share = recipe.share or (1.0 if splits else parts.SHARES[parts.FIT])
    population, ids = _training_rows(sample, share, resampling.seed, builder.notes)
    builder.used(population)
    rows = population.frame
    features = [
        rows[tag_column(f)] if f in tags else rows[signal_column(f)].replace(-np.inf, None)
        for f in recipe.features
    ]
    target = _target(sample, rows, recipe, builder.notes)
    _check_features(recipe, features, builder.notes)
    about = {
        "run": sample.run.name,
        "splits": list(splits),
        "share": share,
        "seed": resampling.seed,
        "rows": rows.height,
        "groups": population.n_groups,
        "mean_target": float(target.mean()),
        "loss": sample.loss if recipe.target == "loss" else None,
    }
    calibrator = _fitted(recipe, features, target, rows, ids, sample.run.dataset, about)
    values = arrays.held_out(calibrator, features, sample.run.dataset, ids)
    scored = {name: pl.Series(values)} | {
        feature: column
        for feature, column in zip(recipe.features, features, strict=True)
        if feature not in tags and not column.has_nulls()
    }
    quality = list(quality_rows(sample, population, scored, target, recipe.target, resampling))
    attach_reliability(builder, arm.run, scored, target)
    measured = {row["metric"]: row["estimate"] for row in quality if row["signal"] == name}
    calibrator = replace(calibrator, training=about | {"cross_validated": measured})
    builder.notes += _remarks(name, calibrator)
    builder.notes.append(resampling_note(resampling))
    parameters = {
        "name": name,
        "run": arm.run,
        **vars(recipe),
        "features": list(recipe.features),
        "share": share,
        "split": list(splits),
        "where": selection.where,
        "loss": selection.loss,
        **resampling.parameters(),
    }
    return calibrator, builder.findings(
        "calibrate",
        pl.DataFrame(quality, ESTIMATES),
        parameters,
        seed=resampling.seed,
        counts={"training_rows": rows.height, "training_groups": population.n_groups},
        conclusions=[
            f"Fitted {name} ({recipe.method}, for {recipe.target}) on "
            f"{counted(rows.height, 'answer')} of {counted(population.n_groups, 'group')}."
        ],
    )


def _default_feature(reader: SampleReader, arm: Arm) -> tuple[str]:
    if arm.signal:
        return (arm.signal,)
    if role := reader.signal_roles(arm.run).default():
        return (role.signal,)
    columns = reader.columns(arm.run)
    raise UsageError(
        "calibrate needs a --feature.",
        f"Signals and tags: {listing([*columns.signals, *columns.tags], 30)}.",
    )


def _tags(columns: RunColumns, name: str, recipe: Recipe) -> tuple[str, ...]:
    """Those of the features that are tags."""
    signal = columns.signal(name)
    if name in recipe.features or name in columns.tags or (signal and signal.origin == "stored"):
        raise SelpredError(
            f"{quoted(name)} already names a feature, signal or tag of {quoted(columns.run.name)}.",
            "Choose another name for the calibrator.",
        )
    for feature in recipe.features:
        if feature == signals.ALL or feature.startswith("secondary:"):
            raise UsageError(
                f"{quoted(feature)} can't be a feature.",
                "Name each signal with its own --feature, or define one with `selpred derive`.",
            )
    tags = tuple(f for f in recipe.features if f in columns.tags and not columns.signal(f))
    if tags and recipe.method != "logistic":
        raise UsageError(
            f"--method {recipe.method} takes a signal, and {quoted(tags[0])} is a tag.",
            "Use --method logistic.",
        )
    return tags


def _default_split(reader: SampleReader, columns: RunColumns) -> tuple[str, ...]:
    """Train, else dev, else the rows with no split."""
    present = reader.query("run_splits", run=columns.run.run_id)["split"].to_list()
    if present == ["test"]:
        raise SelpredError(
            f"{signals.described(columns.run)} has only test rows, and a calibrator is never "
            "fitted on those.",
            "Fit it on a run of train or dev rows; this run then gets the signal too.",
        )
    return tuple(split for split in ("train", "dev") if split in present)[:1]


def _about_features(notes: Sequence[str], recipe: Recipe) -> Iterator[str]:
    """The reader's notes, in this verb's flags, less those that the fit itself answers."""
    # A linear fit finds a feature's direction, and every fit allows for nulls.
    answered = ["nulls_last", *["signal_reversed"] * (recipe.method in ("logistic", "platt"))]
    for note in (note for note in notes if kind_of(note) not in answered):
        if isinstance(note, SignalNote):
            text = note.replace("--signal ", "--feature ").replace(" --nulls last", "")
            note = SignalNote(note.kind, text)
        yield note


def _training_rows(
    sample: Sample, share: float, seed: int, notes: list[str]
) -> tuple[Population, pl.DataFrame]:
    """The rows under the ids that they are split by, and the ids that the store has for them."""
    rows = sample.frame.filter(IS_ANSWERED).sort(split_ids.GROUP, split_ids.ITEM, "repeat")
    if share < 1:
        rows = rows.filter(arrays.hashed(rows[split_ids.GROUP], str(seed)) < share)
        notes.append(
            f"It is fitted on {share:.0%} of the groups, picked by a hash with seed {seed}, so "
            "that the others can certify and test a threshold. --share 1 fits on all."
        )
    population = split_ids.ordered(rows)
    if population.n_groups < 2:
        raise SelpredError(
            f"{signals.described(sample.run)} leaves {counted(population.n_groups, 'group')} with "
            "answers to fit on, and cross-validation needs at least 2.",
            "Label more groups, or fit on more of them with --share 1.",
        )
    return population, rows.select("item", "group_id")


def _target(sample: Sample, rows: pl.DataFrame, recipe: Recipe, notes: list[str]) -> Floats:
    if recipe.target == "loss":
        column = 1 - rows["loss"] / loss_bound([sample], recipe.max_loss, notes)
    elif recipe.target == "near_correct":
        column = (rows["abs_error"] <= 1).cast(pl.Float64)
    else:
        column = rows["correct"]
    if column.has_nulls():
        needs = "right and wrong answers" if recipe.target == "correct" else "numeric answers"
        raise SelpredError(
            f"{signals.described(sample.run)}: --target {recipe.target} needs {needs}.",
            f"Choose another --target: {listing(t for t in TARGETS if t != recipe.target)}.",
        )
    if column.n_unique() == 1:
        raise SelpredError(
            f"all {counted(len(column), 'training answer')} fare the same on {recipe.target}, so "
            "there is nothing to fit.",
            "Label more answers, fit on more of them with --share 1, or choose another --target.",
        )
    return column.to_numpy()


def _check_features(recipe: Recipe, features: Sequence[pl.Series], notes: list[str]) -> None:
    for name, column in zip(recipe.features, features, strict=True):
        if column.null_count() == len(column):
            raise SelpredError(f"{quoted(name)} is null on every training row.", "Leave it out.")
        if column.dtype == pl.String:
            if column.n_unique() > _MOST_TAG_VALUES:
                raise SelpredError(
                    f"the tag {quoted(name)} has {column.n_unique():,} values, and a feature may "
                    f"have {_MOST_TAG_VALUES}.",
                    "Use a coarser tag.",
                )
        elif recipe.method == "temperature" and not column.is_between(0, 1).all():
            raise SelpredError(
                f"a temperature rescales a probability, and {quoted(name)} is not within [0, 1].",
                "Use --method platt or isotonic.",
            )
        elif (column.abs() > 1e100).any():
            raise SelpredError(
                f"{quoted(name)} has values too large to standardize.",
                "Rescale it with `selpred derive`.",
            )
        if nulls := column.null_count():
            notes.append(
                f"{name} is null on {counted(nulls, 'training row')}, which the fit allows for."
            )


def _fitted(
    recipe: Recipe,
    features: Sequence[pl.Series],
    target: Floats,
    rows: pl.DataFrame,
    ids: pl.DataFrame,
    dataset: str,
    about: dict[str, Any],
) -> Calibrator:
    key = "item" if ids["item"].equals(ids["group_id"]) else "group_id"
    drawn = arrays.hashed(rows["group_id"])
    _, first, place = np.unique(drawn, return_index=True, return_inverse=True)
    # A group's place in this list gives its fold.
    hashes = arrays.hashed(ids[key].gather(first))
    n_folds = min(recipe.folds, len(hashes))
    kept = [place >= 0, *(place % n_folds != fold for fold in range(n_folds))]
    squared = recipe.target == "loss"
    model, *others = (
        training.fit(recipe.method, [f.filter(k) for f in features], target[k], squared=squared)
        for k in kept
    )
    folds = Folds(dataset, key, hashes.astype("<f8").tobytes(), tuple(others))
    return Calibrator(recipe.method, recipe.target, recipe.features, model, about, folds)


def _remarks(name: str, calibrator: Calibrator) -> Iterator[str]:
    assert calibrator.folds is not None
    yield (
        f"Quality is cross-validated in {len(calibrator.folds.models)} folds of whole groups. On "
        f"its training groups {name} keeps those out-of-fold values."
    )
    model = calibrator.model
    if isinstance(model, Isotonic) and model.y[0] == model.y[-1]:
        yield "The fit is flat. If higher means less sure, use --method platt."
    if isinstance(model, Temperature) and model.temperature in (0.05, 10):
        yield f"The temperature stopped at its limit, {model.temperature:g}; try --method platt."
