import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from selpred.stats.forecasts import forecast_scores
from selpred.stats.forecasts.forecast_scores import ensemble_scores, gaussian_scores

SEEDS = st.integers(0, 2**32)


def scored(ensembles, outcome):
    return ensemble_scores(np.concatenate(ensembles), np.array(list(map(len, ensembles))), outcome)


@given(SEEDS)
def test_gaussian_scores_are_those_of_scoringrules_and_scipy(seed):
    random = np.random.default_rng(seed)
    mean, outcome = random.normal(size=(2, 50))
    sd = random.lognormal(size=50)
    found = gaussian_scores(mean, sd, outcome)
    assert found.crps == pytest.approx(scoringrules.crps_normal(outcome, mean, sd, backend="numpy"))
    assert found.nll == pytest.approx(-stats.norm.logpdf(outcome, mean, sd), rel=1e-12)
    assert found.pit == pytest.approx(stats.norm.cdf(outcome, mean, sd), abs=1e-12)
    ends = forecast_scores.gaussian_central_interval(mean, sd, 0.5)
    np.testing.assert_allclose(ends, stats.norm.interval(0.5, mean, sd), atol=1e-12)


@given(SEEDS, st.booleans())
def test_ragged_ensembles_score_as_scoringrules_and_numpy_score_each_alone(seed, tied):
    random = np.random.default_rng(seed)
    digits = 0 if tied else 9
    ensembles = [random.normal(0, 2, size).round(digits) for size in random.integers(2, 9, 20)]
    outcome = random.normal(0, 2, 20).round(digits)
    found = scored(ensembles, outcome)
    sizes = np.array(list(map(len, ensembles)))
    halves = forecast_scores.ensemble_central_interval(found.draws, sizes, 0.5)
    for i, (draws, y) in enumerate(zip(ensembles, outcome, strict=True)):
        sd = draws.std(ddof=1)
        expected = [
            draws.mean(),
            sd,
            scoringrules.crps_ensemble(y, draws, estimator="nrg", backend="numpy"),
            scoringrules.crps_ensemble(y, draws, estimator="fair", backend="numpy"),
            -stats.norm.logpdf(y, draws.mean(), sd) if sd else np.nan,
            (draws <= y).mean(),
            *np.quantile(draws, [0.05, 0.95, 0.25, 0.75]),
        ]
        ours = [column[i] for column in (*found.scores, *halves)]
        np.testing.assert_allclose(ours, expected, rtol=1e-11, atol=1e-11)
        assert (found.n_below[i], found.n_equal[i]) == ((draws < y).sum(), (draws == y).sum())


def test_a_record_has_the_same_bits_wherever_it_stands(monkeypatch):
    random = np.random.default_rng(0)
    ensembles = [random.normal(size=size) for size in random.choice([37, 101], 3000)]
    outcome, order = random.normal(size=3000), random.permutation(3000)
    first = np.array(scored(ensembles, outcome).scores)
    monkeypatch.setattr(forecast_scores, "_DRAWS_PER_THREAD", 1000)
    monkeypatch.setattr(forecast_scores, "_BLOCK_DRAWS", 500)
    moved = scored([ensembles[i][::-1] for i in order], outcome[order]).scores
    np.testing.assert_array_equal(first[:, order], moved)


def test_a_large_offset_costs_no_precision():
    draws = np.array([0.0, 1.0, 3.0, 4.5])
    near, far = (scored([draws + shift], np.array([2.0 + shift])).scores for shift in (0, 1e15))
    assert (far.crps, far.sd) == (near.crps, near.sd)


def test_a_point_forecast_scores_its_absolute_error_and_has_no_nll():
    outcome = np.array([0.1, 2.1, -1.9])
    identical = scored([np.full(7, 0.1)] * 3, outcome).scores
    for found in (identical, gaussian_scores(np.full(3, 0.1), np.zeros(3), outcome)):
        assert found.crps == pytest.approx([0, 2, 2])
        assert (found.sd.tolist(), found.pit.tolist()) == ([0, 0, 0], [1, 1, 0])
        assert np.isnan(found.nll).all()


def test_an_end_that_falls_on_a_draw_is_that_draw():
    found = scored([np.arange(21.0) / 10], np.zeros(1)).scores
    assert (found.low[0], found.high[0]) == (0.1, 1.9)
