"""The registry's metrics of LLM judges. The formulas are in docs/methods/judges.md."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from selpred.metrics.formula import Formula
from selpred.metrics.judges import corrected, halves
from selpred.metrics.judges.columns import PART, PASSED, RATING, WEIGHT, every_answer, with_verdicts
from selpred.metrics.metric import (
    HIGHER,
    NEITHER,
    Metric,
    Requirement,
    every_row,
    mean,
    needs_verdicts,
)
from selpred.stats import concordance


def _needs(column: str, verbs: str) -> tuple[Requirement, ...]:
    return needs_verdicts, lambda rows: None if rows.has(column) else f"use {verbs}"


def _solved(name: str, better: int, formula: Formula, requires: tuple[Requirement, ...]) -> Metric:
    return Metric(
        name, better, (), among=every_row, requires=requires, basis=every_answer, formula=formula
    )


_ANY_VERB = "`selpred judge`, `compare` or `rank`"
_POOLED, _HALVED = _needs(WEIGHT, _ANY_VERB), _needs(PART, "`selpred judge`")

CORRECTED_RATE, CORRECTED_MEAN = (
    _solved(name, HIGHER, Formula(scores.mean, scores.difference), _POOLED)
    for name, scores in (
        ("corrected_rate", corrected.PASSES),
        ("corrected_mean", corrected.RATINGS),
    )
)
# These two are also plain means, which the verbs that resample take over unweighted pairs.
JUDGE_RATE = replace(
    mean("judge_rate", HIGHER, lambda rows: rows.column(PASSED), is_share=True),
    requires=_needs(PASSED, _ANY_VERB),
    basis=with_verdicts,
    formula=Formula(halves.judge_rate),
)
AGREEMENT = replace(
    mean("agreement", HIGHER, lambda rows: rows.correct, is_share=True),
    requires=(needs_verdicts,),
    formula=Formula(halves.agreement),
)

JUDGE_MEAN = _solved(
    "judge_mean",
    HIGHER,
    Formula(corrected.judge_mean, corrected.judge_difference),
    _needs(RATING, _ANY_VERB),
)
COEFFICIENTS = tuple(
    _solved(of.__name__, HIGHER, Formula(partial(corrected.coefficient, of)), _POOLED)
    for of in (concordance.spearman, concordance.weighted_kappa)
)
BOUNDS = tuple(
    _solved(name, NEITHER, Formula(partial(halves.judge_rate, unknown=unknown)), _HALVED)
    for name, unknown in (("judge_rate_min", 0.0), ("judge_rate_max", 1.0))
)
# It has a row per pair of annotators, whose votes stand in for the verdict and the label.
ANNOTATOR_KAPPA = _solved("annotator_kappa", HIGHER, Formula(halves.kappa_of_all), _HALVED)

# In the order of `judge`'s rows.
OF_VERDICTS = (
    JUDGE_RATE,
    *BOUNDS,
    _solved("sensitivity", HIGHER, Formula(partial(halves.recall, 1)), _HALVED),
    _solved("specificity", HIGHER, Formula(partial(halves.recall, 0)), _HALVED),
    AGREEMENT,
    _solved("kappa", HIGHER, Formula(halves.kappa), _HALVED),
    *(
        _solved(name, HIGHER, Formula(partial(halves.corrected, name)), _HALVED)
        for name in halves.CORRECTIONS
    ),
    CORRECTED_RATE,
)
OF_RATINGS = (CORRECTED_MEAN, JUDGE_MEAN, *COEFFICIENTS)
METRICS = {metric.name: metric for metric in (*OF_VERDICTS, *OF_RATINGS, ANNOTATOR_KAPPA)}
