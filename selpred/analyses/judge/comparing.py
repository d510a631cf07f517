"""What `compare` does differently for judged runs."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from selpred.analyses.judge import passing, pool
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.metrics import judges
from selpred.metrics.judges import AGREEMENT, JUDGE_MEAN, JUDGE_RATE, corrected
from selpred.metrics.registry import ALL, MetricChoice
from selpred.notes import Note
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm

_KEY = ["item", "repeat"]
_COEFFICIENTS = tuple(metric.name for metric in judges.COEFFICIENTS)


class _Figure(NamedTuple):
    """A figure in the judge's word, and as people would give it."""

    raw: str
    corrected: str
    scores: corrected.JudgeScores


_RATE = _Figure(JUDGE_RATE.name, judges.CORRECTED_RATE.name, corrected.PASSES)
_MEAN = _Figure(JUDGE_MEAN.name, judges.CORRECTED_MEAN.name, corrected.RATINGS)


class ComparisonStep(NamedTuple):
    """Metrics to compare for one pair of runs."""

    choice: MetricChoice
    # What to note on each row, and whether the rows go without a verdict.
    note: str | None = None
    is_advisory: bool = False
    # The pairs are those with labels, of which there may be none.
    is_labelled: bool = False


@dataclass(frozen=True)
class JudgeComparison:
    scale: pool.Scale
    # The user's `--metric` flags, and those of them that are compared as for any run, if any.
    named: tuple[str, ...]
    labelled: MetricChoice | None
    needs_signals: bool

    @property
    def passes(self) -> list[str]:
        return self.scale.passes if self._wants(_RATE.raw) or self._wants(_RATE.corrected) else []

    def _wants(self, metric: str) -> bool:
        return self._is_open or metric in self.named

    @property
    def _is_open(self) -> bool:
        """Whether the choice of metrics is left to the runs."""
        return not self.named or ALL in self.named

    def completed(self, reader: SampleReader, sample: Sample) -> Sample:
        """A sample, just read, with what the steps need."""
        labels = pool.Labels.of(reader, sample.run.name)
        return pool.with_labels(sample, labels, self.scale, keeps_notes=self.labelled is not None)

    def steps(
        self, baseline: Sample, candidate: Sample, notes: list[str]
    ) -> Iterator[ComparisonStep]:
        is_corrected = False
        for figure in (_RATE,) * bool(self.passes) + (_MEAN,) * self.scale.ratings:
            for step in self._of_figure(figure, baseline, candidate, notes):
                is_corrected |= figure.corrected in step.choice.metric
                yield step
        are_same = baseline.answers == candidate.answers
        wanted = [n for n in _COEFFICIENTS if n in self.named or (are_same and self._wants(n))]
        if wanted and self.scale.ratings:
            yield ComparisonStep(MetricChoice(tuple(wanted)))
        if not (self.scale.passes or self.scale.ratings) and self._wants(_RATE.raw):
            remedy = passing.remedy(self.scale.known)
            notes.append(f"No verdict is PASS, so judge_rate is left out. {remedy}")
        if self.labelled is not None:
            # Equal labels throughout suggest two judges of one set of answers, without --answers.
            is_aside = is_corrected and self._is_open and _labels_differ(baseline, candidate)
            note = "it measures the judge, not the answers" if is_aside else None
            yield ComparisonStep(self.labelled, note, is_aside, is_labelled=True)

    def _of_figure(
        self, figure: _Figure, baseline: Sample, candidate: Sample, notes: list[str]
    ) -> Iterator[ComparisonStep]:
        are_same = baseline.answers == candidate.answers
        if are_same and figure.corrected in self.named:
            raise UsageError(
                f"{_both(baseline, candidate)} judge the same answers, so their "
                f"{figure.corrected} estimates one and the same figure.",
                "--metric agreement, or spearman for ratings, says which is nearer to people.",
            )
        is_wanted = self._wants(figure.corrected) and not are_same
        shared, fewest = _labelled(baseline, candidate, figure) if is_wanted else (0, 0)
        if figure.corrected in self.named and not fewest:
            raise SelpredError(
                f"{_both(baseline, candidate)} do not both have labels outside train, which "
                f"{figure.corrected} needs.",
                _how_to_label(baseline, candidate),
            )
        if self._wants(figure.raw):
            note = f"go by {figure.corrected}" if fewest else None
            note = note if are_same else f"the judge's opinion{f': {note}' if note else ' alone'}"
            yield ComparisonStep(MetricChoice((figure.raw,)), note, is_advisory=bool(fewest))
            if are_same:
                notes.append(_on_same_answers(figure))
            elif not fewest:
                notes.append(_on_opinion(figure, baseline, candidate, is_wanted))
        if fewest:
            yield ComparisonStep(MetricChoice((figure.corrected,)))
            notes += _on_pairs(figure, baseline, candidate, shared, fewest)

    def without_labels(self, baseline: Sample, candidate: Sample) -> str:
        """The note for two runs with no labelled pair, or an error if the call needs some."""
        cause = f"{_both(baseline, candidate)} share no row with both verdicts and a resolved label"
        is_all = not (self.passes or self.scale.ratings)
        if is_all or not self._is_open:
            remedy = _how_to_label(baseline, candidate)
            if is_all and self._wants(_RATE.raw):
                remedy += f" {passing.remedy(self.scale.known)}"
            raise SelpredError(f"{cause}.", remedy)
        return f"{cause}, so agreement with people is not compared."


