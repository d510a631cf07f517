"""Compare a run's accuracy with the figure in its log, and explain any difference."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from selpred.errors import counted
from selpred.ingest.logs.values import as_number
from selpred.ingest.records import RunInfo
from selpred.notes import Note

_VERBS = {"abstained": "Abstained", "unscored": "Unscored", "error": "Failed"}


# The kind of a note which says that there is no difference to explain.
SAME_FIGURE = "same_figure"


@dataclass
class LoggedScores:
    """The scores as they were logged, whatever status they get here."""

    total: float = 0.0
    count: int = 0

    def add(self, score: Any) -> None:
        number = float(score) if isinstance(score, bool) else as_number(score)
        if number is not None and math.isfinite(number):
            self.total += number
            self.count += 1

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass
class Tally:
    """The counts of a run's outcomes."""

    statuses: Counter[str] = field(default_factory=Counter)
    credit: float = 0.0
    # By status and reason.
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By the limit that was hit.
    cut_off: Counter[str] = field(default_factory=Counter)

    def include(self, other: Tally) -> None:
        self.statuses += other.statuses
        self.credit += other.credit
        self.reasons += other.reasons
        self.cut_off += other.cut_off

    def counting_rules(self) -> list[str]:
        """The `rules` of a harness that gives every outcome a score."""
        nouns = {"abstained": "abstention", "error": "failure"}
        found = [counted(n, noun) for of, noun in nouns.items() if (n := self.statuses[of])]
        return [f"scores {' and '.join(found)} as wrong"] if found else []

    def notes(self, reason_tag: str, cut_off_tag: str) -> list[str]:
        notes = []
        for status, verb in _VERBS.items():
            found = Counter({why: n for (of, why), n in self.reasons.items() if of == status})
            if found:
                notes.append(f"{verb}, by the tag {reason_tag}: {_counts(found)}.")
        if self.cut_off:
            notes.append(
                f"A limit cut off {counted(self.cut_off.total(), 'sample')}; by the tag "
                f"{cut_off_tag}: {_counts(self.cut_off)}."
            )
        return notes


def reconcile(
    info: RunInfo,
    tally: Tally,
    metric: str,
    theirs: Any,
    recomputed: float | None,
    rules: Sequence[str],
) -> None:
    """Add a note and the manifest's `reconciliation`.

    `theirs` is the log's figure, and `recomputed` that figure from the rows read, under the
    harness's `rules`: phrases that follow "the log", one for each way in which it counts otherwise.
    """
    answered = tally.statuses["answered"]
    ours = tally.credit / answered if answered else None
    theirs = as_number(theirs)
    theirs = theirs if theirs is not None and math.isfinite(theirs) else None
    here = "No answer has a score here"
    if ours is not None:
        here = f"Accuracy is {ours:.4f} here, over {counted(answered, 'answer')}"
    reproduced = agree(theirs, recomputed)
    if theirs is None:
        verdict, note = "no figure", f"{here}; the log gives no figure to compare."
    elif agree(ours, theirs):
        verdict, note = "equal", f"{here}, the same as the log's {metric}."
        if rules:
            note += f" The log {' and '.join(rules)}, which happens to make no difference."
    else:
        verdict = "explained" if reproduced else "unexplained"
        note = f"{here}; the log's {metric} is {theirs:.4f}."
        if rules:
            note += f" The log {' and '.join(rules)}"
            if reproduced:
                note += ", which explains all of the difference."
            else:
                note += "." if recomputed is None else f", which would give {recomputed:.4f}."
        if not reproduced:
            note += " The difference is unexplained."
    info.notes.append(Note(SAME_FIGURE, note) if verdict == "equal" else note)
    info.manifest["reconciliation"] = {
        "accuracy": ours,
        "log_metric": metric,
        "log_value": theirs,
        "recomputed": recomputed,
        "verdict": verdict,
    }


def agree(first: float | None, second: float | None) -> bool:
    return first is not None and second is not None and abs(first - second) <= 1e-9


def _counts(found: Counter[str]) -> str:
    shown = [f"{count:,} {name}" for name, count in sorted(found.most_common(6))]
    return ", ".join(shown) + (", and others" if len(found) > len(shown) else "")
