"""What is recorded of a run beside its rows survives an append, a copy and an export."""

import polars as pl
import pytest

import selpred
from selpred.errors import SelpredError
from selpred.ingest.load import loading
from selpred.ingest.load.staging import StagedRun
from selpred.ingest.records import READING_RULES, Batch, RunInfo
from selpred.ingest.spool import Spool
from selpred.notes import Note
from selpred.store import access, catalog, readings
from selpred.store.records import pairs
from selpred.store.transfer import copying


def load(store, name, fields, *, append=False, **about):
    info = RunInfo("made.csv", "csv", **about)
    frame = pl.DataFrame(fields).with_columns(status=pl.lit("answered"), place=1, correct=1.0)
    spool = Spool()
    run = StagedRun(info, spool)
    run.add(Batch(info, frame))
    run.name, run.dataset = name, "default"
    spool.finish()
    with access.writing(store.path) as connection:
        mode = loading.Mode(append=append)
        loading.load_runs(connection, [run], mode, given={"run": name}, large=False)


def reading(connection, name):
    run_id = catalog.find_run(connection, name).run_id
    return readings.of_runs(connection, [run_id])[run_id]


def test_a_reading_survives_an_append_a_copy_and_an_export(store, tmp_path):
    doubt, later = Note("placeholder", "-1 again."), Note("mixed_scale", "80 and 0.8.")
    load(store, "a", {"item": ["x"]}, notes=["Plain.", doubt], measures={"cost"}, extra={"k": [1]})
    load(store, "a", {"item": ["y"]}, append=True, notes=[Note("placeholder", "Twice."), later])
    wanted = readings.RunReading(READING_RULES, {"run": "a"}, (doubt, later), ("cost",), {"k": [1]})
    store.export(tmp_path / "out")
    other = selpred.open(tmp_path / "other.duckdb")
    other.ingest(tmp_path / "out")
    with access.reading(other.path) as connection, access.throwaway() as copy:
        copying.copy_runs(connection, copy, catalog.all_runs(connection))
        assert reading(copy, "a") == wanted
        assert [note.kind for note in reading(copy, "a").warnings] == ["placeholder", "mixed_scale"]


def test_reading_the_same_rows_without_a_doubt_settles_it(store):
    load(store, "a", {"item": ["x"]}, notes=[Note("placeholder", "-1 again.")])
    load(store, "a", {"item": ["x"]})
    with access.reading(store.path) as connection:
        assert reading(connection, "a").warnings == ()


def test_only_the_same_questions_pair(store):
    load(store, "a", {"item": ["1", "2"], "question": ["p", "q"], "truth": ["A", "B"]})
    load(store, "b", {"item": ["1", "2"], "question": ["p", "r"], "truth": ["C", None]})
    load(store, "c", {"item": ["1", "2"], "question": ["p", None]})
    assert store.sql("FROM paired('a', 'c')").frame.height == 2
    for selected in ("*", "count(*)"):
        with pytest.raises(SelpredError, match='item "2" is another question'):
            store.sql(f"SELECT {selected} FROM paired('a', 'b')")
    with access.reading(store.path) as connection:
        a, b, c = catalog.all_runs(connection)
        assert pairs.disagreements(connection, a, b) == (1, "2", 1, "1")
        assert pairs.disagreements(connection, a, c) == (0, None, 0, None)


def test_quantiles_are_stored_and_compared(store):
    row = {"item": ["x"], "quantile_levels": [[0.25, 0.75]], "wis": [0.5]}
    load(store, "q", row | {"quantiles": [[1.0, 2.0]]}, default_loss="wis")
    assert store.sql("SELECT quantiles, wis FROM forecasts").frame.rows() == [([1.0, 2.0], 0.5)]
    with pytest.raises(SelpredError, match="with other forecasts"):
        load(store, "q", row | {"quantiles": [[1.0, 3.0]]}, default_loss="wis")
