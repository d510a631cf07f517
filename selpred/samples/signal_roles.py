"""What each number of a stored run is, and so which of them may be chosen as its signal.

A name proposes and the values confirm. That is decided on the whole run each time it is read, so
tables, logs, frames and the runs of earlier releases all go by the same rules.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred import roles
from selpred.errors import listing, quoted
from selpred.model import AGREEMENT, FORECAST_LOSSES, PHQ8_FORMAT, RAW_PREFIX, WIDTH_SIGNAL
from selpred.samples import evidence, signals
from selpred.samples.evidence import FEW
from selpred.samples.selection import LOSSES
from selpred.samples.skill import skill
from selpred.stats.cells import Floats
from selpred.store.connection import Connection
from selpred.store.signals.columns import STORED, RunColumns
from selpred.store.signals.transforms import ABS, EVENT, NEG, Transform

# From a signal's name to its values on all of the run's rows.
Fetch = Callable[[str], signals.SignalValues]

TRUTH_COPY, GRADE_COPY = "a copy of the truth", "the grade in another form"
CLASS_NUMBER, CLASS_PROBABILITY = "a class number", "the probability of one class"
KNOWN_LATE = "known only with the truth"
LEAKS = (TRUTH_COPY, GRADE_COPY, KNOWN_LATE)

_PREFERRED = ("confidence", "llm")
_BY_NAME = {roles.KEY: roles.KEY, roles.SCORE: KNOWN_LATE}
_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Role:
    # The name to read it by, such as neg:entropy.
    signal: str
    # What it is instead, if it is never chosen.
    excluded: str | None = None
    # Why it is not read as it was recorded.
    reason: str | None = None


class SignalRoles:
    """The roles of one run's numbers. Values are fetched only where a name leaves doubt."""

    def __init__(self, connection: Connection, columns: RunColumns, fetch: Fetch) -> None:
        self._connection, self.columns, self.fetch = connection, columns, fetch
        self._roles: dict[str, Role] = {}
        self._fields: dict[str, NDArray[Any]] = {}

    def of(self, name: str) -> Role:
        if name not in self._roles:
            self._roles[name] = self._decided(name)
        return self._roles[name]

    def usable(self) -> list[Role]:
        """What `--signal all` means."""
        return [r for r in map(self.of, signals.offered(self.columns)) if not r.excluded]

    def excluded(self) -> dict[str, str]:
        """What each of the other numbers is."""
        found = map(self.of, signals.offered(self.columns))
        return {role.signal: role.excluded for role in found if role.excluded}

    def default(self, *, has_answers: bool = True) -> Role | None:
        """The signal to use when none is named. Deriving another one does not change it."""
        known, run = self.columns.signals, self.columns.run
        if run.default_loss in FORECAST_LOSSES and WIDTH_SIGNAL in known:
            return Role(WIDTH_SIGNAL)
        if run.format == PHQ8_FORMAT and not has_answers:
            return Role("llm")
        for name in _PREFERRED:
            if name in known and not self.of(name).excluded:
                return self.of(name)
        stored = [n for n in signals.offered(self.columns) if known[n].origin == STORED]
        stored = [name for name in stored if not self.of(name).excluded]
        sure = [n for n in stored if roles.proposed(n) == roles.CONFIDENCE or self.of(n).reason]
        # A probability has calibration figures too, which an entropy beside it lacks.
        sure = [n for n in sure if roles.proposed(n) != roles.UNCERTAINTY] or sure
        # The agreement among repeats stands in only for a run that recorded no signal.
        sure = [name for name in sure if name != AGREEMENT]
        found = sure or [name for name in stored if name != AGREEMENT] or stored
        # Both classes' probabilities, or a probability and its logit, rank alike.
        events = [n for n in found if self.of(n).signal.startswith(f"{EVENT}:")]
        if len(found) > 1 and len(events) == 1 + (len(events) == 2 and self._add_up(*events)):
            decisive = [n for n in found if self.of(n).signal.startswith((f"{EVENT}:", f"{ABS}:"))]
            found = events[-1:] if decisive == found else found
        return self.of(found[0]) if len(found) == 1 else None

    def choices(self) -> str:
        """A sentence for a run whose signal has to be named."""
        run = quoted(self.columns.run.name)
        if names := [role.signal for role in self.usable()]:
            return f"Choose a signal for {run} with --signal: {listing(names, 20)}."
        if others := self.excluded():
            described = listing((f"{name} is {what}" for name, what in others.items()), 6)
            return f"Run {run} has no signal: {described}."
        return f"Run {run} has no signal; a numeric column becomes one at ingest."

    def reasons(self, names: Iterable[str]) -> Iterator[str]:
        """Why each of these signals is read as it is, where that needs saying."""
        for name in names:
            base = found.base if (found := Transform.named(name)) else name
            role = self.of(self.columns.spelling(base))
            if role.signal == name and role.reason and role.reason not in LEAKS:
                yield f"In {quoted(self.columns.run.name)}, {quoted(base)} {role.reason}."

    def _add_up(self, first: str, second: str) -> bool:
        total = self.fetch(first).values + self.fetch(second).values
        return not (np.abs(total - 1) > 0.03).any()

    def _decided(self, name: str) -> Role:
        columns = self.columns
        signal = columns.signals.get(name)
        if is_measure(columns, name):
            return Role(name, roles.MEASURE)
        is_own = signal is None or signal.origin != STORED or name.startswith(RAW_PREFIX)
        is_own |= name == AGREEMENT
        if is_own or columns.run.format == PHQ8_FORMAT or name in self._extra("implied"):
            return Role(name)
        if name in self._extra("class_probabilities"):
            return Role(name, CLASS_PROBABILITY)
        proposal = roles.proposed(name)
        is_stated = name in columns.reading.options.get("map", ())
        if proposal in _BY_NAME and not is_stated:
            return Role(name, _BY_NAME[proposal])
        values = self.fetch(name).values
        if proposal == roles.ANSWER and not is_stated:
            # A column such as gbm_pred may hold the probability behind the prediction.
            return self._as_event(name, values) or Role(name, roles.ANSWER)
        is_named = proposal in (roles.CONFIDENCE, roles.UNCERTAINTY)
        if not (is_named or is_stated) and (excluded := self._by_values(values)):
            return Role(name, excluded)
        if is_named and not (is_stated or roles.is_sure(name)) and evidence.are_ids(values):
            return Role(name, roles.KEY)
        if proposal == roles.UNCERTAINTY:
            return self._turned(name, values)
        if is_named and (leak := self._exact_copy(values)):
            # Its name says otherwise, so it stays in use, with a warning.
            return Role(name, reason=leak)
        return self._as_event(name, values) or Role(name)

    def _extra(self, key: str) -> Any:
        return self.columns.reading.extra.get(key, ())

    def _field(self, sql: str) -> NDArray[Any]:
        """An expression over the run's outcomes, in stored order; NaN on those not answered."""
        if sql not in self._fields:
            rows = self._connection.frame(
                f"SELECT row_index, CASE WHEN status = 'answered' THEN CAST({sql} AS DOUBLE) END "
                "AS value FROM (SELECT * RENAME (loss AS stated_loss) FROM _selpred.outcomes) "
                f"WHERE run_id = {self.columns.run.run_id}"
            )
            values = self._fields[sql] = np.empty(rows.height)
            values[rows["row_index"].to_numpy()] = rows["value"].to_numpy()
        return self._fields[sql]

    def _beside(self, values: Floats, sql: str) -> tuple[Floats, Floats]:
        """The values and an expression, on the answers that have both."""
        other = self._field(sql)
        known = ~(np.isnan(values) | np.isnan(other))
        return (values, other) if known.all() else (values[known], other[known])

    @cached_property
    def _loss(self) -> str:
        return LOSSES[self.columns.run.default_loss].format(range=1)

    def _turned(self, name: str, values: Floats) -> Role:
        if skill(*self._beside(values, self._loss)).ranks_errors:
            return Role(name, reason="is named like an uncertainty, but is higher on right answers")
        return Role(Transform(NEG, name).name, reason="is an uncertainty, so less is surer")

    def _exact_copy(self, values: Floats) -> str | None:
        if not evidence.are_whole(values):
            return None
        for sql, leak in (("correct", GRADE_COPY), ("truth_value", TRUTH_COPY)):
            own, other = self._beside(values, sql)
            if len(own) >= FEW and np.ptp(own) and (own == other).all():
                return leak
        return None

    def _by_values(self, values: Floats) -> str | None:
        """What a number of no telling name is, if not a signal."""
        own, truth = self._beside(values, "truth_value")
        if len(own) > 1 and np.ptp(own) and np.allclose(own, truth, rtol=1e-6, atol=0):
            return TRUTH_COPY
        own, loss = self._beside(values, self._loss)
        if len(own) > 1 and not np.ptp(own):
            return "constant"
        if evidence.gives_away(own, loss):
            return GRADE_COPY
        if self._is_residual(values):
            return KNOWN_LATE
        if not evidence.are_whole(values) or len(own) < 2:
            return None
        if evidence.are_ids(values):
            return roles.KEY
        return self._as_classes(values) if len(np.unique(values)) <= _MOST_CLASSES else None

    def _is_residual(self, values: Floats) -> bool:
        if self.columns.run.default_loss == "zero_one":
            return False
        error = "(prediction_value - truth_value)"
        share = f"{error} / nullif(truth_value, 0)"
        forms = (error, f"{error} * {error}", share, f"abs({share})")
        return any(evidence.are_proportional(*self._beside(values, sql)) for sql in forms)

    def deciding_cutoff(self, name: str) -> float | None:
        """The value of a number, on whatever scale, at which the predicted class changes."""
        values = self.fetch(name).values
        if name in self._extra("implied") or self._extra("two_classes") is False or not self._side:
            return None
        own, side = self._beside(values, self._side)
        found = evidence.cutoff_of(own, side == 1)
        return found if found is not None and len(np.unique(own)) > FEW else None

    def has_classes(self) -> bool:
        """Whether the answers are among a few classes, as a classifier's are."""
        codes = self._field(_code("prediction"))
        codes = codes[~np.isnan(codes)]
        return 1 < len(np.unique(codes)) <= len(codes) // 3

    def _as_classes(self, values: Floats) -> str | None:
        for field, what in (("truth", TRUTH_COPY), ("prediction", CLASS_NUMBER)):
            own, codes = self._beside(values, _code(field))
            pairs = pl.DataFrame({"own": own, "code": codes})
            sizes = {pairs.n_unique(), pairs["own"].n_unique(), pairs["code"].n_unique()}
            if len(sizes) == 1 and 1 < min(sizes) <= len(own) // 3:
                return what
            # Another model's answers use the same classes, and agree more often than by chance.
            own, classes = self._beside(values, f"{field}_value")
            if (
                len(own) > 2
                and np.isin(own, classes).mean() > 0.9
                and evidence.kappa(own, classes) > 0.3
            ):
                return CLASS_NUMBER
        return None

    def _as_event(self, name: str, values: Floats) -> Role | None:
        """The reading of a number from which a prediction between two classes follows."""
        if self.columns.reading.extra.get("two_classes") is False:
            return None
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_probability = 0 <= low < 0.5 and high <= 1
        if not (is_probability or low < 0 < high) or evidence.are_whole(values) or not self._side:
            return None
        own, side = self._beside(values, self._side)
        # A column that calls itself a confidence is believed until the rows are too many for luck.
        least = 6 if "conf" in name.lower() else 2
        if len(own) < least:
            return None
        middle = 0.5 if is_probability else 0.0
        if not np.ptp(side):
            # The likelier of two classes can't have less than half, on every row.
            follows = is_probability and high < 0.5 and (least == 2 or len(own) >= 3 * FEW)
        else:
            agree = ((own > middle) == side)[own != middle]
            follows = len(agree) > 0 and min(agree.mean(), 1 - agree.mean()) <= 0.03
        cutoff = 0.5 if follows else evidence.cutoff_of(own, side == 1) if is_probability else None
        if cutoff is None:
            return None
        if not is_probability:
            reason = "decides the prediction by its sign, so its size is the confidence"
            return Role(Transform(ABS, name).name, reason=reason)
        confidence = "max(p, 1 - p)" if cutoff == 0.5 else f"p from {cutoff:g} on, and else 1 - p"
        reason = (
            "is an event's probability p, since the prediction follows from it, so the confidence "
            f"is {confidence}"
        )
        return Role(Transform(EVENT, name, cutoff).name, reason=reason)

    @cached_property
    def _side(self) -> str | None:
        """SQL for which of two classes was predicted; None unless the run has two."""
        for field in ("prediction", "truth"):
            low, high = self._range(_code(field))
            if low is None or high is None:
                continue
            codes = self._field(_code(field))
            if ((codes > low) & (codes < high)).any():
                return None
            if field == "truth":
                return f"({_code(field)} = {low:.0f}) = (correct = 1)"
            truths = self._field(_code("truth"))
            if len({low, high, *np.unique(truths[~np.isnan(truths)])[:3]}) <= 2 or low < high:
                return f"{_code(field)} = {low:.0f}"
            return None
        return None

    def _range(self, sql: str) -> tuple[float, float] | tuple[None, None]:
        values = self._field(sql)
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        return (None, None) if math.isnan(low) else (low, high)


def is_measure(columns: RunColumns, name: str) -> bool:
    """Whether a stored number is a cost, a latency or the like, by its name or by --measure."""
    signal = columns.signals.get(name)
    if signal is None or signal.origin != STORED:
        return False
    reading = columns.reading
    stated = (part for text in reading.options.get("measure", ()) for part in text.split(","))
    if name in reading.measures or any(fnmatchcase(name, roles.folded(part)) for part in stated):
        return True
    return roles.proposed(name) == roles.MEASURE


def _code(field: str) -> str:
    """SQL for a label as a number that a float holds exactly. 1 and true are one label."""
    label = f"coalesce({field}_value::VARCHAR, {field})"
    return f"CASE WHEN {field} IS NOT NULL THEN hash({label}) >> 12 END"
