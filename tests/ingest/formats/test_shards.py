import json
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from ingest.tables_support import columns, read, refusal, write

from selpred.errors import SelpredError

ART = "id,correct,confidence\n0,1,.9\n1,0,.6\n"
LAW = "id,correct,confidence\n0,1,.8\n1,1,.7\n2,0,.9\n"


def files(**texts):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(text, name)
    return list(texts)


def items(store, run):
    sql = f"SELECT item FROM outcomes WHERE run = '{run}' ORDER BY item"
    return store.sql(sql).frame["item"].to_list()


def test_ids_that_restart_are_keyed_by_their_file(store):
    files(**{"subjects/art.csv": ART, "subjects/law.csv": LAW})
    result = store.ingest("subjects", concat=True)
    assert items(store, "subjects") == ["art/0", "art/1", "law/0", "law/1", "law/2"]
    assert any("--map item=file,id" in note for note in result.assumptions)
    assert store.evaluate("subjects", metric="accuracy", resamples=0).frame["estimate"][0] == 0.6
    files(**{"subjects/math.csv": ART})
    store.ingest("subjects/math.csv", run="subjects", append=True, concat=True, map="item=file,id")
    assert items(store, "subjects")[-2:] == ["math/0", "math/1"]


def test_shards_with_ids_of_their_own_keep_them_whatever_their_format(store):
    names = files(
        **{"preds-001.csv": "ID,Correct\na,1\n", "preds-002.jsonl": '{"id": "b", "correct": 0}'}
    )
    store.ingest(*names, concat=True)
    assert items(store, "preds") == ["a", "b"]


def test_a_few_shared_ids_are_a_mistake_and_both_places_are_named():
    files(**{"s/a.csv": LAW, "s/b.csv": "id,correct,confidence\n3,1,.1\n4,1,.1\n2,0,.9\n"})
    message = refusal(Path("s"), concat=True).replace("\\", "/")
    assert 's/b.csv, line 4: item "2" is already in s/a.csv, line 4' in message


def test_a_shard_without_the_prediction_is_not_taken_for_abstentions():
    files(**{"s/a.csv": "id,pred,label\n1,a,a\n", "s/b.csv": "id,label\n2,a\n"})
    assert 'b.csv has no column "pred"' in refusal(Path("s"), concat=True)


def test_names_give_runs_and_tags_and_the_runs_pair(store):
    for run in ("gpt_4", "llama"):
        files(**{f"out/art_{run}-0613.txt": ART, f"out/law_{run}-0613.txt": LAW})
    files(**{"out/README.md": "notes"})
    result = store.ingest("out", name_pattern="{bench}_{run}-*.txt")
    assert result.frame.select("run", "rows").rows() == [("gpt_4", 5), ("llama", 5)]
    assert items(store, "gpt_4") == items(store, "llama")
    assert items(store, "llama")[0] == "art/0"
    by_bench = store.evaluate("llama", by="bench", metric="accuracy", resamples=0).frame
    assert by_bench["estimate"].to_list() == pytest.approx([0.6, 0.5, 2 / 3])


def test_the_key_of_a_file_leaves_out_its_runs_name(store):
    names = files(**{f"{run}_{n}.csv": ART for run in ("a", "b") for n in (1, 2)})
    store.ingest(*names, name_pattern="{run}_*.csv", run="exp")
    assert items(store, "exp/a") == items(store, "exp/b") == ["1/0", "1/1", "2/0", "2/1"]


def test_a_field_in_a_name_is_that_field():
    files(**{"s/dev_1.csv": ART, "s/dev_2.csv": ART})
    found = columns(Path("s"), concat=True, name_pattern="{split}_{repeat}.csv")
    assert (found["item"], found["repeat"]) == (["0", "1", "0", "1"], [1, 1, 2, 2])
    assert set(found["split"]) == {"dev"}


def test_a_file_that_the_pattern_misses_is_refused(store):
    with pytest.raises(SelpredError, match=r"does not match art\.csv"):
        store.ingest(*files(**{"art.csv": ART}), name_pattern="{run}-*.csv")


FRAME = pd.DataFrame(
    {"id": list("abcd"), "split": ["dev", "dev", "test", "test"], "correct": [1, 0, 1, 1]}
).assign(topic=["a/b c", "a/b c", None, "law"])
PARTITIONERS = {
    "pandas": lambda: FRAME.to_parquet("out", partition_cols=["split", "topic"]),
    "polars": lambda: pl.from_pandas(FRAME).write_parquet("out", partition_by=["split", "topic"]),
    "duckdb": lambda: duckdb.from_df(FRAME).to_parquet("out", partition_by=["split", "topic"]),
    "csv": lambda: duckdb.from_df(FRAME).to_csv("out", partition_by=["split", "topic"]),
}


@pytest.mark.parametrize("writer", PARTITIONERS)
def test_a_partitioned_folder_is_one_run_with_its_keys_as_columns(writer):
    PARTITIONERS[writer]()
    found, expected = (pl.DataFrame(columns(t)).sort("item") for t in (Path("out"), FRAME))
    assert found.select(expected.columns).equals(expected)


def test_dasks_parts_are_one_run_in_their_order_and_its_index_is_no_signal():
    Path("out").mkdir()
    for part in range(12):
        frame = pd.DataFrame({"correct": [1, 0], "confidence": [part, part]})
        frame.index = pd.Index([0, 1], name="__null_dask_index__")
        frame.to_parquet(f"out/part.{part}.parquet", index=True)
    found, info = read(Path("out"))
    assert found["signal:confidence"][::2] == list(range(12))
    assert info.items_are_rows
    assert [name for name in found if ":" in name] == ["signal:confidence"]


def test_other_folders_still_give_a_run_per_file(store):
    files(**{"out/lr=1/art.csv": ART, "out/lr=1/law.csv": LAW})
    assert store.ingest("out").frame["run"].to_list() == ["art", "law"]


def test_parts_of_a_log_make_one_run(store):
    def result(number):
        case = {"vars": {"q": number}, "assert": [{"type": "equals"}]}
        return {"promptIdx": 0, "success": number > 0, "score": int(number > 0), "testCase": case}

    names = files(**{f"night_{n}.jsonl": json.dumps(result(n)) + "\n" for n in range(3)})
    assert store.ingest(*names, concat=True).frame.select("run", "rows").rows() == [("night", 3)]


def test_meta_goes_into_the_manifest_and_wins_over_the_file(store):
    path = write('{"model": "old", "rows": [{"id": 1, "correct": 1}]}', "run.json")
    store.ingest(path, meta={"model": "new", "created_at": date(2026, 1, 2), "shots": 5})
    sql = "SELECT model, created_at::DATE, manifest->>'shots' FROM runs"
    assert store.sql(sql).frame.rows() == [("new", date(2026, 1, 2), "5")]
    with pytest.raises(SelpredError, match="metadata x"):
        store.ingest(path, meta={"x": float("nan")})
