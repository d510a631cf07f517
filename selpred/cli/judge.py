from __future__ import annotations

from typing import Any

import click

from selpred.cli import options
from selpred.cli.reading_options import reading_options, take_reading

pass_option = click.option(
    "--pass",
    "pass_",
    multiple=True,
    metavar="VALUE",
    help="The judge's verdict, and the label, that counts as a pass. Repeatable. Default: PASS.",
)


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@pass_option
@click.option(
    "--metric",
    multiple=True,
    metavar="NAME",
    help="Such as kappa or ppi_tuned. Repeatable. Default: all.",
)
@options.by_option
@options.where_option
@click.option(
    "--representatives",
    is_flag=True,
    help="Use one row per group: its first item by id, at repeat 0.",
)
@options.level_option
@options.seed_option
@options.plot_option
@options.result_options
@reading_options
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """An LLM judge's pass rate, corrected by human labels.

    The dev split gives the judge's errors against the labels, and the test split its verdicts.
    A run with neither is halved by a seeded hash for this call.

    \b
    Example:
      selpred judge graded --by topic
      selpred judge 'judge-*' --pass 4 --pass 5 --representatives
    """
    options.run_verb("judge", *runs, **take_reading(keywords), **keywords)
