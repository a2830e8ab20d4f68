"""Tells that a function which a trace went through has since been defined anew.

That is an edit and not a recompile: the old entries can never fit again, and what they recorded
is about code that is gone.
"""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tracelab.timeline.trace import Trace

_MOST_WRAPPERS = 8


class Definition(NamedTuple):
    """What the name of a top-level function or method led to."""

    module: str
    name: str
    code: weakref.ref[CodeType]

    @property
    def is_outdated(self) -> bool:
        now = _code_named(self.module, self.name)
        return now is not None and now is not self.code()


def definitions_in(trace: Trace) -> list[Definition]:
    """A nested function counts as the one that it is written in."""
    places = {(c.file, c.qualname.partition(".<locals>")[0]) for c in trace.codes if c.user}
    found = []
    for file, name in places:
        module = "__main__"
        code = _code_named(module, name)
        if code is None or code.co_filename != file:
            code = _code_named(module := _module_in(file), name)
        if code is not None and code.co_filename == file:
            found.append(Definition(module, name, weakref.ref(code)))
    return found


@functools.lru_cache(maxsize=256)
def _module_in(file: str) -> str:
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and vars(module).get("__file__") == file:
            return name
    return ""


def _code_named(module: str, name: str) -> CodeType | None:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = inspect.getattr_static(found, part, None)
    for _ in range(_MOST_WRAPPERS):
        if type(found) is FunctionType and found.__code__.co_qualname == name:
            return found.__code__
        if type(found) in (staticmethod, classmethod):
            found = found.__func__
        elif type(found) is property:
            found = found.fget
        elif (found := inspect.getattr_static(found, "__wrapped__", None)) is None:
            break
    return None
