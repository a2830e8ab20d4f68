"""Structured arrays. A field is an array of its own, and a row is virtual: only a position."""

from __future__ import annotations

import operator

import numpy as np

from tracelab.graph.builder import Builder, Recipe
from tracelab.graph.ir import Access, Value
from tracelab.graph.types import ArrayType, ObjectType
from tracelab.library.core import primitives
from tracelab.library.core.library_calls import accessor
from tracelab.library.core.operands import (
    Decline,
    Operand,
    dtype_of,
    is_array,
    is_integer,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.shapes import in_bounds


def is_structured(operand: Operand) -> bool:
    return is_array(operand) and dtype_of(operand).names is not None


def field(builder: Builder, array: Value, key: Operand) -> Value:
    """A view of one field, by its name or its place."""
    dtype = dtype_of(array)
    names = dtype.names or ()
    name = names[key] if type(key) is int and 0 <= key < len(names) else key
    if type(name) is not str or name not in names:
        raise Decline
    type_ = ArrayType(dtype[name].base, (*shape_of(array), *dtype[name].shape))
    return accessor(builder, operator.getitem, (array, name), type_, Access.FIXED)


def row(builder: Builder, array: Value, position: Operand) -> Value:
    require(ndim_of(array) == 1 and is_integer(position))
    # Kernels cannot measure the array itself.
    fields = (field(builder, array, name) for name in dtype_of(array).names or ())
    measured = next((each for each in fields if dtype_of(each).kind in "biufc"), array)
    position = in_bounds(builder, position, builder.size(measured, 0))
    return builder.virtual(Recipe(_looked_at, operator.getitem, (array, position), np.void))


def _looked_at(builder: Builder, array: Value, position: Operand) -> Value:
    args, type_ = (array, position), ObjectType(np.void)
    return primitives.library_call(builder, operator.getitem, args, type_, removable=True)


def place(builder: Builder, record: Operand, key: Operand) -> tuple[Value, Operand] | None:
    """For a subscript of a row, which is a view: the field's array, and the position in it."""
    if (parts := _parts(builder, record)) is None:
        return None
    array, position = parts
    return field(builder, array, key), position


def copy_of_row(builder: Builder, record: Operand) -> Value:
    """The only row of a new array."""
    if (parts := _parts(builder, record)) is None:
        raise Decline
    array, position = parts
    args, type_ = (array, [position]), ArrayType(dtype_of(array), (1,))
    copied = primitives.library_call(builder, operator.getitem, args, type_, fresh=True)
    return row(builder, copied, 0)


def _parts(builder: Builder, record: Operand) -> tuple[Value, Operand] | None:
    recipe = builder.recipes.get(record) if type(record) is Value else None
    return recipe.parts if recipe is not None and recipe.emit is _looked_at else None
