"""A policy's signal: a tree of operations with SQL's rules for null, made into a function.

A tree is a constant, or a list of an operation's name and its operands. Nothing in it is code.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from selpred.policy.documents import number
from selpred.policy.models import Model

Tree = Any
# From the values of the policy's inputs, in order.
Function = Callable[[Sequence[Any]], Any]


def _divided(dividend: float, divisor: float) -> float | None:
    return dividend / divisor if divisor else None


def _clipped(value: float, low: float = 0.0, high: float = 1.0) -> float:
    return low if value < low else high if value > high else value


def _exp(power: float) -> float:
    try:
        return math.exp(power)
    except OverflowError:
        return math.inf


def _known(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _connective(decisive: bool, *tests: Any) -> bool | None:
    return decisive if decisive in tests else None if None in tests else not decisive


def _among(value: Any, *choices: Any) -> bool | None:
    if value is None:
        return None
    return True if value in choices else None if None in choices else False


def crossed(*values: str | float | None) -> str | None:
    """The name of a cohort of several tags, as `--by A,B` gives it.

    >>> crossed("a,b", 2.0, None)
    '"a,b",2,(none)'
    """

    def cell(value: str | float) -> str:
        text = value if isinstance(value, str) else repr(value).removesuffix(".0")
        is_plain = "," not in text and '"' not in text and text != "(none)"
        return text if is_plain else '"' + text.replace('"', '""') + '"'

    return ",".join("(none)" if v is None else cell(v) for v in values) if _known(values) else None


# A null operand makes each of these null.
_STRICT: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divided,
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "not": operator.not_,
    "negate": operator.neg,
    "abs": abs,
    "sqrt": math.sqrt,
    "exp": _exp,
    "pow": math.pow,
    "clip": _clipped,
    "ln": math.log,
    "log10": math.log10,
    "log2": math.log2,
    "tanh": math.tanh,
    "number": float,
    "lower": str.lower,
    "upper": str.upper,
    "floor": lambda value: float(math.floor(value)),
    "ceil": lambda value: float(math.ceil(value)),
}
_NULL_AWARE: dict[str, Callable[..., Any]] = {
    "least": lambda *values: min(_known(values), default=None),
    "greatest": lambda *values: max(_known(values), default=None),
    "and": partial(_connective, False),
    "or": partial(_connective, True),
    "is_null": lambda value: value is None,
    "nullif": lambda value, other: None if value == other else value,
    "in": _among,
    "cross": crossed,
}


def compiled(tree: Tree, inputs: Sequence[str], calibrators: Mapping[str, Model]) -> Function:
    """Raises what `documents.understood` reports."""
    if not isinstance(tree, list):
        constant = tree if tree is None or isinstance(tree, str | bool) else number(tree)
        return lambda values: constant
    name, *operands = tree
    if name == "input":
        return operator.itemgetter(inputs.index(operands[0]))
    model = calibrators[operands.pop(0)] if name == "calibrator" else None
    parts = [compiled(operand, inputs, calibrators) for operand in operands]
    if model is not None:
        return lambda values: model([part(values) for part in parts])
    if name in _CONTROL:
        return _CONTROL[name](*parts)
    if name in _NULL_AWARE:
        aware = _NULL_AWARE[name]
        return lambda values: aware(*[part(values) for part in parts])
    return _strict(_STRICT[name], parts)


def _strict(operation: Callable[..., Any], parts: Sequence[Function]) -> Function:
    def apply(values: Sequence[Any]) -> Any:
        operands = [part(values) for part in parts]
        return None if None in operands else operation(*operands)

    return apply


def _if(test: Function, then: Function, otherwise: Function) -> Function:
    return lambda values: then(values) if test(values) else otherwise(values)


def _coalesce(*parts: Function) -> Function:
    def first(values: Sequence[Any]) -> Any:
        for part in parts:
            if (value := part(values)) is not None:
                return value
        return None

    return first


def _signal(body: Function, *needed: Function) -> Function:
    """A whole formula: null where it fails, is not finite, or one of `needed` is null."""

    def signal(values: Sequence[Any]) -> float | None:
        for part in needed:
            if part(values) is None:
                return None
        try:
            value = float(body(values))
        except (ArithmeticError, TypeError, ValueError):
            return None
        return value if math.isfinite(value) else None

    return signal


_CONTROL: dict[str, Callable[..., Function]] = {"if": _if, "coalesce": _coalesce, "signal": _signal}
