"""Finds the operation at fault when a kernel differs from NumPy, or cannot be compiled."""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend.check.comparison import Difference, Runner, compare
from tracelab.backend.check.reproducer import script
from tracelab.backend.machine.interrupts import lazily
from tracelab.graph.copies import scratch_copies
from tracelab.graph.describe import label_of
from tracelab.graph.graph import Graph
from tracelab.graph.ir import TERMINATORS, Block, Failure, Node, Op, SideExit, Value, values_of
from tracelab.settings import Options
from tracelab.timeline.records import KernelRecord

COMPILING_FAILED = "compiling failed"
# Seconds to spend on cutting a graph down. Whoever did not ask for checks should not wait long.
_PATIENCE, _PATIENCE_UNASKED = 30.0, 2.0

Bindings = dict[Value, Any]
# Makes kernels of all that can be native, without the passes that are named.
Compile = Callable[[Graph, Options, Callable[[KernelRecord], None], Sequence[str]], Runner]


@lazily
def _pass_names() -> list[str]:
    from tracelab.backend.passes.pipeline import optional_passes

    return optional_passes()


class Diagnosis(NamedTuple):
    message: str
    reproducer: str


def diagnose(
    graph: Graph, inputs: Sequence[Any], found: Difference, options: Options, compile: Compile
) -> Diagnosis:
    """Cut a faulty kernel's graph down to what still fails. Its last node is then the culprit."""
    *nodes, last = graph.body.nodes
    bindings = dict(zip(graph.body.params, scratch_copies(inputs), strict=True))
    search = _Search(compile, options, set(values_of(last)), _Case(nodes, bindings, found))
    with np.errstate(all="ignore"), contextlib.suppress(_GiveUp):
        search.shorten()
        while search.best.nodes[-1].blocks and search.descend():
            search.shorten()
        search.thin_out()
    nodes, bindings, found = search.best
    culprit = nodes[-1]
    place = f"{culprit.origin.file}, line {culprit.origin.line}"
    message = f"{found.text}; first at `{label_of(culprit)}` ({place})"
    if options.check:
        blamed = search.blame()
        message += f", introduced by the pass `{blamed}`" if blamed else ", with no pass to blame"
    small = _graph_of(nodes, search.outputs(nodes))
    given = [bindings[param] for param in small.body.params]
    return Diagnosis(message, script(small, given, found, message, options))


class _Case(NamedTuple):
    nodes: list[Node]
    bindings: Bindings
    difference: Difference


class _GiveUp(Exception):  # noqa: N818 - it is control flow
    """Time is up, or NumPy cannot run the nodes any further."""


def _graph_of(nodes: list[Node], outputs: Sequence[Value]) -> Graph:
    inner = list(Block((), nodes).walk())
    own = {value for node in inner for value in node.results}
    own.update(*[block.params for node in inner for block in node.blocks])
    inputs = dict.fromkeys(v for node in inner for v in values_of(node) if v not in own)
    return Graph("kernel", Block(tuple(inputs), [*nodes, Node(-1, Op.RETURN, tuple(outputs))]))


def _lookup(operands: Sequence[Any], bindings: Bindings) -> list[Any]:
    return [bindings[operand] if type(operand) is Value else operand for operand in operands]


