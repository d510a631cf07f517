from __future__ import annotations

from typing import Any

import click

from selpred.api.verbs.decisions import DEFAULT_FOLDS
from selpred.cli import verbs


@verbs.verb("calibrate")
@click.argument("name")
@click.argument("source", metavar="[RUN]", required=False)
@click.option(
    "--feature",
    multiple=True,
    metavar="NAME",
    help="A signal or a tag to read. Repeatable. Default: the run's usual signal.",
)
@click.option(
    "--method",
    type=click.Choice(["logistic", "platt", "isotonic", "temperature"]),
    default="logistic",
    help="Only logistic, the default, takes tags or several features.",
)
@click.option(
    "--target",
    type=click.Choice(["correct", "near_correct", "loss"]),
    default="correct",
    help="What to predict: a right answer (the default), one within 1, or 1 - expected loss.",
)
@click.option(
    "--split", multiple=True, metavar="NAME", help="train or dev. Default: train, else dev."
)
@click.option(
    "--share",
    type=float,
    metavar="P",
    help="Fit on this share of the groups. Default: 1 of a split, 0.3 of data without splits.",
)
@click.option(
    "--folds", default=DEFAULT_FOLDS, metavar="N", show_default=True, help="Folds of whole groups."
)
@click.option("--max-loss", type=float, metavar="X", help="The largest loss possible.")
@click.option(
    "--from-file",
    "--from",
    type=click.Path(),
    metavar="FILE",
    help="Import a calibrator file, selpred's or the PHQ-8 tool's, in place of fitting.",
)
@click.option("--replace", is_flag=True, help="Change a signal that is already defined.")
@click.option(
    "-o", "--output", type=click.Path(), metavar="FILE", help="Write the calibrator as JSON."
)
def command(name: str, source: str | None, **keywords: Any) -> None:
    """Fit a signal that is the chance of being right.

    NAME becomes a signal of every run that has the features, now or later. Without RUN, the
    stored calibrator of that name is described, and written to -o.

    \b
    Example:
      selpred calibrate chance candidate --feature confidence --feature topic -o chance.json
      selpred calibrate chance --from-file chance.json
    """
    verbs.run("calibrate", name, source, **keywords)
