"""Which verdicts and labels count as a pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from selpred.errors import UsageError, listing, quoted
from selpred.model import STATUSES, Run
from selpred.samples.reader import Sample, SampleReader

PASS, FAIL = "PASS", "FAIL"


def categories(reader: SampleReader, runs: Sequence[Run]) -> list[str]:
    """Every verdict and label of the runs, whatever rows a call goes on to choose."""
    found: set[str] = set()
    for run in runs:
        key = {"run": run.run_id, "dataset": run.dataset_id, "answers": reader.answers(run)}
        found.update(reader.query("judged_categories", **key)["prediction"])
    return sorted(found)


def passing(known: Sequence[str], named: Sequence[str]) -> list[str]:
    """The categories that pass. None do if none was named and PASS is not the runs' word.

    >>> passing(["FAIL"], []), passing(["1", "2"], []), passing(["Good", "bad"], ["good"])
    (['PASS'], [], ['Good'])
    """
    if set(known) <= {PASS, FAIL}:
        known = [FAIL, PASS]
    if not named:
        return [PASS] if PASS in known else []
    chosen = []
    for name in named:
        matches = [name] if name in known else [k for k in known if k.lower() == name.lower()]
        if not matches:
            raise UsageError(f"--pass {quoted(name)} is no verdict or label here.", remedy(known))
        chosen += matches
    return list(dict.fromkeys(chosen))


def remedy(known: Sequence[str]) -> str:
    are_numbers = len(known) > 2 and pl.Series(known).cast(pl.Float64, strict=False).count() > 2
    ratings = " If these are ratings, pass --ratings." * are_numbers
    return f"Name what counts as a pass with --pass: {listing(map(quoted, known))}.{ratings}"


def by_verdict(sample: Sample, passes: Sequence[str]) -> Sample:
    """The sample with every known verdict as an answer, labelled or not, and the column `passed`.

    Nothing of the labels is left in it.
    """
    verdict = pl.col("prediction")
    status = (
        pl.when(pl.col("status") == "error")
        .then(pl.lit("error"))
        .when(verdict.is_null())
        .then(pl.lit("unscored"))
        .otherwise(pl.lit("answered"))
    )
    frame = sample.frame.drop("^signal:.*$").with_columns(
        *(pl.lit(None, pl.Float64).alias(name) for name in ("correct", "loss", "truth_value")),
        truth=pl.lit(None, pl.String),
        status=status.cast(pl.Enum(STATUSES)),
        passed=verdict.is_in(passes).cast(pl.Float64),
    )
    return replace(sample, frame=frame, signals=())
