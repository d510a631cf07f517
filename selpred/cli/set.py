from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("set")
@click.argument("run", shell_complete=options.run_names)
@click.argument("meta", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--remove", multiple=True, metavar="KEY", help="Remove a key. Repeatable.")
def command(run: str, meta: tuple[str, ...], **keywords: Any) -> None:
    """Change the metadata of a run, or of a glob of runs.

    model, mode, task, git_commit, git_dirty and created_at are columns of the view `runs`. Any
    other key goes in its manifest. --runs-where can filter on both.

    \b
    Example:
      selpred set night-12 git_commit=4f2a9c1 created_at=2026-03-12
      selpred set 'night-*' team=search --runs-where "model = 'small'"
    """
    verbs.run("set", run, meta, **keywords)
