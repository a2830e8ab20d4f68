"""A cache entry: one generated function that checks the guards, runs the graph and leaves it."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Collection, Hashable
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tracelab import policy
from tracelab.array_libraries import is_array_class
from tracelab.backend import SavedKernels, compile_graph
from tracelab.errors import InternalError
from tracelab.graph import ops, safepoints
from tracelab.graph.ir import LOOPS, Node, Op, SideExit, values_of
from tracelab.graph.types import ArrayType, ObjectType
from tracelab.guards.script import HELPERS, Loader, define, guard_lines
from tracelab.runtime.dispatch.frames import Remainder, remainder
from tracelab.runtime.support import costs
from tracelab.runtime.support.polling import Poller
from tracelab.runtime.watch.probes import watched
from tracelab.settings import Options
from tracelab.timeline.meters import Account
from tracelab.timeline.trace import Trace
from tracelab.timing import clock
from tracelab.tracer.capture import Capture
from tracelab.tracer.exits.exits import Exit
from tracelab.tracer.inputs.safepoints import CHANGED
from tracelab.tracer.state import break_kinds
from tracelab.tracer.support.exit_helpers import Suspension

if TYPE_CHECKING:
    from tracelab.runtime.dispatch.cache import Cache


class ExitStub:
    """An exit as the trampoline knows it. Without a `number`, it is a checkpoint."""

    __slots__ = (
        *("account", "entry", "is_long", "is_open", "may_call_back", "may_pack"),
        *("next", "number", "region", "samples", "toll"),
    )

    def __init__(self, entry: Entry, exit: Exit | None = None) -> None:
        record = exit.record if exit else None
        self.entry = entry
        self.number = None if record is None else entry.trace.add_break(record)
        self.account: Account | None = None  # For the time that its break takes.
        self.region = exit.region if exit else None
        self.is_open = self.region == frozenset()  # CPython has nothing to run here.
        self.is_long: bool | None = None  # Whether it leaves a loop or a recursion to CPython.
        self.may_pack = record is not None and record.code == break_kinds.ITERATOR.code
        # Until the instruction is seen not to give a function to a library.
        self.may_call_back = self.region is not None and len(self.region) == 1
        self.toll = costs.toll(len(record.stack) - 1) if record else 0.0
        # The caches of the places where tracing has resumed after it.
        self.next: dict[Hashable, Cache] = {}
        # How long its first passes took, where all of that is overhead. None once it is priced.
        self.samples: list[float] | None = [] if record and entry.only_moves_objects else None

    def observe(self, seconds: float) -> None:
        """Getting here from the last break took so long. Guards and exits can be of any size."""
        samples = self.samples or []  # Another thread may just have priced it.
        self.samples = samples = [*samples, seconds]
        if len(samples) >= policy.PASSES_TIMED:
            if self.toll:  # A break with none is known to pay.
                self.toll = max(self.toll, costs.measured_toll(min(samples), self.entry.steps))
            self.samples = None


class Stop:
    """A call that is not over yet. Without a `suspension`, it has not begun."""

    __slots__ = ("error", "stub", "suspension")

    def __init__(
        self,
        stub: ExitStub | None,
        suspension: Suspension | None,
        error: BaseException | None = None,
    ) -> None:
        self.stub = stub
        self.suspension = suspension
        self.error = error


# The guards of an entry did not hold.
MISS = Stop(None, None)
# There is no entry for this call, and there will be none.
PLAIN = Stop(None, None)
# There is none yet, and the code has to run for longer before one is worth tracing.
LATER = Stop(None, None)


class Entry:
    """`run(function, arguments)` gives the function's result or a `Stop`."""

    def __init__(
        self,
        capture: Capture,
        trace: Trace,
        options: Options,
        *,
        equal_code: bool = False,
        steps: int | None = None,
        kernels: SavedKernels | None = None,
    ) -> None:
        """With `equal_code`, guards on code objects also accept copies of them."""
        self.capture = capture
        self.trace = trace
        self.kernels = kernels or SavedKernels()
        self.steps = trace.step_count if steps is None else steps
        self.has_arrays = any(map(_has_arrays, capture.graph.body.walk()))
        self.has_loops = any(node.op in LOOPS for node in capture.graph.body.walk())
        self.computes = any(_works_on_numbers(node) for node in capture.graph.body.walk())
        # Plain Python cannot be watched, so a watched call stays in its graphs at any cost.
        self._is_watched = capture.trips is not None
        calls = any(node.op is Op.CALL for node in capture.graph.body.walk())
        self.only_moves_objects = not (self.computes or calls)
        self.gain = math.inf if self._is_watched else costs.gain(capture, self.steps)
        self.stubs = {0: ExitStub(self)} | {
            n: ExitStub(self, exit) for n, exit in capture.exits.items()
        }
        self._ways_out: dict[int, Callable[..., Any]] = {}
        self._left_to_python: dict[int, Remainder] = {}  # By checkpoint.
        self._pollers: dict[int, Poller] = {}
        self._changes: dict[int, str] = {}  # What each safepoint last found to have changed.
        self._detours: dict[int, ExitStub] = {}  # The breaks that safepoints have become.
        self._may_break = not options.fullgraph
        self._is_native = options.backend != "eager"
        self._namespace = {
            **HELPERS,
            "MISS": MISS,
            "SideExit": SideExit,
            "Stop": Stop,
            "ask": self._has_changed,
            "deferred": safepoints.deferred,
            "stubs": self.stubs,
            "getframe": sys._getframe,
            "graph": _runner(capture, trace, options, self.kernels),
            "has_changed": safepoints.has_changed,
            "leave": self._leave,
            "own": self,
            "partial": functools.partial,
            "rebuilding_failed": _rebuilding_failed,
            "trace": trace,
        }
        self.source = self._entry_source(equal_code)
        self.run: Callable[[Any, Any], Any] = self._define(self.source, "entry")

    def is_slow(self) -> bool:
        """Whether an innermost loop on Python's own values has steps that no kernel takes."""
        nodes = self.trace.nodes
        loops = {node.id for node in nodes if node.op in ("for", "while")}
        parents = {node.id: node.parent for node in nodes}

        def loop_of(number: int) -> int:
            while (number := parents.get(number, -1)) >= 0 and number not in loops:
                pass
            return number

        innermost = loops - set(map(loop_of, loops))
        left = [number for each in self.trace.kernels if not each.native for number in each.nodes]
        return not self.has_arrays and any(loop_of(number) in innermost for number in left)

    def decline(self) -> None:
        """From now on, a call that passes the guards goes on as if the graph had failed at once."""
        self._namespace["graph"] = _decline
        text = "this graph is not run, since no kernel takes its inner loop"
        self.trace.note("fallback", text, self.trace.file, self.trace.line)

    def _define(self, text: str, name: str) -> Any:
        self._namespace.update(self.capture.constants.objects)
        return define(text, name, self._namespace)

    def _entry_source(self, equal_code: bool) -> str:
        capture = self.capture
        loader = Loader(capture.constants)
        checks = guard_lines(capture.guards, capture.inputs, loader, equal_code=equal_code)
        lines = ["try:", *_indented(checks), "except Exception:", "    return MISS"]
        lines += ["trace.calls += 1", *self._gain_lines(loader)]
        ending = [] if capture.final is None else self._exit_lines(capture.final, loader.loads)
        is_empty = len(capture.graph.body.nodes) == 1 and not self._is_watched
        if capture.final is not None and is_empty:
            return "\n".join(["def entry(F, S):", *_indented([*lines, *ending])])
        results = "" if capture.final is None else self._value_names(capture.final)
        inputs = ", ".join(loader.name(source) for source in capture.inputs)
        if self._is_native and capture.final is not None:
            interrupted = f'    way = [{capture.final}, ({results}), None, ""]'
            ending = ["if deferred:", interrupted, "else:", *_indented(ending)]
        is_polled = any(exit.polled for exit in capture.exits.values())
        # A list's length may be part of the source of another's item.
        may_change = is_polled or any(v.type == ObjectType(list) for v in capture.graph.body.params)
        lines += [
            *["token = has_changed.set(partial(ask, getframe()))"] * is_polled,
            "try:",
            f"    {results and results + '= '}graph({inputs})",
            "except SideExit as side:",
            # The exit's code must not run while this is the exception being handled.
            "    way = [side.exit, side.values, side.error, side.cause]",
            "else:",
            *_indented(ending),
            *["finally:", "    has_changed.reset(token)"] * is_polled,
            # Where the state may have changed, an exit must not load again what is loaded here.
            f"return leave(F, S, way, {'locals()' if may_change else '()'})",
        ]
        return "\n".join(["def entry(F, S):", *_indented(lines)])

    def _gain_lines(self, loader: Loader) -> list[str]:
        """Where breaks are passed, keep `gain` in step with the sizes of each call."""
        sizes = [f"{loader.name(source)}.size" for source in costs.varying_inputs(self.capture)]
        has_breaks = self.trace.resumes or any(stub.toll for stub in self.stubs.values())
        if self._is_watched or not (sizes and has_breaks):
            return []
        fixed, with_one = (costs.gain(self.capture, self.steps, size) for size in (0, 1))
        largest = sizes[0] if len(sizes) == 1 else f"max({', '.join(sizes)})"
        return [f"own.gain = {fixed:.3g} + {with_one - fixed:.3g} * {largest}"]

    def _value_names(self, index: int) -> str:
        return "".join(f"{value.name}, " for value in self.capture.exits[index].values)

    def _exit_lines(self, index: int, loaded: Collection[str]) -> list[str]:
        exit = self.capture.exits[index]
        result = f"Stop(stubs[{index}], {exit.result})" if exit.suspends else exit.result
        body = [*exit.loader.lines(loaded), *exit.lines, f"return {result}"]
        handler = ["except Exception as error:", "    rebuilding_failed(error)"]
        return ["try:", *_indented(body), *handler]

    def _has_changed(self, frame: FrameType, index: int) -> bool:
        """`frame` is that of the running entry, and `index` the exit of a safepoint."""
        loaded = frame.f_locals
        if index not in self._pollers:
            self._pollers[index] = Poller(self.capture.exits[index].polled, loaded)
        if label := self._pollers[index].changed(loaded):
            self._changes[index] = label
        return bool(label)

    def _detour(self, index: int) -> ExitStub:
        """The way on from a safepoint at which something had changed."""
        exit = self.capture.exits[index]
        assert exit.on_change is not None
        reason = exit.on_change.reason.replace(CHANGED, self._changes[index])
        if not self._may_break:
            text = f"the graph could not go on, so Python took over: {reason}"
            self.trace.note("fallback", text, exit.on_change.file, exit.on_change.line)
            return self.stubs[index]
        if index not in self._detours:
            record = dataclasses.replace(exit.on_change, reason=reason)
            taken = dataclasses.replace(exit, record=record, region=frozenset())
            self._detours[index] = ExitStub(self, taken)
        return self._detours[index]

    def _leave(self, function: Any, arguments: Any, way: list[Any], loaded: Any) -> Any:
        index, values, error, cause = way
        way.clear()
        stub = self.stubs[index]
        if type(error) is safepoints.Invalidated:
            stub, error, cause = self._detour(index), None, ""
        if safepoints.deferred:
            error = safepoints.take_deferred() or error
        if error is not None or self.capture.failures:
            cause = ""
        if index == 0:
            self._note_fallback(cause, index, None)
            return Stop(stub, None, error)
        if index not in self._ways_out:
            kept = [name for name in self.capture.exits[index].loader.loads if name in loaded]
            lines = [f"{name} = loaded[{name!r}]" for name in kept] + self._exit_lines(index, kept)
            header = f"def exit(F, S, loaded, {self._value_names(index)}):"
            with clock.compiling(self.trace.file, self.trace.line, self.trace.function):
                self._ways_out[index] = self._define("\n".join([header, *_indented(lines)]), "exit")
        outcome = self._ways_out[index](function, arguments, loaded, *values)
        if type(outcome) is Stop:
            outcome.stub, outcome.error = stub, error
            self._note_fallback(cause, index, outcome.suspension)
        elif error is not None:
            raise error
        return outcome

    def _note_fallback(self, cause: str, index: int, suspension: Suspension | None) -> None:
        """A note with no lines is about the whole function."""
        if not cause:
            return
        if index not in self._left_to_python:
            whole = Remainder(self.trace.file, self.trace.line, (), "")
            self._left_to_python[index] = (suspension and remainder(suspension)) or whole
        file, line, lines, remark = self._left_to_python[index]
        text = f"the graph could not go on, so Python took over: {cause}{remark}"
        self.trace.note("fallback", text, file, line, lines)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def _rebuilding_failed(error: Exception) -> NoReturn:
    if isinstance(error, MemoryError | RecursionError):
        raise error
    raise InternalError(
        f"the program's state could not be rebuilt after a graph ({error!r}); the graph has run,"
        " so the call cannot be repeated as plain Python"
    ) from error


def _runner(
    capture: Capture, trace: Trace, options: Options, kernels: SavedKernels
) -> Callable[..., Any]:
    graph = capture.graph
    if capture.trips is not None:
        return watched(capture, trace)
    graph.warned = trace.warned
    if options.backend == "eager" or all(node.op in ops.BOOKKEEPING for node in graph.body.nodes):
        return graph.evaluator()
    if not callable(options.backend):
        return compile_graph(graph, options, trace.add_kernel, saved=kernels, trace=trace)
    compiled = options.backend(graph)
    if not callable(compiled):
        raise TypeError(f"a back end must return a callable, not {type(compiled).__name__}")
    return compiled  # type: ignore[no-any-return]


def _works_on_numbers(node: Node) -> bool:
    return node.op in LOOPS or any(type(value.type) is ArrayType for value in node.results)


def _has_arrays(node: Node) -> bool:
    """Or anything else of NumPy's, pandas' or SciPy's."""
    types = [value.type for value in (*values_of(node), *node.results)]
    classes = [getattr(each, "cls", np.ndarray) for each in types]
    return any(map(is_array_class, classes))


def _decline(*_: object) -> NoReturn:
    raise SideExit(0, ())
