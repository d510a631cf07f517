"""What loading a judged run adds to loading any run: its answers, their labels, and splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from selpred.errors import InputError, counted, quoted
from selpred.ingest.columns.judges.judgements import LABELS
from selpred.ingest.load.label_events import ANSWER, add_labels, other_answer, resolved_line
from selpred.ingest.load.staging import StagedRun
from selpred.model import DEFAULT_SEED, DEFAULT_SHARES, SPLITS, Run
from selpred.stats.decisions.splitting import assign
from selpred.store import catalog, items
from selpred.store.connection import Connection
from selpred.store.records import labels

_OWN_NAME = "import it under another name with --run"


@dataclass
class Labelled:
    """What became of the labels of an import's judged runs."""

    # The runs whose records brought labels that the store lacked.
    gaining: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)


def check_answers(
    connection: Connection,
    written: Sequence[StagedRun],
    replaced: Sequence[Run],
    datasets: Mapping[str, int],
) -> list[str]:
    """Refuse to lose a label, or to pass one to another answer. Say which runs take labels."""
    judges = _by_answers(written, datasets)
    if replaced:
        _check_none_lost(connection, judges, replaced)
    notes = []
    gone = [run.name for run in replaced]
    for answers, runs in judges.items():
        labelled = labels.stored(connection, answers)
        held = labels.verdicts(connection, answers).select("run", *ANSWER, "answer_digest")
        if len(runs) == 1 and held.is_empty() and labelled.is_empty():
            continue
        # A run that is replaced binds only the answers that have labels.
        held = pl.concat(
            [held.filter(~pl.col("run").is_in(gone)), held.join(labelled, ANSWER, "semi")]
        )
        for run in runs:
            staged = _verdicts(run).drop("prediction")
            for row in other_answer(staged, held):
                raise InputError(
                    f"{run.where(row['place'])}: item {quoted(row['item'])} has another output "
                    f"than in the run {quoted(row['run'])}, whose labels it would share.",
                    f"If these are new answers, {_OWN_NAME}, and without --answers. If the texts "
                    "differ only in form, pass --drop output.",
                )
            own = held.filter(run=run.name)
            held = pl.concat(
                [held, staged.select(pl.lit(run.name).alias("run"), *held.columns[1:])]
            )
            taken = labelled.join(staged, ANSWER, "semi").height
            if taken and (run.name in gone or own.is_empty()):
                notes.append(
                    f"{quoted(run.name)} {'keeps' if own.height else 'takes'} "
                    f"{counted(taken, 'label')} of the answers {quoted(answers.name)}. If it "
                    f"judges other answers, {_OWN_NAME}, and without --answers."
                )
    return notes


def settle_labels(
    connection: Connection, runs: Sequence[StagedRun], datasets: Mapping[str, int], *, dry_run: bool
) -> Labelled:
    """Add the labels in the runs' records, and resolve all labels into the stored outcomes."""
    labelled = Labelled()
    for answers, members in _by_answers(runs, datasets).items():
        read = [frame.select(*LABELS) for run in members for frame in run.embedded_labels()]
        frames = (frame for run in members for frame in run.whole().outcomes())
        said = (f["prediction"].unique().cast(pl.String) for f in frames if "prediction" in f)
        verdicts = pl.concat([pl.Series("prediction", [], pl.String), *said])
        every = pl.concat([pl.DataFrame(schema=LABELS), *read])
        added, notes = add_labels(connection, answers, every, verdicts, dry_run=dry_run)
        labelled.notes += notes
        if new := added.total():
            labelled.gaining |= {run.name for run in members if run.labels}
            labelled.conclusions.append(f"The records hold {counted(new, 'new label')}.")
        if dry_run:
            continue
        labels.resolve(connection, answers)
        names = [run.name for run in members]
        resolutions = labels.resolutions(connection, answers)
        labelled.conclusions.append(
            resolved_line(resolutions, names)
            if any(resolutions.values())
            else "Verdicts are unscored until their answers have human labels: selpred ingest "
            f"FILE --kind labels --run {quoted(names[0])}"
        )
    return labelled


