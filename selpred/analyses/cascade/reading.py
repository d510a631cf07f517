"""Both models' outcomes and costs side by side, with each group's role."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from selpred.analyses.cascade import costs
from selpred.analyses.common import parts, split_ids
from selpred.analyses.common.losses import loss_bound
from selpred.analyses.common.standing import Standing
from selpred.analyses.threshold import candidates, lineage
from selpred.errors import SelpredError, counted, quoted
from selpred.inference.builder import ResultBuilder
from selpred.samples import pairing
from selpred.samples.pairing import BASELINE as BIG
from selpred.samples.pairing import CANDIDATE as CHEAP
from selpred.samples.reader import Sample, SampleReader, signal_column
from selpred.samples.rows import Population
from selpred.samples.selection import Arm, Selection


@dataclass(frozen=True)
class Questions:
    """A row per question: role, answered (by the cheap model), each model's loss and cost.

    Each signal has a column, which is minus infinity where the cheap model gave no answer.
    """

    population: Population
    cheap: Sample
    # The largest possible loss.
    bound: float
    standings: dict[str, Standing]
    counts: dict[str, int]


def read(
    reader: SampleReader,
    arms: tuple[Arm, Arm],
    selection: Selection,
    prices: Mapping[str, costs.Cost],
    max_loss: float | None,
    intersection: bool,
    seed: int,
    builder: ResultBuilder,
) -> Questions:
    cheap, big = _samples(reader, arms, selection, prices, seed, builder)
    bound = loss_bound([cheap, big], max_loss, builder.notes)
    # In service a failed request goes to the big model, as an abstention does.
    status = pl.col("status").replace("error", "abstained")
    passing_on = replace(cheap, frame=cheap.frame.with_columns(status))
    pairs = pairing.pair(big, passing_on, intersection=intersection)
    builder.notes += pairs.notes
    rows = pairs.population.frame.rename(
        {CHEAP + name: name for name in ("split", "status", split_ids.GROUP, split_ids.ITEM)}
    )
    for side, sample in ((CHEAP, cheap), (BIG, big)):
        costs.check(rows, f"{side}cost", sample, prices[sample.run.name])
    rows = _divided(reader, replace(cheap, frame=rows), seed, builder)
    answered = pl.col("status") == "answered"
    for side, sample in ((CHEAP, cheap), (BIG, big)):
        if count := rows[f"{side}loss"].null_count():
            builder.notes.append(
                f"{quoted(sample.run.name)} gave no answer to {counted(count, 'question')}. Where "
                "it has the last word, that counts as the largest loss."
            )
    rows = rows.select(
        *(split_ids.GROUP, split_ids.ITEM, "repeat", "role"),
        *(
            pl.when(answered).then(CHEAP + name).otherwise(-np.inf).alias(name)
            for name in map(signal_column, cheap.signals)
        ),
        answered=answered,
        cheap_loss=pl.col(f"{CHEAP}loss").fill_null(bound),
        big_loss=pl.col(f"{BIG}loss").fill_null(bound),
        cheap_cost=f"{CHEAP}cost",
        big_cost=f"{BIG}cost",
    )
    builder.used(population := split_ids.ordered(rows))
    standings = {n: Standing.of(reader, arms[0], selection, n) for n in cheap.signals}
    return Questions(population, cheap, bound, standings, pairs.counts)


def _samples(
    reader: SampleReader,
    arms: tuple[Arm, Arm],
    selection: Selection,
    prices: Mapping[str, costs.Cost],
    seed: int,
    builder: ResultBuilder,
) -> tuple[Sample, Sample]:
    # The cheap model's failures are passed on, so they bias nothing and need no warning.
    cheap = reader.read(arms[0], replace(selection, answered_only=True), pairing.FIELDS)
    if not cheap.signals:
        raise SelpredError(
            f"a cascade needs a signal of the cheap run, {quoted(cheap.run.name)}.",
            cheap.signal_choices,
        )
    big = reader.read(arms[1], selection, pairing.FIELDS, with_signals=False)
    cheap, big = (
        replace(s, frame=s.frame.with_columns(cost=costs.of_rows(reader, s, prices[s.run.name])))
        for s in (cheap, big)
    )
    # Without ids, the big model's results tell apart rows that are alike to the cheap one.
    key = ["item", "repeat"]
    beside = cheap.frame.select(key).join(big.frame, key, "left", maintain_order="left")
    cheap = split_ids.added(
        reader, cheap, beside.select(pl.col("status").to_physical(), "loss", "cost")
    )
    big = replace(big, frame=big.frame.with_columns(pl.col("item").alias(split_ids.ITEM)))
    return candidates.fair(cheap, seed, builder), candidates.fair(big, seed, builder)


def _divided(
    reader: SampleReader, paired: Sample, seed: int, builder: ResultBuilder
) -> pl.DataFrame:
    run = paired.run.name
    if (paired.frame["split"] == "test").fill_null(False).all():
        raise SelpredError(
            "these runs have only test rows, which check a cascade and never choose one.",
            "Give runs that also have dev rows, or read the files with --drop split.",
        )
    rows = parts.divide(run, {}, {run: paired}, seed, builder.notes)
    fitted = {
        name: calibrator
        for signal in paired.signals
        for name, calibrator in lineage.calibrators(reader, reader.columns(run), signal).items()
    }
    return candidates.without_training_groups(reader, rows, fitted, builder)
