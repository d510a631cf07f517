"""`report`: the other verbs' findings on one page."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, Verdicts
from selpred.model import (
    DEFAULT_LEVEL,
    DEFAULT_RESAMPLES,
    DEFAULT_SEED,
)

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions


class Reports(StoreBase):
    def report(
        self,
        *runs: object,
        signal: Names = None,
        by: Names = None,
        max_risk: float | None = None,
        pass_: Verdicts = None,
        ratings: bool = False,
        title: str | None = None,
        loss: str | None = None,
        where: str | None = None,
        macro: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        output: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Which run and signal to prefer and where it fails, with the evidence.

        The rows are the leaderboard's, and `conclusions` has the findings.

        Args:
            runs: Stored names, globs, NAME@SIGNAL, files or tables.
            signal: Try only these signals. Default: all.
            by: Look only at these tags' cohorts. Default: every tag but ids.
            max_risk: The risk to certify a threshold for. Default: 0.05, for answers that are right
                or wrong.
            title: The page's heading.
            output: An .html file for the page; or a .parquet, .csv, .json or .md file for the rows.

        Example:
            store.report("baseline", "candidate", max_risk=0.2, output="report.html")
        """
        return self._analyse("report", runs, locals())
