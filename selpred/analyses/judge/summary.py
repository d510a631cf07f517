"""What `judge` found, and what that rests on, in plain words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from selpred.analyses.judge import rates
from selpred.analyses.judge.reading import DEV, HAS_LABEL, TEST, Judged
from selpred.errors import counted, listing, quoted

Row = Mapping[str, Any]


def _percent(row: Row) -> str:
    spread = "" if row["ci_low"] is None else f" [{row['ci_low']:.1%}, {row['ci_high']:.1%}]"
    return f"{row['estimate']:.1%}{spread}"


def conclusions(
    judged: Judged, rows: Sequence[Row], passes: Sequence[str], check: Row | None, *, is_only: bool
) -> list[str]:
    """`check` is the pass rate of the test split's own labels."""
    overall = {row["metric"]: row for row in rows if row["cohort_key"] is None}
    name = judged.sample.run.name
    raw, agreement, tuned = (overall[key] for key in (rates.RAW, "agreement", "ppi_tuned"))
    parts = []
    if raw["estimate"] is not None:
        parts.append(f"passes {raw['estimate']:.1%} of answers")
    if agreement["estimate"] is not None:
        parts.append(f"agrees with people on {agreement['estimate']:.1%}")
    sentences = [f"{'The judge' if is_only else name} {' and '.join(parts)}."] if parts else []
    if tuned["estimate"] is not None:
        sentences.append(f"People would pass about {_percent(tuned)} (ppi_tuned).")
    elif not judged.frame["resolution"].count():
        sentences.append(
            f"Nothing corrects {name} yet: add human labels with "
            f"`selpred ingest FILE --kind labels --run {name}`."
        )
    elif passes:
        sentences.append(f"There is no corrected rate for {name}: {tuned['note']}.")
    if check is not None:
        sentences.append(
            f"As a check, people passed {_percent(check)} of {counted(check['n'], 'test answer')} "
            "with a label, which no rate above uses."
        )
    return [" ".join(sentences)] if sentences else []


def run_notes(judged: Judged, seed: int) -> list[str]:
    frame, name, notes = judged.frame, judged.sample.run.name, []
    if judged.is_divided_here:
        by_row = " (here, of row numbers)" if judged.sample.run.items_are_rows else ""
        notes.append(
            f"{quoted(name)} has no dev or test split. For the corrected rates alone, this call "
            f"halved its groups by a hash of their ids{by_row} with seed {seed}; the other figures "
            "use both halves. `selpred split` sets a split for good."
        )
    if unsplit := frame["part"].null_count():
        notes.append(
            f"Left out of {quoted(name)}: {counted(unsplit, 'row')} with no split. "
            "`selpred split` gives them one."
        )
    if train := int((frame["part"] == "train").sum()):
        notes.append(f"Left out of {quoted(name)}: {counted(train, 'train row')}, kept for tuning.")
    verdicts, labels = (set(frame[column].drop_nulls()) for column in ("verdict", "label"))
    if verdicts and labels and verdicts.isdisjoint(labels):
        notes.append(
            f"No verdict of {quoted(name)} ({listing(sorted(verdicts))}) is spelled like any label "
            f"({listing(sorted(labels))}), so none agrees. If they mean the same, ingest them so."
        )
    if frame.filter(HAS_LABEL, pl.col("part").is_in([DEV, TEST]))["weight"].n_unique() > 1:
        notes.append("Each label is weighted by 1/inclusion_prob.")
    return notes


def assumptions(passes: Sequence[str], level: float, *, representatives: bool) -> list[str]:
    notes = []
    if passes:
        notes.append(
            f"A pass is {' or '.join(map(quoted, passes))}. Rates leave out the answers whose "
            "verdict is UNKNOWN or missing; agreement and kappa use the categories as they are."
        )
    if representatives:
        notes.append("Each group is represented by one row: its first item by id, at repeat 0.")
    return [
        *notes,
        f"{level * 100:g}% intervals, not adjusted for the number of cohorts. They assume that "
        "groups are independent, that dev and test are representative samples of the same "
        "answers, that labels are missing at random or as inclusion_prob says, and that the judge "
        "errs at the same rates on both.",
    ]
