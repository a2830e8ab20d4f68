"""The recording of one run of the tracer, and of what later became of its graph."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from tracelab.backlog import Task
from tracelab.timeline.environ import Environment
from tracelab.timeline.history import History, Mark, shorten
from tracelab.timeline.records import (
    BreakRecord,
    FailureRecord,
    GuardRecord,
    KernelRecord,
    ListingRecord,
    MoveRecord,
    NodeRecord,
    NoteRecord,
    ProbeRecord,
    RecompileRecord,
)

MAX_MESSAGE = 2_000
MAX_NOTES = 1_000
DYNAMO = "dynamo"  # The option `compiler` of a trace that `torch.compile` made.

_FLAG_WARNING = re.compile(r"(invalid value|overflow|divide by zero) encountered in [\w ]+")
_AtStep = TypeVar("_AtStep", BreakRecord, FailureRecord, GuardRecord)


class Listener(Protocol):
    def notify(self) -> None: ...


def _option_text(value: object) -> str:
    # A back end is the user's object, whose repr may do anything.
    if value is None or isinstance(value, str | int):
        return str(value)
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def message_text(text: str) -> str:
    return shorten(text, MAX_MESSAGE)


def _shifted(record: _AtStep, count: int) -> _AtStep:
    return replace(record, step=max(record.step - count, -1))


class Trace(History):
    """It may be in several sessions. Kernels, notes and counts keep arriving at run time."""

    def __init__(
        self,
        function: str,
        file: str,
        line: int,
        options: Mapping[str, object],
        resumes: tuple[Trace, int] | None = None,
    ) -> None:
        super().__init__()
        self.id = os.urandom(8).hex()
        self.process = f"pid {os.getpid()}"
        self.function = function
        self.file = file
        self.line = line
        self.options = {name: _option_text(value) for name, value in options.items()}
        self.resumes = resumes
        self.guards: list[GuardRecord] = []
        self.recompiles: list[RecompileRecord] = []
        self.breaks: list[BreakRecord] = []
        self.hits: list[int] = []  # By break, as is `seconds`.
        self.seconds: list[float] = []
        self.nodes: Sequence[NodeRecord] = ()
        self.failure: FailureRecord | None = None
        self.graph_source = ""
        self.guard_source = ""
        self.reproducer = ""
        self.tracing_s = 0.0
        self.entry = False
        self.calls = 0
        self.raised = 0  # How many of its calls ended in an exception.
        self.probes: Sequence[ProbeRecord] = ()
        self.warned: dict[Any, Any] = {}  # The registry of its graph, which `warnings` fills.
        self.labels: dict[int, str] = {}  # For frames that have a better name than their code's.
        self.listings: list[ListingRecord] = []
        self.phases: dict[str, float] = {}  # The parts of `tracing_s`, where they are known.
        self.environ: Environment = frozenset()  # As it was then. It never leaves the process.
        self.moves: list[MoveRecord] = []
        self.listeners: weakref.WeakSet[Listener] = weakref.WeakSet()  # The sessions that hold it.
        self._tasks: list[weakref.ref[Task]] = []
        self._notes: dict[tuple[str, str, str, int], NoteRecord] = {}
        self._kernels: dict[str, KernelRecord] = {}

    @property
    def is_dynamo(self) -> bool:
        return self.options.get("compiler") == DYNAMO

    @property
    def notes(self) -> list[NoteRecord]:
        return list(self._notes.values())

    @notes.setter
    def notes(self, notes: Sequence[NoteRecord]) -> None:
        self._notes = {(note.kind, note.text, note.file, note.line): note for note in notes}

    @property
    def warnings(self) -> list[tuple[str, int]]:
        """NumPy's warnings of floating-point flags, each with its line."""
        keys = [key for key in list(self.warned) if type(key) is tuple]
        return [(text, line) for text, _, line in keys if _FLAG_WARNING.fullmatch(text)]

    @warnings.setter
    def warnings(self, warnings: Sequence[tuple[str, int]]) -> None:
        self.warned = {(text, RuntimeWarning, line): True for text, line in warnings}

    @property
    def kernels(self) -> list[KernelRecord]:
        return list(self._kernels.values())

    @kernels.setter
    def kernels(self, kernels: Sequence[KernelRecord]) -> None:
        self._kernels = {kernel.name: kernel for kernel in kernels}

    def note(self, kind: str, text: str, file: str, line: int, lines: Iterable[int] = ()) -> None:
        """Repeats are counted. Texts can quote run-time values, so their number is capped."""
        key = (kind, message_text(text), file, line or 0)
        if key not in self._notes and len(self._notes) >= MAX_NOTES:
            key = ("limit", f"notes after the first {MAX_NOTES:,} were dropped", "", 0)
        earlier = self._notes.get(key)
        count = earlier.count + 1 if earlier else 1
        self._notes[key] = NoteRecord(*key, count, tuple(sorted(set(lines))) if key[2] else ())

    def mark(self) -> Mark:
        return super().mark()._replace(notes=len(self._notes))

    def rewind(self, mark: Mark) -> None:
        """What was noted about an abandoned attempt is no longer true, but why it was is."""
        super().rewind(mark)
        for key in list(self._notes)[mark.notes :]:
            if key[0] != "restart":
                del self._notes[key]

    def add_guard(self, record: GuardRecord) -> None:
        self.guards.append(record)

    def add_recompile(self, record: RecompileRecord) -> None:
        texts = record.source, record.check, record.expected, record.actual
        self.recompiles.append(RecompileRecord(record.function, record.entry, *map(shorten, texts)))

    def add_break(self, record: BreakRecord) -> int:
        self.hits.append(0)
        self.seconds.append(0.0)
        self.breaks.append(record)
        return len(self.breaks) - 1

    def set_graph(self, nodes: Sequence[NodeRecord], source: str) -> None:
        self.nodes = tuple(nodes)
        self.graph_source = source

    def add_kernel(self, record: KernelRecord) -> None:
        """A record replaces an earlier one of the same name."""
        self.reproducer = record.reproducer or self.reproducer
        self._kernels[record.name] = replace(record, reproducer="")

    def expect(self, task: Task) -> None:
        """The task will add a kernel."""
        self._tasks.append(weakref.ref(task))

    @property
    def is_waiting(self) -> bool:
        """Whether a kernel is yet to be compiled in the background."""
        return any((task := each()) is not None and not task.is_done for each in self._tasks)

    def wait(self) -> None:
        for reference in self._tasks[:]:
            if (task := reference()) is not None:
                task.finish()
            self._tasks[:] = [each for each in self._tasks if each is not reference]

    def announce(self) -> None:
        for listener in list(self.listeners):
            listener.notify()

    def add_move(self, move: MoveRecord) -> None:
        if any(each.kernel == move.kernel for each in self.moves):
            return
        self.moves.append(move)
        subject = "this loop" if move.unit == "trip" else "this code"
        count = f"{move.before:,} {move.unit}{'s' * (move.before != 1)}"
        text = f"{subject} moved to `{move.kernel}` after {count} in NumPy ({move.before_s:.2g} s)"
        self.note("background", text, move.file, move.line)

    def fail(
        self,
        type_name: str,
        message: str,
        step: int,
        internal: bool,
        details: Mapping[str, str],
        traceback: str = "",
    ) -> None:
        facts = {name: message_text(text) for name, text in details.items()}
        self.failure = FailureRecord(
            type_name, message_text(message), step, internal, facts, traceback
        )

    def finish(self, *, seconds: float, guard_source: str, entry: bool) -> None:
        self.tracing_s = seconds
        self.guard_source = guard_source
        self.entry = entry
        self._reset_recorder()

    def drop_steps(self, count: int) -> None:
        super().drop_steps(count)
        self.guards = [_shifted(guard, count) for guard in self.guards]
        self.breaks = [_shifted(record, count) for record in self.breaks]
        self.nodes = [node._replace(step=max(node.step - count, -1)) for node in self.nodes]
        self.probes = [each._replace(since=max(each.since - count, 0)) for each in self.probes]
        self.failure = self.failure and _shifted(self.failure, count)
