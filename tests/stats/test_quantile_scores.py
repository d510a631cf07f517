import numpy as np
import pytest
import scoringrules

from selpred.stats.forecasts.quantile_scores import central_interval, weighted_interval_score

HUB = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


def forecasts(levels, n=200):
    """Whole numbers, so that quantiles tie with each other and with outcomes."""
    random = np.random.default_rng(0)
    quantiles = np.sort(random.integers(0, 30, (n, len(levels)))).astype(float)
    outcome = random.integers(-5, 35, n).astype(float)
    flat = np.tile(levels, n), quantiles.ravel(), np.full(n, len(levels))
    return quantiles, outcome, weighted_interval_score(*flat, outcome)


@pytest.mark.parametrize("levels", [HUB, [0.1, 0.9], [0.5], [0.9], [0.2, 0.5, 0.6, 0.99]])
def test_wis_is_twice_the_mean_quantile_score_and_its_parts_add_up(levels):
    quantiles, outcome, found = forecasts(np.array(levels))
    theirs = [
        scoringrules.quantile_score(outcome, quantiles[:, n], level, backend="numpy")
        for n, level in enumerate(levels)
    ]
    assert found.wis == pytest.approx(2 * np.mean(theirs, axis=0))
    assert sum(found[1:]) == pytest.approx(found.wis)
    assert np.min(found) >= 0


def test_the_parts_are_those_of_the_interval_form():
    quantiles, y, found = forecasts(HUB)
    low, median, high = quantiles[:, :11], quantiles[:, 11], quantiles[:, :11:-1]
    over = (median - y).clip(0) / 2 + (low - y[:, None]).clip(0).sum(1)
    under = (y - median).clip(0) / 2 + (y[:, None] - high).clip(0).sum(1)
    assert found.wis_dispersion == pytest.approx((HUB[:11] * (high - low)).sum(1) / 11.5)
    assert found.wis_overprediction == pytest.approx(over / 11.5)
    assert found.wis_underprediction == pytest.approx(under / 11.5)


def test_what_was_not_supplied_is_nan():
    given = np.array([0.05, 0.5, 0.95, 0.05, 0.5]), np.arange(5.0), np.array([3, 0, 2])
    np.testing.assert_equal(
        central_interval(0.9, *given), [[0, np.nan, np.nan], [2, np.nan, np.nan]]
    )
    found = weighted_interval_score(*given, np.array([np.nan, 1, 1]))
    assert np.isnan(found).tolist() == [[True, True, False]] * 4
