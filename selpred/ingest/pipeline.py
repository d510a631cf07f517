"""An import in two steps: `prepare` reads and checks without the store, and `load` writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest import grouping
from selpred.ingest.columns.outcomes import OutcomeTable
from selpred.ingest.formats import inputs
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.grouping import Group
from selpred.ingest.load import loading, summary
from selpred.ingest.load.continuity import StoredReadings
from selpred.ingest.load.staging import StagedRun
from selpred.ingest.logs import detection
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.ingest.shaping import Shaper
from selpred.ingest.spool import Spool
from selpred.model import DEFAULT_DATASET
from selpred.progress import progress_bar
from selpred.result import Findings
from selpred.store import catalog
from selpred.store.connection import Connection
from selpred.threads import behind

# What only a plain table can follow.
_TABLE_OPTIONS = ("run_by", "truth", "verdict", "answers", "compute")


@dataclass(frozen=True)
class Prepared:
    """Valid runs, named and ready to load. Usable until `prepare`'s block ends."""

    runs: list[StagedRun]
    options: IngestOptions
    # The spool went to disk, so the load should bound its memory too.
    large: bool


@contextmanager
def prepare(
    sources: Sequence[object], options: IngestOptions, stored: StoredReadings | None = None
) -> Iterator[Prepared]:
    """Parse, validate and spool paths, "-" and in-memory tables. Raises InputError.

    `stored` has the readings of the runs that they may meet in the store.
    """
    stored = stored or StoredReadings()
    with closing(Spool()) as spool:
        with ExitStack() as stack:
            given = inputs.opened(sources, options, stack)
            files = detection.without_companions(
                [s for s in given if isinstance(s, Source)], options
            )
            kept = set(files)
            given = [entry for entry in given if isinstance(entry, SourceTable) or entry in kept]
            shaper = Shaper(options, stack)
            advance = stack.enter_context(progress_bar("Reading", sum(f.size for f in files)))
            for file in files:
                file.on_read = advance
            runs, groups = [], grouping.grouped(given, options)
            for group in groups:
                prefixed = options.run and (len(groups) > 1 or group.named)
                name = f"{options.run}/{group.stem}" if prefixed else options.run or group.stem
                read = partial(_runs_of, group, name, shaper, spool, stack)
                runs += stored.read(read, options, name)
        _check_names(runs)
        spool.finish()
        yield Prepared(runs, options, spool.on_disk)


def load(
    connection: Connection,
    prepared: Prepared,
    *,
    replace: bool = False,
    append: bool = False,
    dry_run: bool = False,
) -> Findings:
    """Write the runs, inside the caller's transaction. A dry run only reads the store."""
    if append:
        _check_appended_to(connection, prepared)
    given, mode = prepared.options.given(), loading.Mode(replace, append, dry_run)
    loaded = loading.load_runs(connection, prepared.runs, mode, given=given, large=prepared.large)
    parameters = given | vars(mode)
    return summary.findings(prepared.runs, loaded, parameters)


def _check_appended_to(connection: Connection, prepared: Prepared) -> None:
    """Rows that are meant for a stored run must not start new ones beside it."""
    stated, names = prepared.options.run, [run.name for run in prepared.runs]
    known = catalog.run_names(connection)
    if stated in known and set(names).isdisjoint(known):
        raise UsageError(
            f"this would start the runs {listing(names, 3)}, and add nothing to {quoted(stated)}.",
            "Pass --concat for several files, and no --run-by; or choose another --run.",
        )


def _runs_of(
    group: Group, name: str, shaper: Shaper, spool: Spool, stack: ExitStack, options: IngestOptions
) -> list[StagedRun]:
    # Reading changes a table, and a group may be read twice.
    members = [
        detection.with_replies_read(m, options, stack) if isinstance(m, Source) else copy(m)
        for m in group.members
    ]
    group = replace(group, members=members)
    if group.named:
        options = replace(options, run=name)
    readers = [
        detection.reader_for(m, options) if isinstance(m, Source) and not options.records else None
        for m in group.members
    ]
    if any(readers):
        runs = _staged(_logs(group, readers, options), spool)
        if not runs:
            raise InputError(f"{group.name} has no outcomes.", "Check that its run finished.")
    else:
        table, reading = shaper.shaped(group, options)
        runs = OutcomeTable(table, reading).read(lambda batches: _staged(batches, spool))
        for run in runs:
            run.info.shards = table.shards
    for run in runs:
        run.name = _name(run.info, name)
        run.dataset = options.dataset or run.info.dataset or DEFAULT_DATASET
        run.answers = _answers(run, options)
        run.info.manifest = {**run.info.manifest, **options.meta}
        run.check_keys()
    return runs


def _logs(
    group: Group, readers: Sequence[detection.Reader | None], options: IngestOptions
) -> Iterator[Batch]:
    for name in options.given().keys() & _TABLE_OPTIONS:
        raise UsageError(
            f"{group.members[0].name} is a log whose layout is known, so "
            f"--{name.replace('_', '-')} does not apply to it.",
            "Leave the flag out, or import the tables apart from the logs.",
        )
    logs = []
    for member, reader in zip(group.members, readers, strict=True):
        if reader is None or not isinstance(member, Source):
            raise UsageError(
                f"{member.name} is a table, so it can't make one run with logs.",
                "Import the tables apart from the logs.",
            )
        logs.append(reader(member, options))
    return logs[0] if group.keys == [{}] else grouping.merged_logs(group, logs)


def _staged(batches: Iterable[Batch], spool: Spool) -> list[StagedRun]:
    runs: dict[RunInfo, StagedRun] = {}

    def stage(batch: Batch) -> None:
        if batch.run not in runs:
            runs[batch.run] = StagedRun(batch.run, spool)
        runs[batch.run].add(batch)

    behind(stage, iter(batches))
    return sorted(runs.values(), key=lambda run: run.info.is_suite)


def _name(info: RunInfo, whole: str) -> str:
    return info.name or (whole if info.part is None else f"{whole}/{info.part}")


def _answers(run: StagedRun, options: IngestOptions) -> str | None:
    if run.info.judged:
        return options.answers or run.name
    for name in options.given().keys() & {"answers", "verdict"}:
        raise UsageError(
            f"--{name} is for a judge's verdicts, and {run.info.source} has none.",
            "Name their column with --map judge=COLUMN, or pass --kind labels for human labels.",
        )
    return None


def _check_names(runs: list[StagedRun]) -> None:
    seen: dict[str, StagedRun] = {}
    for run in runs:
        first = seen.setdefault(run.name, run)
        if first is not run:
            raise InputError(
                f"{first.info.source} and {run.info.source} would both give a run named "
                f"{quoted(run.name)}.",
                "Import them one at a time, each with its own --run.",
            )
