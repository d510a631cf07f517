"""Bundles of arrays, tables divided by spaces, and records keyed by id."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ingest.tables_support import columns, read, refusal, write

PROBS = np.array([[0.8, 0.1, 0.1], [0.1, 0.7, 0.2], [0.2, 0.2, 0.6], [0.5, 0.3, 0.2]])
LABELS = np.array([0, 1, 2, 1])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_bundle_has_a_column_per_array(save):
    save(
        "run.npz",
        probs=np.asfortranarray(PROBS, "float32"),
        y_true=LABELS[:, None].astype(">i2"),
        id=np.array([b"a", b"b", b"c", b"d"]),
        classes=np.array(["x", "y", "z"]),
        images=np.zeros((4, 2, 2)),
        args=np.array({"pickled": True}),
        model="resnet",
    )
    found, info = read(Path("run.npz"))
    assert (found["item"], found["correct"]) == (list("abcd"), [1, 1, 1, 0])
    assert found["signal:confidence"] == [0.8, 0.7, 0.6, 0.5]
    assert info.manifest["model"] == "resnet"
    assert "left out args" in str(info.notes) and "left out classes, images" in str(info.notes)


def test_a_bundle_of_two_splits_or_a_damaged_one_is_refused():
    np.savez("run.npz", probs=PROBS, label=LABELS, val_label=np.arange(9))
    assert "val_label (9,)" in refusal(Path("run.npz"))
    assert "cut off" in refusal(Path("run.npz").read_bytes()[:300])


FRAME = pd.DataFrame({"correct": [1, 0, 1], "score_a": [0.9, 0.45, 0.8]})


@pytest.mark.parametrize(
    "text",
    [
        "correct score_a\n1 0.9\n0 0.45\n1 0.8\n",
        "correct score_a\n1 0,9\n0 0,45\n1 0,8\n",
        "  correct   score_a  \n  1   0.9 \n  0   0.45\n  1   0.8\n",
        "# correct score_a\n1.0e+00 9.0e-01\n0.0e+00 4.5e-01\n1.0e+00 8.0e-01\n",
        '"correct" "score_a"\n"1" 1 0.9\n"2" 0 0.45\n"3" 1 0.8\n',
        FRAME.to_string(),
        FRAME.to_string(index=False),
    ],
)
def test_spaces_divide_a_table(text):
    found = columns(text)
    assert (found["correct"], found["signal:score_a"]) == ([1, 0, 1], [0.9, 0.45, 0.8])


@pytest.mark.parametrize("header", ["", "true label\n"])
def test_spaces_do_not_divide_a_column_of_labels(header):
    write(f"{header}class 1\nclass 2\nclass 1\n", "truth.txt")
    found = columns("pred\nclass 1\nclass 1\nclass 1\n", truth="truth.txt")
    assert found["correct"] == [1, 0, 1]


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_a_matrix_with_no_header_loses_no_row(delimiter):
    np.savetxt("run.txt", PROBS, delimiter=delimiter)
    found = columns(Path("run.txt"), truth=LABELS, map="probabilities=column_*")
    assert found["correct"] == [1, 1, 1, 0]


RECORDS = {
    "q1": {"probs": [0.8, 0.2], "label": 0, "messages": [{"role": "user"}]},
    "q2": {"probs": [0.6, 0.4], "label": 1, "messages": []},
}


@pytest.mark.parametrize("more", [[], [{"role": "user"}]])
@pytest.mark.parametrize("wrap", [lambda r: r, lambda r: {"acc": 0.5, "out": {"results": r}}])
def test_records_keyed_by_id_keep_their_lists(wrap, more):
    records = {**RECORDS, "q2": {**RECORDS["q2"], "messages": more}}
    found = columns(write(json.dumps(wrap(records)), "run.json"))
    assert (found["item"], found["correct"]) == (["q1", "q2"], [1, 0])


def test_records_by_id_in_two_places_need_the_flag():
    path = write(json.dumps({"gpt-3.5": RECORDS, "other": RECORDS}), "run.json")
    assert "--records gpt-3.5" in refusal(path)
    assert columns(path, records="gpt-3.5")["correct"] == [1, 0]


def test_bare_values_inside_a_summary_are_refused_with_flags_that_work():
    summary = {"acc": 50.0, "shots": ["7"], "args": {"options": ["A"]}, "results": {"1": 0, "2": 1}}
    path = write(json.dumps(summary), "run.json")
    assert "--records results --map correct=value" in refusal(path)
    found = columns(path, records="results", map="correct=value")
    assert (found["item"], found["correct"]) == (["1", "2"], [0, 1])


@pytest.mark.parametrize("save", [FRAME.to_csv, FRAME.to_parquet, FRAME.to_excel])
def test_standard_input_is_never_opened_again_by_name(cli, monkeypatch, save):
    save(data := io.BytesIO())
    monkeypatch.delattr(tempfile, "NamedTemporaryFile")
    shown = cli("ingest", "-", "--format", "json", input=data.getvalue()).stdout
    assert json.loads(shown)["counts"]["rows"] == 3
