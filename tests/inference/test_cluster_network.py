"""`--scheduler` with a slow link, stopped processes, interrupts and odd clients, on loopback."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import pytest
from samples import answers

import selpred
from selpred.inference import cluster

distributed = pytest.importorskip("distributed")
# Dask's own teardown leaves sockets to the garbage collector.
pytestmark = [
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
    pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX signals"),
]
slow = pytest.mark.simulation
LOOPBACK = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}
# Minutes of work, which each test must cut short.
ENDLESS = {"metric": "aurc_attainable", "resamples": 4_000_000}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A scheduler and two workers, each a process that a test can stop."""
    file = str(tmp_path_factory.mktemp("dask") / "scheduler.json")
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *shared], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=file, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            client.run(cluster.build)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def runs(store):
    for seed, name in enumerate("ab"):
        store.ingest(answers(seed, groups=600, decimals=5), run=name)
    return store


@contextmanager
def throttled(address, bytes_per_second):
    """A proxy's address, and the sizes of what it has sent down."""
    sent = []

    def pump(source, sink, is_down):
        with suppress(OSError):
            while chunk := source.recv(16_384):
                sink.sendall(chunk)
                if is_down:
                    sent.append(len(chunk))
                    time.sleep(len(chunk) / bytes_per_second)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}", sent


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def busy_threads(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())


def executed(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@contextmanager
def once_busy(client, action):
    thread = threading.Thread(target=lambda: eventually(lambda: busy_threads(client)) and action())
    thread.start()
    try:
        yield
    finally:
        thread.join()


def is_idle(client):
    tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return not tasks and not busy_threads(client)


@slow
def test_a_download_longer_than_every_timeout_is_made_once(runs, client, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 3)
    monkeypatch.setattr(cluster, "_LEAST_RANGE", 10**6)
    flags = {"metric": "augrc", "resamples": 100_000}
    with throttled(client.scheduler.address, 200_000) as (address, sent):
        found = runs.evaluate("a", scheduler=address, **flags)
    assert found.to_dict() == runs.evaluate("a", **flags).to_dict()
    assert 800_000 < sum(sent) < 1_200_000


@slow
@pytest.mark.parametrize("midway", [False, True])
@pytest.mark.parametrize("by_address", [False, True])
@pytest.mark.parametrize("victim", ["scheduler", "worker"])
def test_a_frozen_process_is_named(runs, client, monkeypatch, victim, by_address, midway):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 2)
    worker, pid = min(client.run(os.getpid).items())
    message = f"worker at {worker} has been silent"
    if victim == "scheduler":
        pid, message = client.run_on_scheduler(os.getpid), "scheduler (has been silent|answers)"
    scheduler = client.scheduler.address if by_address else client
    try:
        if not midway:
            os.kill(pid, signal.SIGSTOP)
        freezing = (
            once_busy(client, lambda: os.kill(pid, signal.SIGSTOP)) if midway else nullcontext()
        )
        with freezing, pytest.raises(selpred.SelpredError, match=message):
            runs.evaluate("a", scheduler=scheduler, **ENDLESS)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert eventually(lambda: is_idle(client))


@slow
@pytest.mark.parametrize("arms", ["a", "*"])
def test_an_interrupt_stops_the_tasks_and_leaves_the_client_open(runs, client, arms):
    interrupt = partial(signal.pthread_kill, threading.get_ident(), signal.SIGINT)
    before = executed(client)
    # `caught` keeps the traceback, as a notebook does.
    with once_busy(client, interrupt), pytest.raises(KeyboardInterrupt) as caught:
        runs.evaluate(arms, scheduler=client, **ENDLESS)
    assert eventually(lambda: is_idle(client)), caught
    # Of the 8 or more ranges, only those that were running have ended.
    assert executed(client) - before < 8
    assert client.submit(abs, -1).result() == 1


@slow
def test_a_worker_whose_kernel_gives_other_bits_is_named(runs, client):
    def miscompile(broken):
        from selpred.inference import cluster
        from selpred.stats import _native

        sound = _native.__dict__.setdefault("sound", _native.resample)

        def resample(*arguments):
            sound(*arguments)
            arguments[-1][:] *= 1 + 2**-52

        _native.resample = resample if broken else sound
        cluster._engine_digest.cache_clear()

    pytest.importorskip("selpred.stats._native")
    worker = min(client.nthreads())
    client.run(miscompile, True, workers=[worker])
    try:
        with pytest.raises(selpred.SelpredError, match=f"{worker} has selpred"):
            runs.evaluate("a", scheduler=client)
    finally:
        client.run(miscompile, False, workers=[worker])


def test_the_numpy_kernel_passes_for_the_same_build(monkeypatch):
    native = cluster._engine_digest.__wrapped__()
    monkeypatch.setenv("SELPRED_KERNEL", "numpy")
    assert cluster._engine_digest.__wrapped__() == native


@slow
def test_a_cluster_may_adapt_from_zero_workers(runs, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 2)
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", **LOOPBACK
    ) as empty:
        empty.adapt(minimum=0, maximum=1, interval="3s")
        with distributed.Client(empty, set_as_default=False) as client:
            assert runs.evaluate("a", scheduler=client).to_dict() == runs.evaluate("a").to_dict()


def test_a_closed_or_asynchronous_client_is_refused(runs):
    async def with_asynchronous(address):
        async with distributed.Client(address, asynchronous=True, set_as_default=False) as client:
            runs.evaluate("a", scheduler=client)

    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty:
        closed = distributed.Client(empty, set_as_default=False)
        closed.close()
        with pytest.raises(selpred.UsageError, match="client is closed"):
            runs.evaluate("a", scheduler=closed)
        with pytest.raises(selpred.UsageError, match="client is asynchronous"):
            asyncio.run(with_asynchronous(empty.scheduler_address))
