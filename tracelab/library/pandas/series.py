"""Operators, ufuncs and methods of numeric Series, as array operations.

Each rule covers the cases in which pandas' result has a dtype that does not depend on the data,
and declines the others.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import call_definition
from tracelab.library.core.operands import (
    DType,
    Numeric,
    Operand,
    array_of,
    class_of,
    dtype_of,
    is_array,
    is_scalar,
    is_static,
    numeric_dtype,
    require,
)
from tracelab.library.core.primitives import ignoring, is_nan, reduce, ufunc
from tracelab.library.core.registry import DEFINITIONS, original
from tracelab.library.core.shapes import as_length, assume, check, known_int
from tracelab.library.numpy import elementwise, indexing, reductions
from tracelab.library.pandas import parts
from tracelab.library.pandas.columns import aligned, combined, values_of
from tracelab.library.pandas.layout import is_series, note_of
from tracelab.library.pandas.versions import is_pandas_2
from tracelab.library.python import operators
from tracelab.library.python.scalars import negation, python

R = TypeVar("R", bound=Callable[..., Operand])

METHODS: dict[str, Callable[..., Operand]] = {}

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)
_COMPARING = tuple(getattr(operator, name) for name in operators.COMPARING)
_LOGICAL = (operator.and_, operator.or_, operator.xor, operator.invert)
# pandas turns these ufuncs into its operators.
_OPERATORS = {function: written for written, function in operators.UFUNCS.items()}
_DOUBLE = np.dtype(float)


def method(*names: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        METHODS.update(dict.fromkeys(names, rule))
        return rule

    return register


def operate(builder: Builder, function: Callable[..., Any], *operands: Operand) -> Value:
    require(function in (*_ARITHMETIC, *_COMPARING, *_LOGICAL, operator.neg, operator.abs))
    arrays = aligned(builder, *operands)
    kinds = [dtype_of(item).kind for item in arrays]
    require("c" not in kinds)
    if function in _LOGICAL:
        require(all(kind == "b" for kind in kinds) and all(map(is_array, arrays)))
    elif function in _ARITHMETIC:
        require(set(kinds) != {"b"} and ("b" not in kinds or function in _ARITHMETIC[:3]))
        # Where numexpr is installed, pandas lets it promote long columns by its own rules.
        wide = all(dtype_of(item).itemsize == 8 for item in arrays)
        require(wide or "numexpr" not in sys.modules)
        arrays = [_weakened(builder, item) for item in arrays]
    elif function in _COMPARING:
        # A NumPy scalar on the left reaches pandas as an array with no axes.
        require(not issubclass(class_of(operands[0]), np.generic))
    else:
        require(kinds != ["b"])
    with ignoring(builder):
        return combined(builder, operators.apply(builder, function, *arrays), *operands)


def _weakened(builder: Builder, operand: Operand) -> Operand:
    """pandas does arithmetic with a NumPy scalar as with the Python number."""
    if not is_scalar(operand) or dtype_of(operand).kind == "b":
        return operand
    cls = float if dtype_of(operand).kind == "f" else int
    return operand if class_of(operand) is cls else python(builder, cls, operand)


def call_ufunc(builder: Builder, function: np.ufunc, *operands: Operand) -> Value:
    if function in _OPERATORS:
        require(len(operands) == function.nin)
        return operate(builder, _OPERATORS[function], *operands)
    return combined(builder, ufunc(builder, function, *aligned(builder, *operands)), *operands)


def _register_operator(function: Callable[..., Any], *names: str) -> None:
    @method(*names)
    def operation(builder: Builder, series: Value, other: Operand) -> Value:
        return operate(builder, function, series, other)


for _function in (*_ARITHMETIC, *_COMPARING):
    _register_operator(_function, _function.__name__)
_register_operator(operator.truediv, "div", "divide")
_register_operator(operator.mul, "multiply")
_register_operator(operator.sub, "subtract")


@method("abs")
def absolute(builder: Builder, series: Value) -> Value:
    return operate(builder, operator.abs, series)


@method("between")
def between(builder: Builder, series: Value, left: Operand, right: Operand) -> Value:
    above = operate(builder, operator.ge, series, left)
    return operate(builder, operator.and_, above, operate(builder, operator.le, series, right))


def _floats(builder: Builder, series: Value) -> Value:
    values = values_of(builder, series)
    require(dtype_of(values).kind == "f")
    return values


@method("isna", "isnull")
def isna(builder: Builder, series: Value) -> Value:
    return combined(builder, is_nan(builder, values_of(builder, series)), series)


@method("notna", "notnull")
def notna(builder: Builder, series: Value) -> Value:
    values = values_of(builder, series)
    return combined(builder, ufunc(builder, np.equal, values, values), series)


def _replacement(builder: Builder, dtype: DType, other: Operand) -> Operand:
    """An operand that a column is sure to hold exactly. For any other, pandas may upcast it."""
    if is_array(other) or (class_of(other) is dtype.type and dtype.kind != "b"):
        require(dtype_of(other) == dtype)
        return other
    require(is_scalar(other) and dtype.kind != "b" and dtype_of(other).kind in "iuf")
    if dtype == _DOUBLE and dtype_of(other).kind == "f" and dtype_of(other) <= dtype:
        return primitives.cast(builder, other, dtype)
    require(is_static(other) and (dtype.kind == "f" or dtype_of(other).kind != "f"))
    converted = primitives.cast(builder, other, dtype)
    require(isinstance(converted, np.generic) and (converted.item() == other or other != other))
    return converted


@method("where")
def where(builder: Builder, series: Value, cond: Operand, other: Operand = math.nan) -> Value:
    return _choose(builder, series, cond, other, keep=True)


@method("mask")
def mask(builder: Builder, series: Value, cond: Operand, other: Operand = math.nan) -> Value:
    return _choose(builder, series, cond, other, keep=False)


def _choose(builder: Builder, series: Value, cond: Operand, other: Operand, keep: bool) -> Value:
    values, condition, other = aligned(builder, series, cond, other)
    condition = array_of(condition)
    require(dtype_of(condition).kind == "b")
    other = _replacement(builder, dtype_of(values), other)
    arms = (values, other) if keep else (other, values)
    return combined(builder, primitives.where(builder, condition, *arms), series)


@method("fillna")
def fillna(builder: Builder, series: Value, value: Operand) -> Value:
    require(is_scalar(value) or is_series(value))
    values, value = aligned(builder, series, value)
    require(dtype_of(values).kind == "f")
    value = _replacement(builder, dtype_of(values), value)
    filled = primitives.where(builder, is_nan(builder, values), value, values)
    return combined(builder, filled, series)


@method("clip")
def clip(builder: Builder, series: Value, lower: Operand = None, upper: Operand = None) -> Value:
    values = result = values_of(builder, series)
    given = [(test, x) for test, x in ((np.less, lower), (np.greater, upper)) if x is not None]
    require(given and all(is_scalar(limit) for _, limit in given))
    limits = [(test, _replacement(builder, dtype_of(values), limit)) for test, limit in given]
    if len(limits) == 2:  # pandas swaps limits that are in the wrong order.
        check(builder, negation(builder, ufunc(builder, np.greater, limits[0][1], limits[1][1])))
    for test, limit in limits:
        result = primitives.where(builder, ufunc(builder, test, values, limit), limit, result)
    return combined(builder, result, series)


@method("round")
def round_decimals(builder: Builder, series: Value, decimals: Operand = 0) -> Value:
    rounded = elementwise.round_decimals(builder, _floats(builder, series), decimals)
    return combined(builder, rounded, series)


@method("astype")
def astype(builder: Builder, series: Value, dtype: Operand) -> Value:
    require(isinstance(dtype, np.dtype | type) or dtype in ("float64", "float32", "int64"))
    values, target = values_of(builder, series), numeric_dtype(dtype)
    require(target != dtype_of(values) and (target.kind == "f" or dtype_of(values).kind != "f"))
    return combined(builder, primitives.cast(builder, values, target), series)


def _shifted(builder: Builder, values: Value, periods: Operand, fill: Operand = None) -> Value:
    steps = known_int(builder, as_length(builder, periods))
    dtype = dtype_of(values)
    require(steps and dtype.kind != "b")
    length = builder.size(values, 0)
    if fill is None and dtype.kind != "f":
        assume(builder, operator.gt, length, 0)  # With no rows there is no gap to widen it for.
        dtype = _DOUBLE
    fill = math.nan if fill is None else _replacement(builder, dtype, fill)
    shifted = primitives.full(builder, (length,), dtype, fill)
    ends = (slice(abs(steps), None), slice(-abs(steps)))
    target, source = ends if steps > 0 else ends[::-1]
    primitives.store(builder, shifted, (target,), views.view(builder, values, source))
    return shifted


@method("shift")
def shift(
    builder: Builder, series: Value, periods: Operand = 1, *, fill_value: Operand = None
) -> Value:
    shifted = _shifted(builder, values_of(builder, series), periods, fill_value)
    return combined(builder, shifted, series)


@method("diff")
def diff(builder: Builder, series: Value, periods: Operand = 1) -> Value:
    values = _floats(builder, series)
    with ignoring(builder):
        change = ufunc(builder, np.subtract, values, _shifted(builder, values, periods))
    return combined(builder, change, series)


@method("pct_change")
def pct_change(builder: Builder, series: Value, periods: Operand = 1) -> Value:
    require(not is_pandas_2())  # It fills gaps first.
    values = _floats(builder, series)
    with ignoring(builder):
        ratio = ufunc(builder, np.divide, values, _shifted(builder, values, periods))
        return combined(builder, ufunc(builder, np.subtract, ratio, 1), series)


def _register_scan(name: str, function: np.ufunc, identity: float) -> None:
    @method(name)
    def scan(builder: Builder, series: Value) -> Value:
        values = values_of(builder, series)
        if dtype_of(values).kind != "f":
            return combined(builder, reductions.scan(builder, function, values, 0, None), series)
        cleaned = reductions.without_nan(builder, values, identity)
        running = reductions.scan(builder, function, cleaned, 0, None)
        result = primitives.where(builder, is_nan(builder, values), math.nan, running)
        return combined(builder, result, series)


_register_scan("cumsum", np.add, 0.0)
_register_scan("cumprod", np.multiply, 1.0)
_register_scan("cummax", np.maximum, -math.inf)
_register_scan("cummin", np.minimum, math.inf)


def _reducible(builder: Builder, series: Value) -> Value:
    require("bottleneck" not in sys.modules)  # pandas would use it, and it gives Python floats.
    return values_of(builder, series)


def _present(builder: Builder, values: Value, least: int = 0) -> Operand:
    """How many values are not NaN. With too few, pandas gives a NaN of another class."""
    number: Numeric
    if dtype_of(values).kind == "f":
        number = primitives.count_true(builder, ufunc(builder, np.equal, values, values))
    else:
        number = primitives.cast(builder, builder.size(values, 0), np.dtype(np.int64))
    if least:
        check(builder, ufunc(builder, np.greater_equal, number, least))
    return number


def _cleaned(builder: Builder, values: Value, fill: float) -> Value:
    return reductions.without_nan(builder, values, fill) if dtype_of(values).kind == "f" else values


@method("count")
def count(builder: Builder, series: Value) -> Operand:
    return _present(builder, values_of(builder, series))


@method("sum")
def total(builder: Builder, series: Value) -> Value:
    return reduce(builder, "sum", _cleaned(builder, _reducible(builder, series), 0))


@method("prod")
def product(builder: Builder, series: Value) -> Value:
    return reduce(builder, "prod", _cleaned(builder, _floats(builder, series), 1))


@method("mean")
def mean(builder: Builder, series: Value) -> Operand:
    values = _reducible(builder, series)
    dtype = dtype_of(values) if dtype_of(values).kind == "f" else _DOUBLE
    number = primitives.cast(builder, _present(builder, values, 1), dtype)
    summed = reduce(builder, "sum", _cleaned(builder, values, 0), dtype=dtype)
    return ufunc(builder, np.divide, summed, number)


def _register_extreme(kind: str, identity: float) -> None:
    @method(kind)
    def extreme(builder: Builder, series: Value) -> Value:
        values = _reducible(builder, series)
        _present(builder, values, 1)
        return reduce(builder, kind, _cleaned(builder, values, identity))


_register_extreme("min", math.inf)
_register_extreme("max", -math.inf)


def _register_test(kind: str) -> None:
    @method(kind)
    def test(builder: Builder, series: Value) -> Value:
        values = values_of(builder, series)
        require(dtype_of(values).kind == "b")
        return reduce(builder, kind, values)


_register_test("any")
_register_test("all")


def _order_statistic(builder: Builder, name: str, series: Value, *args: Operand) -> Any:
    require(builder.is_in_loop)  # Sorting a whole column gains nothing over pandas.
    values = _reducible(builder, series)
    require(dtype_of(values) == _DOUBLE or dtype_of(values) == np.int64)
    _present(builder, values, 1)
    if dtype_of(values).kind == "f":
        values = indexing.gather(builder, values, (ufunc(builder, np.equal, values, values),))
    return call_definition(builder, DEFINITIONS[name], original(name), (values, *args), {})


@method("median")
def median(builder: Builder, series: Value) -> Any:
    with ignoring(builder, "invalid"):
        return _order_statistic(builder, "numpy.median", series)


@method("quantile")
def quantile(builder: Builder, series: Value, q: Operand = 0.5) -> Any:
    require(class_of(q) is float)
    return _order_statistic(builder, "numpy.quantile", series, q)


def _register_search(kind: str, identity: float) -> None:
    @method(kind)
    def search(builder: Builder, series: Value) -> Value:
        values = _reducible(builder, series)
        place = reduce(builder, kind, _cleaned(builder, values, identity))
        found = primitives.load(builder, values, place)
        check(builder, ufunc(builder, np.equal, found, found))
        return place


_register_search("argmin", math.inf)
_register_search("argmax", -math.inf)


@method("dropna")
def dropna(builder: Builder, series: Value) -> Value:
    require(note_of(series).is_virtual)
    return parts.selected(builder, series, notna(builder, series))


@method("var")
def var(builder: Builder, series: Value, *, ddof: Operand = 1) -> Operand:
    original = _reducible(builder, series)
    require(type(ddof) is int and ddof >= 0)
    assume(builder, operator.gt, builder.size(original, 0), 0)
    number = _present(builder, original)
    # With too few values, pandas divides by NaN, which gives no warning.
    enough = ufunc(builder, np.greater, number, ddof)
    number = primitives.scalar_if_0d(builder, primitives.where(builder, enough, number, math.nan))
    values = primitives.as_dtype(builder, original, _DOUBLE)
    average = ufunc(
        builder, np.divide, reduce(builder, "sum", _cleaned(builder, values, 0)), number
    )
    squares = ufunc(builder, np.square, ufunc(builder, np.subtract, average, values))
    kept = primitives.where(builder, is_nan(builder, values), 0.0, squares)
    freedom = ufunc(builder, np.subtract, number, ddof)
    result = ufunc(builder, np.divide, reduce(builder, "sum", kept), freedom)
    is_float = dtype_of(original).kind == "f"
    return primitives.cast(builder, result, dtype_of(original)) if is_float else result


@method("std")
def std(builder: Builder, series: Value, *, ddof: Operand = 1) -> Operand:
    return ufunc(builder, np.sqrt, var(builder, series, ddof=ddof))
