"""`--require`: bounds on metrics, for a gate."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from selpred.errors import UsageError, quoted
from selpred.inference.builder import cohort_name
from selpred.metrics.outcomes import FAILURE_RATE
from selpred.samples.selection import Arm

_TESTS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_BOUND = re.compile(
    r"\s*(?P<metric>[^<>=]+?)(?:\.(?P<column>ci_low|ci_high))?\s*(?P<test><=|>=|<|>)\s*"
    r"(?P<limit>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*"
)


@dataclass(frozen=True)
class Bound:
    metric: str
    column: str
    test: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Bound:
        """Read METRIC<=NUMBER, where METRIC.ci_high or METRIC.ci_low bounds the interval.

        >>> Bound.parse("risk@0.5.ci_high <= 0.1")
        Bound(metric='risk@0.5', column='ci_high', test='<=', limit=0.1)
        """
        if not (match := _BOUND.fullmatch(text)):
            raise UsageError(
                f"--require {quoted(text)} is not a bound.",
                'Write it like "augrc<=0.05" or "accuracy.ci_low>=0.9", in quotes.',
            )
        column = match["column"] or "estimate"
        return cls(match["metric"], column, match["test"], float(match["limit"]))

    @property
    def limits_failures(self) -> bool:
        return self.metric == FAILURE_RATE.name and self.test.startswith("<")

    def breaches(self, rows: Iterable[Mapping[str, Any]]) -> list[str]:
        """A sentence per row that is not within the bound. An unknown value is not within it."""
        sentences = []
        name = self.metric if self.column == "estimate" else f"{self.metric}.{self.column}"
        for row in rows:
            value = row[self.column]
            if row["metric"] != self.metric:
                continue
            if value is None or not _TESTS[self.test](value, self.limit):
                cohort = f" in {cohort_name(row)}" if row["cohort_key"] else ""
                found = f"unknown ({row['note'] or 'no interval'})" if value is None else value
                sentences.append(
                    f"{Arm(row['run'], row['signal'])}{cohort}: {name} is {found}, "
                    f"and must be {self.test} {self.limit:g}."
                )
        return sentences
