"""The intervals and tests of `evaluate`, `compare` and `curve`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.levels import Level, generator
from benchmarks.levels._scenarios import (
    SMALL,
    Scenario,
    alone,
    blind_spot,
    estimates,
    graded,
    lognormal,
    overconfident,
    repeats,
    uninformative,
)
from selpred.inference import doubts
from selpred.inference.differences import Difference, is_significant
from selpred.inference.estimates import Estimate
from selpred.inference.intervals import of_estimate
from selpred.inference.pointwise import risks_at
from selpred.inference.resampling import ANALYTIC, CORRECTED, PERCENTILE, Resampling
from selpred.samples.rows import Rows
from selpred.stats.intervals import Interval

TRIALS, RESAMPLES = 1000, 2000
MAIN = ("risk", "aurc", "augrc", "auroc")
OTHERS = ("brier", "risk@0.5", "augrc@0.5", "augrc_optimal", "eaugrc", "aurc_attainable")
COVERS, COVERS_WITH_TWO_ERRORS, FALSE_VERDICTS = 0.93, 0.9, 0.06

# About the fewest groups and errors that get no warning from --ci analytic, and then too few.
LARGE = (
    Scenario("1,000 items, 11% errors", 1000, errors=0.11),
    Scenario("Repeats: 300 groups of 5", 300, 5, model=repeats),
    Scenario("Blind spot: 200 groups of 3", 200, 3, model=blind_spot),
    Scenario("100 groups of 10", 100, 10),
)
WARNED = (
    Scenario("1,000 items, 1% errors", 1000, errors=0.01),
    Scenario("Blind spot: 100 groups of 3", 100, 3, model=blind_spot),
)
CALIBRATED = (Scenario("100 items", 100), Scenario("41 unequal groups", 41, None))
OVERCONFIDENT = Scenario("1,000 overconfident items", 1000, model=overconfident)

Trial = tuple[list[Rows], Resampling]
Outcomes = dict[str, list[bool]]


def trials(
    scenario: Scenario, effort: float, ci: str = CORRECTED, rival: Scenario | None = None
) -> Iterator[Trial]:
    """The data depends on the scenario alone, so that methods are compared on the same samples."""
    random = generator("intervals", scenario.name)
    for seed in range(max(round(TRIALS * effort), 1)):
        yield scenario.draw(random, rival), Resampling(0.95, RESAMPLES, seed, threads=1, ci=ci)


def coverage(
    scenario: Scenario, metrics: Sequence[str], effort: float, ci: str = CORRECTED
) -> Outcomes:
    covered: Outcomes = defaultdict(list)
    for (arm, _), resampling in trials(scenario, effort, ci):
        (found,) = estimates([alone(arm)], metrics, resampling, proportions=False)
        _count(covered, scenario, found, resampling)
    return covered


def paired(
    scenario: Scenario,
    metrics: Sequence[str],
    effort: float,
    ci: str = CORRECTED,
    rival: Scenario | None = None,
    covers: bool = True,
) -> tuple[Outcomes, Outcomes]:
    """Whether the baseline's interval covers, and whether the difference gets a verdict."""
    covered: Outcomes = defaultdict(list)
    given: Outcomes = defaultdict(list)
    for arms, resampling in trials(scenario, effort, ci, rival):
        before, after = estimates(arms, metrics, resampling)
        # In groups, a paired arm's pseudo-row is not the one that it has alone.
        if scenario.size == 1 or ci == ANALYTIC:
            _count(covered, scenario, before, resampling)
        for difference in map(Difference, before, after):
            if not np.isnan(difference.value):
                p_value = difference.test(resampling)[1]
                given[difference.metric.name].append(is_significant(p_value, 0.95))
    return coverage(scenario, metrics, effort, ci) if covers and not covered else covered, given


def _count(
    covered: Outcomes, scenario: Scenario, found: list[Estimate], resampling: Resampling
) -> None:
    """An estimate without an interval is a miss. A sample without an estimate is not counted."""
    for one in found:
        if not np.isnan(one.value):
            interval, metric = of_estimate(one, resampling).interval, one.metric.name
            covered[metric].append(_holds(interval, scenario.truth(metric)))


