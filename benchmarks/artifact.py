"""`selpred evaluate-artifact`, beside a Python that only imports selpred's libraries."""

from __future__ import annotations

import json
import runpy
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Figure, best, python, selpred

_ROOT = Path(__file__).resolve().parent.parent
_SHARED = _ROOT.parent / "shared" / "oracle" / "run_a.json"


def _stand_in(path: Path) -> Path:
    artifact = runpy.run_path(str(_ROOT / "tests" / "phq8_fixtures.py"))["artifact"]
    path.write_text(json.dumps(artifact(participants=41), indent=2))
    return path


def run(folder: Path) -> Iterator[Figure]:
    file = _SHARED if _SHARED.exists() else _stand_in(folder / "stand_in.json")
    flags = ["--mode", "few_shot", "--confidence", "llm", "--output", folder / "metrics.json"]
    ours, imports = best(
        selpred("evaluate-artifact", "--input", file, *flags),
        python("import duckdb, polars, pyarrow, numpy"),
        rounds=10,
    )
    work = f"evaluate-artifact, {file.name}, against importing duckdb, polars, pyarrow, numpy"
    yield Figure(work, ours.seconds, imports.seconds, at_most=2)
