import shlex
import shutil
from pathlib import Path

import pytest
from samples import answers

import selpred

STORE, PAGE = "selpred-demo.duckdb", "selpred-demo.html"


def test_the_demo_leads_with_the_comparison_and_ignores_the_users_store(demo_run):
    folder, printed = demo_run
    assert "candidate is better than baseline on aurc, augrc." in printed
    assert "it is worse in topic=law" in printed
    assert max(map(len, printed.splitlines())) <= 80
    assert not list(folder.glob("mine.*"))


def test_the_runs_that_the_manual_rests_on_are_plain(demo):
    runs = demo.runs().frame
    plain = runs.filter(dataset="demo")["run", "signals", "splits"].rows()
    signals = ["agreement", "brevity", "confidence"]
    assert plain == [("baseline", signals, []), ("candidate", signals, [])]
    assert runs["dataset"].str.starts_with("demo").all()


def test_what_it_suggests_works(cli, demo_run, monkeypatch):
    folder, printed = demo_run
    shutil.copy(folder / STORE, STORE)
    answers().write_csv("predictions.csv")
    export, *commands = [
        line for line in printed.split("Try next:")[1].split("\n") if line[:2] == "  "
    ]
    monkeypatch.setenv(*export.split()[1].split("="))
    assert len(commands) > 5
    for command in commands:
        cli(*shlex.split(command)[1:])


def test_a_second_run_gives_the_same_page_and_spares_the_users_runs_and_files(cli, demo_run):
    folder, _ = demo_run
    shutil.copy(folder / STORE, STORE)
    store = selpred.open(STORE)
    store.ingest(answers(), run="mine")
    before = store.runs().frame
    Path(PAGE).write_text("my notes")
    Path("selpred-demo-2.html").write_bytes((folder / PAGE).read_bytes() + b"from an older demo")
    assert "selpred-demo-2.html" in cli("demo").stdout
    assert Path(PAGE).read_text() == "my notes"
    assert Path("selpred-demo-2.html").read_bytes() == (folder / PAGE).read_bytes()
    assert store.runs().frame.equals(before)


@pytest.mark.parametrize(("run", "dataset"), [("mine", "default"), ("baseline", "demo")])
def test_a_users_store_of_the_same_name_is_refused_untouched(cli, run, dataset):
    answers().write_csv("mine.csv")
    selpred.open(STORE).ingest("mine.csv", run=run, dataset=dataset)
    before = Path(STORE).read_bytes()
    assert "runs of your own" in cli("demo", code=1).stderr
    assert Path(STORE).read_bytes() == before
