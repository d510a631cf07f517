import json
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ingest.tables_support import columns, read, refusal, write

from selpred.errors import UsageError
from selpred.ingest.formats import lines, sources


@pytest.fixture(params=["one chunk", "many chunks"])
def chunked(request, monkeypatch):
    """No result may depend on where the chunks of a file end."""
    if request.param == "many chunks":
        monkeypatch.setattr(sources, "_BLOCK", 64)
        monkeypatch.setattr(lines, "BLOCK_BYTES", 64)


def table(name, *cells, before=()):
    rows = (f"r{i};1;{cell}\n" for i, cell in enumerate([*before, *cells]))
    return f"id;correct;{name}\n" + "".join(rows)


def test_statuses_and_credit_follow_from_prediction_and_truth():
    found, info = read("prediction,truth\n1.0,1\n2,1\n,1\n1,\ncat,cat\nTRUE,1\n")
    assert found["status"] == ["answered"] * 2 + ["abstained", "unscored"] + ["answered"] * 2
    assert found["correct"] == [1, 0, None, None, 1, 1]
    assert found["prediction"] == ["1", "2", None, "1", "cat", "true"]
    assert found["item"] == list("012345")
    assert info.default_loss == "zero_one"


@pytest.mark.parametrize(
    ("content", "loss"),
    [
        ("pred,truth\n1.5,2\n", "abs"),
        ("pred;truth\n1,5;2\n", "abs"),
        ("pred,truth\n1.0,2\n", "zero_one"),
        ("pred,truth\n1.5,2\nmany,2\n", "zero_one"),
        ("pred,truth,correct\n1.5,2,0\n", "zero_one"),
        ("id,loss\na,0.3\n", "loss"),
    ],
)
def test_the_default_loss_suits_the_answers(content, loss):
    assert read(content)[1].default_loss == loss


def test_a_stated_status_wins_and_clears_the_scores():
    found = columns("correct,status,abstained\n1,ok,0\n0,timeout,0\n0,,yes\n,ok,no\n")
    assert found["status"] == ["answered", "error", "abstained", "unscored"]
    assert found["correct"] == [1, None, None, None]


def test_columns_only_named_like_fields_are_not_forced_into_them():
    found = columns("pred,truth,time,status,probability\na,a,0.8,married,0.6\n")
    assert found.keys() >= {"signal:time", "tag:status", "signal:probability"}


def test_grades_need_a_meaning():
    text = "id,correct\na,Correct\nb,Half\nc,IDK\nd,\n"
    assert 'line 3, column "correct": "Half"' in refusal(text)
    assert "neither right nor wrong" in refusal("id,correct\na,0.5\n")
    found = columns(text, grade=["half=0.5", "idk=abstained", "=error"])
    assert found["correct"] == [1, 0.5, None, None]
    assert found["status"][2:] == ["abstained", "error"]
    assert columns("pred,truth\nIDK,a\n", grade="idk=abstained")["status"] == ["abstained"]


def test_a_near_miss_is_wrong_and_pointed_out():
    found, info = read("pred,truth\nDog,dog\ncat,dog\n")
    assert found["correct"] == [0, 0]
    assert info.notes[0].kind == "near_misses"
    assert "letter case" in info.notes[0]


def test_a_word_for_missing_is_reported_and_can_be_a_label():
    found, info = read("pred,truth\nNone,None\na,a\n")
    assert found["status"][0] == "abstained"
    assert "--missing" in info.notes[0]
    assert columns("pred,truth\nNone,None\n", missing="")["correct"] == [1]


@pytest.mark.parametrize("position", [0, 30])
def test_one_bad_cell_is_an_error_wherever_it_is(chunked, position):
    cells = ["0.5"] * 30
    cells.insert(position, "high")
    said = refusal(table("similarity", *cells))
    assert f'line {position + 2}, column "similarity": "high" is not a number' in said
    assert columns(table("similarity", *cells), tag="similarity")["tag:similarity"] == cells


