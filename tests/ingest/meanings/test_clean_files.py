"""Clean files, published or made by other programs, raise no doubt about their reading."""

import shlex

import pytest

import selpred
from selpred.notes import READING_WARNINGS

CIFAR = "data/label-errors/cifar10_test_set"
COVID = "--run-by model --map item=location,target_type,forecast_date,horizon --map truth=observed"
PAIRS = "--map item=idx --map judge="
FILES = [
    "data/reliability-diagrams/probs_resnet110_c10_logits.csv",
    "data/reliability-diagrams/probs_densenet40_c10_logits.csv",
    f"{CIFAR}_pyx.npy --truth {CIFAR}_original_labels.npy",
    "data/llm-confidence/llm-confidence-correct.csv.gz --run-by llm --map item=qset,question_id",
    "data/538-checking-our-work/nba_games.csv --map probability=prob1 --map truth=prob1_outcome",
    f"data/scoringutils/example_sample_continuous.csv.gz {COVID} --map draw=predicted",
    f"data/scoringutils/example_quantile.csv.gz {COVID}",
    "data/sampl6-logp/logP_submission_collection.csv --run-by receipt_id --map 'item=Molecule ID' "
    "--map 'mean=logP (calc)' --map 'sd=logP model uncertainty' --map 'truth=logP (exp)'",
    f"data/pandalm/gpt-3.5-turbo-testset-v1.json {PAIRS}gpt_result",
    f"data/pandalm/pandalm-7b-testset-v1.json {PAIRS}pandalm_result",
    "data/hanna/hanna_coherence.csv --run-by system",
    "data/helm",
    "data/inspect-ai",
    *(f"oracle/run_{name}.json" for name in ("a", "b_old", "c1", "d_nan")),
    *(f"oracle/gaussian_{name}.csv" for name in ("good", "bad", "tiny")),
    *(f"oracle/ensemble_{name}.csv" for name in ("good", "tiny")),
    "logs/lm-eval",
    *(f"logs/inspect/{name}" for name in ("model_a.eval", "model_a.json", "all_errored.eval")),
    *(f"logs/promptfoo/results.{suffix}" for suffix in ("json", "jsonl")),
]


@pytest.mark.parametrize("line", FILES, ids=lambda line: line.split()[0].rpartition("/")[2])
def test_a_clean_file_gets_no_warning(cli, store, shared, line):
    words = [shared / word if (shared / word).exists() else word for word in shlex.split(line)]
    cli("ingest", *words)
    warnings = []
    for signal in (None, "all"):
        try:
            warnings += store.evaluate("*", signal=signal, resamples=0).warnings
        except selpred.SelpredError as error:
            # Its default signal is null on some answers, which is an error of its own.
            assert "--nulls last" in str(error)
    # Some of these logs do have many failures.
    doubts = READING_WARNINGS.keys() - {"many_failures"} | {"no_truth", "unused_flag"}
    assert [warning["text"] for warning in warnings if warning["kind"] in doubts] == []
