"""What the bootstrap computes: ranked scans and weighted sums, each prepared once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import (
    IN_EVEN,
    IN_ODD,
    Cells,
    Floats,
    Integers,
    Kind,
    Probe,
    Scan,
    collapse,
    rank,
)

_KINDS = {
    "aurc": Kind.AURC,
    "augrc": Kind.AUGRC,
    "risk_at": Kind.RISK_AT,
    "coverage_at": Kind.COVERAGE_AT,
    # With all answers tied.
    "aurc_random": Kind.AURC,
    "aurc_optimal": Kind.AURC_BY_ITEM,
    # Generalized risk is linear over equal losses, so their items need no points of their own.
    "augrc_optimal": Kind.AUGRC,
    "aurc_achievable": Kind.AURC_ACHIEVABLE,
    "aurc_attainable": Kind.AURC_ATTAINABLE,
    "auroc": Kind.AUROC,
}
# A risk this close to its limit, relatively, meets it: sums of thirds or tenths are inexact.
_RISK_SLACK = 1e-11
# From here on, the series that extends the harmonic table is exact to rounding.
_LEAST_HARMONIC_TABLE = 1024
_RIGHT_OR_WRONG = (0.0, 1.0)


@dataclass(frozen=True)
class Reading:
    """One number read off a risk-coverage curve.

    `at` is the coverage at which an area stops or `risk_at` reads, or the risk limit of
    `coverage_at`. With `common`, an area stops at the rival's coverage where that is smaller.
    """

    kind: str
    at: float | None = None
    common: bool = False

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ValueError(f"unknown reading {self.kind!r}")
        is_area, is_point = self.kind in ("aurc", "augrc"), self.kind.endswith("_at")
        if self.common and not is_area:
            raise ValueError(f"{self.kind} cannot stop at a common coverage")
        if self.at is None:
            if is_point:
                raise ValueError(f"{self.kind} needs `at`")
        elif not (is_area or is_point):
            raise ValueError(f"{self.kind} takes no `at`")
        elif not math.isfinite(self.at) or (self.at < 0 and self.kind != "coverage_at"):
            raise ValueError(f"{self.kind} cannot be read at {self.at}")


@dataclass(frozen=True)
class PseudoRow:
    """An extra answer in each resample, tied with a random one: wrong in odd resamples, else right.

    It stands for the confident error that a small sample did not show. Only exponential weights
    give it any weight.
    """

    # Its loss when right, and when wrong.
    losses: tuple[float, float] = (0.0, 1.0)
    # How many rows it counts as.
    size: float = 1
    # Wrong in even resamples instead.
    swapped: bool = False

    def cells(self, right: Sequence[float], wrong: Sequence[float]) -> Cells:
        """Two segments: a row with the values `right`, and one with the values `wrong`."""
        groups = [IN_ODD, IN_EVEN] if self.swapped else [IN_EVEN, IN_ODD]
        values = np.array([right, wrong], dtype=np.float64) * self.size
        return Cells(np.array(groups, np.int32), values, np.array([1, 2], np.int32))


@dataclass(frozen=True, eq=False)
class Ranking:
    """Readings of one arm's risk-coverage curve in one cohort. Undefined readings are NaN."""

    parts: tuple[Scan, ...]
    width: int
    # Whether groups get exponential weights, or else multinomial ones.
    exponential: bool = False

    @classmethod
    def of(
        cls,
        groups: Integers,
        answered: NDArray[np.bool_],
        signal: Floats,
        loss: Floats,
        correct: Floats | None,
        readings: Sequence[Reading],
        rival_answered: NDArray[np.bool_] | None = None,
        pseudo: PseudoRow | None = None,
    ) -> Ranking:
        """Prepare the answered and abstained rows, given in order of group.

        With a `pseudo` row the weights are exponential.
        """
        _check_rows(groups, answered, signal, loss, correct, rival_answered)
        if rival_answered is None and any(reading.common for reading in readings):
            raise ValueError("a common coverage needs `rival_answered`")
        answered = np.asarray(answered, dtype=bool)
        abstainers = groups[~answered]
        abstained = collapse(abstainers, [np.ones(len(abstainers))])
        kept = np.flatnonzero(answered) if len(abstainers) else slice(None)
        kept_groups, signal, loss = groups[kept], signal[kept], loss[kept]
        # AUROC follows from the AUGRC of the errors, which are most often the loss itself.
        errors = loss if correct is None else 1.0 - correct[kept]
        exponential, pseudo = pseudo is not None, pseudo if len(loss) else None
        extremes = _RIGHT_OR_WRONG if pseudo is None else pseudo.losses
        errors_are_loss = extremes == _RIGHT_OR_WRONG and np.array_equal(errors, loss)

        of_loss: list[Probe] = []
        of_errors: list[Probe] = []
        of_best_order: list[Probe] = []
        of_no_order: list[Probe] = []
        for column, reading in enumerate(readings):
            probe = _probe(reading, column, loss)
            if reading.kind.endswith("_optimal"):
                of_best_order.append(probe)
            elif reading.kind == "aurc_random":
                of_no_order.append(probe)
            elif reading.kind != "auroc":
                of_loss.append(probe)
            elif correct is not None:
                (of_loss if errors_are_loss else of_errors).append(probe)
        if not np.isfinite(loss).all():
            of_loss, of_best_order, of_no_order = [], [], []  # Their columns stay NaN.

        def scan(
            ranks: tuple[Integers, Integers],
            values: Floats,
            probes: list[Probe],
            extremes: tuple[float, float],
        ) -> Scan:
            order, ends = ranks
            columns = [np.ones(len(order)), values.take(order)]
            ranked = collapse(kept_groups.take(order), columns, ends)
            rows = slice(None if any(map(_stops_early, probes)) else 0)
            rival = answered if rival_answered is None else rival_answered
            counts = collapse(
                groups[rows], [mask[rows].astype(float) for mask in (answered, rival)]
            )
            extra, row_ends = _NO_CELLS, np.empty(0, np.int32)
            if pseudo is not None:
                both = pseudo.cells([1.0, extremes[0]], [1.0, extremes[1]])
                if probes is of_best_order:
                    # Here it is a point of its own, and a point has at least one row.
                    whole = both._replace(values=both.values / min(pseudo.size, 1))
                    ranked = _between(whole, ranked)
                else:
                    extra = both._replace(ends=both.ends[1:])
                    row_ends = ends.astype(np.int32)
                if len(counts.groups):
                    answers = [1.0, float(rival.any())]
                    counts = _between(pseudo.cells(answers, answers), counts)
                    counts = counts._replace(ends=counts.ends[-1:])
            harmonic = _harmonic(probes, len(order))
            return Scan(ranked, abstained, counts, extra, row_ends, harmonic, tuple(probes))

        scans = []
        if of_loss or of_errors:
            if np.isnan(signal).any():
                raise ValueError("an answered row has no signal")
            by_signal = rank(np.negative(signal, dtype=np.float64))
            if of_loss:
                scans.append(scan(by_signal, loss, of_loss, extremes))
            if of_errors:
                scans.append(scan(by_signal, errors, of_errors, _RIGHT_OR_WRONG))
        if of_no_order:
            scans.append(scan(rank(np.zeros(len(loss))), loss, of_no_order, extremes))
        if of_best_order:
            scans.append(scan(rank(loss), loss, of_best_order, extremes))
        return cls(tuple(scans), len(readings), exponential)


