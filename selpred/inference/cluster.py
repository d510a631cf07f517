"""Resampling on a Dask cluster: the one use of the network, and only of the address given.

Workers get prepared arrays, never the store. A resample depends only on its seed and index, so
any worker can compute any range, and compute it again if another dies.
"""

from __future__ import annotations

import hashlib
import importlib
import pickle
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from selpred.errors import SelpredError, UsageError, quoted
from selpred.inference.resampling import Resampling
from selpred.progress import Advance
from selpred.stats import bootstrap
from selpred.stats.cells import Floats
from selpred.stats.tasks import Task

WAIT_SECONDS = 10.0
# Several, so that a slow or dying worker holds up little.
_RANGES_PER_THREAD = 4
_LEAST_RANGE = 64


@cache
def _engine_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(bootstrap.__file__).parent.glob("*.py")):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:8]


def build() -> str:
    """This installation's version, with a digest that tells apart builds of one version."""
    return f"selpred {importlib.import_module('selpred').__version__} ({_engine_digest()})"


def _resample_range(expected: str, tasks: bytes, n_groups: int, seed: int, span: range) -> Any:
    # A worker may have joined since the check at the start.
    if build() != expected:
        raise _mismatch("a worker", build(), expected)
    return bootstrap.resample(
        pickle.loads(tasks), n_groups, seed=seed, start=span.start, stop=span.stop, threads=1
    )


def _mismatch(worker: str, found: str, expected: str) -> SelpredError:
    return SelpredError(
        f"{worker} has {found}, and this is {expected}.",
        "Install the same selpred on every worker, so that the numbers are the same.",
    )


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = self._wait_for_workers()
        self.runs_at_once = min(self._threads, 8)

        def report() -> str:
            # Nested, so that it travels whole, also to a worker that has no selpred.
            try:
                return str(importlib.import_module("selpred.inference.cluster").build())
            except ImportError:
                return "no selpred, or an older one"

        for worker, found in sorted(client.run(report, on_error="ignore").items()):
            if found != build():
                raise _mismatch(f"the worker at {worker}", found, build())

    def _wait_for_workers(self) -> int:
        deadline = time.monotonic() + WAIT_SECONDS
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise SelpredError(
                    f"the Dask cluster has had no worker for {WAIT_SECONDS:.0f} seconds.",
                    "Start one with `dask worker ADDRESS`, or leave out --scheduler.",
                )
            time.sleep(0.1)
        return int(threads)

    def resample(
        self, tasks: Sequence[Task], n_groups: int, seed: int, stop: int, advance: Advance
    ) -> list[Floats]:
        count = max(1, min(self._threads * _RANGES_PER_THREAD, stop // _LEAST_RANGE))
        spans = [range(*ends) for ends in pairwise(stop * i // count for i in range(count + 1))]
        with _translating():
            # A task, unlike scattered data, is kept by the scheduler, and so outlives a worker.
            shipped = self._client.submit(bytes, pickle.dumps(list(tasks)), pure=False)
            futures = [
                self._client.submit(
                    _resample_range, build(), shipped, n_groups, seed, span, pure=False
                )
                for span in spans
            ]
            parts = []
            for future, span in zip(futures, spans, strict=True):
                parts.append(self._result(future))
                advance(len(span))
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    def _result(self, future: Any) -> Any:
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=1)
            self._wait_for_workers()


@contextmanager
def _translating() -> Iterator[None]:
    from distributed.scheduler import KilledWorker

    try:
        yield
    except (OSError, CancelledError, KilledWorker, RuntimeError) as error:
        raise SelpredError(
            f"the Dask cluster failed ({type(error).__name__}): {error}",
            "See the scheduler's log, or leave out --scheduler to work on this machine.",
        ) from error


@contextmanager
def spread(resampling: Resampling, scheduler: object) -> Iterator[Resampling]:
    """`resampling`, on the cluster of a scheduler's address or of a client, if one is given."""
    if scheduler is None:
        yield resampling
        return
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise SelpredError(
            "--scheduler needs Dask, which is not installed.",
            "Install selpred with its extra: pip install '.[dask]', in its folder.",
        ) from None
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        client = scheduler
        if isinstance(scheduler, str) and scheduler.strip():
            try:
                client = distributed.Client(
                    scheduler, timeout=WAIT_SECONDS, set_as_default=False, direct_to_workers=False
                )
            except (OSError, ValueError, RuntimeError, TypeError) as error:
                raise SelpredError(
                    f"no Dask scheduler answers at {quoted(scheduler)}: {error}.",
                    "Check the address, such as tcp://host:8786, and that the scheduler runs.",
                ) from error
            stack.callback(client.close)
        elif not isinstance(scheduler, distributed.Client):
            raise UsageError("--scheduler takes a Dask scheduler's address, or a Dask client.")
        with _translating():
            cluster = Cluster(client)
        yield replace(resampling, cluster=cluster)
