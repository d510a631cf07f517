"""The table and the plot of `cascade`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from selpred.analyses.cascade.summary import CASCADE
from selpred.analyses.threshold.view import rounded
from selpred.display import Column, Footnotes, Legend, Panel, Table
from selpred.errors import counted
from selpred.render.plots import panels
from selpred.render.plots.panels import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED
from selpred.render.tables import Row, decimals_for, number
from selpred.result import Findings, View

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def _labels(rows: Sequence[Row]) -> list[str]:
    cheap, big, _, *cascades = rows
    signals = [f" on {row['signal']}" * (len(cascades) > 1) for row in cascades]
    alone = (f"{row['run']} alone" for row in (cheap, big))
    return [*alone, "random routing", *(CASCADE + signal for signal in signals)]


def _table(findings: Findings, footnotes: Footnotes, *, is_brief: bool) -> Table:
    rows = findings.frame.to_dicts()

    def measure(name: str, decimals: int = 3, *, optional: bool = False) -> Column:
        cells, signed = [], name == "excess_risk"
        for row in rows:
            value, low, high = (row[name + end] for end in ("", "_low", "_high"))
            ends = ", ".join(number(end, decimals, signed=signed) for end in (low, high))
            is_shown = low is not None and (signed or not is_brief)
            cells.append(number(value, decimals, signed=signed) + f" [{ends}]" * is_shown)
        heading = name.replace("_", " ")
        return Column(heading, cells, numeric=is_brief and not signed, optional=optional)

    limits = Column("threshold", [rounded(row["threshold"]) for row in rows], optional=True)
    verdicts = [f"{row['verdict']} {footnotes.marks(row['note'])}".rstrip() for row in rows]
    columns = [
        Column("option", _labels(rows), label=True),
        # The conclusion gives the threshold in full, as it must be used.
        *([] if is_brief else [limits]),
        measure("kept"),
        measure("cost", max(decimals_for([row["cost"] for row in rows]) - 1, 0), optional=True),
        measure("saving"),
        measure("risk", optional=True),
        measure("excess_risk"),
        Column("verdict", verdicts),
    ]
    return Table(columns, "On " + counted(rows[0]["n"], f"{rows[0]['measured_on']} question"))


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    return [_table(findings, footnotes, is_brief=True)]


def _document(findings: Findings) -> Table:
    notes = Column("note", findings.frame["note"].fill_null("").to_list())
    unmarked = replace(findings, frame=findings.frame.with_columns(note=None))
    return Table([*_table(unmarked, Footnotes(), is_brief=False).columns, notes])


def _panels(findings: Findings) -> list[Panel]:
    rows, points = findings.frame.to_dicts(), findings._details["curve"]
    cheap, big = rows[:2]
    signal, margin = points[0]["signal"], findings.provenance["parameters"]["margin"]

    def draw(axes: Axes) -> Legend:
        def line(rows: Sequence[Row], **style: Any) -> Artist:
            return axes.plot(*zip(*((r["cost"], r["risk"]) for r in rows), strict=True), **style)[0]

        legend = {
            f"thresholds on {panels.brief(signal)}": line(points, color=BLUE),
            "random mixes": line([cheap, big], color=PALE),
            f"margin {margin:g}": axes.axhline(
                big["risk"] + margin, color=INK, linestyle="--", linewidth=0.8
            ),
        }
        shown = [
            row for row in rows[3:] if row["signal"] == signal and row["threshold"] is not None
        ]
        names = panels.shortened([*_labels(rows)[:3], CASCADE])
        styles = [("s", ORANGE), ("^", RED), ("o", GREY), ("D", GREEN)]
        for row, name, (marker, colour) in zip([*rows[:3], *shown], names, styles, strict=False):
            if row["risk_low"] is not None:
                axes.vlines(row["cost"], row["risk_low"], row["risk_high"], colour, linewidth=1)
            legend[name] = line([row], marker=marker, color=colour, linestyle="none", zorder=3)
        axes.set(xlabel="cost per question", ylabel=f"risk, {panels.interval_name(findings)}")
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        return legend

    return [Panel("Cost against risk", draw)]


VIEW = View(_tables, _document, _panels)
