"""promptfoo's CSV export: a row for each test, and columns for each prompt and provider.

An older export has one cell such as "[PASS] (1.00, exact: 1.00) text". A newer one has the text,
and then the columns Status, Score and Named Scores.
"""

from __future__ import annotations

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from selpred.errors import InputError, counted, quoted
from selpred.ingest import limits
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.promptfoo import log
from selpred.ingest.logs.promptfoo.results import FAILED_ASSERTION, PROVIDER_ERROR
from selpred.ingest.logs.values import digest
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch

# A title or a "sep=" line may have been put above the header.
_HEAD_ROWS = 12
_PROMPT = re.compile(r"\[(.+?)\]\s(.*)", re.DOTALL)
_VERDICT_COLUMNS = ["status", "score", "named scores"]
_OWN_COLUMN = re.compile(r"status|score|named scores|metric: .*|grader reason|comment")
_CELL = re.compile(
    r"\[(PASS|FAIL|ERROR)\](?:\s\((-?[\d.]+|undefined|NaN)(,\s.*?: [-\w.]+)?\))?(?:\s|\Z)"
)
_NAMED = re.compile(r",\s(.+?): (-?[\d.]+)")
_FORMULA_GUARD = re.compile(r"\A'(?=\s*[-+=@])")
_REASON = re.compile(r"(?:^|\n)\s*(?:Pass|Fail) Reason: ")
_BEFORE_OUTPUT = re.compile(r"\s---\s")
_FAILURES = {"PASS": 0, "FAIL": FAILED_ASSERTION, "ERROR": PROVIDER_ERROR}


class Layout(NamedTuple):
    separator: str
    # How many rows come before the first test's.
    skipped: int
    header: list[str]
    # The columns that hold an output, each with the further columns that are about it.
    outputs: dict[int, dict[str, int]]

    @property
    def inputs(self) -> list[int]:
        """The vars. Those after the outputs are metadata, unless the columns have been moved."""
        taken = {*self.outputs, *(n for own in self.outputs.values() for n in own.values())}
        others = [n for n, name in enumerate(self.header) if name and n not in taken]
        inputs = [n for n in others if n < min(self.outputs)] or others
        return [n for n in inputs if (n, self.header[n]) != (0, "Description")]


def layout_of(head: bytes) -> Layout | None:
    """None if this is not the start of an export."""
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(head.decode(errors="replace"), ""), delimiter=separator)
        rows: list[list[str]] = []
        with contextlib.suppress(csv.Error):
            rows.extend(islice(reader, _HEAD_ROWS))
        for n, cells in enumerate(rows):
            header = [name.strip() for name in cells]
            if outputs := _outputs(header, next(filter(any, rows[n + 1 :]), []), is_top=not n):
                return Layout(separator, n + 1, header, outputs)
    return None


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    return log.read_results(source, options, _results(source), {}, "line")


def _outputs(header: list[str], first: list[str], *, is_top: bool) -> dict[int, dict[str, int]]:
    names = [" ".join(name.lower().split()) for name in header]
    columns = [n for n in range(len(names)) if names[n + 1 : n + 4] == _VERDICT_COLUMNS]
    labelled = [n for n, name in enumerate(header) if _PROMPT.match(name) and not _CELL.match(name)]
    cells = (_CELL.match(first[n].lstrip()) for n in labelled if n < len(first))
    # Lower down, only a score tells a verdict from a table's own text, such as "[ERROR] timeout".
    if not columns and any(cell and (is_top or cell[2]) for cell in cells):
        columns = labelled
    following = {n: range(n + 1, len(names)) for n in columns}
    return {
        column: {names[n]: n for n in takewhile(lambda n: _OWN_COLUMN.fullmatch(names[n]), after)}
        for column, after in following.items()
    }


def _results(source: Source) -> Iterator[tuple[int, Any]]:
    layout = layout_of(source.head(limits.MIB))
    if layout is None:
        raise _damaged(source.name, "its header can't be read")
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    with io.TextIOWrapper(source.open_utf8(), "utf-8", newline="") as text:
        reader = csv.reader(text, delimiter=layout.separator, strict=True)
        line, position = 1, 0
        try:
            for number, cells in enumerate(reader):
                if number >= layout.skipped and any(cell.strip() for cell in cells):
                    for result in _in_row(layout, cells, f"{source.name}, line {line:,}"):
                        yield line, result | {"testIdx": position}
                    position += 1
                line = reader.line_num + 1
        except csv.Error as error:
            raise _damaged(f"{source.name}, line {line:,}", f"this is not CSV ({error})") from None


def _in_row(layout: Layout, cells: list[str], place: str) -> Iterator[dict[str, Any]]:
    header = layout.header
    if len(cells) < len(header) or any(cells[len(header) :]):
        raise _damaged(place, f"the row has {counted(len(cells), 'cell')}, not {len(header):,}")
    cells = [_FORMULA_GUARD.sub("", cell.replace("\r\n", "\n")) for cell in cells]
    inputs = {header[n]: cells[n] for n in layout.inputs if cells[n]}
    for index, (column, further) in enumerate(layout.outputs.items()):
        cell, own = cells[column], {name: cells[n] for name, n in further.items()}
        if not (cell.strip() or own.get("status")):
            continue
        verdict = _from_columns(cell, own) if "named scores" in own else _from_cell(cell)
        status, score, named, output, reason = verdict
        if status not in _FAILURES:
            raise _damaged(place, f"{quoted(header[column])} has no PASS, FAIL or ERROR")
        reason = own.get("grader reason") or reason
        prompt = _PROMPT.match(header[column])
        yield {
            "promptIdx": index,
            "promptId": digest(prompt[2] if prompt else header[column]),
            "provider": {"id": prompt and prompt[1]},
            "testCase": {
                "vars": inputs,
                "description": cells[0] if header[0] == "Description" else None,
                "assert": [] if reason.strip() == "No assertions" else [{}],
            },
            "response": {"output": output},
            "success": status == "PASS",
            "score": score,
            "namedScores": named,
            "failureReason": _FAILURES[status],
            "gradingResult": {"pass": status == "PASS", "reason": reason},
        }


# The status, the score, the named scores, the output and the grader's reason.
_Verdict = tuple[str | None, str | None, Any, str | None, str]


def _from_columns(output: str, own: dict[str, str]) -> _Verdict:
    named = None
    with contextlib.suppress(ValueError, RecursionError):
        named = json.loads(own["named scores"])
    # A spreadsheet may have saved the score with a decimal comma.
    return own["status"].strip(), own["score"].replace(",", "."), named, output, ""


def _from_cell(cell: str) -> _Verdict:
    if not (match := _CELL.match(cell := cell.strip())):
        return None, None, None, None, ""
    output, *reason = _REASON.split(cell[match.end() :], maxsplit=1)
    if match[1] != "PASS":
        # The reasons for the failure come first.
        output = _BEFORE_OUTPUT.split(output)[-1]
    score = None if match[2] == "undefined" else match[2]
    return match[1], score, dict(_NAMED.findall(match[3] or "")), output.strip(), "".join(reason)


def _damaged(place: str, cause: str) -> InputError:
    return InputError(f"{place}: {cause}.", "Export the results again, best as JSON.")
