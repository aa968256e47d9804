"""Requests as flat text, the way that command lines and query strings carry them."""

from collections.abc import Iterator
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel


class Shape(Enum):
    """How a field is typed as text."""

    FLAG = auto()
    WORD = auto()
    FILE = auto()  # bytes, which a command line takes from a file
    TUPLE = auto()  # a fixed count of words, with commas between
    TABLE = auto()  # a model, as a TOML inline table
    PAIRS = auto()  # a mapping, as repeated KEY=VALUE


def alternatives(annotation: Any) -> Iterator[Any]:
    """Yield the types that an annotation allows, apart from None."""
    origin = get_origin(annotation)
    if origin in (Union, UnionType, Annotated):
        for argument in get_args(annotation)[: 1 if origin is Annotated else None]:
            yield from alternatives(argument)
    elif annotation is not NoneType:
        yield annotation


def shape_of(annotation: Any) -> tuple[Shape, bool]:
    """Return a field's shape, and whether it may be given more than once."""
    kind = next(alternatives(annotation))
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is list or (origin is tuple and arguments[-1] is ...):
        return shape_of(arguments[0])[0], True
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return Shape.TABLE, False
    shapes = {bool: Shape.FLAG, bytes: Shape.FILE, tuple: Shape.TUPLE, dict: Shape.PAIRS}
    shape = shapes.get(origin or kind, Shape.WORD)
    return shape, shape is Shape.PAIRS
