"""The edges of loops and branches, and the table of operations."""

from tracelab.graph import ops
from tracelab.graph.flow import edges, map_operands
from tracelab.graph.ir import Block, Node, Op, Value, values_in
from tracelab.graph.syntax import EXPRESSIONS
from tracelab.graph.types import ScalarType


def values(names):
    return [Value(ScalarType(int), name) for name in names.split()]


def test_edges_follow_every_way_through_a_loop():
    start, index, carried, chosen, result = values("start index carried chosen result")
    arms = Block((), [Node(0, Op.BREAK, (index,))]), Block((), [Node(1, Op.YIELD, (7,))])
    branch = Node(2, Op.IF, (True,), {}, (chosen,), arms)
    body = Block((index, carried), [branch, Node(3, Op.CONTINUE, (chosen,))])
    loop = Node(4, Op.FOR, (0, 9, 1, start), {}, (result,), (body,))
    assert list(edges(Block((start,), [loop]))) == [
        (start, carried),
        (carried, result),
        (index, result),
        (7, chosen),
        (chosen, carried),
    ]


def test_operands_are_mapped_wherever_they_are_found():
    old, new = values("old new")
    operand = (old, [1, {"key": old}], slice(None, old, 2), "old")
    mapped = map_operands(operand, lambda value: new)
    assert mapped == (new, [1, {"key": new}], slice(None, new, 2), "old")
    assert list(values_in(mapped)) == [new] * 3


def test_each_operation_is_of_one_sort():
    sorts = (EXPRESSIONS.keys(), ops.WRITES, ops.CONTROL, ops.LEAVING)
    assert all(sum(op in sort for sort in sorts) == 1 for op in Op)
    assert not ops.ALLOCATING & (ops.VIEWS | ops.FORWARDING)
