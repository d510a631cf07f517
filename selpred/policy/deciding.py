"""A loaded policy, which accepts or refuses one record at a time."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from selpred.errors import InputError, UsageError, listing, quoted
from selpred.policy import documents, formulas, models

KIND = "policy"
LOW_CONFIDENCE = "low_confidence"
CHEAP, BIG = "cheap", "big"

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}

Nulls = Literal["error", "last"]


class Decision(NamedTuple):
    """What a policy made of a record. It is true if the record is accepted."""

    accepted: bool
    # The record's value of the policy's signal.
    signal: float | None
    # None for a cohort that has no certified threshold.
    threshold: float | None

    @property
    def na_reason(self) -> str | None:
        return None if self.accepted else LOW_CONFIDENCE

    def __bool__(self) -> bool:
        return self.accepted


class Policy:
    """Accepts an answer whose signal is at least the threshold. It has no state that changes.

    `signal` names the signal, `features` maps each key that a record needs to "signal" (a number)
    or "tag" (text), and `guarantee` says what was certified. A cascade's policy has `routes`, the
    names of its "cheap" and "big" runs; for any other that is None.
    """

    def __init__(self, document: Mapping[str, Any], *, nulls: Nulls | None = None) -> None:
        """From the parsed JSON of a policy file. `nulls="last"` refuses a null signal."""
        self._read(document, "the policy", nulls)

    def _read(self, document: Mapping[str, Any], source: str, nulls: Nulls | None) -> None:
        if nulls not in (None, "error", "last"):
            raise UsageError(f"--nulls {quoted(nulls)} is unknown.", "Choices: error, last.")
        documents.verify(document, KIND, source)
        with documents.understood(source):
            self._document, self._nulls = document, nulls or document["nulls"]
            self.signal: str = document["signal"]
            self.features: dict[str, str] = dict(document["features"])
            self.guarantee: dict[str, Any] = dict(document["guarantee"])
            routes = document.get("routes")
            self.routes: dict[str, str] | None = routes and {k: routes[k] for k in (CHEAP, BIG)}
            self._readers = [(name, _READERS[kind]) for name, kind in self.features.items()]
            fitted = document["calibrators"].items()
            self._models = {name: models.parse(one["model"]) for name, one in fitted}
            self._score = self._compiled(document["formula"])
            self._threshold: float | None = None
            self._cohort: formulas.Function | None = None
            if cohorts := document["cohorts"]:
                self._cohort = self._compiled(cohorts["formula"])
                key = {"signal": float, "tag": str}[cohorts["kind"]]
                self._thresholds = {
                    key(value): documents.optional_number(threshold)
                    for value, threshold in cohorts["thresholds"].items()
                }
            else:
                # A cascade without a threshold sends everything to the big model.
                read = documents.optional_number if routes else documents.number
                self._threshold = read(document["threshold"])

    def _compiled(self, tree: formulas.Tree) -> formulas.Function:
        return formulas.compiled(tree, list(self.features), self._models)

    def decide(self, record: Mapping[str, Any]) -> Decision:
        """Raises `InputError` if the record lacks a feature, or its signal is null by no rule."""
        try:
            values = [read(name, record[name]) for name, read in self._readers]
        except KeyError:
            lacking = listing(quoted(name) for name in self.features if name not in record)
            raise InputError(
                f"the record lacks {lacking}, which the policy needs.",
                f"Give every one of {listing(self.features, 50)}; None is a recorded null.",
            ) from None
        signal, threshold = self._score(values), self._threshold
        if self._cohort is not None:
            threshold = self._thresholds.get(self._cohort(values))
        if threshold is None:
            return Decision(False, signal, None)
        if signal is None and self._nulls != "last":
            raise InputError(
                f"the signal {quoted(self.signal)} is null on this record.",
                'To refuse such records, load the policy with nulls="last".',
            )
        return Decision(signal is not None and signal >= threshold, signal, threshold)

    def accepts(self, record: Mapping[str, Any]) -> bool:
        """Whether to give this answer. The record has a value for each of `features`."""
        return self.decide(record).accepted

    def route(self, record: Mapping[str, Any]) -> str:
        """The name of the run that should answer, given the record of the cheap model's answer.

        That is the big run if the signal is low or null, or the record's "prediction" is None.
        """
        if self.routes is None:
            raise UsageError(
                "this policy accepts or refuses, and has no model to route to.",
                "Call accepts(), or write a policy with `selpred cascade --policy FILE`.",
            )
        is_eligible = self._threshold is not None and record.get("prediction", "") is not None
        return self.routes[CHEAP if is_eligible and self.accepts(record) else BIG]

    def __reduce__(self) -> tuple[Any, ...]:
        # Its compiled functions can't be pickled, and worker processes need a copy.
        return _restored, (self._document, "the policy", self._nulls)

    def __repr__(self) -> str:
        if self.routes is not None:
            kept = f"{self.routes[CHEAP]} when {self.signal} >= {self._threshold!r}, else "
            return f"<Policy: {'' if self._threshold is None else kept}{self.routes[BIG]}>"
        threshold = "its cohort's threshold" if self._cohort else repr(self._threshold)
        return f"<Policy: accept when {self.signal} >= {threshold}>"


def load(path: str | os.PathLike[str], *, nulls: Nulls | None = None) -> Policy:
    """Read a file that `selpred threshold --policy` or `selpred cascade --policy` wrote.

    `nulls="last"` refuses a record whose signal is null, where the policy would raise an error.
    """
    return _restored(documents.read(path, KIND), os.fspath(path), nulls)


def _restored(document: Mapping[str, Any], source: str, nulls: Nulls | None) -> Policy:
    policy = Policy.__new__(Policy)
    policy._read(document, source, nulls)
    return policy


def _as_number(name: str, value: Any) -> float | None:
    if value is None:
        return None
    try:
        # A float32 0.7 means 0.7, as it does when a run is imported.
        number = float(str(value) if type(value).__name__ in ("float32", "float16") else value)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return None
    raise InputError(
        f"the record's {quoted(name)} is {quoted(value)}, which is not a finite number.",
        "Give a number, or None for no value.",
    )


def _as_text(name: str, value: Any) -> str | None:
    """As a tag is written when a file is ingested."""
    if isinstance(value, str):
        text = value.strip()
        return _BOOLEANS.get(text, text) or None
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


_READERS: dict[str, Callable[[str, Any], Any]] = {"signal": _as_number, "tag": _as_text}
