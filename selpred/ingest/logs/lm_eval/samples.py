"""A samples file's rows as outcomes: one run for each filter."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from selpred.errors import InputError
from selpred.ingest.formats.json_stream import json_records
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.grades import graded, why_no_reply
from selpred.ingest.logs.keys import Origin
from selpred.ingest.logs.lm_eval import metrics
from selpred.ingest.logs.lm_eval.choices import choice_of, is_loglikelihood
from selpred.ingest.logs.lm_eval.votes import Votes
from selpred.ingest.logs.reconciliation import LoggedScores
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.values import (
    as_text,
    dig,
    digest,
    flattened,
    identifier,
    list_at,
    object_at,
    record_at,
    storable,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import RunInfo
from selpred.model import AGREEMENT

FORMAT, LMMS_FORMAT = "lm-eval", "lmms-eval"
ORIGINS = {**TEXTS, "doc.": Origin.DOCUMENT, "score.": Origin.DOCUMENT}
MISSED = "[invalid]"

# What lmms-eval writes on every row.
_HASH_OF_NULL = hashlib.sha256(b"null").hexdigest()
_MOST_GRADES = 10


@dataclass(eq=False)
class FilterRun:
    log: LogRun
    task: str | None
    filter: str
    votes: Votes
    first_id: Any
    scorer: str | None = None
    # All that its rows have.
    metrics: dict[str, None] = field(default_factory=dict)
    logged: LoggedScores = field(default_factory=LoggedScores)
    # (gold, prediction), for a metric that is logged so.
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)
    # Rows whose logged score is not what the likeliest choice earns.
    at_odds: int = 0
    # Some of the partial credits on its multiple-choice rows.
    fractions: set[float] = field(default_factory=set)
    has_groups: bool = False

    @property
    def credit_is_a_probability(self) -> bool:
        """As in TruthfulQA MC2. A scale of partial credit would have only a few values."""
        many = len(self.fractions) > min(_MOST_GRADES, max(self.logged.count // 2, 2))
        return many or (bool(self.fractions) and "mc2" in f"{self.task} {self.scorer}")


def read_samples(
    source: Source, task: str | None, results: Any, collector: Collector, options: IngestOptions
) -> list[FilterRun]:
    runs: dict[str, FilterRun] = {}
    with source.open_utf8() as stream:
        for _, line, value in json_records(stream, source.name):
            row = record_at(value, f"{source.name}, line {line:,}", "the row")
            is_lmms = "input" in row and "arguments" not in row
            if is_lmms:
                _nest(row)
            name = as_text(row.get("filter"))
            if name is None:
                name = _unnamed_filter(runs, row)
            if name not in runs:
                info = RunInfo(source.name, LMMS_FORMAT if is_lmms else FORMAT)
                # Without its task's name, a file pairs with those that start with its document.
                start = _hash_of(row) or (digest(row["input"])[:12] if is_lmms else source.stem)
                info.dataset = storable(task or f"{info.format}-{start}")
                votes = Votes(dig(results, "configs", task or ""), name)
                log = LogRun(collector, info, options)
                runs[name] = FilterRun(log, task, name, votes, row.get("doc_id"))
            _add(runs[name], row, line, options)
    if not runs:
        raise InputError(f"{source.name} holds no sample.", "Remove it, or run the task again.")
    return list(runs.values())


def _nest(row: dict[str, Any]) -> None:
    """Put back the lists that lmms-eval leaves out around a document's only request."""
    filtered = row.get("filtered_resps")
    if not isinstance(filtered, list) or is_loglikelihood(filtered):
        row["filtered_resps"] = filtered = [filtered]
    given = row.get("resps", filtered)
    given = given if isinstance(given, list) else [given]
    row["resps"] = given if list_at(given, 0) else [given]


