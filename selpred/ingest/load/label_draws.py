"""Labels from a second call of `sample`, which make one even sample with those of the first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from selpred.errors import counted, quoted
from selpred.ingest.load.label_files import LabelFile
from selpred.model import Run
from selpred.store.connection import Connection
from selpred.store.records import labels

# Spreadsheets save a number with as few digits as they show.
_ROUNDING = 0.01


def join_earlier(
    connection: Connection, answers: labels.JudgedAnswers, file: LabelFile, runs: Sequence[Run]
) -> Iterator[str]:
    """Give earlier labels the file's inclusion_prob, if that is the share of both draws together.

    Otherwise they would weigh more than the new ones, though no likelier to have been drawn.
    """
    stated = file.labels["inclusion_prob"].unique()
    if len(stated) != 1 or stated.has_nulls():
        return
    stored = labels.stored(connection, answers)
    is_drawn = (pl.col("inclusion_prob") < 1).fill_null(False)
    earlier, chance = stored.filter(is_drawn), stated[0]
    before = earlier["inclusion_prob"].unique()
    if len(before) != 1 or before[0] >= chance:
        return
    pool = labels.drawable_items(connection, runs).join(stored.filter(~is_drawn), "item", "anti")
    both = pl.concat([earlier["item"], file.rows["item"]]).n_unique()
    is_one_sample = abs(chance * pool.height - both) <= _ROUNDING * both
    if is_one_sample and both > file.rows["item"].n_unique():
        labels.raise_chance(connection, answers, before[0], chance)
        yield (
            f"These add to {counted(earlier.height, 'earlier label')} of {quoted(answers.name)}, "
            f"whose inclusion_prob rises from {before[0]:.4g} to {chance:.4g}."
        )
