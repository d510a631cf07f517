"""The diagnostics of calibration: their values, and their error rates by simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from selpred.stats.clustered import Design
from selpred.stats.forecasts import pit
from selpred.stats.paired import holm


@given(st.lists(st.floats(0, 1), min_size=1, max_size=60))
def test_the_diagnostics_follow_their_definitions(values):
    n, ordered, total = len(values), sorted(values), 0.0
    for index in range(n_bins := min(10, n)):
        start, end = index * n // n_bins, (index + 1) * n // n_bins
        mean, size = sum(ordered[start:end]) / (end - start), end - start
        gap = abs(mean - (start + end) / (2 * n)) - (mean * (1 - mean) / size) ** 0.5
        total += size / n * max(0, gap)
    assert pit.adaptive_ece(np.array(values)) == pytest.approx(total, abs=1e-7)
    distance = stats.kstest(values, "uniform", method="asymp").statistic
    assert pit.ks_distance(np.array(values)) == pytest.approx(distance)


def test_the_seeded_pit_of_perfect_counts_is_uniform_despite_ties():
    random = np.random.default_rng(0)
    draws, outcome = random.poisson(1, (20_000, 5)), random.poisson(1, (20_000, 1))
    below, equal = (draws < outcome).sum(1), (draws == outcome).sum(1)
    assert pit.ks_distance(pit.seeded_pit(below, equal, 5, random.random(20_000))) < 0.01
    assert pit.ks_distance((below + equal) / 5) > 0.2


@pytest.mark.parametrize(("size", "alike"), [(1, 0), (6, 0.9), (6, 0)])
def test_the_ks_interval_covers_the_true_distance(size, alike):
    random = np.random.default_rng(size)
    groups = np.repeat(np.arange(50), random.integers(1, 2 * size, 50))
    effective = Design(groups, np.ones(len(groups))).effective_groups
    for power, truth in ((1, 0), (2, 0.25)):
        hits = []
        for _ in range(600):
            own, common = random.random(len(groups)), random.random(50)[groups]
            pits = np.where(random.random(len(groups)) < alike, common, own) ** power
            low, high = pit.ks_interval(pit.ks_distance(pits), effective, 0.95)
            hits.append(low <= truth <= high)
        assert np.mean(hits) >= 0.94


@pytest.mark.parametrize("size", [2, 4, 20])
def test_attainable_coverage_is_that_of_a_perfect_ensemble(size):
    values = np.random.default_rng(size).random((40_000, size + 1))
    low, high = np.quantile(values[:, 1:], [0.05, 0.95], axis=1)
    covered = ((low <= values[:, 0]) & (values[:, 0] <= high)).mean()
    assert pit.attainable_coverage(np.array([size]), 0.9)[0] == pytest.approx(covered, abs=0.01)


def alarms(coverage, n_groups, size, trials=400):
    """How often any of five cohorts is flagged, when a group's rows mostly miss together."""
    random = np.random.default_rng([n_groups, size])
    groups = np.repeat(np.arange(n_groups), size)
    design, expected = Design(groups, np.ones(len(groups))), np.full(len(groups), 0.9)

    def p_value():
        own, common = random.random(len(groups)), random.random(n_groups)[groups]
        covered = np.where(random.random(len(groups)) < 0.8, common, own) < coverage
        return pit.shortfall_p_value(covered.astype(float), expected, design)

    return np.mean([holm([p_value() for _ in range(5)]).min() <= 0.05 for _ in range(trials)])


@pytest.mark.parametrize(("n_groups", "size"), [(100, 1), (30, 10), (3, 50)])
def test_calibrated_cohorts_are_rarely_called_under_covered(n_groups, size):
    assert alarms(0.9, n_groups, size) <= 0.06


def test_a_real_shortfall_is_found_despite_groups():
    assert alarms(0.65, 30, 10, trials=100) > 0.9
