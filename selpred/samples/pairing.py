"""Setting two runs' outcomes side by side, by item and repeat."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from selpred.errors import SelpredError, counted, quoted
from selpred.model import FORECAST_LOSSES, QUANTILE_LOSS
from selpred.notes import Note
from selpred.samples.reader import MACRO, Sample
from selpred.samples.rows import Population

BASELINE, CANDIDATE = "baseline.", "candidate."
# What `pair` needs besides a sample's usual columns.
_TRUTHS = ("truth", "truth_value")
FIELDS = (*_TRUTHS, "question")
_TEXTS, _NUMBERS = (pl.col(BASELINE + field) != pl.col(CANDIDATE + field) for field in _TRUTHS)
# "1" and "1.0" are the same truth, and one that is unknown differs from none.
TRUTHS_DIFFER = _TEXTS.fill_null(False) & _NUMBERS.fill_null(True)

_KEY = ["item", "repeat"]
_SHARED = [*_KEY, "group_id", MACRO]


@dataclass(frozen=True)
class Pairs:
    """Each side's columns start with BASELINE or CANDIDATE; ids and cohorts are shared."""

    population: Population
    counts: dict[str, int]
    notes: list[str]


def pair(
    baseline: Sample, candidate: Sample, *, intersection: bool, allow_empty: bool = False
) -> Pairs:
    """The outcomes that both runs scored. Leaving any out needs `intersection`.

    Judges are expected to leave different rows unscored, so that alone is only noted.
    """
    check_comparable(baseline, candidate)
    left = _prefixed(baseline.frame, BASELINE)
    right = _prefixed(candidate.frame.drop("group_id", MACRO, strict=False), CANDIDATE)
    if left.select(_KEY).equals(right.select(_KEY)):
        both = left.hstack(right.drop(_KEY))
    else:
        both = left.join(right, on=_KEY, maintain_order="left")
    check_questions(baseline, candidate, both)
    are_judges = baseline.answers is not None and candidate.answers is not None
    # A label grades an answer, so those of different answers to an item may differ.
    if not are_judges:
        _check_truths(baseline, candidate, both)
    status = [pl.col(f"{side}status") for side in (BASELINE, CANDIDATE)]
    scored = [column.is_in(["answered", "abstained"]) for column in status]
    failed = (status[0] == "error") | (status[1] == "error")
    pairs = both.filter(*scored)
    counts = {
        "pairs": pairs.height,
        "baseline_only": baseline.frame.height - both.height,
        "candidate_only": candidate.frame.height - both.height,
        "failed": both.select(failed.sum()).item(),
        "unscored_on_one_side": both.select((~failed & (scored[0] != scored[1])).sum()).item(),
    }
    notes: list[str] = []
    left_out = _left_out(baseline, candidate, counts)
    if pairs.is_empty() and not allow_empty:
        raise SelpredError(
            f"{_both(baseline, candidate)} share no scored row ({left_out or 'none is scored'}).",
            "`selpred runs` counts each run's answered, unscored and failed rows."
            if both.height
            else "Items pair by their id, as text, and their repeat. Check --map item= at ingest.",
        )
    unexpected = counts | {"unscored_on_one_side": 0} if are_judges else counts
    is_refused = _left_out(baseline, candidate, unexpected) and not intersection
    if is_refused and baseline.run.name != candidate.run.name:
        raise SelpredError(
            f"{_both(baseline, candidate)} do not cover the same rows: {left_out}.",
            f"Pass --intersection to compare the {counted(pairs.height, 'row')} they share.",
        )
    if left_out:
        text = (
            f"{_both(baseline, candidate)} are compared on the {counted(pairs.height, 'row')} they "
            f"share, which may be the easier ones. Left out: {left_out}."
        )
        notes.append(Note("shared_rows", text))
    pairs = _with_shared_cohorts(pairs, notes).drop(
        f"{side}{field}" for side in (BASELINE, CANDIDATE) for field in FIELDS
    )
    by_row = baseline.run.items_are_rows and candidate.run.items_are_rows
    return Pairs(Population.ordered(pairs, by_row), counts, notes)


def _both(baseline: Sample, candidate: Sample) -> str:
    return f"{quoted(baseline.run.name)} and {quoted(candidate.run.name)}"


def _prefixed(frame: pl.DataFrame, side: str) -> pl.DataFrame:
    return frame.rename({name: side + name for name in frame.columns if name not in _SHARED})


