import numpy as np
import pytest

from selpred.stats.cells import rank
from selpred.stats.curve import bin_indices, risk_coverage


@pytest.mark.parametrize("size", [0, 1, 4096, 5000])
@pytest.mark.parametrize(
    "levels",
    [
        [1.0],
        [-np.inf, -1.5, -5e-324, -0.0, 0.0, 5e-324, 1e308, np.inf],
        np.linspace(-3, 3, 10**5),
        # Neighbouring floats, which differ in their last bits alone.
        np.outer([-1, 1], 1 - np.arange(3000) * 2.0**-53).ravel(),
    ],
    ids=["tied", "extreme", "spread", "adjacent"],
)
def test_ranking_is_numpys_stable_sort(levels, size):
    keys = np.random.default_rng(0).choice(levels, size)
    order, ends = rank(keys)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(ends, np.cumsum(np.unique(keys, return_counts=True)[1]))


def test_each_point_describes_the_rows_at_or_above_its_threshold():
    rng = np.random.default_rng(0)
    signal, loss = np.round(rng.normal(size=200), 1), rng.normal(size=200)
    curve = risk_coverage(signal, loss, 250)
    assert curve.threshold.tolist() == sorted(set(signal), reverse=True)
    for threshold, *point in zip(*curve, strict=True):
        kept = loss[signal >= threshold]
        assert point == pytest.approx([len(kept), len(kept) / 250, kept.mean(), kept.sum() / 250])


def test_no_answer_gives_no_point():
    assert [len(column) for column in risk_coverage(np.empty(0), np.empty(0), 0)] == [0] * 5


@pytest.mark.parametrize("n_bins", [1, 10, 20, 100])
def test_a_typed_edge_falls_on_its_closed_side(n_bins):
    typed = np.array([float(f"{edge / n_bins:.2f}") for edge in range(n_bins + 1)])
    assert bin_indices(typed, n_bins, "left").tolist() == [*range(n_bins), n_bins - 1]
    assert bin_indices(typed, n_bins, "right").tolist() == [0, *range(n_bins)]
    assert bin_indices(np.nextafter(typed[1:], 0), n_bins, "left").tolist() == [*range(n_bins)]
    assert bin_indices(np.nextafter(typed[:-1], 1), n_bins, "right").tolist() == [*range(n_bins)]
