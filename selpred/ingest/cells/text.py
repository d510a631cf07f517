"""Cells as text: ids, keys, tags and words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.formats.table import ColumnCells

# Up to here, a float holds every whole number.
EXACT_INTEGERS = 2.0**53
_BOOLEANS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}
_FEW_WORDS = 1000
_PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"


def where(condition: pl.Series, then: Any, otherwise: Any) -> pl.Series:
    """`then` where the condition holds, and else `otherwise`; each is a series or one value."""
    chosen = pl.when(condition).then(pl.lit(then)).otherwise(pl.lit(otherwise))
    return pl.select(chosen).to_series()


def number_text(numbers: pl.Series) -> pl.Series:
    """Floats as their shortest text, whole ones with no point.

    >>> number_text(pl.Series([1.0, 0.5, float("nan")])).to_list()
    ['1', '0.5', None]
    """
    return (numbers.fill_nan(None) + 0.0).cast(pl.String).str.replace(r"^(-)?(0)\.0$|\.0$", "$2")


def as_text(cells: ColumnCells) -> pl.Series:
    """Cells of any plain type as text, unpadded and in composed Unicode. Empty is null."""
    values, dtype = cells.values, cells.values.dtype
    if dtype.is_nested() or dtype == pl.Object:
        cells.refuse(values.is_not_null(), "is not a single value", "Map another column.")
        return pl.Series(dtype=pl.String).clear(len(values))
    if dtype.is_float():
        return number_text(values)
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    if dtype == pl.Binary:
        try:
            values = values.cast(pl.String)
        except pl.exceptions.PolarsError:
            return values.bin.encode("hex")
    elif dtype != pl.String and dtype not in (pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    text = values.cast(pl.String)
    if _is_plain(text):
        return text
    return text.str.strip_chars(_PADDING).str.normalize("NFC").replace("", None)


def _is_plain(text: pl.Series) -> bool:
    """Whether every cell is ASCII, unpadded and not empty. A regex takes eight times as long."""
    cells = text.drop_nulls().to_arrow(compat_level=pl.CompatLevel.oldest())
    if not len(cells):
        return True
    _, offsets, data = cells.buffers()
    edges = np.frombuffer(offsets, np.int64)[cells.offset :][: len(cells) + 1]
    if (edges[1:] == edges[:-1]).any():
        return False
    # As signed bytes, what is not ASCII is negative.
    codes = np.frombuffer(data, np.int8)
    least = codes[edges[0] : edges[-1]].min()
    if 0 <= least <= ord(" "):
        least = min(codes[edges[:-1]].min(), codes[edges[1:] - 1].min())
    return bool(least > ord(" "))


def as_words(reading: ReadContext, cells: ColumnCells) -> pl.Series:
    """`as_text`, with null for the words that stand for no value."""
    text = as_text(cells)
    usual = fields.MISSING_WORDS if cells.table.untyped else ()
    missing = reading.found_missing(text) if reading.options.missing else text.is_in(list(usual))
    if not missing.any():
        return text
    if not reading.options.missing:
        remark = 'was read as no value. If it is a value, pass --missing "".'
        reading.tally(cells, missing, remark)
    return where(missing, None, text)


def as_tag(reading: ReadContext, cells: ColumnCells) -> pl.Series:
    """`as_words`, with true and false spelt one way, as typed formats have them."""
    text = as_words(reading, cells)
    if text.is_in(list(_BOOLEANS)).any():
        return text.replace(_BOOLEANS)
    return text


def are_plain_tags(reading: ReadContext, words: pl.Series) -> bool:
    """Whether `as_tag` would leave these few words as they are."""
    if reading.options.missing or len(words) > _FEW_WORDS:
        return False
    special = {*fields.MISSING_WORDS, *_BOOLEANS}
    return _is_plain(words) and special.isdisjoint(words.to_list())


def lowered(text: pl.Series) -> pl.Series:
    """Text as it is compared with known words."""
    return text.str.normalize("NFKC").str.to_lowercase()


def looked_up(text: pl.Series, meanings: Mapping[str, Any], dtype: Any) -> pl.Series:
    """The meaning of each word, in any letter case; null for an unknown one."""
    words = text.drop_nulls().unique()
    if words.is_empty() or not meanings:
        return pl.Series(dtype=dtype).clear(len(text))
    known = lowered(words).replace_strict(dict(meanings), default=None, return_dtype=dtype)
    return text.replace_strict(words, known, default=None, return_dtype=dtype)


def joined_key(parts: Sequence[pl.Series]) -> pl.Series:
    r"""One key from several columns. Slashes within a part are escaped, so no two keys collide.

    >>> print(*joined_key([pl.Series(["a/b", "a"]), pl.Series(["c", "b/c"])]))
    a\/b/c a/b\/c
    """
    if len(parts) == 1:
        return parts[0]
    escaped = [pl.lit(part.str.replace_many(["\\", "/"], ["\\\\", "\\/"])) for part in parts]
    return pl.select(pl.concat_str(escaped, separator="/")).to_series()


def as_key(columns: Sequence[ColumnCells], remedy: str) -> pl.Series:
    """The key that the columns make together. Every row needs one."""
    parts = [as_text(cells) for cells in columns]
    for cells, part in zip(columns, parts, strict=True):
        cells.refuse(part.is_null(), "leaves the row without a key", remedy)
    return joined_key(parts)
