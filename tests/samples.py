"""Synthetic runs, and the metrics by their definitions, with no code shared with the product."""

import json
import math

import numpy as np
import polars as pl


def answers(seed=0, groups=40, per_group=3, skill=1.0, abstain=0.0, decimals=2):
    """A run of graded answers. Runs of the same size answer the same items."""
    size = groups * per_group
    group = np.repeat(np.arange(groups), per_group)
    shared = np.random.default_rng(size)
    ease = shared.normal(size=groups)[group] + shared.normal(size=size)
    truth = shared.integers(0, 4, size)
    random = np.random.default_rng([seed, size])
    correct = random.random(size) < 1 / (1 + np.exp(-0.5 - ease))
    confidence = 1 / (1 + np.exp(-skill * ease - random.normal(size=size)))
    prediction = np.where(correct, truth, (truth + random.integers(1, 4, size)) % 4)
    return pl.DataFrame(
        {
            "id": [f"i{row:05}" for row in range(size)],
            "group": [f"g{number:04}" for number in group],
            "topic": np.array(["art", "law", "math"])[group % 3],
            "prediction": pl.Series(prediction).scatter(
                np.flatnonzero(random.random(size) < abstain), None
            ),
            "truth": truth,
            "confidence": confidence.round(decimals),
            "noise": random.random(size).round(decimals),
        }
    )


def estimates(result, **match):
    """The estimate of each metric, among the rows that match (by default the overall ones)."""
    return {row["metric"]: row["estimate"] for row in rows(result, **match)}


def rows(result, **match):
    match = {"cohort_value": None, **match}
    return [row for row in result.frame.to_dicts() if all(row[k] == v for k, v in match.items())]


def row(result, **match):
    (found,) = rows(result, **match)
    return found


def printed(outcome):
    """The JSON that a command printed."""
    return json.loads(outcome.stdout)


def curve_by_definition(signal, loss, total):
    """(threshold, coverage, selective risk, generalized risk) per distinct value."""
    points = []
    for threshold in sorted(set(signal), reverse=True):
        accepted = [value for s, value in zip(signal, loss, strict=True) if s >= threshold]
        summed = math.fsum(accepted)
        points.append((threshold, len(accepted) / total, summed / len(accepted), summed / total))
    return points


def areas_by_definition(signal, loss, total, stop=1.0):
    _, coverage, risk, generalized = map(
        list, zip(*curve_by_definition(signal, loss, total), strict=True)
    )
    coverage = [0.0, *coverage]
    stop = min(stop, coverage[-1])
    grid = [c for c in coverage if c < stop] + [stop]
    return tuple(
        float(np.trapezoid(np.interp(grid, coverage, heights), grid))
        for heights in ([risk[0], *risk], [0.0, *generalized])
    )
