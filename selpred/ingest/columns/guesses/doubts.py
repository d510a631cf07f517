"""Warnings that other columns are the truth or the grade, or that the answers are no answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import listing, quoted
from selpred.ingest.columns.guesses import answers, hints, scores
from selpred.ingest.columns.guesses.answers import agreement, named
from selpred.ingest.columns.guesses.probe import Probe, share
from selpred.ingest.columns.mapping import Plan
from selpred.notes import Note
from selpred.roles import flag

# These are the provider's failures. A failed assertion or a timeout may be the answer's own.
_OUTAGE = (
    r"(?i)rate.?limit|api.?\w*(error|timeout)|connection|overloaded|quota|unavailable"
    r"|internal.?server|\b(429|50[0234])\b"
)


def of_answers(name: str, plan: Plan, probe: Probe, columns: Sequence[str]) -> Iterator[Note]:
    if "correct" in plan.fields:
        yield from _outages(name, plan, probe)
    elif "truth" in plan.fields:
        yield from _other_truths(name, plan, probe, columns)
        yield from _soft_answers(name, plan, probe)
        yield from _ranked_scores(name, plan, probe, columns)
        if grade := kinder_grade(plan, probe, columns):
            yield Note(
                "suspect_column",
                f"{name}: {quoted(grade[0])} looks like a grade, and accepts {grade[1]:.0%} of all "
                "answers that an exact match counts wrong. To score by it, pass "
                f"{flag('--map', f'correct={grade[0]}')}; to score by exact match, "
                f"{flag('--drop', grade[0])}.",
            )
    elif "prediction" in plan.fields and "loss" not in plan.fields:
        found = answers.truth_like(plan, probe, columns)[:3]
        if choices := " or ".join(flag("--map", f"truth={column}") for column in found):
            text = f"{name}: no column is named like the truth. Going by its cells, pass {choices}."
            yield Note("no_truth", text)


def _other_truths(name: str, plan: Plan, probe: Probe, columns: Sequence[str]) -> Iterator[Note]:
    if "truth" not in plan.guessed:
        return
    (truth,), free = plan.fields["truth"], plan.free(columns)
    right = _right(plan, probe)
    rivals = named(answers.TRUTH, free) if answers.EITHER.fullmatch(roles.folded(truth)) else []
    is_perfect = right is not None and right.count() >= 8 and right.all()
    if is_perfect:
        rivals += [c for c in free if 1 < len(probe.classes(c)) <= len(probe.classes(truth))]
    rivals = [c for c in rivals if probe.classes(c) <= probe.classes(truth) or c in rivals[:1]]
    rivals = [c for c in rivals if 0.5 < agreement(probe, c, truth) < 1]
    follows = is_perfect and "prediction" not in plan.fields and roles.folded(truth) == "label"
    if rivals or follows:
        yield _suspect_truth(name, truth, rivals)


def kinder_grade(plan: Plan, probe: Probe, columns: Sequence[str]) -> tuple[str, float] | None:
    """A grade that accepts every exact match and more, and what share of the misses it accepts."""
    right = _right(plan, probe) if "truth" in plan.fields else None
    if right is None:
        return None
    for column in answers.grade_like(plan.free(columns)):
        if answers.is_grade(probe, column) and not answers.is_of_the_call(probe, column, columns):
            graded = answers.passes(probe, column)
            covers = share(graded.filter(right)) > 0.97 or not right.any()
            if covers and share(graded & ~right) > 0.01 and not graded.all():
                return column, share(graded.filter(~right))
    return None


def _soft_answers(name: str, plan: Plan, probe: Probe) -> Iterator[Note]:
    """Predictions of many values, beside truths of two, are scores."""
    if "prediction" not in plan.fields or not plan.may_move("prediction"):
        return
    (prediction,), (truth,) = plan.fields["prediction"], plan.fields["truth"]
    said = probe.numbers(prediction)
    if said is None or len(probe.classes(truth)) != 2 or len(np.unique(said[said % 1 > 0])) < 8:
        return
    yield Note(
        "suspect_column",
        f"{name}: {quoted(truth)} has two classes, but {quoted(prediction)} has many values. If "
        f"they are one class's scores, pass {hints.as_event(probe, prediction, truth)}. If they "
        f"are estimates, pass {flag('--map', f'prediction={prediction}')}.",
    )


def _ranked_scores(name: str, plan: Plan, probe: Probe, columns: Sequence[str]) -> Iterator[Note]:
    if "probabilities" not in plan.guessed or "prediction" in plan.fields:
        return
    column = plan.fields["probabilities"][0]
    if (matrix := probe.matrix(column)) is not None and scores.is_ranked(matrix):
        yield Note(
            "suspect_column",
            f"{name}: the lists in {quoted(column)} are all in falling order, so every prediction "
            "is class 0. If they are sorted, the predicted class must come from another column. "
            f"If not, pass {flag('--map', f'probabilities={column}')}.",
        )


def _outages(name: str, plan: Plan, probe: Probe) -> Iterator[Note]:
    graded = probe.text(plan.fields["correct"][0]).is_not_null()
    if "prediction" in plan.fields:
        graded &= probe.text(plan.fields["prediction"][0]).is_not_null()
    for column in plan.failures:
        text = probe.text(column)
        if share(hit := text.str.contains(_OUTAGE).fill_null(False) & graded) > 0.01:
            yield Note(
                "suspect_column",
                f"{name}: {share(hit):.0%} of the rows are graded, though {quoted(column)} holds a "
                f"failure such as {quoted(text.filter(hit)[0], 40)}. To count rows with an error "
                f"as failed, pass {hints.as_failure(column)}; to keep their grades, "
                f"{flag('--tag', column)}.",
            )
            return


def _right(plan: Plan, probe: Probe) -> pl.Series | None:
    """Which of the sampled answers equal their truth, where that is quick to tell."""
    truth = probe.labels(plan.fields["truth"][0])
    if "prediction" in plan.fields:
        return probe.labels(plan.fields["prediction"][0]) == truth
    chance = probe.numbers(plan.fields["probability"][0]) if "probability" in plan.fields else None
    if chance is None:
        return None
    return (pl.Series(chance, nan_to_null=True) >= 0.5).cast(pl.Int8).cast(pl.String) == truth


def _suspect_truth(name: str, truth: str, rivals: Sequence[str]) -> Note:
    keep = flag("--map", f"truth={truth}")
    if rivals:
        return Note(
            "suspect_truth",
            f"{name}: {quoted(truth)} was read as the truth, but {listing(map(quoted, rivals), 3)} "
            f"could be too, and differs from it. Pass {flag('--map', f'truth={rivals[0]}')}, "
            f"or else {keep}.",
        )
    return Note(
        "suspect_truth",
        f"{name}: {quoted(truth)} follows from the probability on every row, so it may be the "
        f"model's own prediction. If it is the truth, pass {keep}; if not, give the truth's file "
        "with --truth.",
    )
