"""Reliability diagrams and PIT histograms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from selpred.display import Legend, Panel
from selpred.render.plots import panels
from selpred.render.plots.panels import BLUE, GREY, PALE
from selpred.render.tables import Row, arm_label, grouped
from selpred.result import Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The bins' counts stand in a strip of this depth, under the diagram.
_STRIP = 0.26
_MOST_COUNTS = 15
_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)


def reliability(findings: Findings) -> list[Panel]:
    arms = grouped(findings._details.get("reliability", []), "run", "signal")
    return _panels({arm_label(*arm): bins for arm, bins in arms.items()}, _reliability, 3.3)


def pit(findings: Findings) -> list[Panel]:
    runs = grouped(findings._details.get("pit", []), "run")
    top = max((max(_shares(bins)) for bins in runs.values()), default=0)
    return _panels(
        {f"PIT of {run}": bins for (run,), bins in runs.items()}, partial(_pit, top), 2.4
    )


def _shares(bins: Sequence[Row]) -> list[float]:
    total = sum(row["n"] for row in bins) or 1
    return [row["n"] / total for row in bins]


def _panels(
    bins: dict[str, list[Row]], draw: Callable[[Sequence[Row], Axes], Legend], height: float
) -> list[Panel]:
    titles = panels.shortened(list(bins), 72)
    return [
        Panel(title, partial(draw, rows), height)
        for title, rows in zip(titles, bins.values(), strict=True)
    ]


def _count(n: int) -> str:
    """Short enough to stand over a bin.

    >>> _count(950), _count(1234), _count(56789), _count(999_999)
    ('950', '1.2k', '57k', '1.0M')
    """
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if n >= size * 0.9995:
            return f"{n / size:.{int(n < 9.95 * size)}f}{letter}"
    return str(n)


def _reliability(bins: Sequence[Row], axes: Axes) -> Legend:
    stated, right, sizes = ([row[key] for row in bins] for key in ("confidence", "accuracy", "n"))
    shares = [size / max(sizes) for size in sizes]
    (diagonal,) = axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.9)
    axes.vlines(stated, stated, right, color=BLUE, linewidth=0.8, alpha=0.5)
    # A bin of three answers must not weigh on the eye like one of three thousand.
    areas = [8 + 60 * share for share in shares]
    points = axes.scatter(stated, right, areas, color=BLUE, edgecolors="white", zorder=3)
    points.set(linewidth=0.5, clip_on=False)
    width = bins[0]["bin_high"] - bins[0]["bin_low"]
    middles = [row["bin_low"] + width / 2 for row in bins]
    heights = [0.55 * _STRIP * share for share in shares]
    bars = axes.bar(middles, heights, 0.9 * width, bottom=-_STRIP, color=PALE)
    if width >= 1 / _MOST_COUNTS:
        axes.bar_label(bars, list(map(_count, sizes)), size=6.5, color=GREY, padding=1)
    axes.set(xlim=(0, 1), ylim=(-_STRIP, 1.02), xticks=_TICKS, yticks=_TICKS)
    axes.set(xlabel="stated confidence", ylabel="share correct")
    axes.spines["left"].set_bounds(0, 1)
    axes.text(0.99, 0.03, "overconfident", ha="right", color=GREY, size=7, style="italic")
    axes.text(0.02, 0.93, "underconfident", color=GREY, size=7, style="italic")
    return {"bin": points, "calibrated": diagonal, "answers": bars[0]}


def _pit(top: float, bins: Sequence[Row], axes: Axes) -> Legend:
    width = bins[0]["bin_high"] - bins[0]["bin_low"]
    middles = [(row["bin_low"] + row["bin_high"]) / 2 for row in bins]
    bars = axes.bar(middles, _shares(bins), 0.92 * width, color=BLUE)
    flat = axes.axhline(width, color=panels.INK, linestyle="--", linewidth=0.9)
    axes.set(xlim=(0, 1), xlabel="where the outcome fell in its forecast", ylabel="share")
    axes.set_ylim(0, 1.05 * max(top, width))
    axes.grid(axis="x", visible=False)
    return {"outcomes": bars[0], "calibrated": flat}
