"""Values out of parsed JSON, whose shape can't be trusted."""

from __future__ import annotations

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from selpred.errors import InputError, quoted

_MISSING_WORDS = frozenset(("", "na", "n/a", "nan", "null", "none"))
_WORD = re.compile(r"[\w.+-][\w./+-]{0,39}")
_SECRET = re.compile(r"key|token|secret|passw|auth|credential|header|user|url|path|dir", re.I)


def dig(value: Any, *path: str | int) -> Any:
    """What is at a path, or None.

    >>> dig({"a": [{"b": 1}]}, "a", 0, "b"), dig({"a": 3}, "a", 0)
    (1, None)
    """
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def object_at(value: Any, *path: str | int) -> dict[str, Any]:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def list_at(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def flattened(prefix: str, value: Any) -> dict[str, Any]:
    """An object's leaves by dotted path. Lists are leaves."""
    leaves = {}
    for key, leaf in value.items() if isinstance(value, dict) else ():
        if isinstance(leaf, dict):
            leaves.update(flattened(f"{prefix}{key}.", leaf))
        else:
            leaves[prefix + key] = leaf
    return leaves


def as_text(value: Any) -> str | None:
    """Text as it is, and any other value as JSON spells it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    return json.dumps(value, ensure_ascii=False)


def as_number(value: Any) -> float | None:
    """A number, or text that spells one; NaN for a missing value; None for anything else.

    >>> [as_number(value) for value in (2, "0.5", "85%", "N/A", "high", True)]
    [2.0, 0.5, 0.85, nan, None, None]
    """
    if value is None:
        return math.nan
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        if not isinstance(value, str):
            return float(value)
        text = value.strip()
        if text.lower() in _MISSING_WORDS:
            return math.nan
        return None if "_" in text else float(text[:-1] + "e-2" if text[-1] == "%" else text)
    except OverflowError:
        return math.inf
    except ValueError:
        return None


def as_amount(value: Any) -> float | None:
    """A JSON number that can be a cost, a time or a count of tokens, or None."""
    return value if type(value) in (int, float) and 0 <= value < 1e300 else None


def as_count(value: Any) -> int | None:
    """A whole number from 0 that fits the store, or None."""
    number = as_number(value)
    return int(number) if number is not None and 0 <= number < 2**31 and number % 1 == 0 else None


def identifier(value: Any, place: str, key: str) -> str:
    """An id as text. An id that a program has turned into 7.0 is still 7."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) not in (int, str) or not str(value).strip():
        found = "missing" if value is None else f"{quoted(as_text(value))}, which is not an id"
        raise InputError(f"{place}: {key} is {found}.", "Give it as text or a whole number.")
    return storable(str(value))


def digest(value: Any) -> str:
    r"""16 hex digits for any JSON value. Stores keep them, so the rule may never change.

    >>> digest("Why  not?\r\n") == digest("Why not?") != digest("Why?")
    True
    """
    if not isinstance(value, str):
        value = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    text = " ".join(unicodedata.normalize("NFC", value).split())
    return hashlib.sha256(storable(text).encode()).hexdigest()[:16]


def record_at(value: Any, place: str, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(
            f"{place}: {what} is {quoted(as_text(value) or 'null')}, not an object.",
            "Fix it, or write the file again.",
        )
    return value


def check_version(source: str, tool: str, version: Any, newest: int) -> None:
    """Refuse a layout that is newer than the reader. A log that states no version is an old one."""
    number = as_number(version)
    if number is None or number > newest:
        raise InputError(
            f"{source} has version {quoted(as_text(version))} of {tool}'s format; selpred reads "
            f"versions up to {newest}.",
            f"Upgrade selpred, or write the file with an older {tool}.",
        )


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 can't hold; it stays an escape."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def text_series(values: Sequence[str | None]) -> pl.Series:
    present = "".join(filter(None, values))
    if storable(present) != present:
        values = [value and storable(value) for value in values]
    return pl.Series(values, dtype=pl.String)


def strict_json(value: Any) -> Any:
    """The same value with null for NaN and the infinities."""
    if isinstance(value, dict):
        return {storable(key): strict_json(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [strict_json(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return storable(value) if isinstance(value, str) else value


def settings(value: Any) -> dict[str, Any]:
    """A configuration's numbers, switches and single words. Other text may be a prompt or a key.

    >>> settings({"max_tokens": 5, "effort": "low", "api_key": "abc", "system": "Be brief."})
    {'max_tokens': 5, 'effort': 'low'}
    """
    return {
        key: leaf
        for key, leaf in flattened("", value).items()
        if isinstance(leaf, int | float)
        or (isinstance(leaf, str) and _WORD.fullmatch(leaf) and not _SECRET.search(key))
    }


def utc_time(value: Any) -> str | None:
    """An ISO time or seconds since 1970, in UTC. A time with no zone is left as it is."""
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
        else:
            time = datetime.fromtimestamp(value, UTC)
        return (time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time).isoformat()
    except (TypeError, ValueError, OverflowError, OSError):
        return None
