"""The judge's ratings against people's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from selpred.display import Legend, Panel
from selpred.metrics.judges.columns import LABEL_RATING, RATING, WEIGHT
from selpred.metrics.judges.corrected import outside_train
from selpred.render.plots import panels
from selpred.render.plots.panels import BLUE, GREY, RED
from selpred.render.tables import Row, grouped
from selpred.result import Findings
from selpred.samples.rows import Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DETAILS = "ratings"
_MOST_STEPS = 20
# A mean of fewer answers would be drawn as if it were a finding.
_LEAST_FOR_MEAN = 5


def points(rows: Rows) -> list[dict[str, Any]]:
    """How many labelled answers have each pair of ratings, on a grid if there are many values."""
    pairs = (
        rows.frame.select(judge=RATING, people=LABEL_RATING, weight=WEIGHT)
        .filter(outside_train(rows))
        .drop_nulls()
    )
    for name in ("judge", "people"):
        if pairs[name].n_unique() > _MOST_STEPS:
            step = (pl.col(name).max() - pl.col(name).min()) / _MOST_STEPS
            pairs = pairs.with_columns((pl.col(name) / step).round() * step)
    cells = pairs.group_by("judge", "people").agg(pl.col("weight").sum().round(6), n=pl.len())
    return cells.sort("judge", "people").to_dicts()


def against_people(findings: Findings) -> list[Panel]:
    runs = grouped(findings._details.get(DETAILS, []), "run")
    return [
        Panel(f"{panels.brief(run)}: judge against people", partial(_draw, cells), 3.3)
        for (run,), cells in runs.items()
    ]


def _draw(cells: Sequence[Row], axes: Axes) -> Legend:
    judge, people, sizes = ([cell[key] for cell in cells] for key in ("judge", "people", "n"))
    areas = [6 + 150 * size / max(sizes) for size in sizes]
    dots = axes.scatter(judge, people, areas, color=BLUE, alpha=0.55, linewidths=0)
    legend: Legend = {"answers, by area": dots}
    means = {
        value: sum(c["weight"] * c["people"] for c in same) / sum(c["weight"] for c in same)
        for (value,), same in grouped(cells, "judge").items()
        if sum(cell["n"] for cell in same) >= _LEAST_FOR_MEAN
    }
    if means:
        (line,) = axes.plot(list(means), list(means.values()), "D-", color=RED, markersize=3)
        legend["people's mean"] = line
    # On two different scales the diagonal says nothing.
    low, high = min(*judge, *people), max(*judge, *people)
    if 4 * min(max(judge) - min(judge), max(people) - min(people)) >= high - low:
        (legend["equal"],) = axes.plot([low, high], [low, high], "--", color=GREY, linewidth=0.9)
    axes.set(xlabel="the judge's rating", ylabel="people's rating")
    axes.margins(0.07)
    return legend
