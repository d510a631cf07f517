"""The figures of `judge` for one cohort, each with its rows, its method and its caveats."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.judge.reading import DEV, HAS_LABEL, HAS_VERDICT, TEST
from selpred.inference import intervals
from selpred.inference.builder import joined, known
from selpred.stats import clustered, correction
from selpred.stats.cells import Floats, Integers
from selpred.stats.clustered import Design, Rate

Row = dict[str, Any]

RAW = "judge_rate"
BOUNDS = ("judge_rate_min", "judge_rate_max")
CORRECTED = ("rogan_gladen", "ppi", "ppi_tuned")
ANNOTATOR_KAPPA = "annotator_kappa"
NAMES = (RAW, *BOUNDS, "sensitivity", "specificity", "agreement", "kappa", *CORRECTED)
NO_PASS = "needs --pass"

_FEW_ERRORS = 5
_NO_ERRORS = "no interval: too few dev labels to show any of the judge's errors"
_NO_PAIRS = "no row has both a verdict and a resolved label"


class CohortRates:
    """Dev gives the labelled pairs and test the verdicts, unless the halves were drawn here.

    Then only the corrected rates keep to the halves, and all else rests on both.
    """

    def __init__(
        self, frame: pl.DataFrame, passes: Sequence[str], level: float, *, is_divided_here: bool
    ) -> None:
        self._passes, self._level = passes, level
        part = pl.col("part")
        self._dev = frame.filter(part == DEV, HAS_VERDICT, HAS_LABEL)
        self._test = frame.filter(part == TEST, HAS_VERDICT)
        self._pairs, self._judged = self._dev, frame.filter(part == TEST)
        self._no_pairs, self._no_verdicts = _NO_PAIRS.replace("row", "dev row"), "no test verdicts"
        if is_divided_here:
            self._judged = frame.filter(part.is_in([DEV, TEST]))
            self._pairs = self._judged.filter(HAS_VERDICT, HAS_LABEL)
            self._no_pairs, self._no_verdicts = _NO_PAIRS, "no verdicts"

    def rows(self, *, with_bounds: bool) -> Iterator[Row]:
        stated = self._judged.filter(HAS_VERDICT)
        yield self._rate(RAW, self._passed(stated, "verdict"), _design(stated), self._no_verdicts)
        if with_bounds:
            given = self._judged.filter(HAS_VERDICT | pl.col("is_unknown"))
            for name, unknown in zip(BOUNDS, (0.0, 1.0), strict=True):
                passed = np.nan_to_num(self._passed(given, "verdict"), nan=unknown)
                yield self._rate(name, passed, _design(given), self._no_verdicts)
        yield from self._error_rates()
        yield from self._corrected()

    def _error_rates(self) -> Iterator[Row]:
        pairs, design = self._pairs, _design(self._pairs, weighted=True)
        human, judge = self._passed(pairs, "label"), self._passed(pairs, "verdict")
        for name, truth, kind in (("sensitivity", 1, "pass"), ("specificity", 0, "failure")):
            among = human == truth
            lacking = f"no labelled answer is a {kind}" if design.n else self._no_pairs
            right = (judge[among] == truth).astype(float)
            yield self._rate(name, right, design.among(among), lacking)
        if not design.n:
            yield from (_unknown(name, self._no_pairs) for name in ("agreement", "kappa"))
            return
        agrees = (pairs["verdict"] == pairs["label"]).cast(pl.Float64).to_numpy()
        yield self._proportion("agreement", agrees, design)
        yield _kappa("kappa", pairs["verdict"], pairs["label"], design, self._level)

    def _corrected(self) -> Iterator[Row]:
        dev, test = self._dev, self._test
        lacking = [
            *([] if self._passes else [NO_PASS]),
            *([] if dev.height else [_NO_PAIRS.replace("row", "dev row")]),
            *([] if test.height else ["no test verdicts"]),
        ]
        if lacking:
            yield from (_unknown(name, lacking[0]) for name in CORRECTED)
            return
        human, judge = self._passed(dev, "label"), self._passed(dev, "verdict")
        designs = _design(dev, weighted=True), _design(test)
        verdicts = self._passed(test, "verdict")
        evidence = correction.Evidence(human, judge, designs[0], verdicts, designs[1])
        found = (
            correction.rogan_gladen(evidence, self._level),
            correction.ppi(evidence, self._level),
            correction.ppi(evidence, self._level, correction.tuned_trust(evidence)),
        )
        errors = int((human != judge).sum())
        for name, rate in zip(CORRECTED, found, strict=True):
            notes = []
            if math.isnan(rate.value):
                notes.append(
                    "needs dev labels that pass and dev labels that fail"
                    if human.min() == human.max()
                    else "the judge is too near chance: sensitivity + specificity is at most 1.1"
                )
            elif rate.interval and not errors and designs[0].n_groups < intervals.FEW_GROUPS:
                rate = Rate(rate.value)
                notes.append(_NO_ERRORS)
            elif rate.interval and errors < _FEW_ERRORS:
                notes.append(f"fewer than {_FEW_ERRORS} errors on dev: the interval runs narrow")
            if name == "rogan_gladen" and rate.value in (0, 1):
                notes.append("clipped to [0, 1]")
            elif rate.value < 0 or rate.value > 1:
                notes.append("outside [0, 1], because it is not clipped")
            method = "delta method" if name == "rogan_gladen" else "normal"
            yield _row(name, rate, designs, method, notes)

    def _passed(self, frame: pl.DataFrame, column: str) -> Floats:
        return frame[column].is_in(self._passes).cast(pl.Float64).to_numpy()

    def _rate(self, name: str, values: Floats, design: Design, lacking: str) -> Row:
        if not (self._passes and design.n):
            return _unknown(name, lacking if self._passes else NO_PASS)
        return self._proportion(name, values, design)

    def _proportion(self, name: str, values: Floats, design: Design) -> Row:
        rate = clustered.proportion(values, design, self._level)
        return _row(name, rate, [design], intervals.WILSON)


def rate_of_test_labels(frame: pl.DataFrame, passes: Sequence[str], level: float) -> Row | None:
    """The share of the test split's own labels that pass. No other rate uses them."""
    labelled = frame.filter(pl.col("part") == TEST, HAS_LABEL)
    if not (passes and labelled.height):
        return None
    design = _design(labelled, weighted=True)
    passed = labelled["label"].is_in(passes).cast(pl.Float64).to_numpy()
    return _row("check", clustered.proportion(passed, design, level), [design], intervals.WILSON)


