"""A report's findings, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import polars as pl

from selpred.errors import counted
from selpred.inference.differences import BETTER
from selpred.notes import kind_of
from selpred.render.tables import Row, cohort_label, grouped, slice_label
from selpred.report.preference import Ranking
from selpred.result import Findings
from selpred.samples.selection import Arm

_MEANINGS = {
    "augrc": "the loss that gets through per question, averaged over all thresholds",
    "risk": "the mean loss of its answers",
    "crps": "how far a forecast's distribution lies from the outcome",
    "wis": "how far a forecast's quantiles lie from the outcome",
    "agreement": "the share of verdicts that match the human label",
}
_MOST_NAMED = 4
_LONGEST_LIST = 200
_ROWS_FOR_A_REMARK = 20
# Only an interval that ends below this shows that a signal is of little use, and not just untested.
_WEAK_AUROC = 0.62
# A confirmed gap that is smaller is in its table, but is no headline.
_NOTABLE_OVERCONFIDENCE = 0.05


def meaning(metric: str) -> str:
    name, _, stop = metric.partition("@")
    reach = f" up to {float(stop):.0%} coverage, which every run reaches" if stop else ""
    way = "higher" if name == "agreement" else "lower"
    return f"{_MEANINGS[name]}{reach}; {way} is better"


def amount(risk: float, is_share: bool) -> str:
    """A risk, as a percentage where it is a share of answers.

    >>> amount(0.0512, True), amount(0.5, True), amount(19703.06, False), amount(0.0512, False)
    ('5.1%', '50%', '19,703', '0.0512')
    """
    if is_share:
        if 0 < (margin := min(risk, 1 - risk)) < 0.001:
            return "under 0.1%" if risk < 0.5 else "over 99.9%"
        return f"{risk:.{1 if 0 < margin < 0.0995 else 0}%}"
    return f"{risk:,.0f}" if abs(risk) >= 1000 else f"{risk:.3g}"


def _and(names: Sequence[str], word: str = "and") -> str:
    """A list for a sentence.

    >>> _and("a"), _and("abc"), _and("abcdef", "or")
    ('a', 'a, b and c', 'a, b, c or 3 more')
    """
    fitting = sum(length <= _LONGEST_LIST for length in accumulate(map(len, names)))
    if len(names) > max(1, min(fitting, _MOST_NAMED)):
        named = max(1, min(fitting, _MOST_NAMED - 1))
        names = [*names[:named], f"{len(names) - named:,} more"]
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]


def _with_signal(arm: Arm) -> str:
    return f"{arm.run}, with {arm.signal} as its signal" if arm.signal else arm.run


def headline(ranking: Ranking) -> str:
    leader, contenders = ranking.leader, ranking.contenders
    rivals = [arm for arm in ranking.by_run[1:] if arm.run in {other.run for other in contenders}]
    if len(ranking.arms) == 1:
        return f"{leader.run} has nothing to be compared with."
    if not any(row["p_adjusted"] is not None for row in ranking.differences.values()):
        return f"No winner can be named: {leader} leads, but that could not be tested."
    if rivals:
        same = all(arm.signal == leader.signal for arm in rivals)
        first, *others = (arm.run if same else str(arm) for arm in (leader, *rivals))
        return f"No clear winner: {first} leads, but {_and(others, 'or')} may be as good."
    if not contenders and len(ranking.by_run) == 1:
        return f"For {leader.run}, prefer the signal {leader.signal}."
    if not contenders:
        return f"Prefer {_with_signal(leader)}."
    signals = _and([str(arm.signal) for arm in (leader, *contenders)], "or")
    start = f"Prefer {leader.run}. Its" if len(ranking.by_run) > 1 else f"For {leader.run}, the"
    return f"{start} best signal is not clear: {signals}."


def alone(board: Findings, arm: Arm, loss: str) -> str:
    """The headline for a run that has no rival."""
    own = {row["metric"]: row for row in board.frame.filter(run=arm.run).to_dicts()}
    if loss != "zero_one":
        mean = own.get("risk") or own[loss]
        return f"{arm.run} has a mean loss ({loss}) of {amount(mean['estimate'], False)}."
    start = f"{arm.run} is right on {amount(own['accuracy']['estimate'], True)} of its answers"
    if not arm.signal or own["auroc"]["ci_low"] is None:
        return f"{start}."
    knows = "helps to tell" if own["auroc"]["ci_low"] > 0.5 else "does not clearly tell"
    return f"{start}, and {arm.signal} {knows} which (auroc {own['auroc']['estimate']:.2f})."


def evidence(ranking: Ranking, level: float) -> list[str]:
    """Why the headline says what it says."""
    tested = {arm: row for arm, row in ranking.differences.items() if row["estimate"] is not None}
    if not tested:
        return []
    runner_up = next((arm for arm in tested if arm.run != ranking.leader.run), next(iter(tested)))
    row = tested[runner_up]
    own, other = (amount(row[f"{side}_estimate"], False) for side in ("baseline", "candidate"))
    same = runner_up.signal == ranking.leader.signal
    first, second = (arm.run if same else str(arm) for arm in (ranking.leader, runner_up))
    shared = f", on the {counted(row['n'], 'row')} that both have" if ranking.intersection else ""
    sentences = [
        f"{first} has {ranking.metric} {own}, against {other} for {second}{shared}. "
        f"The {ranking.metric} is {meaning(ranking.metric)}."
    ]
    if row["p_adjusted"] is None:
        return sentences
    others, open_ = len(ranking.arms) - 1, len(ranking.contenders)
    if others == 1:
        outcome = "cannot tell them apart" if open_ else "confirms the difference"
        return [*sentences, f"A paired test {outcome}, at {level * 100:g}% confidence."]
    kind = "choices of run and signal" if ranking.leader.signal else "runs"
    kind = kind if len(ranking.by_run) > 1 else "signals"
    beaten = {0: "each", others: "none"}.get(open_, f"{others - open_:,}")
    sentences.append(
        f"It beats {beaten} of the {others:,} other {kind} in paired tests that allow for the "
        "search."
    )
    if open_:
        sentences[-1] += (
            f" With {level * 100:g}% confidence, the best is among "
            f"{_and([str(arm) for arm in (ranking.leader, *ranking.contenders)])}."
        )
    # Too few resamples can be why nothing is clear.
    notes = ranking.comparison.assumptions if ranking.comparison and open_ else []
    return sentences + [note for note in notes if kind_of(note) == "few_resamples"]


def gain_from_refusing(curve: pl.DataFrame, is_share: bool) -> list[str]:
    """What the point nearest to half of one curve offers, if there is one worth a sentence."""
    if curve.height < 2:
        return []
    whole = curve.row(-1, named=True)
    distance = (pl.col("coverage") / whole["coverage"] - 0.5).abs()
    near = curve.filter(distance < 0.45, pl.col("n") >= _ROWS_FOR_A_REMARK)
    if near.is_empty() or not whole["selective_risk"]:
        return []
    half = near.sort(distance, maintain_order=True).row(0, named=True)
    before, after = (amount(row["selective_risk"], is_share) for row in (whole, half))
    start = f"It is wrong on {before} of its answers, and on"
    start = start if is_share else f"Its mean loss is {before}, and"
    return [f"{start} {after} if it answers only the {half['coverage']:.0%} it is surest of."]


def lack_of_skill(ablation: Findings, arm: Arm) -> list[str]:
    own = ablation.frame.filter(signal=arm.signal, metric="augrc")
    if own["verdict"][0] in (None, BETTER):
        return []
    return [f"{arm.signal} does not clearly rank its errors better than chance would."]


def honesty(bins: Sequence[Row], signal: str) -> str:
    n = sum(row["n"] for row in bins)
    stated, right = (
        sum(row[key] * row["n"] for row in bins) / n for key in ("confidence", "accuracy")
    )
    ece = sum(abs(row["confidence"] - row["accuracy"]) * row["n"] for row in bins) / n
    return (
        f"Read as a probability, {signal} claims {stated:.0%} on average where {right:.0%} are "
        f"right, and a typical claim is off by {ece * 100:.0f} points (ece)."
    )


def failing_slices(slices: Findings, is_share: bool) -> list[str]:
    by_metric = grouped(slices.frame.to_dicts(), "metric")
    sentences = []
    if rows := by_metric.get(("risk",)):
        places = [
            f"{amount(row['estimate'], is_share)} on {slice_label(row)} "
            f"({amount(row['rest_estimate'], is_share)} elsewhere)"
            for row in rows
        ]
        sentences.append(f"Its {'error rate' if is_share else 'mean loss'} is {_and(places)}.")
    gaps = by_metric.get(("overconfidence",), [])
    if rows := [row for row in gaps if row["estimate"] >= _NOTABLE_OVERCONFIDENCE]:
        places = [f"{row['estimate'] * 100:.0f} points on {slice_label(row)}" for row in rows]
        sentences.append(f"It overstates its chance of being right by {_and(places)}.")
    return sentences


def blind_cohorts(cohorts: Findings) -> list[str]:
    """Where a signal that works overall is clearly weak."""
    rows = cohorts.frame.filter(metric="auroc").drop_nulls("ci_low").to_dicts()
    if not rows or rows[0]["cohort_key"] is not None:
        return []
    places = [
        f"{cohort_label(row)} (auroc {row['estimate']:.2f})"
        for row in rows[1:]
        if row["ci_high"] < min(_WEAK_AUROC, rows[0]["ci_low"])
    ]
    start = f"Its {rows[0]['signal']} is of little or no use on"
    return [f"{start} {_and(places)}."] if places else []


def under_covered(cohorts: Findings) -> list[str]:
    places = [
        f"{row['interval_coverage']:.0%} of outcomes on {cohort_label(row)} "
        f"({row['expected']:.0%} expected)"
        for row in cohorts.counts.get("under_covered", ())
        if row["cohort_key"] is not None
    ]
    return [f"Its intervals are too narrow: they cover {_and(places)}."] if places else []


def lost_cohorts(comparison: Findings) -> list[str]:
    lost = comparison.frame.filter(verdict=BETTER).drop_nulls("cohort_key").to_dicts()
    cohorts = list(grouped(lost, "cohort_key", "cohort_value").values())
    sentences = [
        f"On {cohort_label(rows[0])} it is beaten by {_and([row['run'] for row in rows])}."
        for rows in cohorts[:_MOST_NAMED]
    ]
    if rest := [cohort_label(rows[0]) for rows in cohorts[_MOST_NAMED:]]:
        sentences.append(f"It is also beaten on {_and(rest)}.")
    return sentences
