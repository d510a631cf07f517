"""`cascade`: choose a threshold on some groups, certify it on others, and price it on the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.cascade import costs, reading, routing, summary
from selpred.analyses.cascade.reading import Questions
from selpred.analyses.cascade.routing import Routing
from selpred.analyses.cascade.summary import BIG, CASCADE, CHEAP, NO_SAVING, RANDOM, REFERENCE
from selpred.analyses.cascade.view import VIEW
from selpred.analyses.common import parts, standing
from selpred.analyses.common.parts import CERTIFY, TEST
from selpred.analyses.threshold import checking, export
from selpred.analyses.threshold.checking import CERTIFIED, FAILS, NOT_CERTIFIABLE
from selpred.analyses.threshold.summary import in_doubt
from selpred.arguments import FilePath, check_positive, check_share
from selpred.errors import UsageError, counted, listing, quoted
from selpred.inference.builder import ResultBuilder
from selpred.policy.documents import Document
from selpred.result import Findings
from selpred.samples.reader import signal_column
from selpred.samples.rows import Population
from selpred.samples.selection import Arm
from selpred.stats.decisions import risk_control
from selpred.stats.decisions.risk_control import Claim

_MEASURES = [name + end for name in routing.MEASURES for end in ("", "_low", "_high")]
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("option", "run", "signal"), pl.String),
        **dict.fromkeys(("threshold", *_MEASURES), pl.Float64),
        **dict.fromkeys(("n", "n_groups"), pl.Int64),
        "measured_on": pl.String,
        "p_value": pl.Float64,
        "recommended": pl.Boolean,
        **dict.fromkeys(("verdict", "note"), pl.String),
    }
)


@dataclass(frozen=True)
class Options:
    cost: costs.Given
    # In the units of the loss.
    margin: float
    delta: float
    max_loss: float | None
    intersection: bool
    policy: FilePath | None

    def __post_init__(self) -> None:
        check_positive("--margin", self.margin, example=0.02)
        check_share("--delta", self.delta, example=0.1)


@dataclass(frozen=True)
class _Option:
    # The columns that no measurement gives.
    labels: dict[str, Any]
    routing: Routing
    # For a cascade that may be recommended: the cost that it saves outside the test groups.
    merit: float | None = None


def cascade(request: Request[Options]) -> Findings:
    own, selection, resampling = request.options, request.selection, request.resampling
    export.check_path(request, own.policy)
    cheap, big = arms = _arms(request)
    prices, builder = costs.by_run(own.cost, [cheap.run, big.run]), ResultBuilder()
    flags = (own.max_loss, own.intersection, resampling.seed)
    questions = reading.read(request.reader, arms, selection, prices, *flags, builder)
    request.reader.release()
    frame, signals = questions.population.frame, questions.cheap.signals
    _check_scales(frame, own.margin, questions.bound, big)
    largest = int(np.bincount(frame["group"].to_numpy()).max())
    alpha, delta = own.margin / questions.bound, own.delta / len(signals)
    claim = Claim(alpha, delta, risk_control.BETTING, largest, per_question=True)
    options = [
        _Option({"option": CHEAP, "run": cheap.run}, Routing.alone(cheap=True)),
        _Option({"option": BIG, "run": big.run, "verdict": REFERENCE}, Routing.alone(cheap=False)),
        _random(questions, replace(claim, delta=own.delta), resampling.seed),
        *(_cascade(questions, signal, claim) for signal in signals),
    ]
    best = max((one for one in options if one.merit), key=lambda one: one.merit or 0, default=None)
    chosen = best.labels if best else options[3].labels | {"threshold": None}
    doubt = standing.doubt(request, builder.notes, [questions.cheap])
    winner = None if doubt else best or options[1]
    refusal = [in_doubt(doubt)] if doubt else []
    role = TEST if TEST in frame["role"] else CERTIFY if CERTIFY in frame["role"] else parts.FIT
    held_out = Population.ordered(frame.filter(role=role).drop("group"), False)
    measures = routing.measured(held_out, [one.routing for one in options], resampling)
    rows = [
        _row(one, found, own.margin) | {"measured_on": role, "recommended": one is winner}
        for one, found in zip(options, measures, strict=True)
    ]
    shown = str(chosen["signal"])
    builder.attach("curve", routing.curve(held_out.frame, shown), signal=shown)
    sizes = parts.group_counts(frame)
    builder.notes += summary.assumptions(rows, sizes, own.delta, selection.where, resampling)
    parameters = {
        **request.parameters(selection, resampling),
        "cost": prices,
        "margin": float(own.margin),
        "delta": float(own.delta),
        "max_loss": questions.bound,
        "intersection": own.intersection,
    }
    findings = builder.findings(
        "cascade",
        pl.DataFrame([{name: row.get(name) for name in SCHEMA} for row in rows], SCHEMA),
        parameters,
        seed=resampling.seed,
        counts={**questions.counts, "groups": sizes, "tests": len(signals)},
        conclusions=refusal or summary.conclusions(rows, own.margin, own.delta, questions.bound),
        failures=refusal or summary.failures(rows, own.margin, questions.bound),
    )
    document = None if doubt else partial(_policy, request, questions, chosen, findings)
    return export.delivered(request, findings, own.policy, document)


def _arms(request: Request[Options]) -> tuple[Arm, Arm]:
    if [len(match) for match in request.matches] != [1, 1]:
        raise UsageError(
            f"a cascade is of two runs, and these are {listing(request.arms)}.",
            "Name the cheap one, then the big one.",
        )
    (cheap,), (big,) = request.matches
    if cheap.run == big.run:
        raise UsageError(f"{quoted(big.run)} is both the cheap run and the big one.", "Name two.")
    return cheap, big


def _check_scales(frame: pl.DataFrame, margin: float, bound: float, big: Arm) -> None:
    if margin >= bound:
        raise UsageError(
            f"--margin {margin:g} is not below the largest possible loss, {bound:g}.",
            "For 2 points, write 0.02.",
        )
    cheap_cost, big_cost = frame.select(pl.col("cheap_cost", "big_cost").mean()).row(0)
    if cheap_cost >= big_cost:
        raise UsageError(
            f"an answer of {quoted(big.run)} costs {big_cost:.4g} and one of the cheap run "
            f"{cheap_cost:.4g}, so no cascade can save anything.",
            "Name the cheap run first, and check --cost.",
        )


def _random(questions: Questions, claim: Claim, seed: int) -> _Option:
    """The same promise, kept without a signal: a coin takes its place."""
    seen = questions.population.frame.filter(pl.col("role") != TEST)
    coins = pl.Series(np.random.default_rng(seed).random(seen.height))
    ranked = seen.with_columns(coin=pl.when("answered").then(coins).otherwise(-np.inf))
    found = routing.certify(ranked, "coin", questions.bound, claim)
    share = 0.0 if found.threshold is None else 1 - found.threshold
    verdict = CERTIFIED if share else NOT_CERTIFIABLE
    labels = {"option": RANDOM, "p_value": found.p_value, "verdict": verdict}
    return _Option(labels, Routing.at_random(share))


def _cascade(questions: Questions, signal: str, claim: Claim) -> _Option:
    """Without a threshold, it sends everything to the big model and never asks the cheap one."""
    frame = questions.population.frame
    seen = frame.filter(pl.col("role") != TEST)
    found = routing.certify(seen, signal_column(signal), questions.bound, claim)
    labels = {"option": CASCADE, "run": questions.cheap.run.name, "signal": signal, **vars(found)}
    if found.threshold is None:
        note = "even the surest answers are not shown to be within the margin"
        fewest = risk_control.fewest_groups(claim)
        if (have := parts.group_counts(frame)[CERTIFY]) < fewest:
            needed = counted(fewest, "certifying group")
            note = f"it takes {needed} even if the models always agree, and has {have:,}"
        refusal = {"verdict": NOT_CERTIFIABLE, "note": note}
        return _Option(labels | refusal, Routing.alone(cheap=False))
    rule = Routing.by_signal(signal, found.threshold)
    if (saved := rule.saved(seen)) <= 0:
        note = "it keeps too few answers to pay for the cheap model"
        return _Option(labels | {"verdict": NO_SAVING, "note": note}, rule)
    answers = seen.filter("answered")
    if why := questions.standings[signal].objection(answers, signal_column(signal), "cheap_loss"):
        return _Option(labels | {"verdict": CERTIFIED, "note": why}, rule)
    return _Option(labels | {"verdict": CERTIFIED}, rule, saved)


def _row(option: _Option, measures: dict[str, Any], margin: float) -> dict[str, Any]:
    row = measures | option.labels
    is_big = row["option"] == BIG or row.get("verdict") == NOT_CERTIFIABLE
    fixed = ["kept"] if row.get("threshold") is None else []
    # These follow from the option itself, and are no estimates.
    for name in [*fixed, *(["saving", "excess_risk"] if is_big else [])]:
        row[f"{name}_low"] = row[f"{name}_high"] = None
    low, high = row["excess_risk_low"], row["excess_risk_high"]
    if low is not None and low > margin:
        return row | {"verdict": FAILS}
    holds = high is not None and high <= margin
    return {"verdict": checking.HOLDS if holds else summary.INCONCLUSIVE} | row


def _policy(
    request: Request[Options], questions: Questions, chosen: dict[str, Any], findings: Findings
) -> Document:
    cheap, big = (arm.run for arm in request.arms)
    parameters = findings.provenance["parameters"]
    guarantee = {
        "kind": CASCADE,
        **{name: parameters[name] for name in ("margin", "delta", "cost")},
        "methods": [risk_control.BETTING],
        "groups": findings.counts["groups"],
        **export.basis(questions.cheap, request.selection, findings),
    }
    return export.policy_document(
        request.reader,
        request.reader.columns(cheap),
        chosen["signal"],
        chosen["threshold"],
        None,
        # An answer without a signal is safe with the big model.
        "last",
        guarantee,
        routes={CHEAP: cheap, BIG: big},
    )


ANALYSIS = Analysis(Options, cascade, VIEW)
