from __future__ import annotations

from typing import Any

import click

from selpred import model
from selpred.cli import options, verbs


@verbs.verb("split")
@click.argument("run", shell_complete=options.run_names)
@click.option(
    "--shares",
    default=",".join(map(str, model.DEFAULT_SHARES)),
    show_default=True,
    callback=options.number_list,
    metavar="A,B,C",
    help="The sizes of train, dev and test.",
)
@click.option("--to", type=click.Choice(model.SPLITS), help="Put the groups in this split instead.")
def command(run: str, **keywords: Any) -> None:
    """Permanently divide a run's groups among train, dev and test.

    A seeded hash of each group's id decides, so new rows never move old ones. The splits hold for
    every run of the dataset, and those already set are kept.

    \b
    Example:
      selpred split baseline --shares 20,40,40
    """
    verbs.run("split", run, **keywords)
