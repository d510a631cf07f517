"""The runs and signals that `threshold` chooses among, each with its rows divided by role."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from selpred.analyses.common import parts, split_ids
from selpred.analyses.common.parts import CERTIFY, FIT
from selpred.analyses.common.standing import Standing
from selpred.analyses.threshold import lineage
from selpred.errors import SelpredError, counted, listing, quoted
from selpred.inference.builder import ResultBuilder
from selpred.notes import kind_of
from selpred.policy.calibrator import Calibrator
from selpred.samples.reader import IS_ANSWERED, Sample, SampleReader, signal_column, tag_column
from selpred.samples.rows import Population
from selpred.samples.selection import Arm, Selection


@dataclass(frozen=True)
class Candidate:
    run: str
    signal: str
    # The runs that its rows come from.
    samples: Sequence[Sample]
    # Each row has its `role`, and `rank_by`, which is minus infinity on an abstention.
    population: Population
    standing: Standing

    def objection(self, *roles: str) -> str | None:
        """Why the answers in these roles speak against recommending it."""
        answers = self.population.frame.filter(IS_ANSWERED, pl.col("role").is_in(roles))
        return self.standing.objection(answers, "rank_by", "loss")

    @property
    def label(self) -> str:
        return f"{self.run}@{self.signal}"


def read(
    reader: SampleReader,
    arms: Sequence[Arm],
    named: Mapping[str, Sequence[str]],
    selection: Selection,
    seed: int,
    builder: ResultBuilder,
) -> list[Candidate]:
    found: dict[tuple[str, str], Candidate] = {}
    for arm in arms:
        sources = parts.named_runs(arm, arms, named)
        for candidate in _of_arm(reader, arm, sources, selection, seed, builder):
            found.setdefault((candidate.run, candidate.signal), candidate)
    for candidate in found.values():
        builder.used(candidate.population)
    return list(found.values())


def _of_arm(
    reader: SampleReader,
    arm: Arm,
    sources: Mapping[str, str],
    selection: Selection,
    seed: int,
    builder: ResultBuilder,
) -> Iterator[Candidate]:
    runs = dict.fromkeys([arm.run, *sources.values()])
    drawn = (split_ids.added(reader, reader.read(Arm(run, arm.signal), selection)) for run in runs)
    samples = {sample.run.name: fair(sample, seed, builder) for sample in drawn}
    own = samples[arm.run]
    names = [name for name in own.signals if all(name in s.signals for s in samples.values())]
    if not names:
        raise SelpredError(f"a threshold needs a signal of {listing(runs)}.", own.signal_choices)
    divided = parts.divide(arm.run, sources, samples, seed, builder.notes)
    columns = reader.columns(arm.run)
    kept = ["repeat", "status", "correct", "loss", *map(tag_column, selection.by)]
    for name in names:
        fitted = lineage.calibrators(reader, columns, name)
        rows = without_training_groups(reader, divided, fitted, builder).select(
            *(split_ids.ITEM, *kept, "role", "moved"),
            # Runs of different datasets may use one id for different groups.
            pl.concat_str(divided["role"], split_ids.GROUP, separator="/").alias(split_ids.GROUP),
            rank_by=pl.when(IS_ANSWERED).then(signal_column(name)).otherwise(-np.inf),
        )
        standing = Standing.of(reader, arm, selection, name)
        yield Candidate(arm.run, name, list(samples.values()), split_ids.ordered(rows), standing)


def without_training_groups(
    reader: SampleReader,
    divided: pl.DataFrame,
    fitted: dict[str, Calibrator],
    builder: ResultBuilder,
) -> pl.DataFrame:
    """The rows, with the groups that trained these calibrators `moved` to the fitting role."""
    trained = lineage.trained(reader, fitted, divided, builder.notes)
    moved = pl.lit(pl.Series(trained)) & (pl.col("role") != FIT)
    rows = divided.with_columns(
        role=pl.when(moved).then(pl.lit(FIT)).otherwise("role"), moved=moved
    )
    if rows["moved"].any():
        _account_for_moved(rows, divided, list(fitted), builder)
    return rows


def fair(sample: Sample, seed: int, builder: ResultBuilder) -> Sample:
    """The rows that stand for new answers, as a guarantee needs. All are accounted for."""
    if (uneven := sample.uneven) is None:
        builder.read(sample)
        return sample
    notes = (
        uneven.correction if kind_of(note) == "uneven_scoring" else note for note in sample.notes
    )
    builder.read(replace(sample, notes=tuple(notes)))
    return replace(sample, frame=uneven.evened(sample.frame, split_ids.ITEM, seed))


def _account_for_moved(
    rows: pl.DataFrame, before: pl.DataFrame, calibrators: Sequence[str], builder: ResultBuilder
) -> None:
    names = listing(map(quoted, calibrators))
    if CERTIFY in before["role"] and CERTIFY not in rows["role"]:
        raise SelpredError(
            f"every group that could certify the threshold trained the calibrator {names}, and "
            "groups that trained a calibrator never certify it.",
            "Fit it on train, or on some of the groups with `calibrate --share 0.3 --replace`, "
            "or name other groups with --certify-on RUN.",
        )
    count = counted(rows.filter("moved").n_unique(["dataset", "group_id"]), "group")
    builder.notes.append(
        f"{count} trained the calibrator {names}, so they help to choose its threshold, and "
        "neither certify nor test it."
    )
