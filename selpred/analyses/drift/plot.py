"""Drift: stated confidence and accuracy, window by window, with the alarms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib.dates
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from selpred.display import Legend, Panel
from selpred.render.plots import panels
from selpred.render.plots.forests import Mark, arm_of, forest
from selpred.render.plots.panels import BLUE, GREY, INK, ORANGE, PALE, RED
from selpred.render.tables import arm_label, cohort_label
from selpred.result import Findings

# The module has no type annotations.
dates: Any = matplotlib.dates

_MOST_WINDOWS = 250
_MOST_MARKERS = 40
_MOST_TICKS = 6
# A far smaller window, as the last often is, stays off the line: it would only make a spike.
_IS_FULL = pl.col("n") >= pl.col("n").median() / 5


def timelines(findings: Findings) -> list[Panel]:
    """A panel per class, those with an alarm first."""
    windows = findings.frame
    if not findings.provenance["parameters"]["timeline"]:
        windows = pl.DataFrame(findings._details.get("timeline", []), infer_schema_length=None)
    if windows.is_empty():
        return []
    classes = windows.partition_by("cohort_key", "cohort_value")
    classes.sort(key=lambda own: not own["alarm"].count())
    lowest, highest = (
        windows.filter(_IS_FULL.over("cohort_key", "cohort_value"))
        .select(
            low=pl.min_horizontal("live_accuracy", "stated_confidence").min(),
            high=pl.max_horizontal("live_accuracy", "stated_confidence").max(),
        )
        .row(0)
    )
    scale = (max(-0.01, (lowest or 0) - 0.1), min(1.01, (highest or 1) + 0.1))
    band = panels.interval_name(findings)
    drawn = []
    for own in classes:
        row = own.row(0, named=True)
        name = cohort_label(row) if row["cohort_key"] else arm_label(row["run"], row["signal"])
        drawn.append(Panel(panels.brief(name), partial(_draw, own, scale, band), height=2.4))
    return panels.first_of(drawn, "classes")


def _draw(windows: pl.DataFrame, scale: tuple[float, float], band: str, axes: Axes) -> Legend:
    starts, ends = _time_axis(windows, axes)
    step = -(-windows.height // _MOST_WINDOWS)
    shown = windows.with_columns(middle=(starts + ends) / 2).gather_every(step)
    shown, thin = shown.filter(_IS_FULL), shown.filter(~_IS_FULL)
    middles = shown["middle"].to_numpy()
    stated, right, low, high = (
        shown[name].cast(pl.Float64).to_numpy()
        for name in ("stated_confidence", "live_accuracy", "ci_low", "ci_high")
    )
    marker = "o" if windows.height <= _MOST_MARKERS else ""
    axes.fill_between(middles, low, high, color=BLUE, alpha=0.15, linewidth=0)
    legend: Legend = {
        "stated": axes.plot(middles, stated, color=ORANGE, linestyle="--", zorder=2.1)[0],
        f"accuracy, {band}": axes.plot(middles, right, color=BLUE, marker=marker, markersize=2.5)[
            0
        ],
    }
    if not marker:
        for trace in axes.lines:
            trace.set_linewidth(0.8)
    past = (windows["period"] == "reference").to_numpy()
    if past.any():
        span = (starts[past].min(), ends[past].max())
        legend["reference"] = axes.axvspan(*span, color=PALE, alpha=0.35, linewidth=0, zorder=0)
    if thin.height:
        (few,) = axes.plot(*thin["middle", "live_accuracy"], "o", color=GREY, markersize=3)
        few.set_markerfacecolor("white")
        legend["few claims"] = few
    alarmed = shown["alarm"].is_not_null().to_numpy()
    if alarmed.any():
        (marks,) = axes.plot(middles[alarmed], right[alarmed], "s", color=RED, markersize=3)
        legend["alarm"] = marks
    for line, (test, moment) in enumerate(_firings(windows)):
        place = float(dates.date2num(moment))
        axes.axvline(place, color=RED, linewidth=1)
        is_late = place > (starts.min() + ends.max()) / 2
        axes.annotate(
            test.replace("_", " "),
            (place, 0.03 + 0.09 * line),
            xycoords=axes.get_xaxis_transform(),
            xytext=(-3 if is_late else 3, 0),
            textcoords="offset points",
            ha="right" if is_late else "left",
            color=INK,
            size=7,
        )
    axes.update_datalim([(starts.min(), scale[0]), (ends.max(), scale[0])])
    axes.autoscale(axis="x")
    axes.set(ylim=scale, ylabel="share correct")
    every = step * (windows["every"][0] if "every" in windows.columns else 1)
    if every > 1:
        axes.set_xlabel(f"one window in {every:,} is drawn")
    return legend


def _firings(windows: pl.DataFrame) -> list[tuple[str, Any]]:
    fired = windows.filter(pl.col("alarm").is_not_null()).select("fired", "fired_at").rows()
    return [pair for tests, times in fired for pair in zip(tests or (), times or (), strict=True)]


def _time_axis(windows: pl.DataFrame, axes: Axes) -> Sequence[np.ndarray]:
    """Set the axis up, and give each window's start and end on it."""
    if not windows["window_start"].has_nulls():
        locator = dates.AutoDateLocator(minticks=2, maxticks=_MOST_TICKS + 1)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return [dates.date2num(windows[end].to_numpy()) for end in ("window_start", "window_end")]
    names = panels.shortened([name or "(none)" for name in windows["window"]], 10)
    axes.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS - 1, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(lambda x, _: names[int(x)] if 0 <= x < len(names) else "")
    places = np.arange(windows.height)
    return [places - 0.5, places + 0.5]


def _verdicts(findings: Findings) -> Panel:
    """The verdicts of `drift`: live accuracy against stated confidence."""
    rows = sorted(findings.frame.to_dicts(), key=lambda row: row["verdict"] == "CALIBRATION_HOLDS")
    marks = [
        Mark(cohort_label(row), row["live_accuracy"], row["ci_low"], row["ci_high"])._replace(
            verdict=row["verdict"], against=row["stated_confidence"]
        )
        for row in rows
    ]
    subject = panels.brief(arm_of(rows[0]))
    axis = f"accuracy, {panels.interval_name(findings)}"
    return forest("latest window", marks, axis, subject=subject, reference_name="stated")


def panels_of(findings: Findings) -> list[Panel]:
    """The timelines; and the verdicts, where the timelines do not show every class."""
    drawn = timelines(findings)
    if not findings.provenance["parameters"]["timeline"] and len(drawn) < findings.frame.height:
        drawn.append(_verdicts(findings))
    return drawn
