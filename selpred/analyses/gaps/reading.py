"""Reading a run, its baseline and its stress grid."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.samples import filters, pairing, signals
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader, tag_column
from selpred.samples.selection import Arm, Selection

_FORMEX_COHORT, _FORMEX_PREDICTION = "gold_variant_id", "pred_semantic_type"
_HEADLINE = "headline"
_CLEAN = "(clean)"
_FALSE = ["false", "f", "no", "n", "0"]
_TRUE = ["true", "t", "yes", "y", "1"]


def cohort_keys(reader: SampleReader, arm: Arm, by: tuple[str, ...]) -> tuple[str, ...]:
    tags = reader.columns(arm.run).tags
    if not by and _FORMEX_COHORT not in tags:
        choices = listing([*tags, *filters.COHORT_FIELDS], 30)
        raise UsageError("gaps needs the tag of its cohorts.", f"--by takes: {choices}.")
    return by or (_FORMEX_COHORT,)


def _read(
    reader: SampleReader, arm: Arm, selection: Selection, optional: tuple[str, ...]
) -> Sample:
    """A sample without signals, with those of the `optional` cohort keys that the run has."""
    columns = reader.columns(arm.run)
    by = [*selection.by, *(key for key in optional if filters.has_cohorts(columns, key))]
    chosen = replace(selection, loss="zero_one", by=tuple(dict.fromkeys(by)))
    fields = [*pairing.FIELDS, "prediction", "row_index AS position"]
    sample = reader.read(Arm(arm.run), chosen, fields, with_signals=False)
    return replace(sample, notes=sample.label_notes)


def run(reader: SampleReader, arm: Arm, selection: Selection) -> Sample:
    """The frame has `prediction` and `headline` too."""
    sample = _read(reader, arm, selection, (_FORMEX_PREDICTION,))
    frame, columns = sample.frame, reader.columns(arm.run)
    headline = pl.lit(None, pl.Float64)
    if columns.signal(_HEADLINE):
        n_rows = frame.height + sample.filtered_out
        scores = reader.signal(arm.run, _HEADLINE, n_rows).values
        headline = pl.lit(pl.Series(scores[frame["position"].to_numpy()], nan_to_null=True))
    if tag_column(_FORMEX_PREDICTION) in frame:
        frame = frame.with_columns(prediction=tag_column(_FORMEX_PREDICTION))
    return replace(sample, frame=frame.with_columns(headline=headline).drop("position"))


def baseline(reader: SampleReader, arm: Arm, selection: Selection, main: Sample) -> Sample:
    """Where its items are the run's, it is cut to the rows that the run's filters kept."""
    columns = reader.columns(arm.run)
    if columns.run.dataset != main.run.dataset:
        sample = _read(reader, arm, selection, ())
        return replace(sample, frame=sample.frame.drop("position", "prediction"))
    # With the split, reading dev rows does not count as a read of the baseline's test rows.
    sample = _read(
        reader, arm, replace(_unfiltered(selection), split=selection.split), selection.by
    )
    frame = sample.frame.drop("position", "prediction")
    return _following(sample, frame, main, selection.by, ["item", "repeat"])


def _unfiltered(selection: Selection) -> Selection:
    return Selection(answered_only=selection.answered_only)


def stress(reader: SampleReader, arm: Arm, selection: Selection, main: Sample) -> Sample:
    """Applicable rows only, with `item` the case and `clean` marking the reference rows."""
    sample = _read(reader, arm, _unfiltered(selection), (*selection.by, "dimension", "applicable"))
    frame, by_row = sample.frame, sample.run.items_are_rows or main.run.items_are_rows
    if "case_id" in reader.columns(arm.run).tags:
        cases = reader.cohorts(arm.run, "case_id", frame.height)
        frame = frame.with_columns(item=cases.gather(frame["position"]).fill_null(frame["item"]))
        by_row = main.run.items_are_rows
    if by_row and sample.run.dataset != main.run.dataset:
        # A row number of one file must not pass for an id of the other.
        frame = frame.with_columns(item="stress row " + pl.col("item"))
    if tag_column("applicable") in frame:
        frame = frame.filter(_applicable(sample, frame[tag_column("applicable")]))
    dimension = pl.col(tag_column("dimension"))
    clean = dimension.eq_missing(_CLEAN) if tag_column("dimension") in frame else pl.lit(False)
    frame = frame.with_columns(clean=clean).drop("position", "prediction", *pairing.FIELDS)
    sample = _following(sample, frame, main, selection.by, ["item"])
    if sample.frame.filter(IS_ANSWERED & ~pl.col("clean")).is_empty():
        raise SelpredError(
            f"{signals.described(sample.run)} has no scored, applicable, perturbed row to use.",
            f"Its reference rows have the dimension {_CLEAN}; all others are perturbed.",
        )
    return sample


def _applicable(sample: Sample, flags: pl.Series) -> pl.Series:
    words = flags.str.to_lowercase()
    if len(unknown := flags.filter(~words.is_in([*_TRUE, *_FALSE]))):
        raise SelpredError(
            f"{signals.described(sample.run)}: applicable is neither true nor false on "
            f"{counted(len(unknown), 'row')}, such as {quoted(unknown.min())}.",
            "Write TRUE or FALSE.",
        )
    return ~words.is_in(_FALSE).fill_null(False)


def _following(
    sample: Sample, frame: pl.DataFrame, main: Sample, by: tuple[str, ...], key: list[str]
) -> Sample:
    """A case that the run has is in the run's cohort, so that both sides mean the same rows."""
    tags = list(map(tag_column, by))
    theirs = main.frame.sort("repeat").unique(key, keep="first").select(*key, *tags)
    theirs = theirs.rename({tag: f"run {tag}" for tag in tags}).with_columns(in_run=True)
    joined = frame.join(
        theirs, on=key, how="inner" if main.filtered_out else "left", maintain_order="left"
    )
    lacking = [name for name, tag in zip(by, tags, strict=True) if tag not in frame]
    if lacking and not joined["in_run"].any():
        raise SelpredError(
            f"{signals.described(sample.run)} has no tag {quoted(lacking[0])}, and no item of "
            f"{quoted(main.run.name)} to take it from.",
            "Give it the tag, or the same ids.",
        )
    if lacking:
        joined = joined.filter("in_run")
    joined = joined.with_columns(
        pl.when("in_run").then(f"run {tag}").otherwise(tag if tag in frame else None).alias(tag)
        for tag in tags
    ).drop("in_run", *(f"run {tag}" for tag in tags))
    left_out = sample.filtered_out + sample.frame.height - joined.height
    return replace(sample, frame=joined, filtered_out=left_out)
