import gzip
import io
import json
import pickle
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from ingest.tables_support import columns, read, refusal, write

from selpred.ingest import limits
from selpred.ingest.formats import lines

CLEAN = "id,confidence,correct,topic\na,0.9,1,café\nb,0.25,0,law\nc,0.07,1,law\n"
FRAME = pl.read_csv(CLEAN.encode())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,,,\n"),
        "Results, March\nDate,2024-03-01\n\n" + CLEAN,
        CLEAN + "Total,1.22,2,\n",
        CLEAN + "Total,3\n",
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("b,", "id,confidence,correct,topic\nb,"),
        CLEAN.replace("id,confidence,correct,topic", " ID , Confidence,CORRECT,Topic "),
        CLEAN.replace("0.9", "90%").replace("0.25", "25 %").replace("0.07", "7%"),
        CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",no,"),
        CLEAN.replace("é", "e\u0301"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        "".join(f'"{i or ""}",{line}\n' for i, line in enumerate(CLEAN.splitlines())),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    ],
    ids=lambda content: ascii(content[:24]),
)
def test_a_resaved_csv_reads_as_the_clean_one(content):
    assert columns(content) == columns(CLEAN)


def test_the_clean_file_reads_as_written():
    assert columns(CLEAN) == {
        "item": ["a", "b", "c"],
        "repeat": [0, 0, 0],
        "status": ["answered"] * 3,
        "correct": [1, 0, 1],
        "signal:confidence": [0.9, 0.25, 0.07],
        "tag:topic": ["café", "law", "law"],
    }


@pytest.mark.parametrize("writer", ["json", "ndjson", "parquet", "ipc", "ipc_stream"])
@pytest.mark.parametrize("packed", [False, True])
def test_formats_are_known_by_their_content(writer, packed):
    buffer = io.BytesIO()
    getattr(FRAME, f"write_{writer}")(buffer)
    content = gzip.compress(buffer.getvalue()) if packed else buffer.getvalue()
    assert columns(write(content, "run.dat")) == columns(CLEAN)


def test_frames_of_every_library_read_alike():
    by_index = FRAME.to_pandas().set_index("id")
    for frame in (FRAME, FRAME.lazy(), FRAME.to_arrow(), FRAME.to_pandas(), by_index):
        assert columns(frame) == columns(CLEAN)
    mixed = pd.DataFrame({"id": [1, "b"], "correct": [True, None]})
    assert columns(mixed)["status"] == ["answered", "unscored"]


@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_the_json_layouts_of_pandas_read_alike(orient):
    text = FRAME.to_pandas().to_json(
        orient=orient, **({} if orient == "columns" else {"index": False})
    )
    keywords = {"records": "data"} if orient == "table" else {}
    assert columns(write(text, "run.json"), **keywords) == columns(CLEAN)


def test_records_are_found_under_a_path_and_by_id():
    rows = FRAME.to_dicts()
    found, info = read(write(json.dumps({"model": "m", "out": {"rows": rows}}), "a.json"))
    assert found == columns(CLEAN)
    assert info.manifest == {"model": "m"}
    both = write(json.dumps({"old": rows[:1], "new": rows}), "b.json")
    assert "--records" in refusal(both)
    assert columns(both, records="new") == found
    assert columns(write(json.dumps({row.pop("id"): row for row in rows}), "c.json")) == found


@pytest.mark.parametrize("gap", ["", "\n"], ids=["regular", "record by record"])
def test_absent_and_null_differ_in_json_lines(gap):
    rows = [{"s": {"conf": 0.5}}, {"s": {"conf": None}}, {"s": {}}, {"late": 2}]
    ids = ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"]
    text = gap + "".join(
        json.dumps({"id": i, "correct": 1, **r}) + "\n" for i, r in zip(ids, rows, strict=True)
    )
    found = columns(write(text, "run.jsonl"), map="confidence=s.conf")
    assert found["item"] == ids
    assert found["signal:confidence"] == [0.5, None, "absent", "absent"]
    assert found["signal:late"] == ["absent", "absent", "absent", 2]


def test_long_json_ids_keep_every_digit():
    ids = [10**20, 10**20 + 1]
    text = "".join(f'{{"id": {i}, "correct": 1}}\n' for i in ids)
    assert columns(write(text, "run.jsonl"))["item"] == [str(i) for i in ids]


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet{index}")
        for row in rows:
            sheet.append(row)
    book.save("run.xlsx")
    return Path("run.xlsx")


