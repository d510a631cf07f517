"""From the claims to a row per class, or per window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import standing
from selpred.analyses.drift import schemas, summary, timeline
from selpred.analyses.drift.claims import read
from selpred.analyses.drift.classes import ClaimClass, Watch
from selpred.analyses.drift.settings import MICROSECONDS, Settings
from selpred.analyses.drift.view import VIEW
from selpred.errors import UsageError
from selpred.guard.values import moment, stamp
from selpred.guard.verdicts import LEAST_SAMPLES
from selpred.inference.builder import ResultBuilder, known
from selpred.result import Findings
from selpred.samples.rows import Population
from selpred.stats.decisions.sequential import alarm_level

Row = dict[str, Any]

# The classes whose windows a verdict keeps for its plot, those with an alarm first.
_MOST_PICTURED = 6


def drift(request: Request[Settings]) -> Findings:
    reader, selection, settings = request.reader, request.selection, request.options
    reference, arm = request.only_named("reference"), request.only_arm("drift")
    given = sum(choice is not None for choice in (reference, settings.reference_until))
    if given == 2 or not (given or settings.timeline or not settings.policy.require_live_tracking):
        raise UsageError(
            "drift needs one reference: the claims on which confidence was calibrated.",
            "Pass either --reference RUN or --reference-until TIME.",
        )
    builder = ResultBuilder()
    claims = read(reader, arm, reference, selection, settings, builder)
    reader.release()
    frame, regimes = _coded(claims.frame, "regime")
    frame, windows = _coded(frame, "window")
    cohorts = list(Population(frame, 0).cohorts(selection.by))[bool(selection.by) :]
    seen = tuple(frame.filter(~pl.col("live"))["regime"].drop_nulls().unique().sort())
    level = alarm_level(len(cohorts), settings.delta)
    watch = Watch(claims, settings, level, regimes, windows, seen)
    rows, timelines = [], []
    pictured: list[tuple[ClaimClass, dict[str, str | None], bool]] = []
    for cohort in cohorts:
        found = ClaimClass(cohort, watch)
        labels = {"run": arm.run, "signal": claims.signal, **cohort.labels}
        rows.append(labels | _row(found))
        if settings.timeline and found.claims.own.any():
            named = (pl.lit(text, pl.String).alias(name) for name, text in labels.items())
            timelines.append(timeline.windows_of(found).select(*named, pl.all()))
        elif len(pictured) < _MOST_PICTURED or rows[-1]["alarm"]:
            pictured.append((found, labels, bool(rows[-1]["alarm"])))
    if claims.timed or settings.window.tag:
        for found, labels, _ in sorted(pictured, key=lambda one: not one[2])[:_MOST_PICTURED]:
            if found.claims.own.any():
                builder.attach("timeline", timeline.pictured(found), **labels)
    for key in selection.by:
        _mark_shared_shift([row for row in rows if row["cohort_key"] == key])
    builder.notes += summary.assumptions(rows, claims, settings)
    doubt = standing.doubt(request, builder.notes)
    parameters = {
        "runs": [str(arm)],
        "reference": reference and str(reference),
        **selection.parameters(),
        **settings.parameters(),
        "as_of": stamp(claims.as_of),
        "log_e_threshold": level,
    }
    return builder.findings(
        "drift",
        pl.concat(timelines) if settings.timeline else pl.DataFrame(rows, schemas.VERDICTS),
        parameters,
        seed=None if claims.timed else settings.seed,
        counts={"claims": claims.counts, "classes": len(rows)},
        conclusions=summary.conclusions(rows, doubt),
        failures=summary.failures(rows),
    )


def _coded(frame: pl.DataFrame, name: str) -> tuple[pl.DataFrame, list[str | None]]:
    """Number a column's texts: null first, then numbers in order, then words."""
    text = pl.col(name)
    values = frame.select(text.drop_nulls().unique())
    labels = values.sort(text.cast(pl.Float64, strict=False), text, nulls_last=True)[name].to_list()
    codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int64) + 1 if labels else pl.lit(0)
    return frame.with_columns(codes.fill_null(0).alias(f"{name}_code")), [None, *labels]


def _row(found: ClaimClass) -> Row:
    tracking, window, watch = found.tracking, found.window, found.watch
    measures = window.measured(np.zeros(len(window), dtype=np.intp), 1, watch.settings.level)
    row: Row = {
        name: known(values[0]) if values.dtype == np.float64 else int(values[0])
        for name, values in measures.items()
    }
    first = tracking.first_firing if watch.claims.timed else None
    start = int(window.time[0]) / MICROSECONDS if watch.claims.timed and len(window) else None
    row |= {
        **vars(found.decision),
        "stated_confidence": tracking.window.confidence,
        "live_accuracy": tracking.window.accuracy,
        "window_start": moment(start),
        "window_end": moment(tracking.window.last_epoch),
        "historical_accuracy": tracking.reference.accuracy,
        "n_reference": tracking.reference.n,
        "n_live": tracking.live_claims,
        "first_alarm_at": moment(first.epoch) if first else None,
        "first_alarm_claim": first.claim if first else None,
        "shared_shift": False,
    }
    del row["claim_class"]
    return row | {"note": summary.caveat(row, len(found.turns), watch.settings)}


def _mark_shared_shift(rows: Sequence[Row]) -> None:
    """A shift is shared if all the classes with enough claims, and at least two, have its alarm."""
    tested = [row for row in rows if row["n_live"] >= LEAST_SAMPLES]
    if len(tested) > 1 and len({row["alarm"] for row in tested}) == 1:
        for row in tested:
            row["shared_shift"] = row["alarm"] is not None


ANALYSIS = Analysis(Settings.parse, drift, VIEW, run_options=("reference",))
