import unicodedata

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from selpred.ingest.cells.text import as_text
from selpred.ingest.formats.table import ColumnCells

WORDS = st.sampled_from(["a", "a b", "a longer cell, kept out of line", None])
ODD = st.text(st.sampled_from("ab \t\n\0\u00a0e\u0301"), max_size=3)


@settings(max_examples=300)
@given(st.lists(WORDS, max_size=4), ODD, st.lists(WORDS, max_size=4), st.integers(0, 2))
def test_one_odd_cell_among_plain_ones_is_tidied(before, odd, after, skipped):
    parts = [pl.Series(part, dtype=pl.String) for part in (before, [odd], after)]
    values = pl.concat(parts, rechunk=False).slice(skipped)
    tidied = [
        unicodedata.normalize("NFC", (cell or "").strip(" \t\n\0\u00a0")) or None for cell in values
    ]
    assert as_text(ColumnCells(None, "cells", values, None)).to_list() == tidied
