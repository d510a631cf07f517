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
    help="Such as kappa or ppi_tuned. Repeatable. Default: all.",
)
@click.option(
    "--representatives",
    is_flag=True,
    help="Use one row per group: its first item by id, at repeat 0.",
)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """An LLM judge's pass rate, corrected by human labels.

    The dev split gives the judge's errors against the labels, and the test split its verdicts.
    A run with neither is halved by a seeded hash for this call.

    \b
    Example:
      selpred judge graded --by topic
      selpred judge 'judge-*' --pass 4 --pass 5 --representatives
    """
    verbs.run("judge", *runs, **keywords)
