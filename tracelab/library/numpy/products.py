"""Inner, outer and tensor products, and `einsum`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    Operand,
    Shape,
    array_of,
    dtype_of,
    is_array,
    is_integer,
    is_numeric,
    is_sequence,
    items_of,
    ndim_of,
    promote,
    require,
    shape_of,
)
from tracelab.library.core.primitives import as_numeric_array, matmul, ufunc
from tracelab.library.core.registry import rule
from tracelab.library.core.shapes import (
    assume,
    assume_length,
    broadcast,
    count,
    known_int,
    lengths_of,
    one_axis,
    some_axes,
    static_size,
)
from tracelab.library.core.views import ALL, flat, view

# A contraction with at most this many products is a fused loop; a larger one goes to BLAS.
_SMALL_CONTRACTION = 1 << 14


@rule("numpy.dot", "ndarray.dot")
def dot(builder: Builder, a: Operand, b: Operand, /) -> Value:
    a, b = as_numeric_array(builder, a), as_numeric_array(builder, b)
    require(1 <= ndim_of(a) <= 2 and 1 <= ndim_of(b) <= 2)
    return matmul(builder, a, b)


@rule("numpy.linalg.matmul")
def matrix_product(builder: Builder, x1: Operand, x2: Operand, /) -> Value:
    return matmul(builder, x1, x2)


def _conjugated(builder: Builder, array: Value) -> Value:
    return ufunc(builder, np.conjugate, array) if dtype_of(array).kind == "c" else array


@rule("numpy.vdot")
def vdot(builder: Builder, a: Operand, b: Operand, /) -> Value:
    a, b = (flat(builder, as_numeric_array(builder, item)) for item in (a, b))
    with primitives.ignoring(builder):
        return matmul(builder, _conjugated(builder, a), b)


@rule("numpy.inner")
def inner(builder: Builder, a: Operand, b: Operand, /) -> Value:
    b = as_numeric_array(builder, b)
    return dot(builder, a, views.transpose(builder, b, (1, 0)) if ndim_of(b) == 2 else b)


def ufunc_outer(builder: Builder, function: np.ufunc, a: Operand, b: Operand, /) -> Operand:
    a, b = as_numeric_array(builder, a), as_numeric_array(builder, b)
    return ufunc(builder, function, view(builder, a, *[ALL] * ndim_of(a), *[None] * ndim_of(b)), b)


@rule("numpy.outer")
def outer(builder: Builder, a: Operand, b: Operand) -> Operand:
    vectors = [flat(builder, as_numeric_array(builder, item)) for item in (a, b)]
    return ufunc_outer(builder, np.multiply, *vectors)


@rule("numpy.cross")
def cross(builder: Builder, a: Operand, b: Operand) -> Value:
    arrays = [as_numeric_array(builder, item) for item in (a, b)]
    dtype = promote(*arrays)
    require(all(map(ndim_of, arrays)) and dtype.kind != "b")
    for array in arrays:
        assume(builder, operator.eq, builder.size(array, -1), 3)
    u, v = ([_component(builder, array, i) for i in range(3)] for array in arrays)

    def minor(i: int, j: int) -> Operand:
        terms = ufunc(builder, np.multiply, u[i], v[j]), ufunc(builder, np.multiply, u[j], v[i])
        return ufunc(builder, np.subtract, *terms)

    components = [minor(1, 2), minor(2, 0), minor(0, 1)]
    if not is_array(components[0]):
        return primitives.as_array(builder, components, dtype)
    result = primitives.full(builder, (*lengths_of(builder, components[0]), 3), dtype)
    for i, component in enumerate(components):
        primitives.store(builder, result, views.along(ndim_of(component), i), component)
    return result


def _component(builder: Builder, array: Value, i: int) -> Value:
    if ndim_of(array) == 1:
        return primitives.load(builder, array, i)
    return view(builder, array, *views.along(ndim_of(array) - 1, i))


@rule("numpy.tensordot")
def tensordot(builder: Builder, a: Operand, b: Operand, axes: Operand = 2) -> Value:
    a, b = as_numeric_array(builder, a), as_numeric_array(builder, b)
    if is_integer(axes):
        number = known_int(builder, axes)
        require(abs(number) <= ndim_of(a))
        axes = (range(-number, 0), range(number))
    axes = items_of(axes)
    require(len(axes) == 2)
    summed_a, summed_b = (
        some_axes(builder, tuple(part) if is_sequence(part) else (part,), ndim_of(array))
        for array, part in zip((a, b), axes, strict=True)
    )
    require(len(summed_a) == len(summed_b))
    for i, j in zip(summed_a, summed_b, strict=True):
        assume_length(builder, a, i, b, j)
    free_a = [i for i in range(ndim_of(a)) if i not in summed_a]
    free_b = [i for i in range(ndim_of(b)) if i not in summed_b]
    left, right = _as_matrix(builder, a, free_a, summed_a), _as_matrix(builder, b, summed_b, free_b)
    lengths = [builder.size(a, i) for i in free_a] + [builder.size(b, i) for i in free_b]
    return views.reshape(builder, matmul(builder, left, right), lengths)


def _as_matrix(builder: Builder, a: Value, rows: Sequence[int], columns: Sequence[int]) -> Value:
    ordered = views.transpose(builder, a, (*rows, *columns))
    return views.reshape(builder, ordered, (count(builder, a, rows), count(builder, a, columns)))


@rule("numpy.linalg.vecdot")
def vecdot(builder: Builder, x1: Operand, x2: Operand, /, *, axis: Operand = -1) -> Value:
    a, b = as_numeric_array(builder, x1), as_numeric_array(builder, x2)
    require(ndim_of(a) == ndim_of(b))
    chosen = one_axis(builder, axis, ndim_of(a))
    assume_length(builder, a, chosen, b, chosen)
    product = ufunc(builder, np.multiply, _conjugated(builder, a), b)
    return primitives.reduce(builder, "sum", product, (chosen,), dtype=dtype_of(product))


@rule("numpy.einsum")
def einsum(
    builder: Builder, subscripts: Operand, /, *arrays: Operand, optimize: Operand = False
) -> Operand:
    operands = list(map(array_of, arrays))
    require(type(subscripts) is str and all(map(is_numeric, operands)))
    terms, output = _parse(str(subscripts), [ndim_of(x) for x in operands])
    summed = [label for label in dict.fromkeys("".join(terms)) if label not in output]
    dtype = promote(*operands)
    # With one operand and nothing to sum it gives a view. The path that `optimize` finds decides
    # the memory order of the result, which a vector does not have.
    require(summed or len(operands) > 1)
    require(
        dtype.char not in "?e" and (optimize is False or (optimize is True and len(output) < 2))
    )
    labels = [*output, *summed]
    require(labels)
    pairs = list(zip(operands, terms, strict=True))
    shape = broadcast(*(_spread_shape(x, term, labels) for x, term in pairs))
    size = static_size(shape)
    is_small = size is not None and size <= _SMALL_CONTRACTION
    if summed and not is_small and all(len(term) < len(labels) for term in terms):
        require(output and optimize is False and dtype.char in "fdFD")
        # Regrouping other sums would change more than their rounding, given infinities.
        require(len(terms) == 2 and all(label in term for label in summed for term in terms))
        type_ = ArrayType(dtype, shape[: len(output)])
        spelled = f"{','.join(terms)}->{output}"
        return append_call(builder, contract, (spelled, *operands), {}, (type_,), fresh=True)[0]
    with primitives.ignoring(builder):  # `einsum` reports no floating-point errors.
        factors = [
            primitives.as_dtype(builder, _spread(builder, x, term, labels), dtype)
            for x, term in pairs
        ]
        product = functools.reduce(functools.partial(ufunc, builder, np.multiply), factors)
        if not summed:
            return ufunc(builder, np.add, product, 0)  # It adds to a zero, which drops a sign.
        return primitives.reduce(
            builder, "sum", product, range(len(output), len(labels)), dtype=dtype
        )


def _parse(subscripts: str, ndims: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with a letter for each axis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    require(len(terms) == len(ndims))
    widths = [n - len(t) + 3 if "..." in t else 0 for t, n in zip(terms, ndims, strict=True)]
    spare = "".join([c for c in "ZYXWVUTSRQPON" if c not in subscripts][: max(widths, default=0)])
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    require(not spare or "..." in output)
    terms = [
        t.replace("...", spare[len(spare) - w :], 1) for t, w in zip(terms, widths, strict=True)
    ]
    output = output.replace("...", spare, 1)
    require(list(map(len, terms)) == list(ndims) and set(output) <= set("".join(terms)))
    for term in (*terms, output):
        require(len(set(term)) == len(term) and all(c.isascii() and c.isalpha() for c in term))
    return terms, output


def _spread_shape(array: Value, term: str, labels: Sequence[str]) -> Shape:
    return tuple(shape_of(array)[term.index(label)] if label in term else 1 for label in labels)


def _spread(builder: Builder, array: Value, term: str, labels: Sequence[str]) -> Value:
    """A view with one axis for each label."""
    order = [term.index(label) for label in labels if label in term]
    if order != sorted(order):
        array = views.transpose(builder, array, order)
    if len(term) == len(labels):
        return array
    return view(builder, array, *(ALL if label in term else None for label in labels))


def contract(subscripts: str, a: Any, b: Any) -> Any:
    """`np.einsum` of two operands, with large sums done by BLAS. It runs as a node of the graph."""
    if a.size * b.size < _SMALL_CONTRACTION * 64:
        return np.einsum(subscripts, a, b)
    # Corners have the strides of the operands, so they show the layout that `einsum` would give.
    layout = np.einsum(subscripts, a[(slice(2),) * a.ndim], b[(slice(2),) * b.ndim])
    with np.errstate(all="ignore"):
        values = np.einsum(subscripts, a, b, optimize=True)
    result = np.empty_like(layout, shape=values.shape)
    result[...] = values
    return result
