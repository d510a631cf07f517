"""`ingest --kind labels`: human labels for the answers that a stored run judges."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from selpred.errors import InputError, UsageError, counted, listing, quoted, suggestion
from selpred.ingest.columns.judgements import LABELS, UNKNOWN
from selpred.ingest.load import summary, tagging
from selpred.ingest.load.label_events import ANSWER, add_labels, other_answer, resolved_line
from selpred.ingest.load.label_files import LabelFile
from selpred.ingest.options import IngestOptions
from selpred.model import Run
from selpred.result import Findings, provenance
from selpred.store import catalog
from selpred.store.connection import Connection
from selpred.store.records import labels


def load_labels(
    connection: Connection, files: list[LabelFile], options: IngestOptions, *, dry_run: bool
) -> Findings:
    """Add the files' labels, inside the caller's transaction. A dry run only reads the store."""
    answers, judges = _answers(connection, options)
    verdicts = labels.verdicts(connection, answers)
    notes, changes = list[str](), list[str]()
    for file in files:
        notes += [*file.about.notes, *_checked(file, verdicts, judges[0])]
        for key, _, changed in tagging.apply(connection, answers.dataset_id, file.about, dry_run):
            changes += [f"Set the {key} of {counted(changed, 'item')}."] if changed else []
    read = pl.concat([file.labels.select(*LABELS) for file in files])
    new, remarks = add_labels(connection, answers, read, verdicts["prediction"], dry_run=dry_run)
    by_annotator = (
        read.group_by("annotator")
        .agg(labels=pl.len(), unknown=(pl.col("label") == UNKNOWN).sum())
        .join(new.group_by("annotator").len("added"), "annotator", "left")
        .select(
            pl.lit(answers.name).alias("answers"),
            "annotator",
            pl.col("labels", "added", "unknown").fill_null(0).cast(pl.Int64),
        )
        .sort("annotator")
    )
    columns = {file.about.table.name: file.about.columns for file in files}
    counts = {"labels": read.height, "added": new.height, "columns": columns}
    conclusions = [*summary.column_lines(columns), *([summary.DRY_RUN] if dry_run else changes)]
    if not dry_run:
        labels.resolve(connection, answers)
        if any(file.about.tags.height for file in files):
            notes += tagging.refresh_formulas(connection, answers.dataset_id)
        resolutions = labels.resolutions(connection, answers)
        counts |= {name.replace(" ", "_"): n for name, n in resolutions.items()}
        conclusions.append(resolved_line(resolutions, [run.name for run in judges]))
    parameters = {"sources": list(columns), "kind": "labels", **options.given(), "dry_run": dry_run}
    about = provenance("ingest", parameters)
    return Findings(by_annotator, counts, [*notes, *remarks], about, conclusions)


def _answers(connection: Connection, options: IngestOptions) -> tuple[labels.Answers, list[Run]]:
    """The answers that --run, --answers and --dataset leave, and the runs that judge them."""
    runs = catalog.all_runs(connection)
    judged = {run: answers for run in runs if (answers := labels.answers_of(connection, run))}
    if options.run is not None and options.run not in (run.name for run in judged):
        if options.run in (run.name for run in runs):
            raise UsageError(
                f"the run {quoted(options.run)} holds no verdicts, so it takes no labels.",
                "Import it again with --map judge=COLUMN --replace.",
            )
        choices = suggestion(options.run, (run.name for run in judged), "Judged runs")
        raise UsageError(f"there is no run {quoted(options.run)}.", choices)
    found = {
        answers
        for run, answers in judged.items()
        if options.run in (None, run.name)
        and options.answers in (None, answers.name)
        and options.dataset in (None, run.dataset)
    }
    if len(found) != 1:
        shown = (f"{run.name} (answers {answers.name})" for run, answers in judged.items())
        raise UsageError(
            f"labels belong to one set of judged answers, and {len(found) or 'none'} would fit.",
            f"Choose with --run RUN. Judged runs: {listing(shown)}."
            if judged
            else "Import the judge's verdicts first.",
        )
    (chosen,) = found
    return chosen, [run for run, answers in judged.items() if answers == chosen]


def _checked(file: LabelFile, verdicts: pl.DataFrame, run: Run) -> Iterator[str]:
    """Refuse a label that may not be of an answer that was judged; yield notes."""
    table, rows = file.about.table, file.about.items.height
    if file.items_are_rows and not (run.items_are_rows and rows == verdicts["item"].n_unique()):
        raise InputError(
            f"{table.name} has no id column. Its columns: {listing(file.about.columns, 30)}.",
            "Name it with --map item=COLUMN. Row by row works only for a run that has no ids "
            "either, and as many rows.",
        )
    strangers = file.labels.join(verdicts, ANSWER, "anti").sort("place")
    for row in strangers.head(1).rows(named=True):
        known = row["item"] in verdicts["item"]
        which = f"item {quoted(row['item'])}" + (f", repeat {row['repeat']}" if known else "")
        others = strangers.select(ANSWER).n_unique() - 1
        raise InputError(
            f"{table.where(row['place'])}: the run {quoted(run.name)} has no {which}"
            + (f", nor {counted(others, 'other')} that the file labels." if others else "."),
            "Ids are compared as text, so 007 is not 7. Name them with --map item=COLUMN (and "
            "--map repeat=COLUMN), or remove the row.",
        )
    if file.digests is not None:
        for row in other_answer(file.digests, verdicts):
            raise InputError(
                f"{table.where(row['place'])}: item {quoted(row['item'])} has another output "
                f"than the one that {quoted(row['run'])} judged.",
                "A label grades one answer. If the texts differ only in form, pass --drop output.",
            )
    if not file.has_repeats and (verdicts["repeat"] > 0).any():
        yield f"{table.name} has no repeat column, so its labels are of each item's repeat 0."
