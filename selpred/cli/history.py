from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("history")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option(
    "--metric",
    metavar="NAME",
    multiple=True,
    help="The one metric to follow. Default: accuracy, or the run's loss; with --signal, augrc.",
)
@click.option("--series", metavar="KEY", help="Follow each value of this metadata key apart.")
@click.option(
    "--order",
    metavar="KEY",
    help="Order the runs by this metadata key, or by name with `run`. Default: created_at, or "
    "else the order of import.",
)
@click.option(
    "--ci",
    type=click.Choice(["bootstrap", "percentile", "analytic"]),
    help="How each run's interval is made. Default: analytic where a run has enough groups and "
    "errors, else the bootstrap.",
)
@click.option(
    "--check", is_flag=True, help="Exit 3 if the newest run is worse than those before it."
)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """One metric over runs in order, and the runs at which it changed.

    A change must show across items, and exceed what whole runs vary by. Items may be added along
    the way. --check allows for being asked after every run.

    \b
    Example:
      selpred history 'night-*' --by topic --plot history.svg
      selpred history '*' --series model --metric augrc --check
    """
    verbs.run("history", *runs, **keywords)
