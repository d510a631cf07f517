"""The statistics behind gaps, slices and drift: against oracles, and by seeded simulation."""

import json

import numpy as np
import pytest
from scipy import stats

from selpred.stats import segments, slicing
from selpred.stats.decisions import sequential
from selpred.stats.paired import holm

OVER, UNDER, LOST = range(3)


def first_alarms(confidence, correct, classes=1):
    """For each test, the claim at which it first fires, or infinity."""
    evidence = sequential.log_e_values(confidence, 1.0 * correct, np.arange(len(correct)), 0.05)
    over = evidence >= sequential.alarm_level(classes, 0.05)
    return np.where(over.any(axis=1), over.argmax(axis=1) + 1, np.inf)


def test_e_values_follow_their_recurrence():
    random = np.random.default_rng(0)
    confidence, correct, tol = random.random(300), 1.0 * (random.random(300) < 0.7), 0.05
    wealth, expected = np.zeros((3, 5)), []
    for t, (c, y) in enumerate(zip(confidence, correct, strict=True), start=1):
        base = (1 + correct[: t - 1].sum()) / (t + 1)
        bias = (confidence - correct)[: t - 1].sum() / (t + 1)
        skill = (np.clip(c - bias, 0, 1) - y) ** 2 - (base - y) ** 2 - tol**2
        scaled = [(c - y - tol) / (1 + tol), (y - c - tol) / (1 + tol), skill / (1 + tol**2)]
        wealth = (wealth + 1 / (t * (t + 1))) * (1 + np.outer(scaled, [0.05, 0.1, 0.2, 0.4, 0.8]))
        expected.append(wealth.mean(axis=1) + 1 / (t + 1))
    found = sequential.log_e_values(confidence, correct, np.arange(300), tol)
    np.testing.assert_allclose(np.exp(found.T), expected, rtol=1e-10)


def test_e_values_match_the_stated_vector(shared):
    stated = json.loads((shared / "oracle/expected_stats.json").read_text())
    stated = stated["drift_overconfidence_formula_only"]
    confidence, correct = np.full(200, 0.9), np.tile([1.0, 1, 0, 1, 0], 40)
    found = np.exp(sequential.log_e_values(confidence, correct, np.arange(200), 0.05)[OVER])
    for t, value in stated["e_at"].items():
        assert found[int(t) - 1] == pytest.approx(value, rel=1e-9)
    assert first_alarms(confidence, correct)[OVER] == stated["first_t_at_or_above_60"]


def test_overwhelming_evidence_does_not_overflow():
    evidence = sequential.log_e_values(np.ones(50_000), np.zeros(50_000), np.arange(50_000), 0.05)
    assert np.isfinite(evidence).all()


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("low", "high", "bias"), [(0.5, 1, 0), (0.9, 0.9, 0), (0.5, 0.5, 0), (0, 1, 0), (0.5, 1, 0.05)]
)
def test_calibrated_streams_checked_after_every_claim_rarely_alarm(low, high, bias):
    random = np.random.default_rng(1)
    streams = random.uniform(low, high, (200, 3000))
    alarms = [first_alarms(c, random.random(3000) < c - bias).min() for c in streams]
    assert np.isfinite(alarms).mean() <= 0.05


@pytest.mark.simulation
def test_correlated_claims_of_one_step_raise_no_false_alarms():
    random, steps = np.random.default_rng(2), np.repeat(np.arange(200), 10)
    largest = [
        sequential.log_e_values(c[steps], 1.0 * (random.random(200) < c)[steps], steps, 0.05).max()
        for c in random.uniform(0.5, 1, (200, 200))
    ]
    assert np.mean(np.array(largest) >= sequential.alarm_level(1, 0.05)) <= 0.05


@pytest.mark.parametrize("classes", [1, 4])
def test_a_drop_at_claim_1000_is_caught_within_a_median_of_150(classes):
    random, drop = np.random.default_rng(3), 0.3 * (np.arange(1500) >= 1000)
    streams = random.uniform(0.6, 1, (300, 1500))
    alarms = [first_alarms(c, random.random(1500) < c - drop, classes).min() for c in streams]
    assert 1000 < np.median(alarms) <= 1150


@pytest.mark.parametrize("spread", [0, 0.1])
@pytest.mark.parametrize(("stated", "right", "test"), [(0.9, 0.6, OVER), (0.6, 0.9, UNDER)])
def test_plain_bias_is_a_drift_and_no_lost_correlation(stated, right, test, spread):
    random = np.random.default_rng(4)
    offsets = random.uniform(-spread, spread, (100, 2000))
    alarms = np.array([first_alarms(stated + d, random.random(2000) < right + d) for d in offsets])
    assert np.isfinite(alarms[:, test]).all()
    assert np.isfinite(alarms[:, LOST]).mean() <= 0.02


