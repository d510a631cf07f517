"""Ids of items and groups as the store keeps them: whole numbers as such, the rest as text."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from selpred.store.connection import Connection

# Every whole number of this many digits fits a BIGINT.
MAX_DIGITS = 18
ITEM = "coalesce(item_text, item_number::VARCHAR)"


def parts(key: str, text: str) -> dict[str, str]:
    """SQL for the two stored columns of `key`, from SQL for its text."""
    whole = f"regexp_full_match({text}, '0|[1-9][0-9]{{0,{MAX_DIGITS - 1}}}')"
    return {
        f"{key}_text": f"CASE WHEN NOT {whole} THEN {text} END",
        f"{key}_number": f"CASE WHEN {whole} THEN {text}::BIGINT END",
    }


def compressing(connection: Connection, *, text_ids: bool) -> AbstractContextManager[None]:
    """Have text ids written with zstd, which takes half the time of DuckDB's own choice.

    The tables can't name it, since it spends four bytes on each null.
    """
    return connection.configured(force_compression="zstd") if text_ids else nullcontext()
