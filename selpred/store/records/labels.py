"""Human labels of judged answers, and what they make of the outcomes of each judge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from selpred.model import Run
from selpred.store import resources
from selpred.store.connection import Connection
from selpred.store.records import saved

if TYPE_CHECKING:
    import polars as pl

_OF = "dataset_id = $dataset_id AND answers = $name"


class JudgedAnswers(NamedTuple):
    """The answers that one or more runs judge, and that labels belong to."""

    dataset_id: int
    name: str


def answers_of(connection: Connection, run: Run) -> JudgedAnswers | None:
    """None for a run that is no judge's."""
    name = connection.value(
        "SELECT answers FROM _selpred.judged_runs WHERE run_id = ?", [run.run_id]
    )
    return None if name is None else JudgedAnswers(run.dataset_id, name)


def count(connection: Connection, answers: JudgedAnswers) -> int:
    sql = f"SELECT count(*) FROM _selpred.labels WHERE {_OF}"
    return int(connection.value(sql, answers._asdict()))


def stored(connection: Connection, answers: JudgedAnswers) -> pl.DataFrame:
    """item, repeat, annotator, label, time and inclusion_prob."""
    sql = f"SELECT * EXCLUDE (dataset_id, answers) FROM _selpred.labels WHERE {_OF}"
    return connection.frame(sql, answers._asdict())


def verdicts(connection: Connection, answers: JudgedAnswers) -> pl.DataFrame:
    """run, item, repeat, prediction and answer_digest of each outcome that judges the answers."""
    return connection.frame(
        "SELECT run, a.item, a.repeat, prediction, answer_digest FROM _selpred.judged_answers AS a "
        "JOIN _selpred.verdicts USING (run_id, row_index) "
        f"JOIN _selpred.outcomes USING (run_id, row_index) WHERE {_OF}",
        answers._asdict(),
    )


def predictions(connection: Connection, answers: JudgedAnswers) -> pl.DataFrame:
    """`verdicts` without the run and the digest, which need joins."""
    judges = (
        f"SELECT run_id FROM _selpred.judged_runs JOIN _selpred.runs USING (run_id) WHERE {_OF}"
    )
    runs = [run_id for (run_id,) in connection.rows(judges, answers._asdict())]
    sql = "SELECT item, repeat, prediction FROM _selpred.outcomes WHERE run_id IN ?::INTEGER[]"
    return connection.frame(sql, [runs])


def add(connection: Connection, answers: JudgedAnswers, new: pl.DataFrame) -> None:
    """Store labels that are distinct and not yet there. Call `resolve` afterwards."""
    with connection.registered("_new_labels", new.to_arrow()):
        connection.execute(
            "INSERT INTO _selpred.labels BY NAME "
            "SELECT $dataset_id AS dataset_id, $name AS answers, * FROM _new_labels",
            answers._asdict(),
        )
    if new.height:
        sql = f"SELECT name FROM _selpred.judged_runs JOIN _selpred.runs USING (run_id) WHERE {_OF}"
        saved.mark_stale(connection, [name for (name,) in connection.rows(sql, answers._asdict())])


def raise_chance(connection: Connection, answers: JudgedAnswers, old: float, new: float) -> None:
    """Give the labels that state one inclusion_prob another, since their sample has grown."""
    connection.execute(
        f"UPDATE _selpred.labels SET inclusion_prob = $new WHERE {_OF} AND inclusion_prob = $old",
        {**answers._asdict(), "old": old, "new": new},
    )


def drawable_items(connection: Connection, runs: Sequence[Run]) -> pl.DataFrame:
    return connection.frame(resources.query("drawable_items"), {"runs": [r.run_id for r in runs]})


def _lots(connection: Connection, answers: JudgedAnswers) -> Iterator[dict[str, object]]:
    """Parameters for queries that take the answers a lot at a time, to bound their memory."""
    ranges = connection.rows(resources.query("label_ranges"), answers._asdict())
    return ({**answers._asdict(), "low": low, "high": high} for low, high in ranges)


def resolve(connection: Connection, answers: JudgedAnswers) -> None:
    """Give the outcomes of each judge of the answers their truth, and so their score."""
    for lot in _lots(connection, answers):
        connection.execute(resources.query("resolve_labels"), lot)


def resolutions(connection: Connection, answers: JudgedAnswers) -> dict[str, int]:
    """How many of the labelled answers are resolved, tied and without votes."""
    found = dict.fromkeys(("resolved", "tied", "no votes"), 0)
    for lot in _lots(connection, answers):
        for name, n in connection.rows(resources.query("count_resolutions"), lot):
            found[name] += n
    return found


def held_only_by(connection: Connection, runs: Sequence[Run]) -> pl.DataFrame:
    """dataset_id, answers, item and repeat of each label that would go if these runs did."""
    return connection.frame(
        "SELECT dataset_id, answers, item, repeat FROM _selpred.labels ANTI JOIN "
        "(FROM _selpred.judged_answers WHERE run_id NOT IN ?::INTEGER[]) "
        "USING (dataset_id, answers, item, repeat) ORDER BY ALL",
        [[run.run_id for run in runs]],
    )


def release(connection: Connection, dataset_id: int) -> None:
    """Remove the labels of answers that no run judges, so that no later run takes them over."""
    connection.execute(
        "DELETE FROM _selpred.labels AS l WHERE dataset_id = ? AND NOT EXISTS ("
        "FROM _selpred.judged_answers AS a WHERE a.dataset_id = l.dataset_id "
        "AND a.answers = l.answers AND a.item = l.item AND a.repeat = l.repeat)",
        [dataset_id],
    )