def test_shuffled_confidence_with_the_same_mean_is_lost_correlation():
    random = np.random.default_rng(5)
    streams = random.uniform(0.3, 1, (100, 2000))
    alarms = [first_alarms(random.permutation(c), random.random(2000) < c) for c in streams]
    assert np.isfinite(alarms).mean(axis=0) == pytest.approx([0, 0, 1], abs=0.02)


def test_auroc_by_segment_matches_scikit_learn():
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(6)
    signal, parts = random.random(600).round(1), random.integers(0, 3, 600)
    correct = 1.0 * (random.random(600) < signal)
    expected = [roc_auc_score(correct[parts == k], signal[parts == k]) for k in range(3)]
    np.testing.assert_allclose(segments.auroc(signal, correct, parts, 4), [*expected, np.nan])


def test_the_variance_of_a_mean_matches_statsmodels():
    import statsmodels.api as sm

    random = np.random.default_rng(7)
    values, groups = random.random(200), random.integers(0, 30, 200)
    fit = sm.OLS(values, np.ones(200)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    found = segments.means(values, groups, np.zeros(200, int), 1)
    assert found.variance[0] == pytest.approx(fit.bse[0] ** 2)


@pytest.mark.simulation
@pytest.mark.parametrize("n_groups", [6, 40])
@pytest.mark.parametrize("shape", [(0.8, 0.2), (8, 2)])
def test_bounds_cover_where_groups_repeat(n_groups, shape):
    random, trials = np.random.default_rng(8), 1000
    groups = np.repeat(np.arange(trials * n_groups), random.integers(1, 12, trials * n_groups))
    correct = 1.0 * (random.random(len(groups)) < random.beta(*shape, trials * n_groups)[groups])
    shares = segments.means(correct, groups, groups // n_groups, trials)
    low, high = segments.share_bounds(shares, 0.95)
    assert ((low <= 0.8) & (high >= 0.8)).mean() >= 0.93


def test_a_slice_of_independent_binary_rows_gets_fishers_test():
    values = np.array([1.0] * 8 + [0.0] * 4 + [1.0] * 20 + [0.0] * 68)
    found = slicing.higher_than_rest(values, np.arange(100) < 12, np.arange(100))
    assert found.p_value == pytest.approx(stats.fisher_exact([[8, 4], [20, 68]], "greater").pvalue)


def confirmed(tags, loss, groups):
    first, second = groups % 2 == 0, groups % 2 == 1
    (finds,) = slicing.search([t[first] for t in tags], [loss[first]], groups[first], 10).finds
    held_out = [t[second] for t in tags]
    tests = [
        slicing.higher_than_rest(loss[second], slicing.members(held_out, found), groups[second])
        for found in finds
    ]
    adjusted = holm([test.p_value for test in tests])
    return [found for found, p in zip(finds, adjusted, strict=True) if p <= 0.05]


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("per_group", "risk", "kind"),
    [(1, 0.2, "binary"), (1, 0.03, "graded"), (1, 0.9, "graded"), (8, 0.2, "binary")],
)
def test_slices_of_pure_noise_are_not_confirmed(per_group, risk, kind):
    random, groups = np.random.default_rng(9), np.arange(1600) // per_group
    false_finds = 0
    for _ in range(300):
        tags = [random.integers(0, width, 1600)[groups] for width in (2, 4, 6, 12)]
        chance = random.beta(risk, 1 - risk, 1600)[groups]
        loss = 1.0 * (random.random(1600) < chance)
        if kind == "graded":
            loss += random.normal(0, 0.05, 1600)
        false_finds += bool(confirmed(tags, loss, groups))
    assert false_finds <= 0.05 * 300


@pytest.mark.parametrize("per_group", [1, 4])
def test_a_planted_pair_of_tags_is_found(per_group):
    random, groups = np.random.default_rng(10), np.arange(4000) // per_group
    found = 0
    for _ in range(50):
        tags = [random.integers(0, width, 4000)[groups] for width in (3, 4, 6, 12)]
        loss = 1.0 * (random.random(4000) < 0.15 + 0.3 * ((tags[0] == 1) & (tags[1] == 2)))
        found += confirmed(tags, loss, groups)[:1] == [((0, 1), (1, 2))]
    assert found >= 48
