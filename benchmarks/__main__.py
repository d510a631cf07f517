"""python -m benchmarks [NAME...]: print each figure beside its peer, as a Markdown table."""

from __future__ import annotations

import compileall
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

import selpred
from selpred.stats.kernel import kernel_description

NAMES = (
    "kernel",
    "compare",
    "ingest",
    "shapes",
    "logs",
    "report",
    "history",
    "artifact",
    "forecasts",
    "judges",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(NAMES)}.")
    # As pip does on installing, and has done for the peers.
    compileall.compile_dir(Path(selpred.__file__).parent, quiet=1)
    print(f"{os.cpu_count()} cores, {kernel_description()}, Python {platform.python_version()}\n")
    print("| Work | selpred | Peer | Ratio | Target |\n|---|--:|--:|--:|---|")
    for name in names or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            for figure in importlib.import_module(f"benchmarks.{name}").run(Path(folder)):
                print(f"| {' | '.join(figure.cells())} |", flush=True)


main(sys.argv[1:])