def annotator_kappas(frame: pl.DataFrame, votes: pl.DataFrame, level: float) -> Iterator[Row]:
    """A row per pair of annotators who voted on any of the same answers, in any split."""
    cast = frame.select("row_index", "group", "weight").join(
        votes, on="row_index", maintain_order="left"
    )
    both = cast.join(votes, on="row_index", suffix="_2", maintain_order="left")
    both = both.filter(pl.col("annotator") < pl.col("annotator_2"))
    pairs = both.partition_by("annotator", "annotator_2", as_dict=True, maintain_order=True)
    for (first, second), shared in sorted(pairs.items(), key=lambda pair: pair[0]):
        design = _design(shared, weighted=True)
        row = _kappa(ANNOTATOR_KAPPA, shared["label"], shared["label_2"], design, level)
        yield row | {"cohort_key": "annotators", "cohort_value": f"{first} & {second}"}


def _design(frame: pl.DataFrame, *, weighted: bool = False) -> Design:
    """Only labels are sampled, so only the figures that rest on them are weighted."""
    weights = frame["weight"].to_numpy() if weighted else np.ones(frame.height)
    return Design(frame["group"].to_numpy(), weights)


def _kappa(name: str, first: pl.Series, second: pl.Series, design: Design, level: float) -> Row:
    codes: Integers = (pl.concat([first, second]).rank("dense") - 1).to_numpy().astype(np.int64)
    rate = clustered.kappa(codes[: design.n], codes[design.n :], design, level)
    notes = ["undefined where both give one answer throughout"] if math.isnan(rate.value) else []
    return _row(name, rate, [design], "delta method", notes)


def _unknown(name: str, why: str) -> Row:
    return {"metric": name, "n": 0, "n_groups": 0, "note": why}


def _row(
    name: str, rate: Rate, designs: Sequence[Design], method: str, caveats: Sequence[str] = ()
) -> Row:
    notes, fewest = list(caveats), min(design.n_groups for design in designs)
    is_plain = all(design.is_plain for design in designs)
    if rate.interval is not None:
        if fewest < intervals.FEW_GROUPS and method != intervals.WILSON:
            notes.append(intervals.RUNS_NARROW)
    elif not (math.isnan(rate.value) or _NO_ERRORS in notes):
        notes.append(intervals.ONE_GROUP if fewest < 2 else "no interval: the rows do not vary")
    if not is_plain:
        method = f"{'t' if method == 'normal' else method}, groups and weights"
    return {
        "metric": name,
        "estimate": known(rate.value),
        **intervals.Uncertainty(rate.interval, rate.interval and method).columns,
        "n": sum(design.n for design in designs),
        "n_groups": sum(design.n_groups for design in designs),
        "note": joined(notes),
    }
