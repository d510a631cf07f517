"""Which columns are class probabilities, logits or an event's probability."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from selpred import roles
from selpred.ingest.columns.guesses.answers import SURE_GRADE, named
from selpred.ingest.columns.guesses.probe import Preview, as_labels, is_chance, share
from selpred.ingest.columns.mapping import Plan, class_names, class_namings
from selpred.ingest.columns.probabilities import SUM_TOLERANCE, is_ranked
from selpred.stats.cells import Floats

_VECTOR = re.compile(
    r"(\w+_)?(prob|proba|probabilit(y|ie)|logit|score|softmax|output|pred|prediction|confidence)s?"
)
_LOGIT = re.compile(r"(\w+_)?logits?")
_LOGIT_COLUMN = re.compile(r"(logit|log_?prob)s?[_.]?.+|.+_(logit|log_?prob)")
EVENT = re.compile(
    r"p|p_?hat|p1|(\w+_)?(prob|proba|probability|probabilitie)s?(_?\w+)?"
    r"|(y_|pred_|predicted_|prediction_|model_)?scores?|sigmoid|oof(_preds?)?"
)
_BINARY = {"0", "1"}


def guess_scores(plan: Plan, probe: Preview, columns: Sequence[str], *, is_array: bool) -> None:
    """`is_array` is for a bare matrix, whose column is named by selpred and not by its user."""
    held = plan.fields
    if "probabilities" in held:
        matrix = probe.matrix(held["probabilities"][0])
        if is_array and matrix is not None and _kind(matrix) == "logits":
            plan.infer(logits=held["probabilities"], probabilities=[])
        return
    if "logits" in held:
        return
    free = [column for column in plan.free(columns) if column in probe]
    guessed = [held[f][0] for f in ("prediction", "probability") if f in held and plan.may_move(f)]
    for column in [*guessed, *named(_VECTOR, free)]:
        matrix = probe.matrix(column)
        kind = None if matrix is None or is_ranked(matrix) else _kind(matrix, column)
        if matrix is not None and kind and _decides(plan, probe, matrix, [column]):
            own = {f: list[str]() for f in ("prediction", "probability") if held.get(f) == [column]}
            plan.infer(**{kind: [column]}, **own)
            return
    if "probability" in held:
        return
    logits = named(_LOGIT_COLUMN, free)
    # The mean and the least of a reply's log-probabilities are no classes' either.
    if any("logit" not in column.lower() for column in logits) and not (
        "truth" in held and _are_named(probe, plan, "truth", class_namings(logits))
    ):
        logits = []
    for kind, found in [*_summing_to_one(probe, free), ("logits", logits)]:
        if len(found) > 1 and _decides(plan, probe, probe.side_by_side(found), found):
            plan.infer(**{kind: found})
            return
    _guess_event(plan, probe, free)


def are_of_models(plan: Plan, probe: Preview, columns: Sequence[str]) -> bool:
    """Whether columns such as p_forest and p_knn are of models or methods, and not of classes."""
    found = plan.fields.get("probabilities", [])
    if len(found) < 2 or not all(c in probe and is_chance(probe.numbers(c)) for c in found):
        return False
    matrix = probe.side_by_side(found)
    matrix = matrix[~np.isnan(matrix).any(axis=1)]
    if len(matrix) < 20 or not np.ptp(matrix, axis=0).all():
        return False
    if "truth" not in plan.fields and named(SURE_GRADE, columns):
        return bool(np.median(np.abs(matrix.sum(axis=1) - 1)) > SUM_TOLERANCE)
    # Classes share one whole, so theirs can't all rise together.
    return bool((np.corrcoef(matrix, rowvar=False) > 0).all())


def top_class(found: Sequence[str], probe: Preview, columns: Sequence[str]) -> str | None:
    """If prob_0, prob_1 and so on are of the top classes in order, the column that names the first.

    Their numbers are then ranks, and no classes.
    """
    if len(found) < 2 or not all(column in probe for column in found):
        return None
    ranks = class_names(found)
    stems = (c.removesuffix(ranks[0]) for c in columns if c.endswith(ranks[0]) and c not in found)
    for stem in stems:
        labels = [stem + rank for rank in ranks]
        if all(c in probe and not is_chance(probe.numbers(c)) for c in labels):
            differ = share(probe.labels(labels[0]) != probe.labels(labels[1])) == 1
            if differ and is_ranked(probe.side_by_side(found)):
                return labels[0]
    return None


class Unread(NamedTuple):
    columns: list[str]
    # The flag that makes a confidence of them.
    flag: str


def unread(plan: Plan, probe: Preview, columns: Sequence[str]) -> Unread | None:
    """Columns such as score_cat and score_dog, of which the highest is the prediction's."""
    if plan.fields.keys() & {"probabilities", "logits"}:
        return None
    if "prediction" not in plan.fields:
        # Beside a grade alone, as the MMLU script saves its choices' probabilities.
        free = [c for c in plan.free(columns) if c in probe and "prob" in c.lower()]
        for _, found in _summing_to_one(probe, free) if "correct" in plan.fields else ():
            return Unread(found, _highest(found)) if 2 < len(found) <= 50 else None
        return None
    families = defaultdict(list)
    for column in plan.free(columns):
        if (stem := re.match(r".*[_.]|\D+(?=\d+$)", column)) and column in probe:
            families[stem[0]].append(column)
    said = probe.labels(plan.fields["prediction"][0])
    for family in (f for f in families.values() if 1 < len(f) <= 50):
        if any(probe.numbers(column) is None for column in family):
            continue
        matrix = np.nan_to_num(probe.side_by_side(family))
        tops = as_labels(pl.Series(class_namings(family)[0])).gather(matrix.argmax(axis=1))
        if share(tops == said) > 0.95:
            is_percent = (np.abs(matrix.sum(axis=1) - 100) <= 100 * SUM_TOLERANCE).all()
            return Unread(family, _highest(family, "/100" * bool(is_percent)))
    return None


