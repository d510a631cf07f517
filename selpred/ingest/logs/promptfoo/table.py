"""promptfoo's CSV export: a row for each test, and columns for each prompt and provider.

An older export has one cell such as "[PASS] (1.00, exact: 1.00) text". A newer one has the text,
and then the columns Status, Score and Named Scores.
"""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from selpred.errors import InputError, counted, quoted
from selpred.ingest import limits
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.promptfoo import log
from selpred.ingest.logs.promptfoo.results import FAILED_ASSERTION, PROVIDER_ERROR
from selpred.ingest.logs.values import digest
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch

_PROMPT = re.compile(r"\[(.+?)\] (.*)", re.DOTALL)
_OWN_COLUMN = re.compile(r"Status|Score|Named Scores|Metric: .*|Grader Reason|Comment", re.DOTALL)
_CELL = re.compile(
    r"\[(PASS|FAIL|ERROR)\](?: \((-?[\d.]+|undefined|NaN)((?:, .+?: [-\w.]+?)*)\))?(?:\s|\Z)"
)
_NAMED = re.compile(r", (.+?): (-?[\d.]+)")
_REASON = re.compile(r"(?:^|\n)\s*(?:Pass|Fail) Reason: ")
_BEFORE_OUTPUT = re.compile(r"\s---\s")
_FAILURES = {"PASS": 0, "FAIL": FAILED_ASSERTION, "ERROR": PROVIDER_ERROR}


def separator_of(head: str) -> str | None:
    """The separator with which this text is the start of an export, or None if it is not one."""
    for separator in ",;\t":
        try:
            rows = filter(None, csv.reader(io.StringIO(head), delimiter=separator))
            header, first = next(rows, []), next(rows, [])
        except csv.Error:
            continue
        if _prompt_columns(header, first):
            return separator
    return None


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    return log.read_results(source, options, _results(source), {}, "line")


def _prompt_columns(header: list[str], first: list[str]) -> list[int]:
    """Those that hold an output."""
    names = [name.strip() for name in header]
    new = [
        n for n in range(len(names)) if names[n + 1 : n + 4] == ["Status", "Score", "Named Scores"]
    ]
    labelled = [n for n, name in enumerate(names) if _PROMPT.match(name)]
    graded = [n for n in labelled if n < len(first) and _CELL.match(first[n].lstrip())]
    return new or (labelled if graded else [])


def _results(source: Source) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    separator = separator_of(source.head(limits.MIB).decode(errors="replace")) or ","
    with io.TextIOWrapper(source.open_utf8(), "utf-8", newline="") as text:
        reader = csv.reader(text, delimiter=separator, strict=True)
        header: list[str] = []
        outputs: list[int] = []
        end = position = 0
        try:
            for cells in reader:
                line, end = end + 1, reader.line_num
                if not header:
                    header = [name.strip() for name in cells]
                elif any(cell.strip() for cell in cells):
                    outputs = outputs or _prompt_columns(header, cells)
                    place = f"{source.name}, line {line:,}"
                    for result in _in_row(header, outputs, cells, place):
                        yield line, result | {"testIdx": position}
                    position += 1
        except csv.Error as error:
            raise _damaged(
                f"{source.name}, line {end + 1:,}", f"the CSV breaks off ({error})"
            ) from None


def _in_row(
    header: list[str], outputs: list[int], cells: list[str], place: str
) -> Iterator[dict[str, Any]]:
    if len(cells) < len(header) or any(cells[len(header) :]) or not outputs:
        raise _damaged(place, f"the row has {counted(len(cells), 'cell')}, not {len(header):,}")
    cells = [re.sub(r"\A'(?=\s*[-+=@])", "", cell.replace("\r\n", "\n")) for cell in cells]
    inputs = {name: cell for name, cell in zip(header[: outputs[0]], cells, strict=False) if cell}
    description = inputs.pop("Description", None) if header[0] == "Description" else None
    for index, column in enumerate(outputs):
        own = {}
        for name, cell in zip(header[column + 1 :], cells[column + 1 :], strict=False):
            if not _OWN_COLUMN.fullmatch(name):
                break
            own[name] = cell
        if not (cells[column].strip() or own.get("Status")):
            continue
        verdict = (
            _from_columns(cells[column], own) if "Status" in own else _from_cell(cells[column])
        )
        status, score, named, output, reason = verdict
        if status not in _FAILURES:
            raise _damaged(place, f"{quoted(header[column])} has no PASS, FAIL or ERROR")
        reason = own.get("Grader Reason") or reason
        prompt = _PROMPT.match(header[column])
        yield {
            "promptIdx": index,
            "promptId": digest(prompt[2] if prompt else header[column]),
            "provider": {"id": prompt and prompt[1]},
            "testCase": {
                "vars": inputs,
                "description": description,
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
    try:
        named = json.loads(own["Named Scores"] or "{}")
    except (ValueError, RecursionError):
        named = {name.removeprefix("Metric: "): v for name, v in own.items() if ": " in name}
    return own["Status"].strip(), own["Score"], named, output, ""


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
