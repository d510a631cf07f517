"""The flags that would make a table scorable, for the message that refuses it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.ingest.columns import recoding
from selpred.ingest.columns.guesses import answers, scores
from selpred.ingest.columns.guesses.probe import Probe, share
from selpred.ingest.columns.mapping import Plan

_MOST = 3
# An answer, and then a confidence.
_THEN_NUMBER = r"(?is)^(.+?)\s*[,;|\n]\s*(?:confidence:?\s*)?([0-9.]+)\s*%?$"


def hints(plan: Plan, probe: Probe, columns: Sequence[str]) -> list[str]:
    """Each is one way to read the table."""
    free = [column for column in plan.free(columns) if column in probe]
    found = [*_with_truth(plan, probe, free), *_grades(plan, probe, free)]
    return list(dict.fromkeys(found))[:_MOST]


def _map(field: str, column: str) -> str:
    return roles.flag("--map", f"{field}={column}")


def _with_truth(plan: Plan, probe: Probe, free: Sequence[str]) -> Iterator[str]:
    for truth in plan.fields.get("truth", ()):
        alike = [c for c in free if answers.agreement(probe, c, truth) >= 0.2]
        alike.sort(key=lambda column: roles.proposed(column) != roles.ANSWER)
        yield from (_map("prediction", column) for column in alike)
        for column in answers.reply_like(free):
            if column not in alike:
                yield _from_text(probe, column, truth)
        if len(probe.classes(truth)) == 2:
            yield from _events(probe, free, truth)


def _from_text(probe: Probe, column: str, truth: str) -> str:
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
            ]
        )
    pairs = pl.DataFrame({"prediction": text, "truth": probe.text(truth), "n": 1}).drop_nulls()
    if (fix := recoding.best_extraction(pairs)) and fix.truth == "{1}":
        return roles.compute_flag("prediction", fix.prediction, column)
    return _map("prediction", column)


def _events(probe: Probe, free: Sequence[str], truth: str) -> Iterator[str]:
    labels = probe.text(truth)
    for column in free:
        numbers = probe.numbers(column)
        if numbers is None or not scores.is_chance(numbers):
            continue
        if scores.is_binary(probe, truth):
            yield _map("probability", column)
            continue
        rows = pl.DataFrame({"label": labels, "p": pl.Series(numbers, nan_to_null=True)})
        event = rows.drop_nulls().group_by("label").mean().sort("p", "label")["label"][-1]
        happened = f"CAST({{0}} AS VARCHAR) = {recoding.literal(event)}"
        yield f"{_map('probability', column)} {roles.compute_flag(truth, happened, truth)}"


def _grades(plan: Plan, probe: Probe, free: Sequence[str]) -> Iterator[str]:
    truth = plan.fields.get("truth", [])
    likely = answers.grade_like(free)
    for column in dict.fromkeys([*likely, *truth, *([] if likely else free)]):
        numbers = probe.numbers(column)
        if answers.is_grade(probe, column) and len(probe.classes(column)) > 1:
            yield _map("correct", column)
        elif column in likely and numbers is not None and np.nanmin(numbers) >= 0:
            if (top := np.nanmax(numbers)) <= 1:
                yield roles.compute_flag("loss", "1 - {0}", column)
            yield roles.compute_flag("correct", f"{{0}} >= {max(top, 1):g}", column)
