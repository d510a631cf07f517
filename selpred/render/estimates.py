"""Tables of metrics and of paired differences."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from selpred.display import Column, Footnotes, Panel, Table
from selpred.model import WIDTH_SIGNAL
from selpred.render.plots import calibration, forests, panels
from selpred.render.tables import (
    MISSING,
    Row,
    arm_label,
    cohort_label,
    decimals_for,
    grouped,
    number,
    p_value,
    with_interval,
)
from selpred.result import Findings, View

_LABELS: dict[str, Callable[[Row], str]] = {
    "run": lambda row: str(row["run"]),
    "signal": lambda row: row["signal"] or MISSING,
    "cohort": cohort_label,
}

# From here on a number is shown by its exponent, as a log score can be astronomical.
_HUGE = 1e12
_RANKING_METRIC = re.compile(r"e?aurc|e?augrc|.*@")


def _rows(findings: Findings) -> list[dict[str, Any]]:
    """The rows, without a forecast's default signal where nothing was ranked by it."""
    rows = findings.frame.to_dicts()
    by_width = "forecasts" in findings.counts and all(row["signal"] == WIDTH_SIGNAL for row in rows)
    if by_width and not any(_RANKING_METRIC.match(row["metric"]) for row in rows):
        return [row | {"signal": None, "baseline_signal": None} for row in rows]
    return rows


def interval_heading(findings: Findings, name: str) -> str:
    level = findings.provenance["parameters"].get("level")
    has_intervals = level and findings.frame["ci_low"].is_not_null().any()
    return f"{name} [{level * 100:g}% interval]" if has_intervals else name


def _varying_labels(rows: Sequence[Row]) -> list[Column]:
    columns = [Column(name, list(map(of, rows)), label=True) for name, of in _LABELS.items()]
    return [column for column in columns if len(set(column.cells)) > 1]


def _shared_arm(rows: Sequence[Row]) -> str:
    """The run and signal, as far as all the rows have them in common."""
    runs, signals = ({row[key] for row in rows} for key in ("run", "signal"))
    run, signal = (values.pop() if len(values) == 1 else None for values in (runs, signals))
    return arm_label(run, signal) if run else f"signal {signal}" if signal else ""


def estimate_cells(rows: Sequence[Row], *, signed: bool = False) -> list[str]:
    """Rows of one metric share their decimals."""
    decimals = {
        metric: decimals_for([row[key] for row in same for key in ("estimate", "ci_high")])
        for (metric,), same in grouped(rows, "metric").items()
    }
    return [_estimate_cell(row, decimals[row["metric"]], signed) for row in rows]


def _estimate_cell(row: Row, decimals: int, signed: bool) -> str:
    values = [row[key] for key in ("estimate", "ci_low", "ci_high") if row[key] is not None]
    if any(abs(value) >= _HUGE for value in values):
        first, *ends = (f"{value:{'+' if signed else ''}.2g}" for value in values)
        return f"{first} [{', '.join(ends)}]" if ends else first
    # A row far smaller than its neighbours would be left with too few digits.
    if decimals < 4 and (own := decimals_for(values)) > decimals + 1:
        decimals = own
    return with_interval(row, decimals, signed=signed)


def _notes(rows: Sequence[Row], footnotes: Footnotes) -> list[Column]:
    marks = [footnotes.marks(row["note"]) for row in rows]
    return [Column("", marks)] if any(marks) else []


