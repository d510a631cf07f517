"""Which columns are the truth, the prediction and the grade."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.ingest import fields
from selpred.ingest.columns.guesses.probe import Preview, is_chance, share
from selpred.ingest.columns.mapping import Plan
from selpred.stats.cells import Floats

_WHAT = "(_?(label|class|answer|y|value|output|category|target|choice|letter|text)s?)"
_FORM = "(_(id|idx|index|name|str|text)s?)?"
TRUTH = re.compile(
    rf"(true|gold|golden|gt|actual|expected|ground_?truth|real|reference|truth){_WHAT}?s?{_FORM}"
    rf"|(correct|right|target|original){_WHAT}{_FORM}|obs|observed|answer_?key|given_label"
    r"|(y|label|class)_?(true|test|val|actual|gt|real|obs)"
)
# These are the truth in one script and the prediction in the next.
EITHER = re.compile(rf"(label|class|answer|target|y|solution|category)s?{_FORM}|answers\.text")
PREDICTION = re.compile(
    rf"(model_|final_|y_?|test_)?(pred|predict|predicted|prediction|hat)s?{_WHAT}?{_FORM}"
    rf"|(model|llm|extracted|final|parsed|generated)_(answer|choice|label){_FORM}"
    r"|(label|class)_pred(icted)?|(pred|prediction|output|result)s?\.label|fitted"
)
_REPLY = re.compile(
    r"(model_|llm_)?(response|output|reply|completion|guess|choice|result|estimate|forecast)s?"
)
SURE_GRADE = re.compile(
    r"(?!(is_)?(not|non|format|parse|syntax|json|schema|n|num|total)_)"
    r"(\w+_)?(correct|correctness|resolved|solved)|(is_)?pass(ed)?|grade|acc|accuracy|em"
    r"|exact_match|(is_)?match|is_right|hit"
)
_GRADES = (
    SURE_GRADE,
    re.compile(
        r"(is_|task_)?success(ful)?|reward|score|results?|outcome|verdict|won|(\w+_)?status"
    ),
)
# tidymodels, PyCaret and H2O put these beside the outcome, which keeps the name that it had.
_OF_A_TOOL = re.compile(r"\.pred(_class)?|prediction_label|predict")
_STEM = re.compile(r"pred(?:icted)?_(.+)|(.+)_pred(?:icted|iction)?s?")
_PASSING = ["1", *(word for word, credit in fields.GRADE_WORDS.items() if credit == 1)]
_GRADE_CELLS = {*fields.GRADE_WORDS, "0", "1"}


def named(pattern: re.Pattern[str], columns: Sequence[str]) -> list[str]:
    """The columns whose whole name, or the last part of its path, fits."""
    spelt = {column: roles.folded(roles.words(column)) for column in columns}
    whole = [column for column, name in spelt.items() if pattern.fullmatch(name)]
    paths = {column: name for column, name in spelt.items() if "." in name}
    parts = {c: (name.rpartition(".")[2], name.replace(".", "_")) for c, name in paths.items()}
    return whole or [c for c, names in parts.items() if any(map(pattern.fullmatch, names))]


def agreement(probe: Preview, prediction: str, truth: str) -> float:
    """The share of rows on which the prediction is the truth, or one of a list of them."""
    answers = probe.labels(prediction)
    if (lists := probe.lists(truth)) is not None and lists.dtype == pl.List(pl.String):
        rows = pl.DataFrame({"a": answers, "l": lists.list.eval(pl.element().str.to_lowercase())})
        return share(rows.select(pl.col("l").list.contains(pl.col("a"))).to_series())
    return share(answers == probe.labels(truth))


def could_answer(probe: Preview, prediction: str, truth: str) -> bool:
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


def settle_rivals(plan: Plan, probe: Preview) -> None:
    """Choose among columns that are named alike, where the choice changes no score."""
    if not plan.rivals or "truth" not in plan.fields:
        return
    truths = plan.rivals.get("truth", plan.fields["truth"])
    if "prediction" not in plan.fields:
        labels = [column for column in truths if roles.folded(column) == "label"]
        if len(labels) == 1 and len(truths) == 2:
            plan.fields["truth"] = labels
            _swap_label(plan, probe, [column for column in truths if column not in labels])
        return
    predictions = plan.rivals.get("prediction", plan.fields["prediction"])
    shares = {(p, t): agreement(probe, p, t) for p in predictions for t in truths}
    pairs = [pair for pair, found in shares.items() if found >= 0.25]
    if len({round(shares[pair], 9) for pair in pairs}) != 1:
        return
    prediction, truth = pairs[0]
    others = [c for c in predictions if c != prediction and not is_chance(probe.numbers(c))]
    if all(_are_one(probe, truth, c) for c in truths) and all(
        _are_one(probe, prediction, c) for c in others
    ):
        plan.infer(prediction=[prediction], truth=[truth])


def _are_one(probe: Preview, first: str, second: str) -> bool:
    """Whether two columns hold the same classes, as a class's number and its name do."""
    pairs = pl.DataFrame({"first": probe.labels(first), "second": probe.labels(second)})
    return pairs.n_unique() == pairs["first"].n_unique() == pairs["second"].n_unique()


