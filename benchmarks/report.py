"""`report`, beside the first release's."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks import release
from benchmarks.data import run_of
from benchmarks.measuring import Figure, best, cost, selpred

ITEMS = 200_000
_STUDY = Path(__file__).resolve().parents[2] / "shared/data/llm-confidence"


def _beside_the_release(folder: Path, rounds: int, *sources: object) -> list[float]:
    commands = []
    for name, command in (("ours", selpred), ("release", release.selpred)):
        store = folder / f"{name}.duckdb"
        store.unlink(missing_ok=True)
        cost(command("ingest", *sources, "--db", store))
        commands.append(command("report", "*", "--db", store, "-o", folder / "report.html"))
    return [one.seconds for one in best(*commands, rounds=rounds)]


def run(folder: Path) -> Iterator[Figure]:
    for study in _STUDY.glob("llm-confidence-correct.csv.gz"):
        flags = ("--run-by", "llm", "--map", "item=qset,question_id")
        times = _beside_the_release(folder, 3, study, *flags)
        yield Figure(
            "report, 72,185 real answers of 11 models, against the release", *times, faster=3
        )
    files = [folder / f"run{seed}.parquet" for seed in range(2)]
    for seed, file in enumerate(files):
        run_of(ITEMS, seed).write_parquet(file)
    times = _beside_the_release(folder, 2, *files)
    yield Figure(f"report, two runs of {ITEMS:,} items, against the release", *times, faster=8)
