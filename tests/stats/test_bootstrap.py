import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from stats.definitions import bits, make_arm, mixed_tasks

from selpred.stats import kernel
from selpred.stats.cells import Cells, Kind, Probe
from selpred.stats.resampling import bootstrap
from selpred.stats.resampling.bootstrap import observe, resample
from selpred.stats.resampling.tasks import Reading, Sums
from selpred.stats.resampling.weights import draw, poisson_steps, seed_key


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(bootstrap, "_NATIVE_BLOCK_CELLS", 1)
    monkeypatch.setattr(bootstrap, "_NUMPY_BLOCK_CELLS", 20_000)


@pytest.mark.parametrize(
    ("n_rows", "n_groups"), [(1, 1), (7, 9), (3000, 2), (300, 40), (4000, 3000)]
)
@pytest.mark.parametrize("exponential", [False, True])
def test_every_instruction_set_matches_the_numpy_kernel_bit_for_bit(
    native, monkeypatch, n_rows, n_groups, exponential
):
    tasks = mixed_tasks(n_rows, n_groups, exponential)

    def run(instruction_set):
        monkeypatch.setattr(kernel, "instruction_set", lambda: instruction_set)
        drawn = resample(tasks, n_groups, seed=2**70 + 1, start=3, stop=24)
        return np.vstack([bits(observe(tasks, n_groups)), bits(drawn)])

    expected = run(None)
    for name in native.instruction_sets():
        np.testing.assert_array_equal(run(name), expected, err_msg=name)


@pytest.mark.usefixtures("implementation", "small_blocks")
@pytest.mark.parametrize("exponential", [False, True])
def test_threads_and_cuts_leave_every_bit_unchanged(exponential):
    tasks = mixed_tasks(60, 25, exponential)
    whole = bits(resample(tasks, 25, seed=7, stop=70, threads=1))
    np.testing.assert_array_equal(bits(resample(tasks, 25, seed=7, stop=70, threads=3)), whole)
    for start, stop in [(0, 1), (1, 18), (37, 70)]:
        part = resample(tasks, 25, seed=7, start=start, stop=stop)
        np.testing.assert_array_equal(bits(part), whole[start:stop])


@pytest.mark.usefixtures("implementation", "small_blocks")
@pytest.mark.parametrize("threads", [1, 2])
def test_progress_counts_every_resample_on_the_calling_thread(threads):
    calls = []

    def advance(count):
        calls.append((count, threading.get_ident()))

    resample(mixed_tasks(60, 25), 25, seed=1, start=5, stop=55, threads=threads, advance=advance)
    counts, callers = zip(*calls, strict=True)
    assert len(counts) > 1
    assert sum(counts) == 50
    assert set(callers) == {threading.get_ident()}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.usefixtures("implementation")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_abandons_the_remaining_work_and_leaves_no_thread(threads):
    # Uninterrupted, this is minutes of work.
    program = f"""
import os, signal, threading
import numpy as np
from selpred.stats.resampling.bootstrap import resample
from selpred.stats.resampling.tasks import Sums
signal.signal(signal.SIGINT, signal.default_int_handler)
task = Sums.of(np.arange(10**6, dtype=np.int32), [np.ones(10**6)])
timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
def advance(count):
    if timer.ident is None:
        timer.start()
try:
    resample([task] * 4, 10**6, seed=0, stop=10**6, threads={threads}, advance=advance)
except KeyboardInterrupt:
    timer.join()
    print(threading.active_count())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert done.stdout.strip() == b"1", done.stderr


def test_the_description_names_the_kernel_in_use(implementation):
    assert kernel.is_native() == (implementation == "native")
    assert kernel.kernel_description().startswith(f"{implementation} kernel")


def test_a_missing_extension_falls_back_to_the_numpy_kernel(monkeypatch):
    monkeypatch.setitem(sys.modules, "selpred.stats._native", None)
    monkeypatch.delattr("selpred.stats._native", raising=False)
    assert kernel.kernel_description() == "numpy kernel"
    assert observe([Sums.of(np.arange(3), [np.ones(3)])], 3)[0] == [3]


def test_asking_which_kernel_is_in_use_imports_no_numpy():
    program = (
        "import sys; from selpred.stats.kernel import kernel_description;"
        "kernel_description(); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_millions_of_groups_narrow_the_batch_to_fit_the_workspace(native):
    n_groups = 2**21 + 1
    picked = np.arange(0, n_groups, 2**10, dtype=np.int32)
    task = Sums.of(picked, [np.ones(len(picked))], np.arange(len(picked)), len(picked))
    plan = native.prepare(
        [(task.parts[0], 0)], n_groups, task.width, poisson_steps(n_groups), False
    )
    out = np.empty((1, task.width))
    lanes = native.resample(plan, native.instruction_sets()[0], seed_key(1), 0, out)
    assert lanes * n_groups <= 32 * 2**20
    np.testing.assert_array_equal(out, draw(seed_key(1), n_groups, 0, 1)[:, picked])


def test_a_weight_too_large_for_its_byte_is_an_error(native):
    # Rigged steps give about one group in 500 a count of 255, before the uniform draws.
    plan = native.prepare([], 1000, 0, (2**32 - 2**23,) * 255, False)
    for name in native.instruction_sets():
        with pytest.raises(OverflowError, match="255"):
            native.resample(plan, name, 1, 0, np.empty((64, 0)))


def test_the_extension_refuses_buffers_that_do_not_fit(native):
    groups, ends = np.arange(4, dtype=np.int32), np.array([4], dtype=np.int32)
    cells = Cells(groups, np.ones((4, 2)), ends)
    scan = make_arm(0, 20, 4).ranking([Reading("aurc")]).parts[0]
    for part, message in [
        (cells._replace(groups=groups.astype(np.int64)), "wrong type"),
        (cells._replace(values=np.ones((4, 2), dtype=np.float32)), "wrong type"),
        (cells._replace(values=np.ones((4, 4))[:, ::2]), "contiguous"),
        (cells._replace(values=np.ones((3, 2))), "do not match"),
        (cells._replace(values=np.ones((4, 3))), "does not fit"),
        (cells._replace(ends=ends + 1), "do not cover"),
        (cells._replace(ends=np.array([5, 4], dtype=np.int32)), "do not cover"),
        (scan._replace(ranked=cells._replace(ends=np.append(ends, ends))), "do not cover"),
        (scan._replace(ranked=cells._replace(values=-cells.values)), "no rows"),
        (scan._replace(probes=(Probe(Kind.AURC, 1.0, False, 2),)), "does not fit"),
        (scan._replace(probes=(Probe(99, 1.0, False, 0),)), "unknown kind"),
        (scan._replace(probes=(Probe(Kind.AURC_BY_ITEM, 1.0, False, 0),)), "harmonic"),
    ]:
        with pytest.raises(ValueError, match=message):
            native.prepare([(part, 0)], 4, 2, (), False)
    plan = native.prepare([(cells, 0)], 4, 2, (), False)
    with pytest.raises(ValueError, match="wrong width"):
        native.observe(plan, np.empty((1, 3)))
    with pytest.raises(ValueError, match="instruction set"):
        native.resample(plan, "abacus", 0, 0, np.empty((1, 2)))
