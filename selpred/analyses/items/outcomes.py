"""A run's outcomes as people read them: every status, with signals, tags and kept text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from selpred.errors import UsageError
from selpred.samples import signals
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.rows import Population
from selpred.samples.selection import Arm, Selection

SIGNAL, TAG, TEXT = "signal", "tag", "text"
# Each outcome's row_index in the store, and its value of the signal that ranks the run.
ROW, SURENESS = "row_index", "sureness"
# Item 2 comes before item 10.
BY_ITEM = (pl.col("item").cast(pl.Float64, strict=False), pl.col("item"), pl.col("repeat"))

# A further column: its kind, and the name that the run has for it.
Extra = tuple[str, str]

# More row numbers than this take longer to send than all of the text takes to read.
_MOST_NAMED_ROWS = 20_000


@dataclass(frozen=True)
class Outcomes:
    sample: Sample
    # The sample's frame, with ROW and SURENESS.
    frame: pl.DataFrame
    signal: str | None

    @classmethod
    def read(
        cls,
        reader: SampleReader,
        arm: Arm,
        selection: Selection,
        fields: Sequence[str],
        *,
        ranked: bool,
    ) -> Outcomes:
        """A list shows gaps and failures, so neither stops it or needs a warning."""
        named = (arm.signal,) if arm.signal else selection.signal
        if len(named) > 1 or signals.ALL in named:
            raise UsageError(
                "the rows can be put in order of only one signal.",
                "Name one with --signal. Every signal has a column anyway.",
            )
        selection = replace(selection, nulls="last", answered_only=True)
        ranked = ranked or bool(named)
        try:
            sample = reader.read(arm, selection, fields, with_signals=ranked)
            signal = next(iter(sample.signals), None)
        except signals.UnusableSignalError:
            sample = reader.read(arm, selection, fields, with_signals=False)
            default = reader.signal_roles(arm.run).default()
            signal = named[0] if named else default.signal if default else None
        values = pl.lit(None, pl.Float64)
        if signal is not None:
            stored = reader.signal(arm.run, signal, _size(sample)).values
            values = pl.lit(pl.Series(stored[sample.stored_at], nan_to_null=True))
        frame = sample.frame.with_columns(
            pl.col("status").cast(pl.String),
            pl.Series(ROW, sample.stored_at),
            values.alias(SURENESS),
        )
        return cls(sample, frame, signal)

    @property
    def population(self) -> Population:
        """Every row, for the result's fingerprint."""
        return Population.ordered(self.sample.frame, self.sample.run.items_are_rows)

    def extras(self, reader: SampleReader, rows: pl.Series) -> dict[Extra, pl.Series]:
        """The signals, tags and kept text of these rows. The ranking signal is first."""
        run, size, at = self.sample.run, _size(self.sample), rows.to_numpy()
        columns = reader.columns(run.name)
        ranking = [columns.spelling(self.signal)] if self.signal else []
        found = {
            (SIGNAL, name): pl.Series(
                reader.signal(run.name, name, size).values[at], nan_to_null=True
            )
            for name in dict.fromkeys([*ranking, *signals.offered(columns)])
        }
        found |= {
            (TAG, key): reader.cohorts(run.name, key, size).gather(at) for key in columns.tags
        }
        # One row more, so that even an empty list has the columns.
        named = [0, *at.tolist()] if len(at) <= _MOST_NAMED_ROWS else None
        texts = reader.query("row_texts", run=run.run_id, rows=named)
        for part in texts.partition_by("name", maintain_order=True):
            places = np.full(size, part.height)
            places[part[ROW].to_numpy()] = np.arange(part.height)
            found[TEXT, part["name"][0]] = part["value"].extend_constant(None, 1).gather(places[at])
        return found


def _size(sample: Sample) -> int:
    return sample.n_stored


def by_kind(extras: Iterable[Extra]) -> list[Extra]:
    return sorted(dict.fromkeys(extras), key=lambda extra: (SIGNAL, TAG, TEXT).index(extra[0]))


def free_name(name: str, kind: str, taken: Iterable[str]) -> str:
    """A column's heading, which says its kind where another column has its name.

    >>> free_name("topic", TAG, ["change"]), free_name("change", TAG, ["change"])
    ('topic', 'tag_change')
    """
    return free_name(f"{kind}_{name}", kind, taken) if name in taken else name
