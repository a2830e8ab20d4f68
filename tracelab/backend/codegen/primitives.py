"""The operations that lowering adds to those of the graph: on indices, and for reductions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.elements.terms import Term
from tracelab.backend.loops.expr import LONGEST
from tracelab.backend.machine.emitting import F64, I64, byte_offset, call, i64, symbol
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType

# Given a builder, the type of the last operand, and the operands.
Primitive = Callable[..., ir.Value]
PRIMITIVES: dict[str, Primitive] = {
    "select": lambda b, _, condition, yes, no: _by_parts(
        b, functools.partial(b.select, condition), yes, no
    ),
    "not": lambda b, _, x: b.not_(x),
    "and": lambda b, _, x, y: b.and_(x, y),
    "or": lambda b, _, x, y: b.or_(x, y),
    "<": lambda b, _, x, y: b.icmp_signed("<", x, y),
    "<=": lambda b, _, x, y: b.icmp_signed("<=", x, y),
    "==": lambda b, _, x, y: b.icmp_signed("==", x, y),
    "min": lambda b, _, x, y: call(b, "llvm.smin.i64", I64, x, y),
    "max": lambda b, _, x, y: call(b, "llvm.smax.i64", I64, x, y),
    "as_integer": lambda b, _, pointer: b.ptrtoint(pointer, I64),
    "byte_offset": lambda b, _, pointer, offset: byte_offset(b, pointer, offset),
    "global_random_state": lambda b, _, unused: symbol(b, "random.global"),
    "real": lambda b, _, z: b.extract_value(z, 0),
    "imag": lambda b, _, z: b.extract_value(z, 1),
}


def _primitive(*names: str) -> Callable[[Callable[..., ir.Value]], None]:
    """Register a function that also takes the name."""

    def register(function: Callable[..., ir.Value]) -> None:
        PRIMITIVES.update({name: functools.partial(function, name) for name in names})

    return register


def _by_parts(builder: ir.IRBuilder, function: Callable[..., ir.Value], *args: Any) -> ir.Value:
    """Apply a function of real numbers to both parts of complex ones, which never vectorise."""
    if not isinstance(args[0].type, ir.LiteralStructType):
        return function(*args)
    result = ir.Constant(args[0].type, ir.Undefined)
    for part in range(2):
        value = function(*[builder.extract_value(arg, part) for arg in args])
        result = builder.insert_value(result, value, part)
    return result


def _ufunc(builder: ir.IRBuilder, name: str, type: ScalarType, args: Sequence[ir.Value]) -> Any:
    attrs = {"ufunc": getattr(np, name), "loop": (type.dtype,) * 3, "operator": None}
    typed = [(arg, type) for arg in args]
    return elements.emit(builder, Op.UFUNC, attrs, typed, type, lambda never: None)


@_primitive("floordiv")
def _floordiv(_: str, builder: ir.IRBuilder, type: ScalarType, a: Any, b: Any) -> ir.Value:
    # By a positive divisor, a negative number gives ~(~a // b).
    sign = builder.ashr(a, i64(63))
    return builder.xor(builder.udiv(builder.xor(a, sign), b), sign)


@_primitive("is_allocatable")
def _is_allocatable(_: str, builder: ir.IRBuilder, type: ScalarType, *lengths: Any) -> ir.Value:
    sizes = [builder.sitofp(call(builder, "llvm.smax.i64", I64, n, i64(1)), F64) for n in lengths]
    return builder.fcmp_ordered("<=", functools.reduce(builder.fmul, sizes), F64(LONGEST))


@_primitive("one_unless")
def _one_unless(_: str, builder: ir.IRBuilder, type: ScalarType, chosen: Any, x: Any) -> ir.Value:
    """LLVM would drop a plain selection that another one repeats, so it is hidden in a mask."""
    number = Term(builder, x)
    bits, one = number.bits(), number.like(1).bits()
    name = f"all_ones_{bits.width}"
    variable = builder.module.globals.get(name)
    if variable is None:
        variable = ir.GlobalVariable(builder.module, bits.element, name)
        variable.initializer, variable.linkage = bits.element(-1), "weak"
    ones = builder.load(variable, typ=bits.element)
    ones.set_metadata("invariant.load", builder.module.add_metadata([]))
    mask = bits.wrap(builder.sext(chosen, bits.element)) & bits.wrap(ones)
    return (((bits ^ one) & mask) ^ one).as_float().value


@_primitive("add", "add_unordered", "multiply", "multiply_unordered")
def _arithmetic(name: str, builder: ir.IRBuilder, type: ScalarType, a: Any, b: Any) -> ir.Value:
    name, _, unordered = name.partition("_")
    kind, flags = type.dtype.kind, ["reassoc"] if unordered else []
    if name == "add" and kind in "fc":
        return _by_parts(builder, functools.partial(builder.fadd, flags=flags), a, b)
    return builder.fmul(a, b, flags=flags) if kind == "f" else _ufunc(builder, name, type, (a, b))


@_primitive("minimum", "maximum")
def _extreme(name: str, builder: ir.IRBuilder, type: ScalarType, a: Any, b: Any) -> ir.Value:
    # As intrinsics, which are what the vectoriser knows as reductions.
    kind = type.dtype.kind
    if kind != "f":
        name = ("s" if kind == "i" else "u") + name[:3]
    return call(builder, f"llvm.{name}.{a.type.intrinsic_name}", a.type, a, b)


@_primitive("beats_min", "beats_max")
def _beats(name: str, builder: ir.IRBuilder, type: ScalarType, item: Any, best: Any) -> ir.Value:
    """The first of equals wins, and so does the first NaN."""
    symbol, kind = "<" if name == "beats_min" else ">", type.dtype.kind
    if kind != "f":
        return (builder.icmp_signed if kind == "i" else builder.icmp_unsigned)(symbol, item, best)
    settled = builder.fcmp_unordered("uno", best, best)
    return builder.and_(builder.fcmp_unordered(symbol, item, best), builder.not_(settled))


@_primitive("is_extreme")
def _is_extreme(_: str, builder: ir.IRBuilder, type: ScalarType, item: Any, best: Any) -> ir.Value:
    """If any element is NaN, so is `best`, and then only a NaN is a match."""
    if type.dtype.kind != "f":
        return builder.icmp_signed("==", item, best)
    equal = builder.fcmp_ordered("==", item, best)
    return builder.or_(equal, builder.fcmp_unordered("uno", item, item))


@_primitive("rounding_error")
def _rounding_error(_: str, builder: ir.IRBuilder, type: ScalarType, a: Any, b: Any) -> ir.Value:
    """Exactly what `a + b` loses (Knuth's two-sum), or zero if that sum is not finite."""

    def error(x: Any, y: Any) -> ir.Value:
        total = builder.fadd(x, y)
        size = call(builder, f"llvm.fabs.{x.type.intrinsic_name}", x.type, total)
        finite = builder.fcmp_ordered("!=", size, x.type(float("inf")))
        # Masked as integers, so that LLVM cannot subtract infinities first and select after.
        bits = ir.IntType(64 if x.type == F64 else 32)
        mask = builder.sext(finite, bits)
        x, y, total = (
            builder.bitcast(builder.and_(builder.bitcast(each, bits), mask), x.type)
            for each in (x, y, total)
        )
        taken = builder.fsub(total, x)
        return builder.fadd(builder.fsub(x, builder.fsub(total, taken)), builder.fsub(y, taken))

    return _by_parts(builder, error, a, b)
