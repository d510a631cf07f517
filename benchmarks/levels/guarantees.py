"""How often the promises of `threshold`, `cascade` and `drift` break."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.levels import Level, generator
from selpred.stats.decisions import risk_control, sequential
from selpred.stats.decisions.risk_control import Claim, ScoredRows

_DELTA, _DRIFT_DELTA, _TOLERANCE = 0.1, 0.05, 0.05
_LONGEST_EPISODE = 30

Random = np.random.Generator
Sizes = Callable[[Random], np.ndarray]
# Groups, times, confidences and correctness, in order of time.
Claims = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Draw = Callable[[Random], ScoredRows]


def _equal(groups: int, size: int) -> Sizes:
    return lambda random: np.full(groups, size)


def _lognormal(groups: int) -> Sizes:
    return lambda random: np.ceil(random.lognormal(1, 1.5, groups)).astype(int)


def _latent(random: Random, groups: np.ndarray, correlation: float) -> np.ndarray:
    shared = random.normal(size=groups[-1] + 1)[groups]
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * random.normal(size=len(groups))


def _groups(sizes: Sizes, random: Random) -> np.ndarray:
    drawn = sizes(random)
    return np.repeat(np.arange(len(drawn)), drawn)


def _at_the_limit(sizes: Sizes, correlation: float, risk: float, random: Random) -> ScoredRows:
    """Every threshold's true risk is the limit, so each certificate counts as a broken promise."""
    groups = _groups(sizes, random)
    wrong = _latent(random, groups, correlation) > ndtri(1 - risk)
    return ScoredRows(groups, _latent(random, groups, correlation), 1.0 * wrong)


def _large_groups_worse(n_groups: int, random: Random) -> ScoredRows:
    """One group in 20 has 19 rows and 35% errors, and the others one row and 5%: a risk of 20%."""
    sizes = np.where(random.random(n_groups) < 0.05, 19, 1)
    groups = np.repeat(np.arange(n_groups), sizes)
    wrong = random.random(len(groups)) < np.where(sizes > 1, 0.35, 0.05)[groups]
    return ScoredRows(groups, random.random(len(groups)), 1.0 * wrong)


def _certified(draw: Draw, claim: Claim, trials: int, *names: str) -> np.ndarray:
    """Each trial's threshold, or NaN."""
    random, found = generator(*names), []
    for _ in range(trials):
        fit, held = draw(random), draw(random)
        largest = max(int(np.bincount(part.groups).max()) for part in (fit, held))
        own = Claim(**vars(claim) | {"largest_group": largest})
        found.append(risk_control.learn_then_test(fit, held, own).threshold)
    return np.array(found, dtype=float)


def thresholds(trials: int) -> Iterator[Level]:
    exact, rough = risk_control.BETTING, risk_control.T_TEST
    cases: list[tuple[str, str, float, Draw]] = [
        (risk_control.BINOMIAL, "200 items", 0.05, partial(_at_the_limit, _equal(200, 1), 0, 0.05)),
        (exact, "200 unequal groups", 0.2, partial(_at_the_limit, _lognormal(200), 0.3, 0.2)),
        (exact, "40 groups, the large ones worse", 0.2, partial(_large_groups_worse, 40)),
        (rough, "30 groups of 20", 0.2, partial(_at_the_limit, _equal(30, 20), 0.3, 0.2)),
        (
            rough,
            "30 groups of 20, correlation 0.9",
            0.05,
            partial(_at_the_limit, _equal(30, 20), 0.9, 0.05),
        ),
        (rough, "41 unequal groups", 0.2, partial(_at_the_limit, _lognormal(41), 0.3, 0.2)),
        (rough, "200 unequal groups", 0.05, partial(_at_the_limit, _lognormal(200), 0.3, 0.05)),
        (rough, "40 groups, the large ones worse", 0.2, partial(_large_groups_worse, 40)),
        (rough, "200 groups, the large ones worse", 0.2, partial(_large_groups_worse, 200)),
    ]
    for test, name, risk, draw in cases:
        found = _certified(draw, Claim(risk, _DELTA, test), trials, test, name)
        method = "`threshold --approximate`" if test == rough else "`threshold`"
        rate, scenario = (
            float(np.isfinite(found).mean()),
            f"{name}, risk at its limit of {risk:.0%}",
        )
        yield Level(method, scenario, "promise broken", rate, trials, at_most=_DELTA)


