"""`evaluate-artifact`: the PHQ-8 evaluator's JSON, from one run artifact or two."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from selpred.arguments import FilePath, Names, as_tuple, check_choice
from selpred.errors import InputError, SelpredError, UsageError, listing, quoted
from selpred.model import PHQ8_FORMAT
from selpred.store import access
from selpred.store.connection import Connection


def evaluate_artifact(
    store: Path,
    input: FilePath | Sequence[FilePath],
    *,
    mode: str | Sequence[str] | None,
    loss: str,
    confidence: Names,
    calibration: FilePath | None,
    coverage_grid: Sequence[float],
    area_coverage: float,
    bootstrap_resamples: int,
    seed: int,
    intersection_only: bool,
    output: FilePath | None,
) -> dict[str, Any]:
    paths = [os.fspath(p) for p in ([input] if isinstance(input, str | os.PathLike) else input)]
    modes = _modes(mode, len(paths))
    with access.throwaway_to_come() as connect:
        # While the scratch store is being built.
        from selpred.analyses.artifact import layout
        from selpred.inference.resampling import PERCENTILE, Resampling
        from selpred.samples import pairing
        from selpred.samples.reader import SampleReader
        from selpred.samples.selection import Arm, Selection

        check_choice("--loss", loss, ["abs_norm", "abs"])
        _check_coverages(area_coverage, *coverage_grid)
        resampling = Resampling(resamples=bootstrap_resamples, seed=seed, ci=PERCENTILE)
        selection = Selection(signal=_variants(confidence), loss=loss, answered_only=True)
        scratch = connect()
        runs = {path: _read(scratch, path, n) for n, path in enumerate(dict.fromkeys(paths))}
        chosen = [_pick(path, runs[path], m) for path, m in zip(paths, modes, strict=True)]
        _add_calibrated(scratch, selection.signal, calibration)
        reader = SampleReader(lambda: nullcontext(scratch))
        samples = [reader.read(Arm(name), selection, pairing.FIELDS) for name, _ in chosen]
    settings = layout.ArtifactSettings(coverage_grid, area_coverage, resampling, intersection_only)
    document = {
        "schema_version": "1",
        "created_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "inputs": [about for _, about in chosen],
        **layout.report(samples, settings),
    }
    if output is not None:
        from selpred.render.files import replacing

        Path(output).parent.mkdir(parents=True, exist_ok=True)
        with replacing(
            Path(output), [store, *map(Path, [*paths, calibration or store])]
        ) as partial:
            partial.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n")
    return document


def _modes(mode: str | Sequence[str] | None, n_inputs: int) -> list[str | None]:
    if n_inputs not in (1, 2):
        raise UsageError("give --input once, or twice for a paired comparison.")
    modes: list[str | None] = [mode] if isinstance(mode, str) else [*(mode or ())] or [None]
    if len(modes) not in (1, n_inputs):
        raise UsageError("give --mode once, or once for each --input.")
    return modes * (n_inputs // len(modes))


def _check_coverages(*coverages: float) -> None:
    for coverage in coverages:
        if not 0 < coverage <= 1:
            raise UsageError(f"the coverage {coverage} is not above 0 and at most 1.")


def _variants(confidence: Names) -> tuple[str, ...]:
    from selpred.store.signals.builtin_signals import BUILTIN_SIGNALS

    sets = {"default": ["llm", "total_evidence"], "all": list(BUILTIN_SIGNALS)}
    names = as_tuple(confidence) or ("default",)
    return as_tuple([signal for name in names for signal in sets.get(name, [name])])


def _add_calibrated(scratch: Connection, names: Sequence[str], path: FilePath | None) -> None:
    """Define the variants that a calibrator file gives, each under the evaluator's name for it."""
    from selpred.policy import calibrator
    from selpred.store import catalog
    from selpred.store.signals import derived

    signals = {"calibrated": None, "verbalized_calibrated": "verbalized"}
    signals |= {name: name.partition(":")[2] for name in names if name.startswith("calibrated:")}
    wanted = [name for name in names if name in signals]
    if not wanted:
        return
    if path is None:
        raise UsageError(f"--confidence {wanted[0]} needs a calibrator.", "Add --calibration FILE.")
    loaded = calibrator.load(path)
    for name in wanted:
        signal = signals[name]
        chosen = loaded if signal is None else loaded.reading(signal)
        derived.define(scratch, derived.Definition(name, derived.CALIBRATOR, chosen.as_json()))
    derived.refresh(scratch, catalog.all_runs(scratch), builtins=False)


def _read(scratch: Connection, path: str, position: int) -> dict[str, dict[str, Any]]:
    """Load a file, and return what the evaluator says of each of its runs."""
    from selpred.ingest import pipeline
    from selpred.ingest.options import IngestOptions

    # Apart, so that the two inputs' splits can't conflict.
    name = f"input_{position}"
    options = IngestOptions(run=name, dataset=name)
    with pipeline.prepare([path], options) as prepared, scratch.transaction():
        names = pipeline.load(scratch, prepared).frame["run"].to_list()
    rows = scratch.rows(
        "SELECT name, source_run_id, git_commit, mode FROM _selpred.runs "
        "WHERE name IN ? AND format = ? ORDER BY run_id",
        [names, PHQ8_FORMAT],
    )
    if not rows:
        raise InputError(f"{path}: not a PHQ-8 run artifact.", f"Try `selpred evaluate {path}`.")
    keys = ("path", "run_id", "git_commit", "mode")
    return {run: dict(zip(keys, (path, *about), strict=True)) for run, *about in rows}


def _pick(path: str, runs: dict[str, dict[str, Any]], mode: str | None) -> tuple[str, Any]:
    matches = [(name, about) for name, about in runs.items() if mode in (None, about["mode"])]
    if len(matches) == 1:
        return matches[0]
    which = "" if mode is None else f" of mode {quoted(mode)}"
    raise SelpredError(
        f"{path} holds {len(matches)} runs{which}, and one is needed.",
        f"Choose with --mode. Its modes: {listing(about['mode'] for about in runs.values())}.",
    )
