import json
from unittest import mock

import numpy as np
import polars as pl
import pytest
from ingest.tables_support import columns, refusal, write

from selpred.errors import SelpredError
from selpred.ingest.formats import lines, sources

PERCENT = "id,correct,confidence\na,1,100\nb,1,90\nc,0,80\nd,0,0\ne,0,1\n"


def test_percentages_become_a_confidence_with_an_ece(cli):
    arguments = ["--compute", "confidence=confidence/100", "--metric", "ece", "--resamples", 0]
    shown = cli("evaluate", write(PERCENT), *arguments, "--format", "json").stdout
    assert json.loads(shown)["rows"][0]["estimate"] == pytest.approx(0.182)


@pytest.mark.parametrize(
    ("cells", "expression", "expected"),
    [
        (["0,5", "0,25"], "x * 2", ["1", "0.5"]),
        (["85%", "NA"], "x", ["0.85", None]),
        (["85%", "7%"], "rtrim(x, '%')", ["85", "7"]),
        (["1", "2"], "x - 1", ["0", "1"]),
        (["1", "2"], "chr(64 + x::INTEGER)", ["A", "B"]),
        (["1", "2"], "upper(x)", ["1", "2"]),
        (["007", "010"], "x || '!'", ["007!", "010!"]),
        (["007", "010"], "x + 1", ["8", "11"]),
        (["9007199254740993", "1"], "x", ["9007199254740993", "1"]),
        (["(A)", "B"], "trim(X, '()')", ["A", "B"]),
        (["51, 100", "5, 60"], "split_part(x, ',', 2)::DOUBLE / 100", ["1", "0.6"]),
        (["1,234", "5,678"], "replace(x, ',', '')", ["1234", "5678"]),
        (["high", "low"], "CASE x WHEN 'high' THEN 0.9 ELSE 0.10 END", ["0.9", "0.1"]),
        (["TRUE", "false"], "NOT x", ["false", "true"]),
        (["TRUE", "false"], "1 - x", ["0", "1"]),
        (["[1, 2]", "[3]"], "list_sum(list_transform(x::INT[], lambda v: 2 * v))", ["6", "6"]),
    ],
)
def test_an_operand_is_a_number_unless_the_expression_needs_text(cells, expression, expected):
    text = "correct;x\n" + "".join(f"1;{cell}\n" for cell in cells)
    found = columns(text, compute={"y": expression}, tag="y", drop="x")
    assert found["tag:y"] == expected


def test_typed_formats_give_what_text_gives():
    frame = pl.DataFrame({"pred": [1, 2], "label": [2, 2], "p": np.float32([70, 20])})
    compute = ["label=label-1", "p=p/100", "confidence=greatest(p, 1 - p)", "kind='k' || pred"]
    frame.write_ndjson("run.jsonl")
    expected = columns(frame.write_csv(), compute=compute)
    assert (expected["correct"], expected["signal:confidence"]) == ([1, 0], [0.7, 0.8])
    assert columns(frame, compute=compute) == expected
    assert columns(write(frame.write_ndjson(), "run.jsonl"), compute=compute) == expected


def test_a_late_cell_decides_the_type_of_the_earlier_ones():
    text = "correct,x\n" + "1,2\n" * 50 + "1,2.5\n"
    with mock.patch.object(sources, "_BLOCK", 32), mock.patch.object(lines, "BLOCK_BYTES", 32):
        assert columns(text, compute="x=x*2")["signal:x"] == [4] * 50 + [5]
        assert 'line 53, column "x": "high"' in refusal(text + "1,high\n", compute="x=x*2")


def test_a_key_that_a_record_lacks_stays_absent():
    path = write('{"correct": 1, "p": 50}\n{"correct": 0}\n{"correct": 0, "p": null}', "r.jsonl")
    assert columns(path, compute="confidence=p/100")["signal:confidence"] == [0.5, "absent", None]


def test_the_second_files_columns_can_be_computed():
    run = "id,pred\nQ1,0\nQ2,1\n"
    write("id,label,source\nq2,1,x\nq1,1,y\n", "truth.csv")
    found = columns(run, truth="truth.csv", compute=["id=lower(id)", "label=label-1"])
    assert (found["item"], found["correct"]) == (["q1", "q2"], [1, 0])
    found = columns(np.array([0, 1]), truth=np.array([1, 1]), compute="prediction=prediction+1")
    assert found["correct"] == [1, 0]
    assert columns(np.array([0, 1]), truth=np.array([1, 1]), compute="truth=truth-1")["truth"] == [
        "0",
        "0",
    ]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("confidnce/100", 'no column "confidnce".*\n?Did you mean "confidence"'),
        ("confidence/max(confidence)", "aggregate"),
        ("max(confidence)", "aggregate"),
        ("unnest([1, 2])", "one value for each row"),
        ("if(id = 'c', id, '1')::DOUBLE", "run.csv, line 4: .* fails here"),
        ("(SELECT 1 FROM 'run.csv')", "no subquery"),
        ("random()", "another result each time"),
        ("1; SELECT 2", "single expression"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(expression, message):
    with pytest.raises(SelpredError, match=message):
        columns(PERCENT, compute=f"x={expression}")


def test_an_ambiguous_number_is_refused_and_not_guessed():
    assert "--decimal" in refusal("correct;x\n1;1,234\n", compute="x=x*2")
    assert columns("correct;x\n1;1,234\n", compute="x=x*2", decimal=",")["signal:x"] == [2.468]


def test_tags_are_computed_too(store):
    store.ingest(write(PERCENT))
    store.ingest(write("id,size\nA,12\n", "t.csv"), kind="tags", compute="id=lower(id)")
    assert store.sql("SELECT item, value FROM tags").frame.rows() == [("a", "12")]
