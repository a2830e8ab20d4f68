"""The way between native code and the interpreter's frames, in both directions."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

from tracelab.cpython import layouts as at
from tracelab.cpython.instructions import NULL
from tracelab.objects.compiler.values import (
    ENDED,
    RUNNING,
    UNBOUND,
    WIDE,
    Bool,
    Const,
    Content,
    Float,
    Frame,
    Int,
    Mixed,
    Ref,
    State,
    Value,
    Virtual,
    Wide,
    is_small,
)
from tracelab.objects.compiler.writer import Block, Phi, Writer
from tracelab.objects.model.activations import Activation, Generator, activation
from tracelab.objects.model.profiles import WIDE_BITS, tag_of
from tracelab.objects.model.protocols import Found, classify, lookup
from tracelab.objects.model.virtuals import BUILDERS, Kind


@dataclass(slots=True)
class Exit:
    number: int
    state: State
    leaves: list[Value]
    has_slice: bool  # The instruction has begun by making a slice of two operands.
    block: Block
    cause: Phi


def words_of(w: Writer, state: State, value: Value) -> tuple[str, list[str]]:
    """The letter by which `take_exit` knows a value, and its words."""
    is_owned = state.holds.get(value, False)
    match value:
        case Int(name):
            return "i", [name]
        case Float(name):
            return "f", [w.op(f"bitcast double {name} to i64")]
        case Bool(name):
            return "b", [w.op(f"zext i1 {name} to i64")]
        case Wide(name):
            return "w", limbs_of(w, name)
        case Mixed(name, bits) if not state.is_object(value):
            return "mM"[is_owned], [name, bits]
    assert isinstance(value, Ref | Mixed)
    return "oO"[is_owned], [value.name]


def limbs_of(w: Writer, name: str) -> list[str]:
    shifted = [w.op(f"lshr {WIDE} {name}, {shift}") for shift in (64, 128)]
    return [w.op(f"trunc {WIDE} {each} to i64") for each in (name, *shifted)]


def rebuild(exit: Exit, values: list[Any]) -> list[Activation]:
    rebuilder = _Rebuilder(exit.state, dict(zip(exit.leaves, values, strict=True)))
    frames: list[Activation] = []
    for frame in exit.state.frames:
        stack, slots = ([*map(rebuilder.real, part)] for part in (frame.stack, frame.slots))
        frames.append(activation(frame.profile, frame.index, stack, slots))
        if frame.profile.is_generator and len(frames) > 1 and frame.index > frame.profile.start:
            frames[-2].stack[-1].frame = frames[-1]
    if exit.has_slice:
        part = frames[-1].stack.pop()
        frames[-1].stack += part.start, part.stop
    return frames


def _fill(instance: object, name: str, value: Any) -> None:
    """Its class may have gained a descriptor since the attribute was set."""
    kind, _ = classify(lookup(type(instance), name))
    if kind in (Found.PROPERTY, Found.OTHER) and type(instance).__dictoffset__:
        object.__getattribute__(instance, "__dict__")[name] = value
    else:
        object.__setattr__(instance, name, value)


class _Rebuilder:
    def __init__(self, state: State, made: dict[Value, Any]) -> None:
        self._heap, self._made = state.heap, made

    def real(self, value: Value) -> Any:
        if isinstance(value, Const):
            return value.value
        if value in self._made:
            return self._made[value]
        assert isinstance(value, Virtual)
        info, fields = self._heap[value]
        made: Any
        if value.kind is Kind.CELL:
            made = self._made[value] = CellType()
            if (content := self.real(fields[0])) is not NULL:
                made.cell_contents = content
        elif value.kind is Kind.INSTANCE:
            made = self._made[value] = object.__new__(info[0])
            for name, each in zip(info[1], fields, strict=True):
                _fill(made, name, self.real(each))
        elif value.kind is Kind.GENERATOR:
            origin, profile, index = info
            made = self._made[value] = Generator(None, origin)
            if index not in (RUNNING, ENDED):
                parts, count = [*map(self.real, fields)], len(profile.slots)
                made.frame = activation(profile, index, parts[count:], parts[:count])
        else:
            parts = [*map(self.real, fields)]
            # A cycle through a cell may have led back here.
            if value not in self._made:
                self._made[value] = BUILDERS[value.kind](info, *parts)
        return self._made[value]


class Entry(NamedTuple):
    """Frames in the middle of a call, as the parameters of native code."""

    shape: Hashable  # Code that was compiled for one entry takes all of this shape.
    state: State
    parameters: list[Value]
    arguments: list[Any]


_COUNTER = type(iter(range(1)))
_CURSORS: dict[type, int] = {type(iter(each)): 1 for each in ([0], (0,), "", "é", b"")}
_CURSORS[type(reversed([0]))] = -1
_ITERATORS = {*_CURSORS, _COUNTER, enumerate, zip}
SEQUENCES = (list, tuple, str, bytes)
SETTLED_CLASSES = (list, tuple, str, dict, set, collections.deque)
LARGEST_BOUND = 2**62


def adopt(frames: list[Activation]) -> Entry:
    """Iterators that only these frames refer to become virtual."""
    adopter = _Adopter(_private_iterators(frames))
    for frame in frames:
        adopter.state.frames.append(adopter.frame(frame, frames))
    return Entry(tuple(adopter.shape), adopter.state, adopter.parameters, adopter.arguments)


def _count_iterators(frames: list[Activation], counts: dict[int, int], seen: set[int]) -> None:
    for frame in frames:
        if id(frame) not in seen:
            seen.add(id(frame))
            for value in (*frame.slots, *frame.stack):
                if type(type(value)) is type and type(value) in _ITERATORS:
                    counts[id(value)] = counts.get(id(value), 0) + 1
                elif type(value) is Generator and value.frame is not None:
                    _count_iterators([value.frame], counts, seen)


def _private_iterators(frames: list[Activation]) -> set[int]:
    counts: dict[int, int] = {}
    _count_iterators(frames, counts, set())
    pending = [address for address, count in counts.items() if at.half(address) == count]
    for address in pending:
        pending += [inner for inner in _inner_iterators(address) if at.half(inner) == 1]
    return set(pending)


def _inner_iterators(address: int) -> list[int]:
    iterator = at.object_of(address)
    if type(iterator) is not enumerate and type(iterator) is not zip:
        return []
    parts = iterator.__reduce__()[1]
    return [id(each) for each in parts if type(type(each)) is type and type(each) in _ITERATORS]


class _Adopter:
    def __init__(self, private: set[int]) -> None:
        self.state = State([])
        self.shape: list[Hashable] = []
        self.parameters: list[Value] = []
        self.arguments: list[Any] = []
        self._private = private
        self._virtuals: dict[int, tuple[int, Virtual]] = {}
        self._running: list[Activation] = []

    def frame(self, frame: Activation, running: list[Activation]) -> Frame:
        self._running, program = running, frame.profile.program
        self.shape.append((frame.profile, frame.index, len(frame.stack)))
        live = program.flow.live(frame.index)
        slots = [
            self._value(NULL if name not in live and type(value) in (int, float, str) else value)
            for name, value in zip(program.slots, frame.slots, strict=True)
        ]
        return Frame(frame.profile, frame.index, [*map(self._value, frame.stack)], slots)

    def _value(self, real: Any) -> Value:
        if real is NULL:
            self.shape.append(None)
            return UNBOUND
        if id(real) in self._virtuals:
            self.shape.append(self._virtuals[id(real)][0])
            return self._virtuals[id(real)][1]
        if type(real) is Generator:
            return self._generator(real)
        if id(real) in self._private and (virtual := self._iterator(real)):
            return virtual
        name, cls = f"%p{len(self.parameters)}", type(real)
        is_float = tag_of(real) is float
        value: Value = Int(name) if is_small(real) else Float(name) if is_float else Ref(name)
        if cls is int and type(value) is Ref and real.bit_length() <= WIDE_BITS:
            value = Wide(name, WIDE_BITS)
        if type(value) is Ref:
            self.state.holds[value] = True
            if any(cls is each for each in SETTLED_CLASSES):
                self.state.classes[value] = cls
        self.shape.append((type(value), self.state.classes.get(value)))
        self.parameters.append(value)
        self.arguments.append(real)
        return value

    def _virtual(self, real: Any, kind: Kind, info: Any) -> Virtual:
        self._virtuals[id(real)] = len(self._virtuals), (virtual := Virtual(kind))
        self.shape.append((kind, info))
        return virtual

    def _generator(self, real: Generator) -> Value:
        frame = real.frame
        if frame is None or any(frame is each for each in self._running):
            info: Any = real.origin, None, ENDED if frame is None else RUNNING
            virtual = self._virtual(real, Kind.GENERATOR, info)
            self.state.heap[virtual] = Content(info, ())
        else:
            info = real.origin, frame.profile, frame.index
            virtual = self._virtual(real, Kind.GENERATOR, info)
            inner = self.frame(frame, self._running)
            self.state.heap[virtual] = Content(info, (*inner.slots, *inner.stack))
        return virtual

    def _iterator(self, real: Any) -> Value | None:
        _, parts, *position = real.__reduce__()
        cls, info, step = type(real), None, []
        if cls is _COUNTER:
            rest = parts[0][position[0] or 0 :]
            if max(map(abs, (rest.start, rest.stop, rest.step))) >= LARGEST_BOUND:
                return None
            kind, parts, step = Kind.COUNTER, (rest.start, rest.stop), [Const(rest.step)]
        elif cls in _CURSORS:
            if not position or not any(type(parts[0]) is each for each in SEQUENCES):
                return None
            kind, info = Kind.CURSOR, (type(parts[0]), _CURSORS[cls])
            parts = parts[0], position[0]
        elif cls is enumerate and is_small(parts[1]) and abs(parts[1]) < LARGEST_BOUND:
            kind = Kind.ENUMERATE
        elif cls is zip and parts and not position:
            kind = Kind.ZIP
        else:
            return None
        virtual = self._virtual(real, kind, (info, len(parts), *[each.value for each in step]))
        self.state.heap[virtual] = Content(info, (*map(self._value, parts), *step))
        return virtual
