"""Turn nested columns (references, log-probabilities, repeated samples) into signal columns."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.errors import InputError, quoted
from selpred.stats import raw_signals
from selpred.stats.raw_signals import Counts, Floats

# A plain list says nothing of its meaning, so its name has to.
_LOGPROB_NAME = re.compile(r"(tokens?|output|completion|response)?logprobs")
_SAMPLES_NAME = re.compile(
    r"(consistency|repeated|answer)(samples|answers)|sampled(answers|predictions|scores)"
)


def expand(name: str, series: pl.Series) -> pl.DataFrame | None:
    """The signals of a column of raw material, a row for each of its rows; None for other columns.

    A null cell gives nulls. A bad value raises InputError, whose cause starts with the column: the
    caller knows the file.

    >>> expand("references", pl.Series([[{"similarity": 0.5}, {"similarity": 1.0}], []])).rows()
    [(2.0, 0.75, 1.0), (0.0, None, None)]
    >>> expand("draws", pl.Series([[1.0, 2.0]])) is None
    True
    """
    word = re.sub("[^a-z]", "", name.lower().rpartition(".")[2])
    if isinstance(series.dtype, pl.Struct) and "content" in series.struct.fields:
        series = series.struct.field("content")
    if isinstance(series.dtype, pl.Array):
        series = series.arr.to_list()
    if not isinstance(series.dtype, pl.List):
        return None
    values, lengths = _flat(series)
    members = values.struct.fields if isinstance(values.dtype, pl.Struct) else []
    try:
        if "similarity" in members:
            signals = _retrieval(values, lengths)
        elif "logprob" in members and word != "toplogprobs":
            signals = _tokens(values, lengths)
        elif values.dtype.is_numeric() and _LOGPROB_NAME.fullmatch(word):
            signals = _tokens(values.rename("logprob").to_frame().to_struct(), lengths)
        elif _are_answers(word, values.dtype):
            signals = _consistency(values, lengths)
        else:
            return None
    except ValueError as error:
        raise InputError(
            f"column {quoted(name)}: {error}.", f"Fix the value, or pass --drop {name}."
        ) from None
    return _frame(signals).select(pl.when(series.is_not_null()).then(pl.all()).name.keep())


def from_class_probabilities(matrix: NDArray[Any]) -> pl.DataFrame:
    """`prediction` (a column's index), `confidence`, `margin` and `neg_entropy` of each row.

    The rows are taken as they are: `stats.raw_signals.first_improper_row` checks them.

    >>> from_class_probabilities(np.array([[0.25, 0.75]])).row(0)[:3]
    (1, 0.75, 0.5)
    """
    prediction, signals = raw_signals.class_probabilities(np.asarray(matrix, np.float64))
    return _frame(signals).insert_column(0, pl.Series("prediction", prediction))


def _are_answers(word: str, dtype: pl.DataType) -> bool:
    if dtype.is_nested():
        return False
    # Numbers named just "samples" are as likely to be a forecast's draws.
    return bool(_SAMPLES_NAME.fullmatch(word)) or (word == "samples" and not dtype.is_float())


def _retrieval(references: pl.Series, lengths: Counts) -> dict[str, Floats]:
    similarity = _numbers(references.struct.field("similarity"))
    if "reference_score" in references.struct.fields:
        scores = _numbers(references.struct.field("reference_score"))
        return raw_signals.retrieval(similarity, scores, lengths)
    signals = raw_signals.retrieval(similarity, np.full(len(similarity), np.nan), lengths)
    return {name: values for name, values in signals.items() if "reference_score" not in name}


def _tokens(tokens: pl.Series, lengths: Counts) -> dict[str, Floats]:
    logprob = _numbers(tokens.struct.field("logprob"), lowest=-np.inf)
    fields = tokens.struct.schema
    if isinstance(fields.get("top_logprobs"), pl.List):
        top, top_lengths = _flat(tokens.struct.field("top_logprobs"))
        if isinstance(top.dtype, pl.Struct) and "logprob" in top.struct.fields:
            top = top.struct.field("logprob")
        if len(top):
            return raw_signals.tokens(logprob, lengths, _numbers(top, -np.inf), top_lengths)
    signals = raw_signals.tokens(logprob, lengths, np.empty(0), np.zeros(len(logprob), np.int64))
    return {"token_msp": signals["token_msp"]}


def _consistency(samples: pl.Series, lengths: Counts) -> dict[str, Floats]:
    if samples.dtype.is_numeric() or samples.dtype in (pl.Boolean, pl.Null):
        return raw_signals.consistency(_numbers(samples), lengths)
    signals = raw_signals.consistency(_numbers(samples.cast(pl.String).rank("dense")), lengths)
    return {name: values for name, values in signals.items() if "score" not in name}


def _flat(lists: pl.Series) -> tuple[pl.Series, Counts]:
    lengths = lists.list.len().fill_null(0).cast(pl.Int64)
    return lists.explode(empty_as_null=False, keep_nulls=False), lengths.to_numpy()


def _numbers(series: pl.Series, lowest: float = -np.finfo(np.float64).max) -> Floats:
    if series.dtype.is_nested():
        raise ValueError(f"{series.name} holds lists or objects, not numbers")
    numbers = series.cast(pl.Float64, strict=False)
    bad = (numbers.is_null() & series.is_not_null()) | (numbers == np.inf) | (numbers < lowest)
    if bad.any():
        raise ValueError(f"{quoted(series.filter(bad)[0])} is not a finite number")
    return numbers.to_numpy()


def _frame(signals: Mapping[str, Floats]) -> pl.DataFrame:
    return pl.DataFrame(dict(signals), nan_to_null=True)
