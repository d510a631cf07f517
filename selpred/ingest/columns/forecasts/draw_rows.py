"""Rows of draws or quantiles, in any order, gathered into a row per forecast in bounded memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.columns.runs import OutcomeBatch
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.records import ABSENT
from selpred.ingest.spool import Spool
from selpred.roles import KEY_NAME, folded

_KEYS = ("run", "item", "repeat")
# Past this many rows, forecasts are dealt by their key into parts that are gathered in turn.
_ROWS_AT_ONCE = 500_000
_PARTS = 64
# In one frame, the columns of each part of `Rows` are told apart by its position.
_PREFIXES = ("", "1:", "2:", "3:")
_UNEQUAL_NAME = re.compile(r"(^|_)(quantile|percentile|weight)s?($|_)|^output_type_id$")
_DRAW_NAME = re.compile(r"(draw|sample|member)(_(id|idx|index|no|number))?")
_INDEX_NAME = re.compile(rf"{KEY_NAME.pattern}|^(member|iteration)$|_(no|number)$")


class DrawRows:
    """Collects the rows of one pass. Close it afterwards."""

    def __init__(self, table: SourceTable) -> None:
        self._table = table
        self._spool = Spool()
        self._waiting: list[pl.DataFrame] = []
        self._dealt = False
        # The signals, tags and texts that have another value for each draw, such as its number.
        self.per_draw: set[str] = set()
        # Whether each forecast's draws so far are distinct whole numbers; consecutive; from 0 or 1.
        self._distinct = self._consecutive = self._from_start = True
        self._largest = 0
        self._levels: set[float] = set()
        # The numeric columns that vary within a forecast, and whether each has fractions.
        self._rivals: dict[str, bool] = {}
        self._mixture: InputError | None = None

    def close(self) -> None:
        self._spool.close()

    def add(self, rows: OutcomeBatch) -> None:
        columns = [
            column.alias(prefix + column.name)
            for prefix, frame in zip(_PREFIXES, rows, strict=True)
            for column in frame
        ]
        self._waiting.append(pl.DataFrame(columns))
        if sum(map(len, self._waiting)) > _ROWS_AT_ONCE:
            self._deal()

    def gathered(self, plan: Plan) -> Iterator[OutcomeBatch]:
        """One row per run, item and repeat, whose field "draws" takes the place of "draw".

        Quantiles come as "draws" too, in the order of their "levels".
        """
        if self._dealt:
            self._deal()
        # All are gathered before any is given out, since only all show which columns to leave out.
        for part in range(_PARTS) if self._dealt else [None]:
            if frames := self._waiting if part is None else list(self._spool.frames(part)):
                self._spool.add(("gathered", part), self._gather(_stacked(frames)))
        self._check(plan)
        for part in range(_PARTS) if self._dealt else [None]:
            for frame in self._spool.frames(("gathered", part)):
                parts: list[list[pl.Series]] = [[] for _ in _PREFIXES]
                for column in frame:
                    position, _, name = column.name.partition(":")
                    if not position.isdigit():
                        parts[0].append(column)
                    elif name not in self.per_draw:
                        parts[int(position)].append(column.alias(name))
                yield OutcomeBatch(*map(pl.DataFrame, parts))

    def _check(self, plan: Plan) -> None:
        """Refuse values that are no draws, and rows that are not of one forecast."""
        if "quantile" in plan.fields:
            self._check_quantiles()
            return
        (column,) = plan.fields["draw"]
        for name in filter(_UNEQUAL_NAME.search, self._rivals):
            raise InputError(
                f"{self._table.name}: {quoted(name)} differs among the rows of a forecast, but "
                "they can be scored only as equally likely draws.",
                f"If they are quantiles, pass --map quantile_level={name} --map quantile={column} "
                f"in place of --map draw. If they are equally likely, pass --drop {name}.",
            )
        _, *parts = plan.fields["item"]
        by_draw = "repeat" in plan.fields or any(_DRAW_NAME.fullmatch(folded(p)) for p in parts)
        if self._largest == 1 and (by_draw or folded(column) == "draws"):
            raise InputError(
                f"{self._table.name}: no forecast has more than one draw.",
                "The rows of a forecast share their item and repeat, so leave the draw's number "
                "out of both. Write several draws in a cell like [1.5, 2, 2.5].",
            )
        rivals = (name for name, parts in self._rivals.items() if parts or self._consecutive)
        rival = next(rivals, None) if self._distinct else None
        cause = f"{self._table.name}: the column {quoted(column)} seems to number the draws."
        remedy = f"Name the column of their values, as with --map draw={rival or 'COLUMN'}."
        if rival:
            raise InputError(cause, f"{remedy} If it does hold their values, pass --drop {rival}.")
        if self._mixture:
            raise self._mixture
        if self._consecutive and self._from_start and self._largest > 2:
            if _INDEX_NAME.search(folded(column)):
                raise InputError(cause, remedy)
            self._table.notes["draw"] = f"{cause} If so: {remedy}"

    def _check_quantiles(self) -> None:
        if self._mixture:
            raise self._mixture
        if self._largest == 1 and len(self._levels) > 1:
            raise InputError(
                f"{self._table.name}: no forecast has more than one quantile.",
                "Name the columns that the rows of a forecast share with --map item=A,B.",
            )

    def _deal(self) -> None:
        if self._waiting:
            frame = _stacked(self._waiting)
            part = frame.select(key for key in _KEYS if key in frame).hash_rows() % _PARTS
            dealt = frame.with_columns(part=part).partition_by(
                "part", as_dict=True, include_key=False
            )
            for (number,), rows in dealt.items():
                self._spool.add(number, rows)
        self._waiting, self._dealt = [], True

    def _gather(self, frame: pl.DataFrame) -> pl.DataFrame:
        keys = [key for key in _KEYS if key in frame]
        others = [name for name in frame.columns if name not in (*keys, "draw", "level", "place")]
        values = [pl.col(name).drop_nulls() for name in others]
        draw = pl.col("draw")
        lists = {"draws": draw}
        if "level" in frame:
            self._levels.update(frame["level"].drop_nulls().unique().head(2))
            self._distinct = False
            frame, given = frame.sort("level", maintain_order=True), draw.is_not_null()
            lists = {"draws": draw.filter(given), "levels": pl.col("level").filter(given)}
        gathered = frame.group_by(keys, maintain_order=True).agg(
            pl.col("place").min(),
            *(value.first() for value in values),
            *(value.n_unique().alias(f"#{i}") for i, value in enumerate(values)),
            **lists,
            n=draw.count(),
        )
        self._learn_numbering(gathered)
        for i, name in enumerate(others):
            varying = gathered.filter(pl.col(f"#{i}") > 1)
            if varying.is_empty():
                continue
            if ":" in name:
                self.per_draw.add(own := name.partition(":")[2])
                varying = varying.filter(pl.col(f"#{i}") < pl.col("n"))
            if name.startswith("1:"):
                fractions = (frame[name].fill_nan(None) % 1 != 0).any()
                self._rivals[own] = self._rivals.get(own, False) or fractions
            if varying.height:
                mixed = self._mixed(frame.join(varying.head(1), keys, "semi"), name)
                self._mixture = self._mixture or mixed
        return gathered.select(*keys, "place", *others, *lists).sort("place")

    def _learn_numbering(self, gathered: pl.DataFrame) -> None:
        self._largest = max(self._largest, gathered.select(pl.max("n")).item())
        if self._distinct:
            draws, n = pl.col("draws").list.drop_nulls().list, pl.col("n")
            distinct, consecutive, from_start = gathered.select(
                distinct=(draws.n_unique() == n).all()
                & draws.eval(pl.element() % 1 == 0).list.all().all(),
                consecutive=(draws.max() - draws.min() + 1 == n).all(),
                from_start=draws.min().is_in([0.0, 1.0]).all(),
            ).row(0)
            self._distinct = distinct
            self._consecutive &= distinct and consecutive
            self._from_start &= from_start

    def _mixed(self, rows: pl.DataFrame, name: str) -> InputError:
        """The error for the rows of one forecast, which can't all be its own."""
        rows = rows.drop_nulls(name)
        shown = {"truth_value": "the outcome"}.get(name) or quoted(name.split(":", 1)[-1])
        first, part = rows.row(0, named=True), "quantile" if "level" in rows else "draw"
        other = rows.filter(pl.col(name) != first[name]).row(0, named=True)
        return InputError(
            f"{self._table.where(other['place'])}: {shown} differs from "
            f"{self._table.also(first['place'])}, which is also a {part} of item "
            f"{quoted(first['item'])}"
            + (f", but not from every other {part}." if ":" in name else "."),
            "These may be several forecasts, or repeated rows. Tell forecasts apart with --run-by "
            "COLUMN or --map item=A,B, or leave the column out with --drop.",
        )


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    signals = {name for frame in frames for name in frame.columns if name.startswith("1:")}
    filled = [
        frame.with_columns(pl.lit(ABSENT).alias(name) for name in signals - {*frame.columns})
        for frame in frames
    ]
    return pl.concat(filled, how="diagonal")
