"""Warnings that other columns are the truth or the grade, or that the answers are no answers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import listing, quoted
from selpred.ingest.columns.guesses import answers, hints
from selpred.ingest.columns.guesses.answers import agreement, named
from selpred.ingest.columns.guesses.ids import is_key
from selpred.ingest.columns.guesses.probe import Preview, is_chance, share
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.columns.probabilities import is_ranked
from selpred.ingest.fields import SPLIT_WORDS
from selpred.notes import Note
from selpred.roles import flag

# These are the provider's failures. A failed assertion or a timeout may be the answer's own.
_OUTAGE = (
    r"(?i)rate.?limit|api.?\w*(error|timeout)|connection|overloaded|quota|unavailable"
    r"|internal.?server|\b(429|50[0234])\b"
)
_FAILED_REPLY = r"(?i)^\W*(api.?)?(error|exception)\b"
_FAILED_STATE = r"(?i)^([45]\d\d|\w*error)$"
_CALL_STATE = re.compile(r"(http_|status_)code|http_status|(finish|stop|exit)_(reason|status)")
_REFUSED = re.compile(r"(is_)?(refused|refusal|abstain|abstention|declined)")
_SPLIT = re.compile(r"(data_?|sub)?set|phase|partition|stage|mode|type|\w+_(split|set)|split_\w+")
_CUTOFF = re.compile(r"(\w+_)?(threshold|thresh|thr|cutoff)")
_COUNT = re.compile(r"count|n|freq|frequency")


def of_answers(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    if "correct" in plan.fields:
        yield from _other_grades(name, plan, probe, columns)
        yield from _not_the_models(name, plan, probe, columns)
    elif "truth" in plan.fields:
        yield from _other_truths(name, plan, probe, columns)
        yield from _soft_answers(name, plan, probe)
        yield from _ranked_scores(name, plan, probe)
        yield from _always_likely(name, plan, probe, columns)
        yield from _own_cutoff(name, plan, probe, columns)
        yield from _other_scale(name, plan, probe)
        yield from _counted_rows(name, plan, probe, columns)
        if grade := kinder_grade(plan, probe, columns):
            yield Note(
                "suspect_column",
                f"{name}: {quoted(grade[0])} looks like a grade, and accepts {grade[1]:.0%} of all "
                "answers that an exact match counts wrong. To score by it, pass "
                f"{flag('--map', f'correct={grade[0]}')}; to score by exact match, "
                f"{flag('--drop', grade[0])}.",
            )
    elif "loss" not in plan.fields:
        found = answers.truth_like(plan, probe, columns) if "prediction" in plan.fields else []
        ways = [flag("--map", f"truth={column}") for column in found[:3]]
        free = [column for column in plan.free(columns) if column in probe]
        ways += [*hints.mistakes(probe, free), *hints.by_stem(plan, probe, free)][:3]
        if choices := " or ".join(ways):
            text = f"{name}: no column is named like the truth. Going by its cells, pass {choices}."
            yield Note("no_truth", text)


def _other_truths(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    if "truth" not in plan.guessed:
        return
    (truth,), free = plan.fields["truth"], plan.free(columns)
    right = _right(plan, probe)
    rivals = named(answers.TRUTH, free) if answers.EITHER.fullmatch(roles.folded(truth)) else []
    is_perfect = right is not None and right.count() >= 8 and right.all()
    if is_perfect and (copy := _copied_truth(name, plan, probe, free)):
        yield copy
        return
    if is_perfect:
        rivals += [c for c in free if 1 < len(probe.classes(c)) <= len(probe.classes(truth))]
    rivals = [c for c in rivals if probe.classes(c) <= probe.classes(truth) or c in rivals[:1]]
    rivals = [c for c in rivals if 0.5 < agreement(probe, c, truth) < 1]
    follows = is_perfect and "prediction" not in plan.fields and roles.folded(truth) == "label"
    if rivals or follows:
        yield _suspect_truth(name, truth, rivals)


def _copied_truth(name: str, plan: Plan, probe: Preview, free: Sequence[str]) -> Note | None:
    """Of predictions that are all right: another column has the answers, or the model is unsure."""
    if "prediction" not in plan.fields or not plan.may_move("prediction"):
        return None
    (column,), (truth,) = plan.fields["prediction"], plan.fields["truth"]
    others = [c for c in answers.reply_like(free) if not named(answers.EITHER, [c])]
    others = [c for c in others if 0.25 < agreement(probe, c, truth) < 1]
    sure = [probe.numbers(c) for c in free if roles.folded(c) == "confidence"]
    doubt = [np.minimum(p, 1 - p) for p in sure if p is not None and is_chance(p)]
    is_unsure = any(np.nanmean(d) > 0.25 and np.nansum(d) > 25 for d in doubt)
    if not (others or is_unsure):
        return None
    start = f"{name}: {quoted(column)} equals the truth on every row that was checked"
    keep = f"If it is the prediction, pass {flag('--map', f'prediction={column}')}."
    cause = ", though the confidence expects many errors. Was it copied from the truth?"
    if others:
        way = flag("--map", f"prediction={others[0]}")
        cause = f". If {quoted(others[0])} holds the answers, pass {way} {flag('--drop', column)}."
    return Note("suspect_truth", f"{start}{cause} {keep}")


def of_unlike_rows(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    """Rows of the training set or of earlier epochs, where they fare otherwise than the rest."""
    for column in plan.inferred.get("repeat", ()):
        if "epoch" in column.lower() and _fare_unlike(plan, probe, column):
            yield Note(
                "suspect_column",
                f"{name}: the answers differ in quality by {quoted(column)}, so they may be of "
                f"several checkpoints. For a run each, pass {flag('--run-by', column)}. If they "
                f"are repeats, pass {flag('--map', f'repeat={column}')}.",
            )
    for column in named(_SPLIT, plan.free(columns)) if "split" not in plan.fields else ():
        splits = {SPLIT_WORDS.get(word) for word in probe.classes(column)}
        if "train" in splits and None not in splits and _fare_unlike(plan, probe, column):
            held_out = "test" if "test" in splits else "dev"
            yield Note(
                "suspect_column",
                f"{name}: {quoted(column)} marks training rows, which fare otherwise and are "
                f"scored with the rest. Pass {flag('--map', f'split={column}')} --split "
                f"{held_out}, or to pool them, {flag('--tag', column)}.",
            )


def _fare_unlike(plan: Plan, probe: Preview, column: str) -> bool:
    """Whether the mean loss differs by a column's value, far beyond luck."""
    held = plan.fields
    sides = [probe.numbers(held[f][0]) if f in held else None for f in ("prediction", "truth")]
    if "correct" in held:
        loss = answers.passes(probe, held["correct"][0])
    elif sides[0] is not None and sides[1] is not None and (sides[0] % 1 > 0).mean() > 0.5:
        loss = pl.Series(np.abs(sides[0] - sides[1]), nan_to_null=True)
    elif "truth" not in held or (right := _right(plan, probe)) is None:
        return False
    else:
        loss = right
    rows = pl.DataFrame({"loss": loss.cast(pl.Float64), "by": probe.labels(column)}).drop_nulls()
    own, free = pl.col("loss"), rows["by"].n_unique() - 1
    chi_square = ((own.mean().over("by") - own.mean()) ** 2).sum() / own.var()
    return bool(rows.select(chi_square.fill_nan(0) > free + 8 * max(free, 1) ** 0.5).item())


