"""Turns a graph into a Python function that calls NumPy: the reference for every back end."""

from __future__ import annotations

import builtins
import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tracelab.cpython.line_table import line_table
from tracelab.cpython.reader import Position
from tracelab.cpython.snapshots import Place
from tracelab.cpython.warning_state import may_raise
from tracelab.errors import InternalError
from tracelab.graph import ops, safepoints
from tracelab.graph.ir import Block, Failure, Node, Op, SideExit, Value, carried_by, has_effect
from tracelab.graph.source import Writer, function_identifier
from tracelab.graph.spots import is_library_work, spot_of
from tracelab.graph.stopwatch import stopwatch
from tracelab.graph.syntax import ATOM
from tracelab.graph.types import ArrayType, ScalarType, is_number
from tracelab.timeline.meters import Spot
from tracelab.timing.stacks import GRAPH_SPOT

# CPython compiles at most 20 nested loops, `try` and `with` blocks, and 100 levels of indentation.
_DEEPEST = 16
# Below this many elements, one temporary costs less than asking whether it can be spared.
_SMALL = 2048
_HARMLESS = frozenset(("ignore", "warn", "print"))
_POWERS = frozenset(map(id, (pow, operator.pow, operator.ipow)))


def floating_errors_raise() -> bool:
    """Whether `np.errstate` or a warning filter may turn a floating-point event into an error."""
    return may_raise(RuntimeWarning) or not _HARMLESS.issuperset(np.geterr().values())


def _may_warn(node: Node) -> bool:
    return node.op in ops.SIGNALLING or (node.op is Op.CALL and not node.call.kernel)


def _may_not_fit(value: Any, dtype: np.dtype[Any]) -> bool:
    """Whether converting it can raise a floating-point flag."""
    found = value.type if isinstance(value, Value) else is_number(value) and ScalarType(type(value))
    if not isinstance(found, ArrayType | ScalarType) or np.can_cast(found.dtype, dtype):
        return False
    if dtype.kind in "iu":  # A scalar that is no integer raises before the write.
        return isinstance(found, ArrayType) and found.dtype.kind in "fc"
    return dtype.kind in "fc" and (found.dtype.kind in "fc" or dtype == np.float16)


def _fitting(value: Any, dtype: np.dtype[Any], is_safe: bool) -> Any:
    """Unless it `is_safe`, converted already, so that any event comes before the write."""
    return value if is_safe else np.asarray(value).astype(dtype)


