"""What to read from a run: the checked form of the shared flags."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from selpred import model
from selpred.arguments import check_choice

# SQL over the store's outcome rows. {range} is the width of the run's score scale.
LOSSES = {
    "zero_one": "1 - correct",
    "abs": "abs_error",
    "squared": "abs_error * abs_error",
    "abs_norm": "abs_error / {range}",
    "loss": "stated_loss",
    "crps": "stated_loss",
    "wis": "stated_loss",
}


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
    # The tag over whose cohorts overall figures are averaged.
    macro: str | None = None
    # Whether the user accepts figures that leave failed rows out.
    answered_only: bool = False

    def __post_init__(self) -> None:
        if self.loss is not None:
            check_choice("--loss", self.loss, list(LOSSES))
        for split in self.split:
            check_choice("--split", split, list(model.SPLITS))
        check_choice("--nulls", self.nulls, ["error", "last"])

    def parameters(self) -> dict[str, Any]:
        return {key: list(v) if isinstance(v, tuple) else v for key, v in vars(self).items()}
