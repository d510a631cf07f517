from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("compare")
@click.argument(
    "runs", metavar="BASE CANDIDATE...", nargs=-1, required=True, shell_complete=options.run_names
)
@click.option(
    "--intersection", is_flag=True, help="Leave out rows that one run lacks or failed on."
)
@click.option(
    "--target-effect",
    type=float,
    metavar="D",
    help="Say how many groups would show a difference of this size.",
)
@click.option(
    "--margin",
    type=float,
    metavar="M",
    help="Test whether a candidate is less than this much worse, in each metric's own units.",
)
@click.option(
    "--check",
    is_flag=True,
    help="Exit 3 if a candidate is worse, or may be beyond the --margin.",
)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """Each candidate minus the baseline, on paired rows, with a verdict.

    Give runs, globs, files, or RUN@SIGNAL. Forecasts are compared by their scores, and
    judged runs by what people would say of them, or by the judges' agreement with people.

    \b
    Example:
      selpred compare baseline candidate --signal confidence --by topic
      selpred compare candidate@confidence candidate@agreement --metric augrc
    """
    verbs.run("compare", *runs, **keywords)
