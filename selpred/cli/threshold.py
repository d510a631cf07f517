from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from selpred.api.verbs.decisions import DEFAULT_DELTA
from selpred.cli import options, verbs


def _run_for(flag: str, text: str) -> Callable[[options.Command], options.Command]:
    return click.option(flag, multiple=True, metavar="RUN", help=f"The run that {text}.")


@verbs.verb("threshold")
@click.argument("arms", metavar="ARM...", nargs=-1, shell_complete=options.run_names)
@click.option(
    "--max-risk", type=float, required=True, metavar="X", help="The risk to stay within, as 0.05."
)
@click.option(
    "--delta",
    default=DEFAULT_DELTA,
    metavar="P",
    show_default=True,
    help="The chance allowed that the guarantee is false.",
)
@click.option(
    "--guarantee",
    type=click.Choice(["selective", "expected"]),
    default="selective",
    help="Bound the risk among accepted answers (the default), or the expected generalized risk.",
)
@click.option("--approximate", is_flag=True, help="Use a t test: more power, no exact guarantee.")
@click.option("--max-loss", type=float, metavar="X", help="The largest loss possible.")
@click.option("--per-cohort", is_flag=True, help="Certify a threshold for each cohort of --by.")
@_run_for("--fit-on", "chooses the thresholds to try, in place of the train split")
@_run_for("--certify-on", "certifies one, in place of the dev split")
@_run_for("--test-on", "checks it, in place of the test split")
@click.option(
    "--policy",
    type=click.Path(),
    metavar="FILE",
    help="Write the recommended policy as JSON. Exit 3 if there is none.",
)
@click.option(
    "--check", is_flag=True, help="Exit 3 without a recommendation, or if a cohort fails."
)
def command(arms: tuple[str, ...], **keywords: Any) -> None:
    """Certify a refusal threshold, and say which run and signal to ship.

    It chooses on train, certifies on dev and checks on test. Data without splits is split by a
    seeded hash. An arm is a run, a glob, a file, or RUN@SIGNAL.

    \b
    Example:
      selpred threshold baseline candidate --max-risk 0.2 --by topic --policy policy.json
    """
    verbs.run("threshold", *arms, **keywords)
