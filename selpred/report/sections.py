"""The sections on a family's runs together: leaderboard, paired tests, curves and calibration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from selpred import roles
from selpred.display import Column, Footnotes, Panel, Part, Section, Table
from selpred.inference.builder import directions
from selpred.inference.resampling import PERCENTILE
from selpred.metrics.registry import MetricChoice
from selpred.notes import kind_of
from selpred.render import layouts
from selpred.render.plots import calibration, curves, forests
from selpred.render.plots.pictures import panels_of
from selpred.render.tables import MISSING
from selpred.report import summary
from selpred.report.calls import Calls
from selpred.report.overview import ANSWERS, FORECASTS, VERDICTS, Profile
from selpred.report.preference import AREA, RISK, Preference, decided
from selpred.result import Findings
from selpred.samples.selection import Arm
from selpred.samples.signals import CONSTANT

_MOST_CURVES = 5
_MOST_DIAGRAMS = 4
_MOST_MEASURES = 4
_SIDES = {"base": "leader"}
# Beside the deciding metric, the first of these that a leaderboard has is drawn.
_SECOND_METRICS = ("interval_coverage", "accuracy", "risk")


@dataclass(frozen=True)
class Family:
    """Runs that answer the same items, ranked."""

    calls: Calls
    profiles: dict[str, Profile]
    ranking: Preference

    @property
    def part(self) -> Part:
        return self.calls.part

    @property
    def first(self) -> Profile:
        """The leading run."""
        return self.profiles[self.ranking.leader.run]

    @property
    def risk_is_share(self) -> bool:
        return self.first.loss == "zero_one"

    def signalled(self, arm: Arm) -> Arm:
        """With a signal of its run, if the ranking chose none. Forecasts keep their default."""
        profile = self.profiles[arm.run]
        if arm.signal == CONSTANT:
            return Arm(arm.run)
        if arm.signal or profile.kind == FORECASTS or not profile.signals:
            return arm
        return Arm(arm.run, profile.signals[0])

    @property
    def leader(self) -> Arm:
        return self.signalled(self.ranking.leader)

    def add(self, title: str, guide: str, panels: list[Panel], result: Findings | None) -> None:
        self.part.sections.append(section(title, guide, panels, result))


def section(title: str, guide: str, panels: list[Panel], result: Findings | None) -> Section:
    """With the tables that a terminal would show of `result`."""
    footnotes = Footnotes()
    tables = [] if result is None else layouts.for_people(result, footnotes)
    # A forest of one line shows no more than its table does.
    panels = [panel for panel in panels if len(panel.rows) != 1 or not tables]
    return Section(title, guide, panels, tables, footnotes.lines())


def narrowed(result: Findings, *tests: pl.Expr) -> Findings:
    return replace(result, frame=result.frame.filter(*tests))


def without_idle_metrics(result: Findings) -> Findings:
    """Coverage says nothing where nothing abstains, nor does risk beside the same accuracy."""
    values = {m: rows["estimate"] for (m,), rows in result.frame.group_by("metric")}
    idle = ["coverage"] if "coverage" in values and (values["coverage"] == 1).all() else []
    if "risk" in values and "accuracy" in values and len(values["risk"]) == len(values["accuracy"]):
        idle += ["risk"] if ((values["risk"] + values["accuracy"] - 1).abs() < 1e-9).all() else []
    return narrowed(result, ~pl.col("metric").is_in(idle))


def leaderboard(family: Family) -> Findings | None:
    ranking = family.ranking
    arms = [arm if arm.signal else family.signalled(arm) for arm in ranking.by_run]
    nulls = ranking.nulls
    metric = [ranking.metric] if family.first.kind == VERDICTS else []
    if family.first.kind == ANSWERS and not any(arm.signal for arm in arms):
        # Or a default signal that was set aside would be measured after all.
        metric = ["coverage", *(["accuracy"] if family.risk_is_share else []), "risk"]
        counts = [run.counts for run in ranking.profiles.values()]
        if family.risk_is_share and any(own["abstained"] or own["error"] for own in counts):
            metric.append("overall_accuracy")
        metric += ["failure_rate"] if any(own["error"] for own in counts) else []
    result = family.calls("Leaderboard", "evaluate", *arms, metric=metric, nulls=nulls)
    if result is None:
        return None
    result = _allowing_for_the_pick(family, arms[0], result)
    shown = _in_order(without_idle_metrics(result), ranking)
    metrics = map(MetricChoice().get, shown.frame["metric"].unique(maintain_order=True))
    guide = " ".join(directions(metrics))
    if len(arms) == 1 and family.first.kind == VERDICTS:
        return result
    if len(arms) == 1:
        family.add("Metrics", guide, [], shown)
        return result
    both = ", with its best signal," if len(ranking.arms) > len(arms) else ""
    guide = f"Each run{both} on all of its own rows. {guide}"
    if family.calls.shared["ci"] != PERCENTILE and shown.frame["ci_low"].count():
        guide += " The leader's intervals are wider, to allow for its having been picked."
    names = shown.frame["metric"].unique(maintain_order=True).to_list()
    drawn = [names[0], *(name for name in _SECOND_METRICS if name in names[1:])][:2]
    panels = forests.of_estimates(narrowed(shown, pl.col("metric").is_in(drawn)))
    board = section("Leaderboard", guide, panels, shown)
    runs = shown.frame["run"].unique(maintain_order=True)
    standings = Column("standing", [ranking.standings.get(run, MISSING) for run in runs])
    # The deciding figure must be in view on a phone, so only the names stay put and n comes last.
    name, *rest = board.tables[0].columns
    rest = [replace(c, label=False) for c in sorted(rest, key=lambda c: c.heading == "n")]
    board.tables[0].columns[:] = [name, standings, *rest]
    family.part.sections.append(board)
    return result


def _allowing_for_the_pick(family: Family, leader: Arm, board: Findings) -> Findings:
    """The best of k looks better than it is, so its own intervals are at level 1 - alpha/k."""
    choices, shared = len(family.ranking.arms), family.calls.shared
    own = board.frame.filter(run=leader.run)
    # The pick does not flatter ece, whose interval takes the longest.
    metrics = [name for name in own.drop_nulls("ci_low")["metric"] if name != "ece"]
    if choices == 1 or not metrics or shared["ci"] == PERCENTILE:
        return board
    level = round(1 - (1 - shared["level"]) / choices, 6)
    flags: dict[str, Any] = {"metric": metrics, "nulls": family.ranking.nulls, "level": level}
    wider = family.calls("The leader's intervals", "evaluate", leader, **flags)
    if wider is None:
        return board
    why = f"a {level * 100:g}% interval, as it was picked as the best of {choices:,}"
    rows = wider.frame.with_columns(
        note=pl.concat_str("note", pl.lit(why), separator="; ", ignore_nulls=True)
    )
    return replace(board, frame=board.frame.update(rows, on=["run", "metric"]))


def other_cut(family: Family) -> None:
    """Each pair is cut at its own coverage, so say if one cut for all gives another order."""
    ranking = family.ranking
    least = min(run.coverage for run in ranking.profiles.values())
    stop = math.floor(least * 100) / 100
    is_level = len({run.coverage for run in ranking.profiles.values()}) == 1
    if ranking.metric != AREA or is_level or len(ranking.by_run) < 3 or not stop:
        return
    flags: dict[str, Any] = {"metric": f"{AREA}@{stop:g}", "nulls": ranking.nulls, "resamples": 0}
    areas = family.calls("One cut for all", "evaluate", *ranking.by_run, ci="bootstrap", **flags)
    if areas is not None:
        family.part.say("Why", *summary.other_cut(areas.frame, ranking.leader, stop))


def costs(family: Family) -> Findings | None:
    """The measures that every ranked run has, such as cost and latency."""
    runs = [arm.run for arm in family.ranking.by_run]
    names = [
        n for n in family.first.measures if all(n in family.profiles[r].measures for r in runs)
    ]
    names.sort(key=lambda name: roles.measured(name) is None)
    if not names:
        return None
    metrics = [f"mean:{name}" for name in names[:_MOST_MEASURES]]
    arms = [Arm(run, CONSTANT) for run in runs]
    if (result := family.calls("Cost", "evaluate", *arms, metric=metrics)) is None:
        return None
    result = replace(result, frame=result.frame.with_columns(signal=pl.lit(None, pl.String)))
    chief = result.frame.filter(pl.col("metric").is_in(metrics[:2]))
    family.part.say("Cost", *summary.costs(chief, runs[0]))
    family.add("Cost", "The mean of each measure over a run's rows, failed ones too.", [], result)
    return result


def _in_order(board: Findings, ranking: Preference) -> Findings:
    """The deciding metric first; the leader first, and the other runs by their own figures."""
    own = board.frame.filter(metric=ranking.metric)
    is_other = pl.col("metric") != ranking.metric
    # Areas of runs that differ in coverage give no order, so that of the pairs stands.
    if own.is_empty() or len({run.coverage for run in ranking.profiles.values()}) > 1:
        return replace(board, frame=board.frame.sort(is_other, maintain_order=True))
    better = MetricChoice().get(ranking.metric).better
    merits = {run: -better * x for run, x in own.drop_nulls("estimate")["run", "estimate"].rows()}
    place = pl.col("run").replace_strict(merits | {ranking.leader.run: -math.inf}, default=math.inf)
    return replace(board, frame=board.frame.sort(is_other, place, maintain_order=True))


def paired_tests(family: Family) -> None:
    ranking = family.ranking
    if ranking.comparison is None:
        return
    guide = (
        f"Each other choice minus the leader, {ranking.leader}, on the rows that both have. "
        "Pairing takes out how hard each item is, so it can tell runs apart whose own intervals "
        "overlap. Inconclusive does not mean equal."
    )
    if ranking.intersection:
        family.part.assume(
            "Paired tests",
            "The runs do not all have the same scored rows. Each pair is compared on the rows that "
            "it shares (n in its table), which may be the easier ones.",
        )
    if any(row["metric"] != ranking.metric for row in ranking.differences.values()):
        guide += " Where two runs answer different shares, both areas stop at the smaller one."
    comparison = decided(ranking.comparison, ranking.metric)
    tests = section("Paired tests", guide, forests.of_differences(comparison), comparison)
    columns = [
        replace(c, heading=_SIDES.get(c.heading, c.heading)) for c in tests.tables[0].columns
    ]
    columns.append(Column("n", [f"{n:,}" for n in comparison.frame["n"]], numeric=True))
    tests.tables[0] = Table(
        columns, ranking.metric if len(ranking.arms) > 2 else str(ranking.arms[1])
    )
    if ranking.accuracy_tests:
        risks = narrowed(ranking.comparison, pl.col("metric") == RISK)
        table = layouts.for_people(risks, Footnotes())[0]
        tests.tables.append(Table(table.columns, "risk, which counts too where errors are few"))
    family.part.sections.append(tests)


def _beyond(family: Family, what: str, runs: Sequence[str], most: int) -> None:
    if len(runs) > most:
        family.part.left_out[what] = f"only {most} of {len(runs):,} runs are drawn, best first."


def risk_coverage(family: Family) -> None:
    ranked = [arm for arm in family.ranking.by_run if family.profiles[arm.run].signals]
    if not ranked:
        family.part.left_out["Risk and coverage"] = (
            "no run has a usable signal. A numeric column becomes one at ingest."
        )
        return
    arms = [family.signalled(arm) for arm in ranked[:_MOST_CURVES]]
    result = family.calls("Risk and coverage", "curve", *arms, nulls=family.ranking.nulls)
    if result is None:
        return
    _beyond(family, "Curves", [arm.run for arm in ranked], _MOST_CURVES)
    own = result.frame.filter(run=family.leader.run)
    family.part.say("Refusing", *summary.gain_from_refusing(own, family.risk_is_share))
    guide = (
        "Answers are accepted from the most confident to the least; lower is better. Selective "
        "risk is what users of the accepted answers see. The oracle is the best that any signal "
        "could do with the same answers."
    )
    if by_area := family.ranking.metric.startswith("augrc") and len(arms) > 1:
        guide += " Generalized risk counts over all questions, and augrc is the area under it."
    family.add("Risk and coverage", guide, curves.of_curve(result)[: 1 + by_area], None)


def signals(family: Family) -> None:
    leader, names = family.leader, family.first.signals
    # With one signal, the interval of its auroc says as much.
    if not names or (len(names) == 1 and family.risk_is_share and len(family.ranking.arms) == 1):
        return
    keywords: dict[str, Any] = {"signal": names, "metric": "augrc", "nulls": family.ranking.nulls}
    result = family.calls("Signals", "ablate", leader.run, baseline="constant", **keywords)
    if result is None:
        return
    family.part.say("Refusing", *summary.lack_of_skill(result, leader))
    guide = (
        f"Each signal of {leader.run}, against a constant that has no skill. "
        "The further below zero, the better a signal ranks errors."
    )
    family.add("Signals", guide, forests.of_differences(result), result)


def reliability(family: Family, board: Findings) -> None:
    bins, leader = board._details.get("reliability", []), family.leader
    if not any(profile.signals for profile in family.profiles.values()):
        return
    own = [row for row in bins if row["run"] == leader.run]
    if own and leader.signal and family.risk_is_share:
        family.part.say("Calibration", summary.honesty(own, str(leader.signal)))
    elif leader.signal and not own:
        family.part.left_out[f"Calibration of {leader}"] = (
            "that needs a signal within [0, 1] on every answer, and answers that are right or "
            "wrong. `selpred calibrate` makes such a signal."
        )
    if bins:
        runs = list(dict.fromkeys(row["run"] for row in bins))
        _beyond(family, "Reliability diagrams", runs, _MOST_DIAGRAMS)
        guide = (
            "On the diagonal, stated confidence can be taken at its word; below it, it claims too "
            "much. The bars count the answers in each bin."
        )
        family.add("Calibration", guide, calibration.reliability(board)[:_MOST_DIAGRAMS], None)


def _findings_of(result: Findings) -> list[str]:
    """Its conclusions, without the one that says which way is better."""
    return [line for line in result.conclusions if kind_of(line) != "directions"]


def judges(calls: Calls, runs: Sequence[str], pass_: Sequence[str], ratings: bool) -> str | None:
    """Add the section, and give the first run's corrected figure in a sentence, if it has one."""
    topic = "Mean rating" if ratings else "Pass rate"
    result = calls(f"{topic}s", "judge", *runs, pass_=pass_, ratings=ratings)
    if result is None:
        return None
    said, headline = list(result.conclusions), None
    if kind_of(said[0]) == "corrected":
        headline = said.pop(0) if len(runs) == 1 else said[0]
    calls.part.say(topic, *said)
    guide = (
        "corrected_mean is the rating that people would give, from the judge's and every label. "
        "judge_mean is the judge's own. spearman asks only that the two order the answers alike, "
        "and weighted_kappa that they use the same numbers."
        if ratings
        else "corrected_rate is what people would pass, from the judge's verdicts and every label. "
        "judge_rate is what the judge passes, mistakes and all. rogan_gladen, ppi and ppi_tuned "
        "correct it with the dev labels alone."
    )
    panels = panels_of(narrowed(result, pl.col("run").is_in(runs[:2])))
    calls.part.sections.append(section(f"{topic}s and agreement", guide, panels, result))
    return headline


def pit(family: Family, board: Findings) -> None:
    runs = list(dict.fromkeys(row["run"] for row in board._details.get("pit", [])))
    if not runs:
        return
    _beyond(family, "PIT histograms", runs, _MOST_DIAGRAMS)
    family.part.say("Calibration", *_findings_of(board))
    guide = (
        "A calibrated forecast gives a flat histogram. A U shape means forecasts that are too "
        "narrow, a hump too wide, and a slope biased. Flat alone does not make a forecast useful."
    )
    family.add("Calibration of the forecasts", guide, calibration.pit(board)[:_MOST_DIAGRAMS], None)
