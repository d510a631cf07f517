"""A command over a `Store` method: its flags, its help, the call, and the printing."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import click

from selpred.api.result import Result
from selpred.api.store import Store
from selpred.cli.options import SHARED
from selpred.cli.reading_options import reading_options, take_reading
from selpred.errors import CheckError

SLOW_KERNEL = (
    "The numpy kernel gives the same results, but resamples far more slowly. For the\n"
    "native one, install a C compiler, reinstall selpred, and leave SELPRED_KERNEL unset."
)

_READING = "Reading a file"
# Every verb has these, though they are no keywords.
_ALWAYS = ("db", "format")


class Verb(click.Command):
    # Its flags by heading, its own first.
    sections: dict[str, list[click.Parameter]]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, flags in self.sections.items():
            if records := list(
                filter(
                    None,
                    (flag.get_help_record(ctx) for flag in flags if isinstance(flag, click.Option)),
                )
            ):
                with formatter.section(heading):
                    formatter.write_dl(records)


def verb(
    name: str, cls: type[Verb] = Verb, **settings: Any
) -> Callable[[Callable[..., None]], Verb]:
    """Make a command, with the shared flags that its method takes and that it does not define."""

    def decorate(function: Callable[..., None]) -> Verb:
        command: Verb = click.command(name, cls=cls, **settings)(function)
        wanted = {*_keywords(name), *_ALWAYS} - {flag.name for flag in command.params}
        shared: dict[str, list[click.Parameter]] = {
            heading: [flag for flag in flags if flag.name in wanted]
            for heading, flags in SHARED.items()
        }
        if "reading" in wanted:
            shared[_READING] = click.command()(reading_options(lambda: None)).params
        command.sections = {"Options": list(command.params), **shared}
        command.params = [flag for flags in command.sections.values() for flag in flags]
        return command

    return decorate


def _keywords(name: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(getattr(Store, name)).parameters


def show(result: Result, format: str, *written: str | None) -> None:
    """Print a result's data on standard output, and its notes on standard error."""
    from selpred.render import documents, terminal

    if format == "table":
        terminal.show(result)
    else:
        # As bytes, so that neither the locale nor the platform changes them.
        click.echo(documents.as_text(result, format).encode(), nl=False)
    notes = result.assumptions if format in ("table", "csv") else []
    terminal.show_notes([*notes, *(f"Wrote {path}." for path in written if path)])


def run(name: str, *arguments: Any, db: str | None, format: str, **keywords: Any) -> Result:
    """Call the `Store` method of that name with the flags as its keywords, and print."""
    from selpred.stats import kernel

    if keywords.get("resamples") and not kernel.is_native():
        click.echo(f"note: {SLOW_KERNEL}", err=True)
    if "reading" in _keywords(name):
        keywords.update(take_reading(keywords))
    try:
        result: Result = getattr(Store(db), name)(*arguments, **keywords)
    except CheckError as failure:
        show(failure.result, format, keywords.get("output"), keywords.get("plot"))
        raise
    show(result, format, keywords.get("output"), keywords.get("plot"))
    if keywords.get("check"):
        click.echo("check passed", err=True)
    return result
