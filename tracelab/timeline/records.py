"""What the compiler tells the recorder: frozen descriptions, never live objects.

Steps, frames and nodes are numbered within their trace, and -1 stands for none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tracelab.timeline.trace import Trace


@dataclass(frozen=True, slots=True)
class CodeRecord:
    name: str
    qualname: str
    file: str
    first_line: int
    instructions: Sequence[tuple[int, str, str, int]]  # offset, opname, argrepr, line
    source: tuple[str, ...] = ()  # The lines from `first_line` on. The recorder fills them in.
    user: bool = True  # False for code that was inlined from the standard library.
    # For each instruction: line, column, end line, end column, as CPython gives them; else zeros.
    columns: Sequence[tuple[int, int, int, int]] = ()


class ValueRecord(NamedTuple):
    """A value as the tracer knew it."""

    # constant, array, number, object, container, function, cell, iterator, exception, choice,
    # unread, untracked, null, or module for a `torch.nn.Module`.
    kind: str
    type: str  # "float64[400,3]", "dict". It holds no user data.
    text: str = ""  # "28.0", "{'a': 1}", "curvature".
    source: str = ""  # Where it came from: "cfg.k", "rho".
    node: int = -1  # The graph node that made it.
    name: str = ""  # Its name in the graph.

    def __repr__(self) -> str:
        if self.kind in ("array", "number"):
            return " ".join(filter(None, (self.type, self.text, self.name)))
        if self.kind == "function" and self.text:
            return f"{self.type} {self.text.rpartition('.<locals>.')[2]}"
        if self.kind == "module" and self.source:
            return f"{self.source}: {self.type}"
        return self.text or self.type or self.kind


# What stands for a variable that the compiler let go of, since nothing reads it again: in a trace,
# and in the real frames of a failure.
NOT_TRACKED = ValueRecord("untracked", "not tracked")
NOT_KEPT = ValueRecord("untracked", "not kept")


@dataclass(frozen=True, slots=True)
class GuardRecord:
    source: str
    check: str
    redacted_check: str  # The check without the user's strings and numbers.
    step: int
    file: str
    line: int
    routine: bool = False  # It is about code and names rather than data, and hardly ever fails.


@dataclass(frozen=True, slots=True)
class BreakRecord:
    code: str
    title: str
    reason: str
    hint: str
    before: str  # An example that breaks for this cause,
    after: str  # and its rewrite.
    function: str
    file: str
    line: int
    step: int
    depth: int
    stack: tuple[tuple[str, str, int], ...]  # function, file, line; outermost first.
    value: str = ""  # The value to blame.
    resume_code: str = ""
    lines: tuple[int, ...] = ()  # Further lines of the file that CPython runs because of it.


@dataclass(frozen=True, slots=True)
class RecompileRecord:
    """One failed guard of an older entry."""

    function: str
    entry: Trace
    source: str
    check: str
    expected: str
    actual: str


class NodeRecord(NamedTuple):
    id: int  # Inputs of the graph count down from -2.
    op: str
    label: str
    text: str
    type: str
    inputs: tuple[int, ...]
    parent: int  # The loop or branch node around it.
    step: int
    frame: int
    file: str
    line: int
    kind: str  # input, op, library, control or exit.
    light: bool = False  # It touches no more than one element.

    ADDED = ("light",)  # type: ignore[misc]

    @property
    def computes(self) -> bool:
        """Whether it counts as an operation of its graph."""
        return self.kind in ("op", "library")


@dataclass(frozen=True, slots=True)
class KernelRecord:
    """Nodes that run as one native kernel or, for the given reason, in NumPy."""

    ADDED = ("passes", "peers", "flags")

    name: str
    nodes: tuple[int, ...]
    native: bool
    source: str
    compile_s: float
    cached: bool
    reason: str = ""
    timings: tuple[tuple[str, float], ...] = ()  # Seconds for each variant that was tried.
    chosen: str = ""
    reproducer: str = ""  # A script that shows its fault. `Trace.add_kernel` moves it to the trace.
    # The listing of its latest variant after each pass, which is empty if that changed nothing.
    passes: tuple[tuple[str, str], ...] = ()
    # If several trips of a loop share it: a node of its listing, and those that it stands for.
    peers: tuple[tuple[int, ...], ...] = ()
    flags: tuple[str, ...] = ()  # The floating-point flags that it has raised, in NumPy's words.


@dataclass(frozen=True, slots=True)
class ListingRecord:
    """Code that another compiler generated."""

    title: str
    remark: str
    text: str


@dataclass(frozen=True, slots=True)
class MoveRecord:
    """Code that began in NumPy has moved to a kernel that was compiled in the background."""

    kernel: str
    file: str
    line: int
    unit: str  # What `before` and `after` count: "trip" of a loop, or "call".
    before: int
    before_s: float  # For trips, at their pace while nothing was being compiled.
    after: int  # 0 if it is not known.
    after_s: float


@dataclass(frozen=True, slots=True)
class NoteRecord:
    kind: str  # restart, loop, fallback, plain, limit, background, callback or objects.
    text: str
    file: str
    line: int
    count: int = 1
    lines: tuple[int, ...] = ()  # Further lines of the file that it applies to.


@dataclass(frozen=True, slots=True)
class FailureRecord:
    """An exception that the user's code is certain to raise, or an internal error."""

    type: str
    message: str
    step: int
    internal: bool
    details: dict[str, str] = field(default_factory=dict)
    traceback: str = ""


class ErrorText(NamedTuple):
    type: str
    message: str


class LoopRecord(NamedTuple):
    """A loop of the user's, whether it is rolled, unrolled or stepped."""

    function: str
    file: str
    line: int
    site: tuple[int, ...]  # The instruction of each caller, and its header. It tells calls apart.


class ProbeRecord(NamedTuple):
    """A value of the graph that `watch=True` looks at."""

    node: int
    value: str  # Its name in the graph.
    # result: the node gave it. written: an array after the node, a store or a loop, wrote to it.
    # held: an input, or what a variable holds as a trip begins or paths meet.
    role: str
    since: int  # The first step at which the value is this.
    loops: tuple[LoopRecord, ...]  # Those around it, outermost first.
    merged: tuple[str, ...] = ()  # The values that it becomes where the arms of branches meet.


class TimeRecord(NamedTuple):
    """Time that one line took, for one cause."""

    file: str
    line: int
    function: str
    kind: str  # native, library, python or compile.
    seconds: float
    # What was running: kernel, graph, call (guards and exits), break, loop (one that runs in Python
    # for a break's sake), fallback, plain (a call that has no entry), cell or compile.
    cause: str
    cause_file: str
    cause_line: int
    package: str  # The library, where that is known.
    text: str  # The line's source.
    meter: str  # By it, copies of one measurement are known.


@dataclass(frozen=True, slots=True)
class BenchmarkPart:
    kind: str  # kernel, library or python.
    name: str
    file: str
    line: int
    seconds: float


@dataclass(frozen=True, slots=True)
class BenchmarkRecord:
    plain_s: float
    compiled_s: float
    compile_s: float
    break_even_calls: float | None  # None where the compiled code is no faster.
    parts: tuple[BenchmarkPart, ...] = ()
