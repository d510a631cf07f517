"""Cost and latency beside quality, and the runs that no other beats on both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from selpred import roles
from selpred.errors import counted, listing, quoted
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.rows import Mask, Rows
from selpred.samples.signal_roles import is_measure

KINDS = (roles.COST, roles.LATENCY)


def frontier(kind: str) -> str:
    """The result's column that says whether no other run beats this one on both."""
    return f"{kind}_frontier"


@dataclass(frozen=True)
class Costs:
    # The measure that stands for each kind.
    measures: dict[str, str]

    @classmethod
    def of(cls, reader: SampleReader, samples: Sequence[Sample], cost: str | None) -> Costs:
        """For each kind, the measure that most runs have, and a total before its parts."""
        known = [reader.columns(sample.run.name) for sample in samples]
        names = [name for own in known for name in own.signals if is_measure(own, name)]
        measures = {}
        for kind in KINDS:
            if fitting := sorted({name for name in names if roles.measured(name) == kind}):
                measures[kind] = max(
                    fitting, key=lambda n: (names.count(n), n == kind, "total" in n, -len(n))
                )
        if cost is not None:
            if not any(own.signal(own.spelling(cost)) for own in known):
                # For its error, which lists the numbers that there are.
                reader.signal(samples[0].run.name, cost, 0)
            measures[roles.COST] = cost
        return cls(measures)

    def added(self, reader: SampleReader, sample: Sample) -> Sample:
        """A sample as it was read, with a column for each kind that its run has."""
        known, columns = reader.columns(sample.run.name), []
        for kind, name in self.measures.items():
            if known.signal(known.spelling(name)):
                columns.append(reader.values(sample, name).alias(kind))
        return replace(sample, frame=sample.frame.hstack(columns)) if columns else sample

    def fill(self, rows: Sequence[dict[str, Any]], arms: Sequence[Rows], leads: Mask) -> None:
        """Give one cohort's rows their means and frontiers. `leads[j, k]` is on quality."""
        for kind, name in self.measures.items():
            for row, arm in zip(rows, arms, strict=True):
                values = (
                    arm.frame[arm.side + kind] if arm.has(kind) else pl.Series([], dtype=pl.Float64)
                )
                known = values.drop_nulls().to_numpy()
                row[kind] = float(known.mean()) if len(known) else None
                if len(known) and (lacking := values.null_count()):
                    note = f"{name} is missing on {counted(lacking, 'row')}, left out of its mean"
                    row["note"] = "; ".join(filter(None, [row["note"], note]))
            priced = {
                position: float(f"{row[kind]:.12g}")
                for position, row in enumerate(rows)
                if row[kind] is not None and row["rank"] is not None
            }
            for own, price in priced.items():
                rows[own][frontier(kind)] = not any(
                    (other_price < price and not leads[own, other])
                    or (other_price == price and leads[other, own])
                    for other, other_price in priced.items()
                )

    def notes(self, rows: Sequence[dict[str, Any]]) -> list[str]:
        """`rows` are the overall ones."""
        notes = []
        for kind, name in self.measures.items():
            lacking = dict.fromkeys(quoted(row["run"]) for row in rows if row[kind] is None)
            notes.append(
                f"The {kind} is the mean of {quoted(name)} per shared row. Its frontier goes by "
                "the estimates, with no test."
                + (f" It is not known for {listing(lacking, 4)}." if lacking else "")
            )
        return notes
