"""The graph: blocks of ordered nodes in SSA form, with structured control flow.

Arrays are references to memory, as in NumPy: views alias, and a store is seen by every later
node. A block sees the values of the blocks around it, and ends with exactly one terminator.

Failure has one rule. When a node raises, or its result is not of the declared type, the graph
leaves through the last `checkpoint` that it passed, and CPython runs the program on from there,
raising the true error itself. That is sound because the tracer puts a checkpoint between every
effect and whatever can fail after it. So a node may also fail for no better reason than that a
back end cannot go on, provided that nothing was written since the checkpoint to memory that
existed then. The one exception is a `call` with `effect=True` that raises: it cannot be run
again, so its exception travels with the checkpoint, which lies just before it.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracelab.graph.ops import LOOPS as LOOPS
from tracelab.graph.ops import TERMINATORS as TERMINATORS
from tracelab.graph.ops import WRITES
from tracelab.graph.ops import Op as Op
from tracelab.graph.types import Type


class _Undefined(enum.Enum):
    UNDEFINED = enum.auto()

    def __repr__(self) -> str:
        return "undefined"


UNDEFINED = _Undefined.UNDEFINED


class Value:
    """The result of `node`, or, where that is None, a parameter of a block."""

    __slots__ = ("name", "node", "note", "type")

    def __init__(self, type: Type, name: str, node: Node | None = None) -> None:
        self.type = type
        self.name = name  # An identifier, unique in its graph.
        self.node = node
        self.note: Any = None  # For the library rules, while tracing.

    def __repr__(self) -> str:
        return self.name


class Origin(NamedTuple):
    """The user's line that made a node, and the step and frame of the recorded trace."""

    file: str = ""
    line: int = 0
    step: int = -1
    frame: int = -1


class Access(enum.Enum):
    """Kinds of accessor: a call that gets at a part of an object, and never warns.

    Each time it gives the same array or object, whatever is stored in arrays meanwhile. So it can
    be moved out of a loop, and out of a branch in there.
    """

    FIXED = enum.auto()  # Nothing changes that part.
    CURRENT = enum.auto()  # A call with an effect may replace that part, and so may unsharing.
    UNSHARES = enum.auto()  # It first does the copying that copy-on-write would do for a write.


class CallInfo(NamedTuple):
    """What a `call` node runs, and what may be assumed of that."""

    function: Any
    keywords: tuple[str, ...] = ()  # The names of the last arguments.
    unpack: bool = False  # It returns a sequence with one item for each result.
    effect: bool = False  # It writes to an argument or to hidden state, or reads such state.
    removable: bool = False  # It may be dropped when its results are unused.
    fresh: bool = False  # Its results share no memory with its arguments.
    c_ordered: bool = False  # C-ordered arguments are likely to give C-ordered results.
    kernel: bool = False  # It is a back end's own, so its results are not checked.
    access: Access | None = None
    runs_nodes: bool = False  # It does the work of other nodes, as a kernel does.

    @property
    def is_final(self) -> bool:
        """Whether its errors stand. Otherwise the graph goes back, and CPython raises them."""
        return self.effect or self.runs_nodes

    @property
    def owner(self) -> Any:
        """The object whose method it calls, or else None."""
        return getattr(self.function, "__self__", None)


_NO_CALL = CallInfo(None)


@dataclass(eq=False, slots=True)
class Node:
    id: int  # Unique in its graph.
    op: Op
    args: tuple[Any, ...]
    attrs: dict[str, Any] = field(default_factory=dict)
    results: tuple[Value, ...] = ()
    blocks: tuple[Block, ...] = ()
    origin: Origin = Origin()  # noqa: RUF009 - immutable
    # What the `np.errstate` blocks around it set, as (kind, mode) pairs.
    errstate: tuple[tuple[str, str], ...] = ()

    @property
    def call(self) -> CallInfo:
        """For a node of another operation, it has no function and no flag is set."""
        info: CallInfo = self.attrs.get("call", _NO_CALL)
        return info


@dataclass(eq=False, slots=True)
class Block:
    params: tuple[Value, ...] = ()
    nodes: list[Node] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node in program order, each before the nodes of its own blocks."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()


class SideExit(BaseException):
    """A graph left through an `exit` node or, after a failure, through a checkpoint.

    `error` is an exception that must be raised at that checkpoint instead of running on: that of
    a call with an effect, or a KeyboardInterrupt. `cause` says why it failed, for the session.
    """

    def __init__(
        self,
        exit: int,
        values: tuple[Any, ...],
        error: BaseException | None = None,
        cause: str = "",
    ) -> None:
        self.exit = exit
        self.values = values
        self.error = error
        self.cause = cause


class Failure(Exception):  # noqa: N818 - it is control flow, and never reaches users
    """A node cannot go on. It never travels as an `error`, even out of a call with an effect."""


def values_in(operand: Any) -> Iterator[Value]:
    """The values in an argument, however they are nested."""
    kind = type(operand)
    if kind is Value:
        yield operand
    elif kind is tuple or kind is list:
        for item in operand:
            yield from values_in(item)
    elif kind is slice:
        yield from values_in((operand.start, operand.stop, operand.step))
    elif kind is dict:
        yield from values_in(list(operand.values()))


def has_effect(node: Node) -> bool:
    """Whether the node itself, its blocks aside, cannot be run twice."""
    return node.op in WRITES or node.call.effect


def values_of(node: Node) -> list[Value]:
    """The values in a node's arguments, once for each mention."""
    found: list[Value] = []
    for arg in node.args:
        kind = type(arg)
        if kind is Value:
            found.append(arg)
        elif kind is tuple or kind is list or kind is slice or kind is dict:
            found.extend(values_in(arg))
    return found


def carried_by(loop: Node) -> tuple[tuple[Value, ...], tuple[Any, ...]]:
    """The parameters that a loop carries, and their initial values."""
    params = loop.blocks[0].params
    return (params[1:], loop.args[3:]) if loop.op is Op.FOR else (params, loop.args)
