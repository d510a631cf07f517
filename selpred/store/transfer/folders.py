"""Replacing a folder so that, whenever the process stops, a whole one can be put in its place."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from selpred.errors import SelpredError
from selpred.store import holders

_MARKER, _NEW, _OLD = "held", "new", "old"


def workshop(target: Path) -> Path:
    """A fresh name for the hidden folder beside `target` in which it is rebuilt."""
    return target.with_name(f".{target.name}.selpred-{os.urandom(6).hex()}")


def draft(work: Path) -> Path:
    return work / _NEW


@contextmanager
def replacing(target: Path, work: Path) -> Iterator[None]:
    """Have the block fill `draft(work)`, which then takes the place of `target`."""
    try:
        draft(work).mkdir(parents=True)
        with holders.marked(work / _MARKER, {"pid": os.getpid()}):
            yield
            if target.exists():
                target.rename(work / _OLD)
            draft(work).rename(target)
    except OSError as error:
        raise SelpredError(
            f"{target} could not be written: {error.strerror or error}.",
            "Check its folder's permissions and free space, and on Windows that no program has "
            "its files open. Any earlier export is unchanged.",
        ) from error
    finally:
        _settle(target, work)


def recover(target: Path) -> None:
    """Undo or finish each replacement of `target` whose process was killed."""
    for work in target.parent.glob(f".{glob.escape(target.name)}.selpred-{'[0-9a-f]' * 12}"):
        about, ended = holders.inspect(work / _MARKER)
        if ended or not about:
            with suppress(OSError):
                _settle(target, work)


def _settle(target: Path, work: Path) -> None:
    # The draft is still there only if it never took the name. Without it, the old folder may
    # be half removed.
    if draft(work).exists() and (work / _OLD).exists():
        if target.is_dir() and not any(target.iterdir()):
            target.rmdir()
        if not target.exists():
            (work / _OLD).rename(target)
    shutil.rmtree(work, ignore_errors=True)
