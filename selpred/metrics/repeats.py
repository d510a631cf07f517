"""Metrics over an item's repeats. The unit is the item, or its group."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from selpred.errors import UsageError, counted, quoted
from selpred.metrics.metric import HIGHER, Metric, mean
from selpred.samples import bases
from selpred.samples.rows import Mask, Rows
from selpred.stats.cells import Floats

_PASS = re.compile(r"pass([@^])(.*)")


def all_drawn_from(part: Floats, whole: Floats, k: int) -> Floats:
    """C(part, k) / C(whole, k): the chance that k draws without replacement all fall in the part.

    >>> all_drawn_from(np.array([1.0, 3, 4]), np.array([4.0, 4, 4]), 2).tolist()
    [0.0, 0.5, 1.0]
    """
    chance = np.ones(len(part))
    for drawn in range(min(k, int(whole.max(initial=0)) + 1)):
        chance *= np.maximum(part - drawn, 0) / np.maximum(whole - drawn, 1)
    return chance


def _over_items(name: str, least: int, column: str, values: Callable[[Rows], Floats]) -> Metric:
    def has_enough(rows: Rows) -> Mask:
        counts = [one.column(bases.REPEATS) for one in rows.both()]
        return np.asarray(np.minimum.reduce(counts) >= least)

    def left_out(rows: Rows) -> str | None:
        count = int(np.count_nonzero(~has_enough(rows)))
        return f"left out {counted(count, 'item')} with {too_few}" if count else None

    def needs_column(rows: Rows) -> str | None:
        if not rows.has(bases.REPEATS) or (
            rows.has(column) and np.isfinite(rows.column(column)).all()
        ):
            return None if rows.has(column) else "`selpred evaluate` and `compare` give it"
        return "the run does not say which answers are correct" + (
            ", or what each repeat answered" if column == bases.MAJORITY else ""
        )

    too_few = f"fewer than {least:,} scored repeats" if least > 1 else "no scored repeat"
    metric = mean(
        name,
        HIGHER,
        values,
        among=has_enough,
        requires=(needs_column,),
        caveat=left_out,
        is_share=True,
    )
    return replace(
        metric, basis=bases.by_item, undefined=f"every item has {too_few}", needs_rows=True
    )


MAJORITY = _over_items("majority", 1, bases.MAJORITY, lambda rows: rows.column(bases.MAJORITY))


def named(name: str) -> Metric | None:
    """`majority`, `pass@K` or `pass^K`, by the unbiased estimators (Chen and others, 2021)."""
    if not (match := _PASS.fullmatch(name)):
        return MAJORITY if name == MAJORITY.name else None
    if not (match[2].isascii() and match[2].isdigit() and (k := int(match[2][:9])) > 0):
        raise UsageError(
            f"{quoted(name)} needs a number of repeats, from 1 to 999,999.",
            f"Such as pass{match[1]}4.",
        )

    k = int(match[2])

    def values(rows: Rows) -> Floats:
        repeats, passes = rows.column(bases.REPEATS), rows.column(bases.PASSES)
        if match[1] == "^":
            return all_drawn_from(passes, repeats, k)
        return 1 - all_drawn_from(repeats - passes, repeats, k)

    return _over_items(name, k, bases.PASSES, values)
