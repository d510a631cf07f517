"""Which columns are the truth, the prediction and the grade."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import listing, quoted
from selpred.ingest import fields
from selpred.ingest.columns.guesses.probe import Probe, share
from selpred.ingest.columns.mapping import Plan
from selpred.notes import Note

_WHAT = "(_?(label|class|answer|y|value|output|category|target|choice|letter|text)s?)"
_FORM = "(_(id|idx|index|name|str|text)s?)?"
TRUTH = re.compile(
    rf"(true|gold|golden|gt|actual|expected|ground_?truth|real|reference|truth){_WHAT}?s?{_FORM}"
    rf"|(correct|right|target|original){_WHAT}{_FORM}|obs|observed|answer_?key"
    r"|(y|label|class)_?(true|test|val|actual|gt|real|obs)"
)
# These are the truth in one script and the prediction in the next.
_EITHER = re.compile(rf"(label|class|answer|target|y|solution|category)s?{_FORM}|answers\.text")
PREDICTION = re.compile(
    rf"(model_|final_|y_?|test_)?(pred|predict|predicted|prediction|hat)s?{_WHAT}?{_FORM}"
    rf"|(model|llm|extracted|final|parsed|generated)_(answer|choice|label){_FORM}"
    r"|(label|class)_pred(icted)?|(pred|prediction|output|result)s?\.label|fitted"
)
_REPLY = re.compile(
    r"(model_|llm_)?(response|output|reply|completion|guess|choice|result|estimate|forecast)s?"
)
_GRADES = (
    re.compile(
        r"(\w+_)?(correct|correctness|resolved|solved)|(is_)?pass(ed)?|grade|acc|accuracy|em"
        r"|exact_match|(is_)?match|is_right|hit"
    ),
    re.compile(r"(is_|task_)?success(ful)?|reward|score|result|outcome|verdict|won"),
)
_GRADE_CELLS = {*fields.GRADE_WORDS, "0", "1"}


def named(pattern: re.Pattern[str], columns: Sequence[str]) -> list[str]:
    """The columns whose whole name, or the last part of its path, fits."""
    spelt = {column: roles.folded(roles.words(column)) for column in columns}
    whole = [column for column, name in spelt.items() if pattern.fullmatch(name)]
    parts = {c: (name.rpartition(".")[2], name.replace(".", "_")) for c, name in spelt.items()}
    return whole or [c for c, names in parts.items() if any(map(pattern.fullmatch, names))]


def agreement(probe: Probe, prediction: str, truth: str) -> float:
    """The share of rows on which the prediction is the truth, or one of a list of them."""
    answers = probe.labels(prediction)
    if (lists := probe.lists(truth)) is not None and lists.dtype == pl.List(pl.String):
        rows = pl.DataFrame({"a": answers, "l": lists.list.eval(pl.element().str.to_lowercase())})
        return share(rows.select(pl.col("l").list.contains(pl.col("a"))).to_series())
    return share(answers == probe.labels(truth))


def _answers(probe: Probe, prediction: str, truth: str) -> bool:
    """Whether one column could hold answers to which the other holds the truth."""
    found = agreement(probe, prediction, truth)
    if (probe.labels(prediction).n_unique() > 1 and found >= 0.25) or found == 1:
        return True
    first, second = probe.numbers(prediction), probe.numbers(truth)
    if first is None or second is None:
        return False
    known = np.isfinite(first) & np.isfinite(second)
    if known.sum() < 5 or not (np.ptp(first[known]) and np.ptp(second[known])):
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(first[known], second[known])[0, 1] > 0.5)


def guess_pair(plan: Plan, probe: Probe, columns: Sequence[str]) -> None:
    """Fill in the truth and the prediction, where the plan lacks them."""
    free = plan.free(columns)
    truths = [c for c in named(TRUTH, free) if not _is_number_about(probe, c, plan)]
    _swap_label(plan, probe, truths)
    free = plan.free(columns)
    truths = plan.fields.get("truth") or [c for c in truths if c in free]
    predictions = plan.fields.get("prediction") or named(PREDICTION, free)
    is_scored = bool(plan.fields.keys() & {"probability", "probabilities", "logits"})
    either = named(_EITHER, free)
    if len(truths) == 1 and len(predictions) == 1:
        pairs = [(predictions[0], truths[0])]
    else:
        guesses = predictions or ([] if is_scored else [*either, *named(_REPLY, free)])
        pairs = [(p, t) for p in guesses for t in truths or either if p != t]
        # Neither name says which is which.
        pairs = [(p, t) for p, t in pairs if truths or p not in either]
        pairs = [pair for pair in pairs if _answers(probe, *pair)]
        if not pairs and len(predictions) == len(either) == 1 and not truths:
            pairs = [(predictions[0], either[0])] if _are_classes(probe, either[0]) else []
    # A class's number and its name are one answer.
    if len({round(agreement(probe, *pair), 9) for pair in pairs}) == 1:
        plan.infer(prediction=[pairs[0][0]], truth=[pairs[0][1]])
    elif not predictions and len(found := truths or either) == 1:
        plan.infer(truth=found)
    elif len(predictions) == 1 and "truth" not in plan.fields:
        plan.infer(prediction=predictions)


def _are_classes(probe: Probe, column: str) -> bool:
    return len(probe.classes(column)) <= 1000 and not share(probe.text(column).str.len_chars() > 60)


def _is_number_about(probe: Probe, column: str, plan: Plan) -> bool:
    """Whether a column such as `true` is a class's probability, and no truth."""
    numbers = probe.numbers(column)
    if numbers is None or roles.folded(column) not in ("true", "real", "gold", "right"):
        return False
    return bool(((numbers > 0) & (numbers < 1)).any() and np.nanmax(numbers) <= 1)


