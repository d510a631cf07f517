"""Frames and Arrow files, as pandas, polars and DuckDB write them."""

import gzip
import io
import uuid
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest.tables_support import columns, read, refusal, write

from selpred.errors import SelpredError
from selpred.notes import kind_of

PANDAS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "feather": lambda frame, path: pa.feather.write_feather(frame, path),
    "json": lambda frame, path: frame.to_json(path, orient="split", date_format="iso"),
    "table.json": lambda frame, path: frame.to_json(path, orient="table"),
}


def saved(frame, form, name="run"):
    if form == "frame":
        return frame
    import pyarrow.feather  # noqa: F401

    PANDAS[form](frame, path := Path(f"{name}.{form}"))
    return path


FORMS = ["frame", "csv", "parquet", "feather"]


@pytest.mark.parametrize("form", [*FORMS, "table.json"])
def test_a_named_index_is_the_id_even_as_a_range(form):
    frame = pd.DataFrame({"correct": [1, 0, 1]}, index=pd.RangeIndex(101, 104, name="id"))
    assert columns(saved(frame, form))["item"] == ["101", "102", "103"]


@pytest.mark.parametrize("form", ["frame", *PANDAS])
@pytest.mark.parametrize(
    ("index", "items"),
    [([7, 3, 5], "735"), (list("xyz"), "xyz"), ([0, 1, 2], None), ([1, 2, 3], None)],
)
def test_a_nameless_index_is_the_id_unless_it_counts_the_rows(form, index, items):
    found, info = read(saved(pd.DataFrame({"correct": [1, 0, 1]}, index=index), form))
    assert (found["item"], info.items_are_rows) == (list(items or "012"), items is None)


def test_an_index_that_repeats_or_has_another_part_is_no_id():
    frame = pd.DataFrame({"correct": [1, 0, 1, 1], "model": list("aabb")}, index=[5, 6, 5, 6])
    assert read(frame)[1].items_are_rows
    assert read(frame.head(2), drop="__index_level_0__")[1].items_are_rows
    days = pd.date_range("2024-01-01", periods=4, name="date")
    assert columns(frame.set_axis(days))["time"][0] == datetime(2024, 1, 1)


def test_a_range_that_no_longer_fits_its_file_is_ignored():
    frame = pd.DataFrame({"correct": [1, 0, 1]}, index=pd.RangeIndex(101, 104, name="id"))
    pq.write_table(pa.Table.from_pandas(frame).slice(1), "run.parquet")
    assert read(Path("run.parquet"))[1].items_are_rows


@pytest.mark.parametrize("truth_form", FORMS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("index", [list("abcd"), range(4)])
def test_sorted_predictions_meet_their_truths_by_index(form, truth_form, index):
    truth = pd.DataFrame({"y": [0, 1, 2, 1]}, index=index)
    run = pd.DataFrame({"pred": [0, 1, 2, 0], "confidence": [0.8, 0.7, 0.6, 0.9]}, index=index)
    given = saved(run.sort_values("confidence"), form)
    assert columns(given, truth=saved(truth, truth_form, "truth"))["correct"] == [1, 1, 1, 0]


def test_fresh_predictions_meet_a_test_split_row_by_row():
    truth = saved(pd.DataFrame({"y": [1, 0, 1]}, index=[40, 2, 17]), "csv", "truth")
    found, info = read(saved(pd.DataFrame({"pred": [1, 0, 0]}), "csv"), truth=truth)
    assert found["correct"] == [1, 1, 0]
    assert not any(map(kind_of, info.notes))


def test_reordered_truths_beside_counted_rows_warn_and_each_flag_settles_it():
    truth = saved(pd.DataFrame({"y": [1, 0, 2]}, index=[1, 0, 2]), "parquet", "truth")
    run = saved(pd.DataFrame({"pred": [0, 1, 2]}), "csv")
    (warning,) = (note for note in read(run, truth=truth)[1].notes if kind_of(note))
    assert "--drop __index_level_0__" in warning and "--map 'item=Unnamed: 0'" in warning
    for flags, correct in [
        ({"drop": "__index_level_0__"}, [0, 0, 1]),
        ({"map": "item=Unnamed: 0"}, [1, 1, 1]),
    ]:
        found, info = read(run, truth=truth, **flags)
        assert found["correct"] == correct
        assert not any(map(kind_of, info.notes))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_narrow_float_is_the_decimal_that_it_prints_as(dtype):
    values = np.array([0.7, 0.3], dtype)
    frame = pd.DataFrame({"correct": [1, 0], "confidence": values})
    for form in FORMS:
        assert columns(saved(frame, form))["signal:confidence"] == [0.7, 0.3]
    matrix = np.array([[0.7, 0.3]], dtype)
    assert columns(matrix, truth=np.array([0]))["signal:confidence"] == [0.7]


@pytest.mark.parametrize("form", FORMS)
def test_periods_bins_and_offset_zones_read_as_their_csv_does(form):
    frame = pd.DataFrame(
        {
            "correct": [1, 0],
            "month": pd.PeriodIndex(["2024-01", None], freq="M"),
            "quarter": pd.period_range("1969Q4", periods=2, freq="Q"),
            "bin": pd.cut([0.1, 0.7], [0, 0.5, 1]),
            "time": pd.to_datetime(["2024-01-01T05:30+05:30"] * 2),
        }
    )
    if form == "parquet":
        frame["bin"] = pd.arrays.IntervalArray(frame["bin"])
    found = columns(saved(frame, form), tag="month,quarter,bin")
    assert found["tag:month"] == ["2024-01", None]
    assert found["tag:quarter"] == ["1969Q4", "1970Q1"]
    assert found["tag:bin"] == ["(0.0, 0.5]", "(0.5, 1.0]"]
    assert found["time"] == [datetime(2024, 1, 1)] * 2


def test_rare_arrow_types_are_read_or_left_out_with_a_note(capfd):
    numbers = pa.array([1, 2])
    table = pa.table(
        {
            "label": [0, 0],
            "probs": pa.FixedShapeTensorArray.from_numpy_ndarray(np.float32([[0.7, 0.3], [0, 1]])),
            "about": pa.array(['{"a": 1}', None], pa.json_()),
            "hard": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0], pa.int8())),
            "pairs": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
            "span": pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
            "either": pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [numbers]),
            "week": pa.array(pd.Series(pd.period_range("2024", periods=2, freq="W"))),
        }
    )
    with pa.ipc.new_file("run.arrow", table.schema) as writer:
        writer.write_table(table)
    pq.write_table(table.drop(["span", "either"]), "run.parquet")
    for given in (
        table,
        Path("run.arrow"),
        Path("run.parquet"),
        pl.DataFrame(table.select(range(4))),
    ):
        found, info = read(given)
        assert (found["signal:confidence"], found["tag:hard"]) == ([0.7, 1], ["true", "false"])
        assert isinstance(given, pl.DataFrame) or any('left out "week"' in n for n in info.notes)
    assert not capfd.readouterr().err


