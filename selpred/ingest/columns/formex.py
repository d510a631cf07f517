"""The tables of formex's detector benchmark, recognised by their columns and read as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from selpred.ingest import fields
from selpred.ingest.cells.text import as_text
from selpred.ingest.columns.mapping import find_columns
from selpred.ingest.formats.table import ColumnCells, SourceTable
from selpred.ingest.options import IngestOptions
from selpred.roles import folded

_GRADE = "type_correct"
_STRESS_KEY = ("case_id", "dimension", "level", "rep")
# Text, though some cells look like numbers. `outcome` would otherwise be taken for the truth.
_TAGS = (*_STRESS_KEY[1:], "applicable", "outcome", "tier", "corpus", "difficulty", "foil_type")
_SCORING = {*fields.ANSWER_FIELDS, *fields.FORECAST_FIELDS, "judge"}
_FIELDS = {name: field.name for name, field in fields.names_of(fields.OUTCOME_FIELDS).items()}


def completed(table: SourceTable, columns: Sequence[str], options: IngestOptions) -> IngestOptions:
    """The options, with formex's columns mapped if the table is one of its own."""
    if _GRADE not in columns:
        return options
    dropped, _ = find_columns(options.drop, columns)
    kept = [column for column in columns if column not in dropped]
    stated = {_FIELDS.get(folded(name), name) for name in options.map}
    # A table that is scored in some other way only happens to have a column of that name.
    scored = (stated | {_FIELDS.get(folded(column)) for column in kept}) & _SCORING
    if _GRADE not in kept or (scored and "gold_variant_id" not in kept):
        return options
    # The prediction stays a tag: formex scores a missing one as wrong, not as an abstention.
    wanted = {"correct": [_GRADE], "truth": ["gold_semantic_type"], "headline": ["headline"]}
    if "dimension" in kept:
        key = [name for name in _STRESS_KEY if name in kept]
        wanted["group"] = ["case_id"]
        if "case_id" in key and _are_filled(table, key):
            wanted["item"] = key
    mapping = {f: tuple(c) for f, c in wanted.items() if f not in stated and set(c) <= set(kept)}
    tags = [name for name in kept if name in _TAGS or name.startswith(("gold_", "pred_"))]
    return replace(
        options,
        map={**mapping, **options.map},
        tag=(*options.tag, *tags),
        missing=options.missing or ("NA",),
    )


def _are_filled(table: SourceTable, columns: list[str]) -> bool:
    cells = (ColumnCells.of(table, chunk, name) for chunk in table.chunks() for name in columns)
    return not any(as_text(column).has_nulls() for column in cells)
