"""The corrected mean of a judge, and its agreement with people on ratings."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import spearmanr
from scipy.stats import t as student
from sklearn.metrics import cohen_kappa_score

from selpred.stats.clustered import Design
from selpred.stats.combining import inverted
from selpred.stats.concordance import spearman, weighted_kappa, with_interval
from selpred.stats.correction import Evidence, ppi, ppi_tuned, tuned_trust
from selpred.stats.decisions.splitting import even_order
from selpred.stats.regression import corrected_mean, error_span, features_of


def fit(human, judge, labelled, groups=None, weights=None, ratings=False):
    labels = np.where(labelled, human, np.nan)
    groups = np.arange(len(human)) if groups is None else groups
    weights = np.ones(len(human)) if weights is None else weights
    step, span = (0, error_span(labels, judge)) if ratings else (1, 1)
    return corrected_mean(labels, features_of(judge), weights, groups, step=step, span=span)


def drawn(random, size, n):
    return random.permutation(size) < n


def judged(random, rate, sensitivity=0.85, specificity=0.9, size=1, rows=1000):
    """Groups whose answers mostly share their quality and the judge's error."""
    groups = np.arange(rows) // size

    def chance():
        return np.where(random.random(rows) < 0.8, random.random(rows)[groups], random.random(rows))

    human, luck = chance() < rate, chance()
    return human * 1.0, np.where(human, luck < sensitivity, luck > specificity) * 1.0, groups


@pytest.fixture(scope="module")
def pandalm(shared):
    people, judge = (
        json.loads((shared / f"data/pandalm/{name}testset-v1.json").read_text())
        for name in ("", "gpt-3.5-turbo-")
    )
    frame = pl.DataFrame(
        {
            "human": [sum(r[f"annotator{k}"] == 1 for k in "123") >= 2 for r in people],
            "judge": [r["gpt_result"] == "1" for r in judge],
            "group": [r["instruction"] for r in people],
        }
    ).sort("group")
    return (*frame["human", "judge"].to_numpy().T * 1.0, frame["group"].rle_id().to_numpy() * 1.0)


@pytest.fixture(scope="module")
def hanna(shared):
    frame = pl.read_csv(shared / "data/hanna/hanna_coherence.csv").sort("id", "system")
    return frame.select(pl.mean_horizontal("^annotator.$"), "judge", "id").to_numpy().T


def test_it_is_the_mean_of_a_weighted_regression_with_the_textbook_interval():
    random = np.random.default_rng(0)
    human, judge, groups = judged(random, 0.5, 0.7, 0.7, size=2, rows=3000)
    judge[::9] = np.nan
    chance = np.where(judge == 1, 0.3, 0.5)
    labelled = random.random(3000) < chance
    found = fit(human, judge, labelled, groups, 1 / chance)

    x = np.column_stack([np.ones(3000), np.nan_to_num(judge), np.isnan(judge)])
    w = labelled / chance
    fitted = sm.WLS(human[labelled], x[labelled], w[labelled]).fit().predict(x)
    inverse = np.linalg.inv(x.T @ (w[:, None] * x))
    g, h = x @ inverse @ x.sum(axis=0), w * ((x @ inverse) * x).sum(axis=1)
    psi = fitted - fitted.mean() + g * w * (human - fitted) / np.sqrt(1 - h)
    error = np.sqrt(1500 / 1499 * (np.bincount(groups, psi) ** 2).sum()) / 3000
    margin = student.ppf(0.975, len(set(groups[labelled])) - 3) * error
    assert found.value == pytest.approx(fitted.mean(), abs=1e-12)
    assert np.array(found.interval(0.95)) - found.value == pytest.approx([-margin, margin], 1e-3)


def test_with_every_row_labelled_it_is_the_mean_of_the_labels():
    random = np.random.default_rng(1)
    human, judge, _ = judged(random, 0.3)
    assert fit(human, judge, True, weights=random.uniform(1, 9, 1000)).value == human.mean()


@pytest.mark.parametrize("verdict", [0.0, 1.0, np.nan])
def test_a_judge_that_is_constant_on_the_labels_leaves_their_mean(verdict):
    human, judge, _ = judged(np.random.default_rng(2), 0.6)
    judge[:40] = verdict
    found = fit(human, judge, np.arange(1000) < 40)
    assert (found.value, found.worth) == (pytest.approx(human[:40].mean()), 1)


def test_labels_without_a_pass_leave_room_for_some():
    low, high = fit(np.zeros(1000), np.zeros(1000), np.arange(1000) < 30).interval(0.95)
    # The exact one-sided bound is 0.095.
    assert low < 0 < 0.095 < high < 0.12


def test_a_p_value_is_the_level_at_which_the_interval_reaches_0():
    random = np.random.default_rng(3)
    human, judge, _ = judged(random, 0.2)
    for sign in (1, -1):
        found = fit(sign * human, judge, drawn(random, 1000, 40))
        assert min(
            map(abs, found.interval(1 - inverted(found.interval, found.value, 0)))
        ) == pytest.approx(0, abs=1e-9)


def test_coefficients_match_their_peers_and_influence_is_their_derivative():
    random = np.random.default_rng(4)
    first = random.integers(1, 6, 60) * 1.0
    second = np.clip(first + random.integers(-2, 2, 60), 1, 5)
    copies = random.integers(1, 4, 60)
    shares, many = copies / copies.sum(), (first.repeat(copies), second.repeat(copies))
    peers = spearmanr(*many).statistic, cohen_kappa_score(*many, weights="quadratic")
    for coefficient, peer in zip((spearman, weighted_kappa), peers, strict=True):
        value, influence, _ = coefficient(first, second, shares)
        assert value == pytest.approx(peer)
        for row in range(5):
            moved = shares * (1 + 1e-6 * (np.arange(60) == row))
            slope = (coefficient(first, second, moved / moved.sum())[0] - value) / 1e-6
            assert influence[row] == pytest.approx(slope, abs=1e-7)
        assert np.isnan(coefficient(np.ones(3), np.ones(3), np.full(3, 1 / 3))[0])


