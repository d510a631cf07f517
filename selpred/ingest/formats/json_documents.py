"""The records of one JSON document: in an array, keyed by id, or as an object of columns."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from selpred import roles
from selpred.errors import InputError, listing, quoted
from selpred.ingest import fields, limits
from selpred.ingest.formats import grid, json_columns
from selpred.ingest.formats.json_stream import JsonWalk, read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import Chunk, SourceTable
from selpred.ingest.options import IngestOptions

_BATCH_BYTES = 4 * limits.MIB
_INDEX = "__index_level_0__"


def json_document_table(source: Source, options: IngestOptions) -> SourceTable:
    return SourceTable(
        source.name, source.stem, "json", lambda t: _document(t, source, options), "record"
    )


class _Metered:
    """A stream that counts what is read from it, so that batches can be bounded in bytes."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.count = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.count += len(data)
        return data


def _document(table: SourceTable, source: Source, options: IngestOptions) -> Iterator[Chunk]:
    chosen, done, records = options.records, 0, list[Any]()
    arrays: dict[str, list[Any]] = {}
    known, several = grid.known_names(options), None
    with source.open_utf8() as file:
        stream: Any = _Metered(file)
        walk = JsonWalk(stream, table.name)
        for element in walk:
            path = ".".join(map(str, element.path))
            # pandas describes its columns and its index there, under orient="table".
            if path in ("schema.fields", "schema.primaryKey") and options.records is None:
                table.index = [*table.index, element.value] if path.endswith("Key") else []
                continue
            if chosen is None and (isinstance(element.value, dict) or not element.path):
                chosen = path
            if path == chosen:
                records.append(element.value)
                if len(records) == limits.BATCH_ROWS or stream.count > _BATCH_BYTES:
                    yield _chunk(table, records, done)
                    done, records, stream.count = done + len(records), [], 0
            elif chosen is None or not records:
                arrays.setdefault(path, []).append(element.value)
            elif isinstance(element.value, dict) and options.records is None:
                several = several or _several_arrays(table, [chosen, path])
                if done or "." not in path:
                    raise several
    # The array may be one record's messages, or a list of examples beside the real records.
    is_table = done or options.records or (records and _has_names(records[0], known))
    by_id = [] if is_table and not several else list(_places_by_id(walk.rest, known))
    if several and not by_id:
        raise several
    if done or (records and not by_id):
        table.manifest = json_columns.facts(walk.rest)
    else:
        rest = walk.rest
        # The walk left the arrays out, and records by id need theirs.
        if (arrays or records) and (options.records or by_id or not _is_columns(rest, known)):
            with source.open_utf8() as file:
                rest = read_json(file, table.name)
        records = _keyed_records(table, rest, arrays, options)
    yield _chunk(table, records, done)


def _chunk(table: SourceTable, records: list[Any], done: int) -> Chunk:
    return json_columns.as_chunk(table, records, range(done + 1, done + 1 + len(records)))


def _several_arrays(table: SourceTable, paths: list[str]) -> InputError:
    return InputError(
        f"{table.name} has records in several arrays, among them {listing(map(quoted, paths))}.",
        "Name the one that holds the outcomes with --records PATH.",
    )


def _has_names(record: Any, known: set[str]) -> bool:
    return isinstance(record, dict) and not known.isdisjoint(map(fields.folded, record))


def _is_columns(rest: Any, known: set[str]) -> bool:
    """Whether the document's own arrays are its columns, so that nothing more is to be read."""
    return _has_names(rest, known | {"columns"})


def _places_by_id(value: Any, known: set[str], path: tuple[str, ...] = ()) -> Iterator[str]:
    """The paths of the objects whose members are all records. The document's own is "."."""
    if not isinstance(value, dict) or not value:
        return
    members = list(value.values())
    names = known | {"predictions"}
    named = sum(_has_names(member, names) for member in members)
    if _are_records(members) and 2 * named > len(members):
        yield ".".join(path) or "."
    elif len(path) < 3:
        for key, member in value.items():
            yield from _places_by_id(member, known, (*path, key))


def _are_records(members: list[Any]) -> bool:
    """A word may stand among many records, as OpenCompass puts "type": "GEN" among its details."""
    others = [member for member in members if not isinstance(member, dict)]
    return not others or (len(others) == 1 and isinstance(others[0], str) and len(members) > 5)


