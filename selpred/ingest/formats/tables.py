"""Which reader a table needs. The content decides; the extension only settles doubts."""

from __future__ import annotations

import json
import re

from selpred.errors import InputError
from selpred.ingest.formats import arrays, columnar
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.options import IngestOptions

_HEAD_BYTES = 1 << 16
# Enough for the name of a zip archive's first member.
_MAGIC_BYTES = 512
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_START = re.compile(rb'\{\s*["}]|\[\s*([-\d"{\[\]]|true|false|null|NaN)')


def table_of(source: Source, options: IngestOptions) -> SourceTable:
    with source.open() as stream:
        magic = stream.read(_MAGIC_BYTES)
    if magic.startswith(b"PAR1"):
        return columnar.parquet_table(source)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return columnar.arrow_table(source)
    if magic.startswith(b"\x93NUMPY"):
        return arrays.npy_table(source)
    if re.match(rb"\x80[\x02-\x05]", magic):
        raise arrays.pickled(source.name)
    if magic.startswith(b"PK\x03\x04"):
        if magic[30 : 30 + int.from_bytes(magic[26:28], "little")].endswith(b".npy"):
            return arrays.npz_table(source)
        from selpred.ingest.formats.workbook import workbook_table

        return workbook_table(source, options)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{source.name} is an old .xls workbook, or one with a password.",
            "Save it as xlsx without a password, or as CSV.",
        )
    head = source.head(_HEAD_BYTES).lstrip()
    if not head and source.size < _HEAD_BYTES:
        raise InputError(f"{source.name} is empty.", "Check that its export finished.")
    named_json = source.suffix in (".json", *_LINES_SUFFIXES)
    if not (_JSON_START.match(head) or (named_json and head.startswith((b"{", b"[", b"/", b"`")))):
        from selpred.ingest.formats.delimited import delimited_table

        return delimited_table(source, options)
    from selpred.ingest.formats import json_documents, json_records

    if options.records is None and _is_json_lines(head, source.suffix):
        return json_records.json_lines_table(source)
    return json_documents.json_document_table(source, options)


def _is_json_lines(head: bytes, suffix: str) -> bool:
    first, *more = head.splitlines() or [b""]
    if not b"".join(more).strip():
        return suffix in _LINES_SUFFIXES and first.startswith(b"{")
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return suffix in _LINES_SUFFIXES and not first.startswith(b"[")
    return True
