"""`ingest --kind truth`: late or corrected truths and grades, for one run or all of a dataset."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

import polars as pl

from selpred.errors import InputError, UsageError, counted, listing, quoted, suggestion
from selpred.ingest.load import summary
from selpred.ingest.load.rescoring import Rescoring
from selpred.ingest.load.truth_files import TruthFile
from selpred.ingest.options import IngestOptions
from selpred.model import Run
from selpred.result import Findings, provenance
from selpred.store import catalog
from selpred.store.connection import Connection
from selpred.store.records import saved, truths

_GIVEN = {"truth": pl.String, "status": pl.String, "correct": pl.Float64, "loss": pl.Float64}
_COUNTS = ("matched", "filled", "corrected", "now_right", "now_wrong")
_MATCHED = """
SELECT run_id, row_index, item, prediction, status::VARCHAR AS status, truth, truth_value, correct,
    loss, position
FROM (FROM _selpred.outcomes WHERE {runs}) JOIN _keys USING ({keys})
"""


def load_truths(
    connection: Connection, files: Sequence[TruthFile], options: IngestOptions, *, dry_run: bool
) -> Findings:
    """Score the rows again, inside the caller's transaction. A dry run only reads the store."""
    notes = [note for file in files for note in file.notes]
    runs = _without_judges(connection, _chosen(connection, options), notes)
    was_stale, unmatched = saved.count_stale(connection), 0
    tallies = {run.name: dict.fromkeys(_COUNTS, 0) for run in runs}
    for file in files:
        rows = _matched(connection, file, runs)
        unmatched += _note_strangers(file, rows, runs, notes)
        _check_grades(file, rows, runs)
        by_run, changes = rows.partition_by("run_id", as_dict=True), []
        for run in [run for run in runs if (run.run_id,) in by_run]:
            rescored = Rescoring(connection, run, file.table).of(own := by_run[run.run_id,])
            notes += rescored.notes
            changes.append(rescored.changes)
            for name, count in zip(_COUNTS, (own.height, *_tally(rescored.changes)), strict=True):
                tallies[run.name][name] += count
            if rescored.loss and not dry_run:
                truths.set_loss(connection, run, rescored.loss)
        if not dry_run:
            truths.change(connection, runs, pl.concat(changes, how="diagonal_relaxed"))
            current = {run.run_id: run for run in catalog.all_runs(connection)}
            runs = [current[run.run_id] for run in runs]
    frame = pl.DataFrame([{"run": r.name, "dataset": r.dataset, **tallies[r.name]} for r in runs])
    totals = frame.select(_COUNTS).sum().row(0, named=True)
    stale = saved.count_stale(connection) - was_stale
    columns = {file.table.name: file.columns for file in files}
    parameters = {"sources": list(columns), "kind": "truth", **options.given(), "dry_run": dry_run}
    read = sum(file.rows.height for file in files)
    return Findings(
        frame,
        {"rows": read, "unmatched": unmatched, **totals, "stale": stale, "columns": columns},
        list(dict.fromkeys(notes)),
        provenance("ingest", parameters),
        [*summary.column_lines(columns), *_conclusions(totals, stale, dry_run)],
    )


def _conclusions(totals: dict[str, int], stale: int, dry_run: bool) -> Iterator[str]:
    changed = totals["filled"] + totals["corrected"]
    if not changed:
        yield "No row changes: the store has these truths and grades already."
    elif not dry_run:
        yield f"Changed {counted(changed, 'row')}. The view truth_changes has the old values."
    if stale:
        yield f"Marked {counted(stale, 'saved result')} as stale in the view results."
    if dry_run:
        yield summary.DRY_RUN


def _tally(changes: pl.DataFrame) -> tuple[int, ...]:
    had = (pl.col("old_status") == "answered") & pl.any_horizontal(
        pl.col(name).ne_missing(pl.col(f"old_{name}")) for name in ("correct", "loss")
    )
    had |= (pl.col("old_truth") != pl.col("truth")).fill_null(False)
    gain = pl.col("correct") - pl.col("old_correct")
    counts = ~had, had, gain > 0, gain < 0
    return changes.select(c.sum().alias(str(i)) for i, c in enumerate(counts)).row(0)


def _chosen(connection: Connection, options: IngestOptions) -> list[Run]:
    runs = catalog.all_runs(connection)
    if options.run is None and options.dataset is None and len(runs) != 1:
        # Runs of the default dataset may share nothing but their ids.
        raise UsageError(
            f"truths go to one run or to every run of a dataset, and the store has "
            f"{counted(len(runs), 'run')}.",
            f"Pass --run NAME, or --dataset {shlex.quote(runs[0].dataset)}."
            if runs
            else "Ingest the runs first.",
        )
    if options.run is not None:
        runs = catalog.named(runs, [options.run])
    if options.dataset is not None:
        datasets = dict.fromkeys(run.dataset for run in runs)
        if not (runs := [run for run in runs if run.dataset == options.dataset]):
            raise UsageError(
                f"there is no dataset {quoted(options.dataset)}"
                f"{f' with the run {quoted(options.run)}' if options.run else ''}.",
                suggestion(options.dataset, datasets, "Datasets"),
            )
    return runs


