"""Compiles the bootstrap kernel into wheels and editable installs, where a compiler allows."""

from __future__ import annotations

import os
import shutil
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = Path("selpred", "stats")
OLDEST_PYTHON = "cp311"  # The same as Py_LIMITED_API in module.c.

# Fused or reordered arithmetic would break bit identity with the numpy twin. These come after
# the user's CFLAGS, so they win.
GCC_FLAGS = ["-std=c11", "-O3", "-g0", "-fno-fast-math", "-ffp-contract=off", "-fvisibility=hidden"]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:strict"]


def compile_kernel(root: Path, folder: Path) -> Path:
    """Build the extension under `folder`, and return its file."""
    from setuptools import Distribution, Extension

    extension = Extension(
        "selpred.stats._native",
        sorted(str(source) for source in (root / PACKAGE / "native").glob("*.c")),
        extra_compile_args=MSVC_FLAGS if os.name == "nt" else GCC_FLAGS,
        libraries=[] if os.name == "nt" else ["m"],
        py_limited_api=True,
    )
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(folder)
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(extension.name))


class KernelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        root = Path(self.root)
        try:
            library = compile_kernel(root, Path(self._scratch.name))
        except Exception as error:  # Each platform's compiler fails in a way of its own.
            self.app.display_warning(
                f"selpred: the native kernel did not compile ({error}). The numpy kernel gives "
                "the same results, more slowly. For the fast one, install a C compiler and "
                "Python's headers, then reinstall selpred without the installer's cache."
            )
            if version == "editable":
                # One built from older sources would no longer match the Python beside it.
                for pattern in ("_native*.so", "_native*.pyd"):
                    for stale in (root / PACKAGE).glob(pattern):
                        stale.unlink()
            return

        if version == "editable":
            # Renaming leaves the old file intact for any process that has it loaded.
            staged = root / PACKAGE / f"new{library.name}"
            shutil.copy(library, staged)
            staged.replace(root / PACKAGE / library.name)
            return
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["force_include"][str(library)] = (PACKAGE / library.name).as_posix()
        build_data["pure_python"] = False
        build_data["tag"] = f"{OLDEST_PYTHON}-abi3-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
