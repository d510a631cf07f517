"""Decide what each key of a structured file becomes: a signal, a tag, free text or nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import polars as pl

from selpred import roles
from selpred.errors import InputError, UsageError, quoted, suggestion
from selpred.ingest import limits
from selpred.ingest.fields import OUTCOME_FIELDS, names_of
from selpred.ingest.logs.values import storable
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import ABSENT, FIELDS, RunInfo


class Origin(Enum):
    """Who wrote a key, which says what it can be trusted to be."""

    # The model's own signals, or those computed here.
    MODEL = auto()
    # The dataset or the pipeline: may hold signals, but also the question and its answer.
    SAMPLE = auto()
    # The scorer, which has seen the truth.
    SCORER = auto()
    # The dataset alone.
    DOCUMENT = auto()
    # Prompts and outputs.
    TEXT = auto()


_SEEN_THE_TRUTH = (Origin.SAMPLE, Origin.SCORER, Origin.DOCUMENT)
# --drop takes this name too, for questions that are the same though worded otherwise.
QUESTION_DIGEST = "question_digest"
_GROUP_NAMES = ("group", "group_id")
_MOST_COHORTS = 2_000
_FIELD_NAMES = {name: field.name for name, field in names_of(OUTCOME_FIELDS).items()}
# Fields of tables that a log settles for itself.
_STORED_FIELDS = FIELDS.keys() - {"question"}
_FIXED_FIELDS = {*_STORED_FIELDS, *_FIELD_NAMES.values()}


@dataclass
class Key:
    """One key: what the user asked for, what was seen of it, and at last its role and name."""

    path: str
    name: str
    origin: Origin
    position: int
    keep_text: bool
    dropped: bool = False
    # "tag" or "signal" where the user or the format says so.
    wanted: str | None = None
    groups: bool = False
    # Whether, as a signal, it is no confidence.
    measures: bool = False
    role: str = "left out"

    has_numbers: bool = False
    has_text: bool = False
    nested: bool = False
    long: bool = False
    spaced: bool = False
    differs_from_score: bool = False
    distinct: set[str | None] = field(default_factory=set)
    # How many items have text here.
    items: int = 0
    first_fault: str | None = None
    first_infinite: str | None = None

    @property
    def shown(self) -> str:
        return f"key {quoted(self.path)}"

    @property
    def shown_role(self) -> str:
        return "measure" if self.measures and self.role == "signal" else self.role

    @property
    def number_column(self) -> str:
        return f"number {self.position}"

    @property
    def text_column(self) -> str:
        return f"text {self.position}"

    @property
    def as_text(self) -> bool:
        return self.wanted != "signal" and (
            self.wanted == "tag" or self.groups or self.origin is Origin.TEXT
        )

    @property
    def parses_text(self) -> bool:
        return self.wanted == "signal" or (self.name == "confidence" and not self.as_text)

    def is_named(self, pattern: roles.NamePattern) -> bool:
        return bool(pattern.search(roles.words(self.name)))

    def see_numbers(self, numbers: pl.Series, correct: pl.Series) -> None:
        self.has_numbers = self.has_numbers or bool(numbers.is_not_nan().any())
        if self.origin is Origin.SAMPLE and (numbers.fill_nan(None) != correct).any():
            self.differs_from_score = True

    def see_texts(self, texts: list[str | None], repeats: Sequence[int]) -> bool:
        """Returns whether the texts may yet be stored."""
        self.items += sum(bool(text) and not n for text, n in zip(texts, repeats, strict=True))
        values = {text for text in texts if text is not None}
        self.has_text = self.has_text or bool(values)
        self.long = self.long or any(len(v) > limits.MAX_TAG_LENGTH or "\n" in v for v in values)
        self.spaced = self.spaced or any(" " in value.strip() for value in values)
        if not self.long and len(self.distinct) <= _MOST_COHORTS:
            self.distinct |= values
        asked = self.keep_text or self.wanted == "tag" or self.groups
        return asked or not (self.long or self.origin is Origin.TEXT)

    def numbers(self, frame: pl.DataFrame) -> pl.Series:
        if self.number_column in frame.columns:
            return frame[self.number_column]
        return pl.repeat(ABSENT, frame.height, dtype=pl.Float64, eager=True)

    def texts(self, frame: pl.DataFrame) -> pl.Series:
        if self.text_column in frame.columns:
            texts = frame[self.text_column]
        else:
            texts = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        if self.has_numbers:
            numbers = self.numbers(frame).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
            texts = texts.fill_null(numbers)
        return texts if self.role == "text" else texts.str.strip_chars().replace("", None)


class Keys:
    """The keys of one file, under the user's --tag, --drop, --map and --keep-text.

    `origins` goes by the start of a key's path. A key that ends in "." is a section, whose keys are
    named without it. `numeric` are keys that the format defines as numbers.
    """

    def __init__(
        self,
        source: str,
        options: IngestOptions,
        origins: Mapping[str, Origin],
        numeric: Collection[str] = (),
    ) -> None:
        self._source, self._origins, self._numeric = source, origins, numeric
        self._keep_text = options.keep_text
        self._tags, self._drops = _names(options.tag), _names(options.drop)
        self._measures = _names(options.measure)
        self.keeps_questions = QUESTION_DIGEST not in self._drops
        self._drops = [name for name in self._drops if name != QUESTION_DIGEST]
        mapped = {
            _FIELD_NAMES.get(roles.folded(name), name): keys for name, keys in options.map.items()
        }
        self.group_names = _names(mapped.pop("group", ()))
        # The key that the log itself clusters by, used unless --map names another.
        self.cluster: str | None = None
        self._signals = {keys[0]: name for name, keys in mapped.items()}
        if len(self._signals) < len(mapped):
            raise UsageError("--map gives one key two names.", "Keep one.")
        fixed = [f"--map {name}" for name in mapped if name in _FIXED_FIELDS]
        fixed += ["--run-by"] * bool(options.run_by) + ["--truth"] * (options.truth is not None)
        if fixed:
            raise UsageError(
                f"{fixed[0]} does not apply to {source}, whose format settles that.",
                "Leave it out. Here --map takes group=KEY or SIGNAL=KEY.",
            )

    def new(self, path: str, position: int) -> Key:
        section = next((s for s in self._origins if s.endswith(".") and path.startswith(s)), "")
        origin = self._origins.get(section or path, Origin.MODEL)
        name = storable(path.removeprefix(section)) or section or "(empty)"
        key = Key(storable(path), name, origin, position, self._keep_text)
        names = {key.path, name}
        key.dropped = not names.isdisjoint(self._drops)
        if self.group_names:
            key.groups = not names.isdisjoint(self.group_names)
        elif origin is Origin.SAMPLE:
            key.groups = name == self.cluster if self.cluster else name in _GROUP_NAMES
        if not names.isdisjoint(self._tags):
            key.wanted = "tag"
        elif given := self._signals.get(key.path) or self._signals.get(name):
            key.wanted, key.name = "signal", given
        elif path in self._numeric:
            key.wanted = "signal"
        if key.wanted != "tag" and not {*names, key.name}.isdisjoint(self._measures):
            key.wanted, key.measures = "signal", True
        return key

    def check_named(self, keys: list[Key]) -> None:
        """Refuse a flag that names a key which no record has."""
        paths = list(dict.fromkeys(key.path for key in keys))
        known = set(paths)
        known |= {p.removeprefix(s) for p in paths for s in self._origins if s.endswith(".")}
        known |= {key.name for key in keys if key.measures}
        flags = {"--tag": self._tags, "--drop": self._drops, "--measure": self._measures}
        for flag, names in {**flags, "--map": [*self.group_names, *self._signals]}.items():
            for name in names:
                if name not in known:
                    raise UsageError(
                        f"{flag}: {self._source} has no key {quoted(name)}.",
                        suggestion(name, paths, "Keys"),
                    )

    def settle(self, info: RunInfo, seen: Collection[Key]) -> list[Key]:
        """Give a run's keys their roles and distinct names, and say so in `info.columns`."""
        keys = sorted(seen, key=lambda key: (self._rank(key), key.path))
        reasons = {}
        for key in keys:
            key.role = _role(key)
            if key.role == "text" and not self._keep_text:
                key.role = "left out"
                reasons[key.path] = "left out (free text)"
            elif key.role == "signal" and key.origin is Origin.SAMPLE and not key.wanted:
                key.measures = not _is_named_like_a_signal(key)
            elif key.role == "left out" and key.has_numbers and key.origin in _SEEN_THE_TRUTH:
                why = "an id or a date" if _is_an_id(key) else "may be known only with the truth"
                reasons[key.path] = f"left out ({why})"
            fault = key.first_fault or key.first_infinite
            if key.role == "signal" and fault:
                raise InputError(
                    fault, f"Fix the value, write null for none, or pass --drop {key.path}."
                )
        taken = Counter(_STORED_FIELDS)
        for key in keys:
            if key.role != "left out":
                if taken[key.name]:
                    key.name = key.path if not taken[key.path] else f"logged_{key.path}"
                taken[key.name] += 1
            renamed = key.role != "left out" and key.name != key.path
            shown = key.shown_role + (f" {key.name}" if renamed else "")
            info.columns[key.path] = reasons.get(key.path, shown)
            if key.shown_role == "measure":
                info.measures.add(key.name)
        return keys

    def _rank(self, key: Key) -> tuple[bool, bool, bool]:
        """Which key keeps a name that two have."""
        return key.wanted != "signal", key.origin is not Origin.MODEL, key.origin is Origin.SAMPLE


