"""What the shared keywords mean. `--help` and the docstrings of `Store` both show these texts."""

from __future__ import annotations

import inspect
import re
from typing import TypeVar

Class = TypeVar("Class", bound=type)

SHARED = {
    "signal": "Signal to rank answers by, higher being more confident, or `all`.",
    "loss": "How to score an answer: zero_one, abs, squared, abs_norm, crps or wis. Default: the "
    "run's own.",
    "by": "Add a cohort per value of a tag, or of truth, prediction or split. A,B crosses two.",
    "macro": "Make overall figures the unweighted mean over this tag's cohorts.",
    "where": "SQL filter on fields, tags and signals, such as \"topic = 'law'\".",
    "runs_where": "SQL filter on the runs' columns and metadata, such as \"model = 'small'\".",
    "split": "Read only this split.",
    "nulls": "Stop at answers whose signal is null, or rank them last.",
    "answered_only": "Accept figures that leave out failed rows. A gate then ignores failures and "
    "lost coverage.",
    "metric": "A metric, such as augrc, risk@0.5 or mean:cost, or `all`.",
    "bins": "Number of bins for ece.",
    "bin_closed": "The edge that belongs to a bin.",
    "interval": "Level of the forecast interval, for interval_coverage and sharpness.",
    "pass_": "A judge's verdict, or a label, that counts as a pass. Default: PASS.",
    "ratings": "A judge's verdicts and labels are numbers on a scale.",
    "level": "Confidence level.",
    "resamples": "Bootstrap resamples; 0 for no intervals.",
    "ci": "How to make intervals. bootstrap is corrected for small samples, and percentile is not. "
    "analytic needs no resamples, but about 100 groups and 100 errors.",
    "seed": "Random seed.",
    "threads": "Threads to use. Default: one per core.",
    "scheduler": "Resample on the Dask cluster at this address. Python also takes a Dask client.",
    "format": "What to print.",
    "output": "Also write a .parquet, .csv, .json or .md file.",
    "plot": "Also draw it, as a .svg, .png or .pdf file.",
    "save": "Keep the result in the `results` view.",
    "db": "The store. Default: $SELPRED_DB, or selpred.duckdb.",
    "wait": "How long to wait for a store that is in use. Default: 10m behind selpred, and 5s "
    "behind any other program.",
    "no_read_log": "Do not log this read, as in a folder that can't be written.",
}

# How to read a file or a table.
READING = {
    "run": "Name of the run. Default: the file's name without its extension.",
    "run_by": "Make one run for each value of this column.",
    "concat": "Read several tables as one run.",
    "name_pattern": "Take the run and tags from file names, such as '{bench}_{run}-*.txt'. Files "
    "with the same {run} make one run.",
    "dataset": "Name of the set of items. Runs are paired within a dataset.",
    "meta": "Run metadata, such as model=gpt-4o.",
    "map": "Column to use for a field: item, group, repeat, split, time, prediction, truth, "
    "correct, loss, status, abstained, probability, probabilities, logits, signal or value. "
    "Forecasts: mean, sd, draws, draw, quantile or quantile_level. Judges: judge, "
    "annotator, label or inclusion_prob. Any other name makes a signal.",
    "tag": "Read this column as a tag.",
    "measure": "Read this column as a measure, like cost or latency. It is never chosen as the "
    "signal.",
    "drop": "Ignore this column.",
    "grade": "Meaning of a grade: a credit from 0 to 1, abstained, unscored or error.",
    "verdict": "Meaning of a judge's or annotator's word: PASS, FAIL, UNKNOWN or any other value.",
    "answers": "To share human labels between judges, give them the same name here.",
    "truth": "Take the truth from a second file, by id or row by row.",
    "keep_text": "Store prompts, outputs and other free text.",
    "compute": "Add or replace a column by SQL over the file's columns, such as "
    "'confidence=confidence/100'.",
    "missing": "Value to treat as missing. Replaces the default list.",
    "separator": "Separator between cells, or tab or space. Default: detected.",
    "decimal": "Decimal mark, . or , if the file is ambiguous.",
    "encoding": "Text encoding, such as cp1251. Default: detected.",
    "sheet": "Sheet to read from a workbook.",
    "records": "Path to the records in a JSON document, such as data.rows.",
    "date_format": "Format of times, as for strptime, such as %d/%m/%Y.",
    "scorer": "Scorer or metric to read from a log that has several.",
    "confidence_pattern": "Regular expression that finds the confidence in a log's output.",
}

_AFTER_ARGS = re.compile(r"(?=\n\n(?:Returns|Example):)")


def documented(cls: Class) -> Class:
    """Add to each public method's `Args` the shared keywords that it leaves out."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if name.startswith("_") or not method.__doc__:
            continue
        text, *rest = _AFTER_ARGS.split(inspect.cleandoc(method.__doc__))
        described = set(re.findall(r"^    (\w+): ", text, re.MULTILINE))
        taken = list(inspect.signature(method).parameters)
        meanings = {key: (READING | SHARED).get(key) for key in taken}
        if "reading" in taken:
            meanings |= {
                "reading": "The keywords below, which apply to files and tables."
            } | READING
        lines = [
            f"\n    {key}: {meaning}"
            for key, meaning in meanings.items()
            if meaning and key not in described
        ]
        method.__doc__ = "".join([text, *lines, *rest])
    return cls
