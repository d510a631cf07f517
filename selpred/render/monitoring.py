"""Tables of gaps, slices and drift."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, time

from selpred.render.tables import (
    MISSING,
    Column,
    Document,
    Footnotes,
    Layout,
    Row,
    Table,
    arm_label,
    cohort_label,
    decimals_for,
    grouped,
    number,
    p_value,
    slice_label,
    with_interval,
)
from selpred.result import Findings

_SCREEN_COHORTS = 200
_SCREEN_WINDOWS = 30


def _shares(heading: str, rows: Sequence[Row], key: str, **kind: bool) -> list[Column]:
    """A column of numbers, or none if all are null."""
    cells = [number(row[key], 3, signed=key == "baseline_delta") for row in rows]
    return _unless_empty(Column(heading, cells, numeric=True, **kind))


def _texts(heading: str, rows: Sequence[Row], key: str, **kind: bool) -> list[Column]:
    cells = [MISSING if row[key] is None else str(row[key]) for row in rows]
    return _unless_empty(Column(heading, cells, **kind))


def _counts(heading: str, rows: Sequence[Row], key: str, **kind: bool) -> Column:
    return Column(heading, [f"{row[key]:,}" for row in rows], numeric=True, **kind)


def _unless_empty(column: Column) -> list[Column]:
    return [column] if set(column.cells) - {MISSING} else []


def _cohorts(rows: Sequence[Row]) -> Column:
    """Values alone, where one key can head them all."""
    key, *others = dict.fromkeys(row["cohort_key"] for row in rows)
    if others or key is None:
        return Column("cohort", list(map(cohort_label, rows)), label=True)
    return Column(key, [cohort_label(row).removeprefix(f"{key}=") for row in rows], label=True)


def _gap_columns(rows: Sequence[Row]) -> list[Column]:
    def p_values(heading: str, key: str) -> list[Column]:
        cells = [p_value(row[key]) for row in rows]
        return _unless_empty(Column(heading, cells, numeric=True, optional=True))

    return [
        _cohorts(rows),
        Column("bucket", [row["bucket"] for row in rows]),
        *_texts("kind", rows, "match_kind", optional=True),
        _counts("rows", rows, "support"),
        *_shares("acc", rows, "acc_type"),
        *_shares("headline", rows, "acc_headline", optional=True),
        *_shares("lower", rows, "wilson_lower", optional=True),
        *_shares("upper", rows, "wilson_upper"),
        *_shares("target", rows, "target"),
        *_shares("vs base", rows, "baseline_delta"),
        *p_values("p base", "baseline_p_adjusted"),
        *_shares("drop", rows, "stress_drop"),
        *p_values("p drop", "stress_p_adjusted"),
        *_texts("top wrong", rows, "top_wrong", optional=True),
    ]


def gaps(findings: Findings, footnotes: Footnotes) -> list[Table]:
    rows, total = findings.frame.head(_SCREEN_COHORTS).to_dicts(), findings.frame.height
    title = rows[0]["run"]
    if total > len(rows):
        title += f": the worst {len(rows)} of {total:,} cohorts; -o FILE writes them all"
    return [Table(_gap_columns(rows), title)]


def slices(findings: Findings, footnotes: Footnotes) -> list[Table]:
    tables: list[Table] = []
    for (metric,), rows in grouped(findings.frame.to_dicts(), "metric").items():
        decimals = decimals_for([row["estimate"] for row in rows])
        marks = [footnotes.marks(row["note"]) for row in rows]
        p_values = [p_value(row["p_adjusted"]) for row in rows]
        rest = [number(row["rest_estimate"], decimals) for row in rows]
        columns = [
            Column("slice", list(map(slice_label, rows)), label=True),
            _counts("n", rows, "n", optional=True),
            Column(metric, [with_interval(row, decimals) for row in rows]),
            Column("rest", rest, numeric=True),
            Column("p adj", p_values, numeric=True, optional=True),
            *([Column("", marks)] if any(marks) else []),
        ]
        arm = arm_label(rows[0]["run"], rows[0]["signal"])
        tables.append(Table(columns, "" if tables else f"{arm}, on the held-out groups"))
    return tables


def _moments(heading: str, moments: Sequence[datetime | None], **kind: bool) -> list[Column]:
    """Dates alone, where the time of day says nothing."""
    is_daily = all(moment is None or moment.time() == time() for moment in moments)
    length = len("2000-01-01" if is_daily else "2000-01-01 00:00")
    cells = [moment.isoformat(" ")[:length] if moment else MISSING for moment in moments]
    return _unless_empty(Column(heading, cells, **kind))


def _verdict_columns(rows: Sequence[Row]) -> list[Column]:
    return [
        _cohorts(rows),
        Column("verdict", [row["verdict"] for row in rows]),
        *_shares("effective", rows, "effective_confidence"),
        *_shares("stated", rows, "stated_confidence"),
        *_shares("live", rows, "live_accuracy"),
        *_shares("auroc", rows, "auroc", optional=True),
        _counts("n", rows, "n"),
        *_moments("first alarm", [row["first_alarm_at"] for row in rows], optional=True),
    ]


def _window_columns(rows: Sequence[Row]) -> list[Column]:
    states = ["(reference)" if row["period"] == "reference" else row["alarm"] or "" for row in rows]
    return [
        Column("window", [row["window"] or "(none)" for row in rows], label=True),
        *_moments("from", [row["window_start"] for row in rows], optional=True),
        _counts("n", rows, "n"),
        *_shares("stated", rows, "stated_confidence"),
        Column("accuracy", [with_interval(row, 3, key="live_accuracy") for row in rows]),
        *_shares("auroc", rows, "auroc"),
        *([Column("alarm", states)] if any(states) else []),
    ]


def drift(findings: Findings, footnotes: Footnotes) -> list[Table]:
    frame = findings.frame
    arm = arm_label(frame["run"][0], frame["signal"][0])
    if not findings.provenance["parameters"]["timeline"]:
        rows = frame.head(_SCREEN_COHORTS).to_dicts()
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


def _gaps_document(findings: Findings) -> Table:
    rows = findings.frame.to_dicts()
    reasons = [*_texts("reason", rows, "reason"), *_texts("remedy", rows, "remedy")]
    return Table(_gap_columns(rows) + reasons)


def _drift_document(findings: Findings) -> Table:
    rows = findings.frame.to_dicts()
    if findings.provenance["parameters"]["timeline"]:
        return Table([_cohorts(rows), *_window_columns(rows)])
    advice = [*_texts("directive", rows, "directive"), *_texts("note", rows, "note")]
    return Table(_verdict_columns(rows) + advice)


LAYOUTS: dict[str, Layout] = {"gaps": gaps, "slices": slices, "drift": drift}
DOCUMENTS: dict[str, Document] = {
    "gaps": _gaps_document,
    "drift": _drift_document,
}