def _role(key: Key) -> str:
    if key.dropped:
        return "left out"
    if key.wanted:
        return key.wanted
    if key.groups and key.name in _GROUP_NAMES:
        return "left out"
    if key.origin is Origin.TEXT or key.nested or key.long:
        return "text"
    if key.has_numbers and (not key.has_text or key.parses_text):
        return "signal" if _is_signal(key) else "left out"
    if not key.has_text:
        return "signal" if key.origin is Origin.MODEL else "left out"
    return "tag" if _is_tag(key) else "text"


def _is_signal(key: Key) -> bool:
    if key.origin is Origin.SCORER:
        return key.is_named(roles.CONFIDENCE_WORD) and not key.is_named(roles.TRUTH_IN_SCORER)
    if key.origin is Origin.SAMPLE:
        if key.is_named(roles.CONFIDENCE_WORD):
            return not key.is_named(roles.TRUTH_IN_SAMPLE)
        return key.differs_from_score and not (key.is_named(roles.TRUTH_WORD) or _is_an_id(key))
    return key.origin is Origin.MODEL


def _is_named_like_a_signal(key: Key) -> bool:
    # A dataset's `label_confidence` says how sure its labellers were.
    named = key.is_named(roles.CONFIDENCE_WORD) or key.is_named(roles.SIGNAL_NAME)
    return named and "label" not in roles.folded(key.name).split("_")


def _is_an_id(key: Key) -> bool:
    return key.is_named(roles.KEY_NAME)


def _is_tag(key: Key) -> bool:
    if key.origin is Origin.MODEL or key.groups:
        return True
    if key.origin is Origin.SCORER:
        return False
    repeats = len(key.distinct) <= min(key.items // 2, _MOST_COHORTS)
    # "question_type" names a cohort; "source" alone may be a sentence to translate.
    if key.is_named(roles.COHORT_WORD):
        return repeats or not key.spaced or key.name in ("subject", "category", "topic")
    if key.is_named(roles.PROSE_WORD) or key.is_named(roles.TRUTH_WORD):
        return False
    return repeats or (key.origin is Origin.SAMPLE and not key.spaced)


def _names(typed: Collection[str]) -> list[str]:
    return [name.strip() for names in typed for name in names.split(",")]
