"""What a report has to work with: which runs pair, and which signals and tags are of use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import SelpredError, StoreError, quoted, suggestion
from selpred.inference.builder import ResultBuilder
from selpred.inference.doubts import FEW_ERRORS_ANALYTIC, FEW_GROUPS_ANALYTIC
from selpred.samples import filters, pairing, signals
from selpred.samples.assessment import assess
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader
from selpred.samples.selection import Arm, Selection
from selpred.stats.cells import Integers
from selpred.store.signals.columns import STORED, RunColumns

ANSWERS, FORECASTS, VERDICTS = "answers", "forecasts", "verdicts"

# Beyond this, where a signal is null says more than its values do.
_MOST_NULLS = 0.1
# A tag with fewer rows to a value is an id.
_ROWS_PER_COHORT = 10
_TRUTH = "truth"


@dataclass
class Profile:
    """One run, as far as a report needs to know it."""

    run: str
    dataset: str
    kind: str
    loss: str
    counts: dict[str, int]
    # It has scored just the rows that its family's first run has, and failed on none.
    has_same_rows: bool = True
    # The signals that can rank its answers, and those of them that are null on a few.
    signals: list[str] = field(default_factory=list)
    with_nulls: list[str] = field(default_factory=list)
    # Of those, the ones shown to rank its errors, and the ones that it competes with.
    skilled: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    measures: list[str] = field(default_factory=list)
    # What reading it had to say.
    notes: list[str] = field(default_factory=list)
    # The tags that make cohorts, with how many each makes.
    tags: dict[str, int] = field(default_factory=dict)
    # Those of them with a cohort that is too small for analytic intervals.
    with_small_cohorts: set[str] = field(default_factory=set)
    # The first time, the end of the first third of the answers, and the last time.
    times: tuple[datetime, datetime, datetime] | None = None
    # Why each other one is of no use, by ("signal" or "tag", name).
    unused: dict[tuple[str, str], str] = field(default_factory=dict)

    @property
    def coverage(self) -> float:
        answered = self.counts["answered"]
        return answered / max(answered + self.counts["abstained"], 1)


@dataclass(frozen=True)
class Overview:
    # Runs that answer the same items, and so can be set against each other.
    families: list[list[Profile]]
    # Why each other run can't be read.
    unread: dict[str, str]
    builder: ResultBuilder


def overview(reader: SampleReader, arms: Sequence[Arm], selection: Selection) -> Overview:
    wanted: dict[str, list[str]] = {}
    for arm in arms:
        named = [arm.signal] if arm.signal else selection.signal or [signals.ALL]
        wanted.setdefault(arm.run, []).extend(named)
    reader.look_up(arms)
    _check_names(reader, wanted, selection.by)
    families: list[tuple[Sample, list[Profile]]] = []
    errors: dict[str, SelpredError] = {}
    builder = ResultBuilder()
    plain, fields = replace(selection, signal=(), by=()), [*pairing.FIELDS, "time"]
    for run, names in wanted.items():
        try:
            sample = reader.read(Arm(run), plain, fields, with_signals=False)
        except StoreError:
            raise
        except SelpredError as error:
            errors[run] = error
            continue
        builder.read(sample)
        profile = _profile(reader, sample, names, selection.by)
        builder.notes += profile.notes
        for first, members in families:
            if (
                members[0].kind == profile.kind
                and (unpaired := _unpaired(first, sample)) is not None
            ):
                profile.has_same_rows = not unpaired
                members.append(profile)
                break
        else:
            families.append((sample, [profile]))
    if not families:
        raise next(iter(errors.values()))
    unread = {run: error.cause for run, error in errors.items()}
    return Overview([members for _, members in families], unread, builder)


def _check_names(reader: SampleReader, wanted: dict[str, list[str]], by: Sequence[str]) -> None:
    """A name that only some runs lack is reported; one that all lack is a mistake."""
    columns = [reader.columns(run) for run in wanted]
    for name in dict.fromkeys(name for names in wanted.values() for name in names):
        is_known = any(own.signal(own.spelling(name)) for own in columns)
        if not (
            is_known or name in (signals.ALL, signals.CONSTANT) or name.startswith("secondary:")
        ):
            known = dict.fromkeys(other for own in columns for other in signals.offered(own))
            raise SelpredError(
                f"no run has the signal {quoted(name)}.", suggestion(name, known, "Signals")
            )
    for key in by:
        if not any(filters.has_cohorts(own, key) for own in columns):
            tags = dict.fromkeys([*(tag for own in columns for tag in own.tags), _TRUTH])
            raise SelpredError(f"no run has the tag {quoted(key)}.", suggestion(key, tags, "Tags"))


def _unpaired(first: Sample, second: Sample) -> int | None:
    """How many rows pairing two runs leaves out, or None if they do not belong together.

    Unrelated files land in one dataset too, so most items must be shared, truths and all.
    """
    if first.answers != second.answers:
        return None
    try:
        counts = pairing.pair(first, second, intersection=True, allow_empty=True).counts
    except SelpredError:
        return None
    shared = first.frame.height - counts["baseline_only"]
    if 2 * shared < min(first.frame.height, second.frame.height):
        return None
    return sum(counts.values()) - counts["pairs"]


def _profile(
    reader: SampleReader, sample: Sample, names: Sequence[str], by: Sequence[str]
) -> Profile:
    kind = VERDICTS if sample.answers is not None else FORECASTS if sample.is_forecast else ANSWERS
    counts = sample.counts() | {"groups": sample.frame["group_id"].n_unique()}
    sizes = sample.frame["group_id"].rle().struct.field("len").to_numpy().astype(float)
    counts["effective_groups"] = round(sizes.sum() ** 2 / (sizes * sizes).sum())
    counts["errors"] = int((sample.frame["loss"] > 0).sum())
    profile = Profile(sample.run.name, sample.run.dataset, kind, sample.loss, counts)
    profile.notes += sample.notes
    rows = sample.frame.with_columns(stored_at=sample.stored_at)
    answered = rows.filter(IS_ANSWERED)
    n_rows = rows.height + sample.filtered_out
    if not answered.is_empty():
        _add_signals(profile, reader, sample, answered["stored_at"].to_numpy(), names)
        _add_tags(profile, reader, rows if kind == VERDICTS else answered, n_rows, by)
        if not answered["time"].has_nulls():
            times = answered["time"].sort()
            profile.times = (times[0], times[len(times) // 3], times[-1])
    return profile


def _add_signals(
    profile: Profile, reader: SampleReader, sample: Sample, places: Integers, asked: Sequence[str]
) -> None:
    columns, n_rows = reader.columns(profile.run), sample.n_stored
    named = [columns.spelling(name) for name in asked if name != signals.ALL]
    recorded = [n for n in named if _is_recorded(reader, profile, n, n_rows)]
    found = assess(reader, sample, [*recorded, *({signals.ALL} & set(asked))])
    profile.notes += found.notes
    profile.measures = found.measures
    profile.unused |= {
        ("signal", name): why
        for name, why in found.refused.items()
        if name not in found.skills and name not in found.measures
    }
    # Poor signals, which are better than none.
    reserves: dict[str, str] = {}
    with_nulls = set()
    for name in found.skills:
        stored = reader.signal(profile.run, name, n_rows)
        values, refusal = stored.values[places], found.refused.get(name)
        nulls = np.isnan(values).mean()
        with_nulls |= {name} if nulls else set()
        if nulls == 1:
            profile.unused["signal", name] = "null on every answer"
        elif not stored.recorded[places].all():
            profile.unused["signal", name] = "not recorded for every answer"
        elif name in named:
            profile.signals.append(name)
        elif refusal and not _claims_to_rank(columns, name):
            profile.unused["signal", name] = refusal
        elif nulls > _MOST_NULLS:
            reserves[name] = f"null on {nulls:.0%} of the answers"
        elif not np.ptp(values):
            reserves[name] = "constant"
        else:
            profile.signals.append(name)
    if profile.signals:
        profile.unused |= {("signal", name): why for name, why in reserves.items()}
    else:
        profile.signals = list(reserves)
    profile.with_nulls = [name for name in profile.signals if name in with_nulls]
    profile.skilled = [n for n in profile.signals if n in found.recommendable]
    profile.skilled = [name for name in profile.skilled if name not in found.measures]
    profile.choices = [n for n in profile.signals if n in named or n in profile.skilled]
    profile.choices = profile.choices or profile.signals


def _is_recorded(reader: SampleReader, profile: Profile, name: str, n_rows: int) -> bool:
    try:
        reader.signal(profile.run, name, n_rows)
    except SelpredError:
        profile.unused["signal", name] = "not recorded"
        return False
    return True


def _claims_to_rank(columns: RunColumns, name: str) -> bool:
    """Whether it is meant as a confidence, so that even its lack of skill is worth showing."""
    signal = columns.signal(name)
    is_stated = name in columns.reading.options.get("map", ())
    if signal is None or signal.origin != STORED or signal.transform or is_stated:
        return True
    return roles.proposed(name) in (roles.CONFIDENCE, roles.UNCERTAINTY)


def _add_tags(
    profile: Profile, reader: SampleReader, rows: pl.DataFrame, n_rows: int, by: Sequence[str]
) -> None:
    columns = reader.columns(profile.run)

    def add(key: str) -> str | None:
        """Take the tag, or say why not."""
        if not filters.has_cohorts(columns, key):
            return "not recorded"
        values = reader.cohorts(profile.run, key, n_rows)
        cohorts = rows.group_by(cohort=values.gather(rows["stored_at"])).agg(
            losses=pl.col("loss").n_unique(),
            is_small=(pl.col("group_id").n_unique() < FEW_GROUPS_ANALYTIC)
            | ((pl.col("loss") > 0).sum() < FEW_ERRORS_ANALYTIC),
        )
        if not by and cohorts.height == 1:
            return "only one value"
        if not by and cohorts.height * _ROWS_PER_COHORT > rows.height:
            return f"under {_ROWS_PER_COHORT} rows to a value, like an id"
        if not by and (cohorts["losses"] == 1).all() and rows["loss"].n_unique() > 1:
            return "the grade itself, in another form"
        profile.tags[key] = cohorts.height
        if cohorts["is_small"].any():
            profile.with_small_cohorts.add(key)
        return None

    for key in by or columns.tags:
        if reason := add(key):
            profile.unused["tag", key] = reason
    if not (by or profile.tags) and profile.kind == ANSWERS:
        add(_TRUTH)
