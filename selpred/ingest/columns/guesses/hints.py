"""The flags that would make a table scorable, for the message that refuses it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl

from selpred import roles
from selpred.ingest.columns import recoding
from selpred.ingest.columns.guesses import answers, scores
from selpred.ingest.columns.guesses.probe import Preview, as_labels, is_chance, share
from selpred.ingest.columns.mapping import Plan, class_columns, class_names
from selpred.ingest.columns.probabilities import is_ranked

_MOST = 3
_SIDES = ("truth", "prediction", "probability", "probabilities", "logits")
_MISTAKE = re.compile(
    r"(is_|has_)?(incorrect|not_correct|wrong|error|mistake|misclassified|hallucinat\w+|failed)"
)
_RISK = re.compile(r"risk|prob(?!le)|^p_|pred")
_FIRST_PRINTED = r"""trim(regexp_extract({0}, '[^\[,\]]+'), chr(32) || chr(34) || chr(39))"""
# An answer, and then a confidence.
_THEN_NUMBER = r"(?is)^(.+?)\s*[,;|\n]\s*(?:confidence:?\s*)?([0-9.]+)\s*%?$"


def hints(plan: Plan, probe: Preview, columns: Sequence[str]) -> list[str]:
    """Each is one way to read the table."""
    free = [column for column in plan.free(columns) if column in probe]
    found = [*_ranked(plan, probe, free), *_one_hot(plan, probe, free), *by_stem(plan, probe, free)]
    found = found or [
        *_with_truth(plan, probe, free),
        *_risks(plan, probe, free),
        *_grades(plan, probe, free),
    ]
    found = found or [*_pairs(plan, probe, free)]
    # Beside a confidence, 0 and 1 are likelier to be grades than classes.
    if any(re.search("conf|correct", column.lower()) for column in free):
        found.sort(key=lambda hint: "--map probability" in hint)
    return list(dict.fromkeys(found))[:_MOST]


def _map(field: str, column: str) -> str:
    return roles.flag("--map", f"{field}={column}")


def as_failure(column: str, pattern: str | None = None) -> str:
    """The flag that fails each row where the column has a value, or one that matches."""
    text = "CAST({0} AS VARCHAR)"
    test = f"regexp_matches({text}, {recoding.literal(pattern)})" if pattern else f"{text} <> ''"
    failed = f"CASE WHEN {test} THEN 'error' END"
    return roles.compute_flag("status", failed, column)


def as_event(probe: Preview, column: str, truth: str) -> str:
    """The flags that read a column of numbers as the score of one of two classes."""
    numbers = probe.numbers(column)
    assert numbers is not None
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    flags = [_map("probability" if low >= 0 and high <= 100 else "logits", column)]
    if low >= 0 and 1 < high <= 100:
        scale = "{0}/100" if high > 10 else "least({0}, 1)"
        flags.append(roles.compute_flag(column, scale, column))
    elif -0.5 < low < 0 and high < 1.5:
        clipped = roles.compute_flag(column, "greatest(0, least({0}, 1))", column)
        flags = [_map("probability", column), clipped]
    if not scores.is_binary(probe, truth):
        rows = pl.DataFrame({"label": probe.text(truth), "p": pl.Series(numbers, nan_to_null=True)})
        event = rows.drop_nulls().group_by("label").mean().sort("p", "label")["label"][-1]
        is_number = probe.numbers(truth) is not None
        happened = f"{{0}} = {event if is_number else recoding.literal(event)}"
        flags.append(roles.compute_flag(truth, happened, truth))
    return " ".join(flags)


def _ranked(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    """The top classes and their scores, in a column each or in lists."""
    chances = class_columns(free)
    if top := scores.top_class(chances, probe, free):
        yield f"{_map('prediction', top)} {_map('confidence', chances[0])}"
    for truth in plan.fields.get("truth", ()):
        lists = {c: found for c in free if (found := probe.lists(c)) is not None}
        ranked = [c for c in lists if (m := probe.matrix(c)) is not None and is_ranked(m)]
        for column, found in lists.items():
            if getattr(found.dtype, "inner", pl.String).is_nested() or column in ranked:
                continue
            if share(as_labels(found.list.first().cast(pl.String)) == probe.labels(truth)) >= 0.2:
                flags = [_first(probe, "prediction", column)]
                yield " ".join([*flags, *(_first(probe, "confidence", c) for c in ranked[:1])])


def _first(probe: Preview, name: str, column: str) -> str:
    is_printed = probe.frame.schema[column] == pl.String
    return roles.compute_flag(name, _FIRST_PRINTED if is_printed else "{0}[1]", column)


def _one_hot(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    """A column of 0 and 1 for each class, in place of the truth."""
    marks = [
        c for c in free[:200] if probe.classes(c) == {"0", "1"} and probe.numbers(c) is not None
    ]
    if "truth" in plan.fields or not 1 < len(marks) <= 50:
        return
    if (probe.side_by_side(marks).sum(axis=1) == 1).all():
        names = enumerate(class_names(marks))
        cases = " ".join(f"WHEN {{{at}}} = 1 THEN {recoding.literal(name)}" for at, name in names)
        yield roles.compute_flag("truth", f"CASE {cases} END", *marks)


def _with_truth(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    for truth in plan.fields.get("truth", ()):
        alike = [c for c in free if answers.agreement(probe, c, truth) >= 0.2]
        alike.sort(key=lambda column: roles.proposed(column) != roles.ANSWER)
        alike = [c for c in alike if not answers.is_of_the_call(probe, c, free)]
        # A pipeline of Hugging Face's calls its answer `label`, and the confidence `score`.
        if "truth" not in plan.guessed or (roles.folded(truth), "score" in free) != ("label", True):
            yield from (_map("prediction", column) for column in alike)
        else:
            yield from (f"{_map('truth', c)} {_map('prediction', truth)}" for c in alike)
        for column in answers.reply_like(free):
            is_worded = probe.numbers(column) is None or len(probe.classes(truth)) > 2
            if column not in alike and is_worded:
                yield _from_text(probe, column, truth)
        if len(probe.classes(truth)) == 2:
            yield from _events(probe, free, truth)


def by_stem(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    """One of several outcomes, each with its own prediction."""
    for column, truth in answers.stem_pairs(free) if plan.fields.keys().isdisjoint(_SIDES) else ():
        is_event = is_chance(probe.numbers(column)) and len(probe.classes(truth)) == 2
        said = as_event(probe, column, truth) if is_event else _map("prediction", column)
        yield f"{_map('truth', truth)} {said}"


def mistakes(probe: Preview, free: Sequence[str]) -> Iterator[str]:
    """Columns that mark the wrong answers."""
    for column in answers.named(_MISTAKE, free):
        if probe.classes(column) in ({"0", "1"}, {"yes", "no"}):
            yield roles.compute_flag("correct", "NOT CAST({0} AS BOOLEAN)", column)


def _pairs(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    """Two columns of which one follows the other. The first is offered as the truth."""
    for place, column in enumerate(free[:40] if "truth" not in plan.fields else ()):
        for truth in answers.truth_like(Plan({"prediction": [column]}), probe, free[:place]):
            yield f"{_map('truth', truth)} {_map('prediction', column)}"


def _from_text(probe: Preview, column: str, truth: str) -> str:
    text = probe.text(column)
    if share(text.str.contains(_THEN_NUMBER)) > 0.8:
        stated = text.str.extract(_THEN_NUMBER, 2).cast(pl.Float64, strict=False)
        scale = "/100" if (stated > 10).any() else ""
        part = f"nullif(regexp_extract({{0}}, '{_THEN_NUMBER}', %d), '')"
        return " ".join(
            [
                roles.compute_flag("prediction", part.replace("%d", "1"), column),
                roles.compute_flag(
                    "confidence", f"TRY_CAST({part.replace('%d', '2')} AS DOUBLE){scale}", column
                ),
                roles.flag("--drop", column),
            ]
        )
    pairs = pl.DataFrame({"prediction": text, "truth": probe.text(truth), "n": 1}).drop_nulls()
    if (fix := recoding.best_extraction(pairs)) and fix.truth == "{1}":
        return roles.compute_flag("prediction", fix.prediction, column)
    return _map("prediction", column)


def _events(probe: Preview, free: Sequence[str], truth: str) -> Iterator[str]:
    yield from (as_event(probe, c, truth) for c in free if is_chance(probe.numbers(c)))


def _risks(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    """A risk or a probability, and an outcome of any name, such as `died`, that it foretells."""
    if "truth" in plan.fields or answers.grade_like(free):
        return
    risks = [c for c in free[:200] if _RISK.search(roles.folded(c))]
    risks = [column for column in risks if is_chance(probe.numbers(column))]
    outcomes = [c for c in free[:200] if risks and probe.classes(c) == {"0", "1"}]
    for risk, outcome in product(risks[:_MOST], outcomes):
        pair = pl.DataFrame({"p": probe.numbers(risk), "y": probe.numbers(outcome)}).drop_nans()
        if pair.select(pl.corr("p", "y").fill_nan(0) > 0.2).item():
            yield f"{_map('truth', outcome)} {_map('probability', risk)}"


def _grades(plan: Plan, probe: Preview, free: Sequence[str]) -> Iterator[str]:
    yield from mistakes(probe, free)
    truth = plan.fields.get("truth", [])
    likely = [c for c in answers.grade_like(free) if not answers.is_of_the_call(probe, c, free)]
    others = [] if likely or (truth and "truth" not in plan.inferred) else free
    for column in dict.fromkeys([*likely, *truth, *others]):
        numbers = probe.numbers(column)
        if answers.is_grade(probe, column) and len(probe.classes(column)) > 1:
            yield _map("correct", column)
        elif column in likely and not truth and numbers is not None and np.nanmin(numbers) >= 0:
            if (top := np.nanmax(numbers)) <= 1:
                yield roles.compute_flag("loss", "1 - {0}", column)
            yield roles.compute_flag("correct", f"{{0}} >= {max(top, 1):g}", column)
