import json
import shutil

import duckdb
import polars as pl
import pyarrow.dataset
import pytest
from phq8_fixtures import write_artifact
from samples import answers

import selpred
from selpred.store import migrations, surface
from selpred.store.transfer import exporting

ODD_NAME = "007/a=b 'c'"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The folder of a store with something of everything."""
    folder = tmp_path_factory.mktemp("full")
    store = selpred.open(folder / "selpred.duckdb")
    table = answers(1, abstain=0.2).with_columns(prompt=pl.lit("A long prompt. " * 30))
    store.ingest(table, run="a", keep_text=True)
    store.ingest(answers(2).with_columns(loss=pl.col("noise") * 2), run=ODD_NAME)
    write_artifact(folder / "phq.json", participants=4, failed=[301])
    store.ingest(folder / "phq.json")
    forecasts = {"id": ["x", "y"], "draws": [[1.0, 2.0, 4.0], [0.0, 3.0]], "outcome": [2.5, 9.0]}
    store.ingest(pl.DataFrame(forecasts), run="weather", dataset="weather")
    store.ingest(
        pl.DataFrame({"id": ["p", "q"], "judge": ["PASS", "FAIL"]}), run="judged", dataset="essays"
    )
    store.ingest(labels("p", "PASS"), kind="labels", run="judged")
    store.derive("blend", "confidence + noise")
    store.tag("a", "topic=hard", where="topic = 'law'")
    store.split("a")
    store.evaluate("a", resamples=20, save=True)
    store.curve("a", resamples=0)
    store.ingest(pl.DataFrame({"id": ["y"], "truth": [4.0]}), kind="truth", run="weather")
    store.set("a", {"model": "small"})
    return folder


@pytest.fixture
def full(original, store, tmp_path):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return store


@pytest.fixture
def other(tmp_path):
    return selpred.open(tmp_path / "other.duckdb")


def labels(item, label):
    return pl.DataFrame({"id": [item], "annotator": ["synthetic"], "label": [label]})


def views(store):
    """The rows of each public view, as text, fetched in one call."""
    logged = {"reads": "WHERE verb NOT IN ('sql', 'export')"}
    columns = (
        f"(SELECT list(r::VARCHAR ORDER BY r::VARCHAR) FROM {view} r {logged.get(view, '')}) {view}"
        for view in surface.public_views()
    )
    return store.sql(f"SELECT {', '.join(columns)}").frame.row(0, named=True)


def test_an_export_comes_back_without_loss_and_only_once(full, other, cli):
    cli("export", "backup")
    other.ingest("backup")
    assert all(views(full).values())
    assert views(other) == views(full)
    assert (
        other.evaluate("a", signal="blend", by="topic").to_dict()
        == full.evaluate("a", signal="blend", by="topic").to_dict()
    )
    before = views(other)
    assert set(other.ingest("backup").frame["action"]) == {"unchanged"}
    assert views(other) == before
    other.ingest(answers(3), run="later")
    assert "blend" in other.runs("later").frame["signals"][0]


@pytest.mark.parametrize("lot_rows", [1, 37, 250, 10**6])
def test_other_programs_read_it_directly(full, monkeypatch, lot_rows):
    monkeypatch.setattr(exporting, "_LOT_ROWS", lot_rows)
    full.export("out")
    columns = ["run", "item", "group_id", "split", "status", "correct", "loss"]
    expected = full.sql("FROM outcomes").frame.select(columns).sort("run", "item")
    with duckdb.connect() as client:
        by_duckdb = pl.DataFrame(client.sql("FROM 'out/outcomes/*/*.parquet'"))
    by_arrow = pl.DataFrame(pyarrow.dataset.dataset("out/outcomes", partitioning="hive").to_table())
    for frame in (pl.read_parquet("out/outcomes"), by_duckdb, by_arrow):
        assert frame.select(columns).sort("run", "item").equals(expected)
    assert pl.read_parquet("out/signals").height == full.sql("FROM signals").frame.height
    assert "hard" in pl.read_parquet("out/tags")["value"]


def test_a_place_that_cannot_be_written_is_named(full, cli):
    assert "backup could not be written" in cli("export", "phq.json/backup", code=1).stderr


def test_chosen_runs_take_nothing_of_the_others(full, other):
    full.export("some", "phq/*")
    other.ingest("some")
    assert other.runs().frame["run"].to_list() == ["phq/few_shot", "phq/zero_shot"]
    assert other.sql("FROM results").frame.is_empty()
    assert other.sql("SELECT name FROM _selpred.datasets").frame.rows() == [("phq8-paper",)]
    assert pl.read_parquet("some/labels").is_empty()
    assert full.sql("SELECT runs FROM reads WHERE verb = 'export'").frame.rows() == [
        (["phq/few_shot", "phq/zero_shot"],)
    ]


def test_two_stores_merge_and_share_groups_definitions_and_labels(full, other):
    other.ingest(answers(1, groups=5), run="own", dataset="elsewhere")
    other.ingest(answers(4).drop("group"), run="b")
    other.ingest(
        pl.DataFrame({"id": ["q", "p"], "judge": ["FAIL", "PASS"]}), run="judged", dataset="essays"
    )
    other.ingest(labels("q", "PASS"), kind="labels", run="judged")
    other.derive("half", "noise / 2")
    full.export("theirs")
    other.ingest("theirs")
    assert other.runs("b").frame.select("n_groups", "signals").row(0) == (
        40,
        ["blend", "confidence", "half", "noise"],
    )
    assert (
        other.compare("a", "b", signal="half", resamples=0).counts["comparisons"][0]["pairs"] == 120
    )
    agreement = other.sql("SELECT item, correct FROM outcomes WHERE run = 'judged' ORDER BY 1")
    assert agreement.frame.rows() == [("p", 1), ("q", 0)]


@pytest.mark.parametrize(
    ("clash", "message", "replaceable"),
    [
        (lambda store: store.ingest(answers(9), run="a"), 'run named "a"', True),
        (lambda store: store.derive("blend", "noise"), 'signal "blend"', True),
        (lambda store: store.tag("b", "topic=easy"), "would change", True),
        (lambda store: store.split("b", to="train"), "locked", False),
    ],
)
def test_a_clash_changes_nothing_unless_replace_settles_it(
    full, other, clash, message, replaceable
):
    full.export("theirs")
    other.ingest(answers(4), run="b")
    clash(other)
    before = views(other)
    with pytest.raises(selpred.InputError, match=message):
        other.ingest("theirs", replace=not replaceable)
    assert views(other) == before
    if replaceable:
        other.ingest("theirs", replace=True)
        query = "FROM signals JOIN tags USING (run, item, repeat) "
        query += "WHERE run = 'a' AND tags.value = 'hard' ORDER BY ALL"
        assert other.sql(query).frame.equals(full.sql(query).frame)


def test_a_dry_run_creates_no_store(full, other):
    full.export("backup")
    assert other.ingest("backup", dry_run=True).frame.height == 6
    assert not other.path.exists()


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: next(folder.glob("signals/*/*")).unlink(), "is missing"),
        (lambda folder: next(folder.glob("outcomes/*/*")).write_bytes(b"PAR1"), "has changed"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "damaged"),
        (lambda folder: edit_manifest(folder, files={}), "damaged"),
        (lambda folder: edit_manifest(folder, store_version=999), "newer release"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(store, other, tmp_path, spoil, message):
    store.ingest(answers(), run="a")
    store.export("backup")
    spoil(tmp_path / "backup")
    with pytest.raises(selpred.InputError, match=message):
        other.ingest("backup")
    assert not other.path.exists()


def test_an_export_of_an_earlier_release_is_migrated(store, other, monkeypatch):
    store.ingest(answers(), run="a")
    store.export("backup")
    known = migrations.shipped()
    later = migrations.Migration(
        len(known) + 1, "later", "UPDATE _selpred.tag_values SET value = upper(value)"
    )
    monkeypatch.setattr(migrations, "shipped", lambda: (*known, later))
    other.ingest("backup")
    assert other.sql("SELECT min(value) FROM tags").frame.item() == "ART"


def test_export_overwrites_only_an_export_and_only_when_asked(store, tmp_path):
    store.ingest(answers(), run="a")
    store.export("out")
    with pytest.raises(selpred.SelpredError, match="--replace"):
        store.export("out")
    store.export("out", replace=True)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    for folder in ("out", ".", "selpred.duckdb"):
        with pytest.raises(selpred.SelpredError, match="no export wrote"):
            store.export(folder, replace=True)
    assert (tmp_path / "out" / "notes.txt").exists()


def test_a_merge_never_loses_labels_or_passes_them_to_other_answers(store, other):
    def judged(target, items, output):
        table = pl.DataFrame({"id": items, "judge": "PASS", "input": items, "output": output})
        target.ingest(table, run="judged", replace=True)

    judged(store, ["p", "q"], "One answer.")
    store.ingest(labels("q", "FAIL"), kind="labels", run="judged")
    for items, output, message in (
        ("pq", "Another.", "another text"),
        ("p", "One answer.", "1 human label"),
    ):
        judged(other, list(items), output)
        other.export("theirs", replace=True)
        with pytest.raises(selpred.InputError, match=message):
            store.ingest("theirs", replace=True)
    assert store.delete("judged").conclusions == ["Deleted 1 run and 1 label."]
