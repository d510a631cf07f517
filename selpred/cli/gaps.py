from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("gaps")
@click.argument("arm", metavar="RUN", shell_complete=options.run_names)
@click.option(
    "--by",
    multiple=True,
    metavar="TAG",
    help="The tag of cohorts, or truth. Repeatable. Default: formex's gold_variant_id.",
)
@click.option(
    "--target",
    multiple=True,
    metavar="P",
    help="The accuracy that every cohort should reach; or KIND=P or KIND=none, repeatable.",
)
@click.option("--ontology", metavar="FILE", help="The cohorts that exist, with kinds or targets.")
@click.option(
    "--absent/--no-absent", default=True, help="List the ontology's unseen cohorts. Default: on."
)
@click.option(
    "--min-support", default=5, metavar="N", show_default=True, help="Rows that a cohort needs."
)
@click.option("--baseline", metavar="RUN", help="A run that no cohort should lose to.")
@click.option(
    "--baseline-margin",
    default=0.0,
    metavar="D",
    show_default=True,
    help="How far below the baseline a cohort may be.",
)
@click.option("--stress", metavar="RUN", help="The same cases, perturbed.")
@click.option(
    "--stress-drop-max",
    default=0.25,
    metavar="D",
    show_default=True,
    help="The drop under stress that flags a cohort.",
)
@click.option("--check", is_flag=True, help="Exit 3 if a cohort needs a better model.")
def command(arm: str, **keywords: Any) -> None:
    """The cohorts that need more cases or a better model, worst first.

    It tests each cohort against a target, a baseline or a stress run. The benchmark tables of
    the R package formex need no flags.

    \b
    Example:
      selpred gaps candidate --by topic --target 0.8 --baseline baseline
      selpred gaps results.csv --stress grid.csv --ontology ontology.csv
    """
    verbs.run("gaps", arm, **keywords)
