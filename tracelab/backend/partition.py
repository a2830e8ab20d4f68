"""Cuts a graph into kernels, and nodes that the evaluator runs around them."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.check.comparison import define_empty_arrays
from tracelab.backend.kernels.background import BackgroundKernel
from tracelab.backend.kernels.kernel import CheckedKernel, Kernel, KernelContext, Runner
from tracelab.backend.kernels.saved_kernels import SavedKernels
from tracelab.backend.machine.capi import unusable
from tracelab.backend.machine.faults import warn_once
from tracelab.backend.machine.interrupts import lazily
from tracelab.backend.routines import stand_in
from tracelab.backend.select.aliases import Aliases
from tracelab.backend.select.intrinsics import Gain, intrinsic_call
from tracelab.backend.select.legality import (
    has_hidden_effect,
    is_array,
    is_callout,
    is_large_product,
    is_view,
    jumps_out,
    obstacle,
    runs_in_python,
    walk,
)
from tracelab.backend.select.outlining import Outline, Repeats
from tracelab.backend.select.unflagged import unflagged
from tracelab.graph import ops
from tracelab.graph.graph import Graph
from tracelab.graph.ir import LOOPS, TERMINATORS, Block, CallInfo, Node, Op, Value, values_of
from tracelab.settings import Options
from tracelab.timeline.records import KernelRecord
from tracelab.timeline.trace import Trace

# After these, the checkpoint in force is never used.
_CLOSING = ops.EXITS | ops.JUMPS | {Op.RETURN}
_WORTHWHILE = 24  # See `_gain`.
# See `_size`. LLVM's time grows faster than the size of a function.
_LARGEST_LOOP = 800
_TOO_LITTLE = "too little work here for a kernel to gain"
_IN_BLAS = "NumPy gives a product of large matrices to BLAS"


@lazily
def _declare_intrinsics() -> ModuleType:
    """They come with their lowerings, which a process that finds all on disk can often spare."""
    from tracelab.backend import intrinsics

    return intrinsics


class Partition:
    def __init__(
        self,
        options: Options,
        report: Callable[[KernelRecord], None],
        saved: SavedKernels,
        *,
        always: bool = False,
        skipped: Sequence[str] = (),
        trace: Trace | None = None,
    ) -> None:
        """With `always`, even a single light node becomes a kernel."""
        self._report = report
        trial = None if always else _on_trial
        # Checking and tuning run a kernel on the arguments of the call, so the call has to wait.
        if not options.background or options.check or options.autotune:
            trace = None
        self._context = KernelContext(
            options, self._report_all, self._without, saved, trial, skipped, trace
        )
        self._always = always or options.check
        self._kernels: list[Kernel] = []
        self._refused: dict[Node, str] = {}
        self._left: dict[str, list[int]] = defaultdict(list)  # Nodes left to NumPy, by reason.
        self._names: dict[str, str] = {}
        self._repeats = Repeats()
        self._shared: dict[Hashable, tuple[Kernel, Outline]] = {}
        self._sharers: dict[int, list[int]] = defaultdict(list)  # Of the nodes of shared kernels.

    def compile(self, graph: Graph) -> Runner:
        if reason := unusable():
            work = [node for node in graph.body.walk() if node.op not in ops.BOOKKEEPING]
            left = tuple(node.id for node in work)
            self._report(KernelRecord("numpy0", left, False, "", 0.0, False, reason))
            warn_once(reason, (work or graph.body.nodes)[0].origin)
            return graph.evaluator()
        if any(node.op is Op.CALL for node in graph.body.walk()):
            _declare_intrinsics()
        if self._context.options.check:
            define_empty_arrays(graph.body)
        self._refused.update(unflagged(graph.body))
        uses = Counter(value for node in graph.body.walk() for value in values_of(node))
        body = self._block(graph.body, uses)
        for reason, nodes in list(self._left.items()):
            name = self._names.setdefault(reason, f"numpy{len(self._names)}")
            self._context.report(
                KernelRecord(name, tuple(dict.fromkeys(nodes)), False, "", 0.0, False, reason)
            )
        if not any(node.call.kernel for node in body.walk()):
            return graph.evaluator()
        whole = Graph(graph.name, body)
        for each in (whole, *(kernel.graph for kernel in self._kernels)):
            each.warned = graph.warned
        return whole.evaluator()

    def _report_all(self, record: KernelRecord) -> None:
        nodes = [each for node in record.nodes for each in self._sharers.get(node, [node])]
        peers = [(node, *self._sharers[node]) for node in record.nodes if node in self._sharers]
        self._report(dataclasses.replace(record, nodes=tuple(nodes), peers=tuple(peers)))

    def _without(self, graph: Graph, node: Node, reason: str) -> Runner:
        self._refused[node] = reason
        return self.compile(graph)

    def _obstacle(self, node: Node) -> str:
        callouts = _callouts(node)
        for each in walk([node]):
            if reason := self._refused.get(each) or ("" if each in callouts else obstacle(each)):
                return reason if each is node else f"it holds a step that runs in NumPy: {reason}"
            if self._context.options.check and has_hidden_effect(each):
                return "`check=True` runs a kernel several times, which this call cannot be"
        if (call := intrinsic_call(node)) and call.gain is Gain.NONE:
            return f"`{node.call.function.__name__}` gains nothing outside a native loop"
        if _size(node) > _LARGEST_LOOP:
            return "it holds more than one kernel could be compiled for in good time"
        if jumps_out(node):
            return "it leaves a loop that runs in Python"
        return _IN_BLAS if is_large_product(node) else ""

    def _block(self, block: Block, uses: Counter[Value]) -> Block:
        out: list[Node] = []
        run: list[Node] = []
        size = 0.0
        self._repeats.find(block.nodes, _size)
        for node in block.nodes:
            reason = "" if node.op in ops.BOOKKEEPING else self._obstacle(node)
            stays = bool(reason) or node.op in TERMINATORS
            # Rather at the end of a statement, where few values are live.
            full = size > thresholds.large_kernel * (1 if node.op is Op.CHECKPOINT else 1.5)
            if stays or full or node in self._repeats.cuts or _starts_anew(node, run):
                out += self._run(run, node, uses)
                run, size = [], 0.0
            if stays:
                out.append(self._on_host(node, reason, uses))
            else:
                run.append(node)
                size += _size(node)
        return Block(block.params, out)

    def _on_host(self, node: Node, reason: str, uses: Counter[Value]) -> Node:
        if node.op not in ops.BOOKKEEPING:
            self._left[reason].append(node.id)
        options, keys = self._context.options, self._context.saved.keys
        if node.op is Op.CALL and (own := stand_in(node.call.function, options, keys, node.origin)):
            call = node.call._replace(function=own, kernel=True)
            return dataclasses.replace(node, attrs={"call": call})
        if not node.blocks:
            return node
        return dataclasses.replace(node, blocks=tuple(self._block(b, uses) for b in node.blocks))

    def _run(self, nodes: list[Node], following: Node, uses: Counter[Value]) -> list[Node]:
        """What takes the place of nodes that could all be native."""
        start, stop = 0, len(nodes)
        while start < stop and nodes[start].op is Op.CHECKPOINT:
            start += 1
        while start < stop and (nodes[stop - 1].op is Op.CHECKPOINT or is_view(nodes[stop - 1])):
            stop -= 1
        inside, following = nodes[start:stop], [*nodes, following][stop]
        if sum(map(_gain, walk(inside))) < (1 if self._always else _WORTHWHILE):
            return [self._on_host(node, _TOO_LITTLE, uses) for node in nodes]
        checkpoint = None if following.op in _CLOSING else _in_force(inside)
        if checkpoint and checkpoint not in inside:
            holder = next(node for node in inside if checkpoint in walk([node]))
            place, reason = nodes.index(holder), "what follows needs a checkpoint inside it"
            rest = self._run(nodes[place + 1 :], following, uses)
            return [
                *self._run(nodes[:place], holder, uses),
                self._on_host(holder, reason, uses),
                *rest,
            ]
        after = [self._on_host(node, _TOO_LITTLE, uses) for node in nodes[stop:]]
        return [*nodes[:start], *self._kernel(inside, checkpoint, uses), *after]

    def _kernel(
        self, nodes: list[Node], checkpoint: Node | None, uses: Counter[Value]
    ) -> list[Node]:
        used = Counter(value for node in walk(nodes) for value in values_of(node))
        made = [value for node in nodes for value in node.results]
        needed = {value for value in made if uses[value] > used[value]}
        after = [checkpoint] if checkpoint else []
        needed.update(*map(values_of, after))
        own = {value for node in walk(nodes) for value in node.results}
        own.update(*[block.params for node in walk(nodes) for block in node.blocks])
        inputs = tuple(value for value in used if value not in own)
        # Any of the inputs may be the same memory.
        aliases = Aliases(Block(inputs, nodes), dict.fromkeys(inputs, "input"))
        end = len(aliases.position)
        # NumPy makes views again faster than an exit does.
        for node in reversed(nodes):
            if is_view(node) and node.results[0] in needed and aliases.can_wait(node, end):
                needed.remove(node.results[0])
                needed.update(values_of(node))
                after.insert(0, node)
        outputs = tuple(value for value in made if value in needed)
        for node in filter(runs_in_python, walk(nodes)):
            self._left[obstacle(node)].append(node.id)
        if (key := self._repeats.key(nodes, outputs)) is None:
            kernel = self._new_kernel(Block(inputs, [*nodes, Node(-1, Op.RETURN, outputs)]))
        else:
            if key not in self._shared:
                outline = self._repeats.outline(nodes, outputs)
                self._shared[key] = self._new_kernel(outline.body), outline
            kernel, outline = self._shared[key]
            inputs = outline.arguments(nodes)
            for first, node in zip(outline.body.nodes, nodes, strict=False):
                self._sharers[first.id].append(node.id)
        # CPython calls a bound method in half the time that it takes to call an instance.
        attrs = {"call": CallInfo(kernel.__call__, unpack=True, kernel=True, runs_nodes=True)}
        return [Node(nodes[0].id, Op.CALL, inputs, attrs, outputs, (), nodes[0].origin), *after]

    def _new_kernel(self, body: Block) -> Kernel:
        kind = CheckedKernel if self._context.options.check else Kernel
        kind = kind if self._context.trace is None else BackgroundKernel
        self._kernels.append(kind(f"kernel{len(self._kernels)}", body, self._context))
        return self._kernels[-1]


def _on_trial(
    graph: Graph, options: Options, report: Callable[[KernelRecord], None], skipped: Sequence[str]
) -> Runner:
    return Partition(options, report, SavedKernels(), always=True, skipped=skipped).compile(graph)


def _callouts(node: Node) -> set[Node]:
    """The calls that a loop will have Python make, if it has enough else to do."""
    nodes = list(node.blocks[0].walk()) if node.op in LOOPS else []
    calls = set(filter(is_callout, nodes))
    always = list(filter(runs_in_python, node.blocks[0].nodes)) if calls else ()
    gain = sum(_gain(each) for each in nodes if not runs_in_python(each))
    return calls if gain >= len(always) else set()


def _gain(node: Node) -> int:
    """Roughly what a node gains by being native, against the cost of calling a kernel."""
    if node.op in LOOPS:
        return _WORTHWHILE
    if call := intrinsic_call(node):
        return _WORTHWHILE if call.gain is Gain.ALONE else _WORTHWHILE // 4
    if node.op in ops.BOOKKEEPING:
        return 0
    if not any(map(is_array, (*node.args, *node.results))):
        # NumPy is slow on its scalars, and slowest when it is not called by an operator.
        by_function = node.op is Op.UFUNC and not node.attrs.get("operator")
        return 1 if node.op is Op.PYTHON else _WORTHWHILE // 2 if by_function else 3
    if is_view(node) or node.op in (Op.LOAD, Op.DIM):
        return 3
    if node.op is Op.MATMUL and len(node.args[0].type.shape) > 2:
        return _WORTHWHILE
    # By itself, NumPy copies and searches a whole array as fast as any loop can.
    computes = node.op is Op.SCAN or (node.op in ops.ELEMENTWISE and node.op is not Op.CAST)
    if node.op is Op.REDUCE:
        computes = node.attrs["kind"] in ("sum", "prod", "mean") or is_array(node.results[0])
    return _WORTHWHILE if computes else _WORTHWHILE // 2


def _size(node: Node) -> float:
    """Roughly how much code it becomes, in operations on arrays."""
    parts = [each for each in walk([node]) if each.op not in ops.BOOKKEEPING and not is_view(each)]
    return sum(
        1 if each.op is not Op.LOAD and any(map(is_array, each.args)) else 0.1 for each in parts
    )


def _starts_anew(node: Node, run: Sequence[Node]) -> bool:
    # Flags do not tell which node raised them, so a kernel keeps to one `np.errstate`.
    earlier = next((each for each in reversed(run) if each.op is Op.UFUNC), node)
    return node.op is Op.UFUNC and node.errstate != earlier.errstate


def _in_force(nodes: Sequence[Node]) -> Node | None:
    """The checkpoint in force after the nodes, if it is among them and the same on all paths."""
    for node in reversed(nodes):
        if node.op is Op.CHECKPOINT:
            return node
        arms = [arm for arm in node.blocks if node.op in LOOPS or arm.nodes[-1].op is Op.YIELD]
        if any(each.op is Op.CHECKPOINT for arm in arms for each in arm.walk()):
            return _in_force(arms[0].nodes) if node.op is Op.IF and len(arms) == 1 else None
    return None
