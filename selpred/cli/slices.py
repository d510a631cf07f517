from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("slices")
@click.argument("arm", metavar="RUN", shell_complete=options.run_names)
@click.option(
    "--by",
    multiple=True,
    metavar="TAG",
    help="Search this tag, or truth or prediction. Repeatable. Default: every tag.",
)
@click.option("--signal", metavar="NAME", help="The stated confidence, for overconfidence.")
@click.option(
    "--min-support",
    default=10,
    metavar="N",
    show_default=True,
    help="Answers that a slice needs in the half that is searched.",
)
@click.option("--check", is_flag=True, help="Exit 3 if a failing slice is confirmed.")
def command(arm: str, **keywords: Any) -> None:
    """Find failing cohorts, and confirm them on held-out groups.

    Tags and pairs of tags are searched for more risk, or more overconfidence, than the rest has.

    \b
    Example:
      selpred slices candidate
      selpred slices predictions.csv --by topic --by language --by truth
    """
    verbs.run("slices", arm, **keywords)
