"""The verbs that list outcomes: items and diff."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions


class Listing(StoreBase):
    def items(
        self,
        *runs: object,
        wrong: bool = False,
        top: int | None = None,
        signal: Names = None,
        loss: str | None = None,
        where: str | None = None,
        split: Names = None,
        output: FilePath | None = None,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """One row per outcome, with a column for each signal, tag and kept text.

        Args:
            runs: Stored names, globs, NAME@SIGNAL, files or tables.
            wrong: Only the answers with a loss above 0, the most confident first. Forecasts, and
                runs without a signal, have the largest losses first.
            top: Keep this many rows of each run, the most confident first.
            signal: The signal to sort the rows by. By default, the run's own.

        Example:
            store.items("candidate", wrong=True, top=20).frame
        """
        return self._analyse("items", runs, locals())

    def diff(
        self,
        *runs: object,
        signal: Names = None,
        loss: str | None = None,
        where: str | None = None,
        split: Names = None,
        output: FilePath | None = None,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """One row per item and repeat on which a candidate differs from a baseline.

        `change` is "broke" or "fixed" (the loss rose or fell), "refused", "answered" (where the
        baseline abstained or failed), "failed" or "other". Each run's fields and signals start
        with baseline_ or candidate_, as does a tag or a kept text on which they disagree.

        Args:
            runs: The baseline, then the candidate: stored names, NAME@SIGNAL, files or tables.
            signal: Among equal changes, the candidate's most confident by this come first.
            where: A SQL filter on the rows of each run.
            runs_where: A SQL filter on the metadata of the runs that a glob matches.

        Example:
            store.diff("baseline", "candidate").frame.filter(change="broke")
        """
        return self._analyse("diff", runs, locals())
