"""Tables of a judge's rates, of its annotators' agreement, and of what was counted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from selpred.analyses.judge import plot
from selpred.display import Column, Footnotes, Panel, Table
from selpred.render import estimates
from selpred.render.plots import panels
from selpred.render.plots.forests import Mark, axis_label, forest, of_estimates
from selpred.render.tables import (
    Row,
    cohort_label,
    grouped,
    with_interval,
)
from selpred.result import Findings, View

_MOST_PAIRS = 15
_HEADLINES = ("corrected_rate", "corrected_mean")
# The panel of each metric that is no pass rate.
_PANELS = {
    **dict.fromkeys(("corrected_mean", "judge_mean"), "mean rating"),
    **dict.fromkeys(
        ("sensitivity", "specificity", "agreement", "kappa", "spearman", "weighted_kappa"),
        "agreement with people",
    ),
}
# Ratings are averaged, so it does not matter whether they resolve.
_OF_RATINGS = {
    "rows": "rows",
    "groups": "groups",
    "judge_unknown": "rating UNKNOWN",
    "judge_missing": "rating missing",
    "labels_missing": "label missing",
}
_HEADINGS = {
    "rows": "rows",
    "groups": "groups",
    "verdicts": "verdict known",
    "judge_unknown": "verdict UNKNOWN",
    "judge_missing": "verdict missing",
    "labels_resolved": "label resolved",
    "labels_tied": "label tied",
    "labels_unresolved": "label unresolved",
    "labels_missing": "label missing",
    "pairs": "verdict and label",
}
_SHORT_HEADINGS = {
    "rows": "rows",
    "judge_unknown": "UNKNOWN",
    "judge_missing": "no verdict",
    "labels_tied": "tied",
    "labels_unresolved": "unresolved",
    "labels_missing": "no label",
    "pairs": "both",
}


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    frame, tables = findings.frame, []
    between_people = pl.col("metric") == "annotator_kappa"
    own = frame.filter(~between_people)
    parameters = findings.provenance["parameters"]
    own = _headline_first(own)
    if not (parameters["pass_"] or parameters["ratings"]):
        # The conclusion says once why they are missing.
        own = own.filter(pl.col("metric").is_in(["agreement", "kappa"]))
    for (name,), run in own.partition_by("run", as_dict=True, maintain_order=True).items():
        overall = run.filter(pl.col("cohort_key").is_null())
        tables += estimates.metrics(replace(findings, frame=overall), footnotes)
        if run.height > overall.height:
            tables += _cohorts(replace(findings, frame=run), footnotes, str(name))
    if pairs := frame.filter(between_people).to_dicts():
        tables.append(_annotators(pairs, footnotes))
    counted = findings.counts["denominators"]
    whole = [row for row in counted if row["cohort_key"] is None]
    if parameters["ratings"] and not parameters["pass_"]:
        return [*tables, _counts_of_ratings(whole)]
    tables.append(_overall_counts(whole))
    if cohorts := [row for row in counted if row["cohort_key"] is not None]:
        tables.append(_cohort_counts(cohorts))
    return tables + _labels(findings.counts["labels"])


def _headline_first(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.sort(~pl.col("metric").is_in(_HEADLINES), maintain_order=True)


def _cohorts(findings: Findings, footnotes: Footnotes, run: str) -> list[Table]:
    """A line per cohort. Each figure has its own n, so the counts stand in a table apart."""
    return [
        Table([column for column in table.columns if column.heading != "n"], f"{run}, by cohort")
        for table in estimates.metrics(findings, footnotes)
    ]


def _annotators(rows: Sequence[Row], footnotes: Footnotes) -> Table:
    # Judges of the same answers have the same annotators, who need showing once.
    distinct = list({(r["cohort_value"], r["estimate"], r["n"]): r for r in rows}.values())
    shown = sorted(distinct, key=lambda row: -row["n"])[:_MOST_PAIRS]
    columns = [
        Column("annotators", [row["cohort_value"] for row in shown], label=True),
        Column("annotator_kappa", [with_interval(row, 4) for row in shown]),
        Column("n", [f"{row['n']:,}" for row in shown], numeric=True),
    ]
    if len({row["run"] for row in shown}) > 1:
        columns.insert(0, Column("run", [row["run"] for row in shown], label=True))
    if any(marks := [footnotes.marks(row["note"]) for row in shown]):
        columns.append(Column("", marks))
    title = f"The {len(shown)} of {len(distinct):,} pairs that share most; -o FILE writes them all"
    return Table(columns, title if len(shown) < len(distinct) else "")


def _overall_counts(rows: Sequence[Row]) -> Table:
    several = len({row["run"] for row in rows}) > 1
    columns = [Column("counted", list(_HEADINGS.values()), label=True)]
    for row in rows:
        heading = f"{row['run'] if several else ''} {row['split'] or 'no split'}".strip()
        columns.append(Column(heading, [f"{row[key]:,}" for key in _HEADINGS], numeric=True))
    return Table(columns)


def _counts_of_ratings(rows: Sequence[Row]) -> Table:
    """Splits do not matter either, but for train."""
    columns = [Column("counted", list(_OF_RATINGS.values()), label=True)]
    for (run,), own in grouped([row for row in rows if row["split"] != "train"], "run").items():
        cells = [f"{sum(row[key] for row in own):,}" for key in _OF_RATINGS]
        columns.append(Column(run, cells, numeric=True))
    return Table(columns)


def _cohort_counts(rows: Sequence[Row]) -> Table:
    """Kinds that no cohort has give way where space is short."""
    columns = [
        Column("cohort", [cohort_label(row) for row in rows], label=True),
        Column("split", [row["split"] or "none" for row in rows], label=True),
    ]
    if len({row["run"] for row in rows}) > 1:
        columns.insert(0, Column("run", [row["run"] for row in rows], label=True))
    for key, heading in _SHORT_HEADINGS.items():
        unused = not any(row[key] for row in rows)
        columns.append(Column(heading, [f"{r[key]:,}" for r in rows], True, optional=unused))
    return Table(columns)


def _labels(by_run: dict[str, dict[str, int]]) -> list[Table]:
    if not (labels := sorted({label for counts in by_run.values() for label in counts})):
        return []
    columns = [Column("resolved label", labels, label=True)]
    for run, counts in by_run.items():
        cells = [f"{counts.get(label, 0):,}" for label in labels]
        columns.append(Column(run if len(by_run) > 1 else "n", cells, numeric=True))
    return [Table(columns)]


def _panels(findings: Findings) -> list[Panel]:
    """For each judge, its pass rates and its agreement; with cohorts, a panel per metric."""
    known = findings.frame.drop_nulls("estimate").filter(pl.col("metric") != "annotator_kappa")
    known, drawn = _headline_first(known), plot.against_people(findings)
    if known["cohort_key"].count():
        return panels.first_of([*drawn, *of_estimates(replace(findings, frame=known))], "panels")
    rows = [row | {"panel": _PANELS.get(row["metric"], "pass rate")} for row in known.to_dicts()]
    for (title,), same in grouped(rows, "panel").items():
        for (run,), own in grouped(same, "run").items():
            marks = [Mark.of(row["metric"], row) for row in own]
            axis = axis_label(findings, own, "estimate")
            drawn.append(forest(f"{panels.brief(run)}: {title}", marks, axis))
    return panels.first_of(drawn, "panels")


VIEW = View(_tables, estimates.flat, _panels)