def _keyed_records(
    table: SourceTable, rest: Any, arrays: dict[str, list[Any]], options: IngestOptions
) -> list[Any]:
    """The records of a document with no array of them: one of columns, or of records by id."""
    known = grid.known_names(options)
    path = options.records or _lone_place(table, list(_places_by_id(rest, known)))
    if path and path != ".":
        table.manifest = json_columns.facts(rest)
        rest = _at(table, rest, path, arrays)
        members = rest.items() if isinstance(rest, dict) else ()
        arrays = {key: value for key, value in members if isinstance(value, list)}
    if not isinstance(rest, dict) or not rest:
        return []
    if {"columns", "data"} <= arrays.keys():
        names, rows = list(map(str, arrays["columns"])), arrays["data"]
        if all(isinstance(row, list) and len(row) == len(names) for row in rows):
            records = [dict(zip(names, row, strict=True)) for row in rows]
            return _indexed(arrays.get("index", []), records, options)
    if path == "." or not _has_names(rest, known):
        if path is None:
            _refuse_report(table, rest)
        if len({isinstance(value, list) for value in rest.values()}) > 1:
            return []
        if _are_records(list(rest.values())):
            table.manifest |= {k: v for k, v in rest.items() if isinstance(v, str)}
            rest = {key: value for key, value in rest.items() if isinstance(value, dict)}
        records = [v if isinstance(v, dict) else {"value": v} for v in rest.values()]
        if _are_positions(list(rest)) and _has_ids(records, options):
            return records
        return [{"item": key, **record} for key, record in zip(rest, records, strict=True)]
    if all(isinstance(value, dict) for value in rest.values()):
        index = dict.fromkeys(chain.from_iterable(rest.values()))
        records = [{name: cells[i] for name, cells in rest.items() if i in cells} for i in index]
        return _indexed(list(index), records, options)
    if len({len(values) for values in arrays.values()}) > 1:
        lengths = listing(f"{json.dumps(name)} {len(values)}" for name, values in arrays.items())
        raise InputError(
            f"{table.name}: its arrays differ in length ({lengths}).",
            "Give each column one value per outcome.",
        )
    across = zip(*arrays.values(), strict=True)
    return [dict(zip(arrays, row, strict=True)) for row in across] or [rest]


def _lone_place(table: SourceTable, places: list[str]) -> str | None:
    if len(places) > 1:
        raise InputError(
            f"{table.name} has records in several places: {listing(map(quoted, places))}.",
            f"Name the one that holds the outcomes, as with {roles.flag('--records', places[0])}.",
        )
    return places[0] if places else None


def _at(table: SourceTable, rest: Any, path: str, arrays: dict[str, list[Any]]) -> Any:
    while path:
        # A key may hold a dot itself, as a model's name does.
        keys = [k for k in rest if f"{path}.".startswith(f"{k}.")] if isinstance(rest, dict) else []
        if not keys:
            raise InputError(
                f"{table.name} has nothing at {quoted(path)}.",
                f"Its arrays of records: {listing(arrays)}.",
            )
        rest, path = rest[max(keys, key=len)], path[len(max(keys, key=len)) + 1 :]
    return rest


def _refuse_report(table: SourceTable, document: dict[str, Any]) -> None:
    """Refuse a summary whose values by id lie in one of its members, and name that."""
    if len({_kind(value) for value in document.values() if value is not None}) < 2:
        return
    by_id = {
        key: list(value.values())
        for key, value in document.items()
        if isinstance(value, dict) and len({*map(_kind, value.values())}) == 1
    }
    if not by_id:
        return
    key = max(by_id, key=lambda key: len(by_id[key]))
    graded = " --map correct=value" if all(value in (0, 1) for value in by_id[key]) else ""
    raise InputError(
        f"{table.name} has no array of records, but {quoted(key)} holds values by key.",
        f"If those are the outcomes, pass {roles.flag('--records', key)}{graded}.",
    )


def _kind(value: Any) -> type:
    return type(value) if isinstance(value, dict | list) else object


def _indexed(index: list[Any], records: list[Any], options: IngestOptions) -> list[Any]:
    """The records of a pandas frame, with its index."""
    if len(index) != len(records) or _has_ids(records, options):
        return records
    name = _INDEX if _are_positions(index) else "item"
    return [{name: key, **record} for key, record in zip(index, records, strict=True)]


def _are_positions(keys: list[Any]) -> bool:
    return all(str(key).isdecimal() for key in keys)


def _has_ids(records: list[Any], options: IngestOptions) -> bool:
    names = fields.names_of((fields.ITEM,))
    # A --map that names the column "item" means the one made from the index.
    stated = [name for name, cs in options.map.items() if "item" not in ",".join(cs).split(",")]
    return any(fields.folded(name) in names for name in (*stated, *records[0]))
