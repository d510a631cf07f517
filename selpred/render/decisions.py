"""Tables for calibrate, threshold and apply."""

from __future__ import annotations

from collections.abc import Sequence

from selpred.render import estimates
from selpred.render.tables import (
    MISSING,
    Column,
    Document,
    Footnotes,
    Layout,
    Row,
    Table,
    arm_label,
    cell,
    cohort_label,
    grouped,
    number,
)
from selpred.result import Findings

_SHOWN_ROWS = 10


def _as_it_is(findings: Findings, limit: int | None = None) -> list[Column]:
    frame = findings.frame if limit is None else findings.frame.head(limit)
    return [Column(c.name, list(map(cell, c.to_list())), c.dtype.is_numeric()) for c in frame]


def calibration(findings: Findings, footnotes: Footnotes) -> list[Table]:
    if "metric" in findings.frame.columns:
        return estimates.metrics(findings, footnotes)
    return [Table(_as_it_is(findings))]


def applied(findings: Findings, footnotes: Footnotes) -> list[Table]:
    if findings.provenance["parameters"]["output"]:
        return []
    height = findings.frame.height
    title = f"The first {_SHOWN_ROWS} of {height:,} rows; -o FILE writes them all."
    return [Table(_as_it_is(findings, _SHOWN_ROWS), title if height > _SHOWN_ROWS else "")]


def thresholds(findings: Findings, footnotes: Footnotes) -> list[Table]:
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


def _thresholds_document(findings: Findings) -> Table:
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
    limits = Column("threshold", [_threshold(row["threshold"]) for row in rows], optional=True)
    return [
        Column("n", sizes, numeric=True, optional=True),
        *([] if pooled else [limits]),
        measure("coverage", "coverage", interval=len(rows) == 1 and not expected),
        measure("risk", "risk", interval=not expected),
        *([measure("generalized_risk", "generalized risk")] if expected else []),
        Column("verdict", verdicts),
    ]


def _threshold(value: float | None) -> str:
    """Marked where it is rounded, since a rounded threshold is another threshold."""
    if value is None:
        return MISSING
    short = f"{value:.6g}"
    return short if float(short) == value else f"~{short}"


LAYOUTS: dict[str, Layout] = {"calibrate": calibration, "threshold": thresholds, "apply": applied}
DOCUMENTS: dict[str, Document] = {"threshold": _thresholds_document}
