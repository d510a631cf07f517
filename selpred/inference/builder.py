"""What goes with every analysis's rows: counts, assumptions and provenance."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from selpred.errors import counted, listing, quoted
from selpred.inference.resampling import ANALYTIC, Resampling
from selpred.metrics.metric import HIGHER, LOWER, Metric
from selpred.model import STATUSES
from selpred.notes import Note
from selpred.result import Findings, provenance
from selpred.samples.reader import Sample
from selpred.samples.rows import Population

ESTIMATES = pl.Schema(
    {
        **dict.fromkeys(("run", "signal", "metric", "cohort_key", "cohort_value"), pl.String),
        **dict.fromkeys(("estimate", "ci_low", "ci_high"), pl.Float64),
        **dict.fromkeys(("n", "n_groups"), pl.Int64),
        **dict.fromkeys(("method", "note"), pl.String),
    }
)


def known(value: float) -> float | None:
    """What can't be estimated is null in a result, never NaN."""
    return float(value) if math.isfinite(value) else None


def joined(notes: Iterable[str]) -> str | None:
    return "; ".join(dict.fromkeys(part for note in notes for part in note.split("; "))) or None


def cohort_name(row: Mapping[str, Any]) -> str:
    value = "(none)" if row["cohort_value"] is None else row["cohort_value"]
    return f"{row['cohort_key']}={value}"


def in_order(rows: Sequence[dict[str, Any]], metrics: Sequence[str]) -> list[dict[str, Any]]:
    """One run's rows from several bases: by signal and cohort as first met, then by metric."""
    places: dict[tuple[Any, ...], int] = {}
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(metrics))}

    def place(row: Mapping[str, Any]) -> tuple[int, ...]:
        signals = ("signals", row["signal"], row.get("baseline_signal"))
        keys = (signals, (row["cohort_key"],), (row["cohort_key"], row["cohort_value"]))
        first_met = (places.setdefault(key, len(places)) for key in keys)
        return (*first_met, ranks.get(row["metric"], len(ranks)))

    return sorted(rows, key=place)


def directions(metrics: Iterable[Metric]) -> list[str]:
    """A sentence that says which way is better."""
    better = {metric.name: metric.better for metric in metrics}
    parts = [
        f"{word} is better for {', '.join(names)}"
        for word, direction in (("higher", HIGHER), ("lower", LOWER))
        if (names := [name for name, way in better.items() if way == direction])
    ]
    sentence = "; ".join(parts)
    return [Note("directions", f"{sentence[0].upper()}{sentence[1:]}.")] if parts else []


def resampling_note(
    resampling: Resampling, *, exact: str = "", metrics: Collection[Metric] = ()
) -> str:
    solved = [metric.name for metric in metrics if metric.is_solved]
    if solved and len(solved) == len(metrics) and resampling.has_intervals:
        text = "intervals by formula, over whole groups, which are assumed independent."
        return Note("resampling", f"{resampling.level * 100:g}% {text}")
    if solved:
        exact = "; ".join(filter(None, [f"by formula for {listing(solved)}", exact]))
    exact = exact and f"; {exact}"
    if resampling.ci == ANALYTIC:
        rest = f"; other metrics take {resampling.resamples:,} resamples"
        rest = rest if resampling.resamples else ""
        return Note(
            "resampling",
            f"{resampling.level * 100:g}% intervals of means, areas, auroc and ece from the "
            f"influence of whole groups, which are assumed independent{rest}{exact}.",
        )
    if not resampling.resamples:
        return Note("resampling", "No intervals: --resamples is 0.")
    return Note(
        "resampling",
        f"{resampling.level * 100:g}% intervals from {resampling.resamples:,} resamples of whole "
        f"groups, which are assumed independent{exact}.",
    )


class ResultBuilder:
    """Collects what an analysis read, so that its samples need not be kept."""

    def __init__(self) -> None:
        self._runs: dict[str, dict[str, int]] = {}
        self._forecasts: dict[str, dict[str, int]] = {}
        self._losses: dict[str, None] = {}
        self._splits: dict[str, None] = {}
        self._digest = hashlib.sha256()
        self._details: dict[str, list[dict[str, Any]]] = {}
        self.notes: list[str] = []

    def read(self, sample: Sample) -> None:
        self._runs[sample.run.name] = sample.counts()
        if sample.forecast_counts is not None:
            self._forecasts[sample.run.name] = sample.forecast_counts
        self._losses[sample.loss] = None
        self._splits |= dict.fromkeys(sample.splits())
        self.notes += sample.notes

    def used(self, population: Population) -> None:
        self._digest.update(population.digest())

    def attach(self, kind: str, rows: Iterable[Mapping[str, Any]], **labels: str | None) -> None:
        """Keep rows for the result's plots."""
        self._details.setdefault(kind, []).extend({**labels, **row} for row in rows)

    def include(self, other: ResultBuilder) -> None:
        """Add what was read and used elsewhere, such as on another thread."""
        self._runs |= other._runs
        self._forecasts |= other._forecasts
        self._losses |= other._losses
        self._splits |= other._splits
        self._digest.update(other._digest.digest())
        self.notes += other.notes
        for kind, rows in other._details.items():
            self.attach(kind, rows)

    def findings(
        self,
        verb: str,
        frame: pl.DataFrame,
        parameters: dict[str, Any],
        *,
        seed: int | None = None,
        counts: Mapping[str, Any] | None = None,
        conclusions: Iterable[str] = (),
        failures: Iterable[str] = (),
    ) -> Findings:
        keys = (*STATUSES, "rows", "filtered_out")
        totals = {key: sum(run[key] for run in self._runs.values()) for key in keys}
        fingerprint = self._digest.hexdigest()
        forecasts = {"forecasts": self._forecasts} if self._forecasts else {}
        notes = [self._what_was_read(totals), *self._degenerate_forecasts(), *self.notes]
        return Findings(
            frame,
            counts={**totals, "runs": self._runs, **forecasts, **(counts or {})},
            assumptions=list(dict.fromkeys(notes)),
            provenance=provenance(verb, parameters, seed=seed, fingerprint=fingerprint),
            conclusions=list(conclusions),
            failures=list(failures),
            _details=self._details,
        )

    def _degenerate_forecasts(self) -> Iterator[str]:
        """One sentence per kind, however many runs there are."""
        for key, noun, text in (
            ("no_spread", "forecast", "with no spread, so no nll; crps is the absolute error"),
            ("dropped_draws", "missing draw", "dropped"),
        ):
            if runs := [quoted(run) for run, found in self._forecasts.items() if found[key]]:
                total = sum(found[key] for found in self._forecasts.values())
                yield f"In {listing(runs, 3)}: {counted(total, noun)} {text}."

    def _what_was_read(self, totals: Mapping[str, int]) -> str:
        statuses = ", ".join(f"{totals[status]:,} {status}" for status in STATUSES)
        runs = f" of {len(self._runs):,} runs" if len(self._runs) > 1 else ""
        filtered = f"; {totals['filtered_out']:,} filtered out" if totals["filtered_out"] else ""
        splits = "none set" if list(self._splits) == ["no split"] else listing(self._splits)
        return Note(
            "rows_read",
            f"Read {counted(totals['rows'], 'row')}{runs} ({statuses}){filtered}. "
            f"Splits: {splits}. Loss: {listing(self._losses)}.",
        )
