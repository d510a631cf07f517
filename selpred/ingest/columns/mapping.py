"""Which column of a table is which field, by its name and by --map, --tag, --drop and --run-by."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from selpred import roles
from selpred.errors import InputError, UsageError, listing, quoted, suggestion
from selpred.ingest import fields
from selpred.ingest.fields import Field
from selpred.ingest.options import IngestOptions
from selpred.roles import folded

_CLASS_COLUMN = re.compile(
    r"(p_|(?:prob|probs|proba|probability|probabilities)[_.]|(?:p|prob)(?=\d)).+"
)
# Names that are tried in --map, for what another flag does.
_OWN_FLAGS = {"tag": "--tag", "cohort": "--tag", "run": "--run-by", "model": "--run-by"}


@dataclass
class Plan:
    """The part that each column plays. Those it does not name are judged by their cells."""

    fields: dict[str, list[str]] = field(default_factory=dict)
    # The fields that a column's name alone suggested.
    guessed: set[str] = field(default_factory=set)
    run_by: list[str] = field(default_factory=list)
    # A signal's name, to its column.
    signals: dict[str, str] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    measures: list[str] = field(default_factory=list)
    # Columns that are taken as they are, with no doubt raised.
    raw: list[str] = field(default_factory=list)
    # The fields that cells confirmed, or with no column, took away. See the package `guesses`.
    inferred: dict[str, list[str]] = field(default_factory=dict)
    # The table could be scored without the inferred probabilities or logits.
    is_optional: bool = False
    # Columns of inferred fields that are signals or tags as well.
    kept: list[str] = field(default_factory=list)
    # The column that could be the id, of a table whose items stay row numbers.
    row_id: str | None = None
    # The columns that hold the message of a row that failed.
    failures: list[str] = field(default_factory=list)
    # The fields for which several columns have the name, until their cells have settled it.
    rivals: dict[str, list[str]] = field(default_factory=dict)
    # An item's rows are its repeats, numbered as they come.
    counts_repeats: bool = False

    def taken(self) -> set[str]:
        in_fields = (column for columns in self.fields.values() for column in columns)
        others = (*self.run_by, *self.signals.values(), *self.tags, *self.dropped, *self.measures)
        return {*in_fields, *others}

    def free(self, columns: Iterable[str]) -> list[str]:
        taken = self.taken()
        return [column for column in columns if column not in taken]

    def may_move(self, name: str) -> bool:
        """Whether a field's column got it by its name alone, and may turn out to be another."""
        return name in self.guessed and self.fields[name][0] not in self.raw

    def infer(self, **found: list[str]) -> None:
        for name, columns in found.items():
            if self.rivals.pop(name, None) or columns != self.fields.get(name, []):
                self.inferred[name] = self.fields[name] = columns
                self.guessed.add(name)
            if not columns:
                self.fields.pop(name, None)
                self.guessed.discard(name)


