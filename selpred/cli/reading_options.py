"""The flags that say how to read a file, for `ingest` and every verb that takes a file as a run."""

from __future__ import annotations

from typing import Any, cast

import click

from selpred.cli.options import combined
from selpred.ingest.options import ReadOptions


def _flag(name: str, metavar: str, text: str, *, multiple: bool = False) -> Any:
    repeatable = " Repeatable." if multiple else ""
    return click.option(name, metavar=metavar, multiple=multiple, help=text + repeatable)


# Those that `apply` takes too.
file_options = combined(
    _flag(
        "--compute",
        "NAME=SQL",
        "Add or replace a column before columns get their roles, such as "
        "'confidence=confidence/100'.",
        multiple=True,
    ),
    _flag(
        "--missing", "WORD", "Value to treat as missing. Replaces the default list.", multiple=True
    ),
    _flag("--separator", "CHAR", "Separator between cells, or tab or space. Default: detected."),
    _flag("--decimal", "MARK", "Decimal mark, . or , if the file is ambiguous."),
    _flag("--encoding", "NAME", "Text encoding, such as cp1251. Default: detected."),
    _flag("--sheet", "NAME", "Sheet to read from a workbook."),
    _flag("--records", "PATH", "Path to the records in a JSON document, such as data.rows."),
)

reading_options = combined(
    _flag("--run", "NAME", "Name of the run. Default: the file's name without its extension."),
    _flag("--run-by", "COL", "Make one run for each value of this column.", multiple=True),
    click.option("--concat", is_flag=True, help="Read several tables as one run."),
    _flag(
        "--name-pattern",
        "PATTERN",
        "Take the run and tags from file names, such as '{bench}_{run}-*.txt'. Files with the "
        "same {run} make one run.",
    ),
    _flag("--dataset", "NAME", "Name of the set of items. Runs are paired within a dataset."),
    _flag("--meta", "KEY=VALUE", "Run metadata, such as model=gpt-4o.", multiple=True),
    _flag(
        "--map",
        "FIELD=COL",
        "Column to use for a field: item, group, repeat, split, time, prediction, truth, correct, "
        "loss, status, abstained, probability, probabilities, logits, signal or value. Forecasts: "
        "mean, sd, draws, draw, quantile or quantile_level. Judges: judge, annotator, label or "
        "inclusion_prob. Any other name makes a signal.",
        multiple=True,
    ),
    _flag("--tag", "COL", "Read this column as a tag.", multiple=True),
    _flag(
        "--measure",
        "COL",
        "Read this column as a measure, like cost or latency. It is never chosen as the signal.",
        multiple=True,
    ),
    _flag("--drop", "COL", "Ignore this column.", multiple=True),
    _flag(
        "--grade",
        "WORD=MEANING",
        "Meaning of a grade: a credit from 0 to 1, abstained, unscored or error.",
        multiple=True,
    ),
    _flag(
        "--verdict",
        "WORD=VALUE",
        "Meaning of a judge's or annotator's word: PASS, FAIL, UNKNOWN or any other value.",
        multiple=True,
    ),
    _flag("--answers", "NAME", "Judges that are given the same name here share human labels."),
    _flag("--truth", "FILE", "Take the truth from a second file, by id or row by row."),
    click.option("--keep-text", is_flag=True, help="Store prompts, outputs and other free text."),
    file_options,
    _flag("--date-format", "FORMAT", "Format of times, as for strptime, such as %d/%m/%Y."),
    _flag("--scorer", "NAME", "Scorer or metric to read from a log that has several."),
    _flag("--confidence-pattern", "REGEX", "Pattern that finds the confidence in a log's output."),
)


def take_reading(keywords: dict[str, Any]) -> ReadOptions:
    """Remove the reading flags from a command's keywords, and return those that were given."""
    taken = {name: keywords.pop(name, None) for name in ReadOptions.__annotations__}
    given = {name: value for name, value in taken.items() if value not in (None, False, ())}
    return cast(ReadOptions, given)
