from __future__ import annotations

from typing import Any

import click

from selpred.cli import verbs


@verbs.verb("apply")
@click.argument("policy", type=click.Path())
@click.argument("source", metavar="FILE", type=click.Path(allow_dash=True))
@click.option(
    "--map",
    multiple=True,
    metavar="NAME=COL",
    help="Say which column is the prediction, or one of the policy's features. Repeatable.",
)
@click.option(
    "--nulls",
    type=click.Choice(["error", "last"]),
    help="Stop at an answer whose signal is null, or refuse it. Default: as certified.",
)
@click.option(
    "--missing", multiple=True, metavar="WORD", help="Value to treat as missing. Repeatable."
)
@click.option("--separator", metavar="CHAR", help="The separator between cells.")
@click.option("--decimal", metavar="MARK", help="The decimal mark, where a file leaves doubt.")
@click.option("--encoding", metavar="NAME", help="The text encoding. Default: detected.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--records", metavar="PATH", help="Where a JSON document has its records.")
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    metavar="FILE",
    help="Write the rows to a .csv, .tsv, .jsonl, .json, .parquet or .md file.",
)
def command(policy: str, source: str, **keywords: Any) -> None:
    """Refuse the predictions that a policy does not accept.

    A refused prediction becomes null, with na_reason "low_confidence". It needs no truth and no
    store.

    \b
    Example:
      selpred apply policy.json answers.csv -o decided.csv
    """
    verbs.run("apply", policy, source, **keywords)
