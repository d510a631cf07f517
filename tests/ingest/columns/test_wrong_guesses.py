"""A natural but wrong flag, or a table coded another way, works or is told; it is never misread."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from ingest.tables_support import columns, read, refusal, stored, write
from log_fixtures import inspect_log, inspect_sample, read_runs, written

from selpred.errors import InputError, UsageError
from selpred.ingest.logs.confidence import StatedConfidence

VERDICTS = "id,judge\n1,PASS\n2,FAIL\n"


def draws(numbers, values, name="sample"):
    rows = (f"{item},{n},{v},2" for item in "ab" for n, v in zip(numbers, values, strict=True))
    return "\n".join([f"id,{name},value,outcome", *rows])


@pytest.mark.parametrize(
    ("numbers", "values"),
    [
        ([1, 2, 3], [1.5, 2.5, 4]),
        ([0, 1], [7, 9]),
        ([1001, 1002, 1003], [3, 9, 5]),
        ([10, 20, 30], [1.5, 2.5, 4]),
        ([1, 2, 3], [5, 5, 8]),
    ],
)
def test_the_numbers_of_the_draws_are_not_scored_as_their_values(numbers, values):
    assert "--map draw=value" in refusal(draws(numbers, values), map="draw=sample")


def test_a_column_named_like_an_index_is_no_draw_even_with_no_other():
    content = draws([1, 2, 3], [1.5, 2.5, 4], "sample_id")
    assert "seems to number" in refusal(content, map="draw=sample_id", drop="value")


@pytest.mark.parametrize(("values", "mean"), [([3, 9, 6], 6), ([1, 1, 4], 2), ([0.5, 1, 3], 1.5)])
def test_whole_draws_beside_their_numbers_are_values(values, mean):
    found = columns(draws([1, 2, 3], values), map="draw=value")
    assert found["prediction_value"] == [mean, mean]


def test_annotators_names_are_not_taken_for_labels(store):
    store.ingest(write(VERDICTS))
    named = write("id,who,rating\n1,a,PASS\n2,b,FAIL\n", "labels.csv")
    store.ingest(named, kind="labels", map="annotator=who")
    store.ingest(write("id,c\n1,FAIL\n", "labels.csv"), kind="labels", map="annotator=c")
    found = stored(store, "SELECT annotator, label FROM labels ORDER BY 1")
    assert found == [("a", "PASS"), ("b", "FAIL"), ("c", "FAIL")]


def test_an_annotator_beside_verdicts_needs_labels(store):
    with pytest.raises(UsageError, match="no column of labels"):
        store.ingest(write("id,judge,h\n1,PASS,FAIL\n"), map="annotator=h")


def test_labels_that_no_verdict_could_equal_are_not_added(store):
    store.ingest(write(VERDICTS))
    file = write("id,label\n1,1\n2,0\n", "labels.csv")
    with pytest.raises(InputError, match="none could agree"):
        store.ingest(file, kind="labels")
    store.ingest(file, kind="labels", verdict=["1=PASS", "0=FAIL"])
    assert stored(store, "SELECT label FROM labels ORDER BY item") == [("PASS",), ("FAIL",)]


@pytest.mark.parametrize("other", [-1, 2])
def test_an_event_coded_without_0_is_refused(other):
    content = f"probability,truth\n0.9,1\n0.2,{other}\n"
    assert 'line 3, column "truth"' in refusal(content)
    assert columns(f"{content}0.1,0\n")["status"] == ["answered", "unscored", "answered"]


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("A,0\nB,1", "as a letter does from its position"),
        ("0.9,1\n0.2,0", 'read "y_pred" as probability'),
        ("A,A\nB,C", None),
        ("1.5,1\n0.2,0", None),
    ],
)
def test_predictions_of_another_kind_than_their_truths_are_pointed_out(rows, note):
    notes = read(f"y_pred,y_true\n{rows}\n")[1].notes
    assert [note in text for text in notes] == [True] * bool(note)


def test_the_row_numbers_of_write_table_shift_no_column():
    found = columns('"id"\t"confidence"\t"correct"\n"1"\t"a"\t0.9\tTRUE\n"3"\t"b"\tNA\tFALSE\n')
    assert (found["item"], found["signal:confidence"]) == (["a", "b"], [0.9, None])
    assert "row.names" in refusal("id\tconfidence\tcorrect\n1\t0.9\t1\t0\n")


def test_formex_tables_need_no_flags():
    found = columns(
        "case_id,gold_variant_id,pred_semantic_type,type_correct,headline,outcome\n"
        "a,zip,NA,FALSE,0.5,miss\nb,zip,zip,TRUE,1,hit\nc,ein,None,NA,NA,hit\n"
    )
    assert found["status"] == ["answered", "answered", "unscored"]
    assert found["signal:headline"] == [0.5, 1, None]
    assert found["tag:pred_semantic_type"] == [None, "zip", "None"]
    grid = "case_id,dimension,level,rep,type_correct\na,(clean),0,1,TRUE\na,noise,0.4,1,FALSE\n"
    assert columns(grid)["item"] == ["a/(clean)/0/1", "a/noise/0.4/1"]


def test_a_table_with_its_own_grade_is_not_taken_for_formex():
    assert columns("id,correct,type_correct\na,0,1\nb,1,1\n")["correct"] == [0, 1]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (draws([0, 1], [1.5, 2.5]), ["draw=value", "repeat=sample"], "more than one draw"),
        (draws([0, 1], [1.5, 2.5]), ["draw=value", "item=id,sample"], "more than one draw"),
        ('id,draws,outcome\na,"1,2",2\nb,"3,4",2\n', [], "more than one draw"),
        (draws([0.1, 0.9], [1, 4], "quantile"), ["draw=value"], "equally likely"),
        (draws([0.1, 0.9], [1.5, 4], "weight"), ["draw=value"], "equally likely"),
    ],
)
def test_rows_that_are_not_an_ensembles_draws_are_refused(content, flags, message):
    assert message in refusal(content, map=flags)


def test_draw_and_draws_each_do_for_the_other():
    assert columns('id,x,outcome\na,"[1,3]",2\n', map="draw=x")["loss"] == [0.5]
    assert columns("id,x,outcome\na,1,2\na,3,2\n", map="draws=x")["loss"] == [0.5]


@pytest.mark.parametrize(
    ("flag", "message"),
    [("sd=variance", "square root"), ("tag=id", "--tag id"), ("model=id", "--run-by id")],
)
def test_a_mapping_that_cannot_be_meant_names_the_remedy(flag, message):
    with pytest.raises(UsageError, match=message):
        read("id,mean,variance,outcome\na,1,4,2\n", map=flag)


def test_labels_of_unnamed_annotators_do_not_cancel_each_other_in_silence(store):
    store.ingest(write(VERDICTS))
    with pytest.raises(InputError, match=r"line 3(?s:.*)--map annotator"):
        store.ingest(write("id,who,label\n1,a,PASS\n1,b,FAIL\n"), kind="labels")
    timed = write("id,who,label,date\n1,a,PASS,2024-01-01\n1,b,FAIL,2024-01-02\n")
    assert "latest label" in " ".join(store.ingest(timed, kind="labels").assumptions)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("indexed", [False, True])
def test_each_json_of_pandas_keeps_its_ids(orient, indexed):
    frame = pd.DataFrame({"id": ["b", "a"], "confidence": [0.9, 0.2], "correct": [True, False]})
    (frame.set_index("id") if indexed else frame).to_json("run.json", orient=orient)
    found = columns(Path("run.json"))
    assert (found["item"], found["signal:confidence"]) == (["b", "a"], [0.9, 0.2])


def test_spaces_separate_cells_where_nothing_else_does():
    assert columns('"id" "correct"\n"1" "a b" TRUE\n"2" "c" FALSE\n')["item"] == ["a b", "c"]
    assert columns("id,true label,pred label\na b,c d,c d\n")["correct"] == [1]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (",confidence,correct\nq1,0.5,1\n", "--drop 'Unnamed: 0'"),
        ("id,prediction,sd,outcome\na,1.5,1,2\n", "--map mean=prediction --map sd=sd"),
        ("id,pred,label,prob_0,prob_1\na,1,1,0.2,0.8\n", "as probabilities"),
        ("id,pred,label,error\na,x,x,\nb,,x,timeout\n", "so failed"),
    ],
)
def test_a_column_that_could_have_said_more_is_pointed_out(content, note):
    assert note in " ".join(read(content)[1].notes)


def test_several_files_do_not_start_runs_beside_the_one_appended_to(store):
    a, b = (write(f"id,correct\n{name},1\n", f"{name}.csv") for name in "ab")
    store.ingest(a, run="live")
    with pytest.raises(UsageError, match="Pass --concat"):
        store.ingest(a, b, run="live", append=True)


def test_a_logs_fields_go_by_the_same_names_as_a_tables():
    log = written(Path("log.json"), inspect_log([inspect_sample(1, "C", metadata={"user": 7})]))
    assert read(log, map="Group_ID=user")[0]["group"] == ["7"]
    with pytest.raises(UsageError, match="does not apply"):
        read_runs(log, map="id=user")


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ([": 0.9", ": 0.8", ": 1", ": 95"], [0.9, 0.8, 1, 0.95]),
        ([": 9", ": 8", ": 95"], [9, 8, 95]),
        ([": 90", ": 80", " of 2024"], [0.9, 0.8, None]),
        ([": 80-90%", " (0-100): 70", ": ~75%"], [None, 0.7, 0.75]),
    ],
)
def test_one_stray_confidence_does_not_change_the_scale_of_the_others(stated, expected):
    reader = StatedConfidence(None)
    found = [reader.find(f"Confidence{text}") for text in stated]
    frame = pl.DataFrame(found, {"share": pl.Float64, "bare": pl.Float64}, orient="row")
    signal, _ = reader.on_one_scale(pl.col("share"), pl.col("bare"))
    assert frame.select(signal).to_series().to_list() == expected
