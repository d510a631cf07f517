"""Which column tells a table's items apart, where none is called `id`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import quoted
from selpred.ingest.columns.guesses.answers import named
from selpred.ingest.columns.guesses.probe import Probe, share
from selpred.ingest.columns.mapping import Plan
from selpred.notes import Note

_ITEM = re.compile(
    r"(question|instance|task|sample|example|problem|doc|document|query|image|img|sentence|pair"
    r"|prompt|test|test_case|q|data|custom|unique|utterance|utt)_?(id|idx|index|uid)|ids|idx|guid"
)
_OTHER = re.compile(r"\w+_id|uid|\.row|row_?index|(image_|img_|file_?)(name|path)s?|file|image")
# These differ from run to run, or are not about the item.
_NO_ITEM = re.compile(
    r"run|request|trace|span|session|response|completion|job|message|batch|experiment|eval|call"
    r"|model|label|class|pred|true|gold|target|answer|category|generation|episode|log|result"
)
_REPEAT = re.compile(r"(trial|epoch|attempt|rollout|repetition|rep|sample|completion)(_(id|idx))?")
_SYSTEM = re.compile(r"(model|llm|system|agent|method|classifier|algorithm)(_(name|id))?|\.config")
_UUID = r"^[0-9a-f]{8}-?[0-9a-f]{4}-?4"
# Past this many rows, ids that have not yet repeated are taken to be unique.
_MOST_WATCHED = 4_000_000


def id_like(probe: Probe, columns: Sequence[str]) -> list[str]:
    """The columns that are named like an item's id, the likeliest first."""
    others = [c for c in named(_OTHER, columns) if not _NO_ITEM.search(roles.folded(c))]
    others = [c for c in others if not share(probe.labels(c).str.contains(_UUID))]
    found = dict.fromkeys([*named(_ITEM, columns), *others])
    return [c for c in found if c in probe and not probe.text(c).has_nulls()]


def is_key(probe: Probe, columns: Sequence[str]) -> bool:
    keys = probe.whole[:, [c for c in dict.fromkeys(columns) if c in probe]]
    return keys.width > 0 and keys.hash_rows().n_unique() == keys.height


def guess_item(plan: Plan, probe: Probe, columns: Sequence[str], *, by_order: bool) -> None:
    """Where the rows already pair `by_order` they stay numbered, and the id only checks that."""
    free = plan.free(columns)
    beside = [*plan.run_by, *plan.fields.get("repeat", ())]
    repeats = [] if "repeat" in plan.fields else named(_REPEAT, free)
    repeats = [c for c in repeats if probe.labels(c).str.contains(r"^\d{1,4}$").all()]
    for column in id_like(probe, free):
        for repeat in [[], *([c] for c in repeats if c != column)]:
            if is_key(probe, [column, *repeat, *beside]):
                if not (by_order and not repeat):
                    plan.infer(item=[column], **({"repeat": repeat} if repeat else {}))
                plan.row_id = column if by_order and not repeat else None
                return


def doubts(name: str, plan: Plan, probe: Probe, columns: Sequence[str]) -> Iterator[str]:
    """Where an id recurs, the rows are of several systems, or are not independent."""
    if plan.fields.keys() & {"item", "group"} or plan.row_id:
        return
    free = plan.free(columns)
    for column in [c for c in free if _could_be_id(probe, c)]:
        if not probe.text(column).has_nulls() and is_key(probe, [column, *plan.run_by]):
            key = roles.flag("--map", f"item={column}")
            yield f"{name} has no id column. Did you mean {key}?"
            return
    for column in [c for c in id_like(probe, free) if named(_ITEM, [c])][:1]:
        start = f"{name}: the values of {quoted(column)} recur"
        keep = f"If the rows are independent, pass {roles.flag('--tag', column)}."
        tags = [c for c in free if 1 < len(probe.classes(c)) <= 200 and probe.numbers(c) is None]
        for system in named(_SYSTEM, tags):
            yield Note(
                "suspect_column",
                f"{start}, and the rows of every {quoted(system)} are pooled in one run. For a run "
                f"each, pass {roles.flag('--run-by', system)}. {keep}",
            )
            return
        for tag in (c for c in tags[:10] if is_key(probe, [c, column, *plan.run_by])):
            key = roles.flag("--map", f"item={tag},{column}")
            yield f"{start}, so items are row numbers. To key them, pass {key}."
            return
        yield Note(
            "suspect_column",
            f"{start}, but each row counts as an item of its own, which makes intervals too "
            f"narrow. Pass {roles.flag('--map', f'group={column}')}. {keep}",
        )


def _could_be_id(probe: Probe, column: str) -> bool:
    name = roles.folded(column)
    is_index = roles.ROW_NUMBER_NAME.fullmatch(name) and probe.numbers(column) is None
    return name.endswith("id") or bool(is_index)


class Uniqueness:
    """Follows whether a guessed key still tells all rows apart."""

    def __init__(self) -> None:
        self._hashes: list[np.ndarray[tuple[int], np.dtype[np.uint64]]] = []
        self._rows = 0

    def see(self, keys: pl.DataFrame) -> None:
        if self._rows < _MOST_WATCHED:
            self._hashes.append(keys.hash_rows().to_numpy())
            self._rows += keys.height

    def holds(self) -> bool:
        # The first chunk was checked when the guess was made.
        if len(self._hashes) < 2:
            return True
        hashes = np.sort(np.concatenate(self._hashes))
        return not (hashes[1:] == hashes[:-1]).any()
