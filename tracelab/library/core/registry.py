"""The registry of every function and array method that can be captured.

Functions are listed by dotted name and found by identity, once their module has been imported by
someone else. `ndarray.sum` names a method of arrays and NumPy scalars, and `module:Class.name`
a method of another class.
"""

from __future__ import annotations

import enum
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tracelab.graph.builder import Builder
from tracelab.library.core.operands import Decline, Operand, Result

Rule = Callable[..., Result]
R = TypeVar("R", bound=Rule)


class Kind(enum.Enum):
    """What is known of a function when it runs as a library call."""

    SHAPED = enum.auto()  # Pure, and the shapes of its results follow from those of its arguments.
    DATA = enum.auto()  # Pure, with results whose lengths depend on the data.
    EFFECT = enum.auto()  # It writes to an argument or to hidden state.


@dataclass(frozen=True)
class Definition:
    name: str
    rule: Rule | None = None  # Takes a builder, then the arguments of the function.
    kind: Kind = Kind.SHAPED
    folds: bool = False  # Cheap on any constants, so worth trying while tracing.
    native: bool = False  # The rule gives core operations, which a back end can fuse.
    fresh: bool = False  # Its results never share memory with its arguments.

    @property
    def module(self) -> str:
        return self.name.rpartition(".")[0].partition(":")[0]


DEFINITIONS: dict[str, Definition] = {}
_waiting: defaultdict[str, list[str]] = defaultdict(list)
_resolved: dict[int, tuple[object, Definition]] = {}
_originals: dict[str, Any] = {}
_lock = threading.Lock()


def _add(definition: Definition) -> None:
    name = definition.name
    if (earlier := DEFINITIONS.get(name)) is not None:
        definition = _merged(earlier, definition)
    elif definition.module != "ndarray":
        _waiting[definition.module].append(name)
    DEFINITIONS[name] = definition


def _merged(a: Definition, b: Definition) -> Definition:
    """A function in an allow list may get a rule. The list describes the calls that it declines."""
    listed, ruled = (a, b) if b.rule else (b, a)
    if listed.rule or not ruled.rule:
        raise ValueError(f"{a.name} is listed twice")
    if ruled.kind not in (Kind.SHAPED, listed.kind):
        raise ValueError(f"{a.name} is listed as {listed.kind.name}, not {ruled.kind.name}")
    return replace(ruled, kind=listed.kind, folds=ruled.folds or listed.folds, fresh=listed.fresh)


def rule(
    *names: str, kind: Kind = Kind.SHAPED, folds: bool = False, native: bool = True
) -> Callable[[R], R]:
    """Register the rule of these functions. A call that does not fit it is a library call."""

    def register(function: R) -> R:
        for name in names:
            _add(Definition(name, function, kind, folds, native))
        return function

    return register


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def allow(
    module: str, names: str, kind: Kind = Kind.SHAPED, *, folds: bool = False, fresh: bool = True
) -> None:
    """List functions that may run as library calls."""
    for name in names.split():
        _add(Definition(f"{module}.{name}", None, kind, folds, fresh=fresh))


def try_rule(
    rule: Rule | None, builder: Builder, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Result:
    """Run a rule. It declines if the arguments do not fit its signature."""
    if rule is None:
        raise Decline
    try:
        return rule(builder, *args, **kwargs)
    except TypeError as error:
        # Only a failure to bind the arguments has no frame below this one.
        if error.__traceback__ is not None and error.__traceback__.tb_next is None:
            raise Decline from None
        raise


def find(function: object) -> Definition | None:
    if id(function) not in _resolved:
        _resolve_imported()
    found = _resolved.get(id(function))
    return found[1] if found else None


def original(name: str) -> Any:
    """The function that was found for a definition, whatever has been patched in since."""
    return _originals[name]


def _resolve_imported() -> None:
    with _lock:
        for name in _waiting.keys() & sys.modules.keys():
            namespace = getattr(sys.modules[name], "__dict__", None)
            if namespace is None or getattr(namespace.get("__spec__"), "_initializing", False):
                continue
            for definition in map(DEFINITIONS.__getitem__, _waiting.pop(name)):
                first, _, method = definition.name[len(name) + 1 :].partition(".")
                function = namespace.get(first)
                if method:
                    function = getattr(function, method, None)
                    function = getattr(function, "__func__", getattr(function, "fget", function))
                if function is not None and _is_original(function, name):
                    _originals[definition.name] = function
                    _resolved.setdefault(id(function), (function, definition))


def _is_original(function: object, module: str) -> bool:
    """Whether this is the library's own function, and not one that a user patched in."""
    home = getattr(function, "__module__", None) or module
    return home.partition(".")[0].lstrip("_") == module.partition(".")[0]
