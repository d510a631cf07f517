"""`items`: a row per outcome, or a run's most confident errors."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.items import view
from selpred.analyses.items.outcomes import (
    BY_ITEM,
    ROW,
    SIGNAL,
    SURENESS,
    Extra,
    Outcomes,
    by_kind,
    free_name,
)
from selpred.display import Footnotes, Table
from selpred.errors import UsageError, counted, quoted
from selpred.inference.builder import ResultBuilder
from selpred.result import Findings, View

_FIELDS = (
    "item",
    "repeat",
    "group_id",
    "split",
    "status",
    "prediction",
    "truth",
    "correct",
    "loss",
)


@dataclass(frozen=True)
class ItemsOptions:
    wrong: bool = False
    top: int | None = None

    def __post_init__(self) -> None:
        is_count = isinstance(self.top, Integral) and not isinstance(self.top, bool)
        if self.top is not None and not (is_count and self.top > 0):
            raise UsageError(f"--top can't be {self.top!r}.", "Give a whole number from 1.")


def items(request: Request[ItemsOptions]) -> Findings:
    reader, options, builder = request.reader, request.options, ResultBuilder()
    ranked = options.wrong or options.top is not None
    parts: list[tuple[pl.DataFrame, dict[Extra, pl.Series]]] = []
    conclusions, ranking = [], []
    for arm in request.arms:
        read = Outcomes.read(reader, arm, request.selection, ("prediction", "truth"), ranked=ranked)
        builder.read(read.sample)
        builder.used(read.population)
        rows = read.frame.filter(pl.col("loss") > 0) if options.wrong else read.frame
        if options.wrong:
            answers = counted(read.sample.statuses["answered"], "scored answer")
            verdict = "wrong" if read.sample.loss == "zero_one" else "with a loss above 0"
            conclusions.append(f"{quoted(arm.run)}: {rows.height:,} of {answers} {verdict}.")
        rows = _in_order(read, rows, options, builder.notes)
        rows = rows if options.top is None else rows.head(min(options.top, rows.height))
        extras = read.extras(reader, rows[ROW])
        ranking += list(extras)[:1] if read.signal else []
        parts.append((rows.select(pl.lit(arm.run).alias("run"), *_FIELDS), extras))
    headings: dict[Extra, str] = {}
    for kind, name in by_kind(extra for _, extras in parts for extra in extras):
        headings[kind, name] = free_name(name, kind, {"run", *_FIELDS, *headings.values()})
    frames = (
        rows.hstack([values.alias(headings[extra]) for extra, values in extras.items()])
        for rows, extras in parts
    )
    frame = pl.concat(frames, how="diagonal")
    shown = ranking or [extra for extra in headings if extra[0] == SIGNAL][:1]
    builder.attach("shown", ({"column": headings[extra]} for extra in dict.fromkeys(shown)))
    return builder.findings(
        "items",
        frame[["run", *_FIELDS, *headings.values()]],
        request.parameters(request.selection) | vars(options),
        counts={"listed": frame.height},
        conclusions=conclusions,
    )


def _in_order(
    read: Outcomes, rows: pl.DataFrame, options: ItemsOptions, notes: list[str]
) -> pl.DataFrame:
    run, keys = quoted(read.sample.run.name), []
    # Every forecast is somewhat off, so the surest would be no errors to speak of.
    if read.signal and not (options.wrong and read.sample.is_forecast):
        keys = [-pl.col(SURENESS)]
        notes.append(f"The most confident come first, by {read.signal}.")
    elif options.wrong and rows["loss"].n_unique() > 1:
        notes.append(
            f"In {run}, the largest losses come first. {read.sample.signal_choices}".strip()
        )
    elif options.wrong or options.top is not None:
        notes.append(f"{run} is in order of item. {read.sample.signal_choices}".strip())
    keys += [-pl.col("loss")] if options.wrong else []
    return rows.sort(*keys, *BY_ITEM, nulls_last=True)


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    signals = [row["column"] for row in findings._details["shown"]]
    further = view.by_need(findings.frame[:, len(_FIELDS) + 1 :].drop(signals))
    limit = findings.provenance["parameters"]["top"] or 2 * view.SCREEN_ROWS
    tables = []
    for rows in findings.frame.partition_by("run", maintain_order=True):
        status = [] if (rows["status"] == "answered").all() else ["status"]
        score = "correct" if rows["loss"].eq_missing(1 - rows["correct"]).all() else "loss"
        needed = [*status, "prediction", "truth", score, *signals]
        tables.append(view.table(rows, rows["run"][0], needed, further, limit))
    return tables


ANALYSIS = Analysis(ItemsOptions, items, View(_tables))
