"""The forms that users' arguments take, and checks of their values."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path

from selpred.errors import UsageError, quoted, suggestion

FilePath = str | os.PathLike[str]
# One name, or several.
Names = str | Iterable[str] | None
# Seconds, or text such as "30s" or "10m".
Duration = float | str | timedelta | None
# One verdict or several. Verdicts are stored as text, and a number is taken as its text.
Verdicts = str | int | Iterable[str | int] | None


def as_tuple(names: Verdicts) -> tuple[str, ...]:
    """The distinct names, in order."""
    return tuple(dict.fromkeys(map(str, [names] if isinstance(names, str | int) else names or ())))


def assignments(texts: Names, flag: str, form: str) -> dict[str, str]:
    """Texts such as KEY=VALUE, by key."""
    values: dict[str, str] = {}
    for text in as_tuple(texts):
        key, equals, value = text.partition("=")
        if not (equals and key.strip()):
            raise UsageError(f"{flag} {quoted(text)} is not of the form {form}.")
        if values.setdefault(key.strip(), value) != value:
            raise UsageError(f"{flag} gives {quoted(key.strip())} twice.", "Give it once.")
    return values


def paths_among(arguments: Iterable[object]) -> list[Path]:
    return [Path(one) for one in arguments if isinstance(one, str | os.PathLike)]


def check_choice(flag: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise UsageError(
            f"{flag} {quoted(value)} is unknown.", suggestion(str(value), choices, "Choices")
        )


def check_share(flag: str, value: object, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise UsageError(f"{flag} {value} is not between 0 and 1.", f"For example: {example}.")


def check_positive(flag: str, value: object, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise UsageError(f"{flag} {value} is not a positive number.", f"For example: {example}.")


def check_count(flag: str, value: object, *, least: int, most: int | None = None) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= (most or int(value))):
        bounds = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise UsageError(f"{flag} {value} is out of range.", f"Give a whole number {bounds}.")
