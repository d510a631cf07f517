"""A program written against a release keeps working: each recorded fact must still hold.

Never edit a record. Each new release adds its own, as surface.py describes.
"""

import shutil
from pathlib import Path

import pytest
from release import surface

RECORDS = sorted(Path(__file__).parent.glob("*.txt"))
# A required argument that has become optional breaks no call.
RELAXED = {
    "python selpred.Store.sql requires (self, query)": "python selpred.Store.sql requires (self)",
    "command selpred sql takes [(1, True)]": "command selpred sql takes [(1, False)]",
}


def lost(kind, facts):
    """The released facts of one kind that no longer hold."""
    lines = (line for record in RECORDS for line in record.read_text().splitlines())
    released = [line for line in lines if line.startswith(f"{kind} ")]
    assert released
    facts = set(facts)
    return sorted(fact for fact in set(released) - facts if RELAXED.get(fact) not in facts)


@pytest.fixture
def demo_store(demo, tmp_path):
    shutil.copy(demo / surface.STORE, tmp_path)


def test_python_names_and_signatures_are_kept():
    assert lost("python", surface.python()) == []


def test_commands_and_flags_are_kept():
    assert lost("command", surface.commands()) == []


def test_reading_flags_are_still_keywords(store):
    lines = (line for record in RECORDS for line in record.read_text().splitlines())
    flags = {line.split()[3] for line in lines if line.startswith("command selpred ingest --")}
    keywords = {flag[2:].replace("-", "_") for flag in flags} - {"db", "format", "kind"}
    Path("run.csv").write_text("id,correct\na,1\n")
    assert store.ingest("run.csv", **dict.fromkeys(keywords)).counts["rows"] == 1


def test_views_and_macros_keep_their_columns(demo_store):
    assert lost("sql", surface.sql()) == []


def test_json_keys_are_kept(demo_store):
    assert lost("json", surface.documents()) == []


def test_a_changed_signature_is_noticed(monkeypatch):
    monkeypatch.setattr("selpred.Store.migrate", lambda self, force: None)
    assert lost("python", surface.python()) == ["python selpred.Store.migrate requires (self)"]
