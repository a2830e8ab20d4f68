"""Python's own numbers: operators, `math` and the numeric builtins, with CPython's types."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ScalarType, is_number
from tracelab.library.core import primitives
from tracelab.library.core.library_calls import append_call, check_arguments
from tracelab.library.core.operands import (
    TEXT,
    Decline,
    Numeric,
    Operand,
    WillRaise,
    array_of,
    class_of,
    dtype_of,
    has_dtype,
    is_array,
    is_integer,
    is_numeric,
    is_scalar,
    is_sequence,
    is_static,
    ndim_of,
    numeric_dtype,
    object_class,
    require,
    shape_of,
)
from tracelab.library.core.quiet import fold_number, quiet
from tracelab.library.core.registry import allow, rule
from tracelab.library.core.shapes import as_length, assume, count

_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees erf erfc exp
    exp2 expm1 fabs factorial floor fma fmod gamma gcd hypot isfinite isinf isnan isqrt lcm ldexp
    lgamma log log10 log1p log2 nextafter perm pow radians remainder sin sinh sqrt tan tanh trunc
    ulp
"""
_NUMPY_SCALARS = """
    bool int8 int16 int32 int64 longlong uint8 uint16 uint32 uint64 ulonglong float16 float32
    float64 longdouble complex64 complex128 clongdouble
"""


def python(builder: Builder, function: Callable[..., Any], *operands: Operand) -> Numeric:
    """`function(*operands)` on numbers, as CPython computes it."""
    require(all(map(is_scalar, operands)))
    if is_static(operands):
        with contextlib.suppress(Decline):
            return fold_number(function, *operands)
    cls = result_class(function, tuple(map(class_of, operands)))
    exponent = operands[-1]
    if function is operator.pow and cls is int and isinstance(exponent, int) and exponent < 0:
        cls = float
    return builder.emit(Op.PYTHON, operands, ScalarType(cls), function=function)


@functools.cache
def result_class(function: Callable[..., Any], classes: tuple[type, ...]) -> type:
    """The class of the result for ordinary numbers. A node checks it when it runs."""
    for number in (1, 0, 2):
        try:
            with quiet() as listener:
                result = function(*(cls(number) for cls in classes))
        except TypeError:
            raise WillRaise from None
        except (ValueError, ArithmeticError):
            continue
        # `float` of a NumPy complex and `~True` warn, which only the real call can do.
        require(is_number(result) and not listener.warned)
        return type(result)
    raise Decline


def _register_math(name: str) -> None:
    @rule(f"math.{name}")
    def math_function(builder: Builder, *operands: Operand) -> Operand:
        numbers = [primitives.scalar_if_0d(builder, item) for item in operands]
        return python(builder, getattr(math, name), *numbers)


def _register_scalar_class(name: str) -> None:
    @rule(f"numpy.{name}", folds=True)
    def scalar_class(builder: Builder, x: Operand, /) -> Operand:
        dtype = numeric_dtype(getattr(np, name))
        if is_scalar(x):
            return primitives.cast(builder, x, dtype)
        array = primitives.as_array(builder, x, dtype)
        require(dtype_of(array) != dtype or has_dtype(array, dtype))  # Otherwise it gives a view.
        return primitives.scalar_if_0d(builder, primitives.as_dtype(builder, array, dtype))


for _name in _MATH.split():
    _register_math(_name)
for _name in _NUMPY_SCALARS.split():
    _register_scalar_class(_name)


def _convert(builder: Builder, cls: type, operand: Operand) -> Operand:
    operand = primitives.scalar_if_0d(builder, operand)
    return operand if class_of(operand) is cls else python(builder, cls, operand)


@rule("builtins.int")
def to_int(builder: Builder, x: Operand, /) -> Operand:
    return _convert(builder, int, x)


@rule("builtins.float")
def to_float(builder: Builder, x: Operand, /) -> Operand:
    return _convert(builder, float, x)


@rule("builtins.complex")
def to_complex(builder: Builder, real: Operand, /, *imag: Operand) -> Operand:
    return python(builder, complex, real, *imag) if imag else _convert(builder, complex, real)


@rule("builtins.bool")
def to_bool(builder: Builder, x: Operand, /) -> Operand:
    return _convert(builder, bool, only_element(builder, x) if is_array(x) else x)


@rule("operator.truth")
def truth(builder: Builder, x: Operand, /) -> Operand:
    x = only_element(builder, x) if is_array(x) else x
    return x if class_of(x) is np.bool else to_bool(builder, x)


@rule("operator.not_")
def negation(builder: Builder, x: Operand, /) -> Operand:
    return python(builder, operator.not_, to_bool(builder, x))


def only_element(builder: Builder, array: Value) -> Value:
    if any(type(dim) is int and dim != 1 for dim in shape_of(array)):
        raise WillRaise
    assume(builder, operator.eq, count(builder, array), 1)
    return primitives.load(builder, array, *[0] * ndim_of(array))


@rule("operator.index")
def index(builder: Builder, x: Operand, /) -> Operand:
    x = primitives.scalar_if_0d(builder, x)
    if class_of(x) is bool:
        return python(builder, int, x)
    if is_numeric(x) and not is_integer(x):
        raise WillRaise
    return x if type(x) is int else as_length(builder, x)


@rule("builtins.round")
def round_number(builder: Builder, number: Operand, ndigits: Operand = None) -> Operand:
    return python(builder, round, *([number] if ndigits is None else [number, ndigits]))


@rule("builtins.len")
def length(builder: Builder, x: Operand, /) -> Operand:
    if is_sequence(x):
        return len(x)
    if not ndim_of(x):
        raise WillRaise
    return builder.size(array_of(x), 0)


@rule("ndarray.item")
def item(builder: Builder, array: Operand, *index: Operand) -> Operand:
    cls = {"b": bool, "i": int, "u": int, "f": float, "c": complex}.get(dtype_of(array).kind)
    if cls is None or dtype_of(array).char in "gG":
        raise Decline
    if index:
        require(len(index) == ndim_of(array) and all(map(is_integer, index)))
        return python(builder, cls, primitives.load(builder, array_of(array), *index))
    return python(builder, cls, only_element(builder, array) if is_array(array) else array)


def text(builder: Builder, function: Callable[..., Any], *operands: Operand) -> Value:
    """A call that gives a string. It is kept even if unused, since a bad format raises."""
    check_arguments(function.__name__, operands, {})
    return append_call(builder, function, operands, {}, (TEXT,))[0]


def _register_text(function: Callable[..., str], arities: tuple[int, ...]) -> None:
    @rule(f"builtins.{function.__name__}", native=False)
    def to_text(builder: Builder, *operands: Operand) -> Operand:
        require(len(operands) in arities)
        if function is str and object_class(operands[0]) is str:
            return operands[0]
        return text(builder, function, *operands)


_register_text(str, (1,))
_register_text(repr, (1,))
_register_text(ascii, (1,))
_register_text(format, (1, 2))
allow("builtins", "bin chr hex oct ord")
