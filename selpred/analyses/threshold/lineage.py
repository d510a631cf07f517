"""Which calibrators a signal rests on, and which groups trained them."""

from __future__ import annotations

import numpy as np
import polars as pl

from selpred.errors import quoted
from selpred.policy import arrays
from selpred.policy.calibrator import Calibrator
from selpred.samples.reader import SampleReader
from selpred.samples.rows import Mask
from selpred.store.signals import derived
from selpred.store.signals.columns import STORED, RunColumns

_SECONDARY = "secondary:"


def secondary_parts(name: str) -> tuple[str, str, str]:
    """The two signals of secondary:A+B:HOW, and how they combine. The name has been checked."""
    names, _, how = name.removeprefix(_SECONDARY).rpartition(":")
    first, _, second = names.partition("+")
    return first, second, how


def calibrators(reader: SampleReader, columns: RunColumns, name: str) -> dict[str, Calibrator]:
    """Those that the signal reads, however indirectly."""
    found, seen, queue = {}, set(), [name]
    while queue:
        name = columns.spelling(queue.pop())
        if name in seen:
            continue
        seen.add(name)
        signal = columns.signal(name)
        if signal is None and name.startswith(_SECONDARY):
            queue += secondary_parts(name)[:2]
        elif signal and signal.transform:
            queue.append(signal.transform.base)
        elif signal and signal.origin not in (STORED, derived.BUILTIN):
            recipe = reader.recipe(name)
            if isinstance(recipe, Calibrator):
                found[name] = recipe
                queue += recipe.features
            elif recipe:
                queue += recipe.columns
    return found


def trained(
    reader: SampleReader, fitted: dict[str, Calibrator], rows: pl.DataFrame, notes: list[str]
) -> Mask:
    """Which rows, each with its `dataset`, `item` and `group_id`, are of training groups."""
    mask = np.zeros(rows.height, dtype=bool)
    for name, calibrator in fitted.items():
        if folds := calibrator.folds:
            same_id = arrays.fold_of(folds, folds.dataset, rows) >= 0
            datasets = [d for d in rows["dataset"].unique() if arrays.same_groups(d, folds.dataset)]
            same_dataset = rows["dataset"].is_in(datasets).to_numpy()
            mask |= same_id & same_dataset
            if (same_id & ~same_dataset).any():
                notes.append(
                    f"Some groups have the ids of those that trained {quoted(name)} but not their "
                    f"dataset, {quoted(folds.dataset)}. If they are the same groups, the "
                    "guarantee is void: read them with that --dataset."
                )
            continue
        source = str(calibrator.training.get("run_id", ""))
        groups = reader.query("source_groups", source=source)["group_id"]
        mask |= rows["group_id"].is_in(groups.implode()).to_numpy()
        if groups.is_empty():
            notes.append(
                f"The file of the calibrator {quoted(name)} does not say which groups trained it. "
                "The guarantee assumes that none of them certifies."
            )
    if not mask.any():
        return mask
    whole_groups = pl.col("trained").any().over("dataset", "group_id")
    return rows.with_columns(trained=mask).select(whole_groups).to_series().to_numpy()
