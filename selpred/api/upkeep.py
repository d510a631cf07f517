"""The verbs that look into the store, or look after it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as replaced
from typing import TYPE_CHECKING, Literal

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import FilePath, Names, as_tuple
from selpred.errors import UsageError, counted, quoted
from selpred.model import DEFAULT_SEED, DEFAULT_SHARES, Run
from selpred.result import Findings, provenance

if TYPE_CHECKING:
    from selpred.store.connection import Connection


class Upkeep(StoreBase):
    def runs(self, run: str | None = None, *, output: FilePath | None = None) -> Result:
        """A row per stored run, or per run that the name or glob `run` matches."""
        from selpred.api.references import stored_runs
        from selpred.manage.inventory import list_runs
        from selpred.store import access, catalog

        is_new = run is None and not self.path.exists()
        opening = access.throwaway(public=True) if is_new else access.reading(self.path)
        with opening as connection:
            chosen = catalog.all_runs(connection) if run is None else stored_runs(connection, [run])
            findings = list_runs(connection, [one.name for one in chosen], run)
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
        from selpred.api.references import stored_runs
        from selpred.store import access

        access.require(self.path)
        with access.writing(self.path) as connection:
            yield connection, stored_runs(connection, patterns)

    def delete(self, *runs: str, signal: Names = None) -> Result:
        """Remove runs, by name or glob, and signals that you defined.

        Human labels go with the last run that judges their answers. The log of reads stays.
        """
        import polars as pl

        from selpred.manage.derive import forget
        from selpred.store import catalog, labels

        signals = as_tuple(signal)
        if not runs and not signals:
            raise UsageError("delete needs a run or --signal NAME.", "`selpred runs` lists them.")
        with self._changing(*runs) as (connection, chosen):
            lost = labels.held_only_by(connection, chosen).height
            for run in chosen:
                catalog.delete_run(connection, run)
            for dataset_id in {run.dataset_id for run in chosen}:
                catalog.release_items(connection, dataset_id)
            forget(connection, signals)
        names = [run.name for run in chosen]
        deleted = [(name, "run") for name in names] + [(name, "signal") for name in signals]
        frame = pl.DataFrame(deleted, {"name": pl.String, "kind": pl.String}, orient="row")
        counts = {"runs": len(names), "signals": len(signals), "labels": lost}
        done = " and ".join(counted(n, kind[:-1]) for kind, n in counts.items() if n)
        about = provenance("delete", {"runs": list(runs), "signal": list(signals)})
        return self._finish(Findings(frame, counts, [], about, [f"Deleted {done}."]))

    def migrate(self) -> Result:
        """Bring the store up to this release, after a backup, or create it. Any verb does this
        when it has to.
        """
        import polars as pl

        from selpred.store import access, migrations

        shipped, notes = migrations.shipped(), []
        if self.path.exists():
            upgrade = access.migrate(self.path)
            applied = upgrade.applied
            notes = [f"The store as it was is in {upgrade.backup}."] if upgrade.backup else []
        else:
            with access.writing(self.path):
                applied = shipped
        frame = pl.DataFrame(
            {"version": m.version, "name": m.name, "applied_now": m in applied} for m in shipped
        )
        state = f"The store is {'now' if applied else 'already'} at version {len(shipped)}."
        counts = {"version": len(shipped), "applied": len(applied)}
        return self._finish(Findings(frame, counts, notes, provenance("migrate", {}), [state]))


def _tag_values(tags: Mapping[str, object] | Names) -> dict[str, str | None]:
    if isinstance(tags, Mapping):
        return {key: None if value is None else str(value) for key, value in tags.items()}
    for text in as_tuple(tags):
        if not text.partition("=")[2]:
            raise UsageError(f"{quoted(text)} is not KEY=VALUE.", "--remove KEY removes a tag.")
    return {text.partition("=")[0]: text.partition("=")[2] for text in as_tuple(tags)}
