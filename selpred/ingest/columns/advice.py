"""Notes on a table that was read, but perhaps not as its user meant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from selpred import roles
from selpred.errors import listing, quoted
from selpred.ingest import fields
from selpred.ingest.columns import extras
from selpred.ingest.columns.mapping import Plan, class_columns
from selpred.ingest.options import IngestOptions
from selpred.roles import folded

_SPREAD_NAMES = fields.names_of(tuple(f for f in fields.OUTCOME_FIELDS if f.name == "sd"))
_FAILURE_NAMES = ("error", "error.message", "error_message", "exception")


def advice(
    name: str, plan: Plan, kinds: Mapping[str, str], options: IngestOptions, *, hashed_items: bool
) -> Iterator[str]:
    """`kinds` says what became of each column that is no field."""
    mapped = plan.fields
    if not mapped.keys() & {"truth", "correct", "loss", "judge"}:
        yield (
            f"{name} has no truth, so no row is scored. Name its column with "
            "--map truth=COLUMN or --map correct=COLUMN, or its file with --truth."
        )
    keys = [c for c, kind in kinds.items() if kind == extras.TAG and _is_like_id(folded(c))]
    if hashed_items:
        yield f"{name} has no id column, so each item is a hash of its input and reference."
    elif "item" not in mapped and keys:
        key = f"'item={keys[0]}'" if " " in keys[0] else f"item={keys[0]}"
        yield f"{name} has no id column. Did you mean --map {key}?"
    for signal, column in plan.signals.items():
        if signal != column and not roles.SIGNAL_NAME.search(signal.lower()):
            yield f"--map {signal} names no field, so {quoted(column)} became a signal."
    unasked = {column: kind for column, kind in kinds.items() if column not in plan.taken()}
    yield from _unused(name, plan, unasked)
    for flag in sorted(options.given().keys() & {"scorer", "confidence_pattern"}):
        yield f"--{flag.replace('_', '-')} is for harness logs, and did nothing to {name}."


def _is_like_id(name: str) -> bool:
    return name.endswith("id") or bool(roles.ROW_NUMBER_NAME.fullmatch(name))


def _unused(name: str, plan: Plan, kinds: Mapping[str, str]) -> Iterator[str]:
    """Columns that could have said more than they did as signals or tags."""
    mapped = plan.fields
    signals = [column for column, kind in kinds.items() if kind == extras.SIGNAL]
    if "prediction" in mapped and not mapped.keys() & {"correct", "probabilities"}:
        for column in (column for column in signals if folded(column) in _SPREAD_NAMES):
            yield (
                f"{name}: {quoted(column)} is a signal, so higher means surer. For Gaussian "
                f"forecasts, pass --map mean={mapped['prediction'][0]} --map sd={column}."
            )
    if "prediction" in mapped and (classes := class_columns(signals)):
        yield (
            f"{name}: {listing(classes, 3)} are separate signals. If they are class "
            "probabilities, --map probabilities=A,B gives the confidence."
        )
    for column, kind in kinds.items() if "status" not in mapped else ():
        if folded(column) in _FAILURE_NAMES and kind in (extras.TAG, extras.TEXT):
            yield (
                f"{name}: {quoted(column)} sets no status, so a row that failed counts as "
                "abstained or by its grade. A status column with the word error sets it apart."
            )
