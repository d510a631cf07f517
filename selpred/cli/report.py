from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(),
    help="Write the page as .html, or its leaderboard as .parquet, .csv, .json or .md.",
)
@click.option(
    "--signal",
    multiple=True,
    metavar="NAME",
    help="Try only this signal. Repeatable. Default: all.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="TAG",
    help="Look only at this tag's cohorts. Repeatable. Default: every tag but ids.",
)
@click.option(
    "--max-risk",
    type=float,
    metavar="R",
    help="The risk to certify a threshold for. Default: 0.05, for answers that are right or wrong.",
)
@click.option("--title", metavar="TEXT", help="The page's heading.")
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """One page: which run to prefer, where it fails, and the evidence.

    The page is a single HTML file that works offline. It holds every analysis that the data
    supports, and the commands that reproduce them.

    \b
    Example:
      selpred report baseline candidate -o report.html
      selpred report '*' --max-risk 0.1 -o report.html
    """
    from selpred.render import terminal

    verbs.run("report", *runs, **keywords)
    if keywords["output"] is None:
        terminal.show_notes(["-o report.html writes the page, with its pictures and tables."])
