"""The first few outcomes of a list, for a screen."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import polars as pl

from selpred.display import Column, Table
from selpred.render.tables import cell

SCREEN_ROWS = 10
_WIDEST = 40


def table(
    frame: pl.DataFrame, title: str, needed: Collection[str], spare: Sequence[str], limit: int
) -> Table:
    """The `needed` columns, and as many `spare` ones as fit. The later are kept longer."""
    if frame.height > limit:
        title += f": the first {limit} of {frame.height:,}"
    frame = frame.head(limit)
    keys = ["item", "repeat"] if (frame["repeat"] != 0).any() else ["item"]
    columns = [
        Column(
            name.removesuffix("_prediction") if name in needed else name,
            [cell(value) if name in keys else _short(cell(value)) for value in frame[name]],
            numeric=frame[name].dtype.is_numeric(),
            label=name in keys,
            optional=name in spare,
        )
        for name in (*keys, *needed, *spare)
        if frame[name].count()
    ]
    return Table(columns, title)


def by_need(extras: pl.DataFrame) -> list[str]:
    """Signals, tags and texts, in the order in which a narrow screen does without them."""
    numbers = [name for name, kind in extras.schema.items() if kind.is_numeric()]
    names = [*numbers, *(name for name in reversed(extras.columns) if name not in numbers)]
    return sorted(names, key=lambda name: extras[name].n_unique() > 1)


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _WIDEST else f"{line[: _WIDEST - 3]}..."
