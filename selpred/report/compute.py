"""`report`: the other verbs' findings on one page."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from selpred._version import __version__
from selpred.analyses.analysis import Analysis, Request
from selpred.display import Column, Page, Part, Table
from selpred.errors import UsageError, counted, listing
from selpred.inference.builder import ESTIMATES, resampling_note
from selpred.inference.resampling import CORRECTED, Resampling
from selpred.model import DEFAULT_RESAMPLES, DEFAULT_STORE, STATUSES, STORE_VARIABLE
from selpred.notes import OTHER_WARNINGS, kind_of
from selpred.render import estimates, files
from selpred.render.plots import forests
from selpred.report import history, identical, ranks, reliability, sections, summary
from selpred.report.calls import Calls, command_line
from selpred.report.overview import ANSWERS, FORECASTS, VERDICTS, Profile, overview
from selpred.report.preference import rank
from selpred.result import Findings, View

ROWS = ESTIMATES | pl.Schema(dict.fromkeys(("dataset", "standing"), pl.String))

_FOR_EVERY_VERB = ("loss", "where", "split", "macro", "answered_only")
# From here on, analytic intervals hold their level.
_LARGE_GROUPS, _LARGE_ERRORS = 1000, 100
_FEW_ROWS = 20_000
_NOUNS = {ANSWERS: "run", FORECASTS: "forecaster", VERDICTS: "judge"}
_ANALYTIC = (
    "There are enough groups and errors for analytic intervals, so each analysis whose command has "
    "--ci analytic uses them in place of resamples."
)


@dataclass(frozen=True)
class Options:
    max_risk: float | None
    pass_: tuple[str, ...]
    ratings: bool
    title: str | None

    def __post_init__(self) -> None:
        if self.max_risk is not None and not self.max_risk > 0:
            raise UsageError(f"--max-risk {self.max_risk} is not above 0.", "For 5%, write 0.05.")


def report(request: Request[Options]) -> Findings:
    selection, resampling, options = request.selection, request.resampling, request.options
    with request.reader.held():
        found = overview(request.reader, request.arms, selection)
    # What every verb gets, as far as it takes it.
    shared = {name: getattr(selection, name) for name in _FOR_EVERY_VERB}
    shared |= {"seed": resampling.seed, "threads": resampling.threads, **resampling.parameters()}
    own: dict[str, Any] = {
        "max_risk": options.max_risk,
        "pass_": list(options.pass_),
        "ratings": options.ratings,
        "title": options.title,
    }
    parameters = request.parameters(selection) | own | resampling.parameters()
    del parameters["nulls"]
    whole, db = Part(""), _named_in_commands(request.store)
    if request.inputs.sources:
        _note_imports(whole, request, db)
    assert request.verbs is not None
    parts, frames, digest = [], [ROWS.to_frame()], hashlib.sha256()
    for family in found.families:
        part = Part(_title(family, len(found.families) > 1))
        calls = Calls(request.verbs, db, shared, part, _is_large(family, resampling))
        if calls.is_large:
            part.assume("Intervals", _ANALYTIC)
        # Long resampling must let writers in.
        is_quick = calls.is_large or sum(run.counts["rows"] for run in family) <= _FEW_ROWS
        with request.reader.held() if is_quick else nullcontext():
            frames += _report_on(calls, family, parameters, request, found.builder.notes)
        _order_findings(calls.part)
        _name_the_unused(calls.part, family)
        parts.append(calls.part)
        for result in calls.results.values():
            digest.update(str(result.provenance["fingerprint"]).encode())
    whole.left_out |= {f"Run {run}": cause for run, cause in found.unread.items()}
    whole.assume("Throughout", resampling_note(resampling))
    if selection.macro is not None:
        whole.assume("Throughout", "Curves, slices, thresholds and drift pool all rows.")
    if len(parts) > 1:
        whole.assume(
            "Pairing",
            "Runs are set against each other only if they are of one dataset, kind and loss, and "
            "share most of their items and those items' truths.",
        )
    for part in (whole, *parts):
        whose = f" for {part.title}" if part.title and len(parts) > 1 else ""
        found.builder.notes += (f"Left out{whose}: {x}: {why}" for x, why in part.left_out.items())
    findings = found.builder.findings(
        "report",
        pl.concat(frames),
        parameters,
        seed=shared["seed"],
        conclusions=[line for part in parts for line in _conclusions(part, len(parts) > 1)],
    )
    findings.provenance["fingerprint"] = digest.hexdigest()
    profiles = [profile for family in found.families for profile in family]
    colophon = f"selpred {__version__}, seed {shared['seed']}, inputs {digest.hexdigest()[:16]}"
    title = parts[0].title if len(parts) == 1 else counted(len(profiles), "run")
    scope = _scope(findings, shared)
    title = parameters["title"] or f"selpred report: {title}"
    warnings = [warning["text"] for warning in findings.warnings]
    page = Page(title, scope, parts, _counts(profiles), whole, colophon, warnings)
    return replace(findings, _page=page)


def _is_large(family: Sequence[Profile], resampling: Resampling) -> bool:
    """Whether the default intervals may give way to analytic ones."""
    is_default = (resampling.ci, resampling.resamples) == (CORRECTED, DEFAULT_RESAMPLES)
    return is_default and all(
        run.kind == ANSWERS
        and run.loss == "zero_one"
        and run.counts["effective_groups"] >= _LARGE_GROUPS
        and min(run.counts["errors"], run.counts["answered"] - run.counts["errors"])
        >= _LARGE_ERRORS
        for run in family
    )


def _named_in_commands(store: Path) -> str | None:
    """The store's path, relative where it is in this folder. None if --db can be left out."""
    folder = Path.cwd().resolve()
    name = str(store.relative_to(folder) if store.is_relative_to(folder) else store)
    return None if name == DEFAULT_STORE and not os.environ.get(STORE_VARIABLE) else name