class _Generator(Writer):
    """Adds constants, result checks, checkpoints and `del` to the readable source."""

    longest_nested = 160  # Too short to reach CPython's limit of 200 nested parentheses.

    def __init__(self, body: Block) -> None:
        super().__init__(body)
        self.namespace: dict[str, Any] = {"Failure": Failure, "SideExit": SideExit}
        self.namespace["__builtins__"] = builtins  # C code that imports looks for it here.
        self.parts: list[tuple[str, Node | None]] = []  # Functions that hold too deep a nest.
        self.shared: dict[str, None] = {}  # The variables that those assign.
        self.writes_in_place = False
        self.countdowns: list[str] = []  # They set up the variables that time each loop's polls.
        self._calls_kernels = any(node.call.kernel for node in body.walk())
        self._constants: dict[int, str] = {}
        self._warns_at: tuple[str, int] | None = None
        self._outer_loops = 0  # How many of the loops lie outside the function being written.

    def constant(self, value: Any) -> str:
        name = self._constants.get(id(value))
        if name is None:
            name = self._constants[id(value)] = f"_c{len(self._constants)}"
            self.namespace[name] = value
        return name

    def approach(self, node: Node) -> None:
        # What may warn must not be nested in a statement that stands for another line.
        place = node.origin.file, node.origin.line
        if self._warns_at not in (None, place):
            self.flush()
            self._warns_at = None
        if _may_warn(node):
            self._warns_at = place

    def release(self) -> None:
        names = [self.name(value) for value in self.dying if value not in self.nested]
        if names:
            self.line(f"del {', '.join(names)}")
        self.dying.clear()

    def is_checked(self, node: Node) -> bool:
        if node.op is Op.PYTHON and id(node.attrs["function"]) in _POWERS:
            return not (type(node.args[1]) is int and node.args[1] >= 0)
        return node.op is Op.CALL and not node.call.kernel

    def check_results(self, node: Node) -> None:
        for value in node.results:
            # After an effect there is no way back to the checkpoint.
            error = InternalError if has_effect(node) else Failure
            message = self.constant(f"a result was not of the expected type, {value.type}")
            test = " or ".join(self._mismatches(value))
            self.line(f"if {test}: raise {self.constant(error)}({message})", node)

    def _mismatches(self, value: Value) -> list[str]:
        name, type = value.name, value.type
        if not isinstance(type, ArrayType):
            return [f"type({name}) is not {self.constant(type.cls)}"]
        tests = [
            f"type({name}) is not {self.constant(np.ndarray)}",
            f"{name}.dtype != {self.constant(type.dtype)}",
        ]
        known = {axis: dim for axis, dim in enumerate(type.shape) if isinstance(dim, int)}
        if len(known) == type.ndim:
            return [*tests, f"{name}.shape != {self.text(type.shape)}"]
        lengths = [f"{name}.shape[{axis}] != {dim}" for axis, dim in known.items()]
        return [*tests, f"{name}.ndim != {type.ndim}", *lengths]

    def update(self, node: Node, store: Node) -> None:
        # NumPy reports a floating-point error after it has written `out`. Going back to the
        # checkpoint would then write twice, so a temporary is used whenever one can be raised.
        target = store.args[0]
        size = math.prod(dim if isinstance(dim, int) else _SMALL for dim in target.type.shape)
        worthwhile = self.loops or size >= _SMALL
        direct = None
        if worthwhile and _HARMLESS.issuperset(mode for _, mode in node.errstate):
            pending = dict(self.pending)
            direct = self.in_place(node, target)
            self.pending = pending
        value = self.expression(node)[0]
        staged = f"{self.text(target, ATOM)}[...] = {value}"
        if direct:
            self.writes_in_place = True
            self.statement(f"if _in_place: {direct}", node)
        self.statement(f"else: {staged}" if direct else staged, node)

    def stored(self, node: Node) -> str:
        # Likewise a store reports that a value did not fit only once it has written them all.
        target, _, value = node.args
        text = super().stored(node)
        if not _may_not_fit(value, target.type.dtype):
            return text
        self.writes_in_place = True
        is_safe = "_in_place" if _HARMLESS.issuperset(m for _, m in node.errstate) else "False"
        return f"{self.constant(_fitting)}({text}, {self.constant(target.type.dtype)}, {is_safe})"

    def check(self, node: Node) -> None:
        self.statement(f"if not {self.text(node.args[0], ATOM)}: raise Failure", node)

    def checkpoint(self, node: Node) -> None:
        self.statement(f"_checkpoint = {self.text((node.attrs['exit'], *node.args))}", node)
        self._take_interrupt()
        if node.attrs.get("polled"):
            left, _, _ = names = _countdown(node)
            self.countdowns.append(f"{', '.join(names)} = 1, 1, 0.0")
            poll = f"{self.constant(safepoints.poll_timed)}({node.attrs['exit']:d}, "
            self.line(f"if not ({left} := {left} - 1):", node)
            self.line(f"    {', '.join(names)} = {poll}{', '.join(names[1:])})", node)

    def _take_interrupt(self) -> None:
        if self._calls_kernels:
            waiting, take = map(self.constant, (safepoints.deferred, safepoints.raise_deferred))
            self.line(f"if {waiting}: {take}()")

    def statement(self, text: str, node: Node) -> None:
        if node.op is Op.CALL:
            self._take_interrupt()
        super().statement(text, node)

    def suite(self, block: Block, owner: Node) -> None:
        if owner.op is not Op.IF and block.nodes[0].op is not Op.CHECKPOINT:
            self.depth += 1
            self._take_interrupt()
            self.depth -= 1
        super().suite(block, owner)

    def exit(self, node: Node) -> None:
        self.statement(f"raise SideExit({node.attrs['exit']:d}, {self.text(node.args)})", node)

    def fail(self, node: Node) -> None:
        self.statement("raise Failure", node)

    def jump(self, op: Op) -> None:
        local = len(self.loops) > self._outer_loops
        self.line(op.value if local else f"return {op.value!r}")

    def control(self, node: Node) -> None:
        if self.depth < _DEEPEST:
            super().control(node)
            return
        self.flush()
        names = self._assigned_in(node)
        self.shared.update(names)
        outer = self.lines, self.depth, self._outer_loops
        self.lines, self.depth, self._outer_loops = [], 1, len(self.loops)
        self.line(f"def _part{node.id}():", node)
        self.depth = 2
        self.line(f"nonlocal {', '.join(['_checkpoint', *names])}")
        super().control(node)
        self.parts += self.lines
        self.lines, self.depth, self._outer_loops = outer
        self.line(f"_jump = _part{node.id}()", node)
        for op in (Op.BREAK, Op.CONTINUE) if self.loops else ():
            self.line(f"if _jump == {op.value!r}:")
            self.depth += 1
            self.jump(op)
            self.depth -= 1

    def _assigned_in(self, node: Node) -> dict[str, None]:
        values = [*carried_by(self.loops[-1])[0]] if self.loops else []
        values += self.dying + self.lives.dead_after.get(node, [])
        counters: list[str] = []
        for inner in Block((), [node]).walk():
            counters += _countdown(inner) if inner.attrs.get("polled") else ()
            values += inner.results
            for block in inner.blocks:
                values += block.params
        return dict.fromkeys([*map(self.name, values), *counters])


def _countdown(safepoint: Node) -> list[str]:
    return [f"_{name}{safepoint.id}" for name in ("left", "trips", "since")]


class _TimedGenerator(_Generator):
    """Gives each node a statement of its own, and tells a stopwatch when that starts."""

    longest_nested = 0

    def statement(self, text: str, node: Node) -> None:
        if not text.startswith("else:"):
            super().statement(f"_switch({self.constant(node)})", node)
        super().statement(text, node)


