"""Moves the calls that give the same on every trip out of their loop.

A hoisted call that raises or warns fails, so CPython runs the loop and reports it on the right
trips. There are two kinds:

- An accessor, which only gets at a part of an object, moves out of branches too.
- Any other pure call moves if it runs on every trip. It leaves a copy of its result behind, since
  each trip may change or keep its own. What it needs of the loop's nodes is computed a second time
  before the loop, silently, and the nodes themselves stay to give their warnings.
"""

from __future__ import annotations

import dataclasses
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tracelab.graph import ops
from tracelab.graph.builder import Builder
from tracelab.graph.flow import edges, map_operands
from tracelab.graph.ir import Access, Block, CallInfo, Failure, Node, Op, Value, values_of
from tracelab.graph.passes import simplify
from tracelab.graph.types import ArrayType, ObjectType, ScalarType
from tracelab.library.core.operands import is_array, object_class
from tracelab.library.core.quiet import quiet
from tracelab.library.core.type_probing import MadeBy

_SILENT = tuple((kind, "ignore") for kind in ("divide", "invalid", "over", "under"))
_COMPUTING = ops.ELEMENTWISE | ops.ALLOCATING | ops.LIGHT
_LIST = ObjectType(list)

# Memory, as the value that first stood for it. None is any that the graph did not allocate.
Roots = set[Value | None]


