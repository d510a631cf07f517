"""A row per cohort, worst first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.gaps import contrasts, reading
from selpred.analyses.gaps.contrasts import mean_by
from selpred.analyses.gaps.ontology import read_ontology
from selpred.analyses.gaps.rules import (
    BUCKETS,
    KIND_TARGETS,
    NEEDS_CASES,
    NEEDS_WORK,
    OK,
    Rules,
    Targets,
    is_tested,
    worst_first,
)
from selpred.analyses.gaps.view import VIEW
from selpred.errors import UsageError, counted, listing
from selpred.inference import multiplicity
from selpred.inference.builder import ResultBuilder, cohort_name, known
from selpred.inference.resampling import Resampling
from selpred.result import Findings
from selpred.samples.reader import IS_ANSWERED, Sample, tag_column
from selpred.samples.rows import Population
from selpred.stats import segments

Row = dict[str, Any]

_SHARES = ("acc_type", "acc_headline", "target", "wilson_upper")
_TESTS = ("baseline", "stress")
GAPS = pl.Schema(
    {
        **dict.fromkeys(("cohort_key", "cohort_value", "match_kind"), pl.String),
        "support": pl.Int64,
        **dict.fromkeys((*_SHARES, "baseline_acc", "baseline_delta", "stress_drop"), pl.Float64),
        **dict.fromkeys(("top_wrong", "bucket", "reason", "remedy"), pl.String),
        "wilson_lower": pl.Float64,
        **{f"{test}_p{kind}": pl.Float64 for test in _TESTS for kind in ("", "_adjusted")},
        **dict.fromkeys(("n", "n_groups"), pl.Int64),
        "run": pl.String,
    }
)
_MOST_SENTENCES = 10


@dataclass(frozen=True)
class Options:
    rules: Rules
    ontology: pl.DataFrame | None

    @classmethod
    def parse(
        cls,
        target: object,
        min_support: int,
        baseline_margin: float,
        stress_drop_max: float,
        absent: bool,
        no_absent: bool,
        ontology: object,
    ) -> Options:
        limits = (min_support, baseline_margin, stress_drop_max)
        rules = Rules(Targets.parse(target), *limits, absent=absent and not no_absent)
        return cls(rules, None if ontology is None else read_ontology(ontology))


def gaps(request: Request[Options]) -> Findings:
    reader, arm, resampling = request.reader, request.only_arm("gaps"), request.resampling
    rules, ontology = request.options.rules, request.options.ontology
    selection = replace(
        request.selection, by=reading.cohort_keys(reader, arm, request.selection.by)
    )
    main, baseline, stress = reading.run(reader, arm, selection), None, None
    if other := request.only_named("baseline"):
        baseline = reading.baseline(reader, other, selection, main)
    if other := request.only_named("stress"):
        stress = reading.stress(reader, other, selection, main)
    reader.release()
    if ontology is not None and len(selection.by) > 1:
        raise UsageError("an ontology lists the cohorts of one tag.", "Give --by once.")
    if ontology is None and rules.targets.by_kind:
        raise UsageError("--target KIND=P needs the cohorts' kinds.", "Add --ontology FILE.")
    builder = ResultBuilder()
    population = Population.ordered(main.frame, main.run.items_are_rows)
    names = _account_for(builder, {"run": main, "baseline": baseline, "stress": stress})
    if ontology is not None:
        builder.used(Population(ontology.cast({"live": pl.Int8}), 0))
    entries = {} if ontology is None else {row["cohort"]: row for row in ontology.to_dicts()}
    rows = [
        dict.fromkeys(GAPS) | row | {"cohort_key": key, "run": main.run.name}
        for key in selection.by
        for row in _cohorts(population, key, entries if rules.absent else {}, resampling.level)
    ]
    if baseline is not None:
        _add_baseline(rows, main, baseline, resampling, builder)
    if stress is not None:
        _add_stress(rows, main, stress, resampling, builder)
    for row in rows:
        entry = entries.get(row["cohort_value"], {})
        row["match_kind"] = entry.get("kind")
        row["target"] = rules.targets.of(entry.get("kind"), entry.get("target"))
        row |= rules.judged(row)
    rows.sort(key=worst_first)
    builder.notes += _assumptions(rows, main, entries, rules, resampling)
    buckets = Counter(str(row["bucket"]) for row in rows)
    parameters = {
        "runs": [main.run.name],
        **{role: names.get(role) for role in _TESTS},
        "ontology": ontology is not None,
        **selection.parameters(),
        **rules.parameters(),
        **resampling.parameters(),
    }
    return builder.findings(
        "gaps",
        pl.DataFrame(rows, GAPS),
        parameters,
        seed=resampling.seed,
        counts={"buckets": {bucket: buckets[bucket] for bucket in BUCKETS}},
        conclusions=_conclusions(rows, buckets),
        failures=_failures(rows),
    )


def _account_for(builder: ResultBuilder, roles: Mapping[str, Sample | None]) -> dict[str, str]:
    """Each role's name. Files of different folders may share a stem."""
    names: dict[str, str] = {}
    for role, sample in roles.items():
        if sample is not None:
            name = sample.run.name
            names[role] = f"{name} ({role})" if name in names.values() else name
            builder.read(replace(sample, run=replace(sample.run, name=names[role])))
            # A stress grid has many rows per case, which only their content puts in order.
            by_content = sample.run.items_are_rows or role == "stress"
            builder.used(Population.ordered(sample.frame, by_content))
    return names


