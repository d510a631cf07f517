"""`apply`: a policy's decisions on a table, whose other cells stay as they are."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from selpred.apply import features
from selpred.arguments import FilePath
from selpred.errors import InputError, counted, quoted
from selpred.ingest.formats.lines import line_blocks
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, Table
from selpred.ingest.options import IngestOptions
from selpred.policy import LOW_CONFIDENCE, Policy, arrays, load
from selpred.policy.deciding import BIG, CHEAP, Nulls
from selpred.render import documents, files
from selpred.result import Findings, provenance

REASON, ROUTE = "na_reason", "route"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def apply(
    given: FilePath | Policy,
    source: object,
    options: IngestOptions,
    nulls: Nulls | None,
    output: FilePath | None,
    protected: Sequence[Path],
) -> Findings:
    policy = given if isinstance(given, Policy) else load(given, nulls=nulls)
    refuse_nulls = nulls == "last" if nulls else arrays.refuses_nulls(policy)
    if output is not None:
        files.check_target(Path(output), (*files.EXTENSIONS, ".tsv", ".jsonl"))
    with ExitStack() as stack:
        opened, table = features.table_of(source, options, stack)
        rows = table.whole()
        answers = features.read(table, rows, policy, options)
        _check_recorded(table, rows, answers)
        decided = arrays.decided(policy, answers.features.fill_nan(None))
        unknown = answers.answered & decided["threshold"].is_null()
        null = answers.answered & ~unknown & decided["signal"].is_null()
        if null.any() and not refuse_nulls:
            raise InputError(
                f"{_first(table, rows, null)}: the signal {quoted(policy.signal)} is null, on "
                f"{counted(int(null.sum()), 'answer')} in all.",
                "Fill in its features, or refuse such answers with --nulls last.",
            )
        accepted = answers.answered & (decided["signal"] >= decided["threshold"]).fill_null(False)
        refused = answers.answered & ~accepted
        counts = {
            "rows": len(refused),
            "accepted": int(accepted.sum()),
            "refused": int(refused.sum()),
            "abstained": int((~answers.answered).sum()),
            "null_signal": int(null.sum()),
            "uncertified_cohort": int(unknown.sum()),
        }
        parameters = {
            "policy": None if isinstance(given, Policy) else os.fspath(given),
            "source": table.name,
            "signal": policy.signal,
            "guarantee": policy.guarantee,
            "nulls": "last" if refuse_nulls else "error",
            **options.given(),
            "output": output and os.fspath(output),
        }
        digest = hashlib.sha256(decided.fill_null(float("nan")).to_numpy().tobytes()).hexdigest()
        marked = _marked(_as_given(rows, answers), answers.prediction_column, refused)
        if policy.routes:
            if ROUTE in marked:
                raise InputError(
                    f"{table.name} has a column {quoted(ROUTE)}, which would be overwritten.",
                    "Rename it.",
                )
            route = pl.when(accepted).then(pl.lit(policy.routes[CHEAP]))
            marked = marked.with_columns(route.otherwise(pl.lit(policy.routes[BIG])).alias(ROUTE))
        findings = Findings(
            marked,
            counts,
            [*answers.notes, *_notes(policy, counts, answers.prediction_column)],
            provenance("apply", parameters, fingerprint=digest),
            [_conclusion(policy, counts)],
        )
        if output is not None:
            path = Path(output)
            if path.suffix.lower() == ".jsonl" == f".{table.format}" and isinstance(opened, Source):
                refusals = dict(zip(rows.places, refused, strict=True))
                routes = dict(zip(rows.places, marked[ROUTE], strict=True)) if policy.routes else {}
                with files.replacing(path, protected) as partial, partial.open("wb") as file:
                    file.writelines(_patched(opened, refusals, routes, answers.prediction_column))
            else:
                _write(findings, path, protected, was_delimited=table.format in ("csv", "tsv"))
    return findings


def _as_given(rows: Chunk, answers: features.Answers) -> pl.DataFrame:
    """Typed rows with their own nesting and types, which the reader flattens."""
    if rows.original is not None and answers.prediction_column in (None, *rows.original.columns):
        return rows.original
    return rows.frame


def _first(table: Table, rows: Chunk, mask: pl.Series) -> str:
    return table.where(rows.places[int(mask.arg_max() or 0)])


def _check_recorded(table: Table, rows: Chunk, answers: features.Answers) -> None:
    absences = {name: mask for name, mask in rows.absent.items() if name in answers.features}
    absences |= {
        c.name: c.is_nan().fill_null(False) for c in answers.features if c.dtype.is_float()
    }
    for name, absent in absences.items():
        if (lacking := absent & answers.answered).any():
            raise InputError(
                f"{_first(table, rows, lacking)}: the record lacks {quoted(name)}, which the "
                "policy needs.",
                "Add it to every record that has a prediction; null is a recorded null.",
            )


def _marked(frame: pl.DataFrame, prediction: str | None, refused: pl.Series) -> pl.DataFrame:
    earlier = frame[REASON].cast(pl.String) if REASON in frame else None
    reason = pl.when(refused).then(pl.lit(LOW_CONFIDENCE)).otherwise(earlier).alias(REASON)
    if prediction is None:
        return frame.with_columns(reason)
    return frame.with_columns(pl.when(~refused).then(frame[prediction]).alias(prediction), reason)


def _conclusion(policy: Policy, counts: dict[str, int]) -> str:
    accepted = f"{counts['accepted']:,} of {counted(counts['rows'], 'row')}"
    if policy.routes is None:
        return f"Accepted {accepted}, and refused {counts['refused']:,}."
    rest = counts["rows"] - counts["accepted"]
    return (
        f"Kept {accepted} with {policy.routes[CHEAP]}, and sent {rest:,} to {policy.routes[BIG]}."
    )


def _notes(policy: Policy, counts: dict[str, int], prediction: str | None) -> Iterator[str]:
    if prediction is None and not policy.routes:
        yield f"With no prediction column, only {REASON} is set; see --map prediction=COL."
    for key, remark in (
        ("abstained", "had no prediction, and stayed as they were"),
        ("null_signal", "had a null signal, and were refused"),
        ("uncertified_cohort", "had no certified threshold for their cohort, and were refused"),
    ):
        if counts[key] and not policy.routes:
            yield f"{counts[key]:,} of the rows {remark}."
    if where := policy.guarantee.get("where"):
        yield f"The guarantee covers only rows that meet {quoted(where, 200)}; that is not checked."


def _write(
    findings: Findings, path: Path, protected: Sequence[Path], *, was_delimited: bool
) -> None:
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".jsonl"):
        files.write(findings, path, protected)
        return
    with files.replacing(path, protected) as partial, partial.open("wb") as file:
        if suffix == ".jsonl":
            file.writelines(map(_line, documents.as_dict(findings)["rows"]))
            return
        # Cells that were already in a spreadsheet's format pass through unescaped.
        frame = findings.frame if was_delimited else documents.spreadsheet_safe(findings.frame)
        frame.write_csv(file, separator=_SEPARATORS[suffix])


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _patched(
    source: Source, refusals: dict[int, bool], routes: dict[int, str], prediction: str | None
) -> Iterator[bytes]:
    """The source's own records, which keep the nesting and the types that a table would lose."""
    for first, block in line_blocks(source):
        for number, line in enumerate(block.split(b"\n"), start=first):
            if number not in refusals:
                continue
            try:
                record = json.loads(line)
                record.setdefault(REASON, None)
            except (ValueError, AttributeError):
                raise InputError(
                    f"{source.name}, line {number}: this is not exactly one JSON object.",
                    "Fix the line, or write another format.",
                ) from None
            if routes:
                record[ROUTE] = routes[number]
            if refusals[number]:
                record[REASON] = LOW_CONFIDENCE
                if prediction is not None and not _cleared(record, prediction):
                    raise InputError(
                        f"{source.name}, line {number}: {quoted(prediction)} can't be made null.",
                        "Give the prediction a plain key, or write another format.",
                    )
            yield _line(record)


def _cleared(record: dict[str, Any], path: str) -> bool:
    """Set the value at a dotted path to null, and say whether there was one."""
    if path in record:
        record[path] = None
        return True
    return any(
        isinstance(inner, dict)
        and path.startswith(f"{key}.")
        and _cleared(inner, path[len(key) + 1 :])
        for key, inner in record.items()
    )
