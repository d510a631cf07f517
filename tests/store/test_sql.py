import re
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import answers, estimates, row

import selpred
from selpred.errors import UsageError

PUBLIC = "NOT internal AND schema_name = 'main'"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    store = selpred.open(tmp_path_factory.mktemp("runs") / "selpred.duckdb")
    store.ingest(answers(1, abstain=0.2), run="a")
    store.ingest(answers(2, abstain=0.1, decimals=1), run="b")
    return store.path


@pytest.fixture
def runs(original, store):
    shutil.copy(original, store.path)
    return store


@pytest.mark.parametrize("run", ["a", "b"])
@pytest.mark.parametrize(
    "signal",
    [
        "confidence",
        "raw:noise",
        "secondary:noise+confidence:product",
        "secondary:noise+noise:average",
        "mixed",
    ],
)
def test_sql_and_python_agree(runs, run, signal):
    runs.derive("mixed", "0.5 * confidence + 0.5 * noise")
    python = estimates(runs.evaluate(run, signal=signal, resamples=0))
    arguments = f"('{run}', '{signal}')"
    summary = runs.sql(f"FROM selective_summary{arguments}").frame.row(0, named=True)
    assert summary == pytest.approx(
        {name: python[name] for name in ("coverage", "aurc", "augrc")}, abs=1e-12
    )
    points = runs.sql(f"FROM risk_coverage{arguments}").frame
    expected = runs.curve(run, signal=signal, resamples=0).frame.select(points.columns)
    assert points.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-12)
    ece = runs.sql(f"SELECT sum(share * abs(accuracy - confidence)) FROM reliability{arguments}")
    assert ece.frame.item() == pytest.approx(python["ece"], abs=1e-12)


@pytest.mark.parametrize("key", ["topic", "truth"])
def test_cohort_summary_agrees_with_evaluate(runs, key):
    python = runs.evaluate("b", by=key, metric=["coverage", "accuracy", "risk"], resamples=0)
    cohorts = runs.sql(f"FROM cohort_summary('b', '{key}')").frame.to_dicts()
    assert len(cohorts) >= 3
    for cohort in cohorts:
        expected = estimates(python, cohort_value=cohort["cohort_value"])
        assert {name: cohort[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_paired_agrees_with_compare(runs):
    query = "SELECT count(*), avg(candidate_loss) - avg(baseline_loss) FROM paired('a', 'b')"
    difference = row(runs.compare("a", "b", metric="risk", resamples=0))["estimate"]
    assert runs.sql(query).frame.row(0) == pytest.approx((120, difference))


@pytest.mark.parametrize("alias", ["r", "o"])
def test_a_macro_does_not_capture_its_callers_names(runs, alias):
    caller = f"(SELECT run AS name, 'noise' AS value, 'topic' AS key FROM runs) AS {alias}"
    for macro, last, literal in (
        ("selective_summary", "value", "noise"),
        ("reliability", "value", "noise"),
        ("cohort_summary", "key", "topic"),
        ("paired", "name", "b"),
    ):
        expected = runs.sql(f"FROM {macro}('b', '{literal}') ORDER BY ALL").frame
        call = f"{macro}({alias}.name, {last}) AS m"
        found = runs.sql(f"SELECT m.* FROM {caller}, {call} WHERE name = 'b' ORDER BY ALL").frame
        assert_frame_equal(found, expected)


def test_a_macro_can_run_over_every_run(runs):
    found = runs.sql(
        "SELECT r.run, s.augrc FROM runs r, selective_summary(r.run, 'noise') s ORDER BY 1"
    )
    expected = runs.evaluate("*", signal="noise", metric="augrc", resamples=0).frame
    assert found.frame["augrc"].to_list() == pytest.approx(expected["estimate"].to_list())


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM selective_summary('typo', 'confidence')", 'no run "typo"'),
        ("FROM risk_coverage('typo', 'confidence')", 'no run "typo"'),
        ("FROM reliability('typo', 'confidence')", 'no run "typo"'),
        ("FROM cohort_summary('typo', 'topic')", 'no run "typo"'),
        ("FROM paired('a', 'typo')", 'no run "typo"'),
        ("FROM selective_summary('a', 'typo')", 'signal "typo" is absent'),
        ("SELECT count(*) FROM risk_coverage('a', 'llm')", 'signal "llm" is absent'),
        ("FROM risk_coverage('odd', 'holes')", "absent or null"),
        ("FROM reliability('odd', 'percent')", "not within"),
        ("FROM cohort_summary('a', 'typo')", 'no tag "typo"'),
        ("FROM paired('a', 'odd')", "different datasets"),
    ],
)
def test_a_macro_fails_rather_than_give_an_empty_or_wrong_answer(runs, query, message):
    odd = {"id": ["x", "y"], "correct": [1, 0], "holes": [0.5, None], "percent": [90, 40]}
    runs.ingest(pl.DataFrame(odd), run="odd", dataset="other")
    with pytest.raises(selpred.SelpredError, match=message):
        runs.sql(query)


