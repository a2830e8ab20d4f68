"""Runs neutral instructions on real objects, and notes what it sees.

It starts every call that the object compiler is to take, and goes on wherever native code gives up.
CPython itself does each operation, below frames that look like the user's.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.array_libraries import is_array_class
from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.cpython.instructions import NULL
from tracelab.cpython.resume import PAUSED, reraise, run
from tracelab.cpython.stand_ins import call_from
from tracelab.objects.model import protocols
from tracelab.objects.model.activations import (
    Activation,
    Generator,
    activation,
    generators_in,
    make_real,
)
from tracelab.objects.model.profiles import Profile, Site, tag_of
from tracelab.objects.routines.control import LEAST_ROOM
from tracelab.runtime.objects.native import Native, stack
from tracelab.runtime.support.tracebacks import tidy

if TYPE_CHECKING:
    from tracelab.runtime.objects.tier import Tier

# It returns something true if it has moved control.
Handler = Callable[["Interpreter", Activation, Site, Any], Any]
HANDLERS: dict[type, Handler] = {}

_COMMON = frozenset(map(id, (*protocols.ATOMS, list, tuple, dict, FunctionType)))
_CALLERS_SHOWN = 3
_MOST_NESTED_EXITS = 16  # Each takes several levels of CPython's limit on calls through C.
_OWN_FRAMES = 7  # From a compiled function's caller to the making of an interpreter, roughly.


def handles(*kinds: type) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Resumption(NamedTuple):
    """What native code that had taken over running frames gives back at an exit."""

    frames: list[Activation]
    thrown: list[BaseException]


class Interpreter:
    def __init__(
        self,
        tier: Tier,
        frames: list[Activation],
        region: frozenset[int] | None = None,
        *,
        yields_to_arrays: bool = False,
        callers_room: int | None = None,
    ) -> None:
        """It pauses where the first frame leaves the `region`.

        `callers_room` is what the first frame's caller has left of the recursion limit.
        """
        self.tier, self.frames, self.region = tier, frames, region
        self.yields_to_arrays = yields_to_arrays
        self.blamed: Native | None = None  # The code whose exit it is making up for.
        self.patience = 0  # Instructions to run before it asks for code of its own.
        self.thrown: list[BaseException] = []
        self._room = at.recursion_room()
        self._callers_room = (
            self._room.value + _OWN_FRAMES if callers_room is None else callers_room
        )
        self._results: list[Any] = []

    def run(self) -> Any:
        """Gives the first frame's result, or PAUSED."""
        while self.frames:
            try:
                if self.thrown:
                    self._throw()
                elif self._loop() is PAUSED:
                    return PAUSED
            except BaseException as error:
                tidy(error)
                self.thrown[:] = [error]
        return reraise(self.thrown.pop()) if self.thrown else self._results.pop()

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """What the block raises is raised in the frames."""
        try:
            yield
        except BaseException as error:
            tidy(error)
            self.thrown[:] = [error]

    def _loop(self) -> Any:
        frames, tier, thrown = self.frames, self.tier, self.thrown
        may_pause = self.region is not None or self.yields_to_arrays
        while frames and not thrown:
            frame = frames[-1]
            if may_pause and self._pauses(frame):
                return PAUSED
            profile, index = frame.profile, frame.index
            if profile.obstacle and not profile.is_generator:
                self.run_plainly(frame)
                continue
            instruction, site = profile.instructions[index], profile.sites[index]
            site.count += 1
            if self.patience:
                self.patience -= 1
            else:
                tier.debt += 1
            if self.blamed is not None:
                self.blamed.lost += 1
            for op in instruction.ops:
                if HANDLERS.get(type(op), delegate)(self, frame, site, op):
                    break
            else:
                if instruction.then:
                    self.complete(frame)
                else:
                    frame.index = index + 1
        return None

    def _pauses(self, frame: Activation) -> bool:
        frames = self.frames
        if self.region is not None:
            pauses = len(frames) == 1 and frame.index not in self.region
        else:
            pauses = self.tier.works_on_arrays and all(map(_is_ordinary, frames))
            pauses = pauses and all(map(_is_at_call, frames[:-1]))
        if pauses:
            self.make_all_real(frames)
        return pauses

    # Frames.

    def complete(self, frame: Activation) -> None:
        for move in frame.profile.instructions[frame.index].then:
            HANDLERS[type(move)](self, frame, frame.profile.sites[frame.index], move)
        frame.index += 1

    def finish(self, count: int, result: Any) -> None:
        """Replace the operands. An assignment that has called a function drops its result."""
        frame = self.frames[-1]
        for _ in range(count):
            del frame.stack[-count]
            count -= 1
        if not isinstance(frame.profile.instructions[frame.index].ops[-1], _ASSIGNMENTS):
            frame.stack.append(result)

    def deliver(self, result: Any) -> None:
        """The frame above has returned."""
        if self.frames:
            self.finish(0, result)
            self.complete(self.frames[-1])
        else:
            self._results.append(result)

    def pop_frame(self) -> Activation:
        """Its values are released in CPython's order."""
        frame = self.frames.pop()
        frame.stack.clear()
        for slot in range(len(frame.slots)):
            frame.slots[slot] = NULL
        return frame

    def push_frame(self, function: FunctionType, profile: Profile, values: list[Any]) -> None:
        cells = function.__closure__ or ()
        slots = [*values, *[NULL] * (len(profile.slots) - len(values) - len(cells)), *cells]
        self.frames.append(activation(profile, 0, [], slots))

    @property
    def has_room(self) -> bool:
        has_levels = self._callers_room - len(self.frames) > LEAST_ROOM
        return has_levels and stack.exits <= _MOST_NESTED_EXITS

    def jump(self, frame: Activation, target: int) -> bool:
        is_back = (
            frame.profile.program.flow.rank[target] <= frame.profile.program.flow.rank[frame.index]
        )
        frame.index = target
        if is_back:
            self.tier.reach_loop(self)
        return True

    # Operands.

    def observe(self, frame: Activation, site: Site, count: int) -> None:
        for depth in range(1, count + 1):
            value = frame.stack[-depth]
            site.seen(depth).note(tag_of(value))
            if id(type(value)) not in _COMMON and is_array_class(type(value)):
                self.tier.meet_array(value)

    def real(self, value: Any) -> Any:
        if type(value) is not Generator:
            return value
        value.origin.escapes = True
        return make_real(value, self.frames)

    def operands(self, frame: Activation, count: int) -> list[Any]:
        for depth in range(1, min(count, len(frame.stack)) + 1):
            self.real(frame.stack[-depth])
        return frame.stack[len(frame.stack) - count :]

    def make_all_real(self, frames: list[Activation]) -> None:
        for values, position in list(generators_in(frames)):
            if type(value := values[position]) is Generator and not self._is_running(value):
                make_real(value, self.frames)

    def _is_running(self, generator: Generator) -> bool:
        return any(generator.frame is frame for frame in self.frames)

    # CPython.

    def _room_left(self) -> int:
        return self._callers_room - sum(not frame.profile.is_hidden for frame in self.frames)

    def enter(self, native: Native, function: FunctionType | None, arguments: Any) -> Any:
        """The count must be exact: a recursion may leave native code and enter it at each level."""
        native.trace.calls += 1
        return native.enter(function, arguments, stack.end, self._room_left())

    def charged(self, on_the_way: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call it with the recursion limit used up as far as the user's frames would have.

        It takes so many frames `on_the_way` to the user's next one.
        """
        used = self._room.value - self._room_left() - on_the_way
        try:
            self._room.value -= used
            return function(*arguments)
        finally:
            self._room.value += used

    def outside(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """For what may run the user's code, or look at its caller."""
        nearest = self.frames[-2 * _CALLERS_SHOWN :]
        shown = [frame for frame in nearest if not frame.profile.is_hidden][-_CALLERS_SHOWN:]
        work = functools.partial(function, *args, **kwargs) if callable(function) else None
        try:
            return self.charged(1 + len(shown), call_from, shown, work or function)
        except BaseException as error:
            tidy(error, 3 + len(shown))
            raise

    def apply(self, function: Any, *operands: Any) -> Any:
        if all(protocols.is_atom(type(each)) for each in operands):
            return function(*operands)
        if type(operands[0]) in (list, tuple) and all(type(each) is int for each in operands[1:]):
            return function(*operands)
        return self.outside(function, *operands)

    def run_plainly(self, frame: Activation, header: int | None = None) -> None:
        """To its end, or to the end of the region. With `header`, for some trips of that loop."""
        self.make_all_real([frame])
        region = self.region if len(self.frames) == 1 else None
        if header is not None:
            region = frame.profile.program.flow.loops[header].body
        self.in_cpython(frame, region, header)

    def in_cpython(
        self, frame: Activation, region: frozenset[int] | None, header: int | None = None
    ) -> None:
        instruction = frame.profile.instructions[frame.index]
        # If Ctrl-C arrives while CPython is not yet in the frame, its handler needs these.
        depth = instruction.handler.depth if instruction.handler else 0
        lasting = frame.stack[:depth] if region is not None and len(region) <= 1 else []
        try:
            result = self.charged(3, _run, frame, region, self.thrown, header)
        except BaseException as error:
            tidy(error)
            if (
                not (_has_left(error, frame) or isinstance(error, Exception))
                and len(lasting) == depth
            ):
                frame.index, frame.stack = instruction.index, lasting
                raise
            self.thrown.append(error)
        else:
            if result is not PAUSED:
                self.pop_frame()
                self.deliver(result)
            return
        self._unwind()

    def _throw(self) -> None:
        """Raise the exception at the innermost frame's instruction."""
        frame = self.frames[-1]
        frame.profile.sites[frame.index].raised += 1
        handler = frame.profile.instructions[frame.index].handler
        if frame.profile.is_hidden or (handler and len(frame.stack) < handler.depth):
            self._unwind()
            return
        del frame.stack[handler.depth if handler else 0 :]
        if handler is None:
            self.make_all_real([frame])
        self.in_cpython(frame, frozenset())

    def _unwind(self) -> None:
        frame = self.pop_frame()
        if frame.profile.is_generator and self.frames and frame.index > frame.profile.start:
            self.frames[-1].stack[-1].frame = None
            if isinstance(cause := self.thrown[0], StopIteration):
                self.thrown[0] = error = RuntimeError("generator raised StopIteration")
                error.__cause__ = error.__context__ = cause


def _run(
    frame: Activation,
    region: frozenset[int] | None,
    thrown: list[BaseException],
    header: int | None,
) -> Any:
    """The traceback leads to our frames, so none of them may keep the exception."""
    return run(frame, region, (), thrown.pop() if thrown else None, header)


def _has_left(error: BaseException, frame: Activation) -> bool:
    entry = error.__traceback__
    return entry is not None and entry.tb_frame.f_code.co_name == frame.code.co_name


def _is_ordinary(frame: Activation) -> bool:
    return frame.profile.is_user and not frame.profile.is_generator


def _is_at_call(frame: Activation) -> bool:
    return isinstance(frame.profile.instructions[frame.index].ops[-1], ins.Call)


_ASSIGNMENTS = ins.StoreItem, ins.StoreAttr


def delegate(interpreter: Interpreter, frame: Activation, site: Site, op: ins.Op) -> bool:
    """CPython runs the instruction, in a real frame."""
    count = protocols.operand_count(op, len(frame.stack))
    if isinstance(op, ins.Raise):
        interpreter.observe(frame, site, count)
        site.raised += 1
    interpreter.operands(frame, count)
    interpreter.in_cpython(frame, frozenset({frame.index}))
    return True