def test_a_column_is_judged_by_all_its_cells(chunked):
    assert "line 2" in refusal(table("x", *["0.5"] * 30, before=["high"] * 20))
    assert columns(table("x", "0.5", before=[""] * 30))["signal:x"] == [None] * 30 + [0.5]
    assert "tag:x" not in columns(table("x", "y" * 200, before=["short"] * 30))
    assert "signal:x" not in columns(table("x", before=[""] * 30))


def test_a_field_that_appears_late_in_json_applies_to_every_row(chunked):
    rows = [{"id": i, "correct": 1} for i in range(20)] + [{"id": 20, "correct": 1, "pred": "a"}]
    found = columns(write("".join(json.dumps(row) + "\n" for row in rows), "run.jsonl"))
    assert found["status"] == ["abstained"] * 20 + ["answered"]


@pytest.mark.parametrize(
    ("early", "late", "numbers"),
    [
        ("1.234", "2,5", [1234, 2.5]),
        ("1.234", "2", [1.234, 2]),
        ("1,234", "2,5", [1.234, 2.5]),
        ("1,234", "2.5", [1234, 2.5]),
        ("1\u00a0234,5", "\u22123", [1234.5, -3]),
        ("n/a", "1e-3", [None, 0.001]),
    ],
)
def test_separators_take_their_meaning_from_the_whole_column(chunked, early, late, numbers):
    assert columns(table("x", late, before=[early] * 20))["signal:x"][-2:] == numbers


def test_what_stays_ambiguous_names_the_flag_that_settles_it():
    assert "--decimal" in refusal(table("x", "1,234"))
    assert columns(table("x", "1,234"), decimal=",")["signal:x"] == [1.234]
    assert "no % sign" in refusal(table("x", "85%", "90"))
    assert "--date-format" in refusal(table("date", "01/02/2024"))
    stated = columns(table("date", "01/02/2024 10:30"), date_format="%d/%m/%Y")
    assert stated["time"] == [datetime(2024, 2, 1, 10, 30)]
    assert "is infinite" in refusal(table("x", "1e999"))


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31T14:30:00Z", "2024-01-31 15:30:00+01:00", "2024/01/31 14:30"),
        *("31.01.2024 14:30", "1/31/2024 2:30 PM", "31 Jan 2024 14:30", "January 31, 2024 14:30"),
        *("Wed, 31 Jan 2024 09:30:00 -0500", "1706711400", "1706711400000", "45322.6041666667"),
    ],
)
def test_the_usual_spellings_of_a_time_agree(cell):
    assert columns(table("date", cell))["time"] == [datetime(2024, 1, 31, 14, 30)]


def test_a_late_date_settles_the_order_of_earlier_ones(chunked):
    found = columns(table("date", "13/02/2024", before=["01/02/2024"] * 20))
    assert found["time"][0] == datetime(2024, 2, 1)


def test_mapping_mistakes_are_named():
    assert "could both be the item" in refusal("id,item_id,correct\na,b,1\n")
    assert 'Did you mean "okay"' in refusal("id,okay\na,1\n", map="correct=oky")
    assert "--map prediction" in refusal("id,reply,truth\na,b,c\n")
    with pytest.raises(UsageError, match="Did you mean correct"):
        read("id,ok\na,1\n", map="corect=ok")


def test_composite_keys_cannot_collide_and_become_tags():
    found = columns("a,b,correct\nx/y,z,1\nx,y/z,1\n", map={"item": "a,b", "group": "a"})
    assert len(set(found["item"])) == 2
    assert (found["tag:a"], found["tag:b"]) == (["x/y", "x"], ["z", "y/z"])


def test_a_repeated_key_names_both_lines(chunked):
    assert 'line 32: item "r3" is already on line 5' in refusal(table("x", *"1" * 30) + "r3;1;1\n")
    assert columns("id,repeat,correct\na,0,1\na,1,0\n")["repeat"] == [0, 1]


def test_a_column_that_repeats_the_score_is_no_signal_unless_asked():
    text = "pred,truth,score,abs_error\n1,1,1,0\n1,2,0,1\n"
    assert not any(name.startswith("signal") for name in columns(text))
    found, info = read(text, map="confidence=score")
    assert found["signal:confidence"] == [1, 0]
    assert "equals" in info.notes[0]