def _highest(columns: Sequence[str], scale: str = "") -> str:
    places = ", ".join(f"{{{place}}}" for place in range(len(columns)))
    return roles.compute_flag("confidence", f"greatest({places}){scale}", *columns)


def _kind(matrix: Floats, name: str = "") -> str | None:
    rows = matrix[~np.isnan(matrix).all(axis=1)]
    if (rows >= 0).all() and (np.abs(rows.sum(axis=1) - 1) <= SUM_TOLERANCE).all():
        return "probabilities"
    with np.errstate(over="ignore"):
        if (np.abs(np.exp(rows).sum(axis=1) - 1) <= SUM_TOLERANCE).all():
            return "logits"
    is_named = bool(_LOGIT.fullmatch(roles.folded(name)))
    return "logits" if is_named or ((rows < 0).any() and "prob" not in name.lower()) else None


def _summing_to_one(probe: Preview, free: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Neighbours among the columns of fractions that add up to 1 on every row."""
    schema = probe.frame.schema
    plain = [c for c in free if schema[c] == pl.String or schema[c].is_numeric()]
    # A fold or a seed that is 0 throughout would pass for a class that is never likely.
    others = (roles.UNCERTAINTY, roles.MEASURE, roles.KEY)
    plain = [c for c in plain if roles.proposed(c) not in others]
    if len(plain) < 2:
        return
    matrix = probe.side_by_side(plain)
    known = ~np.isnan(matrix)
    fits = known.any(axis=0) & ~((matrix < 0) | (matrix > 1 + 1e-6)).any(axis=0)
    # Columns of 0 and 1 alone are flags, or one-hot truths.
    fits &= ((matrix > 0) & (matrix < 1)).any(axis=0) | ~(matrix == 1).any(axis=0)
    names, matrix = [c for c, fit in zip(plain, fits, strict=True) if fit], matrix[:, fits]
    matrix = matrix[~np.isnan(matrix).any(axis=1)]
    if not matrix.size:
        return
    totals = np.concatenate([np.zeros((len(matrix), 1)), matrix.cumsum(axis=1)], axis=1)
    means = totals.mean(axis=0)
    for start in range(len(names) - 1):
        # The longest such stretch, since a rare class adds next to nothing.
        stop = int(np.searchsorted(means, means[start] + 1 + SUM_TOLERANCE / 3, "right")) - 1
        if (np.abs(totals[:, stop] - totals[:, start] - 1) <= SUM_TOLERANCE).all():
            yield "probabilities", names[start:stop]
            return


def _decides(plan: Plan, probe: Preview, scores: Floats, columns: Sequence[str]) -> bool:
    """Whether these can be scores of the classes that the table's answers are among."""
    stated = [c for c in plan.fields.get("prediction", []) if c not in columns]
    known = pl.Series(np.isnan(scores).sum(axis=1) == 0)
    if not known.any():
        return False
    top = pl.Series(np.nan_to_num(scores).argmax(axis=1)).filter(known)
    indices = [[str(index) for index in range(scores.shape[1])]]
    namings = class_namings(columns) if len(columns) > 1 else indices
    # With no prediction of its own, the table could not be scored in any other way.
    if not stated and "correct" not in plan.fields:
        return "truth" in plan.fields
    if not stated:
        is_alike = len(columns) == 1 or namings[0] != list(columns)
        return is_alike and "truth" in plan.fields and _are_named(probe, plan, "truth", namings)
    if _are_named(probe, plan, "prediction", namings):
        return scores.shape[1] > 2 or _moves_with(
            scores[:, 1] - scores[:, 0], probe.labels(stated[0])
        )
    pairs = pl.DataFrame({"top": top, "said": probe.labels(stated[0]).filter(known)}).drop_nulls()
    sizes = {pairs.n_unique(), pairs["top"].n_unique(), pairs["said"].n_unique()}
    return len(sizes) == 1 and 1 < min(sizes) <= pairs.height // 3


def _moves_with(margin: Floats, said: pl.Series) -> bool:
    """False for a pair such as p_true and p_false that is about the answer, and not the classes."""
    rows = pl.DataFrame({"margin": margin, "said": said}, nan_to_null=True).drop_nulls()
    means = rows.group_by("said").mean()["margin"].to_numpy()
    return len(means) != 2 or bool(np.ptp(means) > 0.5 * np.nanstd(margin))


def _are_named(probe: Preview, plan: Plan, field: str, namings: Sequence[Sequence[str]]) -> bool:
    labels = probe.labels(plan.fields[field][0])
    return any(share(labels.is_in(as_labels(pl.Series(n)).implode())) > 0.95 for n in namings)


def _guess_event(plan: Plan, probe: Preview, free: Sequence[str]) -> None:
    """One number, where the truths are 0 and 1 and the table names no class."""
    held = plan.fields
    if "truth" not in held or "correct" in held or not is_binary(probe, held["truth"][0]):
        return
    if "prediction" in held:
        (column,) = held["prediction"]
        if plan.may_move("prediction") and is_chance(probe.numbers(column)):
            plan.infer(probability=[column], prediction=[])
        return
    chances = [c for c in named(EVENT, free) if is_chance(probe.numbers(c))]
    # Beside mean_prob, std_prob is its spread.
    chances = [c for c in chances if roles.proposed(c) != roles.UNCERTAINTY] or chances
    # Beside prob_correct, a label of 0 and 1 is likelier to be the grade.
    if any("correct" in column.lower() for column in chances):
        return
    lone = probe.numbers(chances[0]) if len(chances) == 1 else None
    if lone is not None and np.nanmin(lone) < 0.5:
        plan.infer(probability=chances)
    elif not chances and len(logits := named(_LOGIT, free)) == 1:
        plan.infer(logits=logits if probe.numbers(logits[0]) is not None else [])


def is_binary(probe: Preview, column: str) -> bool:
    classes = probe.classes(column)
    return bool(classes) and (classes <= _BINARY or classes <= {"yes", "no"})
