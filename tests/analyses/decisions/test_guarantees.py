"""The tests behind `threshold`, against their definitions and against a known true risk."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.levels import guarantees
from selpred.stats.decisions import risk_control
from selpred.stats.decisions.risk_control import Claim, ScoredRows, ThresholdTotals

TRIALS = 400


def draw(random, groups, size=1, *, shared=0.0, partial=False, ties=False, abstain=0.0):
    """Uniform confidence c with mean loss 0.6 - 0.55c. Group sizes run up to `size`.

    With chance `shared`, a row takes its group's confidence and luck, which keeps the margins.
    """
    group = np.repeat(np.arange(groups), random.integers(1, size + 1, groups))
    copies = random.random(len(group)) < shared
    confidence, luck = np.where(
        copies, random.random((2, groups))[:, group], random.random((2, len(group)))
    )
    mean = 0.6 - 0.55 * confidence
    loss = np.where(luck < mean, 1.0, 0.0)
    if partial:
        loss = (loss + mean) / 2
    signal = np.floor(confidence * 10) / 10 if ties else confidence
    return ScoredRows(group, np.where(random.random(len(group)) < abstain, -np.inf, signal), loss)


def true_risk(threshold):
    return 0.6 - 0.55 * (1 + threshold) / 2


def thresholds(claim, groups, trials=TRIALS, **kind):
    random = np.random.default_rng(1)
    found = [
        risk_control.learn_then_test(
            draw(random, groups * 3 // 4, **kind), draw(random, groups, **kind), claim
        )
        for _ in range(trials)
    ]
    return np.array([np.nan if one.threshold is None else one.threshold for one in found])


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("test", "groups", "kind"),
    [
        (risk_control.BINOMIAL, 200, {}),
        (risk_control.BINOMIAL, 2400, {"ties": True, "abstain": 0.3}),
        (risk_control.HOEFFDING_BENTKUS, 1000, {"partial": True}),
        (risk_control.BETTING, 600, {"size": 8, "shared": 0.95}),
        (
            risk_control.BETTING,
            600,
            {"size": 8, "shared": 0.5, "partial": True, "ties": True, "abstain": 0.2},
        ),
    ],
)
def test_a_finite_sample_guarantee_breaks_in_at_most_delta_of_trials(test, groups, kind):
    found = thresholds(Claim(0.2, 0.1, test, kind.get("size", 1)), groups, **kind)
    assert np.mean(true_risk(found) > 0.2) <= 0.1
    assert np.isfinite(found).mean() > 0.3


@pytest.mark.simulation
def test_taking_correlated_rows_as_independent_would_break_it():
    found = thresholds(Claim(0.2, 0.1, risk_control.BINOMIAL), 600, size=8, shared=0.95)
    assert np.mean(true_risk(found) > 0.2) > 0.15


@pytest.mark.simulation
def test_the_approximate_test_holds_its_level_and_is_more_powerful():
    kind = {"size": 8, "shared": 0.95}
    rough, exact = (
        thresholds(Claim(0.2, 0.1, t, 8), 150, **kind)
        for t in (risk_control.T_TEST, risk_control.BETTING)
    )
    assert np.mean(true_risk(rough) > 0.2) <= 0.1
    assert np.isfinite(rough).mean() > np.isfinite(exact).mean() + 0.2


@pytest.mark.simulation
@pytest.mark.parametrize("kind", [{}, {"size": 8, "shared": 0.9, "ties": True, "abstain": 0.2}])
def test_the_expected_generalized_risk_is_within_alpha_and_near_it(kind):
    random, risks = np.random.default_rng(2), []
    for _ in range(2000):
        found = risk_control.conformal(
            draw(random, 150, **kind), 0.1, kind.get("size", 1)
        ).threshold
        covered = 0 if found is None else (1 - found) * (1 - kind.get("abstain", 0))
        risks.append(covered and covered * true_risk(found))
    assert 0.06 < np.mean(risks) <= 0.1


def test_conformal_takes_the_smallest_threshold_that_meets_its_bound():
    part = draw(np.random.default_rng(3), 80, size=4, partial=True, abstain=0.2)
    fine = [
        value
        for value in part.signal[np.isfinite(part.signal)]
        if part.loss[part.signal >= value].sum() + 4 * 0.9 <= 0.1 * len(part.loss)
    ]
    assert risk_control.conformal(part, 0.1, 4).threshold == min(fine)


def test_p_values_match_their_definitions():
    part = draw(np.random.default_rng(4), 300, size=5, shared=0.5, ties=True, abstain=0.1)
    grid = risk_control.quantile_grid(part.signal)
    found = {
        test: risk_control.p_values(
            ThresholdTotals.of(part, grid, claim := Claim(0.3, 0.1, test, 5)), claim
        )
        for test in (risk_control.BINOMIAL, risk_control.BETTING, risk_control.T_TEST)
    }
    for step, threshold in enumerate(grid):
        accepted = part.signal >= threshold
        z = np.bincount(part.groups, accepted * (part.loss - 0.3)) / 5
        k = np.bincount(part.groups, accepted)
        with_a_bad_group = np.append(z, 0.7 * (k @ k) / k.sum() / 5)
        bets = [0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95]
        expected = {
            risk_control.BINOMIAL: stats.binom.cdf(part.loss[accepted].sum(), accepted.sum(), 0.3),
            risk_control.BETTING: min(1, 1 / np.mean([np.prod(1 - b * z / 0.7) for b in bets])),
            risk_control.T_TEST: stats.ttest_1samp(with_a_bad_group, 0, alternative="less").pvalue,
        }
        for test, value in expected.items():
            assert found[test][step] == pytest.approx(value, rel=1e-8)


def test_p_values_match_mapie_and_the_published_bet(shared):
    oracle = json.loads((shared / "oracle/expected_stats.json").read_text())

    def p_value(loss, claim):
        part = ScoredRows(np.arange(len(loss)), np.ones(len(loss)), loss)
        return risk_control.p_values(ThresholdTotals.of(part, np.ones(1), claim), claim)[0]

    for case in oracle["hoeffding_bentkus"]:
        claim = Claim(case["alpha"], 0.1, risk_control.HOEFFDING_BENTKUS)
        assert p_value(np.full(case["n"], case["mean"]), claim) == pytest.approx(
            case["p"], rel=1e-9
        )
    loss = np.tile([-0.2, -0.1, 0, 0.05], 30) + 0.2
    expected = oracle["cluster_bet_formula_only"]["p"]
    assert p_value(loss, Claim(0.2, 0.1, risk_control.BETTING)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "test",
    [
        risk_control.BINOMIAL,
        risk_control.HOEFFDING_BENTKUS,
        risk_control.BETTING,
        risk_control.T_TEST,
    ],
)
def test_the_fewest_groups_pass_without_an_error_and_one_fewer_do_not(test):
    claim = Claim(0.05, 0.05, test)

    def certified(size):
        part = ScoredRows(np.arange(size), np.ones(size), np.zeros(size))
        return risk_control.learn_then_test(part, part, claim).threshold is not None

    fewest = risk_control.fewest_groups(claim)
    assert certified(fewest) and not certified(fewest - 1)


@pytest.mark.simulation
def test_the_groups_said_to_be_needed_usually_do():
    random, claim, outcomes = np.random.default_rng(5), Claim(0.15, 0.1, risk_control.BINOMIAL), []
    for _ in range(300):
        fit, held = draw(random, 90), draw(random, 120)
        seen = fit.joined(ScoredRows(held.groups + 90, held.signal, held.loss))
        if risk_control.learn_then_test(fit, held, claim).threshold is None and (
            needed := risk_control.groups_needed(seen, 120, claim)
        ):
            again = draw(random, math.ceil(needed * 0.75)), draw(random, needed)
            outcomes.append(risk_control.learn_then_test(*again, claim).threshold is not None)
    assert len(outcomes) > 50 and np.mean(outcomes) > 0.5


def test_a_cascades_p_value_matches_its_definition():
    random = np.random.default_rng(6)
    part = draw(random, 300, size=5, shared=0.5, ties=True, abstain=0.1)
    excess = part.loss - (random.random(len(part.loss)) < 0.2)
    part, grid = ScoredRows(part.groups, part.signal, excess), np.arange(9, -1, -1) / 10
    claim = Claim(0.05, 0.1, risk_control.BETTING, 5, per_question=True)
    found = risk_control.p_values(ThresholdTotals.of(part, grid, claim), claim)
    for threshold, p_value in zip(grid, found, strict=True):
        z = np.bincount(part.groups, (part.signal >= threshold) * excess - 0.05) / 5
        wealth = [np.prod(1 - b * z / 0.95) for b in (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)]
        assert p_value == pytest.approx(min(1, 1 / np.mean(wealth)), rel=1e-8)
    assert found.min() < 0.01 and found.max() == 1


@pytest.mark.simulation
@pytest.mark.parametrize("kind", [guarantees.thresholds, guarantees.cascades, guarantees.drifts])
def test_the_measured_levels_hold(kind):
    levels = list(kind(100))
    assert [level for level in levels if not level.holds(2)] == []
    assert all(level.rate > 0.5 for level in levels if level.event == "certified")
