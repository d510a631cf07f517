"""Which picture shows which result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from matplotlib.figure import Figure

from selpred.errors import UsageError, listing
from selpred.render import files
from selpred.render.plots import calibration, curves, figures, forests, panels, timelines
from selpred.render.plots.panels import Panel
from selpred.result import Findings


def _estimates(findings: Findings) -> list[Panel]:
    diagrams = [*calibration.reliability(findings), *calibration.pit(findings)]
    metrics = panels.first_of(forests.of_estimates(findings), "metrics")
    return metrics + panels.first_of(diagrams, "diagrams")


def _differences(findings: Findings) -> list[Panel]:
    return panels.first_of(forests.of_differences(findings), "metrics")


def _threshold(findings: Findings) -> list[Panel]:
    """The curve of the arm that is recommended or comes nearest; then its cohorts, or all arms."""
    rows = findings.frame.to_dicts()
    best = [row for row in rows if row["recommended"]]
    arms = [row for row in rows if row["cohort_key"] is None]
    drawn = curves.of_threshold(findings)
    if best and max(len(best), len(arms)) > 1:
        drawn.append(forests.of_thresholds(findings, best if len(best) > 1 else arms))
    return drawn


def _drift(findings: Findings) -> list[Panel]:
    """The timelines; and the verdicts, where the timelines do not show every class."""
    drawn = timelines.of_drift(findings)
    if not findings.provenance["parameters"]["timeline"] and len(drawn) < findings.frame.height:
        drawn.append(forests.of_classes(findings))
    return drawn


_BY_VERB: dict[str, Callable[[Findings], list[Panel]]] = {
    "evaluate": _estimates,
    "curve": curves.of_curve,
    "compare": _differences,
    "ablate": _differences,
    "judge": forests.of_judges,
    "calibrate": calibration.reliability,
    "threshold": _threshold,
    "gaps": forests.of_gaps,
    "slices": forests.of_slices,
    "drift": _drift,
    "report": forests.of_estimates,
}


def panels_of(findings: Findings) -> list[Panel]:
    if findings.verb not in _BY_VERB:
        raise UsageError(
            f"a result of {findings.verb} has no plot.", f"These have one: {listing(_BY_VERB)}."
        )
    drawn = [] if findings.frame.is_empty() else _BY_VERB[findings.verb](findings)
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
