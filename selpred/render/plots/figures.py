"""From panels to a matplotlib figure, and to bytes that depend on nothing but the result."""

from __future__ import annotations

import io
import itertools
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from selpred.display import Legend, Panel
from selpred.render.plots.panels import FAINT, GREY, INK, PALE, WIDTH, wrapped

_STYLE = {
    "font.size": 8,
    "text.parse_math": False,
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    # Or matplotlib measures every label again to place it.
    "axes.titley": 1.0,
    "axes.labelcolor": GREY,
    "axes.edgecolor": PALE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    **{f"{axis}tick.color": PALE for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "savefig.dpi": 160,
    # Text stays text, so it can be searched, and the viewer's fonts draw any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "selpred",
    "pdf.fonttype": 42,
}
# For the scripts that matplotlib's own font lacks, where the machine has one of them.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "Arial Unicode MS")
# Without a date, equal results give equal files.
_METADATA: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
}
_LINE_HEIGHT = 0.19
# What a row of panels needs for its labels, if they are written only once.
_LABELS_WIDTH = 1.3

# matplotlib's settings belong to the whole process.
_drawing = threading.RLock()


@cache
def _settings() -> dict[Any, Any]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)]
    defaults: dict[Any, Any] = dict(dict.items(matplotlib.rcParamsDefault))
    for key in ("backend", "interactive"):
        del defaults[key]
    sans = ["DejaVu Sans", "Helvetica", "Arial"]
    return defaults | _STYLE | {"font.family": fonts, "font.sans-serif": sans}


@contextmanager
def _styled() -> Iterator[None]:
    """Our settings in place of the user's, which come back afterwards."""
    with _drawing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # Checking every setting again takes a tenth of the time of a picture.
        is_styled = matplotlib.rcParams["svg.hashsalt"] == _STYLE["svg.hashsalt"]
        with nullcontext() if is_styled else matplotlib.rc_context(_settings()):
            yield


class _Picture(Figure):
    """A figure that keeps its style whenever it is drawn, and shows itself without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        with _styled():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return as_bytes(self, "png")


def figure_of(panels: Sequence[Panel]) -> Figure:
    rows = _in_rows(panels)
    columns = max(map(len, rows))
    width = WIDTH * columns
    if all(len(row) < columns or _share_labels(row) for row in rows):
        width -= _LABELS_WIDTH * (columns - 1)
    heights = [max(panel.height for panel in row) for row in rows]
    # A lone title starts at the picture's edge, since labels may take half of its width.
    is_alone = len(panels) == 1
    heading = ": ".join(filter(None, [panels[0].subject, panels[0].title if is_alone else ""]))
    with _styled():
        figure = _Picture(figsize=(width, sum(heights)), layout="constrained")
        strips = figure.subfigures(len(rows), 1, height_ratios=heights, squeeze=False)[:, 0]
        legend: Legend = {}
        for strip, row in zip(strips, rows, strict=True):
            across = columns if _share_labels(row) else min(columns, round(width / WIDTH))
            grid = strip.add_gridspec(1, max(len(row), across), wspace=0.06)
            for position, panel in enumerate(row):
                axes = strip.add_subplot(grid[position])
                legend |= panel.draw(axes)
                if position and _share_labels(row):
                    axes.tick_params(labelleft=False)
                if not is_alone:
                    axes.set_title(wrapped(panel.title, 26 if _share_labels(row) else 38))
        figure.set_figheight(
            sum(heights) + _add_heading(figure, heading, width) + _add_legend(figure, legend, width)
        )
    return figure


def _in_rows(panels: Sequence[Panel]) -> list[list[Panel]]:
    """Rows of up to three, with panels of one kind side by side."""
    if len(panels) == 2:
        return [list(panels)]
    rows = []
    for _, alike in itertools.groupby(panels, key=lambda panel: panel.rows):
        same = list(alike)
        across = 2 if len(same) == 4 else 3
        rows += [same[start : start + across] for start in range(0, len(same), across)]
    return rows


def _share_labels(row: Sequence[Panel]) -> bool:
    return bool(row[0].rows) and all(panel.rows == row[0].rows for panel in row)


def _add_heading(figure: Figure, heading: str, width: float) -> float:
    """Add it above the panels, and give the height that it takes."""
    if not heading:
        return 0.0
    text = wrapped(heading, int(width * 11.5))
    figure.suptitle(text, x=0.05 / width, ha="left", size=9, weight="bold")
    return _LINE_HEIGHT * (text.count("\n") + 1)


def _add_legend(figure: Figure, legend: Legend, width: float) -> float:
    """Add it below the panels, and give the height that it takes."""
    if not legend:
        return 0.0
    # Each entry's width in inches, roughly. A legend fills its columns one after the other.
    sizes = [0.42 + 0.064 * len(label) for label in legend]
    fitting = (
        across
        for across in range(len(sizes), 1, -1)
        if sum(column.max() for column in np.array_split(sizes, across)) <= width
    )
    across = next(fitting, 1)
    # The labels go in afterwards, or one that starts with an underscore would be dropped.
    drawn = figure.legend(
        list(legend.values()), ["-"] * len(legend), loc="outside lower center", ncols=across
    )
    for text, label in zip(drawn.get_texts(), legend, strict=True):
        text.set_text(label)
    return _LINE_HEIGHT * math.ceil(len(legend) / across) + 0.1


def as_svg(panel: Panel) -> str:
    with _styled():
        figure = figure_of([panel])
        # Laid out once and for all, which spares `savefig` a trial drawing.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        return as_bytes(figure, "svg").decode()


def as_bytes(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    with _styled():
        figure.savefig(file, format=format, metadata=_METADATA.get(format))
    return file.getvalue()
