"""Which nodes a kernel can hold, and what kinds of node there are. None of it needs LLVM."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tracelab.backend import elements
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.select.intrinsics import intrinsic_call, is_draw
from tracelab.graph import ops
from tracelab.graph.ir import LOOPS, UNDEFINED, Block, Node, Op, Value, has_effect, values_of
from tracelab.graph.items import ACCESSES, write_by
from tracelab.graph.syntax import function_name
from tracelab.graph.types import ArrayType, ObjectType, ScalarType, is_number
from tracelab.library.core.operands import shape_of

# BLAS first copies its operands into panels, which a product with so few rows never pays back.
THIN_ROWS = 16

# Beside a call on more elements than this, a loop in Python costs nothing.
_LARGEST_COPIED = 1 << 13


def is_view(node: Node) -> bool:
    """Whether the result shares the memory of the first argument."""
    return node.op in ops.VIEWS or is_part(node)


def is_part(node: Node) -> bool:
    """Whether it is `.real` or `.imag` of a complex array."""
    return (
        node.op is Op.CALL
        and (node.call.function is np.real or node.call.function is np.imag)
        and len(node.args) == 1
        and is_array(node.args[0])
        and node.args[0].type.dtype.kind == "c"
    )


def targets_of_write(node: Node) -> list[Value]:
    """The arrays that a node of a kernel may write to."""
    if node.op in ops.WRITES:
        return [node.args[0]]
    found = intrinsic_call(node)
    return found.targets if found else []


def has_hidden_effect(node: Node) -> bool:
    """Whether it changes something that is not an array of the graph."""
    found = intrinsic_call(node)
    is_hidden = not found or found.intrinsic.draws or found.intrinsic.is_foreign
    return node.op is Op.CALL and has_effect(node) and is_hidden


def is_callout(node: Node) -> bool:
    """Whether it is a call with no native form, which a native loop can have Python make."""
    return node.op is Op.CALL and not (is_part(node) or intrinsic_call(node)) and can_call_out(node)


def can_call_out(node: Node) -> bool:
    """The call must write to no array, and give only small new ones, which the kernel copies."""
    values, arrays = values_of(node), list(filter(is_array, node.results))
    if not all(
        isinstance(value.type, ObjectType) or _is_native(value)
        for value in (*values, *node.results)
    ):
        return False
    if arrays and not _gives_plain_arrays(node, arrays, list(filter(is_array, values))):
        return False
    function = node.call.function
    if not has_effect(node) or id(function) in ACCESSES or function in (list.extend, write_by):
        return True
    # A Python int might not fit, and after an effect there is no way back.
    fits = all(value.type != ScalarType(int) for value in node.results)
    return is_draw(node) and fits and bool(arrays or not any(map(is_array, values)))


def _gives_plain_arrays(node: Node, results: list[Value], given: list[Value]) -> bool:
    shapes = list(map(shape_of, (*results, *given)))
    sizes = [math.prod(dim for dim in shape if isinstance(dim, int)) for shape in shapes]
    if not node.call.fresh or () in shapes or max(sizes) > _LARGEST_COPIED:
        return False
    return all(len(shape_of(each)) == 1 for each in results) or node.call.c_ordered


def access_of(node: Node) -> str | None:
    """The name of what it does to a list or tuple, if a native loop needs no Python for that."""
    name = ACCESSES.get(id(node.call.function)) if node.op is Op.CALL else None
    if name is None or not is_callout(node):
        return None
    container, *others = node.args
    if type(container) is not Value or container.type not in (ObjectType(list), ObjectType(tuple)):
        return None
    is_plain = all(
        not is_array(other) if type(other) is Value else _is_native_number(other)
        for other in others
    )
    return name if is_plain and not any(map(is_array, node.results)) else None


def runs_in_python(node: Node) -> bool:
    """Whether, as part of a kernel, it is a call of Python's."""
    return is_callout(node) and access_of(node) is None


def _is_native_number(operand: Any) -> bool:
    return operand is None or (is_number(operand) and _is_native_constant(operand))


def _is_native(value: Value) -> bool:
    kind = value.type
    return not isinstance(kind, ObjectType) and elements.is_native(
        kind.dtype if isinstance(kind, ArrayType) else kind
    )


def is_array(operand: Any) -> bool:
    return type(operand) is Value and isinstance(operand.type, ArrayType)


def element_type(operand: Any) -> ScalarType:
    """The type of a number, or of an array's elements."""
    if type(operand) is not Value:
        return ScalarType(type(operand))
    assert not isinstance(operand.type, ObjectType)
    kind = operand.type
    return ScalarType(kind.dtype.type) if isinstance(kind, ArrayType) else kind


def walk(nodes: list[Node]) -> Iterator[Node]:
    return Block((), nodes).walk()


def obstacle(node: Node) -> str:
    """Why the node itself, its blocks aside, cannot be in a kernel. Empty if it can."""
    if node.op in ops.EXITS or intrinsic_call(node):
        return ""
    if node.op is Op.CALL and not is_part(node):
        return f"`{function_name(node.call.function)}` is a library call"
    params = [param for block in node.blocks for param in block.params]
    for value in (*values_of(node), *node.results, *params):
        if not _is_native(value):
            return f"kernels do not compute on {value.type}"
    if not all(map(_is_native_constant, node.args)):
        return "a constant does not fit in a machine number"
    if node.op in ops.ELEMENTWISE:
        types = [element_type(arg) for arg in node.args]
        if not elements.supports(node.op, node.attrs, types, element_type(node.results[0])):
            function = node.attrs.get("ufunc") or node.attrs.get("function")
            name = function_name(function) if function else node.op
            return f"`{name}` has no native form for {', '.join(map(str, types))}"
    return ""


def _is_native_constant(operand: Any) -> bool:
    if type(operand) in (tuple, list):
        return all(map(_is_native_constant, operand))
    if type(operand) is slice:
        return _is_native_constant((operand.start, operand.stop, operand.step))
    if type(operand) is int:
        return -(2**63) <= operand < 2**63
    if is_number(operand):
        return elements.is_native(ScalarType(type(operand)))
    return type(operand) is Value or operand is None or operand is UNDEFINED


def is_large_product(node: Node) -> bool:
    """Whether it is one product of two matrices that BLAS does as well from NumPy."""
    if node.op is not Op.MATMUL or element_type(node.results[0]).dtype.kind not in "fc":
        return False
    left, right = (arg.type.shape for arg in node.args)
    sizes = (*left, *right)
    if len(left) != 2 or len(right) != 2 or not all(isinstance(size, int) for size in sizes):
        return False
    rows, depth, _, columns = sizes
    thin = rows <= THIN_ROWS or min(depth, columns) <= 4
    return not thin and rows * depth * columns > 64 * thresholds.inline_product


def jumps_out(node: Node) -> bool:
    """Whether it holds a `break` or `continue` of a loop around it."""
    if node.op in LOOPS:
        return False
    return node.op in ops.JUMPS or any(jumps_out(each) for arm in node.blocks for each in arm.nodes)
