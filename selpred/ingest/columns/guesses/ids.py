"""Which column tells a table's items apart, where none is called `id`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from selpred import roles
from selpred.errors import quoted
from selpred.ingest.columns.guesses.answers import named
from selpred.ingest.columns.guesses.probe import Preview, share
from selpred.ingest.columns.mapping import Plan
from selpred.ingest.formats.table import ColumnCells
from selpred.notes import Note

_ITEM = re.compile(
    r"(question|instance|task|sample|example|problem|doc|document|query|image|img|sentence|pair"
    r"|prompt|test|test_case|q|data|custom|unique|utterance|utt)_?(id|idx|index|uid)|ids|idx|guid"
    r"|index|\.row|row_?index|row_ids?"
)
_OTHER = re.compile(r"\w+_id|uid|(image_|img_|file_?)(name|path)s?|file|image")
# These differ from run to run, or are not about the item.
_NO_ITEM = re.compile(
    r"run|request|trace|span|session|response|completion|job|message|batch|experiment|eval|call"
    r"|model|label|class|pred|true|gold|target|answer|category|generation|episode|log|result"
)
_REPEAT = re.compile(
    r"(trial|epoch|attempt|rollout|repetition|rep|sample|completion|seed)(_(id|idx|index))?"
)
_RERUN = re.compile(r"run(_(id|idx|index))?|k?fold|resample")
_QUESTION = re.compile(r"question|prompt|problem|query|text|sentence")
_UNIT = re.compile(
    r"(patient|subject|participant|speaker|user|person|conversation|task|question|problem)_?id"
)
_WEIGHT = re.compile(r"(sample_)?weights?")
_ASKED = re.compile(r"(task|question|problem|instance)_?id")
_FOLD = r"^(?:(?:Fold|Repeat|Bootstrap|Resample|Slice)\d+|train/test split|validation)$"
_SYSTEM = re.compile(
    r"(model|llm|system|agent|method|classifier|algorithm)(_(name|id))?|\.config|wflow_id"
)
_UUID = r"^[0-9a-f]{8}-?[0-9a-f]{4}-?4"
# Past this many rows, ids that have not yet repeated are taken to be unique.
_MOST_WATCHED = 4_000_000
# So many values don't all recur alike by chance.
_MANY = 20
_NONE_SEEN = pl.DataFrame(schema={"key": pl.UInt64, "before": pl.Int32})


def id_like(probe: Preview, columns: Sequence[str]) -> list[str]:
    """The columns that are named like an item's id, the likeliest first."""
    others = [c for c in named(_OTHER, columns) if not _NO_ITEM.search(roles.folded(c))]
    others = [c for c in others if not share(probe.labels(c).str.contains(_UUID))]
    found = dict.fromkeys([*named(_ITEM, columns), *others])
    return [c for c in found if c in probe and not probe.text(c).has_nulls()]


def are_folds(cells: ColumnCells) -> bool:
    """Whether an `id` is that of the resample, as in the predictions of tidymodels."""
    text = cells.values.head(2000)
    # The first cell rules out nearly every id, and spares each file two polars queries.
    first = text.drop_nulls().first() if text.dtype == pl.String else None
    is_likely = first is not None and bool(re.match(_FOLD, str(first)))
    return is_likely and text.str.contains(_FOLD).all() and text.n_unique() < len(text)


def is_key(probe: Preview, columns: Sequence[str]) -> bool:
    keys = probe.whole[:, [c for c in dict.fromkeys(columns) if c in probe]]
    return keys.width > 0 and keys.hash_rows().n_unique() == keys.height


def guess_item(plan: Plan, probe: Preview, columns: Sequence[str], *, by_order: bool) -> None:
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


def guess_repeats(plan: Plan, probe: Preview, columns: Sequence[str]) -> None:
    """Rows that are as many for each task, and that no column tells apart, are its samples."""
    free = plan.free(columns)
    found = named(_ASKED, id_like(probe, free))
    if len(found) != 1 or plan.fields.keys() & {"repeat", "group"}:
        return
    keys = [*found, *plan.run_by]
    truths = [column for column in plan.fields.get("truth", ()) if column in probe]
    sizes = probe.whole[:, keys].hash_rows().value_counts(sort=True)["count"]
    # The first chunk of a long file may end within a task.
    is_even = len(sizes) > 2 and sizes[0] == sizes[-2] > 1
    if not is_even or probe.whole[:, [*keys, *truths]].hash_rows().n_unique() > len(sizes):
        return
    tags = [column for column in free if 1 < len(probe.classes(column)) <= sizes[0]]
    apart = _telling_apart(plan, probe, free, found[0])
    if not named(_SYSTEM, tags) and not _settings(apart):
        plan.infer(item=found)
        plan.counts_repeats = True


