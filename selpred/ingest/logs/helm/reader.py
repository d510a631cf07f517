"""A HELM run's instances as outcomes, reconciled with its stats.json."""

from __future__ import annotations

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from selpred.errors import InputError, counted
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs import tasks
from selpred.ingest.logs.grades import graded, why_no_reply
from selpred.ingest.logs.helm import folders, instances
from selpred.ingest.logs.helm.folders import Folder
from selpred.ingest.logs.helm.instances import Completion, InstanceKey, Question
from selpred.ingest.logs.keys import Keys
from selpred.ingest.logs.logprobs import answer_in
from selpred.ingest.logs.reconciliation import LoggedScores, agree
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.tasks import TaskGroup, TaskRun
from selpred.ingest.logs.values import as_count, as_number, as_text, dig, object_at, settings
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

FORMAT = "helm"

# These score an answer at the end of a long reply, and are their scenarios' headline stats.
_EXTRACTING = (
    *("chain_of_thought_correctness", "math_equiv_chain_of_thought", "final_number_exact_match"),
    "exact_match_indicator",
)
_USUAL = (*_EXTRACTING, "math_equiv", "exact_match", "quasi_exact_match", "f1_score")
_MEASURES = {
    "num_prompt_tokens": "input_tokens",
    "num_output_tokens": "output_tokens",
    "inference_runtime": "latency_s",
}
_KEPT = (*_MEASURES, "max_prob", "predicted_index", "finish_reason_length")
_BOOKKEEPING = re.compile(
    r"num_|finish_reason|training_|inference_|(batch_size|prompt_truncated|logprob|max_prob"
    r"|predicted_index)$"
)
_SPLITS = {"train": "train", "valid": "dev", "test": "test"}


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    with Collector(Keys(source.name, options, TEXTS)) as collector:
        found = [_Run(folder, collector, options) for folder in _folders(source)]
        collector.finish()
        yield from tasks.batches([run.run for run in found], list(_suites(found)), options)


def _folders(first: Source) -> Iterator[Folder]:
    sources = [s for s in (first, *first.siblings) if not folders.is_summary(s.path)]
    if not sources:
        raise InputError(f"{first.name} holds only HELM's totals.", "Import the run folders.")
    seen = set()
    for source in sources:
        if not folders.is_in_a_run(source.path):
            yield Folder(source, folders.PER_INSTANCE)
        elif source.path and (folder := source.path.parent.resolve()) not in seen:
            seen.add(folder)
            yield Folder(source)


