"""The tables and the plots of `rank`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from selpred.analyses.rank.costs import KINDS, frontier
from selpred.analyses.rank.summary import BEHIND, BEST, CONTENDER
from selpred.display import Column, Footnotes, Legend, Panel, Table
from selpred.render import estimates
from selpred.render.plots import panels
from selpred.render.plots.forests import Mark, axis_label, forest
from selpred.render.plots.panels import BLUE, GREY, INK
from selpred.render.tables import (
    MISSING,
    Row,
    arm_label,
    cell,
    cohort_label,
    decimals_for,
    grouped,
    number,
    text_columns,
    unless_empty,
)
from selpred.result import Findings, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Beyond this many times the lowest, costs get a logarithmic axis.
_WIDE_RANGE = 20


def _cohorts(findings: Findings) -> list[list[Row]]:
    return list(grouped(findings.frame.to_dicts(), "cohort_key", "cohort_value").values())


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}-{high}"


def _beaten(findings: Findings, rows: Sequence[Row]) -> list[str]:
    """For each row, the ranks of those that it beats, as ranges."""
    is_signed = len({row["run"] for row in rows}) < len(rows)
    names = [arm_label(row["run"], row["signal"] if is_signed else None) for row in rows]
    ranks = {name: row["rank"] for name, row in zip(names, rows, strict=True)}
    losers: dict[str, set[str]] = {name: set() for name in names}
    for win in findings.counts["wins"]:
        if cohort_label(win) == cohort_label(rows[0]):
            losers[win["winner"]].add(win["loser"])
    cells = []
    for beaten in losers.values():
        runs = [list(same) for is_in, same in groupby(names, beaten.__contains__) if is_in]
        cells.append(", ".join(_span(ranks[run[0]], ranks[run[-1]]) for run in runs) or MISSING)
    return cells


def _columns(findings: Findings, rows: Sequence[Row]) -> list[Column]:
    spans = [_span(r["rank_low"], r["rank_high"]) if r["rank_low"] else MISSING for r in rows]
    heading = estimates.interval_heading(findings, rows[0]["metric"])
    columns = [
        Column("rank", [str(row["rank"] or MISSING) for row in rows], numeric=True, label=True),
        Column("run", panels.arm_names(rows), label=True),
        Column(heading, estimates.estimate_cells(rows)),
        *unless_empty(Column("could be", spans)),
        *unless_empty(Column("beats", _beaten(findings, rows))),
        *text_columns("standing", rows, "standing", optional=True),
    ]
    for kind in KINDS:
        decimals = decimals_for([row[kind] for row in rows])
        cells = [number(row[kind], decimals) + " *" * bool(row[frontier(kind)]) for row in rows]
        columns += unless_empty(Column(kind, cells))
    return columns


def tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    found: list[Table] = []
    for rows in _cohorts(findings):
        marks = [footnotes.marks(row["note"]) for row in rows]
        signals = {row["signal"] for row in rows}
        title = f"{cohort_label(rows[0])}, n = {max(row['n'] for row in rows):,}"
        if len(signals) == 1 and None not in signals:
            title += f", signal {signals.pop()}"
        if findings.counts["measures"] and not found:
            title += f"; * means no other run is ahead on both that and {rows[0]['metric']}"
        notes = [Column("", marks)] if any(marks) else []
        found.append(Table(_columns(findings, rows) + notes, title))
    return found


def _document(findings: Findings) -> Table:
    rows, flat = findings.frame.to_dicts(), estimates.flat(findings).columns
    ranks = ("rank", "rank_low", "rank_high", "standing")
    added = [column for key in ranks for column in text_columns(key, rows, key)]
    for kind in KINDS:
        added += unless_empty(Column(kind, [number(row[kind]) for row in rows], numeric=True))
        added += unless_empty(Column(frontier(kind), [cell(row[frontier(kind)]) for row in rows]))
    return Table([*flat, *added])


def _panels(findings: Findings) -> list[Panel]:
    overall, *cohorts = _cohorts(findings)
    metric, names = overall[0]["metric"], panels.arm_names(overall)
    marks = [
        Mark.of(name, row)._replace(verdict=row["standing"])
        for name, row in zip(names, overall, strict=True)
    ]
    drawn = [forest(metric, marks, axis_label(findings, overall, "estimate"))]
    for rows in (overall, *cohorts):
        by_name = dict(zip(panels.arm_names(rows), rows, strict=True))
        title = panels.brief(cohort_label(rows[0])) if cohorts else "rank"
        drawn.append(_ranks(findings, title, {name: by_name[name] for name in names}))
    for kind, measure in findings.counts["measures"].items():
        priced = [row for row in overall if row[frontier(kind)] is not None]
        if priced:
            title = f"{metric} against {panels.brief(measure)}"
            drawn.append(Panel(title, partial(_draw_costs, priced, kind, measure)))
    return panels.first_of(drawn, "panels")


def _ranks(findings: Findings, title: str, rows: dict[str, Row]) -> Panel:
    marks = [
        Mark(name, row["rank"], row["rank_low"], row["rank_high"], row["standing"])
        for name, row in rows.items()
    ]
    has_intervals = any(mark.low for mark in marks)
    axis = f"rank, joint {panels.interval_name(findings)}" if has_intervals else "rank"
    panel = forest(title, marks, axis)

    def draw(axes: Axes) -> Legend:
        legend = panel.draw(axes)
        step = -(-len(marks) // 6)
        axes.set_xticks(range(1, len(marks) + 1, step))
        axes.set_xlim(0.5, len(marks) + 0.5)
        return {name: legend[name] for name in (BEST, CONTENDER, BEHIND) if name in legend}

    return Panel(panel.title, draw, panel.height, panel.rows)


def _draw_costs(rows: Sequence[Row], kind: str, measure: str, axes: Axes) -> Legend:
    front = sorted((row for row in rows if row[frontier(kind)]), key=lambda row: row[kind])
    rest = [row for row in rows if not row[frontier(kind)]]
    for row in rows:
        if row["ci_low"] is not None:
            colour = BLUE if row[frontier(kind)] else GREY
            axes.vlines(row[kind], row["ci_low"], row["ci_high"], color=colour, linewidth=0.8)
        axes.annotate(
            str(row["rank"]),
            (row[kind], row["estimate"]),
            xytext=(4, -7),
            textcoords="offset points",
            color=INK,
            size=7,
        )
    legend: Legend = {}
    for label, same, style in (
        ("none ahead on both", front, {"color": BLUE, "drawstyle": "steps-post", "linewidth": 0.8}),
        ("others", rest, {"color": GREY, "linestyle": "", "markerfacecolor": "white"}),
    ):
        if same:
            places = [row[kind] for row in same], [row["estimate"] for row in same]
            (legend[label],) = axes.plot(*places, marker="s", **style)
    prices = [row[kind] for row in rows]
    if max(prices) > _WIDE_RANGE * min(prices) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.1)
    axes.set_xlabel(f"mean {panels.brief(measure)}; the numbers are ranks", loc="right")
    axes.set_ylabel(rows[0]["metric"])
    return legend


VIEW = View(tables, _document, _panels)
