from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("rank")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option(
    "--metric",
    metavar="NAME",
    multiple=True,
    help="The one metric to rank by. Default: accuracy, or the run's loss; with --signal, augrc.",
)
@click.option(
    "--cost",
    metavar="MEASURE",
    help="The number to show as the cost. Default: a measure named like one.",
)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """A leaderboard on one metric, with an interval for each rank.

    Runs are compared on the rows that all of them scored. The rank intervals hold for all runs
    at once. A cost or a latency is shown beside the metric, where the runs have one.

    \b
    Example:
      selpred rank '*' --metric accuracy --by topic --plot ranks.svg
      selpred rank candidate --signal all --metric augrc
    """
    verbs.run("rank", *runs, **keywords)
