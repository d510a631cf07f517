"""Reading the live and the reference claims, and putting them in order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import polars as pl

from selpred.analyses.drift.settings import MICROSECONDS, Settings
from selpred.errors import SelpredError, UsageError, counted, quoted
from selpred.guard.values import stamp
from selpred.inference.builder import ResultBuilder
from selpred.samples import partition, signals
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader, signal_column, tag_column
from selpred.samples.rows import Population, Ranker, Rows
from selpred.samples.selection import Arm, Selection

NO_VALUE = "(none)"
_TIME = pl.col("time")


@dataclass(frozen=True)
class Claims:
    """Answered rows in order of time, with a column per cohort key and these:

    time (microseconds since 1970), group, confidence, correct, regime, window (the window tag's
    value), live, own (a row of the live run) and turn (what orders the sequential test).
    """

    frame: pl.DataFrame
    signal: str
    timed: bool
    as_of: float | None
    counts: dict[str, int]


def read(
    reader: SampleReader,
    arm: Arm,
    reference: Arm | None,
    selection: Selection,
    settings: Settings,
    builder: ResultBuilder,
) -> Claims:
    sample = _sample(reader, arm, selection, (*settings.regime, settings.window.tag))
    (signal,) = sample.signals
    own = _claims(sample, selection, settings, builder).with_columns(own=True, live=True)
    timed = own["time"].is_not_null().any()
    if not timed:
        _check_untimed(sample, settings)
        builder.notes.append(
            f"Run {quoted(arm.run)} has no times, and row order is not taken for one. Its claims "
            "are tested as one batch, in a seeded shuffle, which can't say when drift began and "
            "dilutes a late one. Name a column with --map time=COLUMN."
        )
    counts = {"after_as_of": 0, "before_reference": 0}
    as_of = settings.as_of
    if timed:
        as_of = own["time"][-1] / MICROSECONDS if as_of is None else as_of
        later = own.select(_micro(as_of) < _TIME).to_series()
        own, counts["after_as_of"] = own.filter(~later), int(later.sum())
    if settings.reference_until is not None:
        own = own.with_columns(live=_micro(settings.reference_until) < _TIME)
        if own["live"].all() and own.height:
            raise SelpredError(
                f"--reference-until {stamp(settings.reference_until)} leaves no reference claim.",
                f"The first claim is at {stamp(own['time'][0] / MICROSECONDS)}.",
            )
    frames = [own]
    if reference is not None:
        chosen = replace(selection, signal=(signal,))
        past = _sample(reader, reference, chosen, settings.regime)
        earlier = _claims(past, selection, settings, builder).with_columns(own=False, live=False)
        if timed and (start := earlier["time"][0]) is not None:
            # Those claims were made under an earlier calibration, whose alarms this one resets.
            frames = [own.filter(start <= _TIME)]
            counts["before_reference"] = own.height - frames[0].height
        frames.insert(0, earlier)
    frame = pl.concat(frames)
    if not frame["live"].any():
        raise SelpredError(
            f"{signals.described(sample.run)} has no live claim up to {stamp(as_of)}.",
            "Live claims follow the reference. Check --as-of, --reference-until and --reference.",
        )
    counts |= {"live": int(frame["live"].sum()), "reference": int((~frame["live"]).sum())}
    return Claims(frame, signal, timed, as_of, counts)


def _micro(epoch: float) -> int:
    return round(epoch * MICROSECONDS)


def _sample(
    reader: SampleReader, arm: Arm, selection: Selection, tags: tuple[str | None, ...]
) -> Sample:
    by = tuple(dict.fromkeys(key for key in (*selection.by, *tags) if key is not None))
    try:
        sample = reader.read(arm, replace(selection, by=by), ["time"])
    except signals.UnusableSignalError as error:
        raise SelpredError(error.cause, error.leaving_out) from None
    run = signals.described(sample.run)
    if len(sample.signals) != 1:
        raise SelpredError("drift needs one signal: the stated confidence.", sample.signal_choices)
    if not sample.counts()["answered"]:
        raise SelpredError(f"{run} has no scored answer.", "Drift needs claims and their truths.")
    if not Rows(sample.frame).knows_correct:
        raise SelpredError(
            f"{run} does not say which answers are correct.",
            "Name the column with --map correct=COLUMN, or give predictions and truths.",
        )
    (ranker,) = Ranker.all_of(sample)
    if ranker and not ranker.is_probability:
        values = sample.frame.filter(IS_ANSWERED)[signal_column(ranker.name)].to_numpy()
        raise SelpredError(
            f"{run}: signal {quoted(ranker.name)} is not a probability: it runs from "
            f"{values.min():g} to {values.max():g}.",
            "Choose one within [0, 1] with --signal, or make one with `selpred calibrate`.",
        )
    return sample


def _claims(
    sample: Sample, selection: Selection, settings: Settings, builder: ResultBuilder
) -> pl.DataFrame:
    answered = sample.frame.filter(IS_ANSWERED).with_columns(_TIME.dt.epoch("us"))
    untimed = answered.filter(_TIME.is_null())
    if 0 < untimed.height < answered.height:
        raise SelpredError(
            f"{signals.described(sample.run)} has no time on {counted(untimed.height, 'claim')}, "
            f"such as item {quoted(untimed['item'].min())}.",
            "Give them one, or leave them out with --where 'time IS NOT NULL'.",
        )
    population = Population.ordered(answered, sample.run.items_are_rows)
    builder.read(sample)
    builder.used(population)
    if sample.loss != "zero_one":
        builder.notes.append("Claims count as right or wrong here, whatever the run's own loss.")
    regimes = [pl.col(tag_column(key)).fill_null(NO_VALUE) for key in settings.regime]
    window = tag_column(settings.window.tag or "")
    no_text = pl.lit(None, pl.String)
    turn = partition.drawn(population, sample.run, settings.seed) if untimed.height else None
    return population.frame.select(
        *("time", "group", "correct", *map(tag_column, selection.by)),
        confidence=signal_column(sample.signals[0]),
        regime=pl.concat_str(regimes, separator="/") if regimes else no_text,
        window=pl.col(window) if window in answered else no_text,
        turn=pl.lit(None, pl.Float64) if turn is None else pl.Series(turn),
    ).sort("time", maintain_order=True)


def _check_untimed(sample: Sample, settings: Settings) -> None:
    needs = {
        "--reference-until": settings.reference_until is not None,
        "--window with a duration": settings.window.seconds is not None,
        "--timeline": settings.timeline and settings.window.tag is None,
    }
    for flag in (flag for flag, given in needs.items() if given):
        raise UsageError(
            f"{flag} needs times, and {signals.described(sample.run)} has none.",
            "Name their column with --map time=COLUMN. Row order is never taken for time.",
        )
