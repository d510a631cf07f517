"""The tables and the plot of `gaps`."""

from __future__ import annotations

from collections.abc import Sequence

from selpred.display import Column, Footnotes, Panel, Table
from selpred.render import layouts
from selpred.render.plots import panels
from selpred.render.plots.forests import Mark, forest
from selpred.render.tables import (
    Row,
    cohort_column,
    cohort_label,
    count_column,
    p_value,
    share_columns,
    text_columns,
    unless_empty,
)
from selpred.result import Findings, View


def _gap_columns(rows: Sequence[Row]) -> list[Column]:
    def p_values(heading: str, key: str) -> list[Column]:
        cells = [p_value(row[key]) for row in rows]
        return unless_empty(Column(heading, cells, numeric=True, optional=True))

    return [
        cohort_column(rows),
        Column("bucket", [row["bucket"] for row in rows]),
        *text_columns("kind", rows, "match_kind", optional=True),
        count_column("rows", rows, "support"),
        *share_columns("acc", rows, "acc_type"),
        *share_columns("headline", rows, "acc_headline", optional=True),
        *share_columns("lower", rows, "wilson_lower", optional=True),
        *share_columns("upper", rows, "wilson_upper"),
        *share_columns("target", rows, "target"),
        *share_columns("vs base", rows, "baseline_delta", signed=True),
        *p_values("p base", "baseline_p_adjusted"),
        *share_columns("drop", rows, "stress_drop"),
        *p_values("p drop", "stress_p_adjusted"),
        *text_columns("top wrong", rows, "top_wrong", optional=True),
    ]


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    rows, total = findings.frame.head(layouts.SCREEN_ROWS).to_dicts(), findings.frame.height
    title = rows[0]["run"]
    if total > len(rows):
        title += f": the worst {len(rows)} of {total:,} cohorts; -o FILE writes them all"
    return [Table(_gap_columns(rows), title)]


def _document(findings: Findings) -> Table:
    rows = findings.frame.to_dicts()
    reasons = [*text_columns("reason", rows, "reason"), *text_columns("remedy", rows, "remedy")]
    return Table(_gap_columns(rows) + reasons)


def _panels(findings: Findings) -> list[Panel]:
    rows = findings.frame.to_dicts()
    marks = [
        Mark(cohort_label(row), row["acc_type"], row["wilson_lower"], row["wilson_upper"])._replace(
            verdict=row["bucket"], against=row["target"]
        )
        for row in rows
    ]
    title = f"Accuracy of {panels.brief(rows[0]['run'])}, worst first"
    axis = f"accuracy, {panels.interval_name(findings)}"
    return [forest(title, marks, axis, reference_name="target")]


VIEW = View(_tables, _document, _panels)
