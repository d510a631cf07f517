"""When a rule is recommended: on a signal that ranks errors, with no doubt about the reading."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from selpred import roles
from selpred.analyses.analysis import Request
from selpred.errors import listing
from selpred.model import RAW_PREFIX
from selpred.notes import kind_of, open_doubts
from selpred.samples.assessment import NEAR_RANDOM, REVERSED
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selected import is_incidental
from selpred.samples.selection import Arm, Selection
from selpred.samples.signal_roles import is_measure
from selpred.samples.skill import skill
from selpred.store.signals.transforms import Transform

# With fewer errors, even a good signal often fails to show its skill.
_ERRORS_TO_TELL = 10
# A confidence with this AUROC is not called near random, though luck could explain it.
_FAIR_AUROC = 0.6


@dataclass(frozen=True)
class Standing:
    """What is known of a signal before its values are looked at."""

    is_measure: bool
    # The user or its own name says that it is a confidence.
    is_vouched: bool

    @classmethod
    def of(cls, reader: SampleReader, arm: Arm, selection: Selection, name: str) -> Standing:
        columns, transform = reader.columns(arm.run), Transform.named(name)
        base = columns.spelling((transform.base if transform else name).removeprefix(RAW_PREFIX))
        is_named = name == arm.signal or name in selection.signal
        return cls(is_measure(columns, base), is_named or not is_incidental(columns, name))

    def objection(self, answers: pl.DataFrame, signal: str, loss: str) -> str | None:
        """Why not to recommend the signal, given answered rows with these columns and `group`."""
        if self.is_measure:
            return f"the signal is {roles.MEASURE}, and no confidence"
        losses = answers[loss].to_numpy()
        found = skill(answers[signal].to_numpy(), losses, answers["group"])
        if found.ranks_errors:
            return None
        if found.is_reversed:
            return f"the signal is {REVERSED} (AUROC {found.auroc:.2f})"
        errors = np.count_nonzero(losses > losses.min(initial=np.inf))
        if errors >= _ERRORS_TO_TELL and found.auroc < _FAIR_AUROC:
            return f"the signal is {NEAR_RANDOM} (AUROC {found.auroc:.2f})"
        if self.is_vouched:
            return None
        return "too few errors show that the signal ranks them, and no --signal names it"


def doubt(request: Request[Any], notes: Iterable[str], rivals: Iterable[Sample] = ()) -> str | None:
    """A clause that names the open warnings about the reading, if there are any.

    Among the signals of `rivals` a choice is made. One that is reversed is just never chosen,
    unless its run is then left with none.
    """
    doubts = open_doubts([*notes, *request.inputs.notes])
    for sample in rivals:
        backward = {note for note in sample.notes if kind_of(note) == "signal_reversed"}
        if len(backward) < len(sample.signals):
            doubts = [note for note in doubts if note not in backward]
    kinds = dict.fromkeys(note.kind for note in doubts)
    return f"a warning about the reading is open ({listing(kinds)})" if kinds else None
