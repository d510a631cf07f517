"""`apply`: a policy's decisions on a table, whose other cells stay as they are."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import polars as pl

from selpred.apply import features, writing
from selpred.apply.writing import REASON, ROUTE
from selpred.arguments import FilePath
from selpred.errors import InputError, counted, quoted
from selpred.ingest.cells.text import where
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable
from selpred.ingest.options import IngestOptions
from selpred.ingest.spool import Spool
from selpred.policy import LOW_CONFIDENCE, Policy, arrays, load
from selpred.policy.deciding import BIG, CHEAP, Nulls
from selpred.progress import progress_bar
from selpred.render import files
from selpred.result import Findings, provenance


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
        spool = stack.enter_context(closing(Spool(in_memory=not isinstance(opened, Source))))
        with progress_bar("Deciding", opened.size if isinstance(opened, Source) else None) as bar:
            chunks = features.uniform_chunks(table)
            if isinstance(opened, Source):
                opened.on_read = bar
            done, notes = _decided(table, chunks, policy, options, spool)
        counts = done.counts
        if done.first_null and not refuse_nulls:
            raise InputError(
                f"{done.first_null}: the signal {quoted(policy.signal)} is null, on "
                f"{counted(counts['null_signal'], 'answer')} in all.",
                "Fill in its features, or refuse such answers with --nulls last.",
            )
        parameters = {
            "policy": None if isinstance(given, Policy) else os.fspath(given),
            "source": table.name,
            "signal": policy.signal,
            "guarantee": policy.guarantee,
            "nulls": "last" if refuse_nulls else "error",
            **options.given(),
            "output": output and os.fspath(output),
        }
        findings = Findings(
            spool.whole((done, "rows")),
            counts,
            [*notes, *_notes(policy, counts, done.prediction)],
            provenance("apply", parameters, fingerprint=done.digest.hexdigest()),
            [_conclusion(policy, counts)],
        )
        if output is None:
            return findings
        path = Path(output)
        if path.suffix.lower() == ".jsonl" == f".{table.format}" and isinstance(opened, Source):
            marks = spool.frames((done, "marks"))
            writing.write_records(opened, marks, done.prediction, path, protected)
        else:
            parts, was_delimited = spool.frames((done, "rows")), table.format in ("csv", "tsv")
            writing.write_rows(findings, parts, path, protected, was_delimited=was_delimited)
    return findings


def _decided(
    table: SourceTable,
    chunks: Callable[[], Iterator[Chunk]],
    policy: Policy,
    options: IngestOptions,
    spool: Spool,
) -> tuple[_Pass, list[str]]:
    """The last pass over the table, and the notes of its reading."""
    reader = features.FeatureReader(table, next(chunks()), policy, options)

    def one_pass() -> _Pass:
        this = _Pass(table, policy, spool)
        for rows in chunks():
            this.add(rows, reader.read(rows))
        reader.settle()
        return this

    return reader.reading.settled(one_pass), reader.reading.notes()


class _Pass:
    """One reading of a table. Its decided rows wait in the spool, under itself as their key."""

    def __init__(self, table: SourceTable, policy: Policy, spool: Spool) -> None:
        self._table, self._policy, self._spool = table, policy, spool
        self.counts: dict[str, int] = {}
        self.digest = hashlib.sha256()
        self.first_null: str | None = None
        self.prediction: str | None = None

    def add(self, rows: Chunk, answers: features.NewAnswers) -> None:
        _check_recorded(self._table, rows, answers)
        decided = arrays.decided(self._policy, answers.features.fill_nan(None))
        self.digest.update(decided.fill_null(float("nan")).to_numpy().tobytes())
        unknown = answers.answered & decided["threshold"].is_null()
        null = answers.answered & ~unknown & decided["signal"].is_null()
        if self.first_null is None and null.any():
            self.first_null = _first(self._table, rows, null)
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
        self.counts = {key: self.counts.get(key, 0) + count for key, count in counts.items()}
        self.prediction = answers.prediction_column
        marked = _marked(_as_given(rows, answers), self.prediction, refused)
        route = pl.Series(dtype=pl.String).clear(len(refused))
        if routes := self._policy.routes:
            if ROUTE in marked:
                raise InputError(
                    f"{self._table.name} has a column {quoted(ROUTE)}, which would be overwritten.",
                    "Rename it.",
                )
            route = where(accepted, routes[CHEAP], routes[BIG])
            marked = marked.with_columns(route.alias(ROUTE))
        self._spool.add((self, "rows"), marked)
        if self._table.format == "jsonl":
            marks = pl.DataFrame({"place": rows.places, "refused": refused, "route": route})
            self._spool.add((self, "marks"), marks)


def _as_given(rows: Chunk, answers: features.NewAnswers) -> pl.DataFrame:
    """Typed rows with their own nesting and types, which the reader flattens."""
    if rows.original is not None and answers.prediction_column in (None, *rows.original.columns):
        return rows.original
    return rows.frame


def _first(table: SourceTable, rows: Chunk, mask: pl.Series) -> str:
    return table.where(rows.places[int(mask.arg_max() or 0)])


def _check_recorded(table: SourceTable, rows: Chunk, answers: features.NewAnswers) -> None:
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
    if test := policy.guarantee.get("where"):
        yield f"The guarantee covers only rows that meet {quoted(test, 200)}; that is not checked."
