import csv
import io
import json

import polars as pl
import pyarrow.parquet as parquet
import pytest
from samples import answers, printed

import selpred

NASTY = [
    "=cmd|' /C calc'!A0",
    "<script>alert(1)</script>",
    "[bold]x[/bold]\x1b[2J",
    "a|b *c* $d$",
    "'); DROP VIEW runs; --",
]


@pytest.fixture
def runs(store):
    store.ingest(answers(1, abstain=0.1), run="a")
    store.ingest(answers(2), run="b")
    return store


@pytest.fixture
def nasty(store):
    table = answers(groups=10).with_columns(topic=pl.Series(NASTY * 6))
    store.ingest(table, run=NASTY[1], tag="topic")
    return ["evaluate", NASTY[1], "--by", "topic", "--metric", "risk", "--resamples", 0]


def test_json_has_the_five_keys_and_parquet_carries_the_same(runs, cli):
    document = printed(
        cli("compare", "a", "b", "--resamples", 100, "--format", "json", "-o", "r.parquet")
    )
    assert list(document) == ["rows", "counts", "assumptions", "provenance", "warnings"]
    assert document["provenance"]["seed"] == 42
    assert pl.read_parquet("r.parquet").to_dicts() == document.pop("rows")
    assert json.loads(parquet.read_metadata("r.parquet").metadata[b"selpred"]) == document


def test_files_hold_what_is_printed_at_full_precision(runs, cli, tmp_path):
    for format, name in (("csv", "r.csv"), ("json", "r.json"), ("markdown", "r.md")):
        outcome = cli("evaluate", "a", "--resamples", 100, "--format", format, "-o", name)
        assert (tmp_path / name).read_bytes() == outcome.stdout_bytes
    assert pl.read_csv("r.csv")["estimate"].equals(
        runs.evaluate("a", resamples=0).frame["estimate"]
    )


def test_data_goes_to_stdout_and_notes_to_stderr(runs, cli):
    outcome = cli("evaluate", "a", "--resamples", 100)
    assert "augrc" in outcome.stdout
    assert "abstained" in outcome.stderr
    assert "note:" not in outcome.stdout


def test_an_output_never_replaces_a_store_or_an_input(store, cli, tmp_path):
    answers().write_csv("a.csv")
    selpred.open("other.json").ingest("a.csv")
    before = {name: (tmp_path / name).read_bytes() for name in ("a.csv", "other.json")}
    for name in before:
        assert "not be overwritten" in cli("evaluate", "a.csv", "-o", f"./{name}", code=1).stderr
        assert (tmp_path / name).read_bytes() == before[name]
    assert ".parquet" in cli("evaluate", "a.csv", "-o", "r.xlsx", code=2).stderr
    assert "does not exist" in cli("evaluate", "a.csv", "-o", "nowhere/r.csv", code=1).stderr


def test_users_text_is_exact_in_json_and_parquet(nasty, cli):
    document = printed(cli(*nasty, "--format", "json", "-o", "r.parquet"))
    assert {row["cohort_value"] for row in document["rows"]} == {None, *NASTY}
    assert set(pl.read_parquet("r.parquet")["cohort_value"]) == {None, *NASTY}


def test_users_text_is_no_formula_in_csv_but_numbers_stay_numbers(nasty, cli):
    rows = list(csv.DictReader(io.StringIO(cli(*nasty, "--format", "csv").stdout)))
    assert f"'{NASTY[0]}" in {row["cohort_value"] for row in rows}
    query = """SELECT '-1' AS "=a", -0.5 AS b, '@x' AS c, ' +1+1' AS d"""
    assert cli("sql", query, "--format", "csv").stdout == "'=a,b,c,d\n-1,-0.5,'@x,' +1+1\n"


def test_users_text_is_no_markup_in_the_terminal_markdown_or_a_notebook(nasty, cli, store):
    shown = cli(*nasty).stdout
    assert "[bold]x[/bold]\\x1b[2J" in shown
    assert "\x1b" not in cli("evaluate", NASTY[2], code=1).output
    markdown = cli(*nasty, "--format", "markdown").stdout
    assert "<script>" not in markdown
    assert r"a\|b \*c\* \$d\$" in markdown
    assert "<script>" not in store.evaluate(NASTY[1], by="topic")._repr_html_()


@pytest.mark.parametrize("verb", ["evaluate", "compare", "curve", "ablate", "runs"])
def test_tables_fit_80_columns_and_cut_no_number(store, cli, monkeypatch, verb):
    monkeypatch.setenv("COLUMNS", "80")
    names = [f"an-organisation/a-model-with-a-long-name-{size}B-instruct" for size in (8, 70, 405)]
    for seed, name in enumerate(names):
        store.ingest(
            answers(seed, abstain=0.1).with_columns(pl.col("topic") + " and a long subject"),
            run=name,
        )
    arms = {"runs": [], "ablate": names[:1]}.get(verb, names)
    for flags in ([], ["--by", "topic"], ["--signal", "all"]) if arms else [[]]:
        outcome = cli(verb, *arms, *flags, *(["--resamples", 200] if arms else []))
        assert max(map(len, outcome.output.splitlines())) <= 80
        assert "…" not in outcome.output
        assert outcome.stdout.count("[") == outcome.stdout.count("]")
