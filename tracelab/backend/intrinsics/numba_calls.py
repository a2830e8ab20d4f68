"""Calls of the user's `njit` and `vectorize` functions, made without Python.

Such a function may do anything: write to its arrays, draw random numbers, print or raise. So it is
called exactly once, in its place, and its exception leaves the kernel as it is.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import equal
from tracelab.backend.loops.expr import INT, LONGEST, Expr, all_of, const, negate, product
from tracelab.backend.loops.statements import Safepoint
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering
from tracelab.backend.machine import numba_adapters
from tracelab.backend.select.intrinsics import Gain, Intrinsic, family, is_scalar, ndim_of
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Node, Value
from tracelab.graph.types import ScalarType
from tracelab.library import njit

_WORK = 100
# numba decides by an array's type, and not by its strides, whether these give a view or a copy.
_BY_LAYOUT = frozenset(("ravel", "ascontiguousarray", "asfortranarray"))
Kinds = tuple[tuple[ScalarType, int], ...]  # An element's type, and -1 or the number of axes.


@family
def _intrinsic_for(node: Node) -> Intrinsic | None:
    function = node.call.function
    is_ufunc = njit.is_vectorized(function)
    if not (is_ufunc or njit.is_dispatcher(function)):
        return None
    if not all(is_scalar(arg) or (ndim_of(arg) > 0 and not is_ufunc) for arg in node.args):
        return None
    # Two arrays that it gives might share their memory.
    if [ndim_of(result) > 0 for result in node.results if is_array(result)] not in ([], [True]):
        return None
    given, made = (
        tuple((element_type(each), ndim_of(each)) for each in operands)
        for operands in (node.args, node.results)
    )
    return _call_of(function, node.call.keywords, given, made).intrinsic


class _Call:
    """One function, called with operands of certain kinds."""

    def __init__(self, function: Any, keywords: Sequence[str], given: Kinds, made: Kinds) -> None:
        self._function, self._keywords, self._given, self._made = function, keywords, given, made
        self._is_ufunc = njit.is_vectorized(function)
        self._gives_arrays = any(ndim > 0 for _, ndim in made)
        self._symbol = numba_adapters.register(self._adapter)
        names = [*[f"_{place}" for place in range(len(given) - len(keywords))], *keywords]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        # One that gives an array is only taken if it writes to none.
        written = [name for name, (_, ndim) in zip(names, given, strict=True) if ndim > 0]
        self.intrinsic = Intrinsic(
            self._symbol,
            self._lower,
            inspect.Signature([inspect.Parameter(name, kind) for name in names]),
            accepts=lambda *operands: True,
            gain=lambda *operands: Gain.NONE,
            targets=() if self._gives_arrays else tuple(written),
            signals=self._is_ufunc,
            draws=False,
            is_foreign=True,
        )

    def _types(self) -> list[ScalarType]:
        """Of the elements that it is given."""
        types = [type for type, _ in self._given]
        if not self._is_ufunc:
            return types
        weak = [each.cls if each.cls in (int, float, complex) else each.dtype for each in types]
        loop = self._function.ufunc.resolve_dtypes((*weak, None))
        return [ScalarType(dtype.type) for dtype in loop[:-1]]

    def _adapter(self, layouts: str) -> numba_adapters.Adapter:
        numba = sys.modules["numba"]
        kinds = [numba.from_dtype(type.dtype) for type in self._types()]
        for place, ((_, ndim), layout) in enumerate(zip(self._given, layouts[1:], strict=True)):
            kinds[place] = (
                numba.types.Array(kinds[place], ndim, layout) if ndim > 0 else kinds[place]
            )
        if self._is_ufunc:
            compiled = njit.loop_of(self._function, kinds)
        else:
            compiled = njit.call_of(self._function, kinds, self._keywords)
        returned = compiled.signature.return_type
        parts = returned if isinstance(returned, numba.types.BaseTuple) else [returned]
        for part, (type, ndim) in zip(parts, self._made, strict=False):
            element = part.dtype if ndim > 0 else numba.types.unliteral(part)
            if type == INT and element == numba.types.uint64:
                raise RefusedError("its result may not fit in a signed integer")
            if ndim > 0 and (part.layout, part.ndim, element) != (
                "C",
                ndim,
                numba.from_dtype(type.dtype),
            ):
                raise RefusedError("the order of its result is not known")
        if self._gives_arrays and not njit.gives_new_arrays(self._function, kinds, self._keywords):
            raise RefusedError("it gives an array, and may write to one or give a view of one")
        return numba_adapters.adapt(compiled, [numba.from_dtype(t.dtype) for t, _ in self._made])

    def _lower(self, lowering: Lowering, result: Any, *operands: Any) -> Any:
        results: Sequence[Value] = [result] if type(result) is Value else result
        if reason := numba_adapters.ASSUMED_CALLS.failure():
            raise RefusedError(reason)
        if not lowering.aligned:
            raise RefusedError("an array is not aligned")
        args: list[Expr] = []
        layouts = "_"
        for operand, wanted in zip(operands, self._types(), strict=True):
            if is_array(operand):
                array = lowering.in_memory(operand)
                strides = [each * wanted.dtype.itemsize for each in arrays.strides_of(array)]
                args += [arrays.address(array), *array.shape, *strides]
                layouts += _layout(lowering, array, self._function)
            else:
                slot = lowering.allocate([], wanted)
                lowering.fill(slot, lowering.checked(lowering.scalar(operand), wanted))
                args.append(arrays.address(slot))
                layouts += "_"
        symbol = f"{self._symbol}.{layouts}"
        _require(symbol)
        slots = [
            lowering.allocate([const(2 + ndim)], INT) if ndim > 0 else lowering.allocate([], type)
            for type, ndim in self._made
        ]
        lowering.emit(Safepoint(const(_WORK)))
        is_timed = any(map(is_array, operands)) or not njit.is_brief(self._function)
        read_only = tuple(args) if self._gives_arrays else ()
        args += map(arrays.address, slots)
        exit = lowering.way_out()
        lowering.invoke(symbol, INT, *args, is_timed=is_timed, exit=exit, read_only=read_only)
        made = [
            _taken(lowering, value, slot)
            if is_array(value)
            else lowering.let(slot.at([]), value.name)
            for value, slot in zip(results, slots, strict=True)
        ]
        return made[0] if type(result) is Value else made


# Linked code goes on using an adapter, so these are never dropped.
_call_of = functools.cache(_Call)


def _layout(lowering: Lowering, array: Array, function: Any) -> str:
    """As numba types it, or else "A", which for most functions is only slower."""
    axes = range(array.ndim)
    for layout, order in (("C", axes), ("F", axes[::-1])):
        if arrays.is_contiguous(array, order):
            return layout
        if any(not _BY_LAYOUT.isdisjoint(code.co_names) for code in njit.codes_reached(function)):
            lowering.guard(_has_gaps(array, order))
    return "A"


def _has_gaps(array: Array, order: Sequence[int]) -> Expr:
    dense = arrays.dense_strides(array.shape, order)
    gaps = [
        all_of([negate(equal(length, 1)), negate(equal(stride, wanted))])
        for length, stride, wanted in zip(array.shape, arrays.strides_of(array), dense, strict=True)
    ]
    return negate(all_of(map(negate, gaps)))


def _require(symbol: str) -> None:
    try:
        numba_adapters.adapter_named(symbol)
    except RefusedError:
        raise
    except Exception as error:  # Its errors of typing, or a change in its interface.
        raise RefusedError(f"numba could not compile the call ({type(error).__name__})") from error


def _taken(lowering: Lowering, value: Value, words: Array) -> Array:
    _require("numba.take.array")
    shape = [
        lowering.let(words.at([const(2 + axis)]), "n", low=0, high=LONGEST)
        for axis in range(ndim_of(value))
    ]
    target = lowering.allocate(shape, element_type(value), site=value)
    size = product(shape) * element_type(value).dtype.itemsize
    lowering.invoke("numba.take.array", INT, arrays.address(words), arrays.address(target), size)
    return target
