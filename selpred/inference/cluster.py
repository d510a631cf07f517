"""Resampling on a Dask cluster: the one use of the network, and only of the address given.

Workers get prepared arrays, never the store. A resample depends only on its seed and index, so
any worker can compute any range, and compute it again if another dies.
"""

from __future__ import annotations

import asyncio
import hashlib
import importlib
import logging
import pickle
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from selpred.errors import SelpredError, UsageError, quoted
from selpred.inference.resampling import Resampling
from selpred.progress import Advance
from selpred.stats.cells import Floats
from selpred.stats.resampling import bootstrap
from selpred.stats.resampling.tasks import PseudoRow, Ranking, Reading, Sums, Task

# How long the scheduler or a worker may be silent, or the cluster empty.
WAIT_SECONDS = 10.0
# A cluster that adapts may have to queue for its first machine.
_SCALING_SECONDS = 600.0
_POLL_SECONDS = 0.25
# Several, so that a slow or dying worker holds up little.
_RANGES_PER_THREAD = 4
_LEAST_RANGE = 64
# What an empty cluster is planned for: it adapts to the number of tasks.
_PRESUMED_THREADS = 8
_LOCALLY = "leave out --scheduler to work on this machine."


@cache
def _engine_digest() -> str:
    """Digest of the resampling code, and of the kernel's output on a fixed problem.

    The compiled kernel differs from machine to machine, but its output must not.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(bootstrap.__file__).parent.glob("*.py")):
        digest.update(path.read_text(encoding="utf-8").encode())
    rows = np.arange(120)
    groups, signal, loss = rows // 2, rows * 7 % 23 / 23, rows * 5 % 13 // 9 / 1
    readings = [
        *map(Reading, ("aurc", "augrc", "auroc", "aurc_achievable", "aurc_attainable")),
        *(Reading(kind, 0.3) for kind in ("aurc", "augrc", "risk_at", "coverage_at")),
    ]
    # Each kind of weights has its own loop in the kernel.
    for pseudo in (None, PseudoRow()):
        ranking = Ranking.of(groups, rows % 11 > 0, signal, loss, 1 - loss, readings, pseudo=pseudo)
        sums = Sums.of(groups, [signal, loss], rows % 3, 3, exponential=ranking.exponential)
        for values in bootstrap.resample([ranking, sums], 60, seed=0, stop=32, threads=1):
            # The bits of a NaN depend on the processor.
            digest.update(np.nan_to_num(values, nan=-1).astype("<f8").tobytes())
    return digest.hexdigest()[:8]


def build() -> str:
    """This installation's version, with a digest that tells apart builds of one version."""
    return f"selpred {importlib.import_module('selpred').__version__} ({_engine_digest()})"


def _resample_range(expected: str, tasks: bytes, n_groups: int, seed: int, span: range) -> Any:
    from distributed import get_worker

    # A worker may have joined since the check at the start.
    if build() != expected:
        raise _mismatch("a worker", build(), expected)
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(_: int) -> None:
        # Dask can't stop a task that has started; it only marks it.
        if task.state == "cancelled":
            raise CancelledError

    return bootstrap.resample(
        pickle.loads(tasks),
        n_groups,
        seed=seed,
        start=span.start,
        stop=span.stop,
        threads=1,
        advance=stop_if_cancelled,
    )


def _mismatch(worker: str, found: str, expected: str) -> SelpredError:
    return SelpredError(
        f"{worker} has {found}, and this is {expected}.",
        "Install the same selpred on every worker, so that the numbers are the same.",
    )


class _Watchdog:
    """Ends a wait when the scheduler or a worker falls silent. Slow work and transfers go on."""

    def __init__(self, client: Any) -> None:
        self._client = client
        # Per worker: its latest heartbeat by the scheduler's clock, and when that was first seen.
        self._beats: dict[str, tuple[float, float]] = {}
        self._staffed_at = time.monotonic()

    async def guard(self, call: Callable[[], Awaitable[Any]]) -> Any:
        work, watch = asyncio.ensure_future(call()), asyncio.ensure_future(self._watch())
        try:
            await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
            return (work if work.done() else watch).result()
        finally:
            work.cancel()
            watch.cancel()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._check(await _workers(self._client), time.monotonic())

    def _check(self, workers: dict[str, Any], now: float) -> None:
        for address, worker in workers.items():
            beat, since = self._beats.get(address, (None, now))
            if beat != worker["last_seen"]:
                self._beats[address] = worker["last_seen"], now
            elif now - since > WAIT_SECONDS:
                raise SelpredError(
                    f"the Dask worker at {address} has been silent for {WAIT_SECONDS:g} seconds.",
                    f"Restart or stop that worker, or {_LOCALLY}",
                )
        adapts = getattr(getattr(self._client.cluster, "_adaptive", None), "state", "") == "running"
        limit = _SCALING_SECONDS if adapts else WAIT_SECONDS
        if workers:
            self._staffed_at = now
        elif now - self._staffed_at > limit:
            raise SelpredError(
                f"the Dask cluster has had no worker for {limit:g} seconds.",
                f"Start one with `dask worker ADDRESS`, or {_LOCALLY}",
            )


async def _workers(client: Any) -> dict[str, Any]:
    if client.scheduler is None:
        raise OSError("the connection to the scheduler was closed")
    try:
        identity = await asyncio.wait_for(client.scheduler.identity(), WAIT_SECONDS)
    except TimeoutError:
        raise SelpredError(
            f"the Dask scheduler has been silent for {WAIT_SECONDS:g} seconds.",
            f"Check the scheduler and the network, or {_LOCALLY}",
        ) from None
    return dict(identity["workers"])


