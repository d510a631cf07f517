"""Synthetic PHQ-8 run artifacts."""

import json
import random
import statistics

QUESTIONS = (
    "NoInterest",
    "Depressed",
    "Sleep",
    "Tired",
    "Appetite",
    "Failure",
    "Concentrating",
    "Moving",
)


def artifact(
    seed=0,
    participants=20,
    modes=("zero_shot", "few_shot"),
    split="paper-test",
    failed=(),
    *,
    first_id=300,
    abstain=0.25,
    keys=None,
):
    """An artifact whose signals are higher, on average, where the score is right.

    Ids count from `first_id`, and the truth depends on the id alone, so any two artifacts pair.
    `failed` holds ids, which fail in every mode, or (mode, id) pairs. `keys` limits the signal
    keys, as in older files.
    """
    ids = range(first_id, first_id + participants)
    experiments = []
    for mode in modes:
        rng = random.Random(f"{seed} {mode}")
        results = [
            _failure(id_)
            if id_ in failed or (mode, id_) in failed
            else _participant(rng, id_, mode, abstain, keys)
            for id_ in ids
        ]
        successes = sum(result["success"] for result in results)
        summary = {
            "mode": mode,
            "model": "synthetic-scorer",
            "total_subjects": participants,
            "successful_subjects": successes,
            "failed_subjects": participants - successes,
        }
        provenance = {"mode": mode, "split": split, "quantitative_model": "synthetic-scorer"}
        experiments.append({"provenance": provenance, "results": {**summary, "results": results}})
    metadata = {
        "run_id": f"{seed:08x}",
        "timestamp": "2026-01-08T12:00:00",
        "git_commit": "abc1234",
        "git_dirty": False,
    }
    return {"run_metadata": metadata, "experiments": experiments}


def write_artifact(path, **options):
    path.write_text(json.dumps(artifact(**options), indent=1))
    return path


def _failure(id_):
    return {
        "participant_id": id_,
        "success": False,
        "error": "synthetic failure",
        "ground_truth_items": {},
        "predicted_items": {},
        "item_signals": {},
    }


def _participant(rng, id_, mode, abstain, keys):
    truths = dict(zip(QUESTIONS, random.Random(id_).choices(range(4), k=8), strict=True))
    predictions, signals = {}, {}
    for question, truth in truths.items():
        skill = rng.random()
        answer = truth if rng.random() < 0.2 + 0.7 * skill else rng.randrange(4)
        predictions[question] = None if rng.random() < abstain else answer
        own = _signals(rng, skill, predictions[question], retrieves=mode != "zero_shot")
        signals[question] = {key: own[key] for key in keys or own}
    return {
        "participant_id": id_,
        "success": True,
        "error": None,
        "ground_truth_total": sum(truths.values()),
        "ground_truth_items": truths,
        "predicted_items": predictions,
        "item_signals": signals,
    }


def _signals(rng, skill, prediction, retrieves):
    def noisy():
        return round(0.05 + 0.9 * (0.6 * skill + 0.4 * rng.random()), 6)

    evidence = 0 if prediction is None else round(5 * noisy())
    references = rng.randrange(4) if retrieves else 0
    similarities = [noisy() for _ in range(references)]
    samples = [prediction] * 3
    samples += [prediction if rng.random() < skill else rng.randrange(4) for _ in range(2)]
    scores = [sample for sample in samples if sample is not None]
    inferred = prediction is not None and rng.random() < 0.2
    return {
        "llm_evidence_count": evidence,
        "keyword_evidence_count": rng.randrange(2),
        "evidence_source": "llm" if evidence else None,
        "inference_used": inferred,
        "inference_type": "temporal" if inferred else None,
        "inference_marker": "synthetic words of a participant" if inferred else None,
        "retrieval_reference_count": references,
        "retrieval_similarity_mean": statistics.fmean(similarities) if references else None,
        "retrieval_similarity_max": max(similarities, default=None),
        "verbalized_confidence": None if prediction is None else 1 + round(4 * noisy()),
        "token_msp": noisy(),
        "token_pe": round(1 - noisy(), 6),
        "token_energy": round(noisy() - 1, 6),
        "consistency_modal_score": prediction,
        "consistency_modal_count": samples.count(prediction),
        "consistency_modal_confidence": samples.count(prediction) / 5,
        "consistency_score_std": statistics.pstdev(scores) if scores else None,
        "consistency_na_rate": samples.count(None) / 5,
        "consistency_samples": samples,
    }
