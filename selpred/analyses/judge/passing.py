"""Which verdicts and labels count as a pass."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from selpred.errors import UsageError, listing, quoted
from selpred.model import Run
from selpred.samples.reader import SampleReader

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
            raise UsageError(
                f"--pass {quoted(name)} is not a verdict or label here.", remedy(known)
            )
        chosen += matches
    return list(dict.fromkeys(chosen))


def remedy(known: Sequence[str]) -> str:
    are_numbers = len(known) > 2 and pl.Series(known).cast(pl.Float64, strict=False).count() > 2
    ratings = " If these are ratings, pass --ratings." * are_numbers
    return f"Name what counts as a pass with --pass: {listing(map(quoted, known))}.{ratings}"