def check_comparable(baseline: Sample, candidate: Sample) -> None:
    first, second = baseline.run, candidate.run
    if first.dataset != second.dataset:
        remedy = "If they do answer the same items, ingest both with the same --dataset NAME."
        if first.items_are_rows or second.items_are_rows:
            remedy = f"Files without ids pair only if their truths agree row by row. {remedy}"
        raise SelpredError(
            f"{_both(baseline, candidate)} are in different datasets "
            f"({quoted(first.dataset)} and {quoted(second.dataset)}), so their items do not pair.",
            remedy,
        )
    if {baseline.loss, candidate.loss} == {*FORECAST_LOSSES}:
        raise SelpredError(
            f"{_both(baseline, candidate)} are scored by {baseline.loss} and by {candidate.loss}, "
            "which are not comparable.",
            "Give both as quantiles at the same levels, or compare their centres with --loss abs.",
        )
    if baseline.loss != candidate.loss:
        raise SelpredError(
            f"{_both(baseline, candidate)} have different losses: "
            f"{baseline.loss} and {candidate.loss}.",
            "Choose one for both with --loss.",
        )
    if baseline.loss_scale != candidate.loss_scale:
        raise SelpredError(
            f"{_both(baseline, candidate)} have scores of different ranges "
            f"({baseline.loss_scale} and {candidate.loss_scale}), so abs_norm differs too.",
            "Compare them with --loss abs.",
        )


def check_questions(baseline: Sample, candidate: Sample, both: pl.DataFrame) -> None:
    """A run that has no digests, such as a table's, differs from none."""
    differs = both[BASELINE + "question"] != both[CANDIDATE + "question"]
    if differs.any():
        items = both["item"].filter(differs).unique().sort()
        # A quantile forecast's question is its set of levels.
        if baseline.run.default_loss == QUANTILE_LOSS:
            raise SelpredError(
                f"{_both(baseline, candidate)} give quantiles at different levels for "
                f"{counted(len(items), 'item')}, such as {quoted(items[0])}, and wis depends on "
                "the levels.",
                "The view `forecasts` has each one's quantile_levels. Import the rows of the "
                "levels that both have, or leave those items out with --where.",
            )
        raise SelpredError(
            f"{_both(baseline, candidate)} ask different questions under the same id, for "
            f"{len(items):,} of the {counted(both['item'].n_unique(), 'item')} they share, such as "
            f"{quoted(items[0])}, so they do not pair.",
            "Evaluate each on its own, or leave those items out with --where. If only the wording "
            "differs, ingest one of the two again with --drop question_digest --replace.",
        )


def _check_truths(baseline: Sample, candidate: Sample, both: pl.DataFrame) -> None:
    conflicts = both.filter(TRUTHS_DIFFER).sort(_KEY)
    if not conflicts.is_empty():
        row = conflicts.row(0, named=True)
        raise SelpredError(
            f"{_both(baseline, candidate)} disagree on the truth of "
            f"{counted(conflicts.height, 'row')}: item {quoted(row['item'])} has "
            f"{quoted(row[BASELINE + 'truth'])} and {quoted(row[CANDIDATE + 'truth'])}.",
            "They were graded against different answers; `selpred diff` lists those rows. Give "
            "both the right ones with `selpred ingest FILE --kind truth --dataset NAME`, or leave "
            "those items out with --where.",
        )


def _left_out(baseline: Sample, candidate: Sample, counts: dict[str, int]) -> str:
    reasons = {
        "baseline_only": f"only in {quoted(baseline.run.name)}",
        "candidate_only": f"only in {quoted(candidate.run.name)}",
        "failed": "failed in one run or both",
        "unscored_on_one_side": "unscored in one run",
    }
    return ", ".join(f"{counts[key]:,} {reason}" for key, reason in reasons.items() if counts[key])


def _with_shared_cohorts(pairs: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """One column per cohort key. A pair stays together, in the baseline's cohort."""
    tags = [name.partition(".")[2] for name in pairs.columns]
    for tag in dict.fromkeys(name for name in tags if name.startswith("tag:")):
        sides = [side + tag for side in (BASELINE, CANDIDATE) if side + tag in pairs.columns]
        if differing := pairs[sides[0]].ne_missing(pairs[sides[-1]]).sum():
            notes.append(
                f"The runs differ in {quoted(tag.removeprefix('tag:'))} on "
                f"{counted(int(differing), 'row')}; cohorts follow the baseline."
            )
        pairs = pairs.rename({sides[0]: tag}).drop(sides[1:])
    return pairs
