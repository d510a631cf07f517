"""Read the confidence that a model states in its output, such as "Confidence: 85%"."""

from __future__ import annotations

import math
import re
from collections import Counter

import polars as pl

from selpred.ingest.logs.values import as_number

_NUMBER = r"\d{1,9}(?:[.,]\d{1,20})?|\.\d{1,20}"
_DEFAULT = re.compile(
    r"confidence(?:[ _](?:score|level))?(?: ?\([^()\n]{1,20}\))?[\"'*_ ]{0,4}(?:[:=>]|is|of)"
    # A range, such as 80-90%, states no one number.
    rf"[\"'*_~\s]{{0,6}}({_NUMBER})(?!\d|[.,]\d|e-?\d|%?[-\u2013]\d)",
    re.IGNORECASE,
)
_FIRST_NUMBER = re.compile(rf"-?(?:{_NUMBER})(?:[eE]-?\d{{1,3}})?")
_SCALE_ENDS = (1, 10, 100, math.inf)
_SCALE = re.compile(rf"\s?(?:(%|percent)|(?:/|out of)\s?({_NUMBER}))")


class StatedConfidence:
    """The stated confidences of one run. The last one in an output counts.

    >>> StatedConfidence(None).find("A. Confidence: 9/10. No: confidence: 85%")
    (0.85, None)
    """

    def __init__(self, pattern: str | None) -> None:
        self.pattern = _DEFAULT if pattern is None else re.compile(pattern)
        self.outputs = self.found = 0
        self._scaled = 0
        # The bare numbers, by the smallest of _SCALE_ENDS that holds each. A 1 fits any scale.
        self._bare: Counter[float] = Counter()

    def find(self, output: str | None) -> tuple[float | None, float | None]:
        """The confidence as a share if its scale is written ("%", "/10"), else the bare number."""
        self.outputs += bool(output)
        if not output or (self.pattern is _DEFAULT and "confidence" not in output.lower()):
            return None, None
        matches = list(self.pattern.finditer(output))
        if not matches:
            return None, None
        last = matches[-1]
        group = next((n for n, text in enumerate(last.groups(), 1) if text is not None), 0)
        written = _FIRST_NUMBER.search(output, *last.span(group))
        if written is None:
            return None, None
        digits = written[0].replace(",", ".")
        number, scale = float(digits), _SCALE.match(output, written.end())
        if not math.isfinite(number):
            return None, None
        if scale is None:
            self.found += 1
            self._bare[next(end for end in _SCALE_ENDS if number <= end)] += number != 1
            return None, number
        whole = 100 if scale[1] else float(scale[2].replace(",", "."))
        if not 0 <= number <= whole or not whole:
            return None, None
        self.found += 1
        self._scaled += 1
        # Shifting the decimal point keeps 14.1% equal to a typed 0.141.
        return (as_number(f"{digits}%") if whole == 100 else None) or number / whole, None

    def on_one_scale(self, shares: pl.Expr, bare: pl.Expr) -> tuple[pl.Expr, str | None]:
        """The run's signal from both kinds of finding, and a note on any choice that this took."""
        units, tens, percents, beyond = (self._bare[end] for end in _SCALE_ENDS)
        if not tens + percents + beyond:
            return shares.fill_null(bare), None
        # The scale is that of most numbers, so that one stray answer can't change the others.
        as_percent = (bare / 100).round(12)
        if units > tens + percents + beyond:
            as_share = pl.when(bare <= 1).then(bare).when(bare.is_between(10, 100, "right"))
            note = "Stated confidences are shares; above 10 they are percentages, and else null."
            return shares.fill_null(as_share.then(as_percent)), note
        if percents >= max(tens, 1) and percents > beyond:
            as_share = pl.when(bare < 1).then(bare).when(bare.is_between(1, 100, "right"))
            note = "Stated confidences above 1 are read as percentages, and a bare 1 as null."
            return shares.fill_null(as_share.then(as_percent)), note
        if self._scaled:
            note = "Stated confidences with no scale are null: the others have one, these may not."
            return shares, note
        return bare, "Stated confidences have no scale, so they are stored as written."
