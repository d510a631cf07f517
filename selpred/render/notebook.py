"""A result as HTML, for notebooks."""

from __future__ import annotations

import html

from selpred.render import layouts
from selpred.render.escaping import for_terminal
from selpred.render.tables import Footnotes, Table
from selpred.result import Findings


def escape(text: str) -> str:
    """Text as markup that shows it, with control characters spelled out."""
    return html.escape(for_terminal(text))


def as_html(findings: Findings) -> str:
    footnotes = Footnotes()
    parts = [table_html(table) for table in layouts.for_people(findings, footnotes)]
    parts += [f"<p><small>{escape(line)}</small></p>" for line in footnotes.lines()]
    parts += [f"<p>{escape(conclusion)}</p>" for conclusion in findings.conclusions]
    if findings.assumptions:
        notes = "".join(f"<li>{escape(note)}</li>" for note in findings.assumptions)
        parts.append(f"<details open><summary>Assumptions</summary><ul>{notes}</ul></details>")
    # The class keeps MathJax from reading the dollars in users' text.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def table_html(table: Table) -> str:
    def line(tag: str, texts: tuple[str, ...]) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if column.numeric else "left"}">'
            f"{escape(text)}</{tag}>"
            for column, text in zip(table.columns, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    title = "<br>".join(map(escape, filter(None, table.title.split("\n"))))
    caption = f"<caption>{title}</caption>" if title else ""
    head = line("th", tuple(column.heading for column in table.columns))
    body = "".join(line("td", row) for row in zip(*(c.cells for c in table.columns), strict=True))
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"
