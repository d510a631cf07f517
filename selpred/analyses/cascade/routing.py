"""Ways to divide questions between two models, and what each costs and risks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.common.parts import CERTIFY, FIT
from selpred.inference import intervals
from selpred.inference.builder import known
from selpred.inference.differences import Difference
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics import metric
from selpred.metrics.metric import HIGHER, LOWER, Metric, Total
from selpred.metrics.registry import MetricChoice
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.reader import signal_column
from selpred.samples.rows import Population, Rows
from selpred.stats.decisions import risk_control
from selpred.stats.decisions.risk_control import Certificate, Claim, ScoredRows

MEASURES = ("kept", "cost", "saving", "risk", "excess_risk")
_CURVE_POINTS = 200

_KEPT = metric.mean("kept", HIGHER, lambda rows: rows.column("kept"), is_share=True)
_COST = metric.mean("cost", LOWER, lambda rows: rows.column("cost"))
_SAVING = Metric(
    "saving",
    HIGHER,
    (_COST.terms[0], Total("big cost", lambda rows: rows.frame["big_cost"].to_numpy())),
    lambda cost, big: 1 - cost / big,
)


@dataclass(frozen=True)
class Routing:
    """For each question, the chances that the cheap model is asked, and that its word stands."""

    asked: pl.Expr
    kept: pl.Expr

    @classmethod
    def alone(cls, *, cheap: bool) -> Routing:
        return cls(pl.lit(float(cheap)), pl.lit(float(cheap)))

    @classmethod
    def at_random(cls, share: float) -> Routing:
        return cls(pl.lit(share), share * pl.col("answered").cast(pl.Float64))

    @classmethod
    def by_signal(cls, name: str, threshold: float) -> Routing:
        return cls(pl.lit(1.0), (pl.col(signal_column(name)) >= threshold).cast(pl.Float64))

    def applied(self, rows: pl.DataFrame) -> pl.DataFrame:
        passed = 1 - self.kept
        return rows.with_columns(
            kept=self.kept,
            cost=self.asked * pl.col("cheap_cost") + passed * pl.col("big_cost"),
            loss=self.kept * pl.col("cheap_loss") + passed * pl.col("big_loss"),
        )

    def saved(self, rows: pl.DataFrame) -> float:
        """The mean cost saved against the big model alone."""
        routed = self.applied(rows)
        # In numpy, as the last bits of a sum in polars depend on its threads.
        return float((routed["big_cost"] - routed["cost"]).to_numpy().mean())


def certify(rows: pl.DataFrame, column: str, bound: float, claim: Claim) -> Certificate:
    """The loosest threshold whose excess risk meets the claim. It reads no test row."""

    def part(role: str) -> ScoredRows:
        own = rows.filter(role=role)
        excess = ((own["cheap_loss"] - own["big_loss"]) / bound).to_numpy()
        return ScoredRows(own["group"].to_numpy(), own[column].to_numpy(), excess)

    return risk_control.learn_then_test(part(FIT), part(CERTIFY), claim)


def measured(
    held_out: Population, routings: Sequence[Routing], resampling: Resampling
) -> Iterator[dict[str, Any]]:
    """Each routing's MEASURES with their intervals, all from the same resamples."""
    risk, rows = MetricChoice().get("risk"), held_out.frame.with_columns(status=pl.lit("answered"))
    frames = [routing.applied(rows) for routing in routings]
    jobs = [
        Job(Rows(Routing.alone(cheap=False).applied(rows)), [risk], BASELINE),
        *(Job(Rows(frame), [_KEPT, _COST, _SAVING, risk], CANDIDATE) for frame in frames),
    ]
    (reference,), *results = estimate(jobs, held_out.n_groups, resampling, description="cascade")
    for frame, estimates in zip(frames, results, strict=True):
        row: dict[str, Any] = {"n": frame.height, "n_groups": held_out.n_groups}
        found = {e.metric.name: (e.value, intervals.of_estimate(e, resampling)) for e in estimates}
        excess = Difference(reference, estimates[-1])
        found["excess_risk"] = excess.value, excess.test(resampling)[0]
        for name, (value, spread) in found.items():
            low, high = spread.interval or (None, None)
            row |= {name: known(value), f"{name}_low": low, f"{name}_high": high}
        yield row


def curve(rows: pl.DataFrame, signal: str) -> list[dict[str, Any]]:
    """Cost and risk as the threshold falls from keeping no answer to keeping all."""
    rank = pl.col(signal_column(signal))
    steps = (
        rows.filter(rank.is_finite())
        .group_by(rank)
        .agg(cost=-pl.col("big_cost").sum(), risk=(pl.col("cheap_loss") - pl.col("big_loss")).sum())
        .sort(rank, descending=True)
        .drop(signal_column(signal))
    )
    start = rows.select(
        cost=(pl.col("cheap_cost") + pl.col("big_cost")).sum(), risk=pl.col("big_loss").sum()
    )
    points = pl.concat([start, steps]).select(pl.all().cum_sum() / rows.height)
    return points[np.unique(np.linspace(0, steps.height, _CURVE_POINTS).astype(int))].to_dicts()
