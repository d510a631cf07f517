"""What a result is shown as: tables of text, panels and pages. Nothing here is markup."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# What a panel's marks mean, by label.
Legend = dict[str, "Artist"]


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    numeric: bool = False
    # It names the row, so it is repeated when a wide table is cut into several.
    label: bool = False
    # It may be left out where space is short.
    optional: bool = False


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    title: str = ""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass
class Footnotes:
    """Numbers each distinct note, so that a table need only show the number."""

    numbers: dict[str, int] = field(default_factory=dict)

    def marks(self, note: str | None) -> str:
        """The marks for a row's note, whose parts are separated by semicolons."""
        parts = note.split("; ") if note else []
        numbers = [self.numbers.setdefault(part, len(self.numbers) + 1) for part in parts]
        return f"({','.join(map(str, sorted(numbers)))})" if numbers else ""

    def lines(self) -> list[str]:
        return [f"({number}) {note}" for note, number in self.numbers.items()]


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], Legend]
    # In inches.
    height: float = 2.9
    # Neighbours with the same rows name them only once.
    rows: tuple[str, ...] = ()
    # What it is about, which a picture says once for all its panels.
    subject: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    # How to read it.
    guide: str
    panels: list[Panel] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    footnotes: list[str] = field(default_factory=list)


@dataclass
class Part:
    """The report on runs that answer the same items."""

    title: str
    headline: str = ""
    # Sentences, by topic.
    findings: dict[str, list[str]] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    # Why, by what.
    left_out: dict[str, str] = field(default_factory=dict)
    # Sentences, by analysis.
    assumptions: dict[str, list[str]] = field(default_factory=dict)
    # Each with what it gives.
    commands: list[tuple[str, str]] = field(default_factory=list)

    def say(self, topic: str, *sentences: str) -> None:
        if sentences:
            self.findings.setdefault(topic, []).extend(sentences)

    def assume(self, analysis: str, *sentences: str) -> None:
        """Note those of the sentences that are new."""
        known = {sentence for said in self.assumptions.values() for sentence in said}
        if new := [sentence for sentence in sentences if sentence not in known]:
            self.assumptions.setdefault(analysis, []).extend(new)


@dataclass(frozen=True)
class Page:
    title: str
    # The rows that it rests on.
    scope: str
    parts: list[Part]
    counts: Table
    # What holds for the whole page. Only its omissions, assumptions and commands are shown.
    whole: Part
    colophon: str
    warnings: list[str]
