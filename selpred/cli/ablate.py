from __future__ import annotations

from typing import Any

import click

from selpred.cli import options
from selpred.cli.reading_options import reading_options, take_reading


@click.command()
@click.argument("arm", metavar="RUN", shell_complete=options.run_names)
@click.option(
    "--baseline",
    metavar="SIGNAL",
    help="The signal to beat. Default: llm if the run has it, else `constant` (no skill).",
)
@options.signal_option
@options.metric_options
@options.selection_options
@options.resampling_options
@options.scheduler_option
@options.plot_option
@options.result_options
@reading_options
def command(arm: str, **keywords: Any) -> None:
    """Which of a run's signals ranks its errors best.

    Every signal is set against the baseline, with intervals that hold for all of them at once.

    \b
    Example:
      selpred ablate candidate --baseline confidence
    """
    options.run_verb("ablate", arm, **take_reading(keywords), **keywords)
