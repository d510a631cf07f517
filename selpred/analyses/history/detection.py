"""From the samples of a series to its changes, overall and in each cohort."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from selpred.errors import SelpredError, counted, quoted
from selpred.inference import estimation
from selpred.inference.estimation import Job
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import Metric, Total
from selpred.notes import Note
from selpred.samples.alignment import Alignment
from selpred.samples.reader import IS_SCORED, MACRO, Sample
from selpred.samples.rows import Mask, Population, Ranker, Rows
from selpred.stats import changes
from selpred.stats.cells import Integers, group_starts
from selpred.stats.changes import Change, RunScores
from selpred.stats.intervals import widening

# A gate keeps its level over this many looks.
LOOKS = 30

# For a metric that is no mean: the share of a stretch's runs that must have a row, and the share
# of those rows that a run must have.
_NEARLY_ALL = 0.9
# A later stretch is tested too, once its runs share this many times the rows.
_GROWTH = 1.5
_REPLICATES = 500
_PLACE = "place"

CohortKey = tuple[str | None, str | None]


@dataclass
class RunSeries:
    """What was found in one cohort. Runs are counted from 0, among all those of the series."""

    changes: list[Change] = field(default_factory=list)
    # The recent changes that pass the gate's stricter test.
    recent: list[Change] = field(default_factory=list)
    # The runs that were set against others.
    tested: set[int] = field(default_factory=set)
    # For a metric that is no mean, the rows of each stretch that was tested.
    cores: list[int] = field(default_factory=list)


class Series:
    """The rows of runs in order, each with its place among all the rows that any run has."""

    def __init__(self, samples: Sequence[Sample], by: Sequence[str], left_out: set[int]) -> None:
        self._samples, self.notes = samples, list[str]()
        self._alignment = alignment = Alignment.of([sample.frame for sample in samples])
        self._groups = alignment.ids["group_id"].rle_id().cast(pl.Int32).to_numpy()
        self._rankers = [Ranker.all_of(sample)[0] for sample in samples]
        seen = np.zeros(len(self._groups), dtype=np.int32)
        for places in alignment.places:
            seen[places] += 1
        self._comparable = (seen > 1) & ~self._regraded(int((seen > 1).sum()))
        self.grows = bool((seen < len(samples)).any())
        self.cohorts: dict[CohortKey, dict[int, pl.DataFrame]] = {}
        for run, (sample, places) in enumerate(zip(samples, alignment.places, strict=True)):
            frame = sample.frame.hstack([pl.Series(_PLACE, places)])
            if sample.statuses["unscored"] or sample.statuses["error"]:
                frame = frame.filter(IS_SCORED)
            for cohort in Population(frame, 0).cohorts(by):
                frames = self.cohorts.setdefault((cohort.key, cohort.value), {})
                frames |= {} if run in left_out else {run: cohort.frame}

    def _regraded(self, n_shared: int) -> Mask:
        """The rows whose truth or question is not the same in all runs."""
        differs = np.zeros(len(self._groups), dtype=bool)
        for name in ("truth", "question"):
            last = np.zeros(len(differs), dtype=np.uint64)
            previous = None
            for sample, places in zip(self._samples, self._alignment.places, strict=True):
                values = sample.frame[name]
                if not values.count() or (
                    previous and previous[0] is places and previous[1].equals(values)
                ):
                    continue
                previous = places, values
                if name == "truth":
                    # "1" and "1.0" are the same truth.
                    values = sample.frame["truth_value"].cast(pl.String).fill_null(values)
                known = places[values.is_not_null().to_numpy()]
                codes = values.drop_nulls().hash().to_numpy()
                differs[known] |= (last[known] != 0) & (last[known] != codes)
                last[known] = codes
        if count := int(differs.sum()):
            item = quoted(self._alignment.ids["item"][int(differs.argmax())])
            cause = (
                f"{counted(count, 'row')}, such as item {item}, have another truth or question in "
                "some runs"
            )
            if 2 * count > n_shared:
                raise SelpredError(
                    f"these runs do not answer the same items: {cause}.",
                    "Follow each benchmark apart, with --series KEY or --runs-where.",
                )
            text = (
                f"{cause}. They are in the estimates, but in no test for a change. Give all runs "
                "the same truths with `selpred ingest FILE --kind truth --dataset NAME`."
            )
            self.notes.append(Note("truths_differ", text))
        return differs

    def line(
        self, cohort: CohortKey, metric: Metric, alphas: tuple[float, float], how: Resampling
    ) -> RunSeries:
        """`alphas` are the error rates of the search, and of the gate over all its looks."""
        frames, line = self.cohorts[cohort], RunSeries()
        is_linear = all(_is_linear(metric, self._rows(run, frames[run])) for run in frames)
        stretches = [(list(frames), self._comparable)]
        if self.grows and not is_linear:
            stretches = list(self._stretches(frames))
        for wanted, kept in stretches:
            runs, scores = self._scores(
                {run: frames[run] for run in wanted}, kept, metric, is_linear, how
            )
            if len(runs) < 2:
                continue
            line.tested |= set(runs)
            if self.grows and not is_linear:
                line.cores.append(int(kept.sum()))
            found = changes.find(scores, alphas[0] / len(stretches), how.seed)
            recent = []
            if runs[-1] == len(self._samples) - 1:
                recent = list(changes.recent(scores, found, alphas[1] / LOOKS / len(stretches)))
            found += changes.latest(scores, found, recent, alphas[0])
            line.recent += (_among(runs, one) for one in recent)
            known = list(line.changes)
            for one in (_among(runs, change) for change in found):
                if not any(_are_one(one, other) for other in known):
                    line.changes.append(one)
        line.changes.sort()
        return line

    def _rows(self, run: int, frame: pl.DataFrame, groups: Integers | None = None) -> Rows:
        """Each row is a group of its own, unless `groups` has the group of each place."""
        numbers = np.arange(frame.height, dtype=np.int32)
        own = numbers if groups is None else groups[frame[_PLACE].to_numpy()]
        return Rows(frame.hstack([pl.Series("group", own)]), self._rankers[run])

    def _stretches(self, frames: dict[int, pl.DataFrame]) -> Iterator[tuple[list[int], Mask]]:
        """Runs up to the newest, with the rows that nearly all of them have.

        On other items a metric that is no mean is another number, even for the same model.
        """
        runs, size = list(frames), 0.0
        in_cohort = np.zeros(len(self._groups), dtype=bool)
        for frame in frames.values():
            in_cohort[frame[_PLACE].to_numpy()] = True
        places = [self._alignment.places[run] for run in runs]
        having = np.zeros(len(self._groups), dtype=np.int32)
        for own in places:
            having[own] += 1
        for start, own in enumerate(places[: max(len(runs) - changes.FEW_RUNS, 0) + 1]):
            core = np.zeros(len(having), dtype=bool)
            core[own] = having[own] >= _NEARLY_ALL * (len(runs) - start)
            core &= self._comparable & in_cohort
            having[own] -= 1
            if core.sum() > _GROWTH * size:
                size = float(core.sum())
                later = zip(runs[start:], places[start:], strict=True)
                yield [run for run, has in later if core[has].sum() >= _NEARLY_ALL * size], core

    def _scores(
        self,
        frames: dict[int, pl.DataFrame],
        kept: Mask,
        metric: Metric,
        is_linear: bool,
        how: Resampling,
    ) -> tuple[list[int], RunScores]:
        """The runs that have a value on the rows `kept`, and their scores."""
        if not kept.all():
            frames = {run: f.filter(kept[f[_PLACE].to_numpy()]) for run, f in frames.items()}
        frames = _whole({run: frame for run, frame in frames.items() if frame.height})
        if not (is_linear or estimation.has_influence(metric)):
            return self._resampled(frames, metric, how)
        used = np.zeros(len(kept), dtype=bool)
        for frame in frames.values():
            used[frame[_PLACE].to_numpy()] = True
        columns, runs = np.cumsum(used) - 1, list[int]()
        values = np.full((len(frames), int(used.sum())), np.nan, dtype=np.float32)
        for run, frame in frames.items():
            rows, first = self._rows(run, frame), metric.terms[0]
            if any(unmet(rows) for unmet in metric.requires):
                continue
            if is_linear and isinstance(first, Total):
                own = np.where(metric.among(rows), first.values(rows), np.nan)
            else:
                value, influence = estimation.group_influence(metric, rows, frame.height)
                if influence is None:
                    continue
                own = value + frame.height * influence
            values[len(runs), columns[frame[_PLACE].to_numpy()]] = np.clip(own, -1e30, 1e30)
            runs.append(run)
        values, starts = values[: len(runs)], group_starts(self._groups[used])
        if self._samples[0].run.items_are_rows and len(starts) == values.shape[1]:
            # A row number is an accident of the file, so it must not steer the random signs.
            weights = np.sqrt(np.arange(2.0, len(runs) + 2))[:, None]
            values = values[:, np.argsort(np.nansum(values * weights, axis=0), kind="stable")]
        return runs, RunScores(values, starts)

    def _resampled(
        self, frames: dict[int, pl.DataFrame], metric: Metric, how: Resampling
    ) -> tuple[list[int], RunScores]:
        """Without influences, replicates stand in for groups: scaled, they vary as those would."""
        jobs = [
            Job(self._rows(run, frame, self._groups), [metric]) for run, frame in frames.items()
        ]
        how = Resampling(resamples=_REPLICATES, seed=how.seed, threads=how.threads)
        results = estimation.estimate(jobs, int(self._groups[-1]) + 1, how, description="Testing")
        values = {}
        for run, (found,) in zip(frames, results, strict=True):
            if found.replicates is not None and np.isfinite(found.replicates).any():
                errors = np.nan_to_num(found.replicates - np.nanmean(found.replicates))
                scale = math.sqrt(_REPLICATES) * widening(3.0, found.effective_groups)
                values[run] = found.value + scale * errors
        table = np.array(list(values.values()), dtype=np.float32).reshape(-1, _REPLICATES)
        return list(values), RunScores(table, np.arange(_REPLICATES))


def _is_linear(metric: Metric, rows: Rows) -> bool:
    """Whether each row's part of the metric is the same, whatever other rows there are."""
    if not metric.is_mean or MACRO in rows.frame.columns:
        return False
    return metric.basis is not None or bool(rows.answered.all()) or metric.name == "coverage"


def _whole(frames: dict[int, pl.DataFrame]) -> dict[int, pl.DataFrame]:
    """Without the runs far smaller than some before and after, whose noise would hide changes."""
    sizes = np.array([frame.height for frame in frames.values()], dtype=np.int64)
    usual = np.minimum(np.maximum.accumulate(sizes), np.maximum.accumulate(sizes[::-1])[::-1])
    return {run: frames[run] for run, ok in zip(frames, 4 * sizes >= usual, strict=True) if ok}


def _among(runs: Sequence[int], change: Change) -> Change:
    """With its runs counted among all. It may have come with one that was not tested."""
    return Change(runs[change.at], runs[change.earliest - 1] + 1, runs[change.latest], change.size)


def _are_one(one: Change, other: Change) -> bool:
    overlap = one.earliest <= other.latest + 1 and other.earliest <= one.latest + 1
    return one.at == other.at or (overlap and one.size * other.size > 0)