def guess_pair(plan: Plan, probe: Preview, columns: Sequence[str]) -> None:
    """Fill in the truth and the prediction, where the plan lacks them."""
    if plan.fields.keys() >= {"prediction", "truth"}:
        return
    free = plan.free(columns)
    truths = [c for c in named(TRUTH, free) if not _is_number_about(probe, c, plan)]
    _swap_label(plan, probe, truths)
    free = plan.free(columns)
    truths = plan.fields.get("truth") or [c for c in truths if c in free]
    predictions = plan.fields.get("prediction") or named(PREDICTION, free)
    is_scored = bool(plan.fields.keys() & {"probability", "probabilities", "logits"})
    either = named(EITHER, free)
    if len(truths) == 1 and len(predictions) == 1:
        pairs = [(predictions[0], truths[0])]
    else:
        guesses = predictions or ([] if is_scored else [*either, *named(_REPLY, free)])
        pairs = [(p, t) for p in guesses for t in truths or either if p != t]
        # Neither name says which is which.
        pairs = [(p, t) for p, t in pairs if truths or p not in either]
        pairs = [pair for pair in pairs if could_answer(probe, *pair)]
        if not pairs and len(predictions) == len(either) == 1 and not truths:
            pairs = [(predictions[0], either[0])] if _are_classes(probe, either[0]) else []
    # A class's number and its name are one answer.
    if len({round(agreement(probe, *pair), 9) for pair in pairs}) == 1:
        plan.infer(prediction=[pairs[0][0]], truth=[pairs[0][1]])
    elif not predictions and len(found := truths or either) == 1:
        plan.infer(truth=found)
    elif len(predictions) == 1 and "truth" not in plan.fields:
        plan.infer(prediction=predictions)
    if "prediction" not in plan.fields and not is_scored:
        _guess_by_stem(plan, probe, columns)
    if "truth" not in plan.fields and named(_OF_A_TOOL, plan.fields.get("prediction", ())):
        _guess_outcome(plan, probe, columns)


def _guess_by_stem(plan: Plan, probe: Preview, columns: Sequence[str]) -> None:
    """A pair such as predicted_age and true_age, or price_pred and price."""
    truths = plan.fields.get("truth", [])
    pairs = [p for p in stem_pairs([*plan.free(columns), *truths]) if truths in ([], [p[1]])]
    if len(pairs) == 1 and could_answer(probe, *pairs[0]):
        plan.infer(prediction=[pairs[0][0]], truth=[pairs[0][1]])


def stem_pairs(columns: Sequence[str]) -> list[tuple[str, str]]:
    free = {roles.folded(roles.words(column)): column for column in columns}
    pairs = []
    for name, column in free.items():
        if parts := _STEM.fullmatch(name):
            stem = parts[1] or parts[2]
            words = ("true", "actual", "gold", "observed", "gt", "real", "expected")
            names = [*(f"{w}_{stem}" for w in words), *(f"{stem}_{w}" for w in words), stem]
            pairs += [(column, free[name]) for name in names if name in free][:1]
        elif f"{name}_outcome" in free:
            pairs.append((column, free[f"{name}_outcome"]))
    return pairs


def _guess_outcome(plan: Plan, probe: Preview, columns: Sequence[str]) -> None:
    found = truth_like(plan, probe, columns)
    (prediction,) = plan.fields["prediction"]
    # Many features are 0 or 1 too, so such an outcome has to stand where PyCaret puts it.
    is_plain = len(found) == 1 and probe.classes(found[0]) <= {"0", "1", "yes", "no"}
    if is_plain and not prediction.startswith("."):
        found = [c for c in found if columns.index(c) + 1 == columns.index(prediction)]
    if len(found) == 1:
        plan.infer(truth=found)


