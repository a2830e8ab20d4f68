"""What the rest of the tracer asks of a list, deque, dict or set.

A container is *virtual* while the heap has its content, and an exit makes the real one match. It is
*materialised* once nodes work on the real object, which is how a rolled loop can fill or index it.
Merges, loops and exits know containers only through a `ContainerModel`, so a new kind of container,
or a materialised form for one that has none, is a matter of its own model.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from tracelab.tracer.state.contents import Materialised, Purpose
from tracelab.tracer.state.values import Content, HeapObject, Object, Sym, Var

if TYPE_CHECKING:
    from tracelab.graph.ir import Value
    from tracelab.tracer.state.path import State
    from tracelab.tracer.tracer import Tracer

_Container = TypeVar("_Container", bound=Object)
_MODELS: dict[type[Var], ContainerModel[Any]] = {}


class ExitWriter(Protocol):
    """The code of an exit, as it is being written. Its three lists of lines run in this order."""

    tracer: Tracer
    lines: list[str]
    hashing: list[str]  # They run the user's `__hash__`, so the keys must be complete by then.
    last: list[str]  # They change what other lines read.

    def constant(self, value: Any) -> str: ...
    def expression(self, var: Var) -> str: ...
    def listing(self, items: Iterable[Var]) -> str: ...
    def call(self, function: Callable[..., Any], *arguments: str) -> str: ...
    def bind(self, var: Var, text: str) -> str: ...
    def unless_kept(self, owner: HeapObject, name: str, text: str) -> str: ...


class ContainerModel(abc.ABC, Generic[_Container]):
    """`class Model(ContainerModel[C], of=C)` registers the model of a class of heap object."""

    empty: ClassVar[Content]  # What a new one holds.
    can_materialise: ClassVar[bool] = False

    def __init_subclass__(cls, of: type[Object]) -> None:
        super().__init_subclass__()
        _MODELS[of] = cls()

    @abc.abstractmethod
    def length(self, tracer: Tracer, obj: _Container) -> Var: ...

    # Merging paths.

    def content(self, tracer: Tracer, obj: _Container) -> Content:
        """The content of one from outside, in a form that other paths' can be compared with."""
        return tracer.read(obj)  # type: ignore[no-any-return]

    def changed_keys(self, tracer: Tracer, obj: _Container, a: Any, b: Any) -> list[Any] | None:
        """The entries in which two virtual contents differ, or None to merge them as wholes.

        Raises `Unmergeable` if no merge can express the difference.
        """
        return None

    # Iterating.

    def invalidates_iterators(self, obj: _Container) -> bool:
        """Whether its real iterators notice changes to it."""
        return True

    def keeps_iterators(self, now: Any, before: Any, keys: Sequence[Var]) -> bool:
        """Whether they would notice none since `before`, when it had these keys, if it has keys."""
        return now is before

    # Becoming real at an exit.

    def allocation(self, tracer: Tracer, writer: ExitWriter, obj: _Container) -> str:
        return writer.call(obj.base.__new__, writer.expression(obj.cls))

    @abc.abstractmethod
    def write_back(self, writer: ExitWriter, obj: _Container, content: Any, name: str) -> None:
        """Give the real object called `name` this virtual content."""

    # Becoming real in the graph.

    def display(self, obj: _Container, content: Any) -> Callable[[tuple[Any, ...]], Any] | None:
        """What makes an operand for a new one out of operands for the parts of its content."""
        return None

    def materialise(self, tracer: Tracer, obj: _Container, purpose: Purpose) -> bool:
        """Move it into the graph. Return whether that worked."""
        return False

    def is_countable(self, tracer: Tracer, obj: _Container) -> bool:
        """Whether a rolled loop can, and should, take its items by a symbolic index."""
        return False

    def begin_counting(self, tracer: Tracer, obj: _Container) -> bool:
        """Make it ready for such a loop. Return whether that worked."""
        return False


def is_container(var: Var) -> bool:
    return type(var) in _MODELS


def model_of(container: Var) -> ContainerModel[Any]:
    return _MODELS[type(container)]


def can_materialise(var: Var) -> bool:
    return is_container(var) and model_of(var).can_materialise


def materialise(tracer: Tracer, obj: HeapObject, purpose: Purpose) -> bool:
    return is_container(obj) and model_of(obj).materialise(tracer, obj, purpose)


def materialised(state: State, var: Var) -> Materialised | None:
    """The content of a container that lives in the graph."""
    content = state.heap.get(var) if isinstance(var, HeapObject) else None
    return content if isinstance(content, Materialised) else None


def value_of(state: State, var: Var) -> Value | None:
    """The graph's value for a container, if it lives there."""
    real = content.parts[0] if (content := materialised(state, var)) else None
    return real.value if isinstance(real, Sym) else None


def is_row(state: State, var: Var) -> bool:
    """Whether it was read from another container, and so may be one that the heap knows already."""
    return (content := materialised(state, var)) is not None and content.is_row


def purpose_of(state: State, var: Var) -> Purpose:
    return content.purpose if (content := materialised(state, var)) else Purpose()
