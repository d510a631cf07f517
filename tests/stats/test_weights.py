import numpy as np
import pytest
from scipy import stats
from stats.definitions import weights_of

from selpred.stats.resampling.weights import draw, poisson_steps, seed_key

pytestmark = pytest.mark.usefixtures("implementation")

# The tests are seeded, so this only says how surprising a failure would be.
RARE = 1e-4


def assert_standard_normal(scores):
    assert stats.kstest(scores, "norm").pvalue > RARE
    assert np.abs(scores).max() < stats.norm.isf(RARE / len(scores))


@pytest.mark.parametrize("n_groups", [1, 2, 9, 10, 40, 129, 1000])
def test_every_resample_draws_as_many_groups_as_there_are(n_groups):
    # Enough resamples that some Poisson totals overshoot.
    weights = weights_of(n_groups, seed=1, stop=5000)
    assert (weights.sum(axis=1) == n_groups).all()
    np.testing.assert_array_equal(weights, draw(seed_key(1), n_groups, 0, 5000))


def test_the_draws_of_a_seed_never_change():
    assert weights_of(12, seed=42, stop=2).tolist() == [
        [2, 2, 3, 2, 0, 1, 1, 1, 0, 0, 0, 0],
        [1, 0, 2, 0, 3, 1, 2, 1, 0, 1, 0, 1],
    ]


def test_three_groups_follow_the_multinomial_law():
    outcomes, counts = np.unique(weights_of(3, seed=2, stop=50_000), axis=0, return_counts=True)
    expected = stats.multinomial.pmf(outcomes, 3, [1 / 3] * 3) * 50_000
    assert stats.chisquare(counts, expected).pvalue > RARE


@pytest.mark.parametrize("n_groups", [12, 40, 3000])
def test_a_weight_is_binomial_into_the_tail(n_groups):
    weights = weights_of(n_groups, seed=3, stop=3_000_000 // n_groups)
    law = stats.binom(n_groups, 1 / n_groups)
    expected = np.append(law.pmf(np.arange(7)), law.sf(6)) * weights.size
    counts = np.bincount(np.minimum(weights, 7).ravel())
    assert stats.chisquare(counts, expected).pvalue > RARE


def test_no_group_is_favoured_and_no_pair_moves_together():
    weights = weights_of(128, seed=4, stop=20_000) - 1.0
    assert_standard_normal(weights.mean(axis=0) * np.sqrt(20_000 * 128 / 127))
    correlations = np.corrcoef(weights.T)[np.triu_indices(128, 1)]
    assert_standard_normal((correlations + 1 / 127) * np.sqrt(20_000))


def test_resamples_are_independent_across_indices_and_seeds():
    seeds = [0, 1, 2, 2**32, 2**64, 2**64 + 1, 10**40]
    weights = [weights_of(10_000, seed=seed, stop=20) for seed in seeds]
    weights.append(weights_of(10_000, seed=0, start=2**32, stop=2**32 + 20))
    correlations = np.corrcoef(np.vstack(weights))
    assert_standard_normal(correlations[np.triu_indices(len(correlations), 1)] * 100)


def test_a_regular_subset_of_groups_varies_as_it_should():
    weights, index = weights_of(2048, seed=5, stop=2000), np.arange(2048)
    for bit in range(11):
        scores = (weights[:, index >> bit & 1 == 1].sum(axis=1) - 1024) / np.sqrt(512)
        assert RARE < stats.chi2.cdf(scores @ scores, 2000) < 1 - RARE


@pytest.mark.parametrize("n_groups", [10, 1000, 10**9])
def test_the_steps_are_the_poisson_distribution_to_32_bits(n_groups):
    shares = (np.array([*poisson_steps(n_groups), 2**32 - 1]) + 1) / 2**32
    expected = stats.poisson.cdf(np.arange(len(shares)), 1 - 3 / n_groups**0.5)
    np.testing.assert_allclose(shares, expected, atol=2**-32, rtol=0)