def _cohorts(
    population: Population, key: str, ontology: Mapping[str, Row], level: float
) -> Iterator[Row]:
    tag, frame = tag_column(key), population.frame
    supports = dict(frame.group_by(tag).len().sort(tag).iter_rows())
    # In the same order as `supports`: null first.
    codes = pl.col(tag).rank("dense").fill_null(0).cast(pl.Int64) - (None not in supports)
    answered = frame.with_columns(code=codes).filter(IS_ANSWERED)
    correct, groups, cohorts = (answered[name].to_numpy() for name in ("correct", "group", "code"))
    shares = segments.means(correct, groups, cohorts, len(supports))
    low, high = segments.share_bounds(shares, level)
    wrong = answered.filter(pl.col("correct") < 1).drop_nulls("prediction")
    top_wrong = dict(wrong.group_by(tag).agg(pl.col("prediction").mode().min()).iter_rows())
    accuracies, headlines = mean_by(answered, tag, "correct"), mean_by(frame, tag, "headline")
    for code, (value, support) in enumerate(supports.items()):
        yield {
            "cohort_value": value,
            "support": support,
            "acc_type": accuracies.get(value),
            "acc_headline": headlines.get(value),
            "wilson_lower": known(low[code]),
            "wilson_upper": known(high[code]),
            "top_wrong": top_wrong.get(value),
            "n": int(shares.n[code]),
            "n_groups": int(shares.n_groups[code]),
        }
    for value, entry in ontology.items():
        if entry["live"] and value not in supports:
            yield {"cohort_value": value, "support": 0, "n": 0, "n_groups": 0}


def _add_baseline(
    rows: Sequence[Row],
    main: Sample,
    baseline: Sample,
    resampling: Resampling,
    builder: ResultBuilder,
) -> None:
    for key, same in _by_key(rows).items():
        accuracies = mean_by(baseline.frame.filter(IS_ANSWERED), tag_column(key), "correct")
        for row in same:
            row["baseline_acc"] = accuracies.get(row["cohort_value"])
            row["baseline_delta"] = _minus(row["acc_type"], row["baseline_acc"])
    if pairs := contrasts.baseline_pairs(main, baseline, builder.notes):
        builder.used(pairs)
        _add_p_values(rows, "baseline", pairs, resampling)


def _add_stress(
    rows: Sequence[Row],
    main: Sample,
    stress: Sample,
    resampling: Resampling,
    builder: ResultBuilder,
) -> None:
    sides = contrasts.stress_sides(main, stress, builder.notes)
    for key, same in _by_key(rows).items():
        clean, perturbed = (mean_by(side, tag_column(key), "correct") for side in sides)
        for row in same:
            value = row["cohort_value"]
            row["stress_drop"] = _minus(clean.get(value), perturbed.get(value))
    pairs = contrasts.stress_pairs(main, *sides)
    builder.used(pairs)
    _add_p_values(rows, "stress", pairs, resampling)


