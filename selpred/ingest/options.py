"""How to read a file: the user's keywords, and their checked form. Imports nothing heavy."""

from __future__ import annotations

import codecs
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

from selpred.errors import UsageError, quoted, suggestion

if TYPE_CHECKING:
    from selpred.store.readings import RunReading

# A credit in [0, 1], or the status "abstained", "unscored" or "error".
Grade = float | str

_GRADE_STATUSES = ("abstained", "unscored", "error")


class ReadOptions(TypedDict, total=False):
    """The keywords that say how to read a file. Each is the flag of the same name."""

    run: str
    run_by: str | Sequence[str]
    dataset: str
    map: Mapping[str, str | Sequence[str]] | str | Sequence[str]
    tag: str | Sequence[str]
    drop: str | Sequence[str]
    grade: Mapping[str, float | str] | str | Sequence[str]
    verdict: Mapping[str, str | int] | str | Sequence[str]
    answers: str
    truth: Any
    keep_text: bool
    missing: str | Sequence[str]
    separator: str
    decimal: str
    date_format: str
    encoding: str
    sheet: str
    records: str
    scorer: str
    confidence_pattern: str
    compute: Mapping[str, str] | str | Sequence[str]
    measure: str | Sequence[str]
    concat: bool
    name_pattern: str
    meta: Mapping[str, Any] | str | Sequence[str]


@dataclass(frozen=True)
class IngestOptions:
    """`ReadOptions`, checked and in one form. Lists of columns are still as typed ("a,b")."""

    run: str | None = None
    run_by: tuple[str, ...] = ()
    dataset: str | None = None
    # A field, or a signal's name, to its columns.
    map: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    tag: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    # Words are stripped and in lower case: look them up with `word.strip().lower()`.
    grade: Mapping[str, Grade] = field(default_factory=dict)
    # A judge's or an annotator's word, keyed likewise, to the value that it stands for.
    verdict: Mapping[str, str] = field(default_factory=dict)
    answers: str | None = None
    # A second file or table, which holds the truth.
    truth: Any = None
    keep_text: bool = False
    # The words for no value in labels and tags, in place of the usual ones.
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    records: str | None = None
    scorer: str | None = None
    confidence_pattern: str | None = None
    # A column's name to its SQL expression, in the order of evaluation.
    compute: Mapping[str, str] = field(default_factory=dict)
    measure: tuple[str, ...] = ()
    concat: bool = False
    name_pattern: str | None = None
    # From the command line the values are text; from Python, whatever was given.
    meta: Mapping[str, Any] = field(default_factory=dict)
    # No keyword: the reading of a stored run, whose rules and guesses these rows are to follow.
    like: RunReading | None = None

    @classmethod
    def from_keywords(cls, **keywords: Any) -> IngestOptions:
        """Check the user's keywords. None means not given.

        >>> IngestOptions.from_keywords(map="item=a", grade={"Half": "0.5"}).grade
        {'half': 0.5}
        """
        known = ReadOptions.__annotations__
        for name in keywords.keys() - known.keys():
            raise UsageError(f"there is no option {name}.", suggestion(name, known, "Options"))
        given = {name: value for name, value in keywords.items() if value is not None}
        for name, check in _CHECKS.items():
            if name in given:
                given[name] = check(given[name])
        for name in ("run", "dataset", "answers"):
            if name in given and not (isinstance(given[name], str) and given[name].strip()):
                raise UsageError(f"--{name} needs a name.", "Give one, or leave the flag out.")
        return cls(**given)

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON, for a result's provenance."""
        shown = {k: v for k, v in vars(self).items() if k not in ("truth", "like") and v}
        if self.truth is not None:
            is_path = isinstance(self.truth, str | os.PathLike)
            shown["truth"] = os.fspath(self.truth) if is_path else type(self.truth).__name__
        if self.map:
            shown["map"] = {name: list(columns) for name, columns in self.map.items()}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in shown.items()}


def _names(value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(str(name) for name in value)


def _pairs(value: Any, flag: str, form: str, *, last: bool = False) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(str(key), entry) for key, entry in value.items()]
    pairs = []
    for text in _names(value):
        key, equals, entry = text.rpartition("=") if last else text.partition("=")
        if not (equals and entry and (last or key.strip())):
            raise UsageError(f"{flag} {quoted(text)} is not of the form {form}.")
        pairs.append((key, entry))
    return pairs


def _mapping(value: Any) -> dict[str, tuple[str, ...]]:
    mapping: dict[str, tuple[str, ...]] = {}
    for name, columns in _pairs(value, "--map", "FIELD=COLUMN"):
        if mapping.setdefault(name.strip(), _names(columns)) != _names(columns):
            raise UsageError(
                f"--map gives {quoted(name)} twice.",
                "Give it once; several columns are separated by commas.",
            )
    return mapping


