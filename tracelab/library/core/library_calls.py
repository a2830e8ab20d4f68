"""Library calls: nodes that run the real function, with result types learnt from examples."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Access, CallInfo, Value
from tracelab.graph.types import ArrayType, Dim, ObjectType, Size, Type
from tracelab.library.core import break_kinds, registry
from tracelab.library.core.inputs import input_type
from tracelab.library.core.operands import (
    Decline,
    Foreign,
    Operand,
    Result,
    is_array,
    is_static,
    leaves,
    shape_of,
)
from tracelab.library.core.quiet import fold, quiet
from tracelab.library.core.registry import Definition, Kind, try_rule
from tracelab.library.core.shapes import assume
from tracelab.library.core.type_probing import Examples, ExampleSpace, MadeBy

_NONE = ObjectType(type(None))
# A longer range among constant arguments could make folding slow.
_FOLD_LIMIT = 4096


def call_definition(
    builder: Builder,
    definition: Definition,
    function: Any,
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
) -> Result:
    """Fold the call, or else run its rule, or else emit a library call."""
    if definition.folds and is_static((args, kwargs)) and _is_small(args):
        with contextlib.suppress(Decline):
            return fold(function, *args, **kwargs)
    try:
        return try_rule(definition.rule, builder, args, kwargs)
    except Decline:
        name = definition.name.replace(":", ".")
    return emit_call(builder, name, function, args, kwargs, definition.kind, fresh=definition.fresh)


def _is_small(args: Sequence[Operand]) -> bool:
    return not any(type(leaf) is range and len(leaf) > _FOLD_LIMIT for leaf in leaves(args))


def emit_call(
    builder: Builder,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
    kind: Kind = Kind.SHAPED,
    *,
    stand_in: Callable[..., Any] | None = None,
    dims: tuple[Dim, ...] | None = None,
    fresh: bool = False,
    is_deferred: Callable[[object], bool] | None = None,
) -> Operand:
    """Emit `function(*args, **kwargs)`.

    `stand_in` runs on the examples in place of a function that has hidden state. `dims` is the
    shape of the result, where the caller knows it. `is_deferred` accepts a result that is no use
    by itself, such as a rolling window, but whose methods can be called.
    """
    out = kwargs.get("out")
    if out is not None:
        kind = Kind.EFFECT
    if kind is Kind.EFFECT and args and type(args[0]) is list and function is operator.setitem:
        raise Unsupported(break_kinds.PYTHON_OBJECT_ARGUMENT, name=name, cls="list")
    stand_in = stand_in or function
    examples, result = learn(name, stand_in, args, kwargs, writeable=kind is Kind.EFFECT)
    if is_deferred and is_deferred(result):
        (deferred,) = append_call(builder, function, args, kwargs, [ObjectType(type(result))])
        deferred.note = MadeBy(function, tuple(args), kwargs)
        return deferred
    if result is None or (is_array(out) and result is examples.of(out)):
        append_call(builder, function, args, kwargs, (), effect=kind is Kind.EFFECT)
        return out
    if isinstance(out, tuple):
        append_call(builder, function, args, kwargs, (), effect=True)
        if None in out:
            raise Unsupported(break_kinds.UNKNOWN_RESULT, name=name, error="`out` holds None")
        return out
    unpack = type(result) in (tuple, list) or (
        isinstance(result, tuple) and hasattr(result, "_make")
    )
    parts = list(result) if unpack else [result]
    types = [_type_of(name, part) for part in parts]
    space = ExampleSpace((args, kwargs))
    if kind is not Kind.SHAPED or space.has_unknown_lengths:
        types = [_with_shape(type_, dims) for type_ in types]
    elif space.has_short_ints and _follows_ints(stand_in, examples, result, args, kwargs):
        types = [_with_shape(type_, None) for type_ in types]
    elif examples.lengths or not space.is_exact:
        types = _generalised(
            types, space, examples, lambda other: _run(stand_in, other, args, kwargs)
        )
    made = [part for part in parts if type(part) is np.ndarray]
    given = map(examples.of, filter(is_array, leaves((args, kwargs))))
    # Some functions hand back an argument in one form of the call, as `histogram` does its bins.
    # Others give one array several times, as `diag_indices` does.
    pairs = (*itertools.product(made, given), *itertools.combinations(made, 2))
    is_shared = any(np.shares_memory(*pair) for pair in pairs)
    flags = {
        "unpack": unpack,
        "effect": kind is Kind.EFFECT,
        "fresh": fresh and out is None and not is_shared,
        "c_ordered": all(part.flags.c_contiguous for part in made),
    }
    values = append_call(builder, function, args, kwargs, types, **flags)
    if kind is Kind.SHAPED:
        _check_sizes(builder, values, (args, kwargs))
    operands = [None if value.type == _NONE else value for value in values]
    if not unpack:
        return operands[0]
    made_as: Callable[..., Sequence[Operand]] = getattr(result, "_make", type(result))
    return made_as(operands)


def _shapes(result: Any) -> list[tuple[int, ...]]:
    return list(map(np.shape, result if isinstance(result, tuple | list) else [result]))


def _follows_ints(
    function: Callable[..., Any], first: Examples, result: Any, args: Any, kwargs: Any
) -> bool:
    """Whether other contents of the integer arrays give a result of another shape."""
    try:
        other = _run(function, Examples(first.lengths, int(first.fill == 0)), args, kwargs)
    except Exception:
        return True
    return _shapes(other) != _shapes(result)


def _check_sizes(builder: Builder, results: Sequence[Value], operands: Operand) -> None:
    """Examples only suggest that a result is as long as an argument, and later nodes rely on it."""
    axes = {
        dim: (item, axis)
        for item in filter(is_array, leaves(operands))
        for axis, dim in enumerate(shape_of(item))
        if isinstance(dim, Size)
    }
    for result in filter(is_array, results):
        for axis, dim in enumerate(shape_of(result)):
            if isinstance(dim, Size) and dim in axes:
                pair = builder.size(result, axis), builder.size(*axes[dim])
                assume(builder, operator.eq, *pair)


def append_call(
    builder: Builder,
    function: Callable[..., Any],
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
    types: Sequence[Type],
    **flags: Any,
) -> tuple[Value, ...]:
    """A call with keywords. The flags are those of `CallInfo`."""
    call = CallInfo(function, tuple(kwargs), **flags)
    return builder.call_node(call, _plain((*args, *kwargs.values())), types)


def accessor(
    builder: Builder,
    function: Any,
    args: Sequence[Operand],
    type_: Type,
    access: Access = Access.CURRENT,
    *,
    removable: bool = True,
) -> Value:
    """A call that gets at a part of an object, and that can be moved out of a loop."""
    return builder.call_node(
        CallInfo(function, removable=removable, access=access), args, (type_,)
    )[0]


def _plain(operand: Operand) -> Any:
    """The operand with its named tuples as plain ones, which is all that a node can hold."""
    if type(operand) is dict:
        return {key: _plain(item) for key, item in operand.items()}
    if type(operand) is list:
        return list(map(_plain, operand))
    return tuple(map(_plain, operand)) if isinstance(operand, tuple) else operand


def check_arguments(name: str, args: Sequence[Operand], kwargs: dict[str, Operand]) -> None:
    """Refuse the arguments at which a function's purity ends."""
    for leaf in leaves((args, kwargs)):
        if type(leaf) is Foreign:
            raise Unsupported(break_kinds.PYTHON_OBJECT_ARGUMENT, name=name, cls=leaf.cls.__name__)
        if (
            definition := registry.find(leaf) if callable(leaf) else None
        ) and definition.kind is Kind.EFFECT:
            raise Unsupported(break_kinds.PYTHON_OBJECT_ARGUMENT, name=name, cls=definition.name)
    for keyword, operand in kwargs.items():
        # SciPy's LAPACK wrappers write through these even to a read-only example.
        if keyword.startswith("overwrite") and operand is not False:
            raise Unsupported(break_kinds.UNKNOWN_RESULT, name=name, error=f"`{keyword}` is set")


