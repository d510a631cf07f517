"""From a sample to the arrays of one arm in one cohort, in an order that the input can't change."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.samples.reader import IS_SCORED, MACRO, Sample, signal_column, tag_column
from selpred.stats.cells import Floats, Integers, is_binary
from selpred.stats.curve import bin_indices

Mask = NDArray[np.bool_]
Number = TypeVar("Number", bound=np.generic)

_IDS = ("item", "repeat", "group_id")


@dataclass(frozen=True)
class Cohort:
    """The rows that share a tag's value, or all rows if the key is None."""

    key: str | None
    value: str | None
    frame: pl.DataFrame

    @property
    def labels(self) -> dict[str, str | None]:
        return {"cohort_key": self.key, "cohort_value": self.value}


@dataclass(frozen=True)
class Population:
    """Rows in canonical order, with their groups numbered from 0 in the column `group`."""

    frame: pl.DataFrame
    n_groups: int

    @classmethod
    def of(cls, sample: Sample) -> Population:
        """The answered and abstained rows of a sample."""
        frame, by_content = sample.frame, sample.run.items_are_rows
        is_whole = not (sample.statuses["unscored"] or sample.statuses["error"])
        if by_content or sample.as_read is None or sample.as_read[0] is not frame:
            return cls.ordered(frame if is_whole else frame.filter(IS_SCORED), by_content)
        # The reader has put the rows in order, and its numbers spare a pass over the text.
        frame = frame.hstack([sample.as_read[1]])
        if is_whole and not sample.filtered_out:
            return cls(frame, frame["group"][-1] + 1)
        return cls._numbered(frame.filter(IS_SCORED), "group")

    @classmethod
    def ordered(cls, frame: pl.DataFrame, items_are_rows: bool) -> Population:
        keys = ["group_id", "item", "repeat"]
        if items_are_rows:
            # A row number is an accident of the file, so it must not steer the draws.
            keys = sorted(_content(frame), key=lambda name: "tag:" in name)
            if frame["group_id"].is_duplicated().any():
                keys.insert(0, "group_id")
        if items_are_rows or not _is_in_order(frame):
            frame = frame.sort(keys)
        return cls._numbered(frame, "group_id")

    @classmethod
    def _numbered(cls, frame: pl.DataFrame, key: str) -> Population:
        frame = frame.with_columns(group=frame[key].rle_id().cast(pl.Int32))
        return cls(frame, frame["group"][-1] + 1 if frame.height else 0)

    def cohorts(self, keys: Sequence[str], read: pl.DataFrame | None = None) -> Iterator[Cohort]:
        """All rows, then each key's cohorts: numbers in order, then text, then the untagged.

        A cohort that only the rows `read` have, because none of it was scored, comes empty.
        """
        yield Cohort(None, None, self.frame)
        # Only the overall row is a macro-average.
        frame = self.frame.drop(MACRO, strict=False) if keys else self.frame
        for key in keys:
            parts = frame.partition_by(tag_column(key), as_dict=True, maintain_order=True)
            if read is not None and read.height > self.frame.height:
                seen = read[tag_column(key)].drop_nulls().unique()
                parts = {(value,): frame.clear() for value in seen} | parts
            values = pl.DataFrame({"text": [value for (value,) in parts]}, {"text": pl.String})
            crossed = pl.col("text").str.splitn(",", key.count(",") + 1).struct
            texts = [crossed[i] for i in range(key.count(",") + 1)]
            order = [by for text in texts for by in (text.cast(pl.Float64, strict=False), text)]
            for value in values.sort(order, nulls_last=True)["text"]:
                yield Cohort(key, value, parts[(value,)])

    def digest(self) -> bytes:
        """A digest of everything in the rows that a result can depend on."""
        digest = hashlib.sha256(str(self.frame.height).encode())
        for column in map(self.frame.get_column, _content(self.frame)):
            digest.update(column.name.encode())
            if not column.count():
                continue
            if column.dtype == pl.String:
                digest.update(column.fill_null("\x00").str.join("\x1f").item().encode())
            else:
                values = (column if column.dtype.is_numeric() else column.to_physical()).to_numpy()
                # Most scores are 0 or 1, and hashing a bit costs a 64th of hashing a float.
                if values.dtype.kind == "f" and is_binary(values):
                    values = np.packbits(values == 1)
                digest.update(np.ascontiguousarray(values).data)
        return digest.digest()