def _grades(value: Any) -> dict[str, Grade]:
    grades: dict[str, Grade] = {}
    for word, meaning in _pairs(value, "--grade", "WORD=MEANING", last=True):
        grade: Grade = str(meaning).strip().lower()
        if grade not in _GRADE_STATUSES:
            try:
                grade = float(meaning)
            except (TypeError, ValueError):
                grade = math.nan
            if not 0 <= grade <= 1:
                raise UsageError(
                    f"--grade: {quoted(meaning)} is not a meaning for {quoted(word)}.",
                    "Give a credit from 0 (wrong) to 1 (right), abstained, unscored or error.",
                )
        if grades.setdefault(word.strip().lower(), grade) != grade:
            raise UsageError(f"--grade gives {quoted(word)} two meanings.", "Keep one.")
    return grades


def _verdicts(value: Any) -> dict[str, str]:
    verdicts: dict[str, str] = {}
    for word, given in _pairs(value, "--verdict", "WORD=VALUE", last=True):
        if not (meaning := str(given).strip()):
            raise UsageError(f"--verdict gives {quoted(word)} no value.", "Try UNKNOWN.")
        if verdicts.setdefault(word.strip().lower(), meaning) != meaning:
            raise UsageError(f"--verdict gives {quoted(word)} two values.", "Keep one.")
    return verdicts


def _assignments(value: Any, flag: str, form: str) -> dict[str, Any]:
    assigned: dict[str, Any] = {}
    for name, entry in _pairs(value, flag, form):
        if (first := assigned.setdefault(name.strip(), entry)) is not entry and first != entry:
            raise UsageError(f"{flag} gives {quoted(name.strip())} twice.", "Give it once.")
    return assigned


def _computed(value: Any) -> dict[str, str]:
    given = _assignments(value, "--compute", "NAME=EXPRESSION")
    # A name may be quoted, as it has to be within an expression.
    return {re.sub(r'^"(.+)"$', r"\1", name): str(text).strip() for name, text in given.items()}


def _meta(value: Any) -> dict[str, Any]:
    from selpred.store.records import metadata

    return metadata.checked(_assignments(value, "--meta", "KEY=VALUE"))


def name_regex(pattern: str) -> re.Pattern[str]:
    """--name-pattern as a regex for the end of a path. A field takes as little as it can.

    >>> name_regex("{bench}_{run}-*.txt").search("out/mmlu_gpt_4-0613.txt").groupdict()
    {'bench': 'mmlu', 'run': 'gpt_4'}
    """
    parts = re.split(r"\{([^\W\d]\w*)\}", pattern)
    literals, names = parts[::2], parts[1::2]
    if not names or len(set(names)) < len(names) or re.search("[{}]", "".join(literals)):
        raise UsageError(
            f"--name-pattern {quoted(pattern)} needs fields in braces, each with its own name.",
            "Write it like '{bench}_{run}-*.txt'. {run} names the run, and other fields are tags.",
        )
    parts[::2] = ("[^/]*".join(map(re.escape, re.split(r"\*+", text))) for text in literals)
    parts[1::2] = (f"(?P<{name}>[^/]+?)" for name in names)
    return re.compile(f"(?:^|/){''.join(parts)}$")


def _name_pattern(value: str) -> str:
    name_regex(value)
    return value


def _separator(value: str) -> str:
    separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(value, value)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise UsageError(f"--separator {quoted(value)} is not one character.", "Try ';' or tab.")
    return separator


def _decimal(value: str) -> str:
    if value not in (".", ","):
        raise UsageError(f"--decimal {quoted(value)} is not a decimal mark.", "Give . or ,")
    return value


def _encoding(value: str) -> str:
    try:
        b"a".decode(value, "ignore")
        return codecs.lookup(value).name
    except (LookupError, UnicodeError):
        raise UsageError(
            f"--encoding {quoted(value)} is unknown.", "Try utf-8, utf-16, cp1252 or shift_jis."
        ) from None


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise UsageError(f"--confidence-pattern is not a regular expression: {error}.") from None
    return value


_CHECKS: dict[str, Any] = {
    "run_by": _names,
    "map": _mapping,
    "tag": _names,
    "drop": _names,
    "missing": _names,
    "grade": _grades,
    "verdict": _verdicts,
    "separator": _separator,
    "decimal": _decimal,
    "encoding": _encoding,
    "confidence_pattern": _pattern,
    "compute": _computed,
    "measure": _names,
    "name_pattern": _name_pattern,
    "meta": _meta,
}
