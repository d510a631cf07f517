"""What a run's own file said, as digests that show whether two runs are the same.

Both sides of a comparison are digested at once, by one DuckDB, so nothing rests on its hash
staying the same. Groups, splits, labels and derived signals belong to the dataset or the store.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from selpred.store import catalog
from selpred.store.connection import Connection
from selpred.store.records.truths import SCORES


class ContentPart(NamedTuple):
    """One table's share of a run."""

    noun: str
    # A FROM clause with run_id and row_index, in which {0} is the schema.
    source: str
    # SQL over its columns.
    compared: tuple[str, ...]

    def rows(self, run_ids: Sequence[int], database: str = "store") -> str:
        source = self.source.format(f"{database}._selpred")
        return f"(FROM (FROM {source}) WHERE {catalog.among(run_ids)})"


_ANSWER = ("prediction", "prediction_value", "truth_value", "loss", "time")
OUTCOMES = ContentPart(
    "outcomes", "{0}.outcomes", (*_ANSWER, "status::VARCHAR", "truth", "correct")
)
# As they were before any truth or grade that came later.
FIRST_OUTCOMES = OUTCOMES._replace(
    source="(SELECT * REPLACE ("
    + ", ".join(
        f"if(old_status IS NULL, {name}{'::VARCHAR' * (name == 'status')}, old_{name}) AS {name}"
        for name in SCORES
    )
    + ") FROM {0}.outcomes LEFT JOIN (SELECT DISTINCT ON (run_id, row_index) * "
    "FROM {0}.truth_changes ORDER BY changed_at) USING (run_id, row_index))"
)
# The rest of a judge's outcome follows from the labels, which its file need not hold.
JUDGED_OUTCOMES = ContentPart("outcomes", "{0}.outcomes", (*_ANSWER, "status::VARCHAR = 'error'"))
_QUANTILES = ("quantile_levels", "quantiles")
_NAMED = "{{0}}.{0}_values JOIN {{0}}.{0}_names USING (run_id, name_id)"
OTHER_PARTS = (
    # These decide all else of an ensemble, a Gaussian and a quantile forecast.
    ContentPart(
        "forecasts", "{0}.forecasts", ("draws", "dropped_draws", "mean", "sd", *_QUANTILES)
    ),
    ContentPart("verdicts", "{0}.verdicts", ("is_unknown", "answer_digest")),
    ContentPart("signals", f"{_NAMED.format('signal')} WHERE origin = 'stored'", ("name", "value")),
    ContentPart("tags", _NAMED.format("tag"), ("name", "value")),
    ContentPart("texts", "{0}.texts", ("name", "value")),
)


def digests(connection: Connection, rows: str, *columns: Sequence[str]) -> dict[int, list[Any]]:
    """For each run in `rows`, its row count and an order-free digest of each set of columns."""
    # The outer hash mixes the columns, so that values swapped between rows change the sum.
    sums = ", ".join(f"sum(hash(hash({', '.join(names)})))" for names in columns)
    found = connection.rows(f"SELECT run_id, count(*), {sums} FROM {rows} GROUP BY run_id")
    return {run_id: digest for run_id, *digest in found}


def digests_by_id(
    connection: Connection, part: ContentPart, rows: str, outcomes: str
) -> dict[int, list[Any]]:
    """`digests` of a part, with each row known by the item and repeat that `outcomes` gives it."""
    # Hashing before the join keeps long lists of draws out of its table.
    values = f"SELECT run_id, row_index, hash({', '.join(part.compared)}) AS digest FROM {rows}"
    keys = f"SELECT run_id, row_index, hash(item, repeat) AS key FROM {outcomes}"
    joined = f"({values}) JOIN ({keys}) USING (run_id, row_index)"
    return digests(connection, joined, ["key", "digest"])


def of_runs(connection: Connection, database: str, run_ids: Sequence[int]) -> dict[int, list[Any]]:
    """For each run of an attached store, a value that only a run with the same content shares."""
    described = connection.rows(
        f"SELECT run_id, answers, d.name, default_loss, score_range FROM {database}._selpred.runs "
        f"JOIN {database}._selpred.datasets AS d USING (dataset_id) "
        f"LEFT JOIN {database}._selpred.judged_runs USING (run_id) WHERE run_id IN ?::INTEGER[]",
        [run_ids],
    )
    content = {run_id: details for run_id, *details in described}
    found: list[dict[int, list[Any]]] = [{}]
    for part, judged in ((OUTCOMES, False), (JUDGED_OUTCOMES, True)):
        if ids := [run_id for run_id in run_ids if bool(content[run_id][0]) == judged]:
            columns = ["item", "repeat", *part.compared]
            found[0] |= digests(connection, part.rows(ids, database), columns)
    for part in OTHER_PARTS if run_ids else ():
        rows, outcomes = part.rows(run_ids, database), OUTCOMES.rows(run_ids, database)
        found.append(digests_by_id(connection, part, rows, outcomes))
    return {i: [*details, *(d.get(i) for d in found)] for i, details in content.items()}
