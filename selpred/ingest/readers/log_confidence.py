"""Read the confidence that a model states in its output, such as "Confidence: 85%"."""

from __future__ import annotations

import math
import re

import polars as pl

from selpred.ingest.readers.log_values import as_number

_NUMBER = r"\d{1,9}(?:[.,]\d{1,20})?|\.\d{1,20}"
_DEFAULT = re.compile(
    r"confidence(?:[ _](?:score|level))?[\"'*_ ]{0,4}(?:[:=>]|is|of)[\"'*_\s]{0,6}"
    rf"({_NUMBER})(?!\d|[.,]\d|e-?\d)",
    re.IGNORECASE,
)
_FIRST_NUMBER = re.compile(rf"-?(?:{_NUMBER})(?:[eE]-?\d{{1,3}})?")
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
        self._largest_bare = 0.0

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
            self._largest_bare = max(self._largest_bare, number)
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
        if self._largest_bare <= 1:
            return shares.fill_null(bare), None
        if 10 < self._largest_bare <= 100:
            as_share = pl.when(bare > 1).then((bare / 100).round(12)).when(bare < 1).then(bare)
            note = "Stated confidences above 1 are read as percentages, and a bare 1 as null."
            return shares.fill_null(as_share), note
        if self._scaled:
            note = "Stated confidences with no scale are null: the others have one, these may not."
            return shares, note
        return bare, "Stated confidences have no scale, so they are stored as written."
