"""API output as a table with a row per reply.

It has no score of its own, so its answers meet their truths as those of any table do, and every
flag for tables applies.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import polars as pl

from selpred.errors import counted, listing
from selpred.ingest import fields
from selpred.ingest.formats.json_columns import as_chunk
from selpred.ingest.formats.json_stream import Element, json_records
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable
from selpred.ingest.logs.grades import limit_hit, why_no_reply
from selpred.ingest.logs.keys import Keys
from selpred.ingest.logs.openai import replies
from selpred.ingest.logs.openai.replies import Reply
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.values import (
    as_count,
    as_text,
    dig,
    record_at,
    settings,
    strict_json,
    utc_time,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import RunInfo
from selpred.ingest.spool import Spool
from selpred.notes import Note
from selpred.roles import folded

FORMAT = "openai"

_RECORDS_AT_ONCE = 2_000
_PREDICTION = "answer of the reply"
_SETTINGS = ("temperature", "top_p", "max_output_tokens", "reasoning", "seed", "service_tier")
_FIELD_OF = {name: field.name for name, field in fields.names_of(fields.OUTCOME_FIELDS).items()}
# More replies with no answer than this share, and it is the search for them that has failed.
_MOST_UNREAD = 0.05
_EXTRACT = r"""--compute "prediction=regexp_extract(output, '(\w+)\W*$', 1)" """.strip()


@contextmanager
def table(source: Source, options: IngestOptions) -> Iterator[SourceTable]:
    """The file is parsed once, and each pass over the table reads it from a spool."""
    plain = IngestOptions(confidence_pattern=options.confidence_pattern)
    with Collector(Keys(source.name, plain, TEXTS)) as collector, closing(Spool()) as spool:
        log = LogRun(collector, RunInfo(source.name, FORMAT), plain)
        reader = _Replies(source, options, log, spool)
        with source.open_utf8() as stream:
            elements = json_records(stream, source.name)
            while reader.add(islice(elements, _RECORDS_AT_ONCE)):
                # So that none of the log's batches spans two chunks.
                collector.flush()
        collector.finish()
        reader.finish()
        yield reader.table


class _Replies:
    def __init__(self, source: Source, options: IngestOptions, log: LogRun, spool: Spool) -> None:
        self.table = SourceTable(source.name, source.stem, "jsonl", self._chunks)
        self._options, self._log, self._spool = options, log, spool
        flags = (*options.map.values(), options.tag, options.run_by, options.measure, options.drop)
        typed = " ".join(chain(*flags, options.compute.values()))
        self._words = dict.fromkeys(re.findall(r"[\w.]+", typed))
        self._stated = {_FIELD_OF.get(folded(name)) for name in (*options.map, *options.compute)}
        self._heights: list[int] = []
        self._models: Counter[str] = Counter()
        # Replies in which no answer was found.
        self._unread = 0
        self._predicts = True
        self._repeats = False

    def add(self, elements: Iterator[Element]) -> bool:
        """Spool some records as a chunk. False once there are no more."""
        rows, places = [], []
        for _, line, value in elements:
            place = self.table.where(line)
            record = replies.parsed(record_at(value, place, "the record"), place)
            self._describe(record)
            own = record.own | self._named(value, record)
            for reply in record.replies:
                rows.append(self._row(reply, record, own, line))
                places.append(line)
        if rows:
            chunk, number = as_chunk(self.table, rows, places), len(self._heights)
            self._spool.add(("own", number), chunk.frame)
            self._spool.add(("absent", number), pl.DataFrame(dict(chunk.absent)))
            self._spool.add(("places", number), chunk.places.to_frame())
            self._heights.append(len(rows))
        return bool(rows)

    def _named(self, whole: dict[str, Any], record: replies.Record) -> dict[str, Any]:
        """The response's keys that a flag names. Unasked, an HTTP status would be a signal."""
        paths = (path.split(".") for path in self._words)
        found = ((".".join(p), dig(whole, *p)) for p in paths if p[0] not in record.own)
        return {path: v for path, v in found if v is not None and not isinstance(v, dict | list)}

    def _row(
        self, reply: Reply, record: replies.Record, own: dict[str, Any], line: int
    ) -> dict[str, Any]:
        given = {_FIELD_OF.get(folded(key)): value for key, value in own.items()}
        theirs = self._stated | given.keys()
        answer = as_text(given.get("prediction")) or replies.short_answer(reply.text)
        ours = theirs.isdisjoint(fields.ANSWER_FIELDS)
        cut_off = limit_hit(reply.ending)
        if reason := why_no_reply(reply.text, reply.ending, refused=reply.refused):
            # Where it earned credit, to refuse was the right answer.
            reason = None if given.get("correct") in (1, "true", "True") else reason
        elif ours and answer is None and not reply.error:
            reason = "invalid_response_format"
            self._unread += not cut_off
        # A script may have kept the grade of a reply and not the reply.
        failed = reply.error and not (
            reply.error == replies.NO_RESPONSE and given.get("correct") in (0, 1)
        )
        status = "error" if failed else "abstained" if reason else "answered"
        row = {"status": None, "repeat": reply.repeat} | own
        if status != "answered":
            row["status"] = status
        elif "prediction" not in theirs:
            row[_PREDICTION] = answer
            # Beside a grade, a null prediction would turn a long reply into an abstention.
            self._predicts &= answer is not None
        self._predicts &= "prediction" not in theirs
        if self._options.keep_text or "output" in self._words:
            row["output"] = own["output"] if isinstance(own.get("output"), str) else reply.text
        if self._options.keep_text and failed:
            row["error"] = reply.error
        self._repeats |= reply.repeat > 0 or "repeat" in own
        item = as_text(own.get("custom_id", given.get("item"))) or f"line {line}"
        repeat = as_count(given.get("repeat")) or reply.repeat
        # A confidence of the user's own keeps its name.
        taken = {"confidence": None} if "confidence" in {*own, *self._options.map} else {}
        self._log.add(
            Outcome(item, status, line, repeat, prediction=answer, extras=taken),
            {"output": reply.text},
            reply.logprobs,
            reason=reason,
            cut_off=cut_off,
            measures=_per_reply(replies.measures(record.body), len(record.replies)),
        )
        return row

    def _describe(self, record: replies.Record) -> None:
        body = record.body
        self.table.in_order &= "custom_id" not in record.own
        if isinstance(model := body.get("model"), str) and "model" not in record.own:
            if not self._models:
                self.table.manifest |= strict_json(
                    {
                        "created_at": utc_time(body.get("created", body.get("created_at"))),
                        "system_fingerprint": body.get("system_fingerprint"),
                        "config": settings({k: body[k] for k in _SETTINGS if k in body}),
                    }
                )
            self._models[model] += 1

    def finish(self) -> None:
        log, notes = self._log, self.table.notes
        if len(self._models) == 1:
            self.table.manifest["model"] = strict_json(next(iter(self._models)))
        elif self._models and not self._options.run_by:
            notes["models"] = f"{self.table.name} has several models: {listing(self._models)}."
        if self._unread > _MOST_UNREAD * log.statuses.total():
            notes["unread"] = Note(
                "near_misses",
                f"{self.table.name}: {counted(self._unread, 'output')} with no short "
                f"answer, alone or after 'Answer:', count as abstained. Say where the answer is, "
                f"as with {_EXTRACT} for the last word.",
            )
        batches = log.batches(self._options.run or self.table.stem, ())
        for number, height in enumerate(self._heights):
            parts: list[pl.DataFrame] = []
            while sum(part.height for part in parts) < height:
                batch = next(batches)
                columns = [*batch.signals.fill_nan(None), *batch.tags]
                parts.append(pl.DataFrame([batch.fields["place"], *columns]))
            self._spool.add(("made", number), pl.concat(parts).drop("place"))
        notes |= {note: note for note in log.info.notes}

    def _chunks(self, table: SourceTable) -> Iterator[Chunk]:
        table.format, table.manifest = FORMAT, self.table.manifest
        for number in range(len(self._heights)):
            own, made, absent, places = (
                next(self._spool.frames((part, number)), pl.DataFrame())
                for part in ("own", "made", "absent", "places")
            )
            columns = {column.name: column for column in own}
            prediction = columns.pop(_PREDICTION, None)
            if self._predicts:
                nothing = pl.repeat(None, own.height, dtype=pl.String, eager=True)
                columns["prediction"] = nothing if prediction is None else prediction
            if not self._repeats:
                del columns["repeat"]
            for column in made:
                if column.name not in columns and column.name not in self._options.map:
                    columns[column.name] = column
            lacking = {mask.name: mask for mask in absent if mask.name in columns}
            yield Chunk(pl.DataFrame(columns), places.to_series(), lacking)


def _per_reply(measures: dict[str, Any], count: int) -> dict[str, Any]:
    """A response's usage is shared among its choices, so that the rows add up to it."""
    if count == 1:
        return measures
    return {name: n / count for name, n in measures.items() if isinstance(n, int | float)}
