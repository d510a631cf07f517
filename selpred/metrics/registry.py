"""Every metric, by name. The formulas are in docs/methods/metrics.md."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from selpred.arguments import check_choice, check_count, check_share
from selpred.errors import SelpredError, UsageError, counted, quoted, suggestion
from selpred.metrics import forecasts, judges, outcomes, repeats
from selpred.metrics.metric import (
    HIGHER,
    LOWER,
    Metric,
    Total,
    answered_rows,
    count_of,
    every_row,
    mean,
    needs_correct,
    needs_probability,
    needs_signal,
    needs_verdicts,
)
from selpred.metrics.rejection import PRR
from selpred.model import DEFAULT_BINS
from selpred.samples.rows import Rows, zero_outside
from selpred.stats.cells import Floats
from selpred.stats.resampling.tasks import Reading

ALL = "all"
AREAS = ("aurc", "augrc")
_DEFAULTS = ("coverage", "accuracy", "risk", *AREAS, "auroc", "ece")
# A forecast's report holds these only where the user chose a signal or a loss.
_SELECTIVE = ("risk", *AREAS)
_WITH_PARAMETER = ("aurc@T", "augrc@T", "risk@T", "coverage@A", "pass@K", "pass^K")
_PROBABILITY = (needs_signal, needs_probability, needs_correct)
# A stated certainty that is wrong has an infinite log loss; this is scikit-learn's floor too.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def _area(name: str, reading: Reading) -> Metric:
    return Metric(name, LOWER, (reading,), among=every_row, requires=(needs_signal,))


def common_area(area: str) -> Metric:
    """An area that stops at the smaller of two paired arms' coverages."""
    return _area(f"{area}@common", Reading(area, common=True))


def _excess(area: str) -> Metric:
    terms = (Reading(area), Reading(f"{area}_optimal"))
    return Metric(f"e{area}", LOWER, terms, np.subtract, every_row, (needs_signal,))


def _ece(n_bins: int, closed: Literal["left", "right"]) -> Metric:
    gaps = Total(
        "calibration gap",
        lambda rows: zero_outside(rows.answered, rows.correct - rows.signal),
        lambda rows: rows.bins(n_bins, closed),
        n_bins,
    )
    return Metric(
        "ece",
        LOWER,
        (gaps, count_of(answered_rows)),
        # cumsum adds in a fixed order, which sum does not promise.
        lambda gap, answered: np.abs(gap).cumsum(axis=-1)[..., -1] / answered,
        requires=_PROBABILITY,
        caveat=lambda rows: "ece is biased upward",
        parts=lambda gap, answered: gap / answered[:, None],
    )


def _brier(rows: Rows) -> Floats:
    return rows.correct * (1 - rows.signal) ** 2 + (1 - rows.correct) * rows.signal**2


