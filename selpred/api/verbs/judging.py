"""The verbs of LLM judges."""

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
        ratings: bool = False,
        metric: Names = None,
        by: Names = None,
        macro: str | None = None,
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
        """What people would say of a judge's answers, and how well the judge agrees with them.

        Args:
            runs: Judged runs: stored names, globs, files or tables.
            metric: The metrics to report. By default, all that apply. Naming one of ratings
                implies `ratings`.
            representatives: Use one row per group: its first item by id, at repeat 0.
            seed: Halves a run that has no splits, for `rogan_gladen`, `ppi` and `ppi_tuned`.

        Returns:
            `evaluate`'s columns. `counts["denominators"]` has a row per run, cohort and split. It
            counts each answer once among `verdicts`, `judge_unknown` and `judge_missing`, and once
            among `labels_resolved`, `labels_tied`, `labels_unresolved` (labels, but no vote) and
            `labels_missing`. `pairs` have both a verdict and a resolved label.

        Example:
            result = store.judge("graded", by="topic")
            result.frame.filter(metric="corrected_rate")
        """
        return self._analyse("judge", runs, locals())

    def sample(
        self,
        *runs: object,
        n: int,
        width: float | None = None,
        pass_: Verdicts = None,
        ratings: bool = False,
        level: float = DEFAULT_LEVEL,
        seed: int = DEFAULT_SEED,
        output: FilePath | None = None,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The judged answers that people should label next: the same items for every run.

        Each row has `run`, `item`, `repeat`, `inclusion_prob`, the kept text and an empty `label`.
        Filled in, it goes back through `ingest(kind="labels")`, and a later call then adds to it.

        Args:
            runs: Judged runs: stored names, globs, files or tables.
            n: How many more items to label.
            width: The width of a wanted interval. `counts["labels_needed"]` says how many labelled
                items it needs.

        Example:
            store.sample("graded", n=100, output="labels.csv")
        """
        return self._analyse("sample", runs, locals())