@dataclass(frozen=True, eq=False)
class Sums:
    """The weighted sum of each column in each bin, bin-major."""

    parts: tuple[Cells]
    width: int
    exponential: bool = False

    @classmethod
    def of(
        cls,
        groups: Integers,
        columns: Sequence[Floats],
        bins: Integers | None = None,
        n_bins: int = 1,
        *,
        exponential: bool = False,
    ) -> Sums:
        """Prepare rows given in order of group. A row that adds nothing holds 0, not NaN."""
        _check_rows(groups, bins, *columns)
        ends: Integers = np.full(n_bins, len(groups))
        if bins is not None and len(bins):
            if bins.min() < 0 or bins.max() >= n_bins:
                raise ValueError(f"bins must be in [0, {n_bins})")
            # Narrow integers get a radix sort.
            order = np.argsort(bins.astype(np.min_scalar_type(n_bins)), kind="stable")
            groups, columns = groups.take(order), [column.take(order) for column in columns]
            ends = np.cumsum(np.bincount(bins, minlength=n_bins))
        return cls((collapse(groups, columns, ends),), n_bins * len(columns), exponential)


Task = Ranking | Sums


_NO_CELLS = collapse(np.empty(0, np.int32), [np.empty(0), np.empty(0)])


def _between(outer: Cells, inner: Cells) -> Cells:
    """The first of two cells, then `inner`, then the second."""
    return Cells(
        np.concatenate([outer.groups[:1], inner.groups, outer.groups[1:]]),
        np.concatenate([outer.values[:1], inner.values, outer.values[1:]]),
        np.concatenate([[1], inner.ends + 1, [len(inner.groups) + 2]]).astype(np.int32),
    )


def _check_rows(groups: Integers, *columns: NDArray[np.generic] | None) -> None:
    if any(column is not None and column.shape != groups.shape for column in columns):
        raise ValueError("every column needs one value per row")
    if len(groups) > np.iinfo(np.int32).max:
        raise ValueError("a task holds fewer than 2**31 rows")


def _probe(reading: Reading, column: int, loss: Floats) -> Probe:
    at = math.inf if reading.at is None else float(reading.at)
    if reading.kind == "coverage_at":
        # Negative losses cancel, which leaves noise of their own size even at a limit of 0.
        at += _RISK_SLACK * max(abs(at), -float(loss.min(initial=0.0)))
    return Probe(_KINDS[reading.kind], at, reading.common, column)


def _stops_early(probe: Probe) -> bool:
    return probe.kind <= Kind.RISK_AT and (probe.common or probe.at < math.inf)


def _harmonic(probes: Sequence[Probe], n_rows: int) -> Floats:
    if all(probe.kind != Kind.AURC_BY_ITEM for probe in probes):
        return np.empty(0)
    size = _LEAST_HARMONIC_TABLE + n_rows + n_rows // 8
    return np.concatenate([[0.0], np.cumsum(1.0 / np.arange(1, size))])
