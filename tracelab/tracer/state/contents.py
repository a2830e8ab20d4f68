"""The heap objects that are containers, what they hold, and what stands for their keys."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tracelab.graph.types import is_number
from tracelab.tracer.state.values import Const, Content, Object, Tuple, Var


class Items(Content):
    """A list's items. Where `detail` is true, they follow what the real list already holds."""


class Purpose(NamedTuple):
    """Why a container was moved into the graph."""

    is_indexed: bool = False  # For its items' sake, and not only to grow.
    filled_by: tuple[int, ...] | None = None  # The loop to unroll if its items are needed.


class Materialised(Content):
    """A container that lives in the graph, as the real object. The part is its `Sym`.

    Paths that differ only in `purpose` and `first_length` merge, since those only steer choices.
    """

    def __init__(
        self,
        real: Var,
        purpose: Purpose = Purpose(),  # noqa: B008 - immutable
        first_length: int | None = None,
        *,
        is_row: bool = False,
    ) -> None:
        super().__init__((real,), is_row)
        self.is_row = is_row  # It was read from another such container.
        self.purpose = purpose
        self.first_length = first_length  # As it was moved there, if the trace had made it.

    def rebuild(self, parts: Iterable[Var]) -> Self:
        (real,) = parts
        return type(self)(real, self.purpose, self.first_length, is_row=self.is_row)


class List(Object):
    """A list or a deque."""

    initial = Items((), True)


class Entries(Content):
    """Writes to a dict, on top of what the real one holds. EMPTY stands for a deleted key.

    `moved` are the keys that were deleted and set again, which changes their place.
    """

    def __init__(self, items: dict[Any, Var], moved: frozenset[Any] = frozenset()) -> None:
        self.items = items
        self.moved = moved

    @property
    def parts(self) -> tuple[Var, ...]:  # type: ignore[override]
        return tuple(self.items.values())

    @property
    def form(self) -> Hashable:
        return tuple(map(spelling, self.items)), self.moved

    def rebuild(self, parts: Iterable[Var]) -> Self:
        return type(self)(dict(zip(self.items, parts, strict=True)), self.moved)

    def keys(self) -> Iterable[Any]:
        return self.items


class Dict(Object):
    """A dict, or the namespace of a class ("class"), or the fields of an object ("fields")."""

    initial = Entries({})

    def __init__(self, cls: Var, base: type = dict, storage: str = "dict") -> None:
        super().__init__(cls, base)
        self.storage = storage
        # It holds variables or attributes, whose order of first assignment may be approximate.
        self.is_namespace = storage != "dict"
        self.owner: Object | None = None  # The new object whose `__dict__` it is.
        self.prefix: str | None = None  # What the label of an entry starts with.

    def children(self) -> Iterable[Var]:
        return [*super().children(), *([self.owner] if self.owner else [])]


class Members(Content):
    """A set's keys, and as `detail` the calls that made it, since those decide its order.

    `known` is None while a set from outside has not been read as a whole.
    """

    def __init__(self, known: set[Any] | None, log: tuple[tuple[str, Any], ...]) -> None:
        super().__init__((), log)
        self.known = known

    def keys(self) -> Iterable[Any]:
        """Those that it has lost too, since an exit repeats all the calls."""
        return [leaf for leaf in leaves_of(self) if type(leaf) is not Whole]

    @property
    def form(self) -> Hashable:
        return id(self)

    def rebuild(self, parts: Iterable[Var]) -> Self:
        return self


class Set(Object):
    initial = Members(None, ())


@dataclass(frozen=True, eq=False)
class Whole:
    """As an argument in a set's log: a set from outside, before any change to it."""

    obj: Set


@dataclass(frozen=True, eq=False)
class Made:
    """As an argument in a set's log: `function(*args)`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


def leaves_of(argument: Any) -> Iterator[Any]:
    """The keys and the sets from outside that an argument in a set's log is made of."""
    pending = [argument]
    seen: set[int] = set()
    while pending:
        each = pending.pop()
        if type(each) is Members:
            steps = {id(step): step[1] for step in each.detail if id(step) not in seen}
            seen.update(steps)
            pending += [argument for arguments in steps.values() for argument in arguments]
        elif type(each) is Made:
            pending += each.args
        elif type(each) is list:
            pending += each
        else:
            yield each


class Key:
    """Stands in a dict or set for an object whose hash and equality are Python code."""

    def __init__(self, var: Var, hash: int, equals: Callable[[Var, Var], bool]) -> None:
        self.var = var
        self._hash = hash
        self._equals = equals

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._equals(self.var, var_of(other))


class TupleKey(tuple[Any, ...]):
    """The key of a tuple subclass, which must come back out as one."""

    var: Var


def spelling(key: Any) -> Any:
    """Tells apart keys that are equal, such as 1 and 1.0. A dict keeps the one that came first."""
    kind = type(key)
    if kind is str or kind is int:
        return key
    if kind is Key:
        return Key, id(key.var)
    if kind is tuple or kind is TupleKey:
        return tuple, kind is TupleKey and key.var.detail, *map(spelling, key)
    return (kind, repr(key)) if is_number(key) or kind in (frozenset, range) else (kind, key)


def var_of(key: Any) -> Var:
    if isinstance(key, Var):
        return key
    if type(key) is Key or type(key) is TupleKey:
        return key.var
    return Tuple(map(var_of, key)) if type(key) is tuple else Const(key)
