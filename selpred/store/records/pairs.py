"""Where two runs disagree about the items that they share."""

from __future__ import annotations

from typing import NamedTuple

from selpred.model import Run
from selpred.store import resources
from selpred.store.connection import Connection


class Disagreements(NamedTuple):
    """Counts of pairs, each with the first such item."""

    questions: int
    question_item: str | None
    truths: int
    truth_item: str | None


def disagreements(connection: Connection, baseline: Run, candidate: Run) -> Disagreements:
    """The pairs whose questions differ, and those whose truths do. A null differs from nothing."""
    ids = {"baseline": baseline.run_id, "candidate": candidate.run_id}
    given = ids | {"same_format": baseline.format == candidate.format}
    return Disagreements(*connection.rows(resources.query("disagreements"), given)[0])