def test_a_workbook_reads_as_its_csv():
    table = [FRAME.columns, *FRAME.rows()]
    shifted = [["Title"], [], *([None, *row] for row in table)]
    assert columns(workbook([["notes"]], shifted)) == columns(CLEAN)
    assert "--sheet" in refusal(workbook(table, table))
    assert columns(workbook(table[:2], table), sheet="sheet1") == columns(CLEAN)
    dated = workbook([["id", "correct", "date"], [7, True, datetime(2024, 1, 2, 3)]])
    assert columns(dated)["time"] == [datetime(2024, 1, 2, 3)]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1/2"])
def test_an_error_or_an_uncomputed_formula_is_not_an_empty_cell(cell):
    rows = [["id", "correct", "confidence"], ["a", 1, 0.5], ["b", 1, cell]]
    assert "row 3" in refusal(workbook(rows))


def test_standard_input_is_read(cli):
    printed = cli("ingest", "-", "--run", "piped", "--format", "json", input=CLEAN).stdout
    assert json.loads(printed)["rows"][0].items() >= {"run": "piped", "rows": 3}.items()


def test_lookalike_ids_stay_apart(cases):
    assert columns(cases / "lookalike_ids.csv")["item"] == ["007", "7", "1e5", "100000"]


def test_a_late_fraction_is_kept(cases):
    assert set(columns(cases / "late_fraction.csv.gz")["signal:confidence"]) == {1, 0.73, 0.4}


def test_a_ragged_last_row_is_named_and_nothing_is_imported(cases, cli):
    said = cli("ingest", cases / "ragged_last_row.csv", code=1).stderr
    assert "line 102" in said
    assert "Nothing was imported" in said
    assert not Path("selpred.duckdb").exists()


def test_a_spreadsheet_export_is_read(cases):
    found = columns(cases / "spreadsheet_export.csv")
    assert (found["correct"], found["signal:confidence"]) == ([1, 0, 1], [0.9, 0.8, 0.7])


def test_an_item_called_total_or_mean_is_kept():
    assert (
        columns("id,confidence,correct\nkind,0.5,1\nsad,0.6,0\nmean,0.9,1\n")["item"][-1] == "mean"
    )
    assert columns("id,confidence,correct\nkind,0.5,1\ntotal,0.7,0\n")["item"][-1] == "total"


def test_lines_are_counted_through_cells_that_span_several():
    assert "line 5," in refusal('id,correct,output\na,1,"x\ny\nz"\nb,maybe,w\n')


def test_a_space_after_a_quotation_mark_counts_only_inside_a_cell():
    assert columns('correct,id\n1,"a" \n1,"b"" \nc"\n')["item"] == ["a", 'b" \nc']


def npy(array, **keywords):
    buffer = io.BytesIO()
    np.save(buffer, array, **keywords)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("id,correct\n", "has no rows"),
        ("id,correct,x\na,1,2\nb,1\nc,1,2,3\n", "line 3: this row has 2 cells"),
        ('id,correct\na,1\n"b,1\n', "line 3: a quotation mark opens"),
        ("id,correct,correct\na,1,1\n", '2 columns are named "correct"'),
        ('{"id": 1, "correct": 1}\n{"id": 2, "corr', "line 2"),
        ('{"id": 1, "correct": 1}\n{"id": 2, "id": 3}\n', "appears twice"),
        ('[{"id": 1, "correct": 1}, {"id"', "cut off"),
        ('{"id": 1}\n{"x": ' + "[" * 50_000 + "]" * 50_000 + "}\n", "levels deep"),
        (",".join(f"c{i}" for i in range(limits.MAX_COLUMNS + 1)) + "\n", "10,000 columns"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut off"),
        (CLEAN.encode() + "d,0.1,1,é\n".encode("cp1252"), "line 5"),
        (pickle.dumps([1]), "pickled"),
        (npy(np.array([{}]), allow_pickle=True), "pickled"),
        (npy(np.eye(3))[:-1], "ends early"),
        (b"PAR1 and no more", "can't be read as parquet"),
        (b"\x89PNG\0\0\0", "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "...",
)
def test_bad_files_are_refused_with_their_cause(content, cause):
    assert cause in refusal(content)


def test_an_overlong_line_and_a_compression_bomb_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", limits.MIB)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    assert "line 3: this record is over" in refusal("id,correct\na,1\n" + "x" * 3 * limits.MIB)
    monkeypatch.setattr(limits, "EXPANSION_FLOOR_BYTES", limits.MIB)
    assert "expands to more than" in refusal(
        gzip.compress(b"id,correct\n" + b"\n" * 9 * limits.MIB)
    )
