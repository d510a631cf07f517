"""What `judge` found, and what that rests on, in plain words."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.judge.pool import Scale
from selpred.analyses.judge.reading import HAS_LABEL, Judged
from selpred.errors import counted, listing, quoted
from selpred.inference.builder import cohort_name
from selpred.metrics.judges import CORRECTED_MEAN, CORRECTED_RATE, columns, corrected, halves
from selpred.notes import Note
from selpred.samples.reader import MACRO
from selpred.samples.rows import Rows

Row = Mapping[str, Any]

_RATE, _MEAN = CORRECTED_RATE.name, CORRECTED_MEAN.name


def _shown(row: Row, form: str) -> str:
    spread = "" if row["ci_low"] is None else f" [{row['ci_low']:{form}}, {row['ci_high']:{form}}]"
    return f"{row['estimate']:{form}}{spread}"


def labels_saved(whole: Rows) -> dict[str, int]:
    """For each corrected metric, how many more labels would be as precise without the judge."""
    saved = {}
    for name, scores in ((_RATE, corrected.PASSES), (_MEAN, corrected.RATINGS)):
        if whole.has(scores.judge) and (pool := scores.pool(whole)).labelled.any():
            n, fit = int(pool.labelled.sum()), pool.fit()
            worth = min(round(n * fit.worth), len(pool.labels)) if fit.has_interval else n
            saved[name] = max(worth - n, 0)
    return saved


def conclusions(
    judged: Judged,
    whole: Rows,
    rows: Sequence[Row],
    saved: Mapping[str, int],
    level: float,
    is_only: bool,
) -> list[str]:
    """On ratings, then on passes: the corrected figure, and a paragraph on the judge."""
    overall = {
        r["metric"]: r for r in rows if r["cohort_key"] is None and r["estimate"] is not None
    }
    name = judged.sample.run.name
    of, judge = ("", "The judge") if is_only else (f" of {name}", "Its judge")
    rates, ratings = list[str](), list[str]()
    if rate := overall.get(_RATE):
        rates.append(f"People would pass about {_shown(rate, '.1%')} of the answers{of} ({_RATE}).")
    if mean := overall.get(_MEAN):
        ratings.append(f"People would rate the answers{of} {_shown(mean, '.2f')} ({_MEAN}).")
    words = {
        "judge_rate": "passes {:.1%}" if rate else "passes {:.1%} of answers",
        "agreement": "agrees with people on {:.1%}",
    }
    if said := [words[key].format(overall[key]["estimate"]) for key in words if key in overall]:
        rates.append(f"{judge if rate or is_only else name} {' and '.join(said)}.")
    words = {
        "judge_mean": "rates them {:.2f}" if mean else "rates the answers {:.2f}",
        "spearman": "has a rank correlation of {:.2f}",
    }
    if said := [words[key].format(overall[key]["estimate"]) for key in words if key in overall]:
        subject = judge if mean or is_only else f"The judge of {name}"
        ratings.append(f"{subject} {' and '.join(said)}{' with people' * (len(said) > 1)}.")
    for sentences, row in ((rates, rate), (ratings, mean)):
        if row and row["ci_low"] is not None and row["metric"] in saved:
            sentences.append(_worth(row["n"], saved[row["metric"]]))
    if not judged.is_divided_here and "ppi" in overall and MACRO not in whole.frame.columns:
        rates += _check(whole, level)
    paragraphs: list[str] = []
    for sentences, row in ((ratings, mean), (rates, rate)):
        paragraphs += [Note("corrected", sentences.pop(0))] if row else []
        paragraphs += [" ".join(sentences)] if sentences else []
    wanted = [row for row in rows if row["metric"] in (_RATE, _MEAN) and not row["cohort_key"]]
    if not judged.frame["is_labelled"].any():
        run = shlex.quote(name)
        paragraphs.append(
            f"Nothing corrects {name} yet. `selpred sample {run} -n 100 -o labels.csv` picks "
            f"answers to label, and `selpred ingest labels.csv --kind labels` takes them back."
        )
    elif whys := [r for r in wanted if r["estimate"] is None and r["note"] != columns.NO_PASS]:
        paragraphs.append(f"There is no {whys[0]['metric']} for {name}: {whys[0]['note']}.")
    return paragraphs


def _worth(n: int, saved: int) -> str:
    if not saved:
        return f"The judge saved no labels: the {n:,} alone are as precise."
    return (
        f"The judge saved about {counted(saved, 'label')}: with it, {n:,} are worth {n + saved:,}."
    )


def _check(whole: Rows, level: float) -> Iterator[str]:
    """The share of the test split's own labels that pass."""
    passed = whole.column(columns.LABEL_PASSED)
    if (kept := columns.is_in(whole, columns.PART, halves.TEST) & np.isin(passed, (0, 1))).any():
        found = halves.proportion(passed[kept], columns.design_of(whole, kept, weighted=True))
        low, high = found.interval(level) or (None, None)
        share = _shown({"estimate": found.value, "ci_low": low, "ci_high": high}, ".1%")
        yield (
            f"As a check, people passed {share} of {counted(found.n, 'test answer')} with a "
            f"label, which no rate but {_RATE} uses."
        )