def generate(name: str, body: Block) -> Callable[..., tuple[Any, ...]]:
    """The function that runs a graph, with its body's parameters as its own."""
    watch = stopwatch.get()
    writer = _TimedGenerator(body) if watch else _Generator(body)
    writer.depth = 2
    writer.block(body)
    inputs = [param.name for param in body.params]
    start = ["_checkpoint = (0,)", *[f"{shared} = None" for shared in writer.shared]]
    start += writer.countdowns
    if writer.writes_in_place:
        start.append(f"_in_place = not {writer.constant(floating_errors_raise)}()")
    if watch:
        writer.namespace["_switch"] = watch.switch
        start.append("_caller = _switch(None)")
    lines: list[tuple[str, Node | None]] = [
        (f"def _graph({', '.join(inputs)}):", None),
        *[(f"    {text}", None) for text in start],
        *writer.parts,
        ("    try:", None),
        *writer.lines,
        ("    except SideExit:", None),
        ("        raise", None),
        ("    except BaseException as _error:", None),
        ("        raise _leave(_error, _checkpoint) from None", None),
        *([("    finally: _switch(_caller)", None)] if watch else []),
    ]
    module = compile("\n".join([text for text, _ in lines]), "<tracelab graph>", "exec")
    code = next(const for const in module.co_consts if isinstance(const, CodeType))
    kind = "library" if any(map(is_library_work, body.walk())) else "python"
    places = _Places([node for _, node in lines], function_identifier(name), kind)
    writer.namespace["_leave"] = places.leave
    writer.namespace[GRAPH_SPOT] = places.spot
    return FunctionType(places.relocate(code), writer.namespace)


class _Places:
    """Knows the node behind each generated line, and gives the code the user's lines instead.

    NumPy's warnings then point at the user's source, as they do in plain code.
    """

    def __init__(self, nodes: Sequence[Node | None], name: str, kind: str) -> None:
        """`kind` is that of the graph's time."""
        self._nodes = nodes
        self._kind = kind
        self._name = name
        # Code has one file: the caller's, unless all that can warn is in one helper's.
        self._file = next((node.origin.file for node in nodes if node and node.origin.file), "")
        files = {node.origin.file for node in nodes if node and _may_warn(node)}
        if len(files) == 1:
            self._file = files.pop() or self._file
        self._originals: dict[int, CodeType] = {}
        self._ends: dict[int, list[tuple[int, Node | None, Node | None]]] = {}

    def relocate(self, code: CodeType) -> CodeType:
        runs, line = [], 1
        for start, end, generated in code.co_lines():
            node = self._nodes[generated - 1] if generated else None
            if node and node.origin.file == self._file and node.origin.line > 0:
                line = node.origin.line
            runs.append((Position(line, line, None, None), (end - start) // 2))
        moved = code.replace(
            co_name=self._name,
            co_qualname=self._name,
            co_filename=self._file or code.co_filename,
            co_firstlineno=1,
            co_linetable=line_table(runs, 1),
            co_consts=tuple(
                [self.relocate(each) if type(each) is CodeType else each for each in code.co_consts]
            ),
        )
        self._originals[id(moved)] = code
        return moved

    def spot(self, place: Place, is_native: bool) -> Spot | None:
        """For the sampler. On the way to a kernel, it has seen the end of the statement before."""
        if (ends := self._ends.get(key := id(place.code))) is None:
            ends, last = [], None
            for _, end, line in self._originals[key].co_lines():
                node = self._nodes[line - 1] if line else None
                last = node if node and node.origin.line and not node.call.kernel else last
                ends.append((end, node, last))
            self._ends[key] = ends
        _, node, last = ends[bisect_right(ends, place.offset, key=operator.itemgetter(0))]
        if is_native and node and node.call.kernel:
            return getattr(node.call.owner, "spot", None) or spot_of(node, "native")
        return spot_of(last, self._kind) if last else None

    def leave(self, error: BaseException, checkpoint: tuple[Any, ...]) -> SideExit:
        """The exit that a failure takes."""
        node, entry = None, error.__traceback__
        while entry and (code := self._originals.get(id(entry.tb_frame.f_code))):
            line = next(line for _, end, line in code.co_lines() if entry.tb_lasti < end)
            node, entry = self._nodes[line - 1] if line else None, entry.tb_next
        if isinstance(error, safepoints.Interrupt):
            error, entry, travels, cause = error.error, None, True, "a signal"
        elif isinstance(error, Failure):
            travels, cause = False, str(error) or "an assumption of the trace did not hold"
        else:
            # A kernel raises `Failure` wherever going back is sound.
            is_final = node is not None and node.call.is_final
            is_interrupt = not isinstance(error, Exception) or safepoints.is_from_handler(error)
            travels, cause = is_final or is_interrupt, type(error).__name__
        if node and node.origin.line:
            cause += f" (line {node.origin.line})"
        error.__traceback__ = entry
        return SideExit(checkpoint[0], checkpoint[1:], error if travels else None, cause)
