"""Dividing a table's outcomes among its runs, and numbering those that have no id."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from selpred.errors import InputError
from selpred.ingest import limits
from selpred.ingest.columns import metadata
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.formats.table import SourceTable, counting
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.roles import folded

# The keys that the first release took from columns, and only from those that divide the runs.
_FIRST_KEYS = ("model", "mode", "task", "run_id")


class OutcomeBatch(NamedTuple):
    """Outcomes of any runs. `fields` has the column "run" under --run-by, and may lack "item"."""

    fields: pl.DataFrame
    signals: pl.DataFrame
    tags: pl.DataFrame
    texts: pl.DataFrame

    def taking(self, rows: pl.Series) -> OutcomeBatch:
        return OutcomeBatch(*(frame[rows] if frame.width else frame for frame in self))


class _Run:
    def __init__(self, info: RunInfo, tags: dict[str, str]) -> None:
        self.info = info
        self.first_tags = tags
        self.rows = 0
        self.digest = hashlib.sha256()
        self.has_truth = False
        # The repeats' numbers so far, until there are two.
        self.repeats: set[int] = set()
        self.constants = metadata.Constants()
        self.id_digest = hashlib.sha256()


class Runs:
    """The runs of one pass over a table."""

    def __init__(self, table: SourceTable, options: IngestOptions) -> None:
        self._table, self._options = table, options
        self._runs: dict[str | None, _Run] = {}
        # The tag that could have been the id.
        self.row_id: str | None = None

    def batches(self, rows: OutcomeBatch) -> Iterator[Batch]:
        if "run" not in rows.fields:
            yield self._batch(None, rows)
            return
        names = rows.fields["run"].unique()
        if len(names) + len(self._runs) > limits.MAX_RUNS:
            self._check_count(len(self._runs.keys() | set(names)))
        positions = rows.fields.select("run").with_row_index()
        for name, index in positions.group_by("run", maintain_order=True).agg("index").iter_rows():
            yield self._batch(name, rows.taking(pl.Series(index, dtype=pl.UInt32)))

    def finish(
        self,
        plan: Plan,
        loss: str,
        columns: dict[str, str],
        notes: list[str],
        *,
        hashed_splits: bool,
        measures: set[str],
        extra: dict[str, Any],
    ) -> None:
        """Fill in what only the whole table shows."""
        for name, run in self._runs.items():
            info = run.info
            info.format, info.default_loss = self._table.format, loss
            info.columns, info.notes = columns, notes
            info.judged, info.hashed_splits = "judge" in plan.fields, hashed_splits
            info.measures, info.extra = measures, dict(extra)
            info.rules = like.rules if (like := self._options.like) else info.rules
            info.manifest = (run.constants.manifest() if info.rules else {}) | self._table.manifest
            for column in map(folded, plan.run_by):
                if metadata.KEYS.get(column) in _FIRST_KEYS and run.first_tags.get(column):
                    info.manifest[metadata.KEYS[column]] = run.first_tags[column]
            if len(run.repeats) > 1 and loss == "zero_one" and not info.judged:
                info.extra["repeats_answers"] = True
            if self.row_id:
                info.extra["row_id"] = [plan.row_id, run.id_digest.hexdigest()[:16]]
            if info.items_are_rows:
                # Runs pair by row number only where the same truths stand in the same order.
                if info.judged and self._options.answers:
                    run.digest = hashlib.sha256(self._options.answers.encode())
                elif not run.has_truth:
                    run.digest.update(repr((self._options.run or self._table.stem, name)).encode())
                info.dataset = f"rows-{run.digest.hexdigest()[:12]}"

    def _batch(self, name: str | None, rows: OutcomeBatch) -> Batch:
        if name not in self._runs:
            self._runs[name] = self._started(name, rows)
        run, fields = self._runs[name], rows.fields
        fields = fields if name is None else fields.drop("run")
        if "item" not in fields:
            run.info.items_are_rows = True
            fields = fields.with_columns(item=counting(run.rows, fields.height))
            run.has_truth |= "truth" in fields and fields["truth"].is_not_null().any()
            content = next(c for c in ("truth", "correct", "loss", "status") if c in fields)
            text = fields[content].cast(pl.String).fill_null("").str.join("\0").item()
            run.digest.update(f"{text}\0".encode())
            if self.row_id and self.row_id in rows.tags:
                run.id_digest.update(f"{rows.tags[self.row_id].str.join(chr(0)).item()}\0".encode())
        run.constants.see(rows.signals, rows.tags, fields[:, [c for c in ("time",) if c in fields]])
        if len(run.repeats) < 2 and {"repeat", "prediction"} <= set(fields.columns):
            run.repeats.update(fields["repeat"].unique().head(2))
        run.rows += fields.height
        return Batch(run.info, fields, rows.signals, rows.tags, rows.texts)

    def _check_count(self, runs: int) -> None:
        if runs > limits.MAX_RUNS:
            raise InputError(
                f"{self._table.name}: --run-by gives over {limits.MAX_RUNS:,} runs, the limit.",
                "Name the column that tells systems apart, not items.",
            )

    def _started(self, name: str | None, rows: OutcomeBatch) -> _Run:
        info = RunInfo(self._table.name, self._table.format, place_unit=self._table.place_unit)
        if name is not None:
            info.name = f"{self._options.run}/{name}" if self._options.run else name
        return _Run(info, rows.tags.row(0, named=True) if rows.tags.width else {})
