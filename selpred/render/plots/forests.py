"""Forest plots: an estimate and its interval on each line."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from selpred.display import Legend, Panel
from selpred.model import WIDTH_SIGNAL
from selpred.render.plots import panels
from selpred.render.plots.panels import BLUE, GREY, INK, RED
from selpred.render.tables import Row, arm_label, cohort_label, grouped
from selpred.result import Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 40

_HOLDS = "CALIBRATION_HOLDS"
_NO_VERDICT = "no verdict"
_GOOD, _BAD, _OPEN = (BLUE, "o", BLUE), (RED, "s", RED), (GREY, "o", "white")
# The colour, marker and fill of each verdict. Any other is undecided.
_LOOKS: dict[str | None, tuple[str, str, str]] = {
    **dict.fromkeys((None, "better", "holds", "ok", "may be best", _HOLDS), _GOOD),
    "CALIBRATED_OR_WITHDRAWN": (RED, "X", RED),
    _NO_VERDICT: (GREY, "o", GREY),
    **dict.fromkeys(("certified", "best"), (BLUE, "D", BLUE)),
    **dict.fromkeys(("worse", "fails", "needs-detector-work", "CALIBRATION_DRIFTED"), _BAD),
}


class Mark(NamedTuple):
    label: str
    value: float | None
    low: float | None = None
    high: float | None = None
    verdict: str | None = None
    # What this one line is held against, such as its target.
    against: float | None = None

    @classmethod
    def of(cls, label: str, row: Row) -> Mark:
        return cls(label, row["estimate"], row["ci_low"], row["ci_high"], row.get("verdict"))


def forest(
    title: str,
    marks: Sequence[Mark],
    axis: str,
    *,
    subject: str = "",
    reference: float | None = None,
    reference_name: str = "",
) -> Panel:
    """`reference_name` names the line at `reference`, or what each mark is held against."""
    if len(marks) > MOST_LINES:
        title += f" (first {MOST_LINES} of {len(marks):,})"
        marks = marks[:MOST_LINES]
    labels = panels.row_labels([mark.label for mark in marks])
    step = 0.3 if any("\n" in label for label in labels) else 0.2
    height = 0.8 + step * len(marks)
    draw = partial(_draw, marks, labels, axis, reference, reference_name)
    return Panel(title, draw, height, tuple(labels), subject)


def _draw(
    marks: Sequence[Mark],
    labels: Sequence[str],
    axis: str,
    reference: float | None,
    reference_name: str,
    axes: Axes,
) -> Legend:
    legend: Legend = {}
    for verdict in dict.fromkeys(mark.verdict for mark in marks):
        colour, marker, fill = _LOOKS.get(verdict, _OPEN)
        same = {y: m for y, m in enumerate(marks) if m.verdict == verdict and m.value is not None}
        if spans := [(y, m.low, m.high) for y, m in same.items() if None not in (m.low, m.high)]:
            lines, lows, highs = zip(*spans, strict=True)
            axes.hlines(lines, lows, highs, color=colour, linewidth=1.5)
        values = [mark.value or 0.0 for mark in same.values()]
        (points,) = axes.plot(values, list(same), marker, color=colour, markerfacecolor=fill)
        if verdict and same:
            legend[verdict] = points
    for y, mark in enumerate(marks):
        if mark.value is None:
            place = axes.get_yaxis_transform()
            says_why = mark.verdict not in (None, _NO_VERDICT, "inconclusive")
            why = mark.verdict if says_why else "not estimable"
            axes.text(0.03, y, str(why), va="center", color=GREY, size=7, transform=place)
    if against := {y: mark.against for y, mark in enumerate(marks) if mark.against is not None}:
        (ticks,) = axes.plot(list(against.values()), list(against), "|", color=INK, markersize=9)
        legend[reference_name] = ticks
    if reference is not None:
        line = axes.axvline(reference, color=INK, linewidth=0.8, linestyle="--", zorder=1.8)
        legend |= {reference_name: line} if reference_name else {}
    axes.set_yticks(range(len(marks)), labels, linespacing=1.0)
    axes.set_ylim(len(marks) - 0.4, -0.6)
    axes.margins(x=0.08)
    axes.set_xlabel(axis, loc="right")
    axes.locator_params("x", nbins=4, steps=[1, 2, 5, 10], min_n_ticks=2)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return legend


def axis_label(findings: Findings, rows: Sequence[Row], name: str) -> str:
    has_intervals = any(row["ci_low"] is not None for row in rows)
    return f"{name}, {panels.interval_name(findings)}" if has_intervals else name


def mark_labels(rows: Sequence[Row]) -> list[str]:
    """What tells the rows of one metric apart."""
    arms, cohorts = panels.arm_names(rows), list(map(cohort_label, rows))
    if len(set(cohorts)) == 1:
        return arms
    if len(set(arms)) == 1:
        return cohorts
    return [f"{cohort}: {arm}" for arm, cohort in zip(arms, cohorts, strict=True)]


def _by_metric(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """With the arms of each cohort next to each other."""
    cohorts = grouped(rows, "cohort_key", "cohort_value").values()
    in_order = [row for same in cohorts for row in same]
    return {metric: same for (metric,), same in grouped(in_order, "metric").items()}


def _is_idle(metric: str, rows: Sequence[Row], full: float) -> bool:
    """Where nothing abstains, coverage has nothing to show."""
    return metric == "coverage" and all(row["estimate"] == full for row in rows)


def _fit_one_axis(rows: Sequence[Row]) -> bool:
    """There is one row to a metric, and all are of the size of a share."""
    is_small = all(abs(row["estimate"] or 0) <= 1 for row in rows)
    return is_small and len({row["metric"] for row in rows}) == len(rows)


def of_estimates(findings: Findings) -> list[Panel]:
    """A panel per metric; for one run's shares, a single panel with a line per metric."""
    rows = findings.frame.to_dicts()
    metrics = _by_metric(rows)
    if _fit_one_axis(rows):
        title = panels.brief(arm_of(rows[0]))
        marks = [Mark.of(row["metric"], row) for row in rows]
        return [forest(title, marks, axis_label(findings, rows, "estimate"))]
    drawn = []
    for metric, same in metrics.items():
        if len(metrics) > 1 and _is_idle(metric, same, 1):
            continue
        overall = [row["estimate"] for row in same if row["cohort_key"] is None]
        reference = overall[0] if len(overall) == 1 < len(same) else None
        marks = list(map(Mark.of, mark_labels(same), same))
        subject = _subject(map(arm_of, rows), "")
        axis = axis_label(findings, same, "estimate")
        line = ""
        if metric == "interval_coverage":
            reference, line = findings.provenance["parameters"].get("interval"), "nominal"
        drawn.append(
            forest(metric, marks, axis, subject=subject, reference=reference, reference_name=line)
        )
    return drawn


