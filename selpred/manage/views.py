"""The tables of `ingest` and `runs`."""

from __future__ import annotations

from selpred.display import Column, Footnotes, Table
from selpred.model import STATUSES
from selpred.render.tables import cell
from selpred.result import Findings, View


def _imports(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """What an import read. Statuses that no row has give way where space is short."""
    columns = []
    for position, column in enumerate(findings.frame):
        numeric = column.dtype.is_integer()
        cells = [f"{value:,}" if numeric and value is not None else cell(value) for value in column]
        unused = column.name in STATUSES and not column.sum()
        columns.append(Column(column.name, cells, numeric, label=not position, optional=unused))
    return [Table(columns)]


def _runs(findings: Findings, footnotes: Footnotes) -> list[Table]:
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


IMPORTS, RUNS = View(_imports), View(_runs)