def test_the_surface_works_in_a_plain_client_beside_tables_of_the_same_names(runs):
    expected = runs.sql("FROM selective_summary('b', 'confidence')").frame.row(0)
    with duckdb.connect(runs.path, read_only=True) as client:
        views = dict(
            client.execute(
                f"SELECT view_name, comment FROM duckdb_views() WHERE {PUBLIC}"
            ).fetchall()
        )
        assert {"runs", "outcomes", "signals", "tags", "results", "reads"} <= views.keys()
        assert all(views.values())
        for view in views:
            client.execute(f"FROM {view}").fetchall()
        client.execute(
            "CREATE TEMP TABLE runs AS SELECT 1 AS x; CREATE TEMP TABLE outcomes AS SELECT 1 AS x"
        )
        found = client.execute(
            "WITH found AS (SELECT 1) "
            "FROM selective_summary(run_name := 'b', signal_name := 'confidence')"
        )
        assert found.fetchall()[0] == pytest.approx(expected)


def test_the_example_in_every_comment_runs(store):
    store.ingest(answers(1), run="baseline")
    store.ingest(answers(2), run="candidate")
    comments = store.sql(
        f"SELECT comment FROM duckdb_views() WHERE {PUBLIC} AND NOT temporary UNION ALL "
        f"SELECT comment FROM duckdb_functions() WHERE {PUBLIC}"
    ).frame["comment"]
    assert len(comments) >= 12
    for comment in comments:
        assert store.sql(re.search(r"Example: (.*);", comment)[1]).frame.width > 0


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM _selpred.runs",
        "DROP VIEW runs",
        "COPY (SELECT 1) TO 'selpred.duckdb'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'selpred.duckdb'",
        "SELECT 1; COPY (SELECT 1) TO 'selpred.duckdb'",
        "FROM query($$COPY (SELECT 1) TO 'selpred.duckdb'$$)",
        "ATTACH 'other.duckdb'",
        "SET enable_external_access = true",
        "FROM read_text('notes.txt')",
        "",
    ],
)
def test_sql_changes_nothing_and_reads_only_data_files(runs, tmp_path, query):
    (tmp_path / "notes.txt").write_text("private")
    before = runs.path.read_bytes()
    with pytest.raises(selpred.SelpredError):
        runs.sql(query)
    assert runs.path.read_bytes() == before
    assert not (tmp_path / "other.duckdb").exists()


def test_sql_reads_an_export_that_it_names_and_will_not_overwrite_it(runs):
    runs.evaluate("a", "b", metric="augrc", resamples=0, output="scores.parquet")
    assert runs.sql("SELECT count(*) FROM 'scores.parquet' JOIN runs USING (run)").frame.item() == 2
    assert runs.sql("SELECT count(*) FROM read_parquet('*.parquet')").frame.item() == 2
    with pytest.raises(selpred.SelpredError, match="will not be overwritten"):
        runs.sql("FROM 'scores.parquet'", output="scores.parquet")