def warnings(rows: Sequence[Row]) -> Iterator[str]:
    places = {
        row["run"] + (f" in {cohort_name(row)}" if row["cohort_key"] else ""): seen
        for row in rows
        for _, seen in row["seen"]
    }
    if places:
        shown = listing((f"{place} ({seen})" for place, seen in places.items()), 3)
        yield Note(
            "few_errors",
            f"The judge shows few errors: {shown}. The intervals of ppi and rogan_gladen may cover "
            f"less than they state. Go by {_RATE}.",
        )


def run_notes(judged: Judged, seed: int, *, with_halves: bool) -> list[str]:
    frame, name, notes = judged.frame, judged.sample.run.name, []
    if with_halves and judged.is_divided_here:
        by_row = " (here, of row numbers)" if judged.sample.run.items_are_rows else ""
        notes.append(
            f"{quoted(name)} has no dev or test split. For rogan_gladen, ppi and ppi_tuned alone, "
            f"this call halved its groups by a hash of their ids{by_row} with seed {seed}. "
            "`selpred split` sets a permanent split."
        )
    if with_halves and (unsplit := frame["part"].null_count()):
        notes.append(
            f"Left out of {quoted(name)}, but for {_RATE}: {counted(unsplit, 'row')} with no "
            "split. `selpred split` gives them one."
        )
    if train := int((frame["part"] == "train").sum()):
        notes.append(f"Left out of {quoted(name)}: {counted(train, 'train row')}, kept for tuning.")
    verdicts, labels = (set(frame[column].drop_nulls().unique()) for column in ("verdict", "label"))
    if with_halves and verdicts and labels and verdicts.isdisjoint(labels):
        notes.append(
            f"No verdict of {quoted(name)} ({listing(sorted(verdicts))}) is spelled like any label "
            f"({listing(sorted(labels))}), so none agrees. If they mean the same, ingest them so."
        )
    if columns.LABEL_PASSED in frame.columns:
        notes += _on_ties(frame, name)
    if frame.filter("has_votes", pl.col("part").ne_missing("train"))["weight"].n_unique() > 1:
        notes.append("Each label is weighted by 1/inclusion_prob.")
    return notes


def _on_ties(frame: pl.DataFrame, name: str) -> Iterator[str]:
    passed = pl.col(columns.LABEL_PASSED)
    counts = frame.select(settled=((passed != 0.5) & ~HAS_LABEL).sum(), even=(passed == 0.5).sum())
    settled, even = counts.row(0)
    if settled:
        yield (
            f"Each vote is made a pass or a fail first, which settles {counted(settled, 'answer')} "
            f"of {quoted(name)} whose labels tie."
        )
    if even:
        yield (
            f"On {counted(even, 'answer')} of {quoted(name)}, as many votes pass as fail. That is "
            f"half a pass in {_RATE}, and no label in the other rates."
        )


def assumptions(scale: Scale, level: float, representatives: bool) -> list[str]:
    notes = []
    if scale.passes:
        notes.append(
            f"A pass is {' or '.join(map(quoted, scale.passes))}. {_RATE} is of all answers; other "
            "rates leave out those whose verdict is UNKNOWN or missing. agreement and kappa use "
            "the categories as they are."
        )
    if scale.ratings:
        notes.append("People's rating of an answer is the mean of its votes.")
    if representatives:
        notes.append("Each group is represented by one row: its first item by id, at repeat 0.")
    of_halves = (
        " rogan_gladen and the two ppi also assume that dev and test are samples of the same "
        "answers, on which the judge errs alike."
    )
    return [
        *notes,
        f"{level * 100:g}% intervals, not adjusted for the number of cohorts. They assume that "
        "groups are independent, and that labels are missing at random or as inclusion_prob "
        f"says.{of_halves * bool(scale.passes)}",
    ]
