"""`evaluate_artifact`, for users of the PHQ-8 evaluator. It needs no store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from selpred.api.base import StoreBase
from selpred.arguments import FilePath, Names
from selpred.model import DEFAULT_RESAMPLES, DEFAULT_SEED

DEFAULT_GRID = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Artifacts(StoreBase):
    def evaluate_artifact(
        self,
        input: FilePath | Sequence[FilePath],
        *,
        mode: str | Sequence[str] | None = None,
        loss: Literal["abs_norm", "abs"] = "abs_norm",
        confidence: Names = "default",
        calibration: FilePath | None = None,
        coverage_grid: Sequence[float] = DEFAULT_GRID,
        area_coverage: float = 0.5,
        bootstrap_resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        intersection_only: bool = False,
        output: FilePath | None = None,
    ) -> dict[str, Any]:
        """Evaluate one PHQ-8 run artifact, or compare two, and return the evaluator's JSON.

        Args:
            input: One artifact file, or two to compare.
            mode: The experiment to read, for all inputs or for each.
            loss: The absolute error, divided by the score's range or not.
            confidence: The signals to evaluate, or "default" or "all".
            calibration: A calibrator file of the evaluator's.
            coverage_grid: The coverages at which to give the error.
            area_coverage: The coverage at which the truncated areas stop.
            bootstrap_resamples: The number of resamples; 0 for no intervals.
            intersection_only: Compare on the participants that both inputs have.
            output: Also write the JSON to this file.

        Example:
            store.evaluate_artifact("run.json", mode="few_shot", confidence="all")
        """
        from selpred.analyses.artifact.compute import evaluate_artifact

        keywords = {k: v for k, v in locals().items() if k not in ("self", "evaluate_artifact")}
        return evaluate_artifact(self.path, **keywords)