def _holds(interval: Interval | None, truth: float) -> bool:
    return interval is not None and interval.low <= truth <= interval.high


def _level(
    method: str, scenario: str, event: str, outcomes: Outcomes, **bound: float | None
) -> Level:
    """That of the worst metric: the highest rate if there is a ceiling, else the lowest."""
    pick = max if "at_most" in bound else min
    rate, metric = pick((float(np.mean(seen)), metric) for metric, seen in outcomes.items())
    named = f"{event} ({'worst: ' * (len(outcomes) > 1)}`{metric}`)"
    return Level(method, scenario, named, rate, len(outcomes[metric]), **bound)


def small_sample(scenario: Scenario, effort: float) -> Iterator[Level]:
    name, (covered, given) = scenario.name, paired(scenario, MAIN, effort)
    if scenario.groups * (scenario.size or 1) * scenario.errors <= 2:
        own = {"auroc": covered.pop("auroc")}
        yield _level("Bootstrap", name, "covers", own, at_least=COVERS_WITH_TWO_ERRORS)
    yield _level("Bootstrap", name, "covers", covered, at_least=COVERS)
    yield _level("Bootstrap", name, "false verdicts", given, at_most=FALSE_VERDICTS)


def other_metrics(effort: float) -> Iterator[Level]:
    ratings = Scenario("Ratings: 20 groups of 5, 10% errors", 20, 5, 0.1, graded)
    for scenario, metrics in ((SMALL[0], OTHERS), (SMALL[6], OTHERS), (ratings, MAIN)):
        method = "Bootstrap, other metrics" if metrics is OTHERS else "Bootstrap, `--loss abs`"
        covered, given = paired(scenario, metrics, effort)
        yield _level(method, scenario.name, "covers", covered, at_least=COVERS)
        yield _level(method, scenario.name, "false verdicts", given, at_most=FALSE_VERDICTS)


def near_twins(effort: float) -> Iterator[Level]:
    for redrawn in (0.05, 0.2):
        name = f"Repeats: 100 groups of 8, the same in both runs but for {redrawn:.0%}"
        scenario = Scenario(name, 100, 8, model=repeats, redrawn=redrawn)
        _, given = paired(scenario, MAIN, effort, covers=False)
        yield _level("Bootstrap", name, "false verdicts", given, at_most=FALSE_VERDICTS)


def curves(effort: float) -> Iterator[Level]:
    scenario, threshold = SMALL[6], 0.9
    truth, covered = scenario.risk_above(threshold), []
    for (arm, _), resampling in trials(scenario, effort):
        if len(set(arm.groups[arm.signal >= threshold])) > 1:
            thresholds = np.array([threshold, 0.0])
            found = risks_at(alone(arm), thresholds, scenario.groups, resampling)
            covered.append(_holds(found[0], truth))
    event = f"covers the risk at a confidence of {threshold}"
    yield Level("`curve`", scenario.name, event, float(np.mean(covered)), len(covered), COVERS)


def unbounded(effort: float) -> Iterator[Level]:
    for sigma in (0.5, 1.5):
        scenario = Scenario(f"100 items, lognormal loss, sigma {sigma}", 100, 1, sigma, lognormal)
        covered, warned = [], []
        for (arm, _), resampling in trials(scenario, effort):
            ((found,),) = estimates([alone(arm)], ["risk"], resampling)
            covered.append(_holds(of_estimate(found, resampling).interval, scenario.truth("risk")))
            warned.append(any(kind == "skewed_loss" for kind, _ in doubts.of_estimate(found)))
        method, name = "Bootstrap, no bound", scenario.name
        yield _level(method, name, "covers", {"risk": covered}, at_least=None)
        either = {"risk": list(np.logical_or(covered, warned))}
        yield _level(method, name, "covers or warns", either, at_least=COVERS)


