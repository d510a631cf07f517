"""`ingest --kind labels`: human labels for the answers that a stored run judges."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from selpred.errors import InputError, UsageError, counted, listing, quoted, suggestion
from selpred.ingest.columns.judges.judgements import LABELS, UNKNOWN
from selpred.ingest.load import label_draws, summary, tagging
from selpred.ingest.load.label_events import ANSWER, add_labels, other_answer, resolved_line
from selpred.ingest.load.label_files import LabelFile, of_one_person
from selpred.ingest.options import IngestOptions
from selpred.model import Run
from selpred.result import Findings, provenance
from selpred.store import catalog
from selpred.store.connection import Connection
from selpred.store.records import labels


@dataclass
class _Loaded:
    """What became of the labels of one set of answers."""

    by_annotator: pl.DataFrame
    counts: dict[str, int]
    changes: list[str]
    notes: list[str]


def load_labels(
    connection: Connection, files: list[LabelFile], options: IngestOptions, *, dry_run: bool
) -> Findings:
    """Add the files' labels, inside the caller's transaction. A dry run only reads the store."""
    runs = catalog.all_runs(connection)
    judged = {run: answers for run in runs if (answers := labels.answers_of(connection, run))}
    notes = [note for file in files for note in file.about.notes]
    parts: dict[labels.JudgedAnswers, list[LabelFile]] = {}
    for file in files:
        for answers, part in _by_answers(file, runs, judged, options, notes):
            parts.setdefault(answers, []).append(part)
    # One run stands for each set of answers.
    drawn_from = [next(r for r in judged if judged[r] == answers) for answers in parts]
    loaded = [
        _load(
            connection,
            answers,
            [r for r in judged if judged[r] == answers],
            own,
            drawn_from,
            dry_run,
        )
        for answers, own in parts.items()
    ]
    columns = {file.about.table.name: file.about.columns for file in files}
    counts = {key: sum(one.counts[key] for one in loaded) for key in loaded[0].counts}
    conclusions = [*summary.column_lines(columns), *([summary.DRY_RUN] if dry_run else [])]
    conclusions += (change for one in loaded for change in one.changes)
    if counts["blank"]:
        conclusions.append(f"Left blank: {counted(counts['blank'], 'row')}.")
    notes += (note for one in loaded for note in one.notes)
    parameters = {"sources": list(columns), "kind": "labels", **options.given(), "dry_run": dry_run}
    return Findings(
        pl.concat(one.by_annotator for one in loaded),
        {**counts, "columns": columns},
        list(dict.fromkeys(notes)),
        provenance("ingest", parameters),
        conclusions,
    )


def _load(
    connection: Connection,
    answers: labels.JudgedAnswers,
    judges: Sequence[Run],
    files: Sequence[LabelFile],
    drawn_from: Sequence[Run],
    dry_run: bool,
) -> _Loaded:
    has_digests = any(file.digests is not None for file in files)
    verdicts = (labels.verdicts if has_digests else labels.predictions)(connection, answers)
    notes, changes = list[str](), list[str]()
    for file in files:
        notes += _checked(file, verdicts, judges[0])
        for key, _, changed in tagging.apply(connection, answers.dataset_id, file.about, dry_run):
            changes += [f"Set the {key} of {counted(changed, 'item')}."] if changed else []
        if file.run_column and not dry_run:
            notes += label_draws.join_earlier(connection, answers, file, drawn_from)
    words = verdicts["prediction"].unique()
    del verdicts
    read = pl.concat([file.labels.select(*LABELS) for file in files])
    added, remarks = add_labels(connection, answers, read, words, dry_run=dry_run)
    by_annotator = (
        read.group_by("annotator")
        .agg(labels=pl.len(), unknown=(pl.col("label") == UNKNOWN).sum())
        .with_columns(added=pl.col("annotator").replace_strict(added, default=0))
        .select(
            pl.lit(answers.name).alias("answers"),
            "annotator",
            pl.col("labels", "added", "unknown").fill_null(0).cast(pl.Int64),
        )
        .sort("annotator")
    )
    blank = sum(file.rows.height - file.labels["place"].n_unique() for file in files)
    counts = {"labels": read.height, "added": added.total(), "blank": blank}
    if dry_run:
        return _Loaded(by_annotator, counts, [], notes + remarks)
    labels.resolve(connection, answers)
    if any(file.about.tags.height for file in files):
        notes += tagging.refresh_formulas(connection, answers.dataset_id)
    resolutions = labels.resolutions(connection, answers)
    counts |= {name.replace(" ", "_"): n for name, n in resolutions.items()}
    changes.append(resolved_line(resolutions, [run.name for run in judges]))
    return _Loaded(by_annotator, counts, changes, notes + remarks)


def _by_answers(
    file: LabelFile,
    runs: Sequence[Run],
    judged: Mapping[Run, labels.JudgedAnswers],
    options: IngestOptions,
    notes: list[str],
) -> Iterator[tuple[labels.JudgedAnswers, LabelFile]]:
    """The file's rows, by the answers that they label."""
    by_name, column = {run.name: answers for run, answers in judged.items()}, file.run_column
    # A column that names no judged run may count rounds of labelling, or anything else.
    if column is None or not file.rows["run"].is_in(list(by_name)).any():
        yield _answers(runs, judged, options), replace(file, run_column=None)
        return
    table = file.about.table
    file.about.columns[column] = "run"
    strangers = file.rows.filter(~pl.col("run").is_in(list(by_name)).fill_null(False))
    for row in strangers.join(file.labels, "place", "semi").sort("place").head(1).rows(named=True):
        raise InputError(
            f"{table.where(row['place'])}, column {quoted(column)}: "
            + (f"there is no judged run {quoted(row['run'])}." if row["run"] else "it is empty."),
            suggestion(row["run"] or "", by_name, "Judged runs"),
        )
    named = file.rows["run"].unique(maintain_order=True)
    found = list(dict.fromkeys(by_name[name] for name in named if name in by_name))
    wanted = [a for a in found if any(judged[r] == a and _fits(r, a, options) for r in judged)]
    if not wanted:
        _answers(runs, judged, options)
        raise InputError(
            f"{table.name} labels the runs {listing(named.drop_nulls())}, by its column "
            f"{quoted(column)}, and the flags choose none of them.",
            f"Leave out --run, --answers and --dataset; or pass --drop {shlex.quote(column)}.",
        )
    for answers in found:
        own = file.rows.filter(pl.col("run").is_in([n for n in by_name if by_name[n] == answers]))
        if answers in wanted:
            yield answers, file.only(own["place"])
        else:
            rows = f"{counted(own.height, 'row')} of {quoted(own['run'][0])}"
            notes.append(f"Left out of {table.name}: {rows}, which the flags do not choose.")


