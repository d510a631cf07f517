"""What the verbs of `Store` share: its path, and the way a result is delivered."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from selpred.api.result import Result
from selpred.arguments import FilePath
from selpred.errors import CheckError
from selpred.model import DEFAULT_STORE, STORE_VARIABLE
from selpred.result import Findings

if TYPE_CHECKING:
    from selpred.api.references import Opened


class StoreBase:
    """A store's path. It holds no connection: each call opens the file and closes it again."""

    def __init__(self, path: FilePath | None = None) -> None:
        chosen = path or os.environ.get(STORE_VARIABLE) or DEFAULT_STORE
        # Resolved, so that every way to name the file leads to the same lock and log.
        self.path = Path(chosen).expanduser().resolve()

    def __repr__(self) -> str:
        return f"selpred.open({str(self.path)!r})"

    def _finish(
        self,
        findings: Findings,
        *,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        check: bool = False,
        inputs: Iterable[object] = (),
        runs: Opened | None = None,
    ) -> Result:
        """Save, write and gate a result as asked, sparing the files of `inputs` and of `runs`."""
        if runs is not None:
            inputs = [*inputs, *runs.files]
            notes = list(dict.fromkeys([*findings.assumptions, *runs.notes]))
            findings = replace(findings, assumptions=notes)
        files = [Path(name) for name in inputs if isinstance(name, str | os.PathLike)]
        result = Result(**vars(findings), _protected=(self.path, *files))
        if save:
            from selpred.store import access, saved

            with access.writing(self.path) as connection:
                saved.save_result(connection, result.to_dict())
        if output is not None:
            result.write(output)
        if plot is not None:
            result.plot(plot)
        if check and result.failures:
            failure = CheckError("\n".join(result.failures))
            failure.result = result
            raise failure
        return result
