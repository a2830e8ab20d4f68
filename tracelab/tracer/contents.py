"""The heap objects that are containers, what they hold, and what stands for their keys."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from tracelab.tracer.values import Const, Content, Object, Sym, Tuple, Var

if TYPE_CHECKING:
    from tracelab.tracer.forecasts import Forecast


class Items(Content):
    """A list's items. Where `detail` is true, they follow what the real list already holds."""


class Opened(Content):
    """A list that lives in the graph. The part is its `Sym`.

    `detail` is true if it was read from another such list.
    """


class List(Object):
    """A list or a deque."""

    initial = Items((), True)
    # An exit loads such an item again, and must not find the list longer by then.
    read_from_end = False
    was_read = False  # An item of one from outside has a source.
    was_written = False  # By a change that waits for an exit.
    is_indexed = False  # It was moved into the graph for its items' sake, not to grow.
    first_length: int | None = None  # As it was moved there, if the trace had made it.
    forecast: Forecast | None = None
    is_sampled = False  # The forecast knows what the real list holds.
    as_input: Sym | None = None  # Of one from outside that has been moved into the graph.
    opened_by: tuple[int, ...] | None = None  # The loop to unroll if its items are needed.
    max_length: int | None = None  # Of a deque that the trace made.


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
        return tuple(self.items), self.moved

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

    def __init__(self, known: set[Any] | None, history: tuple[tuple[str, Any], ...]) -> None:
        super().__init__((), history)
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
    """As an argument in a set's history: a set from outside, before any change to it."""

    twin: Set


@dataclass(frozen=True, eq=False)
class Made:
    """As an argument in a set's history: `function(*args)`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


def leaves_of(argument: Any) -> Iterator[Any]:
    """The keys and the sets from outside that an argument in a set's history is made of."""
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


def var_of(key: Any) -> Var:
    if isinstance(key, Var):
        return key
    if type(key) is Key or type(key) is TupleKey:
        return key.var
    return Tuple(map(var_of, key)) if type(key) is tuple else Const(key)
