"""A report as HTML."""

from __future__ import annotations

import html
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import resources

from selpred.render.notebook import escape
from selpred.render.page.content import Page, Part, Section
from selpred.render.plots import figures
from selpred.render.plots.panels import Panel
from selpred.render.tables import Column, Table

# The browser itself then refuses scripts and requests, whatever a name holds.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_WITH_INTERVAL = re.compile(r"(\S+) (\[.*)")
_TAG = re.compile(r"<[^>]*>")
_REFERENCE = re.compile(r'(?:href="|url\()#([\w-]+)')
# A longer table is folded away on a screen.
_OPEN_ROWS = 32
# The characters that fit across the page. In a wider table, intervals go under their estimates.
_LINE = 108
_MOST_ESTIMATES = 5


def _tag(name: str, inner: str | Iterable[str], attributes: str = "") -> str:
    """`inner` is markup. An element with nothing in it is left out."""
    content = inner if isinstance(inner, str) else "\n".join(filter(None, inner))
    return f"<{name}{attributes and ' '}{attributes}>{content}</{name}>" if content else ""


def as_html(page: Page) -> str:
    numbers = itertools.count(1)
    several = len(page.parts) > 1
    style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<link rel="icon" href="data:,">',
        _tag("title", escape(page.title)),
        _tag("style", style),
    ]
    places = list(enumerate(page.parts, start=1))
    findings = [_findings(part, place, several) for place, part in places]
    main = [
        _tag("section", [_tag("h2", "Findings"), *findings], 'id="findings"'),
        *(_evidence(part, place, several, numbers) for place, part in places),
        _appendix(page, "Left out", "left-out", _left_out),
        _tag("section", [_tag("h2", "Counts"), _table(page.counts)], 'id="counts"'),
        _appendix(page, "Assumptions", "assumptions", _assumptions),
        _appendix(page, "Commands that reproduce this", "commands", _commands),
    ]
    body = [
        _tag("header", [_tag("h1", escape(page.title)), _tag("p", escape(page.scope))]),
        _tag("main", main),
        _tag("footer", escape(page.colophon)),
    ]
    document = _tag("html", [_tag("head", head), _tag("body", body)], 'lang="en"')
    return f"<!DOCTYPE html>\n{document}\n"


def _findings(part: Part, place: int, several: bool) -> str:
    topics = [
        _tag("dt", escape(topic)) + _tag("dd", [_tag("p", escape(line)) for line in sentences])
        for topic, sentences in part.findings.items()
    ]
    links = [
        _tag("a", escape(section.title), f'href="#part-{place}-{number}"')
        for number, section in enumerate(part.sections, start=1)
    ]
    inner = [
        _tag("p", escape(part.title), 'class="about"') if several else "",
        _tag("h3", escape(part.headline)),
        _tag("dl", topics),
        _tag("nav", [*links, _tag("a", "Left out", 'href="#left-out"') if part.left_out else ""]),
    ]
    return _tag("article", inner)


def _evidence(part: Part, place: int, several: bool, numbers: Iterator[int]) -> str:
    sections = [
        _tag("section", _section(section, numbers), f'id="part-{place}-{number}"')
        for number, section in enumerate(part.sections, start=1)
    ]
    title = _tag("h2", escape(part.title) if several else "The evidence")
    return _tag("section", [title, *sections]) if sections else ""


def _section(section: Section, numbers: Iterator[int]) -> list[str]:
    pictures = [_tag("figure", _svg(panel, next(numbers))) for panel in section.panels]
    return [
        _tag("h3", escape(section.title)),
        _tag("p", escape(section.guide), 'class="guide"'),
        _tag("div", pictures, 'class="pictures"'),
        _tag("div", [_table(p) for table in section.tables for p in _cut(table)], 'class="tables"'),
        _tag("p", "<br>".join(map(escape, section.footnotes)), 'class="footnotes"'),
    ]


def _svg(panel: Panel, number: int) -> str:
    """The panel as an element of the page, with ids that no other picture has."""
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
    label = escape(": ".join(filter(None, [panel.subject, panel.title])))
    return f'<svg {root[1]} role="img" aria-label="{label}">{inner}'


def _cell(column: Column, text: str) -> str:
    if column.label:
        return f'<th scope="row">{escape(text)}</th>'
    if parts := _WITH_INTERVAL.fullmatch(text):
        return f'<td class="figure">{escape(parts[1])} <small>{escape(parts[2])}</small></td>'
    return f"<td{_classes(column)}>{escape(text)}</td>"


def _classes(column: Column) -> str:
    names = " ".join(["number"] * column.numeric + ["optional"] * column.optional)
    return f' class="{names}"' if names else ""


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


def _table(table: Table) -> str:
    head = [f'<th scope="col"{_classes(c)}>{escape(c.heading)}</th>' for c in table.columns]
    rows = [
        _tag("tr", "".join(map(_cell, table.columns, cells)))
        for cells in zip(*(column.cells for column in table.columns), strict=True)
    ]
    caption = _tag("p", escape(table.title.replace("\n\n", ": ")), 'class="caption"')
    drawn = _tag("table", [_tag("thead", _tag("tr", "".join(head))), _tag("tbody", rows)])
    is_wide = sum(max(map(len, column.cells), default=0) + 2 for column in table.columns) > _LINE
    # It can be focused, so that a keyboard can scroll it.
    shown = caption + _tag("div", drawn, f'class="table{" wide" * is_wide}" tabindex="0"')
    if len(rows) <= _OPEN_ROWS:
        return _tag("div", shown)
    return _tag("details", [_tag("summary", f"All {len(rows):,} rows"), shown])


def _appendix(page: Page, title: str, name: str, content: Callable[[Part], str]) -> str:
    blocks = [content(page.whole)]
    for part in page.parts:
        if block := content(part):
            blocks += [_tag("h3", escape(part.title)) if len(page.parts) > 1 else "", block]
    if not any(blocks):
        return ""
    return _tag("section", [_tag("h2", title), *blocks], f'id="{name}" class="appendix"')


def _entries(entries: Mapping[str, str]) -> str:
    items = (f"{_tag('b', escape(what))}: {escape(text)}" for what, text in entries.items())
    return _tag("ul", [_tag("li", item) for item in items])


def _left_out(part: Part) -> str:
    return _entries(part.left_out)


def _assumptions(part: Part) -> str:
    return _entries({what: " ".join(notes) for what, notes in part.assumptions.items()})


def _commands(part: Part) -> str:
    # A command is kept to the letter, or it would not run.
    items = (
        _tag("dt", escape(what)) + _tag("dd", _tag("code", html.escape(command)))
        for what, command in part.commands
    )
    return _tag("dl", items, 'class="commands"')
