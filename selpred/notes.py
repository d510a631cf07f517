"""Notes on a result. Code tests a note's kind, never its text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Note(str):
    """A sentence or two, with a kind. It is a string, as `Result.assumptions` promises.

    >>> note = Note("few_groups", "Only 5 groups.")
    >>> note.kind, is_warning(note), is_warning("Read 5 rows.")
    ('few_groups', True, False)
    """

    kind: str

    def __new__(cls, kind: str, text: str) -> Note:
        note = super().__new__(cls, text)
        note.kind = kind
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.kind, str(self)


class SignalNote(Note):
    """A note on the signal alone. Figures that use no signal, such as accuracy, are as they are."""


class WarningKind(NamedTuple):
    meaning: str
    remedy: str


# The input may have been misread. While one is open, nothing is recommended and no gate passes.
READING_WARNINGS = {
    "signal_reversed": WarningKind(
        "The signal is higher on wrong answers than on right ones.",
        "Reverse it with `--signal neg:NAME`, or name another signal.",
    ),
    "suspect_truth": WarningKind(
        "The column read as the truth or the prediction may be the wrong one.",
        "Name the columns with `--map truth=COLUMN --map prediction=COLUMN`.",
    ),
    "suspect_column": WarningKind(
        "A column may not mean what its name suggests, such as a training loss or a copy of the "
        "truth.",
        "State its role with the flag that the warning prints.",
    ),
    "near_misses": WarningKind(
        "Answers differ from the truth only by case, brackets, or a letter against a position.",
        "Rewrite one of the two columns with the `--compute` that the warning prints.",
    ),
    "mixed_scale": WarningKind(
        "A signal mixes fractions and percentages.",
        "Put it on one scale with the `--compute` that the warning prints.",
    ),
    "placeholder": WarningKind(
        "A value such as -1 or -100 seems to stand for no value.",
        "Declare it with `--missing`, or keep it by naming the column with `--map`.",
    ),
    "many_failures": WarningKind(
        "More than 5% of the rows failed, so the scored rows may be the easy ones.",
        "Rerun the failed rows, bound `failure_rate`, or pass `--answered-only`.",
    ),
}

# These qualify a result, and block nothing.
OTHER_WARNINGS = {
    "few_errors": WarningKind(
        "There are too few errors to tell how well a signal ranks them.",
        "Evaluate on more items, or on harder ones.",
    ),
    "few_groups": WarningKind(
        "There are too few independent groups for a reliable interval.",
        "Evaluate on more groups. More rows in the same groups help little.",
    ),
    "skewed_loss": WarningKind(
        "A few groups carry most of an unbounded loss, so its interval covers less than stated.",
        "Use a bounded loss, or evaluate on more groups.",
    ),
    "uneven_scoring": WarningKind(
        "Some rows were likelier to be scored than others.",
        "Score an even sample; for a judge, use `selpred judge`, which weighs the rows.",
    ),
    "few_resamples": WarningKind(
        "There are too few resamples for any verdict, given the number of tests.",
        "Pass the `--resamples` that the warning prints.",
    ),
    "not_held_out": WarningKind(
        "A model is scored on rows that it may have been fitted on.",
        "Pass `--split test`.",
    ),
    "no_truth": WarningKind(
        "Nothing is scored, though a column of another name looks like the truth.",
        "Name it with `--map truth=COLUMN`.",
    ),
    "unconfirmed_signal": WarningKind(
        "The signal is the run's only number, and neither its name nor its values show a "
        "confidence. It is never recommended.",
        "Leave it out with `--drop COLUMN`, or confirm it with `--signal NAME`.",
    ),
    "unused_flag": WarningKind(
        "A flag matched nothing in the file.", "Check its spelling, or leave it out."
    ),
    "reading_changed": WarningKind(
        "The run was stored by an earlier release, which read this file in another way.",
        "Import it again with `--replace`.",
    ),
    "rows_dropped": WarningKind(
        "`--replace` removed rows that the new file lacks.",
        "To add rows use `--append`, and to add truths `--kind truth`.",
    ),
    "truths_differ": WarningKind(
        "Two runs have different truths for the same items.",
        "Give both the same truths with `selpred ingest FILE --kind truth --dataset NAME`.",
    ),
    "earlier_failures": WarningKind(
        "More than 5% of the rows failed in some earlier runs of a series.",
        "Rerun them, or leave them out with `--runs-where`.",
    ),
    "not_a_rating": WarningKind(
        "Under `--ratings`, some verdicts or labels are not numbers, and count as unknown.",
        "Give a word a value with `--verdict WORD=NUMBER` at import.",
    ),
    "partial_pass": WarningKind(
        "Some numbers lie among those that `--pass` names, and count as failures.",
        "Name each with `--pass`, or use `--ratings`.",
    ),
    "judge_opinion": WarningKind(
        "A comparison rests on a judge's verdicts alone, which may favour one system.",
        "Label some items with `selpred sample`, and compare again.",
    ),
}

WARNINGS = READING_WARNINGS | OTHER_WARNINGS


def kind_of(note: str) -> str | None:
    return note.kind if isinstance(note, Note) else None


def is_warning(note: str) -> bool:
    return kind_of(note) in WARNINGS


def warnings_first(notes: Iterable[str]) -> list[str]:
    return sorted(notes, key=lambda note: not is_warning(note))


def open_doubts(notes: Iterable[str], *, signal: bool = True) -> list[Note]:
    """The distinct warnings about the reading; without `signal`, not those on the signal alone."""
    doubts = [n for n in dict.fromkeys(notes) if isinstance(n, Note) and n.kind in READING_WARNINGS]
    return [doubt for doubt in doubts if signal or not isinstance(doubt, SignalNote)]
