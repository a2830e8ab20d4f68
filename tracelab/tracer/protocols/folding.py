"""Runs pure builtins for real when their arguments are constants, or containers of constants."""

from __future__ import annotations

import bisect
import builtins
import math
import operator
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tracelab import library
from tracelab.graph.types import ScalarType
from tracelab.tracer.heap import containers, dicts, exceptions, lists, numeric, objects, sets
from tracelab.tracer.heap.objects import NotPlain, fresh
from tracelab.tracer.inputs.guarded_values import is_literal
from tracelab.tracer.state.contents import Dict, List, Set, var_of
from tracelab.tracer.state.layouts import C_METHODS, INERT
from tracelab.tracer.state.values import Const, DictView, Object, Range, Slice, Sym, Tuple, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_PURE_BUILTINS = """abs all any ascii bin bool bytes callable chr complex divmod float format
    frozenset hash hex int len max min oct ord pow repr round sorted str sum""".split()  # noqa: SIM905
_PURE_FUNCTIONS = {
    id(function)
    for function in (
        *(getattr(builtins, name) for name in _PURE_BUILTINS),
        *(item for item in vars(math).values() if isinstance(item, types.BuiltinFunctionType)),
        *(bisect.bisect_left, bisect.bisect_right),
        operator.index,
        str.maketrans,
        bytes.maketrans,
    )
}
_IMMUTABLE = (str, bytes, int, float, complex, bool, frozenset, range, slice, tuple, type(None))
_MUTABLE: tuple[type, ...] = (
    list,
    dict,
    set,
    object,
    type,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
_READING = frozenset(
    """__repr__ __str__ __format__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __contains__ __or__
    __ror__ __and__ __rand__ __sub__ __rsub__ __xor__ __rxor__ __class_getitem__ count index
    isdisjoint""".split()  # noqa: SIM905
)


def is_pure(function: Any) -> bool:
    if id(function) in _PURE_FUNCTIONS:
        return True
    if isinstance(function, (*C_METHODS, types.ClassMethodDescriptorType)):
        owner = function.__objclass__
        return owner in _IMMUTABLE or (owner in _MUTABLE and function.__name__ in _READING)
    receiver = function.__self__ if isinstance(function, types.BuiltinMethodType) else None
    return receiver is not None and library.is_constant(receiver) and not callable(receiver)


class Plain:
    """Makes real copies of symbolic values. With `specialise`, input numbers become constants."""

    def __init__(self, tracer: Tracer, *, specialise: bool) -> None:
        self.tracer = tracer
        self.specialise = specialise
        # What each copy stands for, so that one that a builtin returns maps back to it.
        self.memo: dict[int, tuple[Any, Var]] = {}
        self._copies: dict[Var, Any] = {}

    def __call__(self, var: Var) -> Any:
        var = self.tracer.resolve(var)
        if isinstance(var, Const):
            value = var.value
            inert = is_literal(value) or type(value) is type or isinstance(value, INERT)
            if not (inert or library.is_constant(value)):
                raise NotPlain
            return value
        if isinstance(var, Sym):
            if not (
                self.specialise and (isinstance(var.value.type, ScalarType) or numeric.is_text(var))
            ):
                raise NotPlain
            return numeric.concrete(self.tracer, var)
        if isinstance(var, Tuple) and var.detail is None:
            copy = tuple(map(self, var.parts))
            self.memo[id(copy)] = copy, var
            return copy
        if isinstance(var, Slice | Range):
            return var.python_type(*map(self, var.parts))
        if isinstance(var, DictView):
            return getattr(self(var.parts[0]), var.detail)()
        if (
            isinstance(var, Object)
            and var.base in (list, dict, set)
            and objects.is_exactly(var.cls, var.base)
        ):
            return self._container(var)
        raise NotPlain

    def _container(self, obj: Object) -> Any:
        if obj not in self._copies:
            self._copies[obj] = copy = obj.base()
            self.memo[id(copy)] = copy, obj
            if isinstance(obj, List):
                if containers.value_of(self.tracer.state, obj):
                    raise NotPlain
                copy.extend(map(self, lists.items(self.tracer, obj)))
            elif isinstance(obj, Dict):
                for key, value in dicts.items(self.tracer, obj).items():
                    copy[self(var_of(key))] = self(value)
            elif isinstance(obj, Set):
                copy = sets.of_constants(self.tracer, sets.as_argument(self.tracer, obj))
                if copy is None:
                    raise NotPlain
                self._copies[obj] = copy
        return self._copies[obj]


def fold(
    tracer: Tracer,
    function: Callable[..., Any],
    args: Sequence[Var],
    kwargs: dict[str, Var] | None = None,
    *,
    specialise: bool = False,
) -> Var | None:
    """The result of a pure call, or None if its arguments or result are not plain."""
    plain = Plain(tracer, specialise=specialise)
    try:
        positional = [plain(arg) for arg in args]
        named = {name: plain(arg) for name, arg in (kwargs or {}).items()}
        try:
            result = function(*positional, **named)
        except Exception as error:
            raise exceptions.from_real(tracer, error, plain.memo) from None
        return fresh(tracer, result, plain.memo)
    except NotPlain:
        return None
