"""Objects that compiled code keeps in registers, and how each is made once it is needed."""

from __future__ import annotations

import enum
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from tracelab.cpython import layouts as at
from tracelab.objects.model.activations import Generator

# A cursor that has ended stays so, even if its list grows.
SPENT = 1 << 62


class Kind(enum.Enum):
    """The comments give an object's fields, and after a semicolon what the compiler knows."""

    TUPLE = "tuple"  # items
    CELL = "cell"  # content
    INSTANCE = "instance"  # attributes; class, names
    FUNCTION = "function"  # parts; code, globals, names of the parts
    METHOD = "method"  # function, self
    SUPER = "super"  # class, self
    SLICE = "slice"  # start, stop, step
    RANGE = "range"  # start, stop, step
    CHARACTER = "str"  # code point
    COUNTER = "range iterator"  # next, stop, step
    CURSOR = "iterator"  # sequence, index; its class, step
    UNROLLED = "tuple iterator"  # items; index
    ENUMERATE = "enumerate"  # iterator, count
    ZIP = "zip"  # iterators
    GENERATOR = "generator"  # slots and stack; origin, profile, index

    __hash__ = object.__hash__


CLASSES: dict[Kind, type] = {
    Kind.TUPLE: tuple,
    Kind.CELL: CellType,
    Kind.FUNCTION: FunctionType,
    Kind.METHOD: MethodType,
    Kind.SUPER: super,
    Kind.SLICE: slice,
    Kind.RANGE: range,
    Kind.CHARACTER: str,
    Kind.GENERATOR: Generator,
}


def _function(info: tuple[CodeType, dict[str, Any], tuple[str, ...]], *parts: Any) -> FunctionType:
    code, globals, names = info
    named = dict(zip(names, parts, strict=True))
    closure = named.pop("__closure__", None) or tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, globals, None, None, closure or None)
    for name, part in named.items():
        if name == "__annotations__":
            part = dict(zip(part[::2], part[1::2], strict=True))
        setattr(function, name, part)
    return function


def _method(_: None, function: Any, owner: Any) -> Any:
    if type(function) is FunctionType:
        return MethodType(function, owner)
    return function.__get__(owner, type(owner))


def _cursor(info: tuple[type, int], sequence: Any, index: int) -> Any:
    is_spent = index == SPENT or index < 0
    sequence = sequence[:0] if is_spent else sequence
    iterator: Any = iter(sequence) if info[1] > 0 else reversed(sequence)
    if is_spent:
        next(iterator, None)
    elif type(sequence) is list:
        at.set_list_iterator(iterator, index)
    else:
        iterator.__setstate__(index)
    return iterator


# Cells, instances and generators can be in cycles, so they are made first and filled later.
BUILDERS: dict[Kind, Any] = {
    Kind.TUPLE: lambda _, *items: items,
    Kind.FUNCTION: _function,
    Kind.METHOD: _method,
    Kind.SUPER: lambda _, cls, owner: super(cls, owner),
    Kind.SLICE: lambda _, start, stop, step: slice(start, stop, step),
    Kind.RANGE: lambda _, start, stop, step: range(start, stop, step),
    Kind.CHARACTER: lambda _, code: chr(code),
    Kind.COUNTER: lambda _, start, stop, step: iter(range(start, stop, step)),
    Kind.CURSOR: _cursor,
    Kind.UNROLLED: lambda index, *items: _cursor((tuple, 1), items, index),
    Kind.ENUMERATE: lambda _, items, count: enumerate(items, count),
    Kind.ZIP: lambda _, *iterators: zip(*iterators),  # noqa: B905
}
