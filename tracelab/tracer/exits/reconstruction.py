"""Writes the code that turns a symbolic state into real objects and replays its effects."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.cpython.resume import FrameState, revive, traceback_entry
from tracelab.graph.ir import Value
from tracelab.guards.script import Loader
from tracelab.tracer.heap import containers, iterators
from tracelab.tracer.protocols import generators
from tracelab.tracer.state.contents import Dict, Materialised
from tracelab.tracer.state.layouts import GIVEN_DOC, PROPERTY_NAME
from tracelab.tracer.state.path import Frame, Generator, State, Suspended
from tracelab.tracer.state.values import (
    EMPTY,
    Cell,
    Choice,
    Class,
    Composite,
    Const,
    Cursor,
    DictView,
    Error,
    Errstate,
    Function,
    Getter,
    HeapObject,
    Identity,
    Method,
    Object,
    Proxy,
    Sym,
    Traceback,
    Tuple,
    Var,
    Virtual,
)
from tracelab.tracer.support import exit_helpers

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Builtin objects whose fields can be set only by their constructor.
_CONSTRUCTED: dict[type, tuple[str, ...]] = {
    property: ("fget", "fset", "fdel", GIVEN_DOC),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}


class Rebuilder:
    """An `ExitWriter`. Its lines run after the loads of `loader`, and see `values` by name."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.state: State = tracer.state
        self.loader = Loader(tracer.exits.constants)
        self.lines: list[str] = []
        self.hashing: list[str] = []
        self.last: list[str] = []
        self._replayed: set[HeapObject] = set()
        self.cursors: list[Cursor] = []  # Those that have been built.
        self.values: dict[Value, None] = {}
        self.built: dict[int, tuple[Var, str]] = {}
        # Generators that have been built, or that are running.
        self.generators: list[Generator] = []
        self._conditional = 0

    def all_lines(self) -> list[str]:
        return [*self.lines, *self.hashing, *self.last]

    def constant(self, value: Any) -> str:
        return self.loader.name(value)

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def listing(self, items: Iterable[Var]) -> str:
        return "".join(f"{self.expression(item)}, " for item in items)

    def bind(self, var: Var, text: str) -> str:
        # Building its parts may have built it already, by way of a cycle.
        if id(var) not in self.built:
            name = f"o{len(self.built)}"
            self.built[id(var)] = var, name
            self.lines.append(f"{name} = {text}")
        return self.built[id(var)][1]

    def graph_value(self, value: Value) -> str:
        source = self.tracer.inputs.sources.get(value)
        if source is not None:
            return self.loader.name(source)
        self.values[value] = None
        return value.name

    def expression(self, var: Var) -> str:
        if var.source is not None:
            return self.loader.name(var.source)
        if isinstance(var, Const):
            return self.constant(var.value)
        if isinstance(var, Sym):
            return self.graph_value(var.value)
        if id(var) in self.built:
            return self.built[id(var)][1]
        if isinstance(var, Choice):
            return self._choice(var)
        if isinstance(var, Composite):
            text = self._composite(var)
            # The parts of an option that was not chosen are blanks.
            return text if self._conditional else self.bind(var, text)
        assert isinstance(var, HeapObject)
        return self._heap_object(var)

    def _choice(self, choice: Choice) -> str:
        *others, last = self.state.options_of(choice)
        self._conditional += 1
        arms = [
            f"{self.expression(choice.options[n])} if {self.graph_value(choice.flags[n])} else "
            for n in others
        ]
        text = f"({''.join(arms)}{self.expression(choice.options[last])})"
        self._conditional -= 1
        return text

    def _composite(self, var: Composite) -> str:
        parts = [self.expression(part) for part in var.parts]
        if isinstance(var, Tuple):
            items = f"({''.join(f'{part}, ' for part in parts)})"
            return (
                items
                if var.detail is None
                else self.call(tuple.__new__, self.constant(var.detail), items)
            )
        if isinstance(var, Method):
            if var.detail is not None:
                return self.call(getattr, parts[1], self.constant(var.detail))
            return self.call(exit_helpers.bound, *parts)
        if isinstance(var, DictView):
            owner: Any = var.parts[0]
            if owner.storage == "class":
                return f"{self.call(vars, *parts)}.{var.detail}()"
            return self.call(getattr(owner.base, var.detail), *parts)
        if isinstance(var, Proxy) and getattr(var.parts[0], "storage", None) == "class":
            return self.call(vars, *parts)
        if isinstance(var, Virtual):
            return self.call(var.detail.make, *parts)
        if isinstance(var, Getter):
            return self.call(var.detail[0], *parts)
        if isinstance(var, Traceback):
            code, index, names = map(self.constant, var.detail)
            return self.call(traceback_entry, code, parts[0], index, parts[1], names, *parts[2:])
        return self.call(id if isinstance(var, Identity) else var.python_type, *parts)

    # Objects made by the trace. Each is allocated before its contents, which may refer to it.

    def _heap_object(self, obj: HeapObject) -> str:
        content = self.state.heap.get(obj)
        if isinstance(content, Materialised):
            return self.expression(content.parts[0])
        if isinstance(obj, Cursor):
            return self.bind(obj, self._cursor(obj, packed=False))
        if isinstance(obj, Generator):
            return self._generator(obj)
        if isinstance(obj, Cell):
            text = self.call(types.CellType)
        else:
            assert isinstance(obj, Object)
            text = self._allocation(obj)
        if id(obj) in self.built:
            return self.built[id(obj)][1]
        name = self.bind(obj, text)
        if isinstance(obj, Object):
            self._fill_object(obj, name)
        self.replay(obj, name)
        return name

    def _fields(self, obj: Object) -> dict[Any, Var]:
        return {} if obj.fields is None else self.tracer.read(obj.fields).items

    def _field(self, obj: Object, name: str) -> str:
        return self.expression(self._fields(obj)[vars(obj.base)[name]])

    def _allocation(self, obj: Object) -> str:
        if isinstance(obj, Dict) and obj.owner is not None:
            return self.call(object.__getattribute__, self.expression(obj.owner), "'__dict__'")
        if isinstance(obj, Errstate):
            return f"{self.constant(np.errstate)}(**{self.constant(obj.settings)})"
        if isinstance(obj, Function):
            # Since 3.13 a function gets its cells one instruction after it is made.
            blanks = f"{self.call(types.CellType)}, " * len(obj.code.co_freevars)
            closure = f"({self.listing(obj.closure) or blanks})"
            parts = self.constant(obj.code), self.expression(obj.globals), "None", "None", closure
            return self.call(types.FunctionType, *parts)
        if isinstance(obj, Class):
            names = map(self.constant, (obj.name, obj.qualname))
            return self.call(exit_helpers.new_class, *names, f"({self.listing(obj.bases)})")
        if containers.is_container(obj):
            return containers.model_of(obj).allocation(self.tracer, self, obj)
        cls, base = self.expression(obj.cls), obj.base
        if isinstance(obj, Error):
            args = self.expression(self._fields(obj)[vars(BaseException)["args"]])
            return self.call(exit_helpers.new_error, cls, self.constant(base), args)
        if base in _CONSTRUCTED:
            return f"{cls}({', '.join(self._field(obj, name) for name in _CONSTRUCTED[base])})"
        if base is functools.partial:
            function, args, keywords = (self._field(obj, n) for n in ("func", "args", "keywords"))
            return self.call(exit_helpers.new_partial, cls, function, args, keywords)
        return self.call(base.__new__, cls)

    def _fill_object(self, obj: Object, name: str) -> None:
        if obj.base not in _CONSTRUCTED and obj.base is not functools.partial and obj.fields:
            self.replay(obj.fields, name)
        if obj.base is property and (given := self._fields(obj).get(PROPERTY_NAME)):
            self.lines.append(self.call(PROPERTY_NAME, name, "None", self.expression(given)))
        if isinstance(obj, Class) and obj.attributes:
            self.replay(obj.attributes, name)
        elif obj.attributes and self.tracer.read(obj.attributes).items:
            self.expression(obj.attributes)

    def _cursor(self, cursor: Cursor, *, packed: bool) -> str:
        self.cursors.append(cursor)
        at = self.tracer.read(cursor)
        subject, origin, step, trip, skip = map(self.expression, at.parts)
        if container := iterators.fragile_container(self.tracer.state, cursor):
            # Its iterator would object if it were filled afterwards.
            self.replay(container, self.expression(container))
            self.lines += self.hashing
            self.hashing.clear()
        inner = "".join(
            f"{self._cursor(c, packed=True) if packed else self.expression(c)}, "
            for c in cursor.inner
        )
        real = exit_helpers.spent_iterator if at.detail == "spent" else exit_helpers.real_iterator
        position = f"{origin} + ({trip} + {skip}) * {step}"
        maker = exit_helpers.PackedCursor if packed else real
        return self.call(maker, self.constant(cursor.kind), subject, position, step, f"({inner})")

    def _generator(self, generator: Generator) -> str:
        self.generators.append(generator)
        content: Suspended = self.tracer.read(generator)
        names = [self.constant(generator.name), self.constant(generator.qualname)]
        if content.frame is None:
            return self.bind(generator, self.call(exit_helpers.spent_generator, *names))
        if any(other is generator for other in self.generators[:-1]):
            raise generators.must_be_real(self.tracer, generator, "it refers to itself")
        frame = content.frame
        handled = "None" if frame.handled is EMPTY else self.expression(frame.handled)
        options = f"started={content.detail == 'suspended'}", f"handled={handled}"
        return self.bind(generator, self.call(revive, self.frame(frame), *names, *options))

    # Effects.

    def replay(self, obj: HeapObject, name: str) -> None:
        """Give the real object called `name` the heap object's contents."""
        content = self.state.heap.get(obj)
        if content is None or isinstance(content, Materialised) or obj in self._replayed:
            return
        self._replayed.add(obj)
        if containers.is_container(obj):
            containers.model_of(obj).write_back(self, obj, content, name)
        elif isinstance(obj, Cell):
            text = self.expression(content.parts[0])
            test = self.unless_kept(obj, "", text)
            self.lines.append(test + self.call(exit_helpers.set_cell, name, text))

    def unless_kept(self, owner: HeapObject, name: str, text: str) -> str:
        """Writing back what a loop read would undo what another thread has written since."""
        source = self.tracer.shared.variables.get((owner, name))
        if source is None:
            return ""
        return f"if {self.call(operator.is_not, text, self.loader.name(source))}: "

    def effects(self) -> None:
        for obj in list(self.state.heap):
            if obj.source is not None:
                self.replay(obj, self.loader.name(obj.source))
        for errstate in self.state.errstates:
            self.lines.append(self.call(np.errstate.__enter__, self.expression(errstate)))

    # Frames.

    def frames(self, frames: list[Frame]) -> str:
        """Rebuild a chain of frames, but pack the iterators that only their loops can see."""
        loose = [
            [var for var in frame.stack if not (isinstance(var, Cursor) and var.drives_loop)]
            for frame in frames
        ]
        for frame, stack in zip(frames, loose, strict=True):
            self.listing([*stack, *frame.slots.values()])
        self.generators += [frame.generator for frame in frames if frame.generator]
        return f"[{', '.join(self.frame(frame, packs=True) for frame in frames)}]"

    def frame(self, frame: Frame, *, packs: bool = False) -> str:
        stack = [
            self._cursor(var, packed=True)
            if packs and isinstance(var, Cursor) and self._is_private(var)
            else self.expression(var)
            for var in frame.stack
        ]
        slots = self.listing(frame.slots.get(name, EMPTY) for name in frame.program.slots)
        parts = self.constant(frame.code), self.expression(frame.globals), str(frame.index)
        return self.call(FrameState, "None", *parts, f"[{', '.join(stack)}]", f"[{slots}]")

    def _is_private(self, var: Cursor) -> bool:
        return var.drives_loop and not any(
            id(member) in self.built
            or member.kind == "view"
            or self.tracer.read(member).detail == "spent"
            for member in iterators.tree(var)
        )
