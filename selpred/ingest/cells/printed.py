"""Cells as Python prints them: tensor(0), np.float32(0.9), [0.8 0.2], ['a', 'b'] and {'a': 0.8}.

They are matched by patterns, and never evaluated.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from selpred import roles
from selpred.ingest.cells.text import where
from selpred.ingest.formats.table import Chunk

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf)"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SCALAR = rf"{_QUOTED}|{_NUMBER}|True|False|None|true|false|null"
_NUMPY_SCALAR = rf"\b(?:np|numpy)\.(?:float|u?int|bool|str)\w*\(({_SCALAR})\)"
_CALL = (
    r"(?s)^\s*(?:(?:torch\.|np\.|numpy\.)?(?:tensor|array)|Array|tf\.Tensor)\(\s*"
    rf"(\[.*\]|{_SCALAR})\s*(?:,\s*(?:dtype|device|grad_fn|requires_grad|shape)=.*)?\)\s*$"
)
_INNER_TENSOR = rf"\btensor\(({_NUMBER})(?:, [^()]*)?\)"
_LIST = rf"^\[\s*(?:(?:{_SCALAR})[,\s]*)*\]$"
_PAIR = rf"({_SCALAR})\s*:\s*({_SCALAR})"
_DICT = rf"\{{\s*(?:{_PAIR}[,\s]*)+\}}"
# The columns whose dicts are worth a column for each key.
_SCORES_NAME = re.compile(r"prob|logit|score|pred|output|result|softmax")
# What a record calls the number beside its `label`.
_SCORE_KEYS = ("score", "prob", "probability", "confidence")
_PROBE_ROWS = 200
_MOST_KEYS = 2000


def plain(chunk: Chunk, named: Collection[str] = ()) -> Chunk:
    """The chunk with bare values in place of tensors, and with scores by class spread out.

    `named` are the columns that a flag calls class scores.
    """
    frame = chunk.frame
    schema = frame.schema
    text = [name for name, dtype in schema.items() if dtype == pl.String]
    # A few rows from all over the chunk show which columns are printed objects.
    rows = frame[list(range(0, frame.height, max(frame.height // 12, 1))), text].rows()
    changed = {
        name: [_unwrapped(frame[name])]
        for name, cells in zip(text, zip(*rows, strict=True), strict=False)
        if any(cell and cell[-1] in ")]}" for cell in cells)
    }
    for name, dtype in schema.items():
        if (name in changed or dtype == pl.List) and (
            name in named or _SCORES_NAME.search(roles.folded(name))
        ):
            column = changed.get(name, [frame[name]])[0]
            spread = _by_label(column) or _by_key(column)
            if spread and not any(part.name in frame for part in spread):
                changed[name] = spread
    if not changed:
        return chunk
    columns = [part for column in frame for part in changed.get(column.name, [column])]
    return replace(chunk, frame=pl.DataFrame(columns))


def _unwrapped(cells: pl.Series) -> pl.Series:
    if cells.str.contains_any(["np.", "numpy."]).any():
        alone = cells.str.extract(f"^{_NUMPY_SCALAR}$")
        cells = _unquoted(alone).fill_null(_within(cells, _NUMPY_SCALAR))
    if cells.str.contains_any(["ensor(", "rray("]).any():
        inner = cells.str.extract(_CALL).str.replace(r"(?s)^\[(\[[^\[\]]*\])\]$", "$1")
        cells = inner.fill_null(_within(cells, _INNER_TENSOR))
    # A model with one output gives a vector of one number for each row.
    alone = cells.str.extract(rf"^\[?\[\s*({_NUMBER})\s*\]\]?$")
    if alone.count() == (cells.str.len_bytes() > 0).sum() and not _is_raw_material(cells.name):
        return alone.alias(cells.name)
    return cells


def _within(cells: pl.Series, wrapper: str) -> pl.Series:
    """Without the wrappers inside lists and dicts. In prose or code they stay."""
    is_nested = cells.str.contains(r"^[\[{]")
    return where(is_nested, cells.str.replace_all(wrapper, "$1"), cells).alias(cells.name)


def _is_raw_material(name: str) -> bool:
    return bool(re.search("draw|sample|logprobs|tags|labels", name.lower()))


def _unquoted(text: pl.Series) -> pl.Series:
    inner = text.str.extract(r"""(?s)^['"](.*)['"]$""")
    if inner.str.contains("\\u", literal=True).any():
        decoded = where(text.str.starts_with('"'), text, None).str.json_path_match("$")
        inner = where(decoded.is_null(), inner, decoded.str.replace_all("\\", "\\\\", literal=True))
    bare = where(text.is_in(["None", "null"]), None, text)
    return inner.str.replace_all(r"""\\(['"\\/])""", "$1").fill_null(bare).alias(text.name)