def _note_imports(whole: Part, request: Request[Options], db: str | None) -> None:
    """The commands name stored runs, so they start by storing the files."""
    sources, reading = request.inputs.sources, request.inputs.reading
    whole.assume("Files", *request.inputs.notes)
    paths = [os.fspath(one) for one in sources if isinstance(one, str | os.PathLike)]
    if len(paths) < len(sources) or not isinstance(reading.get("truth", ""), str | os.PathLike):
        whole.assume("Commands", "Tables were given in Python. Ingest them before the commands.")
        return
    for path in dict.fromkeys(paths):
        # Files that share a stem were named by their paths.
        name = {"run": path} if any(arm.run == path for arm in request.arms) else {}
        command = command_line("ingest", [path], {**reading, **name, "db": db})
        whole.commands.append(("Import", command))


def _title(family: Sequence[Profile], is_one_of_several: bool) -> str:
    names = [profile.run for profile in family]
    runs = " and ".join(names) if len(names) < 3 else counted(len(names), _NOUNS[family[0].kind])
    return f"{runs}, on dataset {family[0].dataset}" if is_one_of_several else runs


def _report_on(
    calls: Calls,
    profiles: Sequence[Profile],
    parameters: Mapping[str, Any],
    request: Request[Options],
    notes: list[str],
) -> list[pl.DataFrame]:
    """Fill in a part, and give its leaderboard if there is one."""
    part, kind = calls.part, profiles[0].kind
    part.headline = "Nothing could be measured: see what is left out."
    ranking = rank(calls, profiles)
    if ranking is not None:
        part.headline = summary.headline(ranking)
        part.say("Why", *summary.evidence(ranking, calls.shared["level"]))
    if kind == VERDICTS:
        leaders = [arm.run for arm in ranking.by_run] if ranking else []
        runs = list(dict.fromkeys([*leaders, *(profile.run for profile in profiles)]))
        corrected = sections.judges(calls, runs, parameters["pass_"], parameters["ratings"])
        if corrected and (len(runs) == 1 or ranking is None or parameters["ratings"]):
            part.headline = corrected
        elif ranking is None:
            part.headline = "No verdict has a human label, so no pass rate can be corrected."
        if parameters["ratings"]:
            # The rest takes a verdict to be right only where it equals the label.
            part.findings.pop("Why", None)
            return []
    if ranking is None:
        return []
    family = sections.Family(calls, {profile.run: profile for profile in profiles}, ranking)
    board = sections.leaderboard(family)
    if board is not None and len(ranking.arms) == 1 and kind != VERDICTS:
        part.headline = summary.alone(board, family.leader, family.first.loss)
    sections.other_cut(family)
    costs = sections.costs(family)
    sections.paired_tests(family)
    ranks.section(family)
    history.sections(family, request.reader)
    notes += (n for n in (board.assumptions if board else ()) if kind_of(n) in OTHER_WARNINGS)
    if board is not None and kind == FORECASTS:
        sections.pit(family, board)
    sections.risk_coverage(family)
    if kind != FORECASTS:
        sections.signals(family)
        if board is not None:
            sections.reliability(family, board)
    reliability.cohorts(family, identical.find(request.reader, request.selection, family))
    if kind != FORECASTS:
        reliability.threshold(family, parameters["max_risk"])
        reliability.drift(family)
    if board is None:
        return []
    rows = pl.concat([board.frame, *([costs.frame] if costs else [])])
    standing = pl.Series([ranking.standings.get(run) for run in rows["run"]], dtype=pl.String)
    rows = rows.with_columns(dataset=pl.lit(profiles[0].dataset), standing=standing)
    return [rows.select(ROWS.names())]


