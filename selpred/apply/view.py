"""The table of `apply`."""

from __future__ import annotations

from selpred.display import Footnotes, Table
from selpred.render import layouts
from selpred.result import Findings, View


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    return [] if findings.provenance["parameters"]["output"] else [layouts.first_rows(findings, 10)]


VIEW = View(_tables)
