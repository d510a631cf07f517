"""Arrow's and polars' rarer types as the plain ones that a CSV file of the table would give."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from selpred.ingest.fields import literal_name

_UUID = r"^(.{8})(.{4})(.{4})(.{4})"
# By a period's frequency: the unit that its number counts from 1970, and how pandas prints it.
_PERIODS = {
    "D": ("d", "%Y-%m-%d"),
    "M": ("mo", "%Y-%m"),
    "Q-DEC": ("q", "%YQ%q"),
    **dict.fromkeys(("Y-DEC", "A-DEC"), ("y", "%Y")),
}


def from_arrow(field: pa.Field, array: pa.Array) -> pl.Series | None:
    """An Arrow column in polars, or None if it is of a type that has no meaning here."""
    extension, about = _extension(field)
    if isinstance(array, pa.ExtensionArray):
        return _extended(field.name, extension, about, array.storage)
    if extension:
        return _extended(field.name, extension, about, array)
    kind, types = array.type, pa.types
    if types.is_dictionary(kind) and not _is_text(kind.value_type):
        values = from_arrow(pa.field(field.name, kind.value_type), array.dictionary)
        return None if values is None else values.gather(pl.Series(array.indices))
    if types.is_struct(kind) and kind.num_fields:
        members = [m for m in map(from_arrow, kind, array.flatten()) if m is not None]
        whole = pl.when(pl.Series(array.is_valid())).then(pl.DataFrame(members).to_struct())
        return pl.select(whole.alias(field.name)).to_series() if members else None
    if types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-", "dateutil", "UTC")):
        # polars knows zones only by name.
        array = array.cast(pa.timestamp(kind.unit, "UTC"))
    elif types.is_decimal(kind) and (kind.bit_width != 128 or kind.scale < 0):
        return _decimal_text(pl.Series(field.name, array.cast(pa.string())))
    elif not _is_readable(kind):
        return None
    return pl.Series(field.name, array)


def _extension(field: pa.Field) -> tuple[str, bytes]:
    """Its name and settings. A type whose library is not imported shows only in the metadata."""
    if isinstance(field.type, pa.BaseExtensionType):
        defined_in_python = isinstance(field.type, pa.ExtensionType)
        about = field.type.__arrow_ext_serialize__() if defined_in_python else b""
        return field.type.extension_name, about
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _extended(name: str, extension: str, about: bytes, storage: pa.Array) -> pl.Series | None:
    values = from_arrow(pa.field(name, storage.type), storage)
    if values is None:
        return None
    if extension == "arrow.uuid":
        return values.bin.encode("hex").str.replace(_UUID, "$1-$2-$3-$4-")
    if extension == "arrow.bool8":
        return values != 0
    if extension == "pandas.interval":
        return _interval_text(values, json.loads(about)["closed"])
    if extension == "pandas.period" and (period := _PERIODS.get(json.loads(about)["freq"])):
        steps = pl.lit(values.cast(pl.String) + period[0])
        starts = pl.date(1970, 1, 1).dt.offset_by(steps)
        return pl.select(starts.dt.to_string(period[1]).alias(name)).to_series()
    # Text and lists, such as JSON and tensors, mean what they hold. A bare number may not.
    return values if values.dtype.is_nested() or values.dtype == pl.String else None


def _interval_text(values: pl.Series, closed: str) -> pl.Series:
    left, right = (end.cast(pl.String) for end in values.struct.unnest())
    opening = "[" if closed in ("left", "both") else "("
    closing = "]" if closed in ("right", "both") else ")"
    return (opening + left + ", " + right + closing).alias(values.name)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_readable(kind: pa.DataType) -> bool:
    """Whether polars takes the type. For some others it panics, which prints a report."""
    types = pa.types
    refused = (types.is_union, types.is_interval, types.is_run_end_encoded, types.is_decimal256)
    views = (types.is_list_view, types.is_large_list_view)
    if isinstance(kind, pa.BaseExtensionType) or any(test(kind) for test in (*refused, *views)):
        return False
    if types.is_timestamp(kind):
        return not (kind.tz or "").startswith(("+", "-"))
    members = map(kind.field, range(kind.num_fields))
    return all(not _extension(member)[0] and _is_readable(member.type) for member in members)


def leaves(column: pl.Series) -> Iterator[pl.Series]:
    """The column in plain types, with a struct spread into columns such as "scores.conf"."""
    column = column.alias(literal_name(column.name))
    if isinstance(column.dtype, pl.Struct):
        for child in column.struct.unnest() if column.dtype.fields else ():
            yield from leaves(child.alias(f"{column.name}.{child.name}"))
    elif column.dtype == pl.Decimal:
        yield _decimal_text(column.cast(pl.String))
    else:
        yield column


def _decimal_text(text: pl.Series) -> pl.Series:
    """As text, a decimal keeps the digits that a float would lose."""
    return text.str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")


def widened(column: pl.Series) -> pl.Series:
    """Narrow floats, in lists too, as the doubles that they print as.

    >>> widened(pl.Series([[0.7]], dtype=pl.List(pl.Float32))).to_list()
    [[0.7]]
    """
    is_list = isinstance(column.dtype, pl.List | pl.Array)
    if getattr(column.dtype, "inner", column.dtype) == pl.Float16:
        # polars would print these with the digits of a float32.
        halves = (column.explode(empty_as_null=False) if is_list else column).drop_nulls().unique()
        doubles = dict(zip(halves, halves.to_numpy().astype(str).astype(float), strict=True))
        if not is_list:
            return column.cast(pl.Float64).replace(doubles)
        lists = column.cast(pl.List(pl.Float64)).list.eval(pl.element().replace(doubles))
        return lists.cast(_with_floats(column.dtype, pl.Float64))
    if (as_text := _with_floats(column.dtype, pl.String)) == column.dtype:
        return column
    return column.cast(as_text).cast(_with_floats(column.dtype, pl.Float64))


def _with_floats(dtype: Any, wanted: Any) -> Any:
    if isinstance(dtype, pl.List):
        return pl.List(_with_floats(dtype.inner, wanted))
    if isinstance(dtype, pl.Array):
        return pl.Array(_with_floats(dtype.inner, wanted), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({f.name: _with_floats(f.dtype, wanted) for f in dtype.fields})
    return wanted if dtype in (pl.Float32, pl.Float16) else dtype
