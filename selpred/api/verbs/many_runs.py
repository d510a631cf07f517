"""The verbs that put many runs on one metric: rank and history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, Verdicts
from selpred.model import DEFAULT_BINS, DEFAULT_LEVEL, DEFAULT_RESAMPLES, DEFAULT_SEED

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions


class ManyRuns(StoreBase):
    def rank(
        self,
        *runs: object,
        cost: str | None = None,
        signal: Names = None,
        metric: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        macro: str | None = None,
        answered_only: bool = False,
        pass_: Verdicts = None,
        ratings: bool = False,
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        interval: float = 0.9,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        scheduler: object = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A leaderboard on one metric, best first, on the rows that all the runs scored.

        Each row has `evaluate`'s columns and `rank`. The true ranks lie between `rank_low` and
        `rank_high`, for all runs at once. `standing` is "best" (it beats every other), "may be
        best" (no other beats it) or "behind". `counts["wins"]` lists who beats whom. Where runs
        have them, `cost` and `latency` are means per row, and `cost_frontier` and
        `latency_frontier` mark the runs that no other is ahead of on both that and the metric.

        Args:
            runs: Stored names, globs, NAME@SIGNAL, files or tables.
            cost: The measure to show as the cost. By default, one whose name says so.
            signal: The signals to rank answers by. Each run is ranked once for each.
            metric: One metric. By default accuracy, or the runs' loss; with a signal, augrc.
            by: Tags whose cohorts each get a leaderboard too.

        Example:
            store.rank("*", metric="accuracy").frame.select("run", "rank_low", "rank_high")
        """
        return self._analyse("rank", runs, locals())

    def history(
        self,
        *runs: object,
        series: str | None = None,
        order: str | None = None,
        signal: Names = None,
        metric: Names = None,
        loss: str | None = None,
        by: Names = None,
        where: str | None = None,
        split: Names = None,
        nulls: Literal["error", "last"] = "error",
        macro: str | None = None,
        answered_only: bool = False,
        bins: int = DEFAULT_BINS,
        bin_closed: Literal["left", "right"] = "left",
        interval: float = 0.9,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] | None = None,
        threads: int | None = None,
        scheduler: object = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """One metric over runs in order, and the runs at which it changed.

        Each row has `evaluate`'s columns, `series`, `position` (from 1), `created_at`, `git_commit`
        and `change`, which is "better" or "worse" on the first run after a change.
        `counts["changes"]` has each change's size, and the runs and commits that it lies between.

        Args:
            runs: Stored names, globs, NAME@SIGNAL, files or tables.
            series: A key of the runs' metadata, such as "model". Each value is followed apart.
            order: A key to order the runs by. By default `created_at`, else the order of import.
            signal: The signal to rank answers by.
            metric: One metric. By default accuracy, or the runs' loss; with a signal, augrc.
            by: Tags whose cohorts are each followed too.
            ci: How intervals are made. By default analytic where that holds, else the bootstrap.
            check: Raise `CheckError` if the newest run of a series is worse than those before it.

        Example:
            store.history("night-*", by="topic").frame.drop_nulls("change")
        """
        return self._analyse("history", runs, locals())
