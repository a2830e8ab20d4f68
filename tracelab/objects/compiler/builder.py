"""The state of one pass over the code: references, guards, forks and calls out."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler.exits import Exit, words_of
from tracelab.objects.compiler.values import (
    Const,
    Content,
    Cursor,
    Frame,
    Mixed,
    Ref,
    State,
    Value,
    Virtual,
)
from tracelab.objects.compiler.writer import Block, Writer
from tracelab.objects.model import profiles as tags
from tracelab.objects.model.activations import Generator
from tracelab.objects.model.profiles import MOST_CASES, Cases, Profile, Profiles, Site
from tracelab.objects.model.protocols import is_atom, is_immutable, lookup
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.model.watches import ClassWatch, Watch
from tracelab.objects.routines import control, memory

# Guards that blame no instruction. Those that do are numbered after them.
UNSEEN, STALE, TOO_DEEP, FIRST_BET = range(4)

Handler = Callable[["Builder", Any], None]
HANDLERS: dict[type, Handler] = {}


def handles(*kinds: type) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Left(Exception):  # noqa: N818 - control flow
    """The path has jumped, returned or left the native code."""


class Reach(enum.IntEnum):
    """What a call out can lead to. The value is its cost on the way to the next safepoint."""

    QUIET = 8  # No code of the user's, finalisers aside.
    WATCHFUL = 16  # Like the next, but the routine itself moves the epoch on when it comes to that.
    NEAR = 64  # The methods and finalisers of a container's items.
    OPEN = 512  # Anything.


class Edge(NamedTuple):
    block: Block
    state: State


class Step(NamedTuple):
    """An instruction as it was compiled, for the session."""

    places: tuple[tuple[Profile, int], ...]
    stack: list[Value]
    slots: list[Value]
    classes: dict[Value, type]
    work: list[tuple[str, bool]]  # In the user's words, and whether it is native.
    bets: list[str]


@dataclass
class Plan:
    """What the passes over one unit share."""

    profiles: Profiles
    slot_of: Callable[[Profile, str], int]  # Where the address of a function's code will be.
    region: frozenset[int] | None = None
    inlining: int = 1200  # Instructions.
    hints: dict[Hashable, Any] = field(default_factory=dict)
    inlined: dict[Hashable, bool] = field(default_factory=dict)


class Builder:
    def __init__(self, plan: Plan, state: State) -> None:
        self.plan, self.state, self.w = plan, state, Writer()
        self.record = self.w.symbol("unit.record")
        self.edges: list[Edge] = []
        self.exits: list[Exit] = []
        self.kinds: list[bytes] = []
        self.bets: dict[Site, int] = {}
        self.watches: dict[Hashable, Watch] = {}
        self.callees: dict[tuple[Profile, str], None] = {}
        self.steps: list[Step] = []
        self.most_words = 1
        self.effects = 0
        self.op_number = 0
        self.has_forked = self.must_repeat = False
        self.tail = self.w.block()
        self.cause = self.w.phi(self.tail, "i64")
        self._chains: dict[Hashable, tuple[Any, ...]] = {}

    @property
    def frame(self) -> Frame:
        return self.state.frames[-1]

    @property
    def stack(self) -> list[Value]:
        return self.state.frames[-1].stack

    @property
    def site(self) -> Site:
        frame = self.state.frames[-1]
        return frame.profile.sites[frame.index]

    @property
    def may_bet(self) -> bool:
        """Whether a fast path may leave what it does not cover to the interpreter."""
        return not (self.site.is_generic or self.site.raises)

    def did(self, work: str, *, is_native: bool = True) -> None:
        if self.steps and (work, is_native) not in self.steps[-1].work:
            self.steps[-1].work.append((work, is_native))

    # Values.

    def now(self, value: Value) -> Value:
        """It may have been boxed since a handler took it."""
        return self.state.boxes.get(value, value)

    def known(self, value: Value) -> type | None:
        return self.state.known(self.now(value))

    def virtual(self, kind: Kind, fields: Sequence[Value], info: Any = None) -> Virtual:
        for each in fields if kind is not Kind.GENERATOR else ():
            self.let_escape(each)
        self.state.heap[value := Virtual(kind)] = Content(info, tuple(map(self.now, fields)))
        return value

    def let_escape(self, value: Value) -> None:
        """It is put into an object, virtual or not. Only frames can hold an inlined generator."""
        if content := self.content(value, Kind.GENERATOR):
            origin = content.info[0]
            self.must_repeat |= not origin.escapes
            origin.escapes = True
            self.trap()

    def content(self, value: Value, kind: Kind) -> Content | None:
        value = self.now(value)
        return self.state.heap[value] if type(value) is Virtual and value.kind is kind else None

    def items(self, value: Value) -> Sequence[Value] | None:
        """Those of a tuple that is virtual or constant."""
        if isinstance(value, Const) and type(value.value) is tuple:
            return [*map(Const, value.value)]
        return (content := self.content(value, Kind.TUPLE)) and content.fields

    def own(self, name: str, cls: type | None = None) -> Ref:
        self.state.holds[value := Ref(name)] = True
        self.state.exit = None
        if cls is not None:
            self.state.classes[value] = cls
        return value

    def borrow(self, name: str) -> Ref:
        self.state.holds[value := Ref(name)] = False
        return value

    def pop(self, count: int) -> list[Value]:
        start = len(self.stack) - count
        popped = self.stack[start:]
        del self.stack[start:]
        return popped

    def finish(self, count: int, result: Value) -> None:
        """Replace the operands. An assignment that has called a function drops its result."""
        self.pop(count)
        if not isinstance(self.frame.instruction.ops[-1], ins.StoreItem | ins.StoreAttr):
            self.stack.append(self.now(result))

    # References.

    def changed(self) -> None:
        """What has just been done cannot be done again."""
        self.state.exit = self.state.found = None
        self.effects += 1

    def count(self, value: Value, change: int) -> None:
        assert isinstance(value, Ref | Mixed)
        self.state.exit = None
        if self.state.is_object(value):
            routine = memory.incref if change > 0 else memory.decref
        else:
            routine = memory.incref_mixed if change > 0 else memory.decref_mixed  # type: ignore[assignment]
        for _ in range(abs(change)):
            self.w.call(routine, value.name)

    def secure(self, *others: Value) -> None:
        """Own all that is borrowed."""
        holds = self.state.holds
        if not all(holds.values()):
            live = self.state.reachable() | self.state.reachable(map(self.now, others))
            for value, is_owned in holds.items():
                if not is_owned and value in live:
                    self.count(value, 1)
                    holds[value] = True

    def settle(self) -> None:
        """Let go of what the frames no longer have."""
        state = self.state
        if not state.holds:
            return
        live = state.reachable()
        gone = [value for value in state.holds if value not in live]
        dead = [value for value in gone if state.holds.pop(value)]
        if not all(is_atom(state.known(value)) for value in dead):
            self.secure()
            state.is_checked, state.found = False, None
        for value in dead:
            self.count(value, -1)

    def pop_frame(self) -> Frame:
        """Its values will be released in CPython's order."""
        frame = self.state.frames.pop()
        self.drop(*reversed(frame.stack), *frame.slots)
        return frame

    def drop(self, *values: Value) -> None:
        """If `settle` releases these or their parts, it does so in CPython's order."""
        holds, pending, seen = self.state.holds, list(values[::-1]), set()
        while pending:
            if (value := pending.pop()) in holds:
                holds[value] = holds.pop(value)
            elif type(value) is Virtual and value not in seen:
                seen.add(value)
                fields = self.state.heap[value].fields
                # A tuple lets go of its last item first.
                pending += fields if value.kind in (Kind.TUPLE, Kind.UNROLLED) else fields[::-1]

    # Control.

    def complete(self) -> None:
        """End the instruction."""
        frame = self.frame
        for move in frame.instruction.then:
            HANDLERS[type(move)](self, move)
        self._move_to(frame.index + 1)

    def _move_to(self, index: int) -> None:
        self.settle()
        self.frame.index, self.op_number = index, 0
        self.state.excluded = ()
        self.state.boxes.clear()

    def jump(self, index: int) -> NoReturn:
        self._move_to(index)
        self.go()

    def go(self) -> NoReturn:
        """Go on where the frames stand, together with other paths that lead there."""
        self.edges.append(Edge(self.w.at, self.state))
        raise Left

    def fork(self, condition: str, otherwise: Callable[[], None], *, likely: bool = False) -> None:
        """Go on where the condition holds. Elsewhere `otherwise` ends the instruction."""
        state, number, effects = self.state, self.op_number, self.effects
        yes, no = self.w.block(), self.w.block()
        self.w.branch(condition, yes, no, is_likely=likely)
        self.state, self.w.at = state.copy(), no
        count = len(self.edges)
        with contextlib.suppress(Left):
            otherwise()
            self.complete()
            self.go()
        self.state, self.w.at, self.op_number, self.effects = state, yes, number, effects
        self.has_forked |= len(self.edges) > count

    def guard(self, condition: str, cause: int | None = None) -> None:
        """Where it fails, the interpreter takes over. The operands must still be on the stack."""
        if cause is None:
            cause = self.bets.setdefault(self.site, FIRST_BET + len(self.bets))
        exit, following = self._exit(cause), self.w.block()
        self.w.branch(condition, following, exit, is_likely=True)
        self.w.at = following

    def trap(self) -> NoReturn:
        self.w.jump(self._exit(UNSEEN))
        raise Left

    def _exit(self, cause: int) -> Block:
        state, w = self.state, self.w
        if state.exit is None:
            here, block = w.at, w.block()
            live = state.reachable() | {v: None for v, is_owned in state.holds.items() if is_owned}
            leaves = [value for value in live if not isinstance(value, Const | Virtual)]
            phi, w.at = w.phi(block, "i64"), block
            described = [words_of(w, state, value) for value in leaves]
            words = [word for _, each in described for word in each]
            for position, word in enumerate(words):
                w.do(f"store i64 {word}, ptr %word{position}")
            self.most_words = max(self.most_words, len(words))
            self.cause.sources.append((phi.name, block))
            w.jump(self.tail)
            state.exit = Exit(len(self.exits), state.copy(), leaves, self.op_number > 0, block, phi)
            self.exits.append(state.exit)
            self.kinds.append("".join(letter for letter, _ in described).encode())
            w.at = here
        state.exit.cause.sources.append((state.exit.number << 32 | cause, w.at))
        return state.exit.block

    # Assumptions.

    def check_watches(self) -> None:
        if not self.state.is_checked:
            self.guard(self.w.call(control.is_valid, self.record), STALE)
            self.state.is_checked = True

    def assume(self, watch: Watch) -> bool:
        if watch.key not in self.watches:
            profiles = self.plan.profiles
            if watch.key in profiles.unstable or watch.key in profiles.stored:
                return False
            if watch.words() is None:
                return False
            self.watches[watch.key] = watch
        self.check_watches()
        return True

    def is_stable(self, cls: type) -> bool:
        return _is_fixed(cls) or self.assume(ClassWatch(cls))

    def watch(self, cls: type) -> ClassWatch:
        watch = self.watches[id(cls)]
        assert isinstance(watch, ClassWatch)
        return watch

    def find(self, cls: type, name: str) -> Any:
        """For a class that `is_stable`."""
        return lookup(cls, name) if _is_fixed(cls) else self.watch(cls).lookup(name)

    # Classes.

    def seen(self, value: Value) -> Cases:
        """The tags that the interpreter saw for an operand."""
        value = self.now(value)
        for depth, each in enumerate(reversed(self.stack), 1):
            if each is value:
                return self.site.operands.get(depth, _NOTHING)
        return _NOTHING

    def class_of(
        self, value: Value, *, may_fork: bool = True, seen: Cases | None = None
    ) -> type | None:
        """Bet on an operand's class. With several, the instruction is compiled for each."""
        value = self.now(value)
        if (cls := self.state.known(value)) is not None:
            return cls if self.is_stable(cls) else None
        seen = seen or self.seen(value)
        if self.site.is_generic or len(seen) > MOST_CASES:
            return None
        options = {id(cls): cls for tag in seen.values() for cls in [_CLASSES.get(id(tag), tag)]}
        if len(options) > 1 and not may_fork:
            return None
        excluded = [id(cls) for other, cls in self.state.excluded if other is value]
        left = [cls for key, cls in options.items() if key not in excluded]
        usable = [cls for cls in left if cls is not Generator and self.is_stable(cls)]
        if not usable:
            return None
        cls = usable[0]
        if len(left) == 1:
            self.guard(self.has_class(value, cls))
        else:
            self.fork(self.has_class(value, cls), lambda: self._without(value, cls))
        self.steps[-1].bets.append(cls.__qualname__)
        self.state.classes[value] = cls
        return cls

    def _without(self, value: Value, cls: type) -> None:
        self.state.excluded += ((value, cls),)
        op = self.frame.instruction.ops[self.op_number]
        HANDLERS[type(op)](self, op)

    def has_class(self, value: Value, cls: type) -> str:
        w = self.w
        if isinstance(value, Mixed) and not self.state.is_object(value):
            if cls is int or cls is float:
                routine = memory.mixed_is_int if cls is int else memory.mixed_is_float
                return w.call(routine, value.name)
            return w.call(memory.mixed_is, value.name, w.constant(cls))
        assert isinstance(value, Const | Ref | Mixed)
        address = w.constant(value.value) if isinstance(value, Const) else value.name
        return w.compare("eq", w.load(address, at.TYPE), w.constant(cls))

    # Calls out, and their exceptions.

    def depth(self) -> str:
        return self.w.add("%depth", sum(not f.profile.is_hidden for f in self.state.frames))

    def forget(self) -> None:
        """Any code may have run."""
        classes = self.state.classes
        self.state.classes = {value: cls for value, cls in classes.items() if is_immutable(cls)}
        self.state.is_checked = False

    @contextlib.contextmanager
    def outside(self, reach: Reach, *others: Value) -> Iterator[None]:
        """For a call out. `others` are its arguments that the frames do not have."""
        self.secure(*others)
        self.changed()
        w = self.w
        if reach is Reach.OPEN:
            places = [(f.profile, f.index) for f in self.state.frames if not f.profile.is_hidden]
            chain = tuple(profile.frame_at(index) for profile, index in places)
            chain, depth = self._chains.setdefault(tuple(places), chain), self.depth()
            w.call(control.enter_frames, "%context", depth, w.constant(chain))
            yield
            w.call(control.leave_frames, "%context", depth, len(chain), int(reach))
        else:
            yield
            w.call(control.spend, int(reach))
        if reach is Reach.NEAR:
            w.call(memory.new_epoch)
        if reach is not Reach.QUIET:
            self.forget()

    def check(self, has_succeeded: str) -> None:
        """Otherwise an exception is set."""
        self.changed()
        self.fork(has_succeeded, self.throw, likely=True)

    def result(self, name: str, cls: type | None = None) -> Ref:
        self.check(self.w.compare("ne", name, 0))
        return self.own(name, cls)

    def status(self, name: str) -> str:
        self.check(self.w.compare("sge", name, 0))
        return name

    def throw(self, *, adds_entry: bool = True) -> NoReturn:
        """An exception is set. A rare one is left to the interpreter, whose frames have locals."""
        self.changed()
        if adds_entry and not self.site.raises:
            self.trap()
        for frame in reversed(self.state.frames):
            if frame.profile.is_generator:
                self.trap()
            if frame.instruction.handler:
                break
        self.secure()
        while self.state.frames:
            frame = self.frame
            if adds_entry and not frame.profile.is_hidden:
                shown = self.w.constant(frame.profile.frame_at(frame.index))
                self.w.api("PyTraceBack_Here", shown, result="i32")
            adds_entry = True
            if handler := frame.instruction.handler:
                del frame.stack[handler.depth :]
                frame.stack += [Const(0)] * handler.push_lasti
                frame.stack.append(self.own(self.w.call(control.take_error)))
                self.forget()
                self.jump(handler.target)
            self.pop_frame()
        self.settle()
        self.w.leave(0)
        raise Left


def _is_fixed(cls: type) -> bool:
    return is_immutable(cls) or cls is Generator or cls is Cursor


_NOTHING = Cases()
_CLASSES: dict[int, type] = {id(tag): int for tag in (tags.Wide, tags.Wider, tags.Big)}
_CLASSES[id(tags.Nan)] = float
