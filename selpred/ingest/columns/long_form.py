"""A table with a row per outcome and signal, gathered into a row per outcome. Held in memory."""

from __future__ import annotations

import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest.columns.runs import OutcomeBatch
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.records import ABSENT
from selpred.roles import folded

_KEYS = ("run", "item", "repeat")


def widened(table: SourceTable, parts: list[OutcomeBatch]) -> OutcomeBatch:
    """One row per run, item and repeat, whose `fields` lose "signal" and "value" to its signals."""
    heights = [part.fields.height for part in parts]
    rows = OutcomeBatch(
        _stacked([part.fields for part in parts], heights, None),
        _stacked([part.signals for part in parts], heights, ABSENT),
        _stacked([part.tags for part in parts], heights, None),
        _stacked([part.texts for part in parts], heights, None),
    )
    fields = rows.fields
    names = {name: folded(name) for name in fields["signal"].unique(maintain_order=True)}
    table.check_width(len(names))
    keys = [key for key in _KEYS if key in fields]
    cells = fields.with_row_index("row").select(
        "place",
        "item",
        "value",
        signal=pl.col("signal").replace_strict(names),
        first=pl.col("row").min().over(keys),
    )
    for place, item, _, name, _ in (
        cells.filter(~pl.struct("first", "signal").is_first_distinct()).head(1).rows()
    ):
        raise InputError(
            f"{table.where(place)}: item {quoted(item)} has the signal {quoted(name)} again.",
            "Tell the rows apart with --run-by COLUMN, --map repeat=COLUMN or --map item=A,B.",
        )
    rows = rows._replace(fields=fields.drop("signal", "value"))
    _check_agreement(table, rows, cells["first"])
    firsts = cells["first"].unique(maintain_order=True)
    wide = rows.taking(firsts)
    signals = wide.signals.to_dict()
    for (name,), part in cells.partition_by("signal", as_dict=True).items():
        if name in signals:
            raise InputError(
                f"{table.name}: {quoted(name)} is both a column and a signal's name.",
                f"Pass --drop {name}.",
            )
        column = pl.repeat(ABSENT, len(firsts), eager=True)
        signals[name] = column.scatter(firsts.search_sorted(part["first"]), part["value"])
    return wide._replace(signals=pl.DataFrame(signals))


def _stacked(frames: list[pl.DataFrame], heights: list[int], filler: float | None) -> pl.DataFrame:
    schema = {name: dtype for frame in frames for name, dtype in frame.schema.items()}
    filled = [
        pl.DataFrame(
            {
                name: frame[name]
                if name in frame
                else pl.repeat(filler, height, dtype=dtype, eager=True)
                for name, dtype in schema.items()
            }
        )
        for frame, height in zip(frames, heights, strict=True)
    ]
    return pl.concat(filled) if schema else pl.DataFrame()


def _check_agreement(table: SourceTable, rows: OutcomeBatch, first: pl.Series) -> None:
    places = rows.fields["place"]
    for column in (*rows.fields.drop("place"), *rows.signals, *rows.tags):
        differs = column.ne_missing(column.gather(first))
        if differs.any():
            row = differs.arg_true()[0]
            raise InputError(
                f"{table.where(places[row])}: {column.name} differs from "
                f"{table.also(places[first[row]])}, which is also item "
                f"{quoted(rows.fields['item'][row])}.",
                "The rows of one outcome may differ only in signal and value. Tell outcomes apart "
                "with --run-by or --map repeat=COLUMN, or leave the column out with --drop.",
            )
