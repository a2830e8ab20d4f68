import ctypes
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.machine.code import compile_module
from tracelab.backend.machine.emitting import I1, I32, I64, PTR, i64
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType

_numbers = itertools.count()


class Outcome(NamedTuple):
    values: np.ndarray
    failed: np.ndarray
    flags: int


class Loop:
    """Applies one operation to arrays. An argument that is not a class is a constant."""

    def __init__(self, op, attrs, args, result, scalar=False):
        self.result = ScalarType(result)
        self.inputs = [ScalarType(arg) for arg in args if isinstance(arg, type)]
        module = ir.Module()
        signature = ir.FunctionType(I32, [I64, *[PTR] * (len(self.inputs) + 2)])
        function = ir.Function(module, signature, "loop")
        count, output, failures, *pointers = function.args
        for pointer in function.args[1:]:
            pointer.add_attribute("noalias")
        entry, body, done = (function.append_basic_block() for _ in range(3))
        builder = ir.IRBuilder(entry)
        elements.clear_flags(builder)
        builder.branch(body)

        builder.position_at_end(body)
        index = builder.phi(I64)

        def at(pointer, type):
            return builder.gep(pointer, [index], True, source_etype=elements.memory_type(type))

        loaded = (
            (elements.load(builder, at(pointer, type), type), type)
            for pointer, type in zip(pointers, self.inputs, strict=True)
        )
        typed = [
            next(loaded)
            if isinstance(arg, type)
            else (elements.constant(arg), ScalarType(type(arg)))
            for arg in args
        ]
        conditions = []
        value = elements.emit(
            builder, op, attrs, typed, self.result, conditions.append, scalar=scalar
        )
        failed = I1(0)
        for condition in conditions:
            failed = builder.or_(failed, condition)
        elements.store(builder, value, at(output, self.result), self.result)
        if conditions:
            elements.store(builder, failed, at(failures, ScalarType(bool)), ScalarType(bool))
        following = builder.add(index, i64(1))
        index.add_incoming(i64(0), entry)
        index.add_incoming(following, body)
        builder.cbranch(builder.icmp_signed("<", following, count), body, done)
        builder.position_at_end(done)
        builder.ret(elements.read_flags(builder))
        self.code = compile_module(module, f"element test {next(_numbers)}", use_disk_cache=False)

    @classmethod
    def of_ufunc(cls, ufunc, *args, operator=None, scalar=False):
        classes = [arg if isinstance(arg, type) else type(arg) for arg in args]
        described = [c if c in (int, float, complex) else np.dtype(c) for c in classes]
        loop = ufunc.resolve_dtypes((*described, None))
        attrs = {"ufunc": ufunc, "loop": loop, "operator": operator}
        return cls(Op.UFUNC, attrs, args, loop[-1].type, scalar)

    def __call__(self, *columns):
        arrays = [
            np.ascontiguousarray(column, type.dtype)
            for column, type in zip(columns, self.inputs, strict=True)
        ]
        count = len(arrays[0])
        values, failed = np.empty(count, self.result.dtype), np.zeros(count, bool)
        addresses = [array.ctypes.data for array in (values, failed, *arrays)]
        signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * (len(addresses) + 1))
        return Outcome(values, failed, signature(self.code.address("loop"))(count, *addresses))


@pytest.fixture
def loop():
    return Loop


def _edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, 8, 31, 63, 64, 100, -1, -2, -7, 2**31, 2**53 + 1, 3037000500]
        numbers = [limits.min, limits.min + 1, limits.max - 1, limits.max, *small]
        return np.array([n for n in numbers if limits.min <= n <= limits.max], dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.0, -2.5, 0.3, np.inf, np.nan]
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    limits = np.finfo(dtype)
    ordinary = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7.25, 100, 800, 1e22]
    sizes = np.array([*ordinary, limits.smallest_subnormal, limits.tiny, limits.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


@pytest.fixture
def edges():
    """Columns that hold every combination of the awkward values of some types."""
    return lambda *dtypes: [grid.ravel() for grid in np.meshgrid(*map(_edge_values, dtypes))]


def _assert_same(actual, expected, inputs, ulps=0, signed_zeros=True):
    assert actual.dtype == expected.dtype
    if expected.dtype.kind == "c":
        for part in (np.real, np.imag):
            _assert_same(part(actual), part(expected), inputs, ulps, signed_zeros)
        return
    with np.errstate(all="ignore"):
        good = actual == expected
        if expected.dtype.kind == "f":
            good |= abs(actual - expected) <= ulps * np.spacing(abs(expected))
            if signed_zeros:
                good &= np.signbit(actual) == np.signbit(expected)
            good |= np.isnan(actual) & np.isnan(expected)
    wrong = [([x[i] for x in inputs], actual[i], expected[i]) for i in np.flatnonzero(~good)[:4]]
    assert not wrong


@pytest.fixture
def assert_same():
    return _assert_same
