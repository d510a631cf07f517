"""What HELM's files say of each instance: its stats, its question and the model's reply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from selpred.errors import InputError
from selpred.ingest.logs.helm.folders import DISPLAY, INSTANCES, PER_INSTANCE, STATE, Folder
from selpred.ingest.logs.values import (
    as_count,
    as_number,
    as_text,
    dig,
    digest,
    identifier,
    list_at,
)

_PLAIN_PERTURBATION = ("name", "robustness", "fairness", "computed_on")


class InstanceKey(NamedTuple):
    instance: str
    perturbation: str | None
    trial: int


class Question(NamedTuple):
    digest: str | None = None
    split: Any = None
    sub_split: Any = None
    # The positions of the correct references, and the text of the first.
    correct: tuple[int, ...] = ()
    truth: str | None = None
    # Only under --keep-text.
    text: str | None = None


@dataclass
class Completion:
    key: InstanceKey
    question: Question
    text: str | None = None
    tokens: list[Any] | None = None
    # The choices' labels, in the order of the references.
    labels: tuple[str, ...] = ()
    mapped: str | None = None
    error: str | None = None
    filtered: bool = False


def stats(folder: Folder) -> Iterator[tuple[str, int, InstanceKey, Any, dict[str, Any]]]:
    """The place, line, key, split and stats of each entry. A key has an entry for each metric."""
    name = PER_INSTANCE if folder.has(PER_INSTANCE) else DISPLAY
    for place, line, entry in folder.records(name):
        given, about = entry.get("stats"), dig(entry, "stats", 0, "name")
        if isinstance(given, list) and all(isinstance(dig(s, "name", "name"), str) for s in given):
            given = {stat["name"]["name"]: stat.get("mean") for stat in given}
        if not isinstance(given, dict):
            raise InputError(
                f"{place}: stats is not a list of named stats.", "Copy the file again."
            )
        # Early versions have the perturbation only in the names of the stats.
        perturbation = entry.get("perturbation") or dig(about, "perturbation")
        key = _key(entry.get("instance_id"), perturbation, entry, place)
        yield place, line, key, dig(about, "split"), given


def replies(folder: Folder, keep_text: bool) -> Iterator[Completion]:
    """From the scenario's state, or else from the files that are published in its place."""
    for place, _, state in folder.records(STATE, ("request_states",)):
        instance = state.get("instance")
        key = _key(dig(instance, "id"), dig(instance, "perturbation"), state, place)
        # HELM scores the likeliest completion.
        completions = list_at(state, "result", "completions")
        best = max(completions, key=lambda c: as_number(dig(c, "logprob")) or 0, default=None)
        tokens = [
            {"token": dig(token, "text"), "logprob": dig(token, "logprob")}
            for token in list_at(best, "tokens")
        ]
        mapping = state.get("output_mapping")
        failed = dig(state, "result", "success") is not True
        yield Completion(
            key,
            _question(instance, keep_text),
            as_text(dig(best, "text")),
            tokens,
            labels=tuple(mapping) if isinstance(mapping, dict) else (),
            error=(as_text(dig(state, "result", "error")) or "no result") if failed else None,
            filtered=_is_filtered(
                dig(best, "finish_reason", "reason"), dig(state, "result", "error")
            ),
        )
    if folder.has(STATE):
        return
    questions = {
        _key(entry.get("id"), entry.get("perturbation"), {}, place): _question(entry, keep_text)
        for place, _, entry in folder.records(INSTANCES)
    }
    for place, _, entry in folder.records(DISPLAY):
        key = _key(entry.get("instance_id"), entry.get("perturbation"), entry, place)
        question = questions.get(key._replace(trial=0), Question())
        text, mapped = as_text(entry.get("predicted_text")), as_text(entry.get("mapped_output"))
        yield Completion(key, question, text, mapped=mapped)


def _is_filtered(*reasons: Any) -> bool:
    """Each of HELM's clients has its own words for a provider's content filter."""
    text = " ".join(reason for reason in reasons if isinstance(reason, str)).lower()
    return bool(re.search(r"content.(filter|policy|moderation|blocked)", text))


def _key(instance: Any, perturbation: Any, entry: dict[str, Any], place: str) -> InstanceKey:
    trial = as_count(entry.get("train_trial_index", 0))
    if trial is None:
        raise InputError(f"{place}: train_trial_index is not a count.", "Copy the file again.")
    return InstanceKey(
        identifier(instance, place, "the instance's id"), _label(perturbation), trial
    )


def _label(perturbation: Any) -> str | None:
    """One perturbation may be applied with several settings or seeds."""
    if not isinstance(perturbation, dict):
        return as_text(perturbation)
    settings = [
        f"{name}={value}"
        for name, value in sorted(perturbation.items())
        if name not in _PLAIN_PERTURBATION and value is not None and len(str(value)) <= 24
    ]
    return str(perturbation.get("name")) + (f":{','.join(settings)}" if settings else "")


def _question(instance: Any, keep_text: bool) -> Question:
    references = list_at(instance, "references")
    texts = [as_text(dig(reference, "output", "text")) for reference in references]
    correct = tuple(n for n, entry in enumerate(references) if "correct" in list_at(entry, "tags"))
    text = as_text(dig(instance, "input", "text"))
    # The references of a free answer are its truth, which may be corrected.
    asked = [text, texts if len(correct) < len(texts) else None]
    truth = texts[correct[0]] if correct else None
    split, sub_split = dig(instance, "split"), dig(instance, "sub_split")
    return Question(
        digest(asked) if text else None,
        split,
        sub_split,
        correct,
        truth,
        text if keep_text else None,
    )