def ece(effort: float) -> Iterator[Level]:
    for scenario in CALIBRATED:
        rival = replace(scenario, model=uninformative)
        covered, given = paired(scenario, ["ece"], effort, rival=rival)
        yield _level("Bootstrap", scenario.name, "covers", covered, at_least=COVERS)
        name = f"{scenario.name}, against a constant confidence"
        yield _level("Bootstrap", name, "false verdicts", given, at_most=FALSE_VERDICTS)
    covered, given = paired(OVERCONFIDENT, ["ece"], effort, rival=Scenario("", 1000))
    yield _level("Bootstrap", OVERCONFIDENT.name, "covers", covered, at_least=COVERS)
    yield _level("Bootstrap", OVERCONFIDENT.name, "finds 0.1", given, at_least=None)


def analytic(effort: float) -> Iterator[Level]:
    for scenario in LARGE:
        covered, given = paired(scenario, MAIN, effort, ANALYTIC)
        yield _level("Analytic", scenario.name, "covers", covered, at_least=COVERS)
        yield _level("Analytic", scenario.name, "false verdicts", given, at_most=FALSE_VERDICTS)
    for scenario in WARNED:
        covered = coverage(scenario, MAIN, effort, ANALYTIC)
        yield _level("Analytic, with a warning", scenario.name, "covers", covered, at_least=None)


def analytic_ece(effort: float) -> Iterator[Level]:
    scenario = Scenario("100 groups of 3", 100, 3)
    rival = replace(scenario, model=uninformative)
    covered, given = paired(scenario, ["ece"], effort, ANALYTIC, rival)
    yield _level("Analytic", scenario.name, "covers", covered, at_least=COVERS)
    name = f"{scenario.name}, against a constant confidence"
    yield _level("Analytic", name, "false verdicts", given, at_most=FALSE_VERDICTS)
    covered, given = paired(OVERCONFIDENT, ["ece"], effort, ANALYTIC, Scenario("", 1000))
    yield _level("Analytic", OVERCONFIDENT.name, "covers", covered, at_least=COVERS)
    yield _level("Analytic", OVERCONFIDENT.name, "finds 0.1", given, at_least=None)


def price(effort: float) -> Iterator[Level]:
    """What the correction costs where the percentile interval was good enough."""
    method, scenario = "Bootstrap against percentile", Scenario("200 items", 200)
    widths = []
    for ci in (CORRECTED, PERCENTILE):
        ends = [
            [of_estimate(one, how).interval for one in estimates([alone(arm)], MAIN, how)[0]]
            for (arm, _), how in trials(scenario, effort / 4, ci)
        ]
        widths.append(np.diff(np.array(ends)).mean(axis=0).ravel())
    extra, metric = max(zip(widths[0] / widths[1] - 1, MAIN, strict=True))
    event = f"extra width (worst: `{metric}`)"
    yield Level(method, scenario.name, event, float(extra), len(ends), at_most=0.05)

    scenario = Scenario("500 items, 10% against 15% errors", 500, errors=0.1)
    ours, plain = (
        paired(scenario, ["augrc"], effort, ci, replace(scenario, errors=0.15))[1]["augrc"]
        for ci in (CORRECTED, PERCENTILE)
    )
    lost, event = np.mean(plain) - np.mean(ours), f"power lost, from {np.mean(plain):.0%} (`augrc`)"
    yield Level(method, scenario.name, event, float(lost), len(ours), at_most=0.04)


def percentile(effort: float) -> Iterator[Level]:
    covered = coverage(SMALL[2], MAIN, effort / 2, PERCENTILE)
    yield _level("Percentile", SMALL[2].name, "covers", covered, at_least=None)
    _, given = paired(SMALL[5], MAIN, effort / 2, PERCENTILE, covers=False)
    yield _level("Percentile", SMALL[5].name, "false verdicts", given, at_most=None)


PARTS = (
    near_twins,
    other_metrics,
    curves,
    unbounded,
    ece,
    analytic,
    analytic_ece,
    price,
    percentile,
)


def rows(effort: float) -> Iterator[Level]:
    for scenario in SMALL:
        yield from small_sample(scenario, effort)
    for part in PARTS:
        yield from part(effort)