def _telling_apart(plan: Plan, probe: Preview, free: Sequence[str], item: str) -> list[str]:
    """As few columns as make a key with an id that recurs, or none if no columns do."""
    keys = [item, *plan.run_by, *plan.fields.get("repeat", ())]
    if not all(column in probe for column in keys):
        return []
    most = probe.whole[:, keys].hash_rows().value_counts(sort=True)["count"][0]
    found = [c for c in free[:200] if c != item and 1 < len(probe.classes(c)) <= most][:20]
    if most == 1 or not is_key(probe, [*keys, *found]):
        return []
    # Of two that say the same, a name such as `model` stays, or else the text, or else the first.
    found.sort(key=lambda c: (not named(_SYSTEM, [c]), probe.numbers(c) is not None))
    for column in found[::-1]:
        if is_key(probe, [*keys, *(rest := [c for c in found if c != column])]):
            found = rest
    return found


def _settings(columns: Sequence[str]) -> list[str]:
    return [c for c in columns if not (named(_REPEAT, [c]) or named(_RERUN, [c]))]


def _is_rerun(plan: Plan, probe: Preview, free: Sequence[str], column: str) -> bool:
    """Whether a file's name or the like comes again, with its truth."""
    if named(_UNIT, [column]) or "truth" not in plan.fields:
        return False
    if (values := len(probe.classes(column))) < _MANY or not _is_one_item(plan, probe, column):
        return False
    # With about a value to each class, it may just be another name of the truth.
    is_finer = values >= 3 * len(probe.classes(plan.fields["truth"][0]))
    return is_finer or bool(_telling_apart(plan, probe, free, column))


def _is_one_item(plan: Plan, probe: Preview, item: str) -> bool:
    """Whether an id means the same item wherever it recurs, and does not restart in each subset."""
    distinct = probe.whole[:, [item]].hash_rows().n_unique()
    if truths := [column for column in plan.fields.get("truth", ()) if column in probe]:
        is_same = probe.whole[:, [item, *truths]].hash_rows().n_unique() == distinct
    else:
        is_same = probe.numbers(item) is None
    return is_same and distinct * 1.5 <= probe.whole.height


