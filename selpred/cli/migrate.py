from __future__ import annotations

from typing import Any

import click

from selpred.cli import options


@click.command()
@options.format_option
@options.store_option
def command(**keywords: Any) -> None:
    """Bring the store up to this release, after a backup.

    Every command does this when it has to; run it to choose the moment.

    \b
    Example:
      selpred migrate --db team.duckdb
    """
    options.run_verb("migrate", **keywords)
