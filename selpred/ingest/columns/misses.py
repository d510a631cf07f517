"""What the answers that missed their truths say of the reading, and which loss suits them all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import counted, quoted
from selpred.ingest.columns import recoding
from selpred.notes import Note
from selpred.stats import exact_match

_MOST_PAIRS, _MOST_NUMBERS = 20_000, 100_000
_PADDING = (-100, -1, -99, -999, -9999)
_FAILED = r"(?i)^\W*(err\b|error\b|\w*exception\b|timed? ?out\b|api.?error|rate.?limit|failed to)"
_DECLINED = (
    r"(?i)^\W*(i (do not|don.t|cannot|can.t|am unable|am not sure)\b|(i.m )?sorry\b"
    r"|(idk|abstain(ed)?|refus(e|ed|al)|unknown|unsure|invalid|unparse[a-z]*|no.?answer"
    r"|uncertain|inconclusive|undecided|undetermined|(un|not.?)gradable|unable to [a-z]+"
    r"|not.?attempted|none|null|n/a|nan)\W*$)"
)
_SENTENCE = r"(?:\S+\s+){5}\S"
# Fewer near misses than this share of the answers are noted, but are no warning.
_MATERIAL = 0.005


@dataclass(frozen=True)
class Names:
    """The file, and its columns. The prediction's is None where probabilities imply it."""

    file: str
    prediction: str | None
    truth: str
    # The columns that --map raw= says to take as they are.
    raw: Collection[str] = ()
    probability: str | None = None
    # The truth's cells are lists of accepted answers.
    has_lists: bool = False