def _without_judges(connection: Connection, runs: list[Run], notes: list[str]) -> list[Run]:
    judged = {run_id for (run_id,) in connection.rows("SELECT run_id FROM _selpred.judged_runs")}
    judges = [quoted(run.name) for run in runs if run.run_id in judged]
    if len(judges) == len(runs):
        raise UsageError(
            f"{judges[0]} holds a judge's verdicts, whose truths are human labels.",
            "Pass --kind labels in place of --kind truth.",
        )
    if judges:
        notes.append(f"Left out, as a judge's truths come by --kind labels: {listing(judges, 4)}.")
    return [run for run in runs if run.run_id not in judged]


def _matched(connection: Connection, file: TruthFile, runs: Sequence[Run]) -> pl.DataFrame:
    """The stored outcomes that the file names, with what it gives each as given_*."""
    if file.length is not None:
        _check_row_by_row(connection, file, runs)
    keys = file.rows.select(pl.selectors.by_name("item", "repeat", "run", require_all=False))
    if "run" in keys:
        ids = {run.name: run.run_id for run in runs}
        run_id = pl.col("run").replace_strict(ids, default=None, return_dtype=pl.Int32)
        keys = keys.with_columns(run_id=run_id).drop("run")
    among = catalog.among([run.run_id for run in runs])
    with connection.registered("_keys", keys.with_row_index("position").to_arrow()):
        stored = connection.frame(_MATCHED.format(runs=among, keys=", ".join(keys.columns)))
    given = file.rows.select(
        "place",
        *(
            (pl.col(name) if name in file.rows else pl.lit(None, dtype)).alias(f"given_{name}")
            for name, dtype in _GIVEN.items()
        ),
    )
    return stored.hstack(given[stored["position"]]).sort("run_id", "position", "row_index")


def _check_row_by_row(connection: Connection, file: TruthFile, runs: Sequence[Run]) -> None:
    sizes = dict(connection.rows("SELECT run_id, count(*) FROM _selpred.outcomes GROUP BY 1"))
    for run in runs:
        if not run.items_are_rows or sizes[run.run_id] != file.length:
            has = counted(sizes[run.run_id], "row") if run.items_are_rows else "ids"
            raise InputError(
                f"{file.table.name} has {counted(file.length or 0, 'row')} and no ids, but the run "
                f"{quoted(run.name)} has {has}.",
                "Add an id column. The items of a run without ids are its row numbers, from 0.",
            )


def _note_strangers(
    file: TruthFile, rows: pl.DataFrame, runs: Sequence[Run], notes: list[str]
) -> int:
    """Count the file's rows that name no stored outcome."""
    strangers = file.rows.with_row_index("position").join(rows, on="position", how="anti")
    holder = f"the run {quoted(runs[0].name)}" if len(runs) == 1 else f"the {len(runs):,} runs"
    if rows.is_empty():
        by_run = "run" in file.rows
        raise InputError(
            f"{file.table.name}: none of its rows, such as that of item "
            f"{quoted(strangers['item'][0])}, is an outcome of {holder}.",
            "Ids are compared as text, so 007 is not 7. Name them with --map item=COLUMN."
            + (" If its run column names no stored runs, pass it to --drop." if by_run else ""),
        )
    if strangers.height:
        notes.append(
            f"{file.table.name}: skipped {counted(strangers.height, 'row')} with no outcome in "
            f"{holder}, such as {listing(map(quoted, strangers['item'].head(3)))}."
        )
    return strangers.height


def _check_grades(file: TruthFile, rows: pl.DataFrame, runs: Sequence[Run]) -> None:
    """A truth is an item's, but a grade is one answer's."""
    states_loss = pl.col("run_id").is_in([r.run_id for r in runs if r.default_loss == "loss"])
    graded = (
        pl.col("given_correct").is_not_null() | pl.col("given_loss").is_not_null() & states_loss
    )
    answers = (
        rows.filter(graded)
        .group_by("place", "item")
        .agg(
            pl.len(),
            alike=(pl.col("prediction").n_unique() == 1) & (pl.col("prediction").count() > 0),
        )
    )
    shared = answers.filter(pl.col("len") > 1, ~pl.col("alike")).sort("place")
    for place, item, count, _ in shared.head(1).rows():
        raise InputError(
            f"{file.table.where(place)}: a grade is of one answer, but item {quoted(item)} has "
            f"{count:,} that may differ.",
            "Name one run with --run, add a run or a repeat column, or give truths alone.",
        )
