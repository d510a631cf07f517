"""From a table's `judge` column to outcomes, with the labels and tags that its records embed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from selpred.errors import listing
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.text import as_text, where
from selpred.ingest.columns.answers import Answers, Given
from selpred.ingest.columns.judges import judgements
from selpred.ingest.columns.judges.judgements import UNKNOWN, USUAL
from selpred.ingest.columns.judges.label_cells import LabelCells, lists_of
from selpred.ingest.formats.table import Chunk, ColumnCells
from selpred.ingest.records import FIELDS
from selpred.roles import folded


class Verdicts(Answers):
    """Reads the chunks of a table of verdicts. They stay unscored until labels are resolved."""

    def __init__(self, reading: ReadContext) -> None:
        super().__init__(reading)
        self._labels = LabelCells(self._values)

    def begin_pass(self) -> None:
        self._counts: Counter[str | None] = Counter()

    def settle(self) -> None:
        super().settle()
        self._labels.settle()

    def default_loss(self, mapped: Mapping[str, object]) -> str:
        return "zero_one"

    def notes(self) -> Iterator[str]:
        shown = (f"{v[:40] if v else 'none'} ({n:,})" for v, n in self._counts.most_common())
        note = f"{self._reading.table.name}: the verdicts are {listing(shown, 8)}."
        if self._counts.keys() - {*USUAL, None} and not self._reading.options.verdict:
            note += " To rename one, pass --verdict WORD=PASS (or FAIL, UNKNOWN or any value)."
        yield note

    def read(self, given: Given, chunk: Chunk, signals: dict[str, pl.Series]) -> pl.DataFrame:
        verdict = judgements.categories(self._values, given["judge"][0])
        unscored = pl.repeat("unscored", len(verdict), dtype=FIELDS["status"], eager=True)
        statuses = [*self._stated_statuses(given), unscored]
        status = pl.select(pl.coalesce(*map(pl.lit, statuses))).to_series()
        # Declining is what UNKNOWN means, and only labels decide whether a verdict is scored.
        verdict = where(status == "abstained", UNKNOWN, where(status == "error", None, verdict))
        self._counts.update(dict(verdict.alias("verdict").value_counts().sort("verdict").rows()))
        unknown = (verdict == UNKNOWN).fill_null(False)
        columns = {
            "status": where(status == "error", status, unscored),
            "prediction": where(unknown, None, verdict),
            "is_unknown": unknown,
        }
        if "answer" in given:
            columns["answer_digest"] = judgements.answer_digests(self._reading.table, chunk)
        if "input" in given:
            columns["item"] = judgements.hashed_items(self._reading.table, chunk)
        # A truth beside a verdict is a person's label, and the row's time is the judge's.
        roles = {
            "label" if role == "truth" else role: given[role] for role in given.keys() - {"time"}
        }
        frame, labels = pl.DataFrame(columns), self._labels.read(roles)
        if labels is None:
            return frame
        by_row = labels.group_by("row")
        return (
            frame.with_row_index("row")
            .join(by_row.agg(labels=pl.struct(pl.all())), "row", "left", maintain_order="left")
            .drop("row")
        )


def listed_tags(cells: ColumnCells) -> dict[str, pl.Series]:
    """A list of tags, or "a|b", as a tag for each with the value true, and one for the set."""
    lists = cells.values
    if not isinstance(lists.dtype, pl.List):
        text = as_text(cells)
        lists = text.str.split("|")
        if text.str.starts_with("[").any():
            lists = pl.Series(
                [list(map(str, e)) for e in lists_of(cells)], dtype=pl.List(pl.String)
            )
    elif lists.dtype.inner.is_nested():
        cells.refuse(lists.is_not_null(), "is not a list of words", f"Pass --drop {cells.name}.")
    word = pl.element().cast(pl.String).str.strip_chars()
    lists = lists.list.eval(word.filter(word != "")).list.unique().list.sort()
    words = lists.explode(empty_as_null=False, keep_nulls=False).unique().sort()
    cells.table.check_width(len(words))
    tags = {folded(cells.name): lists.list.join("|").replace("", None)}
    for name in words:
        marked = where(lists.list.contains(name), "true", None)
        tags[folded(name)] = tags.get(folded(name), marked).fill_null(marked)
    return tags