def as_lists(values: pl.Series) -> pl.Series:
    """Cells as lists, whether typed, JSON or printed. Any other cell is null."""
    if isinstance(values.dtype, pl.Array):
        return values.arr.to_list()
    if isinstance(values.dtype, pl.List):
        return values
    if values.dtype != pl.String:
        return pl.Series(dtype=pl.List(pl.String)).clear(len(values))
    text = values.str.strip_chars()
    lists = where(text.str.contains(_LIST), text, None).str.extract_all(_SCALAR)
    if not text.str.contains_any(["'", '"']).any():
        return lists
    members = _unquoted(lists.explode(empty_as_null=True, keep_nulls=True))
    rows = pl.DataFrame({"n": lists.list.len()}).with_row_index("row")
    owners = rows.select(pl.col("row").repeat_by(pl.col("n").fill_null(1).clip(1)))
    flat = pl.DataFrame({"row": owners.to_series().explode(empty_as_null=False), "member": members})
    gathered = flat.group_by("row", maintain_order=True).agg("member")["member"]
    return where(lists.is_not_null(), gathered, None)


def _by_key(cells: pl.Series) -> list[pl.Series]:
    """Flat dicts of numbers, or a `label` with its `score`, as a column for each key."""
    if cells.dtype != pl.String:
        return []
    filled = cells.filter(cells.str.len_bytes() > 0)
    if not all(part.str.contains(rf"^\[?{_DICT}\]?$").all() for part in (filled[:9], filled)):
        return []
    pairs = _entries(cells.str.extract_all(_PAIR))
    parts = pairs["entry"].str.extract_groups(_PAIR).struct.unnest()
    pairs = pairs.with_columns(key=_unquoted(parts["1"]), value=_unquoted(parts["2"]))
    is_numeric = pairs["value"].cast(pl.Float64, strict=False).count() == pairs["value"].count()
    # An answer may itself be a dict, to be compared whole.
    is_answer = re.search("pred|output|result", cells.name.lower()) and "prob" not in cells.name
    if set(pairs["key"]) != {"label", "score"} and (is_answer or not is_numeric):
        return []
    return _spread(cells, pairs)


def _by_label(cells: pl.Series) -> list[pl.Series]:
    """Lists of {label, score}, as a pipeline returns them: for the top class, or for each."""
    if cells.dtype == pl.String:
        key = "|".join(_SCORE_KEYS)
        record = rf"""\{{['"]label['"]: ?({_SCALAR}), ?['"](?:{key})['"]: ?({_NUMBER})\}}"""
        filled = cells.filter(cells.str.len_bytes() > 0)[:_PROBE_ROWS]
        if not filled.str.contains(rf"^\[\[?(?:{record}[, ]*){{2,}}\]\]?$").all():
            return []
        pairs = _entries(cells.str.extract_all(record))
        parts = pairs["entry"].str.extract_groups(record).struct.unnest()
        return _spread(cells, pairs.with_columns(key=_unquoted(parts["1"]), value=parts["2"]))
    inner = getattr(cells.dtype, "inner", None)
    keys = {field.name for field in inner.fields} if isinstance(inner, pl.Struct) else set()
    if (score := next((key for key in _SCORE_KEYS if keys == {"label", key}), None)) is None:
        return []
    if (cells.list.len() <= 1).all():
        return [p.alias(f"{cells.name}.{p.name}") for p in cells.list.first().struct.unnest()]
    pairs = _entries(cells).unnest("entry")
    return _spread(cells, pairs.select("row", key=pl.col("label").cast(pl.String), value=score))


def _entries(lists: pl.Series) -> pl.DataFrame:
    rows = lists.to_frame("entry").with_row_index("row")
    return rows.explode("entry", empty_as_null=False, keep_nulls=False)


def _spread(cells: pl.Series, pairs: pl.DataFrame) -> list[pl.Series]:
    if not 0 < pairs["key"].n_unique() <= _MOST_KEYS or pairs["key"].has_nulls():
        return []
    empty = pairs["value"].clear(len(cells))
    parts = sorted(pairs.partition_by("key", as_dict=True).items())
    return [
        empty.clone().scatter(part["row"], part["value"]).alias(f"{cells.name}.{key}")
        for (key,), part in parts
    ]