def test_free_text_is_left_out_unless_kept():
    text = "id,correct,prompt\na,1,Hello\n"
    assert read(text)[1].columns["prompt"] == "left out (free text)"
    assert columns(text, keep_text=True)["text:prompt"] == ["Hello"]


def test_an_event_probability_gives_prediction_and_confidence():
    found = columns("probability,outcome\n0.33,0\n0.67,0\n0.5,1\n0.8,0.5\n,1\n")
    assert found["signal:confidence"] == [0.67, 0.67, 0.5, 0.8, None]
    assert found["correct"] == [1, 0, 1, None, None]
    assert found["status"][3:] == ["unscored", "abstained"]
    assert "not a probability" in refusal("probability,outcome\n67,1\n")


def test_class_probabilities_read_alike_from_columns_cells_and_npy():
    matrix = np.array([[0.25, 0.75], [0.625, 0.375]])
    np.save("p.npy", np.asfortranarray(matrix.astype(">f4")))
    np.save("y.npy", np.array([1, 1], np.uint16))
    found, info = read(Path("p.npy"), truth="y.npy")
    assert (found["correct"], found["signal:confidence"]) == ([1, 0], [0.75, 0.625])
    assert columns(matrix, truth=write("1\n1\n", "y.txt")) == found
    assert columns('label,probs\n1,"[0.25,0.75]"\n1,"[0.625,0.375]"\n') == found
    by_column, other = read("label,p_0,p_1\n1,0.25,0.75\n1,0.625,0.375\n")
    assert (by_column, other.dataset) == (found, info.dataset)
    assert "--map logits=" in refusal(matrix * 3)
    assert "none of the classes" in refusal(matrix, truth=np.array([1, 2]))
    assert "row by row" in refusal(matrix, truth=np.array([1]))
    assert columns("label,cat,dog\ndog,0.1,0.9\n", map="probabilities=cat,dog")["correct"] == [1]


def test_truth_is_joined_by_id_and_the_unmatched_are_counted(chunked):
    truth = write("ID,answer\nc,x\nb,y\nz,y\ny,y\n", "truth.csv")
    found, info = read("id,pred\na,x\nb,x\nc,x\n", truth=truth)
    assert found["correct"] == [None, 0, 1]
    assert "2 matched, 1 row with no truth, 2 truths with no row" in info.notes[0]
    assert "repeats an id" in refusal(
        "id,pred\na,x\n", truth=write("id,label\na,x\na,y\n", "t.csv")
    )
    assert "its own truth" in refusal("id,pred,label\nb,x,x\n", truth=truth)


def test_a_row_per_signal_is_gathered(chunked):
    text = "id,correct,signal,value\na,1,Conf,0.9\nb,0,Conf,\na,1,loss,3\n"
    found = columns(text)
    assert (found["signal:conf"], found["signal:loss"]) == ([0.9, None], [3, "absent"])
    assert "line 5" in refusal(text + "a,1,conf,0.1\n")
    assert "differs from line 3" in refusal(text + "b,1,loss,0.1\n")


def test_raw_material_becomes_signals(chunked):
    cells = [[]] * 9 + [[{"similarity": 0.5}, {"similarity": 1.0}]]
    frame = pl.DataFrame({"correct": [1] * 10, "references": cells})
    as_text = frame.with_columns(references=pl.Series([json.dumps(cell) for cell in cells]))
    for source in (frame, write(frame.write_ndjson(), "r.jsonl"), as_text.write_csv()):
        found = columns(source)
        assert found["signal:retrieval_reference_count"] == [0] * 9 + [2]
        assert found["signal:retrieval_similarity_mean"] == [None] * 9 + [0.75]


def test_a_name_that_looks_like_a_pattern_is_only_a_name():
    assert columns("correct,^x$,*\n1,2,3\n").keys() >= {"signal:^x$_", "signal:*_"}
