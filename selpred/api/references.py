"""From what the user typed as RUN (a name, a glob, a file, a table) to a reader and its arms."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selpred.errors import SelpredError, UsageError, listing, quoted, suggestion
from selpred.samples.reader import SampleReader
from selpred.samples.selection import Arm, Selection
from selpred.store import access, catalog, reads
from selpred.store.connection import Connection


@dataclass(frozen=True)
class Opened:
    """The runs of one call."""

    reader: SampleReader
    # For each reference, in order, the arms that it stands for.
    matches: list[list[Arm]]
    # What reading the files had to say, and the files themselves.
    notes: list[str]
    files: list[object]
    # Each verb that read on the call's behalf, with the runs whose test rows it saw.
    looks: list[tuple[str, Selection, Collection[str]]]


@dataclass(frozen=True)
class _File:
    source: object
    signal: str | None = None


@contextmanager
def opened(
    path: Path,
    verb: str,
    references: Sequence[object],
    selection: Selection,
    reading: Mapping[str, Any],
    runs_where: str | None = None,
) -> Iterator[Opened]:
    """Resolve the references, reading any files into a throwaway store, and log test reads."""
    with ExitStack() as stack:
        reader = SampleReader(lambda: access.reading(path))
        stack.callback(reader.release)
        known = reader.runs() if path.exists() else []
        names = {run.name: run.run_id for run in known}
        found = [_resolve(reference, names, path) for reference in references]
        stored = {arm.run for match in found if isinstance(match, list) for arm in match}
        notes: list[str] = []
        files = [match.source for match in found if isinstance(match, _File)]
        if files:
            scratch = stack.enter_context(access.throwaway(public=runs_where is not None))
            if path.exists():
                reader.copy_runs([run for run in known if run.name in stored], scratch)
                reader.release()
            found = list(_read_files(scratch, found, reading, notes))
            reader = SampleReader(lambda: nullcontext(scratch))
        elif reading and references:
            _refuse_reading_options(reading)
        matches = [match for match in found if isinstance(match, list)]
        result = Opened(reader, matches, notes, files, [(verb, selection, reader.test_runs)])
        yield result
    for name, chosen, seen in result.looks:
        if logged := [run for run in seen if run in stored]:
            with access.reading(path) as connection:
                filters = {key: value for key, value in chosen.parameters().items() if value}
                filters.pop("nulls")
                reads.record(connection, name, logged, filters)


def _resolve(reference: object, names: Mapping[str, int], store: Path) -> list[Arm] | _File:
    if not isinstance(reference, str):
        return _File(reference)
    # A run's name may hold an @ too, so the whole text comes first.
    stem, at, signal = reference.rpartition("@")
    readings = [(reference, None), *([(stem, signal)] if at and stem and signal else [])]
    for text, signal_name in readings:
        if text in names:
            return [Arm(text, signal_name)]
    for text, signal_name in readings:
        # In their file's order, so that the same one is the baseline, stored or not.
        parts = sorted((n for n in names if n.startswith(f"{text}/")), key=names.__getitem__)
        if not parts and (text == "-" or os.path.exists(text)):  # noqa: PTH110 (never raises)
            return _File(text, signal_name)
        if runs := parts or catalog.matching(text, names):
            return [Arm(run, signal_name) for run in runs]
        # No shell has expanded it on Windows, or in Python.
        if "*" in text and Path(text).suffix and glob.glob(text):  # noqa: PTH207
            return _File(text, signal_name)
    if not names:
        place = f"{store} has no runs" if store.exists() else f"there is no store at {store}"
        raise SelpredError(
            f"{quoted(reference)} is not a file, and {place}.",
            "Check the name, add the run with `selpred ingest FILE`, or name a store with --db.",
        )
    unknown = readings[-1][0]
    raise SelpredError(
        f"there is no run or file {quoted(unknown)}.", suggestion(unknown, names, "Runs")
    )


def _refuse_reading_options(reading: Mapping[str, Any]) -> None:
    from selpred.ingest.options import IngestOptions

    IngestOptions.from_keywords(**reading)
    flags = listing(f"--{name.replace('_', '-')}" for name in reading)
    raise UsageError(
        f"{flags} says how to read a file, but every run here is already stored.",
        "Leave it out, or ingest the file again with --replace.",
    )


def _read_files(
    scratch: Connection,
    found: Sequence[list[Arm] | _File],
    reading: Mapping[str, Any],
    notes: list[str],
) -> Iterator[list[Arm]]:
    """Each match as arms, with every distinct file read once."""
    from selpred.ingest import pipeline
    from selpred.ingest.options import IngestOptions

    def is_path(source: object) -> bool:
        return isinstance(source, str | os.PathLike)

    def key(source: object) -> str | int:
        return str(source) if is_path(source) else id(source)

    def stem_of(name: str | int) -> str:
        return Path(name.removesuffix(".gz")).stem if isinstance(name, str) else "table"

    sources = {key(match.source): match.source for match in found if isinstance(match, _File)}
    stems = list(map(stem_of, sources))
    stems += catalog.run_names(scratch)
    runs = {}
    for position, (name, source) in enumerate(sources.items(), start=1):
        keywords = dict(reading)
        # Two runs can't share a name, as new/preds.csv and old/preds.csv would.
        own = stem = stem_of(name)
        if stems.count(stem) > 1:
            own = name if isinstance(name, str) else f"table_{position}"
        if len(sources) > 1 and keywords.get("run"):
            keywords["run"] += f"/{own}"
        elif own != stem and not keywords.get("run"):
            keywords["run"] = own
        options = IngestOptions.from_keywords(**keywords)
        with pipeline.prepare([source], options) as prepared, scratch.transaction():
            summary = pipeline.load(scratch, prepared)
        runs[name] = summary.frame["run"].to_list()
        notes += [*map(_columns_note, summary.counts["columns"].values()), *summary.assumptions]
    for match in found:
        if isinstance(match, _File):
            yield [Arm(run, match.signal) for run in runs[key(match.source)]]
        else:
            yield match


def _columns_note(roles: Mapping[str, str]) -> str:
    """Which column became what. A file that is not ingested gets no other summary."""
    by_role = {
        role: listing((name for name in sorted(roles) if roles[name] == role), 6)
        for role in sorted(set(roles.values()))
    }
    return f"Columns read: {'; '.join(f'{role}: {names}' for role, names in by_role.items())}."
