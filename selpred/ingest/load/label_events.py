"""Adding labels to those of some answers, with what the user should know of them all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.columns.judges.judgements import LABELS, UNKNOWN
from selpred.store.connection import Connection
from selpred.store.records import labels

ANSWER = ["item", "repeat"]
# So few numbers may be codes for categories.
_MOST_CODES = 3


def add_labels(
    connection: Connection,
    answers: labels.Answers,
    read: pl.DataFrame,
    verdicts: pl.Series,
    *,
    dry_run: bool,
) -> tuple[pl.DataFrame, list[str]]:
    """Store the labels that are new, and return them with notes. Resolve them afterwards."""
    old = labels.stored(connection, answers).cast(LABELS)
    new = read.select(*LABELS).unique().join(old, list(LABELS), "anti", nulls_equal=True)
    if new.height and old["inclusion_prob"].count():
        # The largest chance holds, so the same label with a smaller one says nothing new.
        event = [name for name in LABELS if name != "inclusion_prob"]
        twins = new.join(old, event, nulls_equal=True)
        stale = twins.filter(pl.col("inclusion_prob") < pl.col("inclusion_prob_right"))
        new = new.join(stale, list(LABELS), "anti", nulls_equal=True)
    every = pl.concat([old, new])
    if new.height:
        _refuse_other_words(new["label"], verdicts)
        if not dry_run:
            labels.add(connection, answers, new.sort(pl.all()))
    notes = [*_clashes(every, new), *_chances(every), *_vocabulary(every["label"], verdicts)]
    return new, notes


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


def _clashes(every: pl.DataFrame, new: pl.DataFrame) -> Iterator[str]:
    vote = [*ANSWER, "annotator"]
    latest = every.filter(pl.col("time").eq_missing(pl.col("time").max().over(vote)))
    void = latest.filter(pl.col("label").n_unique().over(vote) > 1).unique(vote).sort(vote)
    if void.height:
        yield (
            f"{counted(void.height, 'vote')} void, such as that of {quoted(void['annotator'][0])} "
            f"on item {quoted(void['item'][0])}: the annotator gave different labels at the same "
            "time, or with no time. A label with a later time settles it."
        )
    timeless = new.filter(pl.col("time").is_null())
    if outdated := timeless.join(every.drop_nulls("time"), vote, "semi").height:
        yield (
            f"{counted(outdated, 'new label')} with no time will count as older than the same "
            "annotator's labels that have one."
        )


def _chances(every: pl.DataFrame) -> Iterator[str]:
    stated = every.group_by(ANSWER).agg(n=pl.col("inclusion_prob").drop_nulls().n_unique())["n"]
    if several := int((stated > 1).sum()):
        yield (
            f"The labels of {counted(several, 'answer')} differ in inclusion_prob; the largest "
            "holds."
        )
    if 0 < (lacking := int((stated == 0).sum())) < len(stated):
        yield f"Only some labelled answers have an inclusion_prob: it is missing for {lacking:,}."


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
