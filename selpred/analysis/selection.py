"""What to read from a run, and how to resample it: the checked form of the shared flags."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from selpred import model
from selpred.errors import UsageError, quoted, suggestion

if TYPE_CHECKING:
    from selpred.analysis.cluster import Cluster

# SQL over the store's outcome rows. {range} is the width of the run's score scale.
LOSSES = {
    "zero_one": "1 - correct",
    "abs": "abs_error",
    "squared": "abs_error * abs_error",
    "abs_norm": "abs_error / {range}",
    "loss": "stated_loss",
    "crps": "stated_loss",
}

# Beyond this the replicates alone would fill memory, and add nothing.
_MOST_RESAMPLES = 10_000_000


@dataclass(frozen=True)
class Arm:
    """A run, and the signal to rank it by where the user wrote RUN@SIGNAL."""

    run: str
    signal: str | None = None

    def __str__(self) -> str:
        return self.run if self.signal is None else f"{self.run}@{self.signal}"


@dataclass(frozen=True)
class Selection:
    """Which rows, signals, cohorts and loss an analysis reads."""

    signal: tuple[str, ...] = ()
    loss: str | None = None
    by: tuple[str, ...] = ()
    where: str | None = None
    split: tuple[str, ...] = ()
    nulls: str = "error"

    def __post_init__(self) -> None:
        if self.loss is not None:
            check_choice("--loss", self.loss, list(LOSSES))
        for split in self.split:
            check_choice("--split", split, list(model.SPLITS))
        check_choice("--nulls", self.nulls, ["error", "last"])

    def parameters(self) -> dict[str, Any]:
        return {key: list(v) if isinstance(v, tuple) else v for key, v in vars(self).items()}


@dataclass(frozen=True)
class Resampling:
    """How intervals are made."""

    level: float = model.DEFAULT_LEVEL
    resamples: int = model.DEFAULT_RESAMPLES
    seed: int = model.DEFAULT_SEED
    threads: int | None = None
    # Where to resample, if not in this process.
    cluster: Cluster | None = None

    def __post_init__(self) -> None:
        check_share("--level", self.level, example=0.95)
        check_count("--resamples", self.resamples, least=0, most=_MOST_RESAMPLES)
        check_count("--seed", self.seed, least=0)
        if self.threads is not None:
            check_count("--threads", self.threads, least=1, most=4096)

    def parameters(self) -> dict[str, Any]:
        # Threads and the cluster are left out, because they change no result.
        return {"level": float(self.level), "resamples": int(self.resamples)}


def check_choice(flag: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise UsageError(
            f"{flag} {quoted(value)} is unknown.", suggestion(str(value), choices, "Choices")
        )


def check_share(flag: str, value: object, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise UsageError(f"{flag} {value} is not between 0 and 1.", f"For example: {example}.")


def check_count(flag: str, value: object, *, least: int, most: int | None = None) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= (most or int(value))):
        bounds = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise UsageError(f"{flag} {value} is out of range.", f"Give a whole number {bounds}.")