def _log_loss(rows: Rows) -> Floats:
    stated = np.clip(rows.signal, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return -(rows.correct * np.log(stated) + (1 - rows.correct) * np.log1p(-stated))


def _certain_but_wrong(rows: Rows) -> str | None:
    wrong = ((rows.signal == 1) & (rows.correct < 1)) | ((rows.signal == 0) & (rows.correct > 0))
    if not (count := int(wrong.sum())):
        return None
    return f"infinite but for clipping at 2e-16: {counted(count, 'row')} certain and wrong"


_METRICS = {
    metric.name: metric
    for metric in (
        Metric(
            "coverage",
            HIGHER,
            (count_of(answered_rows), count_of(every_row)),
            np.divide,
            every_row,
            share_of=lambda rows: rows.answered.astype(float),
        ),
        mean(
            "accuracy", HIGHER, lambda rows: rows.correct, requires=(needs_correct,), is_share=True
        ),
        mean("risk", LOWER, lambda rows: rows.loss, is_share=True),
        *(_area(name, Reading(name)) for name in (*AREAS, "aurc_achievable", "aurc_attainable")),
        *(
            Metric(f"{area}_optimal", LOWER, (Reading(f"{area}_optimal"),), among=every_row)
            for area in AREAS
        ),
        *map(_excess, AREAS),
        Metric(
            "auroc",
            HIGHER,
            (Reading("auroc"),),
            requires=(needs_signal, needs_correct),
            undefined="needs both right and wrong answers",
        ),
        _ece(DEFAULT_BINS, "left"),
        mean("brier", LOWER, _brier, requires=_PROBABILITY),
        mean("log_loss", LOWER, _log_loss, requires=_PROBABILITY, caveat=_certain_but_wrong),
        PRR,
        outcomes.OVERALL_ACCURACY,
        outcomes.FAILURE_RATE,
        *forecasts.METRICS,
        judges.AGREEMENT,
    )
}


def names() -> list[str]:
    """What `all` may stand for. The others take a parameter, or need a judge's labels."""
    return list(_METRICS)


def _with_parameter(name: str) -> Metric:
    kind, _, text = name.partition("@")
    try:
        at = float(text)
    except ValueError:
        at = math.nan
    if kind == "coverage":
        if not math.isfinite(at):
            raise UsageError(f"{quoted(name)} needs a risk after the @.", "Such as coverage@0.05.")
        return Metric(
            name,
            HIGHER,
            (Reading("coverage_at", at),),
            among=every_row,
            requires=(needs_signal,),
            caveat=lambda rows: "in-sample, so no guarantee: `selpred threshold` certifies one",
        )
    if not 0 < at <= 1:
        raise UsageError(
            f"{quoted(name)} needs a coverage above 0 and at most 1.", f"Such as {kind}@0.5."
        )
    if kind in AREAS:
        return _area(name, Reading(kind, at))
    return Metric(
        name,
        LOWER,
        (Reading("risk_at", at),),
        among=every_row,
        requires=(needs_signal,),
        undefined=f"coverage does not reach {text}",
    )


def _defaults(arms: Sequence[Rows], selective: bool, statuses: Collection[str]) -> Sequence[str]:
    failures = [outcomes.FAILURE_RATE.name] * ("error" in statuses)
    if any(map(forecasts.needs_forecasts, arms)):
        differs = (failures or "abstained" in statuses) and all(map(needs_verdicts, arms))
        return [*_DEFAULTS, *([outcomes.OVERALL_ACCURACY.name] if differs else ()), *failures]
    abstains = not all(rows.answered.all() for rows in arms)
    report = [metric.name for metric in forecasts.METRICS]
    return [
        *report,
        *(["coverage"] if abstains else ()),
        *(_SELECTIVE if selective else ()),
        *failures,
    ]


@dataclass(frozen=True)
class MetricChoice:
    """The user's `--metric` flags, and the settings that metrics read."""

    metric: tuple[str, ...] = ()
    bins: int = DEFAULT_BINS
    bin_closed: str = "left"
    # The level of a forecast's central interval.
    interval: float = forecasts.DEFAULT_INTERVAL

    def __post_init__(self) -> None:
        check_count("--bins", self.bins, least=1, most=1000)
        check_choice("--bin-closed", self.bin_closed, ["left", "right"])
        check_share("--interval", self.interval, example=0.9)
        for name in self.metric:
            if name != ALL:
                self.get(name)

    @property
    def closed(self) -> Literal["left", "right"]:
        return "left" if self.bin_closed == "left" else "right"

    def get(self, name: str) -> Metric:
        if name == "ece":
            return _ece(self.bins, self.closed)
        if name in judges.METRICS:
            return judges.METRICS[name]
        if name in _METRICS:
            return _METRICS[name]
        if name.startswith(outcomes.MEAN_PREFIX):
            return outcomes.mean_of(name)
        if metric := repeats.named(name):
            return metric
        if "@" in name and name.partition("@")[0] in (*AREAS, "risk", "coverage"):
            return _with_parameter(name)
        raise UsageError(
            f"there is no metric {quoted(name)}.",
            suggestion(
                name,
                [*_METRICS, "majority", "mean:NAME", *_WITH_PARAMETER, *judges.METRICS],
                "Metrics",
            ),
        )

    def for_arms(
        self,
        arms: Sequence[Rows],
        signal_choices: str,
        *,
        selective: bool = False,
        statuses: Collection[str] = (),
    ) -> list[Metric]:
        """The metrics that were named; with none named, the defaults that suit all the arms.

        `selective` says that the user chose a signal or a loss. With abstentions or errors among
        `statuses`, the defaults gain the metrics that count them.
        """
        named = [self._for(name, arms) for name in self.metric if name != ALL]
        for metric in named:
            if needs_signal in metric.requires and not all(rows.ranker for rows in arms):
                raise SelpredError(f"the metric {metric.name} needs a signal.", signal_choices)
        implied = (
            names()
            if ALL in self.metric
            else ()
            if self.metric
            else _defaults(arms, selective, statuses)
        )
        suitable = [
            metric
            for metric in map(self.get, implied)
            if not any(unmet(rows) for rows in arms for unmet in metric.requires)
        ]
        return list({metric.name: metric for metric in [*suitable, *named]}.values())

    def _for(self, name: str, arms: Sequence[Rows]) -> Metric:
        if name.startswith(outcomes.MEAN_PREFIX) and any(rows.has(name) for rows in arms):
            return outcomes.mean_of(name, is_measure=False)
        return self.get(name)

    def parameters(self) -> dict[str, Any]:
        return vars(self) | {"metric": list(self.metric), "interval": float(self.interval)}
