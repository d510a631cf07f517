"""A quick part of the table of measured levels, which `make levels` prints in full."""

from functools import partial

import pytest

from benchmarks.levels import Level, intervals
from benchmarks.levels._scenarios import SMALL
from selpred.stats import kernel

pytestmark = [
    pytest.mark.simulation,
    pytest.mark.skipif(not kernel.is_native(), reason="too slow on the numpy kernel"),
]

SCENARIOS = ("100 items, 2% errors", "7 groups of 20", "Repeats: 60 groups of 10, 3% errors")
PARTS = {
    **{s.name: partial(intervals.small_sample, s) for s in SMALL if s.name in SCENARIOS},
    **{
        part.__name__: part
        for part in (
            intervals.near_twins,
            intervals.curves,
            intervals.analytic,
            intervals.analytic_ece,
            intervals.ece,
        )
    },
}
# The worst of four metrics in four scenarios, all near their bounds, needs more trials.
EFFORTS = {"analytic": 0.4}


@pytest.mark.parametrize("part", PARTS)
def test_levels_hold_within_their_monte_carlo_error(part):
    levels = list(PARTS[part](EFFORTS.get(part, 0.15)))
    assert levels
    assert [level.cells() for level in levels if not level.holds(standard_errors=2)] == []


def test_the_same_check_fails_the_percentile_interval():
    covers, errs = intervals.percentile(1)
    assert not Level("", "", "", covers.rate, covers.trials, at_least=0.9).holds(2)
    assert not Level("", "", "", errs.rate, errs.trials, at_most=0.06).holds(2)
