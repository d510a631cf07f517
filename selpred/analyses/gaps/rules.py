"""Targets, and the rules that put a cohort in a bucket."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from selpred.arguments import check_count
from selpred.errors import UsageError, counted, quoted

NEEDS_WORK, NEEDS_CASES, EXCLUDED, OK = BUCKETS = (
    "needs-detector-work",
    "needs-cases",
    "excluded",
    "ok",
)
KIND_TARGETS: dict[str, float | None] = {
    **dict.fromkeys(("genome", "lexicon", "mask+lexicon"), 0.95),
    "mask": 0.85,
    **dict.fromkeys(("shape", "none")),
}


@dataclass(frozen=True)
class Targets:
    """What --target said: one accuracy for every cohort, and accuracies by kind."""

    everywhere: float | None
    by_kind: Mapping[str, float | None]

    @classmethod
    def parse(cls, given: object) -> Targets:
        """Read a number, a mapping, or texts such as "0.9" and "mask=0.8".

        >>> Targets.parse(["0.9", "shape=none"])
        Targets(everywhere=0.9, by_kind={'shape': None})
        """
        if isinstance(given, Mapping):
            return cls(None, {str(kind): _accuracy(value) for kind, value in given.items()})
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        everywhere, by_kind = set(), {}
        for entry in given if is_several else [given]:  # type: ignore[attr-defined]
            kind, equals, value = str(entry).rpartition("=")
            if equals:
                by_kind[kind] = _accuracy(value)
            elif (accuracy := _accuracy(entry)) is not None:
                everywhere.add(accuracy)
        if len(everywhere) > 1:
            raise UsageError("--target gives several numbers.", "Give one, or KIND=NUMBER.")
        return cls(next(iter(everywhere), None), by_kind)

    def of(self, kind: str | None, own: float | None) -> float | None:
        """Flags win over the ontology's own target, and that over the kind's default."""
        if kind is not None and kind in self.by_kind:
            return self.by_kind[kind]
        candidates = (self.everywhere, own, KIND_TARGETS.get(kind or ""))
        return next((target for target in candidates if target is not None), None)


def _accuracy(value: Any) -> float | None:
    if value is None or value == "none":
        return None
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise UsageError(f"--target {quoted(value)} is not an accuracy.", "Give a number from 0 to 1.")


@dataclass(frozen=True)
class Rules:
    targets: Targets
    min_support: int
    baseline_margin: float
    stress_drop_max: float
    absent: bool

    def __post_init__(self) -> None:
        check_count("--min-support", self.min_support, least=0)
        limits = {"--baseline-margin": self.baseline_margin}
        for flag, value in (limits | {"--stress-drop-max": self.stress_drop_max}).items():
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise UsageError(f"{flag} {value} is not from 0 to 1.", "For example: 0.1.")

    def parameters(self) -> dict[str, Any]:
        return {
            "target": self.targets.everywhere,
            "target_by_kind": dict(self.targets.by_kind),
            "min_support": int(self.min_support),
            "baseline_margin": float(self.baseline_margin),
            "stress_drop_max": float(self.stress_drop_max),
            "absent": self.absent,
        }

    def judged(self, row: Mapping[str, Any]) -> dict[str, str | None]:
        """A cohort's bucket, reason and remedy: the first rule that matches."""
        support = row["support"]
        if support < max(self.min_support, 1):
            reason = f"support {support} is under {self.min_support}" if support else "never seen"
            needed = counted(max(self.min_support, 1) - support, "case")
            return _judgement(NEEDS_CASES, reason, f"add at least {needed}")
        if row["match_kind"] is not None and row["target"] is None:
            return _judgement(EXCLUDED, f"the kind {row['match_kind']} has no target")
        if flags := self._flags(row):
            return _judgement(NEEDS_WORK, *("; ".join(part) for part in zip(*flags, strict=True)))
        return _judgement(OK, None if is_tested(row) else "nothing could be tested")

    def _flags(self, row: Mapping[str, Any]) -> list[tuple[str, str]]:
        """The reason and the remedy of each test that fires. A null never does."""
        upper, target = row["wilson_upper"], row["target"]
        delta, drop = row["baseline_delta"], row["stress_drop"]
        flags = []
        if upper is not None and target is not None and upper < target:
            errors = (
                "" if row["top_wrong"] is None else f", starting with {quoted(row['top_wrong'])}"
            )
            reason = f"wilson_upper {upper:.3f} is under the target {target:g}"
            flags.append((reason, f"fix its wrong answers{errors}"))
        # Rounded, because 0.95 - 0.7 is not 0.25 in floating point.
        if delta is not None and round(delta, 12) < -self.baseline_margin:
            reason = f"baseline_delta is {delta:+.3f}{_chance(row['baseline_p_adjusted'])}"
            flags.append((reason, "recover the cases that the baseline gets right"))
        if drop is not None and round(drop, 12) >= self.stress_drop_max:
            reason = f"stress_drop is {drop:.3f}{_chance(row['stress_p_adjusted'])}"
            flags.append((reason, "make it robust to the perturbations"))
        return flags


def _chance(p_value: float | None) -> str:
    return "" if p_value is None else f" (adjusted p {p_value:.2g})"


def is_tested(row: Mapping[str, Any]) -> bool:
    has_target = row["target"] is not None and row["wilson_upper"] is not None
    return has_target or row["baseline_delta"] is not None or row["stress_drop"] is not None


def _judgement(bucket: str, reason: str | None, remedy: str | None = None) -> dict[str, str | None]:
    return {"bucket": bucket, "reason": reason, "remedy": remedy}


def worst_first(row: Mapping[str, Any]) -> tuple[Any, ...]:
    accuracy, name = row["acc_type"], row["cohort_value"]
    rank = BUCKETS.index(row["bucket"])
    return rank, accuracy is None, accuracy or 0, row["support"], name is None, name or ""
