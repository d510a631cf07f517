"""What a judge's verdicts and people's labels share: their values, and the ids of their answers."""

from __future__ import annotations

import hashlib
import json
import unicodedata
from collections.abc import Sequence

import polars as pl

from selpred.ingest import limits
from selpred.ingest.cells.text import as_text, looked_up
from selpred.ingest.cells.values import Values
from selpred.ingest.formats.table import Chunk, ColumnCells, SourceTable
from selpred.roles import folded

UNKNOWN = "UNKNOWN"
USUAL = ("PASS", "FAIL", UNKNOWN)
# In --verdict, it stands for every value that is not named.
_ANY_OTHER = "*"
# What a model puts round a word: "**PASS**", "Fail."
_ORNAMENTS = ". !*`\"'"

LABELS = pl.Schema(
    {  # type: ignore[arg-type]
        "item": pl.String,
        "repeat": pl.Int32,
        "annotator": pl.String,
        "label": pl.String,
        "time": pl.Datetime("us"),
        "inclusion_prob": pl.Float64,
    }
)


def categories(values: Values, cells: ColumnCells) -> pl.Series:
    """Verdicts or labels as they are stored: 1, 1.0 and "1" are one value, as are pass and PASS."""
    usual = {word.lower(): word for word in USUAL}
    stated = values.reading.options.verdict
    meanings = usual | {word: usual.get(value.lower(), value) for word, value in stated.items()}
    meant = looked_up(as_text(cells).fill_null(""), meanings, pl.String)
    rest = cells.having(as_text(cells).set(meant.is_not_null(), None))
    text, _ = values.labels(rest)
    bare = text.str.strip_chars_start(_ORNAMENTS[1:]).str.strip_chars_end(_ORNAMENTS)
    meant = meant.fill_null(looked_up(bare, meanings, pl.String))
    if _ANY_OTHER in meanings:
        other = text.is_not_null() & ~text.is_in(list(meanings.values()))
        text = text.set(other, meanings[_ANY_OTHER])
    cells.refuse(
        meant.is_null() & (text.str.len_chars() > limits.MAX_TAG_LENGTH),
        "is too long for a verdict or a label",
        f"Map another column, or pass --verdict '{_ANY_OTHER}={UNKNOWN}' for all unnamed values.",
    )
    return meant.fill_null(text)


def column_named(columns: Sequence[str], name: str) -> list[str]:
    """The column of that name, or those of the nested value under it."""
    return sorted(c for c in columns if folded(c) == name or folded(c).startswith(f"{name}."))


def hashed_items(table: SourceTable, chunk: Chunk) -> pl.Series:
    """Ids for records that have none, from their input and reference. They must never change."""
    inputs, references = (_texts(table, chunk, name) for name in ("input", "reference"))
    ColumnCells(table, "input", inputs, chunk.places).refuse(
        inputs.is_null(), "leaves the row without a key", "Give it an input, or add an id column."
    )
    return _digests(pl.DataFrame({"input": inputs, "reference": references}))


def answer_digests(table: SourceTable, chunk: Chunk) -> pl.Series:
    """A digest of each record's output, or null where it has none."""
    outputs = _texts(table, chunk, "output")
    return _digests(outputs.to_frame()).set(outputs.is_null(), None)


def _texts(table: SourceTable, chunk: Chunk, name: str) -> pl.Series:
    columns = column_named(chunk.frame.columns, name)
    cells = ColumnCells.of(table, chunk, columns[0] if columns else name)
    if len(columns) <= 1 and not cells.values.dtype.is_nested():
        return as_text(cells)
    records = chunk.frame.select(columns).iter_rows(named=True)
    present = ({key: v for key, v in record.items() if v is not None} for record in records)
    texts = [json.dumps(p, ensure_ascii=False, default=str) if p else None for p in present]
    return pl.Series(texts, dtype=pl.String)


def _digests(frame: pl.DataFrame) -> pl.Series:
    # polars' own hashes may change between its releases.
    texts = ("\0".join(part or "" for part in row) for row in frame.iter_rows())
    plain = (unicodedata.normalize("NFC", text).replace("\r\n", "\n").encode() for text in texts)
    return pl.Series([hashlib.sha256(text).hexdigest()[:16] for text in plain], dtype=pl.String)
