from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("diff")
@click.argument(
    "runs", metavar="BASE CANDIDATE", nargs=-1, required=True, shell_complete=options.run_names
)
@click.option("--signal", metavar="NAME", help="The signal to sort equal changes by.")
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """List the items that a candidate broke, fixed, refused or failed on.

    The screen shows the first rows of each kind and the columns that fit. -o writes them all, with
    both runs' signals, the tags and any kept text.

    \b
    Example:
      selpred diff baseline candidate -o changes.csv
    """
    verbs.run("diff", *runs, **keywords)
