"""What a failed lookup asked for, what was there, who supplied it, and on which trip."""

from __future__ import annotations

import collections
import inspect
import itertools
import sys
from bisect import bisect_left
from collections.abc import Collection
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from tracelab.cpython.expressions import (
    Attribute,
    Constant,
    Expression,
    Item,
    Variable,
    lookup_at,
    loops_around,
)
from tracelab.cpython.variables import parameters
from tracelab.guards.wording import brief, type_text
from tracelab.runtime.support.postmortem.frames import RealFrame
from tracelab.timeline.failure import Scene

_UNKNOWN: Any = object()
_SHOWN_KEYS, _NEIGHBOURS = 50, 5
_SEARCHED = 100_000
_SHOWN_LOOPS = 8
_NUMPY_INTEGERS = tuple(np.dtype(code).type for code in np.typecodes["AllInteger"])


def explain(
    scene: Scene, error: BaseException, frames: list[RealFrame], callees: list[RealFrame]
) -> None:
    """Fill in the scene's details. The last of `frames` is to blame; `callees` are a library's."""
    if issubclass(type(error), KeyError):
        args = BaseException.args.__get__(error)  # type: ignore[attr-defined]
        _explain_key(scene, args, frames, callees)
    elif issubclass(type(error), IndexError):
        _explain_index(scene.details, frames)
    # After `raise error` the traceback has a frame twice, and its loops must count once.
    pairs = itertools.pairwise(frames)
    once = [a for a, b in pairs if not (a.is_at_raise and a.program is b.program)] + frames[-1:]
    if trips := [trip for frame in once for trip in _trips(frame)]:
        scene.details["trip"] = ", ".join(trips[-_SHOWN_LOOPS:])


def _explain_key(
    scene: Scene, args: tuple[Any, ...], frames: list[RealFrame], callees: list[RealFrame]
) -> None:
    frame = frames[-1]
    lookup = lookup_at(frame.program, frame.at)
    if lookup is None or len(args) != 1:
        return  # A `raise` may give any message, and a call may have looked anywhere.
    key = args[0]
    # A library may raise a sentence in place of the key that it was given.
    if callees and not any(each is key for each in callees[0].variables.values()):
        key = _value(lookup.key, frame)
    if key is not _UNKNOWN:
        scene.details["key"] = brief(key)
    container = _value(lookup.container, frame)
    keys = _keys_of(container)
    known = [] if keys is None else list(itertools.islice(keys, _SEARCHED))
    # If the key is among them, they are not the keys that were searched: a handler has added it.
    if keys is not None and not any(_is_same_key(each, key) for each in known):
        scene.details["keys"] = _listing(known, key, len(keys))
        if type(key) is str or type(key) is int:
            scene.wanted, scene.present = key, [each for each in known if _is_plain(each)]
    if container is not _UNKNOWN:
        scene.details["source"] = _source(lookup.container, container, frames)


def _listing(keys: list[Any], missing: Any, count: int) -> str:
    """The first keys. Of many integers, fewer of those, and the ones around the gap."""
    if count <= _SHOWN_KEYS:
        return ", ".join(brief(key, 1) for key in keys) or "none"
    first, near = keys[:_SHOWN_KEYS], []
    if type(missing) is int and all(type(key) is int for key in keys):
        first, rest = keys[:_NEIGHBOURS], sorted(keys[_NEIGHBOURS:])
        gap = bisect_left(rest, missing)
        near = rest[max(gap - _NEIGHBOURS, 0) : gap + _NEIGHBOURS]
    runs = [", ".join(brief(key, 1) for key in run) for run in (first, near) if run]
    return f"{', …, '.join(runs)}, … ({count:,} in all)"


def _explain_index(details: dict[str, str], frames: list[RealFrame]) -> None:
    frame = frames[-1]
    lookup = lookup_at(frame.program, frame.at)
    if lookup is None or (container := _value(lookup.container, frame)) is _UNKNOWN:
        return
    index = _value(lookup.key, frame)
    if _is_one_of(container, list, tuple) and _item(container, index) is not _UNKNOWN:
        return  # The lookup would succeed now, so something has changed since.
    if index is not _UNKNOWN:
        details["index"] = brief(index)
    if type(container) is np.ndarray:
        details["size"] = type_text(container)
    elif _is_one_of(container, list, tuple, str, bytes):
        details["size"] = f"{type_text(container)} of {len(container):,}"
    details["source"] = _source(lookup.container, container, frames)


def _trips(frame: RealFrame) -> list[str]:
    """The variables of the `for` loops around the frame's instruction."""
    found = []
    for names, iterable in loops_around(frame.program, frame.at) if frame.is_user else ():
        bound = [name for name in names if name in frame.unchanged]
        texts = [f"{name} = {brief(frame.variables[name], 1)}" for name in bound]
        items = _value(iterable, frame)
        if len(names) == len(bound) == 1 and _is_one_of(items, list, tuple):
            item = frame.variables[names[0]]
            places = [at for at, each in enumerate(items[:_SEARCHED]) if each is item]
            if len(places) == 1 and len(items) <= _SEARCHED:
                texts[0] += f" (item {places[0]} of {_text(iterable, frame)})"
        found += texts
    return found


