"""Which runs form a series, and in what order."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from selpred.errors import SelpredError, counted, listing, quoted, suggestion
from selpred.roles import match_key
from selpred.samples.reader import SampleReader
from selpred.store.records.run_filter import flattened

CREATED_AT = "created_at"


@dataclass(frozen=True)
class Facts:
    """A run's columns in `runs`, and its metadata."""

    run: str
    created_at: datetime | None
    git_commit: str | None
    # As text, by their `match_key`.
    values: dict[str, str]


def facts_of(reader: SampleReader, runs: Sequence[str]) -> list[Facts]:
    """In the order of import."""
    found, wanted = [], set(runs)
    for row in reader.query("run_facts").iter_rows(named=True):
        if row["run"] in wanted:
            values = flattened(json.loads(row.pop("manifest")))
            values |= {key: str(value) for key, value in row.items() if value is not None}
            values = {match_key(key): value for key, value in values.items()}
            found.append(Facts(row["run"], row[CREATED_AT], row["git_commit"], values))
    return found


def arranged(
    runs: Sequence[Facts], series: str | None, order: str | None, notes: list[str]
) -> dict[str | None, list[Facts]]:
    """Each series' runs, oldest first. Runs that tie keep the order of import."""
    if order is not None:
        runs = _sorted(runs, order)
    elif all(run.created_at for run in runs):
        runs = _sorted(runs, CREATED_AT)
    elif len(runs) > 1:
        notes.append(_undated(runs))
    found: dict[str | None, list[Facts]] = {}
    for run, value in zip(runs, _values(runs, series, "--series"), strict=True):
        found.setdefault(value, []).append(run)
    for key in ("model", "task", "mode"):
        if any(_alternates(own, key) for own in found.values()):
            notes.append(
                f"Runs of different {key}s take turns in one series, so a switch between them may "
                f"show as a change. To follow each apart, pass --series {key}."
            )
    return dict(sorted(found.items(), key=lambda one: _natural(one[0] or "")))


def _values(runs: Sequence[Facts], key: str | None, flag: str) -> list[str | None]:
    """Keys that are joined by commas are crossed."""
    if key is None:
        return [None] * len(runs)
    known = dict.fromkeys(name for run in runs for name in run.values)
    parts = [key] if match_key(key) in known else key.split(",")
    for part in parts:
        if match_key(part) not in known:
            raise SelpredError(
                f"{flag} names {quoted(part)}, which none of these runs has.",
                f"{suggestion(part, known, 'Keys')} `selpred set RUN KEY=VALUE` adds one.",
            )
    values = ([run.values.get(match_key(part)) for part in parts] for run in runs)
    return [",".join(value or "" for value in own) if any(own) else None for own in values]


def _sorted(runs: Sequence[Facts], key: str) -> list[Facts]:
    # A date in any format has been read into created_at.
    key = CREATED_AT if match_key(key) == "date" and all(r.created_at for r in runs) else key
    values = _values(runs, key, "--order")
    if lacking := [run.run for run, value in zip(runs, values, strict=True) if value is None]:
        raise SelpredError(
            f"--order {key}: {counted(len(lacking), 'run')} without it: {listing(lacking, 3)}.",
            f"Add it with `selpred set RUN {key}=VALUE`, or leave them out with --runs-where.",
        )
    texts = [str(value) for value in values]
    keys: list[Any] = list(map(_number, texts))
    if key == CREATED_AT:
        keys = [run.created_at or datetime.min for run in runs]
    elif not all(map(math.isfinite, keys)):
        keys = list(map(_natural, texts))
    return [runs[at] for at in sorted(range(len(runs)), key=keys.__getitem__)]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _natural(text: str) -> list[Any]:
    """A key that sorts the digits in a name by their value.

    >>> sorted(["v1.10", "v1.9", "night-2"], key=_natural)
    ['night-2', 'v1.9', 'v1.10']
    """
    parts = re.split("([0-9]{1,99})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _undated(runs: Sequence[Facts]) -> str:
    lacking, names = sum(not run.created_at for run in runs), [run.run for run in runs]
    note = f"The runs are in the order of import, since {lacking:,} of them lack a {CREATED_AT}."
    if names != sorted(names, key=_natural):
        note += " Their names are in another order: for that one, pass --order run."
    return note


def _alternates(runs: Sequence[Facts], key: str) -> bool:
    """Whether a value comes back again and again, as it would not after a switch and a revert."""
    values = [run.values.get(key) for run in runs]
    switches = sum(old != new for old, new in pairwise(values))
    return switches > len(set(values))
