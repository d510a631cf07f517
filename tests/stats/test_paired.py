import json
import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as peer_mcnemar
from statsmodels.stats.multitest import multipletests

from selpred.stats.paired import benjamini_hochberg, bootstrap_p_value, holm, mcnemar, pairs_needed


def test_the_bootstrap_p_value_counts_ties_on_both_sides_and_drops_nan():
    assert bootstrap_p_value(np.array([-1.0, 0.0, np.nan, *[1.0] * 17])) == 2 * 3 / 20
    assert bootstrap_p_value(np.array([1.0, 0.0, np.nan, *[-1.0] * 17])) == 2 * 3 / 20
    assert bootstrap_p_value(np.zeros(50)) == 1
    assert math.isnan(bootstrap_p_value(np.array([np.nan])))


def test_rounding_noise_is_no_evidence_of_a_difference():
    assert bootstrap_p_value(np.full(999, 0.1 + 0.2 - 0.3), scale=0.3) == 1


def test_mcnemar_matches_statsmodels():
    for lost in [0, 1, 2, 10, 49, 50, 99, 100, 101, 150, 400]:
        for gained in [0, 1, 3, 50, 100, 102, 199, 200, 201, 450]:
            expected = peer_mcnemar([[0, lost], [gained, 0]], exact=True).pvalue
            assert mcnemar(lost, gained) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize("lead", [2, 1000, 6000, 50_000, 10**7])
def test_mcnemar_stays_exact_for_millions_of_pairs(lead):
    expected = 2 * stats.binom.cdf(5_000_000, 10_000_000 + lead, 0.5)
    assert mcnemar(5_000_000, 5_000_000 + lead) == pytest.approx(expected, rel=1e-9, abs=0)


def test_mcnemar_matches_the_recorded_values(shared):
    cases = json.loads((shared / "oracle" / "expected_stats.json").read_text())["mcnemar_exact"]
    for case in cases:
        assert mcnemar(case["b"], case["c"]) == pytest.approx(case["p"], rel=1e-12)


@pytest.mark.parametrize(("adjust", "method"), [(holm, "holm"), (benjamini_hochberg, "fdr_bh")])
def test_adjustments_match_statsmodels_and_pass_over_nan(adjust, method):
    p_values = np.round(np.random.default_rng(0).random(40) ** 4, 3)
    p_values[::6] = np.nan
    given, defined = p_values.copy(), ~np.isnan(p_values)
    expected = p_values.copy()
    expected[defined] = multipletests(p_values[defined], method=method)[1]
    np.testing.assert_allclose(adjust(p_values), expected, rtol=1e-14)
    np.testing.assert_array_equal(p_values, given)
    assert len(adjust([])) == 0


def test_the_planned_number_of_pairs_gives_about_eighty_percent_power():
    pairs = pairs_needed(0.3, 0.05)
    tables = np.random.default_rng(0).multinomial(pairs, [0.125, 0.175, 0.7], 2000)
    assert 0.75 < np.mean([mcnemar(lost, gained) <= 0.05 for lost, gained, _ in tables]) < 0.83


def test_no_plan_exists_for_an_impossible_effect():
    assert pairs_needed(0.04, 0.05) is None
    assert pairs_needed(0.2, 0.0) is None
    assert pairs_needed(0.2, -0.05) == pairs_needed(0.2, 0.05)
