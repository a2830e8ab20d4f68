"""The entries of one function, or of one place where it resumes, and how a new one is made."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Hashable
from time import perf_counter
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from tracelab import backend, collector, policy
from tracelab.backend.machine.interrupts import lazily
from tracelab.breaks import Unsupported
from tracelab.cpython.decode import decode
from tracelab.cpython.layouts import ASSUMED_LAYOUTS
from tracelab.cpython.versions import is_monitored
from tracelab.errors import InternalError, RecompileLimitError, TracelabError
from tracelab.graph import ops
from tracelab.graph.describe import describe
from tracelab.guards.failures import failures
from tracelab.runtime.dispatch.edits import Definition, definitions_in
from tracelab.runtime.dispatch.entries import LATER, MISS, PLAIN, Entry, ExitStub, Stop
from tracelab.runtime.dispatch.frames import enclosing_loops
from tracelab.runtime.support import recording, refusals
from tracelab.runtime.support.tracebacks import tidy
from tracelab.settings import Options, config
from tracelab.timeline import Session, environ
from tracelab.timeline.activity import compiling
from tracelab.timeline.masking import secrets_of
from tracelab.timeline.meters import Meter, Spot, Window
from tracelab.timeline.records import BreakRecord, NodeRecord, RecompileRecord
from tracelab.timeline.trace import Trace
from tracelab.timeline.verdicts import object_lines
from tracelab.timing import clock
from tracelab.tracer.capture import Capture, GaveUp, Request, capture
from tracelab.tracer.inputs.graph_inputs import ValueProfile
from tracelab.tracer.record.recorder import break_at_start
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.signals import LoopEntries
from tracelab.tracer.support.exit_helpers import Suspension

if TYPE_CHECKING:
    from tracelab.runtime.dispatch.handover import Handover

# With this many entries, conditions on input numbers are traced both ways instead of guarded.
_MANY_ENTRIES = 4
# The tracer's own calls need about this much of the recursion limit.
_HEADROOM = 300

_POSTPONED = (
    "tracing was put off, since it would have cost more than the code had taken so far. Such code"
    " runs as plain Python until it proves hot; `--wait` or `background=False` traces it at once"
)

# A program that keeps defining its functions anew must still reach `recompile_limit`.
_MOST_EDITS = 200

_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


@lazily
def _handover_module() -> ModuleType:
    from tracelab.runtime.dispatch import handover

    return handover


def compiler_lock() -> threading.RLock:
    """Whoever holds it sees no entry being added."""
    return _lock


class Unit:
    """All that has been compiled for one function."""

    def __init__(self, code: CodeType, name: str, home: str, options: Options) -> None:
        self.name = name
        self.file, self.line = code.co_filename, code.co_firstlineno
        self.home = home
        self.options = options
        self.session = Session(name)
        self.meter = Meter(home)
        self.rate = clock.Rate()
        self.session.measure(Window([self.meter]))
        spot = Spot(self.file, self.line, name, "python")
        self.call_account, self.plain_account, self.fallback_account = (
            self.meter.account(cause, spot) for cause in ("call", "plain", "fallback")
        )
        self.token = os.urandom(16).hex()  # By it, another process knows copies of the function.
        self.is_for_copies = False  # Each of them has its own, equal code objects.
        self.is_private = False  # Made by tracelab for a measurement, so nobody else hears of it.
        self.watched_calls = itertools.count()
        self._definitions: dict[Trace, list[Definition]] = {}
        self._edits = 0
        self.start = Cache(self)
        self.clear()

    def clear(self) -> None:
        self.start.clear()
        self.resumptions: dict[Hashable, Cache] = {}
        self.callbacks: dict[object, Any] = {}  # See `callbacks`.
        self.warned_of: set[str] = set()
        self.endless: set[tuple[str, int]] = set()
        self.loop_entries: LoopEntries = {}
        self.seconds_in_loops = 0.0  # Of tracing from breaks that lie in loops.
        self.traces_in_loops = self.restarts = 0
        self._loss = 0.0
        # The other back ends, `fullgraph` and `watch` are there to see every graph.
        options = self.options
        waits = options.fullgraph or options.watch or options.backend != "numba"
        self.allowance = policy.Allowance() if options.background and not waits else None
        self.brief_calls = 0  # In a row, while it waited for a trace.
        self.postponed: Trace | None = None  # It tells of all that was put off.
        self.suits_objects = options.suits_objects
        self._handover: Handover | None = None

    def objects(self) -> Handover | None:
        """The object compiler, where it may take over what would otherwise be plain Python."""
        if not self.suits_objects or self.is_observed() or _is_stack_deep():
            return None
        if self._handover is None and ASSUMED_LAYOUTS.holds():
            with clock.compiling(self.file, self.line, self.name):
                self._handover = _handover_module().Handover(self)
        return self._handover

    def is_observed(self) -> bool:
        """A debugger or a profiler goes on seeing the code that the tracer leaves to CPython."""
        return sys.gettrace() is not None or sys.getprofile() is not None or is_monitored()

    def has_array_work(self) -> bool:
        if self.callbacks or (self._handover is not None and self._handover.tier.works_on_arrays):
            return True
        caches = self.start, *self.resumptions.values()
        return any(entry.has_arrays for cache in caches for entry in cache.entries)

    def new_object_trace(self, name: str, file: str, line: int) -> Trace:
        trace = self.start.new_trace()
        trace.function, trace.file, trace.line = name, file, line
        return trace

    def publish_objects(self, trace: Trace) -> None:
        """Earlier notes that its lines run as plain Python are no longer true."""
        taken = {*object_lines(trace), *[(trace.file, trace.line)] * trace.entry}
        for earlier in list(self._definitions):
            notes = earlier.notes
            earlier.notes = [n for n in notes if n.kind != "plain" or (n.file, n.line) not in taken]
        self.publish(trace)

    def report_fault(self, trace: Trace, error: Exception) -> None:
        was_closed = self.start.is_closed
        problem = self.start.fault(trace, error)
        self.start.is_closed = was_closed
        trace.finish(seconds=0.0, guard_source="", entry=False)
        self.publish(trace)
        if isinstance(problem, Warning):
            refusals.warn(problem)
        elif problem is not None:
            raise problem

    def audience(self) -> tuple[Session, ...]:
        return (self.session,) if self.is_private else recording.audience(self.session)

    def adopt(self, callback: Unit) -> None:
        """Show a callback's traces with these. Nobody asked for them, so they give no warning."""
        callback.is_private = self.is_private
        callback.warned_of.add("limit")
        if callback is not self:
            self.session.follow(callback.session, failures=False)

    def drop_outdated(self) -> None:
        """Forget what was traced through a function that has been edited, and what follows it."""
        gone: set[Trace] = set()
        for trace, definitions in list(self._definitions.items()):
            is_orphan = trace.resumes is not None and trace.resumes[0] in gone
            if is_orphan or any(each.is_outdated for each in definitions):
                gone.add(trace)
        if not gone or self._edits >= _MOST_EDITS:
            return
        with _lock:
            self._edits += 1
            self._definitions = {t: d for t, d in self._definitions.items() if t not in gone}
            caches = [self.start, *self.resumptions.values()]
            kept = [[each for each in cache.entries if each.trace not in gone] for cache in caches]
            resumptions = self.resumptions
            self.clear()
            self.resumptions = resumptions
            for cache, entries in zip(caches, kept, strict=True):
                cache.clear()
                for entry in reversed(entries):
                    cache.add(entry)
                if cache.stub is not None and cache.stub.entry.trace in gone:
                    cache.stub = None
        self.session.drop(gone)

    def publish(self, trace: Trace) -> None:
        self._definitions[trace] = definitions_in(trace)
        if self.is_private:
            self.session.add(trace)
        else:
            recording.publish(trace, self.session)

    def warning(self, topic: str, text: str) -> UserWarning | None:
        """The warning to give, unless there has been one on this topic."""
        if topic in self.warned_of or self.is_private:
            return None
        self.warned_of.add(topic)
        return UserWarning(text)

    def postpone(self, wasted: float = 0.0) -> None:
        """Record that code runs as plain Python for now, perhaps after seconds of tracing."""
        if self.postponed is None:
            self.postponed = trace = self.start.new_trace()
            trace.note("background", _POSTPONED, self.file, self.line)
            trace.finish(seconds=0.0, guard_source="", entry=False)
            self.publish(trace)
        self.postponed.tracing_s += wasted

    def cache_at(self, suspension: Suspension, stub: ExitStub | None) -> Cache:
        """The cache for the place where these frames stand."""
        frames = suspension.frames
        place = (*[(frame.index, len(frame.stack)) for frame in frames], *suspension.afters)
        cache = self.cache_for(tuple(frame.code for frame in frames), place)
        if cache.stub is None:
            cache.stub, cache.is_in_loop = stub, bool(enclosing_loops(suspension))
            cache.is_at_loop = frames[-1].index in decode(frames[-1].code).flow.loops
        return cache

    def cache_for(self, codes: tuple[CodeType, ...], place: Hashable) -> Cache:
        return self.resumptions.setdefault((*map(id, codes), place), Cache(self, codes, place))

    def count_entries(self) -> int:
        entries = [e for cache in (self.start, *self.resumptions.values()) for e in cache.entries]
        return sum(1 if entry.computes else policy.IDLE_WEIGHT for entry in entries)

    def account(self, loss: float) -> None:
        """A call has lost about this many microseconds to its breaks, or gained if negative."""
        self._loss = max(self._loss + loss, 0.0)
        # A back end of the user's own is there to see the graphs run.
        if (
            self._loss > policy.MOST_LOSS
            and self.start.entries
            and not callable(self.options.backend)
        ):
            self._loss = 0.0
            if self.has_array_work() or not self.start.hand_over():
                self.start.rest()


