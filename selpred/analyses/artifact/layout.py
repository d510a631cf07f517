"""`evaluate-artifact`: selpred's numbers in the layout of the PHQ-8 evaluator's output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from selpred.errors import SelpredError
from selpred.inference import intervals
from selpred.inference.differences import Difference
from selpred.inference.estimation import Estimate, Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.samples import pairing
from selpred.samples.reader import Sample
from selpred.samples.rows import Population, Ranker, Rows
from selpred.stats.curve import Curve, risk_coverage

_QUESTIONS = 8
# The evaluator's key for each metric that it gives an interval, and for each that it does not.
_HEADLINE = {"aurc_full": "aurc", "augrc_full": "augrc", "cmax": "coverage"}
_POINT_ONLY = ("aurc_optimal", "augrc_optimal", "eaurc", "eaugrc", "aurc_achievable")


@dataclass(frozen=True)
class ArtifactSettings:
    coverage_grid: Sequence[float]
    area_coverage: float
    resampling: Resampling
    intersection_only: bool

    @property
    def grid(self) -> dict[str, float]:
        return {f"{coverage:.2f}": coverage for coverage in self.coverage_grid}

    @property
    def with_intervals(self) -> dict[str, str]:
        """Our metric for each of the evaluator's keys that gets an interval."""
        cut = {f"{area}_at_c": f"{area}@{self.area_coverage}" for area in ("aurc", "augrc")}
        risks = {key: f"risk@{coverage}" for key, coverage in self.grid.items()}
        return _HEADLINE | cut | risks


def report(samples: Sequence[Sample], settings: ArtifactSettings) -> dict[str, Any]:
    """The parts of the output that come from the outcomes of one run, or of two."""
    population, comparison = _participants(samples, settings.intersection_only)
    if len(samples) == 1:
        rows, sides = Population.of(samples[0]), [""]
    else:
        # The evaluator pairs by participant alone, whichever splits the runs were made on.
        right = replace(samples[1], run=replace(samples[1].run, dataset=samples[0].run.dataset))
        rows = pairing.pair(samples[0], right, intersection=True, allow_empty=True).population
        sides = [pairing.BASELINE, pairing.CANDIDATE]
    variants, deltas = {}, {}
    for signal in samples[0].signals:
        arms = [Rows(rows.frame, Ranker(signal, is_probability=False), side) for side in sides]
        sampled = _estimates(arms, settings.with_intervals, rows.n_groups, settings.resampling)
        no_intervals = replace(settings.resampling, resamples=0)
        points = _estimates(arms, {key: key for key in _POINT_ONLY}, rows.n_groups, no_intervals)
        blocks = [
            _variant(arm, first | second, settings)
            for arm, first, second in zip(arms, sampled, points, strict=True)
        ]
        if len(blocks) == 1:
            variants[signal] = blocks[0]
            continue
        variants[signal] = {f"input_{position}": block for position, block in enumerate(blocks)}
        deltas[signal] = {
            key: _delta(Difference(sampled[0][key], sampled[1][key]), settings.resampling)
            for key in _HEADLINE
        }
    normalized = samples[0].loss == "abs_norm"
    return {
        "population": population,
        "loss": {
            "name": samples[0].loss,
            "definition": "abs(pred - gt) / 3" if normalized else "abs(pred - gt)",
            "raw_multiplier": 3 if normalized else 1,
        },
        "confidence_variants": variants,
        "comparison": {
            "enabled": len(samples) > 1,
            "intersection_only": settings.intersection_only,
            "deltas": deltas if len(samples) > 1 else None,
            **comparison,
        },
    }


