"""The C kernel, cross-compiled for aarch64 and run under qemu-user. `make aarch64` runs these."""

import ast
import os
import re
import shutil
import subprocess
import sysconfig
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from stats.definitions import bits, mixed_tasks

from selpred.stats.cells import Scan, is_binary
from selpred.stats.resampling import bootstrap
from selpred.stats.resampling.weights import poisson_steps

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
NATIVE = ROOT / "selpred" / "stats" / "native"
GCC, OBJDUMP, QEMU = TOOLS = ("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump", "qemu-aarch64")
PACKAGES = "gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"


def build(folder, *extra_flags):
    """With the flags of an install."""
    (flags,) = re.findall(r"(?m)^GCC_FLAGS = (.*)$", (ROOT / "hatch_build.py").read_text())
    compiler = [GCC, *ast.literal_eval(flags), *extra_flags, f"-I{NATIVE}"]
    headers = f"-I{sysconfig.get_path('include')}"
    subprocess.run([*compiler, headers, "-c", *NATIVE.glob("*.c")], cwd=folder, check=True)
    sources = [HERE / "driver.c", "baseline.o", "scalar.o"]
    subprocess.run([*compiler, "-static", *sources, "-lm", "-o", "driver"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not all(map(shutil.which, TOOLS)):
        stop = pytest.fail if os.environ.get("SELPRED_TEST_AARCH64") else pytest.skip
        stop(f"needs Debian's {PACKAGES}")
    return build(tmp_path_factory.mktemp("aarch64"))


class Emulated:
    """The driver, behind the interface of the other kernels."""

    def __init__(self, command, jobs, n_groups, width, exponential):
        steps = np.full(255, 2**32 - 1, np.uint32)
        steps[: len(poisson_steps(n_groups))] = poisson_steps(n_groups)
        self.command, self.plan = command, [n_groups, width, exponential, steps, len(jobs)]
        for part, offset in jobs:
            if not isinstance(part, Scan):
                self.plan += [offset, False, *self.cells(part)]
                continue
            rows, losses = part.ranked.values.T
            is_whole = (
                (rows == 1).all() and is_binary(losses) and not (part.pseudo.values % 1).any()
            )
            self.plan += [offset, True, *self.cells(part.ranked), bool(is_whole)]
            self.plan += [x for cells in part[1:4] for x in self.cells(cells)]
            self.plan += [part.row_ends, part.harmonic, np.array(part.probes, np.float64)]

    @staticmethod
    def cells(cells):
        return cells.values.shape[1], *cells

    def observe(self, out):
        self.run(False, 0, 0, out)

    def resample(self, key, start, out):
        self.run(True, key, start, out)

    def run(self, is_drawn, key, start, out):
        fields = [*self.plan, is_drawn, key, start, len(out), out]
        arrays = [x if isinstance(x, np.ndarray) else np.uint64(x) for x in fields]
        sent = b"".join(np.int64(array.nbytes).tobytes() + array.tobytes() for array in arrays)
        done = subprocess.run(self.command, input=sent, stdout=subprocess.PIPE, check=True)
        out[:] = np.frombuffer(done.stdout).reshape(out.shape)


def results(tasks, n_groups):
    drawn = bootstrap.resample(tasks, n_groups, seed=2**70 + 1, start=3, stop=24, threads=1)
    return np.vstack([bits(bootstrap.observe(tasks, n_groups)), bits(drawn)])


@pytest.mark.parametrize("exponential", [False, True])
@pytest.mark.parametrize(("n_rows", "n_groups"), [(1, 1), (7, 9), (300, 40), (4000, 3000)])
def test_aarch64_gives_the_bits_of_this_machine(built, monkeypatch, n_rows, n_groups, exponential):
    tasks = mixed_tasks(n_rows, n_groups, exponential)
    expected = results(tasks, n_groups)
    for variant in ("baseline", "scalar"):
        emulated = partial(Emulated, [QEMU, built / "driver", variant])
        monkeypatch.setattr(bootstrap, "_engine", emulated)
        np.testing.assert_array_equal(results(tasks, n_groups), expected, err_msg=variant)


def test_the_hot_loops_use_neon_and_fuse_nothing(built):
    listing = subprocess.check_output([OBJDUMP, "-d", built / "baseline.o"], text=True)
    found = re.findall(r"(?m)^ *([0-9a-f]+):\t\w+ \t(\S+)\t?(.*)$", listing)
    code = {int(address, 16): (operation, operands) for address, operation, operands in found}
    assert not {"fmla", "fmls", "fmadd", "fmsub", "fnmadd", "fnmsub"} & {op for _, op, _ in found}

    # The loops of curve.h are the only ones that prefetch. These are those of one basic block.
    hot = []
    for end, (operation, operands) in code.items():
        if operation.startswith("b.") and (start := int(operands.split()[0], 16)) < end:
            body = [code[address] for address in range(start, end, 4) if address in code]
            names = [name for name, _ in body]
            if "prfm" in names and not any(re.match(r"b$|b\.|cb|tb[nz]", name) for name in names):
                hot.append([step for step in body if step[0] in ("fadd", "fmul", "fdiv")])
    assert any(name == "fdiv" for loop in hot for name, _ in loop)
    assert all(re.match(r"v\d+\.2d", operands) for loop in hot for _, operands in loop)