def _fits(run: Run, answers: labels.JudgedAnswers, options: IngestOptions) -> bool:
    return (
        options.run in (None, run.name)
        and options.answers in (None, answers.name)
        and options.dataset in (None, run.dataset)
    )


def _answers(
    runs: Sequence[Run], judged: Mapping[Run, labels.JudgedAnswers], options: IngestOptions
) -> labels.JudgedAnswers:
    """The answers that --run, --answers and --dataset leave."""
    if options.run is not None and options.run not in (run.name for run in judged):
        if options.run in (run.name for run in runs):
            raise UsageError(
                f"the run {quoted(options.run)} holds no verdicts, so it takes no labels.",
                "Import it again with --map judge=COLUMN --replace.",
            )
        choices = suggestion(options.run, (run.name for run in judged), "Judged runs")
        raise UsageError(f"there is no run {quoted(options.run)}.", choices)
    found = {answers for run, answers in judged.items() if _fits(run, answers, options)}
    if len(found) != 1:
        shown = (f"{run.name} (answers {answers.name})" for run, answers in judged.items())
        raise UsageError(
            f"labels belong to one set of judged answers, and {len(found) or 'none'} would fit.",
            f"Choose with --run RUN. Judged runs: {listing(shown)}."
            if judged
            else "Import the judge's verdicts first.",
        )
    return found.pop()


def _checked(file: LabelFile, verdicts: pl.DataFrame, run: Run) -> Iterator[str]:
    """Refuse a label that may not be of an answer that was judged; yield notes."""
    table, rows = file.about.table, file.about.items.height
    if not file.names_annotators:
        yield from of_one_person(table, file.labels)
    if file.items_are_rows and not (run.items_are_rows and rows == verdicts["item"].n_unique()):
        raise InputError(
            f"{table.name} has no id column. Its columns: {listing(file.about.columns, 30)}.",
            "Name it with --map item=COLUMN. Row by row works only for a run that has no ids "
            "either, and as many rows.",
        )
    # By their hashes, which take a fraction of the memory of a join.
    labelled, judged = (frame[ANSWER].hash_rows() for frame in (file.labels, verdicts))
    strangers = file.labels.filter(~labelled.is_in(judged.implode())).sort("place")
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
