"""Names for the objects that entries refer to by identity, by which another process finds them.

A name must settle all that the tracer took for granted about its object. So code is found by a
digest, and `np.tanh` by its name in NumPy, never by a variable of the user's that holds it.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import hashlib
import importlib
import re
import sys
import types
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tracelab.errors import PackageError
from tracelab.graph.types import constant_key

_MOST_VISITS = 200_000
_MOST_ITEMS = 5_000
_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]
_DESCRIPTORS = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
_BOUND = (types.BuiltinMethodType, types.MethodWrapperType, types.MethodType)
# These have no name, but their contents say everything about them.
_SEARCHED = (CodeType, re.Pattern, types.GenericAlias, types.UnionType)
_LINKS: dict[type, tuple[str, ...]] = {
    FunctionType: ("__code__", "__closure__", "__defaults__", "__kwdefaults__"),
    CodeType: ("co_consts",),
    types.CellType: ("cell_contents",),
    types.MethodType: ("__func__", "__self__"),
    property: ("fget", "fset", "fdel"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    functools.partial: ("func", "args", "keywords"),
}
_HOME = ""  # Stands for the function's own module, whatever that is called in the other process.
_HEAP_TYPE = 1 << 9


class Named(NamedTuple):
    """What a path of attributes leads to from a module."""

    module: str
    path: tuple[str, ...]
    digest: str


class Searched(NamedTuple):
    """Code, or the like, that can be reached from the function or from a module."""

    module: str
    name: str
    digest: str
    file: str = ""
    line: int = 0


Reference = Named | Searched


def digest_of(value: Any) -> str:
    return hashlib.sha256(repr(_facts(value)).encode()).hexdigest()


def _facts(value: Any) -> Any:
    kind = type(value)
    if kind is CodeType:
        # Without its file and first line: a notebook's cells get new ones in each process.
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        names = value.co_qualname, value.co_names, value.co_varnames, value.co_freevars
        body = value.co_code, value.co_exceptiontable, value.co_linetable, value.co_cellvars
        return counts, names, body, value.co_flags, _constant(_without_first_line(value))
    if kind is re.Pattern:
        return value.pattern, value.flags
    if kind is _FIELD:
        return value.__reduce__()[1][0]
    if kind is types.GenericAlias or kind is types.UnionType:
        return repr(value)
    if issubclass(kind, type):
        layout = value.__basicsize__, bool(value.__dictoffset__), kind.__qualname__
        return layout, [base.__qualname__ for base in value.__mro__]
    if issubclass(kind, enum.Enum):
        return _constant(value._value_)
    if kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
        return _facts(value.py_func.__code__)
    return kind.__qualname__


def _without_first_line(code: CodeType) -> tuple[Any, ...]:
    if "__firstlineno__" not in code.co_names:
        return code.co_consts
    return tuple(each for each in code.co_consts if each != code.co_firstlineno)


def _constant(value: Any) -> Any:
    if type(value) is tuple:
        return [_constant(item) for item in value]
    if type(value) is frozenset:
        return "set", sorted(repr(_constant(item)) for item in value)
    if type(value) is int:
        return "int", hex(value)
    if type(value) in (float, complex):
        return constant_key(value)
    return repr(value) if type(value) in (str, bytes, bool, slice) else _facts(value)


def _title(value: Any) -> str:
    return value.co_qualname if type(value) is CodeType else repr(value)


def _neighbours(value: Any) -> Iterator[Any]:
    kind = type(value)
    for base, names in _LINKS.items():
        for name in names if issubclass(kind, base) else ():
            with contextlib.suppress(ValueError):  # An empty cell.
                yield getattr(base, name).__get__(value)
    if issubclass(kind, type):
        yield from (*vars(value).values(), *value.__mro__[1:], kind)
    elif issubclass(kind, dict | list | tuple):
        items = dict.values(value) if issubclass(kind, dict) else value
        yield from list(items) if len(items) <= _MOST_ITEMS else ()
    if kind.__flags__ & _HEAP_TYPE or kind is FunctionType or kind is types.SimpleNamespace:
        yield kind
        with contextlib.suppress(AttributeError):
            if not issubclass(kind, ModuleType | type):
                yield object.__getattribute__(value, "__dict__")


def _reachable(roots: Iterable[Any]) -> Iterator[Any]:
    """Nearest first. It enters no module, and no function's globals, but those among the roots."""
    seen = {id(root): root for root in roots}
    pending = collections.deque(seen.values())
    while pending and len(seen) < _MOST_VISITS:
        yield (value := pending.popleft())
        for other in _neighbours(value):
            if id(other) not in seen and type(other) not in (str, int, float):
                seen[id(other)] = other
                pending.append(other)