def _run(function: Callable[..., Any], examples: Examples, args: Any, kwargs: Any) -> Any:
    with quiet():
        return function(*examples.of(tuple(args)), **examples.of(kwargs))


def learn(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
    *,
    writeable: bool = False,
) -> tuple[Examples, Any]:
    """The first examples that the function accepts, and what it makes of them."""
    check_arguments(name, args, kwargs)
    errors = []
    for examples in ExampleSpace((args, kwargs)).attempts(writeable=writeable):
        try:
            return examples, _run(function, examples, args, kwargs)
        except Exception as error:
            errors.append(type(error).__name__)
    raise Unsupported(
        break_kinds.UNKNOWN_RESULT, name=name, error=errors[0] if errors else "too big"
    )


def _type_of(name: str, result: object) -> Type:
    if result is None:
        return _NONE
    type_ = ObjectType(str) if type(result) is str else input_type(result)
    if type_ is None:
        what = f"a `{type(result).__name__}`"
        if type(result) is np.ndarray:
            what = f"an array of dtype {result.dtype}"
        raise Unsupported(break_kinds.UNREPRESENTABLE_RESULT, name=name, result=what)
    return type_


def _with_shape(type_: Type, dims: tuple[Dim, ...] | None) -> Type:
    if not isinstance(type_, ArrayType):
        return type_
    if dims is None or len(dims) != type_.ndim:
        dims = tuple(Size() for _ in type_.shape)
    return ArrayType(type_.dtype, dims)


def _generalised(
    types: list[Type], space: ExampleSpace, first: Examples, run: Callable[[Examples], Any]
) -> list[Type]:
    """Keep the lengths that a second example, with other lengths, explains in the same way."""
    second = Examples(space.shrunk(1), first.fill)
    shapes: list[tuple[int, ...]] = []
    if first.lengths == space.shrunk(0):
        with contextlib.suppress(Exception):
            shapes = _shapes(run(second))
    if len(shapes) != len(types):
        return [_with_shape(type_, None) for type_ in types]
    meanings = {(n, second.lengths[dim]): dim for dim, n in first.lengths.items()}
    # Beside an unknown size, a constant length might be a minimum or maximum with it.
    certain = not any(isinstance(dim, Size) for dim in space.dims)

    def meaning(a: Dim, b: int) -> Dim:
        if a == b and (certain or b == 1):
            return b
        dim = meanings.get((a, b), Size())  # type: ignore[arg-type]
        if isinstance(dim, Size):
            # A size might be the maximum of itself and a short axis.
            return Size() if space.has_rival_lengths else dim
        return dim if certain or dim in space.dims else Size()

    return [
        _with_shape(type_, tuple(map(meaning, type_.shape, shape)))
        if isinstance(type_, ArrayType)
        else type_
        for type_, shape in zip(types, shapes, strict=True)
    ]