def _participants(
    samples: Sequence[Sample], intersection_only: bool
) -> tuple[dict[str, int], dict[str, int]]:
    everyone = [set(sample.frame["group_id"]) for sample in samples]
    shared = set.intersection(*everyone)
    failed = [
        shared & set(s.frame.filter(pl.col("status") == "error")["group_id"]) for s in samples
    ]
    included = len(shared.difference(*failed))
    population = {
        "participants_total": len(shared),
        "participants_included": included,
        "participants_failed": len(shared) - included,
        "items_total": included * _QUESTIONS,
    }
    if len(samples) == 1:
        return population, {}
    left_only, right_only = (len(side - shared) for side in everyone)
    if (left_only or right_only) and not intersection_only:
        raise SelpredError(
            f"the inputs have different participants: {left_only} only in the first, "
            f"{right_only} only in the second, and {len(shared)} in both.",
            "Pass --intersection-only to compare those in both.",
        )
    return population, {
        "participants_left_only": left_only,
        "participants_right_only": right_only,
        "participants_overlap_total": len(shared),
        "participants_overlap_included": included,
        "participants_failed_left": len(failed[0]),
        "participants_failed_right": len(failed[1]),
    }


def _estimates(
    arms: Sequence[Rows], metrics: dict[str, str], n_groups: int, resampling: Resampling
) -> list[dict[str, Estimate]]:
    chosen = list(map(MetricChoice().get, metrics.values()))
    jobs = [Job(arm, chosen) for arm in arms]
    results = estimate(jobs, n_groups, resampling, description="resampling")
    return [dict(zip(metrics, estimates, strict=True)) for estimates in results]


def _variant(rows: Rows, found: dict[str, Estimate], settings: ArtifactSettings) -> dict[str, Any]:
    value = {key: _or_zero(one) for key, one in found.items()}
    curve = risk_coverage(rows.signal[rows.answered], rows.loss[rows.answered], len(rows.groups))
    cut = {"requested": settings.area_coverage, "used": min(settings.area_coverage, value["cmax"])}
    gain = value["aurc_full"] - value["aurc_achievable"]
    block: dict[str, Any] = {
        **{key: value[key] for key in ("cmax", "aurc_full", "augrc_full", *_POINT_ONLY)},
        "interpretation": {
            "aurc_gap_pct": _percent(value["eaurc"], value["aurc_optimal"]),
            "augrc_gap_pct": _percent(value["eaugrc"], value["augrc_optimal"]),
            "achievable_gain_pct": _percent(gain, value["aurc_full"]),
        },
        **{key: cut | {"value": value[key]} for key in ("aurc_at_c", "augrc_at_c")},
        "mae_at_coverage": {
            key: _working_point(curve, coverage, found[key].value)
            for key, coverage in settings.grid.items()
        },
    }
    if settings.resampling.resamples:
        block["bootstrap"] = _bootstrap(found, settings)
    keys = ("coverage", "selective_risk", "generalized_risk", "threshold")
    return block | {"curve": {key: getattr(curve, key).tolist() for key in keys}}


def _or_zero(found: Estimate) -> float:
    """The evaluator gives a run with no answers areas of 0. Everywhere else they are null."""
    return 0.0 if np.isnan(found.value) else found.value


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


def _working_point(curve: Curve, coverage: float, risk: float) -> dict[str, float] | None:
    if np.isnan(risk):
        return None
    achieved = float(curve.coverage[np.searchsorted(curve.coverage, coverage)])
    return {"requested": coverage, "achieved": achieved, "value": risk}


def _bootstrap(found: dict[str, Estimate], settings: ArtifactSettings) -> dict[str, Any]:
    def interval(key: str) -> list[float] | None:
        ends = intervals.of_estimate(found[key], settings.resampling).interval
        return list(ends) if ends else None

    def dropped(key: str) -> float:
        replicates = found[key].replicates
        return float(np.isnan(found[key].value if replicates is None else replicates).mean())

    areas = ("aurc_full", "augrc_full", "aurc_at_c", "augrc_at_c", "cmax")
    return {
        "seed": settings.resampling.seed,
        "n_resamples": settings.resampling.resamples,
        "ci95": {key: interval(key) for key in areas}
        | {"mae_at_coverage": {key: interval(key) for key in settings.grid}},
        "drop_rate": {"mae_at_coverage": {key: dropped(key) for key in settings.grid}},
    }


def _delta(difference: Difference, resampling: Resampling) -> dict[str, Any]:
    row = difference.columns(resampling)
    return {
        "delta": _or_zero(difference.candidate) - _or_zero(difference.baseline),
        "ci95": None if row["ci_low"] is None else [row["ci_low"], row["ci_high"]],
    }
