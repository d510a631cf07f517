"""The result that every verb returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selpred.result import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Result(Findings):
    """Tidy rows (`frame`, a polars frame) with their `counts`, `assumptions` and `provenance`.

    `conclusions` gives the findings in plain words, and `print(result)` the terminal's view.
    """

    # The store and the input files, which `write` must not overwrite.
    _protected: tuple[Path, ...] = ()

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a .parquet, .csv, .json or .md file, or a report's .html, whole or not at all.

        Args:
            path: The file. Its extension picks the format.

        Example:
            result.write("metrics.parquet")
        """
        from selpred.render import files

        files.write(self, Path(path), self._protected)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """The result as a matplotlib figure.

        Args:
            path: Also write it to this .svg, .png or .pdf file.

        Example:
            result.plot().axes[0].set_xlim(0, 1)
        """
        from selpred.render.plots import pictures

        if path is None:
            return pictures.figure_of(self)
        return pictures.write(self, Path(path), self._protected)

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints: rows, counts, assumptions, provenance and warnings.

        Example:
            json.dumps(result.to_dict())
        """
        from selpred.render import documents

        return documents.as_dict(self)

    def __repr__(self) -> str:
        from selpred.render import terminal

        return terminal.as_text(self)

    def _repr_html_(self) -> str:
        from selpred.render import html

        return html.for_notebook(self)
