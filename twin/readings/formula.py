"""Formulas of derived channels. They are parsed into arithmetic on arrays, and never run."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from damtwin.twin.errors import Refused

Array = NDArray[np.float64]
Evaluate = Callable[[Mapping[str, Array]], Array]

DAILY = ("daily_total", "daily_mean", "daily_min", "daily_max")
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "ln": np.log,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "min": np.minimum,
    "max": np.maximum,
}
_DEEPEST = 150
_BRACKETED = re.compile(r"\[([^\]]+)\]")


@dataclass(frozen=True)
class Formula:
    """A parsed formula. The first of `sensors` sets its times; `daily` is one of DAILY."""

    sensors: tuple[str, ...]
    evaluate: Evaluate
    daily: str | None = None
    alike: tuple[tuple[str, ...], ...] = ()
    """Groups of sensors that are added or compared as they are, and so need one unit."""


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    """Return the formula that `text` spells, or raise Refused."""
    # An id in brackets becomes a string literal, in which the sign of a power is left alone.
    parts = _BRACKETED.split(" ".join(text.splitlines()).strip())
    source = "".join(
        repr(p.strip()) if i % 2 else p.replace("^", "**") for i, p in enumerate(parts)
    )
    sensors: dict[str, None] = {}
    try:
        tree, daily = ast.parse(source, mode="eval").body, None
        match tree:
            case ast.Call(ast.Name(name), [ast.Name() | ast.Constant() as only], []) if (
                name in DAILY
            ):
                tree, daily = only, name
        evaluate = _compile(tree, sensors, 0)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise Refused(f"The formula {text[:200]!r} cannot be read: {reason}.") from None
    if not sensors:
        raise Refused(f"The formula {text[:200]!r} names no sensor.")
    alike = tuple(terms for terms in map(_terms, ast.walk(tree)) if terms[1:])
    return Formula(tuple(sensors), evaluate, daily, alike)


def _terms(node: ast.AST) -> tuple[str, ...]:
    match node:
        case ast.Name(name) | ast.Constant(str(name)):
            return (name,)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _terms(left) + _terms(right)
        case ast.UnaryOp(_, operand):
            return _terms(operand)
        case ast.Call(ast.Name("min" | "max" | "abs"), operands):
            return tuple(name for operand in operands for name in _terms(operand))
    return ()


def _compile(node: ast.expr, sensors: dict[str, None], depth: int) -> Evaluate:
    if depth > _DEEPEST:
        raise ValueError(f"it is nested more than {_DEEPEST} deep")
    match node:
        case ast.Name(name) | ast.Constant(str(name)):
            sensors[name] = None
            return lambda values: values[name]
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            constant = np.array(float(number))
            return lambda _: constant
    function, operands = _operation(node)
    parts = [_compile(operand, sensors, depth + 1) for operand in operands]
    if function.nin == 1:
        return lambda values: np.asarray(function(parts[0](values)))
    return lambda values: reduce(function, (part(values) for part in parts))


def _operation(node: ast.expr) -> tuple[np.ufunc, list[ast.expr]]:
    match node:
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
            if min(len(operands), 2) == _FUNCTIONS[name].nin:
                return _FUNCTIONS[name], operands
            raise ValueError(f"{name} is given {len(operands)} values")
    raise ValueError(
        f"use numbers, sensors, + - * / ^ and {', '.join(_FUNCTIONS)}; or, by itself and on one "
        f"sensor, {', '.join(DAILY)}"
    )
