"""Deciding what becomes of each staged run (added, replaced, appended to), and doing it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.load import appending, continuity, diff, provenance, writing
from selpred.ingest.load.appending import Continuation
from selpred.ingest.load.items import set_items, would_change
from selpred.ingest.load.judged import check_answers, settle_labels, split_by_hash, stored_statuses
from selpred.ingest.load.staging import StagedRun
from selpred.model import ADDED, REPLACED, UNCHANGED, Run
from selpred.notes import Note
from selpred.store import catalog, items
from selpred.store.connection import Connection
from selpred.store.records import metadata, saved, truths
from selpred.store.signals import derived

APPENDED, LABELLED = "appended", "labelled"

_MEMORY_LIMIT = "144MB"


@dataclass(frozen=True)
class Mode:
    """What to do with a run whose name the store has."""

    replace: bool = False
    append: bool = False
    dry_run: bool = False


@dataclass
class Loaded:
    """What became of each run, by name, and what the user should know."""

    actions: dict[str, str] = field(default_factory=dict)
    # Under --append, the rows that stored runs gained.
    appended: int = 0
    # And those that gained a truth or a grade.
    filled: int = 0
    # The runs that stay as an earlier release read them.
    kept: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)


def load_runs(
    connection: Connection,
    runs: Sequence[StagedRun],
    mode: Mode,
    *,
    given: Mapping[str, Any],
    large: bool,
) -> Loaded:
    """`given` has the options that the user set; a `large` load bounds its memory."""
    loaded = Loaded()
    stored = {run.name: run for run in catalog.all_runs(connection)}
    bounded = large and not mode.dry_run and connection.path is not None
    # Matching the rows of an append one by one takes more memory than the bound allows.
    with _bounded_memory(connection, bounded and not mode.append):
        runs = [
            _decided(connection, run, stored.get(run.name), mode, given, loaded) for run in runs
        ]
    runs = [run for run in runs if run.name not in loaded.kept]
    with _bounded_memory(connection, bounded):
        datasets = _dataset_ids(connection, runs, mode.dry_run)
        for name, dataset_id in datasets.items():
            members = [run for run in runs if run.dataset == name]
            _set_items(connection, dataset_id, members, mode, loaded)
        written = [run for run in runs if loaded.actions[run.name] != UNCHANGED]
        replaced = [stored[run.name] for run in runs if loaded.actions[run.name] == REPLACED]
        loaded.notes += check_answers(connection, written, replaced, datasets)
        if written and not mode.dry_run:
            loaded.notes += _write(connection, written, replaced, datasets)
    if not mode.dry_run:
        unchanged = [name for name, action in loaded.actions.items() if action == UNCHANGED]
        provenance.record(connection, runs, unchanged, given)
        for run in runs:
            if loaded.actions[run.name] in (UNCHANGED, APPENDED):
                loaded.conclusions += _add_metadata(connection, stored[run.name], run, given)
    if judged := [run for run in runs if run.answers]:
        _settle_labels(connection, judged, datasets, mode, loaded)
    if connection.path and not mode.dry_run and any(r.info.details == "forecasts" for r in written):
        # For the commit, which compresses a whole row group of draws; the connection ends with it.
        connection.configure(memory_limit=_MEMORY_LIMIT, threads=2)
    return loaded


def _decided(
    connection: Connection,
    run: StagedRun,
    old: Run | None,
    mode: Mode,
    given: Collection[str],
    loaded: Loaded,
) -> StagedRun:
    """Enter the run's action in `loaded`, and return what is to be written of it."""
    if old and mode.append:
        rest = appending.continuation(connection, old, run, given)
        loaded.notes += rest.warnings
        loaded.actions[run.name] = APPENDED if rest.added or rest.fills.height else UNCHANGED
        loaded.appended += rest.added
        loaded.filled += rest.fills.height
        filled = f" Of those, {rest.fills.height:,} got a truth or a grade."
        loaded.conclusions.append(
            f"{quoted(run.name)} gains {counted(rest.added, 'outcome')}, and already had "
            f"{run.rows - rest.added:,} of those read.{filled if rest.fills.height else ''}"
        )
        return rest
    difference = diff.difference(connection, old, run, exact=mode.replace) if old else None
    if old and (difference or run.refusal) and not mode.replace:
        if difference and not continuity.is_same_file(connection, old, run):
            raise _taken(run, difference)
        loaded.actions[run.name] = UNCHANGED
        loaded.kept.add(run.name)
        loaded.notes.append(continuity.kept_note(run, difference))
        run.statuses = Counter(catalog.statuses(connection, old))
        run.dataset = old.dataset
        return run
    loaded.actions[run.name] = REPLACED if difference else UNCHANGED if old else ADDED
    if old and difference == "outcomes":
        loaded.notes += _losses(connection, old, run)
    return run


def _losses(connection: Connection, old: Run, run: StagedRun) -> Iterator[Note]:
    """Warnings of what replacing the run loses."""
    held, dropped = diff.dropped_rows(connection, old, run)
    if dropped:
        yield Note(
            "rows_dropped",
            f"--replace drops {dropped:,} of the {counted(held, 'row')} of {quoted(run.name)}, "
            f"which {run.info.source} lacks. To keep a run's rows, add new ones with --append, "
            "and truths with --kind truth.",
        )
    if late := truths.count(connection, old):
        yield Note(
            "rows_dropped",
            f"--replace drops the truths or grades that {counted(late, 'row')} of "
            f"{quoted(run.name)} got after its import. If {run.info.source} lacks them, give them "
            "again with --kind truth.",
        )


