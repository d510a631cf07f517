"""The error rates of `rank` and `history`, on fewer trials than `benchmarks.levels` takes."""

import pytest

from benchmarks.levels import history, ranks

pytestmark = pytest.mark.simulation


@pytest.mark.parametrize(("case", "metric"), [(0, "accuracy"), (1, "augrc"), (2, "accuracy")])
def test_ten_tied_arms_seldom_have_a_false_win(case, metric):
    scenario, count, _ = ranks.CASES[case]
    assert ranks.false_wins(scenario, count, metric, trials=100).holds(standard_errors=1)


@pytest.mark.parametrize("nights", history.STEADY, ids=lambda nights: nights.name)
def test_a_series_with_no_change_seldom_shows_one(nights):
    assert history.alarms(nights, trials=200).holds()


@pytest.mark.parametrize("nights", [history.LASTING, history.PASSING], ids=lambda n: n.name)
def test_a_drop_of_a_few_points_is_found(nights):
    assert history.finds(nights, trials=100, at_least=0.9).holds()


def test_the_gate_seldom_fails_in_thirty_looks_at_no_change():
    assert history.gate_alarms(history.STEADY[0], trials=40).holds()
