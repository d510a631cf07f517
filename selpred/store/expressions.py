"""Users' SQL expressions (`--where`, formulas): parsed by DuckDB, and checked before they run."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from selpred.errors import SelpredError, quoted
from selpred.store.connection import Connection

# Each of these turns a null argument into an ordinary value: least(NULL, 3) is 3.
_HIDES_NULLS = {"least", "greatest", "list_value", "concat", "concat_ws"}
_TESTS_NULLS = {
    "OPERATOR_IS_NULL",
    "OPERATOR_IS_NOT_NULL",
    "COMPARE_DISTINCT_FROM",
    "COMPARE_NOT_DISTINCT_FROM",
}
_NOT_PER_ROW = {"SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"}
_UNREPEATABLE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "now", "today"}
_TEXT = re.compile('"(VARCHAR|STRING)"')
_BARE_SELECT = {"type", "cte_map", "select_list", "from_table", "aggregate_handling"}


@dataclass(frozen=True)
class Expression:
    """One per-row SQL expression."""

    text: str
    # The names that it reads, in order of appearance.
    columns: tuple[str, ...]
    # Those whose nulls it would turn into a number, without having said what they mean.
    hides_nulls_of: tuple[str, ...]
    # Those that stand beside 'text', as in a comparison.
    textual: frozenset[str] = frozenset()

    @property
    def sql(self) -> str:
        # The line break ends a trailing comment.
        return f"({self.text}\n)"


@dataclass
class _Survey:
    columns: dict[str, None] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    tested: set[str] = field(default_factory=set)
    textual: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)

    def visit(self, node: Any, *, hidden: bool = False, tested: bool = False) -> None:
        if isinstance(node, list):
            for child in node:
                self.visit(child, hidden=hidden, tested=tested)
        if not isinstance(node, dict):
            return
        function = str(node.get("function_name", "")).lower()
        if node.get("class") in _NOT_PER_ROW:
            self.faults.append("it may read only its own row: no subquery, window or *")
        elif function in _UNREPEATABLE:
            self.faults.append(f"{function}() would give another result each time")
        elif node.get("class") == "COLUMN_REF":
            self._read(node["column_names"], hidden=hidden, tested=tested)
        elif function == "if":
            arguments = node.get("arguments") or node.get("children") or []
            self.visit(arguments[:1], hidden=True, tested=tested)
            self.visit(arguments[1:], hidden=hidden, tested=tested)
        else:
            filled = node.get("type") == "OPERATOR_COALESCE"
            hidden = (hidden and not filled) or function in _HIDES_NULLS
            tested = tested or str(node.get("type")) in _TESTS_NULLS
            self._note_text(node)
            for key, child in node.items():
                self.visit(child, hidden=hidden or key == "when_expr", tested=tested)

    def _note_text(self, node: dict[str, Any]) -> None:
        parts = [
            one for part in node.values() for one in (part if isinstance(part, list) else [part])
        ]
        operands = [part.get("expression", part) for part in parts if isinstance(part, dict)]
        if any(o.get("class") == "CONSTANT" and _TEXT.search(json.dumps(o)) for o in operands):
            self.textual.update(o["column_names"][0] for o in operands if "column_names" in o)

    def _read(self, parts: list[str], *, hidden: bool, tested: bool) -> None:
        name = ".".join(parts)
        if len(parts) > 1:
            self.faults.append(f"a name with a dot needs double quotes: {quoted(name)}")
        self.columns[name] = None
        if hidden:
            self.hidden.add(name)
        if tested:
            self.tested.add(name)


def parse(connection: Connection, text: str, role: str) -> Expression:
    """Parse `text`, which the user gave as `role` ("--where", "the formula")."""
    serialized = connection.value(
        "SELECT json_serialize_sql(?::VARCHAR, skip_null := true, skip_empty := true)",
        [f"SELECT {text}\n"],
    )
    tree = json.loads(serialized)
    survey = _Survey()
    if tree["error"] and tree["error_type"] == "parser":
        survey.faults.append(tree["error_message"].splitlines()[0])
    elif tree["error"] or not _is_one_expression(tree["statements"]) or text.rstrip().endswith(";"):
        survey.faults.append("it must be a single expression")
    else:
        survey.visit(tree["statements"][0]["node"]["select_list"])
    if survey.faults:
        raise SelpredError(
            f"{role} {quoted(text, 200)} can't be used: {survey.faults[0]}.",
            "Write it in SQL, with 'single quotes' round text and \"double quotes\" round names.",
        )
    hides = tuple(name for name in survey.columns if name in survey.hidden - survey.tested)
    return Expression(text, tuple(survey.columns), hides, frozenset(survey.textual))


def _is_one_expression(statements: list[dict[str, Any]]) -> bool:
    node = statements[0]["node"]
    return (
        len(statements) == 1
        and {key for key, value in node.items() if value} <= _BARE_SELECT
        and node.get("from_table", {}).get("type") == "EMPTY"
        and len(node.get("select_list", ())) == 1
        and not node["select_list"][0].get("alias")
    )
