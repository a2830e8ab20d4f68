"""Dynamo's compilation of one frame, with all its attempts, as one trace."""

from __future__ import annotations

import inspect
import time
import traceback
import weakref
from collections import defaultdict
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

from torch._dynamo import config, exc
from torch._dynamo.utils import format_bytecode

from tracelab.dynamo import breaks, graphs, guards
from tracelab.dynamo.breaks import Raised, Site
from tracelab.dynamo.places import MakerOf, Place
from tracelab.dynamo.steps import Attempt, code_record, original
from tracelab.timeline import environ
from tracelab.timeline.records import ListingRecord, RecompileRecord
from tracelab.timeline.trace import DYNAMO, Trace

# What Dynamo raises about the program. Anything else is a fault of its own or of a back end.
_VERDICTS = frozenset(
    """Unsupported UserError TorchRuntimeError FailOnRecompileLimitHit RecompileError
    UncapturedHigherOrderOpError ConstraintViolationError GuardOnDataDependentSymNode
    IndexError""".split()  # noqa: SIM905
)
_LIMIT = "recompile limit"
_SKIPPED = "Dynamo skipped the frame: "


class _Entry(NamedTuple):
    trace: Trace
    cell_names: dict[str, str]


# These outlive a recording, as Dynamo's cache does: by its guards, and by a resume function's id.
_entries: weakref.WeakKeyDictionary[Any, _Entry] = weakref.WeakKeyDictionary()
_resumed: dict[int, tuple[Trace, int]] = {}


def new_trace(code: CodeType, **options: object) -> Trace:
    own = original(code)
    place = own.co_qualname, own.co_filename, code.co_firstlineno
    trace = Trace(*place, {"compiler": DYNAMO, **options}, _resumed.get(id(code)))
    trace.environ = environ.now()
    trace.calls = 1
    return trace


def _lines(code: CodeType) -> set[int]:
    """Of a resume function, the lines before its break are not among them."""
    return {line for _, _, line in code.co_lines() if line and line >= code.co_firstlineno}


def _leave_to_python(trace: Trace, code: CodeType, reason: str) -> None:
    if not trace.frames:  # Its source is shown all the same.
        trace.frame(trace.code(code_record(code, [], is_user=True)), -1)
    trace.note("plain", reason, trace.file, trace.line, _lines(code))


def skipped(code: CodeType, reason: str) -> Trace:
    """A frame that Dynamo did not begin to trace."""
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        reason = "a generator is traced only where a compiled function inlines it"
    trace = new_trace(code)
    _leave_to_python(trace, code, _SKIPPED + reason)
    trace.finish(seconds=0.0, guard_source="", entry=False)
    return trace


def _backend_name(backend: Any) -> str:
    name = getattr(backend, "_compiler_name", None) or getattr(backend, "__name__", None)
    return name if type(name) is str else type(backend).__name__


