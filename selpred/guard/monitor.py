"""The guard for a stream of claims."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import zip_longest
from numbers import Integral, Real
from typing import Any

from selpred.errors import InputError, UsageError, quoted, suggestion
from selpred.guard import receipts, verdicts
from selpred.guard.state import RULES, SEQUENTIAL, Decision, Policy, Summary, Tracking
from selpred.guard.stream import Step, Stream, summary_of
from selpred.guard.values import Duration, Time, epoch_of, seconds_of, share_of, stamp
from selpred.stats.decisions.sequential import alarm_level

_FORMAT, _VERSION = "selpred.guard.Monitor", 1
_NO_REGIME = "(none)"


class Monitor:
    """Follows claims one at a time, in constant memory, and decides as `selpred drift` does.

    The classes are named at the start, because they share the chance `delta` of any false alarm.
    It never reads the clock. Calls from several threads need a lock around them.

    Claims that share a time are one step. If a step's size can depend on its outcomes, as when an
    episode ends at its first error, give `max_step_size`, the most claims that a step can have.
    Without it such a stream raises false alarms. A needlessly large one delays true ones.

    >>> monitor = Monitor(["math"])
    >>> monitor.calibrate("math", [0.9] * 50, [True] * 45 + [False] * 5)
    >>> for correct in [1, 1, 0, 1, 0] * 20:
    ...     monitor.observe("math", 0.9, correct)
    >>> monitor.decide("math").directive
    'ADJUST: overconfidence. State 0.600, the live accuracy, not 0.900.'
    """

    def __init__(
        self,
        classes: Iterable[str],
        *,
        tolerance: float = 0.05,
        delta: float = 0.05,
        max_age: Duration = "30d",
        window: int = 200,
        require_live_tracking: bool = True,
        rule: str = SEQUENTIAL,
        max_step_size: int | None = None,
    ) -> None:
        names = [classes] if isinstance(classes, str) else list(dict.fromkeys(classes))
        if not names or not all(isinstance(name, str) for name in names):
            raise UsageError("a monitor needs the names of its classes.", 'Such as ["math"].')
        _check_settings(delta, window, rule, max_step_size)
        self._policy = Policy(tolerance, bool(require_live_tracking))
        self._delta, self._window, self._rule = float(delta), int(window), rule
        self._max_step_size = None if max_step_size is None else int(max_step_size)
        self._max_age = seconds_of(max_age, "max_age")
        self._latest: float | None = None
        self._references = dict.fromkeys(names, Summary())
        self._streams = {name: self._new_stream() for name in names}

    def calibrate(
        self,
        claim_class: str,
        confidence: Iterable[float],
        correct: Iterable[float],
        *,
        time: Time | None = None,
        regime: str | Iterable[str] | None = None,
    ) -> None:
        """Set a class's reference, whose last claim was at `time`. Its tracking starts afresh."""
        self._require(claim_class)
        claims = Step(None if time is None else epoch_of(time, "time"))
        for stated, right in zip_longest(confidence, correct, fillvalue="missing"):
            claims.add(share_of(stated, "confidence"), share_of(right, "correct"), None)
        claims.regimes = [regime] if isinstance(regime, str) else list(map(str, regime or ()))
        self._references[claim_class] = summary_of([claims])
        self._streams[claim_class] = self._new_stream()

    def observe(
        self,
        claim_class: str,
        confidence: float,
        correct: float,
        *,
        time: Time | None = None,
        regime: str | None = None,
    ) -> None:
        """Add a claim whose truth is known. Claims of one class and time count as one step."""
        self._require(claim_class)
        stream = self._streams[claim_class]
        stated, right = share_of(confidence, "confidence"), share_of(correct, "correct")
        epoch = None if time is None else epoch_of(time, "time")
        if stream.recent and (epoch is None) != (stream.epoch is None):
            raise InputError(
                f"some claims of {quoted(claim_class)} have a time, and some have none.",
                "Give all of them one, or none. This claim was not counted.",
            )
        if epoch is not None and stream.epoch is not None and epoch < stream.epoch:
            raise InputError(
                f"a claim of {quoted(claim_class)} at {stamp(epoch)} comes after one at "
                f"{stamp(stream.epoch)}.",
                "Give claims in order, timed by when their truth came. This one was not counted.",
            )
        if stream.is_full(epoch):
            raise InputError(
                f"{quoted(claim_class)} has more claims at {stamp(epoch)} than max_step_size, "
                f"which is {self._max_step_size}.",
                "Give each episode its own time, or raise the cap. This claim was not counted.",
            )
        if regime is None and self._references[claim_class].regimes:
            regime = _NO_REGIME
        stream.add(stated, right, epoch, None if regime is None else str(regime))
        if epoch is not None and (self._latest is None or epoch > self._latest):
            self._latest = epoch

    def decide(self, claim_class: str, *, now: Time | None = None) -> Decision:
        """A class's verdict at `now`, by default the latest claim's time.

        A class that the monitor does not know has no samples, and so is withdrawn.
        """
        stream = self._streams.get(claim_class) or self._new_stream()
        tracking = Tracking(
            self._rule,
            self._delta,
            self._references.get(claim_class, Summary()),
            summary_of(stream.recent),
            stream.live_claims,
            stream.firings() if self._rule == SEQUENTIAL else {},
        )
        epoch = self._latest if now is None else epoch_of(now, "now")
        state = tracking.state(claim_class, epoch, self._max_age)
        return verdicts.judged(state, self._policy, tracking)

    def save(self) -> str:
        """The whole state, as JSON text for `restore`."""
        cap = {} if self._max_step_size is None else {"max_step_size": self._max_step_size}
        state = {
            "settings": {
                "tolerance": float(self._policy.drift_tolerance),
                "delta": self._delta,
                "max_age": self._max_age if math.isfinite(self._max_age) else "none",
                "window": self._window,
                "require_live_tracking": self._policy.require_live_tracking,
                "rule": self._rule,
                **cap,
            },
            "latest": self._latest,
            "references": {name: asdict(summary) for name, summary in self._references.items()},
            "streams": {name: stream.saved() for name, stream in self._streams.items()},
        }
        document = {"format": _FORMAT, "version": _VERSION, "digest": _digest(state), **state}
        return json.dumps(document, allow_nan=False)

    @classmethod
    def restore(cls, saved: str | bytes) -> Monitor:
        """The monitor that `save` described. It goes on as if it had never stopped."""
        state = _opened(saved)
        monitor = cls(state["references"], **state["settings"])
        monitor._latest = state["latest"]
        for name, summary in state["references"].items():
            lists = {key: tuple(summary[key]) for key in ("bins", "regimes")}
            monitor._references[name] = Summary(**summary | lists)
            monitor._streams[name] = Stream.restored(state["streams"][name], monitor._max_step_size)
        return monitor

    def _new_stream(self) -> Stream:
        level = alarm_level(len(self._references), self._delta)
        return Stream(self._window, float(self._policy.drift_tolerance), level, self._max_step_size)

    def _require(self, claim_class: str) -> None:
        if claim_class not in self._references:
            raise InputError(
                f"this monitor has no class {quoted(claim_class)}.",
                suggestion(str(claim_class), self._references, "Its classes"),
            )


