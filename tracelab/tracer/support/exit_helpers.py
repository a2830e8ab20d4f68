"""What the code of an exit calls, at run time, to turn symbolic values into real objects."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tracelab.cpython.instructions import NULL
from tracelab.cpython.resume import FrameState
from tracelab.guards.probes import is_set
from tracelab.library.pandas.tables import TableIterator
from tracelab.library.python.progress import Ticking
from tracelab.tracer.state.delivery import After


@dataclass(slots=True)
class Suspension:
    """The program at a graph break or checkpoint: its frames, outermost first."""

    frames: list[FrameState]
    afters: tuple[After, ...]
    handled: Any  # The exception being handled, or NULL where that has not changed.


class PackedCursor:
    """A loop's iterator between two graphs. Unlike the builtin ones, its state can be guarded."""

    __slots__ = ("inner", "kind", "position", "step", "subject")

    def __init__(
        self, kind: str, subject: Any, position: int, step: int, inner: tuple[Self, ...]
    ) -> None:
        self.kind = kind
        self.subject = subject
        self.position = position
        self.step = step
        self.inner = inner

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self.kind == "table" and self.position < len(self.subject):
            item = self.subject[self.position]  # An iterator over all the rest would cost more.
        else:
            item = next(
                real_iterator(self.kind, self.subject, self.position, self.step, self.inner)
            )
        self.position += self.step
        return item

    def unpack(self) -> Any:
        inner = tuple(member.unpack() for member in self.inner)
        return real_iterator(self.kind, self.subject, self.position, self.step, inner)


def real_iterator(kind: str, subject: Any, position: int, step: int, inner: tuple[Any, ...]) -> Any:
    if kind == "range":
        return iter(range(position, subject, step))
    if kind == "elements":
        return map(subject.item, range(position, subject.size))
    if kind == "table":
        return TableIterator(subject, position)
    if kind == "enumerate":
        return enumerate(inner[0], position)
    if kind == "progress":
        return Ticking(subject[0], inner[0], position)
    if kind == "zip":
        return zip(*inner, strict=bool(subject))
    if kind == "grid":
        cls, axes, array = subject
        given = axes if cls is itertools.product else map(len, axes) if array is None else [array]
        return _skipping(cls(*given), position)
    if kind == "view":
        view, keys = subject
        if step < 0:
            return _skipping(reversed(view), len(keys) - 1 - position)
        return _skipping(iter(view), position)
    # The class may override `__iter__`, and the cursor came from the builtin one.
    base: Any = next(cls for cls in _SEQUENCES if issubclass(type(subject), cls))
    if base is collections.deque:
        if kind == "reversed":
            return _skipping(base.__reversed__(subject), len(subject) - 1 - position)
        return _skipping(base.__iter__(subject), position)
    iterator: Any = reversed(subject) if kind == "reversed" else base.__iter__(subject)
    if base is list and position >= (length := list.__len__(subject)):
        # The list has shrunk, or has yet to be filled, and the position would be cut to fit.
        list.extend(subject, [None] * (position + 1 - length))
        iterator.__setstate__(position)
        list.__delitem__(subject, slice(length, None))
    else:
        iterator.__setstate__(position)
    return iterator


BECOME = "="  # The step of a set's log whose argument is the new set.
_HOOK = "__init_subclass__"
_SEQUENCES = (list, tuple, np.ndarray, str, bytes, collections.deque)


def spent_iterator(*parts: Any) -> Any:
    iterator = real_iterator(*parts)
    collections.deque(iterator, maxlen=0)
    return iterator


def _skipping(iterator: Iterator[Any], count: int) -> Iterator[Any]:
    collections.deque(itertools.islice(iterator, count), maxlen=0)
    return iterator


def replay(members: set[Any], log: Iterable[tuple[str, tuple[Any, ...]]]) -> set[Any]:
    """Make the same calls on a set as the program did, which gives it the same order."""
    for method, arguments in log:
        result = arguments[0] if method == BECOME else getattr(set, method)(members, *arguments)
        if type(result) is set:
            members = result
    return members


def keys_view(keys: list[Any]) -> Any:
    return dict.fromkeys(keys).keys()


def items_view(pairs: list[Any]) -> Any:
    return dict(pairs).items()


def new_instance(cls: type, attributes: dict[str, Any]) -> Any:
    instance: Any = object.__new__(cls)
    object.__getattribute__(instance, "__dict__").update(attributes)
    return instance


def set_cell(cell: types.CellType, value: Any) -> None:
    if value is not NULL:
        cell.cell_contents = value
    elif cell != types.CellType():
        del cell.cell_contents


def set_item(base: Any, mapping: Any, key: Any, value: Any) -> None:
    if value is NULL:
        base.pop(mapping, key, None)
    else:
        base.__setitem__(mapping, key, value)


def set_class_attribute(cls: type, name: str, value: Any) -> None:
    if value is not NULL:
        type.__setattr__(cls, name, value)
    elif name in vars(cls):
        type.__delattr__(cls, name)


def set_field(owner: object, descriptor: Any, value: Any) -> None:
    if value is not NULL:
        descriptor.__set__(owner, value)
    elif is_set(descriptor, owner):
        descriptor.__delete__(owner)


def new_error(cls: Any, base: Any, args: tuple[Any, ...]) -> BaseException:
    """An exception, without running any Python code of its class."""
    error: BaseException = base.__new__(cls, *args)
    base.__init__(error, *args)
    return error


def new_class(name: str, qualname: str, bases: tuple[type, ...]) -> type:
    """A class whose attributes are set afterwards, since they may refer to it."""
    # The trace has run the hooks, which belong to classes that it made.
    owners = {each for base in bases for each in base.__mro__[:-1]}
    hooks = {each: vars(each)[_HOOK] for each in owners if _HOOK in vars(each)}
    for owner in hooks:
        type.__setattr__(owner, _HOOK, classmethod(lambda _: None))
    cls = type(name, bases, {"__qualname__": qualname})
    for owner, hook in hooks.items():
        type.__setattr__(owner, _HOOK, hook)
    return cls


def bound(function: Any, receiver: Any) -> Any:
    if type(function) is types.ClassMethodDescriptorType:
        return function.__get__(None, receiver)
    if type(function) in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return function.__get__(receiver, type(receiver))
    return types.MethodType(function, receiver)


def new_partial(cls: Any, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    # The constructor would copy `keywords`, which the program may hold on to.
    partial = functools.partial.__new__(cls, function)
    functools.partial.__setstate__(partial, (function, args, keywords, None))  # type: ignore[attr-defined]
    return partial


def spent_generator(name: str, qualname: str) -> Iterator[Any]:
    generator: Any = (item for item in range(0))
    generator.close()
    generator.__name__, generator.__qualname__ = name, qualname
    return generator  # type: ignore[no-any-return]


def new_deque(cls: Any, max_length: int | None) -> Any:
    queue: Any = collections.deque.__new__(cls)
    collections.deque.__init__(queue, (), max_length)
    return queue


def assign_items(queue: Any, items: tuple[Any, ...]) -> None:
    for index, item in enumerate(items):
        collections.deque.__setitem__(queue, index, item)


def new_method_caller(name: str, args: Any, keywords: Any, values: Any) -> Any:
    return operator.methodcaller(name, *args, **dict(zip(keywords, values, strict=True)))
