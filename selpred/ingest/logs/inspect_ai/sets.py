"""An Inspect AI eval set: each log is a run, and so are all the tasks of one model together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from selpred.errors import InputError, listing
from selpred.ingest.formats.json_stream import read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs import detection
from selpred.ingest.logs.inspect_ai import log
from selpred.ingest.logs.suites import Suite
from selpred.ingest.logs.values import as_text, dig, digest, object_at, settings, storable, utc_time
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

# The files that list a folder's logs. Where there are several, the first stands for the set.
_INDEXES = ("eval-set.json", "logs.json", "listing.json")
# Logs that differ in one of these are of different systems.
_SYSTEM = ("model", "model_args", "model_generate_config", "solver", "solver_args")


class _Member(NamedTuple):
    source: Source
    # The `eval` of its header.
    spec: dict[str, Any]
    succeeded: bool


def companions(source: Source) -> list[Path]:
    """The set's logs, and the other files that list them."""
    if source.path is None:
        return []
    later = _INDEXES[_INDEXES.index(source.path.name) + 1 :] if source.path.name in _INDEXES else ()
    logs = [member.source.path for member in _members(source) if member.source.path]
    return [*logs, *map(source.path.with_name, later)]


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    members, notes = _last_attempts(_members(source))
    stem = source.path.resolve().parent.name if source.path else source.stem
    last: RunInfo | None = None
    for part, tasks in _by_system(members).items():
        info = RunInfo(source.name, log.FORMAT, part, dataset="inspect-set", place_unit="sample")
        info.name = None if options.run else storable(f"{stem}/{part}")
        suite, empty = Suite(info), []
        names = Counter(as_text(member.spec.get("task")) for member in tasks.values())
        for task, member in tasks.items():
            with log.opened_run(member.source, options) as (run, batches):
                if not run.statuses:
                    empty.append(member.source.name)
                    continue
                last = run.info
                if not options.run:
                    last.name = member.source.stem
                elif len(members) > 1:
                    last.part = member.source.stem
                if len(tasks) == 1:
                    yield from batches
                    continue
                name = as_text(member.spec.get("task"))
                for batch in suite.including(run, batches, {"task": task}, f"{task}/"):
                    is_variant = batch.run is info and names[name] > 1
                    yield _grouped_by_question(batch, task) if is_variant else batch
        if empty:
            notes.append(f"Left out, as they hold no sample: {listing(empty)}.")
        if suite.members:
            starts = [run.info.manifest["created_at"] for run in suite.members]
            info.manifest = {"task": stem, "created_at": min(filter(None, starts), default=None)}
            suite.reconcile("accuracy", None, ())
            suite.finish(options.run or stem)
    if last is None:
        raise InputError(
            f"{source.name} lists an eval set, but no log beside it holds a sample of that set.",
            "Give the set's whole folder, or the logs themselves.",
        )
    last.notes += notes


def _members(index: Source) -> list[_Member]:
    if index.path is None:
        return []
    set_id = None
    if (stated := index.path.with_name(_INDEXES[0])).is_file():
        with Source(stated).open_utf8() as stream:
            set_id = dig(read_json(stream, str(stated)), "eval_set_id")
    members = []
    for path in sorted(index.path.parent.iterdir()):
        is_log = path.name.removesuffix(".gz").endswith((".eval", ".json")) and path.is_file()
        if not is_log or path.name.startswith(".") or path.name in _INDEXES:
            continue
        source = Source(path)
        if detection.reader_for(source) is log.read:
            header = log.header_of(source)
            spec = object_at(header, "eval")
            if set_id is None or spec.get("eval_set_id") in (None, set_id):
                members.append(_Member(source, spec, dig(header, "status") == "success"))
    return members


def _last_attempts(members: list[_Member]) -> tuple[list[_Member], list[str]]:
    """A retry keeps its task's id, and starts with the samples that were already done."""
    ordered = sorted(members, key=lambda m: (m.succeeded, utc_time(m.spec.get("created")) or ""))
    kept = {as_text(m.spec.get("task_id")) or m.source.name: m for m in ordered}.values()
    earlier = [member.source.name for member in members if member not in kept]
    notes = [f"Left out, as another attempt took their place: {listing(earlier)}."]
    return list(kept), notes if earlier else []


def _by_system(members: list[_Member]) -> dict[str, dict[str, _Member]]:
    """Each system's logs by their task. No name depends on the order in which the logs ran."""
    systems: dict[str, list[_Member]] = {}
    for member in members:
        systems.setdefault(digest([member.spec.get(key) for key in _SYSTEM]), []).append(member)
    models = Counter(as_text(own[0].spec.get("model")) for own in systems.values())
    named = {}
    for key, own in systems.items():
        model = as_text(own[0].spec.get("model"))
        named[storable(f"{model}" if models[model] == 1 else f"{model}_{key[:6]}")] = _by_task(own)
    return dict(sorted(named.items()))


def _by_task(members: list[_Member]) -> dict[str, _Member]:
    """A task that was run in several ways is named with its arguments."""

    def labels(member: _Member) -> list[str]:
        task, arguments = member.spec.get("task"), member.spec.get("task_args")
        words = ",".join(f"{key}={value}" for key, value in settings(arguments).items())
        marks = (words, digest(arguments)[:6], member.source.stem)
        return [storable(name) for name in (f"{task}", *(f"{task}({mark})" for mark in marks))]

    options = [labels(member) for member in members]
    taken = Counter(name for names in options for name in set(names))
    chosen = [next((name for name in names if taken[name] == 1), names[-1]) for names in options]
    return dict(sorted(zip(chosen, members, strict=True), key=lambda entry: entry[0]))


def _grouped_by_question(batch: Batch, task: str) -> Batch:
    """Variants of one task may ask the same questions, which are then not independent."""
    if "question" not in batch.fields:
        return batch
    same = pl.col("item").str.strip_prefix(f"{task}/") + "/" + pl.col("question")
    return replace(batch, fields=batch.fields.with_columns(pl.col("group").fill_null(same)))
