"""`selpred evaluate-artifact`, beside a Python that only imports selpred's libraries."""

from __future__ import annotations

import json
import runpy
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Figure, best, python, selpred

_FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "phq8_fixtures.py"


def run(folder: Path) -> Iterator[Figure]:
    artifact = runpy.run_path(str(_FIXTURES))["artifact"](participants=41)
    (folder / "run.json").write_text(json.dumps(artifact, indent=2))
    flags = ["--mode", "few_shot", "--confidence", "llm", "--output", folder / "metrics.json"]
    ours, imports = best(
        selpred("evaluate-artifact", "--input", folder / "run.json", *flags),
        python("import duckdb, polars, pyarrow, numpy"),
        rounds=10,
    )
    work = "evaluate-artifact, 41 participants, against importing duckdb, polars, pyarrow, numpy"
    yield Figure(work, ours.seconds, imports.seconds, at_most=2)