def test_ppi_tuned_adds_pseudo_counts_to_the_four_cells():
    random = np.random.default_rng(5)
    (human, judge, _), (_, verdicts, _) = judged(random, 0.7, rows=40), judged(random, 0.7)
    evidence = Evidence(human, judge, Design.plain(40), verdicts, Design.plain(1000))
    trust, z, q = tuned_trust(evidence), 1.959963984540054, verdicts.mean()
    counts = np.bincount((2 * human + judge).astype(int), minlength=4) + z**2 / 4
    w, residuals = counts / counts.sum(), np.array([0, -trust, 1, 1 - trust])
    m = w @ residuals
    margin = z * np.sqrt(w @ (residuals - m) ** 2 / counts.sum() + trust**2 * q * (1 - q) / 1000)
    found = ppi_tuned(evidence, 0.95)
    assert found.value == ppi(evidence, 0.95, trust).value
    assert found.interval == pytest.approx((trust * q + m - margin, trust * q + m + margin))


def covers(interval, truth):
    return interval is None or interval.low <= truth <= interval.high


@pytest.mark.simulation
@pytest.mark.parametrize("n", [30, 100, 300])
@pytest.mark.parametrize("rate", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("design", ["independent", "groups", "whole groups", "weights"])
def test_the_corrected_rate_covers_93_percent(design, rate, n):
    random, hits = np.random.default_rng([n, len(design)]), []
    for _ in range(1500):
        human, judge, groups = judged(random, rate, size=5 if "groups" in design else 1)
        labelled, chance = drawn(random, 1000, n), np.ones(1000)
        if design == "whole groups":
            labelled = drawn(random, 200, n // 5)[groups]
        elif design == "weights":
            chance = (1 + judge) * n / (1 + judge).sum()
            labelled = random.random(1000) < chance
        hits.append(covers(fit(human, judge, labelled, groups, 1 / chance).interval(0.95), rate))
    assert np.mean(hits) >= 0.93


@pytest.mark.simulation
@pytest.mark.parametrize("n", [30, 100, 300])
@pytest.mark.parametrize("name", ["pandalm", "hanna"])
@pytest.mark.parametrize("as_sample_does", [False, True])
def test_labels_drawn_again_and_again_from_real_files_cover_93_percent(
    request, name, n, as_sample_does
):
    human, judge, groups = request.getfixturevalue(name)
    random, ids, hits = np.random.default_rng(n), np.arange(len(human)).astype("S"), []
    names = groups.astype(int).astype("S")
    for seed in range(1000):
        order = (
            even_order(ids, names, str(seed)) if as_sample_does else random.permutation(len(ids))
        )
        found = fit(human, judge, np.argsort(order) < n, groups, None, name == "hanna")
        hits.append(covers(found.interval(0.95), human.mean()))
    assert np.mean(hits) >= 0.93


@pytest.mark.simulation
@pytest.mark.parametrize("n", [30, 100, 300])
@pytest.mark.parametrize("rate", [0.05, 0.6, 0.95])
def test_a_judge_lenient_to_one_of_two_equal_systems_gives_at_most_6_percent_false_verdicts(
    rate, n
):
    random, false = np.random.default_rng(n), []
    for _ in range(3000):
        (old, of_old, _), (new, of_new, _) = judged(random, rate), judged(random, rate, 0.98, 0.5)
        found = fit(new - old, of_new - of_old, drawn(random, 1000, n))
        false.append(not covers(found.interval(0.95), 0))
    assert np.mean(false) <= 0.06


@pytest.mark.simulation
@pytest.mark.parametrize("n", [30, 100, 300])
@pytest.mark.parametrize("coefficient", [spearman, weighted_kappa])
def test_the_coefficients_cover_93_percent_on_hanna(hanna, coefficient, n):
    human, judge, _ = hanna
    random, design = np.random.default_rng(n), Design.plain(n)
    truth = coefficient(judge, human, Design.plain(len(human)).shares).value
    rates = [
        with_interval(coefficient(judge[rows], human[rows], design.shares), design, 0.95)
        for rows in random.integers(0, len(human), (2000, n))
    ]
    assert np.mean([covers(rate.interval, truth) for rate in rates]) >= 0.93


@pytest.mark.simulation
@pytest.mark.parametrize("n", [30, 100])
@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
@pytest.mark.parametrize(("size", "odds"), [(1, 1), (5, 1), (1, 3)])
def test_ppi_tuned_covers_93_percent_with_30_to_100_labels(size, odds, rate, n):
    random, hits = np.random.default_rng([n, size, odds]), []
    for _ in range(1500):
        human, judge, groups = judged(random, rate, size=size, rows=n * (1 + odds) // 2)
        chance = np.where(judge == (rate > 0.5), 1 / odds, 1)
        kept = random.random(len(human)) < chance
        _, verdicts, others = judged(random, rate, size=size, rows=500)
        labelled, pool = Design(groups, 1 / chance).among(kept), Design(others, np.ones(500))
        evidence = Evidence(human[kept], judge[kept], labelled, verdicts, pool)
        hits.append(covers(ppi_tuned(evidence, 0.95).interval, rate))
    assert np.mean(hits) >= 0.93
