"""Run artifacts of the PHQ-8 scorer: one run per experiment, eight outcomes per participant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.ingest.formats.json_stream import EACH, JsonWalk
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.rows import Collector, Outcome, RunRows, batch
from selpred.ingest.logs.values import (
    as_text,
    identifier,
    object_at,
    record_at,
    strict_json,
    utc_time,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.model import PHQ8_FORMAT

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
# Some old files have the participants directly under the experiment.
_PARTICIPANTS = (("experiments", EACH, "results", "results"), ("experiments", EACH, "results"))
_SPLITS = {
    "train": "train",
    "paper-train": "train",
    "dev": "dev",
    "paper-val": "dev",
    "test": "test",
    "paper-test": "test",
    "paper": None,
    "train+dev": None,
}
# 2 and 2.0 are one key.
_SCORES: dict[Any, str] = {spelling: str(n) for n in range(4) for spelling in (n, str(n))}
_NUMERIC_KEYS = frozenset(
    (
        *("llm_evidence_count", "keyword_evidence_count", "verbalized_confidence"),
        *("retrieval_reference_count", "retrieval_similarity_mean", "retrieval_similarity_max"),
        *("token_msp", "token_pe", "token_energy"),
        *("consistency_modal_score", "consistency_modal_count", "consistency_modal_confidence"),
        *("consistency_score_std", "consistency_na_rate"),
    )
)
_ORIGINS = {"inference_marker": Origin.TEXT, "error": Origin.TEXT}
# These are tags even in a run where every value is null.
_TAG_KEYS = ("evidence_source", "inference_type", "inference_used")
_FIELD_KEYS = {
    "participant_id": "group",
    "success": "status",
    "predicted_items": "prediction",
    "ground_truth_items": "truth",
}


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    if "group" in options.map:
        raise UsageError(f"the groups of {source.name} are its participants.", "Leave out --map.")
    keys = Keys(source.name, options, _ORIGINS, _NUMERIC_KEYS)
    with Collector(keys) as collector, source.open_utf8() as stream:
        walk = JsonWalk(stream, source.name, _PARTICIPANTS)
        runs: dict[Any, RunRows] = {}
        participant_keys: dict[Any, set[str]] = {}
        for index, line, participant in _participants(walk, source.name):
            if index not in runs:
                runs[index] = collector.start(_new_run(source))
            participant_keys.setdefault(index, set()).update(participant)
            for outcome in _outcomes(participant, source.name, line):
                collector.add(runs[index], outcome)
        collector.finish()
        splits = _describe_runs(walk.rest, runs, source.name)
        for index, run in runs.items():
            run.info.columns.update(_FIELD_KEYS)
            for name in _TAG_KEYS:
                if name in run.keys and not run.keys[name].wanted:
                    run.keys[name].wanted = "tag"
            settled = keys.settle(run.info, run.keys.values())
            others = participant_keys[index] - {*run.info.columns, "item_signals"}
            run.info.columns.update(dict.fromkeys(strict_json(sorted(others)), "left out"))
            derived = (
                pl.lit(splits[index], pl.String).alias("split"),
                pl.col("prediction", "truth").cast(pl.Float64).name.suffix("_value"),
            )
            for frame in collector.frames(run):
                yield batch(run.info, frame, settled, *derived)


def records_without_truth(source: Source) -> Iterator[dict[str, Any]]:
    """A record per mode, participant and question, for `apply`."""
    with source.open_utf8() as stream:
        walk = JsonWalk(stream, source.name, _PARTICIPANTS)
        people = list(_participants(walk, source.name))
    for index, line, person in people:
        experiment = walk.rest["experiments"][index]
        mode = (object_at(experiment, "results") or experiment).get("mode")
        place = f"{source.name}, line {line:,}"
        identifier(person.get("participant_id"), place, "participant_id")
        for question in QUESTIONS:
            yield {
                "mode": mode,
                "participant_id": person["participant_id"],
                "question": question,
                "prediction": object_at(person, "predicted_items").get(question),
                **_signals(person, question, place),
            }


def _participants(walk: JsonWalk, source: str) -> Iterator[tuple[Any, int, dict[str, Any]]]:
    """Each participant, after its experiment's index and its line."""
    line = None
    for path, line, value in walk:
        yield path[1], line, record_at(value, f"{source}, line {line:,}", "a participant")
    if line is None:
        raise InputError(
            f"{source}: no experiment has any participant.",
            "They belong in experiments[].results.results; check that the run finished.",
        )


