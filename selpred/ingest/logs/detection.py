"""Recognise PHQ-8 run artifacts and evaluation harness logs by their content."""

from __future__ import annotations

import contextlib
import importlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from selpred import roles
from selpred.errors import InputError
from selpred.ingest.fields import ANSWER_FIELDS
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.logs.helm import folders as helm_folders
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch
from selpred.store.readings import FIRST_RULES

Reader = Callable[[Source, IngestOptions], Iterator[Batch]]


class FormatMark(NamedTuple):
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
    FormatMark("phq8", "run_metadata experiments"),
    FormatMark("phq8", "participant_id success", under="experiments"),
    FormatMark("inspect_ai.log", "eval.task eval.model eval.created"),
    FormatMark("inspect_ai.log", "id epoch messages output", under="samples"),
    FormatMark("inspect_ai.log", "sample_id value", under="reductions"),
    FormatMark("inspect_ai.sets", "eval_set_id tasks"),
    FormatMark("promptfoo.log", "evalId results."),
    FormatMark("promptfoo.log", "promptIdx success", under="results"),
    FormatMark("promptfoo.log", "promptIdx success", under=""),
    FormatMark("lm_eval.log", "results n-shot"),
    FormatMark("lm_eval.log", "results configs versions"),
    FormatMark("lm_eval.log", "doc_id filtered_resps", under=""),
    FormatMark("lighteval.reader", "config_general results."),
    FormatMark("helm.reader", "instance_id train_trial_index stats", under=""),
    FormatMark("every_eval", "evaluation_id model_info. evaluation_results"),
    FormatMark("every_eval", "evaluation_id sample_id evaluation.", under=""),
)
_API = "openai.table"
# One call reads all of an import's files of these formats, as a run or a suite spans several.
_READ_TOGETHER = ("helm.reader", "lighteval.reader", "every_eval")
# The first reading rules took these for plain tables.
_LATER = (_API, *_READ_TOGETHER)
# The second is its layout before 0.11, which is refused by name.
_LIGHTEVAL_COLUMNS = ("doc metric model_response", "example full_prompt gold_index metrics")
_NO_FLAGS = IngestOptions()
# The larger head is read only when the smaller one holds a telling key but no whole record.
_HEAD_SIZES = (1 << 16, 8 << 20)
_TELLING_KEY = re.compile(
    rb'"(?:experiments|run_metadata|eval|epoch|reductions|messages|evalId|promptIdx|testCase'
    rb"|gradingResult|doc_id|doc_hash|resps|filtered_resps|gen_args_0|n-shot|configs|alias|eval_set_id"
    rb'|config_general|train_trial_index|evaluation_id|custom_id|choices|token_logprobs|output)"\s*:'
)
_ARRAYS = (
    (),
    ("experiments", None, "results"),
    ("experiments", None, "results", "results"),
    ("samples",),
    ("reductions", None, "samples"),
    ("results", "results"),
    ("results",),
)
# Inspect's logs.json, whose keys are the names of logs.
_LIST_OF_LOGS = re.compile(rb'\s*\{\s*"[^"]+\.(?:eval|json)"\s*:\s*\{.{0,2000}"task_id"', re.DOTALL)


def reader_for(source: Source, options: IngestOptions = _NO_FLAGS) -> Reader | None:
    """The reader of this file's format, or None if it is a table."""
    name = _format_of(source, options)
    reader: Reader | None = _module(name).read if name and name != _API else None
    return reader


def with_replies_read(
    source: Source, options: IngestOptions, stack: ExitStack
) -> Source | SourceTable:
    """API output as a table of its replies, good until `stack` closes; any other file as it is."""
    if options.records is not None or _format_of(source, options) != _API:
        return source
    table: SourceTable = stack.enter_context(_module(_API).table(source, options))
    return table


def without_companions(
    sources: Sequence[Source], options: IngestOptions = _NO_FLAGS
) -> list[Source]:
    """The sources, less those that the reader of another takes or knows to hold no outcomes.

    A reader's module names those in `companions(source)`. Of the formats in _READ_TOGETHER the
    first source stays, with the rest as its `siblings`.
    """
    if len(sources) < 2:
        return list(sources)
    kept, brought = [], set[Path]()
    first: dict[tuple[str, object], Source] = {}
    for source in sources:
        name = _format_of(source, options)
        # Where flags go by each file's name, only the files of one HELM folder belong together.
        own = source.path.parent if source.path and name == "helm.reader" else source
        key = (name or "", own if options.concat or options.name_pattern else None)
        if name in _READ_TOGETHER and first.setdefault(key, source) is not source:
            first[key].siblings.append(source)
            continue
        kept.append(source)
        if name and (companions := getattr(_module(name), "companions", None)):
            brought.update(path.resolve() for path in companions(source))
    return [source for source in kept if not (source.path and source.path.resolve() in brought)]


def _module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _format_of(source: Source, options: IngestOptions) -> str | None:
    name = _format_by_content(source)
    if options.like is not None and options.like.rules == FIRST_RULES and name in _LATER:
        return None
    states_answers = any(roles.folded(field) in ANSWER_FIELDS for field in options.map)
    # Their files are records too, which a user may map as a table.
    return None if name in _READ_TOGETHER and states_answers else name


def _format_by_content(source: Source) -> str | None:
    if helm_folders.is_in_a_run(source.path) or helm_folders.is_summary(source.path):
        return "helm.reader"
    for size in _HEAD_SIZES:
        head = source.head(size)
        if head.startswith(b"PK\x03\x04"):
            return "inspect_ai.log" if _is_inspect_archive(source, head) else None
        if head.startswith(b"PAR1"):
            return "lighteval.reader" if _is_lighteval_details(source) else None
        if _LIST_OF_LOGS.match(head):
            return "inspect_ai.sets"
        if _is_promptfoo_table(head):
            return "promptfoo.table"
        if not (head.lstrip().startswith((b"{", b"[")) and _TELLING_KEY.search(head)):
            return None
        module, undecided = _format_of_json(head)
        if module is None and _holds_replies(head):
            return _API
        if module or not undecided or len(head) < size:
            return module
    return None


def _is_lighteval_details(source: Source) -> bool:
    import pyarrow.parquet as pq

    # The reader of tables says what is wrong with a damaged file.
    with contextlib.suppress(Exception), source.open() as file:
        whole = io.BytesIO(file.read()) if source.gzipped else file
        columns = set(pq.read_schema(whole).names)
        return any(columns.issuperset(names.split()) for names in _LIGHTEVAL_COLUMNS)
    return False


def _is_promptfoo_table(head: bytes) -> bool:
    telling = re.search(rb"(?i:named scores)|\[(?:PASS|FAIL|ERROR)\]", head)
    return bool(telling and _module("promptfoo.table").layout_of(head))


def _holds_replies(head: bytes) -> bool:
    from selpred.ingest.formats.json_stream import json_records
    from selpred.ingest.logs.openai.replies import holds_reply

    with contextlib.suppress(InputError):
        return any(holds_reply(record.value) for record in json_records(io.BytesIO(head), ""))
    return False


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
