"""`Store.ingest`."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace as replaced
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase, shares_store
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath
from selpred.errors import InputError, SelpredError, UsageError, quoted, suggestion
from selpred.ingest.options import IngestOptions, ReadOptions
from selpred.manage import transfer, views

if TYPE_CHECKING:
    from selpred.result import Findings
    from selpred.store.connection import Connection

KINDS = ("outcomes", "truth", "labels", "tags")


class Ingestion(StoreBase):
    @shares_store
    def ingest(
        self,
        *sources: object,
        kind: Literal["outcomes", "truth", "labels", "tags"] = "outcomes",
        dry_run: bool = False,
        replace: bool = False,
        append: bool = False,
        output: FilePath | None = None,
        wait: Duration = None,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Import runs, or truths, labels or tags for them: all sources, or on any error none.

        The result has a row per run, and `counts["columns"]` says which column became what.

        Args:
            sources: Files, folders, exports, "-" for standard input, polars, pandas or Arrow
                tables, or numpy arrays.
            kind: What the sources hold: outcomes, late or corrected truths, human labels, or tags.
            dry_run: Say what would be imported, and change nothing.
            replace: Overwrite a run of the same name whose content differs.
            append: Add the rows to a stored run.

        Example:
            store.ingest("answers.csv", run="few_shot", map={"confidence": "p"})
        """
        if kind not in KINDS:
            raise UsageError(f"there is no kind {quoted(kind)}.", suggestion(kind, KINDS, "Kinds"))
        if replace and append:
            raise UsageError("--replace and --append can't go together.", "Give one.")
        if replace and kind == "labels":
            raise UsageError(
                "labels are only ever added, so --replace does not apply.",
                "Correct a label with one of a later time. Deleting the runs that judge the "
                "answers removes all their labels.",
            )
        options = IngestOptions.from_keywords(**reading)
        given = [
            s for entry in sources for s in (entry if isinstance(entry, list | tuple) else [entry])
        ]
        spared = [*given, options.truth]
        if output is not None:
            self._check_output(output, spared)
        try:
            if transfer.are_exports(given):
                if reading or append or kind != "outcomes":
                    raise UsageError(
                        "an export is imported as it is.", "Leave the other flags out."
                    )
                findings = transfer.take_back(self.path, given, replace=replace, dry_run=dry_run)
            elif kind == "tags":
                findings = self._ingest_tags(given, options, dry_run)
            elif kind == "truth":
                findings = self._ingest_truths(given, options, dry_run)
            elif kind == "labels":
                findings = self._ingest_labels(given, options, dry_run)
            else:
                findings = self._ingest_outcomes(given, options, dry_run, replace, append)
        except InputError as error:
            raise InputError(error.cause, f"{error.remedy} Nothing was imported.".strip()) from None
        return self._finish(replaced(findings, _view=views.IMPORTS), output=output, inputs=spared)

    def _check_output(self, output: FilePath, inputs: list[object]) -> None:
        """Refuse a bad output before the import, so that an error still means no change."""
        import os
        from pathlib import Path

        from selpred.render.files import check_target

        check_target(Path(output))
        files = [name for name in (self.path, *inputs) if isinstance(name, str | os.PathLike)]
        if Path(output).resolve() in {Path(name).resolve() for name in files}:
            raise SelpredError(
                f"{output} is a store or an input, and will not be overwritten.",
                "Choose another name.",
            )

    def _ingest_outcomes(
        self,
        sources: list[object],
        options: IngestOptions,
        dry_run: bool,
        replace: bool,
        append: bool,
    ) -> Findings:
        from selpred.store import access

        with ExitStack() as stack:
            with nullcontext() if dry_run else access.before_writing(self.path):
                from selpred.ingest import pipeline
                from selpred.ingest.load.continuity import StoredReadings

                stored = None if replace else StoredReadings(self.path, append)
                prepared = stack.enter_context(pipeline.prepare(sources, options, stored))
            connection = stack.enter_context(self._opened(dry_run))
            return pipeline.load(
                connection, prepared, replace=replace, append=append, dry_run=dry_run
            )

    def _ingest_truths(
        self, sources: list[object], options: IngestOptions, dry_run: bool
    ) -> Findings:
        from selpred.ingest.load import late_truths, truth_files
        from selpred.store import access

        access.require(self.path)
        files = truth_files.read_truths(sources, options)
        with self._opened(dry_run) as connection:
            return late_truths.load_truths(connection, files, options, dry_run=dry_run)

    def _ingest_labels(
        self, sources: list[object], options: IngestOptions, dry_run: bool
    ) -> Findings:
        from selpred.ingest.load import label_files, labelling
        from selpred.store import access

        access.require(self.path)
        files = label_files.read_labels(sources, options)
        with self._opened(dry_run) as connection:
            return labelling.load_labels(connection, files, options, dry_run=dry_run)

    def _ingest_tags(
        self, sources: list[object], options: IngestOptions, dry_run: bool
    ) -> Findings:
        from selpred.ingest.load import tagging
        from selpred.store import access

        access.require(self.path)
        files = tagging.read_tags(sources, options)
        with self._opened(dry_run) as connection:
            return tagging.load_tags(connection, files, options, dry_run=dry_run)

    def _opened(self, dry_run: bool) -> AbstractContextManager[Connection]:
        from selpred.store import access

        if not dry_run:
            return access.writing(self.path)
        return access.reading(self.path) if self.path.exists() else access.throwaway()
