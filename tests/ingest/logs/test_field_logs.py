"""Synthetic logs with the shapes that real ones have, from the file to the figure."""

import gzip
import json
from collections import Counter
from pathlib import Path

import duckdb
import pytest
from log_fixtures import read_runs
from sklearn.metrics import matthews_corrcoef

from selpred.errors import SelpredError

LOGS = Path(__file__).parents[2] / "field" / "logs"


def figures(store, run, *metrics, **options):
    frame = store.evaluate(run, metric=metrics, resamples=0, **options).frame
    return [frame.filter(metric=metric)["estimate"].item() for metric in metrics]


def imported(store, name, **options):
    return store.ingest(LOGS / name, **options).frame["run"].to_list()


def only_run(name, **options):
    path = LOGS / name
    (run,) = read_runs(next(path.glob("results_*")) if path.is_dir() else path, **options)
    return run


def samples_in(folder):
    (path,) = (LOGS / folder).glob("samples_*")
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def verdict(run):
    return run.info.manifest["reconciliation"]["verdict"]


def test_a_calibrated_answer_token_gives_no_calibration_error(store):
    (run,) = imported(store, "in_logprobs.eval")
    assert figures(store, run, "ece") == pytest.approx([0], abs=1e-9)
    assert figures(store, run, "ece", signal="token_msp") == pytest.approx([0.3])


def test_logs_with_no_question_in_common_are_never_paired(store, cli):
    law, physics = LOGS / "in_law.eval", LOGS / "in_physics.eval"
    refusal = cli("compare", law, physics, "--intersection", code=1).output
    assert "different questions" in " ".join(refusal.split())
    store.ingest(law, physics)
    with pytest.raises(SelpredError, match="30 of the 30 items"):
        store.compare("in_law", "in_physics")
    with pytest.raises(SelpredError, match="another question"):
        store.sql("FROM paired('in_law', 'in_physics')")
    cli("ingest", physics, "--drop", "question_digest", "--replace")
    assert store.sql("FROM paired('in_law', 'in_physics')").frame.height == 30


@pytest.mark.parametrize(
    ("name", "statuses", "reason", "accuracy"),
    [
        ("in_reason.eval", {"answered": 20, "abstained": 10}, "invalid_response_format", 1),
        ("in_refusal.eval", {"answered": 20, "abstained": 10}, "refusal", 1),
        ("in_simpleqa.eval", {"answered": 15, "abstained": 15}, "not_attempted", 0.8),
        ("in_invalid.eval", {"answered": 20, "unscored": 10}, "invalidated", 1),
        ("pf_grader.json.gz", {"answered": 40, "unscored": 20}, "grader_failed", 1),
    ],
)
def test_what_is_no_answer_is_tagged_and_explains_the_logs_figure(name, statuses, reason, accuracy):
    run = only_run(name)
    assert Counter(run.fields["status"]) == statuses
    assert set(run.tags["reason"].filter(run.fields["status"] != "answered")) == {reason}
    assert run.fields["correct"].mean() == pytest.approx(accuracy)
    assert verdict(run) == "explained"


def test_not_attempted_lowers_the_coverage_and_not_the_accuracy(store):
    (run,) = imported(store, "in_simpleqa.eval")
    assert figures(store, run, "coverage", "accuracy") == pytest.approx([0.5, 0.8])


def test_grade_counts_a_refusal_as_wrong_again():
    run = only_run("in_refusal.eval", grade="refusal=0")
    assert (run.fields["correct"].mean(), verdict(run)) == (pytest.approx(2 / 3), "equal")


def test_samples_that_were_cut_off_are_tagged_and_counted():
    run = only_run("in_limit.eval")
    assert Counter(run.tags["cut_off"].drop_nulls()) == {"token_limit": 8, "max_tokens": 4}
    assert "cut off 12 samples" in run.notes


def test_the_confidence_in_a_score_is_the_confidence():
    run = only_run("in_hle.eval")
    by_item = dict(zip(run.fields["item"], run.signals["confidence"], strict=True))
    assert (by_item["1"], by_item["30"], verdict(run)) == (0.51, 0.8, "equal")


@pytest.mark.parametrize("name", ["in_grouped.eval", "pf_http.json.gz"])
def test_a_log_with_no_confidence_has_no_signal(store, name):
    read = only_run(name)
    assert set(read.signals.columns) == read.info.measures
    assert not any("year" in c or "http" in c for c in (*read.signals.columns, *read.tags.columns))
    (run,) = imported(store, name)
    assert "auroc" not in store.evaluate(run, resamples=0).frame["metric"]


def test_an_eval_set_of_one_task_is_one_run(store):
    assert len(imported(store, "in_set")) == 1


