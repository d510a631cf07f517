"""Which signals of a run may be recommended: those that the data shows to rank its errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from selpred.notes import open_doubts
from selpred.samples import doubts, signals
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.signal_roles import is_measure
from selpred.samples.skill import Skill, skill

NEAR_RANDOM, REVERSED, IN_DOUBT = "near random", "reversed", "perhaps misread"


@dataclass
class Assessment:
    # By the name to read it under, each signal that is no measure, id or copy of the truth.
    skills: dict[str, Skill] = field(default_factory=dict)
    # Why each number that may not be recommended may not.
    refused: dict[str, str] = field(default_factory=dict)
    measures: list[str] = field(default_factory=list)
    # Warnings about the signals, and why any is not read as it was recorded.
    notes: list[str] = field(default_factory=list)

    @property
    def recommendable(self) -> list[str]:
        return [name for name in self.skills if name not in self.refused]


def assess(
    reader: SampleReader, sample: Sample, names: Sequence[str] = (signals.ALL,)
) -> Assessment:
    """Judge these signals on the answered rows of a sample as it was read. Nulls rank last."""
    known, found = reader.signal_roles(sample.run.name), Assessment()
    named = [known.columns.spelling(name) for name in names if name != signals.ALL]
    found.measures = [name for name in known.columns.signals if is_measure(known.columns, name)]
    offered = []
    if signals.ALL in names:
        offered = [role.signal for role in known.usable()]
        found.refused = {n: what for n, what in known.excluded().items() if n not in named}
    rows = sample.frame.with_columns(stored_at=sample.stored_at).filter(status="answered")
    answered = doubts.Answered(rows["loss"].to_numpy(), rows["group_id"])
    for name in dict.fromkeys([*named, *offered]):
        values = known.fetch(name).values[rows["stored_at"].to_numpy()]
        values[np.isnan(values)] = -np.inf
        notes = list(doubts.of_signal(known, name, values, answered, chosen=name in named))
        found.notes += [*known.reasons([name]), *notes]
        own = found.skills[name] = skill(values, answered.loss, answered.groups)
        if not own.ranks_errors:
            found.refused[name] = REVERSED if own.is_reversed else NEAR_RANDOM
        elif open_doubts(notes):
            found.refused[name] = IN_DOUBT
        elif name not in named and (
            more := open_doubts(doubts.of_signal(known, name, values, answered, chosen=True))
        ):
            found.refused[name] = IN_DOUBT
            found.notes += more
    return found
