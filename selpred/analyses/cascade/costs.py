"""What an answer of each model costs: one number, or a measure that its run recorded."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import polars as pl

from selpred import roles
from selpred.errors import SelpredError, UsageError, counted, listing, quoted, suggestion
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.signal_roles import is_measure
from selpred.samples.signals import described

Given = Mapping[str, float | str] | Sequence[str] | str
# A number, or the name of a measure.
Cost = float | str


def by_run(given: Given, runs: Sequence[str]) -> dict[str, Cost]:
    """Read --cost. A measure's name alone is for each run that has no cost of its own.

    >>> by_run(["small=0.5", "usd"], ["small", "large"])
    {'small': 0.5, 'large': 'usd'}
    """
    example = " ".join(roles.flag("--cost", f"{r}={c}") for r, c in zip(runs, (1, 20), strict=True))
    remedy = f"Give a cost per answer for each run, as in {example}, or a measure's name."
    found: dict[str, Cost] = {}
    for name, value in _pairs(given):
        # A file's run is named after its stem.
        run = name if name in runs else PurePath(name.removesuffix(".gz")).stem
        if name and run not in runs:
            hint = suggestion(name, runs, "The runs")
            raise UsageError(f"--cost names {quoted(name)}, which is neither run.", hint)
        cost = _cost(value)
        if not name and not isinstance(cost, str):
            raise UsageError(f"--cost {value} does not say whose cost it is.", remedy)
        if found.setdefault(run, cost) != cost:
            raise UsageError(f"--cost is given twice for {quoted(run or runs[0])}.", remedy)
    if "" not in found and (lacking := [quoted(run) for run in runs if run not in found]):
        raise UsageError(f"there is no --cost for {listing(lacking)}.", remedy)
    return {run: found[run if run in found else ""] for run in runs}


def _pairs(given: object) -> list[tuple[str, object]]:
    if isinstance(given, Mapping):
        return [(str(name), value) for name, value in given.items()]
    texts = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [str(text).rpartition("=")[::2] for text in texts]


def _cost(value: object) -> Cost:
    text = str(value).strip()
    try:
        number = float(text)
    except ValueError:
        if isinstance(value, str) and text:
            return text
        number = math.nan
    if not 0 <= number < math.inf:
        raise UsageError(
            f"the cost {quoted(value)} is not a number from 0 up.", "For example: 0.002."
        )
    return number


def of_rows(reader: SampleReader, sample: Sample, cost: Cost) -> pl.Series:
    """For a sample as it was read; null where a row has none."""
    frame, columns = sample.frame, reader.columns(sample.run.name)
    if not isinstance(cost, str):
        return pl.repeat(cost, frame.height, dtype=pl.Float64, eager=True)
    if columns.signal(columns.spelling(cost)) is None:
        measures = [name for name in columns.signals if is_measure(columns, name)]
        raise SelpredError(
            f"--cost {quoted(cost)} is not a number or a measure of {described(sample.run)}.",
            suggestion(cost, measures, "Its measures")
            if measures
            else f"Give a number, as in {roles.flag('--cost', f'{sample.run.name}=1')}.",
        )
    return reader.values(sample, cost)


def check(rows: pl.DataFrame, column: str, sample: Sample, cost: Cost) -> None:
    """A missing cost is never taken for 0."""
    faulty = rows.filter(~(pl.col(column) >= 0).fill_null(False))
    if faulty.height:
        mean = rows.filter(pl.col(column) >= 0)[column].to_numpy()
        flag = roles.flag("--cost", f"{sample.run.name}={mean.mean() if len(mean) else 1:.4g}")
        raise SelpredError(
            f"{described(sample.run)}: the cost {quoted(cost)} is missing or negative on "
            f"{counted(faulty.height, 'row')}, such as item {quoted(faulty['item'].min())}.",
            f"Fill it in, or give one cost for all of that run's answers, such as {flag}.",
        )
