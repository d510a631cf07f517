"""The tables and the plot of `threshold`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from selpred.display import Column, Footnotes, Legend, Panel, Table
from selpred.render.plots import panels
from selpred.render.plots.curves import GENERALIZED, SELECTIVE, Line, draw_curves, highest
from selpred.render.plots.forests import Mark, forest, mark_labels
from selpred.render.plots.panels import BLUE, GREY, INK
from selpred.render.tables import (
    MISSING,
    Row,
    arm_label,
    cohort_label,
    grouped,
    number,
)
from selpred.result import Findings, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """A line per arm, where there are several; then a line per cohort."""
    rows = findings.frame.to_dicts()
    arms = list(grouped(rows, "run", "signal").values())
    tables = []
    if len(arms) > 1:
        overall = [arm[0] for arm in arms]
        runs, signals = ({row[key] for row in overall} for key in ("run", "signal"))
        # One label leaves the numbers more room than two.
        for (run,), same in grouped(overall, "run" if len(signals) > 1 else "signal").items():
            key = "signal" if len(signals) > 1 else "run"
            label = Column(key, [row[key] for row in same], label=True)
            title = run if len(signals) > 1 or len(runs) == 1 else f"signal {run}"
            tables.append(Table([label, *_columns(findings, same, footnotes)], title))
        arms = [arm for arm in arms if arm[0]["recommended"] and len(arm) > 1]
    for arm in arms:
        per_cohort = findings.provenance["parameters"]["per_cohort"]
        shown = arm if per_cohort or arm[0]["threshold"] is not None else arm[:1]
        labels = [Column("cohort", list(map(cohort_label, shown)), label=True)]
        columns = _columns(findings, shown, footnotes, pooled=not per_cohort and len(shown) > 1)
        title = arm_label(arm[0]["run"], arm[0]["signal"])
        tables.append(Table([*(labels if len(shown) > 1 else ()), *columns], title))
    return tables


def _document(findings: Findings) -> Table:
    rows = findings.frame.to_dicts()
    arms = Column("arm", [arm_label(row["run"], row["signal"]) for row in rows], label=True)
    cohorts = Column("cohort", list(map(cohort_label, rows)), label=True)
    notes = Column("note", [row["note"] or "" for row in rows])
    unmarked = [row | {"note": None} for row in rows]
    return Table([arms, cohorts, *_columns(findings, unmarked, Footnotes()), notes])


def _columns(
    findings: Findings, rows: Sequence[Row], footnotes: Footnotes, *, pooled: bool = False
) -> list[Column]:
    def measure(name: str, heading: str, *, interval: bool = True) -> Column:
        cells = []
        for row in rows:
            low, high = row[f"{name}_low"], row[f"{name}_high"]
            ends = f" [{low:.3f}, {high:.3f}]" if interval and low is not None else ""
            cells.append(number(row[name], 3) + ends)
        return Column(heading, cells)

    expected = findings.provenance["parameters"]["guarantee"] == "expected"
    verdicts = [f"{row['verdict']} {footnotes.marks(row['note'])}".rstrip() for row in rows]
    sizes = [MISSING if row["n"] is None else f"{row['n']:,}" for row in rows]
    # The conclusion gives the threshold in full, as it must be used.
    limits = Column("threshold", [rounded(row["threshold"]) for row in rows], optional=True)
    return [
        Column("n", sizes, numeric=True, optional=True),
        *([] if pooled else [limits]),
        measure("coverage", "coverage", interval=len(rows) == 1 and not expected),
        measure("risk", "risk", interval=not expected),
        *([measure("generalized_risk", "generalized risk")] if expected else []),
        Column("verdict", verdicts),
    ]


def rounded(value: float | None) -> str:
    """Marked where it is rounded, since a rounded threshold is another threshold."""
    if value is None:
        return MISSING
    short = f"{value:.6g}"
    return short if float(short) == value else f"~{short}"


def _panels(findings: Findings) -> list[Panel]:
    """The curve of the arm that is recommended or comes nearest; then its cohorts, or all arms."""
    rows = findings.frame.to_dicts()
    best = [row for row in rows if row["recommended"]]
    arms = [row for row in rows if row["cohort_key"] is None]
    drawn = _curve(findings)
    if best and max(len(best), len(arms)) > 1:
        drawn.append(_risks(findings, best if len(best) > 1 else arms))
    return drawn


def _curve(findings: Findings) -> list[Panel]:
    """One arm's held-out curve, with the limit, and the threshold if it has one."""
    parameters = findings.provenance["parameters"]
    risk = GENERALIZED if parameters["guarantee"] == "expected" else SELECTIVE
    measure = "risk" if risk == SELECTIVE else risk
    if not (points := findings._details.get("curve")):
        return []
    row = findings.frame.filter(run=points[0]["run"], signal=points[0]["signal"]).row(0, named=True)
    title = panels.brief(arm_label(row["run"], row["signal"]))
    unknown = dict.fromkeys(("ci_low", "ci_high"), pl.lit(None, pl.Float64))
    line = Line("held-out groups", 0, pl.DataFrame(points).with_columns(**unknown))
    limit = parameters["max_risk"]

    def draw(axes: Axes) -> Legend:
        top = max(highest([line], risk), limit, row[f"{measure}_high"] or 0)
        legend = draw_curves([line], risk, "", axes, top)
        legend[f"limit {limit:g}"] = axes.axhline(limit, color=INK, linestyle="--", linewidth=0.8)
        if row[measure] is None:
            axes.text(0.03, 0.95, row["verdict"], va="top", color=GREY, transform=axes.transAxes)
            return legend
        if row[f"{measure}_low"] is not None:
            ends = (row[f"{measure}_low"], row[f"{measure}_high"])
            axes.plot([row["coverage"]] * 2, ends, color=INK, linewidth=1.2)
        (point,) = axes.plot(row["coverage"], row[measure], "D", color=INK, markerfacecolor=BLUE)
        name = (
            "thresholds by cohort"
            if row["threshold"] is None
            else f"threshold {rounded(row['threshold'])}"
        )
        return legend | {name: point}

    return [Panel(title, draw)]


def _risks(findings: Findings, rows: Sequence[Row]) -> Panel:
    """The held-out risk of some rows of `threshold`, against the limit."""
    parameters = findings.provenance["parameters"]
    measure = "generalized_risk" if parameters["guarantee"] == "expected" else "risk"
    marks = [
        Mark(label, row[measure], row[f"{measure}_low"], row[f"{measure}_high"], row["verdict"])
        for label, row in zip(mark_labels(rows), rows, strict=True)
    ]
    name, limit = measure.replace("_", " "), parameters["max_risk"]
    axis = f"{name}, {panels.interval_name(findings)}"
    title = f"Held-out {name}"
    return forest(title, marks, axis, reference=limit, reference_name=f"limit {limit:g}")


VIEW = View(_tables, _document, _panels)
