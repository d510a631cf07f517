from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("tag")
@click.argument("run", shell_complete=options.run_names)
@click.argument("tags", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--remove", multiple=True, metavar="KEY", help="Remove a tag that was set this way.")
def command(run: str, tags: tuple[str, ...], **keywords: Any) -> None:
    """Tag a run's items, in every run of its dataset.

    These tags can change, and hide a run's own of the same key. For tags from a file, see
    `selpred ingest --kind tags`.

    \b
    Example:
      selpred tag baseline area=humanities --where "topic IN ('history', 'law')"
    """
    verbs.run("tag", run, tags, **keywords)