def _two_models(sizes: Sizes, steps: int, random: Random) -> ScoredRows:
    """At signal c, uniform, the cheap model errs with chance 0.1 + 0.4(1 - c); the big one 0.1.

    The excess risk at threshold t is 0.2(1 - t)^2.
    """
    groups = _groups(sizes, random)
    signal, luck, other = (ndtr(_latent(random, groups, 0.5)) for _ in range(3))
    excess = 1.0 * (luck < 0.1 + 0.4 * (1 - signal)) - (other < 0.1)
    return ScoredRows(groups, np.floor(signal * steps) / steps, excess)


def cascades(trials: int) -> Iterator[Level]:
    for name, sizes, steps, margin in (
        ("100 items", _equal(100, 1), 10**6, 0.1),
        ("1,500 items", _equal(1500, 1), 10**6, 0.02),
        ("500 items, 10 signal values", _equal(500, 1), 10, 0.049),
        ("100 groups of 10", _equal(100, 10), 10**6, 0.1),
    ):
        claim = Claim(margin, _DELTA, risk_control.BETTING, per_question=True)
        found = _certified(partial(_two_models, sizes, steps), claim, trials, "cascade", name)
        rate, scenario = float(np.mean(0.2 * (1 - found) ** 2 > margin)), f"{name}, margin {margin}"
        yield Level("`cascade`", scenario, "promise broken", rate, trials, at_most=_DELTA)
        if margin == 0.02:
            yield Level("`cascade`", scenario, "certified", np.isfinite(found).mean(), trials)


def _episodes(ends_on: bool | None, timing: str, drop: float, random: Random) -> Claims:
    """Each of 600 ends at its first outcome equal to `ends_on`."""
    shape = (600, _LONGEST_EPISODE)
    stated = random.uniform(*((0.3, 0.7) if ends_on else (0.6, 1.0)), shape)
    right = random.random(shape) < stated - drop
    is_last = np.ones(shape, bool) if ends_on is None else right == ends_on
    groups, place = np.nonzero(is_last.cumsum(axis=1) - is_last == 0)
    stated, right = stated[groups, place], 1.0 * right[groups, place]
    times = {"in turn": np.arange(len(groups)), "at once": place * shape[0] + groups}.get(timing)
    if times is None:
        times, groups = groups, np.arange(len(groups))
    order = np.argsort(times, kind="stable")
    return groups[order], times[order], stated[order], right[order]


def _unequal(drop: float, tilt: float, random: Random) -> Claims:
    """With a `tilt`, the groups of over 10 claims fare better and the others worse."""
    groups = _groups(_lognormal(600), random)
    is_large = np.bincount(groups)[groups] > 10
    stated = random.uniform(0.6, 0.8, len(groups))
    chance = stated - drop + tilt * (is_large - is_large.mean())
    right = ndtr(_latent(random, groups, 0.3)) < chance
    return groups, np.arange(len(groups)), stated, 1.0 * right


def _alarms(claims: Claims) -> bool:
    groups, times, stated, right = claims
    _, steps = sequential.steps_of(groups, times)
    caps = sequential.step_caps(groups, stated - right, steps)
    evidence = sequential.log_e_values(stated, right, steps, _TOLERANCE, caps)
    return bool(evidence.max() >= sequential.alarm_level(1, _DRIFT_DELTA))


def drifts(trials: int) -> Iterator[Level]:
    def rate(name: str, draw: Callable[[Random], Claims]) -> float:
        random = generator("drift", name)
        return float(np.mean([_alarms(draw(random)) for _ in range(trials)]))

    single, until_error = partial(_episodes, None, "in turn"), partial(_episodes, False)
    for name, draw in (
        ("600 single claims", partial(single, 0)),
        ("600 single claims, overconfident by the tolerance", partial(single, _TOLERANCE)),
        ("600 episodes that end at their first error", partial(until_error, "in turn", 0)),
        ("the same, all begun at once", partial(until_error, "at once", 0)),
        ("the same, with a time each and no group", partial(until_error, "ungrouped", 0)),
        ("600 episodes of retries until right", partial(_episodes, True, "in turn", 0)),
        ("600 unequal groups, the large ones better", partial(_unequal, 0, 0.2)),
    ):
        yield Level("`drift`", name, "false alarms", rate(name, draw), trials, at_most=_DRIFT_DELTA)
    for name, draw in (
        ("600 episodes, 0.3 overconfident", partial(until_error, "in turn", 0.3)),
        ("600 unequal groups, 0.3 overconfident", partial(_unequal, 0.3, 0)),
    ):
        yield Level("`drift`", name, "alarms", rate(name, draw), trials, at_least=0.95)


def rows(effort: float) -> Iterator[Level]:
    for kind in (thresholds, cascades, drifts):
        yield from kind(max(round(1000 * effort), 20))