def find_columns(wanted: Iterable[str], columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that names, comma-separated lists and globs stand for, and the unmatched names.

    >>> find_columns(["id,P_*", "meta", "x"], ["ID", "p_a", "p_b", "meta.topic"])
    (['ID', 'p_a', 'p_b', 'meta.topic'], ['x'])
    """
    found, unknown = list[str](), list[str]()
    for text in wanted:
        whole = _matches(text, columns)
        for name in [text] if whole else text.split(","):
            matches = whole or _matches(name, columns)
            found += matches
            unknown += [] if matches else [name.strip()]
    return list(dict.fromkeys(found)), unknown


def _matches(name: str, columns: Sequence[str]) -> list[str]:
    if name in columns:
        return [name]
    key = folded(name)
    keys = {column: folded(column) for column in columns}
    return (
        [column for column in columns if keys[column] == key]
        or [column for column in columns if keys[column].startswith(f"{key}.")]
        or [column for column in columns if fnmatchcase(keys[column], key)]
    )


def plan_for(
    source: str,
    columns: Sequence[str],
    options: IngestOptions,
    known: tuple[Field, ...] = fields.OUTCOME_FIELDS,
    *,
    unfit: Iterable[str] = (),
    lenient: bool = False,
    deferred: Collection[str] = (),
) -> Plan:
    """Map a table's columns. `unfit` fields are not guessed; `lenient` skips unknown columns.

    Several columns for a `deferred` field are left to the caller, in `rivals`.
    """

    def find(wanted: Iterable[str], flag: str) -> list[str]:
        found, unknown = find_columns(wanted, columns)
        if unknown and not lenient:
            raise InputError(
                f"{source} has no column {quoted(unknown[0])}, which {flag} names.",
                suggestion(unknown[0], columns, "Its columns"),
            )
        return [] if unknown and flag.startswith("--map") else found

    by_name = fields.names_of(known)
    plan = Plan(
        run_by=find(options.run_by, "--run-by"),
        tags=find(options.tag, "--tag"),
        dropped=find(options.drop, "--drop"),
        measures=find(options.measure, "--measure") if "probabilities" in by_name else [],
    )
    for name, wanted in options.map.items():
        target = by_name.get(folded(name))
        if not (found := find(wanted, f"--map {name}")):
            continue
        if folded(name) == "raw":
            plan.raw = found
            continue
        if len(found) > 1 and not (target and target.composite):
            is_label = folded(name) in ("label", "annotator")
            hint = "A column per annotator is read with --kind labels." if is_label else "Name one."
            raise UsageError(f"--map {name} takes one column, but got {listing(found)}.", hint)
        if target is None:
            _refuse_misspelt(name, found[0], by_name)
            plan.signals[roles.literal_name(name)] = found[0]
        elif plan.fields.setdefault(target.name, found) != found:
            raise UsageError(f"--map gives the field {target.name} twice.", "Give it once.")
    # A glob in --drop means the columns that nothing else names.
    named = Plan(plan.fields, set(), plan.run_by, plan.signals, plan.tags).taken()
    plan.dropped = [column for column in plan.dropped if column not in named]
    _guess_fields(columns, plan, [f for f in known if f.name not in unfit])
    refuse_rivals(source, plan, deferred)
    return plan


def refuse_rivals(source: str, plan: Plan, deferred: Collection[str] = ()) -> None:
    for name, found in plan.rivals.items():
        if name not in deferred:
            raise InputError(
                f"{source}: the columns {quoted(found[0])} and {quoted(found[1])} could both be "
                f"the {name}.",
                f"Choose one, as with {roles.flag('--map', f'{name}={found[0]}')}.",
            )


def _refuse_misspelt(name: str, column: str, by_name: dict[str, Field]) -> None:
    if flag := _OWN_FLAGS.get(folded(name)):
        raise UsageError(f"--map {name}: there is no such field.", f"Pass {flag} {column}.")
    nearest = difflib.get_close_matches(folded(name), by_name, n=1, cutoff=0.8)
    if nearest and folded(name) != folded(column) and folded(name) not in ("prob", "logit"):
        raise UsageError(
            f"--map {name}: there is no such field. Did you mean {by_name[nearest[0]].name}?",
            f"Fields: {listing(dict.fromkeys(f.name for f in by_name.values()), 30)}. "
            "Any name unlike those makes a signal.",
        )


def _guess_fields(columns: Sequence[str], plan: Plan, known: list[Field]) -> None:
    taken = plan.taken()
    free = {column: folded(column) for column in columns if column not in taken}

    def named(target: Field) -> list[str]:
        return [column for column, key in free.items() if key in (target.name, *target.aliases)]

    candidates = {target.name: named(target) for target in known}
    paired = all(candidates.get(name) or name in plan.fields for name in ("signal", "value"))
    shape = _shape({*plan.fields}, {name for name, found in candidates.items() if found})
    if shape and "judge" in candidates:
        answers = {*fields.ANSWER_FIELDS, "signal", "value"}
        known = [target for target in known if target.name not in answers]
        candidates.pop("probabilities", None)
    for target in known:
        found = candidates[target.name]
        wanted = target.automatic or target.name in (shape or ("signal", "value") * paired)
        if target.name in plan.fields or not found or not wanted:
            continue
        # Beside an answer, "probability" is that answer's confidence and not an event's.
        if target.name == "probability" and plan.fields.keys() & {*fields.ANSWER_FIELDS} - {"loss"}:
            continue
        if len(found) > 1:
            found = [column for column in found if folded(column) != "custom_id"] or found
        if len(found) > 1:
            plan.rivals[target.name] = found
        plan.fields[target.name] = found[:1]
        plan.guessed.add(target.name)
    answered = plan.fields.keys() & {*fields.ANSWER_FIELDS} - {"loss"}
    if "probabilities" in candidates and not answered and (classes := class_columns(free)):
        plan.fields["probabilities"] = classes


def class_columns(columns: Iterable[str]) -> list[str]:
    """Those that are named as a probability per class, such as p_cat and p_dog."""
    matches = {c: m[1] for c in columns if (m := _CLASS_COLUMN.fullmatch(folded(c)))}
    if any(f"{column}_outcome" in matches for column in matches):
        return []
    return list(matches) if len(matches) > 1 and len(set(matches.values())) == 1 else []


def _shape(stated: set[str], named: set[str]) -> tuple[str, ...]:
    """The fields of forecasts or of verdicts, if flags or else the columns' names show those."""
    held = stated | named
    if "judge" in stated:
        return fields.JUDGE_FIELDS
    if stated & {"draws", "draw"}:
        return tuple(stated)
    if stated & {"mean", "sd"}:
        return ("mean", "sd")
    answers = held & {*fields.ANSWER_FIELDS}
    # A judge's record may well hold the answer that it judges.
    bare = answers == {"prediction"} and "truth" not in held and "prediction" not in stated
    if "judge" in named and (bare or not answers):
        return fields.JUDGE_FIELDS
    shapes = () if answers else (("draws",), ("mean", "sd"), ("draw",))
    return next((shape for shape in shapes if named.issuperset(shape)), ())


def class_namings(columns: Sequence[str]) -> list[list[str]]:
    """The classes that such columns could stand for, the likeliest first.

    >>> class_namings(["Class1", "Class2"]), class_namings(["cat_prob", "dog_prob"])[-1]
    ([['1', '2'], ['Class1', 'Class2']], ['cat', 'dog'])
    """
    backwards = os.path.commonprefix([column[::-1] for column in columns])  # noqa: RUF071
    shared = os.path.commonprefix(list(columns))  # noqa: RUF071
    suffix = re.search(r"[_.: (].*", backwards[::-1])
    cut = len(suffix[0]) if suffix else 0
    namings = [
        class_names(columns),
        list(columns),
        [re.sub(r"^[^_.: ]*[_.: ]", "", column) for column in columns],
        [re.sub(r"^.*\((?:[^=]*=)?(.+)\)$", r"\1", column) for column in columns],
        [column[len(shared) : len(column) - cut] for column in columns],
        class_names([column[: len(column) - cut] for column in columns]),
    ]
    distinct = dict.fromkeys(map(tuple, namings))
    return [list(names) for names in distinct if len({*names} - {""}) == len(names)] or [
        list(columns)
    ]


def class_names(columns: Sequence[str]) -> list[str]:
    """The classes that probability columns stand for: their names, less what all begin with.

    >>> class_names(["p_cat", "p_cow"]), class_names(["p10", "p11"]), class_names(["cat", "cow"])
    (['cat', 'cow'], ['10', '11'], ['cat', 'cow'])
    """
    shared = os.path.commonprefix(list(columns))  # noqa: RUF071  (these are not paths)
    numbered = re.match(r"\D*", shared)
    if numbered and all(column[numbered.end() :].strip().isdigit() for column in columns):
        return [column[numbered.end() :].strip() for column in columns]
    prefix = re.match(r".*[_.: ]", shared)
    return [column[prefix.end() if prefix else 0 :].strip() for column in columns]
