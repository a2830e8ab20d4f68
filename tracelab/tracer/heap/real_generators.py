"""Finds the real generators that dropping an object from outside might close."""

from __future__ import annotations

import gc
import inspect
import types
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython import instructions as ops
from tracelab.cpython.decode import decode
from tracelab.tracer.state import break_kinds

if TYPE_CHECKING:
    pass


# The search of real objects for a generator goes so deep, and takes in so many at each level.
_DEPTH, _BREADTH = 5, 256
_PERMANENT = (type, types.ModuleType, types.CodeType)


def refusal_to_drop(real: Any) -> Unsupported | None:
    """Why CPython must be the one to drop a reference to a real object, if it must."""
    level, seen = [real], set()
    for _ in range(_DEPTH):
        following: list[Any] = []
        for each in level[:_BREADTH]:
            if id(each) in seen or not _may_hold(each):
                continue
            seen.add(id(each))
            if type(each) is types.GeneratorType and _has_cleanup(each):
                why = "it may lose its last reference here, and Python must close it"
                return Unsupported(break_kinds.GENERATOR, name=each.__qualname__, why=why)
            # A frame's callers outlive it.
            skipped = types.FrameType if type(each) is types.FrameType else None
            following += [held for held in gc.get_referents(each) if type(held) is not skipped]
        level = following
    return None


def check_drop(real: Any) -> None:
    """The program is about to overwrite a reference to it, in an object from outside."""
    if cause := refusal_to_drop(real):
        raise cause


def _may_hold(real: Any) -> bool:
    if not gc.is_tracked(real) or issubclass(type(real), _PERMANENT):
        return False
    if type(real) is dict and ("__builtins__" in real or "__build_class__" in real):
        return False
    return type(real) not in (list, dict, set, tuple) or len(real) <= _BREADTH


def _has_cleanup(generator: Any) -> bool:
    if inspect.getgeneratorstate(generator) not in (inspect.GEN_CREATED, inspect.GEN_SUSPENDED):
        return False
    # No guard says where it stands, so any `yield` counts.
    program = decode(generator.gi_code)
    return any(
        isinstance(op, ops.Yield) and program.is_guarded(each.index + op.delegating)
        for each in program.instructions
        for op in each.ops
    )
