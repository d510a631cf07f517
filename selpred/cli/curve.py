from __future__ import annotations

from typing import Any

import click

from selpred.cli import options
from selpred.cli.reading_options import reading_options, take_reading


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@options.signal_option
@options.selection_options
@options.resampling_options
@options.scheduler_option
@options.plot_option
@options.result_options
@reading_options
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """The risk at each level of coverage, most confident answers first.

    There is one point per distinct signal value; ties enter together.

    \b
    Example:
      selpred curve baseline --signal confidence -o curve.csv
    """
    options.run_verb("curve", *runs, **take_reading(keywords), **keywords)
