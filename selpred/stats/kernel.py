"""Which implementation of the bootstrap is in use. Importing this loads no numpy."""

from __future__ import annotations

import os


def instruction_set() -> str | None:
    """The best instruction set of the native kernel here, or None if the numpy kernel is in use."""
    if os.environ.get("SELPRED_KERNEL", "").lower() == "numpy":
        return None
    try:
        from selpred.stats import _native
    except ImportError:
        return None
    return _native.instruction_sets()[0]


def is_native() -> bool:
    return instruction_set() is not None


def kernel_description() -> str:
    name = instruction_set()
    return "numpy kernel" if name is None else f"native kernel ({name})"
