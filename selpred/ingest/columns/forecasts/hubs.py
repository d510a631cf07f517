"""The tables of forecast hubs and of scoringutils, recognised by their columns.

They have no ids: a forecast is told apart by all the columns that play no other part.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from selpred import roles
from selpred.errors import InputError, listing
from selpred.ingest import fields
from selpred.ingest.cells.text import as_text
from selpred.ingest.columns.mapping import find_columns
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable
from selpred.ingest.options import IngestOptions
from selpred.roles import folded
from selpred.store.readings import FIRST_RULES

LEVEL, _VALUE, _TYPE, _TYPE_ID = "quantile_level", "quantile", "output_type", "output_type_id"
_VALUES = (_VALUE, "predicted", "value", "prediction", "pred", "y_pred", "forecast")
OBSERVED = ("observed", "observation", "oracle_value", "true_value", "actual")
_MODELS = ("model_id", "model")
_FOLDERS = ("model-output", "data-processed")
_AHEAD = ("horizon", "target_end_date", "target_date")
_MADE_ON = ("forecast_date", "reference_date", "origin_date")
# They differ among the rows of one forecast.
_OF_A_ROW = (_TYPE_ID, "sample_id", "interval_range", "boundary")
ROW_COLUMNS = (*_VALUES, *OBSERVED, *_OF_A_ROW, _TYPE, LEVEL, "type")
_SCORING = {*fields.ANSWER_FIELDS, "mean", "sd", "draws", "judge"}
FIELD_OF = {name: field.name for name, field in fields.names_of(fields.OUTCOME_FIELDS).items()}


def model_of(path: Path) -> str | None:
    """The model of a file in a hub's own folders, where each round has a file. Give no extension.

    >>> model_of(Path("hub/model-output/team-a/2026-01-03-team-a"))
    'team-a'
    """
    model = path.parent.name
    named = re.fullmatch(rf"\d{{4}}-\d\d-\d\d-{re.escape(model)}(?:\.gz)?", path.name)
    return model if named and path.parent.parent.name in _FOLDERS else None


def type_column(columns: Sequence[str]) -> str | None:
    """The column that says whether a row is a quantile, a sample, a mean or the like."""
    names = {folded(column): column for column in columns}
    return names.get(_TYPE if _TYPE_ID in names else "type" if _VALUE in names else "")


def completed(table: SourceTable, columns: Sequence[str], options: IngestOptions) -> IngestOptions:
    """The options, with a hub's columns mapped if the table is one."""
    if options.like is not None and options.like.rules == FIRST_RULES:
        return options
    stated = {FIELD_OF.get(folded(name), name) for name in options.map}
    # The columns of a group tell forecasts apart too.
    mapped = (cs for name, cs in options.map.items() if FIELD_OF.get(folded(name)) != "group")
    flagged = [*options.drop, *options.run_by, *(c for cs in mapped for c in cs)]
    taken, _ = find_columns(flagged, columns)
    free = {folded(column): column for column in columns if column not in taken}
    if stated & _SCORING or "correct" in free or not (wanted := _shape(table, free, stated)):
        return options
    truths = (*OBSERVED, *(name for name in FIELD_OF if FIELD_OF[name] == "truth"))
    # In a hub, `target` says what is forecast.
    is_hub = type_column(columns) is not None
    wanted["truth"] = [name for name in truths if not (is_hub and name == "target")]
    mapping: dict[str, tuple[str, ...]] = {}
    for field, names in wanted.items():
        if field not in stated and (name := next((n for n in names if n in free), None)):
            mapping[field] = (free.pop(name),)
    dropped = [free.pop(name) for name in _OF_A_ROW if name in free]
    dropped += [column for column in free.values() if column == type_column(columns)]
    models = [free.pop(name) for name in _MODELS if name in free and not options.run_by]
    if "item" not in stated and not any(FIELD_OF.get(name) == "item" for name in free):
        key = [c for name, c in sorted(free.items()) if c not in dropped and _is_of_the_key(name)]
        mapping |= {"item": tuple(key)} if key else {}
        if key and "group" not in stated and not any(FIELD_OF.get(n) == "group" for n in free):
            mapping |= _grouped(table, key)
    return replace(
        options,
        map={**mapping, **options.map},
        run_by=(*options.run_by, *models[:1]),
        drop=(*options.drop, *dropped),
        tag=(*options.tag, *models[1:], *([free["target"]] if "target" in free else ())),
    )


