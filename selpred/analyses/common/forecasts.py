"""What `evaluate` and `compare` add for forecasts: each row's scores, and what to say of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from selpred.errors import counted, listing, quoted
from selpred.inference import multiplicity
from selpred.inference.builder import cohort_name, joined
from selpred.inference.differences import is_significant
from selpred.metrics import forecasts
from selpred.model import QUANTILE_LOSS
from selpred.notes import Note
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader
from selpred.samples.rows import Population, Rows
from selpred.stats.cells import Floats
from selpred.stats.decisions.splitting import unit_hash
from selpred.stats.forecasts import forecast_scores, pit
from selpred.stats.forecasts.quantile_scores import LEVEL_DECIMALS, central_levels

COVERAGE = "interval_coverage"

_DRAWS_AT_ONCE = 2_000_000
_HISTOGRAM_BINS = 10
# An ensemble's own shortfall in coverage is worth a note from this size.
_NOTABLE_SHORTFALL = 0.005

Row = dict[str, Any]


def with_scores(reader: SampleReader, sample: Sample, interval: float) -> Sample:
    """A sample of forecasts, as it was read, with the columns that their metrics need."""
    is_quantiles = sample.run.default_loss == QUANTILE_LOSS
    run = sample.run.run_id
    scores = reader.query("quantile_scores" if is_quantiles else "forecast_scores", run=run)
    if interval != forecast_scores.STORED_LEVEL and is_quantiles:
        tails = [round((1 + side * interval) / 2, LEVEL_DECIMALS) for side in (-1, 1)]
        ends = reader.query("quantile_ends", run=run, low=tails[0], high=tails[1])
        scores = scores.with_columns(ends)
    elif interval != forecast_scores.STORED_LEVEL:
        low, high = _central_interval(reader, run, scores, interval)
        scores = scores.with_columns(
            low=pl.Series(low, nan_to_null=True), high=pl.Series(high, nan_to_null=True)
        )
    scores = scores.with_columns(
        width=pl.col("high") - pl.col("low"),
        covered=pl.when(pl.all_horizontal(pl.col("low", "high").is_not_null()))
        .then(pl.col("outcome").is_between("low", "high"))
        .cast(pl.Float64),
    ).drop("mean", "sd", "low", "high", "outcome", strict=False)
    assert sample.stored_at is not None
    sample = replace(sample, frame=sample.frame.hstack(scores[sample.stored_at]))
    counts = _counts(sample)
    notes = (*sample.notes, *_notes(sample, counts, interval))
    if is_quantiles and sample.frame.filter(IS_ANSWERED)["width"].has_nulls():
        notes = (*notes, _lacking_ends(reader, sample, interval))
    return replace(sample, notes=notes, forecast_counts=counts)


def _lacking_ends(reader: SampleReader, sample: Sample, interval: float) -> str:
    sets = [own for (own,) in reader.query("quantile_levels", run=sample.run.run_id).rows() if own]
    shared = set.intersection(*(set(central_levels(np.array(levels))) for levels in sets))
    lacking = sample.frame.filter(IS_ANSWERED)["width"].null_count()
    others = listing([f"{level:g}" for level in sorted(shared)], 12)
    return (
        f"In {quoted(sample.run.name)}, the ends of the {interval * 100:g}% interval are not among "
        f"the quantiles of {counted(lacking, 'forecast')}, which so have no coverage or sharpness."
        + (f" All have them for --interval {others}." if shared else "")
    )


def _central_interval(
    reader: SampleReader, run_id: int, scores: pl.DataFrame, level: float
) -> tuple[Floats, Floats]:
    mean, sd = scores["mean"].to_numpy(), scores["sd"].to_numpy()
    low, high = forecast_scores.gaussian_central_interval(mean, sd, level)
    sizes = scores["n_draws"].fill_null(0).to_numpy().astype(np.int64)
    step = max(_DRAWS_AT_ONCE // max(int(sizes.max()), 1), 1)
    for first in range(0, len(sizes) if sizes.any() else 0, step):
        rows = slice(first, first + step)
        lists = reader.query("forecast_draws", run=run_id, first=first, stop=first + step)["draws"]
        draws = lists.to_arrow().flatten().to_numpy()
        ends = forecast_scores.ensemble_central_interval(draws, sizes[rows], level)
        low[rows], high[rows] = np.where(sizes[rows] > 0, ends, (low[rows], high[rows]))
    return low, high


def _counts(sample: Sample) -> dict[str, int]:
    """The degenerate forecasts among the scored ones, and those that are not held out."""
    scored = sample.frame.filter(IS_ANSWERED)
    found = {"no_spread": 0, "dropped_draws": 0}
    if "nll" in scored:
        found["no_spread"] = scored["nll"].null_count()
        found["dropped_draws"] = int(sample.frame["dropped_draws"].sum())
    for split in ("train", "dev"):
        groups = scored.filter(pl.col("split") == split)["group_id"]
        found |= {f"{split}_rows": len(groups), f"{split}_groups": groups.n_unique()}
    return found


def _notes(sample: Sample, found: dict[str, int], interval: float) -> list[str]:
    run, notes = quoted(sample.run.name), list[str]()
    seen = [
        f"{counted(found[f'{split}_rows'], f'{split} row')} in "
        f"{counted(found[f'{split}_groups'], 'group')}"
        for split in ("train", "dev")
        if found[f"{split}_rows"]
    ]
    if seen:
        text = (
            f"Not held out: {run} is evaluated on {' and '.join(seen)}. Scores on data that a "
            "model has seen flatter it; pass --split test."
        )
        notes.append(Note("not_held_out", text))
    draws = sample.frame.filter(IS_ANSWERED)["n_draws"].cast(pl.Float64).sort().to_numpy()
    attainable = pit.attainable_coverage(draws, interval).mean() if len(draws) else interval
    if interval - attainable >= _NOTABLE_SHORTFALL:
        notes.append(
            f"Even if they are perfect, ensembles of this size cover only about {attainable:.0%} "
            f"with their {interval * 100:g}% intervals, and crps is higher for fewer draws; "
            "crps_fair and pit_ks allow for the size."
        )
    return notes


def with_jitter(population: Population, items_are_rows: bool, seed: int) -> Population:
    """Give each row a uniform number that follows its id, or its rank in the canonical order."""
    ids = pl.int_range(pl.len()) if items_are_rows else pl.format("{}/{}", "item", "repeat")
    keys = population.frame.select(ids.cast(pl.String).cast(pl.Binary)).to_series().to_numpy()
    jitter = pl.Series(forecasts.JITTER, unit_hash(keys, f"pit {seed}"), pl.Float64)
    return replace(population, frame=population.frame.with_columns(jitter))


def histogram(rows: Rows) -> list[Row]:
    """The PITs in equal bins, which are equally full for calibrated forecasts."""
    sizes, _ = np.histogram(forecasts.continuous_pits(rows), _HISTOGRAM_BINS, (0, 1))
    return [
        {"bin_low": index / _HISTOGRAM_BINS, "bin_high": (index + 1) / _HISTOGRAM_BINS, "n": n}
        for index, n in enumerate(sizes.tolist())
    ]


@dataclass(frozen=True)
class Shortfall:
    """A result's row of interval coverage, set against what perfect forecasts would reach."""

    row: Row
    expected: float
    p_value: float

    @classmethod
    def of(cls, row: Row, rows: Rows, interval: float) -> Shortfall:
        kept = forecasts.rows_with_interval(rows)
        expected = pit.attainable_coverage(rows.column("n_draws")[kept], interval)
        design = forecasts.design(rows, kept)
        p_value = pit.shortfall_p_value(rows.column("covered")[kept], expected, design)
        return cls(row, design.mean(expected), p_value)


