"""A judged run's answers, with the judge's word and people's as passes or as ratings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from selpred.analyses.judge import passing
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.metrics import judges
from selpred.metrics.judges import columns
from selpred.model import Run
from selpred.notes import Note, kind_of
from selpred.samples import signals
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm

# What `SampleReader.read` must be asked for.
FIELDS = ("prediction",)
OF_RATINGS = frozenset(metric.name for metric in judges.OF_RATINGS)
_OF_PASSES = frozenset({judges.CORRECTED_RATE.name, judges.JUDGE_RATE.name})
# The metrics that need `with_labels`, whichever verb reports them.
POOLED = OF_RATINGS | _OF_PASSES
_OF_LABELLED_ROWS = ("uneven_scoring", "judge_scoring")


@dataclass(frozen=True)
class Scale:
    """How verdicts and labels become numbers."""

    # Every verdict and label of the runs, and those that pass.
    known: list[str]
    passes: list[str]
    ratings: bool

    @classmethod
    def of(
        cls,
        reader: SampleReader,
        arms: Sequence[Arm],
        metrics: Sequence[str],
        pass_: Sequence[str],
        ratings: bool,
    ) -> Scale:
        """Naming a metric of ratings implies `ratings`."""
        runs = [reader.columns(arm.run).run for arm in arms]
        for run in runs:
            answers_of(reader, run)
        known = passing.categories(reader, runs)
        ratings = ratings or not OF_RATINGS.isdisjoint(metrics)
        if ratings and known and not _numbers(pl.Series(known)).count():
            raise UsageError(
                f"ratings must be numbers, but the verdicts and labels are {listing(known)}.",
                "Ask for corrected_rate, with --pass for the words that pass; or import the words "
                "as numbers, with --verdict WORD=NUMBER.",
            )
        return cls(known, [] if ratings and not pass_ else passing.passing(known, pass_), ratings)

    def check(self, metrics: Sequence[str]) -> None:
        """Refuse a metric of passes where nothing passes."""
        for metric in sorted(_OF_PASSES.intersection(metrics)) if not self.passes else ():
            raise UsageError(
                f"{metric} needs a pass, and none is PASS.", passing.remedy(self.known)
            )

    def notes(self) -> Iterator[str]:
        if not (self.passes and _numbers(pl.Series(self.passes)).count() == len(self.passes)):
            return
        values, passes = _numbers(pl.Series(self.known)), _numbers(pl.Series(self.passes))
        between = pl.Series(self.known).filter(
            values.is_between(passes.min(), passes.max()) & ~values.is_in(passes.to_list())
        )
        if len(between):
            yield Note(
                "partial_pass",
                f"These values lie among those that pass, but fail: {listing(between, 4)}. Name "
                "each with --pass, or take them as numbers with --ratings.",
            )


def answers_of(reader: SampleReader, run: Run) -> str:
    if (answers := reader.answers(run)) is None:
        raise SelpredError(
            f"{signals.described(run)} holds no judge's verdicts.",
            "Ingest them from a column named judge, or name theirs with --map judge=COL.",
        )
    return answers


@dataclass(frozen=True)
class Labels:
    """What people said of a run's answers."""

    # row_index, resolved label and inclusion_prob of those with any label.
    labelled: pl.DataFrame
    # The row_index of those that the judge called UNKNOWN.
    unknown: pl.Series
    # row_index, annotator and label: each annotator's standing vote, in the whole run.
    votes: pl.DataFrame

    @classmethod
    def of(cls, reader: SampleReader, name: str) -> Labels:
        run = reader.columns(name).run
        key = {"dataset_id": run.dataset_id, "name": answers_of(reader, run)}
        batches = reader.query("label_ranges", **key).to_dicts() or [{"low": "", "high": ""}]

        def rows(query: str, *words: str) -> pl.DataFrame:
            parts = (reader.query(query, run=run.run_id, **key, **batch) for batch in batches)
            return pl.concat(
                part.with_columns(pl.col(words).cast(pl.Categorical)) for part in parts
            )

        labelled = rows("judged_labels", "label")
        votes = rows("judged_votes", "annotator", "label")
        # Unlike a Categorical's, an Enum's codes do not depend on what the process has seen.
        for column in (votes["annotator"], votes["label"]):
            votes = votes.with_columns(column.cast(pl.Enum(sorted(column.unique()))))
        unknown = reader.query("judged_unknowns", run=run.run_id)["row_index"]
        return cls(labelled, unknown, votes.sort("row_index", "annotator"))

    def answers(self, sample: Sample) -> pl.DataFrame:
        """is_unknown, is_labelled, label and inclusion_prob, for a sample's rows as it was read."""
        assert sample.stored_at is not None
        size = sample.n_stored
        places = np.full(size, -1)
        places[self.labelled["row_index"].to_numpy()] = np.arange(self.labelled.height)
        own = pl.Series(places[sample.stored_at]).replace(-1, None)
        return self.labelled.select(
            pl.col("label", "inclusion_prob").gather(own),
            is_labelled=own.is_not_null(),
            is_unknown=pl.Series(np.isin(sample.stored_at, self.unknown.to_numpy())),
        )


