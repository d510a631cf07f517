"""The tables and the plot of `slices`."""

from __future__ import annotations

from selpred.display import Column, Footnotes, Panel, Table
from selpred.render import estimates
from selpred.render.plots.forests import Mark, axis_label, forest
from selpred.render.tables import (
    arm_label,
    count_column,
    decimals_for,
    grouped,
    number,
    p_value,
    slice_label,
    with_interval,
)
from selpred.result import Findings, View


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    tables: list[Table] = []
    for (metric,), rows in grouped(findings.frame.to_dicts(), "metric").items():
        decimals = decimals_for([row["estimate"] for row in rows])
        marks = [footnotes.marks(row["note"]) for row in rows]
        p_values = [p_value(row["p_adjusted"]) for row in rows]
        rest = [number(row["rest_estimate"], decimals) for row in rows]
        columns = [
            Column("slice", list(map(slice_label, rows)), label=True),
            count_column("n", rows, "n", optional=True),
            Column(metric, [with_interval(row, decimals) for row in rows]),
            Column("rest", rest, numeric=True),
            Column("p adj", p_values, numeric=True, optional=True),
            *([Column("", marks)] if any(marks) else []),
        ]
        arm = arm_label(rows[0]["run"], rows[0]["signal"])
        tables.append(Table(columns, "" if tables else f"{arm}, on the held-out groups"))
    return tables


def _panels(findings: Findings) -> list[Panel]:
    drawn = []
    for (metric,), rows in grouped(findings.frame.to_dicts(), "metric").items():
        marks = [
            Mark.of(slice_label(row), row)._replace(verdict="fails", against=row["rest_estimate"])
            for row in rows
        ]
        title = f"Slices with high {metric}"
        drawn.append(
            forest(title, marks, axis_label(findings, rows, metric), reference_name="the rest")
        )
    return drawn


VIEW = View(_tables, estimates.flat, _panels)
