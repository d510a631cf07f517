"""Items and groups in the two columns that the store gives each: KEY_text and KEY_number."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import polars as pl

from selpred.ingest.cells.whole_numbers import whole_numbers

ITEM = {"item_text": pl.String, "item_number": pl.Int64}
GROUP = {"group_text": pl.String, "group_number": pl.Int64}

# Odd, so that multiplying by it loses nothing.
MIXER = np.uint64(0x9E3779B97F4A7C15)


def packed(key: str, values: pl.Series) -> dict[str, pl.Series]:
    """Those of the key's two columns that hold anything."""
    numbers = whole_numbers(values)
    if numbers.null_count() == values.null_count():
        return {f"{key}_number": numbers}
    text = values.cast(pl.String)
    if numbers.null_count() == len(numbers):
        return {f"{key}_text": text}
    return {f"{key}_text": text.set(numbers.is_not_null(), None), f"{key}_number": numbers}


def unpacked(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with each key as one column of text."""
    for key, columns in (("item", ITEM), ("group", GROUP)):
        if parts := [name for name in columns if name in frame]:
            rest = frame.to_dict()
            text, *more = (rest.pop(name).cast(pl.String) for name in parts)
            frame = pl.DataFrame(rest | {key: text.fill_null(more[0]) if more else text})
    return frame


def hashes(keys: pl.DataFrame) -> npt.NDArray[np.uint64]:
    """A number for each item and repeat. Two of them seldom share one."""
    if "item_text" not in keys:
        items = keys["item_number"].cast(pl.UInt64)
    elif "item_number" not in keys:
        items = keys["item_text"].hash()
    else:
        items = keys["item_number"].cast(pl.UInt64).fill_null(keys["item_text"].hash())
    repeats = keys["repeat"].to_numpy()
    if not repeats.any():
        return items.to_numpy()
    return np.asarray(items.to_numpy() + repeats.astype(np.uint64) * MIXER)