def _swap_label(plan: Plan, probe: Probe, truths: Sequence[str]) -> None:
    """Beside a column such as groundtruth, and with no other answer, `label` is the prediction."""
    if "truth" not in plan.guessed or plan.fields.keys() & {"prediction", "correct"}:
        return
    (label,) = plan.fields["truth"]
    if roles.folded(label) != "label" or len(truths) != 1:
        return
    if _answers(probe, label, truths[0]) and agreement(probe, label, truths[0]) < 1:
        plan.infer(prediction=[label], truth=[truths[0]], probability=[])


def guess_grade(plan: Plan, probe: Probe, columns: Sequence[str]) -> None:
    """Fill in `correct`, for a table that has no answers to compare."""
    stated = plan.fields.get("truth", []) if "truth" in plan.guessed else []
    worded = [c for c in stated if not probe.classes(c) <= {"0", "1", *fields.FLAG_WORDS}]
    for pattern in _GRADES:
        found = [c for c in named(pattern, [*plan.free(columns), *worded]) if is_grade(probe, c)]
        if found and all(agreement(probe, found[0], other) == 1 for other in found):
            plan.infer(correct=found[:1], **({"truth": []} if found[0] in worded else {}))
        if found:
            return


def grade_like(columns: Sequence[str]) -> list[str]:
    return [column for pattern in _GRADES for column in named(pattern, columns)]


def reply_like(columns: Sequence[str]) -> list[str]:
    return [c for pattern in (PREDICTION, _REPLY, _EITHER) for c in named(pattern, columns)]


def is_grade(probe: Probe, column: str) -> bool:
    words = probe.classes(column)
    return bool(words) and words <= _GRADE_CELLS


def doubts(name: str, plan: Plan, probe: Probe, columns: Sequence[str]) -> Iterator[Note]:
    """Warnings that another column is the truth, or grades the answers better."""
    if "correct" in plan.fields or "truth" not in plan.fields:
        return
    (truth,), free = plan.fields["truth"], plan.free(columns)
    right = _right(plan, probe)
    if "truth" in plan.guessed:
        rivals = named(TRUTH, free) if _EITHER.fullmatch(roles.folded(truth)) else []
        is_perfect = right is not None and right.count() >= 8 and right.all()
        if is_perfect:
            rivals += [c for c in free if 1 < len(probe.classes(c)) <= len(probe.classes(truth))]
        rivals = [c for c in rivals if probe.classes(c) <= probe.classes(truth) or c in rivals[:1]]
        rivals = [c for c in rivals if 0.5 < agreement(probe, c, truth) < 1]
        follows = is_perfect and "prediction" not in plan.fields and roles.folded(truth) == "label"
        if rivals or follows:
            yield _suspect_truth(name, truth, rivals)
    for column in grade_like(free) if right is not None else ():
        if is_grade(probe, column) and right is not None:
            credits = {w: float(m == 1) for w, m in fields.GRADE_WORDS.items()} | {"0": 0, "1": 1}
            graded = probe.labels(column).replace_strict(credits, return_dtype=pl.Float64) == 1
            more = graded & ~right
            if share(graded.filter(right)) > 0.97 and share(more) > 0.01 and not graded.all():
                yield Note(
                    "suspect_column",
                    f"{name}: {quoted(column)} looks like a grade, and accepts {share(more):.0%} "
                    "of the answers that were compared with the truth and counted wrong. To score "
                    f"by it, pass {roles.flag('--map', f'correct={column}')}; to score by exact "
                    f"match, {roles.flag('--drop', column)}.",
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
    keep = roles.flag("--map", f"truth={truth}")
    if rivals:
        return Note(
            "suspect_truth",
            f"{name}: {quoted(truth)} was read as the truth, but {listing(map(quoted, rivals), 3)} "
            f"could be too, and differs from it. Pass {roles.flag('--map', f'truth={rivals[0]}')}, "
            f"or else {keep}.",
        )
    return Note(
        "suspect_truth",
        f"{name}: {quoted(truth)} follows from the probability on every row, so it may be the "
        f"model's own prediction. If it is the truth, pass {keep}; if not, give the truth's file "
        "with --truth.",
    )