def _signals(participant: dict[str, Any], question: str, place: str) -> dict[str, Any]:
    signals = participant.get("item_signals")
    own = None if signals is None else record_at(signals, place, "item_signals").get(question)
    return {} if own is None else record_at(own, place, f"item_signals.{question}")


def _new_run(source: Source) -> RunInfo:
    return RunInfo(source.name, PHQ8_FORMAT, default_loss="abs_norm", score_range=3.0)


def _outcomes(participant: dict[str, Any], source: str, line: int) -> Iterator[Outcome]:
    group = identifier(
        participant.get("participant_id"), f"{source}, line {line:,}", "participant_id"
    )
    place = f"{source}, line {line:,}, participant {quoted(group)}"
    success = participant.get("success")
    if not isinstance(success, bool):
        found = "missing" if success is None else quoted(as_text(success))
        raise InputError(f"{place}: success is {found}.", "It has to be true or false.")
    if not success:
        for question in QUESTIONS:
            extras = {"question": question, "error": participant.get("error")}
            yield Outcome(f"{group}/{question}", "error", line, 0, group, extras=extras)
        return
    truths = _scores(participant, "ground_truth_items", place, may_abstain=False)
    predictions = _scores(participant, "predicted_items", place, may_abstain=True)
    for question, truth, prediction in zip(QUESTIONS, truths, predictions, strict=True):
        extras = _signals(participant, question, place) | {"question": question}
        status = "abstained" if prediction is None else "answered"
        correct = None if prediction is None else float(prediction == truth)
        item = f"{group}/{question}"
        yield Outcome(item, status, line, 0, group, prediction, truth, correct, extras)


def _scores(
    participant: dict[str, Any], key: str, place: str, *, may_abstain: bool
) -> list[str | None]:
    given = object_at(participant, key)
    if lacking := [question for question in QUESTIONS if question not in given]:
        raise InputError(
            f"{place}: {key} lacks {listing(lacking)}.",
            'A successful participant has all eight items. Add them, or set "success": false.',
        )
    scores: list[str | None] = []
    for question in QUESTIONS:
        value = given[question]
        score = _SCORES.get(value) if type(value) in (int, float, str) else None
        # NaN is how a data frame writes null.
        if score is None and not (may_abstain and (value is None or value != value)):
            raise InputError(
                f"{place}: {key}.{question} is {quoted(as_text(value) or 'null')}.",
                f"A score is 0, 1, 2 or 3{', or null to abstain' if may_abstain else ''}.",
            )
        scores.append(score)
    return scores


def _describe_runs(document: Any, runs: dict[Any, RunRows], source: str) -> dict[Any, str | None]:
    """Name the runs and fill in their manifests. Returns each one's split."""
    document = strict_json(document)
    experiments = document.pop("experiments")
    metadata = object_at(document, "run_metadata") or document
    used: Counter[str] = Counter()
    splits = {}
    for index, run in runs.items():
        experiment = dict(experiments[index])
        provenance = object_at(experiment, "provenance")
        results = experiment.pop("results")
        experiment.pop("provenance", None)
        summary = {**experiment, **(results if isinstance(results, dict) else {})}
        summary.pop("results", None)
        mode = as_text(summary.get("mode") or provenance.get("mode"))
        part = stem = mode or f"experiment_{index + 1}"
        while used[part]:
            used[stem] += 1
            part = f"{stem}_{used[stem]}"
        used[part] += 1
        split = as_text(provenance.get("split") or summary.get("split") or metadata.get("split"))
        splits[index] = _SPLITS.get(split or "")
        info = run.info
        info.part = part
        info.dataset = "phq8-paper" if (split or "").startswith("paper") else "phq8"
        if split and split not in _SPLITS:
            info.notes.append(f"The split {quoted(split)} is unknown, so none is set.")
        info.manifest = {
            **document,
            "model": summary.get("model") or provenance.get("quantitative_model"),
            "mode": mode,
            **{name: metadata.get(name) for name in ("run_id", "git_commit", "git_dirty")},
            "created_at": utc_time(metadata.get("timestamp")),
            "split": split,
            "provenance": provenance,
            "summary": summary,
        }
    if empty := [index + 1 for index in range(len(experiments)) if index not in runs]:
        note = f"Left out of {source}, for having no participant: experiment {listing(empty)}."
        next(iter(runs.values())).info.notes.append(note)
    return splits
