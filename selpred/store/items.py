"""What belongs to a dataset's items: groups and splits, which are locked, and later tags."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from selpred.errors import SelpredError, quoted
from selpred.store import keys
from selpred.store.connection import Connection, QueryError

_GROUPED = "(group_text IS NOT NULL OR group_number IS NOT NULL)"


class ItemConflictError(SelpredError):
    """An item, or its whole group, would get a second group or split."""

    def __init__(
        self, field: str, item: str, value: str, other: str, *, group: str | None, stored: bool
    ) -> None:
        # `field` is "group" or "split". `item` is a new row that takes part, with its `value`.
        self.field, self.item, self.value, self.other = field, item, value, other
        # Set when the clash is with other items of this group.
        self.group = group
        # `other` is in the store, and not among the new rows.
        self.stored = stored
        subject = f"item {quoted(item)}"
        if group is not None:
            subject = f"group {quoted(group)}, of {subject},"
        if stored:
            cause = f"{subject} already has the {field} {quoted(other)}, not {quoted(value)}."
            remedy = "Groups and splits are locked once set."
        else:
            cause = f"{subject} is in two {field}s, {quoted(other)} and {quoted(value)}."
            remedy = "An item has one group, and a group has one split."
        super().__init__(cause, remedy)


@dataclass(frozen=True)
class ItemChanges:
    """How many items got a group, or a split, that they lacked."""

    groups: int = 0
    splits: int = 0


def dataset_id(connection: Connection, name: str) -> int | None:
    found: int | None = connection.value(
        "SELECT dataset_id FROM _selpred.datasets WHERE name = ?", [name]
    )
    return found


def splits_are_whole(connection: Connection, table_name: str) -> bool:
    """Whether all the rows of each group have the same split, or all have none.

    Here, in `holds_exactly` and in `add_items`, the relation has the table's own columns.
    """
    return not connection.value(
        f"SELECT 1 FROM {table_name} WHERE {_GROUPED} GROUP BY group_text, group_number "
        "HAVING min(coalesce(split, '')) <> max(coalesce(split, '')) LIMIT 1"
    )


def holds_exactly(connection: Connection, dataset_id: int, table_name: str) -> bool:
    """Whether the relation's groups are just the dataset's, or it has none; and so its splits.

    That is the usual case after a dataset's first run, and one pass over each side shows it.
    """
    stated = _digests(connection, table_name)
    held = _digests(connection, f"_selpred.stored_items WHERE dataset_id = {int(dataset_id)}")
    return all(new is None or new == old for new, old in zip(stated, held, strict=True))


def _digests(connection: Connection, rows: str) -> tuple[int | None, ...]:
    # The outer hash mixes the columns, so that values swapped between items change the sum.
    sums = (
        f"sum(hash(hash(item_text, item_number, {columns}))) FILTER ({known})"
        for columns, known in (("group_text, group_number", _GROUPED), ("split", "split NOTNULL"))
    )
    return connection.rows(f"SELECT {', '.join(sums)} FROM {rows}")[0]


def count_items(connection: Connection, dataset_id: int) -> int:
    """How many items of the dataset have a group or a split."""
    sql = "SELECT count(*) FROM _selpred.stored_items WHERE dataset_id = ?"
    return int(connection.value(sql, [dataset_id]))


def add_items(connection: Connection, dataset_id: int, table_name: str) -> None:
    """The quick `set_items`, for distinct items with whole splits in a dataset with none set."""
    connection.execute(
        "INSERT INTO _selpred.stored_items SELECT ?, item_text, item_number, group_text, "
        f"group_number, split FROM {table_name} WHERE {_GROUPED} OR split IS NOT NULL",
        [dataset_id],
    )


def set_items(
    connection: Connection, dataset_id: int, table_name: str, *, dry_run: bool = False
) -> ItemChanges:
    """Set groups and splits from the relation (item, group_key, split), which is read once.

    Items may repeat, and null sets nothing. A split spreads to the whole group. Raises
    ItemConflictError before any change. A dry run works on a read-only connection.
    """
    merged = f"""
        SELECT item, new.group_key AS new_group, other_group, new.split AS new_split, other_split,
            old.group_key AS old_group, old.split AS old_split
        FROM (
            SELECT item, min(group_key) AS group_key, min(split) AS split,
                nullif(max(group_key), min(group_key)) AS other_group,
                nullif(max(split), min(split)) AS other_split
            FROM {table_name} WHERE group_key IS NOT NULL OR split IS NOT NULL GROUP BY item
        ) AS new
        FULL JOIN (FROM _selpred.items WHERE dataset_id = {int(dataset_id)}) AS old USING (item)
    """
    with _temporary(connection, "_merged_items", merged):
        _check_items(connection)
        with _temporary(connection, "_group_splits", _GROUP_SPLITS):
            _check_groups(connection)
            changes = ItemChanges(*connection.rows(_COUNT_CHANGES)[0])
            if not dry_run and changes != ItemChanges():
                connection.execute(_DELETE_CHANGED, [dataset_id])
                connection.execute(_INSERT_CHANGED, [dataset_id])
    return changes


_GROUP_SPLITS = """
    SELECT coalesce(old_group, new_group) AS group_key,
        min(coalesce(old_split, new_split)) AS group_split,
        max(coalesce(old_split, new_split)) AS last_split
    FROM _merged_items
    WHERE coalesce(old_group, new_group) IS NOT NULL AND coalesce(old_split, new_split) IS NOT NULL
    GROUP BY 1
