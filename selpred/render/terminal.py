"""A result for people at a terminal."""

from __future__ import annotations

import io
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from selpred.display import Column, Footnotes, Table
from selpred.notes import is_warning, warnings_first
from selpred.render import layouts
from selpred.render.escaping import for_terminal
from selpred.result import Findings

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_GAP = 2
# Text longer than this wraps within its column, and does not push others into another table.
_LONG_TEXT = 32
_PROSE_WIDTH = 100
_COLOURS = {"better": "green", "worse": "red"}


def _width() -> int:
    return max(shutil.get_terminal_size().columns, 40)


def show(findings: Findings) -> None:
    from rich.console import Console

    _print(findings, Console(width=_width(), highlight=False))


def as_text(findings: Findings) -> str:
    """What the terminal shows, notes included."""
    from rich.console import Console

    text = io.StringIO()
    _print(findings, Console(file=text, width=_width(), highlight=False, force_jupyter=False))
    return "\n".join([text.getvalue().rstrip(), *_wrapped_notes(findings.assumptions)]).strip()


def show_notes(notes: Sequence[str]) -> None:
    sys.stdout.flush()
    sys.stderr.writelines(f"{line}\n" for line in _wrapped_notes(notes))
    sys.stderr.flush()


def _wrapped_notes(notes: Sequence[str]) -> list[str]:
    labelled = (("warning: " if is_warning(n) else "note: ", n) for n in warnings_first(notes))
    return [_wrapped(label + note, indent=len(label)) for label, note in labelled]


def _wrapped(text: str, indent: int = 0) -> str:
    # Names and flags stay in one piece, so that they can be copied.
    return textwrap.fill(
        for_terminal(text),
        min(_width(), _PROSE_WIDTH),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _print(findings: Findings, console: Console) -> None:
    from rich.text import Text

    footnotes = Footnotes()
    blocks: list[list[RenderableType]] = []
    for table in layouts.for_people(findings, footnotes):
        title = [Text(_wrapped(line), style="bold") for line in table.title.split("\n")]
        for columns in _panels(table, console.width):
            blocks.append([*(title if table.title else ()), _drawn(columns)])
            title = []
    blocks.append([Text(_wrapped(line, indent=4), style="dim") for line in footnotes.lines()])
    blocks.append([Text(_wrapped(line, indent=2)) for line in findings.conclusions])
    with console.capture() as captured:
        for block in filter(None, blocks):
            for part in block:
                console.print(part, soft_wrap=isinstance(part, Text))
            console.print()
    lines = captured.get().rstrip("\n").split("\n")
    if any(lines):
        console.file.write("".join(f"{line.rstrip()}\n" for line in lines))


def _needed(columns: Sequence[Column]) -> int:
    from rich.cells import cell_len

    widths = (max(map(cell_len, [column.heading, *column.cells])) for column in columns)
    return sum(min(width, _LONG_TEXT + 8) + _GAP for width in widths) - _GAP


def _panels(table: Table, width: int) -> Iterator[list[Column]]:
    """The table's columns, cut into runs that fit, each led by the labels."""
    columns = list(table.columns)
    while _needed(columns) > width and (spare := [c for c in columns if c.optional]):
        columns.remove(spare[0])
    labels = [column for column in columns if column.label]
    panel: list[Column] = []
    for column in (column for column in columns if not column.label):
        if panel and _needed([*labels, *panel, column]) > width and not _is_brief(panel):
            yield labels + panel
            panel = []
        panel.append(column)
    yield labels + panel


def _is_brief(panel: Sequence[Column]) -> bool:
    """Too little to be a table of its own: it is better that the labels wrap."""
    return _needed(panel) < 8


def _drawn(columns: Sequence[Column]) -> RenderableType:
    from rich import table as rich_table
    from rich.cells import cell_len
    from rich.text import Text

    drawn = rich_table.Table(
        box=None,
        padding=(0, _GAP, 0, 0),
        pad_edge=False,
        header_style="underline",
        show_header=any(column.heading for column in columns),
    )
    for column in columns:
        is_long = max(map(cell_len, column.cells)) > _LONG_TEXT + 8
        drawn.add_column(
            Text(for_terminal(column.heading)),
            justify="right" if column.numeric else "left",
            overflow="fold",
            no_wrap=not (column.label or is_long),
        )
    for cells in Table(list(columns)).rows:
        drawn.add_row(*(Text(for_terminal(c), _COLOURS.get(c.split(" ")[0], "")) for c in cells))
    return drawn