def _is_in_order(frame: pl.DataFrame) -> bool:
    """Whether the rows are by group, item and repeat already, as the reader leaves them."""
    (groups, last_groups), (items, last_items), (repeats, last_repeats) = (
        (frame[name][1:], frame[name][:-1]) for name in ("group_id", "item", "repeat")
    )
    if not (groups >= last_groups).all():
        return False
    follows = (groups != last_groups) | (items > last_items)
    return bool(follows.all() or (follows | (items == last_items) & (repeats > last_repeats)).all())


def _content(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name not in _IDS]


@dataclass(frozen=True)
class Ranker:
    """The signal that an arm is ranked by."""

    name: str
    # Every answered row of the arm, in any cohort, has it within [0, 1].
    is_probability: bool

    @classmethod
    def all_of(cls, sample: Sample) -> list[Ranker | None]:
        """The sample's signals, or a single None if it has none."""
        rankers: list[Ranker | None] = []
        for name in sample.signals:
            values = sample.frame[signal_column(name)]
            outside = (values < 0) | (values > 1)
            if outside.any():
                outside &= sample.frame["status"] == "answered"
            rankers.append(cls(name, not outside.any()))
        return rankers or [None]


@dataclass(frozen=True)
class Rows:
    """One arm's answered and abstained rows in one cohort, as arrays in order of group."""

    frame: pl.DataFrame
    ranker: Ranker | None = None
    # In a frame of pairs, this arm's columns start with `side`, and the other arm's with `rival`.
    side: str = ""
    rival: str | None = None

    def has(self, name: str) -> bool:
        return self.side + name in self.frame.columns

    def column(self, name: str) -> Floats:
        """A numeric column, with NaN for null."""
        return self.frame[self.side + name].cast(pl.Float64).to_numpy()

    @cached_property
    def groups(self) -> Integers:
        return self.frame["group"].to_numpy()

    @cached_property
    def answered(self) -> Mask:
        return self._answered_on(self.side)

    @cached_property
    def rival_answered(self) -> Mask | None:
        return None if self.rival is None else self._answered_on(self.rival)

    @cached_property
    def loss(self) -> Floats:
        return self.column("loss")

    @cached_property
    def correct(self) -> Floats:
        return self.column("correct")

    @cached_property
    def knows_correct(self) -> bool:
        return not (np.isnan(self.correct) & self.answered).any()

    @cached_property
    def signal(self) -> Floats:
        """All zeros where there is no signal: one plateau."""
        if self.ranker is None:
            return np.zeros(self.frame.height)
        return self.column(signal_column(self.ranker.name))

    def both(self) -> list[Rows]:
        """These rows and, in a frame of pairs, the other arm's."""
        return [self] if self.rival is None else [self, Rows(self.frame, None, self.rival)]

    def of_answered(self, values: NDArray[Number]) -> NDArray[Number]:
        return values if self.answered.all() else values[self.answered]

    def bins(self, n_bins: int, closed: Literal["left", "right"]) -> Integers:
        """The bin of each row's signal, which is within [0, 1]. Abstentions are in the first."""
        if (n_bins, closed) not in self._bins:
            signal = zero_outside(self.answered, self.signal)
            self._bins[n_bins, closed] = bin_indices(signal, n_bins, closed)
        return self._bins[n_bins, closed]

    @cached_property
    def _bins(self) -> dict[tuple[int, str], Integers]:
        return {}

    def _answered_on(self, side: str) -> Mask:
        return (self.frame[side + "status"] == "answered").to_numpy()


def zero_outside(mask: Mask, values: Floats) -> Floats:
    return values if mask.all() else np.where(mask, values, 0.0)


def count_groups(groups: Integers) -> int:
    """How many different values a sorted array holds."""
    return int(np.count_nonzero(groups[1:] != groups[:-1])) + 1 if len(groups) else 0
