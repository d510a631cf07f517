"""A results file's groups of tasks, such as MMLU and its four fields, each as one run too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from selpred.errors import counted, listing
from selpred.ingest.logs.lm_eval import figures
from selpred.ingest.logs.lm_eval.samples import FilterRun
from selpred.ingest.logs.suites import Suite
from selpred.ingest.logs.values import list_at, object_at, settings, storable
from selpred.ingest.records import RunInfo


class Group(NamedTuple):
    name: str
    suite: Suite
    runs: list[FilterRun]
    # The tasks under each of its direct members, which may be groups themselves.
    branches: dict[str, list[str]]

    def tags(self, run: FilterRun) -> dict[str, str]:
        tags = {"task": run.task or ""}
        for branch, tasks in self.branches.items():
            if run.task in tasks and branch != run.task:
                tags["subgroup"] = branch
        return tags


def groups_of(source: str, results: Any, runs: list[FilterRun]) -> Iterator[Group]:
    """One for each group, or for each group and filter where some task has several."""
    for name in object_at(results, "group_subtasks"):
        branches = {child: _tasks_under(results, child) for child in _children(results, name)}
        tasks = {task for under in branches.values() for task in under}
        own = [run for run in runs if run.task in tasks]
        if not own or len(tasks) < 2 or any(run.task == name for run in runs):
            continue
        parts = {name: own}
        if len({run.task for run in own}) < len(own):
            filters = dict.fromkeys(run.filter for run in own)
            parts = {f"{name}/{f}": [run for run in own if run.filter == f] for f in filters}
        for part, members in parts.items():
            info = RunInfo(source, own[0].log.info.format, storable(part), dataset=storable(name))
            yield Group(name, Suite(info), members, branches)


def grouped_tasks(results: Any) -> set[str]:
    groups = object_at(results, "group_subtasks")
    return {child for name in groups for child in _children(results, name)}


def _children(results: Any, name: str) -> list[str]:
    return [child for child in list_at(results, "group_subtasks", name) if isinstance(child, str)]


def _tasks_under(results: Any, top: str) -> list[str]:
    names = [top]
    for name in names:
        names += [child for child in _children(results, name) if child not in names]
    return [name for name in names if not _children(results, name)]


def finish(group: Group, results: Any, stem: str) -> None:
    """Call once the batches of all its tasks have passed through the suite."""
    suite = group.suite
    totals = object_at(results, "groups", group.name) | object_at(results, "results", group.name)
    suite.info.manifest = {"task": group.name, "log_metrics": settings(totals)}
    rules = suite.tally.counting_rules()
    held = {run.task: run.log for run in group.runs}
    if lacking := [task for under in group.branches.values() for task in under if task not in held]:
        suite.info.notes.append(f"It lacks the samples of some of its tasks: {listing(lacking)}.")
        rules.append(f"also covers {counted(len(lacking), 'other task')}")
    name, *others = {figures.figure_name(run, totals) for run in group.runs}
    branches = [[held[task] for task in under if task in held] for under in group.branches.values()]
    theirs = None if others else totals.get(name)
    suite.reconcile("accuracy" if others else name, theirs, rules, branches)
    suite.finish(stem)
