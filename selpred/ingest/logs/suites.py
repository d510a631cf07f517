"""A suite: the runs of several tasks, such as MMLU's subjects, stored as one run too."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from selpred.errors import counted, listing
from selpred.ingest.logs.reconciliation import SAME_FIGURE, Tally, agree, reconcile
from selpred.ingest.logs.runs import CUT_OFF, REASON, LogRun, name_notes
from selpred.ingest.logs.values import as_number, dig, storable
from selpred.ingest.records import Batch, RunInfo
from selpred.notes import kind_of


class Suite:
    """Pass each member's batches through `including`, then call `reconcile` and `finish`."""

    def __init__(self, info: RunInfo) -> None:
        self.info = info
        info.is_suite = True
        self.tally = Tally()
        self.members: list[LogRun] = []

    def including(
        self, run: LogRun, batches: Iterable[Batch], tags: Mapping[str, str], prefix: str = ""
    ) -> Iterator[Batch]:
        """The member's batches, each followed by the suite's copy.

        `tags` has the member's `task`. `prefix` goes before its items and groups, for formats whose
        ids start again in each task. Calls nest, where a run is in several suites.
        """
        for batch in batches:
            yield batch
            if batch.run is not run.info:
                continue
            ids = pl.col(name for name in ("item", "group") if name in batch.fields)
            fields = batch.fields.with_columns((storable(prefix) + ids).name.keep())
            logged = (column for column in batch.tags if column.name not in run.tags)
            kept = {f"logged_{c.name}" if c.name in tags else c.name: c for c in logged}
            for name, value in tags.items():
                kept[name] = pl.repeat(storable(value), fields.height, eager=True)
            yield replace(batch, run=self.info, fields=fields, tags=pl.DataFrame(kept))
        # `finish` counts these, or MMLU alone would print 57.
        run.info.notes = [note for note in run.info.notes if kind_of(note) != SAME_FIGURE]
        self.members.append(run)
        self.tally.include(run.tally)
        self.info.measures |= run.info.measures
        self.info.columns = run.info.columns | self.info.columns | dict.fromkeys(tags, "tag")

    def reconcile(
        self,
        metric: str,
        theirs: Any,
        rules: Iterable[str],
        subgroups: Iterable[Sequence[LogRun]] = (),
    ) -> None:
        """The log may pool the rows, or average the tasks or `subgroups`: what fits is named."""
        rules, recomputed = list(rules), None
        if None not in map(_figure, self.members):
            recomputed = _pooled(self.members)
            tasks = [[run] for run in self.members]
            for tag, parts in (("task", tasks), ("subgroup", list(filter(None, subgroups)))):
                macro = statistics.mean(map(_pooled, parts)) if parts else None
                if agree(macro, as_number(theirs)) and not agree(macro, recomputed):
                    recomputed = macro
                    rules.append(f"weighs its {len(parts):,} {tag}s equally, as --macro {tag} does")
        reconcile(self.info, self.tally, metric, theirs, recomputed, rules)

    def finish(self, stem: str) -> None:
        """`stem` is the name of the run without its part."""
        manifests = [run.info.manifest for run in self.members]
        shared = {k: v for k, v in manifests[0].items() if all(m.get(k) == v for m in manifests)}
        self.info.manifest = shared | self.info.manifest
        notes = [f"{counted(len(manifests), 'task')} as one run, with the tag task."]
        if equal := sum(dig(m, "reconciliation", "verdict") == "equal" for m in manifests):
            notes[0] += f" For {equal:,} of them, the accuracy is the same as the log's."
        scorers = dict.fromkeys(manifest.get("scorer") for manifest in manifests)
        if len(scorers) > 1:
            notes.append(f"Its tasks have different scores: {listing(filter(None, scorers))}.")
        self.info.notes = [*notes, *self.tally.notes(REASON, CUT_OFF), *self.info.notes]
        name_notes(self.info, stem)


def _figure(run: LogRun) -> Any:
    return run.info.manifest["reconciliation"]["recomputed"]


def _pooled(runs: Sequence[LogRun]) -> float:
    sizes = [run.tally.statuses.total() for run in runs]
    return float(sum(_figure(run) * n for run, n in zip(runs, sizes, strict=True)) / sum(sizes))