def _add_p_values(
    rows: Sequence[Row], test: str, pairs: Population, resampling: Resampling
) -> None:
    for key, same in _by_key(rows).items():
        p_values = contrasts.p_values(pairs, key, resampling)
        for row in same:
            row[f"{test}_p"] = p_values.get(row["cohort_value"])
    multiplicity.adjust(rows, "benjamini-hochberg", raw=f"{test}_p", adjusted=f"{test}_p_adjusted")


def _by_key(rows: Sequence[Row]) -> dict[str, list[Row]]:
    keys = dict.fromkeys(row["cohort_key"] for row in rows)
    return {key: [row for row in rows if row["cohort_key"] == key] for key in keys}


def _minus(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second


def _assumptions(
    rows: Sequence[Row],
    main: Sample,
    ontology: Mapping[str, Row],
    rules: Rules,
    resampling: Resampling,
) -> Iterator[str]:
    repeated = any(row["n"] > row["n_groups"] for row in rows)
    yield (
        f"Accuracy is among the answered, with Wilson's two-sided {resampling.level * 100:g}% "
        f"bounds{', widened where groups repeat' if repeated else ''}. Only an upper bound under "
        "the target flags, so ok does not prove that a cohort meets it: see wilson_lower."
    )
    if any(row[name] is not None for row in rows for name in ("baseline_delta", "stress_drop")):
        yield (
            "The baseline and stress rules flag on the difference alone. Their paired p-values, "
            "adjusted over cohorts (Benjamini-Hochberg), say whether it could be chance."
        )
    if main.run.default_loss != "zero_one":
        yield "Answers count as right or wrong here, although this run has another loss."
    seen = [row for row in rows if row["support"]]
    if hollow := [row for row in seen if row["n"] < rules.min_support <= row["support"]]:
        yield (
            "Support counts every row, but fewer than --min-support are answered and scored in "
            f"{listing(map(cohort_name, hollow), 6)}."
        )
    if ontology and (strays := [row for row in seen if row["cohort_value"] not in ontology]):
        yield f"Not in the ontology: {listing(map(cohort_name, strays), 6)}."
    listed = {*KIND_TARGETS, *rules.targets.by_kind, None}
    if kinds := sorted({row["match_kind"] for row in seen if row["target"] is None} - listed):
        yield f"These kinds are unknown, and so excluded: {listing(kinds)}. Pass --target KIND=P."


def _conclusions(rows: Sequence[Row], buckets: Mapping[str, int]) -> list[str]:
    tally = ", ".join(f"{buckets[bucket]:,} {bucket}" for bucket in BUCKETS if buckets[bucket])
    sentences = [f"{counted(len(rows), 'cohort')}: {tally}."]
    flagged = [row for row in rows if row["bucket"] == NEEDS_WORK]
    sentences += map(_sentence, flagged[:_MOST_SENTENCES])
    if len(flagged) > _MOST_SENTENCES:
        sentences.append("-o FILE writes the reason and the remedy of every cohort.")
    if thin := [cohort_name(row) for row in rows if row["bucket"] == NEEDS_CASES]:
        sentences.append(f"Add cases for {listing(thin, 6)}.")
    if untested := [row for row in rows if row["bucket"] == OK and not is_tested(row)]:
        sentences.append(
            f"Nothing could be tested for {listing(map(cohort_name, untested), 3)}. That takes "
            "scored rows, and --target, --ontology, --baseline or --stress."
        )
    return sentences


def _sentence(row: Row) -> str:
    return f"{cohort_name(row)}: {row['reason']}. Remedy: {row['remedy']}."


def _failures(rows: Sequence[Row]) -> list[str]:
    if not any(row["bucket"] in (OK, NEEDS_WORK) and is_tested(row) for row in rows):
        return [
            "no cohort could be tested: that needs --min-support rows, and --target, --ontology, "
            "--baseline or --stress."
        ]
    return [f"{NEEDS_WORK}: {_sentence(row)}" for row in rows if row["bucket"] == NEEDS_WORK]


ANALYSIS = Analysis(Options.parse, gaps, VIEW, run_options=_TESTS, file_options=("ontology",))
