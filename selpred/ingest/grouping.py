"""Which files make one run under --concat and --name-pattern, and how their ids stay apart."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from selpred import roles
from selpred.errors import InputError, counted
from selpred.ingest import fields
from selpred.ingest.cells.text import as_text
from selpred.ingest.columns.forecasts import hubs
from selpred.ingest.columns.index import key_plan, with_item
from selpred.ingest.formats import shards
from selpred.ingest.formats.inputs import Input
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import SHARD_PLACES, ColumnCells, SourceTable
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

RUN, FILE = "run", "file"
_FIELDS = fields.names_of(fields.OUTCOME_FIELDS)


@dataclass
class Group:
    """The inputs of one run, each with what its name says of its rows."""

    stem: str
    members: list[Input] = field(default_factory=list)
    keys: list[dict[str, str]] = field(default_factory=list)
    # The stem is a {run}, and so is kept under --run.
    named: bool = False

    @property
    def name(self) -> str:
        """For messages."""
        first, others = self.members[0].name, len(self.members) - 1
        return f"{first} and {counted(others, 'more file')}" if others else first


def grouped(given: Sequence[Input], options: IngestOptions) -> list[Group]:
    groups: dict[object, Group] = {}
    for entry in given:
        keys = _keys(entry, options.name_pattern)
        if not (options.name_pattern or options.concat or options.run):
            keys = {RUN: model} if (model := hubs.model_of(_paths([entry])[0])) else {}
        found_in = entry.found_in if isinstance(entry, Source) else None
        if run := keys.pop(RUN, None):
            group = groups.setdefault((RUN, run), Group(run, named=True))
        else:
            group = groups.setdefault(found_in if options.concat else entry, Group(entry.stem))
        group.members.append(entry)
        group.keys.append(keys)
    for key, group in groups.items():
        if options.concat and not group.named:
            group.stem = _shared_stem(group.members, key)
        if options.concat or group.named:
            for keys, label in zip(group.keys, _labels(group), strict=True):
                keys.setdefault(FILE, label)
    return list(groups.values())


def _keys(entry: Input, pattern: str | None) -> dict[str, str]:
    if pattern is None:
        return {}
    keys = shards.name_keys(entry.path if isinstance(entry, Source) else None, pattern)
    if keys is None:
        raise shards.unmatched(entry.name, pattern)
    return keys


def _paths(members: Sequence[Input]) -> list[Path]:
    """Each file's absolute path without its extension."""
    files = [m.path if isinstance(m, Source) and m.path else Path(m.stem) for m in members]
    return [file.absolute().parent / m.stem for file, m in zip(files, members, strict=True)]


def _shared_stem(members: Sequence[Input], found_in: object) -> str:
    """The folder that was named, else the words that start every file's name, else their folder."""
    paths = _paths(members)
    if isinstance(found_in, str) and Path(found_in).expanduser().is_dir():
        return Path(found_in).expanduser().resolve().name
    start = os.path.commonprefix([path.name for path in paths])  # noqa: RUF071
    rests = [path.name[len(start) :] for path in paths]
    if any(rest[:1].isalpha() for rest in rests):
        start = re.sub(r"[^\W\d_]*$", "", start)
    if any(rests):
        start = re.sub(r"[-_. ]*\d*$", "", start)
    return start or _common_folder(paths).name or members[0].stem


def _common_folder(paths: Sequence[Path]) -> Path:
    # Unlike commonpath, this also takes paths on different drives.
    return Path(*os.path.commonprefix([path.parent.parts for path in paths]))  # noqa: RUF071


def _labels(group: Group) -> list[str]:
    """What tells the files apart. It leaves out the run's name, so that runs can pair by it."""
    paths = _paths(group.members)
    labels = [path.relative_to(_common_folder(paths)).as_posix() for path in paths]
    own = re.compile(rf"(?:^|[-_./ ]){re.escape(group.stem)}(?=$|[-_./ ])")
    short = [own.sub("", label, 1).strip("-_./ ") or label for label in labels]
    unique = (names for names in (short, labels) if len(set(names)) == len(names))
    return next(unique, [member.name for member in group.members])


