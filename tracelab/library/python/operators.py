"""Operators on numbers and arrays, and their in-place forms."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import break_kinds, primitives
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    Decline,
    DType,
    Operand,
    WillRaise,
    array_of,
    class_of,
    dtype_of,
    is_array,
    is_numeric,
    is_python_number,
    is_scalar,
    is_sequence,
    ndim_of,
    object_class,
    require,
    scalar_class,
    shape_of,
)
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import known
from tracelab.library.python.scalars import python, result_class, text

# By the name of the function in `operator`.
BINARY: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
    "matmul": np.matmul,
}
COMPARING: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY: dict[str, np.ufunc] = {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
UFUNCS = {getattr(operator, name): f for name, f in (BINARY | COMPARING | UNARY).items()}
IN_PLACE = {getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name) for name in BINARY}

# `ndarray.__pow__` swaps in these ufuncs for exponents of exactly this class and value.
# The exponents for which some release has a shortcut, by the kind of their dtype.
_SHORTCUTS = {"u": (0, 1, 2), "i": (-1, 0, 1, 2), "f": (-1, 0, 0.5, 1, 2)}
_POWERS: dict[tuple[type, Operand], np.ufunc] = {
    (int, 2): np.square,
    (int, -1): np.reciprocal,
    (float, 0.5): np.sqrt,
}


def apply(builder: Builder, function: Callable[..., Any], *operands: Operand) -> Operand:
    """An `operator` function that is not in place."""
    if all(map(is_scalar, operands)):
        return _on_scalars(builder, function, operands)
    if str in map(class_of, operands) and not any(map(is_array, operands)):
        require(function is operator.mod and class_of(operands[0]) is str)
        return text(builder, function, *operands)
    # Python may repeat a sequence, where NumPy would make an array of it.
    is_pythons = function is operator.mul or not any(
        issubclass(class_of(x), np.generic) for x in operands
    )
    if is_pythons and any(map(is_sequence, operands)) and not any(map(is_array, operands)):
        result = "a sequence that depends on a number"
        raise Unsupported(break_kinds.UNREPRESENTABLE_RESULT, name=function.__name__, result=result)
    if function is operator.matmul:
        return primitives.matmul(builder, *operands)
    if function is operator.pow and is_array(operands[0]):
        return _array_power(builder, array_of(operands[0]), operands[1])
    return primitives.ufunc(builder, UFUNCS[function], *operands, written=function)


def _on_scalars(
    builder: Builder, function: Callable[..., Any], operands: Sequence[Operand]
) -> Operand:
    if all(map(is_python_number, operands)):
        return python(builder, function, *operands)
    classes = tuple(map(class_of, operands))
    if classes == (complex, np.float64) and not issubclass(
        result_class(function, classes), np.generic
    ):
        # `np.float64` is a `float`, so a Python complex on the left takes it as one.
        return python(builder, function, operands[0], python(builder, float, operands[1]))
    if function is operator.matmul:
        raise WillRaise
    return primitives.ufunc(builder, UFUNCS[function], *operands, written=function)


def _array_power(builder: Builder, base: Value, exponent: Operand) -> Operand:
    """`**` has shortcuts, whose dtypes differ from those of `np.power`, and between releases."""
    code, dtype = dtype_of(base).char, None
    if code == "?" and class_of(exponent) is int:
        exponent = known(builder, exponent)
    if type(exponent) is not Value:
        if is_scalar(exponent) and (dtype := _dtype_of_shortcut(code, exponent)):
            exponent = 2 if exponent == 2 else float(exponent)  # type: ignore[arg-type]
    elif is_numeric(exponent) and not ndim_of(exponent):
        cls: Any = scalar_class(exponent)
        for special in _SHORTCUTS.get(dtype_of(exponent).kind, ()):
            if _dtype_of_shortcut(code, cls(special)):
                primitives.check_all(builder, apply(builder, operator.ne, exponent, special))
    kind = (dtype_of(base) if dtype is None else dtype).kind
    shortcut = _POWERS.get((type(exponent), exponent)) if is_scalar(exponent) else None
    if shortcut is not None and kind in ("iufc" if shortcut is np.square else "fc"):
        return primitives.ufunc(builder, shortcut, base, dtype=dtype)
    return primitives.ufunc(builder, np.power, base, exponent, written=operator.pow)


def _dtype_of_shortcut(code: str, exponent: Any) -> DType | None:
    """That of `array ** exponent` in this release of NumPy, if `np.power` gives another."""
    if exponent in _SHORTCUTS["f"]:
        array = np.empty(0, code)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            dtype: DType = (array**exponent).dtype
            return dtype if dtype != np.power(array, exponent).dtype else None
    return None


def write_result(builder: Builder, out: Operand, result: Operand, mask: Operand = True) -> Value:
    """Store what a ufunc computed in its `out` array."""
    out = array_of(out)
    require(is_numeric(out))
    dtype = dtype_of(out)
    if not np.can_cast(dtype_of(result), dtype, "same_kind") or ndim_of(result) > ndim_of(out):
        raise WillRaise
    for have, room in zip(shape_of(result)[::-1], shape_of(out)[::-1], strict=False):
        if type(have) is int and type(room) is int and have not in (1, room):
            raise WillRaise
    result = primitives.as_dtype(builder, result, dtype.newbyteorder("="))
    if mask is not True:
        result = primitives.where(builder, mask, result, out)
    primitives.store(builder, out, (), result)
    return out


def _register_operator(function: Callable[..., Any]) -> None:
    @rule(f"operator.{function.__name__}")
    def operation(builder: Builder, *operands: Operand) -> Operand:
        if len(operands) != UFUNCS[function].nin:
            raise WillRaise
        return apply(builder, function, *operands)


def _register_in_place(function: Callable[..., Any], plain: Callable[..., Any]) -> None:
    @rule(f"operator.{function.__name__}", kind=Kind.EFFECT)
    def in_place(builder: Builder, target: Operand, other: Operand, /) -> Operand:
        if not is_array(target):
            if is_sequence(target) or object_class(target) or not is_numeric(other):
                return _rebinding(builder, plain, target, other)
            return apply(builder, plain, target, other)
        if plain is not operator.matmul and is_numeric(target):
            try:
                return write_result(builder, target, apply(builder, plain, target, other))
            except Decline:
                pass
        emit_call(builder, function.__name__, function, (target, other), {}, Kind.EFFECT)
        return target


def _rebinding(builder: Builder, plain: Callable[..., Any], target: Operand, other: Any) -> Operand:
    """An augmented assignment to something that is not an array."""
    if type(target) is list:
        raise Unsupported(break_kinds.ARRAY_TO_PYTHON, name="list +=")
    return emit_call(builder, plain.__name__, plain, (target, other), {})


for _function in UFUNCS:
    _register_operator(_function)
for _function, _plain in IN_PLACE.items():
    _register_in_place(_function, _plain)


@rule("builtins.abs")
def absolute(builder: Builder, x: Operand, /) -> Operand:
    return apply(builder, operator.abs, x)


@rule("builtins.pow")
def power(builder: Builder, base: Operand, exp: Operand) -> Operand:
    return apply(builder, operator.pow, base, exp)


@rule("builtins.divmod")
def quotient_and_remainder(builder: Builder, a: Operand, b: Operand, /) -> Operand:
    require(is_numeric(a) and is_numeric(b))
    return apply(builder, operator.floordiv, a, b), apply(builder, operator.mod, a, b)


@rule("operator.contains")
def contains(builder: Builder, array: Operand, item: Operand, /) -> Operand:
    array = array_of(array)
    require(ndim_of(array))
    found = primitives.reduce(builder, "any", primitives.ufunc(builder, np.equal, array, item))
    return python(builder, bool, found)
