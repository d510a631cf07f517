"""What every picture is made of: panels, colours, and labels that fit."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from selpred.display import Legend, Panel
from selpred.render.escaping import for_terminal
from selpred.render.tables import Row, arm_label
from selpred.result import Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which survives each kind of colour blindness. Dashes and markers repeat
# what a colour says, for print.
BLUE, RED, GREEN, PURPLE, ORANGE, SKY = SERIES = (
    *("#0072b2", "#d55e00", "#009e73"),
    *("#cc79a7", "#e69f00", "#56b4e9"),
)
INK, GREY, PALE, FAINT = "#1f2933", "#66707a", "#c3c9cf", "#eceff1"

# In inches. One panel at this width is legible on a phone.
WIDTH = 3.9
# More panels than anyone looks at.
MOST_PANELS = 12

_LINE = 28
# XML can't hold these, and a font can't draw them.
_NOT_TEXT = re.compile("[\ud800-\udfff\ufffe\uffff]")


def message(title: str, text: str) -> Panel:
    """A panel that says why there is nothing to draw."""

    def draw(axes: Axes) -> Legend:
        axes.set_axis_off()
        axes.text(0, 0.9, wrapped(text, 56), va="top", color=GREY, transform=axes.transAxes)
        return {}

    return Panel(title, draw, height=1.3)


def first_of(panels: Sequence[Panel], noun: str) -> list[Panel]:
    """As many as fit in a picture, and a word about the rest."""
    if len(panels) <= MOST_PANELS:
        return list(panels)
    rest = len(panels) - MOST_PANELS + 1
    more = message(f"{rest:,} more {noun}", "They are not drawn. Ask for fewer to see them.")
    return [*panels[: MOST_PANELS - 1], more]


def wrapped(text: str, width: int) -> str:
    lines = [_NOT_TEXT.sub("\ufffd", for_terminal(line)) for line in text.split("\n")]
    return "\n".join(textwrap.fill(line, width) for line in lines)


def shortened(names: Sequence[str], limit: int = 2 * _LINE - 8) -> list[str]:
    """Names of one line and at most about `limit` characters, still told apart.

    >>> shortened(["experiments/2026/march/a", "experiments/2026/march/b"], 12)
    ['…rch/a', '…rch/b']
    """
    texts = [_NOT_TEXT.sub("\ufffd", for_terminal(name)) for name in names]
    long = [text for text in texts if len(text) > limit]
    differences = (at for at, letters in enumerate(zip_longest(*long)) if len(set(letters)) > 1)
    shared = next(differences, 0) - 4
    seen: Counter[str] = Counter()
    short = []
    for text in texts:
        if len(text) > limit and shared > 1:
            text = f"…{text[shared:]}"
        if len(text) > limit:
            text = f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
        seen[text] += 1
        short.append(text if seen[text] == 1 else f"{text} ({seen[text]})")
    return short


def brief(name: str) -> str:
    return shortened([name])[0]


def row_labels(names: Sequence[str]) -> list[str]:
    r"""Labels of up to two lines. A long arm breaks between its run and its signal.

    >>> row_labels(["small@p", "a-larger-model-2026@stated_confidence"])
    ['small@p', 'a-larger-model-2026\n@stated_confidence']
    """
    labels = []
    for whole, short in zip(shortened(names, 2 * _LINE), shortened(names), strict=True):
        run, _, signal = whole.rpartition("@")
        if run and max(len(run), len(signal) + 1) <= _LINE < len(whole):
            labels.append(f"{run}\n@{signal}")
        else:
            labels.append(textwrap.fill(short, _LINE, break_on_hyphens=False))
    return labels


def arm_names(rows: Sequence[Row]) -> list[str]:
    """Each row's run and signal, leaving out whichever all of them share."""
    runs, signals = ({row[key] for row in rows} for key in ("run", "signal"))
    if len(signals) == 1:
        return [row["run"] for row in rows]
    if len(runs) == 1 and None not in signals:
        return [row["signal"] for row in rows]
    return [arm_label(row["run"], row["signal"]) for row in rows]


def interval_name(findings: Findings) -> str:
    return f"{findings.provenance['parameters']['level'] * 100:g}% interval"
