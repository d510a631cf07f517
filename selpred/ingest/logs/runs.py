"""What the logs of all evaluation harnesses share: confidence, labels and reconciliation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.logs import agreement
from selpred.ingest.logs.confidence import StatedConfidence
from selpred.ingest.logs.keys import Key, Origin
from selpred.ingest.logs.logprobs import ANSWER_PROB, token_signals
from selpred.ingest.logs.reconciliation import Tally, reconcile
from selpred.ingest.logs.rows import Collector, Outcome, batch
from selpred.ingest.logs.values import as_amount, as_text, digest, storable, strict_json
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.model import AGREEMENT
from selpred.notes import Note, kind_of

# The section of the keys that are made here.
_OWN = "harness."
# Where the keys that every log has come from.
TEXTS = {
    **dict.fromkeys(("input", "output", "answer", "target", "explanation", "error"), Origin.TEXT),
    _OWN: Origin.MODEL,
}

# The tags that say why an outcome has no score, and which limit ended it.
REASON, CUT_OFF = "reason", "cut_off"

_STATED, _BARE = "stated_confidence", "stated_confidence, with no scale"
# An answer any longer is an output, not a label.
_LABEL_LENGTH, _LABEL_WORDS = 40, 4
_LEAST_SHARE_OF_LABELS = 0.9
_ANSWERED = ("answered", "unscored")


class LogRun:
    """One run of a log, from its first outcome to its batches."""

    def __init__(self, collector: Collector, info: RunInfo, options: IngestOptions) -> None:
        self.info = info
        self.tally = Tally()
        self.statuses = self.tally.statuses
        # Keys whose numbers may run from 0 to 100, and keys and fields that turn out to mislead.
        self.percentages: set[str] = set()
        self.left_out: set[str] = set()
        # Tags for every row. One whose name the log uses is removed.
        self.tags: dict[str, str] = {}
        self._collector, self._options = collector, options
        self._rows = collector.start(info)
        self._stated = StatedConfidence(options.confidence_pattern)
        self._repeats = False
        self._answers_found = 0
        self._given: Counter[str] = Counter()
        self._labels: Counter[str] = Counter()

    def add(
        self,
        outcome: Outcome,
        texts: Mapping[str, Any],
        logprobs: Any = None,
        *,
        question: Any = None,
        reason: str | None = None,
        cut_off: str | None = None,
        measures: Mapping[str, Any] | None = None,
    ) -> None:
        """Add an outcome.

        Args:
            texts: Keys of TEXTS. A stated confidence is looked for in `output`.
            logprobs: The output's token records.
            question: What was asked, as text or any JSON value. Only its digest is kept.
            reason: Why it has no score, as given to `graded`. It becomes a tag.
            cut_off: The limit that ended it, such as "max_tokens". It becomes a tag.
            measures: Numbers that are no confidence. Every format uses the names `input_tokens`,
                `output_tokens`, `reasoning_tokens`, `total_tokens`, `cost` and `latency_s`.
        """
        extras = dict(outcome.extras)
        if reason:
            extras[_OWN + REASON] = reason = _tag(reason)
            self.tally.reasons[outcome.status, reason] += 1
        if cut_off:
            extras[_OWN + CUT_OFF] = cut_off = _tag(cut_off)
            self.tally.cut_off[cut_off] += 1
        for name, value in (measures or {}).items():
            if as_amount(value) is not None:
                extras[_OWN + name] = value
        output = as_text(texts.get("output"))
        extras[_STATED], extras[_BARE] = self._stated.find(output)
        if logprobs:
            extras.update(self._token_signals(logprobs, outcome, output))
        for name, value in texts.items():
            if value is not None:
                extras[name] = as_text(value) if self._options.keep_text else None
        size = sum(len(value) for value in extras.values() if isinstance(value, str))
        size += 1000 * sum(len(value) for value in extras.values() if isinstance(value, list))
        self.statuses[outcome.status] += 1
        self.tally.credit += outcome.correct or 0.0
        self._repeats = self._repeats or outcome.repeat > 0
        answered = outcome.status in _ANSWERED
        prediction = self._label("prediction", outcome.prediction) if answered else None
        truth = self._label("truth", outcome.truth)
        asked = digest(question) if question and self._collector.keys.keeps_questions else None
        row = outcome._replace(prediction=prediction, truth=truth, extras=extras, question=asked)
        self._collector.add(self._rows, row, size)

    def reconcile(
        self, metric: str, theirs: Any, recomputed: float | None, rules: Sequence[str]
    ) -> None:
        """Compare the accuracy with the log's figure: see `reconciliation.reconcile`."""
        reconcile(self.info, self.tally, metric, theirs, recomputed, rules)

    def batches(self, stem: str, other_scores: Sequence[object]) -> Iterator[Batch]:
        """Call after the collector's `finish`, and once the run has its part and manifest."""
        seen = dict(self._rows.keys)
        merged = self._merge_stated(seen)
        own = [seen.pop(path) for path in list(seen) if path.startswith(_OWN)]
        for path in self.left_out & seen.keys():
            del seen[path]
        keys = self._collector.keys.settle(self.info, seen.values())
        keys += self._settle_own(own, keys)
        for key in keys:
            if key.role != "left out":
                self.tags.pop(key.name, None)
        self.info.columns.update(dict.fromkeys(self.tags, "tag"))
        copied = self._choose_confidence(keys)
        merged += self._as_shares(keys)
        fields = list(self._label_fields())
        self.info.columns.update({key.path: "group" for key in keys if key.groups})
        answers = self._answer_counts()
        name_notes(self.info, self._options.run or stem)
        if other_scores:
            chosen, others = self.info.manifest["scorer"], listing(other_scores)
            note = f"The score is {chosen}; --scorer picks another: {others}."
            self.info.notes.append(storable(note))
        for frame in self._collector.frames(self._rows):
            frame = frame.with_columns(merged)
            group = [key.texts(frame) for key in keys if key.groups]
            if group:
                joined = pl.concat_str([pl.lit(part) for part in group], separator="/")
                frame = frame.with_columns(group=joined)
            made = batch(self.info, frame, keys, *fields)
            signals = made.signals.get_columns()
            if copied:
                signals.append(made.signals[copied].alias("confidence"))
            if answers is not None:
                signals.append(agreement.of_rows(frame, answers))
            tags = made.tags.get_columns()
            tags += [pl.repeat(v, len(frame), eager=True).alias(k) for k, v in self.tags.items()]
            yield replace(made, signals=pl.DataFrame(signals), tags=pl.DataFrame(tags))

    def _settle_own(self, own: list[Key], logged: list[Key]) -> list[Key]:
        """Name the tags and measures that are made here. A key of the log keeps its name."""
        taken = {key.name for key in logged if key.role != "left out"}
        names = {REASON: REASON, CUT_OFF: CUT_OFF}
        for key in own:
            name = key.path.removeprefix(_OWN)
            key.measures = key.measures or not key.wanted
            is_tag = name in (REASON, CUT_OFF)
            key.role = "left out" if key.dropped else key.wanted or ("tag" if is_tag else "signal")
            key.name = names[name] = f"harness_{key.name}" if key.name in taken else key.name
            self.info.columns[key.name] = key.shown_role
            if key.shown_role == "measure":
                self.info.measures.add(key.name)
        self.info.notes += self.tally.notes(names[REASON], names[CUT_OFF])
        return own

    def _as_shares(self, keys: list[Key]) -> Iterator[pl.Expr]:
        """Divide by 100 the `percentages` that pass 10, which rules out a scale of 1 to 10."""
        for key in keys:
            if key.path in self.percentages and key.role == "signal":
                numbers = pl.concat(key.numbers(f) for f in self._collector.frames(self._rows))
                numbers = numbers.drop_nulls().drop_nans()
                if (numbers > 10).any() and numbers.is_between(0, 100).all():
                    self.info.notes.append(f"{key.path} is a percentage, stored from 0 to 1.")
                    yield (pl.col(f"^{key.number_column}$") / 100).round(12)

    def _token_signals(self, tokens: Any, outcome: Outcome, output: str | None) -> dict[str, float]:
        try:
            signals = token_signals(tokens, outcome.prediction, output)
        except ValueError as error:
            raise InputError(
                f"{self.info.source}, {self.info.place_unit} {outcome.place:,} "
                f"(item {quoted(outcome.item)}), log-probabilities: {error}.",
                "Fix them, or write the log again.",
            ) from None
        if outcome.status not in _ANSWERED:
            signals.pop(ANSWER_PROB, None)
        self._answers_found += ANSWER_PROB in signals
        return signals

    def _label(self, field: str, text: str | None) -> str | None:
        text = (text or "").strip()
        if not text:
            return None
        self._given[field] += 1
        if len(text) > _LABEL_LENGTH or "\n" in text or len(text.split()) > _LABEL_WORDS:
            return None
        self._labels[field] += 1
        return text

    def _holds_labels(self, field: str) -> bool:
        least = _LEAST_SHARE_OF_LABELS * self._given[field]
        return field not in self.left_out and self._labels[field] >= least > 0

    def _label_fields(self) -> Iterator[pl.Expr]:
        for field in ("prediction", "truth"):
            if self._holds_labels(field):
                number = pl.col(field).cast(pl.Float64, strict=False)
                yield pl.when(number.is_finite()).then(number).alias(f"{field}_value")
            else:
                yield pl.lit(None, pl.String).alias(field)
                for name in [name for name, role in self.info.columns.items() if role == field]:
                    self.info.columns[name] = "left out"

    def _merge_stated(self, seen: dict[str, Key]) -> list[pl.Expr]:
        bare, stated = seen.pop(_BARE), seen[_STATED]
        asked = self._options.confidence_pattern is not None
        outputs = self._stated.outputs
        if asked and self._stated.found < outputs:
            self.info.notes.append(
                f"--confidence-pattern finds a number in {self._stated.found:,} of "
                f"{counted(outputs, 'output')}; the others are null."
            )
        if not (self._stated.found or (asked and outputs)) or stated.dropped or stated.as_text:
            del seen[_STATED]
            return []
        value, note = self._stated.on_one_scale(
            pl.col(stated.number_column), pl.col(bare.number_column)
        )
        if note:
            self.info.notes.append(note)
        return [value.alias(stated.number_column)]

    def _choose_confidence(self, keys: list[Key]) -> str | None:
        """Name the clearest signal `confidence`. Returns a signal to copy under that name."""
        signals = {key.name: key for key in keys if key.shown_role == "signal"}
        named, stated = signals.get("confidence"), signals.get(_STATED)
        holder = next((k for k in keys if k.name == "confidence" and k.role != "left out"), None)
        if holder and holder.wanted:
            return None
        asked = self._options.confidence_pattern is not None
        # A number that few outputs state is more likely part of their prose.
        usual = 2 * self._stated.found > self.statuses["answered"]
        answers = sum(self.statuses[status] for status in _ANSWERED)
        if stated and (asked or (usual and not named)):
            chosen, copied = stated, None
        elif named:
            return None
        elif ANSWER_PROB in signals and 2 * self._answers_found > answers:
            chosen, copied = signals[ANSWER_PROB], ANSWER_PROB
            if lacking := answers - self._answers_found:
                self.info.notes.append(
                    f"No confidence for {counted(lacking, 'answer')} not found among the tokens."
                )
        elif "token_msp" not in signals:
            return None
        else:
            chosen, copied = signals["token_msp"], "token_msp"
            self.info.notes.append(
                "The answers were not found among the tokens, so the confidence is token_msp, a "
                "mean over the whole output. It can rank answers, but is not their probability."
            )
        if holder:
            holder.name = "logged_confidence"
            self.info.columns[holder.path] = f"{holder.role} {holder.name}"
        if copied:
            self.info.columns[chosen.path] = "signal, and as confidence"
        else:
            chosen.name = "confidence"
            self.info.columns[chosen.path] = "signal confidence"
        return copied

    def _answer_counts(self) -> pl.DataFrame | None:
        """How often each item got each answer, where repeats give that a meaning."""
        taken = any(key.name == AGREEMENT for key in self._rows.keys.values())
        if taken or not (self._repeats and self._holds_labels("prediction")):
            return None
        self.info.columns[AGREEMENT] = "signal"
        return agreement.answer_counts(self._collector.frames(self._rows))


def name_notes(info: RunInfo, stem: str) -> None:
    """Start each note with the run's name, since one summary shows the notes of many runs."""
    name = info.name or "/".join(filter(None, (stem, info.part)))
    texts = [storable(f"{name}: {note}") for note in info.notes]
    kinds = map(kind_of, info.notes)
    info.notes = [Note(k, text) if k else text for k, text in zip(kinds, texts, strict=True)]
    info.manifest = strict_json(info.manifest)


def _tag(text: str) -> str:
    return " ".join(text.split())[:_LABEL_LENGTH]
