"""The group bootstrap: every task on the same weights, on any number of threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from selpred.stats import kernel
from selpred.stats.cells import Cells, Floats, Job, Kind
from selpred.stats.resampling.numpy_kernel import NumpyKernel
from selpred.stats.resampling.tasks import Sums, Task
from selpred.stats.resampling.weights import UNIT, poisson_steps, seed_key

# A block is the work between two looks at Ctrl-C and progress: ten milliseconds or so.
_NATIVE_BLOCK_CELLS = 2**25
_NUMPY_BLOCK_CELLS = 2**21
_WIDEST_BATCH = 16
# `map` queues all its blocks before it gives a result, which would hold up the progress bar.
_MOST_QUEUED = 1024
# Roughly what a reading costs per plateau, in cells, where it cannot use the vector lanes.
_SLOW_READINGS = {Kind.AURC_BY_ITEM: 5, Kind.AURC_ACHIEVABLE: 50, Kind.AURC_ATTAINABLE: 50}


def observe(tasks: Sequence[Task], n_groups: int) -> list[Floats]:
    """Each task's values on the data as it stands, with shape (width,)."""
    jobs, edges = _lay_out(tasks)
    out = np.full((1, edges[-1]), np.nan)
    _engine(jobs, n_groups, edges[-1], exponential=False).observe(out)
    return [out[0, first:end] for first, end in pairwise(edges)]


def resample(
    tasks: Sequence[Task],
    n_groups: int,
    *,
    seed: int,
    stop: int,
    start: int = 0,
    threads: int | None = None,
    advance: Callable[[int], object] | None = None,
) -> list[Floats]:
    """Each task's values in resamples `start` to `stop`, with shape (stop - start, width).

    A row depends only on its task, `n_groups`, the seed and the resample's index. `advance` is
    called on the caller's thread with the number of resamples finished since its last call.
    """
    if not 0 <= start <= stop:
        raise ValueError("resamples need 0 <= start <= stop")
    if threads is not None and threads < 1:
        raise ValueError("threads must be at least 1")
    key = seed_key(seed)
    jobs, edges = _lay_out(tasks)
    out = np.full((stop - start, edges[-1]), np.nan)
    exponential = any(task.exponential for task in tasks)
    if exponential and not all(task.exponential for task in tasks):
        raise ValueError("tasks that are resampled together need the same kind of weights")
    engine = _engine(jobs, n_groups, edges[-1], exponential)
    block = _block_size(engine, jobs, n_groups)

    def run(first: int) -> int:
        rows = out[first : first + block]
        engine.resample(key, start + first, rows)
        return len(rows)

    _run_blocks(run, range(0, len(out), block), threads or usable_cores(), advance)
    outputs = [out[:, first:end] for first, end in pairwise(edges)]
    for task, output in zip(tasks, outputs, strict=True):
        if exponential and isinstance(task, Sums):
            output /= UNIT  # Readings are ratios, in which the unit cancels.
    return outputs


class _Native:
    """The C extension behind the numpy kernel's interface."""

    def __init__(
        self, jobs: list[Job], n_groups: int, width: int, exponential: bool, instruction_set: str
    ) -> None:
        from selpred.stats import _native

        self._module, self._instruction_set = _native, instruction_set
        self._plan = _native.prepare(jobs, n_groups, width, poisson_steps(n_groups), exponential)

    def observe(self, out: Floats) -> None:
        self._module.observe(self._plan, out)

    def resample(self, key: int, start: int, out: Floats) -> None:
        self._module.resample(self._plan, self._instruction_set, key, start, out)


def _engine(jobs: list[Job], n_groups: int, width: int, exponential: bool) -> _Native | NumpyKernel:
    if not 0 <= n_groups < 2**31:
        raise ValueError("n_groups must be in [0, 2**31)")
    instruction_set = kernel.instruction_set()
    if instruction_set is None:
        return NumpyKernel(jobs, n_groups, exponential)
    return _Native(jobs, n_groups, width, exponential, instruction_set)


def _lay_out(tasks: Sequence[Task]) -> tuple[list[Job], list[int]]:
    """Put the tasks' outputs side by side: their jobs, and the edges of their columns."""
    edges = [0, *accumulate(task.width for task in tasks)]
    return [(part, edges[i]) for i, task in enumerate(tasks) for part in task.parts], edges


def _block_size(engine: _Native | NumpyKernel, jobs: list[Job], n_groups: int) -> int:
    cost = n_groups + 1
    for part, _ in jobs:
        if isinstance(part, Cells):
            cost += len(part.groups) + len(part.ends) * part.values.shape[1] * 8
            continue
        cost += len(part.ranked.groups) + len(part.abstained.groups) + len(part.answered.groups)
        for probe in part.probes:
            cost += 32 + _SLOW_READINGS.get(probe.kind, 0) * len(part.ranked.ends)
    if isinstance(engine, NumpyKernel):
        return max(1, _NUMPY_BLOCK_CELLS // cost)
    return max(1, _NATIVE_BLOCK_CELLS // cost // _WIDEST_BATCH) * _WIDEST_BATCH


def _run_blocks(
    run: Callable[[int], int],
    blocks: range,
    threads: int,
    advance: Callable[[int], object] | None,
) -> None:
    report = advance or (lambda _: None)
    if min(threads, len(blocks)) <= 1:
        for first in blocks:
            report(run(first))
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(threads, len(blocks)), thread_name_prefix="selpred")
    try:
        for first in range(0, len(blocks), _MOST_QUEUED):
            for finished in pool.map(run, blocks[first : first + _MOST_QUEUED]):
                report(finished)
    finally:
        # After Ctrl-C or an error, wait only for the blocks that have begun.
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
