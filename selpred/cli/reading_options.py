"""The flags that say how to read a file, for `ingest` and every verb that takes a file as a run."""

from __future__ import annotations

from typing import Any, cast

import click

from selpred.cli.options import combined
from selpred.ingest.options import ReadOptions


def _flag(name: str, metavar: str, text: str, *, multiple: bool = False) -> Any:
    repeatable = " Repeatable." if multiple else ""
    return click.option(name, metavar=metavar, multiple=multiple, help=text + repeatable)


reading_options = combined(
    _flag("--run", "NAME", "Name the run. Default: the file's stem."),
    _flag("--run-by", "COL", "Make a run of each value of a column.", multiple=True),
    _flag("--dataset", "NAME", "The items that the run shares with others."),
    _flag(
        "--map",
        "FIELD=COL",
        "Say which column is item, group, repeat, split, time, prediction, truth, correct, loss, "
        "status, abstained, probability, probabilities, signal or value; of forecasts, mean, sd, "
        "draws or draw; of judges, judge, annotator, label or inclusion_prob. Any other name makes "
        "a signal.",
        multiple=True,
    ),
    _flag("--tag", "COL", "Take a column as a tag.", multiple=True),
    _flag("--drop", "COL", "Leave a column out.", multiple=True),
    _flag(
        "--grade",
        "WORD=MEANING",
        "What a grade means: a credit from 0 to 1, abstained, unscored or error.",
        multiple=True,
    ),
    _flag(
        "--verdict",
        "WORD=VALUE",
        "What a judge's or an annotator's word stands for: PASS, FAIL, UNKNOWN or any value.",
        multiple=True,
    ),
    _flag("--answers", "NAME", "Name the answers judged, so that their judges share labels."),
    _flag("--truth", "FILE", "Take the truth from a second file, by id or row by row."),
    click.option("--keep-text", is_flag=True, help="Store prompts, outputs and other free text."),
    _flag("--missing", "WORD", "A word for no value, in place of NA and its kin.", multiple=True),
    _flag("--separator", "CHAR", "The separator between cells. Default: detected."),
    _flag("--decimal", "MARK", "The decimal mark, . or , where a file leaves doubt."),
    _flag("--date-format", "FORMAT", "How times are written, such as %d/%m/%Y."),
    _flag("--encoding", "NAME", "The text encoding. Default: detected."),
    _flag("--sheet", "NAME", "The sheet of a workbook."),
    _flag("--records", "PATH", "Where a JSON document has its records, such as data.rows."),
    _flag("--scorer", "NAME", "The scorer or metric of a log that has several."),
    _flag("--confidence-pattern", "REGEX", "Find the confidence in a log's output text."),
)


def take_reading(keywords: dict[str, Any]) -> ReadOptions:
    """Remove the reading flags from a command's keywords, and return those that were given."""
    taken = {name: keywords.pop(name, None) for name in ReadOptions.__annotations__}
    given = {name: value for name, value in taken.items() if value not in (None, False, ())}
    return cast(ReadOptions, given)