def test_pivot_explain_and_every_kind_of_value_reach_every_format(runs, cli):
    assert runs.sql("PIVOT outcomes ON run USING avg(correct) GROUP BY status").frame.columns == [
        "status",
        "a",
        "b",
    ]
    assert runs.sql("EXPLAIN FROM runs").frame.height
    query = (
        "SELECT sum(1) AS n, 1 AS n, 0.5 AS d, 'nan'::DOUBLE AS x, -1 / 0 AS y, "
        "[1, 2] AS l, {'k': 'v'} AS s, "
        "INTERVAL 2 DAY AS i, DATE '2024-01-02' AS day, "
        "TIMESTAMPTZ '2024-01-02 03:04:05+00' AS t, "
        "'a'::BLOB AS b, MAP {'a': 1} AS m, NULL AS z, union_value(u := 1) AS u, uuid() AS id"
    )
    (found,) = runs.sql(query).to_dict()["rows"]
    assert [found[key] for key in ("n", "n_1", "d", "x", "y", "l", "day")] == [
        1,
        1,
        0.5,
        None,
        "-Infinity",
        [1, 2],
        "2024-01-02",
    ]
    for extension in ("parquet", "csv", "json", "md"):
        cli("sql", query, "-o", f"all.{extension}")


def test_a_saved_result_is_kept_once_at_full_precision(runs):
    result = runs.compare("a", "b", resamples=200, save=True)
    runs.compare("a", "b", resamples=200, save=True)
    saved = runs.sql("FROM results ORDER BY row_index").frame
    assert saved.select(result.frame.columns).equals(result.frame)
    assert set(saved["verb"]) == {"compare"}
    runs.sql("SELECT 'text' AS estimate, 7 AS other", save=True)
    assert (
        runs.sql("SELECT content ->> 'other' FROM results WHERE verb = 'sql'").frame.item() == "7"
    )


def test_parameters_are_bound_and_a_query_may_come_from_a_file(store, cli):
    store.ingest(pl.DataFrame({"id": ["007", "7"], "correct": [1, 0]}), run="it's")
    query = "-- Mine.\nSELECT item, $share * 100 AS percent FROM outcomes\n"
    query += "WHERE run = $run AND item = $id LIMIT $n;\n"
    given = [f"--param={pair}" for pair in ("share=0.25", "id=007", "n=5")]
    for encoding in ("utf-8-sig", "utf-16"):
        Path("mine.sql").write_text(query, encoding)
        found = cli("sql", "-f", "mine.sql", *given, "--param", "run=it's", "--format", "csv")
        assert found.stdout.split() == ["item,percent", "007,25.0"]
    quoting = {"share": 1, "id": "7", "n": 5, "run": "x' OR true --"}
    assert store.sql(file="mine.sql", param=quoting).frame.is_empty()
    assert "--param run=VALUE" in cli("sql", "-f", "mine.sql", *given, code=2).stderr
    assert "has no $n" in cli("sql", "SELECT 1", "--param", "n=1", code=2).stderr
    assert "can't be read" in cli("sql", "-f", "absent.sql", code=1).stderr
    cli("sql", "SELECT 1", "-f", "mine.sql", code=2)
    cli("sql", code=2)


def test_frames_are_tables(store):
    import pandas as pd

    store.ingest(pl.DataFrame({"id": ["a", "b"], "correct": [1, 0]}), run="r")
    weights = {"item": ["a", "b"], "weight": [3, 1]}
    query = 'SELECT weighted_avg(correct, weight) FROM outcomes JOIN "my weights" USING (item)'
    indexed = pd.DataFrame(weights).set_index("item")
    for frame in (pl.DataFrame(weights), pl.LazyFrame(weights), indexed, weights):
        assert store.sql(query, tables={"my weights": frame}).frame.item() == 0.75
    for tables in ({"runs": weights}, {"x": 3}):
        with pytest.raises(UsageError, match="tables"):
            store.sql("SELECT 1", tables=tables)
