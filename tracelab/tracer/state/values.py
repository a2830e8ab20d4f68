"""The symbolic values that stand for Python objects while tracing.

All of them are immutable. A mutable object has one `HeapObject`, found by identity, whose current
`Content` lives in the heap of the traced state, so that a branch can fork the state cheaply.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tracelab.cpython.instructions import NULL
from tracelab.graph.types import ScalarType, Type, is_number
from tracelab.guards.probes import same_value

if TYPE_CHECKING:
    from tracelab.graph.ir import Value
    from tracelab.guards.sources import Source
    from tracelab.tracer.state.contents import Dict

# Orders heap objects and frames by birth, across all traces.
clock = itertools.count()


class Var:
    """With a `source`, the object existed before the call and an exit can load it again."""

    source: Source | None = None
    # The number that a recorder gave to its description.
    description = -1
    described_in: object = None


class Const(Var):
    """An immutable value, or an object such as a class or module that is guarded by identity."""

    def __init__(self, value: Any, source: Source | None = None) -> None:
        self.value = value
        self.source = source


NONE = Const(None)
TRUE = Const(True)
FALSE = Const(False)
ZERO = Const(0)
ONE = Const(1)
NOT_IMPLEMENTED = Const(NotImplemented)
# An unbound variable, an empty cell or call slot, or a missing key.
EMPTY = Const(NULL)


def boolean(value: object) -> Const:
    return TRUE if value else FALSE


def is_none(var: Var) -> bool:
    return isinstance(var, Const) and var.value is None


class Sym(Var):
    """An array, number or library object that the graph computes or takes as an input."""

    def __init__(self, value: Value, source: Source | None = None) -> None:
        self.value = value
        self.source = source


class Lazy(Var):
    """A value from outside that nothing has looked at yet, and that so needs no guard."""

    source: Source

    def __init__(self, source: Source, value: Any, *, optional: bool = False) -> None:
        self.source = source
        self.value = value
        self.optional = optional  # It is a slot of a resumed frame, and may be NULL.
        self.resolved: Var | None = None


class Choice(Var):
    """One of several values, which differ in kind. At run time, one of the `flags` is true."""

    def __init__(self, flags: Iterable[Value], options: Iterable[Var]) -> None:
        self.flags = tuple(flags)
        self.options = tuple(options)


class Composite(Var):
    """An immutable value made of `parts`. Two of the same `form` can be merged part by part."""

    python_type: ClassVar[type]
    is_merged = False  # It stands for one of several objects.

    def __init__(self, parts: Iterable[Var], detail: Any = None) -> None:
        self.parts = tuple(parts)
        self.detail = detail

    @property
    def form(self) -> Hashable:
        return type(self).__name__, len(self.parts), self.detail

    def rebuild(self, parts: Iterable[Var]) -> Self:
        return type(self)(parts, self.detail)


class Tuple(Composite):
    """`detail` is None or, for a subclass such as a named tuple, the class."""

    python_type = tuple


class Slice(Composite):
    python_type = slice


class Range(Composite):
    python_type = range


class Method(Composite):
    """The parts are the function and its receiver. For a graph value, `detail` is its name."""

    python_type = types.MethodType


class Super(Composite):
    """The parts are the class and the receiver."""

    python_type = super


class Getter(Composite):
    """A callable such as `operator.itemgetter`, whose parts are the arguments that made it.

    `detail` is the function that makes it, and its class.
    """

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return self.detail[1]  # type: ignore[no-any-return]


class Virtual(Composite):
    """A library's object, such as a row of a frame, that only an exit or a look at it makes.

    `detail` is its recipe, without the parts.
    """

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return self.detail.cls  # type: ignore[no-any-return]


class DictView(Composite):
    """The part is the dict, and `detail` is "keys", "values" or "items"."""


class Proxy(Composite):
    """A read-only view of its part: a dict, or the namespace of a class from outside."""

    python_type = types.MappingProxyType


class Identity(Composite):
    """`id(part)`. It can be compared and used as a key, though its number is unknown.

    `detail` is the heap object or graph value that has this identity.
    """

    python_type = int

    def __hash__(self) -> int:
        return id(self.detail)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.detail is self.detail

    @property
    def form(self) -> Hashable:
        return Identity, id(self.detail)


class Traceback(Composite):
    """The frame's globals, the next entry and some variables; `detail` is code, index and names."""

    python_type = types.TracebackType


class Content(Composite):
    """What a heap object holds at one moment."""

    def keys(self) -> Iterable[Any]:
        """The keys of a dict or set, which may refer to heap objects."""
        return ()


