"""An ontology for `gaps`: the cohorts that should exist, as formex lists them."""

from __future__ import annotations

from contextlib import ExitStack

import polars as pl

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest.cells.text import as_text, where
from selpred.ingest.fields import folded
from selpred.ingest.formats import inputs
from selpred.ingest.formats.table import ColumnCells, nulls
from selpred.ingest.options import IngestOptions

_ONTOLOGY = {
    "cohort": ("variant_id", "cohort"),
    "kind": ("match_kind", "kind"),
    "target": ("target",),
    "deprecated": ("version_deprecated",),
}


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
        role: ColumnCells.of(table, chunk, found)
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
        cells["target"].refuse(
            bad, "is not an accuracy", "Write it from 0 to 1, or leave it empty."
        )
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
