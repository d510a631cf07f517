"""A result's tables: those of its view, or else the frame as it is."""

from __future__ import annotations

from selpred.display import Column, Footnotes, Table
from selpred.render.tables import cell
from selpred.result import Findings

# More rows than anyone reads on a screen; files get them all.
SCREEN_ROWS = 200


def for_people(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """Rounded and regrouped tables for a screen."""
    if findings.frame.is_empty():
        return []
    if layout := findings._view.tables:
        return layout(findings, footnotes)
    return [first_rows(findings, SCREEN_ROWS)]


def flat(findings: Findings) -> Table:
    """One table with every row, for a document."""
    return (findings._view.document or plain)(findings)


def first_rows(findings: Findings, limit: int) -> Table:
    total = findings.frame.height
    title = f"The first {limit} of {total:,} rows; -o FILE writes them all."
    return Table(plain(findings, limit).columns, title if total > limit else "")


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
