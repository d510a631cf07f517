"""Tables of curves and of stored runs."""

from __future__ import annotations

from selpred.model import STATUSES
from selpred.render.tables import (
    Column,
    Footnotes,
    Table,
    arm_label,
    cell,
    cohort_label,
    decimals_for,
    number,
    with_interval,
)
from selpred.result import Findings

_CURVE_LINES = 20


def curves(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """Each curve, thinned to the points nearest to even steps of coverage."""
    import numpy as np

    tables = []
    keys = ["run", "signal", "cohort_key", "cohort_value"]
    for points in findings.frame.partition_by(keys, maintain_order=True):
        first = points.row(0, named=True)
        title = arm_label(first["run"], first["signal"])
        if first["cohort_key"] is not None:
            title += f", {cohort_label(first)}"
        if points.height > _CURVE_LINES:
            total, coverage = points.height, points["coverage"]
            steps = coverage[-1] * (np.arange(1, _CURVE_LINES + 1) / _CURVE_LINES)
            points = points[coverage.search_sorted(steps).unique(maintain_order=True)]
            title += f": {points.height} of {total:,} points; -o FILE writes them all"
        rows = points.to_dicts()
        decimals = decimals_for(points["selective_risk"].to_list())
        risks = [with_interval(row, decimals, key="selective_risk") for row in rows]
        generalized = [number(row["generalized_risk"], decimals) for row in rows]
        columns = [
            Column("threshold", [cell(row["threshold"]) for row in rows], label=True),
            Column("n", [f"{row['n']:,}" for row in rows], numeric=True),
            Column("coverage", [number(row["coverage"]) for row in rows], numeric=True),
            Column("selective risk", risks),
            Column("generalized", generalized, numeric=True),
        ]
        tables.append(Table(columns, title))
    return tables


def imports(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """What an import read. Statuses that no row has give way where space is short."""
    columns = []
    for position, column in enumerate(findings.frame):
        numeric = column.dtype.is_integer()
        cells = [f"{value:,}" if numeric and value is not None else cell(value) for value in column]
        unused = column.name in STATUSES and not column.sum()
        columns.append(Column(column.name, cells, numeric, label=not position, optional=unused))
    return [Table(columns)]


def runs(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """A line per run; for one run that was asked for by name, all that is known of it."""
    rows = findings.frame.to_dicts()
    if findings.provenance["parameters"]["run"] and len(rows) == 1:
        known = {key: value for key, value in rows[0].items() if value not in (None, [])}
        title = known.pop("run")
        keys = Column("", [key.replace("_", " ") for key in known], label=True)
        return [Table([keys, Column("", [cell(value) for value in known.values()])], title)]
    columns = [
        Column("run", [row["run"] for row in rows], label=True),
        Column("dataset", [row["dataset"] for row in rows]),
    ]
    for status in STATUSES:
        if status == "answered" or any(row[status] for row in rows):
            columns.append(Column(status, [f"{row[status]:,}" for row in rows], numeric=True))
    columns.append(Column("signals", [str(len(row["signals"])) for row in rows], numeric=True))
    columns.append(Column("tags", [cell(row["tags"]) for row in rows], optional=True))
    return [Table(columns)]