class _Run:
    def __init__(self, folder: Folder, collector: Collector, options: IngestOptions) -> None:
        self._folder, self._options = folder, options
        spec = folder.spec()
        name = as_text(spec.get("name")) or folder.stem
        self.adapter = object_at(spec, "adapter_spec")
        self.scenario = name.partition(":")[0]
        arguments = sorted(object_at(spec, "scenario_spec", "args").items())
        subject = ",".join(f"{key}={value}" for key, value in arguments if value is not None)
        task = f"{self.scenario}:{subject}" if subject else self.scenario
        log = LogRun(collector, RunInfo(folder.name, FORMAT, dataset=task), options)
        self.run = TaskRun(log, name, name, task)
        # By split and trial: the unperturbed instances' scores.
        self._logged: dict[tuple[str | None, int], LoggedScores] = defaultdict(LoggedScores)
        self._perturbed = 0
        waiting = self._stats()
        # With no log-probabilities, HELM has exp(0) for every instance.
        stated = (as_number(stats.get("max_prob")) for stats in waiting.values())
        self._has_probabilities = any(p is not None and p < 1 for p in stated)
        if not waiting:
            raise InputError(f"{folder.name} has no instances.", "Check that the run finished.")
        for reply in chain(instances.replies(folder, options.keep_text), _unreplied(waiting)):
            if (stats := waiting.pop(reply.key, None)) is not None:
                self._add(reply, stats)
        self._describe(spec)
        self.figure = self._reconcile()

    def _stats(self) -> dict[InstanceKey, dict[str, Any]]:
        """The few stats of each instance that are used. The files list them in different orders."""
        waiting: dict[InstanceKey, dict[str, Any]] = {}
        metrics: dict[str, None] = {}
        run = self.run
        for _, line, key, split, stats in instances.stats(self._folder):
            if new := [n for n in stats if n not in metrics and not _BOOKKEEPING.match(n)]:
                metrics |= dict.fromkeys(new)
                run.scorer = tasks.scorer_among(metrics, _USUAL, self._options.scorer)
            kept = waiting.setdefault(key, {"line": line, "split": split})
            kept |= {name: stats[name] for name in (*_KEPT, run.scorer) if name and name in stats}
        run.metrics = list(metrics)
        return waiting

    def _add(self, reply: Completion, stats: dict[str, Any]) -> None:
        key, question, scorer = reply.key, reply.question, self.run.scorer
        place = f"{self._folder.name}, instance {key.instance}"
        prediction, truth = _labels(reply, stats)
        # The text of a choice that was scored separately is the prompt, and no reply.
        generated = "predicted_index" not in stats
        text = reply.text if generated and not reply.error else None
        reason = why_no_reply(text, refused=reply.filtered)
        value = stats.get(scorer or "")
        status, credit = graded(value, place, self._options, reason=reason)
        if reply.error and not reply.filtered:
            status, credit = "error", None
        split = as_text(stats["split"] or question.split)
        self._perturbed += key.perturbation is not None
        if key.perturbation is None:
            self._logged[split, key.trial].add(value)
        extras: dict[str, Any] = {"perturbation": key.perturbation, "sub_split": question.sub_split}
        if self._has_probabilities:
            # That of a whole chain of thought is not the answer's.
            extras["max_prob" if scorer in _EXTRACTING else "confidence"] = stats.get("max_prob")
        item = f"{key.instance}/{key.perturbation}" if key.perturbation else key.instance
        outcome = Outcome(item, status, stats["line"], key.trial, key.instance, prediction, truth)
        # A multiple-choice reply is limited to its one token, and so always ends by its length.
        cut_off = generated and stats.get("finish_reason_length") == 1
        cut_off = cut_off and not (self.adapter.get("max_tokens") in (1, 5) and prediction)
        self.run.log.add(
            outcome._replace(
                correct=credit,
                split=_SPLITS.get(split or ""),
                extras={name: value for name, value in extras.items() if value is not None},
            ),
            {
                "input": question.text,
                "output": reply.text if generated else None,
                "error": reply.error,
            },
            reply.tokens if generated and self._has_probabilities else None,
            question=question.digest,
            reason=reason if status == "abstained" else None,
            cut_off="max_tokens" if cut_off else None,
            measures={ours: stats.get(theirs) for theirs, ours in _MEASURES.items()},
        )

    def _describe(self, spec: dict[str, Any]) -> None:
        info = self.run.log.info
        info.columns = {"instance_id": "item", "train_trial_index": "repeat", "split": "split"}
        if self.run.scorer:
            info.columns[self.run.scorer] = "correct"
        info.manifest = {
            "model": as_text(self.adapter.get("model")),
            "task": self.run.task,
            "run_id": as_text(spec.get("name")),
            "config": settings(self.adapter),
        }
        if not self._has_probabilities:
            info.notes.append("The run has no log-probabilities, so max_prob is not a confidence.")

    def _reconcile(self) -> Any:
        """Returns the figure of the test split, or else of the only one."""
        log, scorer = self.run.log, self.run.scorer
        figures = {
            as_text(dig(stat, "name", "split")): stat.get("mean")
            for _, _, stat in self._folder.records(folders.TOTALS)
            if dig(stat, "name", "name") == scorer
            and object_at(stat, "name").keys() <= {"name", "split"}
        }
        trials = defaultdict(list)
        counts: Counter[str | None] = Counter()
        for (split, _), logged in self._logged.items():
            if logged.mean is not None:
                trials[split].append(logged.mean)
                counts[split] += logged.count
        ours = {split: statistics.fmean(means) for split, means in trials.items()}
        main = "test" if "test" in ours else next(iter(ours), None)
        self.rules = ["leaves out the perturbed copies"] if self._perturbed else []
        if len(ours) > 1:
            self.rules.append(f"covers the {main} split alone")
        # Published predictions have no split without their instances.
        figure = figures.get(main or ("test" if len(figures) > 1 else next(iter(figures), None)))
        metric = f"{scorer} on {main}" if main else str(scorer)
        log.reconcile(metric, figure, ours.get(main), self.rules + log.tally.counting_rules())
        log.info.manifest["log_metrics"] = {str(split): mean for split, mean in figures.items()}
        for split in ours.keys() & figures.keys() - {main}:
            theirs = as_number(figures[split]) or 0.0
            same = "the same" if agree(ours[split], theirs) else f"{theirs:.4f}"
            log.info.notes.append(
                f"On {counted(counts[split], 'row')} of {split} ({_SPLITS.get(split or '')} here), "
                f"{scorer} is {ours[split]:.4f}, and the log's is {same}."
            )
        return figure


def _unreplied(waiting: dict[InstanceKey, dict[str, Any]]) -> Iterator[Completion]:
    for key in list(waiting):
        yield Completion(key, Question())


def _labels(reply: Completion, stats: dict[str, Any]) -> tuple[str | None, str | None]:
    """The prediction and the truth, in the same terms."""
    correct = reply.question.correct
    only = correct[0] if len(correct) == 1 else None
    if "predicted_index" in stats:
        return as_text(as_count(stats["predicted_index"])), as_text(only)
    if reply.labels:
        return answer_in(reply.text), dig(list(reply.labels), only) if only is not None else None
    return reply.mapped or answer_in(reply.text), reply.question.truth


def _suites(runs: list[_Run]) -> Iterator[TaskGroup]:
    """The subjects of one scenario, for one model and method. HELM shows their plain mean."""
    alike = defaultdict(list)
    for run in runs:
        model, method = (as_text(run.adapter.get(key)) for key in ("model", "method"))
        alike[run.scenario, model, method].append(run)
    models = Counter(key[:2] for key in alike)
    for (scenario, model, method), members in alike.items():
        if model is None or not 1 < len(members) == len({member.run.task for member in members}):
            continue
        stated = f"method={method}," if models[scenario, model] > 1 else ""
        name = f"{scenario}:{stated}model={model.replace('/', '_')}"
        figures = [member.figure for member in members]
        known = all(isinstance(figure, int | float) for figure in figures)
        yield TaskGroup(
            *(name, name, scenario, f"mean {members[0].run.scorer}"),
            statistics.fmean(figures) if known else None,
            [member.run for member in members],
            list(dict.fromkeys(rule for member in members for rule in member.rules)),
        )
