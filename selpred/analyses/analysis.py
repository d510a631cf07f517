"""How a verb is declared, and what the runner gives it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from selpred.arguments import FilePath, paths_among
from selpred.errors import UsageError, listing
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.render import files
from selpred.result import Findings, View
from selpred.samples.reader import SampleReader
from selpred.samples.selection import Arm, Selection

Options = TypeVar("Options")


@dataclass(frozen=True)
class Delivery:
    """What the runner does with a result."""

    output: FilePath | None = None
    plot: FilePath | None = None
    save: bool = False
    check: bool = False


@dataclass(frozen=True)
class Inputs:
    """The files and tables that a call reads in place of stored runs."""

    sources: Sequence[object] = ()
    # The reading flags that were given, and what reading had to say.
    reading: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()


class Verbs(Protocol):
    """Other analyses on the same runs, for a verb that composes them."""

    def defaults(self, verb: str) -> dict[str, Any]:
        """The verb's keywords, each with its default."""

    def run(self, verb: str, arms: Sequence[Arm], keywords: Mapping[str, Any]) -> Findings: ...


@dataclass(frozen=True)
class Request(Generic[Options]):
    """One call of a verb, with its runs resolved and its flags checked."""

    reader: SampleReader
    # For each RUN that was given, in order, the arms that it stands for.
    matches: Sequence[Sequence[Arm]]
    options: Options
    selection: Selection = field(default_factory=Selection)
    choice: MetricChoice = field(default_factory=MetricChoice)
    resampling: Resampling = field(default_factory=Resampling)
    # The arms of each option that names runs, if it was given.
    named: Mapping[str, Sequence[Arm]] = field(default_factory=dict)
    delivery: Delivery = Delivery()
    inputs: Inputs = field(default_factory=Inputs)
    store: Path = Path()
    verbs: Verbs | None = None

    @property
    def arms(self) -> list[Arm]:
        """The distinct arms, in order."""
        return list(dict.fromkeys(arm for match in self.matches for arm in match))

    def only_arm(self, verb: str) -> Arm:
        return _only(self.arms, f"the run of {verb}")

    def only_named(self, option: str) -> Arm | None:
        return _only(self.named[option], f"--{option}") if option in self.named else None

    def parameters(self, *flags: Selection | MetricChoice | Resampling) -> dict[str, Any]:
        """The runs and those shared flags, for a result's provenance."""
        shared = {key: value for part in flags for key, value in part.parameters().items()}
        return {"runs": list(map(str, self.arms)), **shared}

    def write_text(self, path: FilePath, text: str) -> None:
        """Write a file whole or not at all, sparing the store and the inputs."""
        with files.replacing(
            Path(path), [self.store, *paths_among(self.inputs.sources)]
        ) as partial:
            partial.write_bytes(text.encode())


def _only(arms: Sequence[Arm], role: str) -> Arm:
    if len(arms) != 1:
        raise UsageError(f"{role} must be one run, but is several: {listing(arms)}.", "Name one.")
    return arms[0]


@dataclass(frozen=True)
class Analysis(Generic[Options]):
    """A verb. `options` checks its own flags, which its parameters name, and holds them."""

    options: Callable[..., Options]
    run: Callable[[Request[Options]], Findings]
    view: View
    # The options that name runs, and those that name other files that it reads.
    run_options: tuple[str, ...] = ()
    file_options: tuple[str, ...] = ()
    needs_runs: bool = True
    # What `output` may end in.
    extensions: tuple[str, ...] = files.EXTENSIONS


@dataclass(frozen=True)
class NoOptions:
    """For a verb that takes only shared flags."""
