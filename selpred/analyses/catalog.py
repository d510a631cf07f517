"""Every analysis. None is imported before it is run."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from selpred.analyses.analysis import Analysis

# A row of sql/queries/inventory.sql.
RunSummary = Mapping[str, Any]


class Entry(NamedTuple):
    # The module whose ANALYSIS declares it.
    module: str
    # Its heading in `selpred --help`.
    section: str
    # Whether it has something to say about a run.
    applies_to: Callable[[RunSummary], object]


def _is_scored(run: RunSummary) -> object:
    return run["answered"] + run["abstained"]


def _is_ranked(run: RunSummary) -> object:
    return _is_scored(run) and run["signals"]


def _can_fit(run: RunSummary) -> object:
    # Test rows only ever check a calibrator or a threshold.
    return run["answered"] and run["signals"] and run["splits"] != ["test"]


CATALOG = {
    "evaluate": Entry("analyses.evaluate.compute", "Analyse", _is_scored),
    "compare": Entry(
        "analyses.compare.compute", "Analyse", lambda r: _is_scored(r) or r["is_judged"]
    ),
    "rank": Entry("analyses.rank.compute", "Analyse", _is_scored),
    "diff": Entry("analyses.items.diff", "Analyse", _is_scored),
    "items": Entry("analyses.items.listing", "Analyse", _is_scored),
    "curve": Entry("analyses.curve", "Analyse", _is_ranked),
    "ablate": Entry("analyses.ablate", "Analyse", _is_ranked),
    "judge": Entry("analyses.judge.compute", "Analyse", lambda r: r["is_judged"]),
    "sample": Entry("analyses.sample.compute", "Analyse", lambda r: r["is_judged"]),
    "calibrate": Entry("analyses.calibrate.verb", "Decide", _can_fit),
    "threshold": Entry("analyses.threshold.compute", "Decide", _can_fit),
    "cascade": Entry("analyses.cascade.compute", "Decide", _can_fit),
    "history": Entry("analyses.history.compute", "Watch", _is_scored),
    "gaps": Entry("analyses.gaps.compute", "Watch", lambda r: r["knows_correct"] and r["tags"]),
    "slices": Entry("analyses.slices.compute", "Watch", lambda r: r["answered"] and r["tags"]),
    "drift": Entry(
        "analyses.drift.compute", "Watch", lambda r: r["knows_correct"] and r["has_probability"]
    ),
    "report": Entry("report.compute", "Analyse", _is_scored),
}


def load(verb: str) -> Analysis[Any]:
    analysis: Analysis[Any] = importlib.import_module(f"selpred.{CATALOG[verb].module}").ANALYSIS
    return analysis


def applicable(run: RunSummary) -> list[str]:
    return [verb for verb, entry in CATALOG.items() if entry.applies_to(run)]
