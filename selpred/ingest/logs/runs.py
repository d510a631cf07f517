"""What the logs of all evaluation harnesses share: confidence, labels and reconciliation."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from selpred.errors import InputError, counted, listing, quoted
from selpred.ingest.logs.confidence import StatedConfidence
from selpred.ingest.logs.keys import Key, Origin
from selpred.ingest.logs.rows import Collector, Outcome, batch
from selpred.ingest.logs.values import as_number, as_text, strict_json
from selpred.ingest.options import Grade, IngestOptions
from selpred.ingest.records import Batch, RunInfo
from selpred.stats.raw_signals import of_token_records

TEXTS = dict.fromkeys(("input", "output", "answer", "target", "explanation", "error"), Origin.TEXT)

_STATED, _BARE = "stated_confidence", "stated_confidence, with no scale"
_AGREEMENT = "consistency_agreement"
# An answer any longer is an output, not a label.
_LABEL_LENGTH, _LABEL_WORDS = 40, 4
_LEAST_SHARE_OF_LABELS = 0.9


def graded(
    value: Any, place: str, options: IngestOptions, words: Mapping[str, Grade] | None = None
) -> tuple[str, float | None]:
    """A logged score's status and credit. The user's --grade comes before the harness's words."""
    word = f"{value:g}" if isinstance(value, float) else str(value).strip().lower()
    grade = options.grade.get(word, (words or {}).get(word))
    if grade is None:
        grade = float(value) if isinstance(value, bool) else as_number(value)
    if isinstance(grade, str):
        return grade, None
    if grade is not None and math.isnan(grade):
        return "unscored", None
    if grade is None or not 0 <= grade <= 1:
        raise InputError(
            f"{place}: the score {quoted(as_text(value))} is not a credit from 0 to 1.",
            "Pick another score with --scorer, or give its meaning with --grade VALUE=CREDIT.",
        )
    return "answered", grade


