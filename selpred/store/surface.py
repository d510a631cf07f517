"""The public views and macros. They hold no data, so they are reinstalled, not migrated."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from functools import cache
from graphlib import TopologicalSorter

from selpred.store import resources
from selpred.store.connection import Connection, literal

_DEFINES = re.compile(r"CREATE OR REPLACE (VIEW|MACRO) ([\w.]+)")
_NEEDED_PRIVATELY = re.compile(r"REPLACE (VIEW _selpred\.|MACRO _selpred\.truths_differ)")


@cache
def _files() -> tuple[str, ...]:
    root = resources.folder("sql")
    paths = sorted([*root.glob("views/*.sql"), *root.glob("macros/*.sql")])
    return tuple(path.read_text(encoding="utf-8") for path in paths)


def public_views() -> list[str]:
    defined = (match.groups() for text in _files() for match in _DEFINES.finditer(text))
    return [name[5:] for kind, name in defined if kind == "VIEW" and name.startswith("main.")]


def query_of(view: str) -> str:
    """The SELECT behind a public view."""
    head = f"VIEW main.{view} AS"
    return next(text for text in _files() if head in text).partition(head)[2].rstrip().rstrip(";")


def _digest() -> str:
    return hashlib.sha256("\0".join(_files()).encode()).hexdigest()


def is_current(connection: Connection) -> bool:
    installed = connection.value("SELECT value FROM _selpred.settings WHERE key = 'sql_digest'")
    return bool(installed == _digest())


def install(connection: Connection) -> None:
    """Replace selpred's views and macros; the user's own are left alone."""
    with connection.transaction():
        connection.execute("\n".join(_statements(_files())))
        connection.execute("DELETE FROM _selpred.settings WHERE key = 'sql_digest'")
        connection.execute("INSERT INTO _selpred.settings VALUES ('sql_digest', ?)", [_digest()])


def install_private_views(connection: Connection) -> None:
    """Just what selpred itself reads, for a store in which nobody will write SQL."""
    views = [text for text in _files() if _NEEDED_PRIVATELY.search(text)]
    connection.execute("\n".join(_statements(views)))


def _statements(files: Sequence[str]) -> list[str]:
    """Each file, after those it refers to, with its heading as the object's comment."""
    statements, bodies = {}, {}
    for text in files:
        (defines,) = _DEFINES.finditer(text)
        kind, name = defines.groups()
        heading = " ".join(re.findall(r"^-- ?(.*)", text[: defines.start()], re.MULTILINE))
        target = "VIEW" if kind == "VIEW" else "MACRO TABLE" if "AS TABLE" in text else "MACRO"
        statements[name] = f"{text}\nCOMMENT ON {target} {name} IS {literal(heading)};"
        bodies[name] = set(re.findall(r"\b(?:main|_selpred)\.\w+", text[defines.end() :]))
    needs = {name: sorted(body & bodies.keys() - {name}) for name, body in bodies.items()}
    return [statements[name] for name in TopologicalSorter(needs).static_order()]