def _order_findings(part: Part) -> None:
    topics = dict.fromkeys(
        [
            "Why",
            history.TOPIC,
            "Cost",
            "Pass rate",
            reliability.IDENTICAL,
            reliability.WHERE,
            "Drift",
            *part.findings,
        ]
    )
    part.findings = {topic: part.findings[topic] for topic in topics if part.findings.get(topic)}


def _name_the_unused(part: Part, family: Sequence[Profile]) -> None:
    """One entry for all the signals or tags, and all the runs, that have the same reasons."""
    reasons: dict[tuple[str, str], dict[str, list[str]]] = {}
    for profile in family:
        for column, why in profile.unused.items():
            reasons.setdefault(column, {}).setdefault(why, []).append(profile.run)
    entries: dict[tuple[str, str], list[str]] = {}
    for (kind, name), runs in reasons.items():
        places = (
            why if len(names) == len(family) else f"{why}, in {_few(names)}"
            for why, names in runs.items()
        )
        entries.setdefault((kind, "; ".join(places)), []).append(name)
    for (kind, why), names in entries.items():
        remedy = " --signal NAME ranks the nulls last." if "% of the answers" in why else ""
        part.left_out[f"{kind.title()}{'s' * (len(names) > 1)} {listing(names)}"] = (
            f"{why}.{remedy}"
        )


def _few(runs: Sequence[str]) -> str:
    return " and ".join(runs) if len(runs) < 3 else counted(len(runs), "run")


def _conclusions(part: Part, is_one_of_several: bool) -> list[str]:
    topics = [f"{topic}: {' '.join(lines)}" for topic, lines in part.findings.items()]
    return [*([f"{part.title}:"] if is_one_of_several else []), part.headline, *topics]


def _scope(findings: Findings, shared: Mapping[str, Any]) -> str:
    filters = [f"where {shared['where']}"] if shared["where"] else []
    filters += [f"of the split {listing(shared['split'])}"] if shared["split"] else []
    rows = " ".join([counted(findings.counts["rows"], "row"), *filters])
    intervals = f"Figures in brackets are {shared['level'] * 100:g}% intervals."
    has_intervals = Resampling(resamples=shared["resamples"], ci=shared["ci"]).has_intervals
    return f"From {rows}. {intervals if has_intervals else 'No intervals were asked for.'}"


def _counts(profiles: Sequence[Profile]) -> Table:
    names = ["rows", "groups", *STATUSES]
    names += ["filtered_out"] if any(p.counts["filtered_out"] for p in profiles) else []
    numbers = [
        Column(name.replace("_", " "), [f"{p.counts[name]:,}" for p in profiles], numeric=True)
        for name in names
    ]
    texts = [Column(name, [getattr(p, name) for p in profiles]) for name in ("dataset", "loss")]
    return Table([Column("run", [p.run for p in profiles], label=True), *numbers, *texts])


# A terminal shows only the findings, since the page has the tables.
_VIEW = View(lambda findings, footnotes: [], estimates.flat, forests.of_estimates)
ANALYSIS = Analysis(Options, report, _VIEW, extensions=(*files.PAGES, *files.EXTENSIONS))
