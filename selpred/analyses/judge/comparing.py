"""What `compare` does differently for judged runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from selpred.analyses.judge import passing
from selpred.errors import SelpredError, UsageError, quoted
from selpred.metrics.registry import ALL, JUDGE_RATE, MetricChoice
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm

CAVEAT = (
    "A difference in judge_rate is in the judge's verdicts, not in corrected human quality: "
    "`selpred judge` estimates that."
)
SAME_ANSWERS = (
    "These judges grade the same answers, so a higher judge_rate means only more lenient: "
    "agreement says which is nearer to people."
)


@dataclass(frozen=True)
class Plan:
    """The pass rate rests on every known verdict, and all other metrics on labelled rows."""

    # The verdicts that pass; with none, the pass rate is not compared.
    passes: list[str]
    # The metrics of the labelled rows, if any are wanted.
    labelled: MetricChoice | None
    # The user named metrics that need labels, or there is nothing else to compare.
    needs_labels: bool
    needs_signals: bool
    notes: list[str]


def plan(
    reader: SampleReader,
    arms: Sequence[Arm],
    choice: MetricChoice,
    pass_: Sequence[str],
    *,
    selective: bool,
) -> Plan | None:
    """None unless every run is a judge's."""
    runs = [reader.columns(arm.run).run for arm in arms]
    if others := [run for run in runs if reader.answers(run) is None]:
        if pass_:
            raise UsageError(
                f"--pass is for judges' verdicts, and {quoted(others[0].name)} holds none.",
                "Leave it out, or ingest the verdicts with --map judge=COL.",
            )
        return None
    known = passing.categories(reader, runs)
    named = choice.metric
    wants_rate = not named or ALL in named or JUDGE_RATE.name in named
    passes = passing.passing(known, pass_) if wants_rate else []
    notes = []
    if wants_rate and not passes:
        if JUDGE_RATE.name in named:
            raise UsageError("judge_rate needs a pass, and none is PASS.", passing.remedy(known))
        notes.append(f"No verdict is PASS, so judge_rate is left out. {passing.remedy(known)}")
    rest = tuple(name for name in named if name != JUDGE_RATE.name)
    if not named and not selective:
        rest = ("agreement",)
    return Plan(
        passes,
        replace(choice, metric=rest) if rest or not named else None,
        needs_labels=not passes or (bool(named) and ALL not in named),
        needs_signals=selective or bool(set(rest) - {"agreement"}),
        notes=notes,
    )


def without_labels(baseline: Sample, candidate: Sample, plan: Plan) -> str:
    """The note for two runs with no labelled pair, or an error if the call needs some."""
    cause = (
        f"{quoted(baseline.run.name)} and {quoted(candidate.run.name)} share no row with both "
        "verdicts and a resolved label"
    )
    if plan.needs_labels:
        remedy = "Add labels with `selpred ingest FILE --kind labels --run RUN`."
        raise SelpredError(f"{cause}.", " ".join([remedy, *plan.notes]))
    return f"{cause}, so agreement with people is not compared."
