"""Recognise PHQ-8 run artifacts and evaluation harness logs by their content."""

from __future__ import annotations

import contextlib
import importlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from selpred.errors import InputError
from selpred.ingest.formats.sources import Source
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch

Reader = Callable[[Source, IngestOptions], Iterator[Batch]]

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
    from selpred.ingest.logs.lm_eval_files import samples_beside

    brought = {
        path.resolve()
        for source in sources
        if source.stem.startswith("results_") and _format_of(source) == "lm_eval"
        for path in samples_beside(source).values()
    }
    return [source for source in sources if not (source.path and source.path.resolve() in brought)]


def _format_of(source: Source) -> str | None:
    for size in _HEAD_SIZES:
        head = source.head(size)
        if head.startswith(b"PK\x03\x04"):
            return "inspect_log" if _is_inspect_archive(source, head) else None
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

    walk = JsonWalk(io.BytesIO(head), "", _ARRAYS)
    try:
        for path, _, record in walk:
            module = _format_of_document(walk.rest) or _format_of_record(path[:1], record)
            if module or not path:
                return module, False
    except InputError as error:
        # The head ends anywhere, and in JSON Lines the first value is the record.
        module = _format_of_document(walk.rest) or _format_of_record((), walk.rest)
        return module, "more follows" not in error.cause
    return _format_of_document(walk.rest) or _format_of_record((), walk.rest), False


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def _format_of_document(document: Any) -> str | None:
    if _has(document, "run_metadata", "experiments"):
        return "phq8"
    if _has(document, "eval") and _has(document["eval"], "task", "model", "created"):
        return "inspect_log"
    if _has(document, "evalId", "results") and isinstance(document["results"], dict):
        return "promptfoo"
    if _has(document, "results", "n-shot") or _has(document, "results", "configs", "versions"):
        return "lm_eval"
    return None


def _format_of_record(under: tuple[str | int, ...], record: Any) -> str | None:
    if under == ("experiments",) and _has(record, "participant_id", "success"):
        return "phq8"
    if under == ("samples",) and _has(record, "id", "epoch", "messages", "output"):
        return "inspect_log"
    if under == ("reductions",) and _has(record, "sample_id", "value"):
        return "inspect_log"
    if under in ((), ("results",)) and _has(record, "promptIdx", "success"):
        return "promptfoo"
    if not under and _has(record, "doc_id", "filtered_resps"):
        return "lm_eval"
    return None