class _Search:
    def __init__(self, compile: Compile, options: Options, wanted: set[Value], case: _Case) -> None:
        self._compile = compile
        self.best = case
        self._options = dataclasses.replace(options, check=False, cache=False, autotune=False)
        self._wanted = wanted
        self._deadline = time.monotonic() + (_PATIENCE if options.check else _PATIENCE_UNASKED)
        self._natives: dict[tuple[tuple[Node, ...], tuple[str, ...]], tuple[Graph, Runner]] = {}
        self._references: dict[tuple[Node, ...], Graph] = {}
        self._errors: list[str] = []

    def outputs(self, nodes: list[Node]) -> list[Value]:
        """Few results, since each one more keeps the back end from fusing as it did."""
        used = {value for node in Block((), nodes).walk() for value in values_of(node)}
        return [v for node in nodes for v in node.results if v not in used or v in self._wanted]

    def _hear(self, record: KernelRecord) -> None:
        if record.reason.startswith(COMPILING_FAILED):
            self._errors.append(record.reason)
            raise Failure  # There is no need for NumPy to run in its place.

    def _fails(self, nodes: list[Node], bindings: Bindings) -> bool:
        """Try a candidate, and keep it if it fails too."""
        if time.monotonic() > self._deadline:
            raise _GiveUp
        graph, inputs, difference = self._compare(nodes, bindings)
        if difference:
            kept = dict(zip(graph.body.params, scratch_copies(inputs), strict=True))
            self.best = _Case(nodes, kept, difference)
        return difference is not None

    def _compare(
        self, nodes: list[Node], bindings: Bindings, skipped: tuple[str, ...] = ()
    ) -> tuple[Graph, list[Any], Difference | None]:
        key = tuple(nodes), skipped
        if key not in self._natives:
            graph = _graph_of(nodes, self.outputs(nodes))
            native = self._compile(graph, self._options, self._hear, skipped)
            self._natives[key] = graph, native
        graph, native = self._natives[key]
        inputs = _lookup(graph.body.params, bindings)
        difference = compare(graph, native, inputs)
        if self.best.difference.text.startswith(COMPILING_FAILED):
            difference = None  # Only that fault is sought. Parts may differ in unwritten memory.
        if self._errors:
            difference = Difference(self._errors.pop())
            del self._natives[key]
        return graph, inputs, difference

    def blame(self) -> str | None:
        """The first pass with which the best case fails, when none after it runs."""
        names = _pass_names()
        nodes, bindings, _ = self.best

        def fails_with(count: int) -> bool:
            return self._compare(nodes, bindings, tuple(names[count:]))[-1] is not None

        count = bisect.bisect_left(range(len(names)), True, key=fails_with)
        return names[count - 1] if count else None

    def _copied_bindings(self) -> Bindings:
        bindings = self.best.bindings
        return dict(zip(bindings, scratch_copies(list(bindings.values())), strict=True))

    def _evaluate(self, nodes: list[Node], bindings: Bindings) -> None:
        results = [value for node in nodes for value in node.results]
        if (key := tuple(nodes)) not in self._references:
            self._references[key] = _graph_of(nodes, results)
        graph = self._references[key]
        try:
            values = graph(*_lookup(graph.body.params, bindings))
        except SideExit as exit:
            raise (exit.error or _GiveUp()) from None
        bindings.update(zip(results, values, strict=True))

    def shorten(self) -> None:
        """Find the shortest beginning that fails."""
        nodes, bindings, _ = self.best
        sound, faulty = 0, len(nodes)
        while faulty - sound > 1:
            middle = (sound + faulty) // 2
            if self._fails(nodes[:middle], bindings):
                faulty = middle
            else:
                sound = middle

    def descend(self) -> bool:
        """Follow NumPy through the last loop or branch, until a stretch in it fails alone."""
        bindings = self._copied_bindings()
        *before, last = self.best.nodes
        self._evaluate(before, bindings)
        # Half of the time is kept for the rest of the search.
        deadline = (time.monotonic() + self._deadline) / 2
        with contextlib.suppress(_GiveUp):
            for stretch in self._control(last, bindings, []):
                if self._fails(stretch, bindings):
                    return True
                if time.monotonic() > deadline:
                    break
        return False

    def _block(self, block: Block, bindings: Bindings, ends: list[Node]) -> Iterator[list[Node]]:
        """Run a block, yielding each straight stretch first. Its terminator goes to `ends`."""
        for straight, group in itertools.groupby(
            block.nodes, lambda node: not node.blocks and node.op not in TERMINATORS
        ):
            nodes = list(group)
            if straight:
                yield nodes
                self._evaluate(nodes, bindings)
                continue
            for node in nodes:
                if node.op in (Op.EXIT, Op.FAIL):
                    raise _GiveUp
                if node.blocks:
                    yield from self._control(node, bindings, ends)
                else:
                    ends.append(node)
                if ends:
                    return

    def _control(self, node: Node, bindings: Bindings, ends: list[Node]) -> Iterator[list[Node]]:
        args = _lookup(node.args, bindings)
        if node.op is Op.IF:
            yield from self._block(node.blocks[0 if args[0] else 1], bindings, ends)
            if ends[0].op is not Op.YIELD:
                return
            values = _lookup(ends.pop().args, bindings)
        else:
            counted = node.op is Op.FOR
            values = args[3:] if counted else args
            for index in zip(range(*args[:3])) if counted else itertools.repeat(()):
                bindings.update(zip(node.blocks[0].params, (*index, *values), strict=True))
                yield from self._block(node.blocks[0], bindings, ends)
                end = ends.pop()
                values = _lookup(end.args, bindings)
                if end.op is Op.BREAK:
                    break
        bindings.update(zip(node.results, values, strict=True))

    def thin_out(self) -> None:
        """Drop the nodes that the failure does not need. Their results become inputs."""
        bindings = self._copied_bindings()
        self._evaluate(self.best.nodes[:-1], bindings)
        bindings |= self.best.bindings
        length = len(self.best.nodes) - 1
        while length:
            start = 0
            while start + length < len(nodes := self.best.nodes):
                if not self._fails(nodes[:start] + nodes[start + length :], bindings):
                    start += length
            length //= 2
