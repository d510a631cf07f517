"""Rewritings under which answers that missed their truths would match, as SQL for --compute."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import polars as pl

from selpred.ingest import fields

# The first group of each is the answer. Polars and DuckDB read them alike.
_EXTRACTIONS = {
    r"^\W*([A-J])(?:[).:]|$)": "a letter",
    r"\b([A-J])\W*$": "a letter",
    r"boxed\{([^{}]*)\}": "a boxed answer",
    r"(?i)answer(?: is:?|:)\s*([^\n]*[^\n.])": "an answer",
    r"(-?[0-9]+(?:\.[0-9]+)?)[^0-9]*$": "a number",
    r"(-?[0-9]+(?:\.[0-9]+)?)": "a number",
    r"^\W*(\w+)": "a first word",
}
_TRIMMED = " ()[].*"
# What graders of short answers ignore: an article, spacing, commas, quotes, a unit, LaTeX's sizes.
_IGNORED = r"^(?:a|an|the)[ _]|[\s_,*%\x24\x22\x27]|\.0*$|\x5c(?:[dt]?frac|left|right)"
_THOUSANDS = r"^-?\d{1,3}(,\d{3})+$"
_MOST_CLASSES = 30
_LADDER = (
    *("very low", "impossible", "guess", "unsure", "uncertain", "very unlikely", "unlikely", "low"),
    *("medium low", "med", "mid", "medium", "moderate", "maybe", "medium high", "likely"),
    *("high", "confident", "sure", "very likely", "very high", "very confident", "certain"),
)


@dataclass(frozen=True)
class Fix:
    # How many more rows match.
    gain: int
    # How the two columns differ, after "differ from the truth".
    cause: str
    # SQL for each side, in which {0} is the prediction's column and {1} the truth's.
    prediction: str = "{0}"
    truth: str = "{1}"
    # Where one side's labels stand for the other's: a prediction's to a truth's.
    codes: Mapping[str, str] | None = None
    # A flag that does it without SQL.
    flag: str | None = None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def recoded(column: str, codes: Mapping[str, str]) -> str:
    """SQL for a column with these labels in place of those.

    >>> recoded("y", {"1": "0", "2": "1"})
    'y - 1'
    """
    if all(label.lstrip("-").isdigit() for pair in codes.items() for label in pair):
        shifts = {int(new) - int(old) for old, new in codes.items()}
        if len(shifts) == 1:
            return f"{column} {'-' if min(shifts) < 0 else '+'} {abs(min(shifts))}"
    text = f"CAST({column} AS VARCHAR)"
    numbered = all(old.lstrip("-").isdigit() for old in codes)
    if set(codes) <= {"true", "false"}:
        text = f"lower({text})"
    cases = (f"WHEN {o if numbered else literal(o)} THEN {literal(n)}" for o, n in codes.items())
    subject = f"TRY_CAST({column} AS DOUBLE)" if numbered else text
    return f"CASE {subject} {' '.join(cases)} ELSE {text} END"


def _matches(pairs: pl.DataFrame, prediction: pl.Expr, truth: pl.Expr) -> int:
    return int(pairs.select(pl.col("n").filter(prediction == truth).sum()).item())


def spelling(misses: pl.DataFrame) -> Fix:
    """`misses` has a prediction, a truth, and n: how many rows have those two."""
    # -5 is not 5, nor .5, so a number must keep its leading point.
    sides = [
        pl.col(side).str.normalize("NFKC").str.to_lowercase() for side in ("prediction", "truth")
    ]
    grouped = (
        pl.when(side.str.contains(_THOUSANDS)).then(side.str.replace_all(",", "")).otherwise(side)
        for side in (pl.col("prediction"), pl.col("truth"))
    )
    if gain := _matches(misses, *grouped):
        return Fix(gain, "only by the commas between thousands", flag="--decimal '.'")
    by_case = _matches(misses, *sides)
    gain = _matches(misses, *(side.str.strip_chars(_TRIMMED) for side in sides))
    form = "lower(%s)" if gain == by_case else f"lower(trim(%s, {literal(_TRIMMED)}))"
    cause = "only by letter case" + ("" if gain == by_case else ", brackets or a period")
    bare = (side.str.strip_chars(_TRIMMED).str.replace_all(_IGNORED, "") for side in sides)
    if (more := _matches(misses, *bare)) > gain:
        gain, cause = more, "only by letter case, punctuation, spaces or an article"
        form = f"lower(trim(%s, {literal(_TRIMMED)}))"
        form = f"regexp_replace({form}, {literal(_IGNORED.replace('%', '%%'))}, '', 'g')"
    return Fix(gain, cause, form % "CAST({0} AS VARCHAR)", form % "CAST({1} AS VARCHAR)")


def acceptances(misses: pl.DataFrame) -> Iterator[Fix]:
    """Other tests than equality by which a grader may accept an answer."""
    said, truth = (pl.col(side).str.to_lowercase() for side in ("prediction", "truth"))
    said_sql, truth_sql = (f"lower(CAST({{{place}}} AS VARCHAR))" for place in (0, 1))

    def parts(side: pl.Expr, sql: str, marks: str) -> tuple[pl.Expr, str]:
        pattern = rf"\s*[{marks}]\s*"
        split = side.str.replace_all(pattern, "\n").str.split("\n")
        return split, f"regexp_split_to_array({sql}, '{pattern}')"

    def quotient(side: pl.Expr, sql: str) -> tuple[pl.Expr, str]:
        terms = side.str.split_exact("/", 1).struct
        top, below = (terms[place].cast(pl.Float64, strict=False) for place in (0, 1))
        term = f"TRY_CAST(split_part({sql}, '/', %d) AS DOUBLE)"
        return top / below.fill_null(1), f"{term % 1} / coalesce({term % 2}, 1)"

    aliases, aliases_sql = parts(truth, truth_sql, ";|")
    first, first_sql = parts(said, said_sql, ",")
    second, second_sql = parts(truth, truth_sql, ",")
    (number, number_sql), (true, true_sql) = quotient(said, said_sql), quotient(truth, truth_sql)
    is_worded = truth.str.contains(r"\pL{3}") & said.str.contains(" ", literal=True)
    tests = {
        "only by the words around it": (
            is_worded & said.str.contains(truth, literal=True),
            f"contains({said_sql}, {truth_sql})",
        ),
        "only as one of several accepted answers does": (
            aliases.list.contains(said),
            f"list_contains({aliases_sql}, {said_sql})",
        ),
        "only in the order of their parts": (
            first.list.sort() == second.list.sort(),
            f"list_sort({first_sql}) = list_sort({second_sql})",
        ),
        "only as a fraction does from its decimals": (
            (number - true).abs() < 1e-4 * true.abs().clip(upper_bound=1),
            f"abs({number_sql} - {true_sql}) <= 1e-4 * least(abs({true_sql}), 1)",
        ),
    }
    places = misses["truth"].str.extract(r"^-?\d+\.(\d{1,6})$").str.len_chars().drop_nulls()
    if len(places):
        # The usual number of decimals, since 2.50 is written 2.5.
        half = 0.5001 * 10.0 ** -places.mode().sort()[-1]
        within = f"abs(TRY_CAST({{0}} AS DOUBLE) - TRY_CAST({{1}} AS DOUBLE)) <= {half:.4g}"
        tests["only by rounding"] = (number - true).abs() <= half, within
    gains = misses.select(
        pl.col("n").filter(test & (said != truth)).sum().alias(cause)
        for cause, (test, _) in tests.items()
    )
    for (cause, (_, sql)), gain in zip(tests.items(), gains.row(0), strict=True):
        same = f"CASE WHEN {sql} THEN CAST({{1}} AS VARCHAR) ELSE CAST({{0}} AS VARCHAR) END"
        yield Fix(int(gain), cause, same)


def best_extraction(misses: pl.DataFrame) -> Fix | None:
    fixes = []
    for place, (side, other) in enumerate([("prediction", "truth"), ("truth", "prediction")]):
        worded = misses.filter(pl.col(side).cast(pl.Float64, strict=False).is_null())
        for pattern, what in _EXTRACTIONS.items() if worded.height else ():
            gain = _matches(worded, pl.col(side).str.extract(pattern), pl.col(other))
            text = f"CAST({{{place}}} AS VARCHAR)"
            sql = f"coalesce(nullif(regexp_extract({text}, {literal(pattern)}, 1), ''), {text})"
            sides = ("{0}", sql) if place else (sql, "{1}")
            fixes.append(Fix(gain, f"only by the text around {what} in the {side}", *sides))
    best = max(fixes, key=lambda fix: fix.gain, default=None)
    return best if best and best.gain else None


def best_codes(pairs: pl.DataFrame) -> Fix | None:
    """The relabelling of the predictions that matches most. `pairs` has the right ones too."""
    said, true = (sorted(pairs[side].unique(), key=_natural) for side in ("prediction", "truth"))
    as_read = _matches(pairs, pl.col("prediction"), pl.col("truth"))
    if "correct" in pairs:
        as_read = int(pairs.filter(correct=1)["n"].sum())
    fixes = []
    for cause, codes in _codings(pairs, said, true):
        gain = _matches(pairs, pl.col("prediction").replace(codes), pl.col("truth")) - as_read
        fixes.append(Fix(gain, cause, recoded("{0}", codes), codes=codes))
    best = max(fixes, key=lambda fix: fix.gain, default=None)
    return best if best and best.gain > 0 else None


def _natural(label: str) -> tuple[int, str]:
    return (int(label), "") if label.isascii() and label.isdigit() else (-1, label)


def _codings(
    pairs: pl.DataFrame, said: Sequence[str], true: Sequence[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    letters = list(ascii_uppercase[:10])
    for start in (0, 1):
        positions = {letter: str(n) for n, letter in enumerate(letters, start)}
        if codes := {p: positions[p.upper()] for p in said if p.upper() in positions}:
            yield "as a letter does from its position", codes
        back = {position: letter for letter, position in positions.items()}
        if codes := {p: back[p] for p in said if p in back and set(true) <= set(letters)}:
            yield "as a position does from its letter", codes
    whole = [[int(x) for x in side if x.isascii() and x.isdigit()] for side in (said, true)]
    if len(whole[0]) == len(said) and whole[1] and {whole[0][0], whole[1][0]} == {0, 1}:
        shift = whole[1][0] - whole[0][0]
        yield "as counting from 0 does from counting from 1", {p: str(int(p) + shift) for p in said}
    meanings = fields.FLAG_WORDS | {"1": 1.0, "0": 0.0}
    by_meaning = {meanings[t.lower()]: t for t in true if t.lower() in meanings}
    if len(by_meaning) == len(true):
        known = {p: by_meaning.get(meanings.get(p.lower(), -1)) for p in said}
        if codes := {p: t for p, t in known.items() if t is not None and t != p}:
            yield "only in the words for yes and no", codes
    if max(len(said), len(true)) > _MOST_CLASSES:
        return
    if len(said) == len(true) and set(said) != set(true):
        yield "in how the classes are named", dict(zip(said, true, strict=True))
    # With rows enough, the truth that each prediction mostly meets shows the code.
    usual = pairs.sort("n", "truth").group_by("prediction").last().sort("prediction")
    if pairs["n"].sum() >= 10 * len(said) and 1 < usual["truth"].n_unique() == usual.height:
        codes = dict(usual.filter(pl.col("prediction") != pl.col("truth"))[:, :2].rows())
        if codes:
            yield "in how the classes are coded", dict(usual[:, :2].rows())


def ranked_words(words: Sequence[str]) -> str | None:
    """SQL that ranks words for how sure a model is, in which {0} is their column.

    >>> ranked_words(["High", "low"])
    "CASE lower({0}) WHEN 'low' THEN 1 WHEN 'high' THEN 2 END"
    """
    spelt = {word.lower(): word.lower().replace("_", " ").replace("-", " ") for word in words}
    if not spelt or not set(spelt.values()) <= set(_LADDER):
        return None
    ordered = sorted(spelt, key=lambda word: _LADDER.index(spelt[word]))
    cases = (f"WHEN {literal(word)} THEN {rank}" for rank, word in enumerate(ordered, 1))
    return f"CASE lower({{0}}) {' '.join(cases)} END"
