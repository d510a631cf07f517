"""Notes on a table that was read, but perhaps not as its user meant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from selpred import roles
from selpred.errors import listing, quoted
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.columns import extras
from selpred.ingest.columns.guesses.hints import as_failure
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.options import IngestOptions
from selpred.notes import Note
from selpred.roles import folded

_SPREAD_NAMES = fields.names_of(tuple(f for f in fields.OUTCOME_FIELDS if f.name == "sd"))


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
    if hashed_items:
        yield f"{name} has no id column, so each item is a hash of its input and reference."
    for signal, column in plan.signals.items():
        if signal != column and not roles.SIGNAL_NAME.search(signal.lower()):
            yield f"--map {signal} names no field, so {quoted(column)} became a signal."
    unasked = {column: kind for column, kind in kinds.items() if column not in plan.taken()}
    yield from _unused(name, plan, unasked)
    for flag in sorted(options.given().keys() & {"scorer", "confidence_pattern"}):
        text = f"--{flag.replace('_', '-')} is for harness logs, and did nothing to {name}."
        yield Note("unused_flag", text)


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
    for column, kind in kinds.items() if "status" not in mapped else ():
        if "correct" in mapped and column in plan.failures and kind in (extras.TAG, extras.TEXT):
            yield (
                f"{name}: a row with a grade counts by it, whatever {quoted(column)} says. To "
                f"count such rows as failed, pass {as_failure(column)}."
            )


def unmatched(reading: ReadContext, stated: IngestOptions) -> Iterator[Note]:
    """Warnings of the flags that no cell had a use for."""
    for flag, words in (("--grade", stated.grade), ("--missing", stated.missing)):
        # `--missing ""` is there to turn the usual words off.
        idle = [word for word in words if word and (flag, word) not in reading.matched]
        if idle:
            yield Note(
                "unused_flag",
                f"{reading.table.name}: {flag} names {listing(map(quoted, idle))}, which no cell "
                "holds. Check the spelling, or leave it out.",
            )
