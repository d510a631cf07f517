"""The prediction-rejection ratio."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from samples import answers, row


def by_definition(signal, quality):
    """With ties in the order given."""

    def area(order):
        return np.mean(np.cumsum(quality[order]) / np.arange(1, len(order) + 1))

    best, own = (np.argsort(-values, kind="stable") for values in (quality, signal))
    return (area(own) - quality.mean()) / (area(best) - quality.mean())


def prr(store, frame, **flags):
    return row(store.evaluate(frame, metric="prr", signal="raw:confidence", **flags))


@pytest.mark.parametrize("quality", [[1, 0, 1, 1, 0, 0], [1, 0.5, 0.25, 1, 0, 0.75]])
def test_it_is_the_mean_over_every_order_of_the_tied_rows(store, quality):
    signal, quality = np.array([0.9, 0.9, 0.9, 0.6, 0.6, 0.2]), np.array(quality, float)
    orders = map(list, permutations(range(6)))
    expected = np.mean([by_definition(signal[order], quality[order]) for order in orders])
    frame = pl.DataFrame({"confidence": signal, "loss": 1 - quality})
    assert prr(store, frame, resamples=0)["estimate"] == pytest.approx(expected)


def test_it_is_0_for_a_constant_signal_and_1_for_the_best(store):
    correct = np.arange(40) % 3 > 0
    for signal, expected in ((np.full(40, 0.5), 0), (0.2 + 0.6 * correct, 1)):
        frame = pl.DataFrame({"confidence": signal, "correct": correct})
        assert prr(store, frame, resamples=0)["estimate"] == pytest.approx(expected, abs=1e-12)


def test_without_errors_it_is_missing(store):
    found = prr(store, pl.DataFrame({"confidence": [0.9, 0.8, 0.7], "correct": [1, 1, 1]}))
    assert (found["estimate"], found["note"]) == (None, "needs both better and worse answers")


def test_its_standard_error_is_the_jackknifes(store):
    frame = answers(groups=400, per_group=1, decimals=9)
    signal = frame["confidence"].to_numpy()
    quality = (frame["prediction"] == frame["truth"]).to_numpy().astype(float)
    rest = [by_definition(np.delete(signal, i), np.delete(quality, i)) for i in range(400)]
    found = prr(store, frame)
    width = found["ci_high"] - found["ci_low"]
    assert width / (2 * 1.96) == pytest.approx(np.std(rest) * 399**0.5, rel=0.05)


def test_gpt_4o_has_the_known_figure(qa):
    found = qa.evaluate("gpt-4o", metric="prr", signal="stated_confidence", resamples=0)
    assert row(found)["estimate"] == pytest.approx(0.274, abs=0.003)
