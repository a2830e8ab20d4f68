"""Values from outside the trace. Each is read through a source, and guarded as it is used."""

from __future__ import annotations

import collections
import enum
import gc
import re
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab import library
from tracelab.array_libraries import is_of_arrays
from tracelab.breaks import Unsupported
from tracelab.cpython.instructions import NULL
from tracelab.cpython.warning_state import is_warning_log
from tracelab.graph.types import is_number
from tracelab.guards import checks, probes
from tracelab.guards.checks import Check, Guard
from tracelab.guards.sources import Source, Sources
from tracelab.guards.wording import brief, class_name
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict, List, Set
from tracelab.tracer.state.registry import RULES
from tracelab.tracer.state.values import (
    EMPTY,
    Cell,
    Const,
    Error,
    Function,
    HeapObject,
    Lazy,
    Method,
    Object,
    Proxy,
    Range,
    Slice,
    Sym,
    Tuple,
    Var,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Reading a container as a whole costs a guard for each item, on every call.
MAX_ITEMS = 512

_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9
_BY_IDENTITY = (
    type,
    bool,
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
    types.ModuleType,
    types.CodeType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.UnionType,
    types.GenericAlias,
    enum.Enum,
    re.Pattern,
    type(collections.namedtuple("_", "field").field),  # type: ignore[attr-defined]
)
_CONTAINERS: dict[type, type[Object]] = {
    list: List,
    collections.deque: List,
    dict: Dict,
    collections.OrderedDict: Dict,
    collections.defaultdict: Dict,
    set: Set,
}
mro_of = type.__dict__["__mro__"].__get__
flags_of = type.__dict__["__flags__"].__get__


def is_immutable_class(cls: type) -> bool:
    return bool(flags_of(cls) & _IMMUTABLE_TYPE)


def builtin_base(cls: type) -> type:
    """The nearest class written in C."""
    for base in mro_of(cls):
        is_c_class = is_immutable_class(base) or not flags_of(base) & _HEAP_TYPE
        if is_c_class:
            return base  # type: ignore[no-any-return]
    return object


def make_object(cls: Var, base: type) -> Object:
    """An object of the right kind for a layout."""
    if issubclass(base, BaseException):
        return Error(cls, base)
    return _CONTAINERS.get(base, Object)(cls, base)


def is_literal(value: Any) -> bool:
    """Whether comparing it by value is safe and says everything about it."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return len(value) <= MAX_ITEMS and all(map(is_literal, value))
    return kind is str or kind is bytes or is_number(value) or value is None


def _behind(proxy: Any) -> Any:
    return gc.get_referents(proxy)[0]


@dataclass
class ContainerUse:
    """What the trace has done with a container from outside. Like a guard, it is never undone."""

    was_read: bool = False  # An item has a source, from which an exit loads it again.
    read_from_end: bool = False  # Then the exit must not find the container longer either.
    was_written: bool = False  # By a change that waits for an exit.
    was_rearranged: bool = False  # By one that does more than put an item in another's place.
    as_input: Sym | None = None  # It has been moved into the graph.


class Outside:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.sources = Sources()
        self.guards: dict[tuple[Source, int, Any], Guard] = {}
        self._lazies: dict[Source, Lazy] = {}
        self._reals: dict[Source | None, Any] = {}
        self._objects: dict[tuple[int, str], HeapObject] = {}
        self._identified: list[Var] = []
        self._uses: dict[HeapObject, ContainerUse] = collections.defaultdict(ContainerUse)
        # Heap objects that the trace changed or told apart by identity.
        self.sensitive: set[HeapObject] = set()
        self.has_met_arrays = False  # Or a function or a module that makes them.

    def guard(self, source: Source, check: Check, expected: Any = None, **more: Any) -> None:
        key: tuple[Source, int, Any]
        key = source, id(check), expected if type(expected) is int else id(expected)
        if source.fixed or key in self.guards:
            return
        if check not in (checks.IS, checks.IS_NOT, checks.AT_LEAST):
            # Such a check has one right answer, however many objects spell it.
            key = source, id(check), None
        if key not in self.guards:
            self.guards[key] = guard = Guard(source, check, expected, **more)
            self.tracer.recorder.guard(guard)

    def measure(self, template: str, *parts: Any, label: str, value: Any) -> Any:
        """Guard a simple fact about outside values, such as a length, and return it."""
        self.guard(self.sources.get(template, *parts, label=label), checks.MEASURES, value)
        return value

    def holds_any(self, source: Source, items: Any, objs: Sequence[HeapObject]) -> bool:
        """Whether one of these outside objects is among the items. If none is, that is guarded."""
        if probes.holds_any(items, *[obj.real for obj in objs]):
            return True
        template = f"{{0}}({', '.join(f'{{{n + 1}}}' for n in range(len(objs) + 1))})"
        parts = probes.holds_any, source, *[obj.source for obj in objs]
        label = f"{source.label} holds a container that is used by another name"
        self.measure(template, *parts, label=label, value=False)
        return False

    def lazy(self, source: Source, value: Any, *, optional: bool = False) -> Lazy:
        found = self._lazies.get(source)
        if found is None:
            found = self._lazies[source] = Lazy(source, value, optional=optional)
        return found

    def read(self, template: str, *parts: Any, label: str, value: Any) -> Lazy:
        return self.lazy(self.sources.get(template, *parts, label=label), value)

    def attribute(self, owner: Source, name: str, value: Any) -> Lazy:
        """Read an attribute that a builtin class guarantees. `name` is never the user's text."""
        return self.read("{0}." + name, owner, label=f"{owner.label}.{name}", value=value)

    def pinned(self, value: Any, *, fixed: bool) -> Source:
        """A source for this very object. With `fixed`, all that it leads to is trusted too."""
        return self.sources.get("{0}", value, label=brief(value), fixed=fixed)

    def constant(self, value: Any) -> Var:
        """A value that is part of the code, or one of the tracer's own helpers."""
        if value is NULL:
            return EMPTY
        if type(value) is tuple:
            result: Var = Tuple(map(self.constant, value))
            result.source = self.pinned(value, fixed=True)
            self._reals[result.source] = value
            return result
        if type(value) is slice or type(value) is range:
            kind = Slice if type(value) is slice else Range
            return kind(map(self.constant, (value.start, value.stop, value.step)))
        if type(value) is types.FunctionType:
            return self.function(value)
        return Const(value)

    def function(self, value: Any) -> Function:
        """The heap object of a Python function that is trusted never to change."""
        obj: Function = self.obj(self.pinned(value, fixed=True), value)
        return obj

    def resolve(self, lazy: Lazy) -> Var:
        if lazy.resolved is None:
            lazy.resolved = self._wrap(lazy.source, lazy.value)
        return lazy.resolved

    def real(self, var: Var) -> Any:
        """The object behind a constant, or behind a value that has a source."""
        if isinstance(var, Const | Lazy):
            return var.value
        return var.real if isinstance(var, HeapObject) else self._reals[var.source]

    def first_of_identical(self, var: Var) -> Var:
        """The first immutable value whose `id` was asked for and that is the same object."""
        assert var.source is not None
        real = self.real(var)
        for other in self._identified:
            assert other.source is not None
            label, answer = f"{other.source.label} is {var.source.label}", self.real(other) is real
            if self.measure("{0} is {1}", other.source, var.source, label=label, value=answer):
                return other
        self._identified.append(var)
        return var

    def class_of(self, lazy: Lazy) -> Const:
        self.guard(lazy.source, checks.TYPE, type(lazy.value))
        return Const(type(lazy.value))

    def is_object(self, lazy: Lazy, expected: Any) -> bool:
        """Whether it is this very object, with a guard on no more than that."""
        found = lazy.value is expected
        self.guard(lazy.source, checks.IS if found else checks.IS_NOT, expected)
        return found

    def _wrap(self, source: Source, value: Any) -> Var:
        kind = type(value)
        self._reals[source] = value
        self.has_met_arrays = self.has_met_arrays or is_of_arrays(value)
        if value is NULL:
            self.guard(source, checks.IS, NULL)
            return EMPTY
        if kind is types.BuiltinMethodType or kind is types.MethodWrapperType:
            return self._builtin(source, value)
        if issubclass(kind, np.dtype):
            self.guard(source, checks.TYPE, kind)
            self.guard(source, checks.DTYPE, value)
            return Const(value, source)
        if issubclass(kind, _BY_IDENTITY) or self._is_known(value):
            self.guard(source, checks.IS, value)
            return Const(value, source)
        self.guard(source, checks.TYPE, kind)
        symbolic = self.tracer.inputs.take(source, value)
        if symbolic is not None:
            return symbolic
        if kind is not tuple and is_literal(value):
            exact = kind is int or kind is str or kind is bytes
            self.guard(source, checks.EQUALS if exact else checks.SAME_VALUE, value)
            return Const(value, source)
        composite = self._composite(source, value)
        if composite is not None:
            composite.source = source
            return composite
        obj: HeapObject = self.obj(source, value)
        return obj

    @staticmethod
    def _is_known(value: Any) -> bool:
        if type(value) is frozenset and not is_literal(value):
            return all(is_literal(item) or type(item) is type for item in value)
        return id(value) in RULES or library.knows(value) or library.is_constant(value)

    def _builtin(self, source: Source, value: Any) -> Var:
        receiver = value.__self__
        unbound = receiver is None or issubclass(type(receiver), types.ModuleType | type)
        descriptor = getattr(builtin_base(type(receiver)), value.__name__, None)
        self.guard(source, checks.TYPE, type(value))
        if unbound or descriptor is None or library.knows(value):
            # Each read of a bound builtin makes a new object, so identity would never hold.
            self.guard(source, checks.EQUALS, value)
            return self._class_method(value) or Const(value, source)
        self.guard(
            self.attribute(source, "__qualname__", None).source, checks.EQUALS, value.__qualname__
        )
        method = Method((Const(descriptor), self.attribute(source, "__self__", receiver)))
        method.source = source
        return method

    @staticmethod
    def _class_method(value: Any) -> Method | None:
        """Take apart a builtin such as `dict.fromkeys`, whose rule belongs to the descriptor."""
        owner = value.__self__
        if issubclass(type(owner), type):
            descriptor = vars(builtin_base(owner)).get(value.__name__)
            if type(descriptor) is types.ClassMethodDescriptorType:
                return Method((Const(descriptor), Const(owner)))
        return None

    def _composite(self, source: Source, value: Any) -> Var | None:
        kind = type(value)
        if kind is slice or kind is range:
            parts = [
                self.attribute(source, n, getattr(value, n)) for n in ("start", "stop", "step")
            ]
            return Slice(parts) if kind is slice else Range(parts)
        if kind is types.MappingProxyType and type(mapping := _behind(value)) is dict:
            behind = self.read("{1}({0})", source, _behind, label=source.label, value=mapping)
            return Proxy((self.resolve(behind),))
        if kind is types.MethodType:
            return Method(
                self.attribute(source, n, getattr(value, n)) for n in ("__func__", "__self__")
            )
        if builtin_base(kind) is tuple and not (
            kind.__dictoffset__ and self._has_attributes(source, value)
        ):
            return Tuple(self.items(source, value, tuple), None if kind is tuple else kind)
        return None

    def _has_attributes(self, source: Source, value: Any) -> bool:
        found = bool(object.__getattribute__(value, "__dict__"))
        template = "bool(object.__getattribute__({0}, '__dict__'))"
        return bool(
            self.measure(template, source, label=f"bool(vars({source.label}))", value=found)
        )

    def length(self, source: Source, value: Any, base: Any) -> Lazy:
        if base is list and is_warning_log(value):
            raise Unsupported(
                break_kinds.OPERATION, what="the recorded warnings, which a graph adds to"
            )
        template = "len({0})" if type(value) is base else "{1}.__len__({0})"
        label = f"len({source.label})"
        size = self.read(template, source, base, label=label, value=base.__len__(value))
        if base is not tuple:
            self.tracer.shared.note(size.source, size.value)
        return size

    def item(
        self, source: Source, value: Any, base: Any, index: int, at: Source | None = None
    ) -> Lazy:
        """Read from a sequence, at a constant index or at the one that `at` computes."""
        template = "{0}[{1}]" if type(value) is base else "{2}.__getitem__({0}, {1})"
        label = f"{source.label}[{at.label if at else index}]"
        found = base.__getitem__(value, index)
        item = self.read(template, source, at or index, base, label=label, value=found)
        if base is not tuple:
            self.tracer.shared.note(item.source, found)
        return item

    def items(self, source: Source, value: Any, base: Any) -> list[Var]:
        length = self.length(source, value, base)
        check_size(length.value, base)
        self.guard(length.source, checks.MEASURES, length.value)
        return [self.item(source, value, base, index) for index in range(length.value)]

    def obj(self, source: Source, value: Any, storage: str = "dict") -> Any:
        """The one heap object of a mutable object, whose type the caller knows or has guarded."""
        known = self._objects.get((id(value), storage))
        if known is not None:
            assert known.source is not None
            if known.source is not source:
                # A guard on a fixed source is dropped, so the other one has to carry it.
                subject, other = (known.source, source) if source.fixed else (source, known.source)
                self.guard(subject, checks.IS, other)
            return known
        obj = (
            self._new_object(source, value)
            if storage == "dict"
            else Dict(Const(dict), dict, storage)
        )
        obj.source, obj.real = source, value
        self._objects[id(value), storage] = obj
        return obj

    def _new_object(self, source: Source, value: Any) -> HeapObject:
        if type(value) is types.CellType:
            return Cell(source.label, "")
        if type(value) is not types.FunctionType:
            return make_object(Const(type(value)), builtin_base(type(value)))
        code = value.__code__
        self.guard(self.attribute(source, "__code__", code).source, checks.IS, code)
        function = Function(
            code, self.globals(self.attribute(source, "__globals__", value.__globals__))
        )
        scope = code.co_qualname.rpartition(".<locals>.")[0]
        cells = []
        for index, (name, real) in enumerate(
            zip(code.co_freevars, value.__closure__ or (), strict=True)
        ):
            cell = self.obj(
                self.sources.get("{0}.__closure__[{1}]", source, index, label=name), real
            )
            cell.scope = cell.scope or scope
            cells.append(cell)
        function.closure = tuple(cells)
        return function

    def globals(self, lazy: Lazy) -> Dict:
        if type(lazy.value) is not dict:
            self.guard(lazy.source, checks.TYPE, type(lazy.value))
        return self.namespace(lazy.source, lazy.value, "")

    def namespace(self, source: Source, value: Any, prefix: str, storage: str = "dict") -> Dict:
        obj: Dict = self.obj(source, value, storage)
        obj.is_namespace = True
        if obj.prefix is None:
            obj.prefix = prefix
        return obj

    def use_of(self, obj: HeapObject) -> ContainerUse:
        return ContainerUse() if obj.source is None else self._uses[obj]

    def lists(self) -> list[List]:
        return [obj for obj in self._objects.values() if isinstance(obj, List)]

    def forget(self) -> None:
        """Let go of the real objects."""
        for lazy in self._lazies.values():
            lazy.value = None
        for obj in self._objects.values():
            obj.real = None
        self._reals.clear()

    def guard_aliasing(self) -> None:
        """Objects that were different must stay so, if a write or a test could tell."""
        groups: dict[tuple[type, str], list[HeapObject]] = collections.defaultdict(list)
        for (_, storage), obj in self._objects.items():
            groups[type(obj.real), storage].append(obj)
        for (kind, storage), objs in groups.items():
            if len(objs) > 1 and storage != "class" and not self.sensitive.isdisjoint(objs):
                template = f"all_distinct({', '.join(f'{{{n}}}' for n in range(len(objs)))})"
                parts = [obj.source for obj in objs]
                names = ", ".join(part.label for part in parts if part)
                label = f"different {class_name(kind)} objects: {names}"
                self.measure(template, *parts, label=label, value=True)


def check_size(length: int, cls: type) -> None:
    if length > MAX_ITEMS:
        why = f"has more than {MAX_ITEMS} items, each of which would need a guard"
        raise Unsupported(break_kinds.LARGE_CONTAINER, name=class_name(cls), why=why)
