from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("sample")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option("-n", type=int, required=True, metavar="N", help="How many more items to label.")
@click.option(
    "--width",
    type=float,
    metavar="W",
    help="Say how many labelled items an interval this wide needs, such as 0.1.",
)
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """The judged answers that people should label next.

    It draws the same items for every run, evenly over groups, and skips those that have labels.
    Fill in the file's column `label`, and import it with `selpred ingest FILE --kind labels`.

    \b
    Example:
      selpred sample old new -n 100 -o labels.csv
    """
    verbs.run("sample", *runs, **keywords)
