"""Calls of mathematical functions that do not keep a loop from being vectorised.

A kernel calls the scalar form, whose declaration tells LLVM about the vector forms. All forms of a
function are compiled once, in a module of their own, and give the same result for the same
argument. Each tests for rare arguments first, and leaves those to the C library, which knows the
special values and raises the right flags.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from llvmlite import ir

from tracelab.backend.elements import error_functions, trigonometry  # noqa: F401 - they register
from tracelab.backend.elements.formulas import FORMULAS, Formula
from tracelab.backend.elements.terms import Term
from tracelab.backend.machine import host, symbols
from tracelab.backend.machine.code import shared_module
from tracelab.backend.machine.emitting import F32, F64, I32, PTR, add_attributes, call, declare, i32

# Not `speculatable`: a call under a condition must not raise flags when that is false.
PURE = ("nounwind", "willreturn", "nosync", "memory(none)")
_KEPT = "llvm.compiler.used"
_VARIANTS = "vector-function-abi-variant"
_LANEWISE = re.compile(r"llvm\.(fma|sqrt|fabs|floor|ceil|trunc|rint|copysign|[su]m(in|ax))\.")


def from_libm(name: str, *args: Term) -> Term:
    first = args[0]
    if host.IS_WINDOWS and name == "hypot":
        name = "_hypot"
    name += "f" if first.width == 32 else ""
    function = declare(first.builder.module, name, first.element, [first.element] * len(args))
    add_attributes(function, *PURE)
    made = first.builder.call(function, [arg.value for arg in args])
    if name in ("pow", "powf") and args[1].known is None:
        # LLVM would make `exp2(3 * x)` of `8 ** x`, which is up to hundreds of ulp away.
        set.add(made.attributes, "nobuiltin")
    return first.wrap(made)


def vectorised(name: str, *args: Term) -> Term:
    """The C library's function `name`, within 4 ulp."""
    if name not in FORMULAS or not host.has_fma():
        return _exactly(name, *args)
    first = args[0]
    function = _declaration(first.builder.module, name, first.width, len(args))
    return first.wrap(first.builder.call(function, [arg.value for arg in args]))


def best_lanes(blocks: Iterable[ir.Block]) -> int | None:
    """The vector length to ask for in a long loop, if it makes such calls and no others.

    A formula is a long chain of dependent steps, so two registers side by side are a third faster.
    LLVM prints a warning if it is asked for what it cannot do.
    """
    widths = []
    for block in blocks:
        for callee in (each.callee for each in block.instructions if each.opname == "call"):
            if any(_VARIANTS in attribute for attribute in callee.attributes):
                widths.append(32 if callee.ftype.return_type == F32 else 64)
            elif not _LANEWISE.match(callee.name):
                return None
    return _widest() // max(widths) if widths else None


def _widest() -> int:
    return min(2 * host.vector_bits(), 512)


def lane_counts(width: int) -> list[int]:
    """Half-filled vectors are needed too, as in a loop that mixes both widths."""
    return [bits // width for bits in (128, 256, 512) if bits <= _widest()]


def type_of(width: int, lanes: int) -> ir.Type:
    real = F32 if width == 32 else F64
    return real if lanes == 1 else ir.VectorType(real, lanes)


def _declaration(module: ir.Module, name: str, width: int, arity: int) -> ir.Function:
    if (known := module.globals.get(f"vector.{name}.{width}.1")) is not None:
        return known
    forms = {}
    for lanes in (1, *lane_counts(width)):
        type = type_of(width, lanes)
        forms[lanes] = declare(module, f"vector.{name}.{width}.{lanes}", type, [type] * arity)
        add_attributes(forms[lanes], *PURE)
    return with_variants(forms.pop(1), forms)


def with_variants(scalar: ir.Function, forms: dict[int, ir.Function]) -> ir.Function:
    """Tell LLVM what to call instead of a function, for each number of lanes."""
    variants = ",".join(
        f"_ZGV_LLVM_N{lanes}{'v' * len(scalar.args)}_{scalar.name}({form.name})"
        for lanes, form in forms.items()
    )
    add_attributes(scalar, f'"{_VARIANTS}"="{variants}"')
    _keep(scalar.module, list(forms.values()))
    return scalar


def _keep(module: ir.Module, functions: list[ir.Function]) -> None:
    """Unused declarations would be dropped before the vectoriser looks for them."""
    kept = module.globals.get(_KEPT)
    if kept is None:
        kept = ir.GlobalVariable(module, PTR, _KEPT)
        kept.linkage, kept.section = "appending", "llvm.metadata"
    entries = kept.initializer.constant if kept.initializer else []
    entries = [*entries, *(ir.FormattedConstant(PTR, f.get_reference()) for f in functions)]
    kept.value_type = ir.ArrayType(PTR, len(entries))
    kept.initializer = ir.Constant(kept.value_type, entries)


@symbols.resolves("vector")
def _resolve(rest: str, use_disk_cache: bool) -> int:
    name, width, lanes = rest.split(".")
    build = functools.partial(_module, name, int(width))
    return shared_module(build, f"vector {name} {width}", use_disk_cache).address(f"lanes{lanes}")


def _module(name: str, width: int) -> ir.Module:
    module, formula = ir.Module(), FORMULAS[name]
    for lanes in (1, *lane_counts(width)):
        _define(module, name, formula, type_of(width, lanes), lanes)
    return module


def _define(module: ir.Module, name: str, formula: Formula, type: ir.Type, lanes: int) -> None:
    function = ir.Function(module, ir.FunctionType(type, [type] * formula.arity), f"lanes{lanes}")
    add_attributes(function, "noinline", "nounwind", '"min-legal-vector-width"="512"')
    builder = ir.IRBuilder(function.append_basic_block())
    args = [Term(builder, arg) for arg in function.args]
    rare = formula.is_rare(*args).value
    if lanes > 1:
        mask = builder.bitcast(rare, ir.IntType(lanes))
        rare = builder.icmp_unsigned("!=", mask, mask.type(0))
    with builder.if_then(rare, likely=False):
        builder.ret(_exactly(name, *args).value if lanes == 1 else _by_parts(builder, lanes))
    builder.ret(formula.compute(*args).value)


def _exactly(name: str, *args: Term) -> Term:
    if not name.startswith("cexp"):
        return from_libm(name, *args)
    # Outside Windows, a complex double is passed and returned as its two parts.
    x, y = args
    pair = call(x.builder, "cexp", ir.LiteralStructType([F64] * 2), x.value, y.value)
    return x.wrap(x.builder.extract_value(pair, int(name == "cexp_imag")))


def _by_parts(builder: ir.IRBuilder, lanes: int) -> ir.Value:
    """Hands each half to the next narrower form, or each lane to the scalar one."""
    forms, vectors = builder.module.globals, builder.function.args
    half = lanes // 2
    if half > 1 and f"lanes{half}" in forms:

        def joined(first: ir.Value, second: ir.Value, start: int, count: int) -> ir.Value:
            picks = ir.Constant(ir.VectorType(I32, count), list(range(start, start + count)))
            return builder.shuffle_vector(first, second, picks)

        low, high = (
            builder.call(forms[f"lanes{half}"], [joined(x, x, start, half) for x in vectors])
            for start in (0, half)
        )
        return joined(low, high, 0, lanes)
    result = vectors[0]
    for lane in map(i32, range(lanes)):
        element = builder.call(forms["lanes1"], [builder.extract_element(x, lane) for x in vectors])
        result = builder.insert_element(result, element, lane)
    return result