class Compilation:
    def __init__(self, arguments: dict[str, Any], maker_of: MakerOf) -> None:
        """`arguments` are those of Dynamo's `_compile`."""
        self.code: CodeType = arguments["code"]
        self.trace = new_trace(
            self.code,
            backend=_backend_name(arguments["compiler_fn"]),
            compile_id=str(arguments["compile_id"]),
            fullgraph=bool(arguments["one_graph"]),
        )
        self.fault = ""  # The exception at which the recorder gave up.
        self._is_whole = bool(arguments["one_graph"])
        self._box = arguments.get("convert_frame_box")
        self._maker_of = maker_of
        self._cell_names: dict[str, str] = {}
        self.attempt = Attempt(self.trace, self.code, self._cell_names, maker_of)
        self._attempts = self._first_value = 0
        self._names: dict[int, str] = {}
        self._raised: Raised | None = None
        self._told: list[BaseException] = []
        self._has_resume = False
        self._began = self._traced = time.perf_counter()
        self.backend_s = 0.0

    # While Dynamo works.

    def begin_attempt(self) -> None:
        if self._attempts:
            self._name_values()
            self.attempt = Attempt(self.trace, self.code, self._cell_names, self._maker_of)
            self.trace.set_graph((), "")
        self._attempts += 1

    def end_attempt(self, error: BaseException | None) -> None:
        self._traced = time.perf_counter()
        root, is_restart = self.attempt.root, isinstance(error, exc.RestartAnalysis)
        if root and (is_restart or self._attempts > 1):
            remark = "abandoned" if is_restart else "restarted"
            self.trace.labels[root.number] = f"{root.code.name}, {remark}"
        if error is None or not is_restart:
            return
        self._names = {}
        if isinstance(error, exc.SpeculationRestartAnalysis) and self.trace.breaks:
            last = self.trace.breaks[-1]
            file, line, why = last.file, last.line, f"to end its graph before {last.code}"
        else:
            _, _, file, line = self.attempt.place()
            why = f"for {vars(error).get('restart_reason') or type(error).__name__}"
        self.trace.note(
            "restart", f"Dynamo traced `{self.trace.function}` again, {why}", file, line
        )

    def on_step(self, translator: Any, instruction: Any) -> None:
        self.attempt.step(translator, instruction)

    def on_node(self, node: Any) -> None:
        self.attempt.add_node(node)

    def on_guard(self, guard: Any) -> None:
        self.attempt.guards.append((guard, self.attempt.place()))

    def on_exception(self, translator: Any) -> None:
        """The traced program has raised. Each frame that it leaves reports it."""
        tracker = translator.exn_vt_stack._current_exception
        frame = self.attempt.frames.get(id(translator))
        if frame and tracker is not None and not (self._raised and self._raised.tracker is tracker):
            self._raised = breaks.raised_in(self.trace, self.attempt, frame, tracker)

    def _observed(self, error: BaseException) -> Raised | None:
        is_observed = isinstance(breaks.first_cause(error), exc.ObservedException)
        return self._raised if is_observed else None

    def _site(self, error: BaseException) -> Site:
        start = self.trace.function, self.trace.file, self.trace.line
        if self.fault:
            return Site(-1, (start,), start)
        if raised := self._observed(error):
            return raised.site
        return breaks.site_of(error, self.attempt) or Site(-1, (start,), start)

    def on_break(self, error: BaseException) -> None:
        if any(error is each for each in self._told):
            return
        self._told.append(error)
        record = breaks.break_record(error, self._site(error))
        self.trace.hits[self.trace.add_break(record)] = 1
        if raised := self._observed(error):
            self.trace.fail(raised.type, raised.message, raised.site.step, False, raised.details)

    def on_resume_function(self, code: CodeType) -> None:
        self._has_resume = True
        if self.trace.breaks:
            if id(code) not in _resumed:
                weakref.finalize(code, _resumed.pop, id(code), None)
            _resumed[id(code)] = self.trace, len(self.trace.breaks) - 1

    def on_graph(self, module: Any) -> None:
        """Before the back end, which may change the graph."""
        nodes, self._names = graphs.flatten(module, self.attempt, self._cell_names)
        self.trace.set_graph(nodes, module.print_readable(print_output=False))

    def find_misses(self, entries: Sequence[Any], frame: Any) -> list[list[guards.Miss]]:
        found = []
        for entry in entries:
            known = _entries.get(entry.guard_manager)
            tree = guards.Tree(entry.guard_manager, known.cell_names if known else {})
            found.append(tree.misses(frame.f_locals))
        return found

    def on_recompile(
        self, entries: Sequence[Any], found: list[list[guards.Miss]], reasons: Sequence[str]
    ) -> None:
        older = []
        for index, (entry, misses) in enumerate(zip(entries, found, strict=True)):
            if len(reasons) == len(entries):
                misses = guards.with_dynamos_reason(misses, reasons[index])
            known = _entries.get(entry.guard_manager)
            age = entry.compile_id.frame_compile_id or 0
            older.append((age, known.trace if known else new_trace(self.code), misses))
        for _, trace, misses in sorted(older, key=lambda each: each[0]):
            for miss in misses:
                self.trace.add_recompile(RecompileRecord(self.trace.function, trace, *miss))

    # When it is done.

    def _name_values(self) -> None:
        """Only the nodes that reached the back end are in the graph."""
        values = self.trace.values
        for index in range(self._first_value, len(values)):
            if (node := values[index].node) != -1:
                name = self._names.get(node, "")
                values[index] = values[index]._replace(node=node if name else -1, name=name)
        self._first_value = len(values)
        self.trace.forget_values()

    def escapes(self, error: BaseException) -> bool:
        """Whether Dynamo lets it reach the program, or else runs the frame as plain Python."""
        if self._is_whole or getattr(self._box, "error_on_graph_break", None):
            return True
        if not isinstance(error, Exception) or isinstance(
            error, exc.ResumePrologueTracingError | exc.UncapturedHigherOrderOpError
        ):
            return True
        return not (isinstance(error, exc.Unsupported | exc.UserError) or config.suppress_errors)

    def finish(self, result: Any, error: BaseException | None) -> None:
        now, trace = time.perf_counter(), self.trace
        guarded = result and result.guarded_code
        trace.entry = bool(guarded)
        trace.tracing_s = now - self._began
        trace.phases = {
            "tracing": self._traced - self._began - self.backend_s,
            "back end": self.backend_s,
            "guards": now - self._traced,
        }
        self._name_values()
        if error is not None:
            self._failed(error)
        elif not guarded:
            reason = str(result.skip_reason).partition("\n")[0].partition("while tracing: ")[2]
            _leave_to_python(trace, self.code, _SKIPPED + (reason or str(result.skip_reason)))
        elif not self.fault:
            self._compiled(guarded)

    def close(self) -> None:
        """Let go of all that is Dynamo's: a traceback may keep this object for long."""
        trace = self.trace
        if self.fault:
            text = f"the recorder failed with {self.fault}, so its trace is incomplete"
            trace.note("limit", text, trace.file, trace.line)
        trace.finish(seconds=trace.tracing_s, guard_source=trace.guard_source, entry=trace.entry)
        self.attempt = Attempt(trace, self.code, {}, self._maker_of)
        self._raised, self._told = None, []

    def _compiled(self, guarded: Any) -> None:
        trace, root = self.trace, self.attempt.root
        _entries[guarded.guard_manager] = _Entry(trace, self._cell_names)
        made = {guard.name: place for guard, place in reversed(self.attempt.guards)}
        lines: dict[int, list[Place]] = defaultdict(list)
        first = self.attempt.first_step
        for step in range(first, trace.step_count):
            frame = trace.step_frame[step]
            if (code := trace.code_of(frame)).user:
                line = code.instructions[trace.step_instruction[step]][3]
                lines[line].append(Place(step, frame, code.file, line))
        start = Place(first, -1, trace.file, trace.line)
        tree = guards.Tree(guarded.guard_manager, self._cell_names)
        trace.guards = tree.records(made, lines, start)
        trace.guard_source = str(guarded.guard_manager).strip()
        listing = format_bytecode("", "", "", 0, guarded.code).partition("\n")[2]
        trace.listings.insert(
            0, ListingRecord("Bytecode", "what runs instead of the frame", listing)
        )
        if root and trace.breaks:
            # CPython runs the instruction at which the graph ends, or all that follows it.
            at = root.instruction if self._has_resume else root.translator.instruction_pointer - 1
            rest = [row[3] for row in root.code.instructions[at:]]
            left = () if self._has_resume else rest
            trace.note("plain", trace.breaks[-1].reason, trace.file, rest[0], left)

    def _failed(self, error: BaseException) -> None:
        trace, kind, escapes = self.trace, type(error).__name__, self.escapes(error)
        cause = breaks.first_cause(error)
        told = breaks.messages(cause if kind == "FailOnRecompileLimitHit" else error)
        is_limit = _LIMIT in told[0].title.lower()
        if is_limit:
            name = told[0].context.rpartition(" ")[2]
            outcome = "" if escapes else ": calls that fit no entry run as plain Python"
            text = f"{trace.function} reached {name} ({getattr(config, name, '?')}){outcome}"
            trace.note("limit", text, trace.file, trace.line)
        elif isinstance(error, exc.Unsupported | exc.UserError):
            self.on_break(error)
            if not escapes:
                reason = f"{_SKIPPED}{told[-1].title} ({told[-1].code})"
                _leave_to_python(trace, self.code, reason)
        elif not escapes:
            _leave_to_python(trace, self.code, f"{_SKIPPED}{kind} was suppressed")
        is_fault = kind not in _VERDICTS and isinstance(error, Exception)
        if escapes or is_fault:
            raised = self._observed(error)
            details = (
                {"raised": f"{raised.type}: {raised.message}", **raised.details} if raised else {}
            )
            text = "".join(traceback.format_exception(error)) if is_fault else ""
            trace.fail(kind, str(error), self._site(error).step, is_fault, details, text)
            trace.raised = int(escapes)
