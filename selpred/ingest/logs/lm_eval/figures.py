"""What a results file says of a task: its settings, and the figure to reconcile with."""

from __future__ import annotations

from typing import Any

from selpred.errors import counted
from selpred.ingest.logs.lm_eval.metrics import of_pairs
from selpred.ingest.logs.lm_eval.samples import FilterRun
from selpred.ingest.logs.reconciliation import agree
from selpred.ingest.logs.values import as_number, dig, object_at, settings, storable, utc_time

_OF_THE_LIKELIEST = ("confidence", "margin", "neg_entropy", "prediction", "truth")


def describe(run: FilterRun, results: Any, time: str | None) -> None:
    info, task = run.log.info, run.task or ""
    info.columns = {"doc_id": "item"} | ({"doc_hash": "group"} if run.has_groups else {})
    info.columns |= {"filtered_resps": "prediction", "row.target": "truth"}
    config = object_at(results, "config")
    info.manifest = {
        "model": dig(results, "model_name") or config.get("model"),
        "task": run.task,
        "run_id": time,
        "created_at": utc_time(dig(results, "date")),
        "git_commit": dig(results, "git_hash"),
        "filter": run.filter,
        "scorer": run.scorer,
        "task_version": dig(results, "versions", task),
        "harness_version": dig(results, "lm_eval_version") or dig(results, "lmms_eval_version"),
        "num_fewshot": dig(results, "n-shot", task),
        "config": settings(config),
        "model_args": _arguments(config.get("model_args")),
        "generation": settings(dig(results, "configs", task, "generation_kwargs"))
        | _arguments(config.get("gen_kwargs")),
        "chat_template_sha": dig(results, "chat_template_sha"),
        "evaluation_seconds": as_number(dig(results, "total_evaluation_time_seconds")),
        "log_metrics": settings(dig(results, "results", task)),
    }
    if run.scorer is None:
        return
    info.columns[storable(run.scorer)] = "correct"
    if run.credit_is_a_probability:
        run.log.left_out.update(_OF_THE_LIKELIEST)
        info.notes.append(
            f"Its {run.scorer} is the probability of several true choices, not the grade of one "
            "answer. So it has that credit alone, with no prediction and no confidence."
        )
    elif run.at_odds:
        info.notes.append(
            f"On {counted(run.at_odds, 'row')} the logged score is not that of the likeliest "
            "choice. The logged score is used."
        )


def _arguments(value: Any) -> dict[str, Any]:
    """Older results keep them as they were typed: "pretrained=gpt2,dtype=float16"."""
    if isinstance(value, str):
        value = {key.strip(): v for key, _, v in (p.partition("=") for p in value.split(","))}
    return settings(value)


def figure_name(run: FilterRun, figures: dict[str, Any]) -> str:
    name = f"{run.scorer},{run.filter}"
    if name not in figures and run.filter.removeprefix("filter_").isdecimal():
        # Unnamed filters come in the order of their figures.
        names = [key for key in figures if key.startswith(f"{run.scorer},")]
        name = dig(names, max(int(run.filter.removeprefix("filter_")[:6]) - 1, 0)) or name
    return name


def reconcile(run: FilterRun, results: Any) -> None:
    figures = object_at(results, "results", run.task or "")
    name = figure_name(run, figures)
    theirs, rules = as_number(figures.get(name)), run.log.tally.counting_rules()
    read = run.log.statuses.total()
    expected = dig(results, "n-samples", run.task or "", "effective")
    if isinstance(expected, int) and expected > read:
        run.log.info.notes.append(
            f"The samples file was cut short: it holds {read:,} of {counted(expected, 'document')}."
        )
        rules.append(f"also covers the {counted(expected - read, 'document')} that the file lacks")
    recomputed = run.logged.mean
    if run.pairs and run.scorer:
        statistic, recomputed = of_pairs(run.scorer, run.pairs)
        rules.append(f"gives the {statistic} of the same answers")
    elif recomputed and theirs and agree(theirs / 100, recomputed):
        recomputed *= 100
        rules.append("gives a percentage")
    run.log.reconcile(name, theirs, recomputed, rules)
