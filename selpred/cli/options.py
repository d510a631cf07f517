"""The flags that verbs share. A verb has those that its `Store` method has as keywords."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from selpred import model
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


def _flag(name: str, metavar: str | None, text: str, **settings: Any) -> click.Option:
    if settings.get("multiple"):
        text += " Repeatable."
    shows_default = settings.get("default") is not None
    return click.Option(
        name.split(), metavar=metavar, help=text, show_default=shows_default, **settings
    )


def _choice(name: str, text: str, *choices: str) -> click.Option:
    return _flag(name, None, text, type=click.Choice(choices), default=choices[0])


def _file(name: str, text: str) -> click.Option:
    return _flag(name, "FILE", text, type=click.Path(), callback=_checked_output)


# By their heading in a verb's help.
SHARED = {
    "Rows and signals": (
        _flag(
            "--signal",
            "NAME",
            "Signal to rank answers by, higher being more confident, or `all`.",
            multiple=True,
        ),
        _flag(
            "--loss", "NAME", "zero_one, abs, squared, abs_norm, crps or wis. Default: the run's."
        ),
        _flag(
            "--by",
            "TAG",
            "Add a cohort per value of a tag, or of truth, prediction or split. A,B crosses two.",
            multiple=True,
        ),
        _flag(
            "--macro", "TAG", "Make overall figures the unweighted mean over this tag's cohorts."
        ),
        _flag(
            "--where", "SQL", "SQL filter on fields, tags and signals, such as \"topic = 'law'\"."
        ),
        _flag(
            "--runs-where",
            "SQL",
            "Keep the runs whose columns or metadata meet a test, such as \"model = 'small'\".",
        ),
        _flag(
            "--split", None, "Read only this split.", multiple=True, type=click.Choice(model.SPLITS)
        ),
        _choice(
            "--nulls", "Stop at answers whose signal is null, or rank them last.", "error", "last"
        ),
        _flag(
            "--answered-only",
            None,
            "Go by the answered rows, however many failed or abstained.",
            is_flag=True,
        ),
    ),
    "Metrics": (
        _flag(
            "--metric", "NAME", "Such as augrc, risk@0.5 or coverage@0.05, or `all`.", multiple=True
        ),
        _flag("--bins", "N", "Number of bins for ece.", default=model.DEFAULT_BINS),
        _choice("--bin-closed", "The edge that belongs to a bin.", "left", "right"),
        _flag(
            "--interval",
            "P",
            "Central interval of forecasts, for interval_coverage and sharpness.",
            default=0.9,
        ),
        _flag(
            "--pass pass_",
            "VALUE",
            "A judge's verdict, or a label, that counts as a pass. Default: PASS.",
            multiple=True,
        ),
    ),
    "Intervals": (
        _flag("--level", "P", "Confidence level.", default=model.DEFAULT_LEVEL),
        _flag(
            "--resamples",
            "N",
            "Bootstrap resamples; 0 for no intervals.",
            default=model.DEFAULT_RESAMPLES,
        ),
        _choice(
            "--ci",
            "The bootstrap, corrected for small samples; its plain percentiles; or influence "
            "functions, which need no resamples but many groups and errors.",
            "bootstrap",
            "percentile",
            "analytic",
        ),
        _flag("--seed", "N", "Random seed.", default=model.DEFAULT_SEED),
        _flag("--threads", "N", "Threads to use. Default: one per core.", type=int),
        _flag("--scheduler", "ADDRESS", "Resample on the Dask cluster at this address."),
    ),
    "Output and store": (
        _choice("--format", "What to print.", "table", "json", "csv", "markdown"),
        _file("-o --output", "Also write a .parquet, .csv, .json or .md file."),
        _file("--plot", "Also draw it, as a .svg, .png or .pdf file."),
        _flag("--save", None, "Keep the result in the `results` view.", is_flag=True),
        _flag(
            "--db",
            "FILE",
            f"The store. Default: ${model.STORE_VARIABLE}, or {model.DEFAULT_STORE}.",
            type=click.Path(),
        ),
        _flag(
            "--wait",
            "DURATION",
            "How long to wait for a store that is in use. Default: 10m behind selpred, and 5s "
            "behind any other program.",
        ),
        _flag(
            "--no-read-log",
            None,
            "Do not log this read, as in a folder that can't be written.",
            is_flag=True,
        ),
    ),
}
