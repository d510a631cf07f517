"""What a report says, as plain text, tables and panels. Nothing here is markup."""

from __future__ import annotations

from dataclasses import dataclass, field

from selpred.render.plots.panels import Panel
from selpred.render.tables import Table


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
