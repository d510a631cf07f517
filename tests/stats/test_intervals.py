import json

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from selpred.stats.intervals import normal_quantile, percentile_interval, simultaneous, wilson
from selpred.stats.resampling.bootstrap import observe, resample
from selpred.stats.resampling.tasks import Ranking, Reading

LEVELS = [0.5, 0.9, 0.95, 0.999]


@pytest.mark.parametrize("level", LEVELS)
def test_wilson_matches_statsmodels(level):
    assert normal_quantile(level) == pytest.approx(stats.norm.isf((1 - level) / 2), rel=1e-14)
    for successes, trials in [(0, 1), (1, 1), (3, 7), (0, 50), (50, 50), (1, 10**9)]:
        expected = proportion_confint(successes, trials, 1 - level, "wilson")
        assert wilson(successes, trials, level) == pytest.approx(expected, rel=1e-9, abs=1e-15)


def test_wilson_matches_the_recorded_values(shared):
    for case in json.loads((shared / "oracle" / "expected_stats.json").read_text())["wilson95"]:
        assert wilson(case["k"], case["n"]) == pytest.approx(case["ci"], abs=1e-12)


def test_wilson_reaches_exactly_zero_and_one():
    assert {(wilson(0, n).low, wilson(n, n).high) for n in range(1, 200)} == {(0.0, 1.0)}


def test_wilson_covers_at_its_level_on_average():
    rng = np.random.default_rng(0)
    truths = rng.random(5000)
    low, high = np.transpose([wilson(count, 30) for count in rng.binomial(30, truths)])
    assert 0.94 < np.mean((low <= truths) & (truths <= high)) < 0.965


@pytest.mark.parametrize("arguments", [(0, 0), (3, 2), (-1, 2), (1, 2, 1.0), (1, 2, 0.0)])
def test_wilson_refuses_nonsense(arguments):
    with pytest.raises(ValueError):
        wilson(*arguments)


@pytest.mark.parametrize("level", LEVELS)
def test_the_percentile_interval_matches_numpy_without_undefined_replicates(level):
    replicates = np.random.default_rng(0).normal(size=500)
    replicates[::7] = np.nan
    expected = np.nanquantile(replicates, [(1 - level) / 2, (1 + level) / 2])
    assert percentile_interval(replicates, level) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("replicates", [[], [np.nan], [0.0, 0.0], [0.3, 0.1 + 0.2, np.nan]])
def test_constant_replicates_give_no_interval(replicates):
    assert percentile_interval(np.array(replicates), 0.95) is None


def test_tiny_values_are_noise_only_beside_a_larger_scale():
    replicates = np.linspace(-1e-16, 1e-16, 50)
    assert percentile_interval(replicates, 0.95) is not None
    assert percentile_interval(replicates, 0.95, scale=0.3) is None


def test_replicates_that_seldom_vary_never_give_a_point_interval():
    assert percentile_interval(np.array([1.0] * 999 + [0.5]), 0.95) == (0.5, 1.0)


def test_simultaneous_intervals_of_independent_normals_use_sidaks_quantile():
    errors, estimates = np.array([1.0, 2.0, 0.1, 5.0]), np.array([0.0, 5.0, -0.2, 1.0])
    replicates = np.random.default_rng(0).normal(estimates, errors, (100_000, 4))
    low, high, adjusted = simultaneous(estimates, replicates, 0.95)
    np.testing.assert_allclose((high - low) / 2 / errors, normal_quantile(0.95**0.25), rtol=0.01)
    expected = 1 - (1 - 2 * stats.norm.sf(np.abs(estimates) / errors)) ** 4
    np.testing.assert_allclose(adjusted, expected, atol=0.005)


@pytest.mark.parametrize("n_resamples", [5, 19, 20, 99, 200])
@pytest.mark.parametrize("level", [0.9, 0.95])
def test_a_simultaneous_interval_excludes_zero_exactly_when_its_p_is_small(n_resamples, level):
    estimates = np.linspace(-5, 5, 801)
    noise = np.random.default_rng(1).normal(size=(n_resamples, 1))
    low, high, adjusted = simultaneous(estimates, estimates + noise, level)
    np.testing.assert_array_equal((low > 0) | (high < 0), adjusted <= 1 - level)


def test_constant_and_undefined_columns_are_nan_and_widen_no_other():
    varied = np.random.default_rng(2).normal(1, size=500)
    varied[:9] = np.nan
    replicates = np.column_stack([varied, np.ones(500), np.full(500, np.nan), 2 * varied])
    found = np.array(simultaneous(np.array([1, 1, 1, np.nan]), replicates, 0.95))
    assert np.isnan(found[:, 1:]).all()
    np.testing.assert_array_equal(found[:, :1], simultaneous(np.ones(1), varied[:, None], 0.95))
    assert np.isnan(simultaneous(np.ones(2), np.empty((0, 2)), 0.95)).all()
    assert simultaneous(np.empty(0), np.empty((5, 0)), 0.95)[0].shape == (0,)


def augrc_task(signal, wrong, group_size):
    groups = np.arange(len(signal), dtype=np.int32) // group_size
    return Ranking.of(groups, groups >= 0, signal, 1.0 * wrong, None, [Reading("augrc")])


def correlated_arms(rng, n_groups, size=8):
    """Two arms on the same items, whose difficulty is mostly their group's."""
    difficulty = np.repeat(rng.normal(size=n_groups), size) + rng.normal(0, 0.5, n_groups * size)
    tasks = []
    for bar, blur in [(0.3, 1.5), (0.5, 0.7)]:
        wrong = difficulty + rng.normal(0, 0.5, len(difficulty)) > bar
        misjudged = np.repeat(rng.normal(0, blur, n_groups), size)
        tasks.append(augrc_task(misjudged - difficulty, wrong, size))
    return tasks


@pytest.mark.simulation
def test_intervals_of_a_paired_augrc_difference_cover_with_correlated_groups(native):
    rng = np.random.default_rng(0)
    baseline, candidate = observe(correlated_arms(rng, 200_000), 200_000)
    truth, covered = candidate[0] - baseline[0], 0
    for trial in range(1500):
        baseline, candidate = resample(correlated_arms(rng, 100), 100, seed=trial, stop=1000)
        low, high = percentile_interval((candidate - baseline)[:, 0], 0.95)
        covered += low <= truth <= high
    assert 0.92 <= covered / 1500 <= 0.97


@pytest.mark.simulation
def test_thirteen_noise_signals_seldom_yield_a_winner(native):
    rng, winners = np.random.default_rng(0), 0
    for trial in range(600):
        wrong = rng.random(320) < np.repeat(rng.beta(2, 4, 40), 8)
        tasks = [augrc_task(s, wrong, 8) for s in [np.zeros(320), *rng.random((13, 320))]]
        points = np.hstack(observe(tasks, 40))
        drawn = np.hstack(resample(tasks, 40, seed=trial, stop=500))
        _, high, _ = simultaneous(points[1:] - points[0], drawn[:, 1:] - drawn[:, :1], 0.95)
        winners += (high < 0).any()
    assert 0 < winners / 600 <= 0.05
