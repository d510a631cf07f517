"""Which table shows which result."""

from __future__ import annotations

from selpred.render import decisions, estimates, judging, listings, monitoring
from selpred.render.tables import Column, Footnotes, Layout, Table, cell
from selpred.result import Findings

# More rows than anyone reads on a screen; files get them all.
SCREEN_ROWS = 200

_BY_VERB: dict[str, Layout] = {
    "evaluate": estimates.metrics,
    "compare": estimates.differences,
    "ablate": estimates.differences,
    "curve": listings.curves,
    "runs": listings.runs,
    "ingest": listings.imports,
    **decisions.LAYOUTS,
    **judging.LAYOUTS,
    **monitoring.LAYOUTS,
}
_DOCUMENTS = decisions.DOCUMENTS | monitoring.DOCUMENTS


def for_people(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """Rounded and regrouped tables for a screen."""
    if findings.frame.is_empty():
        return []
    if layout := _BY_VERB.get(findings.verb):
        return layout(findings, footnotes)
    shown = plain(findings, SCREEN_ROWS)
    if findings.frame.height <= SCREEN_ROWS:
        return [shown]
    title = f"The first {SCREEN_ROWS} of {findings.frame.height:,} rows; -o FILE writes them all."
    return [Table(shown.columns, title)]


def flat(findings: Findings) -> Table:
    """One table with every row, for a document."""
    if findings.frame.height and (document := _DOCUMENTS.get(findings.verb)):
        return document(findings)
    if findings.verb != "sql" and {"metric", "estimate", "ci_low"} <= {*findings.frame.columns}:
        return estimates.flat(findings)
    return plain(findings)


def plain(findings: Findings, limit: int | None = None) -> Table:
    """The frame as it is."""
    frame = findings.frame if limit is None else findings.frame.head(limit)
    return Table(
        [
            Column(
                column.name,
                [cell(value) for value in column.to_list()],
                numeric=column.dtype.is_numeric(),
                label=position == 0,
            )
            for position, column in enumerate(frame)
        ]
    )