def stored_statuses(connection: Connection, run: StagedRun) -> dict[str, int]:
    """The run's rows by status, now that labels have scored some."""
    stored = catalog.find_run(connection, run.name)
    assert stored is not None
    sql = "SELECT status::VARCHAR, count(*) FROM _selpred.outcomes WHERE run_id = ? GROUP BY 1"
    if sum((statuses := dict(connection.rows(sql, [stored.run_id]))).values()) == run.whole().rows:
        return statuses
    outcomes = connection.frame(
        "SELECT item, repeat, status::VARCHAR AS status FROM _selpred.outcomes WHERE run_id = ?",
        [stored.run_id],
    )
    return dict(outcomes.join(_verdicts(run), ANSWER, "semi")["status"].value_counts().rows())


def split_by_hash(connection: Connection, run: Run) -> list[str]:
    """Give the run's groups that have no split the one that `selpred split` would."""
    unsplit = connection.frame(
        "SELECT DISTINCT item, group_id FROM _selpred.outcome_rows "
        "WHERE run_id = ? AND split IS NULL",
        [run.run_id],
    )
    if unsplit.is_empty():
        return []
    ids = unsplit["group_id"].cast(pl.Binary).to_numpy()
    splits = pl.Series(SPLITS).gather(assign(ids, DEFAULT_SHARES, str(DEFAULT_SEED)))
    wanted = unsplit.select("item", group_key=pl.lit(None, pl.String), split=splits)
    with connection.registered("_hashed_splits", wanted.to_arrow()):
        items.set_items(connection, run.dataset_id, "_hashed_splits")
    shares = "/".join(f"{100 * share:g}" for share in DEFAULT_SHARES)
    return [
        f"{counted(wanted.height, 'item')} of {quoted(run.name)} got a split by a hash of their "
        f"group, {shares} for train, dev and test. A split column in the file would set others."
    ]


def _by_answers(
    runs: Sequence[StagedRun], datasets: Mapping[str, int]
) -> dict[labels.JudgedAnswers, list[StagedRun]]:
    judges: dict[labels.JudgedAnswers, list[StagedRun]] = {}
    for run in runs:
        if run.answers is not None:
            judges.setdefault(labels.JudgedAnswers(datasets[run.dataset], run.answers), []).append(
                run
            )
    return judges


def _verdicts(run: StagedRun) -> pl.DataFrame:
    """place, item, repeat, prediction and answer_digest of every row that was read."""
    columns = {}
    whole = run.whole()
    for name, frames in (("prediction", whole.outcomes()), ("answer_digest", whole.details())):
        parts = (
            f.select(f.get_column(name, default=f["row_index"].clear(f.height))) for f in frames
        )
        columns[name] = pl.concat([part.to_series().cast(pl.String) for part in parts])
    keys = pl.concat([frame.select("place", *ANSWER) for frame in run.keys()])  # noqa: SIM118
    return keys.with_columns(**columns)


def _check_none_lost(
    connection: Connection,
    judges: Mapping[labels.JudgedAnswers, list[StagedRun]],
    replaced: Sequence[Run],
) -> None:
    at_risk = labels.held_only_by(connection, replaced)
    for key, lost in at_risk.partition_by("dataset_id", "answers", as_dict=True).items():
        answers = labels.JudgedAnswers(*key)
        for run in judges.get(answers, ()):
            lost = lost.join(_verdicts(run), ANSWER, "anti")
        if lost.height:
            name = next(r.name for r in replaced if labels.answers_of(connection, r) == answers)
            raise InputError(
                f"replacing {quoted(name)} would lose {counted(lost.height, 'human label')} of the "
                f"answers {quoted(answers.name)}, such as that of item {quoted(lost['item'][0])}.",
                f"Keep those items, the dataset and --answers as they were, or {_OWN_NAME}. To be "
                "rid of the labels, delete the run first.",
            )
