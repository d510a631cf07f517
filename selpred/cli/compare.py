from __future__ import annotations

from typing import Any

import click

from selpred.cli import options
from selpred.cli.reading_options import reading_options, take_reading


@click.command()
@click.argument("runs", metavar="BASE CANDIDATE...", nargs=-1, required=True)
@options.signal_option
@options.metric_options
@options.selection_options
@click.option(
    "--intersection", is_flag=True, help="Leave out rows that one run lacks or failed on."
)
@click.option(
    "--target-effect",
    type=float,
    metavar="D",
    help="Say how many independent pairs would show this difference in accuracy.",
)
@options.resampling_options
@options.scheduler_option
@click.option("--check", is_flag=True, help="Exit 3 if a candidate is significantly worse.")
@options.plot_option
@options.result_options
@reading_options
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """Each candidate minus the baseline, on paired rows, with a verdict.

    An arm is a run, a glob, a file, or RUN@SIGNAL.

    \b
    Example:
      selpred compare baseline candidate --signal confidence --by topic
      selpred compare candidate@confidence candidate@agreement --metric augrc
    """
    options.run_verb("compare", *runs, **take_reading(keywords), **keywords)
