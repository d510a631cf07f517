import pytest
from log_fixtures import PRIVATE, damaged, everything_in, is_refused, read_runs, written

from selpred.errors import InputError, UsageError


def sample(n, score, result="em:test", output="A", **more):
    return {
        "schema_version": "0.3.0",
        "evaluation_id": "quiz/m/1",
        "model_id": "org/m",
        "evaluation_name": "quiz",
        "evaluation_result_id": result,
        "sample_id": str(n),
        "input": {"raw": f"{PRIVATE} {n}", "reference": ["A"]},
        "output": {"raw": [output]},
        "answer_attribution": [{"extracted_value": output, "is_terminal": True}],
        "evaluation": {"score": score, "is_correct": score > 0.5},
        "token_usage": {"input_tokens": 7, "output_tokens": 1, "total_tokens": 8},
        "performance": {"latency_ms": 1500},
        **more,
    }


def totals(rows, **figures):
    results = [
        {
            "evaluation_result_id": f"{name}:test",
            "metric_config": {"lower_is_better": name == "wer"},
            "score_details": {"score": figure},
        }
        for name, figure in figures.items()
    ]
    about = {"schema_version": "0.3.0", "evaluation_id": "quiz/m/1", "model_info": {"id": "org/m"}}
    return about | {
        "evaluation_results": results,
        "detailed_evaluation_results": {"total_rows": rows},
    }


def test_samples_keep_their_statuses_measures_and_epochs(tmp_path):
    rows = [
        sample(1, 1, metadata={"epoch": "1", "confidence": "0.9"}),
        sample(1, 0, output="B", metadata={"epoch": "2", "stop_reason": "max_tokens"}),
        sample(2, 0, output="", error="Timeout"),
        sample(3, 0, output="", error="refusal"),
    ]
    written(tmp_path / "u_samples.jsonl", rows)
    (run,) = read_runs(written(tmp_path / "u.json", totals(4, em=0.25)))
    assert run.fields["item", "repeat", "status"].rows() == [
        ("1", 0, "answered"),
        ("1", 1, "answered"),
        ("2", 0, "error"),
        ("3", 0, "abstained"),
    ]
    assert run.signals["confidence", "latency_s"].row(0) == (0.9, 1.5)
    assert run.info.measures == {"input_tokens", "output_tokens", "total_tokens", "latency_s"}
    assert (run.tags["cut_off"][1], run.fields["question"].n_unique()) == ("max_tokens", 3)
    assert run.info.manifest["reconciliation"]["verdict"] == "explained"
    assert PRIVATE not in everything_in(run)


def test_each_result_is_a_run_and_one_that_is_no_credit_is_left_out(tmp_path, store):
    scores = {"em": 1, "f1": 0.5, "wer": 0.1, "bleu": 31}
    rows = [sample(1, score, f"{name}:test") for name, score in scores.items()]
    path = written(tmp_path / "u_samples.jsonl", rows)
    written(tmp_path / "u.json", totals(4, **scores))
    written(tmp_path / "leaderboard.json", totals(0, em=1))
    result = store.ingest(tmp_path)
    assert result.frame["run"].to_list() == ["u/em:test", "u/f1:test"]
    assert "wer:test, bleu:test are not credits" in " ".join(result.assumptions)
    assert [run.fields["correct"][0] for run in read_runs(path, scorer="f1")] == [0.5]
    assert len(read_runs(path, scorer="is_correct")) == 4
    with pytest.raises(UsageError, match="no result"):
        read_runs(path, scorer="rouge")


def test_an_unknown_version_a_cut_file_and_totals_alone_are_refused(tmp_path):
    with pytest.raises(InputError, match="only totals"):
        read_runs(written(tmp_path / "u.json", totals(2, em=1)))
    with pytest.raises(InputError, match="1 of 2 rows"):
        read_runs(written(tmp_path / "u_samples.jsonl", [sample(1, 1)]))
    with pytest.raises(InputError, match=r'line 1: schema_version is "1\.0"'):
        read_runs(written(tmp_path / "v.jsonl", [sample(1, 1, schema_version="1.0")]))


def test_damage_gives_an_error_of_ours_or_none(tmp_path):
    refused = 0
    for seed in range(150):
        written(tmp_path / "u.json", damaged(totals(2, em=1), seed) if seed % 3 == 0 else totals(2))
        rows = damaged([sample(1, 1), sample(2, 0, metadata={"epoch": "1"})], seed)
        refused += is_refused(written(tmp_path / "u_samples.jsonl", rows))
    assert 0 < refused < 150
