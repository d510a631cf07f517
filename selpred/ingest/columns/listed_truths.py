"""Truths that are lists: a one-hot vector, or the answers that are accepted."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from selpred.ingest.cells.printed import as_lists
from selpred.ingest.cells.text import as_words, where
from selpred.ingest.cells.values import Values
from selpred.ingest.columns.probabilities import as_matrix, holds_lists
from selpred.ingest.formats.table import ColumnCells
from selpred.stats import exact_match

Named = dict[str, pl.Series]


def read(
    values: Values, truth: ColumnCells, prediction: ColumnCells | None, columns: Named
) -> Named | None:
    """Put the truths in `columns`. Returns the accepted answers of each row, where it lists them.

    Lists beside predictions that are lists too are single values, and are compared whole.
    """
    cells = truth.values
    is_listed = cells.dtype.is_nested() or (
        cells.dtype == pl.String and cells.str.starts_with("[").any()
    )
    if not (values.reading.guesses and is_listed) or (prediction and _are_lists(prediction)):
        columns["truth"], columns["truth_value"] = values.labels(truth)
        return None
    lists = as_lists(cells)
    text = as_words(values.reading, truth) if cells.dtype == pl.String else None
    if text is not None and lists.count() < text.count():
        # Among single answers, [1, 2] is an interval; only quoted text is a list of answers.
        lists = where(text.str.contains(r"""^\[\s*['"]"""), lists, None)
    if getattr(lists.dtype, "inner", pl.String).is_nested() or not lists.count():
        columns["truth"], columns["truth_value"] = values.labels(truth)
        return None
    if _are_indicators(lists):
        _one_hot(truth.having(lists), columns)
        return None
    if text is not None:
        lists = lists.fill_null(
            where(text.is_not_null(), pl.select(pl.concat_list(text)).to_series(), None)
        )
    flat = pl.DataFrame({"member": lists}).with_row_index("row")
    flat = flat.explode("member", empty_as_null=False, keep_nulls=False).drop_nulls()
    members = ColumnCells(truth.table, truth.name, flat["member"], truth.places.gather(flat["row"]))
    labels, numbers = values.labels(members)
    accepted = pl.DataFrame({"row": flat["row"], "label": labels, "number": numbers})
    by_row = accepted.drop_nulls("label").group_by("row", maintain_order=True)
    joined = by_row.agg(
        pl.col("label").str.join(" | "), pl.when(pl.len() == 1).then(pl.col("number").first())
    )
    for name, source in (("truth", "label"), ("truth_value", "number")):
        columns[name] = joined[source].clear(len(cells)).scatter(joined["row"], joined[source])
    return accepted.to_dict()


def _are_lists(cells: ColumnCells) -> bool:
    values = cells.values
    return holds_lists(values) and 2 * as_lists(values).count() > values.count()


def _are_indicators(lists: pl.Series) -> bool:
    lengths = lists.list.len().drop_nulls()
    if lengths.n_unique() > 1 or lengths[0] < 2:
        return False
    members = lists.drop_nulls().head(200).explode(empty_as_null=False)
    numbers = members.cast(pl.String).replace({"true": "1", "false": "0"})
    return numbers.cast(pl.Float64, strict=False).is_between(0, 1).fill_null(False).all()


def _one_hot(truth: ColumnCells, columns: Named) -> None:
    lists = truth.values
    matrix = as_matrix(truth.having(lists.cast(pl.List(pl.Float64), strict=False)))
    known = truth.values.is_not_null()
    is_one_hot = ((matrix == 1).sum(axis=1) == 1) & (matrix.sum(axis=1) == 1)
    truth.refuse(
        known & ~pl.Series(is_one_hot),
        "is not one-hot: it should have a single 1 among 0s",
        "Give each row one class. For several labels, give each item and label a row.",
    )
    at = where(known, pl.Series((matrix == 1).argmax(axis=1)), None).cast(pl.UInt32)
    columns["truth_position"] = at
    columns["truth"], columns["truth_value"] = at.cast(pl.String), at.cast(pl.Float64)


def is_accepted(accepted: Named, columns: Named) -> pl.Series:
    """Whether each prediction is one of its row's accepted answers."""
    rows = accepted["row"]
    said, number = columns["prediction"].gather(rows), columns["prediction_value"].gather(rows)
    same = (said == accepted["label"]).fill_null(False)
    same |= pl.Series(exact_match.are_equal(number.to_numpy(), accepted["number"].to_numpy()))
    found = pl.repeat(False, len(columns["truth"]), eager=True).scatter(rows.filter(same), True)
    return where(columns["prediction"].is_null() | columns["truth"].is_null(), None, found)


def with_nearest(rows: pl.DataFrame, accepted: Mapping[str, pl.Series]) -> pl.DataFrame:
    """The rows with one accepted answer each as their truth: any that differs only by case."""
    said = rows["prediction"].gather(accepted["row"]).str.to_lowercase()
    is_near = (said == accepted["label"].str.to_lowercase()).fill_null(False)
    members = pl.DataFrame({"row": accepted["row"], "label": accepted["label"], "near": is_near})
    best = members.sort("near", descending=True, maintain_order=True).unique("row", keep="first")
    return rows.with_columns(rows["truth"].clone().scatter(best["row"], best["label"]))
