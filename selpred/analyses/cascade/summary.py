"""What `cascade` found, in plain words. The rows are cheap, big, random, then each cascade."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from selpred.analyses.common.parts import TEST
from selpred.analyses.threshold import summary as shared
from selpred.analyses.threshold.checking import FAILS, HOLDS
from selpred.inference.builder import resampling_note
from selpred.inference.resampling import Resampling
from selpred.policy.deciding import BIG as BIG
from selpred.policy.deciding import CHEAP as CHEAP
from selpred.stats.decisions.risk_control import BETTING

Row = Mapping[str, Any]

RANDOM, CASCADE = "random", "cascade"
REFERENCE, NO_SAVING, INCONCLUSIVE = "reference", "no saving", "inconclusive"


def assumptions(
    rows: Sequence[Row],
    sizes: Mapping[str, int],
    delta: float,
    where: str | None,
    resampling: Resampling,
) -> list[str]:
    measured = "Figures are per question, on the test groups."
    if rows[0]["measured_on"] != TEST:
        measured = "With no test groups, the figures flatter the cascade. Its guarantee stands."
    return [
        shared.about_groups(sizes),
        shared.about_test(BETTING),
        *shared.about_search(len(rows) - 3, delta),
        shared.about_scope(where),
        f"{measured} A question that is passed on pays for both models. Random routing is "
        "certified in the same way, with a coin for its signal.",
        resampling_note(resampling),
    ]


def conclusions(rows: Sequence[Row], margin: float, delta: float, bound: float) -> list[str]:
    cheap, big, random, *cascades = rows
    best = next((row for row in cascades if row["recommended"]), None)
    if best is None:
        lines = [_nothing(cascades, margin, bound), f"Send everything to {big['run']}."]
    else:
        start = "Certified, but in doubt:" if best["verdict"] == FAILS else "Ship the cascade:"
        lines = [
            f"{start} keep the answer of {cheap['run']} when {best['signal']} >= "
            f"{best['threshold']!r}, and otherwise ask {big['run']}.",
            f"With {(1 - delta) * 100:.6g}% confidence, its risk is at most "
            f"{_amount(margin, bound)} above that of {big['run']} alone.",
            f"It keeps {best['kept']:.1%} of the questions and {_saving(best)}; random routing "
            f"keeps {random['kept']:.1%} and {_saving(random)}.",
            *failures(rows, margin, bound),
        ]
    if cheap["verdict"] == HOLDS:
        lines.append(
            f"{cheap['run']} alone looks to be within the margin, and {_saving(cheap)}. "
            "`selpred compare --margin` tests that on all rows."
        )
    return lines


def failures(rows: Sequence[Row], margin: float, bound: float) -> list[str]:
    best = next((row for row in rows[3:] if row["recommended"]), None)
    if best is None:
        return [_nothing(rows[3:], margin, bound)]
    if best["verdict"] != FAILS:
        return []
    return [
        f"The test groups show an excess risk of {_amount(best['excess_risk'], bound)}, clearly "
        f"above {_amount(margin, bound)}. They may differ from the certifying groups."
    ]


def _saving(row: Row) -> str:
    share = row["saving"] or 0.0
    return f"saves {share:.1%} of the cost" if share >= 0 else f"costs {-share:.1%} more"


def _amount(risk: float, bound: float) -> str:
    points = f"{risk * 100:.3g}"
    return f"{points} point{'s' * (points != '1')}" if bound == 1 else f"{risk:.3g}"


def _nothing(cascades: Sequence[Row], margin: float, bound: float) -> str:
    limit = f"a margin of {_amount(margin, bound)}"
    certified = [row for row in cascades if row["threshold"] is not None]
    if not certified:
        return f"Not certifiable at {limit}: {cascades[0]['note']}."
    row = max(certified, key=lambda row: row["kept"])
    return f"No cascade to recommend. One on {row['signal']} is within {limit}, but {row['note']}."
