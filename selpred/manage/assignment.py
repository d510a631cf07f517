"""`tag` and `split`: saying more about a dataset's items after their runs are stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from selpred.arguments import check_choice, check_count
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.model import SPLITS, Run
from selpred.result import Findings, provenance
from selpred.samples import filters
from selpred.stats.decisions.splitting import assign
from selpred.store import catalog, items, reads
from selpred.store.connection import Connection
from selpred.store.signals import derived
from selpred.store.signals.columns import RunColumns

_SPLIT_SIZES = """
SELECT split, count(DISTINCT group_id) AS n_groups, count(DISTINCT item) AS items
FROM _selpred.outcome_rows WHERE run_id IN ?
GROUP BY split ORDER BY list_position(['train', 'dev', 'test'], split)
"""


def tag(
    connection: Connection, runs: Sequence[Run], tags: Mapping[str, str | None], where: str | None
) -> Findings:
    """Set tags on the runs' items; a value of None removes one that was set this way."""
    for key in tags:
        if not key.strip() or key.lower() in filters.FIELDS:
            raise UsageError(
                f"{quoted(key)} can't name a tag.", "Choose another; `selpred split` sets splits."
            )
    dataset_id = _one_dataset(runs)
    chosen = _chosen_items(connection, "tag", runs, where).select("item")
    rows = []
    for key, value in tags.items():
        wanted = chosen.with_columns(key=pl.lit(key), value=pl.lit(value, pl.String))
        with connection.registered("wanted_tags", wanted.to_arrow()):
            changed = items.set_tags(connection, dataset_id, "wanted_tags")
        rows.append({"key": key, "value": value, "items": chosen.height, "changed": changed})
    sharing = [run for run in catalog.all_runs(connection) if run.dataset_id == dataset_id]
    # A formula may read the tag.
    notes = derived.refresh(connection, sharing, builtins=False)
    if None in tags.values():
        notes.append("A tag from a run's own file is never removed; it shows again.")
    schema = {"key": pl.String, "value": pl.String, "items": pl.Int64, "changed": pl.Int64}
    parameters = {"runs": [run.name for run in runs], "tags": dict(tags), "where": where}
    return Findings(
        pl.DataFrame(rows, schema),
        {"items": chosen.height},
        notes,
        provenance("tag", parameters),
        [f"This holds for every run of the dataset {quoted(runs[0].dataset)}."],
    )


def split(
    connection: Connection,
    runs: Sequence[Run],
    *,
    shares: Sequence[float],
    seed: int,
    to: str | None,
    where: str | None,
) -> Findings:
    """Give a split to the groups that have none: `to`, or one drawn by hash."""
    check_count("--seed", seed, least=0)
    if len(shares) != len(SPLITS) or not all(0 <= s < 1e9 for s in shares) or not sum(shares):
        raise UsageError(
            f"--shares {listing(shares)} are not three sizes for train, dev and test.",
            "For example: --shares 20,40,40.",
        )
    dataset_id = _one_dataset(runs)
    chosen = _chosen_items(connection, "split", runs, where)
    if to is not None:
        check_choice("--to", to, list(SPLITS))
        wanted = chosen.with_columns(split=pl.lit(to))
    else:
        unsplit = chosen.filter(pl.col("split").is_null())
        parts = assign(unsplit["group_id"].cast(pl.Binary).to_numpy(), shares, str(seed))
        wanted = unsplit.with_columns(split=pl.Series(SPLITS).gather(parts))
    table = wanted.select("item", "split", group_key=pl.lit(None, pl.String)).to_arrow()
    with connection.registered("wanted_splits", table):
        changed = items.set_items(connection, dataset_id, "wanted_splits").splits
    kept = chosen["split"].count()
    notes = [f"{counted(kept, 'item')} had a split already, which is locked."] if kept else []
    names = [run.name for run in runs]
    parameters = {"runs": names, "shares": list(shares), "to": to, "where": where}
    return Findings(
        connection.frame(_SPLIT_SIZES, [[run.run_id for run in runs]]),
        {"changed": changed, "kept": kept},
        notes,
        provenance("split", parameters, seed=seed),
        [
            f"{counted(changed, 'item')} got a permanent split, in every run of the dataset "
            f"{quoted(runs[0].dataset)}."
        ],
    )


def _one_dataset(runs: Sequence[Run]) -> int:
    if len(datasets := {run.dataset for run in runs}) > 1:
        raise UsageError(
            f"those runs are in several datasets: {listing(sorted(datasets))}.",
            "Take one dataset at a time.",
        )
    return runs[0].dataset_id


def _chosen_items(
    connection: Connection, verb: str, runs: Sequence[Run], where: str | None
) -> pl.DataFrame:
    """The item, group_id and split of each item that has a row which meets `where`."""
    frames, tested = [], []
    for run in runs:
        frame = connection.frame(
            "SELECT item, group_id, split FROM _selpred.outcome_rows WHERE run_id = ? "
            "ORDER BY row_index",
            [run.run_id],
        )
        if where is not None:
            columns = RunColumns.of(connection, run)
            frame = frame.filter(
                filters.matching_rows(connection, columns, where, "loss", frame.height)
            )
            tested += [run.name] if "test" in frame["split"] else []
        frames.append(frame)
    chosen = pl.concat(frames).unique("item")
    if chosen.is_empty():
        raise SelpredError(f"no row meets --where {quoted(where, 200)}.", "Nothing was changed.")
    if tested:
        reads.record(connection, verb, tested, {"where": where})
    return chosen
