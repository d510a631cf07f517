"""Wide, sparse and long tables, which are read in pieces, give what they would as a whole."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ingest.tables_support import columns, refusal, write

import selpred.policy
from selpred.errors import InputError
from selpred.ingest import limits, spool
from selpred.ingest.formats import columnar, grid, json_records, lines, sources
from selpred.ingest.load import staging


def in_pieces(monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK", 2000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(columnar, "_ROWS", 70)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 9000)
    monkeypatch.setattr(spool, "_MANY_ROWS", 10)


def test_a_wide_table_keeps_each_cell_and_each_line_number(monkeypatch):
    values = np.random.default_rng(0).random((30, 210)).round(4)
    frame = pl.DataFrame(values).with_columns(correct=1)
    in_pieces(monkeypatch)
    monkeypatch.setattr(grid, "_LEAST_CELLS", 2000)
    found = columns(frame.write_csv())
    assert [found[f"signal:column_{n}"] for n in range(210)] == values.T.tolist()
    assert "line 32," in refusal(frame.write_csv() + "0.5," * 210 + "7\n")


def test_rare_keys_stay_apart_from_nulls_in_every_piece(monkeypatch):
    random = np.random.default_rng(0)
    values = [0.25, 3, None]
    rare = [{f"k{k}": values[(n + k) % 3] for k in random.choice(60, 2)} for n in range(200)]
    text = "".join(json.dumps({"correct": 1, "more": keys}) + "\n" for keys in rare)
    monkeypatch.setattr(json_records, "_may_be_wide", lambda block: True)
    monkeypatch.setattr(json_records, "_MOST_CELLS", 150)
    found = columns(write(text, "run.jsonl"))
    for key in {key for keys in rare for key, value in keys.items() if value is not None}:
        assert found[f"signal:more.{key}"] == [keys.get(key, "absent") for keys in rare]


def test_run_by_an_id_is_refused_before_any_run_is_staged(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 50)
    monkeypatch.delattr(staging.StagedRun, "add")
    frame = pl.DataFrame({"n": range(51), "correct": 1})
    assert "over 50 runs" in refusal(frame, run_by="n")


@pytest.fixture
def policy(store):
    run = pl.DataFrame({"id": range(800), "confidence": [0.7, 0.3] * 400, "correct": [1, 0] * 400})
    store.threshold(run, max_risk=0.1, policy="policy.json", resamples=0)
    return selpred.policy.load("policy.json")


def test_apply_gives_the_same_in_pieces(store, policy, monkeypatch):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": range(300),
            "pred": pl.Series(random.choice(["a", "b"], 300), dtype=pl.Categorical),
            "confidence": random.random(300).round(2),
        }
    )
    frame.write_csv("new.csv")
    frame.write_parquet("new.parquet")
    late = json.dumps({"id": "last", "pred": "a", "confidence": 0, "note": {"late": True}})
    write(f"{frame.write_ndjson()}\n{late}\n", "new.jsonl")
    pairs = [("csv", "csv"), ("csv", "parquet"), ("parquet", "parquet"), ("parquet", "jsonl")]
    pairs += [("jsonl", "jsonl"), ("jsonl", "csv")]

    def results():
        for source, target in pairs:
            result = store.apply(policy, f"new.{source}", output=(path := f"out.{target}"))
            written = (
                pl.read_parquet(path).rows() if target == "parquet" else Path(path).read_text()
            )
            yield result.frame.schema, result.to_dict(), written

    whole = list(results())
    assert whole[0][1]["counts"]["accepted"] == (frame["confidence"] >= 0.7).sum()
    in_pieces(monkeypatch)
    assert list(results()) == whole


def test_apply_lets_a_late_cell_decide_the_decimal_mark(store, policy, monkeypatch):
    in_pieces(monkeypatch)
    path = write("pred;confidence\n" + "a;1,250\n" * 900 + "a;0,5\n")
    assert store.apply(policy, path).counts["accepted"] == 900
    with pytest.raises(InputError, match="line 902: the signal"):
        store.apply(policy, write("pred,confidence\n" + "a,0.9\n" * 900 + "a,\n"))
    with pytest.raises(InputError, match='no column "confidence"'):
        store.apply(policy, write("pred,other\na,0.9\n"))


def test_a_plain_import_does_not_load_pandas():
    """Where it is installed, Arrow's constructors import it, which doubles the start-up time."""
    write("id,pred,label,confidence\n1,a,a,0.9\n2,a,b,0.4\n")
    code = (
        "import sys, selpred; store = selpred.open('s.duckdb'); store.ingest('run.csv'); "
        "store.ingest('run.csv', append=True); sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
