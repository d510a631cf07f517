"""Merging an attached store into this one. Nothing in either is lost."""

from __future__ import annotations

from dataclasses import dataclass, field

from selpred.errors import InputError, counted, quoted
from selpred.model import ADDED, REPLACED, UNCHANGED
from selpred.store import catalog, items, resources
from selpred.store.connection import Connection, identifier
from selpred.store.records import content, labels, metadata, saved
from selpred.store.signals import derived

# An item of shared answers whose text differs among its judges, or from a replaced judge's.
_OTHER_ANSWERS = """
SELECT answers, item FROM (FROM _answer_digests UNION {digests})
GROUP BY dataset_id, answers, item, repeat HAVING count(DISTINCT answer_digest) > 1
ORDER BY ALL LIMIT 1
"""
_ANSWER_DIGESTS = """
SELECT dataset_id, answers, item, repeat, answer_digest
FROM _selpred.judged_answers JOIN _selpred.verdicts USING (run_id, row_index)
"""
# The tables whose rows are the same wherever this key is.
_KEYED = dict.fromkeys(("results", "result_rows", "result_runs"), "result_id") | {
    "reads": "read_id"
}
_HANDLED = {"datasets", "stored_items", "item_tags", "definitions"}


@dataclass
class Merged:
    # What became of each incoming run, by name.
    actions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Merge:
    connection: Connection
    # The attached store, and what to call it in messages.
    database: str
    source: str
    replace: bool

    def run(self) -> Merged:
        """Merge, in the caller's transaction. A clash is an error unless `replace` settles it."""
        merged = Merged(self._actions())
        replaced = [
            r for r in catalog.all_runs(self.connection) if merged.actions.get(r.name) == REPLACED
        ]
        self.connection.execute(
            f"CREATE TEMP TABLE _answer_digests AS {_ANSWER_DIGESTS} "
            "SEMI JOIN _selpred.labels USING (dataset_id, answers, item, repeat)"
        )
        for run in replaced:
            catalog.delete_run(self.connection, run)
        saved.mark_stale(self.connection, [run.name for run in replaced])
        self._merge_records([n for n, action in merged.actions.items() if action == UNCHANGED])
        self._number([name for name, action in merged.actions.items() if action != UNCHANGED])
        for table, columns in catalog.stored_columns(self.connection, self.database).items():
            if table not in _HANDLED:
                self._copy(table, columns)
        datasets = self.connection.rows("SELECT old_id, new_id FROM _dataset_ids")
        for old_id, new_id in datasets:
            self._merge_items(old_id, new_id)
        self._settle_labels()
        for dataset_id in {run.dataset_id for run in replaced}:
            catalog.release_items(self.connection, dataset_id)
        self._merge_definitions()
        merged.notes = derived.refresh(
            self.connection, catalog.all_runs(self.connection), builtins=False
        )
        for table in ("_dataset_ids", "_run_ids", "_answer_digests"):
            self.connection.execute(f"DROP TABLE {table}")
        return merged

    def _actions(self) -> dict[str, str]:
        runs = self.connection.rows(
            f"SELECT name, new.run_id, old.run_id FROM {self.database}._selpred.runs AS new "
            "LEFT JOIN _selpred.runs AS old USING (name) ORDER BY name"
        )
        in_both = [(new_id, old_id) for _, new_id, old_id in runs if old_id is not None]
        incoming = content.of_runs(
            self.connection, self.database, [new_id for new_id, _ in in_both]
        )
        stored = content.of_runs(self.connection, "store", [old_id for _, old_id in in_both])
        actions = {}
        for name, new_id, old_id in runs:
            same = old_id is not None and incoming[new_id] == stored[old_id]
            actions[name] = ADDED if old_id is None else UNCHANGED if same else REPLACED
            if actions[name] == REPLACED and not self.replace:
                raise InputError(
                    f"{self.source}: the store has a run named {quoted(name)} with other content.",
                    "Pass --replace to overwrite it, or import into another store.",
                )
        return actions

    def _merge_records(self, names: list[str]) -> None:
        """Of runs whose rows both stores have: the metadata and past truths that this one lacks."""
        pairs = self.connection.rows(
            f"SELECT name, new.run_id, old.run_id FROM {self.database}._selpred.runs AS new "
            "JOIN _selpred.runs AS old USING (name) WHERE name IN ?::VARCHAR[]",
            [names],
        )
        theirs, ours = (metadata.of_runs(self.connection, d) for d in (self.database, "store"))
        for name, new_id, old_id in pairs:
            new, old = theirs[new_id], ours[old_id]
            differing = {k for k in new.edited if new.values.get(k) != old.values.get(k)}
            for key in () if self.replace else sorted(differing & old.edited):
                raise InputError(
                    f"{self.source}: {quoted(key)} of the run {quoted(name)} was set to "
                    f"{quoted(old.values.get(key))} here and {quoted(new.values.get(key))} there.",
                    "Pass --replace to take the export's.",
                )
            metadata.update(self.connection, old_id, old.lacking(new.values))
            metadata.edit(self.connection, old_id, {k: new.values.get(k) for k in differing})
        if self.connection.value(f"SELECT 1 FROM {self.database}._selpred.truth_changes LIMIT 1"):
            query = resources.query("merge_truth_changes").format(database=self.database)
            self.connection.execute(query, {"names": names})

    def _number(self, copied: list[str]) -> None:
        """Give the incoming datasets, and the runs to be copied, their ids in this store."""
        self.connection.execute(
            "INSERT INTO _selpred.datasets SELECT row_number() OVER (ORDER BY dataset_id) + "
            "(SELECT coalesce(max(dataset_id), -1) FROM _selpred.datasets), name "
            f"FROM {self.database}._selpred.datasets "
            "ANTI JOIN _selpred.datasets AS known USING (name);"
            "CREATE TEMP TABLE _dataset_ids AS SELECT new.dataset_id AS old_id, "
            f"known.dataset_id AS new_id FROM {self.database}._selpred.datasets AS new "
            "JOIN _selpred.datasets AS known USING (name)"
        )
        self.connection.execute(
            "CREATE TEMP TABLE _run_ids AS SELECT run_id AS old_id, row_number() OVER "
            "(ORDER BY run_id) + (SELECT coalesce(max(run_id), -1) FROM _selpred.runs) AS new_id "
            f"FROM {self.database}._selpred.runs WHERE name IN ?::VARCHAR[]",
            [copied],
        )

    def _copy(self, table: str, columns: list[str]) -> None:
        selected = {column: f"t.{identifier(column)}" for column in columns}
        source = f"{self.database}._selpred.{table} AS t"
        for column in ("run_id", "dataset_id"):
            if column in columns:
                selected[column] = f"_{column}s.new_id"
                source += f" JOIN _{column}s ON _{column}s.old_id = t.{column}"
        rows = f"SELECT {', '.join(selected.values())} FROM {source}"
        if table in _KEYED:
            rows += f" ANTI JOIN _selpred.{table} AS known USING ({_KEYED[table]})"
        elif "run_id" not in columns:
            rows += f" EXCEPT SELECT {', '.join(map(identifier, columns))} FROM _selpred.{table}"
        self.connection.execute(f"INSERT INTO _selpred.{table} {rows}")

    def _merge_items(self, old_id: int, new_id: int) -> None:
        settings, tags = (
            f"(FROM {self.database}._selpred.{table} WHERE dataset_id = {old_id})"
            for table in ("stored_items", "item_tags")
        )
        try:
            if not items.count_items(self.connection, new_id):
                items.add_items(self.connection, new_id, settings)
            elif not items.holds_exactly(self.connection, new_id, settings):
                rows = f"(FROM {self.database}._selpred.items WHERE dataset_id = {old_id})"
                items.set_items(self.connection, new_id, rows)
        except items.ItemConflictError as conflict:
            raise InputError(
                f"{self.source}: {conflict.cause}",
                f"{conflict.remedy} Import it into another store.",
            ) from None
        clashes = self.connection.rows(
            f"SELECT item, key, old.value, new.value, count(*) OVER () FROM {tags} AS new "
            "JOIN _selpred.item_tags AS old USING (item, key) "
            f"WHERE old.dataset_id = {new_id} AND old.value <> new.value ORDER BY ALL LIMIT 1"
        )
        for item, key, ours, theirs, count in () if self.replace else clashes:
            raise InputError(
                f"{self.source} would change {counted(count, 'tag')}: {quoted(key)} of item "
                f"{quoted(item)} is {quoted(ours)} here and {quoted(theirs)} there.",
                "Pass --replace to take the export's.",
            )
        items.set_tags(self.connection, new_id, tags)

    def _settle_labels(self) -> None:
        """Resolve the merged labels, unless that would lose some or pass them to other answers."""
        for answers, item in self.connection.rows(_OTHER_ANSWERS.format(digests=_ANSWER_DIGESTS)):
            raise InputError(
                f"{self.source}: the answers named {quoted(answers)} are not those of this store: "
                f"item {quoted(item)} has another text, so their labels can't be shared.",
                "Import it into another store, or delete the runs that judge those answers first.",
            )
        if orphans := labels.held_only_by(self.connection, []).height:
            raise InputError(
                f"{self.source}: replacing would leave {counted(orphans, 'human label')} with no "
                "run that judges their answers.",
                "Delete the run first if you mean to lose them.",
            )
        judged = "SELECT DISTINCT dataset_id, answers FROM _selpred.labels"
        for dataset_id, name in self.connection.rows(judged):
            labels.resolve(self.connection, labels.JudgedAnswers(dataset_id, name))

    def _merge_definitions(self) -> None:
        ours = {definition.name: definition for definition in derived.definitions(self.connection)}
        theirs = (
            f"SELECT name, kind, body FROM {self.database}._selpred.definitions ORDER BY position"
        )
        for definition in (derived.Definition(*row) for row in self.connection.rows(theirs)):
            if ours.get(definition.name, definition) != definition and not self.replace:
                raise InputError(
                    f"{self.source} defines the signal {quoted(definition.name)} in another way.",
                    "Pass --replace to take the export's, in every run.",
                )
            derived.define(self.connection, definition)
