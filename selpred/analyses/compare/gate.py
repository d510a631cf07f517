"""Verdicts for the rows of a comparison, and why `compare --check` would fail."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from selpred.analyses.compare import margins, verdicts
from selpred.inference import differences, multiplicity
from selpred.inference.builder import cohort_name
from selpred.inference.differences import WORSE
from selpred.inference.resampling import PERCENTILE, Resampling
from selpred.metrics.metric import Metric
from selpred.metrics.outcomes import FAILURE_RATE, OVERALL_ACCURACY
from selpred.notes import Note

Row = dict[str, Any]

# These worsen when a run answers less.
OF_ANSWERING = ("coverage", OVERALL_ACCURACY.name, FAILURE_RATE.name)
# Marks a row that is there only so that a candidate can't pass by answering less.
IS_GUARD = "is_guard"


@dataclass(frozen=True)
class Gate:
    metrics: Mapping[str, Metric]
    resampling: Resampling
    margin: float | None
    # Metrics that are shown, but that the gate does not go by.
    ignored: Sequence[str]

    def decide(self, rows: Sequence[Row], notes: list[str], *, is_checked: bool) -> list[str]:
        """Give the rows their verdicts, and return the gate's failures.

        Verdicts hold their level for each metric. A gate must hold it for all of them together, so
        when it is checked, its rows show that stricter correction.
        """
        n_tests = max(
            (self._adjust([row for row in rows if row["metric"] == name]) for name in self.metrics),
            default=0,
        )
        scope = f"up to {n_tests:,} tests per metric"
        gated = [row for row in verdicts.fair(rows) if self._is_gated(row)]
        if self.resampling.ci != PERCENTILE and self.margin is None:
            gated = gated if is_checked else [dict(row) for row in gated]
            if (n_gated := self._adjust_together(gated)) and is_checked:
                n_tests, scope = n_gated, f"all {n_gated:,} tests of the gate"
        if n_tests > 1:
            notes.append(
                f"Verdicts follow p-values adjusted by Holm's method over {scope}. Intervals are "
                "not adjusted."
            )
        needed, resamples = self._least_resamples(n_tests), self.resampling.resamples
        if 0 < resamples < needed:
            text = (
                f"With {resamples:,} resamples no bootstrap p-value can be small enough for a "
                f"verdict. Pass --resamples {5 * needed} or more."
            )
            notes.append(Note("few_resamples", text))
        if all(row["p_adjusted"] is None or row["verdict"] is None for row in gated):
            return [
                "no difference could be tested: that needs resamples, at least 2 groups, and a "
                "metric that gets a verdict."
            ]
        return list(self._failures(gated))

    def _is_gated(self, row: Row) -> bool:
        metric = self.metrics[row["metric"]]
        is_tested = bool(metric.better) and not metric.direct and not row.get("is_advisory")
        return is_tested and metric.name not in self.ignored

    def _adjust(self, family: Sequence[Row]) -> int:
        n_tests = multiplicity.adjust(family)
        for row in family:
            self._settle(row, n_tests, len(family))
        return n_tests

    def _adjust_together(self, rows: Sequence[Row]) -> int:
        """A test counts once, though accuracy and risk both show it, and not if nothing varies."""
        alike: dict[tuple[Any, ...], list[Row]] = {}
        for row in rows:
            if row["p_value"] is not None and not row["is_constant"]:
                place = (row["run"], row["cohort_key"], row["cohort_value"], row["n"])
                figures = (f"{abs(row['estimate']):.9g}", f"{row['p_value']:.6g}")
                alike.setdefault((*place, *figures), []).append(row)
        n_tests = multiplicity.adjust([same[0] for same in alike.values()])
        for same in alike.values():
            for row in same:
                row["p_adjusted"] = same[0]["p_adjusted"]
                self._settle(row, n_tests, n_tests)
        return n_tests

    def _settle(self, row: Row, n_tests: int, n_rows: int) -> None:
        row["verdict"] = differences.verdict(self.metrics[row["metric"]], row, self.resampling)
        is_short = self._lacks_resamples(row, n_tests)
        row["resamples_needed"] = 5 * self._least_resamples(n_rows) if is_short else None

    def _least_resamples(self, n_tests: int) -> int:
        """With fewer, no bootstrap p-value can survive Holm's correction."""
        return math.ceil(2 * n_tests / (1 - self.resampling.level))

    def _lacks_resamples(self, row: Row, n_tests: int) -> bool:
        """Whether it looks worse, and only the number of resamples keeps it from that verdict."""
        metric, resamples = self.metrics[row["metric"]], self.resampling.resamples
        if metric.direct or row["n_groups"] < 2 or (row["estimate"] or 0) * metric.better >= 0:
            return False
        if row["p_value"] is None:
            return not resamples
        is_least = row["p_value"] <= 2 / (resamples + 1)
        return is_least and resamples < self._least_resamples(n_tests) and not row["is_exact"]

    def _failures(self, rows: Sequence[Row]) -> Iterator[str]:
        # A margin in other units, such as dollars, says nothing of how much less may be answered.
        guards_by_margin = bool({"accuracy", "risk"} & self.metrics.keys())
        for row in rows:
            candidate, baseline = verdicts.arms(row)
            where = f"{baseline} on {row['metric']}"
            where += f" in {cohort_name(row)}" if row["cohort_key"] else ""
            found = None
            if self.margin is not None and (guards_by_margin or not row[IS_GUARD]):
                if row["margin_verdict"] not in margins.PASSING:
                    found = self._beyond_margin(row, candidate, where)
            elif row["verdict"] == WORSE:
                found = (
                    f"{candidate} is worse than {where}: {row['estimate']:+.4g} "
                    f"(adjusted p {row['p_adjusted']:.2g})."
                )
            elif needed := row["resamples_needed"]:
                found = (
                    f"{candidate} may be worse than {where}: {row['estimate']:+.4g}, with too few "
                    f"resamples to tell. Use --resamples {needed}."
                )
            if found and row[IS_GUARD]:
                found += (
                    f" It answers less: {row['metric']} is {row['candidate_estimate']:.4g} against "
                    f"{row['baseline_estimate']:.4g}. To allow that, pass --answered-only."
                )
            if found:
                yield found

    def _beyond_margin(self, row: Row, candidate: str, where: str) -> str:
        how = "is" if row["margin_verdict"] == margins.INFERIOR else "may be"
        start = f"{candidate} {how} more than {self.margin:g} worse than {where}"
        if row["margin_low"] is None:
            return f"{start}: the difference has no bounds."
        return (
            f"{start}: {row['estimate']:+.4g}, with one-sided bounds {row['margin_low']:+.4g} and "
            f"{row['margin_high']:+.4g}."
        )