def kinder_grade(plan: Plan, probe: Preview, columns: Sequence[str]) -> tuple[str, float] | None:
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


def _soft_answers(name: str, plan: Plan, probe: Preview) -> Iterator[Note]:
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


def _ranked_scores(name: str, plan: Plan, probe: Preview) -> Iterator[Note]:
    if "probabilities" not in plan.guessed or "prediction" in plan.fields:
        return
    column = plan.fields["probabilities"][0]
    if (matrix := probe.matrix(column)) is not None and is_ranked(matrix):
        yield Note(
            "suspect_column",
            f"{name}: the lists in {quoted(column)} are all in falling order, so every prediction "
            "is class 0. If they are sorted, the predicted class must come from another column. "
            f"If not, pass {flag('--map', f'probabilities={column}')}.",
        )


def _always_likely(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    """A `probability` that is never under a half is that of the answer, and not of an event."""
    if "probability" not in plan.fields or not plan.may_move("probability"):
        return
    (column,), (truth,) = plan.fields["probability"], plan.fields["truth"]
    chances = probe.numbers(column)
    if chances is None or np.nanmin(chances) < 0.5 or (probe.labels(truth) == "0").sum() < 10:
        return
    # Where the event is as common as the forecasts say, they may be forecasts after all.
    if share(probe.labels(truth) == "1") > np.nanmean(chances) - 0.1:
        return
    others = answers.truth_like(Plan({"prediction": [truth]}), probe, plan.free(columns))
    others = answers.reply_like(plan.free(columns)) or others
    way = f"prediction={others[0]}" if others else f"correct={truth}"
    yield Note(
        "suspect_column",
        f"{name}: {quoted(column)} is never under 0.5, so it may be the confidence in an answer. "
        f"If so, pass {flag('--map', way)}. If it is the probability of a 1, pass "
        f"{flag('--map', f'probability={column}')}.",
    )


def _own_cutoff(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    """An event's probability is cut at 0.5, but the file has a cutoff or decisions of its own."""
    if "probability" not in plan.fields or not plan.may_move("probability"):
        return
    (column,) = plan.fields["probability"]
    if (chances := probe.numbers(column)) is None:
        return
    for other in plan.free(columns)[:200]:
        if named(_CUTOFF, [other]) and (cutoffs := probe.numbers(other)) is not None:
            said = (chances >= cutoffs) & (cutoffs > 0) & (cutoffs < 1)
            way = roles.compute_flag("prediction", "CAST({0} >= {1} AS INTEGER)", column, other)
        elif probe.classes(other) == {"0", "1"}:
            said = (probe.labels(other) == "1").fill_null(False).to_numpy()
            way = flag("--map", f"prediction={other}")
            if np.fmin.reduce(chances[said]) < np.fmax.reduce(chances[~said]):
                continue
        else:
            continue
        if min(said.sum(), (~said).sum()) >= 5 and (said != (chances >= 0.5)).any():
            yield Note(
                "suspect_column",
                f"{name}: {quoted(column)} is cut at 0.5, but {quoted(other)} shows another "
                f"cutoff. To score those decisions, pass {way}; to keep 0.5, "
                f"{flag('--map', f'probability={column}')}.",
            )
            return


def _other_scale(name: str, plan: Plan, probe: Preview) -> Iterator[Note]:
    """Estimates that follow their truths closely, yet do worse than a constant."""
    if "prediction" not in plan.fields or not plan.may_move("prediction"):
        return
    (prediction,), (truth,) = plan.fields["prediction"], plan.fields["truth"]
    said, true = probe.numbers(prediction), probe.numbers(truth)
    if said is None or true is None or len(probe.classes(truth)) <= 2:
        return
    rows = pl.DataFrame({"said": said, "true": true}, nan_to_null=True).drop_nulls()
    if rows.height < 30 or share(rows["said"] == rows["true"]) > 0.05:
        return
    errors = [(guess - pl.col("true")).abs() for guess in (pl.col("said"), pl.col("true").median())]
    follows = pl.corr("said", "true", method="spearman").fill_nan(0) > 0.7
    if rows.select(follows & (errors[0].median() > 1.2 * errors[1].median())).item():
        yield Note(
            "mixed_scale",
            f"{name}: {quoted(prediction)} rises and falls with {quoted(truth)}, but is farther "
            "from it than a constant is, so the two may be on different scales. If they are on "
            f"one, pass {flag('--map', f'prediction={prediction}')}; if not, use --compute.",
        )


def _counted_rows(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    pair = [*plan.fields["truth"], *plan.fields.get("prediction", ())]
    for column in named(_COUNT, plan.free(columns))[:1]:
        classes = len(probe.classes(pair[0]))
        if len(pair) == 2 and probe.frame.height >= 1.5 * classes and is_key(probe, pair):
            yield Note(
                "suspect_column",
                f"{name} looks like a confusion matrix, but each row counts once, whatever "
                f"{quoted(column)} says. Give each answer a row, or pass {flag('--tag', column)}.",
            )


def _other_grades(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[Note]:
    """A column called `correct` may hold the correct answer, or be at odds with the answers."""
    (column,) = plan.fields["correct"]
    replies = answers.reply_like([other for other in columns if other != column])
    replies = plan.fields.get("prediction") or replies
    if not (replies and plan.may_move("correct") and answers.is_grade(probe, column)):
        return
    keep = f"If it is the grade, pass {flag('--map', f'correct={column}')}."
    passed = answers.passes(probe, column)
    if plan.fields.keys() >= {"prediction", "truth"}:
        prediction, truth = (probe.labels(plan.fields[f][0]) for f in ("prediction", "truth"))
        matched = passed.filter(prediction == truth)
        if matched.count() >= 10 and share(matched) < 0.5:
            yield Note(
                "suspect_column",
                f"{name}: {quoted(column)} rejects most answers that equal their truth. To score "
                f"by exact match, pass {flag('--drop', column)}. {keep}",
            )
        return
    stated = [c for c in plan.fields.get("truth", ()) if "truth" not in plan.inferred]
    for said in () if stated else replies:
        if probe.classes(said) != probe.classes(column) or answers.grade_like([said]):
            continue
        is_yes = answers.passes(probe, said)
        sides = passed.filter(is_yes), passed.filter(~is_yes)
        if min(map(len, sides)) >= 15 and share(sides[0]) > 0.6 and share(sides[1]) < 0.35:
            both = f"{flag('--map', f'truth={column}')} {flag('--map', f'prediction={said}')}"
            yield Note(
                "suspect_truth",
                f"{name}: {quoted(column)} mostly equals {quoted(said)}, so it may hold the right "
                f"answers. If so, pass {both}. {keep}",
            )
            return


def _not_the_models(
    name: str, plan: Plan, probe: Preview, columns: Sequence[str]
) -> Iterator[Note]:
    """Failed requests and refusals that are graded as wrong answers."""
    grade, free = plan.fields["correct"][0], plan.free(columns)
    signs = dict.fromkeys(answers.reply_like(free), _FAILED_REPLY)
    signs |= dict.fromkeys(named(_CALL_STATE, free), _FAILED_STATE)
    signs |= dict.fromkeys(plan.failures, _OUTAGE)
    signs |= {} if "abstained" in plan.fields else dict.fromkeys(named(_REFUSED, free), "^(1|yes)$")
    if not signs or "status" in plan.fields or not answers.is_grade(probe, grade):
        return
    wrong = ~answers.passes(probe, grade).fill_null(True)
    for column in plan.fields.get("prediction", ()):
        wrong &= probe.text(column).is_not_null()
    for column, sign in signs.items():
        hit = probe.labels(column).str.contains(sign).fill_null(False)
        if share(hit & wrong) <= 0.01 or share(wrong.filter(hit)) < 0.8:
            continue
        what, way = "failed", hints.as_failure(column, None if column in plan.failures else sign)
        if named(_REFUSED, [column]):
            what, way = "abstained", flag("--map", f"abstained={column}")
        yield Note(
            "suspect_column",
            f"{name}: {share(hit & wrong):.0%} of the rows are graded wrong, though "
            f"{quoted(column)} says {quoted(probe.text(column).filter(hit)[0], 40)}. To count "
            f"them as {what}, pass {way}; to keep their grades, {flag('--tag', column)}.",
        )
        return


def _right(plan: Plan, probe: Preview) -> pl.Series | None:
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
