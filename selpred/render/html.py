"""A report as a page, and any result for a notebook. The templates escape all text."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from functools import cache

import jinja2
from markupsafe import Markup

from selpred.display import Footnotes, Page, Panel, Table
from selpred.notes import warnings_first
from selpred.render import layouts
from selpred.render.escaping import for_terminal
from selpred.result import Findings

_WITH_INTERVAL = re.compile(r"(\S+) (\[.*)")
_TAG = re.compile(r"<[^>]*>")
_REFERENCE = re.compile(r'(?:href="|url\()#([\w-]+)')
# The characters that fit across the page. In a wider table, intervals go under their estimates.
_LINE = 108
_MOST_ESTIMATES = 5


def as_page(page: Page) -> str:
    numbers = itertools.count(1)
    template = _templates().get_template("page.html")
    several = len(page.parts) > 1
    return template.render(page=page, several=several, svg=lambda p: _svg(p, next(numbers)))


def for_notebook(findings: Findings) -> str:
    footnotes = Footnotes()
    return (
        _templates()
        .get_template("notebook.html")
        .render(
            page=findings._page and as_page(findings._page),
            tables=layouts.for_people(findings, footnotes),
            footnotes=footnotes.lines(),
            conclusions=findings.conclusions,
            notes=warnings_first(findings.assumptions),
        )
    )


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("selpred.render"),
        autoescape=True,
        finalize=_spelled_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "pieces": _cut,
        "is_wide": _is_wide,
        "with_interval": _WITH_INTERVAL.fullmatch,
    }
    return templates


def _spelled_out(value: object) -> object:
    """Control characters in text are shown by name."""
    return (
        for_terminal(value) if isinstance(value, str) and not isinstance(value, Markup) else value
    )


def _is_wide(table: Table) -> bool:
    return sum(max(map(len, column.cells), default=0) + 2 for column in table.columns) > _LINE


def _svg(panel: Panel, number: int) -> Markup:
    """The panel as an element of the page, with ids that no other picture has."""
    from selpred.render.plots import figures

    source = figures.as_svg(panel)
    root = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', source)
    assert root is not None
    # Its style sheet would apply to the whole page.
    inner = re.sub(r"<style.*?</style>", "", source[root.end() :], flags=re.DOTALL)
    # Only tags are rewritten: between them is the users' text.
    used = dict.fromkeys(name for tag in _TAG.findall(inner) for name in _REFERENCE.findall(tag))
    ids = {name: f"p{number}-{position}" for position, name in enumerate(used)}

    def rewritten(match: re.Match[str]) -> str:
        tag = " ".join(match[0].replace("xlink:href", "href").split())
        tag = re.sub(r' id="([^"]*)"', lambda m: f' id="{ids[m[1]]}"' if m[1] in ids else "", tag)
        tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
        tag = _REFERENCE.sub(lambda m: m[0].replace(m[1], ids[m[1]]), tag)
        return re.sub(r"(\.\d\d)\d+", r"\1", tag)

    inner = _TAG.sub(rewritten, re.sub(r">\s+<", "><", inner)).strip()
    label = Markup.escape(for_terminal(": ".join(filter(None, [panel.subject, panel.title]))))
    return Markup(f'<svg {root[1]} role="img" aria-label="{label}">{inner}')


def _cut(table: Table) -> Iterator[Table]:
    """In even pieces that fit across a printed page, each led by the labels."""
    estimates = [c for c in table.columns if any(map(_WITH_INTERVAL.fullmatch, c.cells))]
    pieces = math.ceil(len(estimates) / _MOST_ESTIMATES) or 1
    firsts = estimates[:: math.ceil(len(estimates) / pieces) or 1][1:]
    starts = [0, *map(table.columns.index, firsts), len(table.columns)]
    labels = [column for column in table.columns if column.label]
    for start, stop in itertools.pairwise(starts):
        columns = table.columns[start:stop]
        yield Table([*labels, *columns]) if start else Table(columns, table.title)
