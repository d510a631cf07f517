"""Where the scored rows of a run are not a fair sample of its answers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred.errors import counted, quoted
from selpred.model import Run
from selpred.stats.cells import Floats
from selpred.stats.decisions.splitting import unit_hash
from selpred.store.connection import Connection

_HAS_TRUTH = """
SELECT truth IS NOT NULL AS known FROM _selpred.outcomes WHERE run_id = ? ORDER BY row_index
"""
_IS_UNEVEN = """
SELECT min(inclusion_prob) < max(coalesce(inclusion_prob, 1)) FROM _selpred.labels
WHERE dataset_id = ? AND answers = ?
"""
_INCLUSION = """
SELECT coalesce(inclusion_prob, 1) AS chance
FROM (FROM _selpred.judged_answers WHERE run_id = ?)
LEFT JOIN (FROM _selpred.label_resolutions WHERE dataset_id = ? AND answers = ?)
    USING (item, repeat)
ORDER BY row_index
"""


@dataclass(frozen=True)
class Unevenness:
    """How much likelier some of a sample's rows were to be scored than others."""

    # For each row, the chance of keeping it that would even this out.
    keep: Floats
    # What to say where the rows are used as they are, and where they are evened out.
    warning: str
    correction: str

    def evened(self, frame: pl.DataFrame, item: str, seed: int) -> pl.DataFrame:
        ids = frame.select(pl.format("{}/{}", item, "repeat").cast(pl.Binary)).to_series()
        return frame.filter(unit_hash(ids.to_numpy(), f"evened {seed}") < self.keep)


def find(
    connection: Connection, run: Run, answers: str | None, frame: pl.DataFrame
) -> Unevenness | None:
    """`frame` has the chosen rows' `status` and `row_index`."""
    if answers is not None:
        return _of_labels(connection, run, answers, frame)
    status = frame["status"]
    if not ((status == "unscored").any() and (status == "abstained").any()):
        return None
    if not (status == "answered").any():
        text = (
            f"In {quoted(run.name)}, no answer has a truth yet, so only abstentions are counted "
            "and coverage shows as 0. Add truths with `selpred ingest FILE --kind truth`."
        )
        return Unevenness(np.ones(frame.height), text, text)
    known = connection.frame(_HAS_TRUTH, [run.run_id])["known"].gather(frame["row_index"])
    extra = (status == "abstained") & ~known
    if not (extra.any() and known.any() and ((status == "unscored") & ~known).any()):
        return None
    rows = f"{counted(int(extra.sum()), 'abstention')} with no truth"
    return Unevenness(
        (~extra).cast(pl.Float64).to_numpy(),
        f"In {quoted(run.name)}, coverage counts {rows}, but no answer with none, so it and the "
        "areas run low. Leave out both with --where 'truth IS NOT NULL'.",
        f"Left out of {quoted(run.name)}: {rows}, as are the answers with none.",
    )


def _of_labels(
    connection: Connection, run: Run, answers: str, frame: pl.DataFrame
) -> Unevenness | None:
    if not connection.value(_IS_UNEVEN, [run.dataset_id, answers]):
        return None
    stored = connection.frame(_INCLUSION, [run.run_id, run.dataset_id, answers])
    chances = stored["chance"].gather(frame["row_index"]).to_numpy()
    least = chances[(frame["status"] == "answered").to_numpy()].min(initial=1.0)
    start = f"The labels of {quoted(run.name)} were sampled unevenly"
    return Unevenness(
        np.minimum(least / chances, 1.0),
        f"{start}, and figures that rest on them describe the labelled rows alone. Only `selpred "
        "judge` and `selpred threshold` allow for that.",
        f"{start}, so they were thinned by a seeded hash until each had the chance {least:g}, the "
        "least inclusion_prob. The guarantee then covers all answers, labelled or not.",
    )