def with_tags(group: Group, options: IngestOptions) -> IngestOptions:
    """The options, with the group's keys as tags unless they are fields, as {split} is."""
    spoken_for = {*options.drop, *(column for cs in options.map.values() for column in cs)}
    tags = [k for k in group.keys[0] if fields.folded(k) not in _FIELDS and k not in spoken_for]
    return replace(options, tag=(*options.tag, *tags))


def restarting_ids(table: SourceTable, group: Group, options: IngestOptions) -> list[str] | None:
    """If the ids start again in each file, the columns of a key that tells the rows apart."""
    if len(group.members) == 1:
        return None
    plan = key_plan(table, options)
    if not (ids := plan.fields.get("item")):
        return None
    key = [*ids, *plan.fields.get("repeat", ()), *plan.run_by]
    seen = pl.concat(
        pl.DataFrame({c: as_text(ColumnCells.of(table, chunk, c)) for c in key})
        .hash_rows()
        .to_frame("key")
        .with_columns(shard=(chunk.places // SHARD_PLACES).cast(pl.Int32))
        .unique()
        for chunk in table.chunks()
    ).unique()
    # Files that share only a few ids overlap by mistake, which is refused later.
    if _most_shared(seen, ["key"]) < 0.5:
        return None
    named = [name for name in group.keys[0] if name != FILE and fields.folded(name) != "repeat"]
    by_name = pl.Series([repr([keys[name] for name in named]) for keys in group.keys])
    seen = seen.with_columns(named=by_name[seen["shard"]])
    suffice = named and not _most_shared(seen, ["key", "named"])
    return [*(named if suffice else [FILE]), *ids]


def _most_shared(seen: pl.DataFrame, key: list[str]) -> float:
    """The largest share of a file's keys that other files have too."""
    shared = seen.select("shard", shared=pl.len().over(key) > 1)
    return float(shared.group_by("shard").mean().max()["shared"].item())


def keyed_by(table: SourceTable, key: Sequence[str], options: IngestOptions) -> IngestOptions:
    flag = roles.flag("--map", f"item={','.join(key)}")
    table.notes["restart"] = (
        f"{table.name}: the files have the same ids, which were taken for different items, as by "
        f"{flag}. If they are repeats of the same items, put {{repeat}} in --name-pattern."
    )
    return with_item(options, key)


def merged_logs(group: Group, logs: Sequence[Iterator[Batch]]) -> Iterator[Batch]:
    """The batches of logs that each hold one run, as those of a single run."""
    whole: RunInfo | None = None
    parts: dict[RunInfo, None] = {}
    for number, (batches, keys) in enumerate(zip(logs, group.keys, strict=True)):
        for batch in batches:
            whole = whole or batch.run
            parts[batch.run] = None
            height, alone = batch.fields.height, len(logs) == 1
            tags = {k: pl.repeat(v, height, eager=True) for k, v in keys.items()}
            yield replace(
                batch,
                run=batch.run if alone else whole,
                fields=batch.fields.with_columns(pl.col("place") + number * SHARD_PLACES),
                tags=pl.DataFrame(tags | batch.tags.to_dict()),
            )
    if whole is not None and len(logs) > 1:
        _merge(group, whole, list(parts))
    for part in parts if len(parts) == 1 or len(logs) > 1 else ():
        part.name = part.part = None


def _merge(group: Group, whole: RunInfo, parts: Sequence[RunInfo]) -> None:
    kinds = {(p.format, p.dataset, p.default_loss, p.manifest.get("model")) for p in parts}
    if len(parts) != len(group.members) or len(kinds) > 1:
        raise InputError(
            f"{group.name} are not parts of one run, since they differ in model or dataset, or "
            "one holds several runs.",
            "Import them without --concat, or with a {run} that tells them apart.",
        )
    whole.shards = tuple((part.source, part.place_unit) for part in parts)
    whole.source = group.name
    for part in parts[1:]:
        whole.columns |= part.columns
        whole.measures |= part.measures
        whole.notes = [*whole.notes, *part.notes]
        whole.manifest = {k: v for k, v in whole.manifest.items() if part.manifest.get(k) == v}
