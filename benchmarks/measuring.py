"""Timing whole commands, and the figures that benchmarks report."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5

# A process starts with its parent's peak memory, so a small one stands in between.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak / 1e6)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Figure(NamedTuple):
    """Ours beside a peer's. Give one target: how many times faster, or how many times the cost."""

    work: str
    ours: float
    peer: float
    unit: str = "s"
    faster: float | None = None
    at_most: float | None = None

    def cells(self) -> list[str]:
        if self.faster is not None:
            ratio = self.peer / self.ours
            shown, target, met = f"{ratio:.3g}x faster", f">= {self.faster:g}", ratio >= self.faster
        else:
            ratio = self.ours / self.peer
            shown, target = f"{ratio:.2f}x", f"<= {self.at_most:g}" if self.at_most else ""
            met = self.at_most is None or ratio <= self.at_most
        sizes = [f"{value:.{0 if value >= 100 else 2}f} {self.unit}" for value in self[1:3]]
        return [self.work, *sizes, shown, target if met else f"{target}, missed"]


def selpred(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("selpred")), *map(str, arguments)]


def python(code: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, arguments)]


def cost(command: Sequence[str]) -> Cost:
    """The wall time and peak memory of a whole command."""
    # These slow a current numpy, and so would slow a peer.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    done = subprocess.run(
        python(_LAUNCHER, *command), capture_output=True, text=True, env=environment
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def best(*commands: Sequence[str], rounds: int = ROUNDS) -> list[Cost]:
    """Each command's quickest round. Rounds are interleaved, so a busy moment favours none."""
    costs = [[cost(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*costs, strict=True)]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
