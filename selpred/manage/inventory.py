"""`runs`: what is stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from selpred.errors import counted
from selpred.model import STATUSES
from selpred.result import Findings, provenance
from selpred.store import reads, resources
from selpred.store.connection import Connection


def list_runs(connection: Connection, names: Sequence[str], asked: str | None) -> Findings:
    reads.include_unfolded(connection)
    frame = connection.frame(resources.query("inventory"), {"names": list(names)})
    analyses = [_analyses(row) for row in frame.iter_rows(named=True)]
    frame = frame.drop("is_judged", "knows_correct", "has_probability")
    frame = frame.with_columns(analyses=pl.Series(analyses, dtype=pl.List(pl.String)))
    counts = {status: int(frame[status].sum()) for status in STATUSES}
    conclusions = []
    if frame.is_empty():
        conclusions = ["No runs yet. Add some with `selpred ingest FILE`, or try `selpred demo`."]
    elif frame.height > 1:
        conclusions = [f"{counted(frame.height, 'run')}. `selpred runs RUN` shows one in full."]
    about = provenance("runs", {"run": asked})
    return Findings(frame, {**counts, "runs": frame.height}, [], about, conclusions)


def _analyses(run: Mapping[str, Any]) -> list[str]:
    """The verbs that have something to say about a run."""
    is_scored = run["answered"] + run["abstained"] > 0
    is_ranked = run["answered"] and run["signals"]
    supported = {
        "evaluate": is_scored,
        "compare": is_scored or run["is_judged"],
        "curve": is_scored and run["signals"],
        "ablate": is_scored and run["signals"],
        "judge": run["is_judged"],
        # Test rows only ever check a calibrator or a threshold.
        "calibrate": is_ranked and run["splits"] != ["test"],
        "threshold": is_ranked and run["splits"] != ["test"],
        "gaps": run["knows_correct"] and run["tags"],
        "slices": run["answered"] and run["tags"],
        "drift": run["knows_correct"] and run["has_probability"],
        "report": is_scored,
    }
    return [verb for verb, applies in supported.items() if applies]
