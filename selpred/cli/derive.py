from __future__ import annotations

from typing import Any

import click

from selpred.cli import verbs


# An expression may start with a minus sign.
@verbs.verb(
    "derive",
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("name")
@click.argument("expression")
@click.option("--replace", is_flag=True, help="Change a signal that is already defined.")
def command(name: str, expression: str, **keywords: Any) -> None:
    """Define a signal from others, for stored and later runs.

    EXPRESSION is SQL over signals and tags. A null input gives a null, unless coalesce() or
    IS NULL says what it means. clip(x) keeps x within [0, 1].

    \b
    Example:
      selpred derive blend "0.7 * confidence + 0.3 * agreement"
    """
    verbs.run("derive", name, expression, **keywords)
