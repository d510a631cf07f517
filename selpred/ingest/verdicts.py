"""From a table's `judge` column to outcomes, with the labels and tags that its records embed."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest import fields, judgements
from selpred.ingest.answers import Answers, Given
from selpred.ingest.fields import folded
from selpred.ingest.judgements import ANONYMOUS, LABELS, UNKNOWN, USUAL
from selpred.ingest.readers.json_columns import typed
from selpred.ingest.reading import Reading
from selpred.ingest.records import FIELDS
from selpred.ingest.table import Cells, Chunk, nulls
from selpred.ingest.text import as_text, where
from selpred.ingest.times import TimeColumn

_LABEL_KEYS = fields.names_of(fields.LABEL_FIELDS)
_LABEL_FORM = 'Write labels like [{"annotator": "a", "outcome": "PASS"}], or pass --drop labels.'


class Verdicts(Answers):
    """Reads the chunks of a table of verdicts. They stay unscored until labels are resolved."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._times = TimeColumn(reading)

    def begin_pass(self) -> None:
        self._counts: Counter[str | None] = Counter()

    def settle(self) -> None:
        super().settle()
        self._times.settle()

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
        labels = [self._embedded(cells) for cells in given.get("labels", ())]
        labels += [self._beside(given, cells) for cells in given.get("truth", ())]
        frame = pl.DataFrame(columns)
        if not labels:
            return frame
        by_row = pl.concat(labels, how="diagonal").drop_nulls("label").group_by("row")
        return (
            frame.with_row_index("row")
            .join(by_row.agg(labels=pl.struct(pl.all())), "row", "left", maintain_order="left")
            .drop("row")
        )

    def _beside(self, given: Given, cells: Cells) -> pl.DataFrame:
        """A column of truths beside the verdicts is one person's labels."""
        columns = {"label": judgements.categories(self._values, cells)}
        for probs in given.get("inclusion_prob", ()):
            columns["inclusion_prob"] = judgements.inclusion_probs(self._values, probs)
        named = [as_text(annotators) for annotators in given.get("annotator", ())]
        columns["annotator"] = (named or [nulls(len(cells.values))])[0].fill_null(ANONYMOUS)
        return pl.DataFrame(columns).with_row_index("row")

    def _embedded(self, cells: Cells) -> pl.DataFrame:
        rows, found = list[int](), {name: list[Any]() for name in list(LABELS)[2:]}
        for row, entries in enumerate(_lists(cells)):
            for entry in entries:
                named = _label_fields(entry)
                if "label" not in named:
                    where_ = f"{cells.table.where(cells.places[row])}, column {quoted(cells.name)}"
                    raise InputError(f"{where_}: {quoted(entry)} has no outcome.", _LABEL_FORM)
                rows.append(row)
                for name, values in found.items():
                    values.append(named.get(name))
        index = pl.Series(rows, dtype=pl.UInt32)
        of = {
            name: Cells(cells.table, f"{cells.name}.{name}", typed(values), cells.places[index])
            for name, values in found.items()
        }
        return pl.DataFrame(
            {
                "row": index,
                "annotator": as_text(of["annotator"]).fill_null(ANONYMOUS),
                "label": judgements.categories(self._values, of["label"]),
                "time": self._times.read(of["time"]),
                "inclusion_prob": judgements.inclusion_probs(self._values, of["inclusion_prob"]),
            }
        )


def listed_tags(cells: Cells) -> dict[str, pl.Series]:
    """A list of tags, or "a|b", as a tag for each with the value true, and one for the set."""
    lists = cells.values
    if not isinstance(lists.dtype, pl.List):
        text = as_text(cells)
        lists = text.str.split("|")
        if text.str.starts_with("[").any():
            lists = pl.Series([list(map(str, e)) for e in _lists(cells)], dtype=pl.List(pl.String))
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


def _lists(cells: Cells) -> Iterator[list[Any]]:
    """Each cell's entries, be it a list or JSON text."""
    for row, cell in enumerate(cells.values.to_list()):
        value = cell
        if isinstance(cell, str):
            try:
                value = None if cell.strip().lower() in fields.BLANK_WORDS else json.loads(cell)
            except (ValueError, RecursionError):
                value = cell
        if not isinstance(value, list | None):
            raise InputError(
                f"{cells.table.where(cells.places[row])}, column {quoted(cells.name)}: "
                f"{quoted(cell)} is not a JSON array.",
                f"Fix the cell, or pass --drop {cells.name}.",
            )
        yield value or []


def _label_fields(entry: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for key, value in entry.items() if isinstance(entry, dict) else ():
        if (known := _LABEL_KEYS.get(folded(key))) and named.get(known.name) is None:
            named[known.name] = value
    return named
