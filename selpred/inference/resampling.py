"""How intervals are made: the checked form of the flags."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from selpred import model
from selpred.arguments import check_choice, check_count, check_share

if TYPE_CHECKING:
    from selpred.inference.cluster import Cluster

# The values of `--ci`: the corrected bootstrap, the percentile one, and influence functions.
CORRECTED, PERCENTILE, ANALYTIC = CI_METHODS = ("bootstrap", "percentile", "analytic")

# Beyond this the replicates alone would fill memory, and add nothing.
_MOST_RESAMPLES = 10_000_000


@dataclass(frozen=True)
class Resampling:
    """How intervals are made."""

    level: float = model.DEFAULT_LEVEL
    resamples: int = model.DEFAULT_RESAMPLES
    seed: int = model.DEFAULT_SEED
    threads: int | None = None
    # Where to resample, if not in this process.
    cluster: Cluster | None = None
    ci: str = CORRECTED

    def __post_init__(self) -> None:
        check_share("--level", self.level, example=0.95)
        check_count("--resamples", self.resamples, least=0, most=_MOST_RESAMPLES)
        check_choice("--ci", self.ci, list(CI_METHODS))
        check_count("--seed", self.seed, least=0)
        if self.threads is not None:
            check_count("--threads", self.threads, least=1, most=4096)

    @property
    def has_intervals(self) -> bool:
        return self.resamples > 0 or self.ci == ANALYTIC

    def parameters(self) -> dict[str, Any]:
        # Threads and the cluster are left out, because they change no result.
        return {"level": float(self.level), "resamples": int(self.resamples), "ci": self.ci}
