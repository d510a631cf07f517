"""The tables of formex's detector benchmark, recognised by their columns and read as they are."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import polars as pl

from selpred.errors import InputError, SelpredError, UsageError, listing, quoted
from selpred.ingest import inputs
from selpred.ingest.fields import OUTCOME_FIELDS as FIELDS
from selpred.ingest.fields import folded, names_of
from selpred.ingest.options import IngestOptions
from selpred.ingest.table import Cells, Table, nulls
from selpred.ingest.text import as_text, where

_STRESS_KEY = ("case_id", "dimension", "level", "rep")
# Text, though some cells look like numbers. `outcome` would otherwise be taken for the truth.
_TAGS = (*_STRESS_KEY[1:], "applicable", "outcome", "tier", "corpus", "difficulty", "foil_type")
_ONTOLOGY = {
    "cohort": ("variant_id", "cohort"),
    "kind": ("match_kind", "kind"),
    "target": ("target",),
    "deprecated": ("version_deprecated",),
}


def reading_for(source: object, reading: Mapping[str, Any]) -> Mapping[str, Any]:
    """The user's reading options, completed if the source is a table of formex."""
    options = IngestOptions.from_keywords(**reading)
    is_path = isinstance(source, str | os.PathLike)
    # A pipe can be read only once.
    if is_path and not os.path.isfile(source):  # type: ignore[arg-type]  # noqa: PTH113
        return reading
    try:
        with ExitStack() as stack:
            table = inputs.as_table(inputs.opened([source], options, stack)[0], options)
            found = completed(table, options)
    except SelpredError:
        return reading  # It may be a log; if not, reading it will say what is wrong.
    if found is options:
        return reading
    return {**reading, "map": found.map, "tag": found.tag, "missing": found.missing}


def completed(table: Table, options: IngestOptions) -> IngestOptions:
    """The options, with formex's columns mapped if the table is one of its own."""
    first = next(table.chunks(), None)
    if first is None or "type_correct" not in first.frame:
        return options
    chunk = table.whole()
    columns = [name for name in chunk.frame.columns if name not in options.drop]
    # The prediction stays a tag: formex scores a missing one as wrong, not as an abstention.
    wanted = {"correct": ["type_correct"], "truth": ["gold_semantic_type"]}
    wanted["headline"] = ["headline"]
    if "dimension" in columns:
        key = [name for name in _STRESS_KEY if name in columns]
        wanted["group"] = ["case_id"]
        if not any(as_text(Cells.of(table, chunk, name)).has_nulls() for name in key):
            wanted["item"] = key
    fields = names_of(FIELDS)
    stated = {fields[name].name for name in map(folded, options.map) if name in fields}
    mapping = {f: tuple(c) for f, c in wanted.items() if f not in stated and set(c) <= set(columns)}
    tags = [name for name in columns if name in _TAGS or name.startswith(("gold_", "pred_"))]
    return replace(
        options,
        map={**mapping, **options.map},
        tag=(*options.tag, *tags),
        missing=options.missing or ("NA",),
    )


def read_ontology(source: object) -> pl.DataFrame:
    """cohort, kind, target and live, with one row per cohort."""
    options = IngestOptions()
    with ExitStack() as stack:
        given = inputs.opened([source], options, stack)
        if len(given) > 1:
            raise UsageError(f"--ontology takes one file, but {source} is {len(given)}.")
        table = inputs.as_table(given[0], options)
        chunk = table.whole()
    named = {folded(name): name for name in chunk.frame.columns}
    cells = {
        role: Cells.of(table, chunk, found)
        for role, names in _ONTOLOGY.items()
        if (found := next((named[name] for name in names if name in named), None))
    }
    if "cohort" not in cells:
        raise InputError(
            f"{table.name} names no cohorts. Its columns: {listing(chunk.frame.columns, 30)}.",
            "An ontology has variant_id or cohort, and may have match_kind or kind, target and "
            "version_deprecated.",
        )
    texts = {role: nulls(chunk.frame.height) for role in _ONTOLOGY}
    for role, column in cells.items():
        text = as_text(column)
        texts[role] = text if role == "cohort" else where(text == "NA", None, text)
    cells["cohort"].refuse(texts["cohort"].is_null(), "names no cohort", "Fill it, or remove it.")
    target = texts["target"].cast(pl.Float64, strict=False)
    if "target" in cells:
        bad = texts["target"].is_not_null() & ~target.is_between(0, 1).fill_null(False)
        cells["target"].refuse(bad, "is no accuracy", "Write it from 0 to 1, or leave it empty.")
    entries = pl.DataFrame(
        {
            "cohort": texts["cohort"],
            "kind": texts["kind"],
            "target": target,
            "live": texts["deprecated"].is_null(),
        }
    )
    return _one_per_cohort(entries, table.name)


def _one_per_cohort(entries: pl.DataFrame, source: str) -> pl.DataFrame:
    """A live entry replaces deprecated ones of the same name."""
    live = pl.col("live")
    entries = entries.filter(live | ~live.any().over("cohort")).unique().sort(pl.all())
    for cohort in entries.filter(pl.col("cohort").is_duplicated())["cohort"]:
        raise InputError(
            f"{source} gives {quoted(cohort)} two different kinds or targets.", "Keep one row."
        )
    return entries
