"""A cache entry: one generated function that checks the guards, runs the graph and leaves it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NoReturn

from tracelab.backend import Shelf, compile_graph
from tracelab.errors import InternalError
from tracelab.graph.graph import Graph
from tracelab.graph.ir import LOOPS, Node, Op, SideExit
from tracelab.graph.types import ArrayType
from tracelab.guards.script import HELPERS, Loader, define, guard_lines
from tracelab.runtime import costs
from tracelab.settings import Options
from tracelab.timeline.trace import Trace
from tracelab.tracer.capture import Capture
from tracelab.tracer.exits import Exit
from tracelab.tracer.rebuilt import Suspension

if TYPE_CHECKING:
    from tracelab.runtime.cache import Cache

_BOOKKEEPING = (Op.RETURN, Op.EXIT, Op.CHECKPOINT, Op.FAIL)


class Door:
    """An exit as the trampoline knows it. Without a `number`, it is a checkpoint."""

    __slots__ = ("entry", "is_open", "next", "number", "region", "toll")

    def __init__(self, entry: Entry, exit: Exit | None = None) -> None:
        record = exit.record if exit else None
        self.entry = entry
        self.number = None if record is None else entry.trace.add_break(record)
        self.region = exit.region if exit else None
        self.is_open = self.region == frozenset()  # CPython has nothing to run here.
        self.toll = costs.toll(len(record.stack) - 1) if record else 0.0
        # The caches of the places where tracing has resumed after it.
        self.next: dict[Hashable, Cache] = {}


class Stop:
    """A call that is not over yet. Without a `suspension`, it has not begun."""

    __slots__ = ("door", "error", "suspension")

    def __init__(
        self, door: Door | None, suspension: Suspension | None, error: BaseException | None = None
    ) -> None:
        self.door = door
        self.suspension = suspension
        self.error = error


# The guards of an entry did not hold.
MISS = Stop(None, None)
# There is no entry for this call, and there will be none.
PLAIN = Stop(None, None)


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
        shelf: Shelf | None = None,
    ) -> None:
        """With `equal_code`, guards on code objects also accept copies of them."""
        self.capture = capture
        self.trace = trace
        self.shelf = shelf or Shelf()
        self.steps = trace.step_count if steps is None else steps
        self.computes = any(_works_on_numbers(node) for node in capture.graph.body.walk())
        self.gain = costs.gain(capture, self.steps)
        self.doors = {0: Door(self)} | {n: Door(self, exit) for n, exit in capture.exits.items()}
        self.raised: set[str] = set()  # The kinds of exception that have left through its doors.
        self._ways_out: dict[int, Callable[..., Any]] = {}
        self._namespace = {
            **HELPERS,
            "MISS": MISS,
            "SideExit": SideExit,
            "Stop": Stop,
            "doors": self.doors,
            "graph": _runner(capture.graph, trace, options, self.shelf),
            "leave": self._leave,
            "own": self,
            "rebuilding_failed": _rebuilding_failed,
            "trace": trace,
        }
        self.source = self._entry_source(equal_code)
        self.run: Callable[[Any, Any], Any] = self._define(self.source, "entry")

    def _define(self, text: str, name: str) -> Any:
        self._namespace.update(self.capture.constants.objects)
        return define(text, name, self._namespace)

    def _entry_source(self, equal_code: bool) -> str:
        capture = self.capture
        loader = Loader(capture.constants)
        checks = guard_lines(capture.guards, capture.inputs, loader, equal_code=equal_code)
        lines = ["try:", *_indented(checks), "except Exception:", "    return MISS"]
        lines += ["trace.calls += 1", *self._gain_lines(loader)]
        ending = [] if capture.final is None else self._exit_lines(capture.final, loader)
        if capture.final is not None and len(capture.graph.body.nodes) == 1:
            return "\n".join(["def entry(F, S):", *_indented([*lines, *ending])])
        results = "" if capture.final is None else self._value_names(capture.final)
        inputs = ", ".join(loader.name(source) for source in capture.inputs)
        lines += [
            "try:",
            f"    {results and results + '= '}graph({inputs})",
            "except SideExit as side:",
            # The exit's code must not run while this is the exception being handled.
            "    way = [side.exit, side.values, side.error, side.cause]",
            "else:",
            *_indented(ending),
            "return leave(F, S, way)",
        ]
        return "\n".join(["def entry(F, S):", *_indented(lines)])

    def _gain_lines(self, loader: Loader) -> list[str]:
        """Where breaks are passed, keep `gain` in step with the sizes of each call."""
        sizes = [f"{loader.name(source)}.size" for source in costs.varying_inputs(self.capture)]
        if not sizes or not (self.trace.resumes or any(door.toll for door in self.doors.values())):
            return []
        fixed, with_one = (costs.gain(self.capture, self.steps, size) for size in (0, 1))
        largest = sizes[0] if len(sizes) == 1 else f"max({', '.join(sizes)})"
        return [f"own.gain = {fixed:.3g} + {with_one - fixed:.3g} * {largest}"]

    def _value_names(self, index: int) -> str:
        return "".join(f"{value.name}, " for value in self.capture.exits[index].values)

    def _exit_lines(self, index: int, loaded: Loader | None = None) -> list[str]:
        exit = self.capture.exits[index]
        result = f"Stop(doors[{index}], {exit.result})" if exit.suspends else exit.result
        body = [*exit.loader.lines(loaded.loads if loaded else ()), *exit.lines, f"return {result}"]
        handler = ["except Exception as error:", "    rebuilding_failed(error)"]
        return ["try:", *_indented(body), *handler]

    def _leave(self, function: Any, arguments: Any, way: list[Any]) -> Any:
        index, values, error, cause = way
        way.clear()
        door = self.doors[index]
        if cause and error is None and not self.capture.failures:
            text = f"the graph could not go on, so Python took over: {cause}"
            self.trace.note("fallback", text, self.trace.file, self.trace.line)
        if index == 0:
            return Stop(door, None, error)
        if index not in self._ways_out:
            header = f"def exit(F, S, {self._value_names(index)}):"
            text = "\n".join([header, *_indented(self._exit_lines(index))])
            self._ways_out[index] = self._define(text, "exit")
        outcome = self._ways_out[index](function, arguments, *values)
        if error is not None:
            outcome.error = error
        return outcome


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def _rebuilding_failed(error: Exception) -> NoReturn:
    if isinstance(error, MemoryError | RecursionError):
        raise error
    raise InternalError(
        f"the program's state could not be rebuilt after a graph ({error!r}); the graph has run,"
        " so the call cannot be repeated as plain Python"
    ) from error


def _runner(graph: Graph, trace: Trace, options: Options, shelf: Shelf) -> Callable[..., Any]:
    if options.backend == "eager" or all(node.op in _BOOKKEEPING for node in graph.body.nodes):
        return graph.evaluator()
    if not callable(options.backend):
        return compile_graph(graph, options, trace.add_kernel, shelf=shelf)
    compiled = options.backend(graph)
    if not callable(compiled):
        raise TypeError(f"a back end must return a callable, not {type(compiled).__name__}")
    return compiled  # type: ignore[no-any-return]


def _works_on_numbers(node: Node) -> bool:
    return node.op in LOOPS or any(type(value.type) is ArrayType for value in node.results)
