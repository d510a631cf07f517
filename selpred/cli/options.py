"""The flags that verbs share, defined once, and the printing of a result."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from selpred import model
from selpred.errors import CheckError, SelpredError

if TYPE_CHECKING:
    from selpred.api.result import Result

SLOW_KERNEL = (
    "The numpy kernel gives the same results, but resamples far more slowly. For the\n"
    "native one, install a C compiler, reinstall selpred, and leave SELPRED_KERNEL unset."
)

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


store_option = click.option(
    "--db",
    metavar="FILE",
    type=click.Path(),
    help=f"The store. Default: ${model.STORE_VARIABLE}, or {model.DEFAULT_STORE}.",
)
format_option = click.option(
    "--format",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    help="What to print. Default: table.",
)
output_options = combined(
    format_option,
    click.option(
        "-o",
        "--output",
        metavar="FILE",
        type=click.Path(),
        callback=_checked_output,
        help="Also write a .parquet, .csv, .json or .md file.",
    ),
)
plot_option = click.option(
    "--plot",
    metavar="FILE",
    type=click.Path(),
    callback=_checked_output,
    help="Also draw it, as a .svg, .png or .pdf file.",
)
save_option = click.option("--save", is_flag=True, help="Keep the result in the `results` view.")
result_options = combined(output_options, save_option, store_option)

signal_option = click.option(
    "--signal",
    multiple=True,
    metavar="NAME",
    help="Signal to rank by, higher being more confident. Repeatable, or `all`.",
)
metric_options = combined(
    click.option(
        "--metric",
        multiple=True,
        metavar="NAME",
        help="Such as augrc, risk@0.5 or coverage@0.05. Repeatable, or `all`.",
    ),
    click.option(
        "--bins", default=model.DEFAULT_BINS, metavar="N", show_default=True, help="Bins for ece."
    ),
    click.option(
        "--bin-closed",
        type=click.Choice(["left", "right"]),
        default="left",
        help="The edge that belongs to a bin. Default: left.",
    ),
)
loss_option = click.option(
    "--loss",
    metavar="NAME",
    help="zero_one, abs, squared, abs_norm or crps. Default: the run's own.",
)
nulls_option = click.option(
    "--nulls",
    type=click.Choice(["error", "last"]),
    default="error",
    help="Refuse answers whose signal is null (the default), or rank them last.",
)
by_option = click.option(
    "--by",
    multiple=True,
    metavar="TAG",
    help="Add a cohort per value of a tag, or of truth, prediction or split. Repeatable.",
)
where_option = click.option(
    "--where", metavar="SQL", help="Keep the rows that meet a test on fields, tags and signals."
)
split_option = click.option(
    "--split",
    multiple=True,
    type=click.Choice(model.SPLITS),
    help="Read only this split. Repeatable. Default: all rows.",
)
selection_options = combined(loss_option, by_option, where_option, split_option, nulls_option)

level_option = click.option(
    "--level", default=model.DEFAULT_LEVEL, metavar="P", show_default=True, help="Confidence level."
)
seed_option = click.option(
    "--seed", default=model.DEFAULT_SEED, metavar="N", show_default=True, help="Random seed."
)
resampling_options = combined(
    level_option,
    click.option(
        "--resamples",
        default=model.DEFAULT_RESAMPLES,
        metavar="N",
        show_default=True,
        help="Bootstrap resamples; 0 for no intervals.",
    ),
    seed_option,
    click.option("--threads", type=int, metavar="N", help="Default: one per core."),
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Resample on the Dask cluster at this address."
)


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


def run_verb(verb: str, *arguments: Any, db: str | None, format: str, **keywords: Any) -> None:
    """Call the `Store` method of that name with the flags as its keywords, and print."""
    from selpred.api.store import Store
    from selpred.stats import kernel

    if keywords.get("resamples") and not kernel.is_native():
        click.echo(f"note: {SLOW_KERNEL}", err=True)
    try:
        result = getattr(Store(db), verb)(*arguments, **keywords)
    except CheckError as failure:
        show(failure.result, format, keywords.get("output"), keywords.get("plot"))
        raise
    show(result, format, keywords.get("output"), keywords.get("plot"))
    if keywords.get("check"):
        click.echo("check passed", err=True)
