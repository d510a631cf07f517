"""Inspect AI's scores: which one to read, and how the log arrives at its own figure."""

from __future__ import annotations

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from selpred.errors import UsageError, counted, quoted, suggestion
from selpred.ingest.logs.grades import REASONS
from selpred.ingest.logs.runs import LogRun
from selpred.ingest.logs.values import as_number, as_text, dig, list_at, object_at
from selpred.ingest.options import Grade

WORDS: dict[str, Grade] = {"c": 1.0, "i": 0.0, "p": 0.5, "n": "abstained", "yes": 1.0, "no": 0.0}
WORDS |= {"true": 1.0, "false": 0.0}

_CREDIT_PARTS = ("correct", "score", "accuracy")

_REDUCERS: dict[str, Callable[[list[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "mode": statistics.mode,
    "max": max,
    "min": min,
}


class Score(NamedTuple):
    """A scorer, and the key or position within its value if that is an object or a list."""

    scorer: str
    part: str | int | None = None

    def __str__(self) -> str:
        return self.scorer if self.part is None else f"{self.scorer}.{self.part}"

    @property
    def is_confidence(self) -> bool:
        return "confidence" in str(self.scorer if self.part is None else self.part).lower()

    def value(self, sample: Any) -> Any:
        whole = dig(scores_of(sample), self.scorer, "value")
        is_nested = isinstance(whole, dict | list)
        return dig(whole, self.part) if is_nested and self.part is not None else whole


def scores_of(sample: Any) -> dict[str, Any]:
    # The first logs had one unnamed score.
    single = object_at(sample, "score")
    return object_at(sample, "scores") or ({"score": single} if single else {})


def choices_in(sample: Any) -> list[Score]:
    """The scores that a sample has a value for."""
    choices = []
    for scorer, score in scores_of(sample).items():
        value = dig(score, "value")
        if isinstance(value, dict | list):
            parts = value if isinstance(value, dict) else range(len(value))
            choices += [Score(scorer, part) for part in parts]
        elif as_text(value) is not None:
            choices.append(Score(scorer))
    return choices


def preferred(header: Any, wanted: str | None, choices: list[Score]) -> list[Score]:
    """The choices that the user's --scorer names, or else all, the log's headline first."""
    figures = [object_at(header, "results", "headline"), *list_at(header, "results", "scores")]
    figures += [{"scorer": dig(scorer, "name")} for scorer in list_at(header, "eval", "scorers")]

    def rank(choice: Score) -> tuple[bool, int, bool]:
        places = (n for n, f in enumerate(figures) if _is_about(f, choice, loosely=True))
        return choice.is_confidence, next(places, 1 << 30), choice.part not in _CREDIT_PARTS

    named = [c for c in choices if wanted in (None, str(c), c.scorer)]
    return sorted(named or [c for c in choices if wanted == c.part], key=rank)


def leading_scorer(header: Any) -> Any:
    return (
        dig(header, "results", "headline", "scorer")
        or dig(header, "results", "scores", 0, "scorer")
        or dig(header, "eval", "scorers", 0, "name")
    )


def unknown_scorer(source: str, wanted: str, choices: list[Score]) -> UsageError:
    return UsageError(
        f"--scorer: {source} has no score {quoted(wanted)}.",
        suggestion(wanted, map(str, choices), "Scores"),
    )


class LogFigure:
    """Recomputes the log's figure as Inspect does: each item's epochs first, then the items."""

    def __init__(self) -> None:
        self._values: defaultdict[str, list[float]] = defaultdict(list)
        self._counted: Counter[str] = Counter()
        # By reason: samples that have a score in the log, and none here.
        self._unscored: Counter[str] = Counter()

    def add(
        self, item: str, value: Any, status: str, credit: float | None, reason: str | None
    ) -> None:
        if as_text(value) is None:
            return
        word = WORDS.get(str(value).lower(), as_number(value))
        # Inspect scores 0 whatever it can't read, and "no answer" too.
        number = word if isinstance(word, float) and math.isfinite(word) else 0.0
        self._values[item].append(number)
        if status == "unscored" and REASONS.get(reason or "") == status:
            self._unscored[reason or ""] += 1
        else:
            self._counted[status if number == credit or credit is None else "regraded"] += 1

    def reconcile(self, run: LogRun, header: Any, score: Score) -> None:
        listed = list_at(header, "results", "scores")
        # A metric over a whole object, such as SimpleQA's, names its figures after the keys.
        figures = [f for f in listed if _is_about(f, score)] or [
            f
            for f in listed
            if _is_about(f, score, loosely=True) and score.part in object_at(f, "metrics")
        ]
        means = [f for f in figures if dig(f, "reducer") in (None, "mean")]
        figure = next(iter(means or figures), dig(header, "results"))
        metrics = object_at(figure, "metrics")
        run.info.manifest["log_metrics"] = {name: dig(m, "value") for name, m in metrics.items()}
        # "all" is the total of a grouped metric.
        names = (str(score.part), "accuracy", "mean", "all")
        metric = next((name for name in names if name in metrics), "accuracy")
        reducer = as_text(dig(figure, "reducer")) or "mean"
        reduced = [_reduced(reducer, values) for values in self._values.values()]
        known = [value for value in reduced if not math.isnan(value)]
        recomputed = sum(known) / len(known) if known else None
        rules = self._rules(reducer)
        total, read = dig(header, "results", "total_samples"), run.statuses.total()
        if isinstance(total, int) and total > read:
            rules.append(f"covers {counted(total, 'sample')}, of which the file holds {read:,}")
        run.reconcile(metric, dig(metrics, metric, "value"), recomputed, rules)

    def _rules(self, reducer: str) -> list[str]:
        rules = []
        if count := self._counted["abstained"]:
            rules.append(f"scores {counted(count, 'abstention')} as wrong")
        if count := self._counted["error"]:
            rules.append(f"scores {counted(count, 'failed sample')}")
        for reason, count in sorted(self._unscored.items()):
            rules.append(f"keeps the scores of {counted(count, 'sample')} tagged {reason}")
        if count := self._counted["unscored"] + self._counted["regraded"]:
            rules.append(f"reads {counted(count, 'score')} otherwise than --grade does")
        sizes = {len(values) for values in self._values.values()}
        if reducer != "mean":
            rules.append(f"reduces each item's epochs by {reducer} first")
        elif len(sizes) > 1:
            rules.append("averages each item's epochs first, though items have unequal numbers")
        return rules


def _is_about(figure: Any, score: Score, *, loosely: bool = False) -> bool:
    name = dig(figure, "score") or dig(figure, "name")
    if (dig(figure, "scorer") or name) != score.scorer:
        return False
    return score.part is None or name == score.part or (loosely and name in (None, score.scorer))


def _reduced(reducer: str, values: list[float]) -> float:
    """NaN where Inspect has no value, or the reducer is the task's own."""
    if reducer in _REDUCERS:
        try:
            return _REDUCERS[reducer](values)
        except OverflowError:
            return math.nan
    if not (match := re.fullmatch(r"(at_least|pass_at|pass_k)_(\d{1,6})", reducer)):
        return math.nan
    k, n, right = int(match[2]), len(values), sum(value >= 1 for value in values)
    if match[1] == "at_least":
        return float(right >= k)
    if n < k:
        return math.nan
    if match[1] == "pass_k":
        return math.comb(right, k) / math.comb(n, k)
    return 1 - math.comb(n - right, k) / math.comb(n, k)