def with_labels(
    sample: Sample, labels: Labels, scale: Scale, *, keeps_notes: bool = False
) -> Sample:
    """A sample, read with `FIELDS`, with the weights, and the passes or ratings."""
    answers = labels.answers(sample)
    verdicts, name = sample.frame["prediction"], sample.run.name
    cast = labels.votes["label"].cast(pl.String)
    chances = answers["inclusion_prob"]
    added, notes = {columns.WEIGHT: 1 / chances.fill_null(1.0)}, list(scale.notes())
    if scale.passes:
        # Votes become passes before they are resolved: ratings of 3, 4 and 5 are no tie.
        share = _mean_vote(sample, labels, cast.is_in(scale.passes).cast(pl.Float64))
        added[columns.PASSED] = verdicts.is_in(scale.passes).cast(pl.Float64)
        added[columns.LABEL_PASSED] = ((share - 0.5).sign() + 1) / 2
    if scale.ratings:
        ratings, votes = _numbers(verdicts), _numbers(cast)
        added |= {columns.RATING: ratings, columns.LABEL_RATING: _mean_vote(sample, labels, votes)}
        notes += _not_numbers(name, "verdict", verdicts, ratings)
        notes += _not_numbers(name, "label", cast, votes)
    stated = chances.filter(answers["is_labelled"])
    if 0 < stated.null_count() < len(stated):
        notes.append(
            f"In {quoted(name)}, {counted(stated.null_count(), 'labelled answer')} with no "
            f"inclusion_prob count as certain to be labelled, beside {stated.count():,} with one. "
            "If they were sampled too, the weights are wrong."
        )
    # Without a metric of labelled rows alone, what the reader said of those does not apply.
    said = (n for n in sample.notes if keeps_notes or kind_of(n) not in _OF_LABELLED_ROWS)
    frame = sample.frame.with_columns(**added, judged=True)
    return replace(sample, frame=frame, notes=(*said, *notes))


def _numbers(texts: pl.Series) -> pl.Series:
    """Null for what is not a finite number."""
    numbers = texts.cast(pl.String).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _mean_vote(sample: Sample, labels: Labels, values: pl.Series) -> pl.Series:
    """For each row of the sample, the mean of its votes' known values; null if it has none."""
    rows = labels.votes["row_index"].filter(values.is_not_null()).to_numpy()
    size = sample.n_stored
    totals = np.bincount(rows, values.drop_nulls().to_numpy(), size)[sample.stored_at]
    counts = np.bincount(rows, minlength=size)[sample.stored_at]
    return pl.Series(totals / np.where(counts, counts, np.nan), nan_to_null=True)


def _not_numbers(run: str, noun: str, texts: pl.Series, numbers: pl.Series) -> Iterator[str]:
    words = texts.filter(texts.is_not_null() & numbers.is_null())
    if len(words):
        yield Note(
            "not_a_rating",
            f"In {quoted(run)}, non-numbers count as unknown: {counted(len(words), noun)}, "
            f"such as {listing(map(quoted, words.unique().sort().head(3)))}. To give a word a "
            "value, import it with --verdict WORD=NUMBER.",
        )
