"""The files of HELM's run folders, which have fixed names."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selpred.errors import InputError
from selpred.ingest.formats.json_stream import JsonWalk, Pattern, read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.values import record_at

SPEC, STATE, TOTALS = "run_spec.json", "scenario_state.json", "stats.json"
PER_INSTANCE, DISPLAY = "per_instance_stats.json", "display_predictions.json"
INSTANCES = "instances.json"
_OF_A_RUN = (SPEC, STATE, TOTALS, PER_INSTANCE, DISPLAY, INSTANCES)
_UNREAD = ("scenario.json", "display_requests.json")
# What helm-summarize writes beside the run folders.
_SUMMARIES = (
    *("runs.json", "run_specs.json", "runs_to_run_suites.json", "summary.json", "schema.json"),
    *("groups.json", "groups_metadata.json", "costs.json"),
)


def is_in_a_run(path: Path | None) -> bool:
    name = path.name.removesuffix(".gz") if path else ""
    return path is not None and name in (*_OF_A_RUN, *_UNREAD) and _is_run(path.parent)


def is_summary(path: Path | None) -> bool:
    if path is None:
        return False
    suites = [parent.parent for parent in path.parents[:2] if parent.name == "groups"]
    suites += [path.parent] if path.name in _SUMMARIES else []
    return any(_is_run(spec.parent) for suite in suites for spec in suite.glob(f"*/{SPEC}*"))


def _is_run(folder: Path) -> bool:
    return any(_found(folder, name) for name in (SPEC, PER_INSTANCE, DISPLAY))


def _found(folder: Path, name: str) -> Path | None:
    return next((p for p in (folder / name, folder / f"{name}.gz") if p.is_file()), None)


class Folder:
    """One run's files. `given` is one of them, which may have been renamed or piped in."""

    def __init__(self, given: Source, role: str | None = None) -> None:
        self._files = {role: given} if role else {}
        self.name = given.name
        self.stem = given.stem
        if role is None and given.path is not None:
            folder = given.path.parent
            self.name, self.stem = str(folder), folder.resolve().name
            found = {name: _found(folder, name) for name in _OF_A_RUN}
            self._files = {name: Source(path) for name, path in found.items() if path}
            for source in self._files.values():
                source.on_read = given.on_read
        if not (self.has(PER_INSTANCE) or self.has(DISPLAY)):
            raise InputError(
                f"{self.name} has neither {PER_INSTANCE} nor {DISPLAY}, which hold the scores.",
                "Check that the HELM run finished, and copy its whole folder.",
            )

    def has(self, name: str) -> bool:
        return name in self._files

    def spec(self) -> dict[str, Any]:
        if not self.has(SPEC):
            return {}
        source = self._files[SPEC]
        with source.open_utf8() as stream:
            return record_at(read_json(stream, source.name), source.name, "the run's specification")

    def records(self, name: str, under: Pattern = ()) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """The place, line and value of each record of a file. None if the folder lacks it."""
        if (source := self._files.get(name)) is None:
            return
        with source.open_utf8() as stream:
            walk = JsonWalk(stream, source.name, [under])
            for _, line, value in walk:
                place = f"{source.name}, line {line:,}"
                yield place, line, record_at(value, place, "the record")
        rest = walk.rest.get(under[0]) if under and isinstance(walk.rest, dict) else walk.rest
        if rest != []:
            raise InputError(
                f"{source.name} is not laid out as HELM 0.5 writes {name}.",
                "Copy the file again, or run helm-run of that version.",
            )
