from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("judge")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option(
    "--metric",
    multiple=True,
    metavar="NAME",
    help="Such as corrected_rate or kappa. Repeatable. Default: all.",
)
@click.option(
    "--representatives",
    is_flag=True,
    help="Use one row per group: its first item by id, at repeat 0.",
)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """An LLM judge's pass rate or mean rating, corrected by human labels.

    corrected_rate, and with --ratings corrected_mean, estimate what people would say of all the
    answers. They use every label outside train. `selpred sample` picks the answers to label.

    \b
    Example:
      selpred judge graded --by topic
      selpred judge 'judge-*' --pass 4 --pass 5
      selpred judge stories --ratings --plot ratings.svg
    """
    verbs.run("judge", *runs, **keywords)
