"""`report`: the other verbs' findings on one page."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import FilePath, Names, Verdicts, as_tuple, as_verdicts
from selpred.errors import UsageError
from selpred.model import (
    DEFAULT_LEVEL,
    DEFAULT_RESAMPLES,
    DEFAULT_SEED,
    DEFAULT_STORE,
    STORE_VARIABLE,
)

if TYPE_CHECKING:
    from selpred.api.references import Opened
    from selpred.ingest.options import ReadOptions
    from selpred.render.page.content import Page, Part

_PAGES = (".html", ".htm")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _Report(Result):
    """A result that is also a page."""

    _page: Page

    def write(self, path: FilePath) -> None:
        """Write the page as .html, or the leaderboard as .parquet, .csv, .json or .md."""
        from selpred.render import files
        from selpred.render.page.html import as_html

        target = Path(path)
        _check_target(target)
        if target.suffix.lower() not in _PAGES:
            return super().write(target)
        page = as_html(self._page).encode(errors="backslashreplace")
        with files.replacing(target, self._protected) as partial:
            partial.write_bytes(page)
        return None

    def __repr__(self) -> str:
        from selpred.render import terminal

        return terminal.as_text(in_words(self))

    def _repr_html_(self) -> str:
        from selpred.render.page.html import as_html

        # In a frame of its own, so that its style and the notebook's leave each other alone.
        page = escape(as_html(self._page))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:44rem;border:0"></iframe>'


def in_words(report: Result) -> Result:
    """What a terminal shows of a report: its findings, since the page has the tables."""
    return replace(report, frame=report.frame.clear())


class Reports(StoreBase):
    def report(
        self,
        *runs: object,
        signal: Names = None,
        by: Names = None,
        max_risk: float | None = None,
        pass_: Verdicts = None,
        title: str | None = None,
        loss: str | None = None,
        where: str | None = None,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        output: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Which run and signal to prefer and where it fails, with every analysis the data supports.

        `output`, or the result's `write`, takes an .html file for the page. The rows are the
        leaderboard's, and `conclusions` has the findings.
        """
        from selpred.api.references import opened
        from selpred.inference.resampling import Resampling
        from selpred.render.page.content import Part
        from selpred.report.composing import compose
        from selpred.samples.overview import overview
        from selpred.samples.selection import Selection

        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, as_tuple(split))
        resampling = Resampling(level, resamples, seed, threads)
        if max_risk is not None and not max_risk > 0:
            raise UsageError(f"--max-risk {max_risk} is not above 0.", "For 5%, write 0.05.")
        if output is not None:
            _check_target(Path(output))
        shared: dict[str, Any] = {
            "loss": loss,
            "where": where,
            "split": selection.split,
            "seed": seed,
        }
        shared |= {"level": level, "resamples": resamples, "threads": threads}
        whole, db = Part(""), self._named_in_commands()
        with ExitStack() as stack:
            with opened(self.path, "report", runs, selection, reading) as found:
                seen = overview(found.reader, found.arms, selection)
                store: StoreBase = self
                if found.files:
                    store = self._copy(found, Path(stack.enter_context(TemporaryDirectory())))
                    _note_imports(whole, found, reading, db)
            parameters = {
                "runs": list(map(str, found.arms)),
                **{k: v for k, v in selection.parameters().items() if k != "nulls"},
                "max_risk": max_risk,
                "pass_": list(as_verdicts(pass_)),
                "title": title,
                **resampling.parameters(),
            }
            findings, page = compose(store, db, seen, whole, shared, parameters)
        report = _Report(**vars(self._finish(findings, save=save, runs=found)), _page=page)
        if output is not None:
            report.write(output)
        return report

    def _named_in_commands(self) -> str | None:
        """The store's path, relative where it is in this folder. None if --db can be left out."""
        folder = Path.cwd().resolve()
        name = str(self.path.relative_to(folder) if self.path.is_relative_to(folder) else self.path)
        return None if name == DEFAULT_STORE and not os.environ.get(STORE_VARIABLE) else name

    def _copy(self, found: Opened, folder: Path) -> StoreBase:
        """A store of the opened runs, so that each verb need not read the files again."""
        from selpred.store import access, catalog, copying

        store, source = type(self)(folder / DEFAULT_STORE), found.reader.connection
        with access.writing(store.path) as connection:
            copying.copy_runs(source, connection, catalog.all_runs(source))
        return store


def _check_target(path: Path) -> None:
    from selpred.render import files

    files.check_target(path, (*_PAGES, *files.EXTENSIONS))


def _note_imports(whole: Part, found: Opened, reading: ReadOptions, db: str | None) -> None:
    """The commands name stored runs, so they start by storing the files."""
    from selpred.report.calls import command_line

    whole.assume("Files", *found.notes)
    paths = [os.fspath(one) for one in found.files if isinstance(one, str | os.PathLike)]
    if len(paths) < len(found.files) or not isinstance(reading.get("truth", ""), str | os.PathLike):
        whole.assume("Commands", "Tables were given in Python. Ingest them before the commands.")
        return
    for path in dict.fromkeys(paths):
        # Files that share a stem were named by their paths.
        name = {"run": path} if any(arm.run == path for arm in found.arms) else {}
        command = command_line("ingest", [path], {**reading, **name, "db": db})
        whole.commands.append(("Import", command))