def _add_metadata(
    connection: Connection, old: Run, run: StagedRun, given: Mapping[str, Any]
) -> list[str]:
    """For a run that stays: what the file or --meta says of it, and the store does not."""
    held, manifest = metadata.of_run(connection, old.run_id), diff.manifest_of(run)
    values = held.lacking(manifest)
    if isinstance(run, Continuation):
        # What is constant in a few more rows need not describe the run.
        values = {k: v for k, v in manifest.items() if k in given.get("meta", ())}
        values = {
            k: v for k, v in values.items() if k not in held.edited and v != held.values.get(k)
        }
    metadata.update(connection, old.run_id, values)
    return [f"{quoted(run.name)} now has the metadata {listing(values)}."] if values else []


def _set_items(
    connection: Connection, dataset_id: int, runs: Sequence[StagedRun], mode: Mode, loaded: Loaded
) -> None:
    for run in runs:
        same = loaded.actions[run.name] == UNCHANGED
        if same and would_change(connection, dataset_id, run):
            if not (mode.replace or mode.append):
                raise _taken(run, "groups or splits")
            loaded.actions[run.name] = APPENDED if mode.append else REPLACED
    changed = [run for run in runs if loaded.actions[run.name] != UNCHANGED]
    loaded.notes += set_items(connection, dataset_id, changed, dry_run=mode.dry_run)


def _write(
    connection: Connection,
    runs: Sequence[StagedRun],
    replaced: Sequence[Run],
    datasets: Mapping[str, int],
) -> list[str]:
    first = connection.value("SELECT coalesce(max(run_id) + 1, 0) FROM _selpred.runs")
    new = [run for run in runs if not isinstance(run, Continuation)]
    numbered = [(_entry(first + i, datasets[run.dataset], run), run) for i, run in enumerate(new)]
    for old in replaced:
        catalog.delete_run(connection, old)
    saved.mark_stale(connection, [old.name for old in replaced])
    if numbered:
        writing.insert_runs(connection, numbered)
    continued = [run for run in runs if isinstance(run, Continuation)]
    for rest in continued:
        appending.settle(connection, rest)
    numbered += [(run.stored, run) for run in continued]
    writing.insert_rows(connection, numbered)
    for dataset_id in {old.dataset_id for old in replaced}:
        catalog.release_items(connection, dataset_id)
    notes = derived.refresh(connection, [entry for entry, _ in numbered])
    for entry, run in numbered:
        if run.info.hashed_splits:
            notes += split_by_hash(connection, entry)
    return notes


def _settle_labels(
    connection: Connection,
    runs: Sequence[StagedRun],
    datasets: Mapping[str, int],
    mode: Mode,
    loaded: Loaded,
) -> None:
    labelled = settle_labels(connection, runs, datasets, dry_run=mode.dry_run)
    loaded.notes += labelled.notes
    loaded.conclusions += labelled.conclusions
    for run in runs:
        if loaded.actions[run.name] == UNCHANGED and run.name in labelled.gaining:
            loaded.actions[run.name] = LABELLED
        if not mode.dry_run:
            run.whole().statuses = Counter(stored_statuses(connection, run))


def _taken(run: StagedRun, difference: str) -> InputError:
    return InputError(
        f"{run.info.source}: the store has a run named {quoted(run.name)} with other {difference}.",
        "Pass --append to add new rows to it, --kind truth to give its rows late or corrected "
        "truths, --replace to overwrite it, or --run NAME to keep both."
        if difference == "outcomes"
        else "Pass --replace to overwrite it, or --run NAME to keep both.",
    )


def _bounded_memory(connection: Connection, wanted: bool) -> AbstractContextManager[None]:
    """Have DuckDB write blocks out as it goes; by default it keeps them all in memory too."""
    if not wanted:
        return nullcontext()
    return connection.configured(
        threads=min(connection.value("SELECT current_setting('threads')"), 2),
        memory_limit=_MEMORY_LIMIT,
        write_buffer_row_group_count=1,
        # To keep the order within this memory, DuckDB would write the outcomes on one thread.
        preserve_insertion_order=False,
    )


def _dataset_ids(
    connection: Connection, runs: Sequence[StagedRun], dry_run: bool
) -> dict[str, int]:
    ids = {}
    unused = connection.value("SELECT coalesce(max(dataset_id) + 1, 0) FROM _selpred.datasets")
    for name in dict.fromkeys(run.dataset for run in runs):
        found = items.dataset_id(connection, name)
        if found is None:
            found, unused = unused, unused + 1
            if not dry_run:
                connection.execute("INSERT INTO _selpred.datasets VALUES (?, ?)", [found, name])
        ids[name] = found
    return ids


def _entry(run_id: int, dataset_id: int, run: StagedRun) -> Run:
    info = run.info
    return Run(
        run_id=run_id,
        name=run.name,
        dataset_id=dataset_id,
        dataset=run.dataset,
        source=info.source,
        format=info.format,
        default_loss=info.default_loss,
        score_range=info.score_range,
        items_are_rows=info.items_are_rows,
    )
