"""The first release, installed from git, as a peer to time in the same run."""

from __future__ import annotations

import atexit
import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measuring

COMMIT = "ff98996"
_REPOSITORY = Path(__file__).resolve().parent.parent


@functools.cache
def _installed() -> Path:
    """A folder with the release alone, so that both sides run on the same dependencies."""
    folder = Path(tempfile.mkdtemp(prefix="selpred-release-"))
    atexit.register(shutil.rmtree, folder)
    archive, target = folder / "source.tar", folder / "site"
    subprocess.run(["git", "-C", _REPOSITORY, "archive", "-o", archive, COMMIT], check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*install, "--no-deps", "--target", target, archive], check=True)
    return target


def python(code: str, *arguments: object) -> list[str]:
    """A command that runs `code`, in which `import selpred` gives the release."""
    path = f"import sys; sys.path.insert(0, {str(_installed())!r})"
    return measuring.python(f"{path}\n{code}", *arguments)


def selpred(*arguments: object) -> list[str]:
    """The release's command line. It can't open a store that this version has written."""
    return python("from selpred.cli.main import main; sys.exit(main())", *arguments)
