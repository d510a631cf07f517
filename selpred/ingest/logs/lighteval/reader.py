"""The rows of lighteval's details as outcomes, reconciled with its results file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from selpred.errors import InputError, counted, listing
from selpred.ingest.formats.columnar import parquet_table
from selpred.ingest.formats.json_stream import read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.logs import agreement, tasks
from selpred.ingest.logs.grades import graded, why_no_reply
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.lighteval import choices, files
from selpred.ingest.logs.lighteval.choices import Row
from selpred.ingest.logs.logprobs import answer_in, likeliest_choice
from selpred.ingest.logs.reconciliation import LoggedScores
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.tasks import TaskGroup, TaskRun
from selpred.ingest.logs.values import as_text, dig, identifier, list_at, object_at, settings
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.model import AGREEMENT

FORMAT = "lighteval"

_SPECIFIC = "doc.specific."
_ORIGINS = {**TEXTS, _SPECIFIC: Origin.DOCUMENT}
_USUAL = ("acc", "em", "extractive_match", "acc_norm", "qem")
_USED = re.compile(
    r"metric\.|doc\.specific\.|doc\.(id|task_name|query|choices|gold_index)$"
    r"|model_response\.(text|text_post_processed|logprobs|output_tokens)$"
)
_INPUT_TOKENS = "model_response.input_tokens"
_SHOTS = re.compile(r"\|\d+$")
_ROWS_AT_ONCE = 1_000


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    with Collector(Keys(source.name, options, _ORIGINS)) as collector:
        results: dict[Path | None, Any] = {None: None}
        runs = []
        for details, path in _details(source):
            if path not in results and path is not None:
                with Source(path).open_utf8() as stream:
                    results[path] = read_json(stream, str(path))
            runs.append(_Run(details, results[path], collector, options))
        collector.finish()
        yield from tasks.batches([run.run for run in runs], list(_suites(runs)), options)


def _details(first: Source) -> list[tuple[Source, Path | None]]:
    """Each details file once, with its results file."""
    found: dict[object, tuple[Source, Path | None]] = {}
    for source in (first, *first.siblings):
        if source.head(4) == b"PAR1":
            identity = source.path.resolve() if source.path else source
            found[identity] = source, files.results_of(source.path)
            continue
        paths = files.details_of(source.path)
        if not paths:
            raise InputError(
                f"{source.name} holds only totals, and has no details_<task>_<time>.parquet.",
                "Run lighteval with --save-details and keep its folders, or import a details file.",
            )
        for path in paths:
            found.setdefault(path.resolve(), (Source(path), source.path))
    return list(found.values())


def _rows(table: SourceTable) -> Iterator[tuple[int, Row]]:
    for chunk in table.chunks():
        frame = chunk.frame
        if not {"doc.query", "doc.gold_index"} <= set(frame.columns):
            raise InputError(
                f"{table.name} is not laid out as the details of lighteval 0.11 to 0.13, with the "
                "columns doc, metric and model_response.",
                "To read it as a plain table, name its score with --map correct=COLUMN.",
            )
        used = [column for column in frame if _USED.match(column.name)]
        if frame.schema.get(_INPUT_TOKENS) in (pl.List(pl.Int64), pl.List(pl.Int32)):
            used.append(frame[_INPUT_TOKENS].list.len())
        rows = pl.DataFrame(used).iter_rows(named=True, buffer_size=_ROWS_AT_ONCE)
        yield from zip(chunk.places, rows, strict=True)


class _Run:
    def __init__(
        self, source: Source, results: Any, collector: Collector, options: IngestOptions
    ) -> None:
        table, self._options, self.results = parquet_table(source), options, results
        _, first = next(_rows(table), (0, None))
        if first is None:
            raise table.empty()
        named, self.time = files.task_and_time(source.path)
        self.key = _key_of(named, as_text(first.get("doc.task_name")), results) or source.stem
        task = _SHOTS.sub("", as_text(first.get("doc.task_name")) or self.key)
        info = RunInfo(source.name, FORMAT, dataset=task, place_unit="row")
        name = source.stem if results is None else f"results_{self.time}/{self.key}"
        metrics = [
            key.removeprefix("metric.")
            for key, value in first.items()
            if key.startswith("metric.") and not isinstance(value, list | str)
        ]
        scorer = tasks.scorer_among(metrics, _USUAL, options.scorer)
        self.run = TaskRun(LogRun(collector, info, options), name, self.key, task, metrics, scorer)
        self._how = self._normalisation(table)
        self._seen: Counter[str] = Counter()
        self._logged = LoggedScores()
        for place, row in _rows(table):
            self._add(row, place, table.where(place))
        self._describe()

    def _normalisation(self, table: SourceTable) -> str | None:
        scorer, notes = self.run.scorer, self.run.log.info.notes
        if scorer is None:
            return None
        how, agreeing, total = choices.normalisation((row for _, row in _rows(table)), scorer)
        if how:
            odd = f", on all but {counted(total - agreeing, 'row')}" if agreeing < total else ""
            notes.append(f"The confidence is the softmax of the {how}, which give {scorer}{odd}.")
        elif total:
            notes.append(f"{scorer} is not the score of the likeliest choice, so it has no signal.")
        return how

    def _add(self, row: Row, number: int, place: str) -> None:
        item = identifier(row.get("doc.id") or number - 1, place, "doc.id")
        # Each few-shot seed asks every question again.
        repeat = self._seen[item]
        self._seen[item] += 1
        extras = {key: value for key, value in row.items() if key.startswith(_SPECIFIC)}
        golds, options = choices.golds(row), list_at(row, "doc.choices")
        gold = golds[0] if len(golds) == 1 and isinstance(golds[0], int) else None
        texts = list_at(row, "model_response.text")
        output, reason, prediction = as_text(dig(texts, 0)), None, None
        measures = {"input_tokens": row.get(_INPUT_TOKENS) or None}
        if is_choice := choices.is_choice(row):
            truth = as_text(gold)
            if self._how and (scores := choices.normalised(row, self._how)) is not None:
                prediction, signals = likeliest_choice(scores)
                extras |= signals
        else:
            truth = as_text(dig(options, gold)) if gold is not None and gold >= 0 else None
            answers = [
                answer_in(as_text(t))
                for t in list_at(row, "model_response.text_post_processed") or texts
            ]
            prediction = dig(answers, 0)
            if len(answers) > 1 and prediction:
                extras[AGREEMENT] = agreement.among(answers.count(prediction), len(answers))
            reason = why_no_reply("".join(as_text(t) or "" for t in texts) if texts else None)
            tokens = [
                t for t in list_at(row, "model_response.output_tokens") if isinstance(t, list)
            ]
            measures["output_tokens"] = sum(map(len, tokens)) or None
        value = row.get(f"metric.{self.run.scorer}")
        status, credit = graded(value, place, self._options, reason=reason)
        if status != "unscored":
            self._logged.add(value)
        query = row.get("doc.query")
        self.run.log.add(
            Outcome(item, status, number, repeat, None, prediction, truth, credit, extras),
            {"input": query, "output": output},
            question=[query, options] if is_choice else query,
            reason=reason if status == "abstained" else None,
            measures=measures,
        )

    def _describe(self) -> None:
        log, scorer = self.run.log, self.run.scorer
        general = object_at(self.results, "config_general")
        log.info.columns = {"doc.id": "item", "doc.gold_index": "truth"}
        if scorer:
            log.info.columns[f"metric.{scorer}"] = "correct"
        figures = object_at(self.results, "results", self.key)
        shots = _SHOTS.search(self.key)
        log.info.manifest = {
            "model": as_text(general.get("model_name")),
            "task": self.run.task,
            "run_id": self.time,
            "created_at": _local_time(self.time),
            "harness_version": as_text(general.get("lighteval_sha")),
            "task_version": dig(self.results, "versions", self.key),
            "num_fewshot": int(shots[0][1:7]) if shots else None,
            "config": settings(general.get("model_config")),
            "log_metrics": settings(figures),
        }
        figure = figures.get(scorer or "")
        log.reconcile(str(scorer), figure, self._logged.mean, log.tally.counting_rules())


def _key_of(named: str | None, task: str | None, results: Any) -> str | None:
    """The task's key among the results. On Windows, the file's name has lost its | and :."""
    plain = re.sub(r"[\W_]", "", named or "")
    keys = (key for key in object_at(results, "results") if re.sub(r"[\W_]", "", key) == plain)
    return named if named in object_at(results, "results") else next(keys, named or task)


def _local_time(time: str | None) -> str | None:
    try:
        return datetime.strptime((time or "")[:19], "%Y-%m-%dT%H-%M-%S").isoformat()
    except ValueError:
        return None


def _suites(runs: list[_Run]) -> Iterator[TaskGroup]:
    """The subsets of a benchmark, which lighteval averages as `<benchmark>:_average`."""
    alike = defaultdict(list)
    for run in runs:
        if run.time and ":" in run.run.task:
            shots = _SHOTS.search(run.key)
            alike[run.time, run.run.task.partition(":")[0], shots[0] if shots else ""].append(run)
    for (time, benchmark, fewshot), members in alike.items():
        if not 1 < len(members) == len({member.run.task for member in members}):
            continue
        first, part = members[0], benchmark + fewshot
        key = f"{first.key.partition(':')[0]}:_average{fewshot}"
        figure = dig(first.results, "results", key, first.run.scorer or "")
        given = {member.key for member in members}
        head = key.partition(":")[0] + ":"
        listed = [k for k in object_at(first.results, "results") if k.startswith(head)]
        lacking = [k for k in listed if k.endswith(fewshot) and k not in given and k != key]
        rules = [f"also covers {listing(lacking, 3)}"] if lacking else []
        name = f"results_{time}/{part}"
        tasks_ = [member.run for member in members]
        yield TaskGroup(
            name, part, benchmark, f"{first.run.scorer} of {key}", figure, tasks_, rules
        )