def _grouped(table: SourceTable, key: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The horizons of one forecast err together: as independent, they give false verdicts."""
    names = {folded(column) for column in key}
    # Where there is no horizon, the target has it: "1 wk ahead inc case".
    ahead = {*_AHEAD, *(["target"] if "horizon" not in names else [])}
    group = tuple(column for column in key if folded(column) not in ahead)
    if group and ("horizon" in names or (names & set(_AHEAD) and names & set(_MADE_ON))):
        table.notes["hub"] = (
            f"{table.name}: the horizons of one {listing(group)} are a group, as they err "
            "together. --map group=A,B names another."
        )
        return {"group": group}
    table.notes["hub"] = (
        f"{table.name}: each {listing(key)} is a forecast, taken to be independent of the others. "
        "If some err together, name their group with --map group=A,B."
    )
    return {}


def _shape(table: SourceTable, free: dict[str, str], stated: set[str]) -> dict[str, Sequence[str]]:
    """The names to look for, for each field of the table's kind of forecast."""
    is_hubverse = _TYPE in free and (_TYPE_ID in free or LEVEL in stated)
    if "draw" in stated:
        return {"draw": ()} if is_hubverse else {}
    if LEVEL in free or stated & {LEVEL, _VALUE}:
        return {LEVEL: (LEVEL, _TYPE_ID, _VALUE), _VALUE: _VALUES}
    if is_hubverse and "value" in free:
        types = set[str]()
        for chunk in table.chunks():
            types.update(_types(table, chunk, free[_TYPE]).drop_nulls().unique())
            if "quantile" in types:
                return {LEVEL: (_TYPE_ID,), _VALUE: ("value",)}
        if "sample" in types:
            return {"draw": ("value",)}
        raise InputError(
            f"{table.name} has no quantiles or samples, but only {listing(sorted(types))}.",
            "For point forecasts pass --map prediction=value, and their key with --map item=A,B.",
        )
    # scoringutils' samples. Without a forecast's date or horizon, `sample_id` is any table's id.
    is_dated = not free.keys().isdisjoint(("horizon", *_MADE_ON))
    if is_dated and free.keys() >= {"sample_id", "predicted", "observed"} and "item" not in stated:
        return {"draw": ("predicted",)}
    # The COVID-19 hubs, and scoringutils before version 2.
    if _VALUE in free and ({"type", "value"} <= free.keys() or "true_value" in free):
        return {LEVEL: (_VALUE,), _VALUE: _VALUES[1:]}
    return {}


def _is_of_the_key(name: str) -> bool:
    # Shards have the tag `file`, which differs from one model to the next.
    other_role = name == "file" or FIELD_OF.get(name) in ("repeat", "split", "status", "abstained")
    return not (other_role or roles.ROW_NUMBER_NAME.search(name) or roles.SIGNAL_NAME.search(name))


def _types(table: SourceTable, chunk: Chunk, column: str) -> pl.Series:
    return as_text(ColumnCells.of(table, chunk, column)).str.to_lowercase()


def other_types(table: SourceTable, chunk: Chunk, wanted: str) -> pl.Series | None:
    """Each row's type where that is not the wanted one, in a table that has types."""
    if (column := type_column(chunk.frame.columns)) is None:
        return None
    types = _types(table, chunk, column)
    known = ["quantile", "sample", "mean", "median", "point", "pmf", "cdf"]
    return types.set(~types.is_in(known).fill_null(False) | (types == wanted), None)