class Cluster:
    """Calls run on the client's event loop, since Dask's blocking ones can wait for ever."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._closed = False
        workers = self._call(partial(_workers, client))
        self._threads = sum(one["nthreads"] for one in workers.values()) or _PRESUMED_THREADS
        self.runs_at_once = min(self._threads, 8)

        def report() -> str:
            # Nested, so that it travels whole, also to a worker that has no selpred.
            try:
                return str(importlib.import_module("selpred.inference.cluster").build())
            except ImportError:
                return "no selpred, or an older one"

        builds = self._call(partial(client.run, report, on_error="ignore"))
        for worker, found in sorted(builds.items()):
            if found != build():
                raise _mismatch(f"the worker at {worker}", found, build())

    def resample(
        self, tasks: Sequence[Task], n_groups: int, seed: int, stop: int, advance: Advance
    ) -> list[Floats]:
        count = max(1, min(self._threads * _RANGES_PER_THREAD, stop // _LEAST_RANGE))
        spans = [range(*ends) for ends in pairwise(stop * i // count for i in range(count + 1))]
        with _translating(), ExitStack() as submitted:

            def submit(*call: Any) -> Any:
                future = self._client.submit(*call, pure=False)
                # A traceback would keep the future alive, and with it the task.
                submitted.callback(future.release)
                return future

            # A task, unlike scattered data, is kept by the scheduler, and so outlives a worker.
            shipped = submit(bytes, pickle.dumps(list(tasks)))
            futures = [submit(_resample_range, build(), shipped, n_groups, seed, s) for s in spans]
            parts = []
            for future, span in zip(futures, spans, strict=True):
                parts.append(self._call(partial(self._download, future)))
                advance(len(span))
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    async def _download(self, future: Any) -> Any:
        # Cancelled while it waits for a task, Dask's gather would log a traceback.
        while not future.done():
            await asyncio.sleep(0.005)
        return await self._client.gather(future)

    def close(self) -> None:
        """End the waits of other threads, which an interrupt does not reach."""
        self._closed = True

    def _call(self, call: Callable[[], Awaitable[Any]]) -> Any:
        guarded = _Watchdog(self._client).guard(call)
        pending = asyncio.run_coroutine_threadsafe(guarded, self._client.loop.asyncio_loop)
        try:
            while not self._closed and self._client.status != "closed":
                # The call goes on across these timeouts, so no download starts again.
                if wait([pending], _POLL_SECONDS).done:
                    return pending.result()
            raise CancelledError("the client was closed")
        finally:
            pending.cancel()


@contextmanager
def _translating() -> Iterator[None]:
    from distributed import client
    from distributed.scheduler import KilledWorker

    # The oldest supported Dask has no such class.
    closed = getattr(client, "ClosedClientError", OSError)
    failures = (OSError, CancelledError, KilledWorker, RuntimeError, ImportError, closed)
    try:
        yield
    except failures as error:
        raise SelpredError(
            f"the Dask cluster failed ({type(error).__name__}): {error}",
            f"See the scheduler's log, or {_LOCALLY}",
        ) from error


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """A client on a loop of its own, where a handshake with a frozen scheduler can time out."""
    from distributed import Client
    from distributed.utils import LoopRunner, silence_logging_cmgr, sync

    async def connect() -> None:
        options = {"set_as_default": False, "direct_to_workers": False, "timeout": WAIT_SECONDS}
        make: Any = Client
        clients.append(make(address, asynchronous=True, **options))
        await clients[0]

    async def close() -> None:
        for client in clients:
            await client.close()

    clients: list[Any] = []
    runner: Any = LoopRunner()
    runner.start()
    try:
        try:
            sync(runner.loop, connect, callback_timeout=WAIT_SECONDS)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            cause = str(error) or f"it was silent for {WAIT_SECONDS:g} seconds"
            raise SelpredError(
                f"no Dask scheduler answers at {quoted(address)}: {cause}.",
                "Check the address, such as tcp://host:8786, and that the scheduler runs.",
            ) from error
        yield clients[0]
    finally:
        # Dask logs a traceback for each message that the closing cuts off.
        with silence_logging_cmgr(logging.CRITICAL):
            with suppress(OSError):
                sync(runner.loop, close, callback_timeout=1)
            runner.stop()


def _check_client(client: Any) -> None:
    from distributed import Client

    if not isinstance(client, Client):
        raise UsageError("--scheduler takes a Dask scheduler's address, or a Dask client.")
    if client.status in ("closing", "closed"):
        raise UsageError("this Dask client is closed.", "Pass an open one, or an address.")
    if client.asynchronous or client.status == "newly-created":
        raise UsageError(
            "this Dask client is asynchronous, and selpred's calls block.",
            "Pass one made without asynchronous=True, or the scheduler's address.",
        )


@contextmanager
def spread(resampling: Resampling, scheduler: object) -> Iterator[Resampling]:
    """`resampling`, on the cluster of a scheduler's address or of a client."""
    try:
        importlib.import_module("distributed")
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
            client = stack.enter_context(_connected(scheduler))
        else:
            _check_client(client)
        with _translating():
            cluster = Cluster(client)
        stack.callback(cluster.close)
        yield replace(resampling, cluster=cluster)
