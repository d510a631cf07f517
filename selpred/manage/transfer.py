"""`export`, and the part of `ingest` that takes an export back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from selpred.arguments import FilePath
from selpred.errors import SelpredError, counted
from selpred.model import STATUSES, UNCHANGED
from selpred.result import Findings, provenance


def export(
    store: Path, directory: FilePath, runs: Sequence[str], where: str | None, replace: bool
) -> Findings:
    import polars as pl

    from selpred.store import access, catalog, reads
    from selpred.store.records import run_filter
    from selpred.store.transfer import exporting, folders

    patterns = list(runs) or ([] if where is None else ["*"])
    access.require(store)
    folders.recover(target := Path(directory).resolve())
    _check_target(Path(directory), replace)
    partial = folders.draft(work := folders.workshop(target))
    with (
        access.reading(store, writable=partial, builds=target) as connection,
        folders.replacing(target, work),
    ):
        everything = catalog.all_runs(connection)
        chosen = run_filter.chosen(connection, patterns, where) if patterns else everything
        rows = exporting.write(connection, chosen, partial, whole=not patterns)
        tested = connection.value(_RUNS_WITH_TEST_ROWS, [[one.run_id for one in chosen]])
        if tested:
            reads.record(connection, "export", tested, {})
    return Findings(
        pl.DataFrame({"folder": list(rows), "rows": list(rows.values())}),
        {"runs": len(chosen), **rows},
        [],
        provenance("export", {"runs": patterns} | ({"runs_where": where} if where else {})),
        [f"{counted(len(chosen), 'run')} written to {directory}."],
    )


_RUNS_WITH_TEST_ROWS = """
SELECT list(name ORDER BY name) FROM _selpred.runs WHERE run_id IN (
    SELECT run_id FROM _selpred.outcome_rows WHERE split = 'test' AND run_id IN ?::INTEGER[]
)
"""


def _check_target(target: Path, replace: bool) -> None:
    from selpred.store.transfer import exporting

    final = target.resolve()
    if final.exists() and (not final.is_dir() or any(final.iterdir())):
        manifest = exporting.manifest_of(final) if final.is_dir() else None
        own = {exporting.MANIFEST, *(manifest or {}).get("files", ())}
        present = {p.relative_to(final).as_posix() for p in final.rglob("*") if not p.is_dir()}
        if manifest is None or present - own:
            raise SelpredError(
                f"{target} exists, and holds files that no export wrote.", "Name a new folder."
            )
        if not replace:
            raise SelpredError(f"{target} holds an export already.", "Pass --replace to redo it.")


def are_exports(sources: Sequence[object]) -> bool:
    """Whether the sources of an `ingest` are export folders. They can't be mixed with files."""
    from selpred.store.transfer import exporting
    from selpred.store.transfer.folders import recover

    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    for path in paths:
        if not path.is_file():
            recover(path.resolve())
    folders = [path for path in paths if path.is_dir()]
    exports = [folder for folder in folders if exporting.manifest_of(folder)]
    if exports and len(exports) < len(sources):
        raise SelpredError(f"{exports[0]} is an export.", "Import it apart from other files.")
    return bool(exports)


class _DryRunError(Exception):
    """Rolls back a merge that was only to be checked."""


def take_back(store: Path, folders: Sequence[object], *, replace: bool, dry_run: bool) -> Findings:
    """Merge export folders into the store: all of them, or on any error none."""
    import tempfile

    import polars as pl

    from selpred.store import access
    from selpred.store.transfer import exporting, merging

    actions: dict[str, str] = {}
    notes = ["A dry run: the store is unchanged."] if dry_run else []
    with tempfile.TemporaryDirectory(prefix="selpred-") as scratch, suppress(_DryRunError):
        staged = [Path(scratch).resolve() / f"{number}.duckdb" for number in range(len(folders))]
        for folder, path in zip(folders, staged, strict=True):
            exporting.restore(Path(str(folder)), path)
        readable = [f"{path}{ending}" for path in staged for ending in ("", ".wal")]
        with access.writing(store, readable=readable) as connection:
            for number, (folder, path) in enumerate(zip(folders, staged, strict=True)):
                connection.attach(path, f"incoming_{number}", read_only=True)
                merged = merging.Merge(connection, f"incoming_{number}", str(folder), replace).run()
                actions = merged.actions | {r: a for r, a in actions.items() if a != UNCHANGED}
                notes += merged.notes
            frame = connection.frame(
                f"SELECT run, dataset, n AS rows, {', '.join(STATUSES)} FROM main.runs "
                "WHERE run IN ?::VARCHAR[] ORDER BY run",
                [list(actions)],
            )
            if dry_run:
                raise _DryRunError
    frame.insert_column(2, pl.Series("action", [actions[run] for run in frame["run"]], pl.String))
    counts = {"runs": frame.height, **{key: frame[key].sum() for key in ("rows", *STATUSES)}}
    parameters = {"sources": list(map(str, folders)), "replace": replace, "dry_run": dry_run}
    return Findings(frame, counts, notes, provenance("ingest", parameters))
