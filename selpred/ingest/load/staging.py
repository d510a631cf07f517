"""One run between its file and the store: its rows in the spool, in the shape of their tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import polars as pl

from selpred.errors import InputError, quoted
from selpred.ingest import limits
from selpred.ingest.formats.table import located
from selpred.ingest.load import packed_keys
from selpred.ingest.records import FIELDS, Batch, RunInfo
from selpred.ingest.spool import Spool
from selpred.model import STATUSES

# How many keys are compared at once, at 8 bytes each.
_KEYS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class LongTable:
    """A table of (run, name, row, value), filled from one frame of each batch."""

    frame: str
    values: str
    dtype: type[pl.DataType]
    # The table that numbers the names, if the values do not carry theirs.
    names: str | None = None
    # Set on the names that come from a file.
    origin: str | None = None


SIGNALS = LongTable("signals", "signal_values", pl.Float64, "signal_names", "stored")
TAGS = LongTable("tags", "tag_values", pl.String, "tag_names")
LONG_TABLES = (SIGNALS, TAGS, LongTable("texts", "texts", pl.String))

# The fields that the table of outcomes holds, and those that belong to the dataset's items.
ITEM_FIELDS = ("group", "split")
OUTCOME_FIELDS = tuple(name for name in FIELDS if name not in (*ITEM_FIELDS, "place"))


class StagedRun:
    """Collects a run's batches. `name` and `dataset` are set once its source has been read."""

    def __init__(self, info: RunInfo, spool: Spool) -> None:
        self.info = info
        self.name = ""
        self.dataset = ""
        # Of a judged run: the answers that it judges, and the labels that its records hold.
        self.answers: str | None = None
        self.labels: list[pl.DataFrame] = []
        # Where it meets a stored run of the first reading rules: its file as those read it, or,
        # if only those read it, why today's don't.
        self.by_first_rules: StagedRun | None = None
        self.refusal: str | None = None
        self.rows = 0
        self.statuses: Counter[str] = Counter()
        # The fields that have a value on some row, and those columns of the packed keys.
        self.filled: set[str] = set()
        self.has_repeats = False
        self.names: dict[LongTable, dict[str, None]] = {table: {} for table in LONG_TABLES}
        self._spool = spool
        self._key = object()

    def add(self, batch: Batch) -> None:
        height = batch.fields.height
        if self.rows + height > limits.MAX_ROWS_PER_RUN:
            raise InputError(
                f"{self.info.source}: a run may have at most {limits.MAX_ROWS_PER_RUN:,} rows.",
                "Divide it into several.",
            )
        if not height:
            return
        index = pl.Series(np.arange(self.rows, self.rows + height, dtype=np.int32))
        given = {c.name: c for c in batch.fields if c.null_count() < height}
        self.filled.update(given.keys() & FIELDS.keys(), ["repeat"])
        ids = given.pop("item")
        item = packed_keys.packed("item", ids)
        keys = packed_keys.packed("group", given.pop("group")) if "group" in given else {}
        self.filled.update(item, keys)
        fields = {name: given.pop(name).cast(FIELDS[name]) for name in FIELDS if name in given}
        if "repeat" in fields:
            self.has_repeats |= bool((fields["repeat"] != 0).any())
            fields["repeat"] = fields["repeat"].fill_null(0)
        else:
            fields["repeat"] = pl.Series(np.zeros(height, np.int32))
        if "labels" in given:
            owners = {"item": ids.cast(pl.String), "repeat": fields["repeat"]}
            labelled = pl.DataFrame({**owners, "labels": given.pop("labels")}).drop_nulls()
            self.labels.append(labelled.explode("labels", empty_as_null=False).unnest("labels"))
        if batch.fields.schema.keys() - FIELDS.keys():
            self._spool.add((self._key, "details"), pl.DataFrame({"row_index": index, **given}))
        codes = fields["status"].to_physical().to_numpy()
        counts = {name: int(np.count_nonzero(codes == code)) for code, name in enumerate(STATUSES)}
        self.statuses += Counter(counts)
        # Apart from the rest, so that the items can be read without it.
        keys |= {name: fields.pop(name) for name in ("place", "split") if name in fields}
        identities = pl.DataFrame({**keys, **item, "repeat": fields["repeat"]})
        outcomes = pl.DataFrame({"row_index": index, **item, **fields})
        self._spool.add((self._key, "outcomes"), outcomes)
        self._spool.add((self._key, "keys"), identities)
        if not self.info.items_are_rows:
            hashes = pl.DataFrame({"hash": packed_keys.hashes(identities)})
            self._spool.add((self._key, "hashes"), hashes)
        for table in LONG_TABLES:
            for column in getattr(batch, table.frame):
                values = _recorded(index, column.cast(table.dtype), table)
                if values.height:
                    self.names[table][column.name] = None
                    self._spool.add((self._key, table, column.name), values)
        self.rows += height

    def whole(self) -> StagedRun:
        """Every row that was read, where this is only the part to be appended."""
        return self

    def embedded_labels(self) -> list[pl.DataFrame]:
        return self.labels

    def outcomes(self) -> Iterator[pl.DataFrame]:
        """row_index and those of OUTCOME_FIELDS that each frame has values for."""
        return map(packed_keys.unpacked, self.packed_outcomes())

    def packed_outcomes(self) -> Iterator[pl.DataFrame]:
        """`outcomes`, with the item as the store keeps it."""
        return self._spool.frames((self._key, "outcomes"))

    def details(self) -> Iterator[pl.DataFrame]:
        """row_index and the columns of the run's table in DETAILS that have values."""
        return self._spool.frames((self._key, "details"))

    def keys(self) -> Iterator[pl.DataFrame]:
        """place, item and repeat, with group and split where there are any."""
        return map(packed_keys.unpacked, self.packed_keys())

    def packed_keys(self) -> Iterator[pl.DataFrame]:
        """`keys`, with the item and the group as the store keeps them."""
        return self._spool.frames((self._key, "keys"))

    def values(self, table: LongTable, name: str) -> Iterator[pl.DataFrame]:
        """row_index and value."""
        return self._spool.frames((self._key, table, name))

    def where(self, place: int) -> str:
        return located(self.info.shards or ((self.info.source, self.info.place_unit),), place)

    def check_keys(self) -> None:
        """Refuse a second row for an item and repeat, in memory that does not grow with the run."""
        if self.info.items_are_rows or _ascend(self._hashes()):
            return
        passes = -(-self.rows // _KEYS_AT_ONCE)
        for part in range(passes):
            shares = self._hashes()
            if passes > 1:
                shares = (share[_part_of(share, passes) == part] for share in shares)
            hashes = np.concatenate(list(shares))
            hashes.sort()
            repeated = hashes[1:][hashes[1:] == hashes[:-1]]
            if len(repeated):
                self._refuse_repeated(pl.Series(repeated).unique())

    def _hashes(self) -> Iterator[npt.NDArray[np.uint64]]:
        return (frame["hash"].to_numpy() for frame in self._spool.frames((self._key, "hashes")))

    def _refuse_repeated(self, hashes: pl.Series) -> None:
        """Look at the rows themselves, since two keys may share a hash."""
        suspects = None
        for frame in self.packed_keys():
            alike = frame.filter(pl.Series(packed_keys.hashes(frame)).is_in(hashes.implode()))
            found = packed_keys.unpacked(alike).select("place", "item", "repeat")
            suspects = found if suspects is None else pl.concat([suspects, found])
            again = suspects.filter(~pl.struct("item", "repeat").is_first_distinct())
            for place, item, repeat in again.head(1).rows():
                first = suspects.filter(item=item, repeat=repeat)["place"][0]
                which = f"item {quoted(item)}" + (f", repeat {repeat}," if self.has_repeats else "")
                earlier = f"on {self.info.place_unit} {first}"
                earlier = f"in {self.where(first)}" if self.info.shards else earlier
                raise InputError(
                    f"{self.where(place)}: {which} is already {earlier}.",
                    "Remove one, or tell them apart: --run-by COLUMN for several systems, "
                    "--map repeat=COLUMN for repeats, --map item=A,B for a key of several columns.",
                )


def _recorded(index: pl.Series, column: pl.Series, table: LongTable) -> pl.DataFrame:
    """row_index and value, of the rows that have one. A signal's null is a value."""
    kept = None
    if table is not SIGNALS:
        kept = column.is_not_null() if column.has_nulls() else None
    elif column.has_nulls():
        kept = column.is_not_nan().fill_null(True)
    elif (absent := np.isnan(column.to_numpy())).any():
        kept = pl.Series(~absent)
    if kept is not None:
        index, column = index.filter(kept), column.filter(kept)
    return pl.DataFrame({"row_index": index, "value": column})


def _ascend(shares: Iterator[npt.NDArray[np.uint64]]) -> bool:
    last = -1
    for share in shares:
        if int(share[0]) <= last or (share[1:] <= share[:-1]).any():
            return False
        last = int(share[-1])
    return True


def _part_of(hashes: npt.NDArray[np.uint64], parts: int) -> npt.NDArray[np.integer]:
    """Even parts, also where the hashes are ids such as 0, 10, 20."""
    return ((hashes * packed_keys.MIXER) >> 32) * parts >> 32
