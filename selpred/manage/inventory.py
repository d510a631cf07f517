"""`runs`: what is stored."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from selpred.errors import counted
from selpred.manage.views import RUNS
from selpred.model import STATUSES
from selpred.result import Findings, provenance
from selpred.store import reads, resources
from selpred.store.connection import Connection


def list_runs(
    connection: Connection,
    names: Sequence[str],
    asked: str | None,
    applicable: Callable[[Mapping[str, Any]], list[str]],
) -> Findings:
    """`applicable` names the verbs that have something to say about a run."""
    reads.include_unfolded(connection)
    frame = connection.frame(resources.query("inventory"), {"names": list(names)})
    analyses = [applicable(row) for row in frame.iter_rows(named=True)]
    frame = frame.drop("is_judged", "knows_correct", "has_probability")
    frame = frame.with_columns(analyses=pl.Series(analyses, dtype=pl.List(pl.String)))
    counts = {status: int(frame[status].sum()) for status in STATUSES}
    conclusions = []
    if frame.is_empty():
        conclusions = ["No runs yet. Add some with `selpred ingest FILE`, or try `selpred demo`."]
    elif frame.height > 1:
        conclusions = [f"{counted(frame.height, 'run')}. `selpred runs RUN` shows one in full."]
    about = provenance("runs", {"run": asked})
    return Findings(frame, {**counts, "runs": frame.height}, [], about, conclusions, _view=RUNS)
