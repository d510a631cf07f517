"""The groups and splits of staged runs, set on their dataset, with errors that name the row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import polars as pl

from selpred.errors import InputError, counted, quoted
from selpred.ingest.load import packed_keys
from selpred.ingest.load.staging import ITEM_FIELDS, StagedRun
from selpred.ingest.load.streams import joined, relation, shown
from selpred.store import items, keys
from selpred.store.connection import Connection

_SCHEMA = {"item": pl.String, "group_key": pl.String, "split": pl.String}
_PACKED = {**packed_keys.ITEM, **packed_keys.GROUP, "split": pl.String}
_RELATION = "_staged_items"


def set_items(
    connection: Connection, dataset_id: int, runs: Sequence[StagedRun], *, dry_run: bool
) -> list[str]:
    """Set them for runs of one dataset, and say which runs take some from it."""
    fresh = not items.count_items(connection, dataset_id)
    notes = [] if fresh else list(_takings(connection, dataset_id, runs))
    stating = [run for run in runs if run.filled.intersection(ITEM_FIELDS)]
    if fresh and len(stating) == 1 and _is_plain(connection, stating[0]):
        if not dry_run:
            with (
                _packed(connection, stating) as rows,
                keys.compressing(connection, text_ids="item_text" in stating[0].filled),
            ):
                items.add_items(connection, dataset_id, rows)
    elif stating:
        _set(connection, dataset_id, stating, dry_run)
    if fresh and not dry_run and _may_take(runs):
        notes = list(_takings(connection, dataset_id, runs))
    return notes


def _may_take(runs: Sequence[StagedRun]) -> bool:
    """Whether one of them lacks a field that another states."""
    return len({frozenset(run.filled.intersection(ITEM_FIELDS)) for run in runs}) > 1


def _is_plain(connection: Connection, run: StagedRun) -> bool:
    """Whether the run's items can be stored as they are, with nothing to merge or spread."""
    if run.has_repeats or not run.filled.issuperset(ITEM_FIELDS):
        return not run.has_repeats
    with _packed(connection, [run]) as rows:
        return items.splits_are_whole(connection, rows)


def would_change(connection: Connection, dataset_id: int, run: StagedRun) -> bool:
    """Whether the run states a group or a split that its dataset lacks."""
    stating = bool(run.filled.intersection(ITEM_FIELDS))
    return stating and _set(connection, dataset_id, [run], True) != items.ItemChanges()


def _items(connection: Connection, runs: Sequence[StagedRun]) -> AbstractContextManager[None]:
    packed = joined(frame for run in runs for frame in run.packed_keys())
    frames = (packed_keys.unpacked(f).rename({"group": "group_key"}, strict=False) for f in packed)
    return relation(connection, _RELATION, _SCHEMA, frames)


@contextmanager
def _packed(connection: Connection, runs: Sequence[StagedRun]) -> Iterator[str]:
    """The runs' items in the columns of the store's table, as SQL that can be read once."""
    filled = {name for run in runs for name in run.filled}
    schema = {name: dtype for name, dtype in _PACKED.items() if name in filled}
    empty = (
        f", NULL::{'VARCHAR' if dtype == pl.String else 'BIGINT'} AS {name}"
        for name, dtype in _PACKED.items()
        if name not in filled
    )
    frames = (frame for run in runs for frame in run.packed_keys())
    with (
        shown("Groups and splits", sum(run.rows for run in runs), frames) as read,
        relation(connection, _RELATION, schema, read),
    ):
        yield f"(SELECT *{''.join(empty)} FROM {_RELATION})"


def _set(
    connection: Connection, dataset_id: int, runs: Sequence[StagedRun], dry_run: bool
) -> items.ItemChanges:
    if _are_held(connection, dataset_id, runs):
        return items.ItemChanges()
    try:
        with _items(connection, runs):
            return items.set_items(connection, dataset_id, _RELATION, dry_run=dry_run)
    except items.ItemConflictError as conflict:
        place = next(_places(runs, conflict), runs[0].info.source)
        remedy = "Correct the file."
        if conflict.stored:
            remedy = (
                f"If these are other items than those of the dataset {quoted(runs[0].dataset)}, "
                "pass --dataset NAME. To set them anew, first delete the runs that hold them."
            )
        raise InputError(f"{place}: {conflict.cause}", f"{conflict.remedy} {remedy}") from None


def _are_held(connection: Connection, dataset_id: int, runs: Sequence[StagedRun]) -> bool:
    """A quick way to see that there is nothing to set. False proves nothing."""
    if len(runs) > 1 or runs[0].rows != items.count_items(connection, dataset_id):
        return False
    with _packed(connection, runs) as rows:
        return items.holds_exactly(connection, dataset_id, rows)


def _places(runs: Sequence[StagedRun], conflict: items.ItemConflictError) -> Iterator[str]:
    """The rows that state the value in conflict, then any others of the item."""
    for exact in (True, False):
        for run in runs:
            for frame in run.keys():  # noqa: SIM118
                rows = frame.filter(item=conflict.item)
                if exact and conflict.field in rows:
                    rows = rows.filter(pl.col(conflict.field) == conflict.value)
                if not exact or conflict.field in rows:
                    yield from map(run.where, rows["place"])


def _takings(connection: Connection, dataset_id: int, runs: Sequence[StagedRun]) -> Iterator[str]:
    """A note for each run that has no groups, or no splits, but gets some from its dataset."""
    sql = (
        "SELECT count(group_text) + count(group_number), count(split) "
        "FROM _selpred.stored_items WHERE dataset_id = ?"
    )
    held = dict(zip(ITEM_FIELDS, connection.rows(sql, [dataset_id])[0], strict=True))
    for run in runs:
        if lacking := [name for name in ITEM_FIELDS if held[name] and name not in run.filled]:
            yield from _taken(connection, dataset_id, run, lacking)


def _taken(
    connection: Connection, dataset_id: int, run: StagedRun, lacking: list[str]
) -> Iterator[str]:
    with _items(connection, [run]):
        groups, splits = connection.rows(
            "SELECT count(group_key), count(split) FROM _selpred.items "
            f"WHERE dataset_id = ? AND item IN (SELECT item FROM {_RELATION})",
            [dataset_id],
        )[0]
    counts = {"group": groups, "split": splits}
    taken = [f"the {name}s of {counted(counts[name], 'item')}" for name in lacking if counts[name]]
    if taken:
        yield (
            f"{quoted(run.name)} takes {' and '.join(taken)} from the dataset "
            f"{quoted(run.dataset)}. If its items only share their ids with those, import it "
            "with --dataset NAME."
        )
