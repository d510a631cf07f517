"""Influence functions: the derivative of a statistic with respect to each group's weight.

sql/macros/_intervals.sql repeats those of whole curves. Change both together.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from selpred.stats.cells import Cells, Floats, Integers, Kind, Probe, Scan
from selpred.stats.intervals import Interval, normal_quantile
from selpred.stats.resampling.corrected import UNIT
from selpred.stats.resampling.tasks import Ranking

KINDS = ("aurc", "augrc", "auroc")


def of_ranking(task: Ranking, values: Floats, groups: Integers) -> dict[int, Floats]:
    """By column of the task, the influence of each of `groups`, given the columns' `values`.

    It holds the areas and AUROC, where they are defined. `groups` are distinct and ascending.
    """
    found = {}
    for scan in task.parts:
        curve = _Curve(scan, groups)
        for probe in scan.probes:
            if probe.kind in (Kind.AURC, Kind.AUGRC, Kind.AUROC):
                value = float(values[probe.column])
                if not math.isnan(value):
                    read = curve.auroc if probe.kind == Kind.AUROC else curve.area
                    found[probe.column] = read(probe, value)
    return found


def standard_error(influence: Floats, n_groups: int) -> float:
    return math.sqrt(float(np.square(influence).sum()) * n_groups / (n_groups - 1))


def normal_interval(value: float, error: float, level: float, limits: Interval) -> Interval:
    """value ± z·error, on the logit scale for a value strictly within `UNIT` limits.

    >>> [round(end, 4) for end in normal_interval(0.1, 0.03, 0.95, UNIT)]
    [0.0547, 0.176]
    """
    margin = normal_quantile(level) * error
    if limits == UNIT and 0 < value < 1:
        odds = math.exp(min(margin / (value * (1 - value)), 700))
        return Interval(value / (value + (1 - value) * odds), value / (value + (1 - value) / odds))
    return Interval(max(value - margin, limits.low), min(value + margin, limits.high))


def normal_p_value(value: float, error: float) -> float:
    return math.erfc(abs(value) / error / math.sqrt(2))


class _Curve:
    """A scan's plateaus. A row's influence is linear in its loss, so cells stand for their rows."""

    def __init__(self, scan: Scan, groups: Integers) -> None:
        self._scan, self._groups = scan, groups
        self._cell_rows, self._cell_loss = np.ascontiguousarray(scan.ranked.values.T)
        self._is_untied = len(scan.ranked.ends) == len(scan.ranked.groups)

    @cached_property
    def _running(self) -> tuple[Floats, Floats, Floats]:
        """Each plateau's rows; and the rows and the loss so far, from the origin on."""
        points = slice(None) if self._is_untied else np.append(0, self._scan.ranked.ends)
        rows, loss = (_from_zero(cells)[points] for cells in (self._cell_rows, self._cell_loss))
        return np.diff(rows), rows, loss

    def area(self, probe: Probe, value: float) -> Floats:
        scan, (steps, rows, loss) = self._scan, self._running
        total = rows[-1] + scan.abstained.values.sum()
        rival = scan.answered.values[:, 1].sum() if probe.common else math.inf
        stop = min(probe.at * total, rival)
        heights = loss
        if probe.kind == Kind.AURC:
            heights = loss / np.maximum(rows, 1.0)
            heights[0] = heights[1]

        # The area's derivatives by each plateau's width, by its height, and by the stop.
        by_width, by_height, by_stop = (heights[:-1] + heights[1:]) / 2, steps / 2, 0.0
        by_start = by_height.copy()
        if stop < rows[-1]:
            last = max(int(np.searchsorted(rows, stop)) - 1, 0)
            span, rise = stop - rows[last], heights[last + 1] - heights[last]
            share = span / steps[last]
            by_stop = heights[last] + share * rise
            by_width -= by_stop
            by_width[last:] = by_height[last:] = by_start[last:] = 0.0
            by_width[last] = -share * share * rise / 2
            by_height[last], by_start[last] = span * share / 2, span * (1 - share / 2)
        by_height[:-1] += by_start[1:]
        if probe.kind == Kind.AURC:
            by_height[0] += by_start[0]
            by_height /= rows[1:]
            by_width -= _from_here_on(by_height * heights[1:])

        scale, power = (total, 1) if probe.kind == Kind.AURC else (total * total, 2)
        of_any_row = -power * value * scale / total
        stops_at_rival = rival <= probe.at * total
        if by_stop and not stops_at_rival:
            of_any_row += by_stop * probe.at
        influence = self._by_group(by_width + of_any_row, _from_here_on(by_height))
        if len(scan.abstained.groups):
            influence += of_any_row * self._column(scan.abstained, 0)
        if by_stop and stops_at_rival:
            influence += by_stop * self._column(scan.answered, 1)
        return np.asarray(influence / scale)

    def auroc(self, probe: Probe, value: float) -> Floats:
        _, rows, loss = self._running
        wrong, right = loss[-1], rows[-1] - loss[-1]
        wrong_above = (loss[:-1] + loss[1:]) / 2
        right_above = (rows[:-1] + rows[1:]) / 2 - wrong_above
        if_right = (1 - value - wrong_above / wrong) / right
        return self._by_group(if_right, (right_above / right - value) / wrong - if_right)

    def _by_group(self, per_row: Floats, per_loss: Floats) -> Floats:
        ranked = self._scan.ranked
        if not self._is_untied:
            cells = np.diff(ranked.ends, prepend=0)
            per_row, per_loss = per_row.repeat(cells), per_loss.repeat(cells)
        return self._summed(ranked.groups, per_row * self._cell_rows + per_loss * self._cell_loss)

    def _column(self, cells: Cells, column: int) -> Floats:
        return self._summed(cells.groups, cells.values[:, column])

    def _summed(self, groups: Integers, values: Floats) -> Floats:
        sums = np.asarray(np.bincount(groups, values, int(self._groups[-1]) + 1), np.float64)
        return sums if len(sums) == len(self._groups) else sums.take(self._groups)


def _from_zero(values: Floats) -> Floats:
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    return sums


def _from_here_on(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]
