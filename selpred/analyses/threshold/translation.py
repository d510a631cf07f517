"""From a formula's SQL to the tree that a policy evaluates without DuckDB."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from selpred.errors import SelpredError, quoted
from selpred.policy.formulas import Tree
from selpred.samples.reader import SampleReader
from selpred.store.expressions import Expression

_SAME_NAME = (
    *("+", "-", "*", "/", "abs", "sqrt", "exp", "pow", "ln", "log10", "log2", "tanh", "floor"),
    *("ceil", "least", "greatest", "clip", "nullif", "if", "lower", "upper"),
)
_FUNCTIONS = {
    **{name: name for name in _SAME_NAME},
    "**": "pow",
    "^": "pow",
    "power": "pow",
    "log": "log10",
    "ceiling": "ceil",
}
_OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_IN": "in",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "CONJUNCTION_AND": "and",
    "CONJUNCTION_OR": "or",
    "OPERATOR_NOT": "not",
    "OPERATOR_IS_NULL": "is_null",
    "OPERATOR_COALESCE": "coalesce",
}
_NEGATED = {"OPERATOR_IS_NOT_NULL": "is_null", "COMPARE_NOT_IN": "in"}
_TESTS = {*_OPERATORS.values()} - {"coalesce"}
# SQL does these exactly on constants such as 0.1, and only then rounds to a double.
_EXACT: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
}


class _Translator:
    def __init__(self, name: str, column: Callable[[str], Tree]) -> None:
        self._name, self._column = name, column

    def tree(self, node: dict[str, Any]) -> Tree:
        kind = node["class"]
        if kind == "COLUMN_REF":
            return self._column(node["column_names"][0])
        if kind == "CONSTANT":
            return self._constant(node["literal"])
        if kind == "FUNCTION":
            return self._function(node)
        if kind == "CAST":
            return self._cast(node)
        if kind == "CASE":
            tree = self.tree(node["else_expr"])
            for check in reversed(node["case_checks"]):
                tree = ["if", self.tree(check["when_expr"]), self.tree(check["then_expr"]), tree]
            return tree
        if kind == "BETWEEN":
            value, low, high = (self.tree(node[key]) for key in ("input", "lower", "upper"))
            return ["and", [">=", value, low], ["<=", value, high]]
        if node["type"] not in _OPERATORS | _NEGATED:
            raise self._refusal(node["type"].partition("_")[2].replace("_", " ") or node["type"])
        operands = map(self.tree, node.get("children") or (node["left"], node["right"]))
        if node["type"] in _NEGATED:
            return ["not", [_NEGATED[node["type"]], *operands]]
        return [_OPERATORS[node["type"]], *operands]

    def _constant(self, literal: dict[str, str]) -> Tree:
        kind, text = literal["kind"], literal.get("text", "")
        if kind in ("INTEGER", "NUMERIC"):
            return float(text) if "e" in text.lower() else Decimal(text)
        if kind not in ("STRING", "BOOLEAN", "NULL_LITERAL"):
            raise self._refusal(f"the constant {quoted(text)}")
        return {"STRING": text, "BOOLEAN": text == "true", "NULL_LITERAL": None}[kind]

    def _function(self, node: dict[str, Any]) -> Tree:
        called = node["function_name"].lower()
        if called not in _FUNCTIONS:
            raise self._refusal("LIKE" if "~~" in called else quoted(called))
        name = _FUNCTIONS[called]
        operands = [self.tree(argument["expression"]) for argument in node.get("arguments", ())]
        if name == "log10" and len(operands) != 1:
            raise self._refusal("log with a base")
        if name == "+" and len(operands) == 1:
            return operands[0]
        if name == "-" and len(operands) == 1:
            name = "negate"
        if name in _EXACT and all(isinstance(operand, Decimal) for operand in operands):
            return _EXACT[name](*operands)
        return [name, *operands]

    def _cast(self, node: dict[str, Any]) -> Tree:
        target, value = node["type_expr"]["type_name"].upper(), self.tree(node["child"])
        is_test = isinstance(value, list) and value[0] in _TESTS
        if target not in ("DOUBLE", "FLOAT8") and not (is_test and "INT" in target):
            raise self._refusal(f"a cast to {target}")
        return ["signal" if node.get("try_cast") else "number", value]

    def _refusal(self, what: str) -> SelpredError:
        return SelpredError(
            f"no policy was written: the formula of {quoted(self._name)} uses {what}, which a "
            "policy can't carry.",
            f"A policy knows {', '.join(_SAME_NAME)}, comparisons, CASE, IN and coalesce. Rewrite "
            "the formula with those, or record the signal in your own pipeline.",
        )


def translated(
    reader: SampleReader, name: str, formula: Expression, column: Callable[[str], Tree]
) -> Tree:
    """The tree of the signal `name`; `column` gives those of the names that it reads."""
    serialized = reader.query("syntax_tree", statement=f"SELECT {formula.text}\n").item()
    node = json.loads(serialized)["statements"][0]["node"]["select_list"][0]
    body = _rounded(_Translator(name, column).tree(node))
    if formula.columns and body == column(formula.columns[0]) and body[0] == "input":
        return body
    return ["signal", body, *map(column, formula.hides_nulls_of)]


def _rounded(tree: Tree) -> Tree:
    if isinstance(tree, list):
        return list(map(_rounded, tree))
    return float(tree) if isinstance(tree, Decimal) else tree
