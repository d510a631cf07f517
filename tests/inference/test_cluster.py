"""`--scheduler`, on a real two-worker cluster on loopback."""

import os
import signal
import socket
import threading
import time

import pytest
from samples import answers

import selpred
from selpred.inference import cluster

distributed = pytest.importorskip("distributed")
# Dask's own teardown leaves sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as workers, distributed.Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture
def runs(store, client):
    client.wait_for_workers(2)
    for seed, name in enumerate("abc"):
        store.ingest(answers(seed, groups=300, abstain=0.1, decimals=5), run=name)
    return store


def finished(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize(
    ("verb", "arms"), [("evaluate", "*"), ("compare", "*"), ("curve", "a"), ("ablate", "a")]
)
def test_the_bytes_are_those_of_a_local_run_and_both_workers_take_part(
    runs, client, cli, verb, arms
):
    command = [verb, arms, "--by", "topic", "--resamples", 3001, "--format", "json"]
    before = finished(client)
    remote = cli(*command, "--scheduler", client.scheduler.address)
    assert remote.stdout_bytes == cli(*command).stdout_bytes
    assert all(count > before[worker] for worker, count in finished(client).items())


def test_a_worker_killed_halfway_changes_nothing(runs, client):
    flags = {"metric": "aurc_attainable", "resamples": 60_000}
    expected = runs.compare("a", "b", **flags).to_dict()
    (victim, pid), _ = client.run(os.getpid).items()
    before, killed = finished(client)[victim], threading.Event()

    def kill_once_it_has_worked():
        deadline = time.monotonic() + 60
        while finished(client)[victim] < before + 2 and time.monotonic() < deadline:
            time.sleep(0.005)
        if any(client.processing().values()):
            os.kill(pid, signal.SIGKILL)
            killed.set()

    killer = threading.Thread(target=kill_once_it_has_worked)
    killer.start()
    found = runs.compare("a", "b", scheduler=client, **flags).to_dict()
    killer.join()
    assert killed.is_set()
    assert found == expected


def test_a_worker_with_another_version_is_named(runs, client):
    def pretend(version):
        import selpred

        selpred.__version__ = version

    worker = next(iter(client.nthreads()))
    client.run(pretend, "0.0.1", workers=[worker])
    try:
        with pytest.raises(selpred.SelpredError, match=f"{worker} has selpred 0.0.1"):
            runs.evaluate("a", scheduler=client)
    finally:
        client.run(pretend, selpred.__version__)


def test_an_unreachable_or_empty_cluster_is_a_clear_error(store, cli, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0.5)
    store.ingest(answers(), run="a")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert (
            "no Dask scheduler answers"
            in cli("evaluate", "a", "--scheduler", address, code=1).stderr
        )
    with local_cluster(0) as empty:
        monkeypatch.setattr(cluster, "WAIT_SECONDS", 2)
        assert (
            "no worker"
            in cli("evaluate", "a", "--scheduler", empty.scheduler_address, code=1).stderr
        )