"""
_CHANGED = """(
    FROM (
        SELECT item, old_group, old_split, coalesce(old_group, new_group) AS set_group,
            coalesce(old_split, new_split, group_split) AS set_split
        FROM _merged_items LEFT JOIN _group_splits ON group_key = coalesce(old_group, new_group)
    )
    WHERE set_group IS DISTINCT FROM old_group OR set_split IS DISTINCT FROM old_split
)"""
_COUNT_CHANGES = (
    "SELECT count(set_group) - count(old_group), count(set_split) - count(old_split) "
    f"FROM {_CHANGED}"
)
_DELETE_CHANGED = (
    f"DELETE FROM _selpred.stored_items WHERE dataset_id = ? AND {keys.ITEM} IN "
    f"(SELECT item FROM {_CHANGED} WHERE coalesce(old_group, old_split) IS NOT NULL)"
)
_KEYS = ", ".join((keys.parts("item", "item") | keys.parts("group", "set_group")).values())
_INSERT_CHANGED = f"INSERT INTO _selpred.stored_items SELECT ?, {_KEYS}, set_split FROM {_CHANGED}"


def _check_items(connection: Connection) -> None:
    for field in ("group", "split"):
        for item, new, other, old in connection.rows(
            f"SELECT item, new_{field}, other_{field}, old_{field} FROM _merged_items "
            f"WHERE other_{field} IS NOT NULL OR new_{field} <> old_{field} ORDER BY item LIMIT 1"
        ):
            if other is not None:
                raise ItemConflictError(field, item, other, new, group=None, stored=False)
            raise ItemConflictError(field, item, new, old, group=None, stored=True)


def _check_groups(connection: Connection) -> None:
    group = connection.value(
        "SELECT min(group_key) FROM _group_splits WHERE group_split <> last_split"
    )
    if group is None:
        return
    # What the store already holds for the group comes first, and so is what the rest must match.
    members = """
        SELECT item, coalesce(old_split, new_split) AS split, old_split IS NOT NULL AS stored
        FROM _merged_items WHERE coalesce(old_group, new_group) = $group AND split IS NOT NULL
    """
    _, other, stored = connection.rows(
        f"{members} ORDER BY old_group IS NULL OR NOT stored, NOT stored, item LIMIT 1",
        {"group": group},
    )[0]
    item, value, _ = connection.rows(
        f"{members} AND split <> $other ORDER BY item LIMIT 1", {"group": group, "other": other}
    )[0]
    raise ItemConflictError("split", item, value, other, group=group, stored=stored)


def set_tags(
    connection: Connection, dataset_id: int, table_name: str, *, dry_run: bool = False
) -> int:
    """Set tags from the relation (item, key, value), and return how many changed.

    It is read once, and has one row per item and key. A null value removes the tag.
    """
    changed = f"""
        SELECT item, key, new.value FROM {table_name} AS new
        LEFT JOIN (FROM _selpred.item_tags WHERE dataset_id = {int(dataset_id)}) AS old
        USING (item, key) WHERE new.value IS DISTINCT FROM old.value
    """
    with _temporary(connection, "_changed_tags", changed):
        count: int = connection.value("SELECT count(*) FROM _changed_tags")
        if count and not dry_run:
            connection.execute(
                "DELETE FROM _selpred.item_tags AS old USING _changed_tags AS new "
                "WHERE dataset_id = ? AND old.item = new.item AND old.key = new.key",
                [dataset_id],
            )
            connection.execute(
                "INSERT INTO _selpred.item_tags SELECT ?, key, item, value FROM _changed_tags "
                "WHERE value IS NOT NULL ORDER BY key",
                [dataset_id],
            )
    return count


@contextmanager
def _temporary(connection: Connection, name: str, query: str) -> Iterator[None]:
    connection.execute(f"CREATE TEMP TABLE {name} AS {query}")
    try:
        yield
    finally:
        # Fails inside an aborted transaction, whose own error is the one to report.
        with suppress(QueryError):
            connection.execute(f"DROP TABLE {name}")
