import csv
import gzip
import io
import json
import random
import unicodedata
from contextlib import suppress
from unittest import mock

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingest.tables_support import columns, write

from selpred.errors import SelpredError
from selpred.ingest.formats import lines, sources

LETTERS = "abé漢07.,;|\t\n\"'\\/ {["
texts = st.text(LETTERS, max_size=8).map(lambda text: f"<{unicodedata.normalize('NFC', text)}>")
numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False)
rows = st.lists(
    st.tuples(texts, st.booleans(), numbers, texts),
    min_size=1,
    max_size=12,
    unique_by=lambda row: row[0],
)
NAMES = ["id", "correct", "confidence", "topic"]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([NAMES, *rows])
    return text.getvalue().encode()


def as_frame(rows):
    return pl.DataFrame(rows, schema=NAMES, orient="row")


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def as_xlsx(rows):
    book = openpyxl.Workbook()
    for row in [NAMES, *rows]:
        # openpyxl writes numbers to 16 digits only.
        book.active.append([repr(cell) if isinstance(cell, float) else cell for cell in row])
    return saved(book.save)


def records(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


WRITERS = {
    "csv": as_csv,
    "tsv": lambda rows: as_csv(rows, "\t"),
    "csv.gz": lambda rows: gzip.compress(as_csv(rows, ";"), mtime=0),
    "json": lambda rows: json.dumps(records(rows), indent=1).encode(),
    "jsonl": lambda rows: "".join(json.dumps(record) + "\n" for record in records(rows)).encode(),
    "parquet": lambda rows: saved(as_frame(rows).write_parquet),
    "arrow": lambda rows: saved(as_frame(rows).write_ipc),
    "xlsx": as_xlsx,
}


@pytest.mark.parametrize("extension", WRITERS)
@settings(max_examples=25)
@given(rows=rows, block=st.sampled_from([48, 1 << 20]))
def test_each_reader_returns_what_was_written(extension, rows, block):
    with (
        mock.patch.object(sources, "_BLOCK", block),
        mock.patch.object(lines, "BLOCK_BYTES", block),
    ):
        found = columns(write(WRITERS[extension](rows), f"run.{extension}"))
    wanted = ["item", "correct", "signal:confidence", "tag:topic"]
    assert list(zip(*(found[name] for name in wanted), strict=True)) == rows


@pytest.mark.parametrize("extension", [*WRITERS, "npy"])
def test_damaged_input_gives_our_error_and_never_a_traceback(extension):
    sample = [(f"r{i}", i % 2 == 0, i / 8, "café") for i in range(6)]
    whole = (
        saved(lambda file: np.save(file, np.eye(3)))
        if extension == "npy"
        else WRITERS[extension](sample)
    )
    chance = random.Random(0)
    refused = trials = 60
    for _ in range(trials):
        at = chance.randrange(len(whole))
        junk = chance.choice(
            [chance.randbytes(3), b'"', b"\n", b"\0", b"[", b"{}", b",", b"-1e999"]
        )
        damaged = chance.choice(
            [
                whole[:at],
                whole[:at] + junk + whole[at:],
                whole[:at] + junk + whole[at + len(junk) :],
            ]
        )
        with suppress(SelpredError):
            columns(write(damaged, f"run.{extension}"))
            refused -= 1
    assert refused > trials / 4