def plan(
    reader: SampleReader,
    arms: Sequence[Arm],
    choice: MetricChoice,
    pass_: Sequence[str],
    ratings: bool,
    *,
    selective: bool,
) -> JudgeComparison | None:
    """None unless every run is a judge's."""
    runs, named = [reader.columns(arm.run).run for arm in arms], choice.metric
    if others := [run for run in runs if reader.answers(run) is None]:
        flags = ["--pass"] * bool(pass_) + ["--ratings"] * ratings + sorted(pool.POOLED & {*named})
        if flags:
            raise UsageError(
                f"{flags[0]} is for judges' verdicts, and {quoted(others[0].name)} holds none.",
                "Leave it out, or ingest the verdicts with --map judge=COL.",
            )
        return None
    for name in judges.METRICS.keys() & set(named) - pool.POOLED - {AGREEMENT.name}:
        raise UsageError(
            f"{name} has no paired test.",
            f"`selpred judge` gives it for each run. To compare, name one of "
            f"{listing([AGREEMENT.name, *sorted(pool.POOLED)])}.",
        )
    scale = pool.Scale.of(reader, arms, named, pass_, ratings)
    scale.check(named)
    rest = tuple(name for name in named if name not in pool.POOLED)
    if not named and not selective:
        rest = () if scale.ratings and not scale.passes else (AGREEMENT.name,)
    return JudgeComparison(
        scale,
        named,
        replace(choice, metric=rest) if rest or (selective and not named) else None,
        needs_signals=selective or bool(set(rest) - {AGREEMENT.name}),
    )


def _both(baseline: Sample, candidate: Sample) -> str:
    return f"{quoted(baseline.run.name)} and {quoted(candidate.run.name)}"


def _labelled(baseline: Sample, candidate: Sample, figure: _Figure) -> tuple[int, int]:
    """How many items outside train have a label in both runs, and in the one with fewer."""
    has_label = pl.col(figure.scores.people).is_not_null() & pl.col("split").ne_missing("train")
    old, new = (sample.frame.filter(has_label).select(_KEY) for sample in (baseline, candidate))
    return old.join(new, _KEY).height, min(old.height, new.height)


def _labels_differ(baseline: Sample, candidate: Sample) -> bool:
    old, new = (s.frame.select(*_KEY, "truth").drop_nulls() for s in (baseline, candidate))
    both = old.join(new, _KEY)
    return bool((both["truth"] != both["truth_right"]).any())


def _how_to_label(baseline: Sample, candidate: Sample) -> str:
    runs = shlex.join(dict.fromkeys([baseline.run.name, candidate.run.name]))
    return (
        f"`selpred sample {runs} -n 100 -o labels.csv` picks answers to label, and `selpred ingest "
        "labels.csv --kind labels` takes them back."
    )


def _on_same_answers(figure: _Figure) -> str:
    return (
        f"A difference in {figure.raw} is in the judges' verdicts, not in corrected human quality. "
        "They grade the same answers, so higher means only more lenient: "
        f"{AGREEMENT.name if figure is _RATE else _COEFFICIENTS[0]} says which is nearer to people."
    )


def _on_opinion(figure: _Figure, baseline: Sample, candidate: Sample, lacks_labels: bool) -> Note:
    remedy = f"--metric {figure.corrected} corrects it with human labels."
    return Note(
        "judge_opinion",
        f"The difference in {figure.raw} between {_both(baseline, candidate)} is the judge's "
        "opinion alone, not one in corrected human quality, and a judge may favour one system. "
        + (_how_to_label(baseline, candidate) if lacks_labels else remedy),
    )


def _on_pairs(
    figure: _Figure, baseline: Sample, candidate: Sample, shared: int, fewest: int
) -> Iterator[str]:
    if 2 * shared >= fewest:
        yield (
            f"The difference in {figure.corrected} is fitted on the items labelled for both runs, "
            "so it may not equal one run's own estimate minus the other's."
        )
    else:
        yield (
            f"{_both(baseline, candidate)} have labels on {counted(shared, 'item')} in common, so "
            f"{figure.corrected} is estimated for each apart. Labels on the same items tell more. "
            f"{_how_to_label(baseline, candidate)}"
        )
