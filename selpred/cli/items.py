from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("items")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option("--wrong", is_flag=True, help="Only the errors, the most confident first.")
@click.option("--top", type=int, metavar="N", help="Only the N most confident rows of each run.")
@click.option("--signal", metavar="NAME", help="The signal to sort the rows by.")
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """List outcomes with their signals, tags and kept text.

    The screen shows the first rows and the columns that fit. -o writes them all.

    \b
    Example:
      selpred items candidate --wrong --top 20
      selpred items candidate --where "topic = 'law'" -o law.csv
    """
    verbs.run("items", *runs, **keywords)
