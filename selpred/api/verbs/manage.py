"""The verbs that look into the store, or look after it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as replaced
from typing import TYPE_CHECKING, Literal

from selpred.api.base import StoreBase, shares_store
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, as_tuple
from selpred.errors import UsageError, quoted
from selpred.model import DEFAULT_SEED, DEFAULT_SHARES, Run

if TYPE_CHECKING:
    from selpred.store.connection import Connection


class Managing(StoreBase):
    @shares_store
    def runs(
        self,
        run: str | None = None,
        *,
        runs_where: str | None = None,
        output: FilePath | None = None,
        wait: Duration = None,
    ) -> Result:
        """List the stored runs, with their rows by status, signals, tags and splits.

        Args:
            run: A name or a glob. Default: all runs.

        Example:
            store.runs("night-*", runs_where="model = 'small'").frame
        """
        from selpred.analyses.catalog import applicable
        from selpred.manage.inventory import list_runs
        from selpred.store import access, catalog
        from selpred.store.records import run_filter

        is_all = run is None and runs_where is None
        is_new = is_all and not self.path.exists()
        opening = access.throwaway(public=True) if is_new else access.reading(self.path)
        with opening as connection:
            chosen = catalog.all_runs(connection)
            if not is_all:
                chosen = run_filter.chosen(connection, ["*" if run is None else run], runs_where)
            findings = list_runs(connection, [one.name for one in chosen], run, applicable)
        if is_new:
            findings = replaced(findings, assumptions=[f"There is no store at {self.path} yet."])
        return self._finish(findings, output=output)

    @shares_store
    def sql(
        self,
        query: str | None = None,
        *,
        file: FilePath | None = None,
        param: Mapping[str, object] | Names = None,
        tables: Mapping[str, object] | None = None,
        output: FilePath | None = None,
        save: bool = False,
        wait: Duration = None,
        no_read_log: bool = False,
    ) -> Result:
        """Run one read-only query over the views and macros, and any data files that it names.

        Args:
            query: One DuckDB statement.
            file: A file that holds the query, in place of `query`.
            param: The value of each $name in the query, as {name: value} or "NAME=VALUE".
            tables: polars, pandas or Arrow tables, by the names that the query calls them.
            save: Keep the rows in the view `results`.

        Example:
            store.sql(
                "FROM outcomes JOIN costs USING (item) WHERE run = $run",
                param={"run": "baseline"},
                tables={"costs": frame},
            )
        """
        from selpred.manage import sql
        from selpred.store import access

        query = sql.query_text(query, file)
        parameters = sql.parameters_of(param, query)
        files = sql.named_files(query, parameters, self.path)
        with access.reading(self.path, readable=files) as connection:
            findings = sql.run_query(connection, query, parameters, tables or {})
        return self._finish(findings, output=output, save=save, inputs=[*files, file])

    @shares_store
    def derive(
        self, name: str, expression: str, *, replace: bool = False, wait: Duration = None
    ) -> Result:
        """Define a signal as a SQL formula, for stored and later runs.

        Args:
            name: The new signal's name.
            expression: SQL over one outcome's signals and tags.
            replace: Overwrite another definition of that name.

        Example:
            store.derive("blend", "0.5 * confidence + 0.5 * agreement")
        """
        from selpred.manage.derive import derive

        with self._changing() as (connection, _):
            findings = derive(connection, name, expression, replace=replace)
        return self._finish(findings)

    @shares_store
    def tag(
        self,
        run: str,
        tags: Mapping[str, object] | Names = None,
        *,
        where: str | None = None,
        remove: Names = None,
        runs_where: str | None = None,
        wait: Duration = None,
    ) -> Result:
        """Tag items. A tag holds for every run of the dataset, and hides a run's own of that key.

        Args:
            run: A name or a glob. The items of these runs are tagged.
            tags: {key: value} or "KEY=VALUE".
            where: A SQL filter that picks the rows whose items are tagged.
            remove: Keys to remove.

        Example:
            store.tag("baseline", {"level": "hard"}, where="correct = 0")
        """
        from selpred.manage.assignment import tag

        given = _changes("tag", tags, remove)
        wanted = {key: None if value is None else str(value) for key, value in given.items()}
        with self._changing(run, where=runs_where) as (connection, runs):
            findings = tag(connection, runs, wanted, where)
        return self._finish(findings)

    @shares_store
    def split(
        self,
        run: str,
        *,
        shares: Sequence[float] = DEFAULT_SHARES,
        seed: int = DEFAULT_SEED,
        to: Literal["train", "dev", "test"] | None = None,
        where: str | None = None,
        runs_where: str | None = None,
        wait: Duration = None,
    ) -> Result:
        """Put groups in train, dev or test, for every run of the dataset. A split can't change.

        Args:
            run: A name or a glob. The groups of these runs are divided.
            shares: The relative sizes of train, dev and test.
            seed: The seed of the hash that divides the groups.
            to: Put all of the groups in this split.
            where: A SQL filter that picks the rows whose groups get a split.

        Example:
            store.split("baseline", shares=[2, 1, 1])
        """
        from selpred.manage.assignment import split

        with self._changing(run, where=runs_where) as (connection, runs):
            findings = split(connection, runs, shares=shares, seed=seed, to=to, where=where)
        return self._finish(findings)

    @shares_store
    def set(
        self,
        run: str,
        meta: Mapping[str, object] | Names = None,
        *,
        remove: Names = None,
        runs_where: str | None = None,
        wait: Duration = None,
    ) -> Result:
        """Change the metadata of runs. Importing their files again leaves it as it was set.

        Args:
            run: A name or a glob.
            meta: {key: value} or "KEY=VALUE". model, mode, task, git_commit, git_dirty and
                created_at are columns of the view `runs`; other keys are in its manifest.
            remove: Keys to remove.

        Example:
            store.set("night-12", {"git_commit": "4f2a9c1", "temperature": 0.2})
        """
        from selpred.manage.naming import set_metadata

        wanted = _changes("set", meta, remove)
        with self._changing(run, where=runs_where) as (connection, runs):
            findings = set_metadata(connection, runs, wanted)
        return self._finish(findings)

    @shares_store
    def rename(self, old: str, new: str, *, wait: Duration = None) -> Result:
        """Rename a run. It keeps its labels, calibrated signals, saved results and logged reads.

        Args:
            old: The run's name.
            new: A name that no other run has.

        Example:
            store.rename("predictions", "baseline")
        """
        from selpred.manage.naming import rename

        with self._changing() as (connection, _):
            findings = rename(connection, old, new)
        return self._finish(findings)

    @contextmanager
    def _changing(
        self, *patterns: str, where: str | None = None
    ) -> Iterator[tuple[Connection, list[Run]]]:
        """A transaction on the existing store, and the runs that the names or globs match."""
        from selpred.store import access
        from selpred.store.records import run_filter

        access.require(self.path)
        with access.writing(self.path) as connection:
            yield connection, run_filter.chosen(connection, patterns, where)

    @shares_store
    def delete(
        self,
        *runs: str,
        signal: Names = None,
        runs_where: str | None = None,
        wait: Duration = None,
    ) -> Result:
        """Remove runs, and signals that you defined.

        Human labels go with the last run that judges their answers. The log of reads stays.

        Args:
            runs: Names or globs.
            signal: Derived or calibrated signals to remove from every run.

        Example:
            store.delete("night-*", runs_where="created_at < '2026-01-01'")
        """
        from selpred.manage.maintenance import delete

        if not runs and (runs_where is not None or not as_tuple(signal)):
            raise UsageError(
                "delete needs a run or --signal NAME.",
                "`selpred runs` lists them. With --runs-where, '*' stands for all runs.",
            )
        with self._changing(*runs, where=runs_where) as (connection, chosen):
            findings = delete(connection, chosen, runs, as_tuple(signal))
        return self._finish(findings)

    @shares_store
    def migrate(self, *, wait: Duration = None) -> Result:
        """Bring the store up to this release, after a backup, or create it. Any verb does this
        when it has to.

        Args:

        Example:
            selpred.open("team.duckdb").migrate()
        """
        from selpred.manage.maintenance import migrate

        return self._finish(migrate(self.path))

    @shares_store
    def export(
        self,
        directory: FilePath,
        *runs: str,
        replace: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
    ) -> Result:
        """Write the store, or some runs, as a folder of Parquet files, which `ingest` takes back.

        Args:
            directory: A new or empty folder.
            runs: Names or globs. Default: the whole store.
            replace: Overwrite an earlier export in the folder.

        Example:
            store.export("snapshot", replace=True)
        """
        from selpred.manage.transfer import export

        return self._finish(export(self.path, directory, runs, runs_where, replace))


def _changes(verb: str, given: Mapping[str, object] | Names, remove: Names) -> dict[str, object]:
    """The new value of each key. None removes it."""
    if not isinstance(given, Mapping):
        for text in as_tuple(given):
            if not text.partition("=")[2]:
                raise UsageError(f"{quoted(text)} is not KEY=VALUE.", "--remove KEY removes a key.")
        given = {text.partition("=")[0]: text.partition("=")[2] for text in as_tuple(given)}
    if not (changes := {**given, **dict.fromkeys(as_tuple(remove))}):
        raise UsageError(f"{verb} needs KEY=VALUE or --remove KEY.")
    return changes
