from __future__ import annotations

import sys
from typing import Any

import click

from selpred.cli import verbs


# A query may start with a -- comment.
@verbs.verb("sql", context_settings={"ignore_unknown_options": True})
@click.argument("query", required=False)
@click.option("-f", "--file", metavar="FILE", type=click.Path(), help="Read the query from a file.")
@click.option(
    "--param", multiple=True, metavar="NAME=VALUE", help="Value of $NAME in the query. Repeatable."
)
def command(query: str | None, file: str | None, **keywords: Any) -> None:
    """Run a read-only DuckDB query over all stored runs.

    "SHOW TABLES" lists the views. A QUERY of - is read from standard input.

    \b
    Example:
      selpred sql "SELECT run, avg(correct) FROM outcomes GROUP BY run"
      selpred sql "FROM risk_coverage('baseline', 'confidence')" -o curve.parquet
      selpred sql -f nightly.sql --param model=gpt-4o
    """
    if {query, file} == {"-", None}:
        query, file = sys.stdin.read(), None
    verbs.run("sql", query, file=file, **keywords)
