"""The pass rate that people would give, from a judge's verdicts and a sample of human labels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from selpred.stats.cells import Floats
from selpred.stats.clustered import LEAST_ERROR, Design, Rate, critical_value
from selpred.stats.intervals import Interval, normal_quantile

# Rogan-Gladen divides by Youden's J, and is too unstable to report at this J or below.
LEAST_YOUDEN = 0.1


@dataclass(frozen=True, eq=False)
class Evidence:
    """Two samples of disjoint groups, neither empty. A pass is 1 and a failure 0."""

    # The labelled sample: the human's and the judge's word on each answer.
    human: Floats
    judge: Floats
    labelled: Design
    # The sample that only the judge need have seen.
    verdicts: Floats
    judged: Design

    @property
    def is_plain(self) -> bool:
        return self.labelled.is_plain and self.judged.is_plain

    def margin(self, slope: float, residuals: Floats, level: float) -> float:
        """Half the interval of slope * mean(verdicts) + mean(residuals); NaN if there is none."""
        variance = slope**2 * self.judged.variance(self.verdicts, plain=self.is_plain)
        error = math.sqrt(variance + self.labelled.variance(residuals, plain=self.is_plain))
        if not error > LEAST_ERROR:
            return math.nan
        return critical_value(level, self.labelled, self.judged) * error


def ppi(evidence: Evidence, level: float, trust: float = 1.0) -> Rate:
    """Prediction-powered inference: the judge's rate, less its error on the labelled sample.

    `trust` is the weight lambda on the judge. At 0 this is the mean of the labels alone.
    """
    residuals = evidence.human - trust * evidence.judge
    value = trust * evidence.judged.mean(evidence.verdicts) + evidence.labelled.mean(residuals)
    margin = evidence.margin(trust, residuals, level)
    return Rate(value, None if math.isnan(margin) else Interval(value - margin, value + margin))


def ppi_tuned(evidence: Evidence, level: float) -> Rate:
    """PPI with the tuned lambda, and an interval that holds with few labels.

    As in Agresti and Coull's interval, each of the four kinds of (human, judge) pair gains z^2/4
    pseudo-groups, which stand for the errors that a small sample does not show.
    """
    trust, labelled = tuned_trust(evidence), evidence.labelled
    value = ppi(evidence, level, trust).value
    if min(labelled.n_groups, evidence.judged.n_groups) < 2:
        return Rate(value)
    residuals, pseudo = evidence.human - trust * evidence.judge, np.array([0, 1, -trust, 1 - trust])
    size, added = labelled.effective_groups, normal_quantile(level) ** 2
    real, seen = size / (size + added), labelled.mean(residuals)
    mean = real * seen + (1 - real) * float(pseudo.mean())
    spread = size * labelled.variance(residuals, plain=evidence.is_plain) + (seen - mean) ** 2
    variance = (real * spread + (1 - real) * float(((pseudo - mean) ** 2).mean())) / (size + added)
    variance += trust**2 * evidence.judged.variance(evidence.verdicts, plain=evidence.is_plain)
    margin = critical_value(level, labelled, evidence.judged) * math.sqrt(variance)
    centre = value - seen + mean
    low, high = np.clip([centre - margin, centre + margin], 0, 1).tolist()
    return Rate(value, Interval(min(low, value), max(high, value)))


def tuned_trust(evidence: Evidence) -> float:
    """The lambda in [0, 1] that makes PPI's interval narrowest on independent rows."""
    labelled, n, big_n = evidence.labelled, evidence.labelled.n, evidence.judged.n
    human, judge = labelled.mean(evidence.human), labelled.mean(evidence.judge)
    covariance = labelled.mean((evidence.human - human) * (evidence.judge - judge))
    pooled = (n * judge + big_n * evidence.judged.mean(evidence.verdicts)) / (n + big_n)
    variance = pooled * (1 - pooled) * (n + big_n) / (n + big_n - 1)
    if variance <= 0:
        return 0.0
    return float(np.clip(covariance / ((1 + n / big_n) * variance), 0, 1))


def rogan_gladen(evidence: Evidence, level: float) -> Rate:
    """The judge's rate with its two error rates undone, within [0, 1], by the delta method."""
    human, judge, labelled = evidence.human, evidence.judge, evidence.labelled
    if human.min() == human.max():
        return Rate(math.nan)
    prevalence = labelled.mean(human)
    sensitivity = labelled.mean(human * judge) / prevalence
    false_passes = labelled.mean((1 - human) * judge) / (1 - prevalence)
    youden = sensitivity - false_passes
    # Rounded, because 0.8 - 0.7 exceeds 0.1 in floating point.
    if round(youden, 12) <= LEAST_YOUDEN:
        return Rate(math.nan)
    unclipped = (evidence.judged.mean(evidence.verdicts) - false_passes) / youden
    value = min(max(unclipped, 0.0), 1.0)
    of_passes = value * human * (judge - sensitivity) / prevalence
    of_failures = (1 - value) * (1 - human) * (judge - false_passes) / (1 - prevalence)
    margin = evidence.margin(1 / youden, (of_passes + of_failures) / youden, level)
    low, high = np.clip([unclipped - margin, unclipped + margin], 0, 1).tolist()
    return Rate(value, Interval(low, high) if low < high else None)
