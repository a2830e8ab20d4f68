"""Appends nodes to a block."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tracelab.graph.ir import Block, CallInfo, Node, Op, Origin, Value
from tracelab.graph.types import ArrayType, Dim, ObjectType, ScalarType, Size, Type

INT = ScalarType(int)
BOOL = ScalarType(bool)


class Recipe(NamedTuple):
    """A virtual object, such as a row of a frame: the trace holds only its parts.

    Whenever it is made, the same parts give an equal object, and making it cannot fail.
    """

    emit: Callable[..., Value]  # Takes a builder and the parts. Its nodes go away if unused.
    make: Callable[..., Any]  # Takes the real parts, at an exit.
    parts: tuple[Any, ...]
    cls: type


class Builder:
    """All that a library rule sees of the tracer, which overrides its questions."""

    is_in_loop = False  # A rolled one.
    writes_elements = False  # See `expect_element_writes`.

    def __init__(self) -> None:
        self.block = Block()
        self.origin = Origin()
        self.errstate: tuple[tuple[str, str], ...] = ()
        self.slice_extents: dict[tuple[Any, ...], Size] = {}  # By the axis and the bounds.
        # By the mask: its latest extent, and the id of the node before its first use with that.
        self.mask_extents: dict[Value, tuple[Size, int]] = {}
        self.recipes: dict[Value, Recipe] = {}
        self.column_uses: dict[object, str] = {}  # For the rules of pandas, by label.
        self._node_ids = itertools.count()
        self._value_ids = itertools.count()
        self._extents: dict[Value, Size] = {}

    def value(self, type: Type, node: Node | None = None) -> Value:
        return Value(type, f"v{next(self._value_ids)}", node)

    def node_id(self) -> int:
        return next(self._node_ids)

    def node(self, op: Op, args: Sequence[Any], types: Sequence[Type] = (), **attrs: Any) -> Node:
        """Append a node with one result for each of `types`."""
        node = Node(self.node_id(), op, tuple(args), attrs, (), (), self.origin, self.errstate)
        node.results = tuple([self.value(type, node) for type in types])
        self.block.nodes.append(node)
        return node

    def emit(self, op: Op, args: Sequence[Any], type: Type, **attrs: Any) -> Value:
        """Append a node with one result, and return that."""
        return self.node(op, args, (type,), **attrs).results[0]

    def call_node(
        self, call: CallInfo, args: Sequence[Any], types: Sequence[Type] = ()
    ) -> tuple[Value, ...]:
        """Append a call, and return its results."""
        return self.node(Op.CALL, args, types, call=call).results

    def size(self, array: Value, axis: int) -> int | Value:
        """The length of an axis, as an operand."""
        assert isinstance(array.type, ArrayType)
        dim = array.type.shape[axis]
        if isinstance(dim, int):
            return dim
        length = self.emit(Op.DIM, (array,), INT, axis=axis % array.type.ndim)
        self._extents[length] = dim
        return length

    def extent(self, length: int | Value) -> Dim:
        """The extent of an axis that is exactly this long."""
        return self._extents.setdefault(length, Size()) if isinstance(length, Value) else length

    def virtual(self, recipe: Recipe) -> Value:
        """A value that no node makes. A rule may only return it, for the tracer to hold."""
        value = self.value(ObjectType(recipe.cls))
        self.recipes[value] = recipe
        return value

    def expect_element_writes(self) -> None:
        """A rule is about to write into a library's object, so none may take those for constant.

        The tracer starts again if rules have run that did not know.
        """
        self.writes_elements = True

    def named_objects(self, *, before_loops: bool = False) -> list[Value]:
        """The objects that variables, attributes and containers hold, now or before all loops."""
        return []

    def concrete(self, value: Value) -> Any:
        """The number that a scalar holds, which the trace then assumes.

        The tracer raises through the rule where that is impossible; rules let that pass.
        """
        raise NotImplementedError("only a tracer knows the numbers behind values")

    def call(self, function: Any, args: Sequence[Any]) -> Any:
        """Inline a `Foreign` callable that the user passed to a library function."""
        raise NotImplementedError("only a tracer can inline a callback")