def test_uuids_and_decimals_keep_their_usual_text():
    ids, big = [uuid.UUID(int=1), uuid.UUID(int=2**127)], 2**53
    frame = pd.DataFrame(
        {
            "id": ids,
            "pred": [Decimal("1.000000000"), Decimal(big + 1)],
            "label": [Decimal(1), Decimal(big)],
            "confidence": [Decimal("0.70"), Decimal("100")],
        }
    )
    rows = ", ".join(
        f"('{i}'::UUID, {p}::DECIMAL(38, 9), {t}::DECIMAL(38, 9), {c})"
        for i, p, t, c in frame.values
    )
    query = duckdb.sql(f"FROM (VALUES {rows}) AS t(id, pred, label, confidence)")
    query.to_parquet("run.parquet")
    for given in (frame, Path("run.parquet")):
        found = columns(given)
        assert found["item"] == list(map(str, ids))
        assert (found["prediction"], found["correct"]) == (["1", str(big + 1)], [1, 0])
        assert found["signal:confidence"] == [0.7, 100]


def stream(**named):
    table, sink = pa.table(named), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_every_stream_of_an_arrow_file_is_read():
    first = stream(id=["a"], correct=[1])
    assert columns(first + stream(id=["b"], correct=[0]))["item"] == ["a", "b"]
    assert "different columns" in refusal(first + stream(other=[1]))
    assert "cut off or damaged" in refusal(first + first[:50])


def test_times_after_a_date_keep_their_time_of_day():
    frame = pd.DataFrame({"correct": [1, 0], "time": [date(2024, 1, 1), datetime(2024, 1, 2, 9)]})
    assert columns(frame)["time"] == [datetime(2024, 1, 1), datetime(2024, 1, 2, 9)]


@pytest.mark.parametrize(
    ("pattern", "cell"),
    [
        ("%d/%m/%Y", "01/02/2024"),
        ("%d/%m/%Y", "1/2/2024"),
        ("%d/%m/%Y", "01/02/24"),
        ("%d/%m/%y", "01/02/69"),
        ("%Y-%m-%d %H:%M:%S.%f", "2024-02-01 09:30:00.75"),
        ("%Y-%m-%d %H:%M:%S.%f", "2024-02-01 09:30:00.000075"),
        ("%Y-%m-%d %H:%M %Z", "2024-02-01 09:30 UTC"),
        ("%Y-%m-%d %H:%M %Z", "2024-02-01 09:30 PST"),
        ("%Y%m%d%H", "2024020109"),
        ("%b %Y", "Feb 2024"),
        ("%Y-%j %I %p", "2024-032 9 pm"),
    ],
)
def test_a_date_format_means_what_it_does_to_strptime(pattern, cell):
    text = f"correct,time\n1,{cell}\n"
    try:
        expected = datetime.strptime(cell, pattern)
    except ValueError:
        assert "--date-format" in refusal(text, date_format=pattern, map="time=time")
    else:
        assert columns(text, date_format=pattern, map="time=time")["time"] == [expected]


