"""Operations on numbers, and the same on every element of arrays."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.backend import elements
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import at_most, fits, floor_divide, guess, highest, lowest
from tracelab.backend.loops.expr import (
    FALSE,
    INT,
    INT_MAX,
    INT_MIN,
    TRUE,
    Expr,
    Kind,
    dot,
    negate,
    primitive,
    product,
    select,
)
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers, with_element
from tracelab.backend.lower.operations import fails, operation
from tracelab.backend.lower.orders import broadcast_order, named_order
from tracelab.backend.lower.powers import with_shortcuts
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Node, Op
from tracelab.graph.types import ScalarType

# Integer arithmetic that stays a polynomial, so that it can be reasoned about as an index.
_POLYNOMIAL: dict[Any, Callable[..., Expr]] = {
    operator.add: operator.add,
    operator.iadd: operator.add,
    operator.sub: operator.sub,
    operator.isub: operator.sub,
    operator.mul: operator.mul,
    operator.imul: operator.mul,
    operator.neg: operator.neg,
    operator.index: lambda value: value,
    int: lambda value: value,
}
_MOST_TERMS = 8
# What costs this much divides or takes a root or a logarithm, and so may raise a flag.
_DELICATE = 3.0


@lowers(Op.PYTHON)
def python(lowering: Lowering, node: Node) -> Expr:
    args = [lowering.scalar(arg) for arg in node.args]
    function, type = node.attrs["function"], element_type(node.results[0])
    result = operation(node.op, node.attrs, args, type, scalar=True)
    facts: dict[str, Any] = {}
    if type == INT and all(arg.type == INT for arg in args):
        if (exact := _exact(function, args)) is not None:
            if fits(exact):
                return exact
            if function not in (operator.mul, operator.imul):
                lowering.guard(negate(fails(result)))
                return exact
        facts = _range(function, args, exact)
    lowering.guard(negate(fails(result)))
    return lowering.let(result, node.results[0].name, **facts)


def _exact(function: Any, args: Sequence[Expr]) -> Expr | None:
    if function in (operator.floordiv, operator.ifloordiv) and (args[1].value or 0) > 0:
        return floor_divide(*args)
    if function in _POLYNOMIAL and sum(len(arg.args) for arg in args) < _MOST_TERMS:
        return _POLYNOMIAL[function](*args)
    return None


def _range(function: Any, args: Sequence[Expr], exact: Expr | None) -> dict[str, Any]:
    if exact is not None:
        low, high = max(lowest(exact), INT_MIN), min(highest(exact), INT_MAX)
        return {"low": low, "high": high, "hint": guess(exact)}
    if function in (operator.mod, operator.imod) and lowest(args[1]) >= 0:
        return {"low": 0, "high": args[1] - 1}
    if function in (operator.and_, operator.iand) and lowest(args[1]) >= 0:
        return {"low": 0, "high": args[1]}
    return {}


@lowers(Op.UFUNC, Op.WHERE)
def elementwise(lowering: Lowering, node: Node) -> Array | Expr:
    (value,) = node.results
    type = element_type(value)
    operands = [lowering.operand(arg) for arg in node.args]
    if not is_array(value) and not any(map(is_array, node.args)):
        args = [operand.element for operand in operands]
        result = operation(node.op, node.attrs, args, type, scalar=True)
        lowering.guard(negate(fails(result)))
        return lowering.let(with_shortcuts(node, operands, result), value.name)
    masked = _common_mask(operands)
    wasted = _price(node) + sum(each.wasted for each in dict.fromkeys(operands))
    if masked is None or not _is_affordable(wasted, masked):
        masked = None
        operands = [lowering.plain(operand) for operand in operands]
    shape = lowering.broadcast([operand.shape for operand in operands])
    args = _narrowed(lowering, node, [operand.element for operand in operands])
    element = operation(node.op, node.attrs, args, type)
    if masked is None or masked.mask is None:
        lowering.forbid(fails(element), shape)
        element = with_shortcuts(node, operands, element)
        return arrays.computed(shape, element, broadcast_order(lowering, operands, shape))
    if element.detail.cost >= _DELICATE:
        args = [_harmless(arg, masked.mask) for arg in args]
        element = operation(node.op, node.attrs, args, type)
    lowering.forbid(select(masked.mask, fails(element), FALSE), shape)
    element = with_shortcuts(node, operands, element)
    return dataclasses.replace(masked, shape=shape, element=element, wasted=wasted)


def _is_affordable(wasted: float, masked: Array) -> bool:
    in_all = wasted * highest(product(masked.shape))
    return wasted < thresholds.masked_work or in_all <= thresholds.masked_total


def _price(node: Node) -> float:
    type = element_type(node.results[0])
    if node.attrs.get("ufunc") is np.power and type.dtype.kind == "f":
        return elements.cost_of_power(node.args[1], type)
    return elements.cost(node.op, node.attrs, type)


def _common_mask(operands: Sequence[Array]) -> Array | None:
    """A masked operand, if all operands select alike or do not reach the selected axis."""
    masked = next((operand for operand in operands if operand.mask is not None), None)
    if masked is None or not all(is_aligned(operand, masked) for operand in operands):
        return None
    # What is selected gets C order. Along its axes of length one, other operands may decide.
    compacted = [
        each if each.mask is None else arrays.computed(each.shape[each.lead - 1 :], each.element)
        for each in operands
    ]
    order = arrays.common_order(compacted, masked.ndim)
    return masked if order == sorted(order) else None


def is_aligned(operand: Array, masked: Array) -> bool:
    """Whether `operand` can be combined with `masked` without compacting either."""
    if operand.mask is None:
        return operand.ndim < masked.ndim
    return (
        operand.mask is masked.mask
        and operand.ndim == masked.ndim
        and operand.shape[: operand.lead] == masked.shape[: masked.lead]
    )


def _harmless(arg: Expr, mask: Expr) -> Expr:
    """Elements that are not selected are computed too, and must not raise a flag."""
    if arg.type.dtype.kind != "f" or not arg.volatile or mask is TRUE:
        return arg
    return primitive("one_unless", arg.type, mask, arg)


def _narrowed(lowering: Lowering, node: Node, args: list[Expr]) -> list[Expr]:
    """Check once, not for each element, that Python ints fit the loop's dtype.

    NumPy does so even if there are no elements.
    """
    if node.op is not Op.UFUNC or node.attrs["loop"][-1].kind == "b":
        return args
    if node.attrs["ufunc"].nin > 2:
        _check_bounds(lowering, node.attrs["loop"][0], *args[1:])
        return args
    return [
        lowering.checked(arg, ScalarType(dtype.type)) if _may_not_fit(arg, dtype) else arg
        for arg, dtype in zip(args, node.attrs["loop"], strict=False)
    ]


def _may_not_fit(arg: Expr, dtype: np.dtype[Any]) -> bool:
    if arg.type != INT or dtype.kind not in "iu":
        return False
    limits = np.iinfo(dtype)
    return arg.kind is not Kind.CONST or not limits.min <= arg.value <= limits.max


def _check_bounds(lowering: Lowering, dtype: np.dtype[Any], low: Expr, high: Expr) -> None:
    """`clip` raises for a Python int beyond the far end of the dtype, even with no elements."""
    if dtype.kind in "iu" and low.type == INT:
        lowering.guard(at_most(low, min(np.iinfo(dtype).max, INT_MAX)))
    if dtype.kind in "iu" and high.type == INT:
        lowering.guard(at_most(np.iinfo(dtype).min, high))


@lowers(Op.CAST)
def cast(lowering: Lowering, node: Node) -> Array | Expr:
    (source,), (value,) = node.args, node.results
    type = element_type(value)
    if not is_array(source):
        result = operation(Op.CAST, {}, [lowering.scalar(source)], type, scalar=True)
        lowering.guard(negate(fails(result)))
        result = lowering.let(result, value.name)
        return arrays.scalar(result) if is_array(value) else result
    array = lowering.operand(source)
    order = node.attrs.get("order", "K")
    if array.mask is not None and (order != "F" or array.ndim == 1):
        return with_element(array, lowering.cast(array, type))
    array = lowering.plain(array)
    element = lowering.cast(array, type)
    return arrays.computed(array.shape, element, named_order(lowering, order, array))


def part(lowering: Lowering, node: Node) -> Array:
    """`.real` and `.imag`."""
    array = lowering.operand(node.args[0])
    name = "real" if node.call.function is np.real else "imag"
    element = primitive(name, element_type(node.results[0]), array.element)
    if array.mask is not None:
        return with_element(array, element)
    where = dot(arrays.axes(array.shape), arrays.strides_of(array)) * 2
    return Array(array.shape, element, array.steps, offset=where)