def truth_like(plan: Plan, probe: Preview, columns: Sequence[str]) -> list[str]:
    """The columns of any name that the predictions mostly agree with."""
    (prediction,) = plan.fields["prediction"]
    free = [c for c in plan.free(columns)[:200] if roles.proposed(c) != roles.ANSWER]
    said, classes = probe.numbers(prediction), probe.classes(prediction)
    if said is not None and len(classes) > probe.frame.height / 3:
        return [c for c in free if _is_estimated(said, probe.numbers(c))]
    free = [c for c in free if share(probe.labels(c).is_in(list(classes))) > 0.9]
    chance = [(probe.labels(c) == probe.labels(prediction).reverse()) for c in free]
    return [
        column
        for column, by_luck in zip(free, map(share, chance), strict=True)
        if by_luck + 0.3 * (1 - by_luck) < agreement(probe, prediction, column) < 1
    ]


def _is_estimated(said: Floats, truth: Floats | None) -> bool:
    if truth is None or (known := np.isfinite(said) & np.isfinite(truth)).sum() < 10:
        return False
    with np.errstate(all="ignore"):
        errors = said[known] - truth[known]
        is_centred = 0.2 < np.mean(errors > 0) < 0.8
        return bool(is_centred and np.mean(errors**2) < 0.75 * np.var(truth[known]))


def _are_classes(probe: Preview, column: str) -> bool:
    return len(probe.classes(column)) <= 1000 and not share(probe.text(column).str.len_chars() > 60)


def _is_number_about(probe: Preview, column: str, plan: Plan) -> bool:
    """Whether a column such as `true` is a class's probability, and no truth."""
    numbers = probe.numbers(column)
    if numbers is None or roles.folded(column) not in ("true", "real", "gold", "right"):
        return False
    return bool(((numbers > 0) & (numbers < 1)).any() and np.nanmax(numbers) <= 1)


def _swap_label(plan: Plan, probe: Preview, truths: Sequence[str]) -> None:
    """Beside a column such as groundtruth, and with no other answer, `label` is the prediction."""
    if "truth" not in plan.guessed or plan.fields.keys() & {"prediction", "correct"}:
        return
    (label,) = plan.fields["truth"]
    if roles.folded(label) != "label" or len(truths) != 1:
        return
    if could_answer(probe, label, truths[0]) and agreement(probe, label, truths[0]) < 1:
        plan.infer(prediction=[label], truth=[truths[0]], probability=[])


def guess_grade(plan: Plan, probe: Preview, columns: Sequence[str]) -> None:
    """Fill in `correct`, for a table that has no answers to compare."""
    stated = plan.fields.get("truth", []) if "truth" in plan.guessed else []
    worded = [c for c in stated if not probe.classes(c) <= {"0", "1", *fields.FLAG_WORDS}]
    for pattern in _GRADES:
        found = [c for c in named(pattern, [*plan.free(columns), *worded]) if is_grade(probe, c)]
        found = [c for c in found if not is_of_the_call(probe, c, columns)]
        if found and all((passes(probe, found[0]) == passes(probe, c)).all() for c in found):
            plan.infer(correct=found[:1], **({"truth": []} if found[0] in worded else {}))
        if found:
            return


def is_of_the_call(probe: Preview, column: str, columns: Sequence[str]) -> bool:
    """Whether a column such as `success` says that a reply came, and not that it was right."""
    if not re.search("success|status", column.lower()):
        return False
    is_true = probe.labels(column).is_in(["1", "yes", "success"]).fill_null(False)
    replies = [probe.text(c).is_not_null() for c in reply_like(columns) if c != column]
    errors = [c for c in columns if roles.FAILURE_NAME.search(roles.folded(c))]
    came = [*replies, *(probe.text(c).is_null() for c in errors)]
    return is_true.all() or any((is_true == has_come).all() for has_come in came)


def grade_like(columns: Sequence[str]) -> list[str]:
    return [column for pattern in _GRADES for column in named(pattern, columns)]


def reply_like(columns: Sequence[str]) -> list[str]:
    return [c for pattern in (PREDICTION, _REPLY, EITHER) for c in named(pattern, columns)]


def passes(probe: Preview, column: str) -> pl.Series:
    """Where a column of grades gives full credit."""
    return probe.labels(column).is_in(_PASSING)


def is_grade(probe: Preview, column: str) -> bool:
    words = probe.classes(column)
    return bool(words) and words <= _GRADE_CELLS
