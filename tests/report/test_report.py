import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pages import HOSTILE, Page

import selpred
from selpred.stats.paired import holm

SIZE = 600
QUICK = {"resamples": 1000}


def model(skill, *, seed=0, size=SIZE, **columns):
    """Answers to fixed questions, with a confidence that knows `skill` of their difficulty."""
    questions, own = np.random.default_rng(0), np.random.default_rng([1, seed])
    ease = questions.normal(1, 2, size)
    return pl.DataFrame(
        {
            "id": [f"q{number}" for number in range(size)],
            "topic": np.array(["art", "law", "math"])[np.arange(size) % 3],
            "correct": ease + questions.logistic(size=size) > 0,
            "confidence": (1 / (1 + np.exp(-skill * ease - own.normal(0, 1, size)))).round(3),
        }
    ).with_columns(**columns)


def stored(store, **tables):
    for name, table in tables.items():
        store.ingest(table, run=name)
    return store


def said(result):
    return " ".join(result.conclusions)


def left_out(result):
    return "\n".join(note for note in result.assumptions if note.startswith("Left out"))


def standings(result):
    return dict(result.frame["run", "standing"].rows())


def reproduce(cli, page):
    """Run each command of a page, split into words by a real shell, and give their rows."""
    rows = []
    for command in page.within("commands", "code"):
        printed = subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True)
        name, verb, *words = printed.stdout.decode().split("\0")[:-1]
        assert [name, verb, *words] == shlex.split(command)
        rows += json.loads(cli(verb, "--format", "json", *words).stdout)["rows"]
    return rows


def test_a_clear_winner_is_named_with_its_signal(store):
    strong = model(2).rename({"confidence": "margin"}).with_columns(noise=model(0)["confidence"])
    result = stored(store, weak=model(0.2), strong=strong).report("*", **QUICK)
    assert result.conclusions[0] == "Prefer strong, with margin as its signal."
    assert standings(result) == {"strong": "best", "weak": "behind"}
    alone = store.evaluate("strong@margin", **QUICK).frame.select("metric", "estimate", "n")
    assert result.frame.filter(run="strong").select(alone.columns).equals(alone)


def test_runs_that_differ_by_chance_get_no_winner(store):
    result = stored(store, a=model(1), b=model(1, seed=1), c=model(0)).report("*", **QUICK)
    assert result.conclusions[0].startswith("No clear winner")
    assert standings(result) == {"a": "may be best", "b": "may be best", "c": "behind"}
    assert store.report("a", "c", resamples=0).conclusions[0].startswith("No winner can be named")


@pytest.mark.simulation
@pytest.mark.parametrize("runs", [2, 5, 30])
def test_the_best_of_near_equals_is_ruled_out_in_at_most_5_percent_of_trials(runs):
    """The rule of the ranking, on normal estimates: the leader against each other, then Holm."""
    from scipy.special import ndtr

    random, trials, ruled_out = np.random.default_rng(runs), 4000, 0
    errors = random.uniform(0.5, 1.5, runs)
    for estimates in random.normal(0, errors, (trials, runs)):
        # Run 0 is the best, by a margin too small to see.
        if leader := int(estimates.argmin()):
            others = np.delete(np.arange(runs), leader)
            z = (estimates[others] - estimates[leader]) / np.hypot(errors[others], errors[leader])
            ruled_out += holm(2 * ndtr(-z))[0] <= 0.05
    assert 0 < ruled_out / trials <= 0.05


def test_a_run_does_not_lead_by_skipping_the_hard_items(store):
    wrong = ~pl.col("correct") & (pl.int_range(SIZE) % 10 > 0)
    stored(store, honest=model(2), picky=model(0).filter(~wrong))
    alone = store.evaluate("honest", "picky", metric="augrc", resamples=0).frame["estimate"]
    assert alone[1] < alone[0]
    result = store.report("*", **QUICK)
    assert result.conclusions[0].startswith("Prefer honest")
    assert "rows that both have" in said(result)


def test_a_run_does_not_lead_by_abstaining(store):
    stored(store, bold=model(1), shy=model(0.3, abstained=pl.int_range(SIZE) % 5 < 3))
    alone = store.evaluate("bold", "shy", metric="augrc", resamples=0).frame["estimate"]
    assert alone[1] < alone[0]
    result = store.report("*", **QUICK)
    assert result.conclusions[0].startswith("Prefer bold")
    assert "Both areas stop at 40% coverage" in said(result)


