from __future__ import annotations

from typing import Any

import click

from selpred.api.verbs.decisions import DEFAULT_DELTA
from selpred.cli import options, verbs


@verbs.verb("cascade")
@click.argument("cheap", shell_complete=options.run_names)
@click.argument("big", shell_complete=options.run_names)
@click.option(
    "--cost",
    multiple=True,
    required=True,
    metavar="RUN=C",
    help="The cost of one answer, for each run. C may be a measure; a measure alone is for both.",
)
@click.option(
    "--margin",
    type=float,
    required=True,
    metavar="M",
    help="The risk allowed above the big model's, as 0.02.",
)
@click.option(
    "--delta",
    default=DEFAULT_DELTA,
    metavar="P",
    show_default=True,
    help="The chance allowed that the guarantee is false.",
)
@click.option("--max-loss", type=float, metavar="X", help="The largest loss possible.")
@click.option("--intersection", is_flag=True, help="Use the rows that both runs scored.")
@click.option(
    "--policy", type=click.Path(), metavar="FILE", help="Write the routing policy as JSON."
)
@click.option("--check", is_flag=True, help="Exit 3 unless a cascade is certified and saves cost.")
def command(cheap: str, big: str, **keywords: Any) -> None:
    """Certify when a cheap model can answer in place of a big one.

    The cheap model's answer stands if its signal reaches a threshold, and otherwise the big model
    is asked too. CHEAP is a run, a file or RUN@SIGNAL, and BIG a run or a file.

    \b
    Example:
      selpred cascade baseline candidate --cost baseline=1 --cost candidate=20 --margin 0.05
    """
    verbs.run("cascade", cheap, big, **keywords)