class Cache:
    """`entries` are the latest first. A call from the start tries the functions in `runs`."""

    def __init__(self, unit: Unit, codes: tuple[CodeType, ...] = (), place: Hashable = ()) -> None:
        self.unit = unit
        self.codes = codes  # Of the frames to resume. Keeping them keeps their ids in use.
        self.place = place
        self.stub: ExitStub | None = None  # The first that led here.
        self.is_in_loop = self.is_at_loop = False
        self.clear()

    def clear(self) -> None:
        self.entries: tuple[Entry, ...] = ()
        self.runs: tuple[Callable[[Any, Any], Any], ...] = ()
        self._first: tuple[Callable[[Any, Any], Any], ...] = ()
        self.value_profile = ValueProfile()
        self.is_closed = False
        self._limit_reached: int | None = None
        self._wakes_at = 0.0

    def add(self, entry: Entry) -> None:
        self.entries = (entry, *self.entries)
        self._wake()

    def _wake(self) -> None:
        self.runs = (*self._first, *[entry.run for entry in self.entries])

    def hand_over(self, *, is_sole: bool = False) -> bool:
        """Offer calls to the object compiler before the entries."""
        if (objects := self.unit.objects()) is not None:
            objects.has_calls, objects.is_sole = True, objects.is_sole or is_sole
            self._first = (objects.call,)
            self._wake()
        return objects is not None

    def rest(self) -> None:
        """Let calls run as plain Python, but only for a while: later ones may have more to do."""
        self._wakes_at = perf_counter() + policy.REST_SECONDS
        self.runs = (self._resting,)
        trace = self.entries[0].trace
        text = "many of its calls run as plain Python: its graphs save less than its breaks cost"
        trace.note("plain", text, trace.file, trace.line)

    def _resting(self, function: Any, arguments: Any) -> Stop:
        if perf_counter() < self._wakes_at:
            return PLAIN
        self._wake()
        return MISS

    def call(self, function: FunctionType, arguments: Any) -> Any:
        """Run the entry that fits, compiling one if need be. Gives a result or a `Stop`."""
        unit = self.unit
        while True:
            entries = self.entries
            for each in entries:
                if (outcome := each.run(function, arguments)) is not MISS:
                    return outcome
            if self.is_closed or self._limit_reached == config.recompile_limit:
                return PLAIN
            attempt = unit.allowance.grant(self, unit.audience()[1:]) if unit.allowance else None
            if unit.allowance and attempt is None:
                return LATER
            with clock.compiling(self.unit.file, self.unit.line, self.unit.name), _lock:
                if self.entries is not entries:
                    continue
                try:
                    entry = None if self.is_closed else self.compile(function, arguments, attempt)
                except policy.PostponedError:
                    return LATER
                except BaseException as error:
                    if not self.codes:
                        raise
                    # It is raised in the frames, whose `finally` and `with` blocks are still open.
                    tidy(error)
                    return Stop(None, None, error)
            # Its guards may fail at once, where another thread has changed what they read.
            runs = (entry.run,) if entry else self._first if self.is_closed else ()
            outcome = runs[0](function, arguments) if runs else PLAIN
            return PLAIN if outcome is MISS else outcome

    def compile(
        self, function: FunctionType, arguments: Any, attempt: policy.Attempt | None = None
    ) -> Entry | None:
        if _is_stack_deep():
            return None
        self.unit.drop_outdated()
        trace, began = self.new_trace(), perf_counter()
        handled = sys.exception()
        entry: Entry | None = None
        problem: Exception | None = None
        try:
            self._explain_misses(trace, function, arguments)
            limit = config.recompile_limit
            if self.is_in_loop and self.unit.seconds_in_loops > policy.MOST_SECONDS_IN_LOOPS:
                cause = Unsupported(
                    break_kinds.BUDGET,
                    what=f"{policy.MOST_SECONDS_IN_LOOPS} s at the breaks in its loops",
                )
                raise GaveUp(break_at_start(cause, trace))
            if (
                len(self.entries) < limit
                and self.unit.count_entries() < limit * policy.OVERALL_LIMIT
            ):
                with compiling(f"tracing {self.unit.name}"):
                    entry = self._trace(trace, function, arguments, handled, attempt)
            else:
                problem = self._reach_limit(trace, function)
        except policy.PostponedError:
            self._settle(attempt, is_finished=False)
            self.unit.postpone(perf_counter() - began)
            raise
        except GaveUp as stop:
            problem = self.give_up(trace, stop.record)
        except RecursionError:
            cause = Unsupported(break_kinds.BUDGET, what="Python's recursion limit was reached")
            problem = self.give_up(trace, break_at_start(cause, trace))
        except TracelabError as error:
            problem = error
        except Exception as error:
            problem = self.fault(trace, error)
        self._settle(attempt, is_finished=True)
        source = entry.source if entry else ""
        trace.finish(seconds=perf_counter() - began, guard_source=source, entry=bool(entry))
        self.unit.seconds_in_loops += trace.tracing_s * self.is_in_loop
        self.unit.traces_in_loops += self.is_in_loop
        self.unit.restarts += sum(note.kind == "restart" for note in trace.notes)
        self.unit.publish(trace)
        if entry is not None:
            self.add(entry)
        if isinstance(problem, Warning):
            refusals.warn(problem)
        elif problem is not None:
            raise problem
        return entry

    def _settle(self, attempt: policy.Attempt | None, *, is_finished: bool) -> None:
        if attempt and self.unit.allowance:
            self.unit.allowance.settle(self, attempt, is_finished=is_finished)

    def new_trace(self) -> Trace:
        unit, stub = self.unit, self.stub
        resumes = (stub.entry.trace, stub.number) if stub and stub.number is not None else None
        options = {f.name: getattr(unit.options, f.name) for f in dataclasses.fields(Options)}
        trace = Trace(unit.name, unit.file, unit.line, options, resumes)
        trace.environ = environ.now()
        return trace

    def _explain_misses(self, trace: Trace, function: FunctionType, arguments: Any) -> None:
        for entry in reversed(self.entries):
            for failure in failures(entry.capture.guards, function, arguments):
                trace.add_recompile(RecompileRecord(trace.function, entry.trace, *failure))

    def _reach_limit(self, trace: Trace, function: FunctionType) -> Exception | None:
        text = f"`{self.unit.name}` reached recompile_limit ({config.recompile_limit})"
        last = [each for each in trace.recompiles if each.entry is self.entries[0].trace]
        if reasons := [f"{each.source}: {each.expected} → {each.actual}" for each in last[:3]]:
            text += f"; the last reason was {secrets_of([trace]).in_code('; '.join(reasons))}"
        if self.unit.options.fullgraph:
            return RecompileLimitError(text)
        text += ". New cases run as plain Python."
        trace.note("limit", text, trace.file, trace.line)
        self._limit_reached = config.recompile_limit
        # After a break, what Python handed over may differ each time, through no fault of the user.
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        blames_caller = any(re.split(r"\W", each.source)[0] in parameters for each in last)
        if self.codes and (self.is_in_loop or not blames_caller):
            return None
        return self.unit.warning("limit", text)

    def _trace(
        self,
        trace: Trace,
        function: FunctionType,
        arguments: Any,
        handled: BaseException | None,
        attempt: policy.Attempt | None,
    ) -> Entry:
        unit = self.unit
        many = len(self.entries) >= _MANY_ENTRIES
        lessons = unit.endless, unit.loop_entries
        context = unit.options, self.value_profile, unit.home, handled, many, *lessons
        backend.expect_graph(function.__code__, unit.options)
        with collector.paused():
            found = capture(Request(function, arguments, *context), trace, attempt)
            describe_capture(found, trace)
        for exit in found.exits.values():
            if exit.record is not None and (exit.is_fatal or unit.options.fullgraph):
                trace.add_break(exit.record)
                raise refusals.graph_break_error(exit.record, trace)
        entry = Entry(found, trace, unit.options, equal_code=unit.is_for_copies)
        if entry.is_slow() and not unit.has_array_work() and unit.objects():
            entry.decline()
        return entry

    def give_up(self, trace: Trace, record: BreakRecord) -> TracelabError | None:
        """Record why nothing can be captured from here. Gives the error to raise, if any."""
        trace.add_break(record)
        if self.unit.options.fullgraph:
            return refusals.graph_break_error(record, trace)
        trace.note("plain", record.reason, trace.file, trace.line)
        self.is_closed = True
        if not self.codes and record.code != break_kinds.GENERATOR.code:
            self.hand_over(is_sole=True)
        return None

    def fault(self, trace: Trace, error: Exception) -> Exception | None:
        unit = self.unit
        details = "".join(traceback.format_exception(error))
        trace.fail(type(error).__name__, str(error), trace.step_count - 1, True, {}, details)
        text = f"tracelab failed while compiling `{unit.name}`: {type(error).__name__}: "
        text += secrets_of([trace]).in_message(str(error))
        if not config.suppress_errors:
            fault = InternalError(text)
            fault.__cause__ = error
            return fault
        self.is_closed = True
        text += ". It runs as plain Python; its `session` shows the step."
        return unit.warning("fault", text)


def describe_capture(found: Capture, trace: Trace) -> None:
    graph = found.graph
    views = describe(graph.body, graph.labels)
    trace.set_graph([NodeRecord._make((*view, view.op in ops.LIGHT)) for view in views], str(graph))
    for failure, is_certain in found.failures:
        if is_certain and failure.type:
            trace.fail(failure.type, failure.message, failure.step, False, failure.details)


def _is_stack_deep() -> bool:
    try:
        sys._getframe(max(sys.getrecursionlimit() - _HEADROOM, 0))
    except ValueError:
        return False
    return True
