"""What the verbs of `Store` share: its path, and the way a result is delivered."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from selpred.api.result import Result
from selpred.arguments import FilePath, paths_among
from selpred.errors import CheckError
from selpred.model import DEFAULT_STORE, STORE_VARIABLE
from selpred.result import Findings

_POSITIONAL = ("self", "runs", "arms", "arm", "source", "cheap", "big")

P = ParamSpec("P")


def _sharing(verb: str, keywords: Mapping[str, Any]) -> AbstractContextManager[None]:
    from selpred.store.sharing import sharing

    return sharing(verb, wait=keywords.get("wait"), no_read_log=keywords.get("no_read_log", False))


def shares_store(method: Callable[P, Result]) -> Callable[P, Result]:
    """Give effect to the keywords `wait` and `no_read_log` of a verb that is no analysis."""

    @wraps(method)
    def verb(*arguments: P.args, **keywords: P.kwargs) -> Result:
        with _sharing(method.__name__, keywords):
            return method(*arguments, **keywords)

    return verb


class StoreBase:
    """A store's path. It holds no connection: each call opens the file and closes it again."""

    def __init__(self, path: FilePath | None = None) -> None:
        chosen = path or os.environ.get(STORE_VARIABLE) or DEFAULT_STORE
        # Resolved, so that every way to name the file leads to the same lock and log.
        self.path = Path(chosen).expanduser().resolve()

    def __repr__(self) -> str:
        return f"selpred.open({str(self.path)!r})"

    def _analyse(self, verb: str, runs: Sequence[object], arguments: Mapping[str, Any]) -> Result:
        """Run an analysis. `arguments` is the `locals()` of its method."""
        from selpred.api import runner

        keywords = {name: value for name, value in arguments.items() if name not in _POSITIONAL}
        with _sharing(verb, keywords):
            findings, delivery, inputs = runner.run(self.path, type(self), verb, runs, keywords)
            return self._finish(findings, inputs=inputs, **vars(delivery))

    def _finish(
        self,
        findings: Findings,
        *,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        check: bool = False,
        inputs: Iterable[object] = (),
    ) -> Result:
        """Save, write and gate a result as asked, sparing the files of `inputs`."""
        from selpred.store import sharing

        findings = replace(findings, assumptions=[*findings.assumptions, *sharing.terms().notes])
        result = Result(**vars(findings), _protected=(self.path, *paths_among(inputs)))
        if save:
            from selpred.store import access
            from selpred.store.records import saved

            with access.writing(self.path) as connection:
                saved.save_result(connection, result.to_dict())
        if output is not None:
            result.write(output)
        if plot is not None:
            result.plot(plot)
        if (check or result._is_gate) and result.failures:
            failure = CheckError("\n".join(result.failures))
            failure.result = result
            raise failure
        return result
