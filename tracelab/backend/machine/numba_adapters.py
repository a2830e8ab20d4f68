"""C functions, compiled by numba, through which a kernel calls a user's numba function.

An adapter takes a pointer to each number, and an array as its data, shape and strides in bytes.
Then comes a pointer to each result. It returns 0 if the function raised, and Python's error is set.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from tracelab.assumptions import assumption, expect
from tracelab.backend.machine import host, symbols

_WORD = ir.IntType(64)
# By the rest of its symbol. A name holds for the whole process, so nothing is ever dropped.
_makers: dict[str, Callable[[str], Adapter]] = {}


class Adapter(NamedTuple):
    address: int
    code: object  # It keeps the address valid.


def register(make: Callable[[str], Adapter]) -> str:
    """A symbol's start, to which a dot and the argument of `make` are added.

    Its number is the same in each run of a program, so kernels are found in the disk cache.
    """
    _makers[number := str(len(_makers))] = functools.cache(make)
    return f"numba.{number}"


def adapter_named(symbol: str) -> Adapter:
    _, number, variant = symbol.split(".")
    return _taker() if number == "take" else _makers[number](variant)


@symbols.resolves("numba")
def _resolve(rest: str, use_disk_cache: bool) -> int:
    return adapter_named(f"numba.{rest}").address


def _c_function(kinds: Sequence[Any], codegen: Callable[..., ir.Value]) -> Adapter:
    """`codegen(context, builder, args)` gives an int64."""
    numba = importlib.import_module("numba")
    types = numba.types

    @numba.extending.intrinsic  # type: ignore[untyped-decorator]
    def body(typing_context: Any, packed: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
            items = [builder.extract_value(args[0], place) for place in range(len(kinds))]
            return codegen(context, builder, items)

        return types.int64(packed), lower

    names = "".join(f"a{place}, " for place in range(len(kinds)))
    function = eval(f"lambda {names}: body(({names}))", {"body": body, "__name__": __name__})
    compiled = numba.cfunc(types.int64(*kinds))(function)
    return Adapter(compiled.address, compiled)


def adapt(compiled: Any, results: Sequence[Any]) -> Adapter:
    """`compiled` is one of a dispatcher's `overloads`, and `results` the types to store.

    For an array, that is its data, its owner and its shape, which `numba.take.array` is given.
    """
    types = importlib.import_module("numba").types
    signature = compiled.signature
    kinds = []
    for kind in signature.args:
        kinds += [types.voidptr, *[types.int64] * (2 * getattr(kind, "ndim", 0))]

    def codegen(context: Any, builder: Any, words: list[ir.Value]) -> ir.Value:
        given = iter(words)
        args = [_argument(context, builder, kind, given) for kind in signature.args]
        context.add_linking_libs([compiled.library])
        status, value = context.call_internal_no_propagate(
            builder, compiled.fndesc, signature, args
        )
        with builder.if_else(status.is_error, likely=False) as (failed, returned):
            with failed:
                python = context.get_python_api(builder)
                state = python.gil_ensure()
                context.call_conv.raise_error(builder, python, status)
                python.gil_release(state)
            with returned:
                made = signature.return_type
                is_tuple = isinstance(made, types.BaseTuple)
                for place, (wanted, pointer) in enumerate(zip(results, given, strict=True)):
                    item = builder.extract_value(value, place) if is_tuple else value
                    _store(
                        context, builder, item, made[place] if is_tuple else made, wanted, pointer
                    )
        return builder.zext(builder.not_(status.is_error), _WORD)

    return _c_function([*kinds, *[types.voidptr] * len(results)], codegen)


@assumption("numba.calls", "numba's functions are called from Python", depends_on=host.fingerprint)
def ASSUMED_CALLS() -> None:
    numba = importlib.import_module("numba")
    function = numba.njit("float64(int64, float64[:])")(lambda place, row: row[place])
    adapter = adapt(function.overloads[function.signatures[0]], [numba.float64])
    place, row, result = np.array(2, np.int64), np.arange(9.0)[::3], np.zeros(())
    words = place.ctypes.data, row.ctypes.data, *row.shape, *row.strides, result.ctypes.data
    status = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(words)))(adapter.address)(*words)
    expect(status == 1 and result == row[2], "numba passes arguments differently")


def _typed(context: Any, builder: Any, pointer: ir.Value, kind: Any) -> ir.Value:
    return builder.bitcast(pointer, context.get_data_type(kind).as_pointer())


def _argument(context: Any, builder: Any, kind: Any, given: Any) -> ir.Value:
    pointer = next(given)
    if not hasattr(kind, "ndim"):
        return context.unpack_value(builder, kind, _typed(context, builder, pointer, kind))
    shape, strides = ([next(given) for _ in range(kind.ndim)] for _ in range(2))
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=_typed(context, builder, pointer, kind.dtype),
        shape=shape,
        strides=strides,
        itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
        meminfo=None,
    )
    return array._getvalue()


def _store(context: Any, builder: Any, value: Any, made: Any, wanted: Any, pointer: Any) -> None:
    if not hasattr(made, "ndim"):
        value = context.cast(builder, value, made, wanted)
        context.pack_value(builder, wanted, value, _typed(context, builder, pointer, wanted))
        return
    array = context.make_array(made)(context, builder, value)
    words = [builder.ptrtoint(each, _WORD) for each in (array.data, array.meminfo)]
    words += [builder.extract_value(array.shape, axis) for axis in range(made.ndim)]
    start = builder.bitcast(pointer, _WORD.as_pointer())
    for place, word in enumerate(words):
        builder.store(word, builder.gep(start, [_WORD(place)]))


@functools.cache
def _taker() -> Adapter:
    """`take(words, target, bytes)` copies an array that an adapter gave, and frees it."""
    types = importlib.import_module("numba").types
    copy = importlib.import_module("numba.core.cgutils").raw_memcpy

    def codegen(context: Any, builder: Any, args: list[ir.Value]) -> ir.Value:
        words, target, size = args
        start = builder.bitcast(words, target.type.as_pointer())
        data, owner = (builder.load(builder.gep(start, [_WORD(place)])) for place in range(2))
        copy(builder, target, data, size, 1)
        context.nrt.decref(builder, types.MemInfoPointer(types.voidptr), owner)
        return _WORD(1)

    return _c_function([types.voidptr, types.voidptr, types.int64], codegen)