def metrics(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """One line per run, signal and cohort; or, where there is only one, a line per metric."""
    rows = _rows(findings)
    lines = grouped(rows, "run", "signal", "cohort_key", "cohort_value")
    if len(lines) == 1:
        columns = [
            Column("metric", [row["metric"] for row in rows], label=True),
            Column(interval_heading(findings, "estimate"), estimate_cells(rows)),
            Column("n", [f"{row['n']:,}" for row in rows], numeric=True),
        ]
        return [Table(columns + _notes(rows, footnotes), _shared_arm(rows))]
    labels = _varying_labels([same[0] for same in lines.values()])
    # With cohorts of several arms, three labels would leave no room for numbers.
    if len(labels) > 1 and labels[-1].heading == "cohort":
        parts = list(grouped(rows, "run", "signal").values())
    else:
        parts = [list(rows)]
    return [_metric_grid(part, footnotes) for part in parts]


def _metric_grid(rows: Sequence[Row], footnotes: Footnotes) -> Table:
    keys = ("run", "signal", "cohort_key", "cohort_value")
    lines = grouped(rows, *keys)
    columns = _varying_labels([same[0] for same in lines.values()])
    sizes = [f"{max(row['n'] for row in same):,}" for same in lines.values()]
    columns.append(Column("n", sizes, numeric=True))
    for (metric,), same in grouped(rows, "metric").items():
        marks = [footnotes.marks(row["note"]) for row in same]
        shared = marks[0] if len(set(marks)) == 1 else ""
        cells = {
            tuple(row[key] for key in keys): text if shared else f"{text} {mark}".rstrip()
            for row, text, mark in zip(same, estimate_cells(same), marks, strict=True)
        }
        heading = f"{metric} {shared}".rstrip()
        columns.append(Column(heading, [cells.get(line, MISSING) for line in lines]))
    return Table(columns, _shared_arm(rows))


def differences(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """A table per metric with a line per candidate or cohort; for one pair, a line per metric."""
    rows = _rows(findings)
    has_cohorts = any(row["cohort_key"] for row in rows)
    keys = ("baseline", "baseline_signal", *(("run", "signal") if has_cohorts else ()))
    tables = []
    for same in grouped(rows, *keys).values():
        baseline = arm_label(same[0]["baseline"], same[0]["baseline_signal"])
        pair = f"{_shared_arm(same) or 'each'} minus {baseline}"
        by_metric = grouped(same, "metric")
        if len(by_metric) == len(same):
            labels = [Column("metric", [row["metric"] for row in same], label=True)]
            tables.append(Table(labels + _difference_columns(findings, same, footnotes), pair))
            continue
        for position, ((metric,), part) in enumerate(by_metric.items()):
            columns = _varying_labels(part) + _difference_columns(findings, part, footnotes)
            tables.append(Table(columns, metric if position else f"{pair}\n\n{metric}"))
    return tables


def _difference_columns(
    findings: Findings, rows: Sequence[Row], footnotes: Footnotes | None
) -> list[Column]:
    def side(key: str) -> list[str]:
        values = [row[key] for row in rows]
        return [
            f"{v:.2g}" if v and abs(v) >= _HUGE else number(v, decimals_for([v])) for v in values
        ]

    verdicts = [row["verdict"] or MISSING for row in rows]
    if footnotes is not None:
        marks = [footnotes.marks(row["note"]) for row in rows]
        verdicts = [f"{v} {mark}".rstrip() for v, mark in zip(verdicts, marks, strict=True)]
    return [
        Column("base", side("baseline_estimate"), numeric=True, optional=True),
        Column("this", side("candidate_estimate"), numeric=True, optional=True),
        Column(interval_heading(findings, "difference"), estimate_cells(rows, signed=True)),
        Column("p adj", [p_value(row["p_adjusted"]) for row in rows], numeric=True, optional=True),
        Column("verdict", verdicts),
        *(
            [Column("by margin", [row["margin_verdict"] or MISSING for row in rows])]
            if "margin_verdict" in findings.frame.columns
            else []
        ),
    ]


def flat(findings: Findings) -> Table:
    """Every row on a line of its own, with its note in full."""
    rows = _rows(findings)
    columns = [Column(name, list(map(of, rows)), label=True) for name, of in _LABELS.items()]
    columns.append(Column("metric", [row["metric"] for row in rows], label=True))
    if "baseline" in findings.frame.columns:
        baselines = [arm_label(row["baseline"], row["baseline_signal"]) for row in rows]
        columns += [Column("baseline", baselines), *_difference_columns(findings, rows, None)]
    else:
        columns.append(Column(interval_heading(findings, "estimate"), estimate_cells(rows)))
    columns.append(Column("n", [f"{row['n']:,}" for row in rows], numeric=True))
    if any(row["note"] for row in rows):
        columns.append(Column("note", [row["note"] or "" for row in rows]))
    return Table(columns)


def _estimate_panels(findings: Findings) -> list[Panel]:
    diagrams = [*calibration.reliability(findings), *calibration.pit(findings)]
    metrics = panels.first_of(forests.of_estimates(findings), "metrics")
    return metrics + panels.first_of(diagrams, "diagrams")


def _difference_panels(findings: Findings) -> list[Panel]:
    return panels.first_of(forests.of_differences(findings), "metrics")


ESTIMATES_VIEW = View(metrics, flat, _estimate_panels)
DIFFERENCES_VIEW = View(differences, flat, _difference_panels)