class Finder:
    """Turns objects into references, and back, for one function."""

    def __init__(self, function: Any, home: dict[str, Any]) -> None:
        self._function = function
        self._home = home
        self._classes: list[type] = []

    # Loading.

    def find_all(self, references: list[Reference]) -> list[Any]:
        # Names first: generated methods, as of a dataclass, can be reached only from their class.
        found = [self._follow(each) if type(each) is Named else None for each in references]
        self._classes = [each for each in found if isinstance(each, type)]
        return [
            self._search(reference) if isinstance(reference, Searched) else each
            for reference, each in zip(references, found, strict=True)
        ]

    def _follow(self, reference: Named) -> Any:
        module, path, digest = reference
        name = ".".join((module, *path)).lstrip(".")
        try:
            value: Any = self._home[path[0]] if module == _HOME else importlib.import_module(module)
            for part in path[module == _HOME :]:
                value = _attribute(value, part)
        except (ImportError, AttributeError, KeyError):
            raise PackageError(f"it needs `{name}`, which does not exist here") from None
        if digest_of(value) != digest:
            raise PackageError(f"the source of `{name}` has changed since it was saved")
        return value

    def _search(self, reference: Searched) -> Any:
        roots = [self._function, self._home, *self._classes]
        if reference.module != _HOME:
            with contextlib.suppress(ImportError):
                roots.append(dict(vars(importlib.import_module(reference.module))))
        found, has_namesake = None, False
        for value in _reachable(roots):
            if type(value) in _SEARCHED and _title(value) == reference.name:
                has_namesake = True
                if digest_of(value) == reference.digest:
                    if getattr(value, "co_firstlineno", 0) == reference.line:
                        return value
                    found = found or value
        if found is None:
            where = f" ({reference.file}:{reference.line})" if reference.file else ""
            fate = "has changed since it was saved" if has_namesake else "has changed, or is gone"
            raise PackageError(f"the source of `{reference.name}`{where} {fate}")
        return found

    # Saving.

    def refer(self, value: Any) -> Reference | None:
        if type(value) in _SEARCHED:
            return self._describe(value)
        equal = None
        for module, path in _guesses(value):
            is_home = module == self._home.get("__name__") and bool(path)
            if not (is_home or module in sys.modules):
                continue
            reference = Named(_HOME if is_home else module, path, digest_of(value))
            with contextlib.suppress(PackageError):
                if (found := self._follow(reference)) is value:
                    self._classes += [value] if isinstance(value, type) else []
                    return reference
                # Each read of a bound method makes a new object.
                if type(value) in _BOUND and type(found) is type(value) and found == value:
                    equal = equal or reference
        return equal

    def _describe(self, value: Any) -> Searched | None:
        file, line = getattr(value, "co_filename", ""), getattr(value, "co_firstlineno", 0)
        if file:
            owners = [
                name
                for name, module in list(sys.modules.items())
                if isinstance(module, ModuleType) and vars(module) is not self._home
                if vars(module).get("__file__") == file or file == f"<frozen {name}>"
            ]
        else:
            owners = [name for name, _ in _holders(value, list(sys.modules))]
        for module in (*owners[:1], _HOME):
            reference = Searched(module, _title(value), digest_of(value), file, line)
            with contextlib.suppress(PackageError):
                self._search(reference)
                return reference
        return None


def _attribute(owner: Any, name: str) -> Any:
    is_class = isinstance(owner, type)
    if is_class and type(found := vars(owner).get(name)) in (*_DESCRIPTORS, _FIELD):
        return found
    return getattr(owner, name)


def _guesses(value: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    kind = type(value)
    if issubclass(kind, ModuleType):
        # Its `__name__` may not be its key, as with `_collections_abc`.
        yield from ((name, ()) for name, module in list(sys.modules.items()) if module is value)
        return
    for owner, name in _owners(value):
        for module, path in _guesses(owner):
            yield module, (*path, name)
    home = getattr(value, "__module__", None) or kind.__module__
    own = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if isinstance(home, str) and isinstance(own, str):
        yield home, tuple(own.split("."))
    if isinstance(home, str):
        # Libraries keep some things under other names than their own.
        package = home.partition(".")[0]
        if package in (*sys.stdlib_module_names, "numpy", "scipy", "pandas", "tracelab"):
            packages = (
                (package, "types", "scipy") if package in ("builtins", "numpy") else [package]
            )
            modules = [each for each in list(sys.modules) if each.partition(".")[0] in packages]
            yield from ((module, (key,)) for module, key in _holders(value, modules))


def _owners(value: Any) -> Iterator[tuple[Any, str]]:
    """The objects that have it as an attribute, by its nature."""
    kind = type(value)
    if kind in _DESCRIPTORS:
        yield value.__objclass__, value.__name__
    elif issubclass(kind, enum.Enum) and value._name_:
        yield kind, value._name_
    elif kind is _FIELD:
        for cls in tuple.__subclasses__():
            yield from ((cls, name) for name, item in vars(cls).items() if item is value)
    elif kind in _BOUND and value.__self__ is not None:
        yield value.__self__, value.__name__


def _holders(value: Any, modules: list[str]) -> Iterator[tuple[str, str]]:
    for module in sorted(modules, key=len):
        if isinstance(found := sys.modules.get(module), ModuleType):
            yield from ((module, key) for key, item in list(vars(found).items()) if item is value)
