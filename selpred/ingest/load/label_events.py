"""Adding labels to those of some answers, with what the user should know of them all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.columns.judges.judgements import LABELS, UNKNOWN
from selpred.store.connection import Connection
from selpred.store.records import labels

ANSWER = ["item", "repeat"]
# So few numbers may be codes for categories.
_MOST_CODES = 3
# About so many labels are compared at a time, which bounds the memory.
_LOT = 62_500


def add_labels(
    connection: Connection,
    answers: labels.JudgedAnswers,
    read: pl.DataFrame,
    verdicts: pl.Series,
    *,
    dry_run: bool,
) -> tuple[Counter[str], list[str]]:
    """Store the labels that are new, and count them by annotator. Resolve them afterwards."""
    old, found = labels.stored(connection, answers).cast(LABELS), _Found()
    n_batches = max(-(-max(old.height, read.height) // _LOT), 1)
    batches = [frame["item"].hash() % n_batches for frame in (old, read)]
    for batch in range(n_batches):
        held = old.filter(batches[0] == batch)
        new = _new(read.select(*LABELS).filter(batches[1] == batch), held)
        found.add(pl.concat([held, new]), new)
        if new.height and not dry_run:
            labels.add(connection, answers, new.sort(pl.all()))
    _refuse_other_words(pl.Series(list(found.new_words), dtype=pl.String), verdicts)
    words = pl.Series(list(found.new_words | set(old["label"].unique())), dtype=pl.String)
    return found.added, [*found.notes(), *_vocabulary(words, verdicts)]


def _new(read: pl.DataFrame, old: pl.DataFrame) -> pl.DataFrame:
    new = read.unique().join(old, list(LABELS), "anti", nulls_equal=True)
    if not (new.height and old["inclusion_prob"].count()):
        return new
    # The largest chance holds, so the same label with a smaller one says nothing new.
    twins = new.join(old, [name for name in LABELS if name != "inclusion_prob"], nulls_equal=True)
    stale = twins.filter(pl.col("inclusion_prob") < pl.col("inclusion_prob_right"))
    return new.join(stale, list(LABELS), "anti", nulls_equal=True)


@dataclass
class _Found:
    """What the user should know of some answers' labels, summed over batches of items."""

    added: Counter[str] = field(default_factory=Counter)
    new_words: set[str] = field(default_factory=set)
    # item and annotator of each void vote.
    void: list[tuple[str, str]] = field(default_factory=list)
    outdated: int = 0
    # How many answers have labels with no inclusion_prob, with one, and with two or more.
    chances: Counter[int] = field(default_factory=Counter)

    def add(self, every: pl.DataFrame, new: pl.DataFrame) -> None:
        self.added.update(dict(new["annotator"].value_counts().rows()))
        self.new_words.update(new["label"].unique())
        vote = [*ANSWER, "annotator"]
        again = every.filter(every[vote].is_duplicated())
        latest = again.filter(pl.col("time").eq_missing(pl.col("time").max().over(vote)))
        void = latest.filter(pl.col("label").n_unique().over(vote) > 1).unique(vote)
        self.void += void["item", "annotator"].rows()
        timeless = new.filter(pl.col("time").is_null())
        self.outdated += timeless.join(again.drop_nulls("time"), vote, "semi").height
        stated = every.group_by(ANSWER).agg(n=pl.col("inclusion_prob").drop_nulls().n_unique())
        self.chances.update(dict(stated["n"].clip(0, 2).value_counts().rows()))

    def notes(self) -> Iterator[str]:
        if self.void:
            item, annotator = map(quoted, min(self.void))
            yield (
                f"{counted(len(self.void), 'vote')} void, such as that of {annotator} on item "
                f"{item}: the annotator gave different labels at the same time, or with no time. A "
                "label with a later time settles it."
            )
        if self.outdated:
            yield (
                f"{counted(self.outdated, 'new label')} with no time will count as older than the "
                "same annotator's labels that have one."
            )
        if several := self.chances[2]:
            yield (
                f"The labels of {counted(several, 'answer')} differ in inclusion_prob; the largest "
                "holds."
            )
        if 0 < (lacking := self.chances[0]) < self.chances.total():
            yield (
                f"Only some labelled answers have an inclusion_prob: it is missing for {lacking:,}."
            )


def other_answer(these: pl.DataFrame, those: pl.DataFrame) -> list[dict[str, Any]]:
    """The first of `these` whose answer_digest is not that of the same answer in `those`."""
    both = these.join(those, ANSWER, suffix="_there")
    differing = both.filter(pl.col("answer_digest") != pl.col("answer_digest_there"))
    return differing.sort(ANSWER).head(1).rows(named=True)


def resolved_line(resolutions: Mapping[str, int], runs: Sequence[str]) -> str:
    total = counted(sum(resolutions.values()), "answer")
    return (
        f"Labelled for {listing(runs)}: {total}, of which {resolutions['resolved']:,} resolved, "
        f"{resolutions['tied']:,} tied and {resolutions['no votes']:,} with no votes."
    )


def _refuse_other_words(given: pl.Series, verdicts: pl.Series) -> None:
    """Labels can't be taken back, so those that no verdict could ever equal are not added."""
    human, judge = (sorted(set(side.drop_nulls()) - {UNKNOWN}) for side in (given, verdicts))
    on_one_scale = not pl.Series([*human, *judge]).cast(pl.Float64, strict=False).has_nulls()
    if min(len(human), len(judge)) > 1 and set(human).isdisjoint(judge) and not on_one_scale:
        raise InputError(
            f"the labels are {listing(human)}, but the verdicts {listing(judge)}, so none could "
            "agree.",
            "Say which verdict each label stands for, with --verdict LABEL=VERDICT, or name "
            "another column with --map label=COLUMN.",
        )


def _vocabulary(given: pl.Series, verdicts: pl.Series) -> Iterator[str]:
    """Values that one side never uses are most often two words for one thing."""
    human, judge = set(given.unique()) - {UNKNOWN}, set(verdicts.drop_nulls().unique())
    values = pl.Series(list(human | judge), dtype=pl.String).cast(pl.Float64, strict=False)
    # On a scale of ratings, each side may well skip some steps.
    are_ratings = len(values) > _MOST_CODES and not values.has_nulls()
    if (
        human
        and judge
        and human != judge
        and not (are_ratings or {"PASS", "FAIL"} >= human | judge)
    ):
        yield (
            f"The labels are {listing(sorted(human))}, but the verdicts {listing(sorted(judge))}. "
            "Only equal values agree. If two mean the same, import the verdicts with "
            "--verdict WORD=VALUE."
        )
