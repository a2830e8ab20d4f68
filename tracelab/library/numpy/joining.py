"""Functions that copy arrays into a larger one: joins, rolls, repeats and padding."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.operands import (
    Operand,
    array_of,
    class_of,
    dtype_of,
    is_integer,
    is_scalar,
    is_sequence,
    is_static,
    items_of,
    leaves,
    ndim_of,
    one_of,
    require,
    shape_of,
)
from tracelab.library.core.primitives import as_numeric_array
from tracelab.library.core.quiet import fold
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import (
    Length,
    as_length,
    as_lengths,
    assume,
    known_int,
    lengths_of,
    minus,
    one_axis,
    plus,
    some_axes,
    times,
)
from tracelab.library.core.views import ALL, along, view
from tracelab.library.numpy.rearranging import at_least
from tracelab.library.python.scalars import python


def _arrays(builder: Builder, arrays: Operand) -> list[Value]:
    require(isinstance(arrays, tuple | list) and arrays)
    return [as_numeric_array(builder, item) for item in items_of(arrays)]


@rule("numpy.concatenate")
def concatenate(builder: Builder, arrays: Operand, /, axis: Operand = 0) -> Value:
    if axis is None:
        # Flattening is the only case in which Python numbers are allowed, and they stay weak.
        require(is_sequence(arrays) and not any(map(is_scalar, arrays)))
        parts, axis = [views.flat(builder, part) for part in _arrays(builder, arrays)], 0
    else:
        parts = _arrays(builder, arrays)
    return primitives.concatenate(builder, parts, one_axis(builder, axis, ndim_of(parts[0])))


@rule("numpy.append")
def append(builder: Builder, arr: Operand, values: Operand, axis: Operand = None) -> Value:
    return concatenate(builder, _arrays(builder, (arr, values)), axis)


@rule("numpy.stack")
def stack(builder: Builder, arrays: Operand, axis: Operand = 0) -> Value:
    parts = _arrays(builder, arrays)
    require(len(set(map(ndim_of, parts))) == 1)
    new = one_axis(builder, axis, ndim_of(parts[0]) + 1)
    return primitives.concatenate(
        builder, [view(builder, p, *along(new, None)) for p in parts], new
    )


@rule("numpy.hstack")
def hstack(builder: Builder, tup: Operand) -> Value:
    parts = [at_least(builder, part, 1) for part in _arrays(builder, tup)]
    return primitives.concatenate(builder, parts, 0 if ndim_of(parts[0]) == 1 else 1)


@rule("numpy.vstack")
def vstack(builder: Builder, tup: Operand) -> Value:
    return concatenate(builder, [at_least(builder, part, 2) for part in _arrays(builder, tup)], 0)


@rule("numpy.dstack")
def dstack(builder: Builder, tup: Operand) -> Value:
    return concatenate(builder, [at_least(builder, part, 3) for part in _arrays(builder, tup)], 2)


@rule("numpy.column_stack")
def column_stack(builder: Builder, tup: Operand) -> Value:
    parts = [at_least(builder, part, 1) for part in _arrays(builder, tup)]
    columns = [view(builder, part, ALL, None) if ndim_of(part) == 1 else part for part in parts]
    return primitives.concatenate(builder, columns, 1)


@rule("numpy.roll")
def roll(builder: Builder, a: Operand, shift: Operand, axis: Operand = None) -> Value:
    array = as_numeric_array(builder, a)
    require(dtype_of(array).isnative and ndim_of(array))
    if axis is None and ndim_of(array) > 1:
        rolled = roll(builder, views.flat(builder, array), shift)
        return views.reshape(builder, rolled, lengths_of(builder, array))
    axes = some_axes(builder, tuple(axis) if is_sequence(axis) else axis, ndim_of(array))
    shifts = as_lengths(builder, shift)
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    require(axes and len(shifts) == len(axes))
    for chosen, amount in zip(axes, shifts, strict=True):
        array = _roll_axis(builder, array, chosen, amount)
    return array


def _roll_axis(builder: Builder, array: Value, axis: int, shift: Length) -> Value:
    length = builder.size(array, axis)
    # Two slices of length one would not show the join in which order the axes lie in memory.
    assume(builder, operator.gt, length, 0 if ndim_of(array) == 1 else 2)
    if type(shift) is int and abs(shift) == 1:
        cut: Length = -shift
    else:
        cut = minus(
            builder, length, as_length(builder, python(builder, operator.mod, shift, length))
        )
    halves = [view(builder, array, *along(axis, s)) for s in (slice(cut, None), slice(cut))]
    rolled = primitives.concatenate(builder, halves, axis)
    rolled.type = array.type  # The halves add up, whatever their lengths are.
    return rolled


@rule("numpy.repeat", "ndarray.repeat", kind=Kind.DATA)
def repeat(builder: Builder, a: Operand, repeats: Operand, axis: Operand = None) -> Value:
    require(is_integer(repeats))
    array, number = as_numeric_array(builder, a), as_length(builder, repeats)
    if axis is None:
        array, axis = views.flat(builder, array), 0
    chosen = one_axis(builder, axis, ndim_of(array))
    assume(builder, operator.ge, number, 0)
    lengths = lengths_of(builder, array)
    before, length, after = lengths[:chosen], lengths[chosen], lengths[chosen + 1 :]
    total = times(builder, length, number)
    result = primitives.full(builder, (*before, total, *after), dtype_of(array))
    copies = views.reshape(builder, result, (*before, length, number, *after))
    primitives.store(builder, copies, (), view(builder, array, *along(chosen + 1, None)))
    return result


@rule("numpy.pad")
def pad(
    builder: Builder,
    array: Operand,
    pad_width: Operand,
    mode: Operand = "constant",
    **options: Operand,
) -> Value:
    source = as_numeric_array(builder, array)
    require(ndim_of(source) and dtype_of(source).isnative)
    widths = _widths(builder, pad_width, ndim_of(source))
    lengths = lengths_of(builder, source)
    mode = one_of(mode, ("constant", *_MARGINS))
    require(options.keys() <= {"constant_values"})
    if mode == "constant":
        fill = _padding_value(options["constant_values"], source) if options else 0
    else:
        fill = None
        require(not options and is_static(widths))
        for length, pair in zip(lengths, widths, strict=True):
            # Wider margins repeat the pattern.
            assume(builder, operator.gt, length, 0 if mode == "edge" else max(pair))  # type: ignore[type-var]
    ends = [plus(builder, n, before) for n, (before, _) in zip(lengths, widths, strict=True)]
    shape = [plus(builder, end, after) for end, (_, after) in zip(ends, widths, strict=True)]
    like = source if len(shape) > 1 else None
    padded = primitives.full(builder, shape, dtype_of(source), fill, like, "A" if like else "C")
    inner = [slice(before, end) for (before, _), end in zip(widths, ends, strict=True)]
    primitives.store(builder, padded, inner, source)
    for axis, pair in enumerate(widths if fill is None else ()):
        for target, origin in _MARGINS[mode](*pair):
            if target.start != 0 and target.stop != 0:
                rest = inner[axis + 1 :]
                margin = view(builder, padded, *along(axis, origin), *rest)
                primitives.store(builder, padded, (*along(axis, target), *rest), margin)
    return padded


def _mirrored(before: int, after: int, skip: int) -> Sequence[tuple[slice, slice]]:
    start = slice(2 * before - 1 + skip, before - 1 + skip, -1)
    end = slice(-after - 1 - skip, -2 * after - 1 - skip, -1)
    return (slice(before), start), (slice(-after, None), end)


# For margins of these widths: where each one lies, and where its elements come from.
_MARGINS: dict[str, Callable[..., Sequence[tuple[slice, slice]]]] = {
    "edge": lambda before, after: (
        (slice(before), slice(before, before + 1)),
        (slice(-after, None), slice(-after - 1, -after)),
    ),
    "wrap": lambda before, after: (
        (slice(before), slice(-after - before, -after or None)),
        (slice(-after, None), slice(before, before + after)),
    ),
    "reflect": lambda before, after: _mirrored(before, after, 1),
    "symmetric": lambda before, after: _mirrored(before, after, 0),
}


def _widths(builder: Builder, pad_width: Operand, ndim: int) -> list[tuple[Length, Length]]:
    nested = is_sequence(pad_width) and all(map(is_sequence, pad_width))
    pairs = [as_lengths(builder, pair) for pair in (items_of(pad_width) if nested else [pad_width])]
    require(len(pairs) in (1, ndim) and all(len(pair) in (1, 2) for pair in pairs))
    require(len(set(map(len, pairs))) == 1)
    require(all(type(width) is range or dtype_of(width).kind == "i" for width in leaves(pad_width)))
    for width in dict.fromkeys(width for pair in pairs for width in pair):
        assume(builder, operator.ge, width, 0)
    return [(pair[0], pair[-1]) for pair in pairs] * (ndim // len(pairs))


def _padding_value(constant: Operand, source: Value) -> Operand:
    require(is_scalar(constant))
    if is_static(constant):
        return fold(dtype_of(source).type, constant)
    require(dtype_of(source).kind == "f" and class_of(constant) is float)
    return constant


@rule("numpy.diff")
def diff(
    builder: Builder, a: Operand, n: Operand = 1, axis: Operand = -1, **margins: Operand
) -> Value:
    array = as_numeric_array(builder, a)
    if margins:
        require(ndim_of(array) == 1 and margins.keys() <= {"prepend", "append"})
        parts = {**margins, "a": array}
        array = hstack(builder, [parts[key] for key in ("prepend", "a", "append") if key in parts])
    require(type(n) is int and 0 < n <= 8)
    chosen = one_axis(builder, axis, ndim_of(array))
    difference = np.not_equal if dtype_of(array).kind == "b" else np.subtract
    for _ in range(known_int(builder, n)):
        array = primitives.ufunc(builder, difference, *neighbours(builder, array, chosen))
    return array


def neighbours(builder: Builder, array: Value, axis: int) -> tuple[Value, Value]:
    """All but the first and all but the last element along an axis."""
    array = array_of(array)
    require(shape_of(array))
    later = view(builder, array, *along(axis, slice(1, None)))
    earlier = view(builder, array, *along(axis, slice(-1)))
    earlier.type = later.type
    return later, earlier
