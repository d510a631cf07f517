"""The SQL files that ship with the package."""

from __future__ import annotations

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def folder(name: str) -> Path:
    """`sql` or `migrations`: inside an installed package, or beside it in a checkout."""
    installed = _PACKAGE / f"_{name}"
    return installed if installed.is_dir() else _PACKAGE.parent / name


@cache
def query(name: str) -> str:
    """The text of `sql/queries/<name>.sql`."""
    return (folder("sql") / "queries" / f"{name}.sql").read_text(encoding="utf-8")