def _unnamed_filter(runs: dict[str, FilterRun], row: dict[str, Any]) -> str:
    """Old files write one filter's rows after another's, so a new one starts where ids restart."""
    if not runs:
        return "filter_1"
    last = list(runs.values())[-1]
    return f"filter_{len(runs) + 1}" if row.get("doc_id") == last.first_id else last.filter


def _hash_of(row: dict[str, Any]) -> str:
    logged = as_text(row.get("doc_hash")) or ""
    return "" if logged == _HASH_OF_NULL else logged[:12]


def _metric_of(run: FilterRun, row: dict[str, Any], options: IngestOptions) -> str | None:
    """The run's metric, chosen at its first row. In MME and its like, each row has its own."""
    if run.scorer in row:
        return run.scorer
    found = metrics.metrics_in(row)
    run.metrics.update(dict.fromkeys(found))
    own = options.scorer if options.scorer in found else metrics.default_metric(row, found)
    if not run.log.statuses:
        run.scorer = own
    is_wrapped = isinstance(row.get(own or ""), dict) and options.scorer is None
    return own if is_wrapped and run.scorer else run.scorer


def _add(run: FilterRun, row: dict[str, Any], line: int, options: IngestOptions) -> None:
    place = f"{run.log.info.source}, line {line:,}"
    doc_id = identifier(row.get("doc_id"), place, "doc_id")
    metric = _metric_of(run, row, options)
    value, logged = metrics.logged_value(row, metric), metrics.score_of(row, metric)
    run.logged.add(logged)
    extras = flattened("doc.", row.get("doc"))
    extras.update(flattened("score.", row.get(metric or "")))
    extras.pop("score.score", None)
    prompt = dig(row, "arguments", "gen_args_0", "arg_0") or dig(row, "arguments", 0, 0)
    texts = {"input": prompt or row.get("input")}
    prediction, truth, reason = None, as_text(row.get("target")), None
    if choice := choice_of(row, metric, place):
        prediction, truth = choice.prediction, choice.truth
        extras.update(choice.signals)
        if logged in (0, 1):
            run.at_odds += bool(prediction and truth and (prediction == truth) != logged)
        elif logged and 0 < logged < 1 and len(run.fractions) <= _MOST_GRADES:
            run.fractions.add(logged)
    elif isinstance(answer := dig(row, "filtered_resps", 0), str):
        prediction, texts["output"] = answer, dig(row, "resps", 0, 0)
        if len(samples := list_at(row, "resps", 0)) > 1:
            extras[AGREEMENT] = run.votes.agreement(answer, samples)
        if logged == 0:
            reason = _reason(answer, samples)
            value = MISSED if answer == MISSED and MISSED in options.grade else value
        if options.keep_text:
            texts |= {"answer": answer, "target": truth}
    if pair := metrics.pair_of(row, metric):
        run.pairs[pair] += 1
        truth = str(pair[0]) if choice else truth
    status, credit = graded(value, place, options, reason=reason)
    item = f"{run.task}/{doc_id}" if run.task else doc_id
    # An item's group is locked, so a run whose document differs under this id is refused.
    group = f"doc_hash:{start}" if (start := _hash_of(row)) else None
    run.has_groups = run.has_groups or group is not None
    run.log.add(
        Outcome(item, status, line, 0, group, prediction, truth, credit, extras),
        texts,
        question=row.get("doc") or row.get("input"),
        reason=reason,
        measures=_tokens(row),
    )


def _reason(answer: str, samples: list[Any]) -> str | None:
    """Why an answer that earned nothing is none at all."""
    if answer.strip() not in ("", MISSED):
        return None
    text = "".join(as_text(sample) or "" for sample in samples)
    return why_no_reply(text) or "invalid_response_format"


def _tokens(row: dict[str, Any]) -> dict[str, float]:
    """lmms-eval counts them for each request."""
    used: dict[str, float] = {}
    for request in list_at(row, "token_counts"):
        for name in ("input_tokens", "output_tokens", "reasoning_tokens"):
            if type(count := object_at(request).get(name)) is int:
                used[name] = used.get(name, 0) + count
    return used
