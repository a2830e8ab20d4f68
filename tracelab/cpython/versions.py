"""The differences between CPython versions that are more than a difference of opcode names."""

from __future__ import annotations

import sys
import sysconfig
from typing import Any

from tracelab.cpython.instructions import NULL

VERSION = sys.version_info[:2]
if sys.implementation.name != "cpython" or not (3, 11) <= VERSION <= (3, 14):
    UNSUPPORTED = f"tracelab does not know {sys.implementation.name} {VERSION[0]}.{VERSION[1]}"
elif VERSION >= (3, 13) and sysconfig.get_config_var("Py_GIL_DISABLED"):
    # Guards, and kernels that touch lists or the `random` module, rely on the GIL.
    UNSUPPORTED = "tracelab does not support free-threaded Python"
else:
    UNSUPPORTED = ""
SUPPORTED = not UNSUPPORTED

NULL_BELOW_CALLABLE = VERSION < (3, 13)

# What lies at the real target of FOR_ITER and SEND, to drop the iterator.
CLEAN_UP: dict[str, tuple[str, ...]] = {
    "FOR_ITER": {
        (3, 12): ("END_FOR",),
        (3, 13): ("END_FOR", "POP_TOP"),
        (3, 14): ("END_FOR", "POP_ITER"),
    }.get(VERSION, ()),
    "SEND": ("END_SEND",) if VERSION >= (3, 12) else (),
}

# How many low bits of an argument are flags, below the index into `co_names`.
NAME_SHIFTS = {"LOAD_GLOBAL": 1, "LOAD_ATTR": int(VERSION >= (3, 12)), "LOAD_SUPER_ATTR": 2}

# Likewise below the index into `dis.cmp_op`.
COMPARISON_SHIFT = {(3, 11): 0, (3, 12): 4}.get(VERSION, 5)

# Instructions that only modify the one after them.
PREFIXES = frozenset({"EXTENDED_ARG", "KW_NAMES", "PRECALL"})

# Instructions that do two things to two locals, whose indexes share the argument.
PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}

LOCAL_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_CLOSURE")


def call_slots(function: Any) -> list[Any]:
    """The two stack slots that call `function`."""
    return [NULL, function] if NULL_BELOW_CALLABLE else [function, NULL]


def is_monitored() -> bool:
    """Whether a tool listens to `sys.monitoring`, as debuggers and profilers do from 3.12 on."""
    monitoring = getattr(sys, "monitoring", None)
    return monitoring is not None and any(map(monitoring.get_tool, range(3)))
