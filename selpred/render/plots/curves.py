"""Risk-coverage curves, with their bands, the oracle and a chosen threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from selpred.display import Legend, Panel
from selpred.render.plots import panels
from selpred.render.plots.panels import GREY, PALE, SERIES
from selpred.render.tables import Row, cohort_label, grouped
from selpred.result import Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

SELECTIVE, GENERALIZED = "selective_risk", "generalized_risk"

_MEANINGS = {SELECTIVE: "mean loss of accepted answers", GENERALIZED: "accepted loss per question"}
_DASHES = (
    "-",
    (0, (5, 1.5)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (2.5, 1.2)),
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
)
_DOTS = (0, (1, 2))
# About one to a pixel.
_STRETCHES = 400
_MOST_MARKERS = 30
_MOST_BANDS = 3
# A curve's first few answers swing widely, and must not set the scale.
_SETTLED = 0.05


@dataclass(frozen=True)
class Line:
    name: str
    # Its place in the palette, if it has one.
    place: int | None
    points: pl.DataFrame
    oracle: Sequence[Row] = ()


def thinned(points: pl.DataFrame, risk: str = SELECTIVE) -> pl.DataFrame:
    """The ends, the least and the greatest risk of each stretch of coverage: the same picture."""
    if points.height <= 2 * _STRETCHES:
        return points
    place = pl.col("place")
    kept = (
        points.select("coverage", risk)
        .with_row_index("place")
        .group_by((pl.col("coverage") * _STRETCHES).floor())
        .agg(
            first=place.min(),
            last=place.max(),
            least=place.get(pl.col(risk).arg_min()),
            most=place.get(pl.col(risk).arg_max()),
        )
    )
    return points[pl.concat(kept.drop("coverage")).unique().sort()]


def of_curve(findings: Findings) -> list[Panel]:
    """A panel per cohort; with none, one for each kind of risk."""
    frame = findings.frame
    if frame.is_empty():
        return [panels.message("Risk and coverage", "No row is answered, so there is no curve.")]
    arms = frame.select("run", "signal").unique(maintain_order=True)
    names = dict(zip(arms.rows(), panels.shortened(panels.arm_names(arms.to_dicts())), strict=True))
    places = {arm: place for place, arm in enumerate(_coloured(frame, arms.rows()))}
    oracles = grouped(findings._details.get("oracle", []), "run", "cohort_key", "cohort_value")
    cohorts: dict[str, list[Line]] = {}
    labels = ["run", "signal", "cohort_key", "cohort_value"]
    for (run, signal, *cohort), points in frame.partition_by(labels, as_dict=True).items():
        oracle = oracles.get((run, *cohort), ())
        line = Line(names[run, signal], places.get((run, signal)), points, oracle)
        cohorts.setdefault(cohort_label(points.row(0, named=True)), []).append(line)
    band = panels.interval_name(findings)
    if len(cohorts) == 1:
        (lines,) = cohorts.values()
        titles = {SELECTIVE: "Selective risk", GENERALIZED: "Generalized risk"}
        return [
            Panel(title, partial(draw_curves, lines, risk, band)) for risk, title in titles.items()
        ]
    top = max(highest(lines, SELECTIVE) for lines in cohorts.values())
    drawn = [
        Panel(panels.brief(title), partial(draw_curves, lines, SELECTIVE, band, top=top))
        for title, lines in cohorts.items()
    ]
    return panels.first_of(drawn, "cohorts")


def _coloured(frame: pl.DataFrame, arms: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    """Every arm, or those with the lowest curves if the colours would run out."""
    if len(arms) <= len(SERIES):
        return arms
    coverage = pl.col("coverage")
    mean_risk = (coverage.diff().fill_null(coverage) * pl.col(SELECTIVE)).sum() / coverage.max()
    overall = frame.filter(pl.col("cohort_key").is_null())
    heights = overall.group_by("run", "signal").agg(height=mean_risk.round(12))
    return heights.sort("height", "run", "signal").select("run", "signal").rows()[: len(SERIES) - 1]


def highest(lines: Sequence[Line], risk: str) -> float:
    coverage = pl.col("coverage")
    ends = [risk, *(["ci_high"] if risk == SELECTIVE and len(lines) <= _MOST_BANDS else [])]
    ends_at = pl.max_horizontal(ends).filter(coverage >= _SETTLED * coverage.max()).max()
    return max(float(line.points.select(ends_at).item()) for line in lines)


def draw_curves(
    lines: Sequence[Line], risk: str, band: str, axes: Axes, top: float | None = None
) -> Legend:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.ticker import PercentFormatter

    legend: Legend = {}
    coloured = sorted(
        (line for line in lines if line.place is not None), key=lambda x: x.place or 0
    )
    others = [line for line in lines if line.place is None]
    for line in coloured:
        place = line.place or 0
        legend[line.name] = _trace(axes, line.points, risk, SERIES[place], _DASHES[place])
    for line in others:
        trace = _trace(axes, line.points, risk, PALE, "-")
        trace.set(linewidth=0.8, marker="", zorder=1.6)
        legend["the others"] = trace
    has_room = len(lines) <= _MOST_BANDS
    for line in coloured if has_room else coloured[:1]:
        colour = SERIES[line.place or 0]
        known = line.points.drop_nulls("ci_low")
        if risk == SELECTIVE and known.height:
            known = _from_zero(known)
            coverage, low, high = known["coverage", "ci_low", "ci_high"].to_numpy().T
            axes.fill_between(coverage, low, high, color=colour, alpha=0.15, linewidth=0)
            legend[band] = Patch(color=GREY, alpha=0.2, linewidth=0)
        if line.oracle:
            best = ([row[name] for row in line.oracle] for name in ("coverage", risk))
            axes.plot(*best, color=colour, linestyle=_DOTS, linewidth=1.1)
            legend["oracle"] = Line2D([], [], color=GREY, linestyle=_DOTS, linewidth=1.1)
    top = highest(lines, risk) if top is None else top
    least = min(0.0, *(float(line.points.select(pl.min(risk)).item()) for line in lines))
    margin = (max(top, 0) - least) or 1
    axes.set(xlim=(0, 1.01), ylim=(least - 0.02 * margin, max(top, 0) + 0.08 * margin + (not top)))
    axes.set(xlabel="coverage: the share answered", ylabel=_MEANINGS[risk])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return legend


def _from_zero(points: pl.DataFrame) -> pl.DataFrame:
    """Part of the first plateau has that plateau's selective risk."""
    start = points.head(1).with_columns(coverage=0.0)
    return pl.concat([start.with_columns(**{GENERALIZED: 0.0}), points])


def _trace(axes: Axes, points: pl.DataFrame, risk: str, colour: str, dashes: object) -> Line2D:
    shown = _from_zero(thinned(points, risk))
    # Only the points themselves can be had with a threshold, so a few are marked.
    marker = "o" if points.height <= _MOST_MARKERS else ""
    (line,) = axes.plot(shown["coverage"].to_numpy(), shown[risk].to_numpy(), color=colour)
    line.set(linestyle=dashes, marker=marker, markersize=3, markevery=slice(1, None))
    return line
