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

from tracelab.graph.types import Type


class Op(enum.StrEnum):
    """What a node does, as `args; attrs`. Arguments are values or constants.

    An `index` is always a tuple with no Ellipsis. It holds ints, `None` and slices, whose parts
    may be values; a basic index covers every axis. Ints are Python or NumPy integers, may be
    negative, and are not known to be in bounds. Axes in attrs are never negative.
    """

    # Numbers and element-wise work.
    # *scalars; function. `function(*args)` with CPython's semantics: an `operator` function on
    # Python numbers, or a `math` function or numeric builtin on Python or NumPy scalars.
    PYTHON = "python"
    # *operands; ufunc, loop (the dtypes that NumPy picks for its inputs and output), operator
    # (the `operator` function that the user wrote, or None). One result: an array in K order, or
    # a NumPy scalar. Only an operator on scalars warns of integer overflow.
    UFUNC = "ufunc"
    WHERE = "where"  # condition, x, y. `np.where`.
    # x; order. An array gives the new array `x.astype(dtype, order)`, so this is also a copy.
    # A scalar gives `cls(x)` for the result's NumPy scalar class.
    CAST = "cast"

    # Views and elements.
    DIM = "dim"  # array; axis. A Python int.
    VIEW = "view"  # array, basic index. `array[*index, ...]`, always an array.
    LOAD = "load"  # array, index of ints. A NumPy scalar.
    TRANSPOSE = "transpose"  # array; axes.
    RESHAPE = "reshape"  # array, shape (one entry may be -1). A view where NumPy gives one.
    GATHER = "gather"  # array, index that also holds integer or boolean arrays. A new array.

    # Writes. They have no result, and read the whole value before they write.
    STORE = "store"  # array, basic index, value. `array[index] = value`.
    SCATTER = "scatter"  # array, index as for GATHER, value.

    # Creation.
    # shape, fill (None leaves it empty), like (None, or an array whose K order it takes); order.
    FULL = "full"
    ARANGE = "arange"  # start, stop, step: Python ints. An int64 vector.
    PACK = "pack"  # *scalars. A C-ordered array of the result's static shape and dtype.
    CONCATENATE = "concatenate"  # *arrays; axis.

    # Reductions and products.
    # array; kind (sum, prod, min, max, any, all, mean, argmin, argmax), axes, keepdims. It
    # accumulates in the result's dtype. argmin and argmax take one axis or all of them.
    REDUCE = "reduce"
    SCAN = "scan"  # array; ufunc, axis. `ufunc.accumulate` in the result's dtype.
    MATMUL = "matmul"  # a, b. `a @ b`.

    # *args; function, keywords (names of the last arguments), unpack (it returns a sequence with
    # one item for each result), effect (it writes to an argument or to hidden state, or reads
    # such state), removable (it may be dropped when unused). Results may alias arguments, unless
    # it is `fresh`, and are checked against their types, unless it is a back end's `kernel`.
    # With `c_ordered`, C-ordered arguments are likely to give C-ordered results.
    # Arguments may nest values in tuples, lists, dicts and slices. Only `function` is required.
    CALL = "call"

    # Control flow. UNDEFINED may stand for a carried or yielded value that is never read.
    IF = "if"  # condition (a Python or NumPy bool). Two blocks; its results are what they yield.
    # start, stop, step (Python ints), *initial. One block with parameters (index, *carried).
    # Its results are the carried values when the range is spent, or those of a BREAK.
    FOR = "for"
    WHILE = "while"  # *initial. One block with parameters (*carried), left by a BREAK.
    CHECK = "check"  # condition. Fails unless it is true.
    # *values; exit. The values are needed only if the graph leaves through it. Exit 0, with no
    # values, is in force from the start of the graph. The first of a loop's body may be a
    # `safepoint`, which is never dropped, and that may be `polled`: see safepoints.py.
    CHECKPOINT = "checkpoint"

    # Terminators.
    YIELD = "yield"  # *values. Ends an arm of an IF.
    CONTINUE = "continue"  # *carried. Of the innermost loop, also from inside an IF.
    BREAK = "break"  # *carried. Likewise.
    EXIT = "exit"  # *values; exit. Leaves the graph by raising `SideExit`.
    RETURN = "return"  # *values. Leaves the graph with a tuple; only at the end of its body.
    FAIL = "fail"  # Always fails. It also ends a block whose end cannot be reached.


LOOPS = frozenset((Op.FOR, Op.WHILE))
TERMINATORS = frozenset((Op.YIELD, Op.CONTINUE, Op.BREAK, Op.EXIT, Op.RETURN, Op.FAIL))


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
    return node.op in (Op.STORE, Op.SCATTER) or bool(node.attrs.get("effect"))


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
