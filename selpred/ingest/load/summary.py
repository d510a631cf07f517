"""What an import read: runs, rows by status, and which column became what."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from selpred.errors import counted, listing, quoted
from selpred.ingest.load.loading import Loaded
from selpred.ingest.load.staging import StagedRun
from selpred.model import STATUSES, UNCHANGED
from selpred.result import Findings, provenance

DRY_RUN = "This was a dry run: every check passed, and nothing was written."

_LEFT_OUT = "left out"
_REMEDIES = {
    "free text": "--keep-text keeps it",
    "known only with the truth": "--map NAME=COLUMN makes it a signal",
}


def findings(runs: Sequence[StagedRun], loaded: Loaded, parameters: dict[str, Any]) -> Findings:
    frame = pl.DataFrame(
        [
            {
                "run": run.name,
                "dataset": run.dataset,
                "action": loaded.actions[run.name],
                "rows": run.rows,
                **{status: run.statuses[status] for status in STATUSES},
            }
            for run in runs
        ]
    )
    columns: dict[str, dict[str, str]] = {}
    for run in runs:
        columns.setdefault(run.info.source, {}).update(run.info.columns)
    totals = frame.select("rows", *STATUSES).sum().row(0, named=True)
    conclusions = list(column_lines(columns))
    if numbered := [run for run in runs if run.info.items_are_rows]:
        conclusions.append(_row_numbers(numbered, "dataset" in parameters))
    conclusions += loaded.conclusions
    if parameters["append"]:
        totals["appended"] = loaded.appended
        totals |= {"filled": loaded.filled} if loaded.filled else {}
    elif unchanged := frame.filter(action=UNCHANGED).height:
        conclusions.append(f"The store already had {counted(unchanged, 'run')} just as read.")
    if parameters["dry_run"]:
        conclusions.append(DRY_RUN)
    notes = [*(note for run in runs for note in run.info.notes), *loaded.notes]
    return Findings(
        frame,
        {"runs": len(runs), **totals, "columns": columns},
        list(dict.fromkeys(notes)),
        provenance("ingest", {"sources": list(columns), **parameters}),
        conclusions,
    )


def column_lines(columns: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    """For each layout among the files, which column became what."""
    layouts: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for source, roles in columns.items():
        layouts.setdefault(tuple(roles.items()), []).append(source)
    for layout, sources in layouts.items():
        by_role: dict[str, list[str]] = {}
        for column, role in layout:
            by_role.setdefault(role, []).append(column)
        if by_role:
            yield f"Columns of {listing(sources, 3)}:"
        for role in sorted(by_role, key=lambda role: role.startswith(_LEFT_OUT)):
            remedy = next((f"; {r}" for why, r in _REMEDIES.items() if why in role), "")
            shown = role.replace(")", f"{remedy})") if role.startswith(_LEFT_OUT) else role
            yield f"  {shown}: {listing(by_role[role], 20)}"


def _row_numbers(runs: list[StagedRun], dataset_given: bool) -> str:
    who = quoted(runs[0].name) if len(runs) == 1 else counted(len(runs), "run")
    pairing = "any run of its dataset" if dataset_given else "runs with the same truths in order"
    return f"With no id column, the items of {who} are row numbers, which pair with {pairing}."
