"""Certifying one threshold on one arm's rows: which test applies, and what to say if it fails."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import polars as pl

from selpred.analyses.common.parts import CERTIFY, FIT, TEST
from selpred.arguments import check_choice, check_share
from selpred.errors import UsageError, counted
from selpred.stats.decisions import risk_control
from selpred.stats.decisions.risk_control import Claim, ScoredRows

SELECTIVE, EXPECTED = "selective", "expected"
# Of the largest loss.
_ROUND_SHARES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7)


@dataclass(frozen=True)
class Goal:
    """What the user asked to have guaranteed. `max_risk` is in the units of the loss."""

    max_risk: float
    delta: float
    guarantee: str
    approximate: bool
    per_cohort: bool
    max_loss: float | None

    def __post_init__(self) -> None:
        if not (isinstance(self.max_risk, Real) and 0 < self.max_risk < math.inf):
            raise UsageError(f"--max-risk {self.max_risk} is not above 0.", "For 5%, write 0.05.")
        check_share("--delta", self.delta, example=0.1)
        check_choice("--guarantee", self.guarantee, [SELECTIVE, EXPECTED])
        if self.approximate and self.guarantee == EXPECTED:
            raise UsageError("--approximate is for the selective guarantee.", "Leave it out.")


@dataclass(frozen=True)
class Certification:
    """What came of trying to certify a threshold."""

    threshold: float | None
    method: str | None = None
    p_value: float | None = None
    # About how many more labelled groups would do, where there is no threshold.
    labels_needed: int | None = None
    notes: list[str] = field(default_factory=list)


def part(rows: pl.DataFrame, bound: float) -> ScoredRows:
    loss = rows["loss"].fill_null(0).to_numpy() / bound
    return ScoredRows(rows["group"].to_numpy(), rows["rank_by"].to_numpy(), loss)


def certify(
    rows: pl.DataFrame, goal: Goal, bound: float, delta: float, binary: bool
) -> Certification:
    """From rows with a `role`, `group`, `loss` and `rank_by`. It reads no loss of a test row."""
    fit, held = (part(rows.filter(role=role), bound) for role in (FIT, CERTIFY))
    n_groups, notes = held.n_groups, list[str]()
    claim = _claim(rows, goal, bound, delta, binary, notes)
    test, largest = claim.test, claim.largest_group
    if test == risk_control.CONFORMAL:
        found = risk_control.conformal(held, claim.alpha, largest)
    else:
        found = risk_control.learn_then_test(fit, held, claim)
    if found.threshold is not None:
        return Certification(found.threshold, test, found.p_value, notes=notes)
    if not rows["rank_by"].is_finite().any():
        return Certification(
            None, test, notes=["there is no scored answer with a signal to accept"]
        )
    if test == risk_control.BETTING and n_groups >= risk_control.LEAST_GROUPS_FOR_T:
        rough = risk_control.learn_then_test(fit, held, replace(claim, test=risk_control.T_TEST))
        if rough.threshold is not None:
            notes.append("--approximate would pass, with a guarantee that is only approximate")
    # New labels are divided as these were, so only some of them would certify.
    share = n_groups / rows["group"].n_unique() if n_groups else 0.4
    needed = risk_control.groups_needed(fit.joined(held), n_groups, claim)
    unit = "row" if largest == 1 else "group"
    fewest = risk_control.fewest_groups(claim)
    if needed is None and n_groups >= fewest:
        notes.append(
            "no threshold looks to be within the risk, so more labels are unlikely to help"
        )
        return Certification(None, test, found.p_value, None, notes)
    more = _roughly((max(needed or 0, fewest) - n_groups) / share)
    if more > _most_labels(rows["group"].n_unique()):
        notes.append("this risk is out of reach of any practical number of labels")
        return Certification(None, test, found.p_value, None, notes)
    notes.append(
        f"{'about' if needed else 'at least'} {counted(more, f'more labelled {unit}')} "
        f"{'would do' if needed else 'are needed'}"
    )
    if n_groups < fewest:
        notes.append(f"it takes {counted(fewest, f'certifying {unit}')} even without an error")
    return Certification(None, test, found.p_value, more, notes)


def least_limit(
    rows: pl.DataFrame, goal: Goal, bound: float, delta: float, binary: bool
) -> float | None:
    """The least round limit above the goal's that these rows certify.

    The limits share `delta`, so that none is named by luck.
    """
    fit, held = (part(rows.filter(role=role), bound) for role in (FIT, CERTIFY))
    claim = _claim(rows, goal, bound, delta / len(_ROUND_SHARES), binary, [])
    for limit in (float(f"{share * bound:.2g}") for share in _ROUND_SHARES):
        if limit > goal.max_risk:
            found = risk_control.learn_then_test(fit, held, replace(claim, alpha=limit / bound))
            if found.threshold is not None:
                return limit
    return None


def _most_labels(at_hand: int) -> int:
    """The most labels that it makes sense to ask for."""
    return min(max(20 * at_hand, 2_000), max(2 * at_hand, 100_000))


def _claim(
    rows: pl.DataFrame, goal: Goal, bound: float, delta: float, binary: bool, notes: list[str]
) -> Claim:
    largest = int(np.bincount(rows["group"].to_numpy()).max(initial=1))
    test = _test(goal, largest, binary, rows.filter(role=CERTIFY)["group"].n_unique(), notes)
    return Claim(goal.max_risk / bound, delta, test, largest)


def _test(goal: Goal, largest: int, binary: bool, n_groups: int, notes: list[str]) -> str:
    if goal.guarantee == EXPECTED:
        return risk_control.CONFORMAL
    if largest == 1 and binary:
        return risk_control.BINOMIAL
    if goal.approximate:
        if n_groups >= risk_control.LEAST_GROUPS_FOR_T:
            return risk_control.T_TEST
        notes.append(
            f"--approximate needs {risk_control.LEAST_GROUPS_FOR_T} certifying groups, so the "
            "finite-sample test was used"
        )
    return risk_control.HOEFFDING_BENTKUS if largest == 1 else risk_control.BETTING


def _roughly(count: float) -> int:
    """Rounded up to two digits."""
    whole = max(math.ceil(count), 1)
    step: int = 10 ** max(len(str(whole)) - 2, 0)
    return -(-whole // step) * step


def is_binary(rows: pl.DataFrame, loss: str, bound: float) -> bool:
    """Whether the loss is all or nothing: by its kind, and on every row that is not for testing."""
    losses = rows.filter(pl.col("role") != TEST)["loss"].drop_nulls()
    return loss in ("zero_one", "loss") and losses.is_in([0.0, bound]).all()


def promised_coverage(rows: pl.DataFrame, goal: Goal, bound: float) -> float:
    """The rows that the expected guarantee looks set to accept, by the fitting groups alone."""
    fit = part(rows.filter(pl.col("role") == FIT, ~pl.col("moved")), bound)
    certifying = rows.filter(role=CERTIFY).height
    if not certifying or not len(fit.groups):
        return 0.0
    largest = np.bincount(rows["group"].to_numpy()).max()
    margin = float(largest * len(fit.groups) / certifying)
    threshold = risk_control.conformal(fit, goal.max_risk / bound, margin).threshold
    return 0.0 if threshold is None else float(np.count_nonzero(fit.signal >= threshold))