def _check_settings(delta: object, window: object, rule: str, max_step_size: object) -> None:
    if not (isinstance(delta, Real) and 0 < float(delta) < 1):
        raise UsageError(f"delta {delta} is not between 0 and 1.", "For example: 0.05.")
    cap = 1 if max_step_size is None else max_step_size
    for name, count in (("window", window), ("max_step_size", cap)):
        if not (isinstance(count, Integral) and int(count) > 0):
            raise UsageError(f"{name} {quoted(count)} is not a count of claims.", "Such as 200.")
    if rule not in RULES:
        raise UsageError(f"there is no rule {quoted(rule)}.", suggestion(str(rule), RULES, "Rules"))


def _digest(state: dict[str, Any]) -> str:
    return receipts.digest(json.dumps(state, sort_keys=True))


def _opened(saved: str | bytes) -> dict[str, Any]:
    remedy = "Restore the text that Monitor.save() returned, unchanged."
    try:
        state = json.loads(saved)
    except (TypeError, ValueError, RecursionError):
        state = None
    if not isinstance(state, dict) or state.pop("format", None) != _FORMAT:
        raise InputError("this is not a saved monitor, or it was cut off.", remedy)
    if (version := state.pop("version", None)) != _VERSION:
        raise InputError(
            f"this monitor was saved in version {quoted(version)} of the format, and this release "
            f"reads version {_VERSION}.",
            "Upgrade selpred.",
        )
    if state.pop("digest", None) != _digest(state):
        raise InputError("this saved monitor does not match its digest.", remedy)
    return state
