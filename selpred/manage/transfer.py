"""`export`, and the part of `ingest` that takes an export back."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from selpred.arguments import FilePath
from selpred.errors import SelpredError, counted
from selpred.model import STATUSES, UNCHANGED
from selpred.result import Findings, provenance


def export(store: Path, directory: FilePath, runs: Sequence[str], replace: bool) -> Findings:
    import polars as pl

    from selpred.samples.patterns import stored_runs
    from selpred.store import access, catalog, exporting, reads

    patterns = list(runs)
    access.require(store)
    with (
        _new_folder(Path(directory), replace) as partial,
        access.reading(store, writable=partial) as connection,
    ):
        chosen = stored_runs(connection, patterns) if patterns else catalog.all_runs(connection)
        rows = exporting.write(connection, chosen, partial, whole=not patterns)
        tested = connection.value(_RUNS_WITH_TEST_ROWS, [[one.run_id for one in chosen]])
        if tested:
            reads.record(connection, "export", tested, {})
    return Findings(
        pl.DataFrame({"folder": list(rows), "rows": list(rows.values())}),
        {"runs": len(chosen), **rows},
        [],
        provenance("export", {"runs": patterns}),
        [f"{counted(len(chosen), 'run')} written to {directory}."],
    )


_RUNS_WITH_TEST_ROWS = """
SELECT list(name ORDER BY name) FROM _selpred.runs WHERE run_id IN (
    SELECT run_id FROM _selpred.outcome_rows WHERE split = 'test' AND run_id IN ?::INTEGER[]
)
"""


@contextmanager
def _new_folder(target: Path, replace: bool) -> Iterator[Path]:
    """Yield an empty folder, which takes the name `target` once the block has filled it."""
    import shutil

    from selpred.store import exporting

    final = target.resolve()
    occupied = final.exists() and (not final.is_dir() or any(final.iterdir()))
    if occupied:
        manifest = exporting.manifest_of(final) if final.is_dir() else None
        own = {exporting.MANIFEST, *(manifest or {}).get("files", ())}
        present = {p.relative_to(final).as_posix() for p in final.rglob("*") if not p.is_dir()}
        if manifest is None or present - own:
            raise SelpredError(
                f"{target} exists, and holds files that no export wrote.", "Name a new folder."
            )
        if not replace:
            raise SelpredError(f"{target} holds an export already.", "Pass --replace to redo it.")
    final.parent.mkdir(parents=True, exist_ok=True)
    partial, old = (final.with_name(f".{final.name}.{os.urandom(4).hex()}") for _ in range(2))
    partial.mkdir()
    try:
        yield partial
        if occupied:
            final.rename(old)
        partial.replace(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def are_exports(sources: Sequence[object]) -> bool:
    """Whether the sources of an `ingest` are export folders. They can't be mixed with files."""
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    folders = [path for path in paths if path.is_dir()]
    if not folders:
        return False
    from selpred.store import exporting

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

    from selpred.store import access, exporting, merging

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
