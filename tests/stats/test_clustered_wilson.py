"""The one interval for a proportion of grouped rows, which judge, gaps and drift share."""

import numpy as np
import pytest
from scipy.special import ndtri

from selpred.stats import segments
from selpred.stats.clustered import Design, proportion

TRIALS = 1500


def simulated(n_groups, size, error_rate, correlation, trials=TRIALS):
    """Probit rows as (correct, group, trial). Without a size, sizes are lognormal."""
    random, count = np.random.default_rng(0), trials * n_groups
    sizes = size or np.ceil(random.lognormal(1, 1.5, count)).clip(1, 300).astype(int)
    groups = np.repeat(np.arange(count), sizes)
    latent = np.sqrt(correlation) * random.standard_normal(count)[groups]
    latent += np.sqrt(1 - correlation) * random.standard_normal(len(groups))
    return 1.0 * (latent < ndtri(1 - error_rate)), groups, groups // n_groups


@pytest.mark.parametrize("size", [1, 6, None])
def test_one_cohort_and_many_get_the_same_interval(size):
    correct, groups, trials = simulated(9, size, 0.1, 0.5, trials=40)
    found = np.transpose(segments.share_bounds(segments.means(correct, groups, trials, 40), 0.9))
    for trial, ends in enumerate(found):
        rows = trials == trial
        design = Design(groups[rows], np.ones(rows.sum()))
        assert proportion(correct[rows], design, 0.9).interval == pytest.approx(ends, abs=1e-12)


@pytest.mark.parametrize("correlation", [0.3, 0.7, 1.0])
@pytest.mark.parametrize("error_rate", [0.02, 0.1, 0.25])
@pytest.mark.parametrize(("n_groups", "size"), [(5, 20), (10, 20), (41, 8), (8, None)])
def test_it_covers_with_few_errors_and_few_groups(n_groups, size, error_rate, correlation):
    shares = segments.means(*simulated(n_groups, size, error_rate, correlation), TRIALS)
    low, high = segments.share_bounds(shares, 0.95)
    assert ((low <= 1 - error_rate) & (high >= 1 - error_rate)).mean() >= 0.93