def _is_one_of(value: Any, *classes: type) -> bool:
    return any(type(value) is cls for cls in classes)


def _is_plain(key: Any) -> bool:
    """Whether hashing and comparing it runs no code of the user's."""
    return type(key) is str or type(key) is int


def _is_same_key(stored: Any, key: Any) -> bool:
    """A dict's own lookup would run the `__eq__` of a stored key with the same hash."""
    if stored is key:
        return True
    kind = type(stored)
    if type(key) is str:
        return (kind is str or kind is np.str_) and stored == key
    if type(key) is not int:
        return False
    if kind is int or kind is bool or kind is float:
        return bool(stored == key)
    return _is_numpy_integer(stored) and int(stored) == key


def _is_numpy_integer(value: Any) -> bool:
    return issubclass(type(value), np.integer) and _is_one_of(value, *_NUMPY_INTEGERS)


def _derives(kind: type, base: type) -> bool:
    """`issubclass` of an abstract base hashes the class, and runs the hooks of its subclasses."""
    return type.__subclasscheck__(base, kind)


def _attribute(owner: Any, name: str) -> Any:
    """A stored attribute. A property would have to be run."""
    if type(inspect.getattr_static(type(owner), "__getattribute__", None)) is FunctionType:
        return _UNKNOWN
    found = inspect.getattr_static(owner, name, _UNKNOWN)
    if type(found) is MemberDescriptorType and not issubclass(type(owner), type):
        try:
            return found.__get__(owner)
        except AttributeError:
            return _UNKNOWN
    is_computed = inspect.getattr_static(type(found), "__get__", None) is not None
    return _UNKNOWN if is_computed else found


def _item(container: Any, key: Any) -> Any:
    is_integer = type(key) is int or _is_numpy_integer(key)
    if _is_one_of(container, dict, collections.defaultdict, collections.OrderedDict):
        pairs = dict.items(container) if _is_plain(key) else ()
        return next((item for stored, item in pairs if _is_same_key(stored, key)), _UNKNOWN)
    if is_integer and _is_one_of(container, list, tuple, np.ndarray):
        try:
            return container[key]
        except IndexError:
            return _UNKNOWN
    return _UNKNOWN


def _value(expression: Expression, frame: RealFrame) -> Any:
    match expression:
        case Constant(value):
            return value
        case Variable(name, is_global):
            return (frame.globals if is_global else frame.unchanged).get(name, _UNKNOWN)
        case Attribute(owner, name) if (found := _value(owner, frame)) is not _UNKNOWN:
            return _attribute(found, name)
        case Item(container, key):
            return _item(_value(container, frame), _value(key, frame))
    return _UNKNOWN


def _text(expression: Expression, frame: RealFrame) -> str:
    """The expression with the value of each key, as in `rows[699]`."""
    match expression:
        case Variable(name):
            return name
        case Attribute(owner, name):
            return f"{_text(owner, frame)}.{name}"
        case Item(container, key):
            return f"{_text(container, frame)}[{brief(_value(key, frame), 1)}]"
    return brief(_value(expression, frame), 1)


def _keys_of(container: Any) -> Collection[Any] | None:
    kind = type(container)
    if issubclass(kind, dict):
        return dict.keys(container)
    if kind is set:
        return container  # type: ignore[no-any-return]
    if _derives(kind, collections.UserDict):
        return _keys_of(_attribute(container, "data"))
    if _derives(kind, collections.ChainMap):
        maps = _attribute(container, "maps")
        layers = [_keys_of(each) for each in maps] if type(maps) is list else [None]
        if any(layer is None for layer in layers):
            return None
        keys = [key for layer in layers for key in layer or ()]
        return dict.fromkeys(keys) if all(map(_is_plain, keys)) else keys
    if kind is getattr(sys.modules.get("pandas"), "DataFrame", None):
        return list(container.columns)
    return None


def _source(expression: Expression, container: Any, frames: list[RealFrame]) -> str:
    frame, root = frames[-1], expression
    while isinstance(root, Attribute | Item):
        root = root[0]
    text = _text(expression, frame)
    if not isinstance(root, Variable):
        return text
    if root.is_global or frame.is_top_level:
        return f"{text} (global)"
    if root.name in frame.program.free:
        return f"{text} (closure of {frame.scope_of(root.name)})"
    role = "argument" if root.name in parameters(frame.code) else "local"
    text += f" ({role} of {frame.code.co_qualname})"
    # An argument came from somewhere, and a closure that holds the same object says where.
    for outer in reversed(frames):
        for name in outer.cell_names:
            if outer.variables.get(name) is container and (outer, name) != (frame, root.name):
                return f"{text}, which is {name} (closure of {outer.scope_of(name)})"
    return text
