"""The state of one path through the traced program."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Hashable, Iterable
from types import CodeType, GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tracelab.cpython.decode import decode
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.delivery import After
from tracelab.tracer.state.values import (
    EMPTY,
    Choice,
    Const,
    Content,
    Error,
    Errstate,
    Function,
    HeapObject,
    Object,
    Sym,
    Var,
    clock,
)

if TYPE_CHECKING:
    from tracelab.cpython.instructions import Instruction
    from tracelab.graph.ir import Block, Value

# An instruction, as the id of its code and its index. Inside a helper, the user's call comes first.
Site = tuple[int, ...]


class Arrival(enum.Enum):
    """How control came to the header of a loop."""

    ENTRY = enum.auto()
    BACK_EDGE = enum.auto()


class Role(enum.Enum):
    USER = enum.auto()
    # Inlined from the standard library. A break inside is moved out to the user's call.
    STANDARD = enum.auto()
    # The tracer's own Python. As above, and it is left out of timelines and tracebacks.
    HELPER = enum.auto()


class Unrolling(NamedTuple):
    """How far a loop has been unrolled, and how far it may be."""

    trips: int
    limit: int
    first_node: int
    steps_left: int  # Of the tracer's budget, when the loop began.
    reason: str
    retries: tuple[int, ...] = ()  # After this many trips, rolling the rest is tried.


class Frame:
    """While a callee runs, `index` stays at the call, whose operands are off the stack."""

    def __init__(self, code: CodeType, globals: Dict, role: Role) -> None:
        self.born = next(clock)  # Also its identity, which copies share.
        self.code = code
        self.program = decode(code)
        self.loops = self.program.flow.loops
        self.globals = globals
        self.role = role
        self.slots: dict[str, Var] = {}
        self.stack: list[Var] = []
        self.index = 0
        self.after = After.PUSH
        self.arrival: Arrival | None = None
        self.unrolling: dict[int, Unrolling] = {}
        # The exception that its `except` block handles. With EMPTY, that of its callers applies.
        self.handled: Var = EMPTY
        # Whether the iterator of the loop that it stands at has an item, if data decides that.
        self.has_item: Sym | None = None
        self.generator: Generator | None = None
        self.function: Function | None = None  # Of a generator that has yet to be made.
        self.thrown: Error | None = None  # To be raised in it as it is resumed.
        # A generator expression that is being drained calls this with each item, and never yields.
        self.sink: Var | None = None
        self.namespace: Dict | None = None  # Of a class body.
        # The user's instruction that called it; None for a frame that was running already.
        self.called_from: Site | None = None
        # For a frame of `cond` or `while_loop`, the number of graph values made before it.
        self.strict_since: int | None = None
        self.record = -1  # The recorder's id for it.

    @property
    def instruction(self) -> Instruction:
        return self.program.instructions[self.index]

    @property
    def site(self) -> Site:
        outer = self.called_from if self.role is not Role.USER else None
        return (*(outer or ()), id(self.code), self.index)

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    @property
    def has_handler(self) -> bool:
        """Whether the user's code would see an exception at its instruction."""
        return self.program.is_guarded(self.index)

    def copy(self) -> Frame:
        other = Frame.__new__(Frame)
        other.__dict__.update(self.__dict__)
        other.slots = self.slots.copy()
        other.stack = self.stack.copy()
        return other

    def goto(self, target: int) -> None:
        loop = self.loops.get(target)
        if loop is not None:
            self.arrival = Arrival.BACK_EDGE if self.index in loop.body else Arrival.ENTRY
        self.index = target

    def pop(self, count: int) -> list[Var]:
        """The top `count` values, in stack order."""
        start = len(self.stack) - count
        values = self.stack[start:]
        del self.stack[start:]
        return values

    def live(self) -> frozenset[str]:
        return self.program.flow.live(self.index)


class Suspended(Content):
    """A generator's frame between two resumptions. `frame` is None while it runs or once done."""

    def __init__(self, frame: Frame | None, status: str) -> None:
        parts = [] if frame is None else [frame.handled, *frame.stack, *frame.slots.values()]
        super().__init__(parts, status)
        self.frame = frame

    @property
    def form(self) -> Hashable:
        frame = self.frame
        return self.detail, frame and (frame.index, len(frame.stack), *frame.slots)

    def rebuild(self, parts: Iterable[Var]) -> Self:
        if self.frame is None:
            return self
        frame = self.frame.copy()
        frame.handled, *rest = parts
        depth = len(frame.stack)
        frame.stack = rest[:depth]
        frame.slots = dict(zip(frame.slots, rest[depth:], strict=True))
        return type(self)(frame, self.detail)


RUNNING = Suspended(None, "running")
DONE = Suspended(None, "done")


class Generator(Object):
    """A generator. One written as a helper stands in for a builtin iterator of class `cls`."""

    def __init__(self, frame: Frame, name: str, qualname: str) -> None:
        super().__init__(GENERATOR_CLASS, GeneratorType)
        self.code = frame.code
        self.globals = frame.globals
        self.made_at = frame.called_from
        self.name = name
        self.qualname = qualname
        # The builtin would ask its source again after the end, and that may have more by then.
        self.may_revive = False


GENERATOR_CLASS = Const(GeneratorType)


class State:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.frames: list[Frame] = []
        self.heap: dict[HeapObject, Content] = {}
        # What a rollback must put back: each object written, with its former content.
        self.journal: list[tuple[HeapObject, Content | None]] = []
        # What the branches taken have shown about the truth of values.
        self.facts: dict[Value, bool] = {}
        # The open `np.errstate` blocks, outermost first.
        self.errstates: tuple[Errstate, ...] = ()
        # An effect has happened since the last checkpoint.
        self.needs_checkpoint = False
        # When the latest branch on data was taken that has not been merged since; -1 if none was.
        self.last_fork = -1
        self.last_question: Value | None = None  # What that branch asked.
        self.last_step = -1  # The recorded step that led here; -1 if several did.

    def copy(self, block: Block) -> State:
        other = State.__new__(State)
        other.__dict__.update(self.__dict__)
        other.block = block
        other.frames = [frame.copy() for frame in self.frames]
        other.heap = self.heap.copy()
        other.facts = self.facts.copy()
        other.journal = []
        return other

    def read(self, obj: HeapObject) -> Any:
        return self.heap.get(obj) or obj.initial

    def strict_frame(self) -> Frame | None:
        """The innermost frame of `cond` or `while_loop`."""
        for frame in reversed(self.frames):
            if frame.strict_since is not None:
                return frame
        return None

    def draining(self) -> Frame | None:
        """The frame of a generator expression that runs as a plain call."""
        return next((frame for frame in self.frames if frame.sink is not None), None)

    def options_of(self, choice: Choice) -> list[int]:
        """The options that are still possible on this path."""
        known = [self.facts.get(flag) for flag in choice.flags]
        if True in known:
            return [known.index(True)]
        # With none left the path cannot be taken, and any will do.
        return [index for index, fact in enumerate(known) if fact is None] or [0]

    def position(self) -> list[float]:
        """A key that grows as the path advances. A back edge comes after the whole loop body."""
        key: list[float] = []
        for frame in self.frames:
            rank: float = frame.program.flow.rank[frame.index]
            if frame.arrival is Arrival.BACK_EDGE:
                loop = frame.loops[frame.index]
                # Where nested loops end together, the inner one's back edge comes first.
                rank = loop.last_rank + 1 - 1 / (1 + len(loop.body))
            key += (frame.born, rank)
        return key
