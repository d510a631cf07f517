"""The flags that say how to read a file, for `ingest` and every verb that takes a file as a run."""

from __future__ import annotations

from typing import Any, cast

import click

from selpred.api.keywords import READING
from selpred.cli.options import combined
from selpred.ingest.options import ReadOptions


def _flag(name: str, metavar: str | None = None, *, multiple: bool = False) -> Any:
    text = READING[name[2:].replace("-", "_")] + " Repeatable." * multiple
    # With is_flag=False, click would let the value be left out, and take -100 for an option.
    is_flag = None if metavar else True
    return click.option(name, metavar=metavar, multiple=multiple, is_flag=is_flag, help=text)


# Those that `apply` takes too.
file_options = combined(
    _flag("--compute", "NAME=SQL", multiple=True),
    _flag("--missing", "WORD", multiple=True),
    _flag("--separator", "CHAR"),
    _flag("--decimal", "MARK"),
    _flag("--encoding", "NAME"),
    _flag("--sheet", "NAME"),
    _flag("--records", "PATH"),
)

reading_options = combined(
    _flag("--run", "NAME"),
    _flag("--run-by", "COL", multiple=True),
    _flag("--concat"),
    _flag("--name-pattern", "PATTERN"),
    _flag("--dataset", "NAME"),
    _flag("--meta", "KEY=VALUE", multiple=True),
    _flag("--map", "FIELD=COL", multiple=True),
    _flag("--tag", "COL", multiple=True),
    _flag("--measure", "COL", multiple=True),
    _flag("--drop", "COL", multiple=True),
    _flag("--grade", "WORD=MEANING", multiple=True),
    _flag("--verdict", "WORD=VALUE", multiple=True),
    _flag("--answers", "NAME"),
    _flag("--truth", "FILE"),
    _flag("--keep-text"),
    file_options,
    _flag("--date-format", "FORMAT"),
    _flag("--scorer", "NAME"),
    _flag("--confidence-pattern", "REGEX"),
)


def take_reading(keywords: dict[str, Any]) -> ReadOptions:
    """Remove the reading flags from a command's keywords, and return those that were given."""
    taken = {name: keywords.pop(name, None) for name in ReadOptions.__annotations__}
    given = {name: value for name, value in taken.items() if value not in (None, False, ())}
    return cast(ReadOptions, given)
