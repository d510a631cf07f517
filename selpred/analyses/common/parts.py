"""Dividing an arm's groups into those that choose, certify and check a threshold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from selpred.analyses.common import split_ids
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.policy import arrays
from selpred.samples.reader import IS_SCORED, Sample
from selpred.samples.selection import Arm

FIT, CERTIFY, TEST = ROLES = ("fit", "certify", "test")
SHARES = {FIT: 0.3, CERTIFY: 0.4, TEST: 0.3}
_SPLITS = {FIT: "train", CERTIFY: "dev", TEST: "test"}


def by_hash(groups: pl.Series, roles: Sequence[str], seed: int) -> pl.Series:
    """Each group's role. The fitting groups are those with the lowest hashes."""
    edges = np.cumsum([SHARES[role] for role in roles])
    place = np.searchsorted(edges[:-1] / edges[-1], arrays.hashed(groups, str(seed)), side="right")
    return pl.Series(roles).gather(place)


def named_runs(arm: Arm, arms: Sequence[Arm], named: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Of the runs that --fit-on, --certify-on and --test-on name, those that go with this arm."""
    runs = list(dict.fromkeys(other.run for other in arms))
    chosen = {}
    for role, names in named.items():
        alike = [name for name in names if _last_part(name) == _last_part(arm.run)]
        if arm.run in names:
            chosen[role] = arm.run
        elif len(alike) == 1 < len(names):
            chosen[role] = alike[0]
        elif len(names) == len(runs):
            chosen[role] = names[runs.index(arm.run)]
        else:
            raise UsageError(
                f"--{role}-on gives {counted(len(names), 'run')} ({listing(names)}) for "
                f"{counted(len(runs), 'run')} to decide on ({listing(runs)}).",
                "Give it once for each, in the same order.",
            )
    return chosen


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def divide(
    own: str, named: Mapping[str, str], samples: Mapping[str, Sample], seed: int, notes: list[str]
) -> pl.DataFrame:
    """The answered and abstained rows, with their `role` and `dataset`.

    The samples have split ids. The arm's `own` run fills the roles for which no run is `named`.
    """
    scored = {
        run: sample.frame.filter(IS_SCORED).with_columns(dataset=pl.lit(sample.run.dataset))
        for run, sample in samples.items()
    }
    frames = []
    for role, run in named.items():
        in_split = scored[run].filter(split=_SPLITS[role])
        rows = scored[run] if in_split.is_empty() else in_split
        frames.append(rows.with_columns(role=pl.lit(role)))
    if own not in named.values():
        free = [role for role in ROLES if role not in named]
        if not free:
            raise UsageError(
                f"run {quoted(own)} has no part left: other runs fit, certify and test.",
                "Leave it out, or name one of those runs in its place.",
            )
        frames.append(_by_split(scored[own], free, seed, notes))
    frame = _completed(pl.concat(frames, how="diagonal"), own, named, seed, notes)
    _check_disjoint(frame)
    return frame


def _by_split(rows: pl.DataFrame, free: Sequence[str], seed: int, notes: list[str]) -> pl.DataFrame:
    role = pl.col("split").replace_strict(
        {_SPLITS[role]: role for role in free}, default=None, return_dtype=pl.String
    )
    if rows["split"].has_nulls():
        hashed = by_hash(rows[split_ids.GROUP], free, seed)
        role = pl.when(pl.col("split").is_null()).then(hashed).otherwise(role)
        if len(free) > 1:
            basis = "id" if rows[split_ids.GROUP].equals(rows["group_id"]) else "content"
            notes.append(
                f"Groups without a split were split for this call, by a hash of their {basis} with "
                f"seed {seed}: {_shares(free)}. Trying other seeds voids the guarantee."
            )
    rows = rows.with_columns(role=role)
    if rows["role"].is_null().all() and free[0] != FIT:
        # A whole run of one split, given as the arm beside runs named for the other roles.
        return rows.with_columns(role=pl.lit(free[0]))
    if FIT in free and CERTIFY not in free and FIT not in rows["role"]:
        rows = rows.with_columns(role=pl.when(split="dev").then(pl.lit(FIT)).otherwise("role"))
    return rows.drop_nulls("role")


def _shares(roles: Sequence[str]) -> str:
    total = sum(SHARES[role] for role in roles)
    return ", ".join(f"{SHARES[role] / total:.0%} {role}" for role in roles)


def _completed(
    frame: pl.DataFrame, own: str, named: Mapping[str, str], seed: int, notes: list[str]
) -> pl.DataFrame:
    """Where the data can fit or certify but not both, divide that part between the two."""
    drawn = frame["split"].is_null() & ~frame["role"].is_in(list(named))
    has = {role for role in (FIT, CERTIFY) if role in frame["role"]}
    if drawn.any() or len(has) == 2 or frame.is_empty():
        return frame
    if not has:
        raise SelpredError(
            f"run {quoted(own)} has only test rows, which check a threshold and never choose one.",
            "Name the other splits' runs with --fit-on RUN and --certify-on RUN.",
        )
    lacking = "train" if CERTIFY in has else "dev"
    notes.append(
        f"There are no {lacking} rows, so the other groups that are not test were split for this "
        f"call, by a hash of their id with seed {seed}: {_shares([FIT, CERTIFY])}."
    )
    hashed = by_hash(frame[split_ids.GROUP], [FIT, CERTIFY], seed)
    return frame.with_columns(role=pl.when(role=TEST).then("role").otherwise(hashed))


def _check_disjoint(frame: pl.DataFrame) -> None:
    parts = frame.select("role", "dataset", "group_id").partition_by(
        "role", "dataset", as_dict=True
    )
    for ((role, dataset), first), ((other, its), second) in combinations(parts.items(), 2):
        if role == other or not arrays.same_groups(str(dataset), str(its)):
            continue
        shared = first.join(second, "group_id", how="semi")["group_id"]
        if len(shared):
            raise SelpredError(
                f"{counted(shared.n_unique(), 'group')}, such as {quoted(shared.min())}, would "
                f"both {role} and {other} the threshold. The guarantee needs disjoint groups.",
                "Name runs of different groups. If equal ids mean different items, ingest the "
                "runs under different --dataset names.",
            )


def group_counts(frame: pl.DataFrame, roles: Iterable[str] = ROLES) -> dict[str, int]:
    sizes = dict(frame.group_by("role").agg(pl.col("group").n_unique()).iter_rows())
    return {role: sizes.get(role, 0) for role in roles}
