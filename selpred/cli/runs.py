from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("runs")
@click.argument("run", required=False, shell_complete=options.run_names)
def command(run: str | None, **keywords: Any) -> None:
    """List the stored runs, or show one in full.

    \b
    Example:
      selpred runs
      selpred runs baseline
    """
    verbs.run("runs", run, **keywords)