class LogRun:
    """One run of a log, from its first outcome to its batches."""

    def __init__(self, collector: Collector, info: RunInfo, options: IngestOptions) -> None:
        self.info = info
        self.statuses: Counter[str] = Counter()
        self.credit = 0.0
        self._collector, self._options = collector, options
        self._rows = collector.start(info)
        self._stated = StatedConfidence(options.confidence_pattern)
        self._repeats = False
        self._given: Counter[str] = Counter()
        self._labels: Counter[str] = Counter()

    def add(self, outcome: Outcome, texts: Mapping[str, Any], logprobs: Any = None) -> None:
        """`texts` has keys of TEXTS; a confidence is looked for in its `output`."""
        extras = dict(outcome.extras)
        extras[_STATED], extras[_BARE] = self._stated.find(as_text(texts.get("output")))
        if logprobs:
            extras.update(self._token_signals(logprobs, outcome))
        for name, value in texts.items():
            if value is not None:
                extras[name] = as_text(value) if self._options.keep_text else None
        size = sum(len(value) for value in extras.values() if isinstance(value, str))
        size += 1000 * sum(len(value) for value in extras.values() if isinstance(value, list))
        self.statuses[outcome.status] += 1
        self.credit += outcome.correct or 0.0
        self._repeats = self._repeats or outcome.repeat > 0
        answered = outcome.status in ("answered", "unscored")
        prediction = self._label("prediction", outcome.prediction) if answered else None
        truth = self._label("truth", outcome.truth)
        row = outcome._replace(prediction=prediction, truth=truth, extras=extras)
        self._collector.add(self._rows, row, size)

    def reconcile(
        self, metric: str, theirs: Any, recomputed: float | None, rules: Sequence[str]
    ) -> None:
        """Set our accuracy beside the log's figure.

        `recomputed` is that figure from the rows read, under the harness's `rules`: phrases that
        follow "the log", one for each way in which it counts these rows differently.
        """
        answered = self.statuses["answered"]
        ours = self.credit / answered if answered else None
        theirs = as_number(theirs)
        theirs = theirs if theirs is not None and math.isfinite(theirs) else None
        here = "No answer has a score here"
        if ours is not None:
            here = f"Accuracy is {ours:.4f} here, over {counted(answered, 'answer')}"
        reproduced = _agree(theirs, recomputed)
        if theirs is None:
            verdict, note = "no figure", f"{here}; the log gives no figure to compare."
        elif _agree(ours, theirs):
            verdict, note = "equal", f"{here}, the same as the log's {metric}."
            if rules:
                note += f" The log {' and '.join(rules)}, which happens to make no difference."
        else:
            verdict = "explained" if reproduced else "unexplained"
            note = f"{here}; the log's {metric} is {theirs:.4f}."
            if rules:
                note += f" The log {' and '.join(rules)}"
                if reproduced:
                    note += ", which explains all of the difference."
                else:
                    note += "." if recomputed is None else f", which would give {recomputed:.4f}."
            if not reproduced:
                note += " The difference is unexplained."
        self.info.notes.append(note)
        self.info.manifest["reconciliation"] = {
            "accuracy": ours,
            "log_metric": metric,
            "log_value": theirs,
            "recomputed": recomputed,
            "verdict": verdict,
        }

    def batches(self, stem: str, other_scores: Sequence[object]) -> Iterator[Batch]:
        """Call after the collector's `finish`, and once the run has its part and manifest."""
        seen = dict(self._rows.keys)
        merged = self._merge_stated(seen)
        keys = self._collector.keys.settle(self.info, seen.values())
        copied = self._choose_confidence(keys)
        fields = list(self._label_fields())
        self.info.columns.update({key.path: "group" for key in keys if key.groups})
        answers = self._answer_counts()
        self.info.manifest = strict_json(self.info.manifest)
        self._name_notes(stem, other_scores)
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
                signals.append(_agreement(frame, answers))
            yield replace(made, signals=pl.DataFrame(signals))

    def _name_notes(self, stem: str, other_scores: Sequence[object]) -> None:
        """One summary shows the notes of many runs, and a note that they share only once."""
        info = self.info
        name = info.name or "/".join(filter(None, (self._options.run or stem, info.part)))
        notes = [f"{name}: {note}" for note in info.notes]
        if other_scores:
            chosen = info.manifest["scorer"]
            notes.append(f"The score is {chosen}; --scorer picks another: {listing(other_scores)}.")
        info.notes = strict_json(notes)

    def _token_signals(self, logprobs: Any, outcome: Outcome) -> dict[str, float]:
        try:
            signals = of_token_records(logprobs)
        except ValueError as error:
            raise InputError(
                f"{self.info.source}, {self.info.place_unit} {outcome.place:,} "
                f"(item {quoted(outcome.item)}), log-probabilities: {error}.",
                "Fix them, or write the log again.",
            ) from None
        return {name: float(v[0]) for name, v in signals.items() if not math.isnan(v[0])}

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
        return self._labels[field] >= _LEAST_SHARE_OF_LABELS * self._given[field] > 0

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
        signals = {key.name: key for key in keys if key.role == "signal"}
        named, stated = signals.get("confidence"), signals.get(_STATED)
        holder = next((k for k in keys if k.name == "confidence" and k.role != "left out"), None)
        if holder and holder.wanted:
            return None
        asked = self._options.confidence_pattern is not None
        # A number that few outputs state is more likely part of their prose.
        usual = 2 * self._stated.found > self.statuses["answered"]
        if stated and (asked or (usual and not named)):
            chosen, copied = stated, None
        elif "token_msp" in signals and not named:
            chosen, copied = signals["token_msp"], "token_msp"
        else:
            return None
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
        taken = any(key.name == _AGREEMENT for key in self._rows.keys.values())
        if taken or not (self._repeats and self._holds_labels("prediction")):
            return None
        self.info.columns[_AGREEMENT] = "signal"
        frames = self._collector.frames(self._rows)
        rows = pl.concat(
            f.filter(pl.col("status") != "error")["item", "prediction"] for f in frames
        )
        counts = rows.group_by("item", "prediction").len("same")
        return counts.with_columns(repeats=pl.col("same").sum().over("item"))


def _agreement(frame: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    """The share of an item's other repeats that gave this row's answer."""
    rows = frame["item", "prediction"].join(
        answers, on=["item", "prediction"], how="left", maintain_order="left"
    )
    share = (pl.col("same") - 1) / (pl.col("repeats") - 1)
    return rows.select(pl.when(pl.col("repeats") > 1).then(share).alias(_AGREEMENT)).to_series()


def _agree(first: float | None, second: float | None) -> bool:
    return first is not None and second is not None and abs(first - second) <= 1e-9
