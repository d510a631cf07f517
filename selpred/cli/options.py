"""The flags that verbs share. A verb has those that its `Store` method has as keywords."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from selpred import model
from selpred.api import keywords
from selpred.errors import SelpredError

Command = TypeVar("Command", bound=Callable[..., Any])


def combined(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds several options, in the order given."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _checked_output(context: click.Context, option: click.Parameter, path: str | None) -> Any:
    # Before the work, which may be long, and not after it.
    if path is not None and not context.resilient_parsing:
        from selpred.render import files

        files.check_target(
            Path(path), files.PICTURES if option.name == "plot" else files.EXTENSIONS
        )
    return path


def run_names(context: click.Context, argument: click.Parameter, typed: str) -> list[Any]:
    """Shell completion: the stored runs that start with what was typed, or else files."""
    from click.shell_completion import CompletionItem

    from selpred.api.base import StoreBase
    from selpred.store import access, catalog

    try:
        with access.reading(StoreBase(context.params.get("db")).path) as connection:
            names = [name for name in catalog.run_names(connection) if name.startswith(typed)]
    except SelpredError:
        names = []
    return [name for name in names if name.isprintable()] or [CompletionItem(typed, type="file")]


def number_list(context: click.Context, option: click.Parameter, text: str) -> list[float]:
    """The callback for a flag that takes numbers separated by commas."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers separated by commas") from None


def _flag(name: str, metavar: str | None, **settings: Any) -> click.Option:
    shows_default = settings.get("default") is not None
    flag = click.Option(name.split(), metavar=metavar, show_default=shows_default, **settings)
    flag.help = keywords.SHARED[str(flag.name)] + " Repeatable." * flag.multiple
    return flag


def _choice(name: str, *choices: str) -> click.Option:
    return _flag(name, None, type=click.Choice(choices), default=choices[0])


def _file(name: str) -> click.Option:
    return _flag(name, "FILE", type=click.Path(), callback=_checked_output)


# By their heading in a verb's help.
SHARED = {
    "Rows and signals": (
        _flag("--signal", "NAME", multiple=True),
        _flag("--loss", "NAME"),
        _flag("--by", "TAG", multiple=True),
        _flag("--macro", "TAG"),
        _flag("--where", "SQL"),
        _flag("--runs-where", "SQL"),
        _flag("--split", None, multiple=True, type=click.Choice(model.SPLITS)),
        _choice("--nulls", "error", "last"),
        _flag("--answered-only", None, is_flag=True),
    ),
    "Metrics": (
        _flag("--metric", "NAME", multiple=True),
        _flag("--bins", "N", default=model.DEFAULT_BINS),
        _choice("--bin-closed", "left", "right"),
        _flag("--interval", "P", default=0.9),
        _flag("--pass pass_", "VALUE", multiple=True),
        _flag("--ratings", None, is_flag=True),
    ),
    "Intervals": (
        _flag("--level", "P", default=model.DEFAULT_LEVEL),
        _flag("--resamples", "N", default=model.DEFAULT_RESAMPLES),
        _choice("--ci", "bootstrap", "percentile", "analytic"),
        _flag("--seed", "N", default=model.DEFAULT_SEED),
        _flag("--threads", "N", type=int),
        _flag("--scheduler", "ADDRESS"),
    ),
    "Output and store": (
        _choice("--format", "table", "json", "csv", "markdown"),
        _file("-o --output"),
        _file("--plot"),
        _flag("--save", None, is_flag=True),
        _flag("--db", "FILE", type=click.Path()),
        _flag("--wait", "DURATION"),
        _flag("--no-read-log", None, is_flag=True),
    ),
}
