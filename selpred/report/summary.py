"""A report's findings, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import polars as pl

from selpred.errors import counted
from selpred.inference.differences import BETTER
from selpred.notes import kind_of
from selpred.render.tables import Row, cohort_label, grouped, slice_label
from selpred.report.preference import RISK, Preference
from selpred.result import Findings
from selpred.samples.selection import Arm
from selpred.samples.signals import CONSTANT

_MEANINGS = {
    "augrc": "the loss that gets through per question, averaged over all thresholds",
    "risk": "the mean loss of its answers",
    "crps": "how far a forecast's distribution lies from the outcome",
    "wis": "how far a forecast's quantiles lie from the outcome",
    "agreement": "the share of verdicts that match the human label",
}
_SIDES = ("baseline", "candidate")
_MOST_NAMED = 4
_LONGEST_LIST = 200
_ROWS_FOR_A_REMARK = 20
# Only an interval that ends below this shows that a signal is of little use, and not just untested.
_WEAK_AUROC = 0.62
# A confirmed gap that is smaller is in its table, but is no headline.
_NOTABLE_OVERCONFIDENCE = 0.05


def meaning(metric: str) -> str:
    return f"{_MEANINGS[metric]}; {'higher' if metric == 'agreement' else 'lower'} is better"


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


def _named(arm: Arm) -> str:
    return arm.run if arm.signal == CONSTANT else str(arm)


def headline(ranking: Preference) -> str:
    leader, contenders = ranking.leader, ranking.contenders
    rivals = [arm for arm in ranking.by_run[1:] if arm.run in {other.run for other in contenders}]
    if len(ranking.arms) == 1:
        return f"{leader.run} has nothing to be compared with."
    if ranking.doubts:
        return (
            "No recommendation while a warning about the input is open. On the figures as they "
            f"stand, {_named(leader)} leads."
        )
    if not any(row["p_adjusted"] is not None for row in ranking.differences.values()):
        return f"No winner can be named: {_named(leader)} leads, but that could not be tested."
    if rivals:
        same = all(arm.signal == leader.signal for arm in rivals)
        first, *others = (arm.run if same else _named(arm) for arm in (leader, *rivals))
        return f"No clear winner: {first} leads, but {_and(others, 'or')} may be as good."
    skilled, is_alone = ranking.profiles[leader.run].skilled, len(ranking.by_run) == 1
    signals = [str(arm.signal) for arm in (leader, *contenders) if arm.signal in skilled]
    reach = _reach(ranking)
    if not signals and is_alone:
        return f"For {leader.run}, no signal is shown to rank its errors."
    if not signals:
        return f"Prefer {leader.run}{reach}."
    if len(signals) > 1:
        start = f"For {leader.run}, the" if is_alone else f"Prefer {leader.run}{reach}. Its"
        return f"{start} best signal is not clear: {_and(signals, 'or')}."
    if is_alone:
        return f"For {leader.run}, prefer the signal {signals[0]}."
    return f"Prefer {leader.run}, with {signals[0]} as its signal{reach}."


def _reach(ranking: Preference) -> str:
    """A leader that answers much less than another run wins only as far as it goes."""
    own, most = ranking.profiles[ranking.leader.run].coverage, _most_coverage(ranking)
    return f", if answering {own:.0%} of the questions is enough" if own < 0.9 * most else ""


def _most_coverage(ranking: Preference) -> float:
    return max(run.coverage for run in ranking.profiles.values())


def alone(board: Findings, arm: Arm, loss: str) -> str:
    """The headline for a run that has no rival."""
    own = {row["metric"]: row for row in board.frame.filter(run=arm.run).to_dicts()}
    if loss != "zero_one":
        mean = own.get("risk") or own[loss]
        return f"{arm.run} has a mean loss ({loss}) of {amount(mean['estimate'], False)}."
    start = f"{arm.run} is right on {amount(own['accuracy']['estimate'], True)} of its answers"
    if "auroc" not in own or own["auroc"]["ci_low"] is None:
        return f"{start}."
    knows = "helps to tell" if own["auroc"]["ci_low"] > 0.5 else "does not clearly tell"
    return f"{start}, and {arm.signal} {knows} which (auroc {own['auroc']['estimate']:.2f})."


def evidence(ranking: Preference, level: float) -> list[str]:
    """Why the headline says what it says."""
    tested = {arm: row for arm, row in ranking.differences.items() if row["estimate"] is not None}
    if not tested:
        return []
    runner_up = next((arm for arm in tested if arm.run != ranking.leader.run), next(iter(tested)))
    row = tested[runner_up]
    own, other = (amount(row[f"{side}_estimate"], False) for side in _SIDES)
    same = runner_up.signal == ranking.leader.signal
    first, second = (arm.run if same else _named(arm) for arm in (ranking.leader, runner_up))
    shared = f", on the {counted(row['n'], 'row')} that both have" if ranking.intersection else ""
    sentences = [
        f"{first} has {ranking.metric} {own}, against {other} for {second}{shared}. "
        f"The {ranking.metric} is {meaning(ranking.metric)}."
    ]
    if ranking.metric == RISK and ranking.profiles[runner_up.run].loss == "zero_one":
        sentences = [f"{_accuracies(row, first, second)}{shared}."]
    if row["metric"] != ranking.metric:
        cut = min(ranking.profiles[arm.run].coverage for arm in (ranking.leader, runner_up))
        sentences.append(f"Both areas stop at {cut:.0%} coverage, which both runs reach.")
    if accuracy := ranking.accuracy_tests.get(runner_up):
        sentences.append(
            "With so few errors, accuracy counts too: "
            f"{_accuracies(accuracy, ranking.leader.run, runner_up.run)}."
        )
    sentences += _of_shy_runs(ranking)
    if row["p_adjusted"] is None:
        return sentences
    others, open_ = len(ranking.arms) - 1, len(ranking.unbeaten)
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
    if ranking.contenders:
        sentences[-1] += (
            f" With {level * 100:g}% confidence, the best is among "
            f"{_and([_named(arm) for arm in (ranking.leader, *ranking.contenders)])}."
        )
    # Too few resamples can be why nothing is clear.
    notes = ranking.comparison.assumptions if ranking.comparison and open_ else []
    return sentences + [note for note in notes if kind_of(note) == "few_resamples"]


def _accuracies(risks: Row, first: str, second: str) -> str:
    own, other = (amount(1 - risks[f"{side}_estimate"], True) for side in _SIDES)
    if own == other and risks["estimate"]:
        own, other = (f"{1 - risks[f'{side}_estimate']:.2%}" for side in _SIDES)
    return f"{first} is right on {own} of its answers, against {other} for {second}"


def _of_shy_runs(ranking: Preference) -> list[str]:
    shy = {arm.run: arm for arm in reversed(ranking.unbeaten) if ranking.is_shy(arm)}
    return [
        f"{run} answers only {ranking.profiles[run].coverage:.0%} of the questions. Up to there it "
        f"{'is better' if ranking.verdict(arm) == BETTER else 'may be as good'}."
        for run, arm in list(shy.items())[:_MOST_NAMED]
    ]


def other_cut(areas: pl.DataFrame, leader: Arm, stop: float) -> list[str]:
    """Whether another run has the least area up to the coverage that all runs reach."""
    rows = areas.drop_nulls("estimate").sort("estimate", maintain_order=True).to_dicts()
    own = next((row for row in rows if row["run"] == leader.run), None)
    if own is None or not rows[0]["estimate"] < own["estimate"]:
        return []
    return [
        f"The order depends on the coverage: up to {stop:.0%}, {rows[0]['run']} has the lowest "
        "augrc. That was not tested."
    ]


def costs(rows: pl.DataFrame, leader: str) -> list[str]:
    """The leader's mean of each measure, beside the other runs'."""
    sentences = []
    for (metric,), same in grouped(rows.drop_nulls("estimate").to_dicts(), "metric").items():
        ordered = sorted(same, key=lambda row: (row["run"] != leader, row["estimate"]))
        means = [f"{amount(row['estimate'], False)} for {row['run']}" for row in ordered]
        sentences.append(f"The mean {metric.partition(':')[2]} is {_and(means)}.")
    return sentences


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
        f"right, and a typical claim is off by {counted(round(ece * 100), 'point')} (ece)."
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
