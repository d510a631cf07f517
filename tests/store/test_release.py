"""A store and an export that release ff98996 wrote: they open whole, and its jobs keep running."""

import json
import tarfile
from pathlib import Path

import pytest

import selpred
from selpred.errors import InputError

REREAD = ("indexed", "math", "noise")


@pytest.fixture
def released(store):
    with tarfile.open(Path(__file__).with_name("versions") / "ff98996.tar.xz") as archive:
        archive.extractall(filter="data")
    return store


def assert_whole(store, but=()):
    for view, rows in json.loads(Path("views.json").read_text()).items():
        columns = [name for name in rows[0] if name not in but]
        query = f"""SELECT "{'", "'.join(columns)}" FROM {view} ORDER BY ALL"""
        wanted = [{name: row[name] for name in columns} for row in rows]
        assert store.sql(query).to_dict()["rows"] == wanted, view


@pytest.mark.parametrize("source", ["store", "export"])
def test_it_opens_whole_and_its_saved_results_can_go_stale(released, source):
    store = released if source == "store" else selpred.open("other.duckdb")
    if source == "export":
        store.ingest("export")
    assert_whole(store)
    saved = store.sql("SELECT metric, estimate, stale FROM results").frame
    again = store.evaluate("answers", signal="chance", metric=list(saved["metric"]), resamples=0)
    assert dict(again.frame.select("metric", "estimate").rows()) == pytest.approx(
        dict(saved.select("metric", "estimate").rows())
    )
    assert not saved["stale"].any()
    assert store.sql("FROM reads WHERE verb = 'evaluate'").frame.height == 2
    Path("key.csv").write_text("id,truth\nq0,A\n")
    store.ingest("key.csv", kind="truth", run="answers")
    assert store.sql("SELECT stale FROM results").frame["stale"].all()


def test_its_imports_run_again_and_change_no_row(released, cli):
    warned = set()
    for command in json.loads(Path("commands.json").read_text()):
        if command.startswith("ingest"):
            result = json.loads(cli(*command.split(), "--format", "json").stdout)
            texts = [w["text"] for w in result["warnings"] if w["kind"] == "reading_changed"]
            assert all("--replace" in text for text in texts)
            warned |= {result["rows"][0]["run"]} if texts else set()
    assert_whole(released, but=("model", "git_commit", "created_at", "manifest"))
    assert warned == set(REREAD)
    assert released.sql("SELECT model FROM runs WHERE run = 'answers'").frame.item() == "small"
    assert released.ingest("export").frame["action"].unique().to_list() == ["unchanged"]


def test_its_runs_gain_the_roles_that_are_decided_on_reading(released):
    assert set(released.evaluate("binary", resamples=0).frame["signal"]) == {"event:y_prob"}


def test_another_file_under_its_runs_name_is_still_refused_and_replace_reads_anew(released):
    text = Path("math.csv").read_text()
    Path("other.csv").write_text(text.replace("\n3,3,3,", "\n3,4,3,"))
    with pytest.raises(InputError, match="other outcomes"):
        released.ingest("other.csv", run="math", dataset="math")
    loss = "SELECT default_loss FROM runs WHERE run = 'math'"
    assert released.sql(loss).frame.item() == "abs"
    assert (
        released.ingest("math.csv", dataset="math", replace=True).frame["action"][0] == "replaced"
    )
    assert released.sql(loss).frame.item() == "zero_one"


def test_rows_that_are_appended_to_its_runs_are_read_as_it_read_them(released):
    for name, row in {"noise": "3,0.30000000000000004,0.3,0.5", "indexed": "8,A,A,0.5"}.items():
        with Path(f"{name}.csv").open("a") as file:
            print(row, file=file)
        assert released.ingest(f"{name}.csv", append=True).counts["appended"] == 1
    grades = released.sql("SELECT correct FROM outcomes WHERE run = 'noise' ORDER BY item").frame
    assert grades["correct"].to_list() == [0, 0, 0]