def test_tests_whose_vars_were_stripped_stay_apart_and_pair(store):
    first, second = imported(store, "pf_stripped.json.gz")
    pairs = store.sql(f"FROM paired('{first}', '{second}')").frame
    assert (pairs.height, pairs["item"].n_unique()) == (60, 60)


@pytest.mark.parametrize(
    ("name", "accuracies"),
    [("pf_summary.json.gz", [36 / 60, 44 / 60]), ("promptfoo_old.csv", [0.5, 0.75])],
)
def test_promptfoos_summary_and_csv_give_a_run_for_each_provider(name, accuracies):
    runs = read_runs(LOGS / name)
    assert [run.fields["correct"].mean() for run in runs] == pytest.approx(accuracies)


def test_a_named_output_imports_once_whichever_file_is_given(store):
    (run,) = imported(store, "lm_named")
    assert run.startswith("llama_") and figures(store, run, "accuracy") == [0.75]
    for path in (LOGS / "lm_named").iterdir():
        assert store.ingest(path).frame["run", "action"].rows() == [(run, "unchanged")]


def test_a_group_of_subtasks_is_one_run_too(store):
    *tasks, group = imported(store, "lm_mmlu")
    assert len(tasks) == 3 and group.endswith("/mmlu")
    assert store.evaluate(*tasks, metric="accuracy", by="task", resamples=0).frame.height == 6
    for path in (LOGS / "lm_mmlu").glob("samples_*"):
        assert store.ingest(path).frame["action"].item() == "unchanged"
    frame = store.evaluate(group, metric="accuracy", by="task", resamples=0).frame
    assert sorted(frame["estimate"]) == pytest.approx([0.575, 0.675, 85 / 120, 0.875])


def test_a_groups_macro_average_explains_its_figure(store):
    result = store.ingest(LOGS / "lm_macro")
    assert "as --macro task does, which explains all" in " ".join(result.assumptions)
    suite = result.frame["run"][-1]
    assert figures(store, suite, "accuracy") == pytest.approx([0.54])
    assert figures(store, suite, "accuracy", macro="task") == pytest.approx([0.70])


def test_the_probability_of_several_true_choices_is_a_credit_alone():
    run = only_run("lm_mc2_mild")
    assert run.signals.is_empty() and run.fields["prediction"].null_count() == 200
    logged = [row["acc"] for row in samples_in("lm_mc2_mild")]
    assert run.fields["correct"].to_list() == [min(credit, 1) for credit in logged]


def test_repeated_samples_give_their_agreement():
    runs = read_runs(next((LOGS / "lm_sc").glob("results_*")))
    for run in runs:
        rows = [row for row in samples_in("lm_sc") if row["filter"] == run.info.manifest["filter"]]
        votes = [
            row["resps"][0].count(f"The answer is {row['filtered_resps'][0]}.") for row in rows
        ]
        assert run.signals["consistency_agreement"].to_list() == [(n - 1) / 7 for n in votes]
    assert len(runs) == 3


def test_pairs_of_gold_and_prediction_are_scored():
    run = only_run("lm_cola")
    golds, picks = zip(*(row["mcc"] for row in samples_in("lm_cola")), strict=True)
    assert run.fields["correct"].to_list() == [g == p for g, p in zip(golds, picks, strict=True)]
    recomputed = run.info.manifest["reconciliation"]["recomputed"]
    assert recomputed == pytest.approx(matthews_corrcoef(golds, picks))


@pytest.mark.parametrize("renamed", [False, True])
def test_the_hash_of_null_makes_no_group_and_no_dataset(store, tmp_path, renamed):
    paths = sorted((LOGS / "lmms").iterdir())
    copies = [tmp_path / (f"{n}.jsonl.gz" if renamed else p.name) for n, p in enumerate(paths)]
    for path, copy in zip(paths, copies, strict=True):
        copy.write_bytes(path.read_bytes())
    runs = store.ingest(*copies).frame["run"].to_list()
    groups = store.sql("SELECT count(DISTINCT group_id) FROM outcomes GROUP BY run").frame
    assert groups.to_series().to_list() == [200, 200]
    with pytest.raises(SelpredError, match="different datasets"):
        store.compare(*runs)


def test_lmms_eval_imports_again_over_its_runs_from_the_first_release(store):
    imported(store, "lmms")
    with duckdb.connect(store.path) as connection:
        connection.execute("UPDATE _selpred.runs SET format = 'lm-eval'")
        connection.execute("DELETE FROM _selpred.readings")
        # It took the hash of null for the name of a dataset.
        connection.execute("UPDATE _selpred.datasets SET name = 'lm-eval-74234e98afe7-' || name")
    result = store.ingest(LOGS / "lmms")
    assert [warning["kind"] for warning in result.warnings] == ["reading_changed"] * 2
    assert result.frame["action"].to_list() == ["unchanged", "unchanged"]
