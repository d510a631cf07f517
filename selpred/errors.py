"""Errors that are the user's to fix. The command line prints them without a traceback."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class SelpredError(Exception):
    """A problem with its cause and, where there is one, its remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class InputError(SelpredError):
    """A file or table can't be read as it is. The cause starts with the file and the place."""


class StoreError(SelpredError):
    """The store is missing, busy, foreign, damaged or from a newer release."""


class UsageError(SelpredError):
    """An option has a value, or a combination, that makes no sense."""


class CheckError(SelpredError):
    """A result did not pass the gate that `check=True` asked for."""

    # The whole result, which has been written and saved as asked.
    result: Any = None


def quoted(text: object, limit: int = 80) -> str:
    """A user's text as it is shown inside a message.

    >>> print(quoted("a" * 100, limit=5))
    "aaaaa..."
    """
    shown = str(text)
    return f'"{shown[:limit]}..."' if len(shown) > limit else f'"{shown}"'


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Names separated by commas, cut short when there are many.

    >>> listing("abcd", limit=2)
    'a, b and 2 more'
    """
    shown = [str(name) for name in names]
    if len(shown) > limit:
        return f"{', '.join(shown[:limit])} and {len(shown) - limit:,} more"
    return ", ".join(shown) or "none"


def counted(number: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str], kind: str) -> str:
    """The remedy for an unknown name: the nearest choice, then all of them.

    >>> suggestion("aurk", ["aurc", "ece"], "Metrics")
    'Did you mean "aurc"? Metrics: aurc, ece.'
    """
    import difflib

    names = list(choices)
    by_folded = {choice.casefold(): choice for choice in names}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    guess = f"Did you mean {quoted(by_folded[nearest[0]])}? " if nearest else ""
    return f"{guess}{kind}: {listing(names, limit=30)}."
