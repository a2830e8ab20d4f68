"""What routines are written with: loops over flat arrays, in chunks that threads can share."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir

from tracelab import backlog
from tracelab.backend import elements
from tracelab.backend.elements.terms import Operand, Term
from tracelab.backend.machine import capi, pool
from tracelab.backend.machine.code import compile_module
from tracelab.backend.machine.emitting import (
    I32,
    I64,
    PTR,
    VOID,
    call,
    i64,
    stack_array,
    stack_slot,
)
from tracelab.backend.machine.faults import warn_once
from tracelab.errors import InternalError
from tracelab.graph.ir import Origin
from tracelab.graph.types import ScalarType
from tracelab.settings import Options, config

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Below this many elements, what a routine saves would not pay for compiling it.
SMALLEST = 4096
_CHUNK, _MOST_CHUNKS = 16384, 16
_ROUND = 1 << 24  # Work, in elements read, that takes a fraction of a second at worst.

_compiled: dict[tuple[Any, ...], tuple[str, Callable[..., Any]] | None] = {}
# In the background, NumPy's own function runs until the routine is there.
_ordered: dict[tuple[Any, ...], backlog.Task] = {}
_NODES, _SECONDS_IN_NUMPY = 10, 5e-9  # What a routine is priced as, and one element of its work.


class DeclinedError(Exception):
    """The original function should handle these arguments."""


class Caller(NamedTuple):
    options: Options
    keys: set[str]  # Of the machine code that has run for it.
    origin: Origin = Origin()


def require(condition: object) -> None:
    if not condition:
        raise DeclinedError


def flat(array: Any, codes: str, least: int = 1) -> Array:
    """The elements in C order, if it is a plain array of one of these dtypes."""
    require(type(array) is np.ndarray and array.size >= least and array.flags.aligned)
    require(array.dtype.char in codes and array.dtype.isnative)
    result: Array = array.ravel()
    return result


def chunks_for(work: int) -> int:
    """It does not depend on the number of threads, so neither do rounded sums."""
    return min(1 << (work // _CHUNK // 2).bit_length(), _MOST_CHUNKS)


class Cell:
    """A variable."""

    def __init__(self, initial: Term) -> None:
        self._model = initial
        self._slot = stack_slot(initial.builder, initial.value.type)
        self.set(initial)

    def get(self) -> Term:
        return self._model.wrap(self._model.builder.load(self._slot, typ=self._model.value.type))

    def set(self, value: Term) -> None:
        value.builder.store(value.value, self._slot)


class Memory:
    """A flat array. Nothing checks the indices."""

    def __init__(self, builder: ir.IRBuilder, array: ir.Value, dtype: np.dtype[Any]) -> None:
        self.length = Term(builder, capi.array_dim(builder, array, 0))
        self._builder = builder
        self._data = capi.array_data(builder, array)
        self._type = elements.llvm_type(ScalarType(dtype.type))

    def _address(self, index: Operand) -> ir.Value:
        offset = self.length.like(index).value
        return self._builder.gep(self._data, [offset], inbounds=True, source_etype=self._type)

    def __getitem__(self, index: Operand) -> Term:
        return Term(self._builder, self._builder.load(self._address(index), typ=self._type))

    def __setitem__(self, index: Operand, value: Term) -> None:
        self._builder.store(value.value, self._address(index), align=1)

    def vector(self, index: Operand, lanes: int) -> Term:
        type = ir.VectorType(self._type, lanes)
        return Term(self._builder, self._builder.load(self._address(index), align=1, typ=type))


def spread(number: Term, lanes: int) -> Term:
    """A vector with the number in every lane."""
    if lanes == 1:
        return number
    empty = ir.Constant(ir.VectorType(number.element, lanes), None)
    single = number.builder.insert_element(empty, number.value, i64(0))
    zeros = ir.Constant(ir.VectorType(I32, lanes), None)
    return number.wrap(number.builder.shuffle_vector(single, single, zeros))


class Chunk:
    """One of `count` that run side by side, in one of several rounds."""

    def __init__(self, number: Term, count: Term, round: Term, rounds: Term) -> None:
        self.number = number
        self.count = count
        self._place, self._places = round * count + number, rounds * count

    def share(self, length: Term) -> tuple[Term, Term]:
        return length * self._place / self._places, length * (self._place + 1) / self._places


@contextlib.contextmanager
def repeat(builder: ir.IRBuilder, condition: Callable[[], Term]) -> Iterator[None]:
    test, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().value, body, done)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(done)


@contextlib.contextmanager
def each(start: Operand, stop: Term) -> Iterator[Term]:
    counter = Cell(stop.like(start))
    with repeat(stop.builder, lambda: counter.get() < stop):
        yield (index := counter.get())
        counter.set(index + 1)


@contextlib.contextmanager
def when(condition: Term, likely: bool | None = None) -> Iterator[None]:
    with condition.builder.if_then(condition.value, likely):
        yield


def run(
    body: Callable[..., None],
    caller: Caller,
    work: int,
    *arrays: Array,
    chunks: int | None = None,
    **constants: Any,
) -> None:
    """Run the code that `body(chunk, *memories, **constants)` emits, once for each chunk.

    Much `work` is done in rounds, so that Python sees Ctrl-C between them.
    """
    options, dtypes = caller.options, tuple(array.dtype for array in arrays)
    key = (body, dtypes, *constants.values(), options.parallel, options.cache)
    if key not in _compiled:
        name = f"routine {body.__name__} {dtypes} {constants} {options.parallel}"
        build = functools.partial(_module, body, dtypes, constants, options.parallel)
        compile = functools.partial(_compile, key, name, build, caller)
        if not options.background:
            compile()
        else:
            if key not in _ordered:
                backlog.add(_ordered.setdefault(key, backlog.Task(compile, _NODES)))
            _ordered[key].check()
            _ordered[key].seconds_in_numpy += work * _SECONDS_IN_NUMPY
            backlog.attend()
    if (compiled := _compiled.get(key)) is None:
        raise DeclinedError
    name, routine = compiled
    caller.keys.add(name)
    rounds = work // _ROUND + 1
    for round in range(rounds):
        routine(chunks or chunks_for(work), round, rounds, *arrays)


def _compile(key: tuple[Any, ...], name: str, build: Callable[[], Any], caller: Caller) -> None:
    try:
        _compiled[key] = name, compile_module(build, name, caller.options.cache).builtin("routine")
    except Exception as error:
        if not config.suppress_errors:
            raise InternalError(f"the {name} could not be compiled: {error!r}") from error
        _compiled[key] = None
        warn_once(f"{type(error).__name__}: {error}", caller.origin)


def _module(
    body: Callable[..., None],
    dtypes: tuple[np.dtype[Any], ...],
    constants: dict[str, Any],
    parallel: bool,
) -> ir.Module:
    module = ir.Module()
    # The context of a chunk is the arguments' addresses, and then the first three as numbers.
    chunk = ir.Function(module, ir.FunctionType(VOID, [PTR, I64]), "chunk")
    chunk.linkage = "internal"
    builder = ir.IRBuilder(chunk.append_basic_block())
    context, number = chunk.args
    args = capi.field(builder, context, 0, PTR)
    counts = [Term(builder, capi.field(builder, context, 8 * place, I64)) for place in (1, 2, 3)]
    memories = [
        Memory(builder, capi.argument(builder, args, place), dtype)
        for place, dtype in enumerate(dtypes, start=3)
    ]
    body(Chunk(Term(builder, number), *counts), *memories, **constants)
    builder.ret_void()

    entry = ir.Function(module, capi.FASTCALL, "routine")
    builder = ir.IRBuilder(entry.append_basic_block())
    args = entry.args[1]
    count, *others = (
        call(builder, "PyLong_AsLongLong", I64, capi.argument(builder, args, place))
        for place in range(3)
    )
    context = stack_array(builder, I64, [builder.ptrtoint(args, I64), count, *others])
    state = capi.release_gil(builder)
    if parallel:
        pool.parallel_for(builder, chunk, context, count)
    else:
        with each(0, Term(builder, count)) as index:
            builder.call(chunk, [context, index.value])
    capi.take_gil(builder, state)
    builder.ret(capi.none(builder))
    return module
