from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("curve")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """The risk at each level of coverage, most confident answers first.

    There is one point per distinct signal value; ties enter together.

    \b
    Example:
      selpred curve baseline --signal confidence -o curve.csv
    """
    verbs.run("curve", *runs, **keywords)
