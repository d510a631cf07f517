"""A result as JSON, CSV or Markdown text."""

from __future__ import annotations

import json
import math
from datetime import date, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from selpred.notes import is_warning, warnings_first
from selpred.render import layouts
from selpred.render.escaping import for_markdown
from selpred.result import Findings

if TYPE_CHECKING:
    import polars as pl

# Text that a spreadsheet would run. A plain number such as -1 is safe, and stays as it is.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def as_text(findings: Findings, format: str) -> str:
    return {"json": as_json, "csv": as_csv, "markdown": as_markdown}[format](findings)


def about(findings: Findings) -> dict[str, Any]:
    """All of the JSON document but its rows."""
    keys = ("counts", "assumptions", "provenance", "warnings")
    return {key: _strict(getattr(findings, key)) for key in keys}


def as_dict(findings: Findings) -> dict[str, Any]:
    return {"rows": _strict(findings.frame.to_dicts()), **about(findings)}


def as_json(findings: Findings) -> str:
    """One row of the result to a line, which keeps diffs readable and the encoder fast."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    document = as_dict(findings)
    rows = ",".join(f"\n    {encode(row)}" for row in document.pop("rows"))
    rest = "".join(f',\n  "{key}": {encode(value)}' for key, value in document.items())
    closing = "\n  ]" if rows else "]"
    return f'{{\n  "rows": [{rows}{closing}{rest}\n}}\n'


def _strict(value: Any) -> Any:
    """`value` in the types that strict JSON has."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else value
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def as_csv(findings: Findings) -> str:
    return spreadsheet_safe(findings.frame).write_csv()


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Flat columns, with an apostrophe before any text that a spreadsheet would run."""
    import polars as pl

    def defused(text: pl.Series) -> pl.Series:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return ("'" + text).zip_with(risky.fill_null(False), text)

    columns = {}
    for name, column in zip(defused(pl.Series(frame.columns, dtype=pl.String)), frame, strict=True):
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            cells = [_strict(value) for value in column.to_list()]
            texts = [c if c is None or isinstance(c, str) else json.dumps(c) for c in cells]
            column = pl.Series(texts, dtype=pl.String)
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns[name] = defused(column.cast(pl.String)) if is_text else column
    return pl.DataFrame(columns)


def as_before_defusing(text: pl.Series) -> pl.Series:
    """Text that `spreadsheet_safe` wrote, without the apostrophes that it added."""
    bare = text.str.strip_prefix("'")
    return bare.zip_with(bare.str.contains(_FORMULA).fill_null(False), text)


def as_markdown(findings: Findings) -> str:
    """The conclusions, one table with every row, and the assumptions: fit for a pull request."""
    table = layouts.flat(findings)
    lines = [f"{for_markdown(conclusion)}\n" for conclusion in findings.conclusions]
    if table.columns:
        lines.append(_markdown_row([for_markdown(column.heading) for column in table.columns]))
        lines.append(_markdown_row(["--:" if c.numeric else ":--" for c in table.columns]))
        for cells in zip(*(column.cells for column in table.columns), strict=True):
            lines.append(_markdown_row([for_markdown(cell) for cell in cells]))
    if findings.assumptions:
        lines.append("")
        for note in warnings_first(findings.assumptions):
            lines.append(f"- {'**Warning:** ' if is_warning(note) else ''}{for_markdown(note)}")
    return "\n".join(lines) + "\n"


def _markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