class Misses:
    """Follows the answered rows of one pass, in bounded memory."""

    def __init__(self) -> None:
        self._pairs: pl.DataFrame | None = None
        self._numbers: list[pl.DataFrame] = []
        self._every = 1
        self._padding: Counter[tuple[str, float]] = Counter()
        self._lowest = {"prediction": np.inf, "truth": np.inf}
        self.rows = 0

    def see(self, answered: pl.DataFrame) -> None:
        """`answered` has the prediction and the truth, as text and as values, and `correct`."""
        if answered.is_empty():
            return
        self.rows += answered.height
        for side in self._lowest:
            values = answered[f"{side}_value"]
            least = values.min()
            if isinstance(least, float) and least < 0:
                padded = values.is_in([float(value) for value in _PADDING])
                for value, count in values.filter(padded).value_counts().rows():
                    self._padding[side, value] += count
                least = values.filter(~padded).min()
            if isinstance(least, float):
                self._lowest[side] = min(self._lowest[side], least)
        self._see_pairs(answered)
        numbers = answered.select("prediction_value", "truth_value")
        self._numbers.append(numbers.gather_every(self._every).drop_nulls())
        while sum(map(len, self._numbers)) > 2 * _MOST_NUMBERS:
            self._numbers = [pl.concat(self._numbers).gather_every(3).rechunk()]
            self._every *= 3

    def _see_pairs(self, answered: pl.DataFrame) -> None:
        if self._pairs is not None and self._pairs.height >= _MOST_PAIRS:
            return
        # A long file's later chunks are sampled: a near miss matters only if there are many.
        step = -(-answered.height // (_MOST_PAIRS * 2))
        rows = answered.select("prediction", "truth", "correct")
        rows = rows if step == 1 else rows.sample(rows.height // step, seed=0)
        keys = ["prediction", "truth", "correct"]
        found = rows.drop_nulls().group_by(keys).agg(n=pl.len().cast(pl.Int64) * step)
        if self._pairs is not None:
            found = pl.concat([self._pairs, found]).group_by(keys).sum()
        self._pairs = found

    def kind(self, fraction: tuple[float, float] | None) -> str:
        """Of answers that are all numbers. `fraction` is one that the sample may have passed by."""
        if not self._numbers or not (numbers := pl.concat(self._numbers).to_numpy()).size:
            return exact_match.EXACT
        if fraction and self._every > 1:
            numbers = np.vstack([numbers, fraction])
        return exact_match.kind_of(numbers[:, 0], numbers[:, 1])

    def placeholders(self, names: Names) -> Iterator[Note]:
        for (side, value), count in sorted(self._padding.items()):
            column, other = getattr(names, side), "truth" if side == "prediction" else "prediction"
            if column is None or column in names.raw or not self._stands_apart(side, value):
                continue
            # A model may copy the padding now and then, but a class it predicts is a class.
            if self._padding[other, value] and (value == -1 or side == "prediction"):
                continue
            fix = roles.flag("--missing", f"{value:g}")
            if side == "prediction":
                fix = roles.flag("--grade", f"{value:g}=abstained")
            yield Note(
                "placeholder",
                f"{names.file}: {quoted(column)} is {value:g} on {counted(count, 'row')}, far from "
                f"its other values. If that stands for no {side}, pass {fix}. {_keep(column)}",
            )

    def _stands_apart(self, side: str, value: float) -> bool:
        if value < -100:
            return self._lowest[side] > value / 4
        others = [v for (s, v), count in self._padding.items() if s == side and v > value and count]
        if min(self._lowest.values()) < 0 or (others and others != [-1]):
            return False
        # Among sums or prices, -1 is an answer like any other.
        if value != -1 or self._pairs is None:
            return True
        is_signs = set(self._pairs[side]) == {"-1", "1"}
        return not is_signs and self._pairs["truth"].n_unique() <= max(5, self.rows // 3)

    def doubts(self, names: Names, fraction: tuple[float, float] | None) -> Iterator[str]:
        """For answers that are scored by comparing them with their truths."""
        if self._pairs is None or self._pairs.is_empty():
            return
        pairs = self._pairs.sort("n", "prediction", "truth", descending=[True, False, False])
        total, misses = int(pairs["n"].sum()), pairs.filter(correct=0).drop("correct")
        if misses.is_empty() or {names.prediction or names.probability, names.truth} & {*names.raw}:
            return
        if names.prediction and fraction and (strays := self._strays(names, pairs, fraction)):
            yield strays
            return
        if names.prediction:
            yield from _non_answers(names, pairs, total)
        fix = self._best_fix(names, pairs, misses, total)
        first = misses.row(0)
        if fix:
            yield _near_misses(names, fix, total)
        elif pairs.height == misses.height or _are_sentences(pairs, misses):
            share = "no" if pairs.height == misses.height else "hardly any"
            text = (
                f"{names.file}: {share} prediction equals its truth; {quoted(first[0], 40)} has "
                f"the truth {quoted(first[1], 40)}. If the two are coded differently, rewrite one "
                f"with --compute, or add a correct column."
            )
            if names.prediction and set(pairs["truth"]) in ({"0", "1"}, {"true", "false"}):
                grade = roles.flag("--map", f"correct={names.truth}")
                text += f" If {quoted(names.truth)} grades the answers, pass {grade}."
            text += f" {_keep(names.prediction or names.truth)}"
            is_apart = set(pairs["prediction"]).isdisjoint(pairs["truth"]) or _are_sentences(
                pairs, misses
            )
            yield Note("near_misses", text) if total >= 4 and is_apart else text

    def has_many_classes(self) -> bool:
        return self._pairs is not None and self._pairs["prediction"].n_unique() > 2

    def _strays(
        self, names: Names, pairs: pl.DataFrame, fraction: tuple[float, float]
    ) -> Note | None:
        """A few words among estimates have them all scored right or wrong."""
        for side, column in (("prediction", names.prediction or ""), ("truth", names.truth)):
            words = pairs.filter(pl.col(side).cast(pl.Float64, strict=False).is_null())
            words = words.filter(~pl.col(side).str.contains(r"^-?\d+/\d+$"))
            is_few = 0 < 4 * int(words["n"].sum()) <= int(pairs["n"].sum())
            if is_few and self.kind(fraction) == exact_match.ESTIMATES:
                fix = roles.compute_flag(column, "TRY_CAST({0} AS DOUBLE)", column)
                return Note(
                    "placeholder",
                    f"{names.file}: {quoted(column)} holds estimates, but also words such as "
                    f"{quoted(words[side][0], 40)}, so all count as right or wrong. If the words "
                    f"stand for no value, pass {fix}. {_keep(column)}",
                )
        return None

    def _best_fix(
        self, names: Names, pairs: pl.DataFrame, misses: pl.DataFrame, total: int
    ) -> recoding.Fix | None:
        # Where both a and A are truths, they are two classes.
        foreign = misses.filter(~pl.col("prediction").is_in(pairs["truth"].implode()))
        least, fixes = max(0.2 * int(foreign["n"].sum()), 0.01 * total), []
        truths = pairs["truth"].unique()
        is_open = len(truths) * 3 > total or truths.str.contains(r"^-?\d+/\d+$").any()
        unmatched = misses if is_open else foreign
        if names.prediction and unmatched.height:
            fixes.append(recoding.spelling(unmatched))
            extraction = None if names.has_lists else recoding.best_extraction(foreign)
            found = [extraction, *(() if names.has_lists else recoding.acceptances(unmatched))]
            fixes += [fix for fix in found if fix and fix.gain >= least]
        # Between the same classes, a poor model gains from a relabelling by luck.
        needed = max(total / 4, 3 * total**0.5 if foreign["n"].sum() <= total / 2 else 0)
        may_gain = not names.has_lists and misses["n"].sum() >= needed
        if may_gain and (codes := recoding.best_codes(pairs)) and codes.gain >= needed:
            fixes.append(codes)
        best = max(fixes, key=lambda fix: fix.gain, default=None)
        return best if best and best.gain else None


def _non_answers(names: Names, pairs: pl.DataFrame, total: int) -> Iterator[str]:
    """Predictions that are a failure's message or a refusal, where no truth is like them."""
    kinds = ((_FAILED, "failures", "error"), (_DECLINED, "refusals", "abstained"))
    for pattern, what, status in kinds:
        found = pairs.filter(pl.col("prediction").str.contains(pattern))
        if found.is_empty() or pairs["truth"].str.contains(pattern).any():
            continue
        texts = found["prediction"].unique(maintain_order=True)
        starts = texts.str.extract(pattern, 0).unique(maintain_order=True)
        colon = ":" if texts.str.contains(r"^\W*\w+:").all() else ""
        words = [f"{start}{colon}*" for start in starts]
        words = texts.to_list() if len(texts) == 1 and len(texts[0]) < 30 else words[:5]
        flags = " ".join(roles.flag("--grade", f"{word}={status}") for word in words)
        text = (
            f"{names.file}: predictions such as {quoted(texts[0], 40)} look like {what}, and count "
            f"as wrong answers. Pass {flags}."
        )
        is_few = found["n"].sum() < _MATERIAL * total
        yield text if is_few else Note("placeholder", f"{text} {_keep(names.prediction or '')}")


def _are_sentences(pairs: pl.DataFrame, misses: pl.DataFrame) -> bool:
    wordy = misses.filter(pl.col("prediction").str.contains(_SENTENCE))
    # Transcripts are sentences on both sides, and a fair share of them match.
    most = 0.9 if wordy["truth"].str.contains(_SENTENCE).any() else 0.7
    return int(wordy["n"].sum()) > most * int(pairs["n"].sum())


def _keep(column: str) -> str:
    return f"To keep it as it is, pass {roles.flag('--map', f'raw={column}')}."


def _near_misses(names: Names, fix: recoding.Fix, total: int) -> str:
    columns = names.prediction or "", names.truth
    if fix.flag:
        flags = fix.flag
    elif names.probability and fix.codes:
        flags = roles.compute_flag(names.probability, "1 - {0}", names.probability)
    elif names.prediction is None:
        back = {truth: said for said, truth in (fix.codes or {}).items()}
        flags = roles.compute_flag(names.truth, recoding.recoded("{1}", back), *columns)
    elif names.has_lists:
        sides = zip(
            columns, (fix.prediction, "lower(CAST(to_json({1}) ->> '$' AS VARCHAR))"), strict=True
        )
        flags = " ".join(roles.compute_flag(column, sql, *columns) for column, sql in sides)
    elif fix.truth == "{1}":
        flags = roles.compute_flag(names.prediction, fix.prediction, *columns)
    elif fix.prediction == "{0}":
        flags = roles.compute_flag(names.truth, fix.truth, *columns)
    else:
        flags = roles.compute_flag("correct", f"{fix.prediction} = {fix.truth}", *columns)
    text = (
        f"{names.file}: {fix.gain:,} of {counted(total, 'answer')} count as wrong, but differ from "
        f"the truth {fix.cause}. To count them right, pass {flags}."
    )
    if fix.gain < _MATERIAL * total:
        return text
    kept = names.prediction or names.probability or names.truth
    return Note("near_misses", f"{text} {_keep(kept)}")
