from __future__ import annotations

from typing import Any

import click

from selpred.cli import options


@click.command()
@click.argument("run", required=False, shell_complete=options.run_names)
@options.output_options
@options.store_option
def command(run: str | None, **keywords: Any) -> None:
    """List the stored runs, or show one in full.

    \b
    Example:
      selpred runs
      selpred runs baseline
    """
    options.run_verb("runs", run, **keywords)