def test_it_says_where_the_leader_fails_and_who_beats_it_there(store):
    on_law = pl.col("topic") == "law"
    broken = model(3, size=1500).with_columns(
        pl.when(on_law).then(model(0, size=1500)["confidence"]).otherwise("confidence").alias("c")
    )
    stored(store, new=broken.drop("confidence"), old=model(0.3, size=1500))
    findings = said(store.report("new@c", "old", **QUICK))
    assert "Its c is of little or no use on topic=law" in findings
    assert "On topic=law it is beaten by old." in findings
    assert "topic=art" not in findings.split("Refusing")[0]


def test_useless_signals_and_tags_are_left_out_with_their_reasons(store):
    row, confidence = pl.int_range(SIZE), pl.col("confidence")
    table = model(
        1,
        token_prob=pl.when(pl.col("topic") != "law").then(confidence),
        parsed=pl.when(row > 2).then(confidence / 2),
        offset=0.7,
        points=pl.col("correct") * 10.0,
        key=pl.format("k{}", row),
        suite=pl.lit("v1"),
        mark=pl.when("correct").then(pl.lit("good")).otherwise(pl.lit("bad")),
    )
    store.ingest(table, run="a", tag=["key", "mark"])
    result = store.report("a", output="report.html", **QUICK)
    for reason in (
        "Signal token_prob: null on 33% of the answers",
        "Signal offset: constant",
        "Signal points: the grade in another form",
        "Tag key: under 10 rows to a value",
        "Tag suite: only one value",
        "Tag mark: the grade itself",
        "Drift: it needs a time",
    ):
        assert reason in left_out(result)
        assert reason in Page("report.html").says("left-out")
    assert "parsed is null on 3 answered rows, ranked last" in Page("report.html").says(
        "assumptions"
    )
    assert "Signal token" not in left_out(store.report("a", signal="token_prob", resamples=0))


def test_only_runs_of_the_same_items_are_set_against_each_other(store):
    store.ingest(model(1), run="elsewhere", dataset="other")
    stored(
        store,
        a=model(2),
        b=model(0),
        unrelated=model(1, id=pl.format("x{}", "id")),
        failed=model(1, status=pl.lit("error"), correct=pl.lit(None, pl.Boolean)),
        plain=model(1).drop("confidence"),
    )
    result = store.report("*", **QUICK)
    ranked = {run: standing for run, standing in standings(result).items() if standing}
    assert ranked == {"a": "best", "b": "behind", "plain": "behind"}
    assert set(standings(result)) == {"a", "b", "plain", "unrelated", "elsewhere"}
    assert "Ranking of failed: no answer is scored" in left_out(result)


def test_runs_without_signals_are_ranked_by_risk(store):
    plain = model(0).drop("confidence")
    worse = plain.with_columns(pl.col("correct") & (pl.int_range(SIZE) % 4 > 0))
    result = stored(store, a=worse, b=plain).report("*", output="report.html", **QUICK)
    assert result.conclusions[0] == "Prefer b."
    assert "b is right on 62% of its answers, against 45% for a" in said(result)


def test_a_loss_that_is_no_error_rate_is_not_called_one(store):
    table = model(1, loss=pl.when("correct").then(2.0).otherwise(30.0)).drop("correct")
    result = stored(store, a=table).report("a", output="report.html", **QUICK)
    assert result.conclusions[0].startswith("a has a mean loss")
    assert "wrong" not in said(result)
    assert "--max-risk" in left_out(result)


def test_names_stay_text_and_the_commands_reproduce_the_leaderboard(cli):
    store = selpred.open("my store.duckdb")
    topics = dict(zip(["art", "law", "math"], HOSTILE, strict=False))
    for skill, name in enumerate(HOSTILE):
        store.ingest(model(skill, size=150, topic=pl.col("topic").replace(topics)), run=name)
    options = {"where": "item <> 'q1'", "seed": 3, "max_risk": 0.3, "title": HOSTILE[0]}
    result = store.report("*", output="report.html", **options, **QUICK)
    page = Page("report.html")
    assert not {"script", "img"} & {tag for tag, _ in page.elements}
    assert page.says("title") == page.says("h1") == HOSTILE[0]
    assert set(HOSTILE) <= set(page.within("table"))
    assert set(HOSTILE) <= set(page.within("svg"))
    rows = [row | {"note": None} for row in reproduce(cli, page)]
    shown = result.frame.drop("dataset", "standing").with_columns(note=None)
    assert all(row in rows for row in shown.to_dicts())


