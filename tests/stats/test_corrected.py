"""The corrected bootstrap: its weights, its pseudo-row, and the intervals made from them."""

import math

import numpy as np
import pytest
from scipy import stats
from stats.definitions import EVERY_READING, Arm, make_arm, weights_of

from selpred.stats.intervals import Interval, widening
from selpred.stats.resampling import corrected, weights
from selpred.stats.resampling.bootstrap import observe, resample
from selpred.stats.resampling.corrected import Spread
from selpred.stats.resampling.tasks import PseudoRow


@pytest.mark.usefixtures("implementation")
def test_weights_are_independent_exponentials_in_32nds_and_never_zero():
    drawn = weights_of(200, exponential=True, seed=3, stop=2000)
    assert (drawn.min(), drawn.max()) == (1, 255)
    steps = np.arange(1, 255)
    seen = np.searchsorted(np.sort(drawn, axis=None), steps, side="right") / drawn.size
    np.testing.assert_allclose(seen, stats.expon.cdf((steps + 0.5) / 32), atol=0.006)
    for columns in (drawn, drawn[:200].T):
        correlations = np.corrcoef(columns.T)[np.triu_indices(200, 1)]
        assert correlations.std() == pytest.approx(len(columns) ** -0.5, rel=0.05)


@pytest.mark.usefixtures("implementation")
def test_the_exponential_draws_of_a_seed_never_change():
    assert weights_of(6, exponential=True, seed=42, stop=2).tolist() == [
        [43, 12, 10, 30, 52, 10],
        [57, 69, 1, 21, 5, 53],
    ]


@pytest.mark.usefixtures("implementation")
@pytest.mark.parametrize(
    ("losses", "n_rows", "n_groups", "levels", "pseudo"),
    [
        ("binary", 1, 1, None, PseudoRow()),
        ("binary", 700, 300, None, PseudoRow(swapped=True)),
        ("thirds", 40, 9, 4, PseudoRow(size=3)),
        ("signed", 60, 60, None, PseudoRow((-1.0, 1.0), swapped=True)),
    ],
)
def test_a_resample_is_that_of_copied_rows_with_one_more(losses, n_rows, n_groups, levels, pseudo):
    arm = make_arm(2, n_rows, n_groups, levels=levels, losses=losses, answer_rate=0.9)
    found = resample([arm.ranking(pseudo=pseudo)], n_groups, seed=5, stop=6)[0]
    drawn = weights_of(n_groups, exponential=True, seed=5, stop=6)
    copies, places = weights.draw_pseudo_row(weights.seed_key(5), 0, 6)
    ranked = np.sort(arm.signal[arm.answered])[::-1]
    for index, signal in enumerate(ranked[weights.pseudo_rank(places, len(ranked))]):
        is_wrong = (index + pseudo.swapped) % 2
        extra = (n_groups, True, signal, pseudo.losses[is_wrong], 1 - is_wrong, arm.rival.any())
        counts = np.append(drawn[index][arm.groups], int(copies[index] * pseudo.size))
        rows = Arm(*(np.append(*pair).repeat(counts) for pair in zip(arm, extra, strict=True)))
        expected = observe([rows.ranking(EVERY_READING)], n_groups + 1)[0]
        np.testing.assert_allclose(found[index], expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("groups", [2, 5.5, 40, 500.9, 501, 10_000])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_the_widening_is_students_t_with_the_weights_lost_variance(groups, level):
    z, t = stats.norm.isf((1 - level) / 2), stats.t.isf((1 - level) / 2, groups - 1)
    expected = math.sqrt((groups + 1) / (groups - 1)) * t / z
    assert widening(z, groups) == pytest.approx(expected, rel=1e-8)


def test_the_mean_of_normal_groups_gets_about_students_interval():
    values = stats.norm.ppf((np.arange(12) + 0.5) / 12)
    drawn = weights_of(12, exponential=True, seed=1, stop=20_000)
    spread = Spread.of(0.0, drawn @ values / drawn.sum(axis=1), 12)
    expected = stats.t.interval(0.95, 11, scale=stats.sem(values))
    np.testing.assert_allclose(spread.interval(0.95), expected, rtol=0.04)


def test_an_end_within_limits_is_widened_on_the_arcsine_scale():
    replicates = np.random.default_rng(0).beta(2, 30, 9999)
    low, middle, high = np.arcsin(np.sqrt(np.sort(replicates)[[249, 4999, 9749]]))
    factor = math.sqrt(9 / 7) * stats.t.ppf(0.975, 7) / stats.norm.ppf(0.975)
    expected = [math.sin(middle + factor * (end - middle)) ** 2 for end in (low, high)]
    found = Spread.of(0.05, replicates, 8).interval(0.95, corrected.UNIT)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("groups", [3, 30, 3000])
@pytest.mark.parametrize("value", [-2.5, -0.4, 1.0, 2.2])
def test_the_p_value_is_the_least_alpha_whose_interval_excludes_zero(groups, value):
    spread = Spread.of(value, value + np.random.default_rng(0).normal(size=4000), groups)
    low, high = spread.interval(1 - spread.p_value())
    assert low > 0 or high < 0
    low, high = spread.interval(1 - spread.p_value() * 0.99999)
    assert low <= 0 <= high


def test_a_p_value_is_one_for_no_difference_and_never_below_what_the_resamples_can_show():
    noise = np.random.default_rng(0).normal(size=199)
    assert Spread.of(0.0, noise + 1, 50).p_value() == 1
    assert Spread.of(40.0, noise + 40, 50).p_value() == 2 / 200


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("low", "p_value"), [(0.01, 0.06), (0.01, 1.0), (-0.01, 0.05), (0.0, 0.0)])
def test_an_interval_is_made_to_agree_with_an_exact_test(sign, low, p_value):
    given = Interval(*sorted((sign * low, sign * 0.3)))
    near, far = sorted(sign * end for end in corrected.agreeing(given, sign * 0.1, p_value, 0.95))
    assert (near > 0) == (p_value <= 0.05)
    assert near <= 0.1 < far == 0.3
