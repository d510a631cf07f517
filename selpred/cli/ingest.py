"""`selpred ingest`."""

from __future__ import annotations

from typing import Any

import click

from selpred.cli import verbs


@verbs.verb("ingest")
@click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False)
)
@click.option(
    "--kind",
    type=click.Choice(["outcomes", "truth", "labels", "tags"]),
    default="outcomes",
    help="What the files hold: runs (the default); late or corrected truths or grades for a --run "
    "or a --dataset; human labels for a judged --run; or tags for stored items.",
)
@click.option("--dry-run", is_flag=True, help="Make every check, and write nothing.")
@click.option("--replace", is_flag=True, help="Overwrite a run of that name with other content.")
@click.option("--append", is_flag=True, help="Add new rows and truths to a run of that name.")
def command(files: tuple[str, ...], **keywords: Any) -> None:
    """Import runs from tables, harness logs and PHQ-8 artifacts.

    A FILE is CSV, TSV, JSON, JSONL, Parquet, Arrow, xlsx, .npy or a log, gzipped or not; a folder
    of them; or - for standard input. Either all of them are imported or none is, and importing
    the same content again changes nothing.

    \b
    Examples:
      selpred ingest predictions.csv
      selpred ingest answers.csv --run-by model --map item=subject,question_id
      selpred ingest probabilities.npy --truth labels.npy
      selpred ingest draws.csv --map draw=predicted --map truth=observed
      selpred ingest human.csv --kind labels --run judge
      selpred ingest today.csv --run live --append
      selpred ingest answer_key.csv --kind truth --dataset mmlu
      selpred ingest cohorts.json --kind tags
    """
    verbs.run("ingest", *files, **keywords)
