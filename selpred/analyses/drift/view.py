"""The tables of `drift`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, time

from selpred.display import Column, Footnotes, Panel, Table
from selpred.render import layouts
from selpred.render.tables import (
    MISSING,
    Row,
    arm_label,
    cohort_column,
    cohort_label,
    count_column,
    share_columns,
    text_columns,
    unless_empty,
    with_interval,
)
from selpred.result import Findings, View

_SCREEN_WINDOWS = 30


def _moments(heading: str, moments: Sequence[datetime | None], **kind: bool) -> list[Column]:
    """Dates alone, where the time of day says nothing."""
    is_daily = all(moment is None or moment.time() == time() for moment in moments)
    length = len("2000-01-01" if is_daily else "2000-01-01 00:00")
    cells = [moment.isoformat(" ")[:length] if moment else MISSING for moment in moments]
    return unless_empty(Column(heading, cells, **kind))


def _verdict_columns(rows: Sequence[Row]) -> list[Column]:
    return [
        cohort_column(rows),
        Column("verdict", [row["verdict"] for row in rows]),
        *share_columns("effective", rows, "effective_confidence"),
        *share_columns("stated", rows, "stated_confidence"),
        *share_columns("live", rows, "live_accuracy"),
        *share_columns("auroc", rows, "auroc", optional=True),
        count_column("n", rows, "n"),
        *_moments("first alarm", [row["first_alarm_at"] for row in rows], optional=True),
    ]


def _window_columns(rows: Sequence[Row]) -> list[Column]:
    states = ["(reference)" if row["period"] == "reference" else row["alarm"] or "" for row in rows]
    return [
        Column("window", [row["window"] or "(none)" for row in rows], label=True),
        *_moments("from", [row["window_start"] for row in rows], optional=True),
        count_column("n", rows, "n"),
        *share_columns("stated", rows, "stated_confidence"),
        Column("accuracy", [with_interval(row, 3, key="live_accuracy") for row in rows]),
        *share_columns("auroc", rows, "auroc"),
        *([Column("alarm", states)] if any(states) else []),
    ]


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    frame = findings.frame
    arm = arm_label(frame["run"][0], frame["signal"][0])
    if not findings.provenance["parameters"]["timeline"]:
        rows = frame.head(layouts.SCREEN_ROWS).to_dicts()
        if frame.height > len(rows):
            arm += f": {len(rows)} of {frame.height:,} classes; -o FILE writes them all"
        marks = [footnotes.marks(row["note"]) for row in rows]
        return [Table([*_verdict_columns(rows), *([Column("", marks)] if any(marks) else [])], arm)]
    tables = []
    for windows in frame.partition_by("cohort_key", "cohort_value", maintain_order=True):
        rows = windows.tail(_SCREEN_WINDOWS).to_dicts()
        title = f"{arm}, {cohort_label(rows[0])}" if rows[0]["cohort_key"] else arm
        if windows.height > len(rows):
            title += f": the last {len(rows)} of {windows.height:,} windows; -o FILE writes all"
        tables.append(Table(_window_columns(rows), title))
    return tables


def _document(findings: Findings) -> Table:
    rows = findings.frame.to_dicts()
    if findings.provenance["parameters"]["timeline"]:
        return Table([cohort_column(rows), *_window_columns(rows)])
    advice = [*text_columns("directive", rows, "directive"), *text_columns("note", rows, "note")]
    return Table(_verdict_columns(rows) + advice)


def _panels(findings: Findings) -> list[Panel]:
    from selpred.analyses.drift import plot

    return plot.panels_of(findings)


VIEW = View(_tables, _document, _panels)
