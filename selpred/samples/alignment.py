"""Setting many runs' outcomes side by side, by item and repeat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred.errors import SelpredError, counted, listing, quoted
from selpred.notes import Note
from selpred.samples import pairing
from selpred.samples.reader import MACRO, Sample
from selpred.samples.rows import Population
from selpred.stats.cells import Integers

_KEY = ["item", "repeat"]
_IDS = [*_KEY, "group_id"]


@dataclass(frozen=True)
class Alignment:
    """Every row that any of some frames has, by group, item and repeat."""

    ids: pl.DataFrame
    # For each frame, where its rows are among `ids`.
    places: list[Integers]

    @classmethod
    def of(cls, frames: Sequence[pl.DataFrame]) -> Alignment:
        """The frames are in that order too, as the reader leaves them."""
        distinct, which = list[pl.DataFrame](), []
        for frame in frames:
            if not (distinct and all(frame[key].equals(distinct[-1][key]) for key in _KEY)):
                distinct.append(frame[_IDS])
            which.append(len(distinct) - 1)
        if len(distinct) == 1:
            return cls(distinct[0], [np.arange(distinct[0].height)] * len(frames))
        every = pl.concat(distinct)
        ids = every.unique(_KEY, keep="first").sort("group_id", *_KEY)
        found = every.join(ids[_KEY].with_row_index("place"), _KEY, maintain_order="left")
        ends = np.cumsum([part.height for part in distinct[:-1]])
        places = np.split(found["place"].to_numpy().astype(np.intp), ends)
        return cls(ids, [places[index] for index in which])


def side(position: int) -> str:
    """What the columns of the sample at that position start with, in a frame of shared rows."""
    return f"{position}."


def shared_rows(samples: Sequence[Sample], notes: list[str]) -> Population:
    """The rows that every sample scored. They were read with `pairing.FIELDS`.

    Ids and cohorts are the first sample's. What was left out is added to `notes`.
    """
    for sample in samples[1:]:
        pairing.check_comparable(samples[0], sample)
    alignment = Alignment.of([sample.frame for sample in samples])
    scored = [s.frame["status"].is_in(["answered", "abstained"]).to_numpy() for s in samples]
    having = np.zeros(alignment.ids.height, dtype=np.int64)
    for places, own in zip(alignment.places, scored, strict=True):
        having[places[own]] += 1
    is_shared = having == len(samples)
    if left_out := _left_out(samples, scored, int(np.count_nonzero(having))):
        if not is_shared.any():
            raise SelpredError(
                f"no row is scored in every run: {left_out}.",
                "Leave out the runs that answer other items. Items pair by their id and repeat.",
            )
        text = (
            f"The runs are compared on the {counted(int(is_shared.sum()), 'row')} that all of them "
            f"scored, which may be the easier ones. Of {np.count_nonzero(having):,}, {left_out}."
        )
        notes.append(Note("shared_rows", text))
    elif not is_shared.any():
        raise SelpredError("no row is scored.", "`selpred runs` counts each run's rows by status.")
    frames = [
        sample.frame if (kept := is_shared[places]).all() else sample.frame.filter(kept)
        for sample, places in zip(samples, alignment.places, strict=True)
    ]
    _check_items(samples, frames)
    tags = [name for name in frames[0].columns if name.startswith("tag:") or name == MACRO]
    for tag in tags:
        if not all(frame[tag].equals(frames[0][tag]) for frame in frames if tag in frame.columns):
            key, first = quoted(tag.removeprefix("tag:")), quoted(samples[0].run.name)
            notes.append(f"The runs differ in {key} on some rows; cohorts follow {first}.")
    columns = frames[0][[*_IDS, *tags]].get_columns()
    for position, frame in enumerate(frames):
        rest = (c for c in frame if c.name not in (*_IDS, *tags, *pairing.FIELDS))
        columns += [column.alias(side(position) + column.name) for column in rest]
    by_row = all(sample.run.items_are_rows for sample in samples)
    return Population.ordered(pl.DataFrame(columns), by_row)


def _left_out(samples: Sequence[Sample], scored: Sequence[np.ndarray], total: int) -> str:
    """What the runs lack of the rows that any scored, the worst first."""
    lacking = {s.run.name: total - int(own.sum()) for s, own in zip(samples, scored, strict=True)}
    failed = {sample.run.name: sample.statuses["error"] for sample in samples}
    parts = [
        f"{quoted(run)} lacks {lacking[run]:,}{f' ({failed[run]:,} failed)' if failed[run] else ''}"
        for run in sorted(lacking, key=lambda run: -lacking[run])
        if lacking[run]
    ]
    return listing(parts, 4) if parts else ""


def _check_items(samples: Sequence[Sample], frames: Sequence[pl.DataFrame]) -> None:
    """Refuse runs that disagree on a truth or a question, as `pairing` does."""
    for field in pairing.FIELDS:
        knowing = [index for index, frame in enumerate(frames) if frame[field].count()]
        for index in knowing[1:]:
            if (frames[index][field] != frames[knowing[0]][field]).any():
                pairing.pair(samples[knowing[0]], samples[index], intersection=True)