def once(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A call that stands for one on each trip, and so must have nothing to report."""
    modes: Any = {
        kind: "ignore" if mode == "ignore" else "warn" for kind, mode in np.geterr().items()
    }
    with quiet() as listener, np.errstate(**modes):
        result = function(*args, **kwargs)
    if listener.warned:
        raise Failure("a call that was moved out of its loop has a warning to give")
    return result


def expect_apart(read: Any, written: Any) -> None:
    if np.may_share_memory(read, written):
        raise Failure("a loop writes to the argument of a call that was moved out of it")


def hoist_calls(body: Block, builder: Builder) -> None:
    """Rewrite a simplified graph. The builder names the new nodes and values."""
    loops = [node for node in body.walk() if node.op in ops.LOOPS]
    if any(node.op is Op.CALL for loop in loops for node in loop.blocks[0].walk()):
        hoister = _Hoister(body, builder)
        hoister.visit(body)
        if hoister.has_forwarded:
            simplify(body)


def _is_library_object(value: Value) -> bool:
    """Whether it is something like a frame, whose parts an accessor may hand out."""
    kind = value.type
    return type(kind) is ObjectType and (kind.detail is not None or type(value.note) is MadeBy)


def _takes_library_object(node: Node) -> bool:
    return node.op is Op.CALL and any(map(_is_library_object, values_of(node)))


def _is_pure(node: Node) -> bool:
    """Whether it is a call whose results depend on nothing but numbers, and share nothing."""
    call = node.call
    if node.op is not Op.CALL or call.effect or call.access or not node.results:
        return False
    # The rule that makes an array of a list calls it fresh only if the items are numbers.
    objects = {value.type for value in values_of(node) if object_class(value)}
    takes_numbers = not objects or (objects == {_LIST} and call.function is np.array)
    return call.fresh and takes_numbers and not any(map(object_class, node.results))


class _Hoister:
    def __init__(self, body: Block, builder: Builder) -> None:
        self._builder = builder
        self._body = body
        self._sources = _sources_in(body)
        # Memory that an object or a list may hand out again, by the end of the current outer loop.
        self._kept: Roots = set()
        self.has_forwarded = False

    def visit(self, block: Block) -> None:
        nodes = []
        for node in block.nodes:
            if block is self._body:
                for each in Block((), [node]).walk():
                    self._kept.update(*map(self._roots, _may_keep(each)))
            for inner in node.blocks:
                self.visit(inner)
            if node.op in ops.LOOPS:
                nodes += (moved := self._accessors(node))
                if self._forward(node, {value for each in moved for value in each.results}):
                    nodes += self._accessors(node)
                nodes += self._pure_calls(node)
            nodes.append(node)
        block.nodes[:] = nodes

    # Accessors.

    def _accessors(self, loop: Node) -> list[Node]:
        (body,) = loop.blocks
        inside = list(body.walk())
        accessors = [node for node in inside if node.call.access]
        others = [node for node in inside if not node.call.access and _takes_library_object(node)]
        own = _defined_in(loop)
        unsharing = [node for node in accessors if node.call.access is Access.UNSHARES]
        # Any other call could share the memory again, or read it behind a kernel's back.
        is_steady = not any(node.call.effect or unsharing for node in others) and all(
            own.isdisjoint(values_of(node)) for node in unsharing
        )
        moved: list[Node] = []
        same: dict[Value, Value] = {}
        gone = set()
        # Unsharing may give an object new memory, so it comes before the reads.
        for node in dict.fromkeys([*unsharing, *accessors]):
            may_move = is_steady or node.call.access is Access.FIXED
            if not (may_move and own.isdisjoint(values_of(node))):
                continue
            if _gives_new_object(node) and _meets_an_earlier_one(node.results[0], loop):
                continue
            own.difference_update(node.results)
            gone.add(node)
            node.args = map_operands(node.args, lambda value: same.get(value, value))
            if twin := next((each for each in moved if _are_alike(each, node)), None):
                same.update(zip(node.results, twin.results, strict=True))
            else:
                # Its time is spent as the loop starts, and its own line is left with native work.
                node.origin = loop.origin
                moved.append(node)
        for block in [body, *(block for node in inside for block in node.blocks)]:
            block.nodes[:] = [node for node in block.nodes if node not in gone]
        for node in body.walk() if same else ():
            node.args = map_operands(node.args, lambda value: same.get(value, value))
        return moved

    def _forward(self, loop: Node, hoisted: set[Value]) -> bool:
        """Stop carrying an object that is the same one wherever it is defined.

        A virtual object that outlives its trip has such parts, and kernels carry no objects.
        """
        sources = _sources_in(Block((), [loop])) if hoisted else {}
        same = {}
        for value in filter(object_class, sources):
            reached = [value]
            for each in reached:
                reached += [source for source in sources.get(each, ()) if source not in reached]
            origins = [each for each in reached if each not in sources]
            if len(origins) == 1 and origins[0] in hoisted and _is_library_object(value):
                same[value] = origins[0]
        self.has_forwarded |= bool(same)
        for node in self._body.walk() if same else ():
            node.args = map_operands(node.args, lambda value: same.get(value, value))
        return bool(same)

    # Pure calls.

    def _pure_calls(self, loop: Node) -> list[Node]:
        (body,) = loop.blocks
        if not any(map(_is_pure, body.nodes)):
            return []
        written = self._written(body.walk())
        own = _defined_in(loop)
        before: list[Node] = []
        stand_ins: dict[Value, Value] = {}  # Before the loop, for values of its own.
        kept = []
        for node in body.nodes:
            plan = self._plan(node, own, stand_ins, written) if _is_pure(node) else None
            if plan is None:
                kept.append(node)
                continue
            needed, rivals = plan
            before += [self._call(node, expect_apart, pair) for pair in rivals]
            before += [self._repeated(each, stand_ins) for each in needed]
            kept += self._move(node, stand_ins)
            before.append(node)
            own.difference_update(node.results)
        body.nodes[:] = kept
        return before

    def _plan(
        self, call: Node, own: set[Value], stand_ins: dict[Value, Value], written: Roots
    ) -> tuple[list[Node], list[tuple[Value, Value]]] | None:
        """The loop's nodes that a call needs, and the inputs that must not share memory."""
        needed: dict[Node, None] = {}
        read: Roots = set()

        def is_invariant(value: Value) -> bool:
            read.update(self._roots(value))
            made = value.node
            if value not in own or value in stand_ins or made in needed:
                return True
            if (
                made is None
                or made.op not in _COMPUTING
                or (made.op is Op.FULL and made.args[1] is None)
            ):
                return False
            answer = all(map(is_invariant, values_of(made)))
            needed[made] = None
            return answer

        if not all(map(is_invariant, values_of(call))) or read & written:
            return None
        if (None in read and written & self._kept) or (None in written and read & self._kept):
            return None
        pairs = [(a, b) for a in self._foreign(read) for b in self._foreign(written)]
        rivals = [(a, b) for a, b in pairs if a and b and is_array(a) and is_array(b)]
        # A list of numbers and an array are always apart.
        unlike = [(a, b) for a, b in pairs if a and b and is_array(a) != is_array(b)]
        return (list(needed), rivals) if len(rivals) + len(unlike) == len(pairs) else None

    def _foreign(self, roots: Roots) -> list[Value | None]:
        return [root for root in (None, *self._body.params) if root in roots]

    def _written(self, nodes: Iterable[Node]) -> Roots:
        targets: list[Value] = []
        for node in nodes:
            if node.op in ops.WRITES or node.call.effect:
                is_on_first = node.op in ops.WRITES or _is_list_method(node.call.function)
                targets += node.args[:1] if is_on_first else values_of(node)
        return set().union(*map(self._roots, targets))

    def _roots(self, value: Value) -> Roots:
        found: Roots = set()
        pending, seen = [value], {value}
        while pending:
            for source in self._origins(pending.pop(), found):
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return found

    def _origins(self, value: Value, found: Roots) -> Iterator[Value]:
        """The values whose memory it may be. If it stands for memory itself, that is noted."""
        node = value.node
        if not (is_array(value) or value.type == _LIST):
            found.update([None] if _is_library_object(value) else [])
        elif value in self._sources:
            yield from self._sources[value]
        elif node is not None and node.op in ops.VIEWS:
            yield node.args[0]
        elif (
            node is None or node.op is not Op.CALL or node.call.fresh or node.call.function is list
        ):
            found.add(value)
        else:
            found.update((None, value))
            yield from values_of(node)

    def _repeated(self, node: Node, stand_ins: dict[Value, Value]) -> Node:
        args = map_operands(node.args, lambda value: stand_ins.get(value, value))
        copy = dataclasses.replace(node, id=self._builder.node_id(), args=args, errstate=_SILENT)
        copy.results = tuple(self._builder.value(value.type, copy) for value in node.results)
        stand_ins.update(zip(node.results, copy.results, strict=True))
        return copy

    def _move(self, node: Node, stand_ins: dict[Value, Value]) -> list[Node]:
        """Make the call fit to stand before the loop, and give the nodes that take its place."""
        node.args = map_operands(node.args, lambda value: stand_ins.get(value, value))
        if node.call.function not in (once, np.array):
            node.args = (node.call.function, *node.args)
            node.attrs = {**node.attrs, "call": node.call._replace(function=once)}
        copies = []
        for value in node.results:
            if type(value.type) is not ScalarType:
                assert type(value.type) is ArrayType
                stand_ins[value] = self._builder.value(value.type, node)
                args, attrs = (stand_ins[value],), {"order": "K"}
                value.node = Node(self._builder.node_id(), Op.CAST, args, attrs, (value,))
                value.node.origin, value.node.errstate = node.origin, node.errstate
                copies.append(value.node)
        node.results = tuple(stand_ins.get(value, value) for value in node.results)
        return copies

    def _call(self, beside: Node, function: Callable[..., Any], args: tuple[Any, ...]) -> Node:
        attrs = {"call": CallInfo(function, access=Access.FIXED)}
        return Node(self._builder.node_id(), Op.CALL, args, attrs, origin=beside.origin)


def _sources_in(block: Block) -> dict[Value, list[Value]]:
    """For each value that a loop or a branch passes on, the values that it may be."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    for source, target in edges(block):
        sources[target] += [source] if type(source) is Value else []
    return sources


def _is_list_method(function: Any) -> bool:
    return getattr(function, "__objclass__", None) is list


def _gives_new_object(accessor: Node) -> bool:
    """Each subscript gives a Series of its own, and a write to one must not show in another."""
    return accessor.call.function is operator.getitem


def _meets_an_earlier_one(value: Value, loop: Node) -> bool:
    """Whether the objects that it stands for on two trips may be held at once."""
    passed = list(edges(Block((), [loop])))
    reached = [value]
    for each in reached:
        reached += {target for source, target in passed if source is each}.difference(reached)
    held = set(reached)
    nodes = loop.blocks[0].walk() if len(held) > 1 else ()
    return any(len(held.intersection(values_of(node))) > 1 for node in nodes)


def _may_keep(node: Node) -> list[Value]:
    """The arguments of a call that can be reached later through its results or its others."""
    if node.op is not Op.CALL:
        return []
    gives_objects = any(map(object_class, node.results))
    if not (gives_objects or node.call.effect):
        return []
    return values_of(node)[1 if _is_list_method(node.call.function) else 0 :]


def _defined_in(loop: Node) -> set[Value]:
    nodes = [loop, *loop.blocks[0].walk()]
    params = {param for node in nodes for block in node.blocks for param in block.params}
    return params.union(*[node.results for node in nodes])


def _are_alike(a: Node, b: Node) -> bool:
    """The `repr` tells 1 from 1.0, and shows a value by its name."""
    if _gives_new_object(a):
        return False
    types = [[value.type for value in node.results] for node in (a, b)]
    return a.call == b.call and types[0] == types[1] and repr(a.args) == repr(b.args)