def test_a_report_on_files_leaves_no_store_and_its_commands_import_them(cli, tmp_path):
    for folder, skill in (("old", 0), ("new", 2)):
        Path(folder).mkdir()
        model(skill).rename({"correct": "ok"}).write_csv(f"{folder}/run.csv")
    words = ("report", "old/run.csv", "new/run.csv", "--map", "correct=ok", "--resamples", 500)
    assert "Prefer new/run.csv" in cli(*words, "-o", "report.html").stdout
    assert not (tmp_path / "selpred.duckdb").exists()
    assert {"old/run.csv", "new/run.csv"} == {r["run"] for r in reproduce(cli, Page("report.html"))}


def test_equal_data_gives_an_equal_page_whatever_the_row_order(store):
    pages = []
    for threads in (1, 2):
        store.ingest(model(1).sample(fraction=1, shuffle=True, seed=threads), run="a", replace=True)
        store.report("a", output="report.html", threads=threads, **QUICK)
        pages.append(Path("report.html").read_bytes())
    assert pages[0] == pages[1]


def test_reads_of_test_rows_are_logged_and_a_split_holds_for_every_section(store):
    stored(store, a=model(1)).split("a")
    result = store.report("a", split="test", resamples=0)
    assert "report" in store.sql("SELECT verb FROM reads").frame["verb"]
    assert result.frame["n"].max() == result.counts["rows"] < SIZE
    assert "Threshold: threshold takes no --split" in left_out(result)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("-o report.pdf", 2, ".html"),
        ("-o nowhere/report.html", 1, "does not exist"),
        ("--signal confidense", 1, 'Did you mean "confidence"'),
        ("--by topik", 1, 'Did you mean "topic"'),
        ("--where topik=1", 1, "topik"),
        ("--max-risk 0", 2, "--max-risk"),
    ],
)
def test_a_mistake_is_an_error_and_not_an_empty_report(cli, store, words, code, message):
    stored(store, a=model(1, size=30))
    assert message in cli("report", "a", *words.split(), code=code).stderr


def test_the_result_prints_its_findings_and_writes_its_rows(cli, store):
    result = stored(store, a=model(1, size=60)).report("a", resamples=0, output="rows.parquet")
    assert pl.read_parquet("rows.parquet").equals(result.frame)
    assert repr(result).startswith("a is right on")
    assert result._repr_html_().startswith('<iframe sandbox srcdoc="&lt;!DOCTYPE html')
    document = json.loads(cli("report", "a", "--resamples", 0, "--format", "json").stdout)
    assert document == result.to_dict()


def test_the_demos_page_is_whole_and_needs_nothing_else(demo_run):
    path = demo_run[0] / "selpred-demo.html"
    page = Page(path)
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))
    targets = re.findall(r'(?:href="|src="|url\()([^")]*)', path.read_text(encoding="utf-8"))
    assert set(targets) - {f"#{name}" for name in ids} == {"data:,"}
    assert "script" not in {tag for tag, _ in page.elements}
    assert page.within("h2")[0] == "Findings"
    assert page.within("h2")[-3:] == ["Counts", "Assumptions", "Commands that reproduce this"]
    for planted in (
        "little or no use on topic=law",
        "topic=billing: overconfidence",
        "Prefer forecast-gaussian",
        "outcomes on region=coast",
        "would pass about",
    ):
        assert planted in page.says("findings")


def test_the_commands_of_every_kind_of_section_run(cli, demo_run, monkeypatch):
    monkeypatch.chdir(demo_run[0])
    page = Page("selpred-demo.html")
    verbs = {command.split()[1] for command in page.within("commands", "code")}
    assert verbs >= {
        "evaluate",
        "compare",
        "curve",
        "ablate",
        "slices",
        "threshold",
        "drift",
        "judge",
    }
    assert reproduce(cli, page)


def test_two_commands_say_which_llm_to_prefer_and_where_it_fails(cli, shared):
    data = shared / "data/llm-confidence/llm-confidence-correct.csv.gz"
    cli("ingest", data, "--run-by", "llm", "--map", "item=qset,question_id")
    cli("report", "*", "-o", "report.html")
    findings = Page("report.html").says("findings")
    assert "Prefer o3-2025-04-16, with stated_confidence as its signal." in findings
    assert "On qset=halu_eval_qa, 11 runs are right and wrong on exactly the same" in findings
    assert "halu" not in findings.partition("Where it fails")[2].partition("Refusing")[0]
    assert "question_id" not in findings
