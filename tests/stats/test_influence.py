"""Influence functions, against finite differences and DeLong's variance."""

import numpy as np
import pytest
from stats.definitions import make_arm

from selpred.stats.resampling import influence
from selpred.stats.resampling.bootstrap import observe
from selpred.stats.resampling.tasks import Reading

READINGS = [
    *(
        Reading(kind, at, common)
        for kind in ("aurc", "augrc")
        for at, common in ((None, False), (0.013, False), (0.437, False), (None, True))
    ),
    Reading("auroc"),
]


def of_arm(arm, readings, n_groups):
    task = arm.ranking(readings)
    found = influence.of_ranking(task, observe([task], n_groups)[0], np.unique(arm.groups))
    return np.column_stack([found[column] for column in range(len(readings))])


@pytest.mark.parametrize("losses", ["binary", "signed", "continuous"])
@pytest.mark.parametrize("levels", [None, 1, 4])
def test_a_groups_influence_is_the_derivative_by_its_weight(losses, levels):
    arm = make_arm(4, 30, 8, levels=levels, losses=losses)
    # The rival stops within a plateau, where the area is smooth.
    arm = arm._replace(rival=arm.rival if levels else np.ones(30, bool))
    copies = 300

    def value(group, change):
        rows = arm.take(np.arange(30).repeat(copies + change * (arm.groups == group)))
        return observe([rows.ranking(READINGS)], 8)[0]

    expected = [(value(g, 1) - value(g, -1)) * copies / 2 for g in np.unique(arm.groups)]
    np.testing.assert_allclose(of_arm(arm, READINGS, 8), expected, atol=2e-6)


@pytest.mark.parametrize("levels", [None, 5])
def test_the_standard_error_of_auroc_is_delongs(levels):
    arm = make_arm(1, 2000, 1, levels=levels, answer_rate=1)
    arm = arm._replace(groups=np.arange(2000, dtype=np.int32))
    right, wrong = arm.signal[arm.correct == 1], arm.signal[arm.correct == 0]
    wins = (np.sign(right[:, None] - wrong) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    found = influence.standard_error(of_arm(arm, [Reading("auroc")], 2000), 2000)
    assert found == pytest.approx(variance**0.5, rel=1e-3)
