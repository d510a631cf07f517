"""Recognise PHQ-8 run artifacts and evaluation harness logs by their content."""

from __future__ import annotations

import contextlib
import importlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from selpred.errors import InputError
from selpred.ingest.formats.sources import Source
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch

Reader = Callable[[Source, IngestOptions], Iterator[Batch]]


class Mark(NamedTuple):
    """Keys that together identify a format."""

    # The module beside this one whose `read` takes the file.
    module: str
    # Dots lead into an object; a key that ends in a dot must hold an object.
    keys: str
    # The top-level key above the records that have the keys: "" for bare records, as in JSON
    # Lines, and None where the document itself has them.
    under: str | None = None

    def fits(self, value: Any) -> bool:
        return all(_has(value, key) for key in self.keys.split())


# The first that fits wins.
_MARKS = (
    Mark("phq8", "run_metadata experiments"),
    Mark("phq8", "participant_id success", under="experiments"),
    Mark("inspect_ai.log", "eval.task eval.model eval.created"),
    Mark("inspect_ai.log", "id epoch messages output", under="samples"),
    Mark("inspect_ai.log", "sample_id value", under="reductions"),
    Mark("promptfoo.log", "evalId results."),
    Mark("promptfoo.log", "promptIdx success", under="results"),
    Mark("promptfoo.log", "promptIdx success", under=""),
    Mark("lm_eval.log", "results n-shot"),
    Mark("lm_eval.log", "results configs versions"),
    Mark("lm_eval.log", "doc_id filtered_resps", under=""),
)
# The larger head is read only when the smaller one holds a telling key but no whole record.
_HEAD_SIZES = (1 << 16, 8 << 20)
_TELLING_KEY = re.compile(
    rb'"(?:experiments|run_metadata|eval|epoch|reductions|messages|evalId|promptIdx|testCase'
    rb'|gradingResult|doc_id|doc_hash|resps|filtered_resps|gen_args_0|n-shot|configs|alias)"\s*:'
)
_ARRAYS = (
    (),
    ("experiments", None, "results"),
    ("experiments", None, "results", "results"),
    ("samples",),
    ("reductions", None, "samples"),
    ("results", "results"),
)


def reader_for(source: Source) -> Reader | None:
    """The reader of this file's format, or None if it is none of ours."""
    module = _format_of(source)
    if module is None:
        return None
    reader: Reader = importlib.import_module(f"{__package__}.{module}").read
    return reader


def without_companions(sources: Sequence[Source]) -> list[Source]:
    """The sources, less the lm-eval samples files that a results file among them brings in."""
    if not any(source.stem.startswith("results_") for source in sources):
        return list(sources)
    from selpred.ingest.logs.lm_eval.files import samples_beside

    brought = {
        path.resolve()
        for source in sources
        if source.stem.startswith("results_") and _format_of(source) == "lm_eval.log"
        for path in samples_beside(source).values()
    }
    return [source for source in sources if not (source.path and source.path.resolve() in brought)]


def _format_of(source: Source) -> str | None:
    for size in _HEAD_SIZES:
        head = source.head(size)
        if head.startswith(b"PK\x03\x04"):
            return "inspect_ai.log" if _is_inspect_archive(source, head) else None
        if not (head.lstrip().startswith((b"{", b"[")) and _TELLING_KEY.search(head)):
            return None
        module, undecided = _format_of_json(head)
        if module or not undecided or len(head) < size:
            return module
    return None


def _is_inspect_archive(source: Source, head: bytes) -> bool:
    # The first member's name is still there when the end of the archive is cut off.
    if source.suffix == ".eval" or head[30:].startswith((b"_journal/", b"header.json")):
        return True
    if head[30:].startswith((b"[Content_Types]", b"_rels/", b"xl/", b"docProps/")):
        return False
    import zipfile

    with contextlib.suppress(Exception), source.open() as file, zipfile.ZipFile(file) as archive:
        return not {"header.json", "_journal/start.json"}.isdisjoint(archive.namelist())
    return False


def _format_of_json(head: bytes) -> tuple[str | None, bool]:
    """The format that the start of a document shows, and whether more of it could tell."""
    from selpred.ingest.formats.json_stream import JsonWalk

    walk, undecided = JsonWalk(io.BytesIO(head), "", _ARRAYS), False
    try:
        for path, _, record in walk:
            module = _marked(walk.rest, None) or _marked(record, path[0] if path else "")
            if module or not path:
                return module, False
    except InputError:
        # The head ends anywhere, and in JSON Lines the first value is the record.
        undecided = not _holds_whole_value(head)
    return _marked(walk.rest, None) or _marked(walk.rest, ""), undecided


def _holds_whole_value(head: bytes) -> bool:
    from selpred.ingest.formats.json_stream import json_lines

    try:
        return next(json_lines(io.BytesIO(head), ""), None) is not None
    except InputError:
        return False


def _marked(value: Any, under: str | int | None) -> str | None:
    return next((m.module for m in _MARKS if m.under == under and m.fits(value)), None)


def _has(value: Any, path: str) -> bool:
    key, dot, rest = path.partition(".")
    if not isinstance(value, dict):
        return False
    return not key or (key in value and (not dot or _has(value[key], rest)))
