"""Warnings that a stored run may be misread, each with the flag that settles it.

Doubts about a file's cells are raised at ingest and kept with the run. Those here depend on the
signal and the loss that an analysis chose, so they are raised as it reads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import counted, quoted
from selpred.model import AGREEMENT, PHQ8_FORMAT, RAW_PREFIX, WIDTH_SIGNAL
from selpred.notes import Note, SignalNote, kind_of
from selpred.samples import evidence, signal_roles
from selpred.samples.signal_roles import SignalRoles
from selpred.samples.skill import is_plainly_forward, skill
from selpred.stats import exact_match
from selpred.stats.cells import Floats
from selpred.store.connection import Connection
from selpred.store.readings import FIRST_RULES
from selpred.store.signals.columns import STORED, RunColumns
from selpred.store.signals.transforms import NEG, Transform

_PLACEHOLDERS = (-1, -2, -9, -99, -100, -999, -1000, -9999, -99999, 999, 9999, 99999)


@dataclass(frozen=True)
class Answered:
    """The answered rows that an analysis reads."""

    loss: Floats
    groups: pl.Series


def still_open(notes: list[str], outcomes: pl.DataFrame) -> list[str]:
    """Without the warnings that truths given later have settled."""
    return [n for n in notes if kind_of(n) != "no_truth" or not outcomes["loss"].count()]


def default_loss(connection: Connection, columns: RunColumns, notes: list[str]) -> str:
    """The loss to use when none is named. What the user should know is added to `notes`."""
    run, reading = columns.run, columns.reading
    options = reading.options
    name, stated = (
        quoted(run.name),
        {*map(roles.folded, (*options.get("map", ()), *options.get("compute", ())))},
    )
    if doubt := reading.extra.get("loss_doubt"):
        notes.append(Note("suspect_column", f"In {name}, {doubt}"))
    elif run.default_loss == "loss" and "loss" not in stated:
        notes += _own_loss(connection, columns)
    elif run.default_loss == "abs" and reading.rules == FIRST_RULES and run.format != PHQ8_FORMAT:
        return _first_rules_loss(connection, columns, notes)
    return run.default_loss


def _own_loss(connection: Connection, columns: RunColumns) -> Iterator[Note]:
    """A column named `loss` beside graded answers is most often the training loss."""
    ((graded, share, *gaps),) = connection.rows(
        "SELECT count(correct), avg(correct), max(abs(loss - 1 + correct)), "
        "max(abs(loss - abs_error)), max(abs(loss - abs_error * abs_error)) "
        "FROM _selpred.outcomes WHERE run_id = ? AND status = 'answered'",
        [columns.run.run_id],
    )
    if graded and not any(gap is not None and gap < 1e-3 for gap in gaps):
        other = "zero_one" if share or gaps[1] is None else "abs"
        yield Note(
            "suspect_column",
            f'In {quoted(columns.run.name)}, the risk is the mean of the column "loss", which may '
            f"be a training loss. To score the answers themselves, pass --loss {other}; to keep "
            "it, --loss loss.",
        )


def _first_rules_loss(connection: Connection, columns: RunColumns, notes: list[str]) -> str:
    """The first release took any fraction among the answers for a regression."""
    rows = connection.frame(
        "SELECT prediction_value, truth_value, correct FROM _selpred.outcomes "
        "WHERE run_id = ? AND status = 'answered'",
        [columns.run.run_id],
    ).drop_nulls()
    prediction, truth, correct = (column.to_numpy() for column in rows)
    name = quoted(columns.run.name)
    if rows.is_empty():
        return "abs"
    if np.isin(truth, (0, 1)).all() and prediction.min() >= 0 and prediction.max() <= 1:
        notes.append(
            Note(
                "suspect_column",
                f"In {name}, the predictions look like an event's probabilities. Import the file "
                "again with --replace to read them so, or pass --loss abs.",
            )
        )
        return "abs"
    if exact_match.kind_of(prediction, truth) != exact_match.EXACT:
        return "abs"
    notes.append(
        f"The answers of {name} are scored right or wrong, as many match exactly. Its stored loss "
        "is still the absolute error, which --loss abs gives."
    )
    if noisy := int((exact_match.are_equal(prediction, truth) & (correct == 0)).sum()):
        notes.append(
            Note(
                "near_misses",
                f"In {name}, {counted(noisy, 'answer')} with only float noise counted as wrong. "
                "Import the file again with --replace, or pass --loss abs.",
            )
        )
    return "zero_one"


def of_signal(
    known: SignalRoles,
    name: str,
    values: Floats,
    answered: Answered,
    *,
    chosen: bool,
    is_named: bool = True,
) -> Iterator[str]:
    """Notes on a signal, given its values on the answered rows.

    It is `chosen` if it is the default or was named, and is not merely one of `all`.
    """
    columns = known.columns
    signal = columns.signal(columns.spelling(name))
    if name.startswith(RAW_PREFIX) or signal is None or not len(values):
        return
    base = columns.spelling(signal.transform.base if signal.transform else name)
    is_recorded = signal.origin == STORED and columns.run.format != PHQ8_FORMAT
    is_recorded &= base != AGREEMENT
    about = _Signal(known, name, base, is_recorded)
    if not np.isfinite(values).all():
        finite = np.isfinite(values)
        values = values[finite]
        answered = Answered(answered.loss[finite], answered.groups.filter(finite))
    is_sure = roles.proposed(base) in (roles.CONFIDENCE, roles.UNCERTAINTY)
    if not (chosen or is_sure) or not len(values):
        return
    is_meant = is_named or about.is_stated or base == WIDTH_SIGNAL
    if is_recorded and (found := about.misread(values, answered, is_sure=is_sure)):
        yield found
    elif reversal := about.reversed(values, answered):
        yield reversal
    elif chosen and is_recorded and is_sure and not signal.transform:
        yield from about.scale(values)
    elif is_recorded and not (is_sure or is_meant or signal.transform):
        yield about.only_number(values, answered)


@dataclass(frozen=True)
class _Signal:
    known: SignalRoles
    name: str
    # Without neg: or the like.
    base: str
    is_recorded: bool

    def misread(self, values: Floats, answered: Answered, *, is_sure: bool) -> Note | None:
        role = self.known.of(self.base)
        leak = next((x for x in (role.excluded, role.reason) if x in signal_roles.LEAKS), None)
        if leak := leak or self._leak(values, answered.loss):
            return self._warning(
                "suspect_column",
                f"looks like {leak}, which no model knows as it "
                f"answers. Name another signal, or pass {roles.flag('--drop', self._column)}",
            )
        if self.name.startswith(f"{NEG}:"):
            values = -values
        elif self.name != self.base and Transform.named(self.name):
            return None
        elif role.excluded == signal_roles.CLASS_PROBABILITY:
            remedy = self.known.columns.reading.extra.get("top_score", "--signal confidence")
            text = f"is {role.excluded}, and not of the answer. Pass {remedy} instead"
            return self._warning("suspect_column", text)
        elif role.signal != self.base and not role.signal.startswith(f"{NEG}:"):
            fix = roles.flag("--signal", role.signal)
            return self._warning("suspect_column", f"{role.reason}. Pass {fix}")
        found = self._placeholder(values) or (self._mixed(values) if is_sure else None)
        return found or self._zeros(values) or self._of_one_class(values)

    @property
    def is_stated(self) -> bool:
        return self.base in self.known.columns.reading.options.get("map", ())

    def _leak(self, values: Floats, loss: Floats) -> str | None:
        if self.is_stated or self.base == WIDTH_SIGNAL:
            return None
        if not roles.is_sure(self.base):
            return signal_roles.GRADE_COPY if evidence.is_too_good(values, loss) else None
        is_late = evidence.is_of_true_class(values, loss) and self.known.has_classes()
        return "the true class's probability" if is_late else None

    def _of_one_class(self, values: Floats) -> Note | None:
        """A probability or a signed score is read as such. On other scales, the user must say."""
        low, high = values.min(), values.max()
        if (low >= 0 and high <= 1) or (cutoff := self.known.deciding_cutoff(self.base)) is None:
            return None
        expression = f"{{0}} {'-' if cutoff >= 0 else '+'} {abs(cutoff)!r}"
        if low >= 0 and 50 < high <= 100:
            expression = "{0}/100"
        elif high <= 0 and "log" in self.base:
            expression = "exp({0})"
        return self._warning(
            "suspect_column",
            f"decides the prediction at {cutoff:g}, so it is one class's score and no confidence "
            f"in the answer. To make one of it, {self._computing(expression)}",
        )

    def reversed(self, values: Floats, answered: Answered) -> Note | None:
        is_doubted = self.is_recorded and self.known.of(self.base).signal == f"{NEG}:{self.name}"
        if not is_doubted and is_plainly_forward(values, answered.loss):
            return None
        found = skill(values, answered.loss, answered.groups)
        if not (found.is_reversed or (is_doubted and found.z < 0)):
            return None
        is_turned = self.name.startswith(f"{NEG}:")
        turned = self.base if is_turned else f"{NEG}:{self.base}"
        remedy = f"Reverse it with {roles.flag('--signal', turned)}"
        if Transform.named(self.name) and not is_turned:
            remedy = "Check that the truth is coded as the prediction is"
        return self._warning("signal_reversed", f"is higher on worse answers. {remedy}")

    def only_number(self, values: Floats, answered: Answered) -> str:
        start = (
            f"In {quoted(self.known.columns.run.name)}, {quoted(self.name)} serves as the signal "
            "because it is the only number"
        )
        end = "If it is not a confidence, the figures that use it say nothing of the model's own."
        if skill(values, answered.loss, answered.groups).ranks_errors:
            return f"{start}. {end}"
        fix = f"Leave it out with {roles.flag('--drop', self._column)}"
        keep = f"or confirm it with {roles.flag('--signal', self.name)}"
        text = f"{start}, and is not shown to rank errors. {end} {fix}, {keep}."
        return SignalNote("unconfirmed_signal", text)

    def scale(self, values: Floats) -> Iterator[str]:
        """Why a confidence gives no calibration figures."""
        low, high = values.min(), values.max()
        if low >= 0 and high <= 1:
            return
        remedy = "`selpred calibrate` makes a probability of it."
        if low >= 0 and 10 < high <= 100:
            remedy = f"If it is a percentage, {self._computing('{0}/100')}."
        elif high <= 0 and "log" in self.base:
            remedy = f"If it is a log-probability, {self._computing('exp({0})')}."
        if high > 1 or "log" in self.base:
            yield (
                f"{self._subject} runs from {low:.4g} to {high:.4g}, so it ranks answers but has "
                f"no calibration figures such as ece. {remedy}"
            )

    def _placeholder(self, values: Floats) -> Note | None:
        for value in (values.min(), values.max()):
            if value not in _PLACEHOLDERS or not len(rest := values[values != value]):
                continue
            is_apart = rest.min() >= 0 if value < 0 else rest.max() <= 100
            # Among log-probabilities too. An API's own -9999 only means a very unlikely token.
            is_apart |= (
                value <= -99 and rest.min() > value / 3 and not self.base.startswith("token_")
            )
            # -1, 0 and 1 may well be a scale.
            if is_apart and (abs(value) > 2 or not np.isin(rest, (0, 1, 2)).all()):
                fix = self._computing(f"nullif({{0}}, {value:g})", " --nulls last")
                return self._warning(
                    "placeholder",
                    f"is {value:g} on {counted(len(values) - len(rest), 'answer')}, far from its "
                    f"other values. If that stands for no value, {fix}",
                )
        return None

    def _zeros(self, values: Floats) -> Note | None:
        """A computed probability comes near 0 before it reaches it. A script's fallback jumps."""
        is_named = self.name == self.base and ("conf" in self.base or "prob" in self.base)
        if not is_named or values.min() != 0:
            return None
        rest = values[values > 0]
        count = len(values) - len(rest)
        if count < max(3, len(values) / 100) or len(np.unique(rest[:10_000])) < 100:
            return None
        if rest.min() < 0.15 * rest.max():
            return None
        failed = roles.compute_flag("status", "CASE WHEN {0} = 0 THEN 'error' END", self._column)
        return self._warning(
            "placeholder",
            f"is 0 on {counted(count, 'answer')}, and else at least {rest.min():.2g}. If those "
            f"rows failed, read the file with {failed}",
        )

    def _mixed(self, values: Floats) -> Note | None:
        name = self.base
        if not any(word in name for word in ("conf", "prob", "certain")) or "log" in name:
            return None
        if values.max() <= 1.5 or values.max() > 100 or values.min() < 0:
            return None
        shares, large = values[(values > 0) & (values < 1)], values[values > 1]
        top = 100 if large.max() > 10 else 10
        # On one scale, as many values would lie just above 1 as just below it.
        between = (large <= 10).sum() if top == 100 else (large != np.floor(large)).sum()
        if len(shares) <= 3 * between or (top == 10 and np.isin(shares, 0.5).all()):
            return None
        fix = self._computing(f"CASE WHEN {{0}} > 1 THEN {{0}}/{top} ELSE {{0}} END")
        return self._warning(
            "mixed_scale",
            f"mixes two scales: {shares.max():g} beside {large.max():g}. To put them on one, {fix}",
        )

    @property
    def _subject(self) -> str:
        return f"In {quoted(self.known.columns.run.name)}, the signal {quoted(self.name)}"

    @property
    def _column(self) -> str:
        headers = self.known.columns.reading.extra.get("headers", {})
        return str(headers.get(self.base, self.base))

    def _computing(self, expression: str, more: str = "") -> str:
        return (
            f"read the file with {roles.compute_flag(self._column, expression, self._column)}{more}"
        )

    def _warning(self, kind: str, text: str) -> Note:
        keep = roles.flag("--signal", RAW_PREFIX + self.base)
        kept = f"; to keep it as recorded, pass {keep}" if self.is_recorded else ""
        return SignalNote(kind, f"{self._subject} {text}{kept}.")
