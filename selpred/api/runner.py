"""The one runner of analyses: from the keywords of a `Store` method to its findings."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from selpred.analyses import catalog
from selpred.analyses.analysis import Analysis, Delivery, Inputs, Request
from selpred.api.references import Opened, opened
from selpred.arguments import as_tuple
from selpred.errors import UsageError, counted, listing, quoted
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.notes import open_doubts
from selpred.render import files
from selpred.result import Findings
from selpred.samples.selection import Arm, Selection

# Each takes the keywords that have the names of its fields.
_SHARED: dict[str, Callable[..., Any]] = {
    "selection": Selection,
    "choice": MetricChoice,
    "resampling": Resampling,
    "delivery": Delivery,
}

# These say which runs to open, and how. No analysis sees them.
_OF_THE_STORE = ("runs_where", "wait", "no_read_log")


def run(
    store: Path, methods: type, verb: str, runs: Sequence[object], keywords: Mapping[str, Any]
) -> tuple[Findings, Delivery, list[object]]:
    """The findings, what to do with them, and the inputs that must not be overwritten.

    `methods` is the class that has the verbs' signatures.
    """
    analysis, keywords = catalog.load(verb), dict(keywords)
    reading, scheduler = keywords.pop("reading"), keywords.pop("scheduler", None)
    runs_where = keywords.get("runs_where")
    named = {option: _several(keywords.pop(option)) for option in analysis.run_options}
    flags = _checked(verb, analysis, keywords)
    runs = [one for given in runs for one in _several(given)]
    runs = runs or (["*"] if runs_where is not None else [])
    references = [*runs, *(one for given in named.values() for one in given)]
    if analysis.needs_runs and not references:
        raise UsageError(f"{verb} needs a run or a file.", "`selpred runs` lists the stored runs.")
    with (
        _spread(flags.pop("resampling"), scheduler) as resampling,
        opened(store, verb, references, flags["selection"], reading, runs_where) as found,
    ):
        matches, rest = found.matches[: len(runs)], iter(found.matches[len(runs) :])
        arms = {key: [arm for _ in given for arm in next(rest)] for key, given in named.items()}
        sources = [*found.files, *(keywords[option] for option in analysis.file_options)]
        request = Request(
            found.reader,
            matches if runs_where is None else _kept(found, runs, matches, runs_where),
            resampling=resampling,
            named={key: list(dict.fromkeys(own)) for key, own in arms.items() if own},
            inputs=Inputs(sources, reading, found.notes),
            store=store,
            verbs=_Verbs(methods, found),
            **flags,
        )
        if request.selection.macro is not None:
            found.reader.average_alike(request.arms, request.selection)
        findings = analysis.run(request)
    if runs_where is not None:
        findings.provenance["parameters"]["runs_where"] = runs_where
    notes = list(dict.fromkeys([*findings.assumptions, *found.notes]))
    findings = replace(findings, assumptions=notes, _view=analysis.view)
    if "check" in keywords:
        findings = replace(findings, failures=[*findings.failures, *_doubted(findings)])
    return findings, flags["delivery"], sources


def _doubted(findings: Findings) -> list[str]:
    """No gate passes while the input may be misread in a way that could change its answer."""
    doubts = open_doubts(findings.assumptions, signal=findings._gates_signal)
    return [f"the warning {doubt.kind} is open. {doubt}" for doubt in doubts]


def _kept(
    found: Opened, runs: Sequence[object], matches: list[list[Arm]], where: str
) -> list[list[Arm]]:
    """The matches under --runs-where. Beside a glob, a named run stays: it may be the baseline."""
    by_name = [
        list(map(str, arms)) == [run] if isinstance(run, str) else False
        for run, arms in zip(runs, matches, strict=True)
    ]
    exempt = [named and not all(by_name) for named in by_name]
    sides = list(zip(matches, exempt, strict=True))
    tested = list(dict.fromkeys(arm.run for arms, stays in sides if not stays for arm in arms))
    kept = found.reader.meeting(tested, where)
    named = [quoted(arms[0].run) for arms, stays in sides if stays]
    also = f", beside {listing(named, 3)}, given by name" if named else ""
    found.notes.append(f"--runs-where keeps {len(kept):,} of {counted(len(tested), 'run')}{also}.")
    left = ([arm for arm in arms if stays or arm.run in kept] for arms, stays in sides)
    return list(filter(None, left))


def _spread(resampling: Resampling, scheduler: object) -> AbstractContextManager[Resampling]:
    if scheduler is None:
        return nullcontext(resampling)
    from selpred.inference import cluster

    return cluster.spread(resampling, scheduler)


def _several(given: object) -> Sequence[object]:
    return given if isinstance(given, list | tuple) else () if given is None else (given,)


def _checked(verb: str, analysis: Analysis[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a request that hold flags. A verb's own options have the first pick."""
    left = {name: value for name, value in keywords.items() if name not in _OF_THE_STORE}
    flags = {
        name: _take(kind, left) for name, kind in {"options": analysis.options, **_SHARED}.items()
    }
    if left:
        raise TypeError(f"nothing takes these keywords of {verb}: {', '.join(left)}")
    # Before the work, which may be long.
    delivery = flags["delivery"]
    for path, extensions in (
        (delivery.output, analysis.extensions),
        (delivery.plot, files.PICTURES),
    ):
        if path is not None:
            files.check_target(Path(path), extensions)
    return flags


def _take(make: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """Call `make` with the keywords that it names, which are removed."""
    own = {}
    for name, parameter in inspect.signature(make).parameters.items():
        if name in keywords:
            value = keywords.pop(name)
            own[name] = as_tuple(value) if parameter.annotation == "tuple[str, ...]" else value
    return make(**own)


@dataclass(frozen=True)
class _Verbs:
    methods: type
    found: Opened

    def defaults(self, verb: str) -> dict[str, Any]:
        parameters = inspect.signature(getattr(self.methods, verb)).parameters.values()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

    def run(self, verb: str, arms: Sequence[Arm], keywords: Mapping[str, Any]) -> Findings:
        analysis = catalog.load(verb)
        given = self.defaults(verb) | dict(keywords)
        unused = ("scheduler", *analysis.run_options)
        flags = _checked(verb, analysis, {k: v for k, v in given.items() if k not in unused})
        reader = self.found.reader
        reader.test_runs = {}
        self.found.looks.append((verb, flags["selection"], reader.test_runs))
        findings = analysis.run(Request(reader, [[arm] for arm in arms], **flags))
        return replace(findings, _view=analysis.view)
