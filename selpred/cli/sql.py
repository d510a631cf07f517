from __future__ import annotations

import sys
from typing import Any

import click

from selpred.cli import verbs


@verbs.verb("sql", context_settings={"ignore_unknown_options": True})
@click.argument("query")
def command(query: str, **keywords: Any) -> None:
    """Run a read-only DuckDB query over all stored runs.

    "SHOW TABLES" lists the views. A QUERY of - is read from standard input.

    \b
    Example:
      selpred sql "SELECT run, avg(correct) FROM outcomes GROUP BY run"
      selpred sql "FROM risk_coverage('baseline', 'confidence')" -o curve.parquet
    """
    verbs.run("sql", sys.stdin.read() if query == "-" else query, **keywords)
