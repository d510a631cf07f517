"""Find out whether a model knows when it is wrong.

Each command is a method of the store, and each flag a keyword:

    store = selpred.open("selpred.duckdb")
    store.ingest("zero.csv", "few.csv")
    store.compare("zero", "few", signal="confidence", by="topic").frame

The names below are the public API. Other modules are private unless the manual names them.
"""

from __future__ import annotations

from selpred._version import __version__
from selpred.api.result import Result
from selpred.api.store import Store
from selpred.arguments import FilePath as _FilePath
from selpred.errors import CheckError, InputError, SelpredError, StoreError, UsageError

__all__ = [
    "CheckError",
    "InputError",
    "Result",
    "SelpredError",
    "Store",
    "StoreError",
    "UsageError",
    "__version__",
    "open",
]


def open(path: _FilePath | None = None) -> Store:
    """Open a store. The first write creates it.

    Args:
        path: The store's file. Default: $SELPRED_DB, or selpred.duckdb.

    Example:
        store = selpred.open("team.duckdb")
    """
    return Store(path)
