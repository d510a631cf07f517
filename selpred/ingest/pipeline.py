"""An import in two steps: `prepare` reads and checks without the store, and `load` writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest.columns.observations import Observations
from selpred.ingest.columns.outcomes import OutcomeTable
from selpred.ingest.columns.truth import Truth
from selpred.ingest.formats import inputs
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Table
from selpred.ingest.load import loading, summary
from selpred.ingest.load.staging import StagedRun
from selpred.ingest.logs import detection
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.ingest.spool import Spool
from selpred.model import DEFAULT_DATASET
from selpred.progress import progress_bar
from selpred.result import Findings
from selpred.store import catalog
from selpred.store.connection import Connection
from selpred.threads import behind, prefetch

# What only a plain table can follow.
_TABLE_OPTIONS = ("run_by", "truth", "verdict", "answers")


@dataclass(frozen=True)
class Prepared:
    """Valid runs, named and ready to load. Usable until `prepare`'s block ends."""

    runs: list[StagedRun]
    options: IngestOptions
    # The spool went to disk, so the load should bound its memory too.
    large: bool


@contextmanager
def prepare(sources: Sequence[object], options: IngestOptions) -> Iterator[Prepared]:
    """Parse, validate and spool paths, "-" and in-memory tables. Raises InputError."""
    with closing(Spool()) as spool:
        with ExitStack() as stack:
            given = inputs.opened(sources, options, stack)
            files = detection.without_companions(
                [s for s in given if isinstance(s, Source)], options
            )
            given = [entry for entry in given if isinstance(entry, Table) or entry in files]
            truth = _truth(options, stack)
            advance = stack.enter_context(progress_bar("Reading", sum(f.size for f in files)))
            runs = []
            for entry in given:
                if isinstance(entry, Source):
                    entry.on_read = advance
                    entry = detection.with_replies_read(entry, options, stack)
                staged = _read(entry, options, truth, spool)
                for run in staged:
                    run.name = _name(run.info, entry.stem, options.run, len(given) > 1)
                    run.dataset = options.dataset or run.info.dataset or DEFAULT_DATASET
                    run.answers = _answers(run, options)
                    run.check_keys()
                runs += staged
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
            "Append one file at a time, without --run-by; or choose another --run.",
        )


def _truth(options: IngestOptions, stack: ExitStack) -> Truth | Observations | None:
    if options.truth is None:
        return None
    plain = replace(options, sheet=None, records=None, separator=None)
    given = inputs.opened([options.truth], plain, stack)
    if len(given) > 1:
        raise UsageError(f"--truth takes one file, but {options.truth} is {len(given)}.")
    table = inputs.as_table(given[0], plain)
    if isinstance(given[0], Table):
        table.name = "the truth table"
    return Observations.of(table, options) or Truth(table, options)


def _read(
    given: inputs.Input, options: IngestOptions, truth: Truth | Observations | None, spool: Spool
) -> list[StagedRun]:
    if isinstance(given, Source) and options.records is None:
        reader = detection.reader_for(given, options)
        if reader is not None:
            for name in options.given().keys() & _TABLE_OPTIONS:
                raise UsageError(
                    f"{given.name} is a log whose layout is known, so --{name.replace('_', '-')} "
                    "does not apply to it.",
                    "Leave the flag out, or import the tables apart from the logs.",
                )
            runs = _staged(reader(given, options), spool)
            if not runs:
                raise InputError(f"{given.name} has no outcomes.", "Check that its run finished.")
            return runs
    plain = inputs.as_table(given, options)
    read = plain.read
    plain.read = lambda table: prefetch(read(table))
    table = truth.joined(plain) if truth else plain
    return OutcomeTable(table, options).read(lambda batches: _staged(batches, spool))


def _staged(batches: Iterable[Batch], spool: Spool) -> list[StagedRun]:
    runs: dict[RunInfo, StagedRun] = {}

    def stage(batch: Batch) -> None:
        if batch.run not in runs:
            runs[batch.run] = StagedRun(batch.run, spool)
        runs[batch.run].add(batch)

    behind(stage, iter(batches))
    return sorted(runs.values(), key=lambda run: run.info.is_suite)


def _name(info: RunInfo, stem: str, stated: str | None, several_files: bool) -> str:
    if info.name is not None:
        return info.name
    whole = f"{stated}/{stem}" if stated and several_files else stated or stem
    return whole if info.part is None else f"{whole}/{info.part}"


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
