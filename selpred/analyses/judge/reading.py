"""A judge's verdicts beside the human labels, with the part that each row plays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from selpred.analyses.judge import pool
from selpred.errors import SelpredError, UsageError, counted, quoted
from selpred.metrics.judges.halves import DEV, TEST
from selpred.model import SPLITS
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.rows import Population
from selpred.samples.selection import Arm, Selection
from selpred.stats.decisions.splitting import assign

HAS_VERDICT = pl.col("verdict").is_not_null()
HAS_LABEL = pl.col("label").is_not_null()
# Ids are hashed so many at a time, since each is a Python object meanwhile.
_LOT = 100_000


class Stored(NamedTuple):
    """What the store holds of a judge's run."""

    sample: Sample
    labels: pool.Labels
    # The whole run decides, so that --where can't turn a real split into a drawn one.
    has_halves: bool


@dataclass(frozen=True)
class Judged:
    """The frame has the columns of `metrics.judges.columns`, and is_labelled and has_votes."""

    # For its counts and notes alone.
    sample: Sample
    # In canonical order, with the groups' numbers in place of the ids.
    frame: pl.DataFrame
    # row_index, annotator and label: each annotator's standing vote, in the whole run.
    votes: pl.DataFrame
    # The run has no dev or test rows, so its groups were divided by hash.
    is_divided_here: bool
    # Rows that gave way to their group's representative.
    set_aside: int


def read(reader: SampleReader, arm: Arm, selection: Selection) -> Stored:
    if arm.signal is not None:
        raise UsageError(
            f"judge uses no signal, but was given {quoted(str(arm))}.",
            "`selpred evaluate` and `selpred threshold` say which verdicts to trust.",
        )
    # First, so that their queries do not need their room beside the sample.
    labels = pool.Labels.of(reader, arm.run)
    splits = reader.query("run_splits", run=reader.columns(arm.run).run.run_id)["split"]
    sample = reader.read(arm, selection, pool.FIELDS, with_signals=False)
    return Stored(sample, labels, not {DEV, TEST}.isdisjoint(splits))


def prepared(stored: Stored, scale: pool.Scale, representatives: bool, seed: int) -> Judged:
    labels = stored.labels
    sample = pool.with_labels(stored.sample, labels, scale)
    category, notes = pl.Enum(scale.known), list(sample.notes)
    part = sample.frame["split"] if stored.has_halves else _halves(sample.frame, seed)
    frame = (
        sample.frame.hstack(labels.answers(sample).drop("inclusion_prob"))
        .with_columns(row_index=pl.Series(sample.stored_at).cast(labels.votes["row_index"].dtype))
        .with_columns(
            verdict=pl.col("prediction").cast(category),
            label=pl.col("label").cast(pl.String).cast(category),
            has_votes=pl.col("row_index").is_in(labels.votes["row_index"].implode()),
            part=part.cast(pl.Enum(SPLITS)),
            is_halved=not stored.has_halves,
        )
        .drop("prediction", "correct", "loss")
    )
    if representatives:
        frame = _representatives(frame, notes)
    frame = Population.ordered(frame, items_are_rows=False).frame.drop("item", "group_id")
    votes = labels.votes.with_columns(pl.col("label").cast(pl.String).cast(category))
    set_aside = sample.frame.height - frame.height
    sample = replace(sample, frame=sample.frame["status", "split"], as_read=None, notes=(*notes,))
    return Judged(sample, frame, votes, not stored.has_halves, set_aside)


def _halves(frame: pl.DataFrame, seed: int) -> pl.Series:
    """The splits that `selpred split --shares 0,50,50` would give."""
    ids = (part.to_series().cast(pl.Binary) for part in frame[["group_id"]].iter_slices(_LOT))
    halves = np.concatenate([assign(part.to_numpy(), (1, 1), str(seed)) for part in ids])
    return frame["split"].fill_null(pl.Series([DEV, TEST]).gather(halves))


def _representatives(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Each group's first item at repeat 0. Ids alone decide, so it may be an unusable row."""
    chosen = frame.filter(pl.col("repeat") == 0).filter(pl.col("group_id").is_first_distinct())
    if chosen.is_empty():
        raise SelpredError(
            "--representatives takes rows at repeat 0, and there are none.",
            "Leave the flag out: the intervals allow for groups without it.",
        )
    if lacking := frame["group_id"].n_unique() - chosen.height:
        notes.append(f"Left out: {counted(lacking, 'group')} with no row at repeat 0.")
    return chosen
