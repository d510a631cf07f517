"""The verb of LLM judges."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, Verdicts
from selpred.model import DEFAULT_LEVEL, DEFAULT_SEED

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions


class Judging(StoreBase):
    def judge(
        self,
        *runs: object,
        pass_: Verdicts = None,
        metric: Names = None,
        by: Names = None,
        where: str | None = None,
        answered_only: bool = False,
        representatives: bool = False,
        level: float = DEFAULT_LEVEL,
        seed: int = DEFAULT_SEED,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A judge's agreement with human labels, and its pass rate corrected for its errors.

        Dev gives the labels and test the verdicts. `pass_` is the flag --pass.
        """
        return self._analyse("judge", runs, locals())
