"""Tables of formatted text, which the terminal, Markdown and HTML each draw in their own way."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from selpred.display import Column

Row = Mapping[str, Any]

MISSING = "-"


def decimals_for(values: Sequence[float | None]) -> int:
    """Enough decimals to show three digits of the largest value, and four below 1."""
    largest = max((abs(v) for v in values if v and math.isfinite(v)), default=0.5)
    digits = math.floor(math.log10(largest))
    return max(4, min(2 - digits, 9)) if digits < 0 or largest == 1 else max(0, 3 - digits)


def number(value: float | None, decimals: int = 4, *, signed: bool = False) -> str:
    """A rounded number.

    >>> number(0.25), number(0.25, 2, signed=True), number(None)
    ('0.2500', '+0.25', '-')
    """
    if value is None:
        return MISSING
    return f"{value:{'+' if signed and value else ''}.{decimals}f}"


def with_interval(row: Row, decimals: int, *, key: str = "estimate", signed: bool = False) -> str:
    """A row's estimate with its interval beside it."""
    text = number(row[key], decimals, signed=signed)
    if row.get("ci_low") is None or row.get("ci_high") is None:
        return text
    low, high = (number(row[end], decimals, signed=signed) for end in ("ci_low", "ci_high"))
    return f"{text} [{low}, {high}]"


def p_value(value: float | None) -> str:
    """A p-value, to the precision that anyone should read into one.

    >>> p_value(0.0002), p_value(0.0412)
    ('<0.001', '0.041')
    """
    return MISSING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def cell(value: Any) -> str:
    """Any value of a frame, for people.

    >>> cell(1 / 3), cell(["a", "b"]), cell(True)
    ('0.333333', 'a, b', 'true')
    """
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if abs(value) >= 1e5:
            return f"{value:.0f}" if abs(value) < 1e15 else f"{value:.6g}"
        # Confidences crowd just below 1, where rounding would make them all look certain.
        return repr(value) if 0.9999 < value < 1 else f"{value:.6g}"
    if isinstance(value, datetime):
        return value.isoformat(sep=" ", timespec="seconds")
    return ", ".join(map(cell, value)) if isinstance(value, list) else str(value)


def cohort_label(row: Row) -> str:
    if row.get("cohort_key") is None:
        return "overall"
    value = "(none)" if row["cohort_value"] is None else row["cohort_value"]
    return f"{row['cohort_key']}={value}"


def slice_label(row: Row) -> str:
    """A pair of tags as a=x, b=y."""
    keys, values = (str(row[name]).split(" & ") for name in ("cohort_key", "cohort_value"))
    if len(keys) == len(values) == 2:
        return ", ".join(map("{}={}".format, keys, values))
    return cohort_label(row)


def arm_label(run: str, signal: str | None) -> str:
    return run if signal is None else f"{run}@{signal}"


def grouped(rows: Sequence[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    """The rows by the values of `keys`, in order of appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def share_columns(
    heading: str, rows: Sequence[Row], key: str, signed: bool = False, **kind: bool
) -> list[Column]:
    """A column of numbers, or none if all are null."""
    cells = [number(row[key], 3, signed=signed) for row in rows]
    return unless_empty(Column(heading, cells, numeric=True, **kind))


def text_columns(heading: str, rows: Sequence[Row], key: str, **kind: bool) -> list[Column]:
    cells = [MISSING if row[key] is None else str(row[key]) for row in rows]
    return unless_empty(Column(heading, cells, **kind))


def count_column(heading: str, rows: Sequence[Row], key: str, **kind: bool) -> Column:
    return Column(heading, [f"{row[key]:,}" for row in rows], numeric=True, **kind)


def unless_empty(column: Column) -> list[Column]:
    return [column] if set(column.cells) - {MISSING} else []


def cohort_column(rows: Sequence[Row]) -> Column:
    """Values alone, where one key can head them all."""
    key, *others = dict.fromkeys(row["cohort_key"] for row in rows)
    if others or key is None:
        return Column("cohort", list(map(cohort_label, rows)), label=True)
    return Column(key, [cohort_label(row).removeprefix(f"{key}=") for row in rows], label=True)
