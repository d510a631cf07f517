"""Completing a plan from a table's cells, in the order in which the guesses rest on each other."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from selpred import roles
from selpred.errors import InputError, listing, quoted
from selpred.ingest import fields
from selpred.ingest.columns.guesses import answers, doubts, ids, scores
from selpred.ingest.columns.guesses.probe import Preview
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.options import IngestOptions
from selpred.roles import flag, folded

# The guesses that later rows may refute, since the table can be read without them.
ITEM, SCORES = "item", "scores"
# The fields whose column, of several so named, the cells may settle.
DEFERRED = ("prediction", "truth")
_SCORE_FIELDS = ("probabilities", "logits", "probability")
_OTHER_SHAPES = {*fields.FORECAST_FIELDS, *fields.JUDGE_FIELDS, "signal", "value"}


class RefutedError(InputError):
    """A row contradicts a guess. The cause names the guess, and the table is read again."""


@contextmanager
def refutable(guess: str, is_made: bool, options: IngestOptions) -> Iterator[None]:
    """Within it, a cell that can't be read refutes the guess, and is no error of the file's."""
    try:
        yield
    except InputError:
        if is_made and options.like is None:
            raise RefutedError(guess) from None
        raise


def complete(
    plan: Plan,
    table: SourceTable,
    probe: Preview,
    columns: Sequence[str],
    options: IngestOptions,
    refuted: Collection[str] = (),
) -> None:
    like = options.like
    if not is_of_answers(plan) or (like and not like.rules):
        return
    if "status" not in plan.fields:
        plan.failures = [c for c in plan.free(columns) if roles.FAILURE_NAME.search(folded(c))]
        plan.failures = [c for c in plan.failures if probe.numbers(c) is None]
    if like:
        _repeat(plan, like.extra, columns)
        return
    is_stated = options.map.keys() & {"probabilities", "probs"}
    guessed = [] if is_stated else plan.fields.get("probabilities", [])
    is_top = bool(scores.top_class(guessed, probe, columns))
    if guessed and (is_top or scores.are_of_models(plan, probe, columns)):
        del plan.fields["probabilities"]
    answers.settle_rivals(plan, probe)
    before = deepcopy(plan)
    answers.guess_pair(plan, probe, columns)
    if SCORES not in refuted and not is_top:
        scores.guess_scores(plan, probe, columns, is_array=table.format in ("npy", "array"))
    if "correct" in before.fields:
        _keep_harmless(plan, before, probe)
    elif is_scored(plan) and not is_scored(before):
        # Where the pair is itself a guess, the file's own grades are the better evidence.
        grade = doubts.kinder_grade(plan, probe, columns)
        if grade and answers.named(answers.SURE_GRADE, [grade[0]]):
            plan.infer(correct=[grade[0]])
    elif not is_scored(plan):
        graded = deepcopy(before)
        answers.guess_grade(graded, probe, columns)
        if graded.inferred:
            vars(plan).update(vars(graded))
    if "item" not in plan.fields and ITEM not in refuted and is_scored(plan):
        # Such runs pair by row number with those that are already stored, and must go on to.
        by_order = options.dataset or before.fields.keys() & {"truth", "group", "split"}
        # That is pandas' name for a nameless index, which is the id already if it says anything.
        own = [c for c in columns if not (c == "index" and c in table.index)]
        ids.guess_item(plan, probe, own, by_order=bool(by_order) and is_scored(before))
        if not (is_scored(before) or "item" in plan.fields):
            ids.guess_repeats(plan, probe, columns)
    if len(unused := plan.free(plan.raw)) == 1:
        plan.signals["raw"] = unused[0]
    plan.kept = [c for f in _kept_fields(plan, before) for c in plan.inferred.get(f, ())]
    plan.is_optional = is_scored(before) and not plan.inferred.keys().isdisjoint(_SCORE_FIELDS)


def is_of_answers(plan: Plan) -> bool:
    return plan.fields.keys().isdisjoint(_OTHER_SHAPES)


def is_scored(plan: Plan) -> bool:
    held = plan.fields.keys()
    return bool(held & {"correct", "loss"} or ("truth" in held and held & {*fields.ANSWER_FIELDS}))


def _kept_fields(plan: Plan, before: Plan) -> list[str]:
    """The guessed fields whose columns stay signals or tags too, as users may name them so."""
    kept = ["item", "repeat"]
    if "correct" in before.fields:
        kept += ["prediction", "truth"]
    if before.fields.keys() & {"prediction", "correct"}:
        kept += [f for f in ("probabilities", "logits") if len(plan.fields.get(f, ())) > 1]
    return kept


def _keep_harmless(plan: Plan, before: Plan, probe: Preview) -> None:
    """Beside grades, answers matter only as classes, and a missing one is no abstention."""
    guessed = [plan.inferred[f][0] for f in ("prediction", "truth") if plan.inferred.get(f)]
    is_full = all(not probe.text(column).has_nulls() for column in guessed)
    has_scores = any(plan.inferred.get(field) for field in _SCORE_FIELDS)
    if not (is_full and (has_scores or all(_has_two_classes(probe, c) for c in guessed))):
        vars(plan).update(vars(deepcopy(before)))


def _has_two_classes(probe: Preview, column: str) -> bool:
    if probe.numbers(column) is not None:
        return probe.classes(column) in ({"0", "1"}, {"-1", "1"})
    return len(probe.classes(column)) == 2


def recorded(plan: Plan) -> dict[str, object]:
    """What `complete` needs to read more rows in the same way."""
    found = {"inferred": plan.inferred, "kept": plan.kept, "counts_repeats": plan.counts_repeats}
    return {key: value for key, value in found.items() if value}


def _repeat(plan: Plan, extra: Mapping[str, Any], columns: Sequence[str]) -> None:
    stated = plan.fields.keys() - plan.guessed
    earlier = extra.get("inferred", {}).items()
    plan.infer(**{f: c for f, c in earlier if f not in stated and set(c) <= set(columns)})
    plan.kept = [column for column in extra.get("kept", ()) if column in columns]
    plan.counts_repeats = "counts_repeats" in extra and "repeat" not in plan.fields


def notes(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[str]:
    """What was guessed, and what is in doubt."""
    if not is_of_answers(plan):
        return
    made = {field: found for field, found in plan.inferred.items() if found}
    if made:
        read = (f"{listing(map(quoted, found), 3)} as {field}" for field, found in made.items())
        softmax = " Logits go through a softmax." if "logits" in made else ""
        yield f"{name}: going by names and cells, read {'; '.join(read)}.{softmax}"
    if plan.counts_repeats:
        yield f"{name}: the rows of each item are its repeats, numbered in the order of the file."
    unread = scores.unread(plan, probe, columns)
    if unread and "confidence" not in (*map(folded, columns), *plan.signals):
        yield (
            f"{name}: {listing(map(quoted, unread.columns), 3)} are the classes' scores, and "
            f"none is the answer's. To rank answers by the highest, pass {unread.flag}."
        )
    if plan.row_id:
        yield (
            f"{name} has no id column, so it pairs only with runs whose rows are in the same "
            f"order. To pair by {quoted(plan.row_id)}, pass {flag('--map', f'item={plan.row_id}')}."
        )
    yield from doubts.of_answers(name, plan, probe, columns)
    yield from doubts.of_unlike_rows(name, plan, probe, columns)
    yield from ids.doubts(name, plan, probe, columns)
    yield from ids.remarks(name, plan, probe, columns)