def doubts(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[str]:
    """Where an id recurs, the rows are of several systems, or are not independent."""
    if plan.fields.keys() & {"item", "group"} or plan.row_id:
        return
    free = plan.free(columns)
    for system in (c for c in named(_SYSTEM, free) if _are_stacked(probe, c, plan)):
        yield Note(
            "suspect_column",
            f"{name}: each {quoted(system)} has as many rows, and all are pooled in one run. For a "
            f"run each, pass {roles.flag('--run-by', system)}. To pool them, pass "
            f"{roles.flag('--tag', system)}.",
        )
        return
    for column in [c for c in free if _could_be_id(probe, c)]:
        if not probe.text(column).has_nulls() and is_key(probe, [column, *plan.run_by]):
            key = roles.flag("--map", f"item={column}")
            yield f"{name} has no id column. Did you mean {key}?"
            return
    asked = [c for c in named(_QUESTION, free) if _is_asked_again(probe, c, plan.run_by)]
    likely = id_like(probe, free)
    likely = [c for c in likely if named(_ITEM, [c]) or _is_rerun(plan, probe, free, c)]
    for column in [*likely, *asked][:1]:
        start = f"{name}: the values of {quoted(column)} recur"
        keep = f"If the rows are independent, pass {roles.flag('--tag', column)}."
        tags = [c for c in free if 1 < len(probe.classes(c)) <= 200 and probe.numbers(c) is None]
        is_one = _is_one_item(plan, probe, column)
        systems = _settings(_telling_apart(plan, probe, free, column)) if is_one else []
        if systems := systems or named(_SYSTEM, tags)[:1]:
            runs = roles.flag("--run-by", ",".join([*plan.run_by, *systems]))
            yield Note(
                "suspect_column",
                f"{start}, and the rows of every {' and '.join(map(quoted, systems))} are pooled "
                f"in one run. For a run each, pass {runs}; to pool them, "
                f"{roles.flag('--map', f'group={column}')}. {keep}",
            )
            return
        subsets = [] if is_one else tags[:10]
        for tag in (c for c in subsets if is_key(probe, [c, column, *plan.run_by])):
            key = roles.flag("--map", f"item={tag},{column}")
            yield f"{start}, so items are row numbers. To key them, pass {key}."
            return
        yield Note(
            "suspect_column",
            f"{start}, but each row counts as an item of its own, which makes intervals too "
            f"narrow. Pass {roles.flag('--map', f'group={column}')}. {keep}",
        )
        return
    if not plan.raw and (copies := _copies(probe)) > 1:
        yield Note(
            "suspect_column",
            f"{name}: it holds its rows {copies} times over, and each copy counts "
            "as an item of its own, which makes intervals too narrow. Remove the copies. If the "
            f"rows are independent, pass {roles.flag('--map', f'raw={columns[0]}')}.",
        )


def _copies(probe: Preview) -> int:
    """How many times over the table holds its rows."""
    if any(dtype.is_nested() or dtype == pl.Object for dtype in probe.whole.dtypes):
        return 1
    # One column settles it for nearly every table, at a fraction of the cost.
    if any(np.gcd.reduce(column.hash().unique_counts().to_numpy()) == 1 for column in probe.whole):
        return 1
    counts = probe.whole.hash_rows().unique_counts().to_numpy()
    return int(np.gcd.reduce(counts)) if len(counts) >= _MANY else 1


def remarks(name: str, plan: Plan, probe: Preview, columns: Sequence[str]) -> Iterator[str]:
    """Columns that may say more of the rows than is made of them. Often they don't."""
    free = [column for column in plan.free(columns) if column in probe]
    # With no id, a task that recurs has a warning of its own.
    units = [c for c in named(_UNIT, free) if "item" in plan.fields or not named(_ITEM, [c])]
    for column in units[:1] if "group" not in plan.fields else ():
        if len(probe.classes(column)) > 1 and not is_key(probe, [column, *plan.run_by]):
            yield (
                f"{name}: several rows share a {quoted(column)}. Unless they are independent, or "
                f"their dataset has groups, pass {roles.flag('--map', f'group={column}')}."
            )
    for column in named(_SYSTEM, free)[:1]:
        if len(probe.classes(column)) > 1 and not _are_stacked(probe, column, plan):
            yield (
                f"{name}: the rows of every {quoted(column)} make one run. For a run each, pass "
                f"{roles.flag('--run-by', column)}."
            )
    for column in named(_WEIGHT, free)[:1]:
        yield f"{name}: each row counts once, whatever {quoted(column)} says."


def _are_stacked(probe: Preview, column: str, plan: Plan) -> bool:
    if plan.row_id or plan.fields.keys() & {"item", "group"}:
        return False
    if column not in probe or probe.whole.schema[column].is_nested():
        return False
    sizes = probe.whole[column].to_frame("value")["value"].value_counts()["count"]
    return len(sizes) > 1 and sizes.n_unique() == 1 and sizes[0] >= 10


def _is_asked_again(probe: Preview, column: str, run_by: Sequence[str]) -> bool:
    if column not in probe or probe.whole.schema[column] != pl.String:
        return False
    distinct = probe.whole[:, [column, *(c for c in run_by if c in probe)]].hash_rows().n_unique()
    is_long = share(probe.text(column).str.len_chars() > 15) > 0.5
    return is_long and 10 <= distinct <= probe.whole[column].count() / 1.5


def _could_be_id(probe: Preview, column: str) -> bool:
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


class RepeatCounter:
    """Numbers the rows of each item from 0, across the chunks of a pass."""

    def __init__(self) -> None:
        self._seen = _NONE_SEEN

    def numbers(self, keys: pl.DataFrame) -> pl.Series:
        rows = keys.hash_rows().to_frame("key")
        rows = rows.join(self._seen, on="key", how="left", maintain_order="left")
        place = pl.col("before").fill_null(0) + pl.int_range(pl.len(), dtype=pl.Int32).over("key")
        rows = rows.select("key", before=place + 1)
        self._seen = pl.concat([self._seen, rows]).group_by("key").max()
        return rows["before"] - 1
