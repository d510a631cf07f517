from __future__ import annotations

from typing import Any

from selpred.cli import verbs


@verbs.verb("migrate")
def command(**keywords: Any) -> None:
    """Bring the store up to this release, after a backup.

    Every command does this when it has to; run it to choose the moment.

    \b
    Example:
      selpred migrate --db team.duckdb
    """
    verbs.run("migrate", **keywords)