@pytest.mark.parametrize("pattern", ["%d/%m", "%Y-%Q", "%Y %Y"])
def test_an_unusable_date_format_is_refused(pattern):
    with pytest.raises(SelpredError, match="can't be used"):
        columns("correct,date\n1,01/02\n", date_format=pattern)


def test_a_policy_takes_float32_as_its_decimal_and_apply_keeps_types_and_index(store):
    import selpred.policy

    run = pl.DataFrame({"id": range(800), "confidence": [0.7, 0.3] * 400, "correct": [1, 0] * 400})
    store.threshold(run, max_risk=0.1, policy="policy.json")
    policy = selpred.policy.load("policy.json")
    assert policy.decide({"confidence": np.float32(0.7)}).accepted
    frame = pd.DataFrame(
        {"pred": ["a", "b"], "confidence": np.float32([0.7, 0.3])},
        index=pd.RangeIndex(101, 103, name="id"),
    )
    packed = write(gzip.compress(frame.to_parquet()), "new.parquet.gz")
    for given in (frame, packed):
        decided = store.apply(policy, given).frame
        assert decided.select("id", "pred").rows() == [(101, "a"), (102, None)]
        assert decided["confidence"].dtype == pl.Float32


def random_table(random):
    """Columns of varied types, and the rows that they stand for."""
    size = int(random.integers(3, 30))
    ids = random.permutation(1000)[:size] + 2
    ids = [ids, [f"q{n}é" for n in ids], [str(uuid.UUID(int=int(n))) for n in ids]][
        random.integers(3)
    ]
    classes = [np.array([0, 1, 2]), np.array(["cat", "dog", "é"]), np.array([True, False, True])][
        random.integers(3)
    ]
    pred, label = classes[random.integers(3, size=(2, size))]
    confidence = random.integers(1, 100, size) / 100
    seconds = random.integers(10**9, 2 * 10**9, size)
    frame = pd.DataFrame(
        {
            "pred": pd.Series(pred).astype(random.choice(["category", "object"])),
            "label": pd.Series(label).convert_dtypes(),
            "confidence": pd.Series(confidence).astype(
                random.choice(["float64", "float32", "Float32", "float64[pyarrow]"])
            ),
            "time": pd.to_datetime(seconds, unit="s", utc=True).tz_convert(
                random.choice(["UTC", "+05:30", "America/New_York"])
            ),
            "topic": pd.Categorical(random.choice(["law", "art", None], size)),
        }
    )
    expected = {
        "item": list(map(str, ids)),
        "correct": (pred == label).astype(float).tolist(),
        "signal:confidence": confidence.tolist(),
        "time": seconds.astype("datetime64[s]").tolist(),
        "tag:topic": [None if pd.isna(topic) else topic for topic in frame["topic"]],
    }
    return frame.set_axis(pd.Index(ids, name=random.choice(["id", None]))), expected


@pytest.mark.parametrize("seed", range(8))
def test_one_table_gives_the_same_items_and_figures_in_every_form(store, seed):
    frame, expected = random_table(np.random.default_rng(seed))
    flat = frame.rename_axis("id").reset_index()
    in_utc = flat.assign(
        time=flat["time"].dt.tz_convert("UTC"), pred=np.array(flat["pred"].tolist())
    )
    polars = pl.from_pandas(in_utc)
    # pandas' JSON has a float32's digits up to this precision.
    flat.to_json(
        "pandas.jsonl", orient="records", lines=True, date_format="iso", double_precision=6
    )
    writers = {
        "polars.csv": polars.write_csv,
        "polars.json": polars.write_json,
        "polars.jsonl": polars.write_ndjson,
        "polars.parquet": polars.write_parquet,
        "polars.feather": polars.write_ipc,
        "polars.arrows": polars.write_ipc_stream,
    }
    for name, save in writers.items():
        save(name)
    forms = [
        *(saved(frame, form) for form in FORMS),
        polars,
        *map(Path, [*writers, "pandas.jsonl"]),
    ]
    for given in forms:
        found = columns(given)
        assert {name: found[name] for name in expected} == expected, given
    asked = {"metric": ["accuracy", "aurc", "ece"], "resamples": 0, "signal": "confidence"}
    figures = store.evaluate(*forms, **asked).frame.group_by("metric").agg("estimate")
    assert all(len(row) == len(forms) and len(set(row)) == 1 for row in figures["estimate"])
