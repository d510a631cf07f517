"""The verbs that look into the store, or look after it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as replaced
from typing import TYPE_CHECKING, Literal

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import FilePath, Names, as_tuple
from selpred.errors import UsageError, quoted
from selpred.model import DEFAULT_SEED, DEFAULT_SHARES, Run

if TYPE_CHECKING:
    from selpred.store.connection import Connection


class Managing(StoreBase):
    def runs(self, run: str | None = None, *, output: FilePath | None = None) -> Result:
        """A row per stored run, or per run that the name or glob `run` matches."""
        from selpred.analyses.catalog import applicable
        from selpred.manage.inventory import list_runs
        from selpred.samples.patterns import stored_runs
        from selpred.store import access, catalog

        is_new = run is None and not self.path.exists()
        opening = access.throwaway(public=True) if is_new else access.reading(self.path)
        with opening as connection:
            chosen = catalog.all_runs(connection) if run is None else stored_runs(connection, [run])
            findings = list_runs(connection, [one.name for one in chosen], run, applicable)
        if is_new:
            findings = replaced(findings, assumptions=[f"There is no store at {self.path} yet."])
        return self._finish(findings, output=output)

    def sql(self, query: str, *, output: FilePath | None = None, save: bool = False) -> Result:
        """Run one read-only query over the views and macros, and any data files that it names."""
        from selpred.manage.sql import named_files, run_query
        from selpred.store import access

        files = named_files(query, self.path)
        with access.reading(self.path, readable=files) as connection:
            findings = run_query(connection, query)
        return self._finish(findings, output=output, save=save, inputs=files)

    def derive(self, name: str, expression: str, *, replace: bool = False) -> Result:
        """Define a signal as a SQL formula over signals and tags, for stored and later runs."""
        from selpred.manage.derive import derive

        with self._changing() as (connection, _):
            findings = derive(connection, name, expression, replace=replace)
        return self._finish(findings)

    def tag(
        self,
        run: str,
        tags: Mapping[str, object] | Names = None,
        *,
        where: str | None = None,
        remove: Names = None,
    ) -> Result:
        """Set `tags` ({key: value} or "KEY=VALUE") on the items of a run, or of a glob of runs.

        They hold for every run of the dataset, can change, and hide a run's own of that key.
        """
        from selpred.manage.assignment import tag

        wanted = _tag_values(tags) | dict.fromkeys(as_tuple(remove))
        if not wanted:
            raise UsageError("tag needs KEY=VALUE or --remove KEY.")
        with self._changing(run) as (connection, runs):
            findings = tag(connection, runs, wanted, where)
        return self._finish(findings)

    def split(
        self,
        run: str,
        *,
        shares: Sequence[float] = DEFAULT_SHARES,
        seed: int = DEFAULT_SEED,
        to: Literal["train", "dev", "test"] | None = None,
        where: str | None = None,
    ) -> Result:
        """Divide a run's groups among train, dev and test by seeded hash, or put them in `to`.

        A split holds for every run of the dataset, and once set it can't change.
        """
        from selpred.manage.assignment import split

        with self._changing(run) as (connection, runs):
            findings = split(connection, runs, shares=shares, seed=seed, to=to, where=where)
        return self._finish(findings)

    @contextmanager
    def _changing(self, *patterns: str) -> Iterator[tuple[Connection, list[Run]]]:
        """A transaction on the existing store, and the runs that the names or globs match."""
        from selpred.samples.patterns import stored_runs
        from selpred.store import access

        access.require(self.path)
        with access.writing(self.path) as connection:
            yield connection, stored_runs(connection, patterns)

    def delete(self, *runs: str, signal: Names = None) -> Result:
        """Remove runs, by name or glob, and signals that you defined.

        Human labels go with the last run that judges their answers. The log of reads stays.
        """
        from selpred.manage.upkeep import delete

        if not runs and not as_tuple(signal):
            raise UsageError("delete needs a run or --signal NAME.", "`selpred runs` lists them.")
        with self._changing(*runs) as (connection, chosen):
            findings = delete(connection, chosen, runs, as_tuple(signal))
        return self._finish(findings)

    def migrate(self) -> Result:
        """Bring the store up to this release, after a backup, or create it. Any verb does this
        when it has to.
        """
        from selpred.manage.upkeep import migrate

        return self._finish(migrate(self.path))

    def export(self, directory: FilePath, *runs: str, replace: bool = False) -> Result:
        """Write the whole store, or the runs that names or globs match, as a folder of Parquet.

        `ingest` takes the folder back, into this store or another.
        """
        from selpred.manage.transfer import export

        return self._finish(export(self.path, directory, runs, replace))


def _tag_values(tags: Mapping[str, object] | Names) -> dict[str, str | None]:
    if isinstance(tags, Mapping):
        return {key: None if value is None else str(value) for key, value in tags.items()}
    for text in as_tuple(tags):
        if not text.partition("=")[2]:
            raise UsageError(f"{quoted(text)} is not KEY=VALUE.", "--remove KEY removes a tag.")
    return {text.partition("=")[0]: text.partition("=")[2] for text in as_tuple(tags)}
