"""A judge's verdicts beside the human labels, with the part that each row plays."""

from __future__ import annotations

from dataclasses import dataclass, replace

import polars as pl

from selpred.errors import SelpredError, UsageError, counted, quoted
from selpred.samples import signals
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm, Selection
from selpred.stats.decisions.splitting import assign

DEV, TEST = "dev", "test"
HAS_VERDICT = pl.col("verdict").is_not_null()
HAS_LABEL = pl.col("label").is_not_null()


@dataclass(frozen=True)
class Judged:
    """The frame has verdict, is_unknown, label, resolution, weight and `part` too.

    `part` is the row's split, or the half that it was given for this call.
    """

    sample: Sample
    frame: pl.DataFrame
    # row_index, annotator and label: each annotator's standing vote on the frame's rows.
    votes: pl.DataFrame
    # The run has no dev or test rows, so its groups were divided by hash.
    is_divided_here: bool
    # Rows that gave way to their group's representative.
    set_aside: int


def read(
    reader: SampleReader, arm: Arm, selection: Selection, *, representatives: bool, seed: int
) -> Judged:
    run = reader.columns(arm.run).run
    if arm.signal is not None:
        raise UsageError(
            f"judge uses no signal, but was given {quoted(str(arm))}.",
            "`selpred evaluate` and `selpred threshold` say which verdicts to trust.",
        )
    if (answers := reader.answers(run)) is None:
        raise SelpredError(
            f"{signals.described(run)} holds no judge's verdicts.",
            "Ingest them from a column named judge, or name theirs with --map judge=COL.",
        )
    sample = reader.read(arm, selection, ["prediction AS verdict"], with_signals=False)
    key = {"dataset": run.dataset_id, "answers": answers}
    frame = sample.frame.hstack(reader.aligned(sample, "judged_labels", **key))
    notes: list[str] = []
    # The whole run decides, so that --where can't turn a real split into a drawn one.
    is_divided_here = {DEV, TEST}.isdisjoint(reader.query("run_splits", run=run.run_id)["split"])
    frame = frame.with_columns(part=_halves(frame, seed) if is_divided_here else pl.col("split"))
    if representatives:
        frame = _representatives(frame, notes)
    stated = frame.filter(HAS_LABEL)["inclusion_prob"]
    if 0 < stated.null_count() < len(stated):
        notes.append(
            f"In {quoted(run.name)}, {counted(stated.null_count(), 'labelled answer')} with no "
            f"inclusion_prob count as certain to be labelled, beside {stated.count():,} with one. "
            "If they were sampled too, the weights are wrong."
        )
    frame = frame.with_columns(weight=1 / pl.col("inclusion_prob").fill_null(1.0))
    votes = reader.query("judged_votes", run=run.run_id, **key).join(
        frame, on="row_index", how="semi", maintain_order="left"
    )
    set_aside = sample.frame.height - frame.height
    return Judged(replace(sample, notes=tuple(notes)), frame, votes, is_divided_here, set_aside)


def _halves(frame: pl.DataFrame, seed: int) -> pl.Series:
    """The splits that `selpred split --shares 0,50,50` would give."""
    halves = assign(frame["group_id"].cast(pl.Binary).to_numpy(), (1, 1), str(seed))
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
