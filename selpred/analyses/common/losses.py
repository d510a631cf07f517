"""The largest value that a loss can take. Without one, no guarantee is possible."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from selpred.arguments import check_positive
from selpred.errors import SelpredError, listing, quoted
from selpred.model import FORECAST_LOSSES
from selpred.samples.reader import IS_ANSWERED, Sample
from selpred.samples.signals import described

_STATE_IT = "Give the largest loss possible, not merely the largest seen, with --max-loss"


def loss_bound(samples: Sequence[Sample], stated: float | None, notes: list[str]) -> float:
    """The number that scales these samples' loss to [0, 1]."""
    if stated is not None:
        check_positive("--max-loss", stated, example=10)
    kinds = {(sample.loss, sample.loss_scale): None for sample in samples}
    if len(kinds) > 1:
        shown = listing(f"{loss} over {scale:g}" if scale else loss for loss, scale in kinds)
        raise SelpredError(
            f"the runs measure different losses ({shown}), so their risks don't compare.",
            "Name one for all with --loss, such as --loss zero_one, or --loss abs --max-loss 10.",
        )
    bound = float(stated or max(_own_bound(sample, notes) for sample in samples))
    for sample in samples:
        beyond = sample.frame.filter(IS_ANSWERED & ~pl.col("loss").is_between(0, bound))
        if not beyond.is_empty():
            item, loss = beyond.sort("item", "repeat").select("item", "loss").row(0)
            raise SelpredError(
                f"{described(sample.run)}: the loss is {loss:g} on item {quoted(item)}, outside 0 "
                f"to {bound:g}. An unbounded loss has no guarantee.",
                f"{_STATE_IT}." if loss > 0 else "Shift the loss so that its least value is 0.",
            )
    if bound != 1:
        notes.append(f"No loss is assumed ever to exceed {bound:g}.")
    return bound


def _own_bound(sample: Sample, notes: list[str]) -> float:
    span = sample.run.score_range
    if sample.loss in ("abs", "squared", *FORECAST_LOSSES):
        if span is None:
            raise SelpredError(
                f"{described(sample.run)}: the loss {quoted(sample.loss)} is unbounded, and an "
                "unbounded loss has no guarantee.",
                f"{_STATE_IT}{'' if sample.is_forecast else ', or use --loss zero_one'}.",
            )
        return span if sample.loss == "abs" else span * span
    if sample.loss == "loss" or (sample.loss == "abs_norm" and span is None):
        notes.append("No loss is assumed ever to exceed 1; if one can, give --max-loss.")
    return 1.0
