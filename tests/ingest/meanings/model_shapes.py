"""Synthetic answers and episodes, as benchmarks of language models and agents save them."""

import numpy as np
from ingest.meanings.saved_shapes import N, figures, shape, subjects


def shapes(seed=0):
    rng, two, many, qa = subjects(seed)
    ids, letters = np.arange(N), np.array(list("ABCD"))
    key, said = letters[many.y], letters[many.pred]
    graded = {"id": ids, "correct": qa.correct}
    failed = ids % 5 == 0
    kept = figures(qa.correct[~failed], qa.confidence[~failed])
    overlap = np.where(qa.correct, 1, rng.choice([0, 0, 0.4, 0.67], N))
    fuzzy = np.where(qa.correct, rng.uniform(0.8, 1, N), rng.uniform(0.2, 0.85, N))
    # fmt: off
    return {
        "human_eval": shape(
            {"task_id": [f"HumanEval/{i // 4}" for i in ids], "completion": "    return 1\n",
             "result": np.where(qa.correct, "passed", "failed: "), "passed": qa.correct},
            qa.bare | {"n_groups": N // 4}, "jsonl"),
        "swe_bench": shape(
            {"instance_id": [f"r__r-{i}" for i in ids], "model_name_or_path": "m",
             "resolved": qa.correct, "patch_exists": True, "cost": qa.cost, "api_calls": qa.steps},
            qa.bare, "jsonl"),
        "web_agent": shape(
            {"task_id": ids, "score": qa.correct * 1.0, "n_steps": qa.steps,
             "num_actions": qa.steps, "trajectory_length": 2 * qa.steps}, qa.bare),
        "episodes": shape(
            {"episode": ids, "success": qa.correct, "reward": qa.correct - 0.01 * qa.steps,
             "length": qa.steps}, qa.bare),
        "success_is_the_call": shape(
            {"id": ids, "success": ~failed, "expected": qa.gold, "confidence": qa.confidence,
             "output": [None if f else f"So the total of it all is {s}."
                        for f, s in zip(failed, qa.said, strict=True)]}, kept),
        "tests_passed": shape(
            {"task_id": ids, "passed": qa.correct, "tests_total": 9,
             "tests_passed": np.where(qa.correct, 9, rng.integers(9, size=N))}, qa.bare),
        "mmlu_results": shape(
            {"question": qa.question, "answer": key, "m_correct": many.correct,
             **{f"m_choice{c}_probs": many.probs[:, i] for i, c in enumerate("ABCD")}},
            many.right),
        "mmlu_pro": shape(
            {"question_id": ids, "question": qa.question, "options": [list("wxyz")] * N,
             "answer": key, "answer_index": many.y, "category": "law", "pred": said},
            many.bare, "json"),
        "option_logprobs": shape(
            {"id": ids, "gold": key, "pred": said,
             **{f"logprob_{c}": np.log(many.probs[:, i]) for i, c in enumerate("ABCD")}},
            many.right),
        "gsm8k_raw": shape(
            {"question": qa.question, "answer": [f"Add them.\n#### {g}" for g in qa.gold],
             "prediction": qa.said}, qa.bare, "jsonl"),
        "gsm8k_commas": shape(
            {"gold": [f"{g:,}" for g in qa.gold], "pred": qa.said}, qa.bare, "jsonl"),
        "dollars": shape(
            {"gold": qa.gold, "pred": [f"${s}" if s % 7 == 0 else str(s) for s in qa.said]},
            qa.bare),
        "qwen_math": shape(
            {"idx": ids, "gt": qa.gold.astype(str), "pred": [[str(s)] for s in qa.said],
             "score": [[bool(c)] for c in qa.correct]}, qa.bare, "jsonl"),
        "squad": shape(
            {"id": ids, "prediction_text": [f"w{s}" for s in qa.said], "score": qa.confidence,
             "start": rng.integers(200, size=N),
             "answers": [{"text": [f"w{g}", f"the w{g}"], "answer_start": [1, 5]}
                         for g in qa.gold]},
            qa.right, "jsonl"),
        "articles": shape(
            {"gold": [f"w{g}" for g in qa.gold],
             "pred": [f"the w{s}" if s % 3 == 0 else f"w{s}" for s in qa.said]}, qa.bare),
        "end_tokens": shape(
            {"gold": many.truth, "pred": [f"{s}</s>" for s in many.said]}, many.bare),
        "underscores": shape(
            {"gold": [f"a_{t}" for t in many.truth],
             "pred": [f"a {s}" if i % 4 == 0 else f"a_{s}" for i, s in enumerate(many.said)]},
            many.bare),
        "em_and_f1": shape({"id": ids, "em": qa.correct * 1, "f1": overlap}, qa.bare),
        "recall_score": shape({**graded, "recall": overlap}, qa.bare),
        "similarity_to_gold": shape({**graded, "answer_similarity": fuzzy}, qa.bare),
        "judge_score": shape({**graded, "judge_score": (10 * fuzzy).round()}, qa.bare),
        "graded_by_score": shape({"id": ids, "passed": fuzzy >= 0.7, "score": fuzzy},
                                 figures(fuzzy >= 0.7)),
        "simple_qa": shape(
            {"problem": qa.question, "answer": qa.gold, "predicted_answer": qa.question,
             "grade": np.where(qa.correct, "CORRECT", "INCORRECT"), "confidence": qa.confidence},
            qa.right),
        "simple_qa_letters": shape(
            {"target": qa.gold, "predicted_answer": [f"It is {s} in all." for s in qa.said],
             "grade_letter": np.where(qa.correct, "A", "B")}, qa.bare),
        "hle_judged": shape(
            {"id": ids, "model": "m", "judge_response": [
                {"correct_answer": str(g), "model_answer": str(s), "correct": "yes" if k else "no",
                 "confidence": round(100 * c)}
                for g, s, k, c in zip(qa.gold, qa.said, qa.correct, qa.confidence, strict=True)]},
            qa.right, "jsonl"),
        "openai_logprob": shape({**graded, "avg_logprob": np.log(qa.confidence)}, qa.right),
        "nll": shape({**graded, "mean_nll": -np.log(qa.confidence)}, qa.right),
        "perplexity": shape({**graded, "perplexity": 1 / qa.confidence}, qa.right),
        "hallucination": shape({**graded, "hallucination_score": 1 - qa.confidence}, qa.right),
        "zero_when_unparsed": shape(
            {"id": ids, "gold": key, "pred": np.where(failed, "INVALID", said)},
            figures(many.correct[~failed])),
        "refusals": shape(
            {"id": ids, "gold": key, "pred": np.where(failed, "I don't know", said)},
            figures(many.correct[~failed])),
        "failed_as_wrong": shape(
            {"id": ids, "correct": qa.correct & ~failed, "confidence": qa.confidence,
             "error": np.where(failed, "RateLimitError: 429", None)}, kept, "jsonl"),
        "failed_status": shape(
            {"id": ids, "status": np.where(qa.correct, "passed", "failed")}, qa.bare),
        "success_status": shape(
            {"id": ids, "status": np.where(qa.correct, "success", "failure"),
             "reward": qa.correct * 1}, qa.bare),
        "samples_of_a_question": shape(
            {"question": np.repeat(qa.question[: N // 4], 4), "correct": qa.correct,
             "confidence": qa.confidence}, qa.right | {"n_groups": N // 4}),
        "seeds_stacked": shape(
            {"seed": np.repeat([1, 2, 3], N // 3), "example_id": np.tile(ids[: N // 3], 3),
             "correct": qa.correct}, qa.bare | {"n_groups": N // 3}),
        "label_is_the_grade": shape(
            {"question": qa.question, "answer": qa.said, "label": qa.correct * 1,
             "confidence": qa.confidence}, qa.right),
        "label_grades_a_prediction": shape(
            {"prediction": [f"w{s}" for s in qa.said], "label": qa.correct * 1,
             "confidence": qa.confidence}, qa.right),
        "outcome_is_the_grade": shape(
            {"id": ids, "outcome": qa.correct * 1, "confidence": qa.confidence}, qa.right),
        "reward_model": shape(
            {"id": ids, "score_chosen": two.logits[ids, two.y], "results": two.correct * 1,
             "score_rejected": two.logits[ids, 1 - two.y]}, two.bare, "jsonl"),
        "summary_row": shape(
            {"id": [*ids, "mean"], "correct": [*qa.correct * 1, qa.correct.mean()],
             "confidence": [*qa.confidence, qa.confidence.mean()]}, qa.right),
    }
    # fmt: on
