from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("drift")
@click.argument("arm", metavar="RUN", shell_complete=options.run_names)
@click.option("--reference", metavar="RUN", help="The claims on which confidence was calibrated.")
@click.option(
    "--reference-until", metavar="TIME", help="Take the run's claims up to TIME as the reference."
)
@click.option("--by", multiple=True, metavar="TAG", help="The tag of claim classes. Repeatable.")
@click.option("--signal", metavar="NAME", help="The stated confidence, within [0, 1].")
@click.option(
    "--rule",
    type=click.Choice(["sequential", "threshold"]),
    default="sequential",
    help="An anytime-valid test (the default), or the gap in the last window.",
)
@click.option(
    "--tolerance",
    default=0.05,
    metavar="GAP",
    show_default=True,
    help="How far accuracy may be from stated confidence.",
)
@click.option(
    "--delta", default=0.05, metavar="P", show_default=True, help="Chance of any false alarm."
)
@click.option(
    "--max-age",
    default="30d",
    metavar="DURATION",
    show_default=True,
    help="How old the reference may be, such as 12h, or `none`.",
)
@click.option(
    "--require-live-tracking/--no-require-live-tracking",
    default=True,
    help="Withdraw a class with under 30 reference claims. Default: on.",
)
@click.option(
    "--regime",
    multiple=True,
    metavar="TAG",
    help="Withdraw where this tag has a value that the reference lacks. Repeatable.",
)
@click.option(
    "--window",
    default="200",
    metavar="SIZE",
    show_default=True,
    help="A count of claims, a duration such as 7d, or a tag.",
)
@click.option("--as-of", metavar="TIME", help="Judge at this time. Default: the latest claim's.")
@click.option("--timeline", is_flag=True, help="Give a row per window, and not per class.")
@click.option("--check", is_flag=True, help="Exit 3 unless calibration holds for every class.")
def command(arm: str, **keywords: Any) -> None:
    """Whether stated confidence still matches accuracy, in each cohort.

    A claim is a scored answer, and a class a cohort of --by. Each class gets a verdict: proceed,
    adjust the confidence, or withdraw it. Times without a zone are UTC.

    \b
    Example:
      selpred drift live --reference january --by topic --check
      selpred drift claims.csv --reference-until 2024-01-31 --window 7d --timeline
    """
    verbs.run("drift", arm, **keywords)