def under_covered(shortfalls: Sequence[Shortfall], level: float) -> list[Row]:
    """Those that stay significant under Holm's correction, worst first. Their rows get a note."""
    found = []
    tests = [{"p_value": shortfall.p_value} for shortfall in shortfalls]
    multiplicity.adjust(tests)
    for shortfall, test in zip(shortfalls, tests, strict=True):
        if is_significant(test["p_adjusted"], level):
            row = shortfall.row
            row["note"] = joined(filter(None, ["under-covered", row["note"]]))
            found.append(
                {key: row[key] for key in ("run", "cohort_key", "cohort_value")}
                | {COVERAGE: row["estimate"], "expected": shortfall.expected}
                | {"p_adjusted": test["p_adjusted"]}
            )
    return sorted(found, key=lambda row: row[COVERAGE] - row["expected"])


def coverage_in_words(found: Sequence[Row], n_runs: int, interval: float) -> str:
    intervals = f"{interval * 100:g}% intervals"
    if not found:
        return f"No clear sign that the {intervals} cover too few outcomes."
    shares = (
        f"{_place(r, n_runs > 1)} ({r[COVERAGE]:.0%}, not {r['expected']:.0%})" for r in found
    )
    places = listing(shares, 8)
    return f"Under-covered, with too few outcomes inside the {intervals}: {places}."


def testing_note(n_tests: int) -> str:
    adjusted = f", with Holm's correction over {n_tests:,} tests" if n_tests > 1 else ""
    return f"Coverage is tested one-sided, allowing for groups and ensemble sizes{adjusted}."


def calibration_in_words(rows: Sequence[Row]) -> list[str]:
    """What the PITs say: they are not uniform where the interval of `pit_ks` leaves out 0."""
    tested = [row for row in rows if row["metric"] == "pit_ks" and row["ci_low"] is not None]
    several = len({row["run"] for row in tested}) > 1
    if places := dict.fromkeys(_place(row, several) for row in tested if row["ci_low"] > 0):
        alone = " (each tested alone)" if len(tested) > 1 else ""
        return [f"PITs are not uniform{alone}: {listing(places, 8)}."]
    sentence = "The PITs could be uniform. A useless forecast can be calibrated too: go by crps."
    return [sentence] if tested else []


def _place(row: Row, with_run: bool) -> str:
    if row["cohort_key"] is None:
        return str(row["run"]) if with_run else "overall"
    return f"{row['run']} {cohort_name(row)}" if with_run else cohort_name(row)
