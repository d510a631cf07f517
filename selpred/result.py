"""What every verb returns: tidy rows, with what is needed to trust and reproduce them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from selpred._version import __version__
from selpred.display import Footnotes, Page, Panel, Table
from selpred.notes import is_warning, kind_of

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class View:
    """How a verb's results are shown. Without `tables` or `document`, the frame is shown as is."""

    # Rounded and regrouped, for a screen.
    tables: Callable[[Findings, Footnotes], list[Table]] | None = None
    # One table with every row, for Markdown.
    document: Callable[[Findings], Table] | None = None
    panels: Callable[[Findings], list[Panel]] | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The data of a result. `selpred.Result` adds the ways to show and write it.

    Nothing here may depend on the clock, the thread count or the order of the input rows.
    """

    frame: pl.DataFrame
    # Rows read, by status, and any other denominators.
    counts: dict[str, Any]
    # What the numbers rest on, and warnings. One sentence or two each.
    assumptions: list[str]
    provenance: dict[str, Any]
    # The findings in plain words, for people.
    conclusions: list[str] = field(default_factory=list)
    # Why `--check` would fail; empty when it would pass.
    failures: list[str] = field(default_factory=list)
    # Rows that only plots need, by kind. They are private, and in no export.
    _details: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    _view: View = field(default_factory=View)
    # A report's page.
    _page: Page | None = None
    # Its failures raise even without `--check`.
    _is_gate: bool = False
    # Whether its gate rests on a signal, and so fails on a warning about that signal alone.
    _gates_signal: bool = True

    @property
    def verb(self) -> str:
        """The command that made this result."""
        return str(self.provenance["verb"])

    @property
    def warnings(self) -> list[dict[str, str]]:
        """The `kind` and `text` of each warning. The texts are in `assumptions` too."""
        found = filter(is_warning, self.assumptions)
        return [{"kind": str(kind_of(note)), "text": str(note)} for note in found]


def provenance(
    verb: str,
    parameters: dict[str, Any],
    *,
    seed: int | None = None,
    fingerprint: str | None = None,
) -> dict[str, Any]:
    """The provenance record of a result; `fingerprint` digests the inputs that it read."""
    return {
        "version": __version__,
        "verb": verb,
        "parameters": parameters,
        "seed": seed,
        "fingerprint": fingerprint,
    }
