from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("rename")
@click.argument("old", shell_complete=options.run_names)
@click.argument("new")
def command(old: str, new: str, **keywords: Any) -> None:
    """Rename a run.

    It keeps its labels, calibrated signals, saved results and logged reads.

    \b
    Example:
      selpred rename predictions baseline
    """
    verbs.run("rename", old, new, **keywords)
