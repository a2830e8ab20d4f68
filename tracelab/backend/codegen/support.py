"""Calls into `support.ll`: the GIL, signals, threads and scratch memory."""

from __future__ import annotations

import ctypes
import string
import sys
from pathlib import Path

from llvmlite import ir

from tracelab.backend.machine import symbols
from tracelab.backend.machine.code import shared_module
from tracelab.backend.machine.emitting import call

FRAME_BYTES, SLOT_BYTES, RANGE_BYTES = 24, 24, 48
UNHEARD_AT, STOPPED_AT = 16, 40  # In a frame, and in a range.

# In simple operations, of which a core does a few in a nanosecond.
BEFORE_UNLOCKING = 1 << 17
BETWEEN_SIGNALS = 1 << 26
# For a check in the middle of a statement. It is longer, so that the start of a trip comes first.
PATIENCE = 2 * BETWEEN_SIGNALS
WHILE_LOCKED = 1 << 24  # For a loop that needs the GIL: about the interpreter's own turn.

# Scratch blocks that outlive a call: how many, and of what sizes. Larger ones get huge pages.
_KEPT_BLOCKS, _LEAST_KEPT, _MOST_KEPT = 8, 1 << 16, 1 << 22
_HUGE_PAGES = 14  # MADV_HUGEPAGE


def support(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    return call(builder, f"support.{name}", result, *args)


@symbols.resolves("support")
def _resolve(name: str, use_disk_cache: bool) -> int:
    return shared_module(source, "support", use_disk_cache).address(name)


def source() -> str:
    linux = sys.platform == "linux"
    return string.Template(Path(__file__).with_name("support.ll").read_text()).substitute(
        BETWEEN_SIGNALS=BETWEEN_SIGNALS,
        PATIENCE=PATIENCE,
        KEPT_BLOCKS=_KEPT_BLOCKS,
        LEAST_KEPT=_LEAST_KEPT,
        MOST_KEPT=_MOST_KEPT,
        THREAD_ID=f"i{8 * ctypes.sizeof(ctypes.c_ulong)}",
        DECLARE_ADVICE="declare i32 @madvise(ptr, i64, i32)" * linux,
        ADVISE=f"call i32 @madvise(ptr %page, i64 %span, i32 {_HUGE_PAGES})" * linux,
    )