class HeapObject(Var):
    """A mutable object. One from outside has a `source` and `real`; any other was made here."""

    initial: Content | None = None  # What it holds as long as the heap has no entry for it.
    real: Any = None

    def __init__(self) -> None:
        self.born = next(clock)

    def children(self) -> Iterable[Var]:
        """The other heap objects that are part of it for life."""
        return ()

    def is_newer_than(self, moment: int) -> bool:
        return self.source is None and self.born > moment


class Held(Content):
    """The one part is what a cell holds, or EMPTY."""


class Cell(HeapObject):
    def __init__(self, name: str, scope: str) -> None:
        super().__init__()
        self.name = name
        self.scope = scope


class Object(HeapObject):
    """An instance of `cls`. `base` is the builtin class that gives it its layout.

    `attributes` is its `__dict__`. `fields` holds what C descriptors such as slots give, keyed by
    the descriptor. For an object from outside, both are made on first use.
    """

    def __init__(self, cls: Var, base: type = object) -> None:
        super().__init__()
        self.cls = cls
        self.base: Any = base
        self.attributes: Dict | None = None
        self.fields: Dict | None = None

    def children(self) -> Iterable[Var]:
        return [part for part in (self.cls, self.attributes, self.fields) if part is not None]


class Function(Object):
    def __init__(self, code: types.CodeType, globals: Dict) -> None:
        super().__init__(Const(types.FunctionType), types.FunctionType)
        self.code = code
        self.globals = globals
        self.closure: tuple[Cell, ...] = ()

    def children(self) -> Iterable[Var]:
        return [*super().children(), *self.closure]


class Class(Object):
    """A class that the traced code defines. Its `attributes` are its namespace."""

    def __init__(self, name: str, qualname: str, bases: tuple[Var, ...]) -> None:
        super().__init__(Const(type), type)
        self.name = name
        self.qualname = qualname
        self.bases = bases
        self.mro: tuple[Var, ...] = ()

    def children(self) -> Iterable[Var]:
        return [*super().children(), *self.bases]


class Error(Object):
    """An exception. `step` and `details` tell the explorer where and why it was first raised."""

    def __init__(self, cls: Var, base: type) -> None:
        super().__init__(cls, base)
        self.step = -1


class Errstate(Object):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(Const(np.errstate))
        self.settings = settings


class Position(Content):
    """Where a cursor stands: at `origin + (trip + skip) * step`, within its subject.

    `trip` counts the trips of a rolled loop and `skip` the items taken since, so that an exit can
    work out the position without any node of the graph. `detail` is "open", "spent", or "sure"
    when a rolled loop vouches for the next item.
    """

    @property
    def subject(self) -> Var:
        return self.parts[0]

    def moved(self, status: str = "open", **changes: Var) -> Position:
        names = ("subject", "origin", "step", "trip", "skip")
        parts = [changes.get(name, part) for name, part in zip(names, self.parts, strict=True)]
        return Position(parts, status)


class Cursor(HeapObject):
    """A builtin iterator whose items can be found by counting.

    The `kind` is "range" (the subject is the stop), "sequence", "reversed", "elements" (of a
    vector, as Python's numbers), "table" (of a pandas object),
    "view" (the subject pairs a dict view or set with the keys that
    it had), "grid" (the subject is its class, ranges and array), "enumerate" or "zip" (over
    `inner`).
    """

    def __init__(self, kind: str, cls: type, inner: Iterable[Cursor] = ()) -> None:
        super().__init__()
        self.kind = kind
        self.cls = cls
        self.inner = tuple(inner)
        self.drives_loop = False
        # Over a dict, set or deque: the instruction that made it, and what that held by then.
        self.made_at: tuple[int, ...] = ()
        self.began_with: Content | None = None

    def children(self) -> Iterable[Var]:
        return self.inner


def same(a: Var, b: Var) -> bool:
    """Whether two values are known to be interchangeable, without any new guard."""
    if isinstance(a, Lazy) and a.resolved is not None:
        a = a.resolved
    if isinstance(b, Lazy) and b.resolved is not None:
        b = b.resolved
    if a is b:
        return True
    if isinstance(a, Const) and isinstance(b, Const):
        return same_value(a.value, b.value)
    if isinstance(a, Sym) and isinstance(b, Sym):
        return a.value is b.value
    if isinstance(a, Composite) and isinstance(b, Composite):
        return a.form == b.form and all(map(same, a.parts, b.parts))
    return False


def graph_type(var: Var) -> Type | None:
    """The type of a hole that could hold this value."""
    if isinstance(var, Sym):
        return var.value.type
    if isinstance(var, Const) and is_number(var.value):
        fits = type(var.value) is not int or -(2**63) <= var.value < 2**63
        return ScalarType(type(var.value)) if fits else None
    return None
