"""Calling a verb for a report, and keeping the command that does the same."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from selpred.analyses.analysis import Verbs
from selpred.display import Part
from selpred.errors import SelpredError, StoreError
from selpred.inference.builder import resampling_note
from selpred.inference.resampling import ANALYTIC, Resampling
from selpred.notes import READING_WARNINGS, kind_of
from selpred.result import Findings
from selpred.samples.selection import Arm

# A verb that lacks one of these would read other rows than the rest of the report.
_FILTERS = ("where", "split")


def command_line(verb: str, runs: Sequence[object], keywords: Mapping[str, Any]) -> str:
    """The shell command for a call of a `Store` method.

    >>> command_line("evaluate", ["a b"], {"by": ["x", "y"], "save": True, "loss": None})
    "selpred evaluate 'a b' --by x --by y --save"
    >>> command_line("ingest", ["-a.csv"], {"map": {"item": ["x", "y"]}})
    'selpred ingest --map item=x,y -- -a.csv'
    """
    flags = []
    for name, value in keywords.items():
        flag = f"--{name.rstrip('_').replace('_', '-')}"
        if isinstance(value, Mapping):
            value = [f"{key}={','.join(map(str, _several(v)))}" for key, v in value.items()]
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags += [word for one in _several(value) for word in (flag, _word(one))]
    names = list(map(_word, runs))
    looks_like_flag = any(name.startswith("-") for name in names)
    words = [*flags, "--", *names] if looks_like_flag else [*names, *flags]
    return shlex.join(["selpred", verb, *words])


def _several(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _word(value: object) -> str:
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


@dataclass
class Calls:
    """The verbs of one part of a report."""

    verbs: Verbs
    # The store as a command names it, or None where that is the default.
    db: str | None
    # The report's keywords that every verb gets, as far as it has them.
    shared: Mapping[str, Any]
    part: Part
    # Whether to try analytic intervals first. They are far quicker, and hold on large samples.
    is_large: bool = False
    # By command.
    results: dict[str, Findings] = field(default_factory=dict)

    def __call__(
        self, what: str, verb: str, *runs: Arm | str, shown: bool = True, **own: Any
    ) -> Findings | None:
        """The result; or None, with the reason among what the part leaves out."""
        accepted = self.verbs.defaults(verb)
        if lacking := [name for name in _FILTERS if self.shared[name] and name not in accepted]:
            self.part.left_out[what] = f"{verb} takes no --{lacking[0]}."
            return None
        names, own = _with_signal_once(runs, own)
        keywords = {
            name: value
            for name, value in (
                own | {k: v for k, v in self.shared.items() if k not in own}
            ).items()
            if name in accepted and value not in ((), [], accepted[name])
        }
        try:
            if self.is_large and "ci" in accepted and "ci" not in own:
                quick = keywords | {"ci": ANALYTIC}
                kinds = map(kind_of, self._run(verb, names, quick).assumptions)
                keywords = keywords if {"few_errors", "few_groups"} & set(kinds) else quick
            result = self._run(verb, names, keywords)
        except StoreError:
            raise
        except SelpredError as error:
            self.part.left_out[what] = error.cause
            return None
        if shown:
            flags = keywords | {"threads": None, "db": self.db}
            self.part.commands.append((what, command_line(verb, names, flags)))
            # A call at another level repeats one whose assumptions are there already.
            if "level" not in own:
                self.part.assume(what, *self._worth_repeating(result))
        return result

    def _run(self, verb: str, names: Sequence[Arm | str], keywords: Mapping[str, Any]) -> Findings:
        command = command_line(verb, names, {**keywords, "threads": None})
        if command not in self.results:
            arms = [Arm(name) if isinstance(name, str) else name for name in names]
            self.results[command] = self.verbs.run(verb, arms, keywords)
        return self.results[command]

    def _worth_repeating(self, result: Findings) -> Iterator[str]:
        """Its assumptions, without what the page says once for all, or gives in a table."""
        level, resamples = self.shared["level"], self.shared["resamples"]
        ci = result.provenance["parameters"].get("ci", self.shared["ci"])
        general = resampling_note(Resampling(level, resamples, ci=ci))
        for note in result.assumptions:
            if kind_of(note) not in ("rows_read", "shared_rows", "resampling", *READING_WARNINGS):
                yield note
            elif kind_of(note) == "resampling" and note != general:
                yield note.replace(f"{general[:-1]};", "Intervals:")


def _with_signal_once(
    runs: Sequence[Arm | str], own: dict[str, Any]
) -> tuple[Sequence[Arm | str], dict[str, Any]]:
    """The same call with a shorter command, where many arms have one signal."""
    arms = [run for run in runs if isinstance(run, Arm)]
    if len(arms) < 3 or len({arm.signal for arm in arms}) > 1:
        return runs, own
    return [arm.run for arm in arms], {"signal": arms[0].signal, **own}
