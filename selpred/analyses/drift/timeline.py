"""`drift --timeline`: every window of the run, for one class."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.drift import schemas
from selpred.analyses.drift.classes import Arrays, ClaimClass
from selpred.analyses.drift.settings import MICROSECONDS, Window
from selpred.guard import verdicts
from selpred.guard.state import SEQUENTIAL
from selpred.stats.cells import Integers
from selpred.stats.decisions.sequential import TESTS

_MOST_PICTURED = 200


def windows_of(found: ClaimClass) -> pl.DataFrame:
    """Without the columns that name the class."""
    watch, claims = found.watch, found.claims[found.claims.own]
    settings = watch.settings
    # Numbered in order of their first claims; without times, in the order of the tag's values.
    keys, first, windows = np.unique(
        _keys(claims, settings.window), return_index=True, return_inverse=True
    )
    order = np.arange(len(keys))
    if watch.claims.timed:
        order = np.argsort(claims.time[first], kind="stable")
    windows, n_windows = np.argsort(order)[windows], len(keys)
    columns: dict[str, Any] = claims.measured(windows, n_windows, settings.level)
    n_live = np.bincount(windows[claims.live], minlength=n_windows)
    columns["period"] = np.select(
        [n_live == 0, n_live == columns["n"]], ["reference", "live"], "both"
    )
    columns["window"] = [
        watch.windows[key] if settings.window.tag else str(number)
        for number, key in enumerate(keys[order].tolist(), start=1)
    ]
    gaps = (columns["stated_confidence"] - columns["live_accuracy"]).tolist()
    if watch.claims.timed:
        last = np.zeros(n_windows, dtype=np.intp)
        np.maximum.at(last, windows, np.arange(len(claims)))
        start, end = (claims.time[rows].astype(np.int64) for rows in (first[order], last))
        columns |= {"window_start": start, "window_end": end}
        if settings.rule == SEQUENTIAL:
            columns |= _alarms(found, claims, windows, end, gaps)
    if settings.rule != SEQUENTIAL:
        columns["alarm"] = [
            verdicts.beyond(gap, settings.policy.drift_tolerance) if live else None
            for gap, live in zip(gaps, n_live, strict=True)
        ]
    return schemas.conformed(columns, schemas.WINDOW, n_windows)


def pictured(found: ClaimClass) -> list[dict[str, Any]]:
    """For a plot: one window in `every`, and those in which an alarm began."""
    windows = windows_of(found)
    every = -(-windows.height // _MOST_PICTURED)
    is_kept = (pl.int_range(pl.len()) % every == 0) | (pl.col("fired").list.len() > 0)
    return windows.filter(is_kept).with_columns(every=every).to_dicts()


def _keys(claims: Arrays, window: Window) -> Integers:
    if window.tag is not None:
        return claims.window_code
    if window.claims is None:
        return claims.time.astype(np.int64) // window.microseconds
    # Counted from the first live claim, in both directions. Equal times stay together.
    earlier = np.searchsorted(claims.time, claims.time) - np.count_nonzero(~claims.live)
    return np.asarray(earlier // window.claims)


def _alarms(
    found: ClaimClass, claims: Arrays, windows: Integers, ends: Integers, gaps: list[float]
) -> dict[str, Any]:
    """The evidence and the standing alarm at each window's end, and the alarms that began in it."""
    steps = np.searchsorted(found.turns, ends, side="right")
    evidence = np.pad(found.log_e, ((0, 0), (1, 0)), constant_values=np.nan)[:, steps]
    times = {test: round((at.epoch or 0) * MICROSECONDS) for test, at in found.fired.items()}
    fired: list[list[str]] = [[] for _ in ends]
    for test in sorted(times, key=times.__getitem__):
        fired[windows[claims.time == times[test]].max()].append(test)
    return {
        **{f"log_e_{test}": values for test, values in zip(TESTS, evidence, strict=True)},
        "alarm": [
            verdicts.leading_alarm([test for test, time in times.items() if time <= end], gap)
            for end, gap in zip(ends.tolist(), gaps, strict=True)
        ],
        "fired": fired,
        "fired_at": [[times[test] for test in tests] for tests in fired],
    }
