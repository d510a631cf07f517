"""The bootstrap kernel against numpy that sorts once, on synthetic paired arms."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.data import GROUP_SIZE
from benchmarks.measuring import ROUNDS, Figure
from selpred.stats.resampling.bootstrap import observe, resample
from selpred.stats.resampling.tasks import Ranking, Reading

RESAMPLES = 10_000


class Arm(NamedTuple):
    groups: np.ndarray
    signal: np.ndarray
    loss: np.ndarray


def synthetic_arms(n_items: int) -> list[Arm]:
    rng = np.random.default_rng(0)
    groups = np.arange(n_items, dtype=np.int32) // GROUP_SIZE
    signals = rng.random((2, n_items))
    return [Arm(groups, signal, 1.0 * (rng.random(n_items) > signal)) for signal in signals]


def prepare(arms: list[Arm]) -> list[Ranking]:
    readings = [Reading("aurc"), Reading("augrc")]
    return [Ranking.of(g, g >= 0, signal, loss, None, readings) for g, signal, loss in arms]


class SortedOnce:
    """The peer: one sort, then a gather, two running sums and two dot products per resample."""

    def __init__(self, arm: Arm) -> None:
        order = np.argsort(-arm.signal)
        self.groups, self.loss = arm.groups[order].astype(np.intp), arm.loss[order]
        # Reused buffers spare it page faults, and integers have the fastest running sum.
        self.integers, self.floats = np.empty((2, len(order)), np.int64), np.empty((3, len(order)))

    def areas(self, weights: np.ndarray) -> tuple[float, float]:
        """The signal is continuous, so the peer is also spared the handling of ties."""
        (drawn, rows), (loss, risk, spans) = self.integers, self.floats
        weights.take(self.groups, out=drawn, mode="clip")
        np.cumsum(drawn, out=rows)
        np.cumsum(np.multiply(drawn, self.loss, out=risk), out=loss)
        first = np.searchsorted(rows, 1)
        np.divide(loss[first:], rows[first:], out=risk[first:])
        # Each point is a side of two trapezoids.
        np.add(drawn[:-1], drawn[1:], out=spans[:-1])
        spans[-1] = drawn[-1]
        # einsum, because BLAS would start threads.
        aurc = (np.einsum("i,i", spans[first:], risk[first:]) + loss[first]) / (2 * rows[-1])
        return aurc, np.einsum("i,i", spans, loss) / (2 * rows[-1] ** 2)


def numpy_resample(peers: list[SortedOnce], n_groups: int, count: int) -> list[Any]:
    rng = np.random.default_rng(0)
    results = []
    for _ in range(count):
        weights = np.bincount(rng.integers(0, n_groups, n_groups), minlength=n_groups)
        results.append([peer.areas(weights) for peer in peers])
    return results


def seconds(work: Callable[[int], object], count: int, clock: Callable[[], float]) -> float:
    """The time of `count` resamples, scaled to the full number."""
    start = clock()
    work(count)
    return (clock() - start) * RESAMPLES / count


def run(folder: Path) -> Iterator[Figure]:
    """Seconds per 10,000 resamples of two arms' AURC and AUGRC, sorting excluded."""
    arms, n_groups = synthetic_arms(100_000), 100_000 // GROUP_SIZE
    tasks, peers = prepare(arms), [SortedOnce(arm) for arm in arms]
    large = prepare(synthetic_arms(1_000_000))
    same_work = [peer.areas(np.ones(n_groups, np.int64)) for peer in peers]
    np.testing.assert_allclose(observe(tasks, n_groups), same_work, rtol=1e-9)

    def ours(tasks: list[Ranking], n_groups: int, threads: int) -> Callable[[int], object]:
        return lambda count: resample(tasks, n_groups, seed=0, stop=count, threads=threads)

    cpu, wall = time.process_time, time.perf_counter
    trials = [
        (lambda count: numpy_resample(peers, n_groups, count), 200, cpu),
        (ours(tasks, n_groups, 1), 4_000, cpu),
        (ours(large, 10 * n_groups, 1), 480, cpu),
    ]
    # Interleaved rounds, and the best of each, so that a busy moment favours neither side.
    rounds = [[seconds(*trial) for trial in trials] for _ in range(ROUNDS)]
    peer, small, million = np.min(rounds, axis=0).tolist()
    yield Figure(
        "kernel, one core, against numpy that sorts once (extrapolated)", small, peer, faster=20
    )
    pairs = [
        [seconds(ours(tasks, n_groups, threads), RESAMPLES, wall) for threads in (2, 1)]
        for _ in range(3 * ROUNDS)
    ]
    # On a shared host one core has a quiet spell far more often than both, which tilts the best.
    for name, summary in (("best", np.min), ("median", np.median)):
        work = f"kernel, two threads, against one ({name} rounds)"
        yield Figure(work, *summary(pairs, axis=0).tolist(), faster=1.8)
    yield Figure(
        "kernel, 1,000,000 items (extrapolated), against 100,000", million, small, at_most=12
    )
