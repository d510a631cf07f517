"""`slices`: failing cohorts, found on half of the groups and confirmed on the other half."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.slices.view import VIEW
from selpred.arguments import check_count
from selpred.errors import SelpredError, UsageError, counted, listing
from selpred.inference import intervals, multiplicity
from selpred.inference.builder import ESTIMATES, ResultBuilder
from selpred.inference.differences import is_significant
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import LOWER, Metric, mean
from selpred.metrics.registry import MetricChoice
from selpred.result import Findings
from selpred.samples import filters, partition, signals
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader, tag_column
from selpred.samples.rows import Population, Ranker, Rows
from selpred.samples.selection import Arm, Selection
from selpred.stats import slicing
from selpred.stats.cells import Floats, Integers
from selpred.store.connection import identifier, literal

Row = dict[str, Any]

SLICES = ESTIMATES | pl.Schema(
    {
        **dict.fromkeys(("rest_estimate", "search_estimate", "p_value", "p_adjusted"), pl.Float64),
        **dict.fromkeys(("test", "where"), pl.String),
    }
)
_OVERCONFIDENCE = mean("overconfidence", LOWER, lambda rows: rows.signal - rows.correct)
# A tag that restates the grade would only find that wrong answers are wrong.
_GRADE_NAME = re.compile(r"(^|[_.])(correct|outcome)$")
_JOINT = " & "


@dataclass(frozen=True)
class _Half:
    rows: Rows
    tags: list[Integers]

    def values(self, metric: Metric) -> Floats:
        return self.rows.signal - self.rows.correct if metric is _OVERCONFIDENCE else self.rows.loss


@dataclass(frozen=True)
class Options:
    min_support: int

    def __post_init__(self) -> None:
        check_count("--min-support", self.min_support, least=1)


def slices(request: Request[Options]) -> Findings:
    reader, arm, selection = request.reader, request.only_arm("slices"), request.selection
    resampling, min_support = request.resampling, request.options.min_support
    builder = ResultBuilder()
    # The search crosses its tags anyway.
    keys = (part for key in selection.by for part in filters.crossed(reader.columns(arm.run), key))
    by = tuple(dict.fromkeys(keys)) or _default_keys(reader, arm, builder.notes)
    selection = replace(selection, by=by)
    sample, ranker = _read(reader, arm, selection, builder.notes)
    reader.release()
    population = Population.ordered(sample.frame.filter(IS_ANSWERED), sample.run.items_are_rows)
    builder.read(sample)
    builder.used(population)
    metrics = [MetricChoice().get("risk"), *([_OVERCONFIDENCE] if ranker else [])]
    columns = [population.frame[tag_column(key)] for key in selection.by]
    labels = [column.drop_nulls().unique().sort() for column in columns]
    # Code 0 is for the untagged.
    codes = [
        (column.cast(pl.Enum(names)).to_physical().cast(pl.Int32) + 1).fill_null(0).to_numpy()
        for column, names in zip(columns, labels, strict=True)
    ]
    is_held_out = partition.drawn(population, sample.run, resampling.seed) >= 0.5
    first, second = (
        _Half(Rows(population.frame.filter(part), ranker), [tag[part] for tag in codes])
        for part in (~is_held_out, is_held_out)
    )
    measures = [first.values(metric) for metric in metrics]
    search = slicing.search(first.tags, measures, first.rows.groups, min_support)
    finds = [(m, s) for m, found in zip(metrics, search.finds, strict=True) for s in found]
    tested = list(_tested(finds, first, second))
    confirmed = []
    multiplicity.adjust([row for _, _, row in tested])
    for metric, chosen, row in tested:
        if is_significant(row["p_adjusted"], resampling.level):
            named = [
                (selection.by[tag], labels[tag][code - 1] if code else None) for tag, code in chosen
            ]
            row |= {"run": arm.run, **_labels(named)}
            confirmed.append((metric, chosen, row))
    rows = list(_estimated(confirmed, second, population.n_groups, resampling))
    rows.sort(key=lambda row: (row["metric"] != "risk", row["p_value"]))
    counts = {
        "search_rows": first.rows.frame.height,
        "held_out_rows": second.rows.frame.height,
        "searched": search.searched,
        "candidates": len(tested),
        "confirmed": len(rows),
    }
    builder.notes.append(
        f"Searched {listing(selection.by)} on {counts['search_rows']:,} answers. Estimates and "
        f"tests use the {counts['held_out_rows']:,} of the other groups, with Holm's correction: "
        f"the chance of any false find is about {1 - resampling.level:g} at most."
    )
    parameters = {
        "runs": [str(arm)],
        **selection.parameters(),
        "min_support": int(min_support),
        **resampling.parameters(),
    }
    failures = [_sentence(row) for row in rows]
    if not search.searched:
        failures = [f"no slice could be searched: none has {min_support} answers in 3 groups."]
    return builder.findings(
        "slices",
        pl.DataFrame(rows, SLICES),
        parameters,
        seed=resampling.seed,
        counts={"slices": counts},
        conclusions=_conclusions(rows, counts),
        failures=failures,
    )


def _default_keys(reader: SampleReader, arm: Arm, notes: list[str]) -> tuple[str, ...]:
    tags = reader.columns(arm.run).tags
    if grades := [tag for tag in tags if _GRADE_NAME.search(tag)]:
        notes.append(f"Not searched, because they look like grades: {listing(grades)}.")
    return tuple(tag for tag in tags if tag not in grades) or ("truth",)


def _read(
    reader: SampleReader, arm: Arm, selection: Selection, notes: list[str]
) -> tuple[Sample, Ranker | None]:
    """The sample, and its signal if that is a stated confidence."""
    is_named = bool(arm.signal or selection.signal)
    try:
        sample = reader.read(arm, selection if is_named else replace(selection, nulls="last"))
    except signals.UnusableSignalError as error:
        raise SelpredError(error.cause, error.leaving_out) from None
    run = signals.described(sample.run)
    if not sample.counts()["answered"]:
        raise SelpredError(f"{run} has no scored answer.", "Slices need answers and their truths.")
    if not sample.frame.select(pl.any_horizontal(pl.col("^tag:.*$").is_not_null()).any()).item():
        raise SelpredError(
            f"{run} has no tag to search.", "Add some with `selpred tag`, or name one with --by."
        )
    ranker, *others = Ranker.all_of(sample)
    if others:
        raise UsageError("slices takes one signal.", sample.signal_choices)
    if ranker and ranker.is_probability and Rows(sample.frame).knows_correct:
        return sample, ranker
    needs = "a signal within [0, 1] on every answer, and answers that are right or wrong"
    if is_named:
        raise SelpredError(f"{run}: overconfidence needs {needs}.", "Leave the signal out.")
    notes.append(f"Only risk was searched: overconfidence needs {needs}.")
    return replace(sample, notes=sample.label_notes), None


def _tested(
    finds: Sequence[tuple[Metric, slicing.Slice]], first: _Half, second: _Half
) -> Iterator[tuple[Metric, slicing.Slice, Row]]:
    for metric, chosen in finds:
        found = float(first.values(metric)[slicing.members(first.tags, chosen)].mean())
        values, inside = second.values(metric), slicing.members(second.tags, chosen)
        test = slicing.higher_than_rest(values, inside, second.rows.groups)
        # Being less underconfident than the rest is no failure.
        if np.isnan(test.p_value) or (metric is _OVERCONFIDENCE and found <= 0):
            continue
        is_harmless = metric is _OVERCONFIDENCE and values[inside].mean() <= 0
        row = {
            "metric": metric.name,
            "rest_estimate": float(values[~inside].mean()),
            "search_estimate": found,
            "p_value": 1.0 if is_harmless else test.p_value,
            "test": test.method,
        }
        yield metric, chosen, row


def _labels(named: Sequence[tuple[str, str | None]]) -> Row:
    tests = [
        f"{identifier(key)} {'IS NULL' if value is None else f'= {literal(value)}'}"
        for key, value in named
    ]
    values = ["(none)" if value is None else value for _, value in named]
    return {
        "cohort_key": _JOINT.join(key for key, _ in named),
        "cohort_value": named[0][1] if len(named) == 1 else _JOINT.join(values),
        "where": " AND ".join(tests),
    }


def _estimated(
    confirmed: Sequence[tuple[Metric, slicing.Slice, Row]],
    half: _Half,
    n_groups: int,
    resampling: Resampling,
) -> Iterator[Row]:
    frame, ranker = half.rows.frame, half.rows.ranker
    jobs = [
        Job(Rows(frame.filter(slicing.members(half.tags, chosen)), ranker), [metric])
        for metric, chosen, _ in confirmed
    ]
    results = estimate(jobs, n_groups, resampling, description="slices", resample_proportions=False)
    for (_, _, row), (found,) in zip(confirmed, results, strict=True):
        yield intervals.row_of(found, resampling) | row


def _sentence(row: Row) -> str:
    return (
        f"Where {row['where']}, {row['metric']} is {row['estimate']:.3g}, against "
        f"{row['rest_estimate']:.3g} elsewhere (adjusted p {row['p_adjusted']:.2g})."
    )


def _conclusions(rows: Sequence[Row], counts: dict[str, int]) -> list[str]:
    work = (
        f"{counted(counts['searched'], 'slice')} searched, "
        f"{counted(counts['candidates'], 'lead')} tested on held-out groups"
    )
    if not rows:
        return [f"No failing slice was confirmed ({work}). A small or mild one may still exist."]
    return [f"{counted(len(rows), 'find')} confirmed ({work}).", _sentence(rows[0])]


ANALYSIS = Analysis(Options, slices, VIEW)
