"""Ids of items and groups as the store keeps them: whole numbers as such, the rest as text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from selpred.store.connection import Connection, QueryError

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


@contextmanager
def compressing(connection: Connection, *, text_ids: bool) -> Iterator[None]:
    """Have text ids written with zstd, which takes half the time of DuckDB's own choice.

    The tables can't name it, since it spends four bytes on each null.
    """
    if text_ids:
        connection.execute("SET force_compression = 'zstd'")
    try:
        yield
    finally:
        # Fails inside an aborted transaction, whose own error is the one to report.
        with suppress(QueryError):
            if text_ids:
                connection.execute("RESET force_compression")
