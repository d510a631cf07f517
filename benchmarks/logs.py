"""`selpred ingest` of a synthetic log beside one a tenth its size, in time and in memory."""

from __future__ import annotations

import json
import math
import random
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.measuring import Cost, Figure, cost, selpred

SAMPLES = 10_000
ROUNDS = 2
_TIME = "2026-01-02T03-04-05.678901"


def _questions(count: int) -> Iterator[tuple[int, str, float, bool]]:
    """The number, text, log-probability and grade of each."""
    rng = random.Random(0)
    for number in range(count):
        confidence = rng.uniform(0.3, 1)
        text = f"Question {number}: " + "which of these four is the right one? " * 8
        yield number, text, confidence - 1, rng.random() < confidence


def _inspect(folder: Path, count: int) -> Path:
    spec = {"task": "quiz", "model": "m", "created": "2026-01-02T03:04:05"}
    with zipfile.ZipFile(folder / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps({"status": "success", "eval": spec}))
        for number, text, logprob, right in _questions(count):
            tokens = [{"token": "ANSWER:", "logprob": 0}, {"token": " B", "logprob": logprob}]
            choice = {"message": {"content": "ANSWER: B"}, "logprobs": {"content": tokens}}
            sample = {
                "id": number,
                "epoch": 1,
                "input": text,
                "target": "AB"[right],
                "messages": [{"role": "user", "content": text}],
                "output": {"choices": [choice], "usage": {"input_tokens": 80, "output_tokens": 2}},
                "scores": {"choice": {"value": "IC"[right], "answer": "B"}},
                "metadata": {"subject": f"subject_{number % 50}"},
            }
            archive.writestr(f"samples/{number}_epoch_1.json", json.dumps(sample))
    return folder / "log.eval"


def _lm_eval(folder: Path, count: int) -> Path:
    """A group of ten tasks, so that each row is stored twice."""
    tasks = [f"task_{n}" for n in range(10)]
    for task in tasks:
        rows = (
            {
                "doc_id": number,
                "doc": {"question": text, "subject": task},
                "target": "01"[right],
                "arguments": {
                    f"gen_args_{n}": {"arg_0": text, "arg_1": "ABCD"[n]} for n in range(4)
                },
                "filtered_resps": [[str(value), "False"] for value in (-2, logprob, -3, -4)],
                "filter": "none",
                "doc_hash": f"{task[-1]}{number:011}",
                "acc": float(right),
            }
            for number, text, logprob, right in _questions(count // len(tasks))
        )
        _write_lines(folder / f"samples_{task}_{_TIME}.jsonl", rows)
    results = folder / f"results_{_TIME}.json"
    results.write_text(json.dumps({"results": {}, "n-shot": {}, "group_subtasks": {"all": tasks}}))
    return results


def _promptfoo(folder: Path, count: int) -> Path:
    rows = (
        {
            "promptIdx": 0,
            "testIdx": number,
            "prompt": {"raw": text},
            "testCase": {"vars": {"question": text}, "assert": [{"type": "equals"}]},
            "response": {"output": "B", "logProbs": [logprob], "cost": 0.001},
            "success": right,
            "latencyMs": 300,
        }
        for number, text, logprob, right in _questions(count)
    )
    return _write_lines(folder / "results.jsonl", rows)


def _openai(folder: Path, count: int) -> Path:
    def line(number: int, _: str, logprob: float, right: bool) -> dict[str, Any]:
        tokens = [{"token": "ANSWER:", "logprob": 0}, {"token": " B", "logprob": logprob}]
        choice = {"message": {"content": "ANSWER: B"}, "logprobs": {"content": tokens}}
        body = {"choices": [choice], "usage": {"prompt_tokens": 80, "completion_tokens": 2}}
        response = {"status_code": 200, "body": body}
        return {"custom_id": f"q{number}", "truth": "AB"[right], "response": response}

    return _write_lines(folder / "batch.jsonl", (line(*each) for each in _questions(count)))


def _helm(folder: Path, count: int) -> Path:
    states, stats = [], []
    for number, text, logprob, right in _questions(count):
        completion = {"text": " B", "tokens": [{"text": " B", "logprob": logprob}]}
        instance = {"id": f"id{number}", "input": {"text": text}, "split": "test"}
        result = {"success": True, "completions": [completion]}
        states.append({"instance": instance, "train_trial_index": 0, "result": result})
        means = {"exact_match": int(right), "max_prob": math.exp(logprob), "num_prompt_tokens": 80}
        own = [{"name": {"name": name, "split": "test"}, "mean": v} for name, v in means.items()]
        stats.append({"instance_id": f"id{number}", "train_trial_index": 0, "stats": own})
    files = {"scenario_state": {"request_states": states}, "per_instance_stats": stats}
    for name, document in {"run_spec": {"name": "quiz"}, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(document, indent=1))
    return folder / "run_spec.json"


def _lighteval(folder: Path, count: int) -> Path:
    rows = [
        {
            "doc": {"id": str(n), "query": text, "choices": [*"ABCD"], "gold_index": int(right)},
            "metric": {"acc": int(right)},
            "model_response": {"logprobs": [-2.0, logprob, -3.0, -4.0]},
        }
        for n, text, logprob, right in _questions(count)
    ]
    pl.DataFrame(rows).write_parquet(path := folder / f"details_quiz_{_TIME}.parquet")
    return path


def _every_eval(folder: Path, count: int) -> Path:
    about = {"schema_version": "0.3.0", "evaluation_id": "quiz/m", "evaluation_name": "quiz"}
    rows = (
        about | {"sample_id": n, "input": {"raw": text}, "evaluation": {"score": int(right)}}
        for n, text, _, right in _questions(count)
    )
    return _write_lines(folder / "quiz_samples.jsonl", rows)


_WRITERS = {
    "Inspect": _inspect,
    "lm-eval": _lm_eval,
    "promptfoo": _promptfoo,
    "OpenAI Batch": _openai,
    "HELM": _helm,
    "lighteval": _lighteval,
    "Every Eval Ever": _every_eval,
}


def _write_lines(path: Path, rows: Iterator[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def _ingest(file: Path) -> Cost:
    stores = (file.with_name(f"{n}.duckdb") for n in range(ROUNDS))
    return min(cost(selpred("ingest", file, "--db", store)) for store in stores)


def run(folder: Path) -> Iterator[Figure]:
    for name, write in _WRITERS.items():
        costs = []
        for count in (SAMPLES, 10 * SAMPLES):
            (own := folder / f"{name}-{count}").mkdir()
            costs.append(_ingest(write(own, count)))
        usual, large = costs
        work = f"ingest, {10 * SAMPLES:,} samples of {name}, against {SAMPLES:,}"
        yield Figure(work, large.seconds, usual.seconds, at_most=12)
        yield Figure(work, large.megabytes, usual.megabytes, "MB", at_most=1.5)
