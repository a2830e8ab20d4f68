"""Functions that loop over a callback of the user's, which is inlined into a loop of the graph."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import polyfills, primitives, views
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    BOOL,
    Foreign,
    Inline,
    Operand,
    adopted,
    array_of,
    dtype_of,
    is_array,
    is_numeric,
    is_scalar,
    items_of,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import assume, assume_length, check, count, one_axis
from tracelab.library.python import scalars


def _plain_vectorizer(vectorizer: Any) -> Hashable:
    if type(vectorizer) is not np.vectorize or not callable(vectorizer.pyfunc):
        return None
    types = vectorizer.otypes
    has_one_type = types is None or (len(types) == 1 and np.dtype(types[0]).kind in "biufc")
    has_options = vectorizer.signature is not None or vectorizer.excluded or vectorizer.cache
    return (has_one_type and not has_options) or None


def in_c_order(*arrays: Any) -> bool:
    """Whether a ufunc would go through them in C order. It runs as a node of the graph."""
    return all(array.flags.c_contiguous for array in arrays)


def _column(builder: Builder, arg: Operand) -> Operand:
    """NumPy passes a number on as it is, and copies an array, which the callback may change."""
    if is_scalar(arg):
        return arg
    if not ndim_of(arg):
        return scalars.item(builder, arg)
    return primitives.cast(builder, views.flat(builder, array_of(arg)), dtype_of(arg))


@rule("numpy:vectorize.__call__")
def vectorize(builder: Builder, vectorizer: Operand, /, *args: Operand) -> Inline:
    require(type(vectorizer) is Foreign and args and all(map(is_numeric, args)))
    require(all(dtype_of(arg).char not in "gG" and dtype_of(arg).isnative for arg in args))
    adopted(vectorizer, _plain_vectorizer)
    arrays = [primitives.as_array(builder, arg) for arg in args]
    spread = [array for array in arrays if ndim_of(array)]
    require(spread and len(set(map(ndim_of, spread))) == 1)
    for array in spread:
        require(1 not in shape_of(array))
        for axis in range(ndim_of(array)):
            assume_length(builder, spread[0], axis, array, axis)
    assume(builder, operator.gt, count(builder, spread[0]), 0)
    if ndim_of(spread[0]) > 1:
        check(builder, append_call(builder, in_c_order, spread, {}, (BOOL,))[0])
    firsts = tuple(primitives.load(builder, array, *[0] * ndim_of(array)) for array in arrays)
    columns = tuple(_column(builder, arg) for arg in args)
    shape = tuple(builder.size(spread[0], axis) for axis in range(ndim_of(spread[0])))
    return Inline(polyfills.vectorized, (vectorizer, shape, firsts, columns, *args))


@rule("numpy.apply_along_axis", kind=Kind.DATA)
def apply_along_axis(
    builder: Builder, func1d: Operand, axis: Operand, arr: Operand, *args: Operand
) -> Inline:
    arr = array_of(arr)
    require(is_numeric(arr) and ndim_of(arr) == 2)
    require(all(is_scalar(arg) or type(arg) in (Value, Foreign) for arg in args))
    chosen = one_axis(builder, axis, 2)
    rows = views.transpose(builder, arr, (1 - chosen, chosen))
    assume(builder, operator.gt, builder.size(rows, 0), 0)
    return Inline(polyfills.applied_to_rows, (func1d, rows, chosen, *args))


@rule("numpy.piecewise")
def piecewise(builder: Builder, x: Operand, condlist: Operand, funclist: Operand) -> Inline:
    x = array_of(x)
    require(is_numeric(x) and ndim_of(x))
    require(type(condlist) is list and type(funclist) is list and condlist)
    condlist, funclist = items_of(condlist), items_of(funclist)
    require(len(funclist) - len(condlist) in (0, 1))
    require(all(is_array(mask) and shape_of(mask) == shape_of(x) for mask in condlist))
    masks = [primitives.cast(builder, mask, np.dtype(bool)) for mask in condlist]
    if len(funclist) > len(masks):
        covered = masks[0]
        for mask in masks[1:]:
            covered = primitives.ufunc(builder, np.logical_or, covered, mask)
        masks.append(primitives.ufunc(builder, np.logical_not, covered))
    return Inline(polyfills.in_pieces, (x, masks, funclist))
