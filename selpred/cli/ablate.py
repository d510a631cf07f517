from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("ablate")
@click.argument("arm", metavar="RUN", shell_complete=options.run_names)
@click.option(
    "--baseline",
    metavar="SIGNAL",
    help="The signal to beat. Default: llm if the run has it, else `constant` (no skill).",
)
def command(arm: str, **keywords: Any) -> None:
    """Which of a run's signals ranks its errors best.

    Every signal is set against the baseline, with intervals that hold for all of them at once.

    \b
    Example:
      selpred ablate candidate --baseline confidence
    """
    verbs.run("ablate", arm, **keywords)