def arm_of(row: Row) -> str:
    """Every forecast has its width for a signal, so that goes without saying."""
    return arm_label(row["run"], None if row["signal"] == WIDTH_SIGNAL else row["signal"])


def _subject(arms: Iterable[str], several: str) -> str:
    first, *others = set(arms)
    return several if others else panels.brief(first)


def of_differences(findings: Findings) -> list[Panel]:
    rows = findings.frame.to_dicts()
    signed = any(row["signal"] != row["baseline_signal"] for row in rows)

    def side(run: str, signal: str, several: str) -> str:
        return _subject((arm_label(r[run], r[signal] if signed else None) for r in rows), several)

    baseline = side("baseline", "baseline_signal", panels.brief(rows[0]["baseline"]))
    subject = f"{side('run', 'signal', 'Each')} minus {baseline}"
    rows = [row | {"verdict": row["verdict"] or _NO_VERDICT} for row in rows]
    metrics = _by_metric(rows)
    if len(metrics) > 1:
        metrics = {name: same for name, same in metrics.items() if not _is_idle(name, same, 0)}
    labels = {name: mark_labels(same) for name, same in metrics.items()}
    if len(metrics) > 1 and _fit_one_axis(rows):
        labels = {subject: list(metrics)}
        metrics, subject = {subject: [same[0] for same in metrics.values()]}, ""
    return [
        forest(
            title,
            list(map(Mark.of, labels[title], same)),
            axis_label(findings, same, "difference"),
            subject=subject,
            reference=0,
        )
        for title, same in metrics.items()
    ]
