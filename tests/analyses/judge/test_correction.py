"""The closed-form statistics of judges, against peers and by simulation."""

import json
import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from selpred.stats.clustered import Design, kappa, kappa_with_error, proportion
from selpred.stats.correction import Evidence, ppi, rogan_gladen, tuned_trust

SEEDS = st.integers(0, 10_000)
RATE, SENSITIVITY, SPECIFICITY = 0.6, 0.85, 0.75


def plain(human, judge, verdicts):
    human, judge, verdicts = (np.array(values, float) for values in (human, judge, verdicts))
    return Evidence(human, judge, Design.plain(len(human)), verdicts, Design.plain(len(verdicts)))


def graded(random, n_groups, size=1):
    """Groups of uneven size, whose answers mostly share their quality and the judge's error."""
    groups = np.repeat(np.arange(n_groups), random.integers(1, 2 * size, n_groups))

    def chance():
        own, common = random.random(len(groups)), random.random(n_groups)[groups]
        return np.where(random.random(len(groups)) < 0.8, common, own)

    human, luck = chance() < RATE, chance()
    judge = np.where(human, luck < SENSITIVITY, luck > SPECIFICITY)
    return groups, human.astype(float), judge.astype(float)


@given(SEEDS)
def test_ppi_matches_ppi_python_on_independent_rows(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import ppi_py
    random = np.random.default_rng(seed)
    (_, human, judge), (_, _, verdicts) = graded(random, 60), graded(random, 200)
    evidence = plain(human, judge, verdicts)
    for trust, lam in ((1, 1), (tuned_trust(evidence), None)):
        found = ppi(evidence, 0.9, trust)
        point = ppi_py.ppi_mean_pointestimate(human, judge, verdicts, lam=lam)
        ends = ppi_py.ppi_mean_ci(human, judge, verdicts, alpha=0.1, lam=lam)
        assert (found.value, *found.interval) == pytest.approx(np.ravel([point, *ends]), abs=1e-9)


@given(SEEDS)
def test_the_grouped_weighted_variance_matches_statsmodels(seed):
    random = np.random.default_rng(seed)
    groups, _, _ = graded(random, 15, size=4)
    values, weights = random.random(len(groups)), random.uniform(1, 5, len(groups))
    model = sm.WLS(values, np.ones(len(groups)), weights)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups})
    design = Design(groups, weights)
    assert design.mean(values) == pytest.approx(fit.params[0])
    assert design.variance(values) == pytest.approx(fit.bse[0] ** 2)


@given(SEEDS)
def test_kappa_and_wilson_match_their_peers(seed):
    random = np.random.default_rng(seed)
    first = random.integers(0, 3, 80)
    second = np.where(random.random(80) < 0.6, first, random.integers(0, 4, 80))
    peer = cohens_kappa(np.bincount(4 * first + second, minlength=16).reshape(4, 4))
    assert kappa_with_error(first, second, Design.plain(80)) == pytest.approx(
        (peer.kappa, peer.std_kappa)
    )
    weights = random.uniform(1, 5, 80)
    weighted = kappa(first, second, Design(np.arange(80), weights), 0.95).value
    assert weighted == pytest.approx(cohen_kappa_score(first, second, sample_weight=weights))
    agrees = (first == second).astype(float)
    wilson = proportion_confint(agrees.sum(), 80, method="wilson")
    assert proportion(agrees, Design.plain(80), 0.95).interval == pytest.approx(wilson)


def test_the_clustered_mean_matches_the_oracle(shared):
    wanted = json.loads((shared / "oracle/expected_stats.json").read_text())
    wanted = wanted["clustered_weighted_mean"]
    values, groups, weights = (np.array(wanted[key]) for key in ("values", "groups", "weights"))
    design = Design(groups, weights)
    found = design.mean(values), design.variance(values) ** 0.5
    assert found == pytest.approx((wanted["mean"], wanted["se"]), abs=1e-9)


