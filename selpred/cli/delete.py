from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("delete")
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=options.run_names)
@click.option("--signal", multiple=True, metavar="NAME", help="Remove a signal that you defined.")
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """Remove runs, by name or glob, or signals that you defined.

    Human labels go with the last run that judges their answers.

    \b
    Example:
      selpred delete 'scratch-*'
      selpred delete --signal blend
    """
    verbs.run("delete", *runs, **keywords)
