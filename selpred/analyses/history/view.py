"""The tables and the plot of `history`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from selpred.analyses.history.summary import short_commit
from selpred.display import Column, Footnotes, Legend, Panel, Table
from selpred.inference.differences import BETTER, WORSE
from selpred.render import estimates
from selpred.render.plots import panels
from selpred.render.plots.panels import GREY, INK, RED, SERIES
from selpred.render.tables import (
    MISSING,
    Row,
    cell,
    cohort_label,
    count_column,
    grouped,
    text_columns,
    unless_empty,
)
from selpred.result import Findings, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A longer series shows only its first run, those around a change, and the newest few.
_MOST_LINES, _NEWEST = 31, 7
_MOST_MARKERS = 40
# Red is for a change for the worse.
_COLOURS = [colour for colour in SERIES if colour != RED]
_DASHES = ("-", "--", ":", "-.", (0, (5, 1)))


def _time(row: Row, with_hour: bool) -> str:
    time = row["created_at"]
    return time.strftime("%Y-%m-%d %H:%M" if with_hour else "%Y-%m-%d") if time else MISSING


def _of_runs(findings: Findings, rows: Sequence[Row], footnotes: Footnotes) -> Table:
    title, total = rows[0]["series"] or "", len(rows)
    days = [row["created_at"].date() for row in rows if row["created_at"]]
    if total > _MOST_LINES:
        near = {row["position"] - back for row in rows if row["change"] for back in (0, 1)}
        rows = [r for r in rows if r["position"] in {1, *near} or r["position"] > total - _NEWEST]
        title = f"{title}{': ' * bool(title)}{len(rows)} of {total:,} runs; -o FILE writes them all"
    commits = [short_commit(row["git_commit"] or MISSING) for row in rows]
    marks = [footnotes.marks(row["note"]) for row in rows]
    changes = [f"{r['change'] or ''} {mark}".strip() for r, mark in zip(rows, marks, strict=True)]
    times = [_time(row, len(set(days)) < len(days)) for row in rows]
    columns = [
        Column("#", [str(row["position"]) for row in rows], numeric=True, label=True),
        Column("run", [row["run"] for row in rows], label=True),
        *unless_empty(Column("date", times, optional=True)),
        *unless_empty(Column("commit", commits, optional=True)),
        count_column("n", rows, "n", optional=True),
        Column(
            estimates.interval_heading(findings, rows[0]["metric"]), estimates.estimate_cells(rows)
        ),
        Column("change", changes),
    ]
    return Table(columns, title)


def _of_cohorts(findings: Findings, lines: Sequence[Sequence[Row]], footnotes: Footnotes) -> Table:
    """A line for each cohort, with its newest figure."""
    newest = [rows[-1] for rows in lines]
    changes = [
        ", ".join(f"{row['change']} at #{row['position']}" for row in rows if row["change"])
        + f" {footnotes.marks(rows[-1]['note'])}"
        for rows in lines
    ]
    columns = [
        Column("cohort", list(map(cohort_label, newest)), label=True),
        count_column("n", newest, "n", optional=True),
        Column(estimates.interval_heading(findings, "newest"), estimates.estimate_cells(newest)),
        Column("changes", [text.strip() or MISSING for text in changes]),
    ]
    return Table(columns)


def tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    found = []
    for rows in grouped(findings.frame.to_dicts(), "series").values():
        overall, *cohorts = grouped(rows, "cohort_key", "cohort_value").values()
        found.append(_of_runs(findings, overall, footnotes))
        found += [_of_cohorts(findings, cohorts, footnotes)] if cohorts else []
    return found


def _document(findings: Findings) -> Table:
    rows = [row | {"created_at": cell(row["created_at"])} for row in findings.frame.to_dicts()]
    keys = ("series", "position", "created_at", "git_commit", "change")
    added = [column for key in keys for column in text_columns(key, rows, key)]
    return Table([*estimates.flat(findings).columns, *added])


def _panels(findings: Findings) -> list[Panel]:
    """A panel for each cohort, those with a change first, and a line for each series."""
    rows = findings.frame.to_dicts()
    overall, *cohorts = grouped(rows, "cohort_key", "cohort_value").values()
    cohorts.sort(key=lambda own: not any(row["change"] for row in own))
    names = list(dict.fromkeys(row["series"] for row in rows))
    labels = dict(zip(names, panels.shortened([n or "(none)" for n in names], 24), strict=True))
    times = [[row["created_at"] for row in own] for own in grouped(overall, "series").values()]
    is_dated = all(None not in own and own == sorted(set(own)) for own in times)
    band = panels.interval_name(findings)
    # Panels share their scale, or the noise of a steady cohort would look like a change.
    values = [row["estimate"] for row in rows if row["estimate"] is not None]
    scale = [min(values), max(values)] if values else []
    drawn = []
    for own in (overall, *cohorts):
        title = panels.brief(cohort_label(own[0])) if cohorts else rows[0]["metric"]
        lines = grouped(own, "series")
        for first in range(0, len(names), len(_COLOURS)):
            some = names[first : first + len(_COLOURS)]
            shown = {labels[name]: lines.get((name,), []) for name in some}
            draw = partial(_draw, shown, scale, is_dated, band, len(names) > 1, first)
            drawn.append(Panel(title, draw, height=2.5))
    return panels.first_of(drawn, "panels")


def _draw(
    lines: dict[str, list[Row]],
    scale: Sequence[float],
    is_dated: bool,
    band: str,
    is_named: bool,
    first: int,
    axes: Axes,
) -> Legend:
    import matplotlib.dates
    from matplotlib.ticker import MaxNLocator

    dates: Any = matplotlib.dates
    legend: Legend = {}
    marks: Legend = {}
    for position, (label, rows) in enumerate(lines.items()):
        if not rows:
            continue
        places = [dates.date2num(r["created_at"]) if is_dated else r["position"] for r in rows]
        values, lows, highs = (
            [float("nan") if row[key] is None else row[key] for row in rows]
            for key in ("estimate", "ci_low", "ci_high")
        )
        colour, is_short = _COLOURS[position], len(rows) <= _MOST_MARKERS
        axes.fill_between(places, lows, highs, color=colour, alpha=0.15, linewidth=0)
        dashes = _DASHES[(position + first // len(_COLOURS)) % len(_DASHES)]
        (line,) = axes.plot(places, values, color=colour, linestyle=dashes)
        line.set(marker="o" if is_short else "", markersize=2.5, linewidth=1.2 if is_short else 0.7)
        has_band = any(row["ci_low"] is not None for row in rows)
        legend[label if is_named else f"each run, {band}" if has_band else "each run"] = line
        for change, marker, fill in ((WORSE, "X", RED), (BETTER, "D", INK)):
            at = [index for index, row in enumerate(rows) if row["change"] == change]
            if at:
                points = [places[i] for i in at], [values[i] for i in at]
                (marks[f"got {change}"],) = axes.plot(*points, marker, color=fill, markersize=6)
            for index in at:
                axes.axvline(places[index], color=GREY, linewidth=0.6, linestyle=":", zorder=1)
        axes.update_datalim([(places[0], end) for end in scale])
        axes.set_ylabel(rows[0]["metric"])
    axes.autoscale()
    if is_dated:
        locator = dates.AutoDateLocator(minticks=2, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlabel("run, in order", loc="right")
    return legend | marks


VIEW = View(tables, _document, _panels)