def test_groups_of_one_with_equal_weights_reduce_to_the_plain_estimator():
    random = np.random.default_rng(0)
    (groups, human, judge), (others, _, verdicts) = graded(random, 50), graded(random, 90)
    labelled, judged = Design(3 * groups, np.full(50, 7.0)), Design(others, np.ones(90))
    found = ppi(Evidence(human, judge, labelled, verdicts, judged), 0.95)
    value = verdicts.mean() + (human - judge).mean()
    margin = 1.959963984540054 * np.sqrt(verdicts.var() / 90 + (human - judge).var() / 50)
    assert (found.value, *found.interval) == pytest.approx((value, value - margin, value + margin))


def test_degenerate_judges_give_no_false_numbers():
    constant = plain([1, 0, 1, 0], [1, 1, 1, 1], [1, 1, 1])
    assert tuned_trust(constant) == 0
    assert ppi(constant, 0.95, 0).value == 0.5
    assert np.isnan(rogan_gladen(constant, 0.95).value)
    assert np.isnan(rogan_gladen(plain([1, 1], [1, 0], [1, 0]), 0.95).value)
    assert ppi(plain([1, 1], [1, 1], [1, 1]), 0.95).interval is None
    at_the_limit = plain([1] * 10 + [0] * 10, [1] * 8 + [0] * 5 + [1] * 7, [1, 0])
    assert np.isnan(rogan_gladen(at_the_limit, 0.95).value)
    assert np.isnan(kappa(np.zeros(3, int), np.zeros(3, int), Design.plain(3), 0.95).value)


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("n_groups", "size", "chances"),
    [(150, 1, (1, 1)), (80, 6, (1, 1)), (900, 1, (0.7, 0.2)), (200, 6, (0.7, 0.2))],
    ids=["independent", "groups", "labels follow the judge", "both"],
)
def test_95_percent_intervals_cover_92_to_97_percent(n_groups, size, chances):
    random = np.random.default_rng([n_groups, size])
    raw = RATE * SENSITIVITY + (1 - RATE) * (1 - SPECIFICITY)
    agreement = RATE * SENSITIVITY + (1 - RATE) * SPECIFICITY
    by_chance = raw * RATE + (1 - raw) * (1 - RATE)
    true_kappa = (agreement - by_chance) / (1 - by_chance)
    truths = [RATE, RATE, RATE, raw, SENSITIVITY, SPECIFICITY, agreement, true_kappa, RATE]
    hits = []
    for _ in range(1500):
        groups, human, judge = graded(random, n_groups, size)
        chance = np.array(chances)[judge.astype(int)]
        kept = random.random(len(groups)) < chance
        labelled, human, judge = Design(groups, 1 / chance).among(kept), human[kept], judge[kept]
        others, _, verdicts = graded(random, 2 * n_groups, size)
        judged = Design(others, np.ones(len(others)))
        evidence = Evidence(human, judge, labelled, verdicts, judged)
        rates = [
            ppi(evidence, 0.95),
            ppi(evidence, 0.95, tuned_trust(evidence)),
            rogan_gladen(evidence, 0.95),
            proportion(verdicts, judged, 0.95),
            proportion(judge[human == 1], labelled.among(human == 1), 0.95),
            proportion(1 - judge[human == 0], labelled.among(human == 0), 0.95),
            proportion((human == judge).astype(float), labelled, 0.95),
            kappa(human.astype(int), judge.astype(int), labelled, 0.95),
            ppi(plain(human, judge, verdicts), 0.95),
        ]
        ends = np.array([rate.interval for rate in rates])
        hits.append((ends[:, 0] <= truths) & (truths <= ends[:, 1]))
    *coverages, naive = np.mean(hits, axis=0)
    assert all(0.92 <= coverage <= 0.97 for coverage in coverages), coverages
    # The same data defeat an interval that ignores groups and weights.
    assert (naive < 0.85) == (size > 1 or chances != (1, 1))
