"""A result's picture: the panels of its view."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from selpred.display import Panel
from selpred.errors import UsageError
from selpred.render import files
from selpred.render.plots import figures, panels
from selpred.result import Findings


def panels_of(findings: Findings) -> list[Panel]:
    if findings._view.panels is None:
        raise UsageError(f"a result of {findings.verb} has no plot.", "-o FILE writes its rows.")
    drawn = [] if findings.frame.is_empty() else findings._view.panels(findings)
    why = next(iter(findings.conclusions), "The result has no rows.")
    return drawn or [panels.message(f"{findings.verb}: nothing to draw", why.replace("\n", " "))]


def figure_of(findings: Findings) -> Figure:
    return figures.figure_of(panels_of(findings))


def write(findings: Findings, path: Path, protected: Iterable[Path] = ()) -> Figure:
    files.check_target(path, files.PICTURES)
    figure = figure_of(findings)
    with files.replacing(path, protected) as partial:
        partial.write_bytes(figures.as_bytes(figure, path.suffix.lower()[1:]))
    return figure
