from __future__ import annotations

from typing import Any

import click

from selpred.cli import options
from selpred.cli.reading_options import reading_options, take_reading

interval_option = click.option(
    "--interval",
    default=0.9,
    metavar="P",
    show_default=True,
    help="The central interval of forecasts, for interval_coverage and sharpness.",
)


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@options.signal_option
@options.metric_options
@interval_option
@options.selection_options
@options.resampling_options
@options.scheduler_option
@click.option(
    "--require",
    multiple=True,
    metavar="BOUND",
    help='Exit 3 unless every row meets a bound, such as "augrc<=0.05" or '
    '"accuracy.ci_low>=0.9". Repeatable.',
)
@click.option("--check", is_flag=True, help="Act as a gate on the bounds of --require.")
@options.plot_option
@options.result_options
@reading_options
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """Metrics with intervals, for each run, signal and cohort.

    A RUN is a stored name, a glob, RUN@SIGNAL, or a file, which is read without being stored.

    \b
    Example:
      selpred evaluate predictions.csv
      selpred evaluate 'gpt-*' --signal confidence --metric augrc --by topic
      selpred evaluate forecasts.csv --interval 0.5 --by region
    """
    options.run_verb("evaluate", *runs, **take_reading(keywords), **keywords)
