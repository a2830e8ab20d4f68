"""What the compiler knows of the program's values at one point."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.cpython.instructions import NULL, Instruction
from tracelab.objects.model.profiles import Profile
from tracelab.objects.model.virtuals import CLASSES, Kind

if TYPE_CHECKING:
    from tracelab.objects.compiler.exits import Exit

WIDE = "i192"
KEPT_BITS = 95  # The most that a wide int has where paths meet.
RUNNING, ENDED = -1, -2  # In place of a generator's index.


class Value:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Const(Value):
    value: Any


@dataclass(slots=True, eq=False)
class Int(Value):
    name: str


@dataclass(slots=True, eq=False)
class Float(Value):
    name: str


@dataclass(slots=True, eq=False)
class Bool(Value):
    name: str


@dataclass(slots=True, eq=False)
class Wide(Value):
    """An int from `-2**bits` up to `2**bits`."""

    name: str
    bits: int


@dataclass(slots=True, eq=False)
class Ref(Value):
    """A real object."""

    name: str


@dataclass(slots=True, eq=False)
class Mixed(Value):
    """An unboxed int or float, or a real object, as the tag says. If unbound, the tag is 0."""

    name: str
    bits: str
    may_be_unbound: bool = False


@dataclass(slots=True, eq=False)
class Virtual(Value):
    """An object that has not been made. Its content is in the state."""

    kind: Kind


class Content(NamedTuple):
    info: Any
    fields: tuple[Value, ...]


UNBOUND, NONE = Const(NULL), Const(None)
_UNBOXED: dict[type, type] = {Int: int, Wide: int, Float: float, Bool: bool}
_ITERATORS: dict[Kind, type] = {Kind.ENUMERATE: enumerate, Kind.ZIP: zip}


class Cursor:
    """Stands for the class of a virtual iterator."""


def is_same(a: Value, b: Value) -> bool:
    return a is b or (type(a) is Const and type(b) is Const and a.value is b.value)


def is_unbound(value: Value) -> bool:
    return type(value) is Const and value.value is NULL


def is_small(number: object) -> bool:
    return type(number) is int and -(2**63) < number < 2**63


@dataclass(slots=True)
class Frame:
    profile: Profile
    index: int
    stack: list[Value]
    slots: list[Value]

    @property
    def instruction(self) -> Instruction:
        return self.profile.instructions[self.index]


@dataclass(slots=True)
class State:
    """It owns one reference to each value that `holds` maps to True, however often that occurs.

    One that maps to False is borrowed: it is safe only until something changes or is freed. Any
    other real object is kept alive by the caller.
    """

    frames: list[Frame]
    heap: dict[Value, Content] = field(default_factory=dict)
    holds: dict[Value, bool] = field(default_factory=dict)
    classes: dict[Value, type] = field(default_factory=dict)
    numbers: dict[Value, Value] = field(default_factory=dict)  # What real objects unbox to.
    is_checked: bool = False  # No other code has run since the watches were last checked.
    exit: Exit | None = None  # One from which CPython can repeat all that has happened since.
    # A dict, a key, and the address of its value if that has been found since the last change.
    found: tuple[Value, Value, str] | None = None
    # These two last for one instruction.
    boxes: dict[Value, Value] = field(default_factory=dict)
    excluded: tuple[tuple[Value, type], ...] = ()

    def copy(self) -> State:
        return State(
            [Frame(f.profile, f.index, f.stack[:], f.slots[:]) for f in self.frames],
            self.heap.copy(),
            self.holds.copy(),
            self.classes.copy(),
            self.numbers.copy(),
            self.is_checked,
            self.exit,
            self.found,
            self.boxes.copy(),
            self.excluded,
        )

    def known(self, value: Value) -> type | None:
        kind = type(value)
        if kind is Ref or kind is Mixed:
            return self.classes.get(value)
        if isinstance(value, Const):
            cls = type(value.value)
            return cls if cls.__flags__ & 1 << 8 else self.classes.get(value)
        if isinstance(value, Virtual):
            if value.kind is Kind.INSTANCE:
                return self.heap[value].info[0]  # type: ignore[no-any-return]
            return CLASSES.get(value.kind) or _ITERATORS.get(value.kind, Cursor)
        return _UNBOXED[kind]

    def is_object(self, value: Value) -> bool:
        """Whether its `name` is the address of a real object."""
        if type(value) is Mixed:
            cls = self.classes.get(value)
            return cls is not None and cls is not int and cls is not float
        return type(value) is Ref

    def reachable(self, roots: Iterable[Value] | None = None) -> dict[Value, None]:
        """In a fixed order."""
        if roots is None:
            roots = [value for f in self.frames for part in (f.slots, f.stack) for value in part]
        found = dict.fromkeys(roots)
        pending = [value for value in found if type(value) is Virtual] if self.heap else []
        while pending:
            for value in self.heap[pending.pop()].fields:
                if value not in found:
                    found[value] = None
                    if type(value) is Virtual:
                        pending.append(value)
        return found

    def replace(self, old: Value, new: Value) -> None:
        self.boxes[old] = new
        for frame in self.frames:
            for part in (frame.slots, frame.stack):
                if old in part:
                    part[:] = [new if value is old else value for value in part]
        for virtual, (info, fields) in self.heap.items():
            if old in fields:
                self.heap[virtual] = Content(info, tuple(new if v is old else v for v in fields))
