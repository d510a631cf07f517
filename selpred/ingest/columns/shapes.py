"""Whether a plan is of answers, forecasts or verdicts, and whether it is whole."""

from __future__ import annotations

from selpred import roles
from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest import fields
from selpred.ingest.columns.answers import Answers
from selpred.ingest.columns.forecasts.quantiles import Quantiles
from selpred.ingest.columns.forecasts.scoring import Forecasts, holds_lists
from selpred.ingest.columns.guesses.hints import hints
from selpred.ingest.columns.guesses.probe import Preview
from selpred.ingest.columns.judges.judgements import column_named
from selpred.ingest.columns.judges.label_cells import ANNOTATOR_COLUMN, BY_ANNOTATOR
from selpred.ingest.columns.judges.verdicts import Verdicts
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable
from selpred.roles import folded


def reader_of(plan: Plan) -> type[Answers]:
    if "judge" in plan.fields:
        return Verdicts
    if "quantile" in plan.fields:
        return Quantiles
    return Forecasts if plan.fields.keys() & {*fields.FORECAST_FIELDS} else Answers


def adjust(plan: Plan, table: SourceTable, chunk: Chunk, columns: list[str]) -> None:
    """Find what names alone don't show: annotators' columns, and `draws` with one in a cell."""
    if "judge" in plan.fields:
        free = (column for column in columns if column not in plan.taken())
        if named := [column for column in free if ANNOTATOR_COLUMN.fullmatch(folded(column))]:
            plan.fields[BY_ANNOTATOR] = named
    logits = plan.fields.get("logits", [])
    is_scalar = len(logits) == 1 and not holds_lists(ColumnCells.of(table, chunk, logits[0]))
    if (
        is_scalar
        and "logits" not in plan.guessed
        and plan.fields.keys() & {"prediction", "correct"}
    ):
        plan.signals["logits"] = plan.fields.pop("logits")[0]
    for column in plan.fields.get("draw", ()):
        cells = ColumnCells.of(table, chunk, column)
        if "draws" not in plan.fields and holds_lists(cells, if_blank=False):
            plan.fields["draws"] = plan.fields.pop("draw")
    draws = plan.fields.get("draws", [])
    if len(draws) == 1 and not holds_lists(ColumnCells.of(table, chunk, draws[0])):
        plan.fields["draw"] = plan.fields.pop("draws")
        plan.guessed |= {"draw"} if "draws" in plan.guessed else set()


def text_roles(plan: Plan, columns: list[str]) -> dict[str, list[str]]:
    """In judge records, the columns that tell which item a row is, and which answer."""
    kept = [column for column in columns if column not in plan.dropped]
    inputs, outputs = column_named(kept, "input"), column_named(kept, "output")
    if "judge" not in plan.fields or not inputs:
        return {}
    roles = {"answer": outputs, "input": [] if "item" in plan.fields else inputs}
    return {role: found for role, found in roles.items() if found}


def check_plan(name: str, plan: Plan, columns: list[str], probe: Preview) -> None:
    """Refuse fields that are too few to score by, or that can't go together."""
    mapped = plan.fields.keys()
    if mapped & {*fields.FORECAST_FIELDS, *fields.JUDGE_FIELDS}:
        _check_forecasts_or_verdicts(name, plan)
        return
    if "probability" in mapped and mapped & {"prediction", "probabilities", "logits"}:
        raise UsageError(
            f"{name}: an event's probability makes its own prediction, but the table has one too.",
            "If it is a confidence, pass "
            f"{roles.flag('--map', 'confidence=' + plan.fields['probability'][0])} instead.",
        )
    if len(mapped & {"signal", "value"}) == 1 or ("signal" in mapped and "item" not in mapped):
        raise UsageError(
            f"{name}: a table with a row per signal needs the signal's name, its value and an id.",
            "Pass --map signal=COLUMN --map value=COLUMN --map item=COLUMN.",
        )
    has_signal = plan.signals or "signal" in mapped
    has_signal = has_signal or any(roles.SIGNAL_NAME.search(folded(c)) for c in columns)
    if not mapped & {*fields.ANSWER_FIELDS} and ("truth" in mapped or not has_signal):
        likely = " or ".join(hints(plan, probe, columns))
        raise InputError(
            f"{name} has no column of predictions or grades. It has {listing(columns, 30)}.",
            f"Going by its cells, pass {likely}"
            if likely
            else "Name one, as with --map prediction=COLUMN --map truth=COLUMN, "
            "--map correct=COLUMN, "
            "--map probability=COLUMN or --map probabilities='p_*'; for forecasts "
            "--map mean=COLUMN --map sd=COLUMN or --map draw=COLUMN; for a judge "
            "--map judge=COLUMN.",
        )


def _check_forecasts_or_verdicts(name: str, plan: Plan) -> None:
    mapped = plan.fields.keys()
    families = [fields.JUDGE_FIELDS, ("mean", "sd"), ("draws",), ("draw",), ("signal", "value")]
    families.append(("quantile", "quantile_level"))
    firsts = [
        held[0]
        for family in (*families, fields.ANSWER_FIELDS)
        if (held := [field for field in family if field in mapped])
    ]
    if len(firsts) > 1:
        raise UsageError(
            f"{name}: the fields {firsts[0]} and {firsts[1]} can't go together.",
            "A forecast has a mean and an sd, draws in a cell, or a draw or quantile in each row; "
            "a judged run has a judge. Leave out the other --map.",
        )
    needs = {"mean": "sd", "sd": "mean", "draw": "item", "quantile_level": "quantile"}
    needs |= dict.fromkeys(fields.JUDGE_FIELDS, "judge")
    for field, needed in (*needs.items(), ("quantile", "quantile_level"), ("quantile", "item")):
        if field in mapped and needed not in mapped:
            raise UsageError(
                f"{name}: a table with the field {field} also needs the field {needed}.",
                f"Pass --map {needed}=COLUMN.",
            )
    for column in plan.fields.get("sd", ()):
        if {"var", "variance"} & {*folded(column).split("_")}:
            raise UsageError(
                f"{name}: --map sd takes a standard deviation, and {quoted(column)} is named like "
                "a variance.",
                "Give its square root, in a column of another name.",
            )
    if "annotator" in mapped - plan.guessed and "truth" not in mapped:
        raise UsageError(
            f"{name}: --map annotator names the column that says who gave each label, but the "
            "table has no column of labels.",
            "Name it with --map label=COLUMN. For a column per annotator, import the verdicts, and "
            "then the same file with --kind labels --map label=A,B.",
        )
